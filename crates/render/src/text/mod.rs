//! The terminal report: the answer in a sentence, then the evidence.

pub mod code;
mod decode;
pub mod events;
pub mod exact;
mod function;
pub(crate) mod sampling;
pub mod stat;
pub mod tables;
mod trace;

use crate::Options;
use crate::term::{Page, Tone, duration, grouped};
use std::cmp::Reverse;
use whycpu_profile::{Cost, Kind, Profile, Unit};

/// The report on `profile`.
pub fn report(profile: &Profile, options: &Options) -> String {
    let mut page = Page::new(options.style);
    if !options.functions.is_empty() {
        function::report(&mut page, profile, options);
        return page.finish();
    }
    lead(&mut page, profile);
    evidence(&mut page, profile, options);
    page.finish()
}

/// The answer, what limits trust in it, and the findings.
pub(crate) fn lead(page: &mut Page, profile: &Profile) {
    page.answer(&answer(profile));
    for caveat in &profile.caveats {
        page.caveat(caveat);
    }
    for finding in &profile.findings {
        page.gap();
        page.paragraph(Tone::Plain, "* ", &finding.text);
    }
}

/// The tables behind the answer. The HTML page shows them too.
pub(crate) fn evidence(page: &mut Page, profile: &Profile, options: &Options) {
    match profile.run.kind {
        Kind::Exact => exact::evidence(page, profile, options),
        Kind::Decode => decode::evidence(page, profile, options),

        Kind::Inspect | Kind::Watch => sampling::evidence(page, profile, options),

        Kind::Trace => trace::evidence(page, profile, options),

        Kind::Stat => stat::evidence(page, profile, options),
    }
}

/// The sentence that the terminal report and the HTML page lead with.
pub fn answer(profile: &Profile) -> String {
    match profile.run.kind {
        Kind::Exact => exact::answer(profile),
        Kind::Decode => decode::answer(profile),

        Kind::Inspect | Kind::Watch => sampling::answer(profile),

        Kind::Trace => trace::answer(profile),

        Kind::Stat => stat::answer(profile),
    }
}

/// An amount of the cost that is shown, for a table whose heading names the cost.
pub fn cost(profile: &Profile, amount: u64) -> String {
    if profile.shown_cost().unit == Unit::Nanoseconds { duration(amount) } else { grouped(amount) }
}

/// An amount of the cost that is shown, with its unit, for a sentence.
pub fn amount(profile: &Profile, amount: u64) -> String {
    match profile.shown_cost() {
        Cost { unit: Unit::Nanoseconds, .. } => duration(amount),
        Cost { singular, .. } if amount == 1 => format!("1 {singular}"),
        Cost { plural, .. } => format!("{} {plural}", grouped(amount)),
    }
}

/// The `limit` items with the largest `weight`, largest first; equal ones keep their order.
pub fn largest<T, W: Ord>(
    items: impl IntoIterator<Item = T>,
    limit: usize,
    weight: impl Fn(&T) -> W,
) -> Vec<T> {
    let mut items: Vec<(usize, T)> = items.into_iter().enumerate().collect();
    let rank = |(index, item): &(usize, T)| (Reverse(weight(item)), *index);
    if limit < items.len() {
        items.select_nth_unstable_by_key(limit, rank);
        items.truncate(limit);
    }
    items.sort_unstable_by_key(rank);
    items.into_iter().map(|(_, item)| item).collect()
}
