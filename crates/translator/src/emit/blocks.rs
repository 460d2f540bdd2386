//! Emits a fragment block by block.

use super::entry::{EmittedEntry, EntryEmitter, EntryStub};
use super::simulation::SimulatedBlock;
use crate::decode::{DecodedInstruction, FlowGraph, FunctionFacts, Successor, Terminator};
use crate::layout::{RegisterSet, SharedRoutines};
use crate::plan::{BlockCounters, FlowEdge, MayClobber};
use crate::tables::{CodeTables, DetachRecord, ExitReason, Fragment, FragmentId, Point, TransferKind};
use crate::x86::{Assembler, Rel32};
use whycpu_address::{CacheAddress, RunAddress};

/// A direct jump or call that leaves a fragment. The code cache has to aim it, and may patch it later.
#[derive(Clone, Copy, Debug)]
pub struct DirectExit {
    /// Its displacement, which lies in one aligned word.
    pub jump: Rel32,
    /// The program's address that it goes to.
    pub target: RunAddress,
    /// What kind of entry stub it needs there.
    pub kind: TransferKind,
}

/// Emits the blocks of one fragment. The other files of this folder have its methods for each part of a block.
pub struct FragmentEmitter<'a, A> {
    pub code: &'a mut Assembler,
    pub routines: &'a SharedRoutines,
    pub tables: &'a mut CodeTables<A>,
    pub graph: &'a FlowGraph,
    pub function: &'a FunctionFacts,
    /// Where the cache lies in the target.
    pub base: CacheAddress,
    pub fragment: &'a mut Fragment,
    pub id: FragmentId,
    /// What a return into this fragment means, for the log.
    pub on_return: A,
    /// The entry stubs that fall through into blocks, with those blocks, in order.
    pub entry_stubs: &'a [(usize, EntryStub<A>)],
    pub emitted: EmittedBlocks,
}

/// What has been emitted so far.
#[derive(Default)]
pub struct EmittedBlocks {
    pub exits: Vec<DirectExit>,
    pub entries: Vec<EmittedEntry>,
    /// Jumps within the fragment that are aimed once every block has its place.
    pub(super) jumps: Vec<(Rel32, usize)>,
    /// Taken branches that go by way of a counter, which is emitted after the blocks.
    pub(super) counted_branches: Vec<(Rel32, FlowEdge, Successor, Option<RunAddress>)>,
    /// The instruction by which control leaves the block that is being emitted.
    pub(super) branch: Option<RunAddress>,
    /// Where in the fragment the next instruction goes.
    pub(super) point: Point,
    pub(super) simulated: Option<SimulatedBlock>,
}

