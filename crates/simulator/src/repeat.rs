//! Simulates an instruction that repeats itself along memory, a cache line at a time.

use crate::blocks::Access;
use crate::events::{Event, EventSet};
use crate::simulator::Simulator;

/// The cycles that such an instruction takes to start, beyond an ordinary one's.
const START_CYCLES: u64 = 30;

/// Some iterations of an instruction such as `rep movs`.
#[derive(Clone, Copy, Debug)]
pub struct Repetition {
    /// The accesses of the first iteration, in order, with their addresses. Each moves on by its size.
    pub accesses: [Option<(u64, Access)>; 2],
    /// How many iterations.
    pub iterations: u64,
    /// Whether the addresses fall.
    pub is_backward: bool,
    /// Whether the instruction ends with them.
    pub is_last: bool,
}

impl Simulator {
    /// Makes the accesses of `repetition`, and tells `record` of all events and how often they happened.
    pub fn repeat(&mut self, repetition: Repetition, mut record: impl FnMut(EventSet, u64)) {
        let Repetition { mut accesses, iterations, is_backward, is_last } = repetition;
        record(Event::SlowCycle.into(), u64::from(is_last) * START_CYCLES);
        for (_, access) in accesses.iter().flatten() {
            record(if access.is_write { Event::Write } else { Event::Read }.into(), iterations);
        }
        let (line_bytes, mut left) = (self.d1.line_bytes(), iterations);
        while left > 0 {
            // Further iterations in the same lines would hit them in the same order, and so change nothing.
            let mut alike = if self.d1.is_associative() { left } else { 1 };
            for &(address, access) in accesses.iter().flatten() {
                let events = self.access(address, access);
                if !events.is_empty() {
                    record(events, 1);
                }
                let (offset, bytes) = (address % line_bytes, u64::from(access.bytes));
                let room = (line_bytes - offset).checked_sub(bytes);
                alike =
                    alike.min(1 + room.map_or(0, |after| if is_backward { offset } else { after } / bytes));
            }
            for (address, access) in accesses.iter_mut().flatten() {
                let step = alike * u64::from(access.bytes);
                *address = if is_backward { address.wrapping_sub(step) } else { address.wrapping_add(step) };
            }
            left -= alike;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::EventCounts;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use whycpu_profile::{Geometry, Simulation};

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn many_iterations_at_once_are_like_one_at_a_time(
            ways in 1..4u32,
            copies in prop::collection::vec((4096..6000u64, 4096..6000u64, 0..4u32, 0..100u64, any::<bool>()), 1..20),
        ) {
            let d1 = Geometry { bytes: 256 * ways, ways, line_bytes: 64 };
            let [whole, stepped] = [u64::MAX, 1].map(|at_a_time| {
                let mut simulator = Simulator::new(Simulation { d1, is_detailed: true, ..Simulation::default() });
                let mut counts = EventCounts::default();
                for &(from, to, size_bits, iterations, is_backward) in &copies {
                    for done in (0..iterations).step_by(at_a_time as usize) {
                        let moved = (done << size_bits).cast_signed() * if is_backward { -1 } else { 1 };
                        let accesses = [(from, false), (to, true)].map(|(start, is_write): (u64, _)| {
                            Some((start.wrapping_add_signed(moved), Access { bytes: 1 << size_bits, is_write }))
                        });
                        let iterations = at_a_time.min(iterations);
                        let repetition = Repetition { accesses, iterations, is_backward, is_last: false };
                        simulator.repeat(repetition, |events, times| counts.add(events, times));
                    }
                }
                counts
            });
            prop_assert_eq!(whole, stepped);
        }
    }
}
