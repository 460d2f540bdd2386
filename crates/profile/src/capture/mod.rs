//! The `.whycpu` file: a fixed header, a payload of named sections, and a checksum. `docs/capture-format.md` has the
//! layout.

mod columns;
mod frames;
mod sections;
mod tables;
mod v1;

use crate::{Profile, Track};
use bytes::Bytes;

/// The first bytes of every capture. The line ends reveal a transfer in text mode.
pub const MAGIC: [u8; 8] = *b"WHYCPU\r\n";
/// The format version that this release writes.
pub const VERSION: u32 = 2;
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
    let least = |expanded: u64| expanded.min(MAX_EXPANDED_BYTES).div_ceil(MAX_EXPANSION) as usize;
    let (expanded, payload) = sections::write(profile, least).map_err(corrupt)?;
    if expanded > MAX_EXPANDED_BYTES {
        return Err(Error::TooLarge(expanded));
    }
    let lengths = [payload.len() as u64, expanded].map(u64::to_le_bytes);
    let mut file = [&MAGIC[..], &VERSION.to_le_bytes(), lengths.as_flattened(), &payload].concat();
    file.extend(crc32fast::hash(&file).to_le_bytes());
    Ok(file)
}

/// Whether the calls of a timeline are needed one by one. They are most of a trace, and most views need none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Events {
    /// They are read.
    Needed,
    /// The tracks lack them. Spans and durations are there.
    Unneeded,
}

/// The profile in the capture `file`.
///
/// # Errors
/// The file is no capture, or is truncated, corrupt, too large or too new.
pub fn decode(file: &[u8]) -> Result<Profile, Error> {
    read(file, Events::Needed)
}

/// The profile in the capture `file`, with or without its `events`.
///
/// # Errors
/// As for [`decode`].
pub fn read(file: &[u8], events: Events) -> Result<Profile, Error> {
    let (version, expanded, payload) = unseal(file)?;
    let profile = if version < 2 { v1::read } else { sections::read }(payload, expanded, events)?;
    profile.validate().map_err(|table| corrupt(format_args!("its {table} are inconsistent")))?;
    Ok(profile)
}

/// Checks the header and the checksum, and gives the version, the length that the payload expands to, and the payload.
fn unseal(file: &[u8]) -> Result<(u32, u64, &[u8]), Error> {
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
        Ok((version, expanded, payload))
    }
}

/// Gives each track its part of `events`, which follows its length.
fn hand_out(events: Bytes, tracks: &mut [Track]) -> Result<(), Error> {
    let mut rest = &events[..];
    let all_served = tracks.iter_mut().try_for_each(|track| {
        let length = u64::from_le_bytes(take(&mut rest)?);
        track.packed = events.slice_ref(rest.split_off(..length as usize)?);
        Some(())
    });
    all_served.filter(|()| rest.is_empty()).ok_or_else(|| corrupt("its events do not fit its tracks"))
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}
