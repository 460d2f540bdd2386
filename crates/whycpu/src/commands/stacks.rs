//! `whycpu stacks`: where every thread is right now.

use crate::debuginfod::DebuginfodArgs;
use crate::output::OutputArgs;
use crate::sampling::Sampled;
use crate::target::{GroupArgs, TargetArgs};
use anyhow::{Result, bail};
use std::time::Duration;
use whycpu_profile::{Ending, Kind, Sampler};
use whycpu_sampler::Options;

/// How long a command runs before its stacks are taken, unless `--for` says otherwise.
const LAUNCH_DELAY: Duration = Duration::from_secs(1);

const EXAMPLES: &str = "\
Examples:
  whycpu stacks 4242                     every thread of process 4242 and its children
  whycpu stacks gunicorn                 every process of that name, with Python's frames
  whycpu stacks 4242 -o stacks.json      the same for a script to read
  whycpu stacks --for 10s -- ./tests     where a command is after ten seconds";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(mut_arg("duration", |flag| flag.help("Wait this long first [default: not at all; 1s for a command]")))]
pub struct Args {
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    group: GroupArgs,
    #[command(flatten)]
    debuginfod: DebuginfodArgs,
    #[command(flatten)]
    output: OutputArgs,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let target = self.group.required(&self.target)?;
        let outputs = self.output.prepare(Kind::Stacks, target.source())?;
        self.debuginfod.apply()?;
        let mut sampled =
            Sampled::start(target, Options { sampler: Some(Sampler::Proc), ..Options::default() })?;
        // A command may have ended already, which is no lack of rights.
        if !sampled.is_launched() {
            sampled.session.check_rights()?;
        }
        sampled.session.corrections = outputs.corrections.clone();
        let delay = self.target.duration.or(sampled.is_launched().then_some(LAUNCH_DELAY));
        let ending =
            delay.map(|delay| sampled.run_until(Some(delay.as_nanos() as u64))).transpose()?.flatten();
        if ending == Some(Ending::Gone) {
            let message = format!("{} ended before its stacks were taken", sampled.subject());
            if !sampled.is_launched() {
                bail!(message);
            }
            crate::console::warn(&format!("{message}; give a shorter --for"));
            return sampled.finish();
        }
        if sampled.is_launched() {
            sampled.session.check_rights()?;
        }
        let mut profile = sampled.session.dump();
        sampled.complete(&mut profile, ending.unwrap_or(Ending::Elapsed))?;
        let delivered = outputs.deliver(&mut profile);
        let status = sampled.finish()?;
        delivered.map(|_| status)
    }
}
