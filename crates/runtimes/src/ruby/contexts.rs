//! Finds the execution context of a sample.
//!
//! The interpreter passes the context from call to call, so it is among the registers of the native frames. That holds
//! for every thread, fiber and Ractor, and takes no list of them.

use crate::code_ranges::CodeRanges;
use crate::pages::Pages;
use crate::runtime::NativeStack;
use crate::vm_stack::StackId;
use std::ops::Range;

/// The fields of a context.
const STACK: u64 = 0;
const STACK_WORDS: u64 = 8;
const CURRENT_FRAME: u64 = 16;
const PLAUSIBLE_WORDS: Range<u64> = 256..1 << 28;
/// How many registers of one sample are tried.
const MAX_CANDIDATES: usize = 256;

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Context {
    address: u64,
    stack: Range<u64>,
    frame_bytes: u64,
}

pub(super) struct Contexts {
    frame_bytes: u64,
    by_stack: CodeRanges<Context>,
}

impl Contexts {
    pub fn new(frame_bytes: u64) -> Self {
        Self { frame_bytes, by_stack: CodeRanges::default() }
    }

    /// The context that has a control frame to which a register of `stack` points.
    pub fn of(&mut self, pages: &mut Pages, stack: &NativeStack) -> Option<Context> {
        let registers =
            || stack.registers.iter().flatten().copied().filter(|it| *it >= 1 << 16 && it % 8 == 0);
        let known = registers()
            .find_map(|it| self.by_stack.at(it).map(|it| it.1).filter(|context| context.has_frame(it)));
        if known.is_some_and(|known| self.read(pages, known.address).as_ref() == Some(known)) {
            return known.cloned();
        }
        let mut candidates = registers().take(MAX_CANDIDATES).filter_map(|address| self.read(pages, address));
        let found = candidates.find(|context| registers().any(|frame| context.has_frame(frame)));
        found.iter().for_each(|context| self.by_stack.insert(context.stack.clone(), context.clone()));
        // A thread or a fiber that has ended since still has its samples named.
        found.or_else(|| registers().find_map(|it| self.by_stack.at(it).map(|it| it.1.clone())))
    }

    fn read(&self, pages: &mut Pages, address: u64) -> Option<Context> {
        let words = pages.word(address, STACK_WORDS).filter(|words| PLAUSIBLE_WORDS.contains(words))?;
        let start = pages.pointer(address, STACK)?;
        let context =
            Context { address, stack: start..start.checked_add(8 * words)?, frame_bytes: self.frame_bytes };
        context.has_frame(pages.word(address, CURRENT_FRAME)?).then_some(context)
    }
}

impl Context {
    /// Whether a control frame can lie at `address`.
    pub fn has_frame(&self, address: u64) -> bool {
        self.stack.contains(&address) && (self.stack.end - address).is_multiple_of(self.frame_bytes)
    }

    pub fn id(&self) -> StackId {
        StackId(self.stack.start)
    }

    /// The address of the innermost control frame.
    pub fn innermost(&self, pages: &mut Pages) -> Option<u64> {
        pages.word(self.address, CURRENT_FRAME).filter(|&address| self.has_frame(address))
    }

    /// The addresses of the control frames from `innermost` outwards. The outermost one only marks the end.
    pub fn outwards(&self, innermost: u64) -> impl Iterator<Item = u64> {
        (innermost..self.stack.end - self.frame_bytes).step_by(self.frame_bytes as usize)
    }
}
