//! Go's frames, and the way back from a thread's own stack to the goroutine's (`runtime/asm_amd64.s`).

use super::calls::CallChecker;
use super::registers::{ABI, IS_AARCH64, Registers};
use super::rule::Rule;
use super::stack::StackMemory;
use super::step::{Step, Value};
use super::{Code, Ending};
use crate::elf::flow::{self, Flow};
use crate::elf::go::GoFunction;
use std::ops::Range;
use whycpu_address::{LinkAddress, LoadBias, RunAddress};

/// The register that holds the running `g`.
const G: u8 = if IS_AARCH64 { 28 } else { 14 };
/// Offsets in a `g`, which cgo and the linker know too: the bounds of its stack, its `m`, and where it was left.
const G_STACK_LOW: u64 = 0;
const G_STACK_HIGH: u64 = 8;
const G_M: u64 = 48;
const G_SAVED_SP: u64 = 56;
const G_SAVED_PC: u64 = 64;
/// An `m` has its current goroutine among this many first words, at a place that differs between versions.
const M_WORDS: u64 = 32;
/// The largest frame from which a switch is followed without the help of the `g`.
const MAX_FRAME_WORDS: u64 = 256;

/// Why a goroutine is waiting for code on its thread's own stack.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Switch {
    /// `systemstack`, whose argument is a closure.
    System,
    /// `asmcgocall`, whose argument is a C function.
    Cgo,
    /// `morestack`, called by a function that has yet to begin.
    Growth,
}

/// The rule for a frame of `function` that will go on at `next`, and is in the instruction at `address`.
pub(super) fn rule(function: &GoFunction<'_>, next: LinkAddress, address: LinkAddress) -> Option<Rule> {
    // The functions that convert between Go's two conventions have the same names, but leave the stack alone.
    let name = function.name().unwrap_or_default();
    let switch = match name.strip_prefix(b"runtime.").filter(|_| function.switches_stacks()) {
        // A goroutine is parked or gone when `mcall` runs the scheduler.
        Some(b"mcall" | b"clone") => return Some(Rule::Root),
        Some(b"systemstack") => Some(Switch::System),
        Some(b"asmcgocall") => Some(Switch::Cgo),
        Some(b"morestack") => Some(Switch::Growth),
        _ => None,
    };
    // Go's own tracebacks end in the signal handler, where these go on.
    if function.is_top_frame() && name != b"runtime.sigtramp" {
        return Some(Rule::Root);
    }
    let size = function.frame_size(next).or_else(|| function.frame_size(address))?;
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
    Some(match switch {
        Some(switch) => Rule::GoSwitch { switch, step, has_frame: size > 0 },
        None if function.switches_stacks() && size > 0 => Rule::MovedStack,
        None if !IS_AARCH64 && name == b"runtime.asyncPreempt" => Rule::Preempting(step),
        None => Rule::Described(step),
    })
}

/// A frame that has switched stacks, and what it takes to find its caller.
pub(super) struct SwitchFrame<'a, 'b> {
    pub switch: Switch,
    /// How to leave the frame on the goroutine's stack.
    pub step: &'a Step,
    pub has_frame: bool,
    pub registers: &'a Registers,
    /// The code of the frame itself.
    pub own: Code<'b>,
    /// What it has called, if it is not the innermost frame.
    pub callee: Option<Code<'b>>,
    pub stack: &'a StackMemory<'a>,
    pub code_at: &'a dyn Fn(RunAddress) -> Code<'b>,
}

impl SwitchFrame<'_, '_> {
    /// The caller's registers.
    pub fn cross(&self, calls: &mut CallChecker) -> Result<Registers, Ending> {
        self.stack.switch();
        let leave =
            |step: &Step, registers: &Registers| step.apply(registers, self.stack, ABI.return_address).ok();
        let in_place = || leave(self.step, self.registers);
        let by_frame_pointer = || match self.has_frame {
            _ if IS_AARCH64 || self.switch == Switch::Growth => None,
            true => leave(&Step::by_frame_pointer(), self.registers),
            false => self.frames_at_frame_pointer().find(|caller| self.is_call_of_own(caller)),
        };
        let by_goroutine = || {
            let (stack_pointer, next) = self.saved_by_goroutine()?;
            let mut saved = *self.registers;
            saved.set(ABI.stack_pointer, Some(stack_pointer));
            if self.switch != Switch::Growth {
                return leave(self.step, &saved);
            }
            saved.set(ABI.instruction_pointer, Some(next));
            saved.set(ABI.return_address, Some(next).filter(|_| !IS_AARCH64));
            Some(saved)
        };
        let by_depth = || {
            let mut saved = *self.registers;
            saved.set(ABI.stack_pointer, Some(self.saved_by_cgo_call()?));
            leave(self.step, &saved)
        };
        let ways: [&dyn Fn() -> Option<Registers>; 4] =
            [&in_place, &by_depth, &by_frame_pointer, &by_goroutine];
        // A frame that has called something has switched already.
        let mut callers = ways.into_iter().skip(self.callee.is_some().into()).filter_map(|way| way());
        let caller =
            callers.find(|caller| self.is_call_of_own(caller) && self.has_callee_as_argument(caller, calls));
        caller.or_else(|| self.growing_function(calls)).ok_or(Ending::Lost)
    }

    /// The function that `caller` has called directly.
    fn called_by(&self, caller: &Registers) -> Option<RunAddress> {
        let next = caller.instruction_pointer();
        let Code::Image(image, linked) = (self.code_at)(next) else { return None };
        let Flow::Call(target) = flow::call_before(image.elf(), linked)? else { return None };
        Some(LoadBias::between(linked, next).loaded(target?))
    }

