//! The annotated code that a page carries.

use super::fragment;
use crate::Options;
use crate::rank::largest;
use crate::text::code;
use std::collections::BTreeMap;
use whycpu_profile::{Function, Id, Kind, Profile};

/// The code of the dearest functions goes in until it takes this much, before compression of about 12 to 1.
const BUDGET_BYTES: usize = 2 << 20;
const MOST_FUNCTIONS: usize = 300;
/// What a function's callees cost counts this much less for a place in the page than its own cost.
const CALLEES_DISCOUNT: u64 = 4;

/// Source and disassembly as HTML, by function of `split`, which is `profile` with some inlined functions split off.
pub(super) fn annotated(profile: &Profile, split: &Profile, options: &Options) -> BTreeMap<usize, String> {
    // Source that the profile does not hold stays out of a page.
    let options = Options { read_source: None, rows: 150, ..options.clone() };
    // A function's listing is whole, with all that is inlined into it.
    let holder = |id| if profile.functions.holds(id) { profile } else { split };
    let totals = split.sums().function_totals();
    let weight = |&id: &Id<Function>| {
        let function = &holder(id).functions[id];
        let has_lines = function.call_sites.iter().any(|site| site.location.is_some());
        let callees =
            if has_lines && profile.run.kind != Kind::Trace { totals[id.index()].inclusive } else { 0 };
        function.cost_of_sites(profile.shown()).max(callees / CALLEES_DISCOUNT)
    };
    let weighed = split.functions.rows().map(|(id, _)| (id, weight(&id))).filter(|&(_, weight)| weight > 0);
    let mut used = 0;
    let dearest = largest(weighed, MOST_FUNCTIONS, |&(_, weight)| weight).into_iter().map_while(|(id, _)| {
        let html = (used < BUDGET_BYTES)
            .then(|| fragment(|page| code::annotated(page, holder(id), &options, id)))?;
        used += html.len();
        Some((id.index(), html))
    });
    dearest.collect()
}
