//! The ways from an exclusive load of AArch64 to its store.
//!
//! Any trap between the two makes the store fail, so a stepper would go round such a loop for ever. The thread
//! runs from the load to a breakpoint instead. Where it stops tells which instructions it ran.

/// Arm promises progress only to a loop of at most 128 bytes.
const MAX_LENGTH: usize = 32;
/// Bounds the search amid code that never gets to a store.
const MAX_VISITS: usize = 1024;

/// The instructions that may run from an exclusive load up to its store: a tree, with the load at its root.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sequence {
    /// The instructions that lead to each place, and then that place.
    ways: Vec<Vec<u64>>,
    /// Where the thread leaves it: just after a store, or where no store can follow.
    pub exits: Vec<u64>,
}

impl Sequence {
    /// The sequence whose load is at `start`. `None` if no store can follow, or two ways lead to one place.
    pub fn at(start: u64, word_at: impl Fn(u64) -> u32) -> Option<Self> {
        let mut search = Search { word_at, way: vec![start], ways: Vec::new(), exits: Vec::new(), visits: 0 };
        search.reaches_store().then_some(())?;
        let Search { mut ways, mut exits, .. } = search;
        // A breakpoint on the load would trap at once. So a loop that only waits there runs unseen.
        exits.retain(|&exit| exit != start);
        ways.retain(|way| way.len() == 1 || way.last() != Some(&start));
        ways.sort_by_key(|way| way.last().copied());
        let is_tree = ways.windows(2).all(|pair| pair[0].last() != pair[1].last());
        is_tree.then_some(Self { ways, exits })
    }

    /// The addresses that a thread has passed if it now stands at `address`, ending with that one.
    pub fn way_to(&self, address: u64) -> &[u64] {
        self.ways.iter().find(|way| way.last() == Some(&address)).map_or(&[], Vec::as_slice)
    }
}

struct Search<F> {
    word_at: F,
    /// From the load to the instruction in hand.
    way: Vec<u64>,
    ways: Vec<Vec<u64>>,
    exits: Vec<u64>,
    visits: usize,
}

impl<F: Fn(u64) -> u32> Search<F> {
    /// Whether a store can follow the end of `way`. If so, notes that place and all that follow it.
    fn reaches_store(&mut self) -> bool {
        let Some((&address, before)) = self.way.split_last() else { return false };
        let word = (self.word_at)(address);
        self.visits += 1;
        let starts_anew = !before.is_empty() && is_load(word) || before.contains(&address);
        if starts_anew || before.len() == MAX_LENGTH || self.visits > MAX_VISITS {
            return false;
        }
        let mut next = successors(word, address);
        let count = next.len();
        next.retain(|&address| is_store(word) || !self.within(address, Self::reaches_store));
        let reaches = is_store(word) || next.len() < count;
        if reaches {
            self.ways.push(self.way.clone());
            self.ways.extend(next.iter().map(|&exit| [&self.way[..], &[exit]].concat()));
            self.exits.extend(next);
        }
        reaches
    }

    fn within(&mut self, address: u64, look: fn(&mut Self) -> bool) -> bool {
        self.way.push(address);
        let answer = look(self);
        self.way.pop();
        answer
    }
}

/// `ldxr`, `ldaxr`, and their forms for pairs.
pub fn is_load(word: u32) -> bool {
    is_exclusive(word) && word & 1 << 22 != 0
}

/// `stxr`, `stlxr`, and their forms for pairs.
fn is_store(word: u32) -> bool {
    is_exclusive(word) && word & 1 << 22 == 0
}

fn is_exclusive(word: u32) -> bool {
    word & 0x3fa0_0000 == 0x0800_0000 || word & 0xbfa0_0000 == 0x8820_0000
}

/// Where control may go after `word`. Nowhere, if that ends a sequence: a call, a return, a trap or `clrex`.
fn successors(word: u32, address: u64) -> Vec<u64> {
    let target = |lowest_bit: u32, bits: u32| {
        let distance = (word << (32 - lowest_bit - bits)).cast_signed() >> (32 - bits);
        address.wrapping_add_signed(4 * i64::from(distance))
    };
    let next = address.wrapping_add(4);
    match word >> 24 {
        // `b`
        0x14..=0x17 => vec![target(0, 26)],
        // `b.cond`, `cbz` and `cbnz`
        0x54 | 0x34 | 0x35 | 0xb4 | 0xb5 => vec![next, target(5, 19)],
        // `tbz` and `tbnz`
        0x36 | 0x37 | 0xb6 | 0xb7 => vec![next, target(5, 14)],
        // Hints, barriers and system registers.
        0xd5 if word & 0xffff_f0ff != 0xd503_305f => vec![next],
        // `udf`, and the other branches and system instructions.
        top if top == 0 || top & 0x1c == 0x14 => Vec::new(),
        _ => vec![next],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LOAD: u32 = 0x885f_fc01;
    const STORE: u32 = 0x8802_fc01;
    const ADD: u32 = 0x1100_0421;
    const CLREX: u32 = 0xd503_3f5f;
    const RET: u32 = 0xd65f_03c0;

    fn cbnz(instructions: i32) -> u32 {
        0x3500_0001 | (instructions.cast_unsigned() & 0x7ffff) << 5
    }

    /// The way to each exit, by the instructions' numbers.
    fn ways_out(code: &[u32]) -> Option<Vec<Vec<u64>>> {
        let sequence = Sequence::at(0, |address| code.get(address as usize / 4).copied().unwrap_or(0))?;
        let numbers = |&exit: &u64| sequence.way_to(exit).iter().map(|address| address / 4).collect();
        Some(sequence.exits.iter().map(numbers).collect())
    }

    #[test]
    fn each_exit_tells_the_way_to_it() {
        assert_eq!(ways_out(&[LOAD, ADD, STORE, cbnz(-3)]).unwrap(), [[0, 1, 2, 3]]);
        assert_eq!(
            ways_out(&[LOAD, cbnz(3), STORE, cbnz(-3), RET]).unwrap(),
            [&[0, 1, 2, 3][..], &[0, 1, 4]]
        );
        assert_eq!(ways_out(&[LOAD, cbnz(3), CLREX, RET, STORE]).unwrap(), [&[0, 1, 4, 5][..], &[0, 1, 2]]);
        assert_eq!(ways_out(&[LOAD, cbnz(-1), STORE]).unwrap(), [[0, 1, 2, 3]]);
    }

    #[test]
    fn a_load_with_no_store_or_with_ways_that_meet_is_no_sequence() {
        for code in [&[LOAD, RET, STORE][..], &[LOAD, cbnz(2), STORE, RET], &[LOAD, cbnz(2), ADD, STORE]] {
            assert_eq!(ways_out(code), None, "{code:x?}");
        }
    }
}
