//! The target's memory, as of one batch of samples.

use crate::runtime::Target;
use rustc_hash::FxHashMap;
use std::sync::Arc;
use whycpu_address::RunAddress;

pub(crate) const PAGE: usize = 4096;
const MAX_PAGES: usize = 512;

/// Reads whole pages and keeps them for one batch: frames lie side by side, and so are seen at one moment.
pub(crate) struct Pages {
    target: Arc<dyn Target>,
    pages: FxHashMap<u64, Option<Box<[u8; PAGE]>>>,
    batch: u64,
}

impl Pages {
    pub fn new(target: Arc<dyn Target>) -> Self {
        Self { target, pages: FxHashMap::default(), batch: 0 }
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

    pub fn short(&mut self, object: u64, field: u64) -> Option<u16> {
        self.array(object, field).map(u16::from_ne_bytes)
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

    pub fn copy(&mut self, address: u64, length: u64) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length as usize];
        self.read(address, &mut bytes).and(Some(bytes))
    }
}
