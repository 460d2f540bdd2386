//! Fills the gaps in the source positions of Maglev's code, from what it records for deoptimization.
//!
//! Each check that may fail jumps to a deoptimization *exit*, and each call has an exit to return to if the code is
//! discarded meanwhile. In V8 13 only these exits have positions.

use super::heap::Heap;
use super::positions::{Position, row_at, take_number};
use crate::flow::{Neighbours, Sites};
use iced_x86::{Decoder, DecoderOptions};
use std::ops::Range;

/// Where an `InstructionStream` has its relocation entries.
const RELOCATIONS: u64 = 16;
const SAFEPOINT_HEADER_BYTES: u32 = 16;
/// The modes of V8 13's relocation entries that carry data, and the one that only moves on.
const SCRIPT_OFFSET: u8 = 17;
const INLINING_ID: u8 = 18;
const REASON: u8 = 19;
const EXIT_ID: u8 = 20;
const LONG_STEP: u8 = 22;

type Rows = Vec<(i32, Position)>;

/// The positions of all of the code at `body`, given the `recorded` ones. Its exits begin at the offset `exits`, and
/// `inlined_calls` has the position of the call of each inlining.
pub(super) fn complete(
    heap: &Heap,
    body: &Range<u64>,
    exits: i32,
    inlined_calls: &[Position],
    recorded: Rows,
) -> Option<Rows> {
    let calls = exits_of_calls(heap, body.end)?;
    let mut rows = match heap.layout.version.major {
        ..13 => return None,
        13 => {
            let stream = body.start - heap.layout.code.stream_header;
            let positions = positions_of_exits(&heap.bytes(heap.field(stream, RELOCATIONS)?)?)?;
            between_sites(&heap.copy(body.start, exits.try_into().ok()?)?, &calls, &positions, inlined_calls)
        }
        _ => recorded,
    };
    rows.retain(|&(offset, _)| offset < exits);
    let mut at_exits = vec![(exits, Position::default())];
    at_exits
        .extend(calls.iter().filter_map(|&(end, exit)| Some((exit, row_at(&rows, end.checked_sub(1)?)?))));
    at_exits.sort_by_key(|&(offset, _)| offset);
    rows.extend(at_exits);
    Some(rows)
}

/// The offsets of the end of each call and of its exit, from the safepoint table at `table`.
fn exits_of_calls(heap: &Heap, table: u64) -> Option<Vec<(i32, i32)>> {
    let (count, format) = (heap.memory.int_in(table, 4)?, heap.memory.int_in(table, 8)?);
    let [registers, offset, index] = [1, 4, 7].map(|shift| (format >> shift & 7) as usize);
    if format & 1 == 0 {
        return Some(Vec::new());
    }
    let size = offset + index + offset + 1 + registers;
    let entries = heap.copy(table + u64::from(SAFEPOINT_HEADER_BYTES), count.checked_mul(size as u32)?)?;
    let number = |bytes: &[u8]| bytes[..offset].iter().rev().fold(0, |sum, &byte| sum << 8 | i32::from(byte));
    let calls =
        entries.chunks_exact(size).map(|it| (number(it), number(&it[offset + index..]).wrapping_sub(1)));
    Some(calls.filter(|&(_, exit)| exit > 0).collect())
}

/// The offset and position of each exit. Relocation `entries` are written from their end backwards.
fn positions_of_exits(entries: &[u8]) -> Option<Rows> {
    let (mut bytes, mut rows) = (entries.iter().rev().copied(), Vec::new());
    let (mut offset, mut character) = (0i32, None);
    while let Some(first) = bytes.next() {
        let mode = (first & 3 == 3).then_some(first >> 2);
        let step = match mode {
            None => (first >> 2).into(),
            Some(LONG_STEP) => i32::try_from(take_number(&mut bytes)?).ok()?.checked_mul(64)?,
            Some(_) => bytes.next()?.into(),
        };
        offset = offset.checked_add(step)?;
        let mut int =
            || Some(i32::from_le_bytes([bytes.next()?, bytes.next()?, bytes.next()?, bytes.next()?]));
        match mode {
            Some(SCRIPT_OFFSET) => character = int()?.try_into().ok(),
            Some(INLINING_ID) => {
                rows.push((offset, Position { character, inlining: int()?.try_into().ok() }))
            }
            Some(EXIT_ID) => _ = int()?,
            Some(REASON) => _ = bytes.next()?,
            _ => {}
        }
    }
    Some(rows)
}

/// Gives each instruction of `code` the position that the nearest calls and checks before and after it agree on.
fn between_sites(code: &[u8], calls: &[(i32, i32)], exits: &Rows, inlined_calls: &[Position]) -> Rows {
    let instructions = Decoder::new(64, code, DecoderOptions::NONE).into_iter();
    let jumps = instructions.map(|it| (it.ip() as i32, it.near_branch_target() as i32));
    let site = |(offset, exit): (i32, i32)| {
        Some((offset as u32, exits.binary_search_by_key(&exit, |&(start, _)| start).ok()? as u32))
    };
    let mut sites: Vec<_> = calls.iter().copied().chain(jumps).filter_map(site).collect();
    sites.sort_unstable();
    // A position, and then those of the calls that it is inlined in.
    let chain = |exit: Option<u32>| {
        let outer = |inner: &Position| inlined_calls.get(usize::from(inner.inlining?)).copied();
        std::iter::successors(exit.map(|exit| exits[exit as usize].1), outer)
    };
    let common = |Neighbours { before, after }| {
        let is_common = |it: &Position| chain(before).any(|earlier| earlier.inlining == it.inlining);
        chain(after).find(is_common).or_else(|| chain(after.or(before)).last()).unwrap_or_default()
    };
    Sites::find(code, &sites).runs().map(|(offset, around)| (offset as i32, common(around))).collect()
}
