//! Translates a busy function again, now that its counts are known.
//!
//! The optimized fragment holds just the blocks that have run, from all of the function's fragments, in their best
//! order and with the counters on the edges that are seldom taken. Where most calls take one path without a call or
//! a loop, that gets a leaf fragment too.

use crate::decode::{CodeSource, FlowGraph, FunctionFacts, SearchLimits};
use crate::emit::{EmittedEntry, EntryKind, EntryRoute, EntryStub, PltBypass};
use crate::plan::{Frequency, LeafPath, reorder_blocks};
use crate::tables::{CountSource, Fragment, Tier};
use crate::translator::{Translation, Translator};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use whycpu_address::RunAddress;

/// Few enough for the 16-bit numbers of a fragment's edges.
const MAX_INSTRUCTIONS: usize = 16_000;
/// The share of a block's runs that an entry stub must bring to be placed just before it.
const MAIN_ENTRY_SHARE: f32 = 1.0 / 3.0;
/// The share of a block's runs that a call must bring to be given a leaf fragment.
const LEAF_ENTRY_SHARE: f32 = 1.0 / 16.0;

/// What a function's fragments have counted.
pub struct FunctionHistory<A> {
    /// How often each instruction ran.
    counts: FxHashMap<RunAddress, f32>,
    /// Each entry stub and how often it was taken, the busiest first.
    entries: Vec<(EntryStub<A>, u64)>,
    moves_stack: bool,
}

/// An optimized fragment, and the entries that are to lead to it or to leaf fragments from now on.
pub struct Optimized<A> {
    /// The fragment.
    pub translation: Translation,
    /// The function's entry stubs, each with its code if that was emitted in the fragment.
    pub entries: Vec<(EntryStub<A>, Option<EmittedEntry>)>,
    /// The entry stubs that are better served by [`Translator::translate_leaf`].
    pub leaves: Vec<(EntryStub<A>, LeafPath)>,
}

impl<A: Copy> Translator<A> {
    /// Emits an optimized fragment of `function`, unless it has no entry or the cache no room.
    pub fn optimize(
        &mut self,
        source: &mut impl CodeSource,
        function: &FunctionFacts,
        on_return: A,
        mut history: FunctionHistory<A>,
    ) -> Option<Optimized<A>> {
        let entry = history.busiest_entry().filter(|_| !self.is_nearly_full())?;
        let others: Vec<RunAddress> = history.entries.iter().map(|(stub, _)| stub.address).collect();
        let simulated_block_bytes = self.routines().instrumentation.simulated_block_bytes;
        let leaves_out = &|address| !history.counts.contains_key(&address);
        let limits = SearchLimits {
            function,
            reach: self.reach(),
            max_instructions: MAX_INSTRUCTIONS,
            leaves_out,
            simulated_block_bytes,
        };
        self.graph.discover(source, &limits, entry, &others);
        self.graph.moves_stack |= history.moves_stack;
        let mut frequencies = Frequency::measure(&self.graph, |address| history.count(address));
        // A simulated block tells its context by the innermost frame, as an evaluator does, and a leaf fragment pushes none.
        let leaves = if simulated_block_bytes.is_some() || function.is_evaluator {
            Vec::new()
        } else {
            history.take_leaves(&self.graph, &frequencies)
        };

        let mains = history.main_entries();
        let main_at = |address| mains.binary_search_by_key(&address, |main| main.address).ok();
        reorder_blocks(&mut self.graph, &mut frequencies, |address| main_at(address).is_some());
        let starts = self.graph.blocks.iter().map(|block| block.addresses.start).enumerate();
        let inline: Vec<_> =
            starts.filter_map(|(block, start)| Some((block, mains[main_at(start)?]))).collect();
        let translation = self.emit(function, on_return, &frequencies, &inline, Tier::Optimized);
        let entries = history.entries.into_iter().map(|(stub, _)| {
            let index = inline.iter().position(|(_, main)| identity(main) == identity(&stub));
            (stub, index.map(|index| translation.entries[index]))
        });
        Some(Optimized { entries: entries.collect(), translation, leaves })
    }

