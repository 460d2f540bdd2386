//! The loop in which most samples fell.

use crate::rank::ranked;
use crate::term::{Page, share, shorten};
use crate::text::blame::NAME_WIDTH;
use crate::text::code;
use crate::{Options, annotate};
use std::ops::RangeInclusive;
use whycpu_profile::{Function, Position, Profile};

/// A function with no more samples has no hottest part to speak of.
const FEW_SAMPLES: u64 = 4;
/// In instructions.
const LONGEST_LOOP: usize = 48;

/// The loop around the hottest instruction of the hottest function, as source where there is any.
pub(crate) fn hottest_loop(page: &mut Page, profile: &Profile, options: &Options) {
    let a_sample = profile.total_cost() / profile.count_samples(profile.shown()).max(1);
    let cost = |function: &Function| function.cost_of_sites(profile.shown());
    let hottest = profile.functions.rows().rev().max_by_key(|(_, function)| cost(function));
    let Some((id, function)) = hottest.filter(|(_, function)| {
        cost(function) > (profile.total_cost() / 20).max(a_sample.saturating_mul(FEW_SAMPLES))
    }) else {
        return;
    };
    let Some((addresses, is_loop)) = hottest_stretch(profile, function) else { return };
    let inside = || function.sites.iter().filter(|site| addresses.contains(&site.position));
    let has_lines = inside().any(|site| site.location.is_some());
    if !has_lines && function.code.is_empty() {
        return;
    }
    page.heading(&format!(
        "Hottest {}, in {}: {} of all {}",
        if is_loop { "loop" } else { "code" },
        shorten(&function.name, NAME_WIDTH),
        share(inside().map(|site| site.costs[profile.shown()]).sum(), profile.total_cost()),
        profile.shown_cost().plural,
    ));
    let has_text = |location: &whycpu_profile::Location| {
        let file = &profile.source_files[location.file];
        file.text.is_some() || options.read_source.is_some_and(|read| read(profile, &file.path).is_some())
    };
    if function.code.is_empty() || annotate::home(profile, function).is_some_and(has_text) {
        code::lines(page, profile, &Options { rows: 2, ..options.clone() }, id, addresses, usize::MAX);
    } else {
        code::disassembly(page, profile, id, addresses, usize::MAX);
    }
}

/// The positions of the innermost short loop around the hottest instruction, or else of its neighbours.
fn hottest_stretch(profile: &Profile, function: &Function) -> Option<(RangeInclusive<Position>, bool)> {
    let (peak, _) =
        *ranked(function.sites.iter().map(|site| (site.position, site.costs[profile.shown()])), 1).first()?;
    if let Some(line) = peak.line() {
        return Some((
            Position::on_line(line.saturating_sub(8))..=Position::on_line(line.saturating_add(8)),
            false,
        ));
    }
    let (peak, rows) = (peak.address()?, annotate::instructions(profile, function));
    let at = rows.iter().position(|row| row.address == peak)?;
    let around = |index: usize| {
        let start = rows[index].target.filter(|&target| target <= peak)?;
        let first = rows.partition_point(|row| row.address < start);
        let is_call =
            rows[index].text.as_ref().is_some_and(|text| text.starts_with("call") || text.starts_with("bl "));
        (rows[first].address == start && index - first < LONGEST_LOOP && !is_call)
            .then_some(start..=rows[index].address)
    };
    let looped = (at..rows.len().min(at + LONGEST_LOOP)).find_map(around);
    let neighbours = rows[at.saturating_sub(8)].address..=rows[(at + 8).min(rows.len() - 1)].address;
    let (addresses, is_loop) = looped.map_or((neighbours, false), |addresses| (addresses, true));
    Some((Position::at(*addresses.start())..=Position::at(*addresses.end()), is_loop))
}
