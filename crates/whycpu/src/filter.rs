//! The flags that narrow a saved result.

use crate::target::parse_time;
use anyhow::{Result, bail, ensure};
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::time::Duration;
use whycpu_profile::{Function, Id, Profile, Selection};
use whycpu_render::largest;
use whycpu_render::term::shorten;
use whycpu_symbols::demangle;

/// How many names a message lists.
const LISTED: usize = 8;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Filters (each but the times may repeat, and * stands for any text)")]
pub struct FilterArgs {
    /// Only the threads with this id or name
    #[arg(long, visible_alias = "tid", value_name = "TID|NAME")]
    thread: Vec<String>,
    /// Only the processes with this id or name; in merged captures also those of this host
    #[arg(long, visible_alias = "pid", value_name = "PID|NAME")]
    process: Vec<String>,
    /// Only the code of this executable or library, which gmon.out then describes
    #[arg(long, value_name = "NAME")]
    module: Vec<String>,
    /// Only this function, inlined or not, and its callees; the text shows its callers, callees, source and disassembly
    #[arg(short, long, value_name = "NAME", value_parser = parse_function)]
    function: Vec<String>,
    /// Only from this time on, counted from the start of the measurement, such as 1.5s
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    from: Option<u64>,
    /// Only up to this time
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    to: Option<u64>,
}

impl FilterArgs {
    /// Narrows `profile`, notes that in it, and gives the functions that were named.
    pub fn apply(&self, profile: &mut Profile) -> Result<Vec<Id<Function>>> {
        if self.are_none() {
            return Ok(Vec::new());
        }
        let description = self.to_string();
        profile.split_inlined_called(&self.function);
        let (selection, had_cost) = (self.selection(profile)?, profile.total_cost() > 0);
        profile.select(&selection)?;
        if let Some(counters) = &mut profile.counters {
            whycpu_counters::metrics::derive_total(counters);
        }
        let is_empty = had_cost && profile.total_cost() == 0 && profile.sampling.is_none();
        ensure!(!is_empty, "nothing ran within {description}; leave out a filter");
        let exact = profile
            .exact
            .iter()
            .any(|exact| exact.regions.len() + exact.system_calls.len() + exact.rep_iterations.len() > 0);
        let whole = match (exact, profile.findings.is_empty()) {
            (true, _) => " Regions, system calls and rep iterations are still those of the whole run.",
            (false, false) => " The findings are still about the whole run.",
            (false, true) => "",
        };
        profile.caveats.push(format!("Only what passes {description} is shown.{whole}"));
        // With this, no gate compares a part with a whole.
        match profile.run.settings.iter_mut().find(|(name, _)| name == "filters") {
            Some((_, earlier)) => *earlier += &format!(" {description}"),
            None => profile.run.settings.push(("filters".into(), description)),
        }
        Ok(selection.functions.unwrap_or_default())
    }

    /// The one module that was named, if it was one.
    pub fn module(&self) -> Option<&str> {
        self.module.first().filter(|_| self.module.len() == 1).map(String::as_str)
    }

    /// The names that `--function` was given.
    pub fn functions(&self) -> &[String] {
        &self.function
    }

    /// Whether any filter but `--function` was given.
    pub fn go_beyond_functions(&self) -> bool {
        self.from.or(self.to).is_some()
            || [&self.thread, &self.process, &self.module].iter().any(|names| !names.is_empty())
    }

    /// Whether no filter was given.
    pub fn are_none(&self) -> bool {
        self.function.is_empty() && !self.go_beyond_functions()
    }

    /// The rows of `profile` that the filters name.
    pub fn selection(&self, profile: &Profile) -> Result<Selection> {
        let threads = profile.threads.iter().map(|thread| format!("{} ({})", thread.tid, thread.name));
        let mut threads =
            find("thread", &self.thread, |name| profile.find_threads(name), |_| threads.collect())?;
        let processes = profile.processes.iter().map(|process| format!("{} ({})", process.pid, process.name));
        let processes =
            find("process", &self.process, |name| profile.find_processes(name), |_| processes.collect())?;
        if let Some(processes) = processes {
            let threads = threads.get_or_insert_with(|| profile.threads.rows().map(|(id, _)| id).collect());
            threads.retain(|&id| processes.binary_search(&profile.threads[id].process).is_ok());
            ensure!(!threads.is_empty(), "no such thread belongs to such a process; leave out a filter");
        }
        let modules = profile.modules.iter().map(|module| module.name.clone());
        let time = self.from.or(self.to).map(|_| self.from.unwrap_or(0)..self.to.unwrap_or(u64::MAX));
        ensure!(time.as_ref().is_none_or(|time| !time.is_empty()), "--to must be later than --from");
        Ok(Selection {
            threads,
            modules: find("module", &self.module, |name| profile.find_modules(name), |_| modules.collect())?,
            functions: find(
                "function",
                &self.function,
                |name| find_functions_or_their_place(profile, name),
                |name| similar_functions(profile, name),
            )?,
            time,
        })
    }
}

