//! The names that a runtime publishes for the code that it generates.

mod functions;
mod jitdump;
mod perf_map;

use functions::Functions;
use std::fs::File;
use std::io::{self, BufReader, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use whycpu_linux::process::{Process, root_of};
use whycpu_linux::usage::since_boot_ns;

/// Longer names are cut, and files are read no further than [`MAX_FILE_BYTES`].
const MAX_NAME_BYTES: usize = 4096;
const MAX_FILE_BYTES: u64 = 4 << 30;
/// The perf map, and the jitdump files. Each keeps a descriptor open.
const MAX_SOURCES: usize = 16;

/// The contents of one process's perf map and jitdump files.
#[derive(Debug)]
pub struct JitNames {
    root: PathBuf,
    owner: u32,
    not_before: Option<SystemTime>,
    sources: Vec<Source>,
    functions: Functions,
}

#[derive(Debug)]
struct Source {
    path: PathBuf,
    /// Kept open, because the process's root goes away with the process.
    file: Option<File>,
    /// The end of the last whole record.
    consumed: u64,
    /// The checksum of the bytes just before that, which tells a file that grew from one written anew.
    tail: Option<u32>,
    /// The size and modification time when it was last read.
    seen: Option<(u64, SystemTime)>,
}

impl JitNames {
    /// Reads nothing yet. `pid` is the one in the process's own namespace, and `root` its root folder.
    /// Only files of the user `owner` are believed.
    pub fn new(root: &Path, pid: u32, owner: u32) -> Self {
        let sources = vec![Source::new(format!("/tmp/perf-{pid}.map").into())];
        Self { root: root.to_owned(), owner, not_before: None, sources, functions: Functions::default() }
    }

    /// The names of a live process, or `None` if it is gone.
    pub fn of(process: &Process) -> Option<Self> {
        let status = process.status().ok()?;
        let age = Duration::from_nanos(since_boot_ns().saturating_sub(process.stat().ok()?.started_ns));
        let names = Self::new(&root_of(process.pid()), status.inner_id, status.uid);
        Some(names.started_at(SystemTime::now().checked_sub(age)?))
    }

    /// Ignores files last written before the process `started`: an earlier owner of its PID left them.
    pub fn started_at(self, started: SystemTime) -> Self {
        // File times come from a coarser clock.
        Self { not_before: started.checked_sub(Duration::from_millis(20)), ..self }
    }

    /// Whether a mapped file is a jitdump. A runtime maps the one that it writes, to announce it.
    pub fn is_jitdump(path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().as_encoded_bytes();
        name.starts_with(b"jit-") && name.ends_with(b".dump")
    }

    /// Also reads the jitdump that the process knows as `path`.
    pub fn add_jitdump(&mut self, path: &Path) {
        if self.sources.len() < MAX_SOURCES && self.sources.iter().all(|source| source.path != path) {
            self.sources.push(Source::new(path.to_owned()));
        }
    }

    /// Reads what was written since the last call. Newer code replaces older code at its addresses.
    pub fn refresh(&mut self) {
        for source in &mut self.sources {
            let opened = whycpu_linux::confined::open(&self.root, &source.path).ok();
            if let Some(file) =
                opened.filter(|file| file.metadata().is_ok_and(|status| status.uid() == self.owner))
            {
                source.file = Some(file);
            }
        }
        // `jcmd` writes the whole map anew each time.
        if self.sources.iter().any(|source| source.consumed > 0 && source.read_tail() != source.tail) {
            self.functions = Functions::default();
            self.sources.iter_mut().for_each(|source| (source.consumed, source.seen) = (0, None));
        }
        for source in &mut self.sources {
            // A damaged file keeps the names that came before the damage.
            let _ = source.read(self.not_before, &mut self.functions);
            source.tail = source.read_tail();
        }
    }

    /// The bounds and name of the generated function that holds `address`.
    pub fn at(&self, address: u64) -> Option<(Range<u64>, &str)> {
        self.functions.at(address)
    }

    /// Whether the process has published no names.
    pub fn is_empty(&self) -> bool {
        self.functions.is_empty()
    }
}

impl Source {
    fn new(path: PathBuf) -> Self {
        Self { path, file: None, consumed: 0, tail: None, seen: None }
    }

    fn read_tail(&self) -> Option<u32> {
        let mut bytes = [0; 4096];
        let tail = &mut bytes[..self.consumed.min(4096) as usize];
        self.file.as_ref()?.read_exact_at(tail, self.consumed - tail.len() as u64).ok()?;
        Some(crc32fast::hash(tail))
    }

    fn read(&mut self, not_before: Option<SystemTime>, functions: &mut Functions) -> io::Result<()> {
        let Some(file) = &self.file else { return Ok(()) };
        let status = file.metadata()?;
        let state = (status.len(), status.modified()?);
        if self.seen.replace(state) == Some(state) || Some(state.1) < not_before {
            return Ok(());
        }
        let is_jitdump = JitNames::is_jitdump(&self.path);
        let mut reader = BufReader::with_capacity(64 << 10, file);
        reader.seek(SeekFrom::Start(self.consumed))?;
        let read_record = if is_jitdump { jitdump::read_record } else { perf_map::read_line };
        while let Some(length) =
            read_record(&mut reader, self.consumed..status.len().min(MAX_FILE_BYTES), functions)?
        {
            self.consumed += length;
        }
        Ok(())
    }
}
