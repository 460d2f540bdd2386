//! Steps from a frame in the code cache to its caller.
//!
//! A frame that has made a call is whole, and its size or its frame pointer leads on. One that was interrupted may be
//! in any state. For that, each place where its return address may lie is tried, the likeliest first, and believed
//! only if the next few frames hold return addresses too.

use super::blobs::{Blob, Blobs, Contents};
use super::emulate::{self, EPILOGUE_BYTES};
use super::interpreter::{Entering, METHOD_SLOT, SENDER_SP_SLOT, bcp_slot};
use super::jvm::Jvm;
use super::methods::Methods;
use crate::registers::caller;
use std::rc::Rc;
use whycpu_address::RunAddress;
use whycpu_symbols::{Ending, FrameRole, GeneratedFrame, GeneratedStep, Registers};

/// DWARF's numbers for the registers in which the interpreter has, on entry, the return address and the `Method`.
const RAX: u8 = 0;
const RBX: u8 = 3;
/// It holds the caller's stack pointer on entry, and then the address of the current bytecode.
const R13: u8 = 13;
/// How many frames must follow from a return address that was guessed.
const PROOF_FRAMES: usize = 3;
/// How many words are searched for a return address. A stub that saves all registers pushes about 100.
const SEARCHED_WORDS: u64 = 160;
/// The code cache is at most this large.
const MAX_CODE_CACHE_BYTES: u64 = 2 << 30;

/// The unwinding of one frame.
pub(super) struct Step<'a, 'walk> {
    pub jvm: &'a Jvm,
    pub blobs: &'a mut Blobs,
    pub methods: &'a mut Methods,
    pub batch: u64,
    /// The return address in the stub through which native code calls Java.
    pub call_stub_return: RunAddress,
    pub frame: &'a GeneratedFrame<'walk>,
}

impl Step<'_, '_> {
    /// `anchored` gives the frame pointer that the thread noted when it left Java, for a frame that lacks its own.
    pub fn take(&mut self, anchored: impl FnOnce() -> Option<u64>) -> Option<GeneratedStep> {
        let mut registers = *self.frame.registers;
        let pc = registers.instruction_pointer();
        let blob = self.blob_at(pc - u64::from(self.frame.is_caller))?;
        if !self.frame.is_caller {
            return Some(self.interrupted(&blob));
        }
        if registers.frame_pointer().is_none() && blob.frame_bytes == 0 {
            registers = registers.with_frame_pointer(anchored());
        }
        let (role, caller) = (self.role(&blob, &registers), self.whole(&blob, &registers));
        let is_certain = match &blob.contents {
            Contents::Compiled(compiled) => compiled.scope_at(pc).is_some(),
            Contents::Interpreter(_) => role != FrameRole::Native,
            Contents::Stub => pc == self.call_stub_return,
        };
        let caller = if is_certain { caller } else { self.search(&blob, caller.ok().into_iter(), caller) };
        Some(GeneratedStep { role, caller })
    }

    fn blob_at(&mut self, address: RunAddress) -> Option<Rc<Blob>> {
        self.blobs.at(self.jvm, self.methods, self.batch, address)
    }

    /// What a whole frame runs.
    fn role(&mut self, blob: &Blob, registers: &Registers) -> FrameRole {
        let pc = registers.instruction_pointer();
        match &blob.contents {
            Contents::Compiled(compiled) => {
                // The frame of a deoptimized method returns to a handler among the stubs at the end of its code.
                let slot =
                    (pc >= compiled.body.end).then(|| registers.stack_pointer() + compiled.original_pc_slot);
                let original = slot.and_then(|slot| self.frame.word(slot.0).ok()).map(RunAddress);
                let pc = original
                    .filter(|&pc| self.frame.is_caller && compiled.scope_at(pc).is_some())
                    .unwrap_or(pc);
                FrameRole::Script { function: blob.header.address, position: pc.0 }
            }
            Contents::Interpreter(_) => self.interpreted(registers).unwrap_or_default(),
            Contents::Stub if pc == self.call_stub_return => FrameRole::Transition,
            Contents::Stub => FrameRole::Native,
        }
    }

