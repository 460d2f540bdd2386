//! The commands. Each has a file with its `Args`, whose `run` gives the exit status.

mod decode;
mod diff;
mod doctor;
mod events;
mod exact;
mod generate;
mod inspect;
mod pdump;
mod report;
mod serve;
mod ssp;
mod stacks;
mod stat;
mod top;
mod trace;
pub mod valgrind;
mod watch;

use std::ffi::OsString;

/// Tells what a program is doing with the CPU
#[derive(Debug, clap::Parser)]
#[command(name = "whycpu", version, arg_required_else_help = true, max_term_width = 110, after_help = EXAMPLES)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

const EXAMPLES: &str = "\
Examples:
  whycpu 4242                     what is process 4242 doing?
  whycpu exact -- gzip -k data    exactly how many instructions, and where?
  whycpu report --open            the last result, in a browser";

// Only the flags of the command that runs are built, which spares every start half a millisecond. They are
// built last, so a doc comment on a struct of flags would replace the command's summary.
#[derive(Debug, clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Sample a process: what is it doing, thread by thread, and what do its CPU limits do?
    Inspect(inspect::Args),
    /// Wait until a process runs hot, and capture what it was doing
    Watch(watch::Args),

    /// Show processes, their threads and their code, live in the terminal
    Top(top::Args),
    /// Print every thread's stack now, with lines and script frames
    Stacks(stacks::Args),

    /// Count exactly how many instructions and calls a program runs, and where
    Exact(exact::Args),
    /// Record every call and return in order, with its time
    Trace(Box<trace::Args>),
    /// Show every call in an Intel PT recording
    Decode(Box<decode::Args>),

    /// Count processor events for a command, a process, a cgroup or the machine
    Stat(stat::Args),
    /// List and search the events that can be counted
    Events(events::Args),
    /// Publish the counters for Prometheus, and CPU profiles for pprof
    Serve(serve::Args),
    /// Show a saved capture again, in any format
    Report(report::Args),
    /// Compare two captures: what got cheaper or dearer?
    Diff(diff::Args),
    /// List what works on this machine, and how to get the rest
    Doctor(doctor::Args),
    /// Count a range of addresses into gmon.out, under the flags of Cygwin's ssp
    Ssp(ssp::Args),
    /// Dump counters, under the flags of the classic pdump
    Pdump(pdump::Args),
    /// Count under the command line of callgrind or cachegrind, and write their files
    Valgrind(Box<valgrind::Args>),
    /// Write man pages or shell completions
    Generate(generate::Args),
}

impl Command {
    pub fn run(self) -> anyhow::Result<u8> {
        match self {
            Self::Inspect(args) => args.run(),
            Self::Watch(args) => args.run(),

            Self::Top(args) => args.run(),
            Self::Stacks(args) => args.run(),

            Self::Exact(args) => args.run(),
            Self::Trace(args) => args.run(),
            Self::Decode(args) => args.run(),

            Self::Stat(args) => args.run(),
            Self::Events(args) => args.run(),
            Self::Serve(args) => args.run(),
            Self::Report(args) => args.run(),
            Self::Diff(args) => args.run(),
            Self::Doctor(args) => args.run(),
            Self::Ssp(args) => args.run(),
            Self::Pdump(args) => args.run(),
            Self::Valgrind(args) => args.run(),
            Self::Generate(args) => args.run(),
        }
    }
}

/// Whether a command line asks to launch a command. It is told from the bare words, because a line that
/// does not parse needs the right exit status too.
pub fn launches(arguments: &[OsString]) -> bool {
    if takes_target(arguments) {
        arguments[..arguments.len() - 1].iter().any(|argument| argument == "--")
    } else {
        arguments.get(1).is_some_and(|command| command == "ssp" || command == "valgrind")
    }
}

/// Whether a command line is of a command that takes `-- COMMAND`.
pub fn takes_target(arguments: &[OsString]) -> bool {
    let command = arguments.get(1).and_then(|command| command.to_str());
    matches!(command, Some("inspect" | "watch" | "top" | "stacks" | "exact" | "trace" | "stat"))
}
