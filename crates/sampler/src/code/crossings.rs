//! Remembers the callers beyond a change of stacks, for the samples that are read too late to find them.
//!
//! A thread may leave its signal handler or its call into C within microseconds. Such a sample gets the callers
//! that were found for the same function at the same depth, but only while those have kept being the same.

use rustc_hash::FxHashMap;
use whycpu_symbols::UnwoundFrame as Frame;

/// How many times in a row the same callers must have been found: at first, and once others have been.
const SIGHTINGS: (u8, u8) = (3, 16);
const MAX_FRAMES: usize = 100_000;

/// The last frames that a sample's own copy gives.
#[derive(PartialEq, Eq, Hash)]
pub struct Crossing {
    /// The starts of the functions of the outermost two.
    pub functions: [Option<u64>; 2],
    pub stack_pointer: u64,
    /// The frame pointer, which may be all that tells the depth on the other stack.
    pub frame_pointer: Option<u64>,
}

#[derive(Default)]
pub struct Crossings {
    known: FxHashMap<Crossing, Callers>,
    frames: usize,
}

struct Callers {
    frames: Vec<Frame>,
    /// The start of the function of each.
    functions: Vec<u64>,
    sightings_needed: u8,
}

impl Crossings {
    /// Notes that `frames`, whose functions start at `functions`, were found beyond `crossing`.
    pub fn learn(&mut self, crossing: Crossing, functions: Vec<u64>, frames: &[Frame]) {
        if self.frames > MAX_FRAMES {
            *self = Self::default();
        }
        let needed = match self.known.get(&crossing) {
            Some(known) if known.functions == functions => known.sightings_needed,
            Some(_) => SIGHTINGS.1,
            None => SIGHTINGS.0,
        };
        let callers =
            Callers { frames: frames.to_vec(), functions, sightings_needed: needed.saturating_sub(1) };
        self.frames += frames.len();
        self.frames -= self.known.insert(crossing, callers).map_or(0, |old| old.frames.len());
    }

    pub fn callers(&self, crossing: &Crossing) -> Option<&[Frame]> {
        self.known
            .get(crossing)
            .filter(|known| known.sightings_needed == 0)
            .map(|known| known.frames.as_slice())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn callers_are_lent_only_while_they_keep_being_the_same() {
        let crossing = || Crossing { functions: [Some(1), Some(2)], stack_pointer: 3, frame_pointer: None };
        let mut crossings = Crossings::default();
        let lent = [7, 7, 7, 8, 7, 7, 7].map(|address| {
            crossings.learn(
                crossing(),
                vec![address],
                &[Frame {
                    address: whycpu_address::RunAddress(address),
                    stack_pointer: whycpu_address::RunAddress(0),
                }],
            );
            crossings.callers(&crossing()).map_or(0, |callers| callers[0].address.0)
        });
        assert_eq!(lent, [0, 0, 7, 0, 0, 0, 0]);
    }
}
