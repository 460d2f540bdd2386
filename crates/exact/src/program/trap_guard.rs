//! The state of the `SIGTRAP` handler that the tracer keeps in a process while it single-steps it.

#[cfg(target_arch = "x86_64")]
use whycpu_linux::ptrace::TrapHandler;

/// The handler, and the threads for whose sake it is taken out for now.
#[derive(Default)]
pub struct TrapGuard {
    #[cfg(target_arch = "x86_64")]
    pub handler: Option<TrapHandler>,
    /// The threads that need the program's own action just now.
    pub holders: Vec<u32>,
    pub has_failed: bool,
}

impl TrapGuard {
    /// Thread `tid` has done what it needed the program's own action for.
    pub fn release(&mut self, tid: u32) {
        self.holders.retain(|&holder| holder != tid);
    }
}
