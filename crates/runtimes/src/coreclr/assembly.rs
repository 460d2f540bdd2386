//! Finds the parts of an assembly, which is a PE file, in the target's memory.

use crate::pages::Pages;
use crate::runtime::Target;
use std::sync::Arc;
use whycpu_os::process::Mapping;

/// Where the optional header lies in the PE header.
const OPTIONAL_HEADER: u64 = 24;
/// Which of the data directories is the CLI header.
const CLI_DIRECTORY: u64 = 14;
const SECTION_BYTES: u64 = 40;
const MAX_SECTIONS: u16 = 96;
/// For how many batches the list of mappings is believed where it has an answer.
const MAX_AGE: u64 = 256;

/// The target's mappings, which are listed again when an address lies in none.
pub(super) struct Mappings {
    target: Arc<dyn Target>,
    list: Vec<Mapping>,
    /// The batch of samples for which they were listed.
    batch: Option<u64>,
}

impl Mappings {
    pub fn new(target: Arc<dyn Target>) -> Self {
        Self { target, list: Vec::new(), batch: None }
    }

    /// The readable mapping that holds `address`.
    pub fn at(&mut self, address: u64, batch: u64) -> Option<&Mapping> {
        let is_current =
            |listed| listed == batch || (batch - listed < MAX_AGE && self.index(address).is_some());
        if !self.batch.is_some_and(is_current) {
            (self.list, self.batch) = (self.target.mappings(), Some(batch));
        }
        Some(&self.list[self.index(address)?])
    }

    fn index(&self, address: u64) -> Option<usize> {
        let index = self.list.partition_point(|mapping| mapping.end <= address);
        self.list.get(index).filter(|mapping| mapping.readable && mapping.contains(address)).and(Some(index))
    }

    /// The assembly that holds `address`.
    pub fn assembly_at(&mut self, pages: &mut Pages, address: u64) -> Option<Assembly> {
        self.at(address, pages.batch())?;
        let up_to_it = &self.list[..=self.index(address)?];
        let own = up_to_it.last()?;
        if own.shared || !own.has_file() {
            return Assembly::open(pages, own.start, true);
        }
        // The code's mapping may begin with a second copy of the headers.
        let mut of_file = up_to_it.iter().rev().filter(|it| (it.device, it.inode) == (own.device, own.inode));
        Assembly::open(pages, of_file.find(|it| it.offset == 0 && !it.executable)?.start, false)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Assembly {
    pub base: u64,
    /// The address of the PE header.
    header: u64,
    /// Whether it lies in memory as in its file. Otherwise each section lies at its relative address.
    is_flat: bool,
}

impl Assembly {
    fn open(pages: &mut Pages, base: u64, is_flat: bool) -> Option<Self> {
        let header = base + u64::from(pages.int(base, 0x3c)?);
        let is_pe = pages.short(base, 0)?.to_le_bytes() == *b"MZ"
            && pages.int(header, 0)?.to_le_bytes() == *b"PE\0\0";
        is_pe.then_some(Self { base, header, is_flat })
    }

    /// The address of the root of its metadata.
    pub fn metadata(&self, pages: &mut Pages) -> Option<u64> {
        self.in_cli_header(pages, 8)
    }

    /// The address of its ReadyToRun header.
    pub fn native_header(&self, pages: &mut Pages) -> Option<u64> {
        self.in_cli_header(pages, 64).filter(|_| !self.is_flat)
    }

    fn in_cli_header(&self, pages: &mut Pages, field: u64) -> Option<u64> {
        let directories = if pages.short(self.header, OPTIONAL_HEADER)? == 0x10b { 96 } else { 112 };
        let cli = self.follow(pages, self.header + OPTIONAL_HEADER + directories + 8 * CLI_DIRECTORY)?;
        self.follow(pages, cli + field)
    }

    /// Where the relative address that is stored at `slot` leads.
    fn follow(&self, pages: &mut Pages, slot: u64) -> Option<u64> {
        let relative = pages.int(slot, 0).filter(|&relative| relative != 0)?;
        if !self.is_flat {
            return Some(self.base + u64::from(relative));
        }
        let sections = self.header + OPTIONAL_HEADER + u64::from(pages.short(self.header, 20)?);
        (0..pages.short(self.header, 6)?.min(MAX_SECTIONS)).find_map(|index| {
            let section = sections + SECTION_BYTES * u64::from(index);
            let [start, size, position] = [12, 16, 20].map(|field| pages.int(section, field));
            let offset = relative.checked_sub(start?).filter(|&offset| Some(offset) < size)?;
            Some(self.base + u64::from(position?) + u64::from(offset))
        })
    }
}
