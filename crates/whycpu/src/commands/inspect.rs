//! `whycpu inspect`: what a process is doing, thread by thread, and what its CPU limits do.

use crate::output::{OutputArgs, Source};
use crate::sampling::{Sampled, SamplingArgs};
use crate::target::{GroupArgs, TargetArgs};
use anyhow::Result;
use whycpu_profile::{Ending, Kind};
use whycpu_render::term::{Progress, duration};

const EXAMPLES: &str = "\
Examples:
  whycpu 4242                            five seconds of process 4242 and its children
  whycpu inspect nginx --for 30s         every process named nginx
  whycpu inspect app.py redis-server     a script's process and a server together
  whycpu inspect --container 3f2a9c      a container, and what its CPU limit does
  whycpu inspect -o run.html -- make     a command from start to end, as a page";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    group: GroupArgs,
    #[command(flatten)]
    sampling: SamplingArgs,
    #[command(flatten)]
    output: OutputArgs,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let target = self.group.required(&self.target)?;
        let source = target.source();
        let outputs = self.output.prepare(Kind::Inspect, source)?;
        let limit_ns = self.target.time_limit().map(|limit| limit.as_nanos() as u64);
        let mut sampled = Sampled::start(target, self.sampling.options()?)?;
        sampled.session.corrections = outputs.corrections.clone();
        let label = limit_ns
            .filter(|_| source == Source::Observed)
            .map(|limit| format!("Sampling for {}; Ctrl-C ends it early", duration(limit)));
        let progress = label.map(|label| Progress::start(&label, None));
        let ending = sampled.run_until(limit_ns)?.unwrap_or(Ending::Elapsed);
        drop(progress);
        let mut profile = sampled.session.profile(0);
        sampled.complete(&mut profile, ending)?;
        let delivered = outputs.deliver(&mut profile);
        let status = sampled.finish()?;
        delivered.map(|_| status)
    }
}
