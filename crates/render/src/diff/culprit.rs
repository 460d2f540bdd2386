//! Finds the function and the line of the application where a cost has grown most.

use super::held::CostPair;
use super::matching::Aligned;
use super::{Change, paired};
use crate::annotate::short_position;
use rustc_hash::{FxHashMap, FxHashSet};
use std::borrow::Cow;
use std::cmp::Reverse;
use whycpu_profile::{Cost, Function, Id, Ownership, Profile, apportion};

/// A function is to blame if it has at least one part in so many of the growth.
const LARGE: u64 = 4;
/// Amounts that differ by less than one part in so many are taken for the same work.
const ALIKE: u64 = 50;

/// A function, which may be inlined, and its line such as `grid.c:12`.
#[derive(Clone, Debug)]
pub(super) struct BlamedLine {
    pub function: String,
    pub line: Option<String>,
}

/// Where most of a growth lies.
#[derive(Clone, Debug)]
pub(super) struct Culprit {
    pub place: BlamedLine,
    /// The function's cost, with the libraries that it calls.
    pub change: Change,
    /// The call that is made more often, if each call of the function costs what it did.
    pub caller: Option<BlamedLine>,
}

/// The application's innermost function on a stack, and the library's function that this has called.
type Owner = (Id<Function>, Option<Id<Function>>);
/// The row of a caller, and the line of its call.
type Call = (Id<Function>, Option<String>);

/// One side's cost, put down to the application's functions.
struct Charges<'a> {
    profile: &'a Profile,
    cost: Id<Cost>,
    /// The aligned row of each function.
    rows: &'a [Id<Function>],
    /// By the row of the innermost function of the application, or of the running function if there is none.
    by_row: FxHashMap<Id<Function>, u64>,
    /// By a function of the application and a library's that it calls, what was spent in libraries under those calls.
    in_libraries: FxHashMap<(Id<Function>, Id<Function>), u64>,
}

/// The culprit of a `growth` in `cost`, unless that is spread widely. OLD is scaled to as many `iterations` as NEW ran.
pub(super) fn find(
    sides: [&Profile; 2],
    aligned: &Aligned,
    cost: CostPair,
    iterations: [u64; 2],
    growth: u64,
) -> Option<Culprit> {
    let least = (growth / LARGE).max(1);
    let split = with_inlined_functions(sides, cost[1], least);
    let sides = [&*split[0], &*split[1]];
    let realigned = split.iter().any(|side| matches!(side, Cow::Owned(_))).then(|| Aligned::of(sides));
    let aligned = realigned.as_ref().unwrap_or(aligned);
    let charges = [0, 1].map(|side| Charges::of(sides[side], cost[side], &aligned.rows[side]));

    let scaled = |old: u64| Change::exact([old, 0]).with_old_scaled(iterations).old;
    let levelled = |[old, new]: [Vec<(String, u64)>; 2]| {
        [old.into_iter().map(|(line, amount)| (line, scaled(amount))).collect(), new]
    };
    let amounts =
        paired(charges.each_ref().map(|side| side.by_row.iter().map(|(&row, &amount)| (row, amount))));
    let (mut changes, mut gone, mut come) = (Vec::new(), Vec::new(), Vec::new());
    for (row, amounts) in amounts {
        match amounts {
            [Some(old), Some(new)] => changes.push((row, Change::exact([scaled(old), new]))),
            [Some(old), None] => gone.push(scaled(old)),
            [None, new] => come.push((row, new.unwrap_or(0))),
        }
    }
    // A function that has come with the cost of one that has gone is that one, renamed.
    changes
        .extend(without_equals(&mut gone, come).into_iter().map(|(row, new)| (row, Change::exact([0, new]))));
    let grown = changes.into_iter().filter(|(_, change)| change.delta() >= least.into());
    let (row, change) = grown.max_by_key(|(_, change)| change.delta())?;

    let name = |row: Id<Function>| aligned.sides[1].functions[row].name.clone();
    let place = BlamedLine {
        function: name(row),
        line: most_grown(levelled(charges.each_ref().map(|side| side.lines(row)))),
    };
    let [old_calls, new_calls] = charges.each_ref().map(|side| side.calls_of(row));
    let counts =
        [&old_calls, &new_calls].map(|calls| calls.iter().fold(0u64, |sum, it| sum.saturating_add(it.1)));
    let per_call = change.with_old_scaled([scaled(counts[0]), counts[1]]);
    let is_called_more =
        counts[0] > 0 && per_call.old.abs_diff(per_call.new) <= (change.new - change.old) / LARGE;
    let callers =
        paired([&old_calls, &new_calls].map(|calls| calls.iter().map(|&((caller, _), n)| (caller, n))));
    let caller = callers.max_by_key(|(_, calls)| Change::exact(calls.map(Option::unwrap_or_default)).delta());
    let caller = caller.filter(|&(caller, _)| is_called_more && caller != row).map(|(caller, _)| {
        let lines = [old_calls, new_calls].map(|calls| {
            calls
                .into_iter()
                .filter(|it| it.0.0 == caller)
                .filter_map(|((_, line), n)| Some((line?, n)))
                .collect()
        });
        BlamedLine { function: name(caller), line: most_grown(levelled(lines)) }
    });
    Some(Culprit { place, change, caller })
}