impl<A: Copy> FragmentEmitter<'_, A> {
    /// Without `counters`, every block logs itself.
    pub fn emit(mut self, counters: Option<&[BlockCounters]>) -> EmittedBlocks {
        self.emitted.jumps.reserve(self.graph.blocks.len());
        for index in 0..self.graph.blocks.len() {
            self.block(index, counters.map(|counters| counters[index]));
        }
        for (jump, edge, successor, branch) in std::mem::take(&mut self.emitted.counted_branches) {
            self.code.aim(jump, self.code.here());
            self.count_taken_branch(edge, successor);
            self.emitted.branch = branch;
            self.jump(successor);
        }
        for &(jump, block) in &self.emitted.jumps {
            self.code.aim(jump, self.fragment.starts[block]);
        }
        self.emitted
    }

    fn block(&mut self, index: usize, counters: Option<BlockCounters>) {
        let graph = self.graph;
        let block = &graph.blocks[index];
        self.emitted.point = Point::start_of(index);
        if let Some(stub) = self.entry_stub_before(index) {
            self.entry_stub(stub, block.flags_dead);
        }
        self.fragment.starts.push(self.code.here());
        let is_after_block = block.terminator.is_after_block();
        let after_block = graph.instructions.get(block.instructions.end).filter(|_| is_after_block);
        if self.fragment.is_self_checking && !block.shares_check {
            let last_sharing = graph.blocks[index + 1..].iter().take_while(|next| next.shares_check).last();
            let end = last_sharing.unwrap_or(block).addresses.end;
            self.check_original(index, after_block.map_or(end, |decoded| decoded.next_address()));
        }
        let instructions = graph.instructions_of(block);
        let ends_in_transfer = !is_after_block && !matches!(block.terminator, Terminator::FallThrough(_));
        let (body, last) = instructions.split_at(instructions.len() - usize::from(ends_in_transfer));
        let (before_probe, after_probe) = body.split_at(counters.and(block.flag_killer).unwrap_or(0));
        let simulates = self.routines.instrumentation.simulates();
        let site = match counters {
            Some(_) => simulates.then(|| self.log_block_in_frame()),
            None => self.fragment.is_counted.then(|| self.log_block(instructions.len())),
        };
        if let Some(site) = site.filter(|_| simulates) {
            let call = after_block.filter(|_| matches!(block.terminator, Terminator::SystemCall { .. }));
            self.begin_simulated_block(block, call.map(|call| call.instruction.len()), site);
        }
        self.instructions(before_probe);
        if let Some(BlockCounters { block: Some(edge), .. }) = counters {
            self.count(edge, MayClobber::in_block(block));
        }
        self.instructions(after_probe);
        if simulates {
            self.end_simulated_block(last.first().and_then(|last| self.condition_of(last)));
        }

        let address = block.addresses.end;
        self.emitted.branch = after_block.or(instructions.last()).map(DecodedInstruction::address);
        match (block.terminator, last.first().or(after_block)) {
            (Terminator::FallThrough(next), _) => self.fall_through(next),
            (Terminator::Jump(next), Some(last)) => self.direct_jump(last, next),
            (Terminator::Branch { taken, next }, Some(last)) => {
                self.branch(last, block.is_inverted, taken, next, counters.unwrap_or_default());
            }
            (Terminator::Call { next }, Some(last)) => self.call(last, next),
            (Terminator::IndirectJump, Some(last)) => self.indirect_jump(last),
            (Terminator::Return, Some(last)) => self.ret(last),
            (Terminator::SystemCall { next }, Some(call)) => self.system_call(call, next),
            (Terminator::Emulated(emulation), Some(decoded)) => {
                let length = decoded.instruction.len() as u8;
                self.exit_stub(ExitReason::Emulate { address, length, emulation }, address);
            }
            _ => self.exit_stub(ExitReason::SingleStep(address), address),
        }
    }

    /// The entry stub of the next block to be emitted, if it has one.
    pub(super) fn entry_stub_before(&self, block: usize) -> Option<EntryStub<A>> {
        self.entry_stubs.get(self.emitted.entries.len()).filter(|next| next.0 == block).map(|next| next.1)
    }

    fn entry_stub(&mut self, stub: EntryStub<A>, flags_dead: bool) {
        let (potential, is_leaf) = (self.fragment.potential(self.emitted.point), self.fragment.is_leaf());
        let (code, routines, tables) = (&mut *self.code, self.routines, &mut *self.tables);
        let entry = EntryEmitter { code, routines, tables, stub, potential, flags_dead, is_leaf }.emit();
        self.emitted.entries.push(entry);
    }

    /// Leaves the cache just before the instruction at `address`.
    fn exit_stub(&mut self, reason: ExitReason<A>, address: RunAddress) {
        self.code
            .take_exit(self.tables.add_exit(reason, DetachRecord::at(address)), self.routines.numbered_exit);
    }

    /// Leaves the cache if the original has changed, from the start of `block` up to `end`.
    fn check_original(&mut self, block: usize, end: RunAddress) {
        let address = self.graph.blocks[block].addresses.start;
        if end > address {
            let reason = ExitReason::CodeChanged { fragment: self.id, block: block as u16 };
            let exit = self.tables.add_exit(reason, DetachRecord::at(address));
            let start = self.code.here();
            let core = self.code.spill_rax_rcx().here();
            self.code.check_unchanged(self.routines, address, self.graph.reader.decoded(address..end), exit);
            self.mark_replaced(start, core, RegisterSet::RAX_RCX);
            self.code.restore_rax_rcx();
        }
    }
}
