//! Puts inlined functions into the contexts of a counted profile.
//!
//! Sites and call sites are summed over contexts. So each context takes its share of them in proportion to what is
//! left, and a callee that is called from several inlined functions is divided among them with all below it. Every
//! function's totals stay exact that way, inlined or not.

use crate::totals::inclusive_costs;
use crate::{
    CallPath, CallPaths, CallSite, Context, Cost, Costs, Function, Id, Profile, Site, StackFrame, Thread,
    apportion,
};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// Calls are divided as a further cost.
const CALLS: Id<Cost> = Id::new(u32::MAX as usize - 1);
/// Amounts under one part in so many of their cost's total are not divided, but go whole wherever there is room. Each
/// is tried until the contexts are few enough.
const RESOLUTIONS: [u64; 5] = [u64::MAX, 100_000, 10_000, 1000, 100];
/// How many contexts may be added, beside twice as many as there are.
const SPARE_CONTEXTS: usize = 100_000;
/// So many steps of dividing take as long as making a context.
const STEPS_A_CONTEXT: usize = 50;

/// A function and the inlined functions within it, down to one.
type Nest = Id<CallPath<Id<Function>>>;
/// A context under construction.
type NewContext = Id<CallPath<(Id<Thread>, Id<Function>)>>;
/// A function that holds inlined ones, a thread or all, and a callee or the function's own code.
type Key = (Id<Function>, Option<Id<Thread>>, Option<Id<Function>>);

/// How the costs of the functions that hold inlined ones divide among those.
#[derive(Default)]
pub(super) struct Spread {
    nests: CallPaths<Id<Function>>,
    weights: FxHashMap<Key, BTreeMap<Nest, Costs>>,
}

/// Costs that belong to several takers, and are handed out piece by piece until none are left.
#[derive(Clone)]
struct Shares<Taker> {
    /// Gets what no other has a claim to.
    first: Taker,
    /// For each cost, what each taker has yet to get. Empty if there is only one.
    left: BTreeMap<Id<Cost>, Vec<(Taker, u64)>>,
}

/// Divides amounts, and counts the work.
struct Divider {
    /// For each cost, the least amount that is divided.
    least: Costs,
    steps: usize,
    has_estimated: bool,
}

impl<Taker: Copy + Ord> Shares<Taker> {
    fn new(first: Taker, claims: &[(Taker, Costs)]) -> Self {
        let mut left: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (taker, costs) in claims.iter().filter(|_| claims.len() > 1 || claims[0].0 != first) {
            costs.iter().for_each(|(cost, amount)| left.entry(cost).or_default().push((*taker, amount)));
        }
        Self { first, left }
    }

    /// Hands `costs` out, and gives each taker's part. There is at least one.
    fn hand_out(&mut self, costs: Costs, divider: &mut Divider) -> Vec<(Taker, Costs)> {
        if self.left.is_empty() || costs.is_zero() {
            return vec![(self.first, costs)];
        }
        let mut parts: BTreeMap<Taker, Costs> = BTreeMap::new();
        for (cost, mut amount) in costs.iter() {
            let mut give = |taker, part| (part > 0).then(|| parts.entry(taker).or_default().add(cost, part));
            let claims = self.left.entry(cost).or_default();
            let has_choice = claims.len() > 1;
            if amount >= divider.least[cost] {
                let shares: Vec<u64> = apportion(amount, claims.iter().map(|claim| claim.1)).collect();
                for ((taker, claim), part) in claims.iter_mut().zip(shares) {
                    give(*taker, part);
                    (*claim, amount) = (claim.saturating_sub(part), amount - part);
                }
                divider.steps += claims.len();
                claims.retain(|claim| claim.1 > 0);
            }
            while let Some((taker, claim)) = claims.last_mut().filter(|_| amount > 0) {
                let part = amount.min(*claim);
                give(*taker, part);
                (*claim, amount) = (*claim - part, amount - part);
                claims.pop_if(|claim| claim.1 == 0);
            }
            give(self.first, amount);
            divider.has_estimated |= has_choice && !claims.is_empty();
        }
        parts.into_iter().collect()
    }
}

/// One try at the new contexts.
struct Attempt<'a> {
    nests: &'a CallPaths<Id<Function>>,
    shares: FxHashMap<Key, Shares<Nest>>,
    divider: Divider,
    paths: CallPaths<(Id<Thread>, Id<Function>)>,
    /// The own costs and the calls of the new contexts. One may come several times.
    charges: Vec<(NewContext, Costs)>,
    /// For each old context so far, the new ones that it became, and what each has yet to get of its callees.
    copies: Vec<Shares<NewContext>>,
}

