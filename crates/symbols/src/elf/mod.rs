//! One ELF file: its bytes, its instructions, and the tables of its code that need no other file.

mod call_frames;
mod compression;
mod error;
pub(crate) mod flow;
pub(crate) mod go;
mod layout;
mod unlisted;

pub(crate) use call_frames::CallFrames;
pub use error::Error;
pub(crate) use layout::{Layout, Section};

use std::borrow::Cow;
use std::fs::File;
use std::ops::Range;
use std::path::PathBuf;
use whycpu_address::LinkAddress;
use whycpu_os::file::FileStatus;
use whycpu_os::mapped::MappedFile;

pub(crate) type Reader<'a> = gimli::EndianSlice<'a, gimli::LittleEndian>;

/// Many names may point into one string without an end, and each would be read to the end of the file.
const MAX_STRING_BYTES: usize = 16 << 10;

pub(crate) struct Elf {
    bytes: Bytes,
    pub status: FileStatus,
    pub layout: Layout,
    /// Where a separate debug file was found, without links.
    pub path: Option<PathBuf>,
}

enum Bytes {
    Mapped(MappedFile),
    Copied(Vec<u8>),
}

impl Elf {
    pub fn open(file: &File) -> Result<Self, Error> {
        let status = FileStatus::from(&file.metadata()?);
        let mapped = MappedFile::new(file)?;
        Ok(Self { layout: Layout::of(&mapped, 0)?, bytes: Bytes::Mapped(mapped), status, path: None })
    }

    /// `base` is where the bytes were loaded if they come from memory, and otherwise 0.
    pub fn parse(bytes: Vec<u8>, base: u64) -> Result<Self, Error> {
        Ok(Self {
            layout: Layout::of(&bytes, base)?,
            bytes: Bytes::Copied(bytes),
            status: FileStatus::default(),
            path: None,
        })
    }

    pub fn bytes(&self) -> &[u8] {
        match &self.bytes {
            Bytes::Mapped(bytes) => bytes,
            Bytes::Copied(bytes) => bytes,
        }
    }

    /// Gives back the memory of what was read. Call it after a pass over much that will not be read again.
    pub fn release(&self) {
        if let Bytes::Mapped(file) = &self.bytes {
            file.release();
        }
    }

    /// Whether both are known to be one file, which did not change in between.
    pub fn is_same_file(&self, other: &Self) -> bool {
        self.status.version.is_some() && self.status.version == other.status.version
    }

    pub fn has_build_id(&self, id: &[u8]) -> bool {
        self.layout.build_id.as_deref() == Some(id)
    }

    /// As much of `range` as the file holds.
    pub fn read(&self, range: &Range<u64>) -> &[u8] {
        let end = (range.end as usize).min(self.bytes().len());
        self.bytes().get(range.start as usize..end).unwrap_or_default()
    }

    pub fn bytes_at(&self, address: LinkAddress) -> Option<&[u8]> {
        Some(self.read(&self.layout.locate(address)?)).filter(|bytes| !bytes.is_empty())
    }

    /// The section called `name`, if it has contents in this file.
    pub fn section(&self, name: &str) -> Option<&Section> {
        self.layout
            .sections
            .iter()
            .find(|section| section.name == name.as_bytes() && !section.file.is_empty())
    }

    /// The contents of a section, inflated if need be. A missing or damaged one is empty.
    pub fn contents(&self, name: &str) -> Cow<'_, [u8]> {
        self.section(name).map(|section| self.contents_of(section)).unwrap_or_default()
    }

    pub fn contents_of(&self, section: &Section) -> Cow<'_, [u8]> {
        let stored = self.read(&section.file);
        match section.compression {
            None => Cow::Borrowed(stored),
            Some(compression) => {
                Cow::Owned(compression.inflate(stored, self.bytes().len()).unwrap_or_default())
            }
        }
    }
}

/// The range of `size` from `start`, whatever a file claims them to be.
pub(crate) fn span((start, size): (u64, u64)) -> Range<u64> {
    start..start.saturating_add(size)
}

/// Addresses that a file gives as plain numbers.
pub(crate) fn linked(range: Range<u64>) -> Range<LinkAddress> {
    LinkAddress(range.start)..LinkAddress(range.end)
}

/// The zero-terminated string at `offset`, cut at [`MAX_STRING_BYTES`].
pub(crate) fn string_at(table: &[u8], offset: usize) -> Option<&[u8]> {
    let rest = table.get(offset..)?;
    let longest = rest.get(..MAX_STRING_BYTES);
    std::ffi::CStr::from_bytes_until_nul(longest.unwrap_or(rest)).ok().map(|text| text.to_bytes()).or(longest)
}

pub(crate) fn u32_at(bytes: &[u8], offset: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}

pub(crate) fn u64_at(bytes: &[u8], offset: usize) -> Option<u64> {
    Some(u64::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
