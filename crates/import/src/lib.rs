//! Turns other tools' profiles into whycpu's: pprof, callgrind and cachegrind files, folded stacks and `.cpuprofile`.
//!
//! A profile says no more than its file. Names are taken as they stand, with no look at the program, and a call graph
//! is never made into stacks.

mod callgrind;
mod code;
mod costs;
mod cpuprofile;
mod folded;
mod limits;
mod pprof;
mod stacks;
mod text;

use anyhow::{Result, anyhow, bail, ensure};
use limits::{MAX_BYTES, check_length};
use std::io::Read;
use whycpu_profile::{ImportFormat, Kind, Profile};

/// So much of a file tells its format.
const HEAD_BYTES: u64 = 64 << 10;

/// The profile in `input`, which is not compressed, and whose length may be known. `name` is what reports call it,
/// unless it names its program.
///
/// # Errors
/// It is in none of the formats, damaged or too large.
pub fn read(mut input: impl Read, length: Option<u64>, name: &str) -> Result<Profile> {
    let mut bytes = Vec::new();
    input.by_ref().take(HEAD_BYTES).read_to_end(&mut bytes)?;
    let format = recognise(&bytes)?;
    if let Some(length) = length {
        check_length(length)?;
        bytes.try_reserve_exact(length as usize)?;
    }
    input.take(MAX_BYTES).read_to_end(&mut bytes)?;
    check_length(bytes.len() as u64)?;
    let mut profile = match format {
        ImportFormat::Pprof => pprof::read(&bytes),
        ImportFormat::Callgrind | ImportFormat::Cachegrind => callgrind::read(&text::decode(&bytes)),
        ImportFormat::Folded => folded::read(&text::decode(&bytes)),
        ImportFormat::Cpuprofile => cpuprofile::read(&text::decode(&bytes)),
    }?;
    profile.run.kind = Kind::Import;
    if profile.run.target.is_empty() {
        profile.run.target = name.to_owned();
    }
    for process in profile.processes.iter_mut() {
        process.name.clone_from(&profile.run.target);
    }
    profile.validate().map_err(|table| anyhow!("the costs of its {table} are too large to be true"))?;
    Ok(profile)
}

fn recognise(head: &[u8]) -> Result<ImportFormat> {
    let text = text::decode(head);
    ensure!(!text.trim().is_empty(), "it is blank, so it was truncated or never written; copy it again");
    let is_binary = text.bytes().any(|byte| byte < b'\t');
    let first =
        text::lines(&text).map(|(_, line)| line).find(|line| !line.starts_with('#')).unwrap_or_default();
    Ok(match first {
        _ if is_binary && pprof::begins(head) => ImportFormat::Pprof,
        _ if callgrind::begins(first) => ImportFormat::Callgrind,
        _ if cpuprofile::begins(&text) => ImportFormat::Cpuprofile,
        _ if !is_binary && folded::begins(first) => ImportFormat::Folded,
        _ => bail!(
            "it is not a whycpu capture, nor a perf.data, pprof, callgrind, cachegrind, folded or .cpuprofile file; \
             save a capture with `-o NAME.whycpu`"
        ),
    })
}
