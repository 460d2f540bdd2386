//! Steps from a frame of V8's code to its caller, and tells what it runs.

use super::V8;
use super::builtins::Kind;
use super::bytecode::{Bytecode, owns};
use super::cache::Query;
use super::code::{Code, Contents};
use super::emulate::{self, Exit, Place};
use super::frame::{BYTECODE_SLOT, CLOSURE_SLOT, CONTEXT_SLOT, OFFSET_SLOT, functions, slot};
use super::heap::{count, object};
use super::regexp::SEARCHED_WORDS;
use super::sparkplug::PROLOGUE_CALL;
use crate::registers::caller;
use std::rc::Rc;
use whycpu_address::RunAddress;
use whycpu_symbols::{self as symbols, Ending, FrameRole, GeneratedFrame, GeneratedStep, Registers};

/// DWARF's numbers for the registers in which a handler has its offset and its bytecode, and for the frame pointer.
const R9: u8 = 9;
const R12: u8 = 12;
const RBP: u8 = 6;
/// How much of generated code is followed in search of a prologue or an epilogue.
const FOLLOWED_BYTES: usize = 256;
/// The `position` of a role whose place in its bytecode is unknown.
pub(super) const NO_POSITION: u64 = 1 << 32;

impl V8 {
    pub(super) fn step_out_of_builtin(&mut self, frame: &GeneratedFrame) -> Option<GeneratedStep> {
        let (kind, exit) = self.builtin_at(frame, frame.registers, frame.is_caller)?;
        let frameless = leave_frameless(frame, exit).filter(|_| kind != Kind::Interpreter);
        let whole = leave_whole(frame);
        let Some(caller) = frameless else {
            let role = match kind {
                Kind::Interpreter => self.interpreted(frame).unwrap_or_default(),
                Kind::OfBytecode => self.interpreted(frame).unwrap_or(FrameRole::Transition),
                Kind::Handler | Kind::OfCalls => FrameRole::Transition,
                Kind::Other => FrameRole::Native,
            };
            return Some(GeneratedStep { role, caller: whole });
        };
        // A handler stores its offset only before a call, so it stands for the interpreter's frame while it has it.
        if kind == Kind::Handler
            && !frame.is_caller
            && caller.frame_pointer() == frame.registers.frame_pointer()
            && matches!(self.builtin_at(frame, &caller, true), Some((Kind::Interpreter, _)))
            && let Some(role) = self.interpreted(frame)
        {
            return Some(GeneratedStep { role, caller: whole });
        }
        let role = if kind == Kind::Other { FrameRole::Native } else { FrameRole::Transition };
        Some(GeneratedStep { role, caller: Ok(caller) })
    }

    pub(super) fn step_out_of_generated(&mut self, frame: &GeneratedFrame) -> GeneratedStep {
        let next = frame.registers.instruction_pointer();
        let code = self.code_of(frame);
        let exit = match code.as_deref() {
            _ if frame.is_caller => Exit::Framed,
            Some(Code { start, contents: Contents::Baseline(_) }) if next.0 - start <= PROLOGUE_CALL => {
                Exit::Frameless { return_address: Place::Stack(0), frame_pointer: Place::Register(RBP) }
            }
            Some(Code { contents: Contents::Baseline(_), .. }) => Exit::Framed,
            _ => {
                let mut buffer = [0; FOLLOWED_BYTES];
                let ahead = self.heap.memory.read_some(next, &mut buffer);
                emulate::exit(|at| ahead.get(at.checked_sub(next.0)? as usize..), next.0, false, false)
            }
        };
        let frameless = leave_frameless(frame, exit);
        let role =
            code.and_then(|code| self.generated(frame, &code, frameless.is_none())).unwrap_or_default();
        GeneratedStep { role, caller: frameless.map_or_else(|| leave_whole(frame), Ok) }
    }

    fn builtin_at(
        &mut self,
        frame: &GeneratedFrame,
        at: &Registers,
        is_caller: bool,
    ) -> Option<(Kind, Exit)> {
        match frame.code_at(at.instruction_pointer()) {
            symbols::Code::Image(image, next) => self.builtins.at(image, next, is_caller),
            _ => None,
        }
    }

    /// The generated code that `frame` runs.
    fn code_of(&mut self, frame: &GeneratedFrame) -> Option<Rc<Code>> {
        let Self { heap, batch, code, finder, scripts, bytecode_sizes, .. } = self;
        let address = frame.registers.instruction_pointer().0.checked_sub(frame.is_caller.into())?;
        let is_run = |code: &Code| match &code.contents {
            Contents::Baseline(baseline) => functions(heap, frame).any(|it| owns(heap, it, baseline.array)),
            Contents::Optimized(optimized) => functions(heap, frame).any(|it| it == optimized.shared),
            // A pattern is only ever found through a frame.
            Contents::RegExp(_) | Contents::Interpreter | Contents::Stub => true,
        };
        let query = Query { batch: *batch, address, closure: slot(frame, CLOSURE_SLOT).and_then(object) };
        code.at(&*heap.memory, query, is_run, || {
            Code::read(heap, scripts, finder.find(heap, *batch, address)?, bytecode_sizes)
        })
    }

