//! The line of each word of an iseq's bytecode.
//!
//! An iseq has an entry for each run of instructions, and an index that tells in which run a word lies. For the first
//! words the index has the numbers of their runs, and for the others a bit that is set where a run begins.

use crate::pages::Pages;

/// The fields of the table.
const ENTRIES: u64 = 0;
const COUNT: u64 = 16;
const INDEX: u64 = 24;
/// An entry begins with its line.
const ENTRY_BYTES: u64 = 12;

/// The index begins with six words of nine numbers each.
const NUMBERED_WORDS: u64 = 54;
const FIRST_BLOCK: u64 = 48;
/// A block has its bits after some sums, which are not needed to read all in order.
const BLOCK_BYTES: u64 = 80;
const BITS: u64 = 16;
const BLOCK_BITS: u64 = 512;

/// The lines of `words` of bytecode, by the table at `table`.
pub(super) fn read(pages: &mut Pages, table: u64, words: u64) -> Option<Vec<u32>> {
    let (entries, count) = (pages.word(table, ENTRIES)?, u64::from(pages.int(table, COUNT)?));
    let index = pages.pointer(table, INDEX).filter(|_| count > 1);
    let mut run = count.min(1);
    let line = |word: u64| {
        match (index, word.checked_sub(NUMBERED_WORDS)) {
            (None, _) => {}
            (Some(index), None) => run = pages.word(index, word / 9 * 8)? >> (word % 9 * 7) & 0x7f,
            (Some(index), Some(bit)) => {
                let byte = FIRST_BLOCK + bit / BLOCK_BITS * BLOCK_BYTES + BITS + bit % BLOCK_BITS / 8;
                run += u64::from(pages.byte(index, byte)? >> (bit % 8) & 1);
            }
        }
        let line = if (1..=count).contains(&run) { pages.int(entries, (run - 1) * ENTRY_BYTES)? } else { 0 };
        Some(line.cast_signed().max(0).cast_unsigned())
    };
    (0..words).map(line).collect()
}
