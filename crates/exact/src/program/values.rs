//! Records the values of calls and system calls, for a thread that stands still.

use super::Program;
use crate::code::{Arrival, Role, TEXT_BYTES};
use crate::instruction;
use whycpu_linux::process::read_stack;
use whycpu_linux::ptrace::{Registers, SystemCall};

impl Program {
    /// Reads the arguments of a thread that is about to follow `arrival`, if they are recorded. Translated code logs
    /// them by itself.
    pub(super) fn read_arguments(&mut self, tid: u32, arrival: Arrival, registers: &Registers) {
        let recorder = self.profilers.get_mut(&tid).and_then(|profiler| profiler.calls.recorder.as_mut());
        let Some(recorder) = recorder.filter(|_| arrival.role == Role::Entry) else { return };
        let Some(function) = self.code.registry.routines().recorded(arrival.routine) else { return };
        recorder.values.clear();
        for (&(place, is_text), index) in function.logged.iter().zip(0..) {
            let Some(word) = instruction::word_at(place, tid, registers, &self.code.memory) else { return };
            recorder.values.word(index, word);
            if is_text {
                recorder.values.text(read_stack(tid, word, &mut [0; TEXT_BYTES]));
            }
        }
    }

    /// Adds the arguments and the `result` to the system `call` that has just been counted, if they are recorded.
    pub fn describe_system_call(&mut self, tid: u32, call: &SystemCall, result: i64) {
        if !self.run.options.describes_system_calls() {
            return;
        }
        let calls = self.profilers.get_mut(&tid).map(|profiler| &mut profiler.calls);
        if let Some(recorder) =
            calls.filter(|calls| calls.is_counting()).and_then(|calls| calls.recorder.as_mut())
        {
            let (arguments, result) = self.descriptors.describe(&self.code.process, tid, call, result);
            recorder.describe_system_call(arguments, result);
        }
        self.descriptors.follow(call);
    }
}
