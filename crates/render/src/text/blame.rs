//! What a cost is due to, in words.

use crate::annotate::short_position;
use crate::term::{share, shorten};
use whycpu_profile::{Blame, Culprit, Function, Id, KERNEL_MODULE, Profile};

/// The longest name of a function in a sentence or a call path.
pub(super) const NAME_WIDTH: usize = 70;

/// Such as `54.0% is under matchRoute (routes.go:31), in regexp.MustCompile`, unless nothing cost anything.
pub(super) fn clause(profile: &Profile) -> Option<String> {
    let total = Some(profile.total_cost()).filter(|&total| total > 0)?;
    Some(match profile.blame() {
        Blame::Culprits(culprits) => culprits
            .iter()
            .map(|culprit| describe(profile, culprit, total))
            .collect::<Vec<_>>()
            .join(", and "),
        Blame::Spread(function, cost) => spread(profile, function, share(cost, total)),
        Blame::Elsewhere => outside_the_application(profile, total)?,
    })
}

fn describe(profile: &Profile, culprit: &Culprit, total: u64) -> String {
    let Culprit { name, line, cost, own, spent_in, caller } = culprit;
    let place = if *own >= cost.div_ceil(2) && spent_in.is_none() { "in" } else { "under" };
    let mut text = format!("{} is {place} {}", share(*cost, total), shorten(name, NAME_WIDTH));
    text.extend(line.as_ref().map(|line| format!(" ({})", short_position(profile, line))));
    text.extend(spent_in.as_ref().map(|callee| format!(", in {}", shorten(callee, NAME_WIDTH))));
    text.extend(
        caller.as_ref().map(|caller| format!(", mostly called from {}", shorten(caller, NAME_WIDTH))),
    );
    text
}

/// The hottest function if it stands out, or else the deepest that has a good part, but not nearly all, under it.
fn outside_the_application(profile: &Profile, total: u64) -> Option<String> {
    let graph = profile.sums().flat_graph();
    let ranked = graph.ranked();
    let hottest = *ranked.first()?;
    if graph.of(hottest).own >= total.div_ceil(4) {
        return Some(format!("{} is in {}", share(graph.of(hottest).own, total), name(profile, hottest)));
    }
    let holders =
        ranked.into_iter().filter(|&id| (total / 3..total / 5 * 4).contains(&graph.of(id).inclusive));
    Some(match holders.min_by_key(|&id| graph.of(id).inclusive) {
        Some(id) => format!("{} is under {}", share(graph.of(id).inclusive, total), name(profile, id)),
        None => spread(profile, hottest, share(graph.of(hottest).own, total)),
    })
}

fn spread(profile: &Profile, dearest: Id<Function>, share: String) -> String {
    format!("it is spread widely, with at most {share} for {}", name(profile, dearest))
}

fn name(profile: &Profile, function: Id<Function>) -> String {
    let name = &profile.functions[function].name;
    let owner = if profile.is_in_kernel(function) && name != KERNEL_MODULE { "the kernel's " } else { "" };
    format!("{owner}{}", shorten(name, NAME_WIDTH))
}
