//! Decides how the frame at an address is to be unwound.

use super::epilogue;
use super::go::{self, Switch};
use super::registers::{ABI, IS_AARCH64};
use super::step::{Step, Value};
use crate::elf::CallFrames;
use crate::elf::flow;
use crate::image::Image;
use gimli::{CfaRule, RegisterRule};
use whycpu_address::LinkAddress;

/// `push rbp; jmp rbx; xor rdi, rdi`, with and without `endbr64` before the last.
const BOOST_FIBER_ENDS: [&[u8]; 2] =
    [b"\x55\xff\xe3\x48\x31\xff", b"\x55\xff\xe3\xf3\x0f\x1e\xfa\x48\x31\xff"];

/// How far a program's first instructions may reach when nothing gives their bounds.
const ENTRY_CODE_BYTES: u64 = 128;

pub(super) enum Rule {
    /// The frame has no caller.
    Root,
    /// The frame has no caller and has not begun: `makecontext` wrote its address for a fiber to return to.
    FiberRoot,
    /// The image's tables describe the step to the caller.
    Described(Step),
    /// The frame is Go's `asyncPreempt`, so the next one made no call: a signal interrupted it at any instruction.
    Preempting(Step),
    /// The step was inferred from the instructions. If it leads to no call, the frame pointer is tried.
    Inferred(Step),
    /// Nothing is known but the chain of frame pointers.
    FramePointer,
    /// A Go function that may have moved to another stack, and is left by its frame pointer.
    MovedStack,
    /// Go runs the callee on the thread's own stack. The step applies on the goroutine's.
    GoSwitch { switch: Switch, step: Step, has_frame: bool },
    /// The frame is the return from a signal handler.
    Signal,
}

impl Rule {
    /// The rule for a frame that will go on at `next`. A caller is still inside the instruction before it.
    pub fn at(image: &Image, next: LinkAddress, is_caller: bool) -> Self {
        let address = next - u64::from(is_caller);
        let lies_at = |start: LinkAddress, code: &[u8]| {
            image.bytes_at(start).is_some_and(|bytes| bytes.starts_with(code))
        };
        // While the kernel carries the return out, the thread stands just past it.
        let is_past =
            |code: &[u8]| !is_caller && lies_at(next - code.len() as u64, code) && !image.is_entry(next);
        if ABI.sigreturn.iter().any(|code| lies_at(next, code) || is_past(code)) {
            return Self::Signal;
        }
        if let Some(function) = image.go().and_then(|go| go.function_at(address))
            && let Some(rule) = go::rule(&function, next, address)
        {
            return rule;
        }
        // `makecontext` writes the start of a function as a fiber's last return address.
        if is_caller
            && image.function_at(next).is_some_and(|function| function.start == next)
            && !follows_call(image, next)
        {
            return Self::FiberRoot;
        }
        if starts_greenlet(image, address) {
            return Self::Root;
        }
        // Boost.Context, which PHP's fibers use, has them return to the code between its trampoline and `_exit`.
        if is_caller && BOOST_FIBER_ENDS.iter().any(|code| lies_at(next - 3, code)) {
            return Self::FiberRoot;
        }
        let described = |frames: Option<&CallFrames>| Self::described(frames?, address);
        let rule = described(image.eh_frame()).or_else(|| described(image.debug_frame()));
        let entry = image.entry_point();
        let is_entry_code = match image.function_at(address) {
            Some(function) if function.start == entry => true,
            _ => rule.is_none() && is_caller && address - entry < ENTRY_CODE_BYTES,
        };
        if is_entry_code && entry.0 != 0 {
            return Self::Root;
        }
        rule.or_else(|| if IS_AARCH64 { None } else { epilogue::infer(image, next) })
            .unwrap_or(Self::FramePointer)
    }

    fn described(frames: &CallFrames, address: LinkAddress) -> Option<Self> {
        let row = frames.row(address)?;
        let number = |register: &gimli::Register| u8::try_from(register.0).ok();
        let frame_address = match row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => {
                Value::RegisterPlus(number(register)?, *offset)
            }
            CfaRule::Expression(expression) => Value::Expression(frames.expression(expression)?.into()),
        };
        let mut restored = Vec::new();
        for (register, rule) in row.registers() {
            let Some(register) = number(register).filter(|&number| number < 32) else { continue };
            let value = match rule {
                RegisterRule::Undefined if register == ABI.return_address => return Some(Self::Root),
                RegisterRule::SameValue => continue,
                RegisterRule::Offset(offset) => Value::AtFramePlus(*offset),
                RegisterRule::ValOffset(offset) => Value::FramePlus(*offset),
                RegisterRule::Register(other) => Value::RegisterPlus(number(other)?, 0),
                RegisterRule::Expression(expression) => {
                    Value::AtExpression(frames.expression(expression)?.into())
                }
                RegisterRule::ValExpression(expression) => {
                    Value::Expression(frames.expression(expression)?.into())
                }
                _ => Value::Unknown,
            };
            restored.push((register, value));
        }
        Some(Self::Described(Step { frame_address, restored }))
    }
}

/// Whether `address` lies in the first function of one of Python's greenlets. The frames beyond it are those of
/// whichever greenlet was running when it began.
fn starts_greenlet(image: &Image, address: LinkAddress) -> bool {
    image.module_name().starts_with("_greenlet.")
        && image.known_name(address).is_some_and(|name| name.contains("Greenlet::inner_bootstrap("))
}

/// Where the call starts that returns to `address`. A prefix of an indirect call may be left out.
pub fn start_of_call(image: &Image, address: LinkAddress) -> Option<LinkAddress> {
    flow::located_call_before(image.elf(), address).map(|(start, _)| start)
}

/// Whether the instruction before `address` may be a call.
pub fn follows_call(image: &Image, address: LinkAddress) -> bool {
    flow::call_before(image.elf(), address).is_some()
}
