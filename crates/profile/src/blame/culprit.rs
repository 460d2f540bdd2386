//! Finds the functions of the application that account for a large share of a cost.

use super::Ownership;
use crate::{Callers, Cost, Function, Id, Location, Profile, original_name};
use rustc_hash::{FxHashMap, FxHashSet};
use std::borrow::Cow;
use std::cmp::Reverse;
use std::hash::Hash;

/// A share of one part in so many is large.
const LARGE: u64 = 5;
/// How many culprits are named.
const MOST_CULPRITS: usize = 2;

/// A function of the application that accounts for a large share, while none below it does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Culprit {
    /// Its name.
    pub name: String,
    /// Its dearest line, with callees.
    pub line: Option<Location>,
    /// Its cost with its callees, less that of another culprit among them.
    pub cost: u64,
    /// The part of that in its own code.
    pub own: u64,
    /// The function that it calls for most of that cost, if there is one. It may be inlined.
    pub spent_in: Option<String>,
    /// The function of the application that most of that cost is called from, where that tells something.
    pub caller: Option<String>,
}

/// What the cost that a profile shows is due to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Blame {
    /// One cause or two, the dearer first.
    Culprits(Vec<Culprit>),
    /// The application's cost is spread over many functions, of which this has most, with the libraries that it calls.
    Spread(Id<Function>, u64),
    /// No large share lies under code that is known to be the application's.
    Elsewhere,
}

impl Profile {
    /// What the cost that is shown is due to.
    pub fn blame(&self) -> Blame {
        if self.callers() != Callers::Stacks {
            return Blame::Elsewhere;
        }
        let least = self.total_cost().div_ceil(LARGE).max(1);
        let mut profile = self.with_inlined_application(least.div_ceil(4));
        join_forms(&mut profile);
        let ownership = Ownership::of(&profile);
        let totals = profile.sums().function_totals();
        let is_large = |function: Id<Function>| {
            totals[function.index()].inclusive >= least && ownership.is_application(function)
        };
        // Each context's cost goes to the innermost function above it that is large, and to that of the application.
        let (mut innermost, mut shares) =
            (Vec::with_capacity(profile.contexts.len()), Vec::<((Id<Function>, _), u64)>::new());
        let mut direct = vec![0; profile.functions.len()];
        for context in profile.contexts.iter() {
            let mut above: Innermost =
                context.parent.map(|parent| innermost[parent.index()]).unwrap_or_default();
            if ownership.is_application(context.function) {
                let is_new = |share: u32| shares[share as usize].0.0 != context.function;
                if is_large(context.function) && above.share.is_none_or(is_new) {
                    above.share = Some(shares.len() as u32);
                    shares.push(((context.function, above.application), 0));
                }
                above.application = Some(context.function);
            }
            innermost.push(above);
            let cost = context.costs[profile.shown()];
            above.share.into_iter().for_each(|share| shares[share as usize].1 += cost);
            above.application.into_iter().for_each(|function| direct[function.index()] += cost);
        }
        let shares: FxHashMap<(Id<Function>, Option<Id<Function>>), u64> =
            sums(shares.into_iter()).into_iter().collect();
        let direct: FxHashMap<Id<Function>, u64> =
            (0..).map(Id::new).zip(direct).filter(|&(_, cost)| cost > 0).collect();
        let mut large = sums(shares.iter().map(|(&(function, _), &cost)| (function, cost)));
        // What is left of a function that nearly all runs under, such as `main`, is just the rest of the program.
        let holds_all =
            |function: Id<Function>| totals[function.index()].inclusive > least.saturating_mul(LARGE - 1);
        let has_focus = |function: Id<Function>, cost: u64| {
            let callees = || direct.iter().filter(|&(&other, _)| !is_large(other)).map(|(_, &cost)| cost);
            direct.get(&function).is_some_and(|&direct| direct >= cost / 2)
                || !holds_all(function)
                || callees().filter(|&other| other > cost / 10).sum::<u64>() > cost / 4 * 3
                    && !is_root(&profile, &ownership, function)
        };
        large.retain(|&(function, cost)| cost >= least && has_focus(function, cost));
        large.truncate(MOST_CULPRITS);
        let culprit = |&(function, cost): &(Id<Function>, u64)| {
            let callers = shares.iter().filter(|((callee, _), _)| *callee == function);
            let caller = majority(callers.filter_map(|(&(_, caller), &cost)| Some((caller?, cost))), cost);
            let others: Vec<_> = large.iter().map(|&(other, _)| other).collect();
            let (line, spent_in) = dearest_part(&profile, function, is_large, cost);
            let beyond = || {
                (totals[function.index()].own < cost / 2)
                    .then(|| named_library(&profile, &ownership, function, cost))?
            };
            let spent_in = spent_in.filter(|name| is_telling(name)).or_else(beyond);
            // A leaf needs its caller to make sense. One that calls into a library mostly does not.
            let tells = |it| !is_root(&profile, &ownership, it) && (spent_in.is_none() || !holds_all(it));
            let caller = caller.filter(|&it| it != function && !others.contains(&it) && tells(it));
            let caller = caller.map(|it| profile.functions[it].name.clone());
            let (name, own) = (profile.functions[function].name.clone(), totals[function.index()].own);
            Culprit { name, line, cost, own, spent_in, caller }
        };
        let in_application: u64 = direct.values().sum();
        match sums(direct.iter().map(|(&function, &cost)| (function, cost)))
            .into_iter()
            .find(|(it, _)| self.functions.holds(*it))
        {
            _ if !large.is_empty() => Blame::Culprits(large.iter().map(culprit).collect()),
            Some((function, cost)) if in_application > self.total_cost() / 2 => Blame::Spread(function, cost),
            _ => Blame::Elsewhere,
        }
    }

