//! One function, method, closure or file of PHP.

use super::layout::Layout;
use crate::pages::Pages;
use crate::runtime::ScriptFunction;
use crate::vm_stack::{Code, Kind};
use std::cell::Cell;
use std::ops::Range;
use std::rc::Rc;

/// The types of an op array: a function or a file, and code that `eval` was given.
const USER_TYPES: [u8; 2] = [2, 4];
const FLAGS: u64 = 4;
const NAME: u64 = 8;
const CLASS: u64 = 16;
const IS_FROM_TRAIT: u32 = 1 << 20;

const CLASS_NAME: u64 = 8;
const CLASS_FLAGS: u64 = 28;
const IS_TRAIT: u32 = 1 << 1;

const OPLINE_BYTES: usize = 32;
const RESULT: usize = 16;
const OPLINE_LINE: usize = 24;
const OPCODE: usize = 28;
/// It is 0 if the result is not used.
const RESULT_TYPE: usize = 31;
/// DO_FCALL, INCLUDE_OR_EVAL, DO_UCALL and DO_FCALL_BY_NAME, under which the same evaluator runs another frame.
const CALLS: [u8; 4] = [60, 73, 130, 131];
/// An op array that claims more is not believed.
const MAX_OPLINES: u32 = 1 << 17;
/// Longer names and paths are cut.
const MAX_TEXT_BYTES: u64 = 1024;

pub(super) struct OpArray {
    pub code: Rc<Code>,
    pub header: Header,
    /// For each opline that is one of [`CALLS`], the offset of its result in the frame, or 0 if that is not used.
    calls: Vec<Option<u32>>,
    /// Its name and file as they were read, unless OPcache keeps it from one request to the next.
    texts: Option<[Option<String>; 2]>,
    /// The last batch in which those were still there.
    checked: Cell<u64>,
}

/// What all copies of an op array have in common. Each closure object has one.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Header {
    pub oplines: Range<u64>,
    name: u64,
    file: u64,
    first_line: u32,
}

impl Header {
    /// `None` for a built-in function too.
    pub fn read(pages: &mut Pages, layout: &Layout, address: u64) -> Option<Self> {
        pages.byte(address, 0).filter(|kind| USER_TYPES.contains(kind))?;
        let length = pages.int(address, layout.length).filter(|length| (1..=MAX_OPLINES).contains(length))?;
        let start = pages.pointer(address, layout.oplines).filter(|start| start % 8 == 0)?;
        Some(Self {
            oplines: start..start.checked_add(u64::from(length) * OPLINE_BYTES as u64)?,
            name: pages.word(address, NAME)?,
            file: pages.pointer(address, layout.file)?,
            first_line: pages.int(address, layout.file + 8)?,
        })
    }

    fn texts(&self, pages: &mut Pages) -> [Option<String>; 2] {
        [self.name, self.file].map(|string| text(pages, string))
    }
}

impl OpArray {
    pub fn read(pages: &mut Pages, layout: &Layout, address: u64, header: Header) -> Option<Self> {
        if !is_string(pages, header.file) || header.name != 0 && !is_string(pages, header.name) {
            return None;
        }
        let texts = header.texts(pages);
        let (kind, name) = match &texts[0] {
            None => (Kind::Other, "{main}".to_owned()),
            Some(name) if name.contains("{closure") => {
                (Kind::Block, format!("{{closure}}:{}", header.first_line))
            }
            Some(name) => (Kind::Named, class_prefix(pages, address)? + name),
        };
        let function = ScriptFunction { name, file: texts[1].clone()? };
        let bytes = pages.copy(header.oplines.start, header.oplines.end - header.oplines.start)?;
        let oplines = bytes.as_chunks::<OPLINE_BYTES>().0;
        let int =
            |opline: &[u8; OPLINE_BYTES], field: usize| u32::from_ne_bytes(opline.as_chunks().0[field / 4]);
        let line = |opline| int(opline, OPLINE_LINE);
        let result =
            |opline: &[u8; OPLINE_BYTES]| if opline[RESULT_TYPE] == 0 { 0 } else { int(opline, RESULT) };
        Some(Self {
            code: Code::new(function, kind, header.oplines.clone(), oplines.iter().map(line).collect()),
            header,
            calls: oplines
                .iter()
                .map(|opline| CALLS.contains(&opline[OPCODE]).then(|| result(opline)))
                .collect(),
            texts: pages.pointer(address, layout.references).and(Some(texts)),
            checked: Cell::new(pages.batch()),
        })
    }

    /// Whether its names are still in place. Without OPcache, each request compiles into the memory of the last.
    pub fn has_its_names(&self, pages: &mut Pages) -> bool {
        let is_current = self.checked.get() == pages.batch()
            || self.texts.as_ref().is_none_or(|texts| *texts == self.header.texts(pages));
        if is_current {
            self.checked.set(pages.batch());
        }
        is_current
    }

    /// Whether it still has `opline`. The last samples of a process are read after it has gone, and are believed.
    pub fn holds(&self, pages: &mut Pages, opline: u64) -> bool {
        self.code.bytecode.contains(&opline)
            && pages
                .int(opline, OPLINE_LINE as u64)
                .is_none_or(|line| self.code.line(opline).unwrap_or(0) == line && self.has_its_names(pages))
    }

    /// Where a function of PHP that `opline` calls from the frame at `frame` puts its result, or 0 for nowhere. `None`
    /// if it is no call.
    pub fn result_of_call(&self, opline: u64, frame: u64) -> Option<u64> {
        let offset = (*self.calls.get(self.code.index(opline)?)?)?;
        Some(if offset == 0 { 0 } else { frame.wrapping_add(offset.into()) })
    }
}

/// What precedes the name of a method. All classes that use a trait share its oplines, so its methods get none.
fn class_prefix(pages: &mut Pages, op_array: u64) -> Option<String> {
    let Some(class) = pages.pointer(op_array, CLASS) else { return Some(String::new()) };
    if pages.int(op_array, FLAGS)? & IS_FROM_TRAIT != 0 || pages.int(class, CLASS_FLAGS)? & IS_TRAIT != 0 {
        return Some(String::new());
    }
    let name = pages.pointer(class, CLASS_NAME).filter(|&name| is_string(pages, name))?;
    Some(text(pages, name)? + "::")
}

/// Whether a `zend_string` that has not been freed lies at `address`.
fn is_string(pages: &mut Pages, address: u64) -> bool {
    pages.byte(address, 4).is_some_and(|kind| kind & 0xf == 6)
}

/// The contents of a `zend_string`, up to the null byte with which an anonymous class hides the rest of its name.
fn text(pages: &mut Pages, string: u64) -> Option<String> {
    let length = pages.word(string, 16)?.min(MAX_TEXT_BYTES);
    let bytes = pages.copy(string.checked_add(24)?, length)?;
    Some(String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next()?).into_owned())
}
