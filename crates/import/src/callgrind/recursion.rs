//! Takes recursion out of the call sites, whose costs a file gives gross.

use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;
use whycpu_profile::{CallSite, Profile, apportion};

/// Makes each function's own costs and those of its call sites add up to no more than its inclusive costs, and tells
/// whether any functions call each other in a circle.
///
/// A call that cannot lead back to its caller keeps its cost. The others share what is left, in proportion.
pub fn fit_call_sites(profile: &mut Profile) -> bool {
    let calls = profile.functions.rows().flat_map(|(caller, function)| {
        function.call_sites.iter().map(move |site| (u32::from(caller), u32::from(site.callee)))
    });
    let mut circles = kosaraju_scc(&DiGraph::<(), ()>::from_edges(calls));
    circles.retain(|members| members.len() > 1);
    circles.iter_mut().for_each(|members| members.sort_unstable());
    for cost in profile.costs.ids().filter(|_| !circles.is_empty()) {
        let totals = profile.sums_of(cost).function_totals();
        for (members, member) in circles.iter().flat_map(|all| all.iter().map(move |it| (all, it.index()))) {
            let leads_back =
                |site: &&mut CallSite| members.binary_search(&u32::from(site.callee).into()).is_ok();
            let sites = profile.functions.get_mut(member).into_iter().flat_map(|it| &mut it.call_sites);
            let (mut back, others): (Vec<_>, Vec<_>) = sites.partition(leads_back);
            let gross: Vec<u64> = back.iter().map(|site| site.inclusive[cost]).collect();
            let in_callees = totals[member].inclusive - totals[member].own;
            let left = others.iter().fold(in_callees, |left, site| left.saturating_sub(site.inclusive[cost]));
            for (site, part) in back.iter_mut().zip(apportion(left, gross.iter().copied())) {
                site.inclusive.add(cost, part.min(site.inclusive[cost]).wrapping_sub(site.inclusive[cost]));
            }
        }
    }
    !circles.is_empty()
}
