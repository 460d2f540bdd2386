//! Arguments and wiring, one file a command.

mod commands;
mod console;
mod counting;
mod debuginfod;
mod exit;
mod filter;
mod input;
mod listing;
mod output;
mod processor_trace;
mod sampling;
mod target;
mod watch;

use clap::Parser;
use clap::error::{ContextKind, ContextValue, ErrorKind};
use commands::Cli;
use std::ffi::OsString;
use std::process::ExitCode;

fn main() -> ExitCode {
    whycpu_linux::signals::survive_file_size_limit();
    let arguments: Vec<_> = std::env::args_os().collect();
    let arguments = match commands::valgrind::normalise(&arguments) {
        Some(Ok(arguments)) => arguments,
        Some(Err(error)) => return exit::report(&error, exit::OWN_FAILURE).into(),
        None => with_default_command(arguments),
    };
    let lacks_dashes = commands::takes_target(&arguments) && !arguments.iter().any(|word| word == "--");
    let failure = if commands::launches(&arguments) { exit::OWN_FAILURE } else { exit::ERROR };
    ExitCode::from(match Cli::try_parse_from(arguments) {
        Ok(cli) => cli.command.run().unwrap_or_else(|error| exit::report(&error, failure)),
        Err(mut usage) => {
            if lacks_dashes && usage.kind() == ErrorKind::UnknownArgument {
                let tip = "a command to start goes after `--`, as in `whycpu stat -- ls -l`";
                usage.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
            }
            let _ = usage.print();
            if usage.use_stderr() { failure } else { exit::SUCCESS }
        }
    })
}

/// `whycpu PID` means `whycpu inspect PID`.
fn with_default_command(mut arguments: Vec<OsString>) -> Vec<OsString> {
    let first = arguments.get(1).and_then(|first| first.to_str());
    if first.is_some_and(|first| first == "-p" || first.parse::<u64>().is_ok()) {
        arguments.insert(1, "inspect".into());
    }
    arguments
}
