//! Emits the routines that all fragments share; [`SharedRoutines`] says what each expects. They are entered by
//! jumps, and but for `detach` and the evaluator's entry none changes the flags or uses the program's stack.

mod detach;
mod exit;
mod find_child;
mod log_frames;
mod next_chunk;
mod returns;
mod scripts;
mod system_call;
mod values;

use crate::layout::{Instrumentation, ROUTINES, SharedRoutines};
use crate::x86::{Assembler, x86};

impl SharedRoutines {
    /// Emits them into `code`, which must be at [`ROUTINES`].
    pub(crate) fn emit(code: &mut Assembler, instrumentation: Instrumentation, has_rdtscp: bool) -> Self {
        debug_assert_eq!(code.here(), ROUTINES);
        let mut routines = Self { instrumentation, ..Self::default() };
        // Every chain of the lookup table ends here, and falls through into the exit routine.
        code.put(x86!("mov dword ptr [r11 + {EXIT_CODE}], {EXIT_LOOKUP_MISS}"));
        routines.emit_exit(code, has_rdtscp);
        routines.emit_numbered_exit(code);
        routines.emit_next_chunk(code);
        if instrumentation.logs_values {
            routines.emit_log_text(code);
        }
        if instrumentation.logs_calls() {
            routines.emit_logged_return(code);
        } else {
            routines.emit_find_child(code);
            routines.emit_return(code);
            routines.emit_log_frames(code);
        }
        routines.emit_system_call(code);
        routines.end = code.here();
        routines
    }
}
