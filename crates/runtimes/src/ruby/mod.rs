//! CRuby 3.1 to 4.0.
//!
//! The bytecode of a method or a block is its *iseq*. Each thread and fiber has an *execution context*, whose stack holds
//! *control frames* of one size, from its end downwards.

mod classes;
mod contexts;
mod frames;
mod heap;
mod iseq;
mod iseqs;
mod layout;
mod lines;
mod objects;
mod yjit;

use crate::interpreter::{InterpreterFunctions, Role};
use crate::language::Language;
use crate::pages::Pages;
use crate::runtime::{MixedFrame, NativeStack, Runtime, ScriptFunction, Target, Unsupported};
use crate::vm_stack::{Callers, Code, Frame, Growth, Kind, Place, Sample, StackId};
use contexts::{Context, Contexts};
use iseqs::Iseqs;
use layout::Layout;
use std::rc::Rc;
use std::sync::Arc;
use whycpu_address::{LoadBias, RunAddress};
use whycpu_symbols::{FrameRole, GeneratedFrame, GeneratedStep, Image, UnwoundFrame};

/// Which of the preserved registers hold the evaluator's program counter and control frame: r14 and r15, or x19 and x20.
const EVALUATOR_REGISTERS: [usize; 2] = if cfg!(target_arch = "aarch64") { [0, 1] } else { [4, 5] };

pub(crate) const RUBY: Language = Language {
    interpreters: &["ruby_run_node", "rb_vm_exec"],
    thread_starters: &["thread_start_func_1", "thread_start_func_2", "nt_start_func"],
    collector_functions: &["garbage_collect", "gc_start", "gc_marks", "gc_sweep"],
    attach: Some(attach),
    ..Language::named("Ruby")
};

/// The interpreter in one process.
struct Ruby {
    pages: Pages,
    functions: InterpreterFunctions,
    contexts: Contexts,
    iseqs: Iseqs,
    callers: Callers,
    /// Stands in the place of a method that waits for YJIT.
    compiler: Rc<Code>,
}

fn attach(
    target: Arc<dyn Target>,
    image: &Arc<Image>,
    bias: LoadBias,
) -> Result<Box<dyn Runtime>, Unsupported> {
    let layout = Layout::of(image, bias)?;
    let compiler = ScriptFunction { name: "[YJIT compiler]".to_owned(), file: "<internal:yjit>".to_owned() };
    Ok(Box::new(Ruby {
        pages: Pages::new(target.clone()),
        functions: InterpreterFunctions::new(image, bias, "ruby", role_of),
        contexts: Contexts::new(layout.frame_bytes),
        iseqs: Iseqs::new(target.clone(), layout),
        callers: Callers::new(target, Growth::Down),
        compiler: Code::new(compiler, Kind::Other, 0..0, Vec::new()),
    }))
}

fn role_of(name: &str) -> Option<Role> {
    /// How the names of the functions begin that do the work of the core classes.
    #[rustfmt::skip]
    const BUILT_IN: [&str; 11] = [
        "rb_ary_", "rb_big_", "rb_f_", "rb_hash_", "rb_io_", "rb_mutex_", "rb_reg_", "rb_str_", "rb_thread_", "onig_",
        "ruby_run_node",
    ];
    let begins_with = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
    if begins_with(RUBY.collector_functions) {
        Some(Role::Collector)
    } else if begins_with(&BUILT_IN) {
        Some(Role::Shown)
    } else {
        begins_with(&["rb_", "vm_"]).then_some(Role::Internal)
    }
}

impl Runtime for Ruby {
    fn refresh(&mut self) {
        self.pages.refresh();
        self.callers.start_batch();
    }

    fn unwind(&mut self, _tid: u32, frame: &GeneratedFrame) -> Option<GeneratedStep> {
        yjit::unwind(frame)
    }

    fn mix_frames(&mut self, stack: &NativeStack, mixed: &mut Vec<MixedFrame>) {
        let roles = self.roles(stack);
        let runs_ruby = roles.as_ref().is_none_or(|roles| roles.contains(&Role::Evaluator));
        let context = runs_ruby.then(|| self.read_live_stack(stack)).flatten();
        let Some(roles) = roles.or_else(|| self.roles(stack)) else {
            return mixed.extend((0..stack.frames.len()).map(MixedFrame::Native));
        };
        // A brief thread or fiber has ended by now, and has only the frames that the sample holds.
        let (context, id) = (context.as_ref(), context.as_ref().map_or(StackId(0), Context::id));
        let places = self.places(stack, &roles, context);
        let read = |live: &mut Pages| {
            context
                .map_or(Vec::new(), |context| frames::read(live, &mut self.pages, context, &mut self.iseqs))
        };
        Sample { stack, id, roles: &roles, places: &places }.mix(&mut self.callers, read, mixed);
    }
}

impl Ruby {
    /// `None` until the evaluator has been found.
    fn roles(&mut self, stack: &NativeStack) -> Option<Vec<Role>> {
        self.functions.evaluator?;
        let role = |frame: &UnwoundFrame| match frame.role {
            FrameRole::Script { .. } => Role::Evaluator,
            _ => self.functions.role_at(frame.address),
        };
        Some(stack.frames.iter().map(role).collect())
    }

    /// Reads the frames of the context that `stack` runs in, and gives that.
    fn read_live_stack(&mut self, stack: &NativeStack) -> Option<Context> {
        let Self { pages, functions, contexts, iseqs, callers, .. } = self;
        let context = contexts.of(pages, stack)?;
        callers.learn(context.id(), |live| {
            let frames = frames::read(live, pages, &context, iseqs);
            // A stripped evaluator has no name, but each instruction begins with the address of its code there.
            for frame in &frames {
                if functions.evaluator.is_none() {
                    let label = pages.pointer(frame.code.bytecode.start, 0);
                    functions.evaluator = label.and_then(|label| functions.entry(RunAddress(label)));
                }
            }
            frames
        });
        Some(context)
    }

    fn places(&mut self, stack: &NativeStack, roles: &[Role], context: Option<&Context>) -> Vec<Place> {
        let mut inner = 0;
        let place = |index: usize| {
            let [counter, frame] =
                EVALUATOR_REGISTERS.map(|it| *stack.registers_of(index).get(it).unwrap_or(&0));
            let (frame, instructions) = match stack.frames[index].role {
                FrameRole::Script { function: frame, position } => {
                    (frame, [yjit::instruction(&mut self.pages, position, index > 0), None])
                }
                // The counter has passed the running instruction, unless that has yet to begin.
                _ => (frame, [Some(counter.wrapping_sub(8)), Some(counter)]),
            };
            if context.is_some_and(|it| !it.has_frame(frame)) || std::mem::replace(&mut inner, frame) == frame
            {
                return if index == 0 { Place::Passing } else { Place::Unknown };
            }
            if let Some(stub) = stack.frames.get(index).filter(|it| index > 0 && it.role != FrameRole::Native)
                && instructions[0].is_none()
                && yjit::is_stub(&mut self.pages, stub.address.0.wrapping_add(1))
            {
                return Place::Known(Frame::new(frame, &self.compiler, 0));
            }
            let known = [Iseqs::holding, Iseqs::search].into_iter().find_map(|find| {
                instructions.into_iter().flatten().find_map(|instruction| {
                    let iseq = find(&mut self.iseqs, &mut self.pages, instruction, frame)?;
                    Some(Frame::new(frame, &iseq.code, instruction))
                })
            });
            known.map_or(Place::Unnamed(frame), Place::Known)
        };
        (0..roles.len()).filter(|&index| roles[index] == Role::Evaluator).map(place).collect()
    }
}
