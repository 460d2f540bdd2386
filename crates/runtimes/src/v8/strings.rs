//! V8's strings, which may be joined from others, cut out of others, or lie outside the heap.

use super::heap::{Heap, object};

const LENGTH: u64 = 12;
/// The characters of a sequential string, or the first field of any other.
const FIRST: u64 = 16;
const SECOND: u64 = 24;
/// The bits of a string's type.
const REPRESENTATION: u16 = 7;
const ONE_BYTE: u16 = 8;
const UNCACHED: u16 = 16;
/// The representations.
const SEQUENTIAL: u16 = 0;
const CONS: u16 = 1;
const EXTERNAL: u16 = 2;
const SLICED: u16 = 3;
const THIN: u16 = 5;
const MAX_PARTS: usize = 4096;
const CHUNK_UNITS: u32 = 32 << 10;
/// Longer names and paths are cut.
const MAX_TEXT_UNITS: u32 = 1024;

impl Heap {
    /// The start of the string in a `field` of `holder`, which is empty if that holds anything else. `None` if it cannot
    /// be read, as while the collector moves it.
    pub fn text(&self, holder: u64, field: u64) -> Option<String> {
        let (word, mut units) = (self.memory.word_in(holder, field)?, Vec::new());
        if let Some(string) = object(word)
            && self.type_of(string)? < self.layout.types.first_nonstring
        {
            self.read_units(string, MAX_TEXT_UNITS, |unit| units.push(unit))?;
        }
        (self.memory.word_in(holder, field)? == word).then(|| String::from_utf16_lossy(&units))
    }

    /// Gives the UTF-16 units of `string` to `take`, up to `limit` of them, and tells how many there were.
    pub fn read_units(&self, string: u64, limit: u32, mut take: impl FnMut(u16)) -> Option<u32> {
        let length_of = |string| self.memory.int_in(string, LENGTH);
        let total = length_of(string)?.min(limit);
        let mut pending = vec![(string, 0..total)];
        for _ in 0..MAX_PARTS {
            let Some((part, range)) = pending.pop() else { return Some(total) };
            let kind = self.type_of(part).filter(|&kind| kind < self.layout.types.first_nonstring)?;
            length_of(part).filter(|&length| range.end <= length)?;
            let characters = match kind & REPRESENTATION {
                SEQUENTIAL => part + FIRST,
                EXTERNAL if kind & UNCACHED == 0 => self.memory.word_in(part, SECOND)?,
                CONS => {
                    let first = self.field(part, FIRST)?;
                    let split = length_of(first)?;
                    let beyond = range.start.saturating_sub(split)..range.end.saturating_sub(split);
                    let within = range.start.min(split)..range.end.min(split);
                    pending.extend([(self.field(part, SECOND)?, beyond), (first, within)]);
                    continue;
                }
                representation @ (SLICED | THIN) => {
                    let offset = if representation == THIN { 0 } else { self.count(part, SECOND)? };
                    let end = range.end.checked_add(offset)?;
                    pending.push((self.field(part, FIRST)?, range.start + offset..end));
                    continue;
                }
                _ => return None,
            };
            let width = if kind & ONE_BYTE == 0 { 2 } else { 1 };
            for start in range.clone().step_by(CHUNK_UNITS as usize) {
                let address = characters.checked_add(u64::from(start) * u64::from(width))?;
                let bytes = self.copy(address, CHUNK_UNITS.min(range.end - start) * width)?;
                match width {
                    1 => bytes.iter().for_each(|&byte| take(byte.into())),
                    _ => bytes.as_chunks().0.iter().for_each(|&pair| take(u16::from_ne_bytes(pair))),
                }
            }
        }
        None
    }
}