    /// Emits a leaf fragment behind `stub`. Its `path` must come from the last [`Self::optimize`], with no
    /// [`Self::translate`] since, for it refers to the instructions that were decoded then.
    pub fn translate_leaf(
        &mut self,
        function: &FunctionFacts,
        on_return: A,
        stub: EntryStub<A>,
        LeafPath { blocks, keeps_return_address }: LeafPath,
    ) -> Translation {
        // With no branch expected to leave the path, the counters go on those that do.
        let frequencies = vec![Frequency { runs: 1.0, taken: 0.0 }; blocks.len()];
        self.graph.blocks = blocks;
        self.emit(function, on_return, &frequencies, &[(0, stub)], Tier::Leaf { keeps_return_address })
    }
}

impl<A: Copy> FunctionHistory<A> {
    /// From the function's `fragments`, the `entries` into them with what counts each, and a way to `read` counts.
    pub fn new<'a>(
        fragments: impl Iterator<Item = &'a Fragment>,
        entries: &[(EntryStub<A>, CountSource)],
        read: impl Fn(CountSource) -> u64,
    ) -> Self {
        let (mut counts, mut moves_stack) = (FxHashMap::default(), false);
        for fragment in fragments {
            moves_stack |= fragment.moves_stack;
            fragment.count_instructions(&read, &[], |address, count, _| {
                *counts.entry(fragment.bias.loaded(address)).or_default() += count as f32;
            });
        }
        let entries = merged(entries.iter().map(|&(stub, source)| (stub, read(source))).collect());
        Self { counts, entries, moves_stack }
    }

    /// The address at which the function was entered most.
    pub fn busiest_entry(&self) -> Option<RunAddress> {
        self.entries.first().map(|(stub, _)| stub.address)
    }

    fn count(&self, address: RunAddress) -> f32 {
        self.counts.get(&address).copied().unwrap_or(0.0)
    }

    /// Takes out the busy calls at which a leaf path starts.
    fn take_leaves(&mut self, graph: &FlowGraph, frequencies: &[Frequency]) -> Vec<(EntryStub<A>, LeafPath)> {
        let mut leaves = Vec::new();
        for (stub, count) in std::mem::take(&mut self.entries) {
            let is_busy_call = matches!(stub.kind, EntryKind::Call(_))
                && count as f32 >= LEAF_ENTRY_SHARE * self.count(stub.address);
            let block = || graph.blocks.iter().position(|block| block.addresses.start == stub.address);
            match is_busy_call
                .then(block)
                .flatten()
                .and_then(|block| LeafPath::find(graph, frequencies, block))
            {
                Some(path) => leaves.push((stub, path)),
                None => self.entries.push((stub, count)),
            }
        }
        leaves
    }

    /// The entry stubs that are the main way into their blocks, in order of address.
    fn main_entries(&self) -> Vec<EntryStub<A>> {
        let is_main = |(stub, count): &&(EntryStub<A>, u64)| {
            stub.is_from_outside() && *count as f32 > MAIN_ENTRY_SHARE * self.count(stub.address)
        };
        let mut mains: Vec<_> = self.entries.iter().filter(is_main).map(|main| main.0).collect();
        mains.sort_by_key(|main| main.address);
        mains.dedup_by_key(|main| main.address);
        mains
    }
}

/// What an entry stub has in common with the earlier ones that it took the place of.
fn identity<A>(stub: &EntryStub<A>) -> (RunAddress, bool, u32) {
    match stub.route {
        EntryRoute::Direct(link) | EntryRoute::Bypass(PltBypass { link, .. }) => (stub.address, false, link),
        EntryRoute::Lookup { tag } => (stub.address, true, tag),
    }
}

/// Each entry stub once, in its latest form and with the counts of all its forms, the busiest first.
fn merged<A: Copy>(mut entries: Vec<(EntryStub<A>, u64)>) -> Vec<(EntryStub<A>, u64)> {
    entries.sort_by_key(|(stub, _)| identity(stub));
    entries.dedup_by(|later, kept| {
        let is_same = identity(&later.0) == identity(&kept.0);
        if is_same {
            *kept = (later.0, kept.1.saturating_add(later.1));
        }
        is_same
    });
    entries.sort_by_key(|&(_, count)| Reverse(count));
    entries
}
