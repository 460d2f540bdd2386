//! What `exact`, `trace` and `ssp` share: the guardian process, and a measurement from start to status.

use crate::exit;
use crate::target::Target;
use anyhow::{Context, Result, bail, ensure};
use whycpu_exact::{Measurement, Obstacle, Options};
use whycpu_linux::guardian::{self, Guardian, Side};
use whycpu_linux::launch::Status;
use whycpu_profile::Profile;

const SIGSYS: u8 = 31;

/// Runs `work` in the guardian process, and gives its status in both. whycpu must still have one thread.
pub fn guarded(work: impl FnOnce(&Guardian) -> Result<u8>) -> Result<u8> {
    match guardian::split().context("cannot start the process that does the tracing")? {
        Side::Guardian(guardian) => work(&guardian),
        Side::Front(Status::Exited(code)) => Ok(code),
        // The user has asked twice, and does not wait for the command.
        Side::Front(status @ Status::Signalled(1 | 15)) => Ok(status.exit_code()),
        Side::Front(Status::Signalled(SIGSYS)) => bail!(
            "the seccomp filter that whycpu runs under forbids a system call that counting needs, such as \
             `memfd_create`. Run whycpu outside that sandbox, or use `whycpu inspect`"
        ),
        Side::Front(Status::Signalled(signal)) => {
            bail!(
                "the process that does the tracing was ended by signal {signal}. The target goes on without it"
            )
        }
    }
}

/// Measures `target`, hands the profile to `deliver`, and gives the status to exit with.
pub fn measure(
    guardian: &Guardian,
    target: &Target,
    options: Options,
    deliver: impl FnOnce(Profile) -> Result<()>,
) -> Result<u8> {
    let (mut measurement, user) = start(guardian, target, options).map_err(plain_launch_error)?;
    let Some(counted) = measurement.count() else { return Ok(exit::OWN_FAILURE) };
    let delivered = counted.map_err(|error| plain_launch_error(error.into())).and_then(|mut profile| {
        // Counts come out of memory that the target can write to. A trace's events were checked as they came.
        let is_sound = profile.timeline.is_some() || profile.validate().is_ok();
        ensure!(is_sound, "cannot count the target: {}", Obstacle::Lost);
        profile.processes.iter_mut().for_each(|process| process.user = user);
        deliver(profile)
    });
    let status = measurement.wait().map_or(exit::SUCCESS, Status::exit_code);
    match delivered {
        Err(error) if exit::is_closed_pipe(&error) => Ok(status),
        delivered => delivered.map(|()| status),
    }
}

/// Also gives the user of a process that was running already.
fn start<'a>(
    guardian: &'a Guardian,
    target: &Target,
    options: Options,
) -> Result<(Measurement<'a>, Option<u32>)> {
    Ok(match target {
        Target::Launch(command) => (whycpu_exact::launch(guardian, command, options)?, None),
        Target::Live(selector) => {
            let process = selector.one()?;
            let user = process.status().ok().map(|status| status.uid);
            (whycpu_exact::attach(guardian, &process, options)?, user)
        }
    })
}

/// A command that does not start has exit statuses of its own.
fn plain_launch_error(error: anyhow::Error) -> anyhow::Error {
    match error.downcast() {
        Ok(whycpu_exact::Error::Launch(error)) => error.into(),
        Ok(other) => other.into(),
        Err(other) => other,
    }
}
