//! Orders a draft's blocks so that the busiest ways fall through, and what seldom runs lies at the end.

use super::discover::{Draft, End, Target};
use super::heat::Heat;

/// A chain is cold if it runs this much less often than the busiest block.
const COLD: f32 = 1.0 / 64.0;

/// Reorders `heat` too. Nothing falls into a block at an address that `has_entrance`.
pub fn arrange(draft: &mut Draft, heat: &mut Vec<Heat>, has_entrance: impl Fn(u64) -> bool) {
    let order = order(draft, heat, has_entrance);
    let mut places = vec![0; order.len()];
    order.iter().enumerate().for_each(|(place, &block)| places[block] = place);
    *heat = order.iter().map(|&block| heat[block]).collect();
    draft.blocks = order.iter().map(|&block| draft.blocks[block].clone()).collect();
    for (index, heat) in heat.iter_mut().enumerate() {
        draft.blocks[index].end.each_target(|target| {
            *target = target.block().map_or(*target, |block| Target::Block(places[block]));
        });
        let End::Branch { taken, next } = draft.blocks[index].end else { continue };
        let following = Target::Block(index + 1);
        let is_better = taken == following || next != following && 2.0 * heat.taken < heat.runs;
        if is_better && draft.last_of(index).is_jcc_short_or_near() {
            draft.blocks[index].end = End::Branch { taken: next, next: taken };
            draft.blocks[index].is_inverted = true;
            heat.taken = heat.runs - heat.taken;
        }
    }
}

/// Joins blocks into chains along the busiest ways first (Pettis and Hansen, "Profile guided code positioning").
fn order(draft: &Draft, heat: &[Heat], has_entrance: impl Fn(u64) -> bool) -> Vec<usize> {
    let count = draft.blocks.len();
    let mut ways = Vec::with_capacity(2 * count);
    for (from, block) in draft.blocks.iter().enumerate() {
        ways.extend(heat[from].ways_on(block.end).map(|(to, flow)| (flow, from, to)));
    }
    ways.sort_by(|one, other| other.0.total_cmp(&one.0));
    let mut following = vec![None; count];
    let mut is_led_to = vec![false; count];
    // For the first and last block of each chain, the other of the two.
    let mut other_end: Vec<usize> = (0..count).collect();
    for (_, from, to) in ways {
        let is_free = following[from].is_none() && !is_led_to[to] && other_end[from] != to;
        if is_free && !has_entrance(draft.blocks[to].addresses.start) {
            (following[from], is_led_to[to]) = (Some(to), true);
            let (first, last) = (other_end[from], other_end[to]);
            (other_end[first], other_end[last]) = (last, first);
        }
    }
    let chain = |first: usize| std::iter::successors(Some(first), |&block| following[block]);
    let busiest = heat.iter().map(|heat| heat.runs).fold(0.0, f32::max);
    let mut firsts: Vec<usize> = (0..count).filter(|&block| !is_led_to[block]).collect();
    firsts.sort_by_cached_key(|&first| chain(first).all(|block| heat[block].runs < COLD * busiest));
    firsts.into_iter().flat_map(chain).collect()
}