    /// This profile with those inlined functions of the application split off that may cost `least` with their callees.
    pub fn with_inlined_application(&self, least: u64) -> Cow<'_, Self> {
        self.with_inlined_application_by(self.shown(), least)
    }

    /// [`Self::with_inlined_application`] for any `cost`.
    pub fn with_inlined_application_by(&self, cost: Id<Cost>, least: u64) -> Cow<'_, Self> {
        let ownership = Ownership::of(self);
        let mut spent = vec![(0u64, None); self.locations.len()];
        for function in self.functions.iter().filter(|function| function.locations().next().is_some()) {
            let own = function.sites.iter().map(|site| (site.location, site.costs[cost]));
            for (location, amount) in
                own.chain(function.call_sites.iter().map(|it| (it.location, it.inclusive[cost])))
            {
                if let Some(sum) = location.map(|location| &mut spent[location.index()]) {
                    *sum = (sum.0.saturating_add(amount), Some(function.module));
                }
            }
        }
        let mut by_name: FxHashMap<&str, (u64, _)> = FxHashMap::default();
        for (id, location) in self.locations.rows().rev() {
            if let (Some(inlined), (amount, Some(module))) = (&location.inlined, spent[id.index()]) {
                spent[inlined.call.index()] =
                    (spent[inlined.call.index()].0.saturating_add(amount), Some(module));
                let (sum, _) = by_name.entry(&inlined.name).or_insert((0, (module, location)));
                *sum = sum.saturating_add(amount);
            }
        }
        by_name.retain(|_, &mut (sum, (module, at))| {
            sum >= least && ownership.is_inlined_application(module, at)
        });
        let chosen: FxHashSet<&str> = by_name.into_keys().collect();
        let mut profile = Cow::Borrowed(self);
        if !chosen.is_empty() && self.knows_call_sites() {
            profile.to_mut().split_inlined(|name| chosen.contains(name));
        }
        profile
    }
}

/// Gives the contexts of all forms of one function to its dearest: those that are inlined, or compiled in another tier.
fn join_forms(profile: &mut Cow<'_, Profile>) {
    // V8 marks the tier after `JS:`.
    let plain = |name: &'_ str| {
        name.strip_prefix("JS:").map_or(name, |rest| rest.trim_start_matches(['*', '~', '^', '+'])).to_owned()
    };
    let has_forms = |function: &Function| function.is_inlined || function.name.starts_with("JS:");
    let mut forms: FxHashMap<_, Vec<Id<Function>>> = profile
        .functions
        .iter()
        .filter(|it| has_forms(it))
        .map(|it| ((it.module, plain(&it.name)), Vec::new()))
        .collect();
    if forms.is_empty() {
        return;
    }
    for (id, function) in profile.functions.rows() {
        forms.entry((function.module, plain(original_name(&function.name)))).and_modify(|rows| rows.push(id));
    }
    let (totals, mut joined) = (profile.sums().function_totals(), FxHashMap::default());
    for rows in forms.into_values().filter(|rows| rows.len() > 1) {
        let dearest = rows.iter().copied().max_by_key(|row| totals[row.index()].inclusive).unwrap_or(rows[0]);
        joined.extend(rows.into_iter().map(|row| (row, dearest)));
    }
    if !joined.is_empty() {
        profile
            .to_mut()
            .contexts
            .iter_mut()
            .for_each(|it| it.function = *joined.get(&it.function).unwrap_or(&it.function));
    }
}

/// Whether `name` tells a user anything. Code may have no name, and V8 enters its library through trampolines.
fn is_telling(name: &str) -> bool {
    !name.contains("+0x") && !name.starts_with("Builtins_CEntry")
}

/// The innermost functions of two sorts on a context's stack.
#[derive(Clone, Copy, Default)]
struct Innermost {
    application: Option<Id<Function>>,
    /// The row of one of the application that is large, with the application's function that called it.
    share: Option<u32>,
}

