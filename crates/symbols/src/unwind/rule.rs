//! Decides how the frame at an address is to be unwound.

use super::epilogue;
use super::registers::{ABI, IS_AARCH64};
use super::step::{Step, Value};
use crate::Image;
use crate::call_frames::CallFrames;
use crate::go::GoFunction;
use gimli::{CfaRule, RegisterRule};

/// How far a program's first instructions may reach when nothing gives their bounds.
const ENTRY_CODE_BYTES: u64 = 128;

/// These run their callee on the thread's own stack or on its signal stack, which starts with them.
const GO_STACK_STARTERS: [&[u8]; 7] = [
    b"runtime.mcall",
    b"runtime.morestack",
    b"runtime.systemstack",
    b"runtime.asmcgocall",
    b"runtime.clone",
    b"runtime.sigtramp",
    b"runtime.cgoSigtramp",
];

pub(super) enum Rule {
    /// The frame has no caller.
    Root,
    /// Likewise, and the frame has not begun: its address was planted for a fiber to return to.
    FiberRoot,
    /// The image's tables say how.
    Described(Step),
    /// Likewise, and Go has planted the call: the next frame was interrupted, and may not have begun.
    Preempting(Step),
    /// The instructions suggest how. If that leads to no call, the frame pointer is tried.
    Inferred(Step),
    FramePointer,
    /// The frame is the return from a signal handler.
    Signal,
}

impl Rule {
    /// The rule for a frame that will go on at `next`. A caller is still inside the instruction before it.
    pub fn at(image: &Image, next: u64, is_caller: bool) -> Self {
        let address = next.wrapping_sub(is_caller.into());
        let lies_at =
            |start: u64, code: &[u8]| image.bytes_at(start).is_some_and(|bytes| bytes.starts_with(code));
        // While the kernel carries the return out, the thread stands just past it.
        let is_past = |code: &[u8]| {
            !is_caller && lies_at(next.wrapping_sub(code.len() as u64), code) && !image.is_entry(next)
        };
        if ABI.sigreturn.iter().any(|code| lies_at(next, code) || is_past(code)) {
            return Self::Signal;
        }
        if let Some(function) = image.go().and_then(|go| go.function_at(address))
            && let Some(rule) = Self::in_go(&function, next, address)
        {
            return rule;
        }
        // `makecontext` plants the start of a function as a fiber's last return address.
        if is_caller
            && !follows_call(image, next)
            && image.function_at(next).is_some_and(|function| function.start == next)
        {
            return Self::FiberRoot;
        }
        let described = |frames: Option<&CallFrames>| Self::described(frames?, address);
        let rule = described(image.eh_frame()).or_else(|| described(image.debug_frame()));
        let entry = image.entry_point();
        let is_entry_code = match image.function_at(address) {
            Some(function) if function.start == entry => true,
            _ => rule.is_none() && is_caller && address.wrapping_sub(entry) < ENTRY_CODE_BYTES,
        };
        if is_entry_code && entry != 0 {
            return Self::Root;
        }
        rule.or_else(|| if IS_AARCH64 { None } else { epilogue::infer(image, next) })
            .unwrap_or(Self::FramePointer)
    }

    fn described(frames: &CallFrames, address: u64) -> Option<Self> {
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

    fn in_go(function: &GoFunction<'_>, next: u64, address: u64) -> Option<Self> {
        if function.is_top_frame() || function.name().is_some_and(|name| GO_STACK_STARTERS.contains(&name)) {
            return Some(Self::Root);
        }
        let size = function.frame_size(next).or_else(|| function.frame_size(address))?;
        if function.switches_stacks() && size > 0 {
            return Some(Self::FramePointer);
        }
        let (frame, return_address, frame_pointer) =
            if IS_AARCH64 { (size, -size, -size - 8) } else { (size + 8, -8, -16) };
        let mut restored = Vec::new();
        if size > 0 {
            restored.push((ABI.frame_pointer, Value::AtFramePlus(frame_pointer)));
        }
        if size > 0 || !IS_AARCH64 {
            restored.push((ABI.return_address, Value::AtFramePlus(return_address)));
        }
        let step = Step { frame_address: Value::RegisterPlus(ABI.stack_pointer, frame), restored };
        let preempts = !IS_AARCH64 && function.name() == Some(b"runtime.asyncPreempt");
        Some(if preempts { Self::Preempting(step) } else { Self::Described(step) })
    }
}

/// Whether the instruction before `address` may be a call.
pub fn follows_call(image: &Image, address: u64) -> bool {
    if IS_AARCH64 {
        let word = image.bytes_at(address.wrapping_sub(4)).and_then(|bytes| crate::elf::u32_at(bytes, 0));
        // bl, or blr with or without authentication
        return word.is_some_and(|word| word >> 26 == 0x25 || word & 0xfeff_f000 == 0xd63f_0000);
    }
    (2..=7).any(|length| {
        let bytes = image.bytes_at(address.wrapping_sub(length)).unwrap_or_default();
        let decoded = iced_x86::Decoder::new(64, bytes, iced_x86::DecoderOptions::NONE).decode();
        decoded.mnemonic() == iced_x86::Mnemonic::Call && decoded.len() as u64 == length
    })
}
