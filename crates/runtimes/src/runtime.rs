//! What every runtime is given, and what it answers.

use std::sync::Arc;
use whycpu_address::RunAddress;
use whycpu_os::process::{Mapping, ReadMemory};
use whycpu_symbols::{FrameRole, GeneratedFrame, GeneratedStep, Preserved, UnwoundFrame};

/// The reader of one language runtime in one process.
///
/// The process keeps running. A sample brings its registers and stack, but the heap is read later and may have
/// changed, so an implementation verifies what it reads, and leaves out what it cannot verify.
pub trait Runtime {
    /// Drops what has been cached of the target's memory. It is called before each batch of samples.
    fn refresh(&mut self);

    /// Steps out of a `frame` of the thread `tid` that lies in generated code. The role that it gives the frame comes
    /// back to [`Self::mix_frames`]. Where it gives `None`, the frame pointer is followed.
    fn unwind(&mut self, _tid: u32, _frame: &GeneratedFrame) -> Option<GeneratedStep> {
        None
    }

    /// Does [`Self::unwind`] for a `frame` that lies in a file and has no unwind table, as code has that the runtime
    /// generated when it was built.
    fn unwind_embedded(&mut self, _frame: &GeneratedFrame) -> Option<GeneratedStep> {
        None
    }

    /// Fills the empty `frames` with those of `stack`, innermost first, with the script's functions in place of the
    /// runtime's own.
    fn mix_frames(&mut self, stack: &NativeStack, frames: &mut Vec<MixedFrame>);

    /// Whether a native function of this name only repeats a script's frame, and so is left out as a caller.
    fn is_trampoline(&self, _name: &str) -> bool {
        false
    }

    /// The name that the script has given to the thread `tid`.
    fn thread_name(&mut self, _tid: u32) -> Option<String> {
        None
    }

    /// The state of the lock that a thread needs to run the script. `None` if there is none, or it cannot be read.
    fn global_lock(&mut self) -> Option<GlobalLock> {
        None
    }

    /// The lock of the script that the thread `tid` waits for, if it is one. It is blocked on the word at `futex`,
    /// and `stack` is a copy of its stack.
    fn awaited_lock(&mut self, _tid: u32, _futex: u64, _stack: &[u8]) -> Option<ScriptLock> {
        None
    }
}

/// A lock that a script has made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ScriptLock {
    /// Where it lies, which tells it from others.
    pub address: u64,
    /// The thread that holds it, if it records that.
    pub holder: Option<u32>,
    /// Whether the wait will give up by itself. `None` if the system call tells that.
    pub has_timeout: Option<bool>,
}

/// The process that a runtime lives in.
pub trait Target: ReadMemory {
    /// The ids that its threads have in samples. `None` once it has gone.
    fn thread_ids(&self) -> Option<Vec<u32>>;

    /// Whether its threads know themselves by other ids than those, as they do in a container.
    fn has_own_thread_ids(&self) -> bool;

    /// The id that the thread `tid` knows itself by.
    fn own_thread_id(&self, tid: u32) -> Option<u32>;

    /// Its mappings, sorted by address, or none if they cannot be listed.
    fn mappings(&self) -> Vec<Mapping> {
        Vec::new()
    }
}

/// The version or build of a runtime cannot be read. The text says which can.
#[derive(Debug, thiserror::Error)]
#[error("whycpu reads only {0}")]
pub struct Unsupported(pub(crate) &'static str);

/// One thread's native stack at the instant of a sample.
pub struct NativeStack<'a> {
    /// The thread.
    pub tid: u32,
    /// Its frames, innermost first.
    pub frames: &'a [UnwoundFrame],
    /// The callee-saved registers of each frame, as far as they are known.
    pub registers: &'a [Preserved],
    /// A copy of the stack, from the innermost frame's stack pointer up.
    pub bytes: &'a [u8],
    /// Whether the last frame is the thread's root.
    pub is_complete: bool,
}

impl NativeStack<'_> {
    /// The callee-saved registers of the frame at `index`, or none.
    pub(crate) fn registers_of(&self, index: usize) -> &[u64] {
        self.registers.get(index).map_or(&[], |values| values)
    }

    /// Fills `mixed` by the roles of the frames. `add` is given the address, function and position of each frame of a
    /// script, and adds its functions. A frame for which it cannot stays native.
    pub(crate) fn replace_scripts(
        &self,
        mixed: &mut Vec<MixedFrame>,
        mut add: impl FnMut(RunAddress, u64, u64, &mut Vec<MixedFrame>) -> Option<()>,
    ) {
        for (index, frame) in self.frames.iter().enumerate() {
            let is_added = match frame.role {
                FrameRole::Script { function, position } => {
                    add(frame.address, function, position, mixed).is_some()
                }
                FrameRole::Transition => index + 1 < self.frames.len(),
                FrameRole::Native => false,
            };
            if !is_added {
                mixed.push(MixedFrame::Native(index));
            }
        }
    }

    /// The part of the copy that the frame at `index` occupies.
    pub(crate) fn bytes_of(&self, index: usize) -> Option<&[u8]> {
        let offset =
            |index: usize| Some(self.frames.get(index)?.stack_pointer - self.frames[0].stack_pointer);
        self.bytes.get(offset(index)? as usize..offset(index + 1)? as usize)
    }
}

/// One frame of a stack that mixes native code with a script's.
#[derive(Clone, Debug)]
pub enum MixedFrame {
    /// The frame at this index in [`NativeStack::frames`].
    Native(usize),
    /// A function of the script.
    Script {
        /// The function.
        function: Arc<ScriptFunction>,
        /// The line that it is running. In a caller, that is the line of the call.
        line: Option<u32>,
    },
    /// The runtime's garbage collector, in place of its native frames.
    Collector,
}

/// A function in the runtime's language.
#[derive(Debug)]
pub struct ScriptFunction {
    /// Its name, with its class where the runtime tells.
    pub name: String,
    /// Its source file, as the program named it.
    pub file: String,
}

/// The state of a global interpreter lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GlobalLock {
    /// No thread holds it.
    Free,
    /// The thread with this id holds it.
    HeldBy(u32),
}
