//! Opens saved results: whycpu's own, and other tools'.

use anyhow::{Context, Result, ensure};
use flate2::read::MultiGzDecoder;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use whycpu_decode::{Contents, Search, is_perf_data, sampled_profile};
use whycpu_profile::capture::Events;
use whycpu_profile::{Merger, Profile, capture};
use whycpu_pt::packet::PSB;
use whycpu_render::term::Progress;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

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
    let file = File::open(if path == Path::new("-") { Path::new("/dev/stdin") } else { path })?;
    let metadata = file.metadata()?;
    ensure!(!metadata.is_dir(), "it is a folder; name the captures in it");
    // The first bytes tell what it is, so a huge file of another sort is refused unread.
    let magic = read_magic(&file)?;
    if is_perf_data(&magic) {
        return sampled_profile(&Contents::of(file, &magic)?, path, Search::default());
    }
    if !magic.starts_with(&GZIP_MAGIC) {
        return read_after(magic, file, metadata.is_file().then_some(metadata.len()), path, events);
    }
    let mut expanded = MultiGzDecoder::new(magic.chain(file));
    let read = read_magic(&mut expanded).and_then(|magic| {
        ensure!(!is_perf_data(&magic), "it is a gzipped perf.data; expand it with gunzip");
        read_after(magic, expanded, None, path, events)
    });
    read.map_err(|error| match error.downcast_ref::<io::Error>().map(io::Error::kind) {
        Some(ErrorKind::UnexpectedEof | ErrorKind::InvalidInput | ErrorKind::InvalidData) => {
            error.context("it is a truncated or damaged gzip file; copy it again")
        }
        _ => error,
    })
}

fn read_magic(input: impl Read) -> Result<Vec<u8>> {
    let mut magic = Vec::new();
    input.take(capture::MAGIC.len() as u64).read_to_end(&mut magic)?;
    Ok(magic)
}

/// The capture or other tool's profile that starts with `bytes`, goes on with `rest`, and may have a known `length`.
fn read_after(
    mut bytes: Vec<u8>,
    rest: impl Read,
    length: Option<u64>,
    path: &Path,
    events: Events,
) -> Result<Profile> {
    ensure!(bytes != PSB[..capture::MAGIC.len()], "it is an Intel PT trace; open it with `whycpu decode`");
    if bytes == capture::MAGIC {
        let length = length.unwrap_or(0);
        ensure!(length <= capture::MAX_EXPANDED_BYTES, capture::Error::TooLarge(length));
        bytes.try_reserve_exact(length as usize)?;
        rest.take(capture::MAX_EXPANDED_BYTES).read_to_end(&mut bytes)?;
    } else if !capture::MAGIC.starts_with(&bytes) && !bytes.starts_with(capture::MAGIC.trim_ascii_end()) {
        // A capture that is cut short, or whose line ends were changed, gets its own message below.
        return whycpu_import::read(bytes.chain(rest), length, &path.display().to_string());
    }
    Ok(capture::read(&bytes, events)?)
}
