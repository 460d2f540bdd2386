//! The numbers of variable length in which HotSpot keeps scopes, lines and fields (`utilities/unsigned5.hpp`).

/// Reads one number after another.
pub(super) struct Stream<'a> {
    bytes: std::slice::Iter<'a, u8>,
    /// From Java 20 on no byte of a number is zero, and each is one more than its value.
    excluded: u32,
}

impl<'a> Stream<'a> {
    pub fn new(bytes: &'a [u8], version: u32) -> Self {
        Self { bytes: bytes.iter(), excluded: (version >= 20).into() }
    }

    pub fn byte(&mut self) -> Option<u8> {
        self.bytes.next().copied()
    }

    /// Up to five bytes, each worth 64 times the one before. A byte below 192 is the last.
    pub fn unsigned(&mut self) -> Option<u32> {
        let mut sum = 0u32;
        for shift in [0, 6, 12, 18, 24] {
            let byte = u32::from(self.byte()?);
            sum = sum.wrapping_add(byte.checked_sub(self.excluded)? << shift);
            if byte < 192 {
                break;
            }
        }
        Some(sum)
    }

    /// The lowest bit is the sign.
    pub fn signed(&mut self) -> Option<i32> {
        self.unsigned().map(|bits| (bits >> 1).cast_signed() ^ -(bits & 1).cast_signed())
    }
}

#[cfg(test)]
mod tests {
    use super::Stream;

    #[test]
    fn both_encodings_are_read_and_a_cut_number_is_none() {
        let mut old = Stream::new(&[0, 191, 200, 2, 3, 255], 17);
        assert_eq!([old.unsigned(), old.unsigned(), old.unsigned()], [Some(0), Some(191), Some(328)]);
        assert_eq!((old.signed(), old.unsigned()), (Some(-2), None));
        let mut new = Stream::new(&[1, 191, 201, 3, 0], 21);
        assert_eq!([(); 4].map(|()| new.unsigned()), [Some(0), Some(190), Some(328), None]);
    }
}
