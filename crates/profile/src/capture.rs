//! The `.whycpu` file: a fixed header, then the profile as MessagePack compressed with Zstandard.

use crate::Profile;
use std::io::{self, BufWriter, Write};

/// The first bytes of every capture. The line ends reveal a transfer in text mode.
pub const MAGIC: [u8; 8] = *b"WHYCPU\r\n";
/// The format version that this release writes.
pub const VERSION: u32 = 1;
/// The most that a capture may expand to.
pub const MAX_EXPANDED_BYTES: u64 = 4 << 30;

const PIECE_BYTES: usize = 256 << 10;
/// Saving is on the path of every run, so speed counts for more than the last few percent of size.
const COMPRESSION_LEVEL: i32 = 1;
/// Less fills one disk block either way, and the compressor's code would add a tenth to the memory of `stat`.
const WORTH_COMPRESSING: usize = 4000;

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
    let mut packer = BufWriter::with_capacity(PIECE_BYTES, Packer::default());
    rmp_serde::encode::write(&mut packer, profile).map_err(corrupt)?;
    let (packer, rest) = packer.into_parts();
    let (expanded, payload) = packer.finish(&rest.unwrap_or_default()).map_err(corrupt)?;
    let expanded = within_limit(expanded)?;
    let mut file = [
        &MAGIC[..],
        &VERSION.to_le_bytes(),
        &(payload.len() as u64).to_le_bytes(),
        &expanded.to_le_bytes(),
        &payload,
    ]
    .concat();
    file.extend(crc32fast::hash(&file).to_le_bytes());
    Ok(file)
}

/// The profile in the capture `file`.
///
/// # Errors
/// The file is no capture, or is truncated, corrupt, too large or too new.
pub fn decode(file: &[u8]) -> Result<Profile, Error> {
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
    let payload = usize::try_from(stored).ok().and_then(|n| rest.split_off(..n)).ok_or_else(truncated)?;
    let summed = &file[..file.len() - rest.len()];
    if u32::from_le_bytes(take(&mut rest).ok_or_else(truncated)?) != crc32fast::hash(summed) {
        return Err(corrupt("its checksum does not match"));
    }
    if !rest.is_empty() {
        return Err(corrupt("other data follows its end"));
    }
    let profile: Profile = rmp_serde::from_slice(&expand(payload, expanded)?).map_err(corrupt)?;
    profile.validate().map_err(|table| corrupt(format_args!("its {table} are inconsistent")))?;
    Ok(profile)
}

fn expand(payload: &[u8], expanded: u64) -> Result<Vec<u8>, Error> {
    let mut packed = Vec::new();
    packed.try_reserve_exact(within_limit(expanded)? as usize).map_err(|_| Error::OutOfMemory(expanded))?;
    let mut decompressor = zstd::bulk::Decompressor::new().map_err(corrupt)?;
    let length = decompressor.decompress_to_buffer(payload, &mut packed).map_err(corrupt)?;
    if length as u64 == expanded {
        Ok(packed)
    } else {
        Err(corrupt("it expands to less than its header says"))
    }
}

/// Compresses a piece at a time, so that a long trace never lies in memory whole.
#[derive(Default)]
struct Packer {
    compressor: Option<zstd::Encoder<'static, Vec<u8>>>,
    expanded: u64,
}

impl Write for Packer {
    fn write(&mut self, piece: &[u8]) -> io::Result<usize> {
        let compressor = match &mut self.compressor {
            Some(compressor) => compressor,
            None => self.compressor.insert(zstd::Encoder::new(Vec::new(), COMPRESSION_LEVEL)?),
        };
        self.expanded += piece.len() as u64;
        compressor.write_all(piece).map(|()| piece.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Packer {
    /// The size of all that was written, with `rest`, and the payload.
    fn finish(self, rest: &[u8]) -> io::Result<(u64, Vec<u8>)> {
        let payload = match self.compressor {
            Some(mut compressor) => compressor.write_all(rest).and_then(|()| compressor.finish()),
            None => compress(rest),
        };
        Ok((self.expanded + rest.len() as u64, payload?))
    }
}

fn compress(packed: &[u8]) -> io::Result<Vec<u8>> {
    if packed.len() > WORTH_COMPRESSING {
        return zstd::bulk::compress(packed, COMPRESSION_LEVEL);
    }
    // RFC 8878: the magic number, a single segment with a four-byte size, and one last block, stored raw.
    let length = packed.len() as u32;
    let block = (length << 3 | 1).to_le_bytes();
    Ok([&[0x28, 0xb5, 0x2f, 0xfd, 0xa0], &length.to_le_bytes()[..], &block[..3], packed].concat())
}

fn within_limit(expanded: u64) -> Result<u64, Error> {
    if expanded > MAX_EXPANDED_BYTES { Err(Error::TooLarge(expanded)) } else { Ok(expanded) }
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}
