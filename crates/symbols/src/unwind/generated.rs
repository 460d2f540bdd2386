//! Lets a language runtime unwind the frames of the code that it has generated.

use super::registers::Registers;
use super::rule::follows_call;
use super::stack::StackMemory;
use super::{Code, Ending};
use whycpu_address::RunAddress;

/// Steps out of a frame in generated code. Where it gives `None`, the frame pointer is followed.
pub type UnwindGenerated<'a> = &'a mut dyn FnMut(&GeneratedFrame) -> Option<GeneratedStep>;

/// A frame in generated code, in the middle of a walk.
pub struct GeneratedFrame<'a> {
    /// Its registers, as far as they are known.
    pub registers: &'a Registers,
    /// Whether it stands at a return address. Otherwise it was interrupted, at any instruction.
    pub is_caller: bool,
    /// Whether it lies in an image that has no unwind table for it. Otherwise it lies in no image.
    pub is_embedded: bool,
    pub(super) stack: &'a StackMemory<'a>,
    pub(super) code_at: &'a dyn Fn(RunAddress) -> Code<'a>,
}

impl GeneratedFrame<'_> {
    /// The word that the stack held at `address` when it was copied.
    ///
    /// # Errors
    /// The copy does not reach there. The error says how the walk ends if it needs that word.
    pub fn word(&self, address: u64) -> Result<u64, Ending> {
        self.stack.read(address)
    }

    /// Whether `address` lies in an image, just after a call.
    pub fn follows_native_call(&self, address: RunAddress) -> bool {
        matches!(self.code_at(address), Code::Image(image, linked) if follows_call(image, linked))
    }

    /// What lies at `address`.
    pub fn code_at(&self, address: RunAddress) -> Code<'_> {
        (self.code_at)(address)
    }
}

/// What a runtime has found out about a [`GeneratedFrame`].
pub struct GeneratedStep {
    /// What the frame runs.
    pub role: FrameRole,
    /// The registers of its caller, or why there are none.
    pub caller: Result<Registers, Ending>,
}

/// What a frame runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FrameRole {
    /// The machine code at its address.
    #[default]
    Native,
    /// A function of a script. Only its runtime knows what the two numbers mean.
    Script {
        /// Identifies the function.
        function: u64,
        /// Identifies the place in it.
        position: u64,
    },
    /// A runtime's way from one function to the next, which counts for the caller.
    Transition,
}
