//! The translator of one code cache: the state that lasts from one fragment to the next.

use crate::decode::{CodeKind, CodeSource, FlowGraph, FunctionFacts, SearchLimits};
use crate::emit::{
    DirectExit, EmittedBlocks, EmittedEntry, EntryEmitter, EntryKind, EntryStub, FragmentEmitter,
};
use crate::inspect::{EmittedCode, StopPoint, list_original, stop_point};
use crate::layout::*;
use crate::plan::{Frequency, place_counters};
use crate::tables::{
    CodeTables, DetachRecord, EntryPoint, ExitReason, Fragment, FragmentId, LinkId, Point, RangeKind, Tier,
    TransferKind,
};
use crate::x86::{Assembler, Rel32};
use std::ops::Range;
use whycpu_address::{CacheAddress, RunAddress};

const MAX_INSTRUCTIONS: usize = 4000;
/// Code that can change is cheaper to translate again in small pieces.
const MAX_CHANGEABLE_INSTRUCTIONS: usize = 400;
/// Room for the last translations before the cache is flushed.
const RESERVE_BYTES: u32 = 8 << 20;

/// Emits the code of one cache, and keeps the tables that explain it.
///
/// New code stays in a buffer until [`Self::write_output`]. An `A` is the caller's own account of control arriving
/// in another function: the translator only stores it, in sites and exit reasons.
pub struct Translator<A> {
    /// What is remembered of the code.
    pub tables: CodeTables<A>,
    base: CacheAddress,
    routines: SharedRoutines,
    /// Fragments and entry stubs.
    code: Assembler,
    /// The shared routines and exit stubs, which would only dilute the fragments.
    cold_code: Assembler,
    pub(crate) graph: FlowGraph,
}

/// A fragment that has just been emitted.
pub struct Translation {
    /// Its id.
    pub fragment: FragmentId,
    /// Each must be given a target, by [`Translator::aim`], before the output is written.
    pub exits: Vec<DirectExit>,
    /// The entry stubs that were emitted with it.
    pub entries: Vec<EmittedEntry>,
}

impl<A: Copy> Translator<A> {
    /// For a blank cache at `base` in a target whose processor `has_rdtscp` or not. Emits the shared routines.
    pub fn new(base: CacheAddress, instrumentation: Instrumentation, has_rdtscp: bool) -> Self {
        let mut cold_code = Assembler::at(ROUTINES);
        let routines = SharedRoutines::emit(&mut cold_code, instrumentation, has_rdtscp);
        let (mut tables, code, graph) = (CodeTables::new(), Assembler::at(FRAGMENTS), FlowGraph::new());
        if instrumentation.logs_values {
            tables.add_sites_for_values();
        }
        Self { tables, base, routines, code, cold_code, graph }
    }

    /// Where the shared routines lie, and what is measured.
    #[inline]
    pub fn routines(&self) -> &SharedRoutines {
        &self.routines
    }

    /// Prepares for the evaluator of an interpreter with this `layout`.
    pub fn expect_interpreter(&mut self, layout: InterpreterLayout) {
        if self.routines.script.is_none_or(|script| script.layout != layout) {
            let script = ScriptRoutines::emit(&mut self.cold_code, &self.routines, &mut self.tables, layout);
            self.routines.script = Some(script);
        }
    }

    /// Emits a baseline fragment that starts at `entry`, with `stub` falling through into it. It holds the code of
    /// `function` that direct branches reach from there, but for the blocks at addresses that `is_translated`.
    /// `on_return` is the arrival of a return into it.
    pub fn translate(
        &mut self,
        source: &mut impl CodeSource,
        function: &FunctionFacts,
        on_return: A,
        entry: RunAddress,
        stub: Option<EntryStub<A>>,
        is_translated: &dyn Fn(RunAddress) -> bool,
    ) -> Translation {
        let max_instructions = match (self.is_nearly_full(), function.is_changeable) {
            (true, _) => 1,
            (_, true) => MAX_CHANGEABLE_INSTRUCTIONS,
            _ => MAX_INSTRUCTIONS,
        };
        let limits = SearchLimits {
            function,
            reach: self.reach(),
            max_instructions,
            leaves_out: is_translated,
            simulated_block_bytes: self.routines.instrumentation.simulated_block_bytes,
        };
        self.graph.discover(source, &limits, entry, &[]);
        self.graph.follows_stack_switch = function.kind == CodeKind::Function
            && stub.is_some_and(|stub| matches!(stub.kind, EntryKind::LocalAfterSwitch));
        let frequencies = Frequency::guess(&self.graph);
        self.emit(function, on_return, &frequencies, stub.map(|stub| (0, stub)).as_slice(), Tier::Baseline)
    }

    /// Emits the graph as a fragment, with `entry_stubs` before some of its blocks.
    pub(crate) fn emit(
        &mut self,
        function: &FunctionFacts,
        on_return: A,
        frequencies: &[Frequency],
        entry_stubs: &[(usize, EntryStub<A>)],
        tier: Tier,
    ) -> Translation {
        let instrumentation = self.routines.instrumentation;
        let mut fragment = Fragment::outline(&self.graph, function, tier);
        let counters = (instrumentation.measure != Measure::BlockLog && function.is_counted).then(|| {
            let counters;
            (fragment.tree, counters) =
                place_counters(&self.graph, frequencies, instrumentation.logs_calls());
            counters
        });
        let (id, start) = (self.tables.fragments.len() as FragmentId, self.code.here());
        let emitter = FragmentEmitter {
            code: &mut self.code,
            routines: &self.routines,
            tables: &mut self.tables,
            graph: &self.graph,
            function,
            base: self.base,
            fragment: &mut fragment,
            id,
            on_return,
            entry_stubs,
            emitted: EmittedBlocks::default(),
        };
        let EmittedBlocks { exits, entries, .. } = emitter.emit(counters.as_deref());
        fragment.code = start..self.code.here();
        self.tables.fragments.push(fragment);
        Translation { fragment: id, exits, entries }
    }

