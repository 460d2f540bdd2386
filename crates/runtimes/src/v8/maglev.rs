//! Works out the source positions of Maglev's code in V8 13, which records them only for its deoptimization exits.

use super::exits::Exits;
use super::heap::Heap;
use super::positions::{Position, Rows, take_number};
use crate::flow::{Neighbours, Sites};
use iced_x86::{Decoder, DecoderOptions};

/// Where an `InstructionStream` has its relocation entries.
const RELOCATIONS: u64 = 16;
/// The modes of the relocation entries that carry data, and the one that only moves on.
const SCRIPT_OFFSET: u8 = 17;
const INLINING_ID: u8 = 18;
const REASON: u8 = 19;
const EXIT_ID: u8 = 20;
const LONG_STEP: u8 = 22;

/// The positions of the code at `start`, up to its `exits`. `inlined_calls` has that of the call of each inlining.
pub(super) fn positions(heap: &Heap, start: u64, exits: &Exits, inlined_calls: &[Position]) -> Option<Rows> {
    let stream = start - heap.layout.code.stream_header;
    let positions = positions_of_exits(&heap.bytes(heap.field(stream, RELOCATIONS)?)?)?;
    Some(between_sites(
        &heap.copy(start, exits.start.try_into().ok()?)?,
        &exits.calls,
        &positions,
        inlined_calls,
    ))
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
