//! The ways in which control leaves a fragment, and the reasons for which it leaves the cache.

use super::fragment::FragmentId;
use crate::decode::{EmulationId, FunctionKey};
use crate::layout::{RESTORE_RAX, RESTORE_RCX, RESTORE_RETURN_ADDRESS};
use whycpu_address::RunAddress;

/// The code cache's own number for a target of direct branches: an address and a [`TransferKind`].
pub type LinkId = u32;

/// How control comes to an address from another fragment. Each kind needs an entry stub of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TransferKind {
    /// By a call.
    Call,
    /// By a return that the thread's own record of its calls did not predict.
    Return,
    /// By a jump, or by falling through.
    Jump {
        /// The function that jumps. It is left out where the target is known to be another's, so that all tail
        /// calls to a function share an entry stub.
        from: Option<FunctionKey>,
    },
    /// By an indirect jump from code that may have switched or unwound the stack, as `longjmp` does.
    NonLocalJump {
        /// The function that jumps.
        from: FunctionKey,
        /// Whether it may be a return within unnamed code, as from the JVM's interpreter to a compiled method.
        may_return: bool,
    },
}

/// Why a thread has left the cache, and waits for the service.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum ExitReason<A> {
    /// It has taken a direct branch that is not linked yet.
    Unlinked(LinkId),
    /// An indirect branch with this tag has found no entry stub for the address in `TARGET`.
    LookupMiss { tag: u32 },
    /// The original of this block has changed.
    CodeChanged { fragment: FragmentId, block: u16 },
    /// The instruction at `address`, of `length` bytes, is for the translator's caller to carry out.
    Emulate { address: RunAddress, length: u8, emulation: EmulationId },
    /// The instruction at this address has to be single-stepped.
    SingleStep(RunAddress),
    /// It has jumped to `address`, perhaps with another stack.
    NonLocalJump { address: RunAddress, arrival: A },
    /// It returns to the address in `TARGET`, which its innermost shadow frame did not expect.
    UnexpectedReturn,
    /// It returns to the address in `TARGET`, on another stack than that of its innermost shadow frame.
    StackSwitch,
    /// It is about to make the hooked system call at this address.
    BeforeSystemCall(RunAddress),
    /// It has made the system call at this address, which was hooked or interrupted.
    AfterSystemCall(RunAddress),
    /// It has made the `rt_sigreturn` at this address, and goes on at the address in `TARGET`.
    AfterSignalHandler(RunAddress),
    /// On its way to this address in an evaluator, it has met a function or a frame that it does not know.
    Script(RunAddress),
    /// Its log has no free chunk.
    LogFull,
    /// Its shadow stack is full, or its tree has used up a block of nodes.
    TreeFull,
}

impl<A> ExitReason<A> {
    /// A few words for people to read.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Unlinked(_) => "unlinked branch",
            Self::LookupMiss { .. } => "lookup miss",
            Self::CodeChanged { .. } => "code changed",
            Self::Emulate { .. } => "emulate",
            Self::SingleStep(_) => "single step",
            Self::NonLocalJump { .. } => "non-local jump",
            Self::UnexpectedReturn => "unexpected return",
            Self::StackSwitch => "stack switch",
            Self::BeforeSystemCall(_) => "before system call",
            Self::AfterSystemCall(_) => "after system call",
            Self::AfterSignalHandler(_) => "after signal handler",
            Self::Script(_) => "script",
            Self::LogFull => "log full",
            Self::TreeFull => "tree full",
        }
    }
}

/// Where a thread that takes an exit goes on natively if whycpu is dead, and what it has to restore for that.
#[derive(Clone, Copy)]
pub struct DetachRecord {
    address: RunAddress,
    restores: u8,
}

impl DetachRecord {
    /// For a thread whose registers are all the program's.
    #[inline]
    pub fn at(address: RunAddress) -> Self {
        Self { address, restores: 0 }
    }

    /// With `rax` spilled.
    pub fn with_rax(self) -> Self {
        Self { restores: self.restores | RESTORE_RAX, ..self }
    }

    /// With `rcx` spilled.
    pub fn with_rcx(self) -> Self {
        Self { restores: self.restores | RESTORE_RCX, ..self }
    }

    /// Just after a call: `rax` is spilled and holds the return address, and the stack holds the continuation.
    pub fn in_call(self) -> Self {
        Self { restores: self.restores | RESTORE_RAX | RESTORE_RETURN_ADDRESS, ..self }
    }

    /// Its entry in a detach table.
    #[inline]
    pub fn word(self) -> u64 {
        self.address.0 << 8 | u64::from(self.restores)
    }
}
