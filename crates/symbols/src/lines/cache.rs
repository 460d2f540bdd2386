//! Lines kept between runs, because inflating libc's debug file takes longer than a short program runs.
//!
//! There is one file for each debug file, named after its inode and change time. A build id would not do:
//! anyone can copy one. The file is a row of records: a function's start and end, then the length and
//! CRC-32 of its lines, then the lines in MessagePack.

use super::FunctionLines;
use crate::elf::{Elf, u32_at, u64_at};
use rustc_hash::FxHashMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use whycpu_os::confined::private_folder;
use whycpu_os::mapped::MappedFile;

/// Changes with the format, and with anything else that changes the lines.
const EXTENSION: &str = "lines5";
const HEADER_BYTES: usize = 24;
const MAX_FILE_BYTES: usize = 32 << 20;
const MAX_FOLDER_BYTES: u64 = 128 << 20;

pub(super) struct Cache {
    path: PathBuf,
    stored: Option<MappedFile>,
    /// Where each function's record starts.
    records: FxHashMap<Range<u64>, usize>,
    /// The length of the whole records in `stored`.
    sound_bytes: usize,
    added: Vec<u8>,
    is_saved: bool,
}

impl Cache {
    pub fn open(debug_file: &Elf) -> Option<Self> {
        let variable = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
        let folder =
            variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")))?.join("whycpu");
        private_folder(&folder).ok()?;
        let name = debug_file.status.version?.map(|part| format!("{part:x}")).join("-");
        Some(Self::at(folder.join(name).with_extension(EXTENSION)))
    }

    fn at(path: PathBuf) -> Self {
        let stored = File::open(&path).and_then(|file| MappedFile::new(&file)).ok();
        let mut records = FxHashMap::default();
        let mut sound_bytes = 0;
        while let Some(record) = stored.as_ref().and_then(|bytes| Record::parse(&bytes[sound_bytes..])) {
            records.insert(record.bounds, sound_bytes);
            sound_bytes += HEADER_BYTES + record.body.len();
        }
        Self { path, stored, records, sound_bytes, added: Vec::new(), is_saved: true }
    }

    pub fn get(&self, bounds: &Range<u64>) -> Option<FunctionLines> {
        let record = Record::parse(&self.stored.as_ref()?[*self.records.get(bounds)?..])?;
        if checksum(bounds, record.body) != record.checksum {
            return None;
        }
        rmp_serde::from_slice(record.body).ok().filter(FunctionLines::is_sound)
    }

    pub fn add(&mut self, bounds: &Range<u64>, lines: &FunctionLines) {
        let Ok(body) = rmp_serde::to_vec(lines) else { return };
        if self.added.len() + HEADER_BYTES + body.len() <= MAX_FILE_BYTES {
            self.added.extend([bounds.start, bounds.end].map(u64::to_le_bytes).as_flattened());
            self.added
                .extend([body.len() as u32, checksum(bounds, &body)].map(u32::to_le_bytes).as_flattened());
            self.added.extend(body);
            self.is_saved = false;
        }
    }

    pub fn save(&mut self) -> io::Result<()> {
        let (false, Some(folder)) = (std::mem::replace(&mut self.is_saved, true), self.path.parent()) else {
            return Ok(());
        };
        let mut file = tempfile::Builder::new().suffix(&format!(".{EXTENSION}")).tempfile_in(folder)?;
        if let Some(stored) =
            self.stored.as_ref().filter(|_| self.sound_bytes + self.added.len() <= MAX_FILE_BYTES)
        {
            file.write_all(&stored[..self.sound_bytes])?;
        }
        file.write_all(&self.added)?;
        file.persist(&self.path)?;
        evict_oldest(folder, MAX_FOLDER_BYTES)
    }
}

struct Record<'a> {
    bounds: Range<u64>,
    checksum: u32,
    body: &'a [u8],
}

impl<'a> Record<'a> {
    fn parse(bytes: &'a [u8]) -> Option<Self> {
        Some(Self {
            bounds: u64_at(bytes, 0)?..u64_at(bytes, 8)?,
            checksum: u32_at(bytes, 20)?,
            body: bytes[HEADER_BYTES..].get(..u32_at(bytes, 16)? as usize)?,
        })
    }
}

fn checksum(bounds: &Range<u64>, body: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial((bounds.start ^ bounds.end.rotate_left(16)) as u32);
    hasher.update(body);
    hasher.finalize()
}

fn evict_oldest(folder: &Path, mut allowed_bytes: u64) -> io::Result<()> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)?.flatten() {
        if entry
            .path()
            .extension()
            .is_some_and(|extension| extension.as_encoded_bytes().starts_with(b"lines"))
        {
            let status = entry.metadata()?;
            files.push((status.accessed()?.max(status.modified()?), status.len(), entry.path()));
        }
    }
    files.sort_unstable();
    for (_, size, path) in files.into_iter().rev() {
        match allowed_bytes.checked_sub(size) {
            Some(rest) => allowed_bytes = rest,
            None => fs::remove_file(path)?,
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lines::table::{LinesBuilder, SourceLocation};

    fn lines(line: u32) -> FunctionLines {
        let mut builder = LinesBuilder::default();
        let file = builder.string("a.c");
        let place = builder.place(SourceLocation { file, line, inlined: None });
        builder.row(0, Some(place));
        builder.finish()
    }

    #[test]
    fn runs_add_up_and_damage_is_never_read_as_lines() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a").with_extension(EXTENSION);
        let functions = [(16..32, lines(1)), (32..48, lines(2))];
        for (bounds, lines) in &functions {
            let mut cache = Cache::at(path.clone());
            cache.add(bounds, lines);
            cache.save().unwrap();
        }
        let found = || {
            functions
                .iter()
                .filter_map(|(bounds, lines)| Some(Cache::at(path.clone()).get(bounds)? == *lines))
        };
        assert_eq!(found().collect::<Vec<_>>(), [true, true]);

        let sound = fs::read(&path).unwrap();
        for index in 0..sound.len() {
            let mut damaged = sound.clone();
            damaged[index] ^= 0x10;
            for contents in [&damaged, &sound[..index]] {
                fs::write(&path, contents).unwrap();
                assert!(found().all(|is_same| is_same) && found().count() < 2, "byte {index}");
            }
        }
    }

    #[test]
    fn eviction_spares_other_files() {
        let folder = tempfile::tempdir().unwrap();
        for name in [format!("a.{EXTENSION}"), format!("b.{EXTENSION}"), "notes.txt".into()] {
            fs::write(folder.path().join(name), [0; 100]).unwrap();
        }
        evict_oldest(folder.path(), 150).unwrap();
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
        assert!(folder.path().join("notes.txt").exists());
    }
}
