//! Walks a copied stack, with or without frame pointers.
//!
//! Each address gets a [`Rule`], from `.eh_frame`, from Go's table or from its instructions, and the rule gives the
//! caller's registers.
//!
//! The framehop crate restores only the stack and frame pointers from DWARF, and Python's frames need the other
//! preserved registers. Where it finds no rule it follows the frame pointer without saying so, so it cannot serve as
//! a first try either. On stacks that perf recorded, framehop 0.16 agreed for plain C and C++, mostly in fewer
//! instructions (7,300 a sample against 11,100 for sqlite), but lost or changed many others:
//!
//! | program | whole here | framehop gave the same | gave another, as if whole |
//! | --- | ---: | ---: | ---: |
//! | C, often in a signal handler | 100% | 58% | 0% |
//! | OpenSSL's RSA, with DWARF expressions | 100% | 8% | 33% |
//! | C with musl | 98% | 0% | 12% |
//! | stripped Go | 95% | 60% | 35% |
//! | Node | 99.9% | 79% | 21% |

mod calls;
mod epilogue;
mod generated;
mod go;
mod prologue;
mod registers;
mod rule;
mod stack;
mod step;

pub use generated::{FrameRole, GeneratedFrame, GeneratedStep, UnwindGenerated};
pub use registers::{Preserved, Registers};
pub use rule::{follows_call, start_of_call};
pub use stack::ReadLive;

use crate::image::Image;
use calls::CallChecker;
use go::SwitchFrame;
use registers::ABI;
use rule::Rule;
use rustc_hash::FxHashMap;
use stack::StackMemory;
use step::Step;
use whycpu_address::{LinkAddress, RunAddress};

const MAX_FRAMES: usize = 1 << 16;
const MAX_SWITCHES: usize = 256;
/// The cache starts afresh at this size, so that memory stays flat in a long run.
const MAX_RULES: usize = 100_000;
/// How many words above a thread's start routine are searched for the root's return address.
const MAX_STARTER_WORDS: u64 = 12;
/// How many values are tried for a word that lies below the copy.
const MAX_GUESSES: usize = 8;

/// What lies at a run-time address.
#[derive(Clone, Copy, Debug)]
pub enum Code<'a> {
    /// Code of an image, with its link-time address.
    Image(&'a Image, LinkAddress),
    /// Executable memory that is no ELF file.
    Generated,
    /// No code.
    Unmapped,
}

/// One frame of a stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UnwoundFrame {
    /// An address in the instruction that the frame is executing: for a caller, in its call.
    pub address: RunAddress,
    /// Its stack pointer.
    pub stack_pointer: RunAddress,
    /// What it runs, if a runtime has unwound it.
    pub role: FrameRole,
}

impl UnwoundFrame {
    /// A frame of machine code.
    pub fn native(address: RunAddress, stack_pointer: RunAddress) -> Self {
        Self { address, stack_pointer, role: FrameRole::Native }
    }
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
    rules: Rules,
    calls: CallChecker,
    by_frame_pointer: Step,
    out_of_signal: Step,
    preserved: Vec<Preserved>,
    /// See [`Self::copied_frames`].
    copied: (usize, Option<RunAddress>),
}

impl Default for Unwinder {
    fn default() -> Self {
        Self {
            rules: Rules::default(),
            calls: CallChecker::default(),
            by_frame_pointer: Step::by_frame_pointer(),
            out_of_signal: Step::out_of_signal(),
            preserved: Vec::new(),
            copied: (0, None),
        }
    }
}

impl Unwinder {
    /// For each frame of the last walk, the registers that calls preserve. An interpreter keeps its place there.
    pub fn preserved_registers(&self) -> &[Preserved] {
        &self.preserved
    }

    /// How many frames of the last walk were found without live memory, and the frame pointer of the last of them.
    pub fn copied_frames(&self) -> (usize, Option<RunAddress>) {
        self.copied
    }