impl Spread {
    /// Notes a site that lies in `frames`, outermost first.
    pub fn add_site(&mut self, frames: &[StackFrame], site: &Site) {
        self.add(frames, site.thread, None, &site.costs);
    }

    /// Notes a call site that lies in `frames`, outermost first.
    pub fn add_call_site(&mut self, frames: &[StackFrame], site: &CallSite) {
        self.add(frames, site.thread, Some(site.callee), &with_calls(&site.inclusive, site.calls));
    }

    fn add(
        &mut self,
        frames: &[StackFrame],
        thread: Option<Id<Thread>>,
        callee: Option<Id<Function>>,
        costs: &Costs,
    ) {
        if let Some(nest) = self.nests.extend(None, frames.iter().map(|frame| frame.function)) {
            *self
                .weights
                .entry((frames[0].function, thread, callee))
                .or_default()
                .entry(nest)
                .or_default() += costs;
        }
    }

    /// Replaces the contexts of `profile`, and tells whether anything had to be estimated.
    pub fn over_contexts(mut self, profile: &mut Profile) -> bool {
        let inclusive = inclusive_costs(&profile.contexts);
        let shares = self.shares(profile, &inclusive);
        let mut totals = Costs::only(CALLS, profile.total_calls());
        profile.contexts.iter().for_each(|context| totals += &context.costs);
        let attempt = |resolution, room| {
            let least = totals.iter().map(|(cost, total)| (cost, total / resolution)).collect();
            let divider = Divider { least, steps: 0, has_estimated: false };
            let (paths, charges, copies) = Default::default();
            let mut attempt =
                Attempt { nests: &self.nests, shares: shares.clone(), divider, paths, charges, copies };
            let fits = profile.contexts.iter().zip(&inclusive).all(|(context, inclusive)| {
                attempt.add(profile, context, inclusive);
                attempt.paths.rows.len().max(attempt.divider.steps / STEPS_A_CONTEXT) <= room
            });
            fits.then_some(attempt)
        };
        let room = 3 * profile.contexts.len() + SPARE_CONTEXTS;
        let best = RESOLUTIONS.into_iter().find_map(|resolution| attempt(resolution, room));
        best.or_else(|| attempt(1, usize::MAX)).is_some_and(|attempt| attempt.store(profile))
    }

    /// The weights as shares of what the contexts have.
    fn shares(&mut self, profile: &Profile, inclusive: &[Costs]) -> FxHashMap<Key, Shares<Nest>> {
        let mut totals: FxHashMap<Key, Costs> = FxHashMap::default();
        for (context, inclusive) in profile.contexts.iter().zip(inclusive) {
            if let Some(key) = find(&self.weights, context.function, context.thread, None) {
                *totals.entry(key).or_default() += &context.costs;
            }
            let caller = context.parent.map(|parent| profile.contexts[parent].function);
            if let Some(key) =
                caller.and_then(|it| find(&self.weights, it, context.thread, Some(context.function)))
            {
                *totals.entry(key).or_default() += &with_calls(inclusive, context.calls);
            }
        }
        let mut shares = FxHashMap::default();
        // What a call site has beyond its callee's contexts is the stub on the way there, which has no site.
        let mut stubs: FxHashMap<Key, BTreeMap<Nest, Costs>> = FxHashMap::default();
        for (&key, totals) in totals.iter().filter(|(key, _)| key.2.is_some()) {
            let claims = Vec::from_iter(self.weights.remove(&key).unwrap_or_default());
            let scaled = scaled(&claims, totals);
            for ((nest, claim), (_, scaled)) in claims.iter().zip(&scaled) {
                let beyond = claim.iter().map(|(cost, amount)| (cost, amount.saturating_sub(scaled[cost])));
                *stubs.entry((key.0, key.1, None)).or_default().entry(*nest).or_default() +=
                    &beyond.collect();
            }
            shares.insert(key, Shares::new(self.nests.child(None, key.0), &scaled));
        }
        for (&key, totals) in totals.iter().filter(|(key, _)| key.2.is_none()) {
            let (mut claims, holder) =
                (self.weights.remove(&key).unwrap_or_default(), self.nests.child(None, key.0));
            let mut unplaced = less(totals, claims.values());
            let stubs = Vec::from_iter(stubs.remove(&key).unwrap_or_default());
            let beyond_stubs = less(&unplaced, stubs.iter().map(|(_, costs)| costs));
            unplaced -= &beyond_stubs;
            for (nest, costs) in scaled(&stubs, &unplaced).into_iter().chain([(holder, beyond_stubs)]) {
                *claims.entry(nest).or_default() += &costs;
            }
            shares.insert(key, Shares::new(holder, &scaled(&Vec::from_iter(claims), totals)));
        }
        shares
    }
}

