//! Sections that are stored compressed.

/// A section that claims to be larger is treated as missing.
const MAX_BYTES: u64 = 2 << 30;
/// A section above [`SMALL_BYTES`] may be this many times as large as its whole file. Real ones stay below 10.
const MAX_RATIO: u64 = 64;
const SMALL_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy)]
pub(super) struct Compression {
    pub is_zstd: bool,
    pub inflated_size: u64,
}

impl Compression {
    pub fn inflate(self, stored: &[u8], file_bytes: usize) -> Option<Vec<u8>> {
        if self.inflated_size > (MAX_RATIO * file_bytes as u64).clamp(SMALL_BYTES, MAX_BYTES) {
            return None;
        }
        let mut inflated = Vec::new();
        inflated.try_reserve_exact(self.inflated_size as usize).ok()?;
        if self.is_zstd {
            zstd::bulk::Decompressor::new().ok()?.decompress_to_buffer(stored, &mut inflated).ok()?;
        } else {
            inflated.resize(self.inflated_size as usize, 0);
            let mut decoder = Box::new(sirocco::inflate::Decoder::new(sirocco::Format::Zlib));
            let length = decoder.decompress(stored, &mut inflated, true).ok()?.output.len();
            inflated.truncate(length);
        }
        (inflated.len() as u64 == self.inflated_size).then_some(inflated)
    }
}
