//! Python functions and lines among the native frames of a live, unmodified CPython, and the GIL's holder.
//!
//! The interpreter is never stopped, so its frames have moved on by the time that a sample is read. But each
//! native frame of its evaluator keeps the next bytecode's address in a register, and the sample has those.
//! That gives the function and the line at the very instant. The Python callers that have no native frame of
//! their own are taken from the last time that this function was seen running at this place.
//!
//! The process is only read, and nothing in it is trusted: an object that fails its checks has no name.

mod callers;
mod code;
mod codes;
mod frames;
mod layout;
mod line_table;
mod native;
mod remote;
mod slots;
mod threads;

pub use code::Code;
pub use layout::Unreadable;
pub use native::EVALUATOR;

use callers::Callers;
use codes::{Codes, Sampled};
use layout::Layout;
use native::{Native, Role};
use remote::Remote;
use slots::Slots;
use std::sync::Arc;
use threads::Threads;
use whycpu_linux::process::Process;
use whycpu_symbols::{Image, Preserved, UnwoundFrame as Frame};

/// One frame of a stack in which Python's functions stand in place of the interpreter's.
#[derive(Clone, Debug)]
pub enum Entry {
    /// The native frame at this index.
    Native(usize),
    /// A Python function, and the line that it is at.
    Python(Arc<Code>, Option<u32>),
    /// The collector of reference cycles.
    Collector,
}

/// One thread's native stack at the instant of a sample.
pub struct Stack<'a> {
    /// The thread.
    pub tid: u32,
    /// Its frames, innermost first.
    pub frames: &'a [Frame],
    /// The registers of the first of them.
    pub registers: &'a [Preserved],
    /// A copy of its start.
    pub bytes: &'a [u8],
    /// Whether the last frame is the root.
    pub is_whole: bool,
}

impl Stack<'_> {
    fn registers(&self, index: usize) -> &[u64] {
        self.registers.get(index).map_or(&[], |values| values)
    }

    fn contents(&self, index: usize) -> Option<&[u8]> {
        let offset = |index: usize| {
            self.frames.get(index)?.stack_pointer.0.checked_sub(self.frames[0].stack_pointer.0)
        };
        self.bytes.get(offset(index)? as usize..offset(index + 1)? as usize)
    }
}

/// The interpreter in one process.
pub struct Python {
    remote: Remote,
    native: Native,
    threads: Threads,
    codes: Codes,
    slots: Slots,
    callers: Callers,
    batch: u64,
}

impl Python {
    /// The interpreter in `image`, whose addresses lie `bias` higher in `process` than in the file.
    pub fn open(process: &Process, image: &Arc<Image>, bias: u64) -> Result<Self, Unreadable> {
        Ok(Self {
            remote: Remote::new(process, Layout::of(image, bias)?)?,
            native: Native::new(image, bias),
            threads: Threads::new(process)?,
            batch: 0,
            codes: Codes::default(),
            slots: Slots::default(),
            callers: Callers::default(),
        })
    }

    /// Announces the `batch` of samples at hand. The process is read afresh for each.
    pub fn start_batch(&mut self, batch: u64) {
        if std::mem::replace(&mut self.batch, batch) != batch {
            self.remote.refresh();
        }
    }

    /// Gives up its file descriptor until it is needed again.
    pub fn close_files(&mut self) {
        self.remote.close();
    }

    /// The thread that holds the GIL now, if one does. `None` if that cannot be told, or there is no GIL.
    pub fn gil_holder(&mut self) -> Option<Option<u32>> {
        self.remote.refresh();
        self.threads.gil_holder(&mut self.remote)
    }

    /// Replaces `entries` with the frames of `stack`, innermost first.
    pub fn weave(&mut self, stack: &Stack, entries: &mut Vec<Entry>) {
        let &Stack { tid, frames, is_whole, .. } = stack;
        entries.clear();
        let roles = self.native.roles(&mut self.remote, frames);
        let mut evaluators = (0..roles.len()).filter(|&index| roles[index] == Role::Evaluator).peekable();
        let sampled_levels = evaluators.clone().count();
        let live_levels = if sampled_levels > 0 { self.look_at(tid) } else { 0 };
        let mut level = if is_whole { sampled_levels } else { sampled_levels.max(live_levels) };
        let has_moved_on = level != live_levels;
        for (index, role) in roles.iter().enumerate() {
            match role {
                Role::Evaluator => {
                    level -= 1;
                    evaluators.next();
                    let sampled = self.locate(stack, index);
                    // On its way in and out, the evaluator has no instruction, or still has its caller's.
                    let is_passing = |&outer: &usize| {
                        sampled
                            .as_ref()
                            .map_or(has_moved_on, |sampled| stack.registers(outer).contains(&sampled.witness))
                    };
                    if entries.is_empty() && evaluators.peek().is_some_and(is_passing) {
                        continue;
                    }
                    let before = entries.len();
                    self.callers.add_activation(
                        tid,
                        level,
                        sampled.as_ref(),
                        stack.registers(index),
                        entries,
                    );
                    if entries.len() == before {
                        entries.push(Entry::Native(index));
                    }
                }
                Role::Machinery if sampled_levels > 0 && index + 1 < roles.len() => {}
                Role::Collector if evaluators.peek().is_some() => {
                    // What the collector calls is its own work, unless it runs a finalizer.
                    let own = entries.iter().rposition(|entry| matches!(entry, Entry::Python(..)));
                    entries.truncate(own.map_or(0, |last| last + 1));
                    entries.push(Entry::Collector);
                }
                _ => entries.push(Entry::Native(index)),
            }
        }
        // A cut stack lacks its outer native frames, but their Python frames are known.
        for level in (0..level).rev() {
            self.callers.add_activation(tid, level, None, &[], entries);
        }
    }

    /// Where the evaluator's frame at `index` was.
    fn locate(&mut self, stack: &Stack, index: usize) -> Option<Sampled> {
        let frame = stack.contents(index).unwrap_or_default();
        let by_registers = self.codes.locate(&mut self.remote, stack.registers(index));
        by_registers.iter().for_each(|sampled| self.slots.learn(frame, sampled));
        by_registers.or_else(|| self.slots.locate(&mut self.remote, &mut self.codes, frame))
    }

    /// Reads the thread's frames, once in a batch, and tells how often it has entered the evaluator.
    fn look_at(&mut self, tid: u32) -> usize {
        if !self.callers.is_current(tid, self.remote.batch()) {
            let innermost = self.threads.innermost_frame(&mut self.remote, tid);
            let stack = innermost.map(|frame| frames::read(&mut self.remote, &mut self.codes, frame));
            self.callers.learn(tid, self.remote.batch(), stack.unwrap_or_default());
        }
        self.callers.levels(tid)
    }
}
