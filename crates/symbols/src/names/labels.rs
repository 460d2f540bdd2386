//! Symbols without a size, as an assembler leaves them.

use super::table::{Kind, Symbol};
use crate::call_frames::CallFrames;
use crate::elf::{Elf, Layout};
use rustc_hash::FxHashSet;
use std::ops::Range;

/// Keeps the labels that begin a function, and ends each where the next function begins.
pub(super) fn size(
    mut symbols: Vec<Symbol>,
    layout: &Layout,
    code: &Elf,
    frames: Option<&CallFrames>,
) -> Vec<Symbol> {
    let mut covered = 0;
    symbols.retain(|symbol| {
        let is_inner_label = symbol.end == symbol.start && symbol.start < covered;
        covered = covered.max(symbol.end);
        !is_inner_label
    });
    let is_doubtful = |symbol: &Symbol| {
        symbol.kind == Kind::Label
            && symbol.local_to.is_some()
            && symbol.end == symbol.start
            && symbol.start != code.layout.entry
            && frames_bounds(frames, symbol.start).is_none()
    };
    // Only a call tells a function's local label from a loop's.
    if symbols.iter().any(is_doubtful) {
        let places = symbols.chunk_by(|a, b| a.start == b.start).map(|aliases| aliases[0]);
        let called: FxHashSet<u64> = places
            .filter(|symbol| symbol.end == symbol.start)
            .flat_map(|label| call_targets(code, label.start..limit(layout, &symbols, label.start)))
            .collect();
        symbols.retain(|symbol| !is_doubtful(symbol) || called.contains(&symbol.start));
    }
    for index in 0..symbols.len() {
        let Symbol { start, end, .. } = symbols[index];
        if end == start {
            let described = frames_bounds(frames, start).map(|bounds| bounds.end);
            let next_described = described.or_else(|| frames?.next_start(start));
            symbols[index].end = limit(layout, &symbols, start).min(next_described.unwrap_or(u64::MAX));
        }
    }
    symbols
}

/// The start of the next symbol after `start`, or the end of the section.
fn limit(layout: &Layout, symbols: &[Symbol], start: u64) -> u64 {
    let next = symbols.get(symbols.partition_point(|symbol| symbol.start <= start));
    let section =
        layout.sections.iter().find(|section| section.is_code && section.addresses.contains(&start));
    section.map_or(start, |section| section.addresses.end).min(next.map_or(u64::MAX, |next| next.start))
}

/// The code that an unwinding table describes from exactly `start` on.
pub(super) fn frames_bounds(frames: Option<&CallFrames>, start: u64) -> Option<Range<u64>> {
    frames?.bounds(start).filter(|bounds| bounds.start == start)
}

/// The targets of whatever in `range` looks like a direct call.
fn call_targets(code: &Elf, range: Range<u64>) -> impl Iterator<Item = u64> {
    let bytes = code.bytes_at(range.start).unwrap_or_default();
    let bytes = &bytes[..bytes.len().min((range.end - range.start) as usize)];
    (0..bytes.len()).filter_map(move |offset| {
        let distance = match (code.layout.is_aarch64, &bytes[offset..]) {
            (false, &[0xe8, a, b, c, d, ..]) => i64::from(i32::from_le_bytes([a, b, c, d])) + 5,
            (true, &[a, b, c, d @ 0x94..=0x97, ..]) => i64::from(i32::from_le_bytes([a, b, c, d]) << 6 >> 4),
            _ => return None,
        };
        Some((range.start + offset as u64).wrapping_add_signed(distance))
    })
}
