//! Call frame information: the bounds and unwinding rules in `.eh_frame` and `.debug_frame`.

use super::{Elf, Reader, linked, u32_at};
use gimli::{BaseAddresses, CieOrFde, DebugFrame, EhFrame, LittleEndian, UnwindSection};
use std::ops::Range;
use std::sync::Arc;
use whycpu_address::LinkAddress;

type Entry<'a> = gimli::FrameDescriptionEntry<Reader<'a>>;
pub(crate) type Row = gimli::UnwindTableRow<usize>;

/// Version 1, a relative 4-byte pointer, a 4-byte count, and pairs of 4-byte offsets: what linkers write.
const USUAL_HEADER: [u8; 4] = [1, 0x1b, 0x03, 0x3b];

/// The entries of one section, by address.
pub(crate) struct CallFrames {
    elf: Arc<Elf>,
    section: FrameSection,
    bases: BaseAddresses,
    index: Index,
}

enum FrameSection {
    /// Where `.eh_frame` lies in the file.
    Eh(Range<u64>),
    Debug(Vec<u8>),
}

enum Index {
    /// The linker's sorted table in `.eh_frame_hdr`, searched in place.
    Linked { header: LinkAddress, eh_frame: LinkAddress, file: Range<u64> },
    /// Each entry's first address and its offset, sorted.
    Scanned(Vec<(LinkAddress, usize)>),
}

/// Runs `$body` with `$section` bound to either of gimli's two section types.
macro_rules! with_section {
    ($frames:expr, |$section:ident| $body:expr) => {{
        let size = if $frames.elf.layout.is_64 { 8 } else { 4 };
        let vendor =
            if $frames.elf.layout.is_aarch64 { gimli::Vendor::AArch64 } else { gimli::Vendor::Default };
        match $frames.section {
            FrameSection::Eh(_) => with_section!(EhFrame, $frames, size, vendor, $section, $body),
            FrameSection::Debug(_) => with_section!(DebugFrame, $frames, size, vendor, $section, $body),
        }
    }};
    ($kind:ident, $frames:expr, $size:ident, $vendor:ident, $section:ident, $body:expr) => {{
        let mut $section = $kind::new($frames.bytes(), LittleEndian);
        $section.set_address_size($size);
        $section.set_vendor($vendor);
        $body
    }};
}

impl CallFrames {
    pub fn from_eh_frame(elf: &Arc<Elf>) -> Option<Self> {
        let linked = Self::linked_index(elf);
        let address = match linked {
            Some(Index::Linked { eh_frame, .. }) => eh_frame,
            _ => elf.section(".eh_frame")?.addresses.start,
        };
        let file =
            elf.section(".eh_frame").map(|section| section.file.clone()).or(elf.layout.locate(address))?;
        Some(Self::new(elf, FrameSection::Eh(file), BaseAddresses::default().set_eh_frame(address.0), linked))
    }

    pub fn from_debug_frame(elf: &Arc<Elf>) -> Option<Self> {
        let bytes = elf.contents(".debug_frame").into_owned();
        (!bytes.is_empty())
            .then(|| Self::new(elf, FrameSection::Debug(bytes), BaseAddresses::default(), None))
    }

    fn new(elf: &Arc<Elf>, section: FrameSection, bases: BaseAddresses, index: Option<Index>) -> Self {
        let mut frames = Self { elf: elf.clone(), section, bases, index: Index::Scanned(Vec::new()) };
        frames.index =
            index.unwrap_or_else(|| with_section!(frames, |section| scan(&section, &frames.bases)));
        frames
    }

    fn linked_index(elf: &Elf) -> Option<Index> {
        let header = elf.layout.eh_frame_hdr?;
        let bytes = elf.bytes_at(header).filter(|bytes| bytes.starts_with(&USUAL_HEADER))?;
        let eh_frame = relative(header + 4, bytes.get(4..)?);
        let table = elf.layout.locate(header)?.start + 12;
        Some(Index::Linked { header, eh_frame, file: table..table + 8 * u64::from(u32_at(bytes, 8)?) })
    }

    fn bytes(&self) -> &[u8] {
        match &self.section {
            FrameSection::Eh(file) => self.elf.read(file),
            FrameSection::Debug(bytes) => bytes,
        }
    }

    /// The offset of the last entry that starts at or before `address`, and where the next one starts.
    fn neighbours(&self, address: LinkAddress) -> (Option<usize>, Option<LinkAddress>) {
        match &self.index {
            Index::Linked { header, eh_frame, file } => {
                let pairs = self.elf.read(file).as_chunks::<8>().0;
                let (before, after) =
                    pairs.split_at(pairs.partition_point(|pair| relative(*header, pair) <= address));
                let offset = |pair: &[u8; 8]| (relative(*header, &pair[4..]) - *eh_frame) as usize;
                (before.last().map(offset), after.first().map(|pair| relative(*header, pair)))
            }
            Index::Scanned(pairs) => {
                let (before, after) = pairs.split_at(pairs.partition_point(|pair| pair.0 <= address));
                (before.last().map(|pair| pair.1), after.first().map(|pair| pair.0))
            }
        }
    }

    /// The start of the first entry after `address`.
    pub fn next_start(&self, address: LinkAddress) -> Option<LinkAddress> {
        self.neighbours(address).1
    }

    fn entry(&self, address: LinkAddress) -> Option<Entry<'_>> {
        let offset = self.neighbours(address).0?;
        with_section!(self, |section| {
            section.fde_from_offset(&self.bases, offset.into(), UnwindSection::cie_from_offset)
        })
        .ok()
        .filter(|entry| entry.contains(address.0))
    }

    /// The addresses of the entry that covers `address`.
    pub fn bounds(&self, address: LinkAddress) -> Option<Range<LinkAddress>> {
        self.entry(address).map(|entry| linked(entry.initial_address()..entry.end_address()))
    }

    /// The start of the entry that covers `address`, and the address of its table of landing pads.
    pub fn exception_table(&self, address: LinkAddress) -> Option<(LinkAddress, LinkAddress)> {
        let entry = self.entry(address)?;
        Some((LinkAddress(entry.initial_address()), LinkAddress(entry.lsda()?.direct().ok()?)))
    }

    /// The rules in force at `address`.
    pub fn row(&self, address: LinkAddress) -> Option<Row> {
        let entry = self.entry(address)?;
        let mut context = gimli::UnwindContext::new();
        with_section!(self, |section| {
            entry.unwind_info_for_address(&section, &self.bases, &mut context, address.0).ok().cloned()
        })
    }

    /// The bytecode of an expression in a [`Row`].
    pub fn expression(&self, expression: &gimli::UnwindExpression<usize>) -> Option<&[u8]> {
        self.bytes().get(expression.offset..)?.get(..expression.length)
    }
}

fn relative(base: LinkAddress, bytes: &[u8]) -> LinkAddress {
    base + u32_at(bytes, 0).unwrap_or(0) as i32 as u64
}

fn scan<'a, S: UnwindSection<Reader<'a>>>(section: &S, bases: &BaseAddresses) -> Index {
    let mut pairs: Vec<_> = section
        .entries(bases)
        .map_while(Result::ok)
        .filter_map(|entry| match entry {
            CieOrFde::Fde(partial) => partial.parse(S::cie_from_offset).ok(),
            CieOrFde::Cie(_) => None,
        })
        // Linkers leave the entries of discarded functions at address 0.
        .filter(|entry| entry.len() > 0 && entry.initial_address() != 0)
        .map(|entry| (LinkAddress(entry.initial_address()), entry.offset()))
        .collect();
    pairs.sort_unstable();
    Index::Scanned(pairs)
}
