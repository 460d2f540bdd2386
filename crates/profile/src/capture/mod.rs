//! The `.whycpu` file: a fixed header, the profile as MessagePack, and the events of its timeline.
//!
//! The last two are compressed apart, because most views of a long trace need no event.

mod frames;
pub(crate) mod sites;

use crate::{Profile, Track};
use bytes::Bytes;
use std::io::{self, Write};

/// The first bytes of every capture. The line ends reveal a transfer in text mode.
pub const MAGIC: [u8; 8] = *b"WHYCPU\r\n";
/// The format version that this release writes.
pub const VERSION: u32 = 1;
/// The most that a capture may expand to.
pub const MAX_EXPANDED_BYTES: u64 = 4 << 30;

/// A payload expands to at most this many times its size, so that a small file cannot take much memory or time.
pub const MAX_EXPANSION: u64 = 32;

/// Why a capture cannot be written or opened.
#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub enum Error {
    /// The file is something else.
    #[error("it is not a whycpu capture; save one with `-o NAME.whycpu`")]
    NotACapture,
    /// The file has no bytes.
    #[error("it is empty, so it was truncated or never written; copy it again from where it was saved")]
    Empty,
    /// There is no room for what it expands to.
    #[error("it expands to {0} bytes, and that much memory is not to be had; raise the memory limit")]
    OutOfMemory(u64),
    /// A later release wrote it.
    #[error("it has format version {0}, and this whycpu reads up to version {VERSION}; upgrade whycpu")]
    Newer(u32),
    /// Its end is missing.
    #[error("it is truncated after {0} bytes; copy it again from where it was saved")]
    Truncated(usize),
    /// Its bytes changed since it was written.
    #[error("it is corrupt ({0}); copy it again from where it was saved")]
    Corrupt(String),
    /// It is larger than [`MAX_EXPANDED_BYTES`].
    #[error("it expands to {0} bytes, past the limit of 4 GiB; measure for a shorter time")]
    TooLarge(u64),
}

fn corrupt(cause: impl ToString) -> Error {
    Error::Corrupt(cause.to_string())
}

/// The bytes of a capture that holds `profile`.
///
/// # Errors
/// The profile is too large for a capture.
pub fn encode(profile: &Profile) -> Result<Vec<u8>, Error> {
    let (expanded, payload) = payload(profile).map_err(corrupt)?;
    if expanded > MAX_EXPANDED_BYTES {
        return Err(Error::TooLarge(expanded));
    }
    let lengths = [payload.len() as u64, expanded].map(u64::to_le_bytes);
    let mut file = [&MAGIC[..], &VERSION.to_le_bytes(), lengths.as_flattened(), &payload].concat();
    file.extend(crc32fast::hash(&file).to_le_bytes());
    Ok(file)
}

/// The length that the payload expands to, and the payload.
fn payload(profile: &Profile) -> io::Result<(u64, Vec<u8>)> {
    let mut payload = Vec::new();
    let mut expanded =
        frames::append(&mut payload, |out| rmp_serde::encode::write(out, profile).map_err(io::Error::other))?;
    if let Some(timeline) = &profile.timeline {
        expanded += frames::append(&mut payload, |out| {
            timeline.tracks.iter().try_for_each(|track| {
                out.write_all(&(track.packed.len() as u64).to_le_bytes())?;
                out.write_all(&track.packed)
            })
        })?;
    }
    frames::pad(&mut payload, expanded.min(MAX_EXPANDED_BYTES).div_ceil(MAX_EXPANSION) as usize);
    Ok((expanded, payload))
}

/// The profile in the capture `file`.
///
/// # Errors
/// The file is no capture, or is truncated, corrupt, too large or too new.
pub fn decode(file: &[u8]) -> Result<Profile, Error> {
    read(file, true)
}

/// The same, but the tracks of its timeline may lack their events. Spans and durations are there.
///
/// # Errors
/// As for [`decode`].
pub fn decode_without_events(file: &[u8]) -> Result<Profile, Error> {
    read(file, false)
}

fn read(file: &[u8], wants_events: bool) -> Result<Profile, Error> {
    let (expanded, payload) = unseal(file)?;
    let (first, others) = frames::split_first(payload)?;
    let packed = frames::expand(first, expanded)?;
    let mut profile: Profile = rmp_serde::from_slice(&packed).map_err(corrupt)?;
    let event_bytes = expanded - packed.len() as u64;
    drop(packed);
    let unfitting = || corrupt("its events do not fit its tracks");
    match &mut profile.timeline {
        Some(timeline) if wants_events => {
            hand_out(frames::expand(others, event_bytes)?.into(), &mut timeline.tracks)
                .ok_or_else(unfitting)?;
        }
        None if event_bytes > 0 => return Err(unfitting()),
        _ => {}
    }
    profile.validate().map_err(|table| corrupt(format_args!("its {table} are inconsistent")))?;

    Ok(profile)
}

/// Checks the header and the checksum, and gives the length that the payload expands to, and the payload.
fn unseal(file: &[u8]) -> Result<(u64, &[u8]), Error> {
    let Some(mut rest) = file.strip_prefix(&MAGIC) else {
        return Err(match file {
            [] => Error::Empty,
            _ if MAGIC.starts_with(file) => Error::Truncated(file.len()),
            _ if file.starts_with(MAGIC.trim_ascii_end()) => {
                corrupt("a transfer in text mode changed its line ends")
            }
            _ => Error::NotACapture,
        });
    };
    let truncated = || Error::Truncated(file.len());
    let version = u32::from_le_bytes(take(&mut rest).ok_or_else(truncated)?);
    if version > VERSION {
        return Err(Error::Newer(version));
    }
    let stored = u64::from_le_bytes(take(&mut rest).ok_or_else(truncated)?);
    let expanded = u64::from_le_bytes(take(&mut rest).ok_or_else(truncated)?);
    let payload = rest.split_off(..stored as usize).ok_or_else(truncated)?;
    let summed = &file[..file.len() - rest.len()];
    if u32::from_le_bytes(take(&mut rest).ok_or_else(truncated)?) != crc32fast::hash(summed) {
        Err(corrupt("its checksum does not match"))
    } else if !rest.is_empty() {
        Err(corrupt("other data follows its end"))
    } else if expanded > MAX_EXPANDED_BYTES {
        Err(Error::TooLarge(expanded))
    } else if expanded > stored * MAX_EXPANSION {
        Err(corrupt(format_args!("it expands to more than {MAX_EXPANSION} times its size")))
    } else {
        Ok((expanded, payload))
    }
}

/// Gives each track its part of `events`, which follows its length.
fn hand_out(events: Bytes, tracks: &mut [Track]) -> Option<()> {
    let mut rest = &events[..];
    for track in tracks {
        let length = u64::from_le_bytes(take(&mut rest)?);
        track.packed = events.slice_ref(rest.split_off(..length as usize)?);
    }
    rest.is_empty().then_some(())
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}
