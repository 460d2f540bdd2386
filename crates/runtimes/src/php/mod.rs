//! PHP 8.1 to 8.5.
//!
//! A function's bytecode is its *op array*, and one instruction an *opline*. Built by GCC, the evaluator keeps its frame
//! and its opline in two fixed registers.

mod frames;
mod layout;
mod op_array;
mod op_arrays;
mod pcre;
mod prologue;

use crate::interpreter::{InterpreterFunctions, Role};
use crate::language::Language;
use crate::pages::{PAGE, Pages};
use crate::runtime::{MixedFrame, NativeStack, Runtime, Target, Unsupported};
use crate::vm_stack::{Callers, Frame, Growth, Place, Sample, StackId};
use layout::Layout;
use op_arrays::OpArrays;
use prologue::Prologue;
use rustc_hash::FxHashSet;
use std::sync::Arc;
use whycpu_address::LoadBias;
use whycpu_symbols::{FrameRole, GeneratedFrame, GeneratedStep, Image, UnwoundFrame};

const EVALUATOR: &str = "execute_ex";
const COLLECTOR: &str = "zend_gc_collect_cycles";

pub(crate) const PHP: Language = Language {
    interpreters: &[EVALUATOR],
    collector_functions: &[COLLECTOR],
    attach: Some(attach),
    ..Language::named("PHP")
};

/// The interpreter in one process.
struct Php {
    pages: Pages,
    layout: Layout,
    functions: InterpreterFunctions,
    op_arrays: OpArrays,
    callers: Callers,
    prologue: Option<Prologue>,
    /// The pages that hold code of PHP's own JIT, in which no prologue of a pattern need be sought.
    jit_pages: FxHashSet<u64>,
    /// Whether the registers have ever told a place. They never do in a build by another compiler.
    has_fixed_registers: bool,
}

fn attach(
    target: Arc<dyn Target>,
    image: &Arc<Image>,
    bias: LoadBias,
) -> Result<Box<dyn Runtime>, Unsupported> {
    let layout = Layout::of(image, bias)?;
    let mut functions = InterpreterFunctions::new(image, bias, "php", role_of);
    functions.evaluator = image.exported_symbol(EVALUATOR);
    let prologue = functions.evaluator.and_then(|start| Prologue::decode(image.bytes_at(start)?));
    Ok(Box::new(Php {
        pages: Pages::new(target.clone()),
        layout,
        functions,
        op_arrays: OpArrays::new(layout),
        callers: Callers::new(target, Growth::Up),
        prologue,
        jit_pages: FxHashSet::default(),
        has_fixed_registers: false,
    }))
}

fn role_of(name: &str) -> Option<Role> {
    /// How the names of built-in functions and methods begin, and of those that do their work.
    const BUILT_IN: [&str; 6] = ["zif_", "zim_", "php_", "PHP_", "zend_sort", "compile_file"];
    if name == COLLECTOR {
        Some(Role::Collector)
    } else if BUILT_IN.iter().any(|prefix| name.starts_with(prefix)) {
        Some(Role::Shown)
    } else {
        (name.starts_with("zend_") || name.starts_with("ZEND_")).then_some(Role::Internal)
    }
}

impl Runtime for Php {
    fn refresh(&mut self) {
        self.pages.refresh();
        self.callers.start_batch();
    }

    fn unwind(&mut self, _tid: u32, frame: &GeneratedFrame) -> Option<GeneratedStep> {
        let address = frame.registers.instruction_pointer().0;
        let page = address / PAGE as u64;
        if !self.jit_pages.contains(&page)
            && let Some(bytes) = pcre::frame_bytes(&mut self.pages, address)
        {
            return Some(GeneratedStep {
                role: FrameRole::Transition,
                caller: Ok(pcre::caller(frame, bytes)?),
            });
        }
        let caller = self.prologue.as_ref()?.caller(frame)?;
        self.jit_pages.insert(page);
        Some(GeneratedStep { role: FrameRole::Script { function: 0, position: 0 }, caller: Ok(caller) })
    }

    fn mix_frames(&mut self, stack: &NativeStack, mixed: &mut Vec<MixedFrame>) {
        let Self { pages, layout, op_arrays, callers, functions, .. } = self;
        let role = |frame: &UnwoundFrame| match frame.role {
            FrameRole::Transition => Role::Internal,
            FrameRole::Script { .. } => Role::Evaluator,
            FrameRole::Native => functions.role_at(frame.address),
        };
        let roles: Vec<Role> = stack.frames.iter().map(role).collect();
        // Only the main thread runs PHP, so the live stack says nothing of a thread that an extension has started.
        let id = StackId(stack.tid.into());
        if roles.contains(&Role::Evaluator) || !stack.is_complete && callers.has_read(id) {
            callers.learn(id, |live| frames::read(live, pages, layout, op_arrays));
        }
        let places = self.places(stack, &roles);
        let read = |live: &mut Pages| frames::read(live, &mut self.pages, &self.layout, &mut self.op_arrays);
        Sample { stack, id, roles: &roles, places: &places }.mix(&mut self.callers, read, mixed);
    }
}

impl Php {
    fn places(&mut self, stack: &NativeStack, roles: &[Role]) -> Vec<Place> {
        // The registers of the previous evaluator, and what that has saved of its caller's.
        let mut inner: Option<[[u64; 2]; 2]> = None;
        let place = |index| {
            // They are the last two preserved registers: r14 and r15, or x27 and x28.
            let shown: [u64; 2] = stack.registers_of(index).last_chunk().copied().unwrap_or_default();
            let saved = self.prologue.as_ref().zip(stack.bytes_of(index)).map(|(it, bytes)| it.saved(bytes));
            // An inner evaluator's values show through, unless a function between the two has saved them too.
            let [frame, opline] = match inner.replace([shown, saved.unwrap_or_default()]) {
                Some([inner, saved]) => {
                    [0, 1].map(|it| if shown[it] == inner[it] { saved[it] } else { shown[it] })
                }
                None => shown,
            };
            if stack.frames[index].role != FrameRole::Native {
                return Place::Compiled;
            } else if index > 0 && (frame == 0 || opline == 0) {
                return Place::Unknown;
            }
            let Some(op_array) = self.op_arrays.holding(&mut self.pages, opline, frame) else {
                return if self.has_fixed_registers { Place::Unnamed(frame) } else { Place::Unknown };
            };
            self.has_fixed_registers = true;
            Place::Known(Frame::new(frame, &op_array.code, opline))
        };
        (0..roles.len()).filter(|&index| roles[index] == Role::Evaluator).map(place).collect()
    }
}
