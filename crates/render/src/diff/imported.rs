//! What a comparison must allow for where a side is another tool's file.

use crate::term::{duration, grouped};
use whycpu_profile::{Cost, CostTable, ImportFormat, Kind, Profile};

/// Profiles whose lengths differ by less than one part in so many count as equally long.
const SAME_LENGTH: u64 = 10;

/// Makes both sides show one cost, where a side is another tool's file. `wanted` are the costs that the user named.
pub fn agree_on_cost(sides: &mut [Profile; 2], wanted: &[String]) {
    for (this, other) in [(0, 1), (1, 0)] {
        let other = &sides[other];
        let is_counted = matches!(other.measured_like(), Kind::Exact | Kind::Decode | Kind::Trace);
        let counted = match wanted.first() {
            Some(name) if is_folded(other) => {
                CostTable::default().find(name).ok().map(|_| Cost::instructions())
            }
            Some(name) => other.costs.find(name).ok().map(|cost| other.costs[cost].clone()),
            None => Some(other.shown_cost().clone()).filter(|_| is_counted),
        };
        let side = &mut sides[this];
        if let Some(cost) = counted.filter(|cost| is_folded(side) && cost != side.shown_cost()) {
            side.caveats.push(format!(
                "Folded stacks do not say what they count. It is taken to be {}.",
                cost.plural
            ));
            let is_sampled = !is_counted && cost != Cost::instructions();
            side.run.import.iter_mut().for_each(|import| import.is_sampled = is_sampled);
            side.costs = CostTable::new(cost);
        }
    }
    let [old, new] = sides;
    let common = new.costs.ids().find_map(|id| Some((old.costs.find(&new.costs[id].name).ok()?, id)));
    let are_timed = old.rate_hz() > 0 && new.rate_hz() > 0;
    if let Some((in_old, in_new)) = common.filter(|_| involves_a_file([old, new]) && !are_timed) {
        old.costs.show(in_old);
        new.costs.show(in_new);
    }
}

fn is_folded(profile: &Profile) -> bool {
    profile.run.import.is_some_and(|import| import.format == ImportFormat::Folded)
}

/// Whether a side is another tool's file.
pub(super) fn involves_a_file(sides: [&Profile; 2]) -> bool {
    sides.iter().any(|side| side.run.import.is_some())
}

/// The command whose noise the comparison has: the noisier side's.
pub(super) fn compared_like(sides: [&Profile; 2]) -> Kind {
    let kinds = sides.map(Profile::measured_like);
    kinds.into_iter().find(|kind| kind.is_sampled()).unwrap_or(kinds[0])
}

/// Why a difference may be one between the tools, if the sides come from two.
pub(super) fn difference_of_tools(sides: [&Profile; 2]) -> Option<String> {
    let formats = sides.map(|side| side.run.import.map(|import| import.format));
    if formats[0] == formats[1] {
        return None;
    }
    let [old, new] = sides.map(|side| match side.run.import {
        Some(import) => format!("a {} file", import.format),
        None => format!("a capture of `{}`", side.run.kind),
    });
    let mut text = format!("OLD is {old} and NEW {new}, which may count and name the same work differently.");
    let is_valgrind =
        formats.iter().flatten().any(|it| matches!(it, ImportFormat::Callgrind | ImportFormat::Cachegrind));
    if let Some(exact) = sides.iter().find_map(|side| side.exact.as_ref()).filter(|_| is_valgrind) {
        let iterations = exact.rep_iterations.iter().map(|(_, count)| count).sum();
        text += &format!(
            " Valgrind counts each iteration of a rep instruction, where whycpu counts the instruction once; whycpu \
             saw {} iterations. Valgrind also loads a library of its own, and reports another CPU, for which the C \
             library may pick other versions of memcpy and its like.",
            grouped(iterations)
        );
    }
    Some(text + " For a verdict, measure both with one tool.")
}

/// Another tool's file does not say whether it covers a whole run, so two of them are compared by their totals.
pub(super) fn difference_of_lengths(sides: [&Profile; 2]) -> Option<String> {
    let [old, new] = sides.map(|side| side.run.import.and(side.run.duration_ns));
    let (old, new) = old.zip(new).filter(|&(old, new)| old.abs_diff(new) > old / SAME_LENGTH)?;
    Some(format!(
        "OLD covers {} and NEW {}. Their totals are compared, not their rates.",
        duration(old),
        duration(new)
    ))
}
