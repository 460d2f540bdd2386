//! Where the shared routines lie. The folder `routines` emits them.

use super::code::CacheOffset;
use super::instrumentation::Instrumentation;
use super::scripts::InterpreterLayout;
use std::ops::Range;

/// Where the routines lie that all fragments share.
#[derive(Clone, Debug, Default)]
pub struct SharedRoutines {
    /// What they and the fragments measure.
    pub instrumentation: Instrumentation,
    /// Leaves the cache for the reason in `EXIT_CODE`, and goes on at `RESUME`.
    pub(crate) exit: CacheOffset,
    /// Takes the exit whose number is in `TAG`. All registers must be the program's.
    pub(crate) numbered_exit: CacheOffset,
    /// Restores `rax` and `rcx`, and goes on into `numbered_exit`.
    pub(crate) numbered_exit_after_spill: CacheOffset,
    /// The part of `exit` in which all of the thread's registers are saved in its area.
    pub waiting: Range<CacheOffset>,
    /// The code by which a thread detaches itself. It runs only once whycpu is dead.
    pub(crate) detach: Range<CacheOffset>,
    /// Moves `LOG` from the end of a chunk, which `rax` holds, to a free chunk, then jumps to `rcx`.
    pub(crate) next_chunk: CacheOffset,
    /// Returns to the address in `rax`, which is spilled and was read from the top of the stack.
    pub(crate) ret: CacheOffset,
    /// Stands in for `ret` in code that may have switched stacks.
    pub(crate) ret_after_switch: CacheOffset,
    /// Stands in for `ret` in a leaf fragment.
    pub(crate) ret_from_leaf: CacheOffset,
    /// Finds or makes the node for a call by `BRANCH` to the site in `SEARCH_KEY`, then jumps to `rax`.
    pub(crate) find_callee: CacheOffset,
    /// Finds or makes the node for such a tail jump, then jumps to `rax`.
    pub(crate) find_tail_callee: CacheOffset,
    /// Logs the shadow frames that the log has not told of yet, then jumps to `rcx`. Overwrites `rax`.
    pub(crate) log_frames: CacheOffset,
    /// Logs the string at `rcx`, then jumps to `rax`.
    pub(crate) log_text: CacheOffset,
    /// The part of that which reads the string. It faults only if another thread has just taken the memory away.
    pub text_copy: Range<CacheOffset>,
    /// Makes the system call of the exit in `TAG`, then jumps to `AFTER_SYSCALL`. `rcx` must be spilled.
    pub(crate) system_call: CacheOffset,
    /// The `syscall` instruction in that routine, at which `rbx` points to the thread area.
    pub kernel_entry: CacheOffset,
    /// The `syscall` instruction for `rt_sigreturn`, at which the signal frame leads back into the cache.
    pub sigreturn_entry: CacheOffset,
    /// Where the routines end. From `sigreturn_entry` to here is the way on from a signal handler.
    pub end: CacheOffset,
    pub(crate) hook_entries: [u8; SyscallHook::KINDS],
    /// Present once the translator has been told of an interpreter.
    pub(crate) script: Option<ScriptRoutines>,
}

/// Where the routines lie that follow an interpreter's frames.
#[derive(Clone, Copy, Debug)]
pub struct ScriptRoutines {
    pub(crate) layout: InterpreterLayout,
    /// Counts the frame with which the evaluator is entered, then jumps to `rax`.
    pub(crate) enter: CacheOffset,
    /// Follows the calls or returns that have led to the current frame, then jumps to `rax`.
    pub(crate) switch: CacheOffset,
    /// Stands in for `ret` in the evaluator.
    pub(crate) ret: CacheOffset,
}

impl SharedRoutines {
    /// The byte that stands for `hook` in the hook table.
    pub fn hook_entry(&self, hook: SyscallHook) -> u8 {
        self.hook_entries[hook as usize]
    }
}

/// When a system call makes the thread leave the cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SyscallHook {
    /// Before the call, which is then made from its original place. So a child is always born native.
    Before,
    /// After the call.
    After,
    /// After the call, if its second argument asks for access to write.
    IfSecondOpensToWrite,
    /// After the call, if its third argument asks for access to write.
    IfThirdOpensToWrite,
    /// After the call, if its result is not its third argument: a signal that another thread took may have cut
    /// it short.
    IfShort,
    /// After the call, if it has slept. This is for calls whose result does not tell whether they were cut short.
    IfSlow,
    /// After the call, if it has slept and its third argument has `MSG_WAITALL`.
    IfThirdWaitsForAll,
    /// After the call, if it has slept and its fourth argument has `MSG_WAITALL`.
    IfFourthWaitsForAll,
    /// After `rt_sigreturn`, which would otherwise go on in the program's own code.
    Sigreturn,
}

impl SyscallHook {
    const KINDS: usize = Self::Sigreturn as usize + 1;
}
