//! Opens saved results.

use anyhow::{Context, Result, ensure};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use whycpu_decode::{Contents, Search, is_perf_data, sampled_profile};
use whycpu_profile::capture::Events;
use whycpu_profile::{Merger, Profile, capture};
use whycpu_pt::packet::PSB;
use whycpu_render::term::Progress;

/// The profile in the file at `path`; `-` is stdin.
pub fn open(path: &Path, events: Events) -> Result<Profile> {
    read(path, events).with_context(|| format!("cannot open {}", path.display()))
}

/// The sum of the profiles at `paths`.
pub fn open_all(paths: &[PathBuf], events: Events) -> Result<Profile> {
    let progress = Progress::start("Reading", (paths.len() > 1).then_some(paths.len() as u64));
    if let [path] = paths {
        return open(path, events);
    }
    let mut merger = Merger::default();
    for path in paths {
        merger
            .add(open(path, Events::Needed)?)
            .with_context(|| format!("cannot merge {}", path.display()))?;
        progress.advance(1);
    }
    let mut profile = merger.finish().context("cannot merge the captures")?;
    if let Some(counters) = &mut profile.counters {
        whycpu_counters::metrics::derive_total(counters);
    }
    Ok(profile)
}

fn read(path: &Path, events: Events) -> Result<Profile> {
    let mut file = File::open(if path == Path::new("-") { Path::new("/dev/stdin") } else { path })?;
    ensure!(!file.metadata()?.is_dir(), "it is a folder; name the captures in it");
    // The first bytes tell what it is, so a huge file of another sort is refused unread.
    let mut bytes = Vec::new();
    (&file).take(capture::MAGIC.len() as u64).read_to_end(&mut bytes)?;
    if is_perf_data(&bytes) {
        return sampled_profile(&Contents::of(file, &bytes)?, path, Search::default());
    }
    ensure!(bytes != PSB[..capture::MAGIC.len()], "it is an Intel PT trace; open it with `whycpu decode`");
    if bytes == capture::MAGIC {
        let length = file.metadata()?.len();
        ensure!(length <= capture::MAX_EXPANDED_BYTES, capture::Error::TooLarge(length));
        bytes.try_reserve_exact(length as usize)?;
        file.by_ref().take(capture::MAX_EXPANDED_BYTES).read_to_end(&mut bytes)?;
    }
    Ok(capture::read(&bytes, events)?)
}
