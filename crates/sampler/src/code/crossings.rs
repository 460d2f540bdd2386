//! Remembers the callers beyond a change of stacks, for the samples that are read too late to find them.
//!
//! A thread may leave its signal handler or its call into C within microseconds. Such a sample gets the callers
//! that were found for the same function at the same depth, but only while those have kept being the same.

use rustc_hash::FxHashMap;
use whycpu_symbols::Frame;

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
    /// The callers, and how many more sightings they need.
    known: FxHashMap<Crossing, (Vec<Frame>, u8)>,
    frames: usize,
}

impl Crossings {
    pub fn learn(&mut self, crossing: Crossing, callers: &[Frame]) {
        if self.frames > MAX_FRAMES {
            *self = Self::default();
        }
        let is_same = |known: &[Frame]| {
            known.iter().map(|frame| frame.address).eq(callers.iter().map(|frame| frame.address))
        };
        let needed = match self.known.get_mut(&crossing) {
            Some((known, needed)) if is_same(known) => return *needed = needed.saturating_sub(1),
            Some(_) => SIGHTINGS.1,
            None => SIGHTINGS.0,
        };
        self.frames += callers.len();
        let replaced = self.known.insert(crossing, (callers.to_vec(), needed - 1));
        self.frames -= replaced.map_or(0, |(old, _)| old.len());
    }

    pub fn callers(&self, crossing: &Crossing) -> Option<&[Frame]> {
        self.known.get(crossing).filter(|(_, needed)| *needed == 0).map(|(callers, _)| callers.as_slice())
    }
}
