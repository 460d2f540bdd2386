//! The loop in which most samples fell.

use super::NAME_WIDTH;
use super::hot_spots::ranked;
use crate::term::{Page, share, shorten};
use crate::text::code;
use crate::{Options, annotate};
use std::ops::RangeInclusive;
use whycpu_profile::{Function, Profile};

/// In instructions.
const LONGEST_LOOP: usize = 48;

/// The loop around the hottest instruction of the hottest function, as source where there is any.
pub(crate) fn hottest_loop(page: &mut Page, profile: &Profile, options: &Options) {
    let cost = |function: &Function| function.cost_of_sites(profile.shown());
    let hottest = profile.functions.rows().rev().max_by_key(|(_, function)| cost(function));
    let Some((id, function)) =
        hottest.filter(|(_, function)| cost(function) > (profile.total_cost() / 20).max(4))
    else {
        return;
    };
    let Some((addresses, is_loop)) = hottest_stretch(profile, function) else { return };
    let inside = || function.sites.iter().filter(|site| addresses.contains(&number(site)));
    let has_lines = inside().any(|site| site.location.is_some());
    if !has_lines && function.code.is_empty() {
        return;
    }
    page.heading(&format!(
        "Hottest {}, in {}: {} of all samples",
        if is_loop { "loop" } else { "code" },
        shorten(&function.name, NAME_WIDTH),
        share(inside().map(|site| site.costs[profile.shown()]).sum(), profile.total_cost()),
    ));
    let has_text = |location: &whycpu_profile::Location| {
        let file = &profile.source_files[location.file];
        file.text.is_some() || options.read_source.is_some_and(|read| read(profile, &file.path).is_some())
    };
    if function.code.is_empty() || annotate::home(profile, function).is_some_and(has_text) {
        code::lines(page, profile, &Options { rows: 2, ..options.clone() }, id, addresses);
    } else {
        code::disassembly(page, profile, id, addresses);
    }
}

fn number(site: &whycpu_profile::Site) -> u64 {
    site.position.address().map_or(site.position.line().unwrap_or(0).into(), |address| address.0)
}

/// The addresses of the innermost short loop around the hottest instruction, or else of its neighbours.
fn hottest_stretch(profile: &Profile, function: &Function) -> Option<(RangeInclusive<u64>, bool)> {
    let (peak, _) =
        *ranked(function.sites.iter().map(|site| (number(site), site.costs[profile.shown()])), 1).first()?;
    let rows = annotate::instructions(profile, function);
    let Some(at) = rows.iter().position(|row| row.address == peak) else {
        return Some((peak.saturating_sub(8)..=peak.saturating_add(8), false));
    };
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
    Some(looped.map_or((neighbours, false), |addresses| (addresses, true)))
}
