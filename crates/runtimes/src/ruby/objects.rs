//! Ruby's plainest objects.

use super::layout::Layout;
use crate::pages::Pages;

/// The types of objects, as their flags tell them. The interpreter's own have a second type in higher bits.
#[derive(Clone, Copy)]
pub(super) enum Type {
    String = 0x05,
    Array = 0x07,
    /// Holds `$~` and `$_`, in the place of a frame's method entry.
    SpecialVariables = 0x201a,
    MethodEntry = 0x601a,
    Iseq = 0x701a,
}

impl Type {
    /// Whether an object with these `flags` has this type.
    pub fn is_told_by(self, flags: u64) -> bool {
        flags & if self as u64 > 0x1f { 0xf01f } else { 0x1f } == self as u64
    }
}

/// On a string this flag says that the contents lie elsewhere, and on an array that they do not.
const EMBEDDING: u64 = 1 << 13;
/// Longer names and paths are cut.
const MAX_TEXT_BYTES: u64 = 1024;

/// The flags of `object`, if it has the type `expected`.
pub(super) fn flags(pages: &mut Pages, object: u64, expected: Type) -> Option<u64> {
    object.is_multiple_of(8).then(|| pages.word(object, 0))?.filter(|&flags| expected.is_told_by(flags))
}

/// The contents of a string.
pub(super) fn text(pages: &mut Pages, layout: &Layout, string: u64) -> Option<String> {
    let flags = flags(pages, string, Type::String)?;
    let (start, length) = if flags & EMBEDDING != 0 {
        (pages.pointer(string, 24)?, pages.word(string, 16)?)
    } else if layout.has_length_in_flags {
        (string + 16, flags >> 14 & 0x1f)
    } else {
        (string + 24, pages.word(string, 16)?)
    };
    Some(String::from_utf8_lossy(&pages.copy(start, length.min(MAX_TEXT_BYTES))?).into_owned())
}

/// The path of an iseq, which is a string or a pair of the path as it was given and the real one, if it has one.
pub(super) fn path(pages: &mut Pages, layout: &Layout, object: u64) -> Option<String> {
    let Some(flags) = flags(pages, object, Type::Array) else { return text(pages, layout, object) };
    let items = if flags & EMBEDDING != 0 { object + 16 } else { pages.pointer(object, 32)? };
    [8, 0].into_iter().find_map(|item| pages.word(items, item).and_then(|path| text(pages, layout, path)))
}
