//! The interpreter's memory, and its plainest objects.

use super::layout::Layout;
use crate::pages::Pages;
use crate::runtime::Target;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

/// Longer names and paths are cut.
const MAX_TEXT_CHARACTERS: u64 = 1024;

pub(super) struct Remote {
    pages: Pages,
    pub layout: Layout,
}

impl Deref for Remote {
    type Target = Pages;

    fn deref(&self) -> &Pages {
        &self.pages
    }
}

impl DerefMut for Remote {
    fn deref_mut(&mut self) -> &mut Pages {
        &mut self.pages
    }
}

impl Remote {
    pub fn new(target: Arc<dyn Target>, layout: Layout) -> Self {
        Self { pages: Pages::new(target), layout }
    }

    /// The number of items in `object`, if it has the type `expected`.
    pub fn length(&mut self, object: u64, expected: u64) -> Option<u64> {
        let field = self.layout.object_type;
        self.word(object, field).filter(|&found| found == expected)?;
        self.word(object, field + 8)
    }

    /// The address and length of the contents of a bytes object.
    pub fn bytes(&mut self, object: u64) -> Option<(u64, u64)> {
        let length = self.length(object, self.layout.types.bytes)?;
        Some((object.checked_add(self.layout.object_type + 24)?, length))
    }

    /// The contents of a string object.
    pub fn text(&mut self, object: u64) -> Option<String> {
        let Layout { minor, is_free_threaded, object_type, ascii_header, types, .. } = self.layout;
        let length = self.length(object, types.text)?.min(MAX_TEXT_CHARACTERS);
        // After the bits that tell whether it is interned: its width, whether it is compact, and ASCII.
        let state =
            self.int(object, object_type + 24)? >> if is_free_threaded && minor >= 14 { 8 } else { 2 };
        let (width @ (1 | 2 | 4), true) = (state as usize & 7, state & 8 != 0) else { return None };
        let longer_header = if state & 16 != 0 {
            0
        } else if minor < 12 {
            24
        } else {
            16
        };
        let units = self.copy(object.checked_add(ascii_header + longer_header)?, length * width as u64)?;
        let decode = |unit: &[u8]| {
            char::from_u32(unit.iter().rev().fold(0, |code, &byte| code << 8 | u32::from(byte)))
        };
        Some(units.chunks(width).map(|unit| decode(unit).unwrap_or(char::REPLACEMENT_CHARACTER)).collect())
    }
}
