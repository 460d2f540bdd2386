//! What the commands that sample share: their flags, and a session with the command that it may have launched.

use crate::debuginfod::DebuginfodArgs;
use crate::exit;

use crate::target::Target;
use anyhow::{Result, bail};
use std::ffi::OsString;
use std::os::fd::BorrowedFd;
use whycpu_linux::launch::{Child, Held, Launch, Obstacle};
use whycpu_linux::signals::Interrupts;
use whycpu_linux::target::Selector;
use whycpu_profile::{Ending, Profile, Sampler};
use whycpu_sampler::{MAX_RATE_HZ, Options, Pause, Scope, Session};

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum SamplerName {
    /// The kernel copies stacks on a timer, and no thread stops
    Perf,
    /// whycpu stops a running thread for each sample
    Ptrace,
    /// No samples: only times, states and limits
    Proc,
}

// How to sample.
#[derive(Debug, clap::Args)]
pub struct SamplingArgs {
    /// Samples for each second that a thread runs [default: 293; 97 for ptrace and for watch]
    #[arg(long, value_name = "HZ", value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_RATE_HZ)))]
    rate: Option<u32>,

    /// Where samples come from [default: the first that works]
    #[arg(long, value_name = "NAME", ignore_case = true)]
    sampler: Option<SamplerName>,

    #[command(flatten)]
    debuginfod: DebuginfodArgs,
}

impl SamplingArgs {
    pub fn options(&self) -> Result<Options> {
        self.debuginfod.apply()?;
        let sampler = self.sampler.map(|name| match name {
            SamplerName::Perf => Sampler::Perf,
            SamplerName::Ptrace => Sampler::Ptrace,
            SamplerName::Proc => Sampler::Proc,
        });
        Ok(Options { rate_hz: self.rate, sampler, ..Options::default() })
    }
}

/// A session under way.
pub struct Sampled {
    pub session: Session,
    interrupts: Interrupts,
    launched: Option<(Child, Vec<OsString>)>,
    /// What a report calls the target, unless that is the name of its first process.
    title: Option<String>,
}

impl Sampled {
    /// Starts to sample `target`, launching it if it is a command.
    pub fn start(target: Target, options: Options) -> Result<Self> {
        let command = match target {
            Target::Launch(command) => command,
            Target::Live(selector) => return Self::observe(Scope::Live(selector), options),
        };
        let held = Held::spawn(&Launch { command: &command, fixed_addresses: false })?;
        if let Some(obstacle) = Obstacle::of(held.program()) {
            bail!("cannot measure {}: {obstacle}", held.program().display());
        }
        let title = held.program().file_name().map(|name| name.to_string_lossy().into_owned());
        let sampled = Self::observe(Scope::Launched(held.pid()), options)?;
        Ok(Self { launched: Some((held.release(), command)), title, ..sampled })
    }

    /// Starts to sample processes that whycpu does not launch.
    pub fn observe(scope: Scope, options: Options) -> Result<Self> {
        let title = match &scope {
            Scope::Live(selector) if !matches!(selector, Selector::Pid(_)) => Some(selector.to_string()),
            _ => None,
        };
        Ok(Self {
            interrupts: Interrupts::catch()?,
            session: Session::start(scope, options)?,
            launched: None,
            title,
        })
    }

    /// The target, as a sentence names it.
    pub fn subject(&self) -> String {
        let by_pid = || self.session.first_pid().map(|pid| format!("process {pid}"));
        self.title.clone().or_else(by_pid).unwrap_or("any process".into())
    }

    /// Samples until `deadline_ns` after the start, and tells if the measurement has ended before that.
    pub fn run_until(&mut self, deadline_ns: Option<u64>) -> Result<Option<Ending>> {
        Ok(match self.wait(&[], deadline_ns)? {
            Pause::Deadline => None,
            Pause::Interrupted => Some(Ending::Interrupted),
            Pause::Ready(_) | Pause::Gone => Some(Ending::Gone),
        })
    }

    /// The same, or until one of `sources` is ready.
    pub fn wait(&mut self, sources: &[BorrowedFd], deadline_ns: Option<u64>) -> Result<Pause> {
        let exit = self.launched.as_ref().and_then(|(child, _)| child.exit_fd());
        let all: Vec<_> = sources.iter().copied().chain(exit).collect();
        Ok(match self.session.run_until(&self.interrupts, &all, deadline_ns)? {
            Pause::Ready(index) if index == sources.len() => Pause::Gone,
            pause => pause,
        })
    }

    /// Whether whycpu started the target.
    pub fn is_launched(&self) -> bool {
        self.launched.is_some()
    }

    /// Adds to `profile` what the target is called and how the measurement ended. A command that has exited is
    /// waited for only now, since that makes the kernel forget its times.
    pub fn complete(&mut self, profile: &mut Profile, ending: Ending) -> Result<()> {
        profile.run.ending = ending;
        if let Some(title) = &self.title {
            profile.run.target.clone_from(title);
        }
        if let Some((child, command)) = &mut self.launched {
            profile.run.arguments = command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
            if ending == Ending::Gone {
                profile.run.ending = child.try_wait()?.map_or(ending, Ending::from);
            }
        }
        Ok(())
    }

    /// Lets the target go, waits for a launched command, and gives the status to exit with.
    pub fn finish(self) -> Result<u8> {
        drop((self.session, self.interrupts));
        Ok(self
            .launched
            .map(|(mut child, _)| child.wait())
            .transpose()?
            .map_or(exit::SUCCESS, |status| status.exit_code()))
    }
}
