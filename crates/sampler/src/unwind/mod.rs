//! Finds the native frames of a sample: in its copy of the stack, and where that is not enough, in the live process.

mod deep;
mod switches;

use crate::code::{Backing, ImageCache, Mappings};
use deep::{DeepStacks, TruncatedCopy};
use std::cell::{Cell, OnceCell};
use switches::{StackSwitch, StackSwitches};
use whycpu_address::RunAddress;
use whycpu_os::process::ReadMemory;
use whycpu_runtimes::Runtime;
use whycpu_symbols::{Code, Ending, GeneratedFrame, Preserved, Registers, Unwinder, UnwoundFrame};

/// A thread's state at one instant.
pub struct Snapshot<'a> {
    pub tid: u32,
    pub time_ns: u64,
    /// Its registers in user mode. A thread of the kernel has none.
    pub registers: Option<Registers>,
    /// A copy of its stack, from the stack pointer up.
    pub stack: &'a [u8],
    /// Its addresses in the kernel, innermost first.
    pub kernel: &'a [u64],
}

/// What earlier walks have learnt about the stacks of one process.
#[derive(Default)]
pub struct WalkHistory {
    deep: DeepStacks,
    switches: StackSwitches,
    /// Whether any walk has needed the live process, which changes while samples wait.
    pub has_read_live_memory: bool,
}

/// Unwinds one stack after another.
#[derive(Default)]
pub struct StackWalker {
    unwinder: Unwinder,
    frames: Vec<UnwoundFrame>,
}

impl StackWalker {
    /// The frames of the last walk, innermost first.
    pub fn frames(&self) -> &[UnwoundFrame] {
        &self.frames
    }

    /// The callee-saved registers of those frames, as far as they are known.
    pub fn preserved_registers(&self) -> &[Preserved] {
        self.unwinder.preserved_registers()
    }

    /// Unwinds `snapshot` from `registers`, and tells whether the frames reach the thread's root.
    pub fn walk(
        &mut self,
        snapshot: &Snapshot,
        registers: Registers,
        mappings: &Mappings,
        images: &ImageCache,
        history: &mut WalkHistory,
        mut runtime: Option<&mut dyn Runtime>,
    ) -> bool {
        let code_at = |address| match mappings.backing_at(address, images) {
            Some(Backing::Image(image, bias)) => Code::Image(image, bias.linked(address)),
            Some(_) => Code::Generated,
            None => Code::Unmapped,
        };
        let (memory, has_switched) = (OnceCell::new(), Cell::new(false));
        let memory = || memory.get_or_init(|| mappings.open_owner()?.memory().ok()).as_ref();
        let read = |address, buffer: &mut [u8]| {
            has_switched.set(true);
            memory().map_or(0, |memory| ReadMemory::read_some(memory, address, buffer).len())
        };
        let mut generated = |frame: &GeneratedFrame| {
            let runtime = runtime.as_mut()?;
            if frame.is_embedded {
                runtime.unwind_embedded(frame)
            } else {
                runtime.unwind(snapshot.tid, frame)
            }
        };
        let mut unwind_from = |registers, stack: &[u8], frames: &mut Vec<UnwoundFrame>| {
            self.unwinder.unwind_live(code_at, registers, stack, Some(&read), &mut generated, frames)
        };
        let mut ending = unwind_from(registers, snapshot.stack, &mut self.frames);
        if let Some(last) = self.frames.last().filter(|_| ending == Ending::Lost) {
            let (mut guesses, mut whole) =
                (registers.with_frame_pointers_of(last, code_at(last.address)), Vec::new());
            // A wrong guess may find a return address of 0 at once, which is how some stacks end.
            let is_right = |guessed| {
                unwind_from(guessed, snapshot.stack, &mut whole) == Ending::Root
                    && whole.len() > self.frames.len()
            };
            if guesses.any(is_right) {
                (self.frames, ending) = (whole, Ending::Root);
            }
        }
        let copy =
            TruncatedCopy { tid: snapshot.tid, start: registers.stack_pointer(), bytes: snapshot.stack };
        let unwind = |stack: &[u8], frames: &mut Vec<UnwoundFrame>| unwind_from(registers, stack, frames);
        let is_extended = ending == Ending::StackEnded
            && memory().is_some_and(|memory| history.deep.extend(memory, &copy, &mut self.frames, unwind));
        if has_switched.get()
            && !is_extended
            && let Some((switch, copied)) = self.stack_switch(code_at)
        {
            let beyond = &self.frames[copied..];
            if ending == Ending::Root {
                let functions = beyond.iter().map(|frame| function_start(code_at, frame)).collect();
                history.switches.learn(switch, functions, beyond);
            } else if let Some(callers) = history.switches.callers(&switch).filter(|_| beyond.is_empty()) {
                self.frames.extend(callers);
                ending = Ending::Root;
            }
        }
        history.has_read_live_memory |= is_extended || has_switched.get();
        ending == Ending::Root || is_extended
    }

    /// Where the last walk left its copy for another stack, and after how many frames.
    fn stack_switch<'a>(&self, code_at: impl Fn(RunAddress) -> Code<'a>) -> Option<(StackSwitch, usize)> {
        let (copied, frame_pointer) = self.unwinder.copied_frames();
        let mut outermost = self.frames.get(..copied)?.iter().rev();
        let stack_pointer = outermost.clone().next()?.stack_pointer;
        let functions =
            [outermost.next(), outermost.next()].map(|frame| Some(function_start(&code_at, frame?)));
        Some((StackSwitch::new(functions, stack_pointer, frame_pointer), copied))
    }
}

/// The start of the function of `frame`, or where that is unknown, the frame's own address.
fn function_start<'a>(code_at: impl Fn(RunAddress) -> Code<'a>, frame: &UnwoundFrame) -> RunAddress {
    let Code::Image(image, linked) = code_at(frame.address) else { return frame.address };
    frame.address - image.function_at(linked).map_or(0, |function| linked - function.start)
}
