//! Numbers in LEB128. Most take one byte or two as if at random, so no branch tells those apart.

/// Takes the number that `bytes` start with.
#[inline(always)]
pub fn take(bytes: &mut &[u8]) -> Option<u64> {
    if let [low, high, ..] = **bytes
        && low & high < 0x80
    {
        let is_long = low >> 7;
        *bytes = &bytes[1 + usize::from(is_long)..];
        return Some(u64::from(low & 0x7f) | u64::from(high * is_long) << 7);
    }
    let mut number = 0;
    for shift in (0..u64::BITS).step_by(7) {
        let byte = *bytes.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

/// Appends `number`.
#[inline(always)]
pub fn put(bytes: &mut Vec<u8>, number: u64) {
    put_all(bytes, [number]);
}

/// Appends up to four `numbers`, with one store if they are short.
#[inline(always)]
pub fn put_all<const N: usize>(bytes: &mut Vec<u8>, numbers: [u64; N]) {
    const { assert!(N <= 4) };
    if numbers.iter().fold(0, |all, number| all | number) >= 1 << 14 {
        return numbers.into_iter().for_each(|number| put_long(bytes, number));
    }
    let (mut word, mut length) = (0, 0);
    for number in numbers {
        let is_long = u64::from(number >= 0x80);
        word |= (number & 0x7f | is_long << 7 | number >> 7 << 8) << (8 * length);
        length += 1 + is_long;
    }
    let end = bytes.len() + length as usize;
    bytes.extend_from_slice(&word.to_le_bytes());
    bytes.truncate(end);
}

fn put_long(bytes: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
}

/// Makes a wrapped difference a small number if it is near 0, on either side.
#[inline]
pub fn zigzag(step: u64) -> u64 {
    step << 1 ^ (step.cast_signed() >> 63).cast_unsigned()
}

/// The wrapped difference that [`zigzag`] gave `number` for.
#[inline]
pub fn unzigzag(number: u64) -> u64 {
    number >> 1 ^ (number & 1).wrapping_neg()
}

/// How many numbers `bytes` hold.
pub fn count(bytes: &[u8]) -> usize {
    // Sums that fit in a byte let the compiler use whole vectors.
    let ends = |chunk: &[u8]| chunk.iter().fold(0u8, |ends, &byte| ends + u8::from(byte < 0x80));
    bytes.chunks(128).map(|chunk| usize::from(ends(chunk))).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_that_are_put_together_are_taken_one_by_one() {
        let edges = [0, 0x7f, 0x80, 0x3fff, 0x4000, u64::MAX];
        for (first, second) in edges.into_iter().flat_map(|first| edges.map(|second| (first, second))) {
            let (mut together, mut apart) = (vec![1], vec![1]);
            put_all(&mut together, [first, second]);
            [first, second].into_iter().for_each(|number| put_long(&mut apart, number));
            assert_eq!(together, apart);
            let mut rest = &together[..];
            assert_eq!(std::iter::from_fn(|| take(&mut rest)).collect::<Vec<_>>(), [1, first, second]);
        }
    }
}
