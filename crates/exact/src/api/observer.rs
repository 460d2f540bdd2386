//! Seeing a run as it happens: every instruction in order, and the events around them.

use whycpu_linux::process::{Mapping, Memory};

/// Is told of a run by whichever of whycpu's threads learns of each thing.
pub trait Observer: Send + Sync + std::fmt::Debug {
    /// Whether [`Self::path`] will give anything. That makes the run several times slower.
    fn wants_paths(&self) -> bool;

    /// What is to follow thread `tid` while it is in the address space with the number `space`.
    fn path(&self, space: u32, tid: u32) -> Option<Box<dyn Path>>;

    /// Something other than an instruction has happened.
    fn notice(&self, happening: Happening);
}

/// What an [`Observer`] is told.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum Happening<'a> {
    /// A thread is followed from now on.
    ThreadStarted { pid: u32, tid: u32 },
    /// It no longer is.
    ThreadEnded { tid: u32 },
    /// A marker has switched a thread's counting.
    Switched { tid: u32, on: bool },
    /// Code in this mapping is about to run for the first time.
    Mapped { space: u32, pid: u32, mapping: &'a Mapping, is_elf_file: bool },
    /// The last thread of an address space is leaving it. Its memory may still be readable.
    SpaceEnding { space: u32, memory: &'a Memory },
}

/// Follows the counted instructions of one thread.
pub trait Path: Send {
    /// These instructions ran.
    fn run(&mut self, stretch: Stretch);

    /// The thread has got to `address`, and what it runs next need not start there.
    fn stop(&mut self, address: u64);

    /// The time is now this many nanoseconds. Only a trace tells it.
    fn time(&mut self, _ns: u64) {}
}

/// Instructions that lie next to each other, and ran one after the other.
#[derive(Clone, Copy, Debug)]
pub struct Stretch<'a> {
    /// The run-time address of the first.
    pub address: u64,
    /// That address less the link-time one.
    pub bias: u64,
    /// The length of each.
    pub lengths: &'a [u8],
    /// What the last one does.
    pub transfer: Transfer,
}

/// How an instruction picks the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transfer {
    /// Its bytes tell: it is no branch, or a direct jump.
    Fixed,
    /// By a condition.
    Conditional,
    /// It calls an address in its bytes.
    Call,
    /// It calls an address in a register or in memory.
    IndirectCall,
    /// It jumps to such an address.
    IndirectJump,
    /// It returns.
    Return,
    /// It enters the kernel.
    Kernel,
}