    /// Emits an entry stub that jumps to a fragment which exists already.
    pub fn add_entry_stub(&mut self, stub: EntryStub<A>, to: EntryPoint) -> EmittedEntry {
        let (potential, flags_dead) = (self.tables.fragment(to.fragment).potential(to.point), to.flags_dead);
        let (code, routines, tables) = (&mut self.code, &self.routines, &mut self.tables);
        let entry =
            EntryEmitter { code, routines, tables, stub, potential, flags_dead, is_leaf: false }.emit();
        self.code.jump().towards(to.offset);
        entry
    }

    /// Emits the exit stub for the direct branches of `link`, which go to `target`, and gives its start.
    pub fn add_exit_stub(&mut self, link: LinkId, target: RunAddress, kind: TransferKind) -> CacheOffset {
        let (start, detach) = (self.cold_code.here(), DetachRecord::at(target));
        let detach = if kind == TransferKind::Call { detach.in_call() } else { detach };
        let exit = self.tables.add_exit(ExitReason::Unlinked(link), detach);
        self.cold_code.take_exit(exit, self.routines.numbered_exit);
        start
    }

    /// Gives its first target to a `jump` that is yet to be written.
    #[inline]
    pub fn aim(&mut self, jump: Rel32, target: CacheOffset) {
        self.code.aim(jump, target);
    }

    /// The fragments and entry stubs that are yet to be written.
    pub fn unwritten_code(&self) -> Range<CacheOffset> {
        self.code.origin()..self.code.here()
    }

    /// Hands all that has been emitted since the last time to `write`, with its place in the cache.
    pub fn write_output(&mut self, mut write: impl FnMut(CacheOffset, &[u8])) {
        for (offset, record) in self.tables.new_detach_records.drain(..) {
            write(offset, &record.word().to_le_bytes());
        }
        for code in [&mut self.cold_code, &mut self.code] {
            write(code.origin(), code.bytes());
            code.restart(code.here());
        }
    }

    /// The parts of the cache that output has gone to.
    pub fn used_ranges(&self) -> [Range<CacheOffset>; 4] {
        let (sites, exits) = (self.tables.site_detach_table(), self.tables.exit_detach_table());
        [ROUTINES..self.cold_code.here(), sites, FRAGMENTS..self.code.here(), exits]
    }

    /// Whether it is time to flush the cache. Until then, fragments are as small as can be.
    pub fn is_nearly_full(&self) -> bool {
        self.code.here() > self.tables.exit_detach_table().start - RESERVE_BYTES
            || self.cold_code.here() > SITE_DETACH_TABLE - RESERVE_BYTES / 4
            || self.tables.are_nearly_full(self.routines.instrumentation)
    }

    /// The addresses that a 32-bit displacement reaches from anywhere in the cache.
    pub(crate) fn reach(&self) -> Range<RunAddress> {
        let reach = (1 << 31) - CODE_BYTES as u64;
        RunAddress(self.base.0.saturating_sub(reach))..RunAddress(self.base.0 + reach)
    }

    /// The place in the cache of `address`, unless it lies outside.
    #[inline]
    pub fn offset_of(&self, address: CacheAddress) -> Option<CacheOffset> {
        Some(address - self.base)
            .filter(|&offset| offset < CODE_BYTES as u64)
            .map(|offset| offset as CacheOffset)
    }

    /// Where the target has the code at `offset`.
    #[inline]
    pub fn address_of(&self, offset: CacheOffset) -> CacheAddress {
        self.base + offset.into()
    }

    /// The fragment and point of the call that has this `continuation`.
    pub fn call_before(&self, continuation: CacheAddress) -> Option<(FragmentId, Point)> {
        let offset = self.offset_of(continuation)?;
        let (id, fragment) = self.tables.fragment_at(offset)?;
        Some((id, fragment.point_before(offset)?))
    }

    /// Whether the byte at `address` belongs to a copy of one of the program's instructions.
    pub fn is_copied(&self, address: CacheAddress) -> bool {
        let range =
            self.offset_of(address).and_then(|offset| self.tables.fragment_at(offset)?.1.range_at(offset));
        range.is_some_and(|range| range.kind == RangeKind::Copied)
    }

    /// What state recovery has to do for a thread at `offset`, where the cache holds `instruction`.
    pub fn stop_point(&self, offset: CacheOffset, instruction: &[u8]) -> StopPoint {
        stop_point(&self.tables, &self.routines, offset, instruction)
    }

    /// The disassembly of the last `translation` and of its original. It must not have been written yet.
    pub fn list_translation(&self, translation: &Translation) -> String {
        let start = self.tables.fragment(translation.fragment).code.start;
        let translated = self.list_unwritten(start, &translation.entries, &translation.exits);
        format!("; original\n{}; translated\n{translated}", list_original(&self.graph))
    }

    /// The disassembly of the last entry stub, whose code begins at `start`. It must not have been written yet.
    pub fn list_entry_stub(&self, start: CacheOffset, entry: &EmittedEntry) -> String {
        self.list_unwritten(start, &[*entry], &[])
    }

    fn list_unwritten(&self, start: CacheOffset, entries: &[EmittedEntry], exits: &[DirectExit]) -> String {
        let bytes = &self.code.bytes()[(start - self.code.origin()) as usize..];
        EmittedCode {
            tables: &self.tables,
            routines: &self.routines,
            base: self.base,
            start,
            bytes,
            entries,
            exits,
        }
        .list()
    }
}
