//! Finds the translation of an address.

use crate::code::Arrival;
use rustc_hash::FxHashMap;
use whycpu_address::RunAddress;
use whycpu_translator::{CodeTables, EntryPoint, FragmentId, FunctionKey};

/// The places where fragments can be entered, by the program's addresses.
#[derive(Default)]
pub struct EntryPointMap {
    listed: FxHashMap<RunAddress, EntryPoint>,
    /// For each function that has fragments, those whose blocks are not all listed yet. Most functions are only
    /// ever entered at the top, so the rest is listed on demand.
    unlisted: FxHashMap<FunctionKey, Vec<FragmentId>>,
}

impl EntryPointMap {
    /// The entry point of `address`, among those that are listed.
    pub fn get(&self, address: RunAddress) -> Option<EntryPoint> {
        self.listed.get(&address).copied()
    }

    /// The entry point of `address` in `function`. If there is none, all of the function's are now listed.
    pub fn find(
        &mut self,
        tables: &CodeTables<Arrival>,
        function: FunctionKey,
        address: RunAddress,
    ) -> Option<EntryPoint> {
        self.get(address).or_else(|| {
            let unlisted = self.unlisted.get_mut(&function).map(std::mem::take)?;
            for id in unlisted.into_iter().filter(|&id| !tables.fragment(id).is_invalidated) {
                blocks_of(tables, id).for_each(|(address, entry)| self.add(address, entry));
            }
            self.get(address)
        })
    }

    pub fn has_any_in(&self, function: FunctionKey) -> bool {
        self.unlisted.contains_key(&function)
    }

    /// Lists `entry`, unless `address` has one.
    pub fn add(&mut self, address: RunAddress, entry: EntryPoint) {
        self.listed.entry(address).or_insert(entry);
    }

    pub fn add_fragment(&mut self, tables: &CodeTables<Arrival>, id: FragmentId) {
        blocks_of(tables, id).take(1).for_each(|(address, entry)| self.add(address, entry));
        self.unlisted.entry(tables.fragment(id).function).or_default().push(id);
    }

    /// Adds a fragment whose blocks take the place of any others at their addresses.
    pub fn prefer_fragment(&mut self, tables: &CodeTables<Arrival>, id: FragmentId) {
        for (address, entry) in blocks_of(tables, id) {
            self.listed.entry(address).and_modify(|old| *old = entry);
        }
        self.unlisted.entry(tables.fragment(id).function).or_default().insert(0, id);
    }

    /// Forgets the entry point of `address`, if that lies in `fragment`.
    pub fn remove(&mut self, fragment: FragmentId, address: RunAddress) {
        if self.get(address).is_some_and(|entry| entry.fragment == fragment) {
            self.listed.remove(&address);
        }
    }
}

fn blocks_of(tables: &CodeTables<Arrival>, id: FragmentId) -> impl Iterator<Item = (RunAddress, EntryPoint)> {
    let fragment = tables.fragment(id);
    let blocks = fragment.blocks.iter().enumerate().filter(|(_, block)| block.may_be_entered);
    blocks.map(move |(index, block)| (block.address, fragment.entry_point(id, index)))
}
