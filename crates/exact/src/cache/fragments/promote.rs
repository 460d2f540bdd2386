//! Has a busy function translated again, and leads its entries to the new fragments. The old ones stay in use for
//! the blocks that had not run, and for the threads that are in them.

use super::FragmentCache;
use super::invalidate::Inbound;
use super::source::{TargetCode, describe};
use crate::code::{Arrival, Code};
use whycpu_translator::{
    CountSource, EntryRoute, EntryStub, FragmentId, FunctionHistory, Optimized, PltBypass,
};

impl FragmentCache {
    /// Promotes the function that has these `fragments`, by the counts that `read` gives.
    pub fn promote(&mut self, code: &mut Code, fragments: &[FragmentId], read: impl Fn(CountSource) -> u64) {
        let history = self.history(code, fragments, read);
        let Some(place) = history.busiest_entry().map(|entry| code.info_at(entry)) else { return };
        if place.routine != super::routine_of(self.tables().fragment(fragments[0]).function)
            || !place.counted
            || place.changeable
        {
            return;
        }
        let ((function, on_return), instrumentation) = (describe(code, &place), self.instrumentation());
        let source = &mut TargetCode::new(code, &place, &mut self.specials, instrumentation);
        let Some(Optimized { translation, entries, leaves }) =
            self.translator.optimize(source, &function, on_return, history)
        else {
            return;
        };
        self.install(&translation);
        self.publish();
        self.entry_points.prefer_fragment(&self.translator.tables, translation.fragment);
        for (stub, emitted) in entries {
            let entry = self.entry_points.get(stub.address);
            if let Some(entry) = entry.filter(|entry| entry.fragment == translation.fragment) {
                self.connect(stub, entry, emitted);
            }
        }
        for (stub, path) in leaves {
            let mut leaf = self.translator.translate_leaf(&function, on_return, stub, path);
            let entry = self.install(&leaf);
            self.connect(stub, entry, leaf.entries.pop());
        }
    }

    fn history(
        &self,
        code: &Code,
        fragments: &[FragmentId],
        read: impl Fn(CountSource) -> u64,
    ) -> FunctionHistory<Arrival> {
        let valid = || fragments.iter().copied().filter(|&id| !self.tables().fragment(id).is_invalidated);
        let entries =
            valid().flat_map(|id| &self.inbound[id as usize]).filter_map(|&inbound| match inbound {
                Inbound::Stub { stub, count } => {
                    count.and_then(|count| Some((self.updated(code, stub)?, count)))
                }
                Inbound::EntryPoint(_) => None,
            });
        FunctionHistory::new(valid().map(|id| self.tables().fragment(id)), &entries.collect::<Vec<_>>(), read)
    }

    /// `stub` as it would be made now. `None` for a PLT bypass that calls no longer take.
    fn updated(&self, code: &Code, stub: EntryStub<Arrival>) -> Option<EntryStub<Arrival>> {
        let EntryRoute::Bypass(bypass) = stub.route else { return Some(stub) };
        let otherwise = self.links.target(bypass.link).entry?;
        let is_taken = self.links.bypassed(bypass.link).contains(&stub.address)
            && !self.tables().fragment(bypass.plt_fragment).is_invalidated
            && code.memory.word(bypass.pointer.0).is_ok_and(|callee| callee == stub.address.0);
        is_taken.then_some(EntryStub { route: EntryRoute::Bypass(PltBypass { otherwise, ..bypass }), ..stub })
    }
}
