//! The text of source files, read from this machine.

use std::fs;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::UNIX_EPOCH;
use whycpu_linux::{confined, identity};
use whycpu_profile::Profile;
use whycpu_render::SourceText;

/// Larger than SQLite's amalgamation, which is as large as sources come.
const MAX_BYTES: u64 = 32 << 20;

/// Fills in the text of each file that has none and can be read.
pub fn load(profile: &mut Profile) {
    for file in profile.source_files.iter_mut().filter(|file| file.text.is_none()) {
        file.text = read(&file.path).map(|source| source.text);
    }
}

/// The regular file at `path`. The path comes from a target's debug information, which must not lead root to
/// a secret, so root reads only what everyone may.
pub fn read(path: &str) -> Option<SourceText> {
    let path = fs::canonicalize(path).ok()?;
    let file = confined::open(Path::new("/"), &path).ok()?;
    let found = file.metadata().ok()?;
    if found.len() > MAX_BYTES || (identity::user() == 0 && found.mode() & 0o004 == 0) {
        return None;
    }
    let mut bytes = Vec::new();
    file.take(found.len()).read_to_end(&mut bytes).ok()?;
    let modified_unix_ns =
        found.modified().ok()?.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64;
    Some(SourceText { text: String::from_utf8_lossy(&bytes).into_owned(), modified_unix_ns })
}
