//! Set-associative caches that replace the least recently used line of a set, and allocate on writes.
//!
//! The two levels behave alike, and differ in what they are fast at. A line is known by its address over its size.

use std::ops::RangeInclusive;
use whycpu_profile::Geometry;

/// How many lines a first-level cache remembers the place of.
const HINTS: usize = 4096;

/// How addresses map to lines, and lines to sets.
#[derive(Clone, Copy)]
struct Shape {
    line_bits: u32,
    set_mask: u64,
    ways: usize,
}

impl Shape {
    fn of(geometry: Geometry) -> Self {
        let (line_bits, set_mask) = (geometry.line_bytes.ilog2(), u64::from(geometry.sets() - 1));
        Self { line_bits, set_mask, ways: geometry.ways as usize }
    }

    fn capacity(self) -> usize {
        (self.set_mask as usize + 1) * self.ways
    }

    /// The lines that hold `bytes` from `address` on.
    #[inline(always)]
    fn lines(self, address: u64, bytes: u8) -> RangeInclusive<u64> {
        address >> self.line_bits..=address.wrapping_add(u64::from(bytes)).wrapping_sub(1) >> self.line_bits
    }

    /// The index of the first way of the set of `line`.
    #[inline(always)]
    fn set_of(self, line: u64) -> usize {
        (line & self.set_mask) as usize * self.ways
    }
}

/// A cache in which nearly every access hits. A hit finds its line by a hint and stamps it, with no search.
pub struct FirstLevel {
    shape: Shape,
    ways: Box<[Way]>,
    /// By the low bits of a line, where in `ways` such a line was last found.
    hints: Box<[u32; HINTS]>,
    clock: u64,
}

#[derive(Clone, Copy)]
struct Way {
    line: u64,
    /// The clock when it was last used.
    used: u64,
}

impl FirstLevel {
    pub fn new(geometry: Geometry) -> Self {
        let (shape, empty) = (Shape::of(geometry), Way { line: u64::MAX, used: 0 });
        Self { shape, ways: vec![empty; shape.capacity()].into(), hints: Box::new([0; HINTS]), clock: 0 }
    }

    pub fn line_bytes(&self) -> u64 {
        1 << self.shape.line_bits
    }

    /// Whether two lines can always be in it together.
    pub fn is_associative(&self) -> bool {
        self.shape.ways > 1
    }

    /// Makes an access if that lies in one line and the hint finds it, and tells whether it did.
    #[inline(always)]
    pub fn try_hit(&mut self, address: u64, bytes: u8) -> bool {
        let (first, last) = self.shape.lines(address, bytes).into_inner();
        match self.ways.get_mut(self.hints[first as usize % HINTS] as usize) {
            Some(way) if (way.line ^ first) | (way.line ^ last) == 0 => {
                self.clock += 1;
                way.used = self.clock;
                true
            }
            _ => false,
        }
    }

    /// Makes an access, and tells whether any of its lines missed.
    #[inline]
    pub fn misses(&mut self, address: u64, bytes: u8) -> bool {
        self.shape.lines(address, bytes).fold(false, |missed, line| self.line_misses(line) | missed)
    }

    #[inline]
    fn line_misses(&mut self, line: u64) -> bool {
        let first = self.shape.set_of(line);
        let set = &mut self.ways[first..][..self.shape.ways];
        // The line itself comes before the oldest. One search with no early exit has no branch to mispredict.
        let rank = |(index, way): (usize, &Way)| {
            (if way.line == line { 0 } else { way.used + 1 }) << 10 | index as u64
        };
        let index = (set.iter().enumerate().map(rank).min().unwrap_or(0) % (1 << 10)) as usize;
        self.clock += 1;
        self.hints[line as usize % HINTS] = (first + index) as u32;
        std::mem::replace(&mut set[index], Way { line, used: self.clock }).line != line
    }
}

/// A large cache. Each set is in order of use, so most hits read one word of it.
pub struct LastLevel {
    shape: Shape,
    /// The complement of each line, so that a part which is never used stays 0 and takes no memory.
    ways: Box<[u64]>,
}

impl LastLevel {
    pub fn new(geometry: Geometry) -> Self {
        let shape = Shape::of(geometry);
        Self { shape, ways: vec![0; shape.capacity()].into() }
    }

    /// Makes an access, and tells whether any of its lines missed.
    #[inline]
    pub fn misses(&mut self, address: u64, bytes: u8) -> bool {
        self.shape.lines(address, bytes).fold(false, |missed, line| self.line_misses(line) | missed)
    }

    #[inline]
    fn line_misses(&mut self, line: u64) -> bool {
        let mut moved = !line;
        for way in &mut self.ways[self.shape.set_of(line)..][..self.shape.ways] {
            std::mem::swap(way, &mut moved);
            if moved == !line || moved == 0 {
                break;
            }
        }
        moved != !line
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    /// Each set as a list of its lines, the latest first.
    fn misses_by_definition(geometry: Geometry, accesses: &[(u64, u8)]) -> Vec<bool> {
        let (mut sets, line_bytes) =
            (vec![Vec::new(); geometry.sets() as usize], u64::from(geometry.line_bytes));
        let mut misses = |line: u64| {
            let set: &mut Vec<u64> = &mut sets[(line % u64::from(geometry.sets())) as usize];
            let found = set.iter().position(|&held| held == line).map(|index| set.remove(index));
            set.insert(0, line);
            set.truncate(geometry.ways as usize);
            found.is_none()
        };
        let lines = |&(address, bytes): &(u64, u8)| {
            address / line_bytes..=(address + u64::from(bytes) - 1) / line_bytes
        };
        accesses.iter().map(|access| lines(access).filter(|&line| misses(line)).count() > 0).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn both_levels_replace_the_least_recently_used_line(
            (set_bits, ways, line_bits) in (0..4u32, 1..13u32, 4..8u32),
            accesses in prop::collection::vec((0..2048u64, 0..3u64, 1..=64u8), 0..600),
        ) {
            let geometry = Geometry { bytes: ways << (set_bits + line_bits), ways, line_bytes: 1 << line_bits };
            // Addresses so far apart share their hints.
            let accesses: Vec<_> = accesses.into_iter().map(|(low, high, bytes)| (high << 40 | low, bytes)).collect();
            let (mut first, mut last) = (FirstLevel::new(geometry), LastLevel::new(geometry));
            let got = accesses.iter().map(|&(address, bytes)| {
                (!first.try_hit(address, bytes) && first.misses(address, bytes), last.misses(address, bytes))
            });
            let wanted = misses_by_definition(geometry, &accesses).into_iter().map(|missed| (missed, missed));
            prop_assert_eq!(got.collect::<Vec<_>>(), wanted.collect::<Vec<_>>());
        }
    }
}