impl std::fmt::Display for FilterArgs {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [from, to] = [self.from, self.to]
            .map(|time| Vec::from_iter(time.map(|time| format!("{:?}", Duration::from_nanos(time)))));
        let flags = [
            ("thread", &self.thread),
            ("process", &self.process),
            ("module", &self.module),
            ("function", &self.function),
            ("from", &from),
            ("to", &to),
        ];
        let words = flags
            .iter()
            .flat_map(|(flag, values)| values.iter().map(move |value| format!("--{flag} {value}")));
        f.write_str(&words.collect::<Vec<_>>().join(" "))
    }
}

/// Reads the value of a flag that takes a function. Profiles know no mangled names.
pub fn parse_function(typed: &str) -> Result<String, &'static str> {
    match typed.trim() {
        "" => Err("give a function's name, in which * stands for any text"),
        mangled if mangled.starts_with('_') && !mangled.contains(['*', '@']) => Ok(demangle(mangled)),
        name => Ok(name.to_owned()),
    }
}

/// The functions that `names` stand for, in order, or `None` without names. Each name must match.
pub fn find_functions(profile: &Profile, names: &[String]) -> Result<Option<Vec<Id<Function>>>> {
    find("function", names, |name| profile.find_functions(name), |name| similar_functions(profile, name))
}

/// The functions called `name`, or else those of the source file or module of that name.
fn find_functions_or_their_place(profile: &Profile, name: &str) -> Vec<Id<Function>> {
    let called = profile.find_functions(name);
    if called.is_empty() { profile.find_functions_in(name) } else { called }
}

/// The rows that `names` stand for, in order, or `None` without names. Each name must match.
fn find<T>(
    noun: &str,
    names: &[String],
    matching: impl Fn(&str) -> Vec<Id<T>>,
    choices: impl FnOnce(&str) -> Vec<String>,
) -> Result<Option<Vec<Id<T>>>> {
    let mut found = BTreeSet::new();
    for name in names {
        let matches = matching(name);
        if matches.is_empty() {
            let choices = choices(name);
            let more = if choices.len() > LISTED { ", …" } else { "" };
            ensure!(
                !choices.is_empty(),
                "no {noun} matches {name}; `report --rows 0` lists all that there are"
            );
            bail!("no {noun} matches {name}; try {}{more}", choices[..choices.len().min(LISTED)].join(", "));
        }
        found.extend(matches);
    }
    Ok((!names.is_empty()).then(|| found.into_iter().collect()))
}

/// The functions that `wanted` was inlined into, or else those with a part of its name or nearly its name.
fn similar_functions(profile: &Profile, wanted: &str) -> Vec<String> {
    let hosts = profile.find_inliners(wanted).into_iter();
    let hosts: Vec<_> = hosts
        .map(|id| format!("{} (it is inlined there)", shorten(&profile.functions[id].name, 60)))
        .collect();
    if !hosts.is_empty() {
        return hosts;
    }
    let start: String = wanted.to_lowercase().chars().take((wanted.len() * 2 / 3).max(3)).collect();
    let is_similar = |name: String| {
        let mut words = name.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
        name.contains(&start)
            || words
                .any(|word| word.len().abs_diff(wanted.len()) < 2 && strsim::osa_distance(word, wanted) < 2)
    };
    let similar = profile.functions.iter().filter(|function| is_similar(function.name.to_lowercase()));
    let names: BTreeSet<String> = similar.map(|function| shorten(&function.name, 60).into_owned()).collect();
    largest(names, usize::MAX, |name| Reverse(name.len()))
}
