//! Narrowing a profile to a range of addresses.

use crate::{Context, Costs, FoldedCall, Id, LinkAddress, Module, Profile};
use std::ops::Range;

impl Profile {
    /// Keeps only the cost at `addresses` of `module`, and the calls into there. Costs by address know nothing
    /// of callers, so each function is left with one context.
    pub fn keep_addresses(&mut self, module: Id<Module>, addresses: Range<LinkAddress>) {
        let edges = self.sums().call_graph().edges;
        let flat = self.functions.iter_mut().zip(0..).map(|(function, index)| {
            let is_in_module = function.module == module;
            let is_kept = |address: LinkAddress| is_in_module && addresses.contains(&address);
            function.sites.retain(|site| site.position.address().is_some_and(is_kept));
            function.call_sites.clear();
            let mut costs = Costs::default();
            function.sites.iter().for_each(|site| costs += &site.costs);
            Context { costs, ..Context::new(None, Id::new(0), Id::new(index)) }
        });
        self.contexts = flat.collect();
        let kept = edges.into_iter().filter(|edge| !self.functions[edge.callee].sites.is_empty());
        let context = |function: Id<_>| Id::new(function.index());
        self.folded_calls = kept
            .map(|edge| FoldedCall::new(context(edge.caller), context(edge.callee), edge.calls))
            .collect();
    }
}
