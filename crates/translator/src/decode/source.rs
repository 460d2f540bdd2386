//! What the translator has to be told about the code that it translates.

use iced_x86::Instruction;
use std::ops::Range;
use whycpu_address::{LoadBias, RunAddress};

/// The code of one function in the target.
pub trait CodeSource {
    /// Fills `page` with the bytes at `address`, and tells whether they could be read.
    fn read(&self, address: RunAddress, page: &mut [u8]) -> bool;

    /// Whether the code at `address` has the same [`FunctionFacts`], and so may be in the same fragment.
    fn covers(&self, address: RunAddress) -> bool;

    /// How `instruction` is to be run. `bytes` start with it. Each instruction is asked about once, in the order
    /// in which they are found.
    fn classify(&mut self, instruction: &Instruction, bytes: &[u8]) -> InstructionClass;
}

/// How an instruction is to be run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InstructionClass {
    /// In the cache, if the translator knows how.
    Ordinary,
    /// It is a string instruction with a `rep` prefix, whose iterations are logged.
    Repeated,
    /// It is a `syscall` without a prefix.
    SystemCall,
    /// The thread leaves the cache, and the translator's caller carries the instruction out.
    Emulated(EmulationId),
    /// The thread leaves the cache, and is single-stepped over the original.
    SingleStepped,
}

/// The caller's own number for a way to emulate an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EmulationId(pub u8);

/// The caller's own number for a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FunctionKey(pub u32);

/// What a symbol table says of some code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CodeKind {
    /// It is a whole function.
    Function,
    /// It is a PLT stub or a split-off part such as `foo.cold`, and runs on behalf of the code that led to it.
    Part,
    /// It lies in no known function. All such code of a module shares one key.
    Unnamed,
}

/// What holds for all the code of a fragment.
#[derive(Clone, Debug)]
pub struct FunctionFacts {
    /// The function that it belongs to.
    pub key: FunctionKey,
    /// What kind of code that is.
    pub kind: CodeKind,
    /// The addresses of the whole function.
    pub bounds: Range<RunAddress>,
    /// The load bias of its module.
    pub bias: LoadBias,
    /// Whether its instructions are to be counted.
    pub is_counted: bool,
    /// Whether it can change without a system call, so that each block has to check its original before it runs.
    pub is_changeable: bool,
    /// Whether it is the evaluator of the interpreter that the translator has been told of, or a part of that.
    pub is_evaluator: bool,
}

impl FunctionFacts {
    /// Whether `address` may belong to the same function.
    #[inline]
    pub(crate) fn may_own(&self, address: RunAddress) -> bool {
        self.kind == CodeKind::Unnamed || self.bounds.contains(&address)
    }

    /// How far into the function `address` lies, if it is a whole one.
    #[inline]
    pub(crate) fn offset_of(&self, address: RunAddress) -> Option<u32> {
        (address - self.bounds.start).try_into().ok().filter(|_| self.kind == CodeKind::Function)
    }
}
