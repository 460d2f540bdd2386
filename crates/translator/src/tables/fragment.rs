//! A fragment: translated code of one function.

use super::counts::{Chord, CountSource};
use super::recovery::RecoveryRange;
use super::sites::SiteId;
use crate::decode::{CodeKind, FlowGraph, FunctionFacts, FunctionKey};
use crate::layout::{CacheOffset, RegisterSet};
use crate::plan::{FlowNode, SpanningTree, entry_node, exit_node};
use iced_x86::Code;
use std::ops::Range;
use whycpu_address::{LoadBias, RunAddress};

/// A fragment's index in [`CodeTables::fragments`](super::CodeTables::fragments).
pub type FragmentId = u32;

/// Translated code of one function.
pub struct Fragment {
    /// The function.
    pub function: FunctionKey,
    /// The load bias of its module.
    pub bias: LoadBias,
    /// Whether its instructions count.
    pub is_counted: bool,
    /// Whether each block first checks that its original is unchanged.
    pub is_self_checking: bool,
    /// What its blocks and counters were chosen by.
    pub tier: Tier,
    /// Whether its jumps and returns may land on another stack.
    pub(crate) moves_stack: bool,
    /// Whether some of its original could not be decoded, as when the process was ending.
    pub has_gaps: bool,
    /// Set by the code cache once nothing is to enter it any more.
    pub is_invalidated: bool,
    /// Where it lies in the cache.
    pub code: Range<CacheOffset>,
    /// The lowest to the highest address that it was made from.
    pub span: Range<RunAddress>,
    /// Its basic blocks, in the order in which they lie in the cache.
    pub blocks: Vec<FragmentBlock>,
    /// Where each block starts in the cache.
    pub(crate) starts: Vec<CacheOffset>,
    /// The length of each original instruction.
    pub(crate) lengths: Vec<u8>,
    /// In order of their place in the cache.
    pub(crate) recovery: Vec<RecoveryRange>,
    pub(crate) tree: SpanningTree,
    pub(crate) chords: Vec<Chord>,
    /// What counts each way in from outside, and where that leads. Logged returns are among them.
    pub inflows: Vec<(CountSource, Point)>,
    pub(crate) system_calls: Vec<(SiteId, RunAddress)>,
    /// If it is simulated: for each block, the site of its record and the registers that it borrows.
    pub(crate) simulated: Vec<(SiteId, RegisterSet)>,
    /// If it is a PLT stub, the address of the pointer that it jumps through.
    pub plt_pointer: Option<RunAddress>,
}

/// What a fragment's blocks and counters were chosen by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tier {
    /// A guess at which edges are busy.
    Baseline,
    /// The counts of the function's earlier fragments.
    Optimized,
    /// Those counts too, but it holds only a [`LeafPath`](crate::LeafPath).
    Leaf {
        /// Whether it is sure to return to its caller.
        keeps_return_address: bool,
    },
}

/// What is remembered of a basic block.
#[derive(Clone, Copy, Debug)]
pub struct FragmentBlock {
    /// Where its original starts.
    pub address: RunAddress,
    /// The index of its first instruction in [`Fragment::lengths`].
    pub(crate) first: u16,
    pub(crate) instructions: u16,
    /// The opcode of its last instruction, or `INVALID` if it has none.
    pub last_opcode: Code,
    /// Whether the flags do not matter at its start.
    flags_dead: bool,
    /// False if it relies on the block before to check its original.
    pub may_be_entered: bool,
}

/// A place between two instructions of a fragment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Point {
    /// The index of its block.
    pub block: u16,
    /// How many of the block's instructions lie before it.
    pub done: u16,
    /// Whether the block's own counter or log record lies before it.
    pub is_past_probe: bool,
    /// Whether the block's record for the simulator lies before it, so that the block has its registers borrowed.
    pub is_simulated: bool,
}

/// A place where a fragment can be entered with every register native, `r10` and `r11` aside.
#[derive(Clone, Copy, Debug)]
pub struct EntryPoint {
    /// The fragment.
    pub fragment: FragmentId,
    /// Where to jump to.
    pub offset: CacheOffset,
    /// Where in the fragment that is.
    pub point: Point,
    /// Whether the flags may be changed on the way there.
    pub flags_dead: bool,
}

