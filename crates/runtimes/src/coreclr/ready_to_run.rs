//! The code that an assembly has brought along.

use super::assembly::Assembly;
use super::entry_points::EntryPoints;
use super::metadata::Metadata;
use super::unwind::{FunctionTable, Part};
use crate::pages::Pages;
use std::ops::Range;
use std::sync::Arc;

/// The types of the sections.
const RUNTIME_FUNCTIONS: u32 = 102;
const METHOD_ENTRY_POINTS: u32 = 103;
const INSTANCE_ENTRY_POINTS: u32 = 109;
const HOT_COLD_MAP: u32 = 120;

const MAX_SECTIONS: u32 = 64;
const MAX_SECTION_BYTES: u32 = 8 << 20;

pub(super) struct Precompiled {
    functions: FunctionTable,
    /// `None` if its metadata cannot be read.
    names: Option<(Metadata, EntryPoints)>,
}

impl Precompiled {
    pub fn open(pages: &mut Pages, assembly: Assembly) -> Option<Self> {
        let header = assembly.native_header(pages)?;
        pages.int(header, 0).filter(|signature| signature.to_le_bytes() == *b"RTR\0")?;
        let section = |pages: &mut Pages, kind| -> Option<Range<u64>> {
            let entries = 0..pages.int(header, 12)?.min(MAX_SECTIONS);
            let mut entries = entries.map(|index| header + 16 + 12 * u64::from(index));
            let entry = entries.find(|&entry| pages.int(entry, 0) == Some(kind))?;
            let start = assembly.base + u64::from(pages.int(entry, 4)?);
            Some(start..start + u64::from(pages.int(entry, 8).filter(|&size| size <= MAX_SECTION_BYTES)?))
        };
        let table = section(pages, RUNTIME_FUNCTIONS)?;
        let count = (table.end - table.start) / FunctionTable::ENTRY_BYTES;
        let [methods, instances] = [METHOD_ENTRY_POINTS, INSTANCE_ENTRY_POINTS].map(|kind| {
            section(pages, kind).and_then(|it| pages.copy(it.start, it.end - it.start)).unwrap_or_default()
        });
        let has_cold_code = section(pages, HOT_COLD_MAP).is_some();
        let metadata = assembly.metadata(pages).and_then(|root| Metadata::open(pages, root));
        Some(Self {
            functions: FunctionTable { base: assembly.base, entries: table.start, count },
            names: metadata
                .map(|it| (it, EntryPoints::read(count as usize, &methods, &instances, has_cold_code))),
        })
    }

    pub fn part_at(&self, pages: &mut Pages, address: u64) -> Option<Part> {
        let (index, part) = self.functions.find(pages, address)?;
        let method = (self.names.as_ref()).and_then(|(metadata, entry_points)| {
            metadata.method(pages, entry_points.method(index as usize)?)
        });
        Some(Part { method: method.map(Arc::new), ..part })
    }
}
