//! Follows the frames of an interpreter, which lie above the native frame of its evaluator and share that one's slot.
//!
//! Such a frame is known by the low half of its address in the interpreter. Its *level* is its place among those of
//! one call of the evaluator, from 1 on.

use super::chains::ChainId;
use super::{CallTracker, Cursor, LinkCache};
use crate::code::Arrival;

/// What is kept of an open call of an interpreted function.
#[derive(Clone, Copy)]
pub(super) struct ScriptCall {
    pub caller: Cursor,
    pub frame: u32,
}

/// Where the interpreter keeps a thread's current frame.
#[derive(Clone, Copy, Debug, Default)]
pub struct ScriptState {
    /// The address of the thread's state. It is 0 until the frames have been read, or the evaluator is entered.
    pub address: u64,
    /// The slot of the evaluator's call after which that may be freed.
    pub slot: u32,
    /// Whether the frames could not be read.
    pub is_lost: bool,
}

impl CallTracker {
    /// Follows the call of a `function` that runs in `frame`.
    pub fn call_script(&mut self, frame: u32, function: Arrival, cache: &mut LinkCache) {
        self.open_script(frame);
        self.enter(function, u64::from(function.counted), cache);
        self.record_position();
    }

    /// Opens the interpreter's `frame`, and saves the cursor for its return.
    pub fn open_script(&mut self, frame: u32) {
        let callee = Cursor { level: self.now.level.saturating_add(1), chain: ChainId::EMPTY, ..self.now };
        if self.recorder.is_none() {
            self.push_frame(callee.frame_key());
        }
        let calls = self.scripts.entry(callee.slot).or_default();
        calls.truncate(self.now.level as usize);
        calls.push(ScriptCall { caller: self.now, frame });
        self.now = callee;
    }

    /// Follows the returns that make `frame` the innermost. False if the running evaluator has no such frame.
    pub fn return_to_script(&mut self, frame: u32) -> bool {
        let open = self.scripts.get(&self.now.slot).and_then(|calls| calls.get(..self.now.level as usize));
        let Some(index) = open.and_then(|open| open.iter().rposition(|call| call.frame == frame)) else {
            return false;
        };
        if let Some(callee) = open.and_then(|open| open.get(index + 1)) {
            self.now = callee.caller;
            self.record_position();
        }
        true
    }

    /// Follows a logged change to `frame`, whose caller is `previous`. It has a `function` unless it is none's.
    pub fn switch_script(
        &mut self,
        frame: u32,
        previous: u32,
        function: Option<Arrival>,
        cache: &mut LinkCache,
    ) {
        // Most changes are calls, which this tells without a search.
        let is_call = self.script_frame(self.now) == Some(previous);
        if is_call || !self.return_to_script(frame) {
            self.return_to_script(previous);
            function.into_iter().for_each(|function| self.call_script(frame, function, cache));
        }
    }

    /// The interpreter's frame that `cursor` is in, if it is in one.
    pub fn script_frame(&self, cursor: Cursor) -> Option<u32> {
        self.script_call(cursor).map(|call| call.frame)
    }

    pub(super) fn script_call(&self, cursor: Cursor) -> Option<ScriptCall> {
        let index = cursor.level.checked_sub(1)?;
        self.scripts.get(&cursor.slot)?.get(index as usize).copied()
    }
}
