//! Signs that two runs differ though the program does not: it picks its iterations by the clock, or depends on chance.

use super::{Change, Comparison, Limit};
use crate::term::grouped;
use rustc_hash::FxHashSet;
use whycpu_profile::{Context, Function, Id, Kind, Ownership, Profile};

const CLOCKS: [&str; 7] =
    ["clock_gettime", "clock_gettime64", "gettimeofday", "clock", "getrusage", "time", "times"];
/// A standard library puts up to this many calls between the application and the system's function.
const WRAPPERS: usize = 4;
/// A program that only times itself reads the clock fewer times than one that looks at it for each round.
const FEWEST_READINGS: u64 = 8;
/// Where a changed program reads the clock this many times as often, that is the change.
const MOST_DRIFT: u64 = 8;
/// Chance in a program's layout or its hash tables explains growth of up to this many percent.
const SLIGHT_PERCENT: f64 = 10.0;

/// Why the number of iterations seems to be the harness's choice.
#[derive(Debug)]
pub(super) struct Pacing {
    /// The evidence, as the start of a sentence.
    pub sign: String,
    /// Whether even equal totals mean nothing: dearer iterations would just have been fewer.
    pub is_certain: bool,
}

/// How often a program has called some of the system's functions.
#[derive(Clone, Copy, Default)]
struct Calls {
    all: u64,
    by_application: u64,
}

impl Comparison<'_> {
    pub(super) fn pacing(&self, limit: Limit) -> Option<Pacing> {
        if self.sides.iter().any(|side| side.run.kind != Kind::Exact) {
            return None;
        }
        let by_harness =
            |name| Pacing { sign: format!("{name} has picked the number of iterations"), is_certain: false };
        self.pacing_by_clock(limit)
            .or_else(|| self.sides.into_iter().find_map(adaptive_harness).map(by_harness))
    }

    fn pacing_by_clock(&self, limit: Limit) -> Option<Pacing> {
        let calls = self.sides.map(|side| calls_of(side, &CLOCKS));
        let [readings, own] = [calls.map(|it| it.all), calls.map(|it| it.by_application)].map(Change::exact);
        let is_drift = |Change { old, new, .. }: Change| {
            old != new
                && old.min(new) >= FEWEST_READINGS
                && (new / MOST_DRIFT <= old || self.is_same_program())
        };
        let percent = readings.percent().filter(|_| is_drift(readings))?;
        let follows =
            |work: Change| work.percent().is_some_and(|it| (it - percent).abs() <= percent.abs() / 4.0);
        let heavy = self.functions.iter().filter(|function| function.inclusive.new > self.total.new / 2);
        let mut work = heavy.map(|function| Change::exact(function.calls)).chain([self.total]);
        let is_in_step = percent.abs() > limit.percent() && work.any(follows);
        let sign = format!(
            "The program read the clock {} times in OLD and {} in NEW, so it seems to pick its number of iterations",
            grouped(readings.old),
            grouped(readings.new)
        );
        (is_in_step || is_drift(own))
            .then_some(Pacing { sign, is_certain: is_in_step || percent.abs() > SLIGHT_PERCENT })
    }

    /// Whether the program is seen to decide for itself how often it enters its regions: it has changed, all of it
    /// was counted, and it never reads the clock.
    pub(super) fn has_fixed_iterations(&self) -> bool {
        let is_partial = |name: &str| matches!(name, "start off" | "only" | "range" | "valgrind");
        let is_blind = |side: &&Profile| {
            side.run.settings.iter().all(|(name, _)| !is_partial(name)) && calls_of(side, &CLOCKS).all == 0
        };
        self.sides.iter().all(is_blind) && !self.is_same_build()
    }

    /// What may have made one program grow by `percent` against itself, as the end of a sentence. An `iteration` of a
    /// loop does not depend much on how many there are.
    pub(super) fn chance(
        &self,
        percent: f64,
        iteration: bool,
        grew_in_instructions: bool,
    ) -> Option<&'static str> {
        if !self.is_same_program() {
            return None;
        }
        let any = |test: fn(&Profile) -> bool| self.sides.into_iter().any(test);
        let is_slight = percent <= SLIGHT_PERCENT;
        let is_fixed = self.sides[1].run.settings.iter().any(|(name, _)| name == "repeatable");
        if iteration && !is_slight {
            None
        } else if self.entered.values().any(|region| region.is_recounted())
            || any(|side| calls_of(side, &CLOCKS).by_application > 1)
        {
            Some("its work depends on the clock. Fix its number of iterations, or make each a region")
        } else if any(|side| side.threads.len() > side.processes.len()) {
            Some(
                "its work depends on the order of its threads. Gate on a region without them, or raise the limit",
            )
        } else {
            let is_random =
                !grew_in_instructions || any(|side| calls_of(side, &["getrandom"]).by_application > 0);
            (is_slight && !is_fixed && is_random)
                .then_some("it gets other addresses or random bytes in each run. Measure with --repeatable")
        }
    }

    /// Whether the same code ran with the same arguments. An interpreter's script is no part of its build.
    fn is_same_program(&self) -> bool {
        let [old, new] = self.sides.map(|side| side.exact.as_ref().and_then(|exact| exact.arguments_digest));
        let mut functions = self.sides[1].functions.rows().map(|(id, _)| id);
        old.is_some() && old == new && self.is_same_build() && functions.any(is_own_code(self.sides[1]))
    }

    fn is_same_build(&self) -> bool {
        let [old, new] = self.sides.map(|side| {
            let files = side.modules.iter().filter(|module| module.path.is_some());
            files.map(|module| module.build_id.as_ref()).collect::<Option<FxHashSet<_>>>()
        });
        old.as_ref().is_some_and(|builds| !builds.is_empty()) && old == new
    }
}

