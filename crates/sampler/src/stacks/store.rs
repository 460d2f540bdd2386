//! Keeps the samples of a session, and each distinct chain of callers once.

use super::system_call::SampledCall;
use crate::keys::ThreadKey;
use rustc_hash::FxHashSet;
use std::collections::VecDeque;
use whycpu_profile::{Id, Stack, StackFrame, Stacks, Table};

/// Up to this many rows of callers, those that no sample has any longer are left in place.
const FEW_CALLERS: usize = 20_000;
/// Up to this many rows, every frame of a recursion keeps its position.
const EXACT_CALLERS: usize = 2_000;

/// One sample, with its frames named.
#[derive(Clone, Copy)]
pub struct StoredSample {
    pub time_ns: u64,
    pub thread: ThreadKey,
    /// The innermost frame, and the row of its callers. That frame's position varies most, so it takes no row.
    pub stack: Stack,
    /// How many registers differ from those of the thread's previous sample.
    pub changed_registers: u8,
    /// Whether the stack reaches the thread's root.
    pub is_complete: bool,
    pub is_in_kernel: bool,
    pub call: Option<SampledCall>,
}

/// The samples, in their order of arrival.
#[derive(Default)]
pub struct SampleStore {
    pub samples: VecDeque<StoredSample>,
    callers: Stacks,
    /// How many rows `callers` had after it was last compacted.
    live_callers: usize,
    /// Scratch space for [`Self::simplify_recursion`].
    inner_frames: FxHashSet<StackFrame>,
}

impl SampleStore {
    /// The rows that the stacks of the samples refer to.
    pub fn callers(&self) -> &Table<Stack> {
        &self.callers.rows
    }

    /// The stack of `frames`, innermost first, that are called from `parent`.
    pub fn intern(&mut self, parent: Option<Id<Stack>>, frames: &[StackFrame]) -> Option<Stack> {
        let (&step, callers) = frames.split_first()?;
        Some(Stack { parent: self.callers.extend(parent, callers.iter().rev().copied()), step })
    }

    /// The frames of `stack`, innermost first.
    pub fn frames(&self, stack: Stack) -> Vec<StackFrame> {
        let callers = stack.parent.into_iter().flat_map(|parent| self.callers.rows.steps(parent));
        std::iter::once(stack.step).chain(callers).collect()
    }

    /// Once there are many rows, takes the position from each of `frames` that occurs again further in.
    ///
    /// A function that calls itself from two places would otherwise add rows with nearly every sample. Each call is
    /// still on the stack once, so no cost of a function, an inlined function or a call site changes.
    pub fn simplify_recursion(&mut self, frames: &mut [StackFrame]) {
        if self.callers.rows.len() > EXACT_CALLERS {
            self.inner_frames.clear();
            for frame in frames.iter_mut().filter(|frame| !self.inner_frames.insert(**frame)) {
                (frame.position, frame.location) = (None, None);
            }
        }
    }

    /// Drops the samples before `before_ns`, and from time to time the callers that only those had.
    pub fn forget(&mut self, before_ns: u64) {
        while self.samples.pop_front_if(|sample| sample.time_ns < before_ns).is_some() {}
        if self.callers.rows.len() > FEW_CALLERS.max(2 * self.live_callers) {
            let earlier = std::mem::take(&mut self.callers).rows;
            for StoredSample { stack, .. } in &mut self.samples {
                let callers: Vec<_> =
                    stack.parent.into_iter().flat_map(|parent| earlier.steps(parent)).collect();
                stack.parent = self.callers.extend(None, callers.into_iter().rev());
            }
            self.live_callers = self.callers.rows.len();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use whycpu_profile::Position;

    fn frame(function: u64, line: u64) -> StackFrame {
        StackFrame {
            function: Id::new(function as usize),
            position: Some(Position::on_line(line as u32)),
            location: None,
        }
    }

    fn add(store: &mut SampleStore, time_ns: u64, mut frames: Vec<StackFrame>) {
        store.simplify_recursion(&mut frames);
        let (stack, thread) = (store.intern(None, &frames).unwrap(), ThreadKey(1));
        let sample = StoredSample {
            time_ns,
            thread,
            stack,
            changed_registers: 0,
            is_complete: true,
            is_in_kernel: false,
            call: None,
        };
        store.samples.push_back(sample);
    }

    #[test]
    fn callers_that_only_forgotten_samples_had_are_dropped() {
        let mut store = SampleStore::default();
        let frames = |time| vec![frame(0, 1), frame(1, time), frame(2, 1)];
        for time in 0..5 * FEW_CALLERS as u64 {
            add(&mut store, time, frames(time));
            store.forget(time.saturating_sub(10));
            assert!(store.callers().len() <= FEW_CALLERS);
            let oldest = store.samples[0];
            assert_eq!(store.frames(oldest.stack), frames(oldest.time_ns));
        }
    }

    #[test]
    fn recursion_from_two_lines_stops_adding_rows_and_keeps_each_line() {
        let mut store = SampleStore::default();
        for time in 1..=5000u64 {
            let turns = time.wrapping_mul(0x9e37_79b9_7f4a_7c15);
            let frames: Vec<_> = (0..64).map(|depth| frame(1, turns >> depth & 1)).collect();
            add(&mut store, time, frames.clone());
            let kept = store.frames(store.samples.back().unwrap().stack);
            assert_eq!((kept.len(), kept[0]), (frames.len(), frames[0]));
            assert!(frames.iter().all(|frame| kept.contains(frame)));
        }
        assert!(store.callers().len() < EXACT_CALLERS + 500);
    }
}
