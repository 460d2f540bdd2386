//! Follows an interpreter's frames for a thread that stands still. Translated code does the usual cases by itself.

use super::Program;
use crate::accounting::calls::{LinkCache, ScriptState};
use crate::code::OpenCall;
use crate::instruction;
use whycpu_linux::ptrace::Registers;

impl Program {
    /// Counts the frame with which a thread has just entered the evaluator.
    pub(super) fn enter_evaluator(&mut self, tid: u32, registers: &Registers) {
        let [address, frame] = [0, 1].map(|index| instruction::argument(registers, index));
        self.code.interpreter.iter_mut().for_each(|interpreter| _ = interpreter.reader.refresh());
        let Some(calls) = self.profilers.get_mut(&tid).map(|profiler| &mut profiler.calls) else { return };
        if calls.script_state.address != address {
            calls.script_state = ScriptState { address, slot: calls.now().slot(), ..calls.script_state };
        }
        if let Some(function) = self.code.script_call(frame) {
            calls.call_script(frame as u32, function, &mut LinkCache::default());
        }
    }

    /// For a thread that has just returned from the evaluator's call at `slot`.
    pub(super) fn leave_evaluator(&mut self, tid: u32, slot: u32) {
        let state = self.profilers.get_mut(&tid).map(|profiler| &mut profiler.calls.script_state);
        state.filter(|state| state.slot == slot).into_iter().for_each(|state| state.address = 0);
    }

    /// Follows the calls and returns that have led to the current frame of a thread in the evaluator.
    pub fn follow_script(&mut self, tid: u32) {
        let (Some(interpreter), Some(profiler)) = (&mut self.code.interpreter, self.profilers.get_mut(&tid))
        else {
            return;
        };
        let (reader, calls) = (interpreter.reader.refresh(), &mut profiler.calls);
        let ScriptState { address, is_lost, .. } = calls.script_state;
        if address != 0 {
            let Some(frame) = reader.current_frame(address) else { return };
            if calls.return_to_script(frame as u32) {
                return;
            }
            // A frame that is no function's may lie between a call's own and its caller's.
            let mut callers =
                std::iter::successors(reader.caller(frame), |&caller| reader.caller(caller)).take(2);
            if callers.any(|caller| calls.return_to_script(caller as u32)) {
                if let Some(function) = self.code.script_call(frame) {
                    calls.call_script(frame as u32, function, &mut LinkCache::default());
                }
                return;
            }
        } else if is_lost {
            return;
        }
        let state =
            self.read_script_frames(tid).unwrap_or(ScriptState { is_lost: true, ..ScriptState::default() });
        self.profilers.get_mut(&tid).into_iter().for_each(|profiler| profiler.calls.script_state = state);
    }

    /// Puts the interpreter's frames among the thread's open calls, in place of those that it has. None counts as a call.
    /// Gives the thread's state if it has found any.
    pub(super) fn read_script_frames(&mut self, tid: u32) -> Option<ScriptState> {
        let (evaluator, calls) = (self.code.evaluator()?, &mut self.profilers.get_mut(&tid)?.calls);
        let reader = self.code.interpreter.as_mut()?.reader.refresh();
        let address =
            Some(calls.script_state.address).filter(|&it| it != 0).or_else(|| reader.state_of(tid))?;
        let (mut activations, mut outermost, mut frames) = (reader.activations(address), None, Vec::new());
        // Either stack may be cut, as a greenlet's is, so they are matched from the inside.
        for call in calls.frames().into_iter().rev().filter(|call| call.script_frame.is_none()) {
            for frame in activations.pop_if(|_| call.arrival.routine == evaluator).into_iter().flatten().rev()
            {
                let arrival = self.code.script_call(frame);
                frames.extend(arrival.map(|arrival| OpenCall {
                    arrival,
                    script_frame: Some(frame as u32),
                    ..call
                }));
                outermost = Some(call.slot);
            }
            frames.push(call);
        }
        let slot = outermost?;
        frames.reverse();
        calls.replace_stack(&frames);
        Some(ScriptState { address, slot, is_lost: false })
    }
}