    /// Replaces `frames` with the stack's, innermost first. `stack` was copied from the stack pointer up.
    pub fn unwind<'a>(
        &mut self,
        code_at: impl Fn(RunAddress) -> Code<'a>,
        registers: Registers,
        stack: &[u8],
        frames: &mut Vec<UnwoundFrame>,
    ) -> Ending {
        self.unwind_live(code_at, registers, stack, None, &mut |_| None, frames)
    }

    /// Unwinds as [`Self::unwind`] does, and where the thread has changed stacks, goes on in the memory that `live`
    /// reads. It asks `generated` first about each frame that no table describes.
    ///
    /// The thread has run on since the copy was made. So the frames found there count only if each return address
    /// follows a call that leads to the frame below it, all the way to the root.
    pub fn unwind_live<'a>(
        &mut self,
        code_at: impl Fn(RunAddress) -> Code<'a>,
        registers: Registers,
        stack: &[u8],
        live: Option<ReadLive>,
        generated: UnwindGenerated,
        frames: &mut Vec<UnwoundFrame>,
    ) -> Ending {
        frames.clear();
        self.preserved.clear();
        if self.rules.0.len() > MAX_RULES {
            self.rules.0.clear();
        }
        let stack = StackMemory::new(registers.stack_pointer().0, stack, live);
        self.copied = (0, None);
        let ending = self.walk(code_at, registers, &stack, generated, frames);
        if ending != Ending::Root {
            frames.truncate(self.copied.0);
            self.preserved.truncate(self.copied.0);
        }
        ending
    }

    fn walk<'a>(
        &mut self,
        code_at: impl Fn(RunAddress) -> Code<'a>,
        mut registers: Registers,
        stack: &StackMemory,
        generated: UnwindGenerated,
        frames: &mut Vec<UnwoundFrame>,
    ) -> Ending {
        let (mut is_caller, mut callee, mut switches) = (false, None, 0);
        while frames.len() < MAX_FRAMES && switches < MAX_SWITCHES {
            let (next, stack_pointer) = (registers.instruction_pointer(), registers.stack_pointer());
            let address = next - u64::from(is_caller);
            let code = code_at(address);
            let rule = match code {
                Code::Image(image, linked) => self.rules.at(image, linked + u64::from(is_caller), is_caller),
                Code::Unmapped if is_caller => return Ending::Lost,
                _ => &Rule::FramePointer,
            };
            let is_signal = matches!(rule, Rule::Signal);
            let has_interrupted = is_signal || matches!(rule, Rule::Preempting(_));
            let was_never_called = is_signal || matches!(rule, Rule::FiberRoot);
            if !stack.may_be_stale() {
                self.copied = (frames.len() + 1, registers.get(ABI.frame_pointer).map(RunAddress));
            } else if let Some(callee) = callee.filter(|_| is_caller && !was_never_called)
                && !is_goroutine_root(rule, code)
                && !self.calls.fits(code_at(next), callee)
            {
                return Ending::Lost;
            }
            frames.push(UnwoundFrame::native(if was_never_called { next } else { address }, stack_pointer));
            self.preserved.push(registers.preserved());

            let apply = |step: &Step| step.apply(&registers, stack, ABI.return_address);
            let is_plausible = |caller: &Registers| match code_at(caller.instruction_pointer()) {
                Code::Image(image, linked) => follows_call(image, linked),
                Code::Generated => true,
                Code::Unmapped => false,
            };
            let mut may_switch = is_signal || matches!(rule, Rule::MovedStack | Rule::GoSwitch { .. });
            let caller = match rule {
                Rule::Root => Err(Ending::Root),
                Rule::Signal => (self.out_of_signal.apply(&registers, stack, ABI.instruction_pointer))
                    .inspect(|interrupted| {
                        if !stack.is_copied(interrupted.stack_pointer().0) {
                            stack.switch();
                        }
                    }),
                Rule::Described(step) | Rule::Preempting(step) => match apply(step) {
                    Err(Ending::Lost) if frames.len() == 1 && stack.wants_red_zone.get() => {
                        // OpenSSL's SHA-512 keeps the address of its frame below the stack pointer, and again in
                        // that frame. So a word of the copy is believed if it leads to a call of this function.
                        let guessed = stack.upward_pointers().take(MAX_GUESSES).find_map(|guess| {
                            stack.red_zone_guess.set(Some(guess));
                            apply(step)
                                .ok()
                                .filter(|it| self.calls.fits(code_at(it.instruction_pointer()), code))
                        });
                        stack.red_zone_guess.set(None);
                        guessed.ok_or(Ending::Lost)
                    }
                    Ok(caller) if caller.instruction_pointer().0 == 0 && !stack.may_be_stale() => {
                        Err(Ending::Root)
                    }
                    Ok(caller) if caller.stack_pointer() >= stack_pointer => Ok(caller),
                    _ if step.leaves_stack(&registers, stack) => {
                        may_switch = true;
                        stack.switch();
                        apply(step)
                    }
                    caller => caller,
                },
                // A runtime, too, may write the start of a function as a return address.
                Rule::Inferred(_) | Rule::FramePointer | Rule::FiberRoot => {
                    let (is_embedded, code_at) =
                        (matches!(code, Code::Image(..)), &|address| code_at(address));
                    let frame =
                        GeneratedFrame { registers: &registers, is_caller, is_embedded, stack, code_at };
                    let step = (!matches!(code, Code::Unmapped)).then(|| generated(&frame)).flatten();
                    match (step.zip(frames.last_mut()), rule) {
                        (Some((step, unwound)), _) => {
                            unwound.role = step.role;
                            step.caller
                        }
                        (None, Rule::Inferred(step)) => match apply(step) {
                            Ok(caller) if is_plausible(&caller) => Ok(caller),
                            Err(Ending::StackEnded) => Err(Ending::StackEnded),
                            _ => apply(&self.by_frame_pointer),
                        },
                        (None, Rule::FiberRoot) => Err(Ending::Root),
                        (None, _) => apply(&self.by_frame_pointer),
                    }
                }
                Rule::MovedStack => {
                    stack.switch();
                    apply(&self.by_frame_pointer)
                }
                &Rule::GoSwitch { switch, ref step, has_frame } => {
                    let (registers, callee) = (&registers, callee.filter(|_| is_caller));
                    SwitchFrame {
                        switch,
                        step,
                        has_frame,
                        registers,
                        own: code,
                        callee,
                        stack,
                        code_at: &code_at,
                    }
                    .cross(&mut self.calls)
                }
            };
            if matches!((rule, code), (Rule::Inferred(_) | Rule::FramePointer, Code::Image(..)))
                && !caller.as_ref().is_ok_and(is_plausible)
                && let Some(root) = self.rules.root_above(&code_at, stack, stack_pointer)
            {
                frames.push(root);
                self.preserved.push(Preserved::default());
                return Ending::Root;
            }
            registers = match caller {
                // Only a function that keeps its return address in a register has no frame of its own.
                Ok(caller)
                    if may_switch
                        || caller.stack_pointer() >= stack_pointer.saturating_add(is_caller.into()) =>
                {
                    caller
                }
                Ok(_) => return Ending::Lost,
                Err(ending) => return ending,
            };
            (is_caller, callee) = (!has_interrupted, Some(code));
            switches += usize::from(may_switch);
        }
        Ending::Lost
    }
}

