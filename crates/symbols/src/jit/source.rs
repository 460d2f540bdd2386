//! One perf map or jitdump, read as it grows.

use super::functions::{Functions, MAX_NAME_BYTES, Published, When};
use super::{JitNames, jitdump, perf_map};
use std::fs::{File, Metadata};
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use whycpu_address::RunAddress;
use whycpu_os::clock::monotonic_ns;
use whycpu_os::confined;
use whycpu_os::file::FileStatus;

const MAX_FILE_BYTES: u64 = 4 << 30;
/// File times come from a clock that may be this far behind.
const FILE_CLOCK_TICK_NS: u64 = 10_000_000;
/// The size of the C library's buffer for a file.
const BUFFER_BYTES: u64 = 4096;

#[derive(Debug, Default)]
pub(super) struct Source {
    pub path: PathBuf,
    /// Kept open, because a runtime may delete it as it ends.
    file: Option<File>,
    /// The end of the last whole record.
    consumed: u64,
    /// The checksum of the bytes just before that, which tells a file that grew from one written anew.
    tail: Option<u32>,
    /// The size and modification time when it was last read.
    seen: Option<(u64, SystemTime)>,
    looked_ns: u64,
    /// Whether it last ended where a full buffer would, so that what follows may be much older than its writing.
    is_buffered: bool,
}

/// The process whose files are believed: they must be its user's, and written since it started.
#[derive(Debug)]
pub(super) struct Author {
    pub user: u32,
    /// When its program started, on the monotonic clock.
    pub started_ns: u64,
}

/// Takes the records that one reading of a source finds.
pub(super) struct Reading<'a> {
    pub functions: &'a mut Functions,
    pub source: usize,
    /// When they were written.
    pub written: When,
    /// The times that a record may give for itself. Any other is on another clock.
    pub lifetime: Range<u64>,
}

impl Reading<'_> {
    /// Takes the whole records of `file` from `offset` up to `end`, and moves `offset` past them. Its `path` tells its
    /// format.
    pub fn read_records(&mut self, path: &Path, file: &File, offset: &mut u64, end: u64) -> io::Result<()> {
        let mut reader = BufReader::with_capacity(64 << 10, file);
        reader.seek(SeekFrom::Start(*offset))?;
        let read = if JitNames::is_jitdump(path) { jitdump::read_record } else { perf_map::read_line };
        while let Some(length) = read(&mut reader, *offset..end.min(MAX_FILE_BYTES), self)? {
            *offset += length;
        }
        Ok(())
    }

    fn when(&self, stamp: Option<u64>) -> When {
        stamp.filter(|time_ns| self.lifetime.contains(time_ns)).map_or(self.written, When::exactly)
    }

    pub fn load(&mut self, start: u64, size: u64, name: &[u8], stamp: Option<u64>, code_offset: Option<u64>) {
        let Some(end) = start.checked_add(size) else { return };
        let name = String::from_utf8_lossy(&name[..name.len().min(MAX_NAME_BYTES)]).into();
        let (loaded, source) = (self.when(stamp), self.source);
        self.functions.insert(Published {
            bounds: RunAddress(start)..RunAddress(end),
            name,
            loaded,
            source,
            code_offset,
        });
    }

    pub fn unload(&mut self, start: u64, stamp: Option<u64>) -> Option<Box<str>> {
        self.functions.retire(RunAddress(start), self.when(stamp).latest_ns)
    }
}

impl Source {
    pub fn new(path: PathBuf) -> Self {
        Self { path, ..Self::default() }
    }

    /// Adds what was written since the last call to `functions`, where this source has the number `source`.
    pub fn read(
        &mut self,
        root: &Path,
        author: &Author,
        source: usize,
        functions: &mut Functions,
    ) -> io::Result<()> {
        let earliest_ns = std::mem::replace(&mut self.looked_ns, monotonic_ns());
        let status = self.open(root, author.user)?;
        let state = (status.len(), status.modified()?);
        if self.seen.replace(state) == Some(state) {
            return Ok(());
        }
        let now_ns = monotonic_ns();
        let age_ns = u64::try_from(state.1.elapsed().unwrap_or_default().as_nanos()).unwrap_or(u64::MAX);
        let latest_ns = (now_ns + FILE_CLOCK_TICK_NS).saturating_sub(age_ns).min(now_ns);
        if latest_ns < author.started_ns {
            return Ok(());
        }
        let earliest_ns = if self.is_buffered { 0 } else { earliest_ns.min(latest_ns.saturating_sub(1)) };
        if self.consumed > 0 && self.read_tail() != self.tail {
            functions.retire_source(source, latest_ns);
            self.consumed = 0;
        }
        let written = When { earliest_ns, latest_ns };
        let mut reading = Reading { functions, source, written, lifetime: author.started_ns.max(1)..now_ns };
        let outcome = self
            .file
            .as_ref()
            .map_or(Ok(()), |file| reading.read_records(&self.path, file, &mut self.consumed, state.0));
        self.is_buffered = state.0 > 0 && state.0.is_multiple_of(BUFFER_BYTES);
        self.tail = self.read_tail();
        outcome
    }

    /// Opens the file, unless the one that is open still has its name.
    fn open(&mut self, root: &Path, user: u32) -> io::Result<Metadata> {
        let status = self.file.as_ref().and_then(|file| file.metadata().ok());
        if let Some(status) = status.clone().filter(|status| !FileStatus::from(status).is_deleted) {
            return Ok(status);
        }
        match confined::open(root, &self.path).and_then(|file| Ok((file.metadata()?, file))) {
            Ok((status, file)) if FileStatus::from(&status).owner == Some(user) => {
                self.file = Some(file);
                Ok(status)
            }
            _ => status.ok_or_else(|| io::ErrorKind::NotFound.into()),
        }
    }

    fn read_tail(&self) -> Option<u32> {
        let length = self.consumed.min(4096);
        Some(crc32fast::hash(&self.bytes(self.consumed - length, length)?))
    }

    pub fn bytes(&self, offset: u64, length: u64) -> Option<Vec<u8>> {
        let (mut file, mut bytes) = (self.file.as_ref()?, vec![0; length as usize]);
        file.seek(SeekFrom::Start(offset)).and_then(|_| file.read_exact(&mut bytes)).ok()?;
        Some(bytes)
    }
}
