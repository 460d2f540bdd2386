//! `whycpu watch`: what a process was doing when it next ran hot.

use crate::console;
use crate::output::{OutputArgs, Outputs, Source};
use crate::sampling::{Sampled, SamplingArgs};
use crate::target::{DEFAULT_DURATION, GroupArgs, Target, TargetArgs, parse_duration, parse_span};
use crate::watch::{Files, Hook, parse_size};
use anyhow::Result;
use std::collections::HashMap;
use std::time::Duration;
use whycpu_linux::process::Identity;
use whycpu_linux::target::{Selector, TargetError};
use whycpu_profile::{Ending, Kind};
use whycpu_render::term::duration;
use whycpu_sampler::{Condition, Options, Scope, Trigger};

const EXAMPLES: &str = "\
Examples:
  whycpu watch 4242 --above 80 --during 30s     the next time that it stays above 80% of a core
  whycpu watch nginx --count 0 --cooldown 10m --max-disk 200M -o spike.whycpu
                                                every spike, across restarts
  whycpu watch --above 300 --run 'logger hot'   any process of the machine";

const TARGET_HELP: &str =
    "PIDs, or names of processes or scripts to follow across restarts [default: every process]";

/// Without a target, a process is sampled from the time that it uses this share of the threshold.
const WARM_SHARE: f64 = 0.25;
const LONGEST_STEP: Duration = Duration::from_millis(250);
const SHORTEST_STEP: Duration = Duration::from_millis(20);

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(mut_arg("duration", |arg| arg.help("Go on measuring for this long after the trigger [default: 5s]")))]
// `mut_arg` would move it behind the command, whose place after `--` it would then take.
#[command(mut_args(|arg| if arg.get_id() == "word" { arg.help(TARGET_HELP) } else { arg }))]
pub struct Args {
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    group: GroupArgs,

    /// The threshold, in percent of one core, for the mean over the window
    #[arg(long, value_name = "PERCENT", default_value = "80", value_parser = parse_percent)]
    above: f64,
    /// The length of the sliding window
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = parse_duration)]
    during: Duration,
    /// How much of the time before the trigger to keep [default: the window and 5s]
    #[arg(long, value_name = "DURATION", value_parser = parse_span)]
    before: Option<Duration>,
    /// How many captures to take; 0 goes on for ever. Unless it is 1, files are numbered
    #[arg(long, value_name = "N", default_value_t = 1)]
    count: u64,
    /// The rest after a capture, before the next window begins
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = parse_span)]
    cooldown: Duration,
    /// A shell command to run after each capture, with $WHYCPU_FILE, $WHYCPU_PID and $WHYCPU_ANSWER set
    #[arg(long, value_name = "COMMAND")]
    run: Option<String>,
    /// Remove the oldest files that watch wrote when together they pass this size, such as 200M
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    max_disk: Option<u64>,

    #[command(flatten)]
    sampling: SamplingArgs,
    #[command(flatten)]
    output: OutputArgs,
}

fn parse_percent(text: &str) -> Result<f64, String> {
    let number = text.trim().trim_end_matches('%').trim_end().parse().ok();
    number
        .filter(|percent| (0.0..=1e6).contains(percent))
        .ok_or_else(|| "expected a percentage of one core, such as 80 or 250".into())
}

fn nanoseconds(duration: Duration) -> u64 {
    duration.as_nanos() as u64
}

/// When the next window may end: for one process of the machine, or under `None` for the whole target.
type Rests = HashMap<Option<Identity>, u64>;

