//! Decides where a region's counters go, from how often each part runs.

use super::discover::{Block, Draft, End, Target};
use super::flow::{Edge, Node, Tree};
use super::heat::Heat;
use super::sequences::Scratch;

const COST_OF_A_DETOUR: f32 = 3.0;

/// What a region counts. Each entry is the chord there, if there is one.
#[derive(Clone, Copy, Default)]
pub struct Probes {
    pub block: Option<Edge>,
    pub taken: Option<Edge>,
    pub not_taken: Option<Edge>,
}

/// The tree of a region and the probes of each block. A call leads to what follows it, unless returns are logged.
pub fn plan(draft: &Draft, heat: &[Heat], logs_returns: bool) -> (Tree, Vec<Probes>) {
    let outside = 2 * draft.blocks.len() as Node;
    let node = |target: Target| match target {
        Target::Block(block) => 2 * block as Node,
        Target::Outside(_) => outside,
    };

    let mut edges = Vec::with_capacity(3 * draft.blocks.len());
    for (index, block) in draft.blocks.iter().enumerate() {
        let (entry, exit) = (2 * index as Node, 2 * index as Node + 1);
        let Heat { runs, taken: jumps } = heat[index];
        let cost = runs * cost_of(block_scratch(block));
        edges.push(Edge { from: entry, to: exit, length: Some(block.instructions.len() as u16), cost });
        let mut leave = |to: Node, cost: f32| edges.push(Edge { from: exit, to, length: None, cost });
        // A block's only way out is as busy as the block, so it is never the one to be counted.
        match block.end {
            End::Branch { taken, next } => {
                leave(node(taken), jumps * (cost_of(edge_scratch(draft, taken)) + COST_OF_A_DETOUR));
                leave(node(next), (runs - jumps) * cost_of(edge_scratch(draft, next)));
            }
            End::Next(target) | End::Jump(target) => leave(node(target), f32::INFINITY),
            End::Call { next } if !logs_returns => leave(node(next), f32::INFINITY),
            _ => leave(outside, f32::INFINITY),
        }
    }
    let (tree, is_chord) = Tree::span(draft.blocks.len(), &edges);
    let mut chords = edges.iter().zip(is_chord).map(|(edge, is_chord)| is_chord.then_some(*edge));
    let probes = draft.blocks.iter().map(|block| {
        let mut next = || chords.next().flatten();
        let (own, taken) = (next(), next());
        Probes { block: own, taken, not_taken: matches!(block.end, End::Branch { .. }).then(next).flatten() }
    });
    (tree, probes.collect())
}

pub fn block_scratch(block: &Block) -> Scratch {
    if block.flag_killer.is_some() || block.flags_dead { Scratch::Flags } else { Scratch::Nothing }
}

pub fn edge_scratch(draft: &Draft, target: Target) -> Scratch {
    if draft.flags_are_dead(target) { Scratch::Flags } else { Scratch::Nothing }
}

fn cost_of(scratch: Scratch) -> f32 {
    if scratch == Scratch::Flags { 2.0 } else { 5.0 }
}
