//! Set-associative caches that replace the least recently used line of a set, and allocate on writes.
//!
//! The two levels behave alike, and differ in what they are fast at. A line is known by its address over its size.

use std::hint::select_unpredictable;
use whycpu_profile::{Geometry, MAX_WAYS};

/// How many places a first-level cache has for the lines that hit without a search.
const SHORTCUTS: usize = 4096;
/// Only caches with lines of this size have shortcuts, since a constant makes them much faster.
const SHORTCUT_LINE_BITS: u32 = 6;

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

    /// The first and the last line of an access. As in Cachegrind, no more of it than a line's size counts.
    #[inline(always)]
    fn lines(self, address: u64, bytes: u8) -> (u64, u64) {
        let bytes = u64::from(bytes).min(1 << self.line_bits);
        (address >> self.line_bits, address.wrapping_add(bytes).wrapping_sub(1) >> self.line_bits)
    }

    /// The index of the first way of the set of `line`.
    #[inline(always)]
    fn set_of(self, line: u64) -> usize {
        (line & self.set_mask) as usize * self.ways
    }
}

/// A cache in which nearly every access hits. A hit stamps its line with the time, in a table that needs no search.
pub struct FirstLevel {
    /// By the low bits of a line, the last such line that was used, if the cache still has it. Its stamp here is newer
    /// than that in `ways`.
    shortcuts: [Way; SHORTCUTS],
    ways: Box<[Way]>,
    shape: Shape,
    has_shortcuts: bool,
}

#[derive(Clone, Copy)]
struct Way {
    line: u64,
    /// When it was last used.
    stamp: u64,
}

const EMPTY: Way = Way { line: u64::MAX, stamp: 0 };

impl FirstLevel {
    pub fn new(geometry: Geometry) -> Self {
        let shape = Shape::of(geometry);
        // Lines that share a shortcut must share a set too, so that a search can save the stamp that it displaces.
        let has_shortcuts = shape.line_bits == SHORTCUT_LINE_BITS && shape.set_mask < SHORTCUTS as u64;
        Self {
            shortcuts: [EMPTY; SHORTCUTS],
            ways: vec![EMPTY; shape.capacity()].into(),
            shape,
            has_shortcuts,
        }
    }

    pub fn line_bytes(&self) -> u64 {
        1 << self.shape.line_bits
    }

    /// Whether two lines can always be in it together.
    pub fn is_associative(&self) -> bool {
        self.shape.ways > 1
    }

    /// Makes an access if that lies in one line which has a shortcut, and tells whether it did. `now` must be at least 2
    /// more than the time before, which leaves a stamp for the first line of an access that has two.
    #[inline(always)]
    pub fn try_hit(&mut self, address: u64, bytes: u8, now: u64) -> bool {
        let shortcut = &mut self.shortcuts[(address >> SHORTCUT_LINE_BITS) as usize % SHORTCUTS];
        let is_hit =
            shortcut.line == address.wrapping_add(bytes.into()).wrapping_sub(1) >> SHORTCUT_LINE_BITS;
        if is_hit {
            shortcut.stamp = now;
        }
        is_hit
    }

    /// Makes an access at the time `now`, and tells whether any of its lines missed.
    #[inline]
    pub fn misses(&mut self, address: u64, bytes: u8, now: u64) -> bool {
        let (first, last) = self.shape.lines(address, bytes);
        let first_misses = first != last && self.line_misses(first, now - 1);
        self.line_misses(last, now) | first_misses
    }

    #[inline]
    fn line_misses(&mut self, line: u64, now: u64) -> bool {
        let (place, used) = (line as usize % SHORTCUTS, Way { line, stamp: now });
        if self.shortcuts[place].line == line {
            self.shortcuts[place] = used;
            return false;
        }
        // The line itself ranks before the oldest. One search with no early exit has no branch to mispredict.
        let set = &mut self.ways[self.shape.set_of(line)..][..self.shape.ways];
        let mut best = u64::MAX;
        for (way, index) in set.iter_mut().zip(0..) {
            let shortcut = self.shortcuts[way.line as usize % SHORTCUTS];
            way.stamp = select_unpredictable(shortcut.line == way.line, shortcut.stamp, way.stamp);
            best = best.min(select_unpredictable(way.line == line, 0, way.stamp + 1) * MAX_WAYS + index);
        }
        let replaced = std::mem::replace(&mut set[(best % MAX_WAYS) as usize], used).line;
        if self.has_shortcuts {
            let shortcut = &mut self.shortcuts[replaced as usize % SHORTCUTS];
            *shortcut = select_unpredictable(shortcut.line == replaced, EMPTY, *shortcut);
            self.shortcuts[place] = used;
        }
        replaced != line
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
        let (first, last) = self.shape.lines(address, bytes);
        self.line_misses(first) | (first != last && self.line_misses(last))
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
            address / line_bytes..=(address + line_bytes.min(bytes.into()) - 1) / line_bytes
        };
        accesses.iter().map(|access| lines(access).filter(|&line| misses(line)).count() > 0).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn both_levels_replace_the_least_recently_used_line(
            (set_bits, ways, line_bits) in (0..4u32, 1..13u32, 4..8u32),
            accesses in prop::collection::vec((0..2048u64, 0..3u64, 1..=64u8), 0..600),
        ) {
            let geometry = Geometry { bytes: ways << (set_bits + line_bits), ways, line_bytes: 1 << line_bits };
            // Addresses so far apart share their shortcuts.
            let accesses: Vec<_> = accesses.into_iter().map(|(low, high, bytes)| (high << 40 | low, bytes)).collect();
            let (mut first, mut last) = (FirstLevel::new(geometry), LastLevel::new(geometry));
            let got = accesses.iter().zip((2..).step_by(2)).map(|(&(address, bytes), now)| {
                (!first.try_hit(address, bytes, now) && first.misses(address, bytes, now), last.misses(address, bytes))
            });
            let wanted = misses_by_definition(geometry, &accesses).into_iter().map(|missed| (missed, missed));
            prop_assert_eq!(got.collect::<Vec<_>>(), wanted.collect::<Vec<_>>());
        }
    }
}
