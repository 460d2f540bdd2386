//! Python's functions in place of its interpreter's, and who holds the GIL.

use super::images::{Backing, Images};
use super::names::{Named, Names};
use crate::tasks::Member;
use std::cell::RefCell;
use std::collections::VecDeque;
use std::ops::Range;
use whycpu_python::{Code, Python};

/// Stands for CPython's collector, whose functions a stripped interpreter does not name.
pub const PYTHON_COLLECTOR: &str = "[garbage collection]";

/// What is known of the CPython in one process.
#[derive(Default)]
pub struct Interpreter {
    /// Set once a stack has shown its evaluator. The error is a sentence for the user.
    pub(super) reader: Option<Result<Box<Python>, String>>,
    /// The process's CPU time when the GIL was last read.
    cpu_ns: u64,
}

impl Interpreter {
    pub(super) fn is_read(&self) -> bool {
        matches!(self.reader, Some(Ok(_)))
    }
}

/// The thread that held the GIL at each step, if any did.
#[derive(Default)]
pub struct GilLooks(VecDeque<(u64, Option<u32>)>);

impl GilLooks {
    /// The share of the looks within `time` that found `tid` holding it.
    pub fn share(&self, tid: u32, time: &Range<u64>) -> Option<f32> {
        let looks = self.0.range(self.0.partition_point(|look| look.0 < time.start)..);
        let all = looks.len();
        (all > 0).then(|| looks.filter(|look| look.1 == Some(tid)).count() as f32 / all as f32)
    }

    pub fn forget(&mut self, before_ns: u64) {
        self.0.drain(..self.0.partition_point(|look| look.0 < before_ns));
    }
}

impl Member {
    /// Opens the interpreter whose evaluator lies at `address`, and tells whether it can be read.
    pub(super) fn open_python(&mut self, images: &RefCell<Images>, address: u64) -> bool {
        let backing = self.space.region(address).map(|region| region.backing(self.identity(), images));
        let (Some(Backing::Image(image, bias)), Some(process)) = (backing, self.open()) else { return false };
        let reader = Python::open(&process, image, *bias).map(Box::new);
        if reader.is_err() && !process.is_alive() {
            return false;
        }
        let is_readable = reader.is_ok();
        self.space.wants_haste |= is_readable;
        self.space.interpreter.reader =
            Some(reader.map_err(|cause| format!("Python's functions have no names: {cause}.")));
        is_readable
    }

    /// Why its Python functions have no names.
    pub fn python_shortcoming(&self) -> Option<&String> {
        self.space.interpreter.reader.as_ref()?.as_ref().err()
    }

    /// Looks at the GIL. This is done by the clock, since a thread may hold it without running.
    pub fn look_at_gil(&mut self, time_ns: u64) {
        let Interpreter { reader: Some(Ok(python)), cpu_ns } = &mut self.space.interpreter else { return };
        let has_run = std::mem::replace(cpu_ns, self.reading.cpu_ns) != self.reading.cpu_ns;
        let unchanged = self.gil.0.back().map(|look| look.1).filter(|_| !has_run);
        self.gil.0.extend(unchanged.or_else(|| python.gil_holder()).map(|holder| (time_ns, holder)));
        python.close_files();
    }
}

impl Names {
    /// A Python function. Only the `leaf` of a stack needs its line.
    pub(super) fn in_python(&mut self, code: &Code, line: Option<u32>, leaf: bool) -> Named {
        let module = self.catalog.script(&mut self.tables, &code.file);
        let line = line.filter(|_| leaf);
        Named {
            function: self.catalog.named(&mut self.tables, module, &code.name, None),
            site: line.map(u64::from),
            location: line.map(|line| self.catalog.location(&mut self.tables, &code.file, line)),
            is_generated: false,
        }
    }
}
