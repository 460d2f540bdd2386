//! Puts several profiles of one kind together. Their threads stay apart, and each starts at time zero.

mod code;
mod costs;
mod sampling;

use crate::{
    Context, Exact, Finding, Function, Id, Kind, Location, Process, Profile, Run, SideWork, Thread, Timeline,
};
use code::{CodeIndex, CodeMoves};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::hash::Hash;

/// A hundred hosts with one trouble need not say it a hundred times.
const FINDINGS_OF_A_KIND: usize = 3;

/// Why profiles cannot be merged.
#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub enum MergeError {
    /// Their costs have different units.
    #[error("a result of `{0}` cannot be merged with one of `{1}`; name captures of one kind")]
    Kinds(Kind, Kind),
    /// One timeline counts nanoseconds and another instructions.
    #[error("one recording has times and another has none; open them apart")]
    Clocks,
    /// They count different events.
    #[error("they count different events; give each `stat` the same -e")]
    Events,
    /// No cost was measured in all of them.
    #[error("one has {0} and another {1}, and no cost is in both; open them apart")]
    Costs(String, String),
    /// A sum is past 64 bits.
    #[error("their {0} add up to more than can be counted; merge fewer captures")]
    Overflow(&'static str),
}

/// Collects profiles one at a time, so that only their sum stays in memory.
#[derive(Debug, Default)]
pub struct Merger {
    sum: Profile,
    code: CodeIndex,
    /// Each profile's run, and its number of processes.
    runs: Vec<(Run, usize)>,
    /// Each with the target and host that it is about.
    findings: Vec<(String, Finding)>,
    rates_differ: bool,
    /// Whether a profile made calls and did not know their sites.
    lacks_call_sites: bool,
}

/// Where the rows of one profile went.
struct Moves {
    threads: usize,
    contexts: usize,
    functions: Vec<Id<Function>>,
    locations: Vec<Id<Location>>,
}

fn shifted<T>(id: Id<T>, by: usize) -> Id<T> {
    Id::new(id.index() + by)
}

impl Merger {
    /// Adds `part`.
    ///
    /// # Errors
    /// It is of another kind than the first.
    pub fn add(&mut self, mut part: Profile) -> Result<(), MergeError> {
        if let Some((first, _)) = self.runs.first().filter(|(first, _)| !first.kind.is_like(part.run.kind)) {
            return Err(MergeError::Kinds(first.kind, part.run.kind));
        }
        self.lacks_call_sites |=
            !part.knows_call_sites() && part.contexts.iter().any(|it| it.parent.is_some());
        let sum = &mut self.sum;
        if self.runs.is_empty() {
            sum.costs = part.costs.clone();
        }
        costs::keep_common(sum, &mut part)?;
        let (processes, threads, contexts) = (sum.processes.len(), sum.threads.len(), sum.contexts.len());
        let CodeMoves { modules, functions, locations } = self.code.add(sum, &part, threads);
        let moves = Moves { threads, contexts, functions, locations };
        for process in part.processes.iter() {
            let executable = process.executable.map(|module| modules[module.index()]);
            sum.processes.add(Process { executable, ..process.clone() });
        }
        for thread in part.threads.iter() {
            sum.threads.add(Thread { process: shifted(thread.process, processes), ..thread.clone() });
        }
        for context in part.contexts.iter() {
            sum.contexts.add(Context {
                parent: context.parent.map(|parent| shifted(parent, contexts)),
                thread: shifted(context.thread, threads),
                function: moves.functions[context.function.index()],
                ..context.clone()
            });
        }
        sum.folded_calls.extend(part.folded_calls.iter().map(|call| call.moved(|id| shifted(id, contexts))));
        let source = format!("{} on {}", part.run.target, part.run.host);
        self.findings.extend(part.findings.into_iter().map(|finding| (source.clone(), finding)));
        sum.caveats.extend(part.caveats);
        sum.corrections.add(&part.corrections);
        if let Some(exact) = part.exact {
            add_exact(&mut sum.exact, exact, &moves);
        }
        if let Some(sampling) = part.sampling {
            self.rates_differ |= sum.sampling.as_ref().is_some_and(|first| first.rate_hz != sampling.rate_hz);
            sampling::add(&mut sum.sampling, sampling, &moves);
        }
        if let Some(decoding) = part.decoding {
            sum.decoding.get_or_insert_default().add(decoding);
        }
        match (&mut sum.counters, part.counters) {
            (Some(counters), Some(more)) => counters.add(&more).map_err(|_| MergeError::Events)?,
            (counters, more) => *counters = counters.take().or(more),
        }
        if let Some(timeline) = part.timeline {
            add_timeline(&mut sum.timeline, &timeline, &moves)?;
        }
        self.runs.push((part.run, part.processes.len()));
        Ok(())
    }

