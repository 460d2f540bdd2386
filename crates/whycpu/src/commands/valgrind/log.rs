//! Valgrind's log, in which each line starts with the id of its process. Harnesses read its header.

use super::file_name::FileName;
use crate::console;
use crate::output::Destination;
use anyhow::{Context, Result};
use std::collections::HashSet;
use std::fs::OpenOptions;
use std::io::Write;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};
use whycpu_exact::{Observer, PathObserver, RunEvent, Tool};
use whycpu_profile::{Ending, Part, PartEnd, Profile};
use whycpu_render::term::neutralise;

/// Where the log goes.
#[derive(Debug)]
pub enum LogTarget {
    Descriptor(u32),
    File(FileName),
}

/// The log of all processes.
#[derive(Debug)]
pub struct Log {
    target: LogTarget,
    tool: Tool,
    is_quiet: bool,
    silences_forks: bool,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    /// The id of each process with its command. A later entry replaces an earlier one.
    commands: Vec<(u32, String)>,
    /// The files that have been emptied.
    begun: HashSet<PathBuf>,
    silent: HashSet<u32>,
    /// The processes whose last line is not finished.
    in_line: HashSet<u32>,
    /// The requests that have been warned of.
    unanswered: HashSet<&'static str>,
    failure: Option<anyhow::Error>,
}

impl Log {
    /// A log that can be written.
    pub fn new(target: LogTarget, tool: Tool, is_quiet: bool, silences_forks: bool) -> Result<Self> {
        let log = Self { target, tool, is_quiet, silences_forks, state: Mutex::default() };
        match &log.target {
            LogTarget::File(name) => drop(Destination::check(&name.of(std::process::id()))?),
            LogTarget::Descriptor(_) => log.append(&mut log.state(), 0, "")?,
        }
        Ok(log)
    }

    /// Logs what limits trust in `profile`. Few read a log file, so work that went uncounted is also told on stderr.
    pub fn warn_of(&self, profile: &Profile) {
        let is_partial =
            profile.run.ending == Ending::Exited(0) && profile.exact.iter().any(|it| !it.complete);
        let pid = profile.processes.first().map_or(0, |process| process.pid);
        let has_ended = |part: &Part| part.end == PartEnd::Exit && profile.processes[part.process].pid == pid;
        if !profile.exact.iter().flat_map(|exact| &exact.parts).any(has_ended) {
            let warning =
                "Warning: The command executed another program, which only --trace-children=yes counts.";
            self.write(pid, &lines(pid, [warning]));
        }
        for caveat in &profile.caveats {
            self.write(pid, &lines(pid, [format!("Warning: {caveat}")]));
            if is_partial && !matches!(self.target, LogTarget::Descriptor(2)) {
                console::warn(caveat);
            }
        }
    }

    /// Logs the `summary` of a process.
    pub fn sum_up(&self, pid: u32, summary: &[String]) {
        if !self.is_quiet {
            self.write(pid, &lines(pid, summary));
        }
    }

    /// The first error in writing it.
    pub fn outcome(&self) -> Result<()> {
        self.state().failure.take().map_or(Ok(()), Err)
    }

    fn begin(&self, pid: u32, parent: u32, command: String, has_header: bool) {
        let tool = format!("{:?}", self.tool);
        let mut header =
            vec![format!("{tool} by whycpu {}", env!("CARGO_PKG_VERSION")), format!("Command: {command}")];
        header.extend(matches!(self.target, LogTarget::File(_)).then(|| format!("Parent PID: {parent}")));
        header.push(String::new());
        self.state().commands.push((pid, command));
        if has_header {
            self.write(pid, &if self.is_quiet { String::new() } else { lines(pid, header) });
        }
    }

    /// The file of process `pid`, unless it shares its log with its `parent`.
    fn own_file(&self, pid: u32, parent: u32) -> Option<PathBuf> {
        let LogTarget::File(name) = &self.target else { return None };
        Some(name.of(pid)).filter(|path| *path != name.of(parent))
    }

    fn print(&self, pid: u32, text: &str) {
        let mut printed = String::new();
        for line in text.split_inclusive('\n') {
            let mut state = self.state();
            if !state.in_line.remove(&pid) {
                printed += &format!("**{pid}** ");
            }
            printed += &neutralise(line.trim_end_matches('\n'));
            if line.ends_with('\n') { printed.push('\n') } else { state.in_line.extend([pid]) }
        }
        self.write(pid, &printed);
    }

    fn write(&self, pid: u32, text: &str) {
        let mut state = self.state();
        let gap = if text.starts_with("==") && state.in_line.remove(&pid) { "\n" } else { "" };
        if !state.silent.contains(&pid)
            && let Err(error) = self.append(&mut state, pid, &format!("{gap}{text}"))
        {
            state.failure.get_or_insert(error);
        }
    }

    fn append(&self, state: &mut State, pid: u32, text: &str) -> Result<()> {
        let (destination, is_new) = match &self.target {
            LogTarget::Descriptor(1) => (Destination::Stdout, false),
            LogTarget::Descriptor(2) => (Destination::Stderr, false),
            LogTarget::Descriptor(number) => (Destination::Device(format!("/dev/fd/{number}").into()), false),
            LogTarget::File(name) => (Destination::check(&name.of(pid))?, state.begun.insert(name.of(pid))),
        };
        let Some(path) = destination.path() else { return Ok(destination.stream(text.as_bytes())?) };
        let empties = is_new && matches!(destination, Destination::File(_));
        let file =
            OpenOptions::new().write(true).create(empties).truncate(empties).append(!empties).open(path);
        let written = file.and_then(|mut file| file.write_all(text.as_bytes()));
        written.with_context(|| format!("cannot write the log to {}", path.display()))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Observer for Log {
    fn wants_paths(&self) -> bool {
        false
    }

    fn path(&self, _: u32, _: u32) -> Option<Box<dyn PathObserver>> {
        None
    }

    fn notice(&self, event: RunEvent) {
        match event {
            RunEvent::Executed { pid, parent, command } => {
                // Valgrind starts afresh, and so does a log that is the process's own.
                self.own_file(pid, parent).inspect(|path| _ = self.state().begun.remove(path));
                self.state().silent.remove(&pid);
                let words = command.iter().map(|word| word.replace('\\', "\\\\").replace(' ', "\\ "));
                self.begin(pid, parent, Vec::from_iter(words).join(" "), true);
            }
            RunEvent::Forked { pid, parent } => {
                self.state().silent.extend(self.silences_forks.then_some(pid));
                let command = self.state().commands.iter().rfind(|(of, _)| *of == parent).cloned();
                self.begin(pid, parent, command.unwrap_or_default().1, self.own_file(pid, parent).is_some());
            }
            RunEvent::Printed { pid, text } => self.print(pid, text),
            RunEvent::Unanswered { pid, request } if self.state().unanswered.insert(request) => {
                self.write(pid, &lines(pid, [format!("Warning: whycpu cannot carry out {request}.")]));
            }
            _ => {}
        }
    }
}

fn lines(pid: u32, lines: impl IntoIterator<Item: AsRef<str>>) -> String {
    lines.into_iter().map(|line| format!("=={pid}== {}\n", neutralise(line.as_ref()))).collect()
}