/// Whether no other function of the application calls `function`, as is so for `main` and for a thread's first.
fn is_root(profile: &Profile, ownership: &Ownership, function: Id<Function>) -> bool {
    let mut contexts = profile.contexts.iter().filter(|context| context.function == function);
    contexts
        .next()
        .is_some_and(|context| context.parent.and_then(|parent| ownership.innermost(parent)).is_none())
}

/// The dearest line of `function`, and what it calls for most of its `cost`. Calls of functions that are
/// large themselves are left out.
fn dearest_part(
    profile: &Profile,
    function: Id<Function>,
    is_large: impl Fn(Id<Function>) -> bool,
    cost: u64,
) -> (Option<Location>, Option<String>) {
    let (row, shown) = (&profile.functions[function], profile.shown());
    // The kernel is entered directly only by a fault or an interrupt, whose entry points tell a user nothing.
    let name =
        |it: Id<Function>| if profile.is_in_kernel(it) { "the kernel" } else { &*profile.functions[it].name };
    let own = row.sites.iter().map(|site| (site.location, None, site.costs[shown]));
    let calls = row.call_sites.iter().filter(|site| !is_large(site.callee));
    let parts: Vec<_> =
        own.chain(calls.map(|site| (site.location, Some(site.callee), site.inclusive[shown]))).collect();
    let lines = parts.iter().filter_map(|&(location, _, amount)| {
        profile.line_in(row, location).map(|at| ((at.file, at.line), amount))
    });
    let line = sums(lines).first().map(|&((file, line), _)| Location { file, line, inlined: None });
    let callees = parts.iter().filter_map(|&(location, callee, amount)| {
        let chain: Vec<_> = profile.chain_in(row, location).collect();
        let inlined = chain.iter().rev().nth(1).and_then(|at| at.inlined.as_ref()).map(|it| it.name.as_str());
        // A loop's iterator or an operator is inlined into every line, and tells nothing.
        let inlined = inlined.filter(|name| !is_plumbing(name));
        Some((inlined.or(callee.map(name))?, amount))
    });
    let by_edges = || {
        let calls = profile
            .sums()
            .call_graph()
            .edges
            .into_iter()
            .filter(|it| it.caller == function && !is_large(it.callee));
        majority(calls.map(|edge| (name(edge.callee), edge.inclusive)), cost)
    };
    let spent_in = if profile.knows_call_sites() { majority(callees, cost) } else { by_edges() };
    (line, spent_in.map(str::to_owned))
}

/// The first function with a name that most of the `cost` of `function` lies under, outside the application. A stripped
/// file has none for what `function` calls directly.
fn named_library(
    profile: &Profile,
    ownership: &Ownership,
    function: Id<Function>,
    cost: u64,
) -> Option<String> {
    let is_named = |it: Id<Function>| is_telling(&profile.functions[it].name) && !profile.is_in_kernel(it);
    // For each context that `function` leads to by no other function of the application, the first name since.
    let mut below: Vec<Option<Option<Id<Function>>>> = Vec::with_capacity(profile.contexts.len());
    for context in profile.contexts.iter() {
        let above = context.parent.and_then(|parent| below[parent.index()]);
        let above = above.filter(|_| !ownership.is_application(context.function));
        let first = above.map(|first| first.or(Some(context.function).filter(|&it| is_named(it))));
        below.push(if context.function == function { Some(None) } else { first });
    }
    let costs = below
        .into_iter()
        .zip(profile.contexts.iter())
        .filter_map(|(first, it)| Some((first??, it.costs[profile.shown()])));
    majority(costs, cost).map(|it| profile.functions[it].name.clone())
}

fn is_plumbing(name: &str) -> bool {
    ["::next", "::operator", "black_box"].iter().any(|part| name.contains(part))
        || name.starts_with("<u")
        || name.starts_with("<i")
}

/// The sum for each key, the largest first.
fn sums<Key: Hash + Ord + Copy>(parts: impl Iterator<Item = (Key, u64)>) -> Vec<(Key, u64)> {
    let mut sums: FxHashMap<Key, u64> = FxHashMap::default();
    parts.for_each(|(key, amount)| {
        _ = sums.entry(key).and_modify(|sum| *sum = sum.saturating_add(amount)).or_insert(amount)
    });
    let mut sums: Vec<_> = sums.into_iter().filter(|&(_, sum)| sum > 0).collect();
    sums.sort_unstable_by_key(|&(key, sum)| (Reverse(sum), key));
    sums
}

/// The key that has at least half of `whole`.
fn majority<Key: Hash + Ord + Copy>(parts: impl Iterator<Item = (Key, u64)>, whole: u64) -> Option<Key> {
    sums(parts).first().filter(|&&(_, sum)| sum >= whole.div_ceil(2)).map(|&(key, _)| key)
}
