//! The text of source files, read from this machine when the user asks for it.

use std::fs;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use whycpu_linux::identity;
use whycpu_profile::{Id, Profile, SourceFile};

/// Larger than SQLite's amalgamation, which is as large as sources come.
const MAX_BYTES: u64 = 32 << 20;

/// Fills in the text of each `wanted` file that has none and can be read.
pub fn load(profile: &mut Profile, wanted: impl Fn(Id<SourceFile>) -> bool) {
    for (index, file) in profile.source_files.iter_mut().enumerate() {
        if file.text.is_none() && wanted(Id::new(index)) {
            file.text = read(&file.path);
        }
    }
}

fn read(path: &str) -> Option<String> {
    fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
    let file = fs::File::open(path).ok()?;
    let found = file.metadata().ok()?;
    // The path comes from the target's debug information, which must not lead root to a secret.
    let public = found.mode() & 0o004 != 0;
    if found.len() > MAX_BYTES || (identity::user() == 0 && !public) {
        return None;
    }
    let mut bytes = Vec::new();
    file.take(found.len()).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}
