//! Valgrind's events, in terms of our costs.

use rustc_hash::FxHashMap;
use whycpu_profile::{Cost, CostTable, Costs, Function, Id, Profile, Simulation, Unit, apportion};

/// An event's name, the cost that it is a part of, and the costs that make up the rest of that.
type Event = (&'static str, &'static str, &'static [&'static str]);

const IR: Event = ("Ir", "instructions", &[]);
/// In callgrind's order.
const CACHE_EVENTS: [Event; 8] = [
    ("Dr", "reads", &[]),
    ("Dw", "writes", &[]),
    ("I1mr", "i1_misses", &[]),
    ("D1mr", "d1_misses", &["d1_write_misses"]),
    ("D1mw", "d1_write_misses", &[]),
    ("ILmr", "ll_instruction_misses", &[]),
    ("DLmr", "ll_misses", &["ll_instruction_misses", "ll_write_misses"]),
    ("DLmw", "ll_write_misses", &[]),
];
/// Cachegrind has them by access: `I1mr ILmr Dr D1mr DLmr Dw D1mw DLmw`.
const CACHEGRIND_ORDER: [usize; 8] = [2, 5, 0, 3, 6, 1, 4, 7];
const BRANCH_EVENTS: [Event; 4] = [
    ("Bc", "branches", &["indirect_branches"]),
    ("Bcm", "mispredictions", &["indirect_mispredictions"]),
    ("Bi", "indirect_branches", &[]),
    ("Bim", "indirect_mispredictions", &[]),
];

/// The events that a tool was asked for.
#[derive(Clone, Copy, Debug)]
pub struct Events {
    /// Whether the tool is cachegrind, and not callgrind.
    pub of_cachegrind: bool,
    /// The caches, under `--cache-sim=yes`.
    pub caches: Option<Simulation>,
    /// `--branch-sim`
    pub branches: bool,
}

impl Events {
    /// What `exact` has to simulate for them.
    pub fn simulation(self) -> Option<Simulation> {
        let simulation = self.caches.or(self.branches.then(Simulation::default))?;
        Some(Simulation { is_detailed: true, ..simulation })
    }

    /// Replaces the costs of `profile`, which was counted with [`Self::simulation`], by these events.
    pub fn convert(self, profile: &mut Profile) {
        count_iterations_as_instructions(profile);
        let id = |name: &str| profile.costs.find(name).ok();
        let terms = self
            .list()
            .map(|(_, whole, rest)| (id(whole), rest.iter().filter_map(|name| id(name)).collect()));
        let terms: Vec<(_, Vec<Id<Cost>>)> = terms.collect();
        profile.for_each_costs(|costs: &mut Costs| {
            let amounts = terms.iter().map(|(whole, rest)| {
                rest.iter().fold(whole.map_or(0, |it| costs[it]), |left, &it| left.saturating_sub(costs[it]))
            });
            *costs = (0..).map(Id::new).zip(amounts).collect();
        });
        profile.costs =
            CostTable::of(self.names().map(|name| Cost::event(name, Unit::Count))).unwrap_or_default();
    }

    pub(super) fn names(self) -> impl Iterator<Item = &'static str> {
        self.list().map(|(name, ..)| name)
    }

    fn list(self) -> impl Iterator<Item = Event> {
        let caches =
            if self.of_cachegrind { CACHEGRIND_ORDER.map(|at| CACHE_EVENTS[at]) } else { CACHE_EVENTS };
        let caches = caches.into_iter().filter(move |_| self.caches.is_some());
        [IR].into_iter().chain(caches).chain(BRANCH_EVENTS.into_iter().filter(move |_| self.branches))
    }
}

/// Valgrind counts a `rep` instruction once more for each iteration. Those are known by function, and are divided
/// within one by the bytes that they covered.
fn count_iterations_as_instructions(profile: &mut Profile) {
    let (Some(exact), Ok(bytes)) = (&profile.exact, profile.costs.find("rep_bytes")) else { return };
    let spread = |iterations: u64, rows: Vec<&mut Costs>| {
        let weights: Vec<u64> = rows.iter().map(|costs| costs[bytes]).collect();
        let parts = apportion(iterations, weights.iter().copied());
        rows.into_iter().zip(parts).for_each(|(costs, part)| costs.add(Cost::DEFAULT, part));
    };
    let mut contexts: FxHashMap<Id<Function>, Vec<&mut Costs>> = FxHashMap::default();
    for context in profile.contexts.iter_mut().filter(|context| context.costs[bytes] > 0) {
        contexts.entry(context.function).or_default().push(&mut context.costs);
    }
    let (mut all_iterations, mut all_bytes) = (0u128, 0u128);
    for &(function, iterations) in &exact.rep_iterations {
        let rows = contexts.remove(&function).unwrap_or_default();
        all_iterations += u128::from(iterations);
        all_bytes += rows.iter().map(|costs| u128::from(costs[bytes])).sum::<u128>();
        spread(iterations, rows);
        spread(
            iterations,
            profile.functions[function].sites.iter_mut().map(|site| &mut site.costs).collect(),
        );
    }
    // The costs of call sites only say how the calls of one callee share what the contexts have.
    for site in profile.functions.iter_mut().flat_map(|function| &mut function.call_sites) {
        let iterations = (u128::from(site.inclusive[bytes]) * all_iterations).checked_div(all_bytes);
        site.inclusive.add(Cost::DEFAULT, iterations.unwrap_or(0) as u64);
    }
}
