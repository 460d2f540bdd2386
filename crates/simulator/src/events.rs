//! What the simulator counts.

use std::ops::{AddAssign, BitOr, BitOrAssign, Index, IndexMut, SubAssign};

/// One thing that the simulator counts. A miss is counted under each heading that fits it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// A read of memory, or a read and a write of one place by one instruction.
    Read,
    /// A write of memory.
    Write,
    /// A conditional or indirect branch, other than a return.
    Branch,
    /// A cycle that an instruction such as a division takes beyond an ordinary one's.
    SlowCycle,
    /// A branch that went elsewhere than predicted.
    Misprediction,
    /// A miss of the first-level instruction cache.
    I1Miss,
    /// A miss of the first-level data cache.
    D1Miss,
    /// A miss of the last-level cache, for data or instructions.
    LlMiss,
    /// A [`Self::D1Miss`] that a prefetcher would not have foreseen.
    RandomD1Miss,
    /// An [`Self::LlMiss`] for data that a prefetcher would not have foreseen.
    RandomLlMiss,
    /// The first use of a page for data, which is likely a page fault.
    NewPage,
    /// A [`Self::D1Miss`] of a write. From here on, events are counted only in a detailed simulation.
    D1WriteMiss,
    /// An [`Self::LlMiss`] for an instruction.
    LlInstructionMiss,
    /// An [`Self::LlMiss`] of a write.
    LlWriteMiss,
    /// A [`Self::Branch`] that is indirect.
    IndirectBranch,
    /// A [`Self::Misprediction`] of an indirect branch.
    IndirectMisprediction,
}

impl Event {
    /// Every event, in order.
    pub const ALL: [Self; 16] = {
        use Event::*;
        [
            Read,
            Write,
            Branch,
            SlowCycle,
            Misprediction,
            I1Miss,
            D1Miss,
            LlMiss,
            RandomD1Miss,
            RandomLlMiss,
            NewPage,
            D1WriteMiss,
            LlInstructionMiss,
            LlWriteMiss,
            IndirectBranch,
            IndirectMisprediction,
        ]
    };

    /// The events that a simulation counts. Only one that `is_detailed` divides them as Cachegrind does.
    pub fn counted(is_detailed: bool) -> &'static [Self] {
        if is_detailed { &Self::ALL } else { &Self::ALL[..Self::D1WriteMiss as usize] }
    }
}

/// The events that one access or branch has caused.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct EventSet(u16);

impl EventSet {
    /// No event.
    pub const EMPTY: Self = Self(0);

    /// The set that has `event` if it `has_happened`, and is otherwise empty.
    #[inline]
    pub fn of(event: Event, has_happened: bool) -> Self {
        Self(u16::from(has_happened) << event as u16)
    }

    /// Whether it has no event.
    #[inline]
    pub fn is_empty(self) -> bool {
        self == Self::EMPTY
    }

    /// The events that are also in `other`.
    #[inline]
    pub(crate) fn within(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl From<Event> for EventSet {
    #[inline]
    fn from(event: Event) -> Self {
        Self::of(event, true)
    }
}

impl BitOr for EventSet {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for EventSet {
    #[inline]
    fn bitor_assign(&mut self, other: Self) {
        *self = *self | other;
    }
}

/// A count for each event. Sums wrap, so that a difference may be kept as one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(align(32))]
pub struct EventCounts([u64; Event::ALL.len()]);

impl EventCounts {
    /// Counts each of `events` so many `times`.
    #[inline]
    pub fn add(&mut self, EventSet(mut events): EventSet, times: u64) {
        while events != 0 {
            let count = &mut self.0[events.trailing_zeros() as usize];
            *count = count.wrapping_add(times);
            events &= events - 1;
        }
    }

    /// Adds so many `times` these counts of the first four events, which an instruction has in every run.
    #[inline(always)]
    pub(crate) fn add_first(&mut self, counts: [u16; 4], times: u64) {
        for (sum, count) in self.0.iter_mut().zip(counts) {
            *sum = sum.wrapping_add(times.wrapping_mul(count.into()));
        }
    }

    /// Whether every count is 0.
    #[inline]
    pub fn is_zero(&self) -> bool {
        self.0.iter().fold(0, BitOr::bitor) == 0u64
    }
}

impl Index<Event> for EventCounts {
    type Output = u64;

    #[inline]
    fn index(&self, event: Event) -> &u64 {
        &self.0[event as usize]
    }
}

impl IndexMut<Event> for EventCounts {
    #[inline]
    fn index_mut(&mut self, event: Event) -> &mut u64 {
        &mut self.0[event as usize]
    }
}

impl AddAssign<&Self> for EventCounts {
    #[inline(always)]
    fn add_assign(&mut self, more: &Self) {
        self.0.iter_mut().zip(&more.0).for_each(|(count, more)| *count = count.wrapping_add(*more));
    }
}

impl SubAssign<&Self> for EventCounts {
    #[inline(always)]
    fn sub_assign(&mut self, less: &Self) {
        self.0.iter_mut().zip(&less.0).for_each(|(count, less)| *count = count.wrapping_sub(*less));
    }
}