/// `claims` in the same proportions, adding up to `totals`. They do already, but for recursion and folded contexts.
fn scaled(claims: &[(Nest, Costs)], totals: &Costs) -> Vec<(Nest, Costs)> {
    let mut scaled: Vec<_> = claims.iter().map(|&(nest, _)| (nest, Costs::default())).collect();
    for (cost, total) in totals.iter() {
        let amounts = apportion(total, claims.iter().map(|(_, claim)| claim[cost]));
        scaled.iter_mut().zip(amounts).for_each(|((_, claim), amount)| claim.add(cost, amount));
    }
    scaled
}

/// What is left of `whole` after `parts`, or 0.
fn less<'a>(whole: &Costs, parts: impl Iterator<Item = &'a Costs> + Clone) -> Costs {
    whole
        .iter()
        .map(|(cost, amount)| {
            (cost, parts.clone().fold(amount, |left, part| left.saturating_sub(part[cost])))
        })
        .collect()
}

impl Attempt<'_> {
    fn add(&mut self, profile: &Profile, context: &Context, inclusive: &Costs) {
        let step = (context.thread, context.function);
        let mut copies = Vec::new();
        match context.parent {
            None => copies.push((self.paths.child(None, step), with_calls(inclusive, context.calls))),
            Some(parent) => {
                let mut parts = self.copies[parent.index()].hand_out(inclusive.clone(), &mut self.divider);
                let weights = parts.iter().map(|(_, part)| part.default_cost().max(1));
                let calls: Vec<u64> = apportion(context.calls, weights).collect();
                parts.iter_mut().zip(calls).for_each(|((_, part), calls)| part.add(CALLS, calls));
                for (caller, part) in parts {
                    let callers = self.nest(&profile.contexts[parent], Some(context.function), caller, part);
                    copies.extend(
                        callers.into_iter().map(|(it, part)| (self.paths.child(Some(it), step), part)),
                    );
                }
            }
        }
        for (copy, part) in &mut copies {
            let calls = Costs::only(CALLS, part[CALLS]);
            *part -= &calls;
            self.charges.push((*copy, calls));
        }
        let dearest = copies.iter().max_by_key(|(_, part)| part.default_cost()).map_or(Id::new(0), |it| it.0);
        let mut copies = Shares::new(dearest, &copies);
        for (copy, own) in copies.hand_out(context.costs.clone(), &mut self.divider) {
            let charges = self.nest(context, None, copy, own);
            self.charges.extend(charges);
        }
        self.copies.push(copies);
    }

    /// Divides what `copy` of `host` spent in `callee`, or itself, among the functions inlined into it.
    fn nest(
        &mut self,
        host: &Context,
        callee: Option<Id<Function>>,
        copy: NewContext,
        costs: Costs,
    ) -> Vec<(NewContext, Costs)> {
        let key = find(&self.shares, host.function, host.thread, callee);
        let Some(shares) = key.and_then(|key| self.shares.get_mut(&key)) else { return vec![(copy, costs)] };
        let parts = shares.hand_out(costs, &mut self.divider).into_iter().map(|(nest, part)| {
            let functions: Vec<_> = self.nests.rows.steps(nest).collect();
            let inlined = functions.into_iter().rev().skip(1).map(|function| (host.thread, function));
            (self.paths.extend(Some(copy), inlined).unwrap_or(copy), part)
        });
        parts.collect()
    }

    fn store(self, profile: &mut Profile) -> bool {
        profile.contexts = Context::of_paths(&self.paths.rows);
        for (id, mut costs) in self.charges {
            let context = &mut profile.contexts[Id::new(id.index())];
            context.calls += costs[CALLS];
            costs.add(CALLS, costs[CALLS].wrapping_neg());
            context.costs += &costs;
        }
        let moved = |old: Id<Context>| Id::new(self.copies[old.index()].first.index());
        profile.folded_calls.iter_mut().for_each(|call| *call = call.moved(moved));
        let samples = profile.sampling.iter_mut().flat_map(|sampling| &mut sampling.samples);
        samples.for_each(|sample| sample.context = moved(sample.context));
        self.divider.has_estimated
    }
}

fn with_calls(costs: &Costs, calls: u64) -> Costs {
    let mut costs = costs.clone();
    costs.add(CALLS, calls);
    costs
}

/// The key that `table` has for `thread`, or else for all threads together.
fn find<T>(
    table: &FxHashMap<Key, T>,
    host: Id<Function>,
    thread: Id<Thread>,
    callee: Option<Id<Function>>,
) -> Option<Key> {
    [Some(thread), None].map(|thread| (host, thread, callee)).into_iter().find(|key| table.contains_key(key))
}