/// Whether the frame is `runtime.goexit`. Go writes its address on a new stack, so no call precedes that address.
fn is_goroutine_root(rule: &Rule, code: Code) -> bool {
    matches!((rule, code), (Rule::Root, Code::Image(image, _)) if image.is_go())
}

/// The rules found so far, by image, link-time address, and whether the frame is a caller.
#[derive(Default)]
struct Rules(FxHashMap<(u32, LinkAddress, bool), Rule>);

impl Rules {
    fn at(&mut self, image: &Image, next: LinkAddress, is_caller: bool) -> &Rule {
        self.0.entry((image.serial, next, is_caller)).or_insert_with(|| Rule::at(image, next, is_caller))
    }

    /// Searches the words above `stack_pointer` for a return address in a root frame.
    ///
    /// The functions with which musl starts a thread have no tables and never return, so no rule leads out of them.
    fn root_above<'a>(
        &mut self,
        code_at: impl Fn(RunAddress) -> Code<'a>,
        stack: &StackMemory<'_>,
        stack_pointer: RunAddress,
    ) -> Option<UnwoundFrame> {
        (0..MAX_STARTER_WORDS).map(|index| stack_pointer + 8 * index).find_map(|slot| {
            let next = RunAddress(stack.read(slot.0).ok()?);
            let Code::Image(image, linked) = code_at(next) else { return None };
            (follows_call(image, linked) && matches!(self.at(image, linked, true), Rule::Root))
                .then(|| UnwoundFrame::native(next - 1, slot + 8))
        })
    }
}
