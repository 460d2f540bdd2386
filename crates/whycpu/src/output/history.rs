//! The captures that are kept when no `-o` is given, because a spike does not come back on request.

use super::Destination;
use anyhow::{Context, Result};
use std::collections::HashMap;
use std::env;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use whycpu_os::confined;
use whycpu_profile::{Profile, capture};
use whycpu_render::Format;

/// The most that the history holds, apart from its newest capture.
const MAX_BYTES: u64 = 256 << 20;
/// The count is capped for each kind, so that a loop of `exact` runs does not push out last night's spike.
const MAX_OF_A_KIND: usize = 50;
/// A digit stands for any digit.
const STAMP: &str = "00000000T000000.000000Z-";

/// Saves `profile` as the newest capture, and removes the oldest ones past the limits.
pub fn save(profile: &Profile) -> Result<PathBuf> {
    let folder = folder()?;
    confined::private_folder(&folder).with_context(|| format!("cannot use {}", folder.display()))?;
    let now = humantime::format_rfc3339_micros(SystemTime::now()).to_string().replace(['-', ':'], "");
    let target = profile.run.target.rsplit('/').next().unwrap_or_default().chars();
    let target: String =
        target.take_while(|c| c.is_ascii_alphanumeric() || "._-".contains(*c)).take(40).collect();
    let path = folder.join(format!("{now}-{}-{target}.whycpu", profile.run.kind));
    Destination::File(path.clone())
        .write(Format::Capture, |out| Ok(out.write_all(&capture::encode(profile)?)?))?;
    prune(&folder, &path, MAX_BYTES);
    Ok(path)
}

/// The capture that was saved last.
pub fn newest() -> Result<PathBuf> {
    let folder = folder()?;
    let newest = newest_first(&folder).into_iter().next().map(|(name, _)| folder.join(name));
    newest.with_context(|| {
        format!("{} holds no capture yet; measure something, or name a file", folder.display())
    })
}

/// The folder of the history, which may not exist yet.
pub fn folder() -> Result<PathBuf> {
    let absolute = |variable| env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    let state = absolute("XDG_STATE_HOME").or_else(|| Some(absolute("HOME")?.join(".local/state")));
    Ok(state.context("neither XDG_STATE_HOME nor HOME is set")?.join("whycpu"))
}

/// The names and sizes of the files that [`save`] wrote. Nothing else in the folder is ours to touch.
fn newest_first(folder: &Path) -> Vec<(String, u64)> {
    let ours = |entry: fs::DirEntry| {
        let name = entry.file_name().into_string().ok()?;
        let fits = |(found, wanted): (u8, u8)| found == wanted || (wanted == b'0' && found.is_ascii_digit());
        let stamped = name.len() > STAMP.len() && name.bytes().zip(STAMP.bytes()).all(fits);
        (stamped && name.ends_with(".whycpu")).then_some((name, entry.metadata().ok()?.len()))
    };
    let mut files: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().filter_map(ours).collect();
    files.sort_unstable_by(|a, b| b.cmp(a));
    files
}

fn prune(folder: &Path, just_saved: &Path, max_bytes: u64) {
    let files = newest_first(folder);
    let mut of_kind: HashMap<&str, usize> = HashMap::new();
    let mut bytes = 0;
    for (name, size) in &files {
        let count = of_kind.entry(name[STAMP.len()..].split('-').next().unwrap_or_default()).or_default();
        let path = folder.join(name);
        if path == just_saved || (*count < MAX_OF_A_KIND && bytes + size <= max_bytes) {
            *count += 1;
            bytes += size;
        } else {
            // Another whycpu may be pruning too.
            let _ = fs::remove_file(path);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pruning_removes_the_oldest_of_our_own_files() {
        let folder = tempfile::tempdir().unwrap();
        let path =
            |number: usize, kind| folder.path().join(format!("20270102T000000.{number:06}Z-{kind}-a.whycpu"));
        let others = [path(0, "inspect"), folder.path().join("mine.whycpu")];
        for file in (1..=60).map(|number| path(number, "exact")).chain(others.clone()) {
            fs::write(file, [0; 10]).unwrap();
        }
        prune(folder.path(), &path(60, "exact"), 1000);
        assert!(!path(10, "exact").exists() && path(11, "exact").exists());
        assert!(others.iter().all(|file| file.exists()));

        prune(folder.path(), &path(60, "exact"), 5);
        assert_eq!(newest_first(folder.path()).len(), 1);
        assert!(path(60, "exact").exists() && others[1].exists());
    }
}
