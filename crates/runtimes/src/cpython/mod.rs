//! CPython 3.10 and later.
//!
//! The *evaluator* is the native function that runs bytecode. One of its native frames runs one or more Python
//! frames, which together are an *activation*. An activation's *level* is the number of activations outside it.
//!
//! The interpreter is never stopped, so its frames have moved on by the time that a sample is read. But each native
//! frame of the evaluator keeps the next bytecode's address in a register, and the sample has those. That gives the
//! innermost function and line of each activation at the very instant. Its callers within the activation are taken
//! from the last time that this function was seen running at this place.

mod attributes;
mod callers;
mod code;
mod code_table;
mod counting;
mod frames;
mod layout;
mod line_table;
mod locks;
mod native;
mod program;
mod remote;
mod spills;
mod threads;

use crate::interpreter::{Role, add_collector};
use crate::language::Language;
use crate::runtime::{
    GlobalLock, MixedFrame, NativeStack, Runtime, ScriptFunction, ScriptLock, Target, Unsupported,
};
use callers::Callers;
use code_table::{CodeTable, SampledInstruction};
pub use counting::{FrameLayout, Interpreter, RunningFunction};
use layout::Layout;
use native::{EVALUATOR, NativeFunctions};
use remote::Remote;
use spills::Spills;
use std::sync::Arc;
use threads::ThreadStates;
use whycpu_address::LoadBias;
use whycpu_symbols::Image;

pub(crate) const PYTHON: Language = Language {
    name: "Python",
    interpreters: &[EVALUATOR],
    libraries: &[],
    thread_starters: &["pythread_wrapper", "thread_run"],
    threading_files: &["threading.py"],
    library_folders: &[],
    collector_functions: &["gc_collect", "_PyGC_Collect", "_Py_RunGC", "deduce_unreachable"],
    collector_threads: &[],
    allocator_functions: &[],
    polling_functions: &[
        "threading.py:is_set",
        "threading.py:is_alive",
        "queue.py:empty",
        "queue.py:get_nowait",
        "queues.py:empty",
        "subprocess.py:poll",
        "process.py:is_alive",
        "_base.py:done",
        "selectors.py:select",
    ],
    handoff_functions: &["queue.py:_get"],
    spawning_functions: &[
        "threading.py:start",
        "process.py:start",
        "subprocess.py:__init__",
        "subprocess.py:run",
    ],
    attach: Some(attach),
};

/// Whether `image` holds the interpreter, and exports it.
pub(crate) fn is_in(image: &Image) -> bool {
    image.exported_symbol(EVALUATOR).is_some()
}

/// The interpreter in one process.
struct CPython {
    remote: Remote,
    native: NativeFunctions,
    threads: ThreadStates,
    codes: CodeTable,
    spills: Spills,
    callers: Callers,
}

fn attach(
    target: Arc<dyn Target>,
    image: &Arc<Image>,
    bias: LoadBias,
) -> Result<Box<dyn Runtime>, Unsupported> {
    Ok(Box::new(CPython {
        remote: Remote::new(Arc::clone(&target), Layout::of(image, bias)?),
        native: NativeFunctions::new(image, bias),
        threads: ThreadStates::new(target),
        codes: CodeTable::default(),
        spills: Spills::default(),
        callers: Callers::default(),
    }))
}

impl Runtime for CPython {
    fn refresh(&mut self) {
        self.remote.refresh();
    }

    fn mix_frames(&mut self, stack: &NativeStack, frames: &mut Vec<MixedFrame>) {
        let tid = stack.tid;
        let roles = self.native.roles(&mut self.remote, stack.frames);
        let mut evaluators = (0..roles.len()).filter(|&index| roles[index] == Role::Evaluator).peekable();
        let sampled_levels = evaluators.clone().count();
        let live_levels =
            if sampled_levels > 0 || !stack.is_complete { self.read_live_stack(tid) } else { 0 };
        let mut level = if stack.is_complete { sampled_levels } else { sampled_levels.max(live_levels) };
        let has_moved_on = level != live_levels;
        for (index, role) in roles.iter().enumerate() {
            match role {
                Role::Evaluator => {
                    level -= 1;
                    evaluators.next();
                    let sampled = self.locate(stack, index);
                    // On its way in and out, the evaluator has no instruction, or still has its caller's.
                    let is_entering_or_leaving = |&outer: &usize| {
                        let outer_registers = stack.registers_of(outer);
                        sampled.as_ref().map_or(has_moved_on, |it| outer_registers.contains(&it.register))
                    };
                    if frames.is_empty() && evaluators.peek().is_some_and(is_entering_or_leaving) {
                        continue;
                    }
                    let (before, registers) = (frames.len(), stack.registers_of(index));
                    self.callers.add_activation(tid, level, sampled.as_ref(), registers, frames);
                    if frames.len() == before {
                        frames.push(MixedFrame::Native(index));
                    }
                }
                Role::Internal if sampled_levels > 0 && index + 1 < roles.len() => {}
                Role::Collector if evaluators.peek().is_some() => add_collector(frames),
                _ => frames.push(MixedFrame::Native(index)),
            }
        }
        if sampled_levels == 0 && !stack.is_complete {
            return self.callers.add_under_cut(stack, frames);
        }
        // A cut stack lacks its outer native frames, but their Python frames are known.
        for level in (0..level).rev() {
            self.callers.add_activation(tid, level, None, &[], frames);
        }
    }

    /// `python -X perf` generates one for each Python function.
    fn is_trampoline(&self, name: &str) -> bool {
        name.starts_with("py::") && name.contains(".py")
    }

    /// A `threading.Thread` is the first argument of the outermost frame of its thread.
    fn thread_name(&mut self, tid: u32) -> Option<String> {
        let innermost = self.threads.innermost_frame(&mut self.remote, tid)?;
        let activations = frames::read(&mut self.remote, &mut self.codes, innermost);
        let root = activations.first()?.first()?;
        let ScriptFunction { name, file } = &*root.code.function;
        if !name.ends_with("_bootstrap") || !file.ends_with("threading.py") {
            return None;
        }
        let thread = frames::first_local(&mut self.remote, root)?;
        let name = attributes::find(&mut self.remote, thread, "_name")?;
        self.remote.text(name)
    }

    fn global_lock(&mut self) -> Option<GlobalLock> {
        self.threads.gil(&mut self.remote)
    }

    fn awaited_lock(&mut self, _tid: u32, futex: u64, stack: &[u8]) -> Option<ScriptLock> {
        locks::awaited(&mut self.remote, &mut self.threads, futex, stack)
    }
}

impl CPython {
    /// The instruction that the evaluator's frame at `index` was running.
    fn locate(&mut self, stack: &NativeStack, index: usize) -> Option<SampledInstruction> {
        let frame = stack.bytes_of(index).unwrap_or_default();
        let by_registers = self.codes.locate(&mut self.remote, stack.registers_of(index));
        by_registers.iter().for_each(|sampled| self.spills.learn(frame, sampled));
        by_registers.or_else(|| self.spills.locate(&mut self.remote, &mut self.codes, frame))
    }

    /// Reads the thread's Python frames, once in a batch, and tells how many activations it has.
    fn read_live_stack(&mut self, tid: u32) -> usize {
        if !self.callers.is_current(tid, self.remote.batch()) {
            let innermost = self.threads.innermost_frame(&mut self.remote, tid);
            let stack = innermost.map(|frame| frames::read(&mut self.remote, &mut self.codes, frame));
            self.callers.learn(tid, self.remote.batch(), stack.unwrap_or_default());
        }
        self.callers.levels(tid)
    }
}
