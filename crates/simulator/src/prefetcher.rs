//! Tells the misses that a hardware prefetcher would foresee from the others. It brings nothing into the caches.

use crate::predictor::hash;

const PAGE_BITS: u32 = 12;
const STREAM_BITS: u32 = 8;
/// A miss within so many bytes of the last one in its page goes on with a stream.
const NEAR_BYTES: u64 = 192;

/// Follows the misses in each of the pages that missed lately.
pub struct Prefetcher {
    streams: Box<[Stream; 1 << STREAM_BITS]>,
}

#[derive(Clone, Copy, Default)]
struct Stream {
    last: u64,
    /// The distance between its last two misses.
    stride: u64,
}

impl Prefetcher {
    pub fn new() -> Self {
        Self { streams: Box::new([Stream::default(); 1 << STREAM_BITS]) }
    }

    /// Notes a miss at `address`, and tells whether the misses before it have led there.
    #[inline]
    pub fn foresees(&mut self, address: u64) -> bool {
        let stream = &mut self.streams[hash(address >> PAGE_BITS, STREAM_BITS)];
        let stride = address.wrapping_sub(stream.last);
        let is_foreseen = (stride.wrapping_add(NEAR_BYTES) <= 2 * NEAR_BYTES) | (stride == stream.stride);
        *stream = Stream { last: address, stride };
        is_foreseen & (stride.wrapping_add(1 << PAGE_BITS) < 2 << PAGE_BITS)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn foreseen(addresses: impl Iterator<Item = u64>) -> usize {
        let mut prefetcher = Prefetcher::new();
        addresses.take(1024).filter(|address| prefetcher.foresees(0x10_0000 + address)).count()
    }

    #[test]
    fn streams_and_strides_are_foreseen_within_a_page() {
        assert_eq!(foreseen((0..).step_by(64)), 1024 - 16);
        assert_eq!(foreseen((0..1 << 16).step_by(64).map(|offset| 0xffc0 - offset)), 1024 - 16);
        assert_eq!(foreseen((0..).step_by(256)), 1024 - 2 * 64);
        assert_eq!(foreseen((0..).step_by(4096)), 0);
        assert!(foreseen((0..).map(|index: u64| index.pow(5) % 100_003 * 64)) < 20);
    }
}
