//! What the code cache tells the tracer about a thread that has stopped in translated code.

use whycpu_address::RunAddress;
use whycpu_linux::ptrace::{Cause, SystemCall, Timing};

/// Where in the program's own code a thread stands, once its native state has been recovered.
pub enum Recovered {
    /// Between two instructions.
    Between,
    /// Before an instruction that the tracer has to step over.
    BeforeStep,
    /// In a system call, or just after it.
    AfterCall(EndedCall),
}

/// A system call at whose end a thread has stopped. It is not counted yet, and may be unfinished.
pub struct EndedCall {
    pub address: RunAddress,
    pub call: SystemCall,
    pub cause: Cause,
    pub timing: Timing,
}