    /// The method and the bci of a whole frame of the interpreter.
    fn interpreted(&mut self, registers: &Registers) -> Option<FrameRole> {
        let slot = |offset| self.frame.word(registers.frame_pointer()?.checked_sub(offset)?).ok();
        let (function, saved) = (slot(METHOD_SLOT)?, slot(bcp_slot(self.jvm))?);
        let code = self.methods.at(self.jvm, self.batch, function)?.bytecode.clone();
        let position =
            match [registers.get(R13), Some(saved)].into_iter().flatten().find(|it| code.contains(it)) {
                Some(bcp) => bcp - code.start,
                // A native method has no bytecode, and during a collection Java 8 keeps the bci in place of the address.
                None => {
                    Some(saved).filter(|&bci| bci < code.end - code.start).or(code.is_empty().then_some(0))?
                }
            };
        Some(FrameRole::Script { function, position })
    }

    /// The caller of a whole frame.
    fn whole(&self, blob: &Blob, registers: &Registers) -> Result<Registers, Ending> {
        let word = |address: RunAddress| self.frame.word(address.0);
        let end = match blob.frame_bytes {
            0 => RunAddress(registers.frame_pointer().ok_or(Ending::Lost)?) + 16,
            bytes => registers.stack_pointer() + bytes,
        };
        if end <= registers.stack_pointer() {
            return Err(Ending::Lost);
        }
        // The interpreter lengthens its caller's frame to hold its local variables.
        let is_interpreted = matches!(blob.contents, Contents::Interpreter(_));
        let stack_pointer = if is_interpreted { word(end - 16 - SENDER_SP_SLOT)? } else { end.0 };
        Ok(caller(word(end - 8)?, stack_pointer, Some(word(end - 16)?)))
    }

    /// Unwinds a frame that stands at any instruction.
    fn interrupted(&mut self, blob: &Blob) -> GeneratedStep {
        let (frame, registers) = (self.frame, self.frame.registers);
        let (pc, top) = (registers.instruction_pointer(), registers.stack_pointer().0);
        let mut buffer = [0; EPILOGUE_BYTES];
        let returning = emulate::epilogue(self.jvm.read_some(pc, &mut buffer), frame);
        let whole = self.whole(blob, registers);
        let (role, likely) = match &blob.contents {
            Contents::Compiled(compiled) => {
                let start = compiled.body.start;
                let run = (pc < compiled.frame_complete).then(|| self.jvm.copy(start, (pc - start) as usize));
                let entering = run.flatten().and_then(|code| emulate::prologue(&code, frame));
                // The stubs at the end of the code are on the way to a callee.
                let calling = self.returning_from(top).filter(|_| pc >= compiled.body.end);
                if let Some(calling) = calling.filter(|calling| self.leads_on(calling)) {
                    return GeneratedStep { role: FrameRole::Transition, caller: Ok(calling) };
                }
                (self.role(blob, registers), [entering, returning, whole.ok()])
            }
            Contents::Interpreter(interpreter) => {
                let function = registers.get(RBX).unwrap_or(0);
                let base = registers.frame_pointer().unwrap_or(0);
                let is_filled = base.wrapping_sub(top) >= bcp_slot(self.jvm);
                let has_left = |caller: &Registers| caller.frame_pointer() == registers.frame_pointer();
                match interpreter.entering(pc) {
                    Some(Entering::Frameless) => (self.entered(function), [None; 3]),
                    _ if returning.is_some_and(|caller| has_left(&caller) && self.leads_on(&caller)) => {
                        (FrameRole::Transition, [returning, None, None])
                    }
                    Some(Entering::Framed) if !is_filled => {
                        let just_framed = self.returning_from(top.wrapping_add(8)).zip(registers.get(R13));
                        let just_framed = just_framed.map(|(it, sender)| {
                            caller(it.instruction_pointer().0, sender, frame.word(top).ok())
                        });
                        (self.entered(function), [whole.ok(), just_framed, None])
                    }
                    _ => (self.role(blob, registers), [whole.ok(), None, None]),
                }
            }
            Contents::Stub => {
                let sized = whole.ok().filter(|_| blob.frame_bytes > 0);
                (FrameRole::Native, [returning, self.returning_from(top), sized])
            }
        };
        let otherwise = Err(whole.err().unwrap_or(Ending::Lost));
        GeneratedStep { role, caller: self.search(blob, likely.into_iter().flatten(), otherwise) }
    }

    /// The role of a frame that has yet to begin the `Method` at `function`.
    fn entered(&mut self, function: u64) -> FrameRole {
        let method = self.methods.at(self.jvm, self.batch, function);
        method.map_or(FrameRole::Transition, |_| FrameRole::Script { function, position: 0 })
    }

