//! The output flags that the commands share.

use super::Destination;
use anyhow::{Context, Result, bail, ensure};
use clap::{ArgMatches, Command, FromArgMatches};
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use whycpu_profile::Corrections;
use whycpu_render::{Format, Options};

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Output")]
pub(super) struct Flags {
    /// Write the result to FILE, whose name picks the format; `-` is stdout. May repeat
    ///
    /// *.whycpu (capture), *.txt, *.json, *.html, *.folded, *.pprof or *.pb.gz, *.pftrace (perfetto),
    /// *.firefox.json, callgrind.out*, gmon.out, *.csv (stat), *.pt (trace), *.md (diff)
    #[arg(short, long, value_name = "FILE")]
    output: Vec<PathBuf>,
    /// The format of the next -o, whatever its name
    ///
    /// capture, text, json, html, folded, pprof, perfetto, firefox, callgrind, gmon, csv, pt or markdown
    #[arg(long, value_name = "NAME")]
    format: Vec<Format>,
    /// Do not print the text report
    #[arg(short, long)]
    pub quiet: bool,
    /// Rows in each table of the text report; 0 shows all [default: 15]
    #[arg(long, value_name = "N")]
    rows: Option<usize>,
    /// The cost that tables, graphs and exports of one cost show, such as syscalls or an event of a perf.data
    #[arg(long, value_name = "NAME")]
    pub cost: Vec<String>,
    /// Give inlined functions frames of their own in folded stacks, pprof, Firefox and Perfetto files
    #[arg(long)]
    pub inlined: bool,
    /// Keep folded stacks under MB megabytes, by merging their cheapest paths; 0 writes all [default: 50]
    #[arg(long, value_name = "MB")]
    folded_limit: Option<u32>,
    /// Count this function, module or source folder as the application's, which the report blames. May repeat
    #[arg(long, value_name = "PATTERN")]
    app: Vec<String>,
    /// Count it as a library's. May repeat
    #[arg(long, value_name = "PATTERN")]
    not_app: Vec<String>,
    /// Put the text of source files into captures and pages
    #[arg(long)]
    pub keep_source: bool,
    /// Put the target's arguments, which may hold secrets, into the results
    #[arg(long)]
    pub keep_args: bool,
}

/// The output flags, for `#[command(flatten)]`. The order of `-o` and `--format` matters, which clap's
/// derived parser forgets.
#[derive(Clone, Debug, Default)]
pub struct OutputArgs {
    pub(super) flags: Flags,
    /// For each `--format`, how many `-o` come before it.
    outputs_before: Vec<usize>,
}

impl OutputArgs {
    /// Every destination with its format, once `check` has accepted the format and the place is writable.
    pub fn destinations(&self, check: impl Fn(Format) -> Result<()>) -> Result<Vec<(Format, Destination)>> {
        let mut destinations: Vec<(Format, Destination)> = Vec::new();
        for (path, format) in self.requests()? {
            let format = format.with_context(|| {
                let formats = Format::list(|format| check(format).is_ok());
                format!(
                    "the name {} picks no format; put --format before -o, or use one of {formats}",
                    path.display()
                )
            })?;
            check(format)?;
            let destination = Destination::check(&path)?;
            if format.is_binary() && destination == Destination::Stdout && io::stdout().is_terminal() {
                bail!("the {format} format is not for a terminal; redirect stdout, or give -o a file");
            }
            let twice = !matches!(destination, Destination::Device(_))
                && destinations.iter().any(|(_, earlier)| *earlier == destination);
            ensure!(!twice, "-o names {} twice; give each format a file of its own", path.display());
            destinations.push((format, destination));
        }
        Ok(destinations)
    }

    /// The formats that were asked for, as far as they can be told.
    pub fn formats(&self) -> Vec<Format> {
        self.requests().into_iter().flatten().filter_map(|(_, format)| format).collect()
    }

    /// Whether the text report is printed beside `destinations`.
    pub fn prints_text(&self, destinations: &[(Format, Destination)]) -> bool {
        !self.flags.quiet && destinations.iter().all(|(_, destination)| *destination != Destination::Stdout)
    }

    /// What `--app` and `--not-app` say.
    pub fn corrections(&self) -> Corrections {
        Corrections { application: self.flags.app.clone(), library: self.flags.not_app.clone() }
    }

    /// Whether the report may leave out what does not fit on a screen.
    pub(super) fn is_brief(&self) -> bool {
        self.flags.rows.is_none()
    }

    /// The names that `--cost` was given.
    pub fn costs(&self) -> &[String] {
        &self.flags.cost
    }

    /// Whether the user asked for silence.
    pub fn is_quiet(&self) -> bool {
        self.flags.quiet
    }

    /// The most rows in a table of the text report.
    pub fn rows(&self) -> usize {
        self.flags.rows.map_or(Options::default().rows, |rows| if rows == 0 { usize::MAX } else { rows })
    }

    /// The bytes that folded stacks stay under.
    pub(super) fn folded_limit(&self) -> u64 {
        let bytes = |megabytes| if megabytes == 0 { u64::MAX } else { u64::from(megabytes) * 1_000_000 };
        self.flags.folded_limit.map_or(Options::default().folded_limit, bytes)
    }

    pub(super) fn names_a_file(&self) -> bool {
        !self.flags.output.is_empty()
    }

    /// Each `-o`, with the format that `--format` or its name picks.
    fn requests(&self) -> Result<Vec<(PathBuf, Option<Format>)>> {
        let mut requests: Vec<_> = self.flags.output.iter().map(|path| (path.clone(), None)).collect();
        if requests.is_empty() && !self.flags.format.is_empty() {
            requests.push(("-".into(), None));
        }
        for (&format, &before) in self.flags.format.iter().zip(&self.outputs_before) {
            // After the last -o, a format can only mean that one, unless its name says otherwise.
            let last = requests.len() - 1;
            let (path, chosen) = &mut requests[before.min(last)];
            let contradicts = before > last && Format::of_file(path).is_some_and(|named| named != format);
            ensure!(
                chosen.is_none() && !contradicts,
                "--format {format} has no -o of its own; put one after it"
            );
            *chosen = Some(format);
        }
        for (path, format) in &mut requests {
            *format = format.or(Format::of_file(path)).or((path == Path::new("-")).then_some(Format::Text));
        }
        Ok(requests)
    }
}

impl FromArgMatches for OutputArgs {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let positions = |flag| matches.indices_of(flag).into_iter().flatten();
        let before = |format| positions("output").filter(|output| *output < format).count();
        let outputs_before = positions("format").map(before).collect();
        Ok(Self { flags: Flags::from_arg_matches(matches)?, outputs_before })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

impl clap::Args for OutputArgs {
    fn augment_args(command: Command) -> Command {
        Flags::augment_args(command).next_help_heading(None)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}
