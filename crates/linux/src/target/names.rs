//! Finding processes by name.

use super::TargetError;
use super::script::script_of;
use crate::process::{Process, all_pids};
use std::ffi::OsStr;
use std::path::Path;

/// Whether `name` is the name of a live `process`, or the path or file name of its executable, its first argument or
/// the script that it interprets.
pub fn has_name(process: &Process, name: &str) -> bool {
    let is_named = |path: &Path| path.as_os_str() == name || path.file_name() == Some(OsStr::new(name));
    let Ok(stat) = process.stat() else { return false };
    let by_arguments = || {
        let arguments = process.arguments().unwrap_or_default();
        arguments.first().is_some_and(|first| is_named(first.as_ref()))
            || script_of(&arguments).is_some_and(|script| is_script(process, script.as_ref(), name))
    };
    !stat.has_exited()
        && (stat.name == name
            || by_arguments()
            || (name.starts_with(&stat.name) && process.whole_name(&stat.name) == name)
            || process.executable_path().is_ok_and(|path| is_named(&path)))
}

/// Whether `name` is the path of the `script` that `process` was given, or the end of that path.
fn is_script(process: &Process, script: &Path, name: &str) -> bool {
    let wanted = Path::new(name.trim_start_matches("./"));
    wanted.file_name().is_some_and(|file| script.file_name() == Some(file))
        && process.link("cwd").unwrap_or_default().join(script).ends_with(wanted)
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
