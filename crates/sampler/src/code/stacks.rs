//! Unwinds and names each sample.

use super::entry::{self, Entry};
use super::images::Images;
use super::kernel::KernelFrames;
use super::names::{Moment, Named, Names, UNNAMED_CODE};
use super::paths::{Path, Paths};
use super::python::PYTHON_COLLECTOR;
use crate::tasks::{Key, Member};
use std::cell::RefCell;
use std::collections::VecDeque;
use whycpu_linux::machine::monotonic_ns;
use whycpu_profile::{Function, Id, KERNEL_MODULE, Location};
use whycpu_python::{Entry as Woven, Stack};
use whycpu_symbols::{Preparer, Registers, Unwinder, UnwoundFrame as Frame};

/// A thread's state, as a source gives it.
pub struct Observed<'a> {
    pub tid: u32,
    /// A thread of the kernel has none.
    pub registers: Option<Registers>,
    pub stack: &'a [u8],
    /// Its addresses in the kernel, innermost first.
    pub kernel: &'a [u64],
}

#[derive(Clone, Copy)]
pub struct Sample {
    pub time_ns: u64,
    pub thread: Key,
    pub path: Id<Path>,
    /// The address in the innermost function.
    pub site: Option<u64>,
    /// The line there, where the catalog cannot find it by the address.
    pub location: Option<Id<Location>>,
    /// How many registers differ from those of the thread's previous sample.
    pub changed_registers: u8,
    pub is_complete: bool,
    pub is_in_kernel: bool,
}

pub struct Stacks {
    pub names: Names,
    pub images: RefCell<Images>,
    pub paths: Paths,
    pub samples: VecDeque<Sample>,
    /// Counts the batches in which samples arrive.
    pub batch: u64,
    pub(super) kernel: KernelFrames,
    pub(super) paths_when_tidied: usize,
    pub(super) unwinder: Unwinder,
    /// The stack at hand, innermost first.
    pub(super) frames: Vec<Frame>,
    entries: Vec<Woven>,
    named: Vec<Named>,
}

impl Stacks {
    pub fn new() -> Self {
        Self {
            names: Names::new(Preparer::start()),
            images: RefCell::default(),
            paths: Paths::default(),
            samples: VecDeque::new(),
            batch: 1,
            kernel: KernelFrames::default(),
            paths_when_tidied: 0,
            unwinder: Unwinder::default(),
            frames: Vec::new(),
            entries: Vec::new(),
            named: Vec::new(),
        }
    }

    pub fn add_sample(
        &mut self,
        member: &mut Member,
        observed: &Observed,
        thread: Key,
        time_ns: u64,
        changed_registers: u8,
        entry: &mut Entry,
    ) {
        let is_complete = self.name(member, observed, time_ns);
        if is_complete {
            entry.learn(
                &self.names.tables,
                observed.tid == member.pid,
                &self.named[observed.kernel.len().min(1)..],
            );
        } else {
            self.named.push(self.names.cut());
        }
        if member.main_entry.is_none() {
            self.name_executable(member);
        }
        let Some(path) = self.paths.intern(None, self.named.iter().rev().map(|named| named.function)) else {
            return;
        };
        let (Named { site, location, .. }, is_in_kernel) = (self.named[0], !observed.kernel.is_empty());
        self.samples.push_back(Sample {
            time_ns,
            thread,
            path,
            site,
            location,
            changed_registers,
            is_complete,
            is_in_kernel,
        });
        if is_in_kernel {
            self.add_kernel_frames(time_ns, thread, observed.kernel);
        }
        if let Some(generated) = &mut member.space.generated {
            let named = self.named.iter().rev().enumerate().filter(|(_, named)| named.is_generated);
            let frames: Vec<_> =
                named.clone().filter_map(|(depth, named)| Some((depth, named.site?))).collect();
            if !frames.is_empty() {
                let mut names = named.map(|(_, named)| &self.names.tables.functions[named.function].name);
                generated.remember(time_ns, thread, &frames, names.any(|name| name == UNNAMED_CODE));
            }
        }
    }

