//! The annotated code that a page carries.

use super::fragment;
use crate::Options;
use crate::text::{code, largest};
use std::collections::BTreeMap;
use whycpu_profile::Profile;

/// The code of the dearest functions goes in until it takes this much, before compression of about 12 to 1.
const BUDGET_BYTES: usize = 2 << 20;
const MOST_FUNCTIONS: usize = 300;

/// Source and disassembly as HTML, by function.
pub(super) fn annotated(profile: &Profile, options: &Options) -> BTreeMap<usize, String> {
    // Source that the profile does not hold stays out of a page.
    let options = Options { read_source: None, ..options.clone() };
    let own = profile.sums().own_costs();
    let placed = profile.functions.rows().filter(|(_, function)| function.cost_of_sites(profile.shown()) > 0);
    let mut used = 0;
    let dearest =
        largest(placed, MOST_FUNCTIONS, |(id, _)| own[id.index()]).into_iter().map_while(|(id, _)| {
            let html = (used < BUDGET_BYTES)
                .then(|| fragment(|page| code::annotated(page, profile, &options, id)))?;
            used += html.len();
            Some((id.index(), html))
        });
    dearest.collect()
}
