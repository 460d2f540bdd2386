//! The arguments that say what to measure, and for how long.

use crate::output::Source;
use anyhow::{Context, Result};
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;
use whycpu_linux::target::Selector;

/// How long a live process is measured when `--for` is left out.
pub const DEFAULT_DURATION: Duration = Duration::from_secs(5);
const LONGEST_DURATION: Duration = Duration::from_secs(366 * 24 * 3600);

/// What to measure.
#[derive(Debug)]
pub enum Target {
    /// A command to start: the program, then its arguments.
    Launch(Vec<OsString>),
    /// Processes that are running already.
    Live(Selector),
}

impl Target {
    /// Where a result on this target comes from.
    pub fn source(&self) -> Source {
        if matches!(self, Self::Launch(_)) { Source::Launched } else { Source::Observed }
    }
}

// A process or a command.
#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct TargetArgs {
    /// A PID, or the name of a process or of its script. Several are measured together, except by exact and trace
    #[arg(value_name = "TARGET", group = "target")]
    word: Vec<String>,

    /// The process with this id. May repeat, or list several with commas
    #[arg(short, long, value_name = "PID", value_delimiter = ',', group = "target")]
    pid: Vec<u32>,

    /// End the measurement after this long, such as 500ms, 5s or 2m [default: 5s for a live process]
    #[arg(long = "for", value_name = "DURATION", value_parser = parse_duration)]
    pub duration: Option<Duration>,

    /// A command to start and measure
    #[arg(last = true, value_name = "COMMAND", group = "target")]
    command: Vec<OsString>,
}

// A cgroup or a container, for the commands that can cover many processes.
#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct GroupArgs {
    /// Every process in this cgroup and below it: its folder, or its path in /proc/PID/cgroup
    #[arg(long, value_name = "PATH", group = "target")]
    cgroup: Option<PathBuf>,

    /// Every process in the container whose id starts with ID
    #[arg(long, value_name = "ID", group = "target")]
    container: Option<String>,
}

impl TargetArgs {
    /// The target, if one was given.
    pub fn optional(&self) -> Option<Target> {
        let words = self.word.iter().map(|word| Selector::from_word(word));
        let live = Selector::all_of(self.pid.iter().copied().map(Selector::Pid).chain(words).collect());
        live.map(Target::Live).or_else(|| self.launches().then(|| Target::Launch(self.command.clone())))
    }

    /// The target, for a command that cannot do without one.
    pub fn required(&self) -> Result<Target> {
        self.optional().context("nothing to measure: give a PID, a process name, or `-- COMMAND`")
    }

    /// Whether whycpu starts the target itself.
    pub fn launches(&self) -> bool {
        !self.command.is_empty()
    }

    /// When to stop: after `--for`, else after 5 s for a live process and never for a command.
    pub fn time_limit(&self) -> Option<Duration> {
        self.duration.or((!self.launches()).then_some(DEFAULT_DURATION))
    }
}

impl GroupArgs {
    /// The cgroup or container, else the target in `others`, if any was given.
    pub fn optional(&self, others: &TargetArgs) -> Result<Option<Target>> {
        let cgroup = self.cgroup.as_deref().map(Selector::cgroup);
        let group = cgroup.or_else(|| self.container.as_deref().map(Selector::container)).transpose()?;
        Ok(group.map(Target::Live).or_else(|| others.optional()))
    }

    /// The same, for a command that cannot do without a target.
    pub fn required(&self, others: &TargetArgs) -> Result<Target> {
        self.optional(others)?.map_or_else(|| others.required(), Ok)
    }
}

/// What a report calls running processes: a single one by its name and its id.
pub fn title(selector: &Selector) -> String {
    let by_name = || match selector {
        Selector::Pid(_) => selector
            .one()
            .ok()
            .and_then(|one| Some(format!("{} (PID {})", one.whole_name(&one.name().ok()?), one.pid()))),
        _ => None,
    };
    by_name().unwrap_or_else(|| selector.to_string())
}

/// Parses a duration that may be zero, such as `500ms` or `1.5s`. A bare number is seconds.
pub fn parse_span(text: &str) -> Result<Duration, String> {
    let unit = if text.trim().parse::<f64>().is_ok() { "s" } else { "" };
    let zero = if text.trim().starts_with('.') { "0" } else { "" };
    match humantime::parse_duration(&format!("{zero}{}{unit}", text.trim().to_lowercase())) {
        Ok(duration) if duration > LONGEST_DURATION => Err("the limit is a year".to_owned()),
        Ok(duration) => Ok(duration),
        Err(_) => Err("expected a number and a unit, such as 500ms, 5s or 2m".to_owned()),
    }
}

/// Parses a time since the start of a measurement, as nanoseconds. In a trace whose clock has no known rate, a
/// tick stands for a nanosecond.
pub fn parse_time(text: &str) -> Result<u64, String> {
    Ok(parse_span(&text.replace("ticks", "ns"))?.as_nanos() as u64)
}

/// Parses a duration above zero.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    Some(parse_span(text)?)
        .filter(|duration| !duration.is_zero())
        .ok_or_else(|| "must be above zero".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;
    use clap::Parser;

    #[derive(Parser)]
    struct Line {
        #[command(flatten)]
        target: TargetArgs,
        #[command(flatten)]
        group: GroupArgs,
    }

    fn parse(line: &str) -> Result<Target> {
        let line = Line::try_parse_from(format!("whycpu {line}").split_whitespace())?;
        line.group.required(&line.target)
    }

    #[test]
    fn a_target_is_given_in_one_way() {
        assert!(matches!(parse("42").unwrap(), Target::Live(Selector::Pid(42))));
        assert!(matches!(parse("-p 42 --for 1s").unwrap(), Target::Live(Selector::Pid(42))));
        assert!(matches!(parse("nginx").unwrap(), Target::Live(Selector::Name(_))));
        assert!(matches!(parse("-- ls -l").unwrap(), Target::Launch(words) if words == ["ls", "-l"]));
        for line in ["42 nginx", "-p 1 -p 2", "-p 1,2"] {
            assert!(matches!(parse(line).unwrap(), Target::Live(Selector::Several(two)) if two.len() == 2));
        }
        for line in ["", "42 -p 42", "42 -- ls", "42 --cgroup /"] {
            assert!(parse(line).is_err(), "{line}");
        }
    }

    #[test]
    fn durations_are_read_as_people_type_them() {
        for (text, millis) in
            [("500ms", 500), ("1.5s", 1500), ("2M", 120_000), (" 3 ", 3000), ("1m 1s", 61_000)]
        {
            assert_eq!(parse_duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        for text in ["", "0", "-1s", "soon", "1e99", "9999years"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
