//! Hands what is known of a thread's state in an interpreter between the accounting and the thread's area.

use super::area::ThreadArea;
use crate::accounting::calls::{CallTracker, ScriptState};
use std::sync::atomic::Ordering::Relaxed;
use whycpu_translator::layout::{SCRIPT_STATE, SCRIPT_STATE_IS_LOST, SCRIPT_STATE_SLOT};

/// Which of the two has the state just now.
#[derive(Default)]
pub struct SharedScriptState {
    is_in_area: bool,
}

impl SharedScriptState {
    /// For a thread that stands still.
    pub fn read(&mut self, area: &ThreadArea, calls: &mut CallTracker) {
        if std::mem::take(&mut self.is_in_area) {
            let (address, slot) = (area.get(SCRIPT_STATE), area.half(SCRIPT_STATE_SLOT).load(Relaxed));
            calls.script_state = ScriptState { address, slot, ..calls.script_state };
        }
    }

    /// For a thread that is about to go on.
    pub fn write(&mut self, area: &ThreadArea, calls: &CallTracker) {
        let ScriptState { address, slot, is_lost } = calls.script_state;
        area.set(SCRIPT_STATE, address);
        area.half(SCRIPT_STATE_SLOT).store(slot, Relaxed);
        area.half(SCRIPT_STATE_IS_LOST).store(is_lost.into(), Relaxed);
        self.is_in_area = true;
    }
}
