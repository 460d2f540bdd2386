//! Finding processes by name.

use super::TargetError;
use crate::process::{Process, all_pids};
use std::ffi::OsStr;
use std::path::Path;

/// The kernel keeps this many bytes of a thread's name.
const NAME_LENGTH: usize = 15;

/// Whether `name` is the name of a live `process`, or the path or file name of its executable or first argument.
pub fn has_name(process: &Process, name: &str) -> bool {
    let is_named = |path: &Path| path.as_os_str() == name || path.file_name() == Some(OsStr::new(name));
    let Ok(stat) = process.stat() else { return false };
    let arguments = || process.arguments().unwrap_or_default();
    // A script's name is cut short in the kernel, and stands in full after its interpreter's.
    let is_cut = stat.name.len() == NAME_LENGTH && name.starts_with(&stat.name);
    !stat.has_exited()
        && (stat.name == name
            || arguments().iter().take(if is_cut { 3 } else { 1 }).any(|word| is_named(word.as_ref()))
            || process.executable_path().is_ok_and(|path| is_named(&path)))
}

/// The processes other than whycpu that have `name`, at least one.
pub fn pids_named(name: &str) -> Result<Vec<u32>, TargetError> {
    let pids = all_pids()?;
    let others = || pids.iter().filter(|&&pid| pid != std::process::id()).flat_map(|&pid| Process::open(pid));
    let matches: Vec<u32> =
        others().filter(|process| has_name(process, name)).map(|found| found.pid()).collect();
    if !matches.is_empty() {
        return Ok(matches);
    }
    let wanted = name.trim().to_lowercase();
    let names = others().flat_map(|process| process.name());
    let mut similar: Vec<String> = names.filter(|name| name.to_lowercase().contains(&wanted)).collect();
    similar.sort_unstable();
    similar.dedup();
    similar.truncate(3);
    Err(TargetError::NoSuchName { name: name.to_owned(), similar })
}
