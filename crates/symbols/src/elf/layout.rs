//! Where the segments and sections of a file lie.

use super::compression::Compression;
use super::{Error, linked, span, string_at, u64_at};
use object::LittleEndian as LE;
use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::{CompressionHeader, FileHeader, ProgramHeader, SectionHeader};
use std::ops::Range;
use whycpu_address::LinkAddress;

/// Linkers write a few dozen segments and sections, and every look-up passes over them.
const MAX_SEGMENTS: usize = 256;
const MAX_SECTIONS: usize = 4096;
/// How many notes of one section or segment are searched for the build id.
const MAX_NOTES: usize = 64;

#[derive(Default)]
pub(crate) struct Layout {
    pub is_64: bool,
    pub is_aarch64: bool,
    pub entry: LinkAddress,
    pub segments: Vec<Segment>,
    pub sections: Vec<Section>,
    pub eh_frame_hdr: Option<LinkAddress>,
    pub build_id: Option<Vec<u8>>,
}

/// The part of a loadable segment that the file holds.
pub(crate) struct Segment {
    pub address: LinkAddress,
    pub file: Range<u64>,
    pub is_code: bool,
}

impl Segment {
    /// The address that the byte at `file_offset` has if it is loaded along with this segment.
    pub fn address_of(&self, file_offset: u64) -> LinkAddress {
        self.address + file_offset - self.file.start
    }
}

#[derive(Default)]
pub(crate) struct Section {
    pub name: Vec<u8>,
    pub addresses: Range<LinkAddress>,
    pub file: Range<u64>,
    pub is_code: bool,
    pub link: usize,
    /// The size of its entries, or their alignment where the linker gives no size.
    pub entry_size: u64,
    pub(super) compression: Option<Compression>,
}

impl Layout {
    pub(super) fn of(bytes: &[u8], base: u64) -> Result<Self, Error> {
        match bytes.get(..6) {
            Some(b"\x7fELF\x02\x01") => Ok(Self::parse::<FileHeader64<LE>>(bytes, base)?),
            Some(b"\x7fELF\x01\x01") => Ok(Self::parse::<FileHeader32<LE>>(bytes, base)?),
            _ => Err(Error::NotElf),
        }
    }

    /// Where the bytes from `address` to the end of its segment lie in the file.
    pub fn locate(&self, address: LinkAddress) -> Option<Range<u64>> {
        self.segments.iter().find_map(|segment| {
            let start = segment.file.start.checked_add(address.0.checked_sub(segment.address.0)?)?;
            segment.file.contains(&start).then_some(start..segment.file.end)
        })
    }

    fn parse<Header: FileHeader<Endian = LE>>(bytes: &[u8], base: u64) -> object::Result<Self> {
        let header = Header::parse(bytes)?;
        let mut layout = Self {
            is_64: header.is_type_64(),
            is_aarch64: header.e_machine(LE) == elf::EM_AARCH64,
            entry: LinkAddress(header.e_entry(LE).into()),
            ..Self::default()
        };
        let mut dynamic = None;
        for segment in header.program_headers(LE, bytes)?.iter().take(MAX_SEGMENTS) {
            let address = LinkAddress(segment.p_vaddr(LE).into());
            match segment.p_type(LE) {
                elf::PT_LOAD => layout.segments.push(Segment {
                    address,
                    file: span(segment.file_range(LE)),
                    is_code: segment.p_flags(LE).contains(elf::PF_X),
                }),
                elf::PT_DYNAMIC => dynamic = Some(segment.data(LE, bytes).unwrap_or_default()),
                elf::PT_GNU_EH_FRAME => layout.eh_frame_hdr = Some(address),
                _ => layout.note_build_id::<Header>(segment.notes(LE, bytes)),
            }
        }
        if header.e_type(LE) == elf::ET_DYN && dynamic.is_none() {
            // No process begins in such a file. `perf inject --jit` writes one for each generated function, and
            // calls that its entry.
            layout.entry = LinkAddress(0);
        }
        // A program runs without its section table, so a damaged one only costs names.
        let sections = header.sections(LE, bytes).ok().filter(|_| base == 0).unwrap_or_default();
        let names = header.shstrndx(LE, bytes).ok().and_then(|index| sections.iter().nth(index as usize));
        let names = names.and_then(|table| table.data(LE, bytes).ok()).unwrap_or_default();
        for section in sections.iter().take(MAX_SECTIONS) {
            layout.note_build_id::<Header>(section.notes(LE, bytes));
            let name = string_at(names, section.sh_name(LE) as usize).unwrap_or_default();
            layout.sections.push(Section::parse(name, section, bytes));
        }
        if layout.sections.is_empty() {
            layout.infer_sections(dynamic.unwrap_or_default(), base);
        }
        Ok(layout)
    }

    fn note_build_id<Header: FileHeader<Endian = LE>>(
        &mut self,
        notes: object::Result<Option<object::read::elf::NoteIterator<'_, Header>>>,
    ) {
        let (None, Ok(Some(notes))) = (&self.build_id, notes) else { return };
        self.build_id = notes
            .map_while(Result::ok)
            .take(MAX_NOTES)
            .find(|note| note.name() == elf::ELF_NOTE_GNU && note.n_type(LE) == elf::NT_GNU_BUILD_ID)
            .map(|note| note.desc().to_vec())
            .filter(|id| (2..=64).contains(&id.len()));
    }
}

impl Section {
    fn parse<Header: SectionHeader<Endian = LE>>(name: &[u8], header: &Header, bytes: &[u8]) -> Self {
        let mut section = Self {
            name: name[..name.len().min(64)].to_vec(),
            addresses: linked(span((header.sh_addr(LE).into(), header.sh_size(LE).into()))),
            file: span(header.file_range(LE).unwrap_or_default()),
            is_code: header.sh_flags(LE).contains(elf::SHF_EXECINSTR),
            link: header.sh_link(LE) as usize,
            entry_size: header.sh_entsize(LE).into().max(header.sh_addralign(LE).into()),
            compression: None,
        };
        if let Ok(Some((compressed, offset, size))) = header.compression(LE, bytes) {
            section.file = span((offset, size));
            section.compression = Some(Compression {
                is_zstd: compressed.ch_type(LE) == elf::ELFCOMPRESS_ZSTD,
                inflated_size: compressed.ch_size(LE).into(),
            });
        } else if let Some(rest) = name.strip_prefix(b".zdebug_")
            && let Some(size) =
                header.data(LE, bytes).ok().and_then(|data| u64_at(data.strip_prefix(b"ZLIB")?, 0))
        {
            // The older GNU form, which Go wrote until 1.19.
            section.name = [b".debug_", &rest[..rest.len().min(64)]].concat();
            section.file.start += 12;
            section.compression = Some(Compression { is_zstd: false, inflated_size: size.swap_bytes() });
        }
        section
    }
}