    /// The sum. Where hosts differ, a process is named `NAME@HOST`.
    ///
    /// # Errors
    /// The sum is too large.
    pub fn finish(self) -> Result<Profile, MergeError> {
        let Self { mut sum, code, runs, findings, rates_differ, lacks_call_sites } = self;
        let Some((first, _)) = runs.first() else { return Ok(sum) };
        let all = || runs.iter().map(|(run, _)| run);
        let hosts = distinct(all().map(|run| &run.host));
        if hosts.len() > 1 {
            let owners = runs.iter().flat_map(|(run, processes)| std::iter::repeat_n(run, *processes));
            sum.processes
                .iter_mut()
                .zip(owners)
                .for_each(|(process, run)| process.name += &format!("@{}", run.host));
        }
        let mut settings = distinct(all().flat_map(|run| run.settings.iter().cloned()));
        settings.push(("captures merged".into(), runs.len().to_string()));
        let failed = all().find(|run| !matches!(run.ending, crate::Ending::Exited(0)));
        sum.run = Run {
            target: listed(&distinct(all().map(|run| &run.target))),
            host: listed(&hosts),
            arguments: Vec::new(),
            started_unix_ns: all().filter_map(|run| run.started_unix_ns).min(),
            duration_ns: all().filter_map(|run| run.duration_ns).max(),
            ending: failed.unwrap_or(first).ending,
            settings,
            import: all().filter_map(|run| run.import).reduce(crate::Import::and),
            ..first.clone()
        };
        sum.findings = digest(&findings);
        sum.caveats = distinct(sum.caveats);
        sum.caveats
            .insert(0, format!("This is the sum of {} captures, laid over each other in time.", runs.len()));
        if rates_differ {
            sum.caveats.push("They were sampled at different rates, so the faster ones weigh more.".into());
        } else if all().any(|run| run.settings != first.settings) {
            sum.caveats.push("They were taken with different options or CPU features.".into());
        }
        if lacks_call_sites {
            sum.functions.iter_mut().for_each(Function::drop_call_sites);
        }
        code.finish(&mut sum);
        if let Some(sampling) = &mut sum.sampling {
            sampling.samples.sort_by_key(|sample| sample.time_us);
        }
        sum.validate().map_err(MergeError::Overflow)?;
        if sum.run.kind == Kind::Trace {
            sum.derive_durations();
        }
        Ok(sum)
    }
}

fn distinct<T: Clone + Eq + Hash>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut seen = rustc_hash::FxHashSet::default();
    items.into_iter().filter(|item| seen.insert(item.clone())).collect()
}