    /// What a frame in generated `code` runs.
    fn generated(&mut self, frame: &GeneratedFrame, code: &Code, is_whole: bool) -> Option<FrameRole> {
        let offset = (frame.registers.instruction_pointer().0 - code.start) as i32;
        let position = match &code.contents {
            Contents::Baseline(baseline) => {
                self.bytecode_at(frame, baseline.array)?;
                let offset = baseline.bytecode_at(offset - i32::from(frame.is_caller));
                return Some(role(baseline.array, offset));
            }
            Contents::Optimized(optimized) => Some(optimized.offset_of(offset, frame.is_caller)),
            Contents::RegExp(regexp) => {
                let base = frame.registers.frame_pointer()?;
                let words = (0..SEARCHED_WORDS).map_while(|it| frame.word(base.checked_add(8 * it)?).ok());
                regexp.search(&self.heap, words);
                None
            }
            Contents::Interpreter => {
                let role = is_whole.then(|| self.interpreted(frame)).flatten();
                return role.or((!frame.is_caller).then_some(FrameRole::Transition));
            }
            Contents::Stub => return None,
        };
        Some(role(code.start, position))
    }

    /// What the frame of bytecode runs that the frame pointer points to.
    fn interpreted(&mut self, frame: &GeneratedFrame) -> Option<FrameRole> {
        let registers = frame.registers;
        object(slot(frame, CONTEXT_SLOT)?)?;
        let tagged = slot(frame, BYTECODE_SLOT)?;
        let array = object(tagged)?;
        let length = self.bytecode_at(frame, array)?.length;
        let in_register =
            registers.get(R9).filter(|_| !frame.is_caller && registers.get(R12) == Some(tagged));
        let in_slot = slot(frame, OFFSET_SLOT).and_then(count).map(u64::from);
        // They count from the tagged pointer to the array.
        let first = self.heap.layout.bytecode_header as i64 - 1;
        let mut offsets =
            [in_register, in_slot].into_iter().flatten().map(|it| (it as i64).wrapping_sub(first));
        Some(role(array, offsets.find(|it| (-1..length.into()).contains(it)).map(|it| it as i32)))
    }

    /// The bytecode at `array`, which `frame` runs.
    fn bytecode_at(&mut self, frame: &GeneratedFrame, array: u64) -> Option<Rc<Bytecode>> {
        let Self { heap, batch, bytecode, scripts, .. } = self;
        let query =
            Query { batch: *batch, address: array, closure: slot(frame, CLOSURE_SLOT).and_then(object) };
        let is_run = |bytecode: &Bytecode| functions(heap, frame).any(|it| it == bytecode.shared);
        bytecode
            .at(&*heap.memory, query, is_run, || Bytecode::read(heap, scripts, array, functions(heap, frame)))
    }
}

/// The role of a frame at `offset` in the bytecode or machine code at `start`.
fn role(start: u64, offset: Option<i32>) -> FrameRole {
    FrameRole::Script {
        function: start,
        position: offset.map_or(NO_POSITION, |it| it.cast_unsigned().into()),
    }
}

/// The caller of a frame that has its own frame pointer.
fn leave_whole(frame: &GeneratedFrame) -> Result<Registers, Ending> {
    let end = frame.registers.frame_pointer().and_then(|base| base.checked_add(16)).ok_or(Ending::Lost)?;
    Ok(caller(frame.word(end - 8)?, end, Some(frame.word(end - 16)?)))
}

/// The caller of a frame that has none, if `exit` says so and leads to a return address.
fn leave_frameless(frame: &GeneratedFrame, exit: Exit) -> Option<Registers> {
    let Exit::Frameless { return_address, frame_pointer } = exit else { return None };
    let top = frame.registers.stack_pointer().0;
    let value = |place| match place {
        Place::Register(number) => frame.registers.get(number),
        Place::Stack(above) => frame.word(top.checked_add(above.into())?).ok(),
    };
    let next = RunAddress(value(return_address)?);
    let end = match return_address {
        Place::Stack(above) => top.checked_add(u64::from(above) + 8)?,
        Place::Register(_) => Some(top).filter(|_| !frame.is_caller)?,
    };
    let is_return_address =
        matches!(frame.code_at(next), symbols::Code::Generated) || frame.follows_native_call(next);
    is_return_address.then(|| caller(next.0, end, value(frame_pointer)))
}
