//! The text of source files, read from this machine.

use std::collections::BTreeSet;
use std::fs;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::UNIX_EPOCH;
use whycpu_linux::identity;
use whycpu_os::confined;
use whycpu_profile::Profile;
use whycpu_render::SourceText;

/// Larger than SQLite's amalgamation, which is as large as sources come.
const MAX_BYTES: u64 = 32 << 20;

/// Fills in the text of each file that has none and can be read.
pub fn load(profile: &mut Profile) {
    let users = users(profile);
    for file in profile.source_files.iter_mut().filter(|file| file.text.is_none()) {
        file.text = read_for(&users, &file.path).map(|source| source.text);
    }
}

/// The regular file at `path`, which `profile` names.
pub fn read(profile: &Profile, path: &str) -> Option<SourceText> {
    read_for(&users(profile), path)
}

fn users(profile: &Profile) -> Vec<u32> {
    let users: BTreeSet<_> = profile.processes.iter().filter_map(|process| process.user).collect();
    users.into_iter().collect()
}

/// A target's debug information must not lead root to a secret. So root reads only a file that everyone may,
/// in a folder that the target's `users` can reach.
fn read_for(users: &[u32], path: &str) -> Option<SourceText> {
    let file = confined::open_for(users, Path::new("/"), &fs::canonicalize(path).ok()?).ok()?;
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
