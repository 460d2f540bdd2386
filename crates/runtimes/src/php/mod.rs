//! PHP 8.1 to 8.5.
//!
//! A function's bytecode is its *op array*, and one instruction an *opline*. Built by GCC, the evaluator keeps its frame
//! and its opline in two fixed registers.

mod frames;
mod layout;
mod op_array;
mod op_arrays;
mod pcre;

use crate::interpreter::{InterpreterFunctions, Role};
use crate::language::Language;
use crate::pages::Pages;
use crate::runtime::{MixedFrame, NativeStack, Runtime, Target, Unsupported};
use crate::vm_stack::{self, Callers, Frame, Growth, Place};
use layout::Layout;
use op_arrays::OpArrays;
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
    Ok(Box::new(Php {
        pages: Pages::new(target),
        layout,
        functions,
        op_arrays: OpArrays::new(layout),
        callers: Callers::new(Growth::Up),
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
    }

    fn unwind(&mut self, _tid: u32, frame: &GeneratedFrame) -> Option<GeneratedStep> {
        Some(GeneratedStep { role: FrameRole::Transition, caller: Ok(pcre::caller(&mut self.pages, frame)?) })
    }

    fn mix_frames(&mut self, stack: &NativeStack, mixed: &mut Vec<MixedFrame>) {
        let Self { pages, layout, op_arrays, callers, functions, .. } = self;
        let role = |frame: &UnwoundFrame| match frame.role {
            FrameRole::Transition => Role::Internal,
            _ => functions.role_at(frame.address),
        };
        let roles: Vec<Role> = stack.frames.iter().map(role).collect();
        // Only the main thread runs PHP, so the live stack says nothing of a thread that an extension has started.
        if roles.contains(&Role::Evaluator) || !stack.is_complete && callers.has_read(stack.tid) {
            callers.learn(stack.tid, pages, |pages| frames::read(pages, layout, op_arrays));
        }
        let places = self.places(stack, &roles);
        vm_stack::mix(stack, &roles, &places, &self.callers, mixed);
    }
}

impl Php {
    fn places(&mut self, stack: &NativeStack, roles: &[Role]) -> Vec<Place> {
        let mut inner = [0; 2];
        let place = |index| {
            // They are the last two preserved registers: r14 and r15, or x27 and x28.
            let registers @ [frame, opline] =
                stack.registers_of(index).last_chunk().copied().unwrap_or_default();
            // The evaluator's unwind table does not restore them, so an inner one's values may show through.
            let [inner_frame, inner_opline] = std::mem::replace(&mut inner, registers);
            if index > 0 && ([0, inner_frame].contains(&frame) || [0, inner_opline].contains(&opline)) {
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