impl Point {
    /// The start of a block.
    #[inline]
    pub fn start_of(block: usize) -> Self {
        Self { block: block as u16, ..Self::default() }
    }

    /// The node of the flow graph on the same side of the block's probe.
    #[inline]
    pub(super) fn node(self) -> FlowNode {
        if self.is_past_probe { exit_node(self.block.into()) } else { entry_node(self.block.into()) }
    }
}

impl Fragment {
    /// A fragment that has the blocks of `graph`, but no code yet.
    pub(crate) fn outline(graph: &FlowGraph, function: &FunctionFacts, tier: Tier) -> Self {
        let mut lengths = Vec::with_capacity(graph.instructions.len());
        let blocks = graph.blocks.iter().map(|block| {
            let (first, instructions) = (lengths.len() as u16, graph.instructions_of(block));
            lengths.extend(instructions.iter().map(|decoded| decoded.instruction.len() as u8));
            FragmentBlock {
                address: block.addresses.start,
                first,
                instructions: instructions.len() as u16,
                last_opcode: instructions.last().map_or(Code::INVALID, |last| last.instruction.code()),
                flags_dead: block.flags_dead,
                may_be_entered: !block.shares_check,
            }
        });
        let blocks: Vec<_> = blocks.collect();
        let lowest = blocks.iter().map(|block| block.address).min().unwrap_or_default();
        let ends = graph.instructions.iter().map(|decoded| decoded.next_address());
        Self {
            function: function.key,
            bias: function.bias,
            is_counted: function.is_counted,
            is_self_checking: function.is_changeable,
            tier,
            moves_stack: graph.moves_stack,
            has_gaps: graph.instructions.is_empty()
                || graph.instructions.iter().any(|decoded| decoded.instruction.is_invalid()),
            is_invalidated: false,
            code: 0..0,
            span: lowest..ends.fold(lowest.saturating_add(1), RunAddress::max),
            starts: Vec::with_capacity(blocks.len()),
            recovery: Vec::with_capacity(5 * blocks.len() / 2),
            chords: Vec::with_capacity(2 * blocks.len() / 3),
            blocks,
            lengths,
            tree: SpanningTree::default(),
            inflows: Vec::new(),
            system_calls: Vec::new(),
            simulated: Vec::new(),
            plt_pointer: graph
                .stub_pointer()
                .filter(|_| function.kind == CodeKind::Part && !function.is_changeable),
        }
    }

    /// The length of each original instruction of `block`.
    #[inline]
    pub fn lengths_of(&self, block: FragmentBlock) -> &[u8] {
        &self.lengths[usize::from(block.first)..][..usize::from(block.instructions)]
    }

    /// How many of the program's instructions it holds.
    pub fn instruction_count(&self) -> usize {
        self.lengths.len()
    }

    /// The address of the instruction that follows the first `done` of `block`.
    pub fn address_after(&self, block: FragmentBlock, done: usize) -> RunAddress {
        block.address + self.lengths_of(block)[..done].iter().map(|&length| u64::from(length)).sum::<u64>()
    }

    /// The start of a block. `id` is this fragment's.
    #[inline]
    pub fn entry_point(&self, id: FragmentId, block: usize) -> EntryPoint {
        let (offset, flags_dead) = (self.starts[block], self.blocks[block].flags_dead);
        EntryPoint { fragment: id, offset, point: Point::start_of(block), flags_dead }
    }

    /// How many instructions have run at `point` and are not in the running total. It may be negative.
    #[inline]
    pub fn potential(&self, point: Point) -> i32 {
        let counted_ahead =
            if point.is_past_probe { self.blocks[usize::from(point.block)].instructions } else { 0 };
        let own = i32::from(point.done) - i32::from(counted_ahead);
        if self.is_counted { self.tree.potential(point.node()) + own } else { 0 }
    }

    /// Whether it runs with its shadow frame not pushed.
    #[inline]
    pub fn is_leaf(&self) -> bool {
        matches!(self.tier, Tier::Leaf { .. })
    }
}
