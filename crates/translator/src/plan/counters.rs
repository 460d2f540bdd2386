//! Decides which edges of a fragment get a counter, from how often each runs and what a counter costs there.

use super::frequency::Frequency;
use super::spanning_tree::{FlowEdge, FlowNode, SpanningTree, entry_node, exit_node};
use crate::decode::{BasicBlock, FlowGraph, Successor, Terminator};

/// A counter on a taken branch lies out of line, and so costs a jump too.
const COST_OF_A_JUMP: f32 = 3.0;

/// Which of a block's edges are chords of the spanning tree, and so are counted.
#[derive(Clone, Copy, Default)]
pub struct BlockCounters {
    pub block: Option<FlowEdge>,
    pub taken: Option<FlowEdge>,
    pub not_taken: Option<FlowEdge>,
}

/// What the update of a counter may overwrite.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MayClobber {
    Flags,
    Rax,
    Nothing,
}

impl MayClobber {
    /// The flags if they are dead, and else `fallback`.
    #[inline]
    pub fn flags_or(flags_dead: bool, fallback: Self) -> Self {
        if flags_dead { Self::Flags } else { fallback }
    }

    /// For the counter of `block` itself, which goes just before its flag killer, or else at its start.
    #[inline]
    pub fn in_block(block: &BasicBlock) -> Self {
        Self::flags_or(block.flag_killer.is_some() || block.flags_dead, Self::Nothing)
    }

    /// For a counter on the way to `successor`.
    #[inline]
    pub fn before(graph: &FlowGraph, successor: Successor) -> Self {
        Self::flags_or(graph.flags_are_dead(successor), Self::Nothing)
    }

    fn cost(self) -> f32 {
        if self == Self::Flags { 2.0 } else { 5.0 }
    }
}

/// The spanning tree of `graph`, and the counters of each block. A call counts as an edge to the block after it,
/// unless returns are logged: each is then an entry from outside.
pub fn place_counters(
    graph: &FlowGraph,
    frequencies: &[Frequency],
    logs_returns: bool,
) -> (SpanningTree, Vec<BlockCounters>) {
    let outside = entry_node(graph.blocks.len());
    let node = |successor: Successor| successor.block().map_or(outside, entry_node);
    let cost_before = |successor| MayClobber::before(graph, successor).cost();

    let mut edges = Vec::with_capacity(3 * graph.blocks.len());
    for (index, block) in graph.blocks.iter().enumerate() {
        let (entry, exit) = (entry_node(index), exit_node(index));
        let Frequency { runs, taken: jumps } = frequencies[index];
        let cost = runs * MayClobber::in_block(block).cost();
        edges.push(FlowEdge { from: entry, to: exit, length: Some(block.instructions.len() as u16), cost });
        let mut leave = |to: FlowNode, cost: f32| edges.push(FlowEdge { from: exit, to, length: None, cost });
        // A block's only way out is as busy as the block, so it is never the one to be counted.
        match block.terminator {
            Terminator::Branch { taken, next } => {
                leave(node(taken), jumps * (cost_before(taken) + COST_OF_A_JUMP));
                leave(node(next), (runs - jumps) * cost_before(next));
            }
            Terminator::FallThrough(next) | Terminator::Jump(next) => leave(node(next), f32::INFINITY),
            Terminator::Call { next } if !logs_returns => leave(node(next), f32::INFINITY),
            _ => leave(outside, f32::INFINITY),
        }
    }
    let (tree, is_chord) = SpanningTree::new(graph.blocks.len(), &edges);
    let mut chords = edges.iter().zip(is_chord).map(|(edge, is_chord)| is_chord.then_some(*edge));
    let counters = graph.blocks.iter().map(|block| {
        let mut next = || chords.next().flatten();
        let (own, taken) = (next(), next());
        let is_branch = matches!(block.terminator, Terminator::Branch { .. });
        BlockCounters { block: own, taken, not_taken: is_branch.then(next).flatten() }
    });
    (tree, counters.collect())
}
