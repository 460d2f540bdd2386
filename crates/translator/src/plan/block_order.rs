//! Orders a graph's blocks so that the busiest edges fall through, and what seldom runs lies at the end.

use super::frequency::Frequency;
use crate::decode::{FlowGraph, Successor, Terminator};
use whycpu_address::RunAddress;

/// A chain of blocks is cold if it runs this much less often than the busiest block.
const COLD: f32 = 1.0 / 64.0;

/// Reorders the blocks and their `frequencies`. Nothing falls into a block whose address `has_entry_stub`.
pub fn reorder_blocks(
    graph: &mut FlowGraph,
    frequencies: &mut Vec<Frequency>,
    has_entry_stub: impl Fn(RunAddress) -> bool,
) {
    let order = best_order(graph, frequencies, has_entry_stub);
    let mut new_indices = vec![0; order.len()];
    order.iter().enumerate().for_each(|(index, &block)| new_indices[block] = index);
    *frequencies = order.iter().map(|&block| frequencies[block]).collect();
    graph.blocks = order.iter().map(|&block| graph.blocks[block].clone()).collect();
    for (index, frequency) in frequencies.iter_mut().enumerate() {
        graph.blocks[index].terminator.each_successor(|successor| {
            *successor = successor.block().map_or(*successor, |block| Successor::Block(new_indices[block]));
        });
        let Terminator::Branch { taken, next } = graph.blocks[index].terminator else { continue };
        let following = Successor::Block(index + 1);
        // Where neither successor follows, the busier one gets the conditional jump, and the other a second jump.
        let is_better_inverted =
            taken == following || next != following && 2.0 * frequency.taken < frequency.runs;
        if is_better_inverted && graph.last_of(index).is_jcc_short_or_near() {
            graph.blocks[index].terminator = Terminator::Branch { taken: next, next: taken };
            graph.blocks[index].is_inverted = true;
            frequency.taken = frequency.runs - frequency.taken;
        }
    }
}

/// Joins blocks into chains along the busiest edges first (Pettis and Hansen, "Profile guided code positioning").
fn best_order(
    graph: &FlowGraph,
    frequencies: &[Frequency],
    has_entry_stub: impl Fn(RunAddress) -> bool,
) -> Vec<usize> {
    let count = graph.blocks.len();
    let mut edges = Vec::with_capacity(2 * count);
    for (from, block) in graph.blocks.iter().enumerate() {
        edges.extend(frequencies[from].outflows(block.terminator).map(|(to, flow)| (flow, from, to)));
    }
    edges.sort_by(|one, other| other.0.total_cmp(&one.0));
    let mut following = vec![None; count];
    let mut is_fallen_into = vec![false; count];
    // For the first and last block of each chain, the other of the two.
    let mut other_end: Vec<usize> = (0..count).collect();
    for (_, from, to) in edges {
        let can_join = following[from].is_none() && !is_fallen_into[to] && other_end[from] != to;
        if can_join && !has_entry_stub(graph.blocks[to].addresses.start) {
            (following[from], is_fallen_into[to]) = (Some(to), true);
            let (first, last) = (other_end[from], other_end[to]);
            (other_end[first], other_end[last]) = (last, first);
        }
    }
    let chain = |first: usize| std::iter::successors(Some(first), |&block| following[block]);
    let busiest = frequencies.iter().map(|frequency| frequency.runs).fold(0.0, f32::max);
    let mut firsts: Vec<usize> = (0..count).filter(|&block| !is_fallen_into[block]).collect();
    firsts.sort_by_cached_key(|&first| chain(first).all(|block| frequencies[block].runs < COLD * busiest));
    firsts.into_iter().flat_map(chain).collect()
}