    /// The caller of a frame that has its return address at `slot`, and has left the frame pointer alone.
    fn returning_from(&self, slot: u64) -> Option<Registers> {
        Some(caller(self.frame.word(slot).ok()?, slot.checked_add(8)?, self.frame.registers.frame_pointer()))
    }

    /// The first caller that leads on: of the `likely` ones, and then of all that the frame may have.
    fn search(
        &mut self,
        blob: &Blob,
        mut likely: impl Iterator<Item = Registers>,
        otherwise: Result<Registers, Ending>,
    ) -> Result<Registers, Ending> {
        let (frame, registers) = (self.frame, self.frame.registers);
        // The JVM's own code calls stubs too.
        let is_stub = matches!(blob.contents, Contents::Stub);
        let is_native =
            |caller: &Registers| is_stub && frame.follows_native_call(caller.instruction_pointer());
        if let Some(caller) = likely.find(|caller| is_native(caller) || self.leads_on(caller)) {
            return Ok(caller);
        }
        let (top, base) = (registers.stack_pointer().0, registers.frame_pointer());
        let mut guesses = Vec::new();
        if !frame.is_caller && !matches!(blob.contents, Contents::Compiled(_)) {
            // On the way into the interpreter, the return address is taken off the stack and put back further down.
            let places = [frame.word(top).ok(), registers.get(RAX), frame.word(top.wrapping_add(8)).ok()];
            guesses.extend(places.into_iter().filter_map(|pc| Some(caller(pc?, registers.get(R13)?, base))));
        }
        // A stub without a frame still has the frame pointer of some interpreted method further out.
        let framed = base.filter(|_| is_stub && self.interpreted(registers).is_none());
        let framed = framed.and_then(|base| self.with_saved_frame_pointer(base.checked_add(8)?));
        guesses.extend(framed);
        for slot in (0..SEARCHED_WORDS).map(|index| top.wrapping_add(8 * index)) {
            guesses.extend(self.returning_from(slot).into_iter().chain(self.with_saved_frame_pointer(slot)));
        }
        let found = guesses.into_iter().find(|caller| self.leads_on(caller));
        found.or(framed.filter(is_native)).map_or(otherwise, Ok)
    }

    /// The caller of a frame that has its return address at `slot`, and the caller's frame pointer below that.
    fn with_saved_frame_pointer(&self, slot: u64) -> Option<Registers> {
        Some(self.returning_from(slot)?.with_frame_pointer(Some(self.frame.word(slot.checked_sub(8)?).ok()?)))
    }

    /// Whether `registers` are those of a whole frame beyond the one at hand, and so are the next few.
    fn leads_on(&mut self, registers: &Registers) -> bool {
        let (mut registers, mut inner) = (*registers, *self.frame.registers);
        for _ in 0..PROOF_FRAMES {
            let pc = registers.instruction_pointer();
            let is_possible = pc.0.abs_diff(inner.instruction_pointer().0) < MAX_CODE_CACHE_BYTES
                && registers.stack_pointer() >= inner.stack_pointer()
                && self.frame.word(registers.stack_pointer().0) != Err(Ending::Lost);
            let Some(blob) = is_possible.then(|| self.blob_at(pc - 1)).flatten() else { return false };
            let next = self.whole(&blob, &registers);
            let is_return_address = match &blob.contents {
                Contents::Compiled(compiled) => {
                    compiled.scope_at(pc).is_some()
                        || pc >= compiled.body.end
                        || self.jvm.array(pc - 5).is_some_and(emulate::ends_in_call)
                }
                Contents::Interpreter(_) => {
                    next == Err(Ending::StackEnded) || self.interpreted(&registers).is_some()
                }
                // Native code lies beyond the call stub. A virtual thread returns to a stub that made no call.
                Contents::Stub
                    if pc == self.call_stub_return || blob.header.kind.contains("continuation") =>
                {
                    return next != Err(Ending::Lost);
                }
                Contents::Stub => self.jvm.array(pc - 5).is_some_and(emulate::ends_in_call),
            };
            match next {
                Ok(next) if is_return_address => (inner, registers) = (registers, next),
                _ => return is_return_address && next == Err(Ending::StackEnded),
            }
        }
        true
    }
}
