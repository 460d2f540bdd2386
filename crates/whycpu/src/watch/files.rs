//! Numbers the files of a repeating watch, and keeps them within a size.
//!
//! A ledger beside them lists what was written, so that the cap holds across restarts. A file is removed only
//! if it is still the very one that the ledger describes.

use crate::console;
use crate::output::{Destination, Outputs};
use anyhow::Result;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use whycpu_linux::identity;
use whycpu_os::confined;
use whycpu_profile::Profile;
use whycpu_render::Format;

/// Parses a size such as `500k`, `200M` or `1.5 GiB`. Units are powers of 1,024.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let text = text.trim().to_ascii_lowercase();
    let (number, unit) = text.split_at(text.find(|c: char| c.is_ascii_alphabetic()).unwrap_or(text.len()));
    let power = ["", "k", "m", "g", "t"]
        .iter()
        .position(|name| *name == unit.trim_end_matches('b').trim_end_matches('i'));
    let size = number
        .trim()
        .parse::<f64>()
        .ok()
        .zip(power)
        .map(|(number, power)| number * 1024f64.powi(power as i32));
    size.filter(|&size| size >= 1.0)
        .map(|size| size as u64)
        .ok_or_else(|| "expected a size, such as 500k, 200M or 2G".into())
}

pub struct Files {
    /// The destinations as they were typed.
    typed: Vec<Destination>,
    /// The last number used, if files are numbered.
    number: Option<u64>,
    max_bytes: Option<u64>,
}

impl Files {
    pub fn new(outputs: &Outputs, are_numbered: bool, max_bytes: Option<u64>) -> Self {
        let typed = outputs.files.iter().map(|(_, destination)| destination.clone()).collect();
        Self { typed, number: are_numbered.then_some(0), max_bytes }
    }

    /// Delivers the next capture, and gives the first file that holds it.
    pub fn deliver(&mut self, outputs: &mut Outputs, profile: &mut Profile) -> Result<Option<PathBuf>> {
        if let Some(last) = self.number {
            let highest = self.typed_files().map(highest_number).fold(last, u64::max).saturating_add(1);
            self.number = Some(highest);
            for ((_, destination), typed) in outputs.files.iter_mut().zip(&self.typed) {
                if let Destination::File(path) = typed {
                    *destination = Destination::File(numbered(path, highest));
                }
            }
        }
        let in_history = outputs.deliver(profile)?;
        let written: Vec<&Path> = outputs
            .files
            .iter()
            .filter_map(|(_, destination)| regular(destination))
            .chain(in_history.as_deref())
            .collect();
        let series = self
            .typed_files()
            .next()
            .map(Path::to_owned)
            .or_else(|| Some(in_history.as_ref()?.with_file_name("watch")));
        if let Some((series, max_bytes)) = series.zip(self.max_bytes) {
            let name = [OsStr::new(""), series.file_name().unwrap_or_default(), OsStr::new("ledger")]
                .join(OsStr::new("."));
            if let Err(error) = prune(&series.with_file_name(name), &written, max_bytes) {
                console::warn(&format!("--max-disk may not hold: {error:#}"));
            }
        }
        Ok(written.first().map(|path| path.to_path_buf()))
    }

    fn typed_files(&self) -> impl Iterator<Item = &Path> {
        self.typed.iter().filter_map(regular)
    }
}

fn regular(destination: &Destination) -> Option<&Path> {
    if let Destination::File(path) = destination { Some(path) } else { None }
}

/// A file's name before its endings, and those: `spike` and `.firefox.json`.
fn split_name(path: &Path) -> (&[u8], &[u8]) {
    let name = path.file_name().unwrap_or_default().as_bytes();
    let double = [&b".firefox.json"[..], b".pb.gz"].into_iter().find(|ending| name.ends_with(ending));
    let single = || name.iter().rposition(|&byte| byte == b'.').filter(|&dot| dot > 0);
    name.split_at(double.map(|ending| name.len() - ending.len()).or_else(single).unwrap_or(name.len()))
}

