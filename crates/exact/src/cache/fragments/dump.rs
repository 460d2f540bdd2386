//! Lists the code of the function that a [`TranslationDump`] asks for, as it is emitted.

use super::source::routine_of;
use crate::api::TranslationDump;
use crate::code::{Arrival, Code};
use rustc_hash::FxHashMap;
use std::sync::Arc;
use whycpu_translator::{CacheOffset, EmittedEntry, FragmentId, FunctionKey, Tier, Translation, Translator};

/// One cache's part in a dump. Code must be shown to it before it is published.
pub struct Dumper {
    dump: Arc<TranslationDump>,
    /// For each function that has been translated, whether it is asked for.
    is_wanted: FxHashMap<FunctionKey, bool>,
}

impl Dumper {
    pub fn new(dump: Arc<TranslationDump>) -> Self {
        Self { dump, is_wanted: FxHashMap::default() }
    }

    /// Looks at the name of a function that is about to be translated.
    pub fn consider(&mut self, code: &Code, function: FunctionKey) {
        let has_name = || code.registry.routines().has_name(routine_of(function), &self.dump.function);
        self.is_wanted.entry(function).or_insert_with(has_name);
    }

    pub fn add_fragment(&self, translator: &Translator<Arrival>, translation: &Translation) {
        let (id, fragment) = (translation.fragment, translator.tables.fragment(translation.fragment));
        if self.wants(translator, id) {
            let tier = match fragment.tier {
                Tier::Baseline => "baseline",
                Tier::Optimized => "optimized",
                Tier::Leaf { .. } => "leaf",
            };
            let (address, listing) =
                (translator.address_of(fragment.code.start), translator.list_translation(translation));
            self.dump.add_listing(format!("Fragment {id} ({tier}), at {address:#x}\n{listing}"));
        }
    }

    /// Adds an entry stub into fragment `id` that was emitted by itself, from `start` on.
    pub fn add_entry_stub(
        &self,
        translator: &Translator<Arrival>,
        id: FragmentId,
        start: CacheOffset,
        entry: &EmittedEntry,
    ) {
        if self.wants(translator, id) {
            let (address, listing) = (translator.address_of(start), translator.list_entry_stub(start, entry));
            self.dump.add_listing(format!("Entry stub of fragment {id}, at {address:#x}\n{listing}"));
        }
    }

    fn wants(&self, translator: &Translator<Arrival>, id: FragmentId) -> bool {
        self.is_wanted.get(&translator.tables.fragment(id).function) == Some(&true)
    }
}
