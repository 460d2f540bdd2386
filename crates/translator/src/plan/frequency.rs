//! How often each block of a graph runs: guessed for new code, and measured for code that has run.

use crate::decode::{FlowGraph, Successor, Terminator};
use whycpu_address::RunAddress;

const ITERATIONS_OF_A_LOOP: f32 = 6.0;

/// How often a block runs, in any unit. It is never negative.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Frequency {
    pub runs: f32,
    /// How often its branch is taken.
    pub taken: f32,
}

impl Frequency {
    /// For each block, on the assumption that compilers put the likely path first, and that loops jump back.
    pub fn guess(graph: &FlowGraph) -> Vec<Self> {
        let mut frequencies = vec![Self::default(); graph.blocks.len()];
        let mut heads_loop = vec![false; graph.blocks.len()];
        for (index, block) in graph.blocks.iter().enumerate() {
            if let Terminator::Branch { taken: Successor::Block(target), .. } = block.terminator {
                heads_loop[target] |= target <= index;
            }
        }
        frequencies[0].runs = 1.0;
        for (index, block) in graph.blocks.iter().enumerate() {
            let iterations = if heads_loop[index] { ITERATIONS_OF_A_LOOP } else { 1.0 };
            let runs = (frequencies[index].runs * iterations).clamp(1e-3, 1e9);
            let chance = match block.terminator {
                Terminator::Branch { taken: Successor::Outside(_), .. } => 0.1,
                Terminator::Branch { taken: Successor::Block(target), .. }
                    if graph.blocks[target].addresses.start <= block.addresses.start =>
                {
                    0.7
                }
                Terminator::Branch { .. } => 0.3,
                _ => 0.0,
            };
            frequencies[index] = Self { runs, taken: runs * chance };
            for (target, flow) in frequencies[index].outflows(block.terminator) {
                if target > index {
                    frequencies[target].runs += flow;
                }
            }
        }
        frequencies
    }

    /// For each block, from the `count` of each instruction.
    pub fn measure(graph: &FlowGraph, count: impl Fn(RunAddress) -> f32) -> Vec<Self> {
        let predecessors = graph.predecessor_counts();
        // How often a successor ran, and whether all of that came by the one edge.
        let seen = |successor: Successor| match successor {
            Successor::Block(block) => (count(graph.blocks[block].addresses.start), predecessors[block] == 1),
            Successor::Outside(_) => (0.0, true),
        };
        let frequencies = graph.blocks.iter().map(|block| {
            let runs = count(block.addresses.start);
            let Terminator::Branch { taken, next } = block.terminator else {
                return Self { runs, taken: 0.0 };
            };
            let taken = match (seen(taken), seen(next)) {
                ((taken, true), (_, false)) => taken,
                ((_, false), (next, true)) => runs - next,
                ((taken, _), (next, _)) => {
                    runs * taken.min(runs) / (taken.min(runs) + next.min(runs)).max(1.0)
                }
            };
            Self { runs, taken: taken.clamp(0.0, runs) }
        });
        frequencies.collect()
    }

    /// The blocks that follow one with this frequency and `terminator`, and how often each does.
    pub(super) fn outflows(self, terminator: Terminator) -> impl Iterator<Item = (usize, f32)> {
        use Terminator::*;
        let flows = match terminator {
            Branch { taken, next } => [Some((next, self.runs - self.taken)), Some((taken, self.taken))],
            FallThrough(next) | Jump(next) | Call { next } | SystemCall { next } => {
                [Some((next, self.runs)), None]
            }
            IndirectJump | Return | Emulated(_) | SingleStep => [None; 2],
        };
        flows.into_iter().flatten().filter_map(|(successor, flow)| Some((successor.block()?, flow)))
    }
}
