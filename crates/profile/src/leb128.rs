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
pub fn put(bytes: &mut Vec<u8>, mut number: u64) {
    if number < 1 << 14 {
        let is_long = u8::from(number >= 0x80);
        bytes.extend_from_slice(&[number as u8 & 0x7f | is_long << 7, (number >> 7) as u8]);
        return bytes.truncate(bytes.len() - 1 + usize::from(is_long));
    }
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
