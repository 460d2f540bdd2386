//! One method, block, class body or file of Ruby.

use super::classes::Classes;
use super::layout::{Layout, frame};
use super::lines;
use super::objects::{Type, flags, path, text};
use crate::pages::Pages;
use crate::runtime::ScriptFunction;
use crate::vm_stack::Code;
use std::ops::Range;
use std::rc::Rc;

const BODY: u64 = 16;
/// The fields of a body.
const TYPE: u64 = 0;
const WORDS: u64 = 4;
const BYTECODE: u64 = 8;
const PATH: u64 = 64;
const BASE_LABEL: u64 = 72;
const LABEL: u64 = 80;
const METHOD_TYPE: u32 = 1;
/// An iseq that claims more is not believed.
const MAX_WORDS: u32 = 1 << 18;

/// The fields of a method entry, and the one in which its definition has its iseq.
const DEFINITION: u64 = 16;
const OWNER: u64 = 32;
const DEFINED_ISEQ: u64 = 8;
/// The flag of the environment of a method or a file, unlike that of a block.
const IS_LOCAL: u64 = 2;
const MAX_NESTING: usize = 64;

pub(super) struct Iseq {
    pub code: Rc<Code>,
    pub header: Header,
    /// Whether it lies in a method whose class no frame has told yet.
    pub awaits_class: bool,
}

/// What tells an iseq from another that later takes its place in memory.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Header {
    pub body: u64,
    pub bytecode: Range<u64>,
    path: u64,
    label: u64,
}

impl Header {
    /// That of the iseq that the control frame at `address` runs. `None` for a method in C too.
    pub fn of_frame(pages: &mut Pages, address: u64) -> Option<Self> {
        let body = pages.pointer(address, frame::ISEQ).and_then(|iseq| body_of(pages, iseq))?;
        Self::of_body(pages, body)
    }

    pub fn of_body(pages: &mut Pages, body: u64) -> Option<Self> {
        let words = pages.int(body, WORDS).filter(|words| (1..=MAX_WORDS).contains(words))?;
        let start = pages.pointer(body, BYTECODE)?;
        Some(Self {
            body,
            bytecode: start..start.checked_add(8 * u64::from(words))?,
            path: pages.word(body, PATH)?,
            label: pages.word(body, LABEL)?,
        })
    }

    /// The class of the method that it lies in, as the control frame at `address` tells it.
    pub fn owner(&self, pages: &mut Pages, layout: &Layout, address: u64) -> Owner {
        let is_method = |pages: &mut Pages, iseq| {
            Some(body_of(pages, iseq).and_then(|it| pages.int(it, TYPE))? == METHOD_TYPE)
        };
        let local = pages.pointer(self.body, layout.local_iseq);
        let Some(method) = local.filter(|&iseq| is_method(pages, iseq) == Some(true)) else {
            return Owner::None;
        };
        let class = method_entry(pages, address).and_then(|entry| {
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
    /// The frame has returned, and its variables have been overwritten.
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
        let code = Code::new(function, header.bytecode.clone(), lines);
        Some(Self { code, header, awaits_class: owner == Owner::Unknown })
    }
}

fn body_of(pages: &mut Pages, iseq: u64) -> Option<u64> {
    flags(pages, iseq, Type::Iseq)?;
    pages.pointer(iseq, BODY)
}

/// The entry of the method that the control frame at `address` runs, or that its block is written in.
fn method_entry(pages: &mut Pages, address: u64) -> Option<u64> {
    // An environment ends in three words: the method entry, the environment around it, and its flags.
    let mut environment = pages.pointer(address, frame::ENVIRONMENT)?.checked_sub(16)?;
    for _ in 0..MAX_NESTING {
        if pages.word(environment, 16)? & IS_LOCAL != 0 {
            let entry = pages.pointer(environment, 0)?;
            let entry = flags(pages, entry, Type::SpecialVariables)
                .map_or(Some(entry), |_| pages.pointer(entry, 8))?;
            return flags(pages, entry, Type::MethodEntry).and(Some(entry));
        }
        environment = (pages.word(environment, 8)? & !3).checked_sub(16)?;
    }
    None
}
