//! Decides where a region's counters go, from a guess at how often each part runs.

use super::discover::{Block, Draft, End, Target};
use super::flow::{Edge, Node, Tree};
use super::sequences::Scratch;

const TURNS_OF_A_LOOP: f32 = 6.0;
const COST_OF_A_DETOUR: f32 = 3.0;

/// What a region counts. Each entry is the chord there, if there is one.
#[derive(Clone, Copy, Default)]
pub struct Probes {
    pub block: Option<Edge>,
    pub taken: Option<Edge>,
    pub not_taken: Option<Edge>,
}

/// The tree of a region and the probes of each block.
pub fn plan(draft: &Draft) -> (Tree, Vec<Probes>) {
    let outside = 2 * draft.blocks.len() as Node;
    let node = |target: Target| match target {
        Target::Block(block) => 2 * block as Node,
        Target::Outside(_) => outside,
    };
    let heat = guess_heat(draft);
    let mut edges = Vec::with_capacity(3 * draft.blocks.len());
    for (index, block) in draft.blocks.iter().enumerate() {
        let (entry, exit) = (2 * index as Node, 2 * index as Node + 1);
        let cost = heat[index] * cost_of(block_scratch(block));
        edges.push(Edge { from: entry, to: exit, length: Some(block.instructions.len() as u16), cost });
        let mut leave = |to: Node, cost: f32| edges.push(Edge { from: exit, to, length: None, cost });
        // A block's only way out is as busy as the block, so it is never the one to be counted.
        match block.end {
            End::Branch { taken, next } => {
                let chance = chance_taken(draft, index, taken);
                leave(
                    node(taken),
                    heat[index] * chance * (cost_of(edge_scratch(draft, taken)) + COST_OF_A_DETOUR),
                );
                leave(node(next), heat[index] * (1.0 - chance) * cost_of(edge_scratch(draft, next)));
            }
            End::Next(target) | End::Jump(target) => leave(node(target), f32::INFINITY),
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

fn chance_taken(draft: &Draft, block: usize, taken: Target) -> f32 {
    match taken {
        Target::Outside(_) => 0.1,
        Target::Block(target)
            if draft.blocks[target].addresses.start <= draft.blocks[block].addresses.start =>
        {
            0.7
        }
        Target::Block(_) => 0.3,
    }
}

/// How often each block may run for each entry. Compilers put the likely path first, and loops jump back.
fn guess_heat(draft: &Draft) -> Vec<f32> {
    let mut heat = vec![0.0f32; draft.blocks.len()];
    let mut heads_loop = vec![false; draft.blocks.len()];
    for (index, block) in draft.blocks.iter().enumerate() {
        if let End::Branch { taken: Target::Block(target), .. } = block.end {
            heads_loop[target] |= target <= index;
        }
    }
    heat[0] = 1.0;
    for (index, block) in draft.blocks.iter().enumerate() {
        let own = (heat[index] * if heads_loop[index] { TURNS_OF_A_LOOP } else { 1.0 }).clamp(1e-3, 1e9);
        heat[index] = own;
        let mut warm = |target: Target, share: f32| match target {
            Target::Block(target) if target > index => heat[target] += own * share,
            _ => {}
        };
        match block.end {
            End::Branch { taken, next } => {
                let chance = chance_taken(draft, index, taken);
                warm(taken, chance);
                warm(next, 1.0 - chance);
            }
            mut end => end.each_target(|target| warm(*target, 1.0)),
        }
    }
    heat
}
