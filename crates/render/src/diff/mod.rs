//! What got cheaper or dearer between two profiles of one kind.

mod answer;
mod caveats;
mod chosen;
mod culprit;
mod entries;
mod gate;
mod held;
mod imported;
mod json;
mod matching;
mod noise;
mod obstacles;
mod text;
mod variation;

pub use gate::{Failure, Gate, Limit};
pub use imported::agree_on_cost;
pub use noise::Change;

use crate::annotate::{self, SourceCost};
use crate::rank::largest;
use crate::{Error, Format};
use entries::Entered;
use held::Held;
use matching::Aligned;
use noise::Scale;
use rustc_hash::FxHashSet;
use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::BTreeMap;
use whycpu_profile::{Callers, Function, Id, Kind, Profile, original_name};

/// Finding what an inlined function costs with its callees takes a pass over a profile, so only so many are followed.
const MOST_INLINED: usize = 50;

/// Two profiles side by side.
#[derive(Debug)]
pub struct Comparison<'a> {
    pub(crate) sides: [&'a Profile; 2],
    pub(crate) aligned: Aligned,
    pub(crate) scale: Scale,
    /// The whole cost, or for counters the first of `events`.
    pub total: Change,
    /// The functions whose cost changed, the largest change of their own first.
    functions: Vec<FunctionChange>,
    /// The inlined functions whose cost with their callees changed most.
    inlined: Vec<Named>,
    /// The costs that a gate holds to its limit. The first is the one that is shown.
    held: Vec<Held>,
    /// Whether those were left to whycpu.
    holds_defaults: bool,
    entered: BTreeMap<&'a str, Entered<'a>>,
    events: Vec<Named>,
    system_calls: Vec<(&'a str, [u64; 2])>,
    /// By function.
    rep_iterations: Vec<(Id<Function>, [u64; 2])>,
    /// The verdict, if there is a limit.
    pub gate: Option<Gate>,
    answer: OnceCell<String>,
}

#[derive(Clone, Copy, Debug)]
struct FunctionChange {
    /// Its row in the aligned profiles.
    function: Id<Function>,
    own: Change,
    inclusive: Change,
    calls: [u64; 2],
}

/// A region, a function or an event, which may be missing on one side.
#[derive(Clone, Debug)]
struct Named {
    name: String,
    change: Change,
    present: [bool; 2],
}

impl<'a> Comparison<'a> {
    /// Compares `new` with `old`. `chosen` names functions to follow with their callees. `costs` names the costs to
    /// compare, of which both sides must show the first.
    ///
    /// # Errors
    /// The profiles are of different kinds or lack a cost, or a chosen function is in neither.
    pub fn new(
        old: &'a Profile,
        new: &'a Profile,
        chosen: &[String],
        costs: &[String],
    ) -> Result<Self, Error> {
        let (sides, kinds) = ([old, new], [old.run.kind, new.run.kind]);
        if !old.run.kind.is_like(new.run.kind)
            && (!imported::involves_a_file(sides) || kinds.contains(&Kind::Stat))
        {
            let [old, new] = kinds;
            return Err(Error::Unsuited(format!(
                "OLD comes from `{old}` and NEW from `{new}`; diff compares two captures of one kind"
            )));
        }
        if !chosen.is_empty() && !sides.iter().all(|side| side.knows_inclusive_costs()) {
            return Err(Error::Unsuited(
                "a file with no calls does not tell what a function costs with its callees; leave out --function".into(),
            ));
        }
        let aligned = Aligned::of(sides);
        let held = held::costs_to_hold(sides, costs)?
            .into_iter()
            .map(|cost| Held::new(sides, &aligned, cost, chosen));
        let held = held.collect::<Result<Vec<_>, _>>()?;
        let scale = held[0].scale;
        // What only one side has counted has not changed.
        let exact = sides.map(|side| side.exact.as_ref().filter(|_| !imported::involves_a_file(sides)));
        let system_calls = exact.map(|exact| exact.into_iter().flat_map(|exact| &exact.system_calls));
        let reps = [0, 1].map(|side| {
            let reps = exact[side].into_iter().flat_map(|exact| &exact.rep_iterations);
            reps.map(|&(function, count)| (aligned.rows[side][function.index()], count)).collect::<Vec<_>>()
        });
        let events = events(sides, &scale)?;
        let mut comparison = Self {
            total: events.first().map_or(held[0].total, |first| first.change),
            events,
            functions: changed_functions(sides, &aligned, &held[0]),
            inlined: changed_inlined(sides, &scale),
            held,
            holds_defaults: costs.is_empty(),
            entered: Entered::all(sides),
            answer: OnceCell::new(),
            system_calls: by_growth(
                system_calls.map(|calls| calls.map(|(name, count)| (name.as_str(), *count))),
            ),
            rep_iterations: by_growth(reps),
            gate: None,
            sides,
            aligned,
            scale,
        };
        if sides.iter().any(|side| side.callers() != Callers::Stacks) {
            comparison.aligned.drop_callers();
        }
        Ok(comparison)
    }

    /// The functions whose part of the cost `held` has changed.
    fn functions_by(&self, held: &Held) -> Cow<'_, [FunctionChange]> {
        if held.cost == self.held[0].cost {
            Cow::Borrowed(&self.functions)
        } else {
            changed_functions(self.sides, &self.aligned, held).into()
        }
    }

    /// The JSON summary.
    pub(crate) fn summary(&self) -> impl serde::Serialize {
        json::Summary::of(self)
    }

    /// Refuses a format that cannot show a comparison.
    ///
    /// # Errors
    /// Lists those that can.
    pub fn check(format: Format) -> Result<(), Error> {
        let suits = |format| matches!(format, Format::Text | Format::Markdown | Format::Json | Format::Html);
        let refusal =
            || format!("the {format} format cannot show a comparison; use one of {}", Format::list(suits));
        if suits(format) { Ok(()) } else { Err(Error::Unsuited(refusal())) }
    }
}