    /// What a blocked thread waits in, such as `pthread_cond_wait from take_job`.
    pub fn describe_wait(
        &mut self,
        member: &mut Member,
        observed: &Observed,
        entry: &mut Entry,
    ) -> Option<String> {
        if self.name(member, observed, monotonic_ns()) {
            entry.learn(&self.names.tables, observed.tid == member.pid, &self.named);
        }
        entry::describe_wait(&self.names.tables, &self.named)
    }

    pub fn function_at(&mut self, member: &mut Member, address: u64) -> Id<Function> {
        let moment = Moment { time_ns: monotonic_ns(), batch: self.batch };
        self.names.user(member, &self.images, moment, address, false).function
    }

    /// Fills `self.named` with the stack, and tells whether that reaches the thread's root.
    fn name(&mut self, member: &mut Member, observed: &Observed, time_ns: u64) -> bool {
        self.named.clear();
        let is_in_kernel = !observed.kernel.is_empty();
        self.named.extend(is_in_kernel.then(|| self.names.by_name(KERNEL_MODULE, KERNEL_MODULE)));
        // A thread that has given up its memory, on its way out or to another program, is the kernel's alone.
        let Some(registers) = observed.registers.filter(|_| !is_in_kernel || !observed.stack.is_empty())
        else {
            return is_in_kernel;
        };
        member.ensure_space();
        if member.space.region(registers.instruction_pointer().0).is_none() {
            if is_in_kernel {
                return true;
            }
            member.space.doubt();
            member.ensure_space();
        }
        let is_complete = self.unwind(member, observed, registers);
        self.name_frames(member, observed, is_complete, Moment { time_ns, batch: self.batch });
        // A thread that has yet to leave the call that made it has no other frame.
        let is_clone = |named: &Named| {
            self.names.tables.functions[named.function].name.trim_start_matches('_').starts_with("clone")
        };
        is_complete || (self.frames.len() == 1 && self.named.last().is_some_and(is_clone))
    }

    /// Adds `self.frames` to `self.named`, with Python's functions in place of its interpreter's.
    fn name_frames(&mut self, member: &mut Member, observed: &Observed, is_complete: bool, moment: Moment) {
        self.entries.clear();
        if let Some(Ok(python)) = &mut member.space.interpreter.reader {
            let registers = self.unwinder.preserved_registers();
            python.start_batch(self.batch);
            let (tid, frames, bytes) = (observed.tid, &self.frames, observed.stack);
            python.weave(&Stack { tid, frames, registers, bytes, is_whole: is_complete }, &mut self.entries);
        } else {
            self.entries.extend((0..self.frames.len()).map(Woven::Native));
        }
        let mut evaluator = None;
        for entry in &self.entries {
            let is_leaf = self.named.is_empty();
            self.named.push(match entry {
                Woven::Native(index) => {
                    let address = self.frames[*index].address;
                    let named = self.names.user(member, &self.images, moment, address.0, is_leaf);
                    let name = &self.names.tables.functions[named.function].name;
                    evaluator = evaluator.or((name == whycpu_python::EVALUATOR).then_some(address));
                    // The trampolines of `python -X perf` would show each function twice.
                    let is_trampoline = name.starts_with("py::") && name.contains(".py");
                    if is_trampoline && !is_leaf && member.space.interpreter.is_read() {
                        continue;
                    }
                    named
                }
                Woven::Python(code, line) => self.names.in_python(code, *line, is_leaf),
                Woven::Collector => self.names.by_name("[python]", PYTHON_COLLECTOR),
            });
        }
        let unopened = evaluator.filter(|_| member.space.interpreter.reader.is_none());
        if unopened.is_some_and(|address| member.open_python(&self.images, address.0)) {
            self.named.truncate(observed.kernel.len().min(1));
            self.name_frames(member, observed, is_complete, moment);
        }
    }

    pub fn forget(&mut self, before_ns: u64) {
        self.kernel.forget(before_ns);
        while self.samples.front().is_some_and(|sample| sample.time_ns < before_ns) {
            self.samples.pop_front();
        }
    }
}
