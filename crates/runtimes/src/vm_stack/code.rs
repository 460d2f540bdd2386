//! A function's bytecode, and a frame that runs it.

use crate::runtime::{MixedFrame, ScriptFunction};
use rustc_hash::FxBuildHasher;
use std::hash::BuildHasher;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// A function or a method.
    Named,
    /// A block or a closure.
    Block,
    /// The top level of a file or the body of a class, for instance.
    Other,
}

pub(crate) struct Code {
    /// Stays the same when the function is compiled again, as it may be for every request.
    pub id: u64,
    pub kind: Kind,
    pub bytecode: Range<u64>,
    function: Arc<ScriptFunction>,
    /// The line of each unit of the bytecode, or 0.
    lines: Vec<u32>,
}

impl Code {
    /// The `bytecode` consists of as many equal units as there are `lines`.
    pub fn new(function: ScriptFunction, kind: Kind, bytecode: Range<u64>, lines: Vec<u32>) -> Rc<Self> {
        let id = FxBuildHasher.hash_one((&function.name, &function.file, &lines));
        Rc::new(Self { id, kind, bytecode, function: Arc::new(function), lines })
    }

    /// Whether it is a block that `caller` was handed by another file. Such a caller, like `Array#each`, lies in many
    /// stacks and tells none apart.
    pub(super) fn is_callback_of(&self, caller: &Self) -> bool {
        self.kind == Kind::Block && self.function.file != caller.function.file
    }

    /// The number of the unit at `address`.
    pub fn index(&self, address: u64) -> Option<usize> {
        let Range { start, end } = self.bytecode;
        self.bytecode
            .contains(&address)
            .then(|| ((address - start) * self.lines.len() as u64 / (end - start)) as usize)
    }

    /// The line of the instruction at `address`.
    pub fn line(&self, address: u64) -> Option<u32> {
        self.lines.get(self.index(address)?).copied().filter(|&line| line > 0)
    }
}

/// One frame on the interpreter's stack.
#[derive(Clone)]
pub(crate) struct Frame {
    pub address: u64,
    pub code: Rc<Code>,
    pub line: Option<u32>,
    /// Whether it is the outermost one that its native frame of the evaluator runs.
    pub is_entry: bool,
}

impl Frame {
    /// The frame at `address`, which runs `code` and stands at `instruction`.
    pub fn new(address: u64, code: &Rc<Code>, instruction: u64) -> Self {
        Self { address, code: code.clone(), line: code.line(instruction), is_entry: false }
    }

    /// Whether both run the same function at the same address.
    pub(super) fn is(&self, other: &Self) -> bool {
        self.is_at(other.address, &other.code)
    }

    pub(super) fn is_at(&self, address: u64, code: &Code) -> bool {
        self.address == address && self.code.id == code.id
    }

    pub(super) fn mixed(&self) -> MixedFrame {
        MixedFrame::Script { function: Arc::clone(&self.code.function), line: self.line }
    }
}