impl Args {
    pub fn run(self) -> Result<u8> {
        let target = self.group.optional(&self.target)?;
        let mut outputs =
            self.output.prepare(Kind::Watch, target.as_ref().map_or(Source::Observed, Target::source))?;
        let step = (self.during / 4).clamp(SHORTEST_STEP, LONGEST_STEP);
        let options = Options { step, standing: true, ..self.sampling.options()? };
        if let Some(Target::Live(selector)) = &target {
            self.tell_of_missing(selector);
        }
        let mut sampled = match target {
            Some(target) => Sampled::start(target, options)?,
            None => Sampled::observe(Scope::Busy { cores: self.above / 100.0 * WARM_SHARE }, options)?,
        };
        sampled.session.corrections = outputs.corrections.clone();
        if let Some(shortcoming) = sampled.session.shortcoming() {
            console::warn(&shortcoming);
        }
        self.tell(&format!(
            "Waiting for {} to stay above {}% for {}.",
            sampled.subject(),
            self.above,
            duration(nanoseconds(self.during))
        ));
        let mut hook = Hook::new(self.run.clone());
        let watched = self.watch(&mut sampled, &mut outputs, &mut hook);
        let status = sampled.finish()?;
        hook.wait();
        watched.map(|()| status)
    }

    fn watch(&self, sampled: &mut Sampled, outputs: &mut Outputs, hook: &mut Hook) -> Result<()> {
        let mut files = Files::new(outputs, self.count != 1, self.max_disk);
        let mut rests = Rests::new();
        for taken in 1.. {
            let Some(trigger) = self.wait(sampled, &rests, hook)? else { break };
            let who = trigger
                .process
                .as_ref()
                .map_or(sampled.subject(), |(process, name)| format!("{name} (PID {})", process.pid));
            self.tell(&format!(
                "Triggered: {who} used {:.0}% of a core over the window.",
                trigger.cores * 100.0
            ));
            let after_ns = nanoseconds(self.target.duration.unwrap_or(DEFAULT_DURATION));
            let ending = sampled.run_until(Some(trigger.time_ns + after_ns))?;
            let mut profile =
                sampled.session.profile_around(trigger.time_ns.saturating_sub(self.before_ns()), &trigger);
            sampled.complete(&mut profile, ending.unwrap_or(Ending::Triggered))?;
            let is_last = ending.is_some() || taken == self.count;
            match files.deliver(outputs, &mut profile) {
                Ok(file) => hook.start(file.as_deref(), &profile),
                // A disk that is full tonight may have room tomorrow.
                Err(error) if !is_last => console::warn(&format!("{error:#}")),
                Err(error) => return Err(error),
            }
            if is_last {
                break;
            }
            let now = sampled.session.read_at_ns();
            rests.retain(|_, until| *until > now);
            rests.insert(
                trigger.process.map(|(process, _)| process),
                now + nanoseconds(self.cooldown + self.during),
            );
        }
        Ok(())
    }

    /// Samples until the condition is met, or gives `None` if the watch ends first.
    fn wait(&self, sampled: &mut Sampled, rests: &Rests, hook: &mut Hook) -> Result<Option<Trigger>> {
        let condition = Condition { cores: self.above / 100.0, window_ns: nanoseconds(self.during) };
        loop {
            if let Some(ending) = sampled.run_until(Some(sampled.session.next_step_ns()))? {
                let why = if ending == Ending::Interrupted { "Interrupted" } else { "The target has ended" };
                self.tell(&format!("{why}, with no trigger pending."));
                return Ok(None);
            }
            let now = sampled.session.read_at_ns();
            let is_resting = |process| rests.get(&process).is_some_and(|&until| now < until);
            let trigger = sampled.session.check(condition, |process| is_resting(Some(process)));
            if let Some(trigger) = trigger.filter(|_| !is_resting(None)) {
                return Ok(Some(trigger));
            }
            sampled.session.forget(now.saturating_sub(self.before_ns().max(condition.window_ns)));
            hook.collect();
        }
    }

    /// A name that is mistyped would otherwise be waited for in silence.
    fn tell_of_missing(&self, selector: &Selector) {
        for part in selector.parts() {
            if let Some(error) = part.pids().err().filter(TargetError::is_no_match) {
                self.tell(&format!("Nothing matches yet: {error}"));
            }
        }
    }

    fn before_ns(&self) -> u64 {
        nanoseconds(self.before.unwrap_or(self.during + DEFAULT_DURATION))
    }

    fn tell(&self, message: &str) {
        if !self.output.is_quiet() {
            console::note(message);
        }
    }
}
