//! How often each block of a draft runs: guessed for new code, and measured for code that has run.

use super::discover::{Draft, End, Target};

const TURNS_OF_A_LOOP: f32 = 6.0;

/// In any unit, and never negative.
#[derive(Clone, Copy, Default)]
pub struct Heat {
    pub runs: f32,
    /// How often its branch is taken.
    pub taken: f32,
}

/// Compilers put the likely path first, and loops jump back.
pub fn guess(draft: &Draft) -> Vec<Heat> {
    let mut heat = vec![Heat::default(); draft.blocks.len()];
    let mut heads_loop = vec![false; draft.blocks.len()];
    for (index, block) in draft.blocks.iter().enumerate() {
        if let End::Branch { taken: Target::Block(target), .. } = block.end {
            heads_loop[target] |= target <= index;
        }
    }
    heat[0].runs = 1.0;
    for (index, block) in draft.blocks.iter().enumerate() {
        let runs =
            (heat[index].runs * if heads_loop[index] { TURNS_OF_A_LOOP } else { 1.0 }).clamp(1e-3, 1e9);
        let chance = match block.end {
            End::Branch { taken: Target::Outside(_), .. } => 0.1,
            End::Branch { taken: Target::Block(target), .. }
                if draft.blocks[target].addresses.start <= block.addresses.start =>
            {
                0.7
            }
            End::Branch { .. } => 0.3,
            _ => 0.0,
        };
        heat[index] = Heat { runs, taken: runs * chance };
        for (target, flow) in heat[index].ways_on(block.end) {
            if target > index {
                heat[target].runs += flow;
            }
        }
    }
    heat
}

/// From the `count` of each instruction.
pub fn measure(draft: &Draft, count: impl Fn(u64) -> f32) -> Vec<Heat> {
    let mut ways_in = vec![0u32; draft.blocks.len()];
    for block in &draft.blocks {
        Heat::default().ways_on(block.end).for_each(|(target, _)| ways_in[target] += 1);
    }
    // What a target ran, and whether all of that came by this way.
    let seen = |target: Target| match target {
        Target::Block(block) => (count(draft.blocks[block].addresses.start), ways_in[block] == 1),
        Target::Outside(_) => (0.0, true),
    };
    let heat = draft.blocks.iter().map(|block| {
        let runs = count(block.addresses.start);
        let End::Branch { taken, next } = block.end else { return Heat { runs, taken: 0.0 } };
        let taken = match (seen(taken), seen(next)) {
            ((taken, true), (_, false)) => taken,
            ((_, false), (next, true)) => runs - next,
            ((taken, _), (next, _)) => runs * taken.min(runs) / (taken.min(runs) + next.min(runs)).max(1.0),
        };
        Heat { runs, taken: taken.clamp(0.0, runs) }
    });
    heat.collect()
}

impl Heat {
    /// The blocks that follow one with this `end`, and how often each does.
    pub fn ways_on(self, end: End) -> impl Iterator<Item = (usize, f32)> {
        let ways = match end {
            End::Branch { taken, next } => [Some((next, self.runs - self.taken)), Some((taken, self.taken))],
            End::Next(next) | End::Jump(next) | End::Call { next } | End::SystemCall { next } => {
                [Some((next, self.runs)), None]
            }
            End::IndirectJump | End::Return | End::Special(_) | End::Detour => [None; 2],
        };
        ways.into_iter().flatten().filter_map(|(target, flow)| Some((target.block()?, flow)))
    }
}