/// Tells the application's functions in the executables. A runtime's library reads the clock for its own ends, and
/// passes for the application's where it is not installed in a usual place.
fn is_own_code(profile: &Profile) -> impl Fn(Id<Function>) -> bool {
    let executables: FxHashSet<_> = profile.processes.iter().flat_map(|process| process.executable).collect();
    let ownership = Ownership::of(profile);
    move |id| executables.contains(&profile.functions[id].module) && ownership.is_application(id)
}

/// The outermost calls of the functions with these `names`, under any of the prefixes that glibc and the vDSO add.
fn calls_of(profile: &Profile, names: &[&str]) -> Calls {
    let is_named = |function: &Function| {
        let name = function.name.split('@').next().unwrap_or_default();
        let prefixes = ["GI_", "vdso_", "kernel_"].into_iter();
        names.contains(&prefixes.fold(name, |name, it| name.trim_start_matches('_').trim_start_matches(it)))
    };
    let is_wanted: Vec<bool> = profile.functions.iter().map(is_named).collect();
    if !is_wanted.contains(&true) {
        return Calls::default();
    }
    let (is_own, mut calls) = (is_own_code(profile), Calls::default());
    for (id, context) in profile.contexts.rows().filter(|(_, it)| is_wanted[it.function.index()]) {
        let callers = || profile.stack(id).skip(1).take(WRAPPERS).map(|caller| caller.function);
        if !callers().any(|caller| is_wanted[caller.index()]) {
            calls.all = calls.all.saturating_add(context.calls);
            if callers().any(&is_own) {
                calls.by_application = calls.by_application.saturating_add(context.calls);
            }
        }
    }
    calls
}

/// The name of a harness that has run a benchmark for longer and longer, until that took long enough.
fn adaptive_harness(profile: &Profile) -> Option<&'static str> {
    let contexts_of = |part: &str| -> Vec<&Context> {
        let rows = profile.functions.rows().filter(|(_, function)| function.name.contains(part));
        let ids: FxHashSet<_> = rows.map(|(id, _)| id).collect();
        profile
            .contexts
            .iter()
            .take_while(|_| !ids.is_empty())
            .filter(|it| ids.contains(&it.function))
            .collect()
    };
    let calls = |contexts: &[&Context]| contexts.iter().fold(0u64, |sum, it| sum.saturating_add(it.calls));
    // With fixed iterations, Google Benchmark starts one loop for each result that it prints.
    let loops = contexts_of("benchmark::State::StartKeepRunning");
    if calls(&loops) > calls(&contexts_of("Reporter::PrintRunData")).max(loops.len() as u64) {
        return Some("Google Benchmark");
    }
    (!contexts_of("criterion::analysis::").is_empty()).then_some("Criterion")
}
