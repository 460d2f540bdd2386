//! One method, block, class body or file of Ruby.

use super::classes::Classes;
use super::layout::{Layout, frame};
use super::lines;
use super::objects::{Type, flags, path, text};
use crate::pages::Pages;
use crate::runtime::ScriptFunction;
use crate::vm_stack::{Code, Kind};
use std::cell::Cell;
use std::ops::Range;
use std::rc::Rc;

pub(super) const BODY: u64 = 16;
/// The fields of a body.
const TYPE: u64 = 0;
const WORDS: u64 = 4;
pub(super) const BYTECODE: u64 = 8;
const PATH: u64 = 64;
const BASE_LABEL: u64 = 72;
const LABEL: u64 = 80;
const METHOD_TYPE: u32 = 1;
const BLOCK_TYPE: u32 = 2;
/// An iseq that claims more is not believed.
const MAX_WORDS: u32 = 1 << 18;

/// The fields of a method entry, and the one in which its definition has its iseq.
pub(super) const DEFINITION: u64 = 16;
const OWNER: u64 = 32;
pub(super) const DEFINED_ISEQ: u64 = 8;
/// The flag of the environment of a method or a file, unlike that of a block.
const IS_LOCAL: u64 = 2;
const MAX_NESTING: usize = 64;
/// An iseq is checked at least once in this many batches.
const MAX_TRUSTED_BATCHES: u64 = 64;

pub(super) struct Iseq {
    pub code: Rc<Code>,
    pub header: Header,
    /// Whether it lies in a method whose class no frame has told yet.
    pub awaits_class: bool,
    /// The number of its local variables.
    pub locals: u32,
    /// The batch in which it was read, and the last one before its next check.
    born: u64,
    trusted: Cell<u64>,
}

/// What tells an iseq from another that later takes its place in memory.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Header {
    pub iseq: u64,
    pub body: u64,
    pub bytecode: Range<u64>,
    path: u64,
    label: u64,
}

impl Header {
    /// `None` if no iseq lies at `iseq`, as in the frame of a method in C.
    pub fn read(pages: &mut Pages, iseq: u64) -> Option<Self> {
        let body = body_of(pages, iseq)?;
        let words = pages.int(body, WORDS).filter(|words| (1..=MAX_WORDS).contains(words))?;
        let start = pages.pointer(body, BYTECODE)?;
        Some(Self {
            iseq,
            body,
            bytecode: start..start.checked_add(8 * u64::from(words))?,
            path: pages.word(body, PATH)?,
            label: pages.word(body, LABEL)?,
        })
    }

    /// The class of the method that it lies in. `entries` gives what may be the entry of that method's iseq.
    pub fn owner(
        &self,
        pages: &mut Pages,
        layout: &Layout,
        entries: impl Fn(u64) -> [Option<u64>; 2],
    ) -> Owner {
        let is_method = |pages: &mut Pages, iseq| {
            Some(body_of(pages, iseq).and_then(|it| pages.int(it, TYPE))? == METHOD_TYPE)
        };
        let local = pages.pointer(self.body, layout.local_iseq);
        let Some(method) = local.filter(|&iseq| is_method(pages, iseq) == Some(true)) else {
            return Owner::None;
        };
        let class = entries(method).into_iter().flatten().find_map(|entry| {
            flags(pages, entry, Type::MethodEntry)?;
            let definition = pages.pointer(entry, DEFINITION)?;
            pages.word(definition, DEFINED_ISEQ).filter(|&iseq| iseq == method)?;
            pages.pointer(entry, OWNER)
        });
        class.map_or(Owner::Unknown, Owner::Class)
    }
}

/// The class or module that an iseq belongs to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Owner {
    Class(u64),
    /// The iseq lies in no method.
    None,
    /// No entry of its method is at hand.
    Unknown,
}

impl Iseq {
    pub fn read(
        pages: &mut Pages,
        layout: &Layout,
        classes: &mut Classes,
        header: Header,
        owner: Owner,
    ) -> Option<Self> {
        let mut name = text(pages, layout, header.label)?;
        if let Owner::Class(class) = owner {
            // The label of a block is that of its method after some words, as in `block in total`.
            let method = pages.word(header.body, BASE_LABEL).and_then(|label| text(pages, layout, label))?;
            if let Some((words, prefix)) = name.strip_suffix(&method).zip(classes.prefix(pages, class)) {
                name = format!("{words}{prefix}{method}");
            }
        }
        let function = ScriptFunction { name, file: path(pages, layout, header.path)? };
        let words = (header.bytecode.end - header.bytecode.start) / 8;
        let lines = lines::read(pages, header.body.checked_add(layout.line_table)?, words)?;
        let kind = match pages.int(header.body, TYPE)? {
            METHOD_TYPE => Kind::Named,
            BLOCK_TYPE => Kind::Block,
            _ => Kind::Other,
        };
        let code = Code::new(function, kind, header.bytecode.clone(), lines);
        let born = pages.batch();
        let locals = pages.int(header.body, layout.locals)?;
        Some(Self {
            code,
            header,
            awaits_class: owner == Owner::Unknown,
            locals,
            born,
            trusted: Cell::new(born),
        })
    }

    /// Whether it is still in place. Checking each frame of each sample would take most of our time, so an iseq is
    /// trusted for a small part of the time that it has lasted. What `eval` makes and drops is checked every time.
    pub fn is_current(&self, pages: &mut Pages) -> bool {
        let now = pages.batch();
        if now > self.trusted.get() && Header::read(pages, self.header.iseq).as_ref() == Some(&self.header) {
            self.trusted.set(now + ((now - self.born) / 4).min(MAX_TRUSTED_BATCHES));
        }
        now <= self.trusted.get()
    }
}

fn body_of(pages: &mut Pages, iseq: u64) -> Option<u64> {
    flags(pages, iseq, Type::Iseq)?;
    pages.pointer(iseq, BODY)
}

/// What may be the entry of the method that the control frame at `address` runs, or that its block is written in.
pub(super) fn method_entry(pages: &mut Pages, address: u64) -> Option<u64> {
    // An environment ends in three words: the method entry, the environment around it, and its flags.
    let mut environment = pages.pointer(address, frame::ENVIRONMENT)?.checked_sub(16)?;
    for _ in 0..MAX_NESTING {
        if pages.word(environment, 16)? & IS_LOCAL != 0 {
            let entry = pages.pointer(environment, 0)?;
            return flags(pages, entry, Type::SpecialVariables)
                .map_or(Some(entry), |_| pages.pointer(entry, 8));
        }
        environment = (pages.word(environment, 8)? & !3).checked_sub(16)?;
    }
    None
}
