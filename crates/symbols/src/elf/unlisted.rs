//! The sections of a file that has no section table, as far as the loader's own tables tell them.

use super::{Layout, Section, u64_at};
use std::ops::Range;
use whycpu_address::LinkAddress;

const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;
/// The tags of the tables that linkers put after the symbols: strings, hashes, relocations and versions.
const NEIGHBOURS: [u64; 7] = [DT_STRTAB, 4, 7, 0x6fff_fef5, 0x6fff_fff0, 0x6fff_fffc, 0x6fff_fffe];

impl Layout {
    /// `dynamic` holds the loader's tags. In a copy from memory, it may have added `base` to their addresses.
    pub(super) fn infer_sections(&mut self, dynamic: &[u8], base: u64) {
        let code = self.segments.iter().filter(|segment| segment.is_code).map(|segment| Section {
            addresses: segment.address..segment.address.saturating_add(segment.file.end - segment.file.start),
            is_code: true,
            ..Section::default()
        });
        self.sections = code.collect();

        let table = |tag: u64| -> Option<Range<u64>> {
            let entry = dynamic.as_chunks::<16>().0.iter().find(|entry| u64_at(*entry, 0) == Some(tag))?;
            let address = u64_at(entry, 8).filter(|_| self.is_64)?;
            self.locate(LinkAddress(address)).or_else(|| self.locate(LinkAddress(address.checked_sub(base)?)))
        };
        let (Some(symbols), Some(strings)) = (table(DT_SYMTAB), table(DT_STRTAB)) else { return };
        let starts = NEIGHBOURS.into_iter().filter_map(|tag| Some(table(tag)?.start));
        let end = starts.filter(|&start| start > symbols.start).min().unwrap_or(symbols.start);
        let link = self.sections.len();
        self.sections.extend([
            Section { file: strings, ..Section::default() },
            Section { name: b".dynsym".into(), file: symbols.start..end, link, ..Section::default() },
        ]);
    }
}