/// Both sides with rows for the inlined functions of the application that cost at least `least` in NEW.
fn with_inlined_functions<'a>(
    [old, new]: [&'a Profile; 2],
    cost: Id<Cost>,
    least: u64,
) -> [Cow<'a, Profile>; 2] {
    let new = new.with_inlined_application_by(cost, least);
    // What is a function of its own in NEW may be inlined in OLD, and in some places in NEW too.
    let ownership = Ownership::of(&new);
    let inlined: FxHashSet<&str> =
        old.locations.iter().flat_map(|at| &at.inlined).map(|it| &*it.name).collect();
    let rows =
        new.functions.rows().filter(|(id, it)| inlined.contains(&*it.name) && ownership.is_application(*id));
    let names: FxHashSet<String> = rows.map(|(_, function)| function.name.clone()).collect();
    [Cow::Borrowed(old), new].map(|mut side| {
        if !names.is_empty() {
            side.to_mut().split_inlined(|name| names.contains(name));
        }
        side
    })
}

impl<'a> Charges<'a> {
    fn of(profile: &'a Profile, cost: Id<Cost>, rows: &'a [Id<Function>]) -> Self {
        let ownership = Ownership::of(profile);
        let mut charges =
            Self { profile, cost, rows, by_row: FxHashMap::default(), in_libraries: FxHashMap::default() };
        let mut owners: Vec<Option<Owner>> = Vec::with_capacity(profile.contexts.len());
        for context in profile.contexts.iter() {
            let owner = match context.parent.and_then(|parent| owners[parent.index()]) {
                _ if ownership.is_application(context.function) => Some((context.function, None)),
                above => above.map(|(owner, callee)| (owner, callee.or(Some(context.function)))),
            };
            owners.push(owner);
            let (amount, (owner, callee)) = (context.costs[cost], owner.unwrap_or((context.function, None)));
            if amount > 0 {
                *charges.by_row.entry(rows[owner.index()]).or_default() += amount;
                callee
                    .into_iter()
                    .for_each(|it| *charges.in_libraries.entry((owner, it)).or_default() += amount);
            }
        }
        charges
    }

    /// What the lines of the function `row` have been charged.
    fn lines(&self, row: Id<Function>) -> Vec<(String, u64)> {
        let mut spent = Vec::new();
        for (id, function) in self.profile.functions.rows().filter(|(id, _)| self.rows[id.index()] == row) {
            let mut parts: Vec<_> =
                function.sites.iter().map(|site| (site.location, site.costs[self.cost])).collect();
            for (&(_, callee), &amount) in self.in_libraries.iter().filter(|((owner, _), _)| *owner == id) {
                let calls = function.call_sites.iter().filter(|call| call.callee == callee);
                let shares = apportion(amount, calls.clone().map(|call| call.inclusive[self.cost]));
                parts.extend(calls.map(|call| call.location).zip(shares));
            }
            spent.extend(parts.into_iter().filter_map(|(location, amount)| {
                Some((short_position(self.profile, self.profile.line_in(function, location)?), amount))
            }));
        }
        spent
    }

    /// The calls of the function `row`, by where they are made.
    fn calls_of(&self, row: Id<Function>) -> Vec<(Call, u64)> {
        let calls = self.profile.functions.rows().flat_map(|(id, caller)| {
            caller.call_sites.iter().filter(|call| self.rows[call.callee.index()] == row).map(move |call| {
                let line =
                    self.profile.line_in(caller, call.location).map(|at| short_position(self.profile, at));
                ((self.rows[id.index()], line), call.calls)
            })
        });
        calls.collect()
    }
}

/// The line of NEW whose amount has grown most. An edit moves lines, so they are not paired by their numbers: those
/// with equal amounts cancel out, and the rest are paired by rank.
fn most_grown(lines: [Vec<(String, u64)>; 2]) -> Option<String> {
    let (mut old, mut new) = (Vec::new(), Vec::new());
    for (line, [before, after]) in paired(lines) {
        if before != after {
            old.extend(before);
            new.extend(after.map(|amount| (line, amount)));
        }
    }
    let dearest = new.iter().max_by_key(|(_, amount)| *amount).cloned();
    let new = without_equals(&mut old, new);
    let growths = new.into_iter().zip(old.into_iter().rev().chain(std::iter::repeat(0)));
    let grown =
        growths.map(|((line, new), old)| (line, new.saturating_sub(old))).min_by_key(|it| Reverse(it.1));
    grown.filter(|(_, growth)| *growth > 0).or(dearest).map(|(line, _)| line)
}

/// Takes pairs of about equal amounts out of `old` and `new`. What is left of `old` ends with its largest, and what is
/// left of `new` starts so.
fn without_equals<Key>(old: &mut Vec<u64>, mut new: Vec<(Key, u64)>) -> Vec<(Key, u64)> {
    old.sort_unstable();
    new.sort_by_key(|(_, amount)| Reverse(*amount));
    new.retain(|&(_, amount)| {
        let at = old.partition_point(|&before| before < amount - amount / ALIKE);
        old.get(at).is_none_or(|&before| before > amount.saturating_add(amount / ALIKE)) || {
            old.remove(at);
            false
        }
    });
    new
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_line_that_grew_is_found_though_lines_have_moved() {
        let lines =
            |lines: &[(u32, u64)]| lines.iter().map(|(line, amount)| (line.to_string(), *amount)).collect();
        for (new, grown) in [
            (&[(12, 1000), (13, 300)][..], "13"),
            (&[(12, 1100), (13, 600)], "13"),
            (&[(12, 1000), (13, 1500)], "13"),
            (&[(10, 500), (11, 1000), (12, 100)], "10"),
            (&[(10, 2000), (11, 200)], "10"),
        ] {
            assert_eq!(most_grown([lines(&[(10, 1000), (11, 100)]), lines(new)]).unwrap(), grown, "{new:?}");
        }
    }
}
