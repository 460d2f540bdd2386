//! Narrowing a profile to a range of addresses.

use crate::{Context, FoldedCall, Id, Module, Profile};
use std::ops::Range;

impl Profile {
    /// Keeps only the cost at `addresses` of `module`, and the calls into there. Costs by address know nothing
    /// of callers, so each function is left with one context.
    pub fn keep_addresses(&mut self, module: Id<Module>, addresses: Range<u64>) {
        let edges = self.call_graph().edges;
        let flat = self.functions.iter_mut().zip(0..).map(|(function, index)| {
            let is_in_module = function.module == module;
            function.sites.retain(|site| is_in_module && addresses.contains(&site.address));
            let cost = function.sites.iter().map(|site| site.cost).sum();
            Context { parent: None, thread: Id::new(0), function: Id::new(index), cost, calls: 0 }
        });
        self.contexts = flat.collect::<Vec<_>>().into();
        let kept = edges.into_iter().filter(|edge| !self.functions[edge.callee].sites.is_empty());
        let context = |function: Id<_>| Id::new(function.index());
        self.folded_calls = kept
            .map(|edge| FoldedCall::new(context(edge.caller), context(edge.callee), edge.calls))
            .collect();
    }
}
