//! Translates more code, and takes it into the cache.

use super::FragmentCache;
use super::invalidate::Inbound;
use super::source::{TargetCode, describe, key_of};
use crate::code::{Arrival, Code, CodeInfo};
use whycpu_address::RunAddress;
use whycpu_translator::{
    DirectExit, EmittedEntry, EntryPoint, EntryStub, FragmentId, Measure, NativePosition, Translation,
};

impl FragmentCache {
    /// Where to enter the translation of `address`, which is made if need be.
    pub fn entry_point(&mut self, code: &mut Code, address: RunAddress) -> EntryPoint {
        if let Some(entry) = self.entry_points.get(address) {
            return entry;
        }
        let place = code.refreshed_info_at(address);
        let (entry, _) = self.find_or_translate(code, &place, address, None);
        self.publish();
        entry
    }

    /// Whether a thread is known to be able to go on at `address` with nothing more translated.
    pub fn has_entry_point(&self, address: RunAddress) -> bool {
        self.entry_points.get(address).is_some()
    }

    /// Lets a thread that was taken out of a fragment come back to the same place, and not to a new fragment.
    pub fn keep_entry_point(&mut self, id: FragmentId, position: &NativePosition) {
        let fragment = self.tables().fragment(id);
        let may_enter_midway = !fragment.is_self_checking
            && !fragment.is_invalidated
            && !fragment.is_leaf()
            && !self.instrumentation().simulates()
            && self.measure() != Measure::BlockLog;
        if may_enter_midway && !self.has_entry_point(position.address) {
            let entry = EntryPoint {
                fragment: id,
                offset: position.restart,
                point: position.point,
                flags_dead: false,
            };
            self.entry_points.add(position.address, entry);
            self.inbound[id as usize].push(Inbound::EntryPoint(position.address));
        }
    }

    /// The entry point of `address`, which lies at `place`. If that takes a new fragment, `stub` is emitted with it.
    pub(super) fn find_or_translate(
        &mut self,
        code: &Code,
        place: &CodeInfo,
        address: RunAddress,
        stub: Option<EntryStub<Arrival>>,
    ) -> (EntryPoint, Option<EmittedEntry>) {
        if let Some(entry) = self.entry_points.find(&self.translator.tables, key_of(place.routine), address) {
            return (entry, None);
        }
        if place.is_evaluator {
            self.expect_interpreter(code);
        }
        let ((function, on_return), instrumentation) = (describe(code, place), self.instrumentation());
        self.dumper.iter_mut().for_each(|dumper| dumper.consider(code, function.key));
        let has_fragments = self.entry_points.has_any_in(function.key);
        let is_translated = &|address| has_fragments && self.entry_points.get(address).is_some();
        let source = &mut TargetCode::new(code, place, &mut self.specials, instrumentation);
        let mut translation =
            self.translator.translate(source, &function, on_return, address, stub, is_translated);
        let entry = self.install(&translation);
        self.entry_points.add_fragment(&self.translator.tables, translation.fragment);
        (entry, translation.entries.pop())
    }

    /// Aims each exit of a new fragment at its target's entry stub, or else at an exit stub. Gives its first block.
    pub(super) fn install(&mut self, translation: &Translation) -> EntryPoint {
        let id = translation.fragment;
        self.spans.add(id, &self.translator.tables.fragment(id).span);
        self.inbound.push(Vec::new());
        for &DirectExit { jump, target, kind } in &translation.exits {
            let link = self.links.add_jump(target, kind, jump);
            let destination = self.destination(link);
            self.translator.aim(jump, destination);
        }
        self.dumper.iter().for_each(|dumper| dumper.add_fragment(&self.translator, translation));
        self.tables().fragment(id).entry_point(id, 0)
    }
}