    /// Whether `caller` stands just after a call of the switching function.
    fn is_call_of_own(&self, caller: &Registers) -> bool {
        let name = |code| match code {
            Code::Image(image, linked) => image.go()?.function_at(linked)?.name(),
            _ => None,
        };
        let called = self.called_by(caller).and_then(|target| name((self.code_at)(target)));
        called.map(|called| called.strip_suffix(b"_noctxt").unwrap_or(called)) == name(self.own)
    }

    /// Whether `caller` passed the function that is running. Since the sample, the goroutine may have made another
    /// switch from the same depth, to run something else.
    fn has_callee_as_argument(&self, caller: &Registers, calls: &mut CallChecker) -> bool {
        let Some(callee) = self.callee else { return true };
        let argument = self.stack.read(caller.stack_pointer().0.wrapping_add(if IS_AARCH64 { 8 } else { 0 }));
        let function = match self.switch {
            Switch::Growth => return true,
            Switch::Cgo => argument,
            Switch::System => argument.and_then(|closure| self.stack.read(closure)),
        };
        function.is_ok_and(|function| calls.leads_to((self.code_at)(RunAddress(function)), callee))
    }

    /// The frames that the frame pointer may belong to: each has a return address just below it that says so.
    ///
    /// Before Go 1.21, a switch left the frame pointer of its caller in place.
    fn frames_at_frame_pointer(&self) -> impl Iterator<Item = Registers> {
        let frame_pointer =
            self.registers.get(ABI.frame_pointer).filter(|&pointer| pointer != 0 && !IS_AARCH64);
        (1..=MAX_FRAME_WORDS).filter_map(move |words| {
            let slot = frame_pointer?.checked_sub(8 * words)?;
            let next = self.stack.read(slot).ok()?;
            let Code::Image(image, linked) = (self.code_at)(RunAddress(next)) else { return None };
            let function = image.go()?.function_at(linked)?;
            let mut frame = *self.registers;
            frame.set(ABI.stack_pointer, Some(slot + 8));
            frame.set(ABI.instruction_pointer, Some(next));
            (function.frame_size(linked)? == 8 * words as i64).then_some(frame)
        })
    }

    /// The frame that asked for a larger stack, from what is left of the old one once the goroutine has gone on.
    fn growing_function(&self, calls: &mut CallChecker) -> Option<Registers> {
        let frame_pointer =
            self.registers.get(ABI.frame_pointer).filter(|_| self.switch == Switch::Growth)?;
        let outer = (self.code_at)(RunAddress(self.stack.read(frame_pointer.wrapping_add(8)).ok()?));
        let mut frames = self.frames_at_frame_pointer();
        let mut frame =
            frames.find(|frame| calls.fits(outer, (self.code_at)(frame.instruction_pointer())))?;
        // The function's own call of `morestack` lies just below the one that led to it.
        let entry = self.called_by(&frame)?;
        let slot = frame.stack_pointer().0.checked_sub(8)?;
        frame.set(ABI.instruction_pointer, self.stack.read(slot.checked_sub(8)?).ok());
        if !self.is_call_of_own(&frame)
            || !calls.leads_to((self.code_at)(entry), (self.code_at)(frame.instruction_pointer()))
        {
            return None;
        }
        frame.set(ABI.stack_pointer, Some(slot));
        Some(frame)
    }

    /// The goroutine's stack pointer in `asmcgocall`, which keeps the `g` and a depth side by side: a callback
    /// may move the stack.
    fn saved_by_cgo_call(&self) -> Option<u64> {
        const FRAME_WORDS: u64 = 8;
        let frame = Some(self.registers.stack_pointer().0).filter(|_| self.switch == Switch::Cgo)?;
        (0..FRAME_WORDS).find_map(|index| {
            let (first, second) = (self.field(frame, 8 * index)?, self.field(frame, 8 * index + 8)?);
            let (depth, goroutine) = if IS_AARCH64 { (second, first) } else { (first, second) };
            let stack = self.stack_of(goroutine)?;
            stack.end.checked_sub(depth).filter(|saved| stack.contains(saved))
        })
    }

    fn field(&self, object: u64, offset: u64) -> Option<u64> {
        self.stack.read(object.checked_add(offset)?).ok()
    }

    /// The stack of `goroutine`, if that may be a `g`.
    fn stack_of(&self, goroutine: u64) -> Option<Range<u64>> {
        let goroutine = Some(goroutine).filter(|&address| address >= 1 << 16 && address % 8 == 0)?;
        let stack = self.field(goroutine, G_STACK_LOW)?..self.field(goroutine, G_STACK_HIGH)?;
        stack.end.checked_sub(stack.start)?.is_power_of_two().then_some(stack)
    }

    /// The stack pointer and the address at which the thread's current goroutine was left.
    fn saved_by_goroutine(&self) -> Option<(u64, u64)> {
        let own = self.registers.get(G)?;
        let thread = self.field(own, G_M)?;
        (0..M_WORDS).filter_map(|index| self.field(thread, 8 * index)).find_map(|goroutine| {
            let stack = self.stack_of(goroutine).filter(|_| goroutine != own)?;
            let saved = self.field(goroutine, G_SAVED_SP).filter(|saved| stack.contains(saved))?;
            (self.field(goroutine, G_M)? == thread).then_some((saved, self.field(goroutine, G_SAVED_PC)?))
        })
    }
}
