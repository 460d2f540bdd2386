//! The deoptimization *exits* that end optimized code.
//!
//! Each check that may fail jumps to an exit, and each call has one too. When V8 discards the code, it makes every frame
//! return to the exit of its call. The table of source positions leaves the exits out.

use super::heap::Heap;
use super::positions::{Position, Rows, row_at};
use std::ops::Range;

pub(super) struct Exits {
    /// The offset of the first.
    pub start: i32,
    /// The offsets of the end of each call and of its exit.
    pub calls: Vec<(i32, i32)>,
}

impl Exits {
    /// Reads those that begin at the offset `start` in `body`. The safepoint table follows that, and has the calls.
    pub fn read(heap: &Heap, body: &Range<u64>, start: i32, is_maglev: bool) -> Option<Self> {
        // From V8 13 on, the size of the frame comes first.
        let header = body.end + if heap.layout.version.major < 13 { 0 } else { 4 };
        let (count, format) = (heap.memory.int_in(header, 0)?, heap.memory.int_in(header, 4)?);
        if format & 1 == 0 {
            return Some(Self { start, calls: Vec::new() });
        }
        let [registers, offset, index] = [1, 4, 7].map(|shift| (format >> shift & 7) as usize);
        // Maglev counts slots in one more field of the header, and of each entry.
        let size = offset + index + offset + usize::from(is_maglev) + registers;
        let entries = heap.copy(header + if is_maglev { 12 } else { 8 }, count.checked_mul(size as u32)?)?;
        let number =
            |bytes: &[u8]| bytes[..offset].iter().rev().fold(0, |sum, &byte| sum << 8 | i32::from(byte));
        let calls = entries.chunks_exact(size.max(1)).map(|it| (number(it), number(&it[offset + index..])));
        let calls: Vec<_> = calls.filter(|&(_, exit)| exit > 0).map(|(end, exit)| (end, exit - 1)).collect();
        let exits = start..(body.end - body.start) as i32;
        let is_sound = calls.iter().all(|(end, exit)| (1..=start).contains(end) && exits.contains(exit));
        is_sound.then_some(Self { start, calls })
    }

    /// Adds a row for each exit of a call to `rows`, with the position of that call.
    pub fn add_to(&self, rows: &mut Rows) {
        rows.retain(|&(offset, _)| offset < self.start);
        let of_call = |&(end, exit): &(i32, i32)| (exit, row_at(rows, end - 1).unwrap_or_default());
        let mut added = vec![(self.start, Position::default())];
        added.extend(self.calls.iter().map(of_call));
        added.sort_by_key(|&(offset, _)| offset);
        rows.extend(added);
    }
}