impl Named {
    fn new(name: &str, costs: [Option<u64>; 2], scale: &Scale) -> Self {
        let change = scale.change(costs.map(Option::unwrap_or_default));
        Self { name: name.into(), change, present: costs.map(|cost| cost.is_some()) }
    }
}

/// Each key with its sum on either side.
fn paired<Key: Ord>(
    sides: [impl IntoIterator<Item = (Key, u64)>; 2],
) -> impl Iterator<Item = (Key, [Option<u64>; 2])> {
    let mut pairs: BTreeMap<Key, [Option<u64>; 2]> = BTreeMap::new();
    for (side, counts) in sides.into_iter().enumerate() {
        for (key, count) in counts {
            let sum = pairs.entry(key).or_default()[side].get_or_insert(0);
            *sum = sum.saturating_add(count);
        }
    }
    pairs.into_iter()
}

fn by_growth<Key: Ord>(sides: [impl IntoIterator<Item = (Key, u64)>; 2]) -> Vec<(Key, [u64; 2])> {
    let mut pairs: Vec<_> =
        paired(sides).map(|(key, counts)| (key, counts.map(Option::unwrap_or_default))).collect();
    pairs.sort_by_key(|&(_, [old, new])| i128::from(old) - i128::from(new));
    pairs
}

fn changed_functions(
    sides: [&Profile; 2],
    aligned: &Aligned,
    Held { cost, scale, .. }: &Held,
) -> Vec<FunctionChange> {
    let [mut old, mut new] = [0, 1].map(|side| aligned.sides[side].sums_of(cost[side]).function_totals());
    // What one side does not know is no change.
    let [has_calls, has_inclusive] =
        [Profile::counts_calls, Profile::knows_inclusive_costs].map(|it| sides.into_iter().all(it));
    for totals in old.iter_mut().chain(&mut new) {
        totals.calls = if has_calls { totals.calls } else { 0 };
        totals.inclusive = if has_inclusive { totals.inclusive } else { totals.own };
    }
    let changes = old.iter().zip(&new).enumerate().filter(|(_, (old, new))| old != new);
    let changes = changes.map(|(index, (old, new))| FunctionChange {
        function: Id::new(index),
        own: scale.change([old.own, new.own]),
        inclusive: scale.change([old.inclusive, new.inclusive]),
        calls: [old.calls, new.calls],
    });
    let mut changes: Vec<_> = changes.collect();
    changes.sort_by_key(|change| {
        std::cmp::Reverse([change.own, change.inclusive].map(|of| of.delta().unsigned_abs()))
    });
    changes
}

