//! `whycpu stat`: what the processor's counters say.

mod live;

use crate::exit;
use crate::output::{OutputArgs, Source};
use crate::target::{DEFAULT_DURATION, GroupArgs, Target, TargetArgs, parse_duration, title};
use anyhow::{Result, ensure};
use live::Live;
use std::sync::Arc;
use std::time::Duration;
use whycpu_counters::{
    Catalog, Choice, Coverage, Error, Plan, Prober, Reach, Recorder, Recording, Split, Subject,
};
use whycpu_linux::machine;
use whycpu_linux::target::Selector;
use whycpu_profile::{Counters, Kind, Profile};

const SHORTEST_INTERVAL: Duration = Duration::from_millis(1);

const EXAMPLES: &str = "\
Examples:
  whycpu stat -- gzip -k data                  the usual counters of a command
  whycpu stat -M cache,tlb 4242                miss rates of a running process, for 5 s
  whycpu stat -a --per-cpu --interval 1s       each CPU of the machine, every second
  whycpu stat -e cycles:u --repeat 9 -- make   the mean and spread of nine runs";

// The flags that choose events, shared with `serve`.
#[derive(Debug, clap::Args)]
pub struct EventArgs {
    /// Count these events, in perf's spelling; `whycpu events` lists them. May repeat
    #[arg(short, long = "event", visible_alias = "events", value_name = "EVENT,...")]
    events: Vec<String>,
    /// Add the events of these metrics or groups: all, software, core, branch, cache, tlb, pipeline
    #[arg(short = 'M', long, value_name = "METRIC,...", value_delimiter = ',')]
    metrics: Vec<String>,
    /// Add every hardware and software event; they take turns on the counters
    #[arg(long)]
    all: bool,
}

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    group: GroupArgs,
    /// Count the whole machine, also while a command runs [default without a target]
    #[arg(short = 'a', long, conflicts_with_all = ["word", "pid", "cgroup", "container"])]
    all_cpus: bool,
    #[command(flatten)]
    events: EventArgs,
    /// Show each CPU
    #[arg(long, short = 'A')]
    per_cpu: bool,
    /// Show each thread
    #[arg(long, conflicts_with = "per_cpu")]
    per_thread: bool,
    /// Show the counts this often, such as 100ms or 1s
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    interval: Option<Duration>,
    /// Measure N times, and show the mean and the spread
    #[arg(short, long, value_name = "N", conflicts_with_all = ["interval", "per_thread"])]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=100_000))]
    repeat: Option<u32>,
    #[command(flatten)]
    output: OutputArgs,
}

impl EventArgs {
    pub fn plan(&self, prober: &Prober, whole_cpus: bool) -> Result<Arc<Plan>> {
        let choice = Choice { events: &self.events, metrics: &self.metrics, all: self.all, whole_cpus };
        Ok(Arc::new(Plan::new(prober, &choice)?))
    }
}

impl Args {
    pub fn run(self) -> Result<u8> {
        ensure!(
            self.interval.is_none_or(|interval| interval >= SHORTEST_INTERVAL),
            "the shortest --interval is 1ms"
        );
        let source = if self.target.launches() { Source::Launched } else { Source::Observed };
        let mut outputs = self.output.prepare(Kind::Stat, source)?;
        let (subject, mut profile) = self.subject()?;
        let catalog = Catalog::of_machine();
        let prober = Prober::new(&catalog, subject.coverage.as_ref().map_or(Reach::Threads, Coverage::reach));
        let plan = self.events.plan(&prober, matches!(subject.coverage, Some(Coverage::Machine)))?;
        let described = plan.describe();
        profile.caveats.extend_from_slice(&plan.caveats);
        let recorder = Recorder { plan, split: self.split(), interval: self.interval, limit: self.limit() };

        let mut live = Live::take(&mut outputs, self.interval.is_some(), &described);
        let recorded = recorder.repeat(&subject, self.repeat.unwrap_or(1), |intervals| live.add(intervals));
        let Recording { total, runs, ending, caveats, child } = match recorded {
            // Unwrapped, it decides the exit status.
            Err(Error::Launch(error)) => return Err(error.into()),
            recording => recording?,
        };
        profile.caveats.extend(caveats);
        (profile.run.ending, profile.run.duration_ns) = (ending, Some(total.duration_ns));
        profile.counters = Some(Counters { total, runs, ..described.clone() });
        let streamed = live.conclude(&mut profile, &outputs.options);
        let delivered = outputs.deliver(&mut profile);
        let status = child
            .map(|mut child| child.wait())
            .transpose()?
            .map_or(exit::SUCCESS, |status| status.exit_code());
        streamed.and(delivered).map(|_| status)
    }

    fn split(&self) -> Split {
        match (self.per_cpu, self.per_thread) {
            (true, _) => Split::Cpus,
            (_, true) => Split::Threads,
            _ => Split::Total,
        }
    }

    fn limit(&self) -> Option<Duration> {
        let usual = self.target.time_limit().map(|_| DEFAULT_DURATION.max(self.interval.unwrap_or_default()));
        self.target.duration.or(usual)
    }

    /// What to count, and a profile that names it.
    fn subject(&self) -> Result<(Subject, Profile)> {
        let mut profile =
            Profile { run: machine::start_run(Kind::Stat, "all CPUs".to_owned()), ..Profile::default() };
        let mut subject = Subject { coverage: Some(Coverage::Machine), command: Vec::new() };
        match self.group.optional(&self.target)? {
            None => {}
            Some(Target::Launch(command)) => {
                let mut words = command.iter().map(|word| word.to_string_lossy().into_owned());
                let program = words.next().unwrap_or_default();
                if !self.all_cpus {
                    (profile.run.target, subject.coverage) = (program, None);
                }
                (profile.run.arguments, subject.command) = (words.collect(), command);
            }
            Some(Target::Live(selector)) => {
                let coverage = Coverage::of(&selector)?;
                if matches!((&selector, &coverage), (Selector::Cgroup(_), Coverage::Processes(_))) {
                    let caveat = "Only the processes that were in the cgroup at the start, and their children, were \
                                  counted: counting it whole takes root, and the perf_event controller in its tree.";
                    profile.caveats.push(caveat.to_owned());
                }
                (profile.run.target, subject.coverage) = (title(&selector), Some(coverage));
            }
        }
        Ok((subject, profile))
    }
}
