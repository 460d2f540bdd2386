//! Where results go. [`OutputArgs::prepare`] refuses a bad request before anything is measured, and
//! [`Outputs::deliver`] writes the result.

mod args;
mod behind;
pub mod browser;
mod destination;
pub mod history;
pub mod sources;

pub use args::OutputArgs;
pub use destination::Destination;

use crate::console;
use anyhow::{Result, ensure};
use std::io;
use std::path::PathBuf;
use std::thread;
use whycpu_profile::{Corrections, Cost, CostTable, Kind, Ownership, Profile, Track};
use whycpu_render::term::{Progress, Style};
use whycpu_render::{Format, Options};

/// Below this many contexts, a second thread costs more than it saves.
const WORTH_A_THREAD: usize = 5000;
/// So many bytes of a timeline take as long to save as a context.
const EVENT_BYTES_A_CONTEXT: usize = 200;

/// Where a result comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// A command that whycpu launches, which owns stdout.
    Launched,
    /// Processes that were running already, the machine, or a recording.
    Observed,
    /// A capture, which needs no second copy in the history.
    Saved,
}

/// The checked destinations of one command.
#[derive(Debug)]
pub struct Outputs {
    /// What `-o` asked for.
    pub files: Vec<(Format, Destination)>,
    /// Where the text report goes, unless it is not wanted.
    pub console: Option<Destination>,
    /// Whether the capture joins the history.
    pub history: bool,
    /// Choices that shape the views.
    pub options: Options,
    /// What the user has said of which code is the application's.
    pub corrections: Corrections,
    /// The cost that views are to show, as it was typed.
    pub cost: Option<String>,
    source: Source,
    quiet: bool,
    keep_source: bool,
    keep_arguments: bool,
}

impl OutputArgs {
    /// Checks that every destination can be written, in a format that suits `kind`.
    pub fn prepare(&self, kind: Kind, source: Source) -> Result<Outputs> {
        let files = self.destinations(|format| {
            ensure!(
                source != Source::Saved || format != Format::Pt,
                "a capture holds no packets; record them with `whycpu trace -o NAME.pt`"
            );
            Ok(format.check(kind)?)
        })?;
        let cost = self.flags.cost.first().cloned();
        ensure!(
            self.flags.cost.len() < 2,
            "a view shows one cost; give --cost once, or use -o NAME.json for all"
        );
        if let Some(cost) = &cost {
            ensure!(
                kind != Kind::Stat,
                "counters have no costs to pick from; leave out --cost, and pick events with -e"
            );
            measured_costs(kind)
                .filter(|_| source != Source::Saved)
                .map(|costs| costs.find(cost))
                .transpose()?;
        }
        let stream = if source == Source::Launched { Destination::Stderr } else { Destination::Stdout };
        Ok(Outputs {
            console: self.prints_text(&files).then_some(stream),
            history: source != Source::Saved && !self.names_a_file(),
            files,
            options: Options {
                rows: self.rows(),
                is_brief: self.is_brief(),
                inlined: self.flags.inlined,
                folded_limit: self.folded_limit(),
                ..Options::default()
            },
            corrections: self.corrections(),
            cost,
            source,
            quiet: self.flags.quiet,
            keep_source: self.flags.keep_source,
            keep_arguments: self.flags.keep_args,
        })
    }
}

/// The costs that the command `kind` is going to measure.
fn measured_costs(kind: Kind) -> Option<CostTable> {
    match kind {
        Kind::Exact => Some(whycpu_exact::cost_table(Some(whycpu_profile::Simulation::default()))),
        Kind::Stat | Kind::Import => None,
        Kind::Decode => Some(CostTable::new(Cost::instructions())),
        Kind::Inspect | Kind::Watch => CostTable::of([Cost::samples(), Cost::waiting()]),
        Kind::Stacks => Some(CostTable::new(Cost::threads())),
        Kind::Trace => Some(CostTable::new(Cost::wall_time())),
    }
}

