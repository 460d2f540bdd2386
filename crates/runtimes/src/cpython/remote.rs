//! The interpreter's memory, and its plainest objects.

use super::layout::Layout;
use crate::runtime::Target;
use rustc_hash::FxHashMap;
use std::sync::Arc;
use whycpu_address::RunAddress;

const PAGE: usize = 4096;
const MAX_PAGES: usize = 512;
/// Longer names and paths are cut.
const MAX_TEXT_CHARACTERS: u64 = 1024;

/// Reads whole pages and keeps them for one batch: frames lie side by side, and so are seen at one moment.
pub(super) struct Remote {
    target: Arc<dyn Target>,
    pages: FxHashMap<u64, Option<Box<[u8; PAGE]>>>,
    batch: u64,
    pub layout: Layout,
}

impl Remote {
    pub fn new(target: Arc<dyn Target>, layout: Layout) -> Self {
        Self { target, pages: FxHashMap::default(), batch: 0, layout }
    }

    pub fn refresh(&mut self) {
        self.pages.clear();
        self.batch += 1;
    }

    /// How often the pages have been dropped.
    pub fn batch(&self) -> u64 {
        self.batch
    }

    fn read(&mut self, mut address: u64, mut buffer: &mut [u8]) -> Option<()> {
        if self.pages.len() > MAX_PAGES {
            self.pages.clear();
        }
        while !buffer.is_empty() {
            let offset = address as usize % PAGE;
            let page = self.pages.entry(address - offset as u64).or_insert_with_key(|&start| {
                let mut page = Box::new([0; PAGE]);
                (start != 0 && self.target.read_some(RunAddress(start), &mut *page).len() == PAGE)
                    .then_some(page)
            });
            let part = buffer.split_off_mut(..buffer.len().min(PAGE - offset))?;
            part.copy_from_slice(&page.as_ref()?[offset..offset + part.len()]);
            address = address.checked_add(part.len() as u64)?;
        }
        Some(())
    }

    fn array<const N: usize>(&mut self, object: u64, field: u64) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        self.read(object.checked_add(field)?, &mut bytes).and(Some(bytes))
    }

    pub fn byte(&mut self, object: u64, field: u64) -> Option<u8> {
        self.array(object, field).map(u8::from_ne_bytes)
    }

    pub fn int(&mut self, object: u64, field: u64) -> Option<u32> {
        self.array(object, field).map(u32::from_ne_bytes)
    }

    pub fn word(&mut self, object: u64, field: u64) -> Option<u64> {
        self.array(object, field).map(u64::from_ne_bytes)
    }

    /// `None` for a null pointer too.
    pub fn pointer(&mut self, object: u64, field: u64) -> Option<u64> {
        self.word(object, field).filter(|&pointer| pointer != 0)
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

    pub fn copy(&mut self, address: u64, length: u64) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length as usize];
        self.read(address, &mut bytes).and(Some(bytes))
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
