//! Walks a copied stack, with or without frame pointers.

mod epilogue;
mod registers;
mod rule;
mod step;

pub use registers::Registers;

use crate::Image;
use registers::ABI;
use rule::{Rule, follows_call};
use rustc_hash::FxHashMap;
use step::{Stack, Step};

const MAX_FRAMES: usize = 1 << 16;
/// The cache starts afresh at this size, so that memory stays flat in a long run.
const MAX_RULES: usize = 100_000;

/// What lies at a run-time address.
#[derive(Clone, Copy, Debug)]
pub enum Code<'a> {
    /// Code of an image, with its link-time address.
    Image(&'a Image, u64),
    /// Executable memory that is no ELF file.
    Generated,
    /// No code.
    Unmapped,
}

/// One frame of a stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame {
    /// A run-time address in the instruction that the frame is executing: for a caller, in its call.
    pub address: u64,
    /// Its stack pointer.
    pub stack_pointer: u64,
}

/// Why a walk stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The last frame began the thread, goroutine or fiber.
    Root,
    /// The next frame lies beyond the copy.
    StackEnded,
    /// Nothing tells where the next frame is.
    Lost,
}

/// Unwinds stacks of this machine's architecture, and remembers how for each address.
pub struct Unwinder {
    /// By image, link-time address, and whether the frame is a caller.
    rules: FxHashMap<(u32, u64, bool), Rule>,
    by_frame_pointer: Step,
    out_of_signal: Step,
}

impl Default for Unwinder {
    fn default() -> Self {
        Self {
            rules: FxHashMap::default(),
            by_frame_pointer: Step::by_frame_pointer(),
            out_of_signal: Step::out_of_signal(),
        }
    }
}

impl Unwinder {
    /// Replaces `frames` with the stack's, innermost first. `stack` was copied from the stack pointer up.
    pub fn unwind<'a>(
        &mut self,
        code_at: impl Fn(u64) -> Code<'a>,
        mut registers: Registers,
        stack: &[u8],
        frames: &mut Vec<Frame>,
    ) -> Ending {
        frames.clear();
        if self.rules.len() > MAX_RULES {
            self.rules.clear();
        }
        let stack = Stack { start: registers.stack_pointer(), bytes: stack };
        let mut is_caller = false;
        while frames.len() < MAX_FRAMES {
            let (next, stack_pointer) = (registers.instruction_pointer(), registers.stack_pointer());
            let address = next.wrapping_sub(is_caller.into());
            let rule = match code_at(address) {
                Code::Image(image, linked) => {
                    let linked = linked.wrapping_add(is_caller.into());
                    let key = (image.serial, linked, is_caller);
                    &*self.rules.entry(key).or_insert_with(|| Rule::at(image, linked, is_caller))
                }
                Code::Unmapped if is_caller => return Ending::Lost,
                _ => &Rule::FramePointer,
            };
            let is_signal = matches!(rule, Rule::Signal);
            let is_planted = is_signal || matches!(rule, Rule::FiberRoot);
            frames.push(Frame { address: if is_planted { next } else { address }, stack_pointer });

            let apply = |step: &Step| step.apply(&registers, &stack, ABI.return_address);
            let is_plausible = |caller: &Registers| match code_at(caller.instruction_pointer()) {
                Code::Image(image, linked) => follows_call(image, linked),
                Code::Generated => true,
                Code::Unmapped => false,
            };
            let caller = match rule {
                Rule::Root | Rule::FiberRoot => Err(Ending::Root),
                Rule::Signal => self.out_of_signal.apply(&registers, &stack, ABI.instruction_pointer),
                Rule::Described(step) => match apply(step) {
                    Ok(caller) if caller.instruction_pointer() == 0 => Err(Ending::Root),
                    caller => caller,
                },
                Rule::Inferred(step) => match apply(step) {
                    Ok(caller) if is_plausible(&caller) => Ok(caller),
                    Err(Ending::StackEnded) => Err(Ending::StackEnded),
                    _ => apply(&self.by_frame_pointer),
                },
                Rule::FramePointer => apply(&self.by_frame_pointer),
            };
            registers = match caller {
                // Only a function that keeps its return address in a register has no frame of its own.
                Ok(caller)
                    if is_signal
                        || caller.stack_pointer() >= stack_pointer.saturating_add(is_caller.into()) =>
                {
                    caller
                }
                Ok(_) => return Ending::Lost,
                Err(ending) => return ending,
            };
            is_caller = !is_signal;
        }
        Ending::Lost
    }
}