impl Outputs {
    /// Prints the report and writes every file, and gives the path in the history if it went there.
    ///
    /// `profile` loses the target's arguments and gains source text, as the flags say. If a file fails, the
    /// others are still written and the capture joins the history: a measurement is never thrown away.
    pub fn deliver(&self, profile: &mut Profile) -> Result<Option<PathBuf>> {
        let titles: Vec<_> = profile.processes.iter().map(|process| process.title.clone()).collect();
        self.complete(profile);
        self.warn_of_unmatched_corrections(profile);
        if let Some(cost) = &self.cost {
            profile.costs.show(profile.costs.find(cost)?);
        }
        let printed_ahead = self.print_with_titles(profile, titles);
        let profile = &*profile;
        let print = || printed_ahead.unwrap_or_else(|| self.print(profile));
        let save = || self.save(profile);
        let (printed, (written, kept)) = thread::scope(|scope| {
            let events: usize = profile.tracks().map(Track::packed_len).sum();
            let large = profile.contexts.len() + events / EVENT_BYTES_A_CONTEXT >= WORTH_A_THREAD;
            let saver = large.then(|| thread::Builder::new().spawn_scoped(scope, save).ok()).flatten();
            let printed = print();
            let streams = self.files.iter().any(|(_, destination)| destination.path().is_none());
            let _progress = (large && !streams).then(|| Progress::start("Saving", None));
            (printed, saver.and_then(|saver| saver.join().ok()).unwrap_or_else(save))
        });
        let kept = kept.transpose().unwrap_or_else(|error| {
            console::warn(&format!("the capture was not kept: {error:#}; save one with `-o NAME.whycpu`"));
            None
        });
        if let Some(path) = kept.as_ref().filter(|_| !self.quiet || written.is_err()) {
            console::note(&format!("\nSaved {}", path.display()));
        }
        printed.and(written).map(|()| kept)
    }

    /// Takes the target's arguments and titles out of `profile` and puts source text and corrections in, as the flags say.
    pub fn complete(&self, profile: &mut Profile) {
        profile.corrections.add(&self.corrections);
        // What a saved capture holds was asked for when it was made.
        if !self.keep_arguments && self.source != Source::Saved {
            profile.run.arguments.clear();
            profile.processes.iter_mut().for_each(|process| process.title = None);
        }
        if self.keep_source {
            sources::load(profile);
        }
    }

    /// A mistyped pattern would else pass in silence. It is no error, as the code that it means may not have run.
    fn warn_of_unmatched_corrections(&self, profile: &Profile) {
        for (flag, patterns) in
            [("--app", &self.corrections.application), ("--not-app", &self.corrections.library)]
        {
            for pattern in patterns.iter().filter(|pattern| !Ownership::can_match(profile, pattern)) {
                console::warn(&format!(
                    "{flag} {pattern} matches no function, module or source file of this result; check its spelling, or \
                     use `*`"
                ));
            }
        }
    }

    fn print(&self, profile: &Profile) -> Result<()> {
        self.console.iter().try_for_each(|console| self.write(Format::Text, console, profile))
    }

    /// If `profile` has lost the `titles` of its processes, prints the report with them: they stay out of files alone.
    fn print_with_titles(
        &self,
        profile: &mut Profile,
        mut titles: Vec<Option<String>>,
    ) -> Option<Result<()>> {
        if profile.processes.iter().map(|process| &process.title).eq(&titles) {
            return None;
        }
        let mut exchange = |profile: &mut Profile| {
            let pairs = profile.processes.iter_mut().zip(&mut titles);
            pairs.for_each(|(process, title)| std::mem::swap(&mut process.title, title));
        };
        exchange(profile);
        let printed = self.print(profile);
        exchange(profile);
        Some(printed)
    }

    fn save(&self, profile: &Profile) -> (Result<()>, Option<Result<PathBuf>>) {
        let results =
            self.files.iter().map(|(format, destination)| self.write(*format, destination, profile));
        let written = results.fold(Ok(()), Result::and);
        let rescue = written.is_err() && self.source != Source::Saved;
        (written, (self.history || rescue).then(|| history::save(profile)))
    }

    fn write(&self, format: Format, destination: &Destination, profile: &Profile) -> Result<()> {
        let mut options = Options { style: destination.style(), ..self.options.clone() };
        if format == Format::Text && destination.path().is_none() {
            options.read_source = Some(sources::read);
        }
        destination.write(format, |out| {
            whycpu_render::write(format, profile, &options, out)?.iter().for_each(|it| console::warn(it));
            Ok(())
        })
    }
}

impl Destination {
    /// The style of text that is written here.
    pub fn style(&self) -> Style {
        match self {
            Self::Stdout => Style::of(&io::stdout()),
            Self::Stderr => Style::of(&io::stderr()),
            Self::File(_) | Self::Device(_) => Style::PLAIN,
        }
    }
}