/// The first few findings of each kind, the last of which names the sources of the others.
fn digest(findings: &[(String, Finding)]) -> Vec<Finding> {
    let mut digest = Vec::new();
    for kind in distinct(findings.iter().map(|(_, finding)| finding.kind)) {
        let alike: Vec<_> = findings.iter().filter(|(_, finding)| finding.kind == kind).collect();
        let (shown, others) = alike.split_at(alike.len().min(FINDINGS_OF_A_KIND));
        digest.extend(
            shown.iter().map(|(source, of)| Finding { kind, text: format!("{source}: {}", of.text) }),
        );
        if let Some(last) = digest.last_mut().filter(|_| !others.is_empty()) {
            let sources = distinct(others.iter().map(|(source, _)| source.as_str())).join(", ");
            last.text += &format!(" The like was found in {sources}.");
        }
    }
    digest
}

fn listed(names: &[&String]) -> String {
    match names {
        [] => String::new(),
        [one] => (*one).clone(),
        [one, other] => format!("{one} and {other}"),
        [one, others @ ..] => format!("{one} and {} others", others.len()),
    }
}

/// Adds `more` to the counts with the same key, and sorts the largest first.
fn add_counts<Key: Eq + Hash + Ord>(
    counts: &mut Vec<(Key, u64)>,
    more: impl IntoIterator<Item = (Key, u64)>,
) {
    let mut sums: FxHashMap<Key, u64> = FxHashMap::default();
    for (key, count) in counts.drain(..).chain(more) {
        let sum = sums.entry(key).or_default();
        *sum = sum.saturating_add(count);
    }
    counts.extend(sums);
    counts.sort_unstable_by(|a, b| (Reverse(a.1), &a.0).cmp(&(Reverse(b.1), &b.0)));
}

fn add_exact(sum: &mut Option<Exact>, part: Exact, moves: &Moves) {
    let (engine, simulation) = (part.engine, part.simulation);
    let sum = sum.get_or_insert_with(|| Exact { engine, simulation, complete: true, ..Exact::default() });
    sum.simulation = sum.simulation.filter(|_| sum.simulation == simulation);
    sum.complete &= part.complete;
    sum.regions.extend(part.regions);
    sum.regions.sort_by(|a, b| a.name.cmp(&b.name));
    sum.regions.dedup_by(|region, kept| {
        let is_same = region.name == kept.name;
        if is_same {
            kept.entries = kept.entries.saturating_add(region.entries);
            kept.costs += &region.costs;
            kept.first_entries = kept.first_entries.saturating_add(region.first_entries);
            kept.first_costs += &region.first_costs;
        }
        is_same
    });
    let mut side_work = Vec::new();
    let both = sum.side_work.drain(..).chain(part.side_work);
    add_counts(&mut side_work, both.map(|work| (work.region, work.instructions)));
    sum.side_work
        .extend(side_work.into_iter().map(|(region, instructions)| SideWork { region, instructions }));
    add_counts(&mut sum.system_calls, part.system_calls);
    let reps = part.rep_iterations.into_iter().map(|(id, count)| (moves.functions[id.index()], count));
    add_counts(&mut sum.rep_iterations, reps);
}

fn add_timeline(sum: &mut Option<Timeline>, part: &Timeline, moves: &Moves) -> Result<(), MergeError> {
    let (clock, overhead_ps_per_call) = (part.clock, part.overhead_ps_per_call);
    let sum = sum.get_or_insert_with(|| Timeline { clock, overhead_ps_per_call, ..Timeline::default() });
    if sum.clock != clock {
        return Err(MergeError::Clocks);
    }
    sum.lost_events = sum.lost_events.saturating_add(part.lost_events);
    sum.breakdowns.extend_from_slice(&part.breakdowns);
    let mut known: FxHashMap<String, _> = sum.labels.rows().map(|(id, label)| (label.clone(), id)).collect();
    let labels = part
        .labels
        .iter()
        .map(|label| *known.entry(label.clone()).or_insert_with(|| sum.labels.add(label.clone())));
    let labels: Vec<_> = labels.collect();
    let tracks = part.tracks.iter();
    sum.tracks.extend(
        tracks.map(|track| track.renumbered(shifted(track.thread, moves.threads), &moves.functions, &labels)),
    );
    Ok(())
}
