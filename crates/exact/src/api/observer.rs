//! Seeing a run as it happens: every instruction in order, and the events around them.

use whycpu_address::{LoadBias, RunAddress};
use whycpu_linux::process::{Mapping, Memory};

/// Receives a run's events as they happen. Any of whycpu's threads may call it.
pub trait Observer: Send + Sync + std::fmt::Debug {
    /// Whether [`Self::path`] will give anything. That makes the run several times slower.
    fn wants_paths(&self) -> bool;

    /// The receiver of the instructions that thread `tid` runs in the address space with the number `space`.
    fn path(&self, space: u32, tid: u32) -> Option<Box<dyn PathObserver>>;

    /// Something other than an instruction has happened.
    fn notice(&self, event: RunEvent);
}

/// What an [`Observer`] is told.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum RunEvent<'a> {
    /// A thread is followed from now on.
    ThreadStarted { pid: u32, tid: u32 },
    /// A thread has ended, or has been let go.
    ThreadEnded { tid: u32 },
    /// Under Valgrind's options, a process has started a program that is counted.
    Executed { pid: u32, parent: u32, command: &'a [String] },
    /// Under Valgrind's options, a process has forked.
    Forked { pid: u32, parent: u32 },
    /// A process has printed to Valgrind's log.
    Printed { pid: u32, text: &'a str },
    /// A process has made a client request that Valgrind would carry out, and whycpu cannot.
    Unanswered { pid: u32, request: &'static str },
    /// A marker has switched a thread's counting.
    Switched { tid: u32, on: bool },
    /// Code in this mapping is about to run for the first time.
    Mapped { space: u32, pid: u32, mapping: &'a Mapping, is_elf_file: bool },
    /// The last thread of an address space is leaving it. Its memory may still be readable.
    SpaceEnding { space: u32, memory: &'a Memory },
}

/// Follows the counted instructions of one thread.
pub trait PathObserver: Send {
    /// These instructions ran.
    fn run(&mut self, run: InstructionRun);

    /// The thread has stopped at `address`. A signal handler may run next, so it need not go on there.
    fn stop(&mut self, address: RunAddress);

    /// The time is now this many nanoseconds. Only a trace tells it.
    fn time(&mut self, _ns: u64) {}
}

/// Instructions that lie next to each other, and ran one after the other.
#[derive(Clone, Copy, Debug)]
pub struct InstructionRun<'a> {
    /// The run-time address of the first.
    pub address: RunAddress,
    /// The load bias of their module.
    pub bias: LoadBias,
    /// The length of each.
    pub lengths: &'a [u8],
    /// What the last one does.
    pub transfer: Transfer,
}

/// How an instruction picks the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transfer {
    /// It is no branch, or a direct jump.
    Fixed,
    /// It is a conditional branch.
    Conditional,
    /// It is a direct call.
    Call,
    /// It calls an address in a register or in memory.
    IndirectCall,
    /// It jumps to an address in a register or in memory.
    IndirectJump,
    /// It returns.
    Return,
    /// It enters the kernel.
    Kernel,
}
