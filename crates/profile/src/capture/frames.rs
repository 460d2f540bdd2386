//! The Zstandard frames that a capture's payload is made of.

use super::{Error, corrupt};
use std::io::{self, BufWriter, Write};

const PIECE_BYTES: usize = 256 << 10;
/// Saving is on the path of every run, so speed counts for more than the last few percent of size.
const COMPRESSION_LEVEL: i32 = 1;
/// RFC 8878: the magic number, and the mark of a single segment with a four-byte size.
const FRAME_START: [u8; 5] = [0x28, 0xb5, 0x2f, 0xfd, 0xa0];

/// A frame that holds what `fill` writes, and the length of that. Up to `raw_bytes` stay as they are.
pub fn pack(
    raw_bytes: usize,
    fill: impl FnOnce(&mut BufWriter<Packer>) -> io::Result<()>,
) -> io::Result<(Vec<u8>, u64)> {
    let mut buffered = BufWriter::with_capacity(PIECE_BYTES, Packer::default());
    fill(&mut buffered)?;
    let (packer, rest) = buffered.into_parts();
    let rest = rest.unwrap_or_default();
    let frame = match packer.compressor {
        Some(mut compressor) => compressor.write_all(&rest).and_then(|()| compressor.finish())?,
        None if rest.len() > raw_bytes => zstd::bulk::compress(&rest, COMPRESSION_LEVEL)?,
        None => uncompressed(&rest),
    };
    Ok((frame, packer.expanded + rest.len() as u64))
}

/// A frame of one raw block.
fn uncompressed(bytes: &[u8]) -> Vec<u8> {
    let length = bytes.len() as u32;
    let last_block = (length << 3 | 1).to_le_bytes();
    [&FRAME_START, &length.to_le_bytes()[..], &last_block[..3], bytes].concat()
}

/// The first frame, and the others.
pub fn split_first(payload: &[u8]) -> Result<(&[u8], &[u8]), Error> {
    let length = zstd::zstd_safe::find_frame_compressed_size(payload).ok();
    length
        .and_then(|length| payload.split_at_checked(length))
        .ok_or_else(|| corrupt("its payload is not compressed"))
}

/// What `frames` hold, if that is at most `limit` bytes.
pub fn expand(frames: &[u8], limit: u64) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(limit as usize).map_err(|_| Error::OutOfMemory(limit))?;
    let mut decompressor = zstd::bulk::Decompressor::new().map_err(corrupt)?;
    match decompressor.decompress_to_buffer(frames, &mut bytes).map_err(corrupt)? as u64 {
        length if length > limit => Err(corrupt("it expands to more than its header says")),
        _ => Ok(bytes),
    }
}

/// Compresses a piece at a time, so that a long trace never lies in memory whole.
#[derive(Default)]
pub struct Packer {
    compressor: Option<zstd::Encoder<'static, Vec<u8>>>,
    expanded: u64,
}

impl Write for Packer {
    fn write(&mut self, piece: &[u8]) -> io::Result<usize> {
        let compressor = match &mut self.compressor {
            Some(compressor) => compressor,
            none => none.insert(zstd::Encoder::new(Vec::new(), COMPRESSION_LEVEL)?),
        };
        self.expanded += piece.len() as u64;
        compressor.write_all(piece).map(|()| piece.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
