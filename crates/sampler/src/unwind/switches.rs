//! Remembers the callers beyond a change of stacks, for the samples that are read too late to find them.
//!
//! A thread may leave its signal handler or its call into C within microseconds. Such a sample gets the callers
//! that were found for the same function at the same depth, but only while those have kept being the same.

use rustc_hash::FxHashMap;
use std::ops::Range;
use whycpu_address::RunAddress;
use whycpu_symbols::UnwoundFrame;

/// How many times in a row the same callers must have been found: at first, and once others have been.
const SIGHTINGS: (u8, u8) = (3, 16);
const MAX_FRAMES: usize = 100_000;
/// A frame pointer that lies this far above its stack pointer belongs to a large frame.
const LARGE_FRAME_BYTES: Range<u64> = 1 << 20..2 << 20;

/// Identifies a change of stacks, by the outermost frames in a sample's own copy.
#[derive(PartialEq, Eq, Hash)]
pub struct StackSwitch {
    /// The starts of the functions of the outermost two.
    pub functions: [Option<RunAddress>; 2],
    pub stack_pointer: RunAddress,
    /// The frame pointer, which may be all that tells the depth on the other stack.
    pub frame_pointer: Option<RunAddress>,
}

impl StackSwitch {
    /// A very large frame passes for a change of stacks, and Ruby 3.1 and 3.2 begin each thread with one. It is known by
    /// its size, so that a brief thread gets the callers that other threads have shown.
    pub fn new(
        functions: [Option<RunAddress>; 2],
        stack_pointer: RunAddress,
        frame_pointer: Option<RunAddress>,
    ) -> Self {
        match frame_pointer.map(|it| it - stack_pointer).filter(|bytes| LARGE_FRAME_BYTES.contains(bytes)) {
            Some(bytes) => {
                Self { functions, stack_pointer: RunAddress(0), frame_pointer: Some(RunAddress(bytes)) }
            }
            None => Self { functions, stack_pointer, frame_pointer },
        }
    }
}

/// The callers that were found beyond each change of stacks in one process.
#[derive(Default)]
pub struct StackSwitches {
    known: FxHashMap<StackSwitch, Callers>,
    frames: usize,
}

struct Callers {
    frames: Vec<UnwoundFrame>,
    /// The start of the function of each.
    functions: Vec<RunAddress>,
    sightings_needed: u8,
}

impl StackSwitches {
    /// Notes that `frames`, whose functions start at `functions`, were found beyond `switch`.
    pub fn learn(&mut self, switch: StackSwitch, functions: Vec<RunAddress>, frames: &[UnwoundFrame]) {
        if self.frames > MAX_FRAMES {
            *self = Self::default();
        }
        let needed = match self.known.get(&switch) {
            Some(known) if known.functions == functions => known.sightings_needed,
            Some(_) => SIGHTINGS.1,
            None => SIGHTINGS.0,
        };
        let callers =
            Callers { frames: frames.to_vec(), functions, sightings_needed: needed.saturating_sub(1) };
        self.frames += frames.len();
        self.frames -= self.known.insert(switch, callers).map_or(0, |old| old.frames.len());
    }

    /// The callers beyond `switch`, if they have been the same often enough.
    pub fn callers(&self, switch: &StackSwitch) -> Option<&[UnwoundFrame]> {
        self.known
            .get(switch)
            .filter(|known| known.sightings_needed == 0)
            .map(|known| known.frames.as_slice())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn callers_are_reused_only_while_they_keep_being_the_same() {
        let stack_pointer = RunAddress(3);
        let switch =
            || StackSwitch { functions: [Some(RunAddress(1)), None], stack_pointer, frame_pointer: None };
        let mut switches = StackSwitches::default();
        let reused = [7, 7, 7, 8, 7, 7, 7].map(RunAddress).map(|address| {
            switches.learn(switch(), vec![address], &[UnwoundFrame::native(address, stack_pointer)]);
            switches.callers(&switch()).map_or(0, |callers| callers[0].address.0)
        });
        assert_eq!(reused, [0, 0, 7, 0, 0, 0, 0]);
    }
}
