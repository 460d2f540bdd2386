//! Source position tables, which map offsets in bytecode or machine code to places in the source.

use super::layout::Version;

/// A place in the source of a function, or of one that was inlined into it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Position {
    /// The index of the character in the script.
    pub character: Option<u32>,
    /// Which inlining it lies in, if any.
    pub inlining: Option<u16>,
}

/// Positions, each with the offset from which it holds.
pub(super) type Rows = Vec<(i32, Position)>;

impl Position {
    /// Above a flag, V8 packs the two into 30 and 16 bits. Each is one more than its value, and 0 for none.
    pub fn unpack(bits: u64) -> Self {
        Self {
            character: ((bits >> 1) as u32 & 0x3fff_ffff).checked_sub(1),
            inlining: ((bits >> 31) as u16).checked_sub(1),
        }
    }
}

/// Takes a number of seven bits to a byte, the lowest first.
pub(super) fn take_number(bytes: &mut impl Iterator<Item = u8>) -> Option<u64> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let byte = bytes.next()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

/// The rows of `table`. The entry of a function is at -1.
pub(super) fn decode(table: &[u8], version: Version) -> Rows {
    let (mut bytes, mut offset, mut bits) = (table.iter().copied(), -1i32, 0u64);
    std::iter::from_fn(|| {
        // The lowest bits of the step tell whether a statement begins there, and whether a debugger can stop.
        let step = take_number(&mut bytes)? >> if version.major < 14 { 1 } else { 2 };
        offset = offset.checked_add(step.try_into().ok()?)?;
        let zigzag = take_number(&mut bytes)?;
        bits = bits.wrapping_add((zigzag >> 1) ^ (zigzag & 1).wrapping_neg());
        Some((offset, Position::unpack(bits)))
    })
    .collect()
}

/// The value of the last of the sorted `rows` that begins at or before `offset`.
pub(super) fn row_at<T: Copy>(rows: &[(i32, T)], offset: i32) -> Option<T> {
    rows[..rows.partition_point(|&(start, _)| start <= offset)].last().map(|&(_, value)| value)
}