fn numbered(path: &Path, number: u64) -> PathBuf {
    let (stem, ending) = split_name(path);
    path.with_file_name(OsStr::from_bytes(&[stem, format!("-{number}").as_bytes(), ending].concat()))
}

/// The numbering goes on from the files that are there, so none is overwritten.
fn highest_number(path: &Path) -> u64 {
    let (stem, ending) = split_name(path);
    let number = |name: OsString| {
        str::from_utf8(name.as_bytes().strip_prefix(stem)?.strip_prefix(b"-")?.strip_suffix(ending)?)
            .ok()?
            .parse::<u32>()
            .ok()
    };
    let entries = path.parent().and_then(|folder| fs::read_dir(folder).ok()).into_iter().flatten().flatten();
    entries.filter_map(|entry| number(entry.file_name())).max().unwrap_or(0).into()
}

/// A file's size, and its entry in a ledger: what tells it from any other file, then its path.
fn describe(path: &Path) -> Option<(u64, Vec<u8>)> {
    let status = fs::symlink_metadata(path).ok().filter(fs::Metadata::is_file)?;
    let stamp = format!("{}:{}:{}.{} ", status.ino(), status.size(), status.mtime(), status.mtime_nsec());
    Some((status.size(), [stamp.as_bytes(), path.as_os_str().as_bytes()].concat()))
}

/// Enters `written` in the ledger, and removes older files, oldest first, until all fit in `max_bytes`.
fn prune(ledger: &Path, written: &[&Path], max_bytes: u64) -> Result<()> {
    let mut text = Vec::new();
    // Another user's ledger must not choose what is removed.
    if let Ok(mut file) = confined::open(Path::new("/"), ledger)
        && file.metadata()?.uid() == identity::user()
    {
        file.read_to_end(&mut text)?;
    }
    let unchanged = |entry| {
        let path = Path::new(OsStr::from_bytes(<[u8]>::splitn(entry, 2, |&byte| byte == b' ').nth(1)?));
        Some((path, describe(path).filter(|(_, now)| now == entry && !written.contains(&path))?))
    };
    let older: Vec<_> = text.split(|&byte| byte == 0).filter_map(unchanged).collect();
    let newest: Vec<_> = written.iter().filter_map(|path| describe(path)).collect();
    let mut total: u64 = older.iter().map(|(_, file)| file).chain(&newest).map(|(size, _)| size).sum();
    let mut kept = Vec::new();
    for (path, (size, entry)) in older {
        if total > max_bytes && fs::remove_file(path).is_ok() { total -= size } else { kept.push(entry) }
    }
    kept.extend(newest.into_iter().map(|(_, entry)| entry));
    Destination::File(ledger.to_owned()).write(Format::Capture, |out| Ok(out.write_all(&kept.join(&0))?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_as_people_type_them() {
        for (text, size) in [("100", 100), ("2k", 2048), (" 1.5 MiB ", 3 << 19), ("1GB", 1 << 30)] {
            assert_eq!(parse_size(text), Ok(size), "{text}");
        }
        assert!(["", "0", "-1M", "big", "5x"].iter().all(|text| parse_size(text).is_err()));
    }

    #[test]
    fn the_number_goes_before_the_endings() {
        let names = ["a.b.json", "a.firefox.json", "a"].map(|name| numbered(Path::new(name), 7));
        assert_eq!(names, ["a.b-7.json", "a-7.firefox.json", "a-7"].map(PathBuf::from));
    }

    #[test]
    fn only_unchanged_files_of_our_own_are_removed() {
        let folder = tempfile::tempdir().unwrap();
        let path = |number| numbered(&folder.path().join("spike.json"), number);
        fs::write(path(9), [0; 100]).unwrap();
        for number in 1..=5 {
            fs::write(path(number), [0; 10]).unwrap();
            prune(&folder.path().join("ledger"), &[&path(number)], 25).unwrap();
            if number == 2 {
                fs::write(path(2), "the user's notes").unwrap();
            }
        }
        assert_eq!(
            [1, 2, 3, 4, 5, 9].map(|number| path(number).exists()),
            [false, true, false, true, true, true]
        );
        assert_eq!(highest_number(&folder.path().join("spike.json")), 9);
    }
}