fn changed_inlined(sides: [&Profile; 2], scale: &Scale) -> Vec<Named> {
    if sides[0].run.kind == Kind::Trace
        || imported::involves_a_file(sides)
        || !sides.iter().all(|side| side.knows_call_sites())
    {
        return Vec::new();
    }
    let mut sums: BTreeMap<&str, [Option<SourceCost>; 2]> = BTreeMap::new();
    for (index, side) in sides.into_iter().enumerate() {
        for (name, sum) in annotate::inlined(side, None, &annotate::spent_by_location(side, side.shown())) {
            sums.entry(name).or_default()[index] = Some(sum);
        }
    }
    // One that is a function of its own on the other side has not come or gone.
    let names: FxHashSet<&str> =
        sides.iter().flat_map(|side| side.functions.iter()).map(|it| original_name(&it.name)).collect();
    sums.retain(|name, sums| !sums.contains(&None) || !names.contains(name));
    let change =
        |sums: &[Option<SourceCost>; 2]| scale.change(sums.map(|sum| sum.map_or(0, |sum| sum.inclusive)));
    let changed = sums.into_iter().filter(|(_, sums)| change(sums).is_real());
    let named = largest(changed, MOST_INLINED, |(_, sums)| change(sums).delta().unsigned_abs())
        .into_iter()
        .map(|(name, sums)| {
            let inclusive = |side: usize| {
                Some(annotate::inclusive_of_inlined(sides[side], sides[side].shown(), name, sums[side]?))
            };
            Named::new(name, [0, 1].map(inclusive), scale)
        });
    largest(named.filter(|it| it.change.is_real()), MOST_INLINED, |it| it.change.delta().unsigned_abs())
}

/// The events that either side counted: those that both did first, and `instructions` first among them.
fn events(sides: [&Profile; 2], scale: &Scale) -> Result<Vec<Named>, Error> {
    let counted = sides.map(|side| {
        let counters = side.counters.iter();
        let counts = counters.flat_map(|counters| counters.events.iter().zip(&counters.total.sum().counts));
        counts.filter_map(|(event, count)| Some((event, count.value?))).collect::<Vec<_>>()
    });
    let mut events: Vec<Named> = Vec::new();
    for (event, _) in counted[1].iter().chain(&counted[0]) {
        let counts = counted
            .each_ref()
            .map(|side| side.iter().find(|(known, _)| known.name == event.name).map(|of| of.1));
        let name = if event.unit == "ns" { format!("{} (ns)", event.name) } else { event.name.clone() };
        if events.iter().all(|known| known.name != name) {
            let change = scale.event_change(&event.canonical, counts.map(Option::unwrap_or_default));
            events.push(Named { name, change, present: counts.map(|count| count.is_some()) });
        }
    }
    events.sort_by_key(|event| (event.present.contains(&false), !event.name.starts_with("instructions")));
    if sides[0].run.kind == Kind::Stat && events.first().is_none_or(|first| first.present.contains(&false)) {
        return Err(Error::Unsuited(
            "no event was counted in both captures; give each `stat` the same -e".into(),
        ));
    }
    Ok(events)
}
