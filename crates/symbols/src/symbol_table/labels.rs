//! Symbols without a size, as an assembler leaves them.

use super::{Kind, Symbol};
use crate::elf::CallFrames;
use crate::elf::flow::{self, Flow};
use crate::elf::{Elf, Layout};
use rustc_hash::FxHashSet;
use std::ops::Range;
use whycpu_address::LinkAddress;

/// Hand-written functions are short.
const MAX_TRACED_BYTES: u64 = 16 << 10;

/// Keeps the labels that begin a function, and ends each where the next function begins.
pub(super) fn size(
    mut symbols: Vec<Symbol>,
    layout: &Layout,
    code: &Elf,
    frames: Option<&CallFrames>,
) -> Vec<Symbol> {
    let mut covered = LinkAddress(0);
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
        let called: FxHashSet<LinkAddress> = places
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
            symbols[index].end =
                limit(layout, &symbols, start).min(next_described.unwrap_or(LinkAddress::MAX));
        }
    }
    symbols
}

/// The start of the next symbol after `start`, or the end of the section.
fn limit(layout: &Layout, symbols: &[Symbol], start: LinkAddress) -> LinkAddress {
    let next = symbols.get(symbols.partition_point(|symbol| symbol.start <= start));
    let section =
        layout.sections.iter().find(|section| section.is_code && section.addresses.contains(&start));
    section
        .map_or(start, |section| section.addresses.end)
        .min(next.map_or(LinkAddress::MAX, |next| next.start))
}

/// The code that an unwinding table describes from exactly `start` on.
pub(super) fn frames_bounds(frames: Option<&CallFrames>, start: LinkAddress) -> Option<Range<LinkAddress>> {
    frames?.bounds(start).filter(|bounds| bounds.start == start)
}

/// The targets of whatever in `range` looks like a direct call.
fn call_targets(code: &Elf, range: Range<LinkAddress>) -> impl Iterator<Item = LinkAddress> {
    let bytes = code.bytes_at(range.start).unwrap_or_default();
    // Data may lie among x86 instructions, so any byte may begin one.
    let starts = (range.start.0..range.end.0)
        .zip(bytes)
        .filter(|&(address, &byte)| if code.layout.is_aarch64 { address % 4 == 0 } else { byte == 0xe8 });
    starts.filter_map(|(address, _)| match flow::at(code, LinkAddress(address))?.1 {
        Flow::Call(target) => target,
        _ => None,
    })
}

/// Ends each function without a size or an unwinding table where its own instructions end. Among exported
/// symbols alone, the next one says nothing of that.
pub(super) fn trace(symbols: &mut Vec<Symbol>, layout: &Layout, code: &Elf, frames: Option<&CallFrames>) {
    for index in 0..symbols.len() {
        let Symbol { start, end, .. } = symbols[index];
        let described = frames.filter(|_| end == start).and_then(|frames| frames.bounds(start));
        if end == start && described.is_none() {
            let next_described =
                frames.and_then(|frames| frames.next_start(start)).unwrap_or(LinkAddress::MAX);
            let limit =
                limit(layout, symbols, start).min(next_described).min(start.saturating_add(MAX_TRACED_BYTES));
            symbols[index].end = end_of_flow(code, start..limit).unwrap_or(start);
        }
    }
    symbols.retain(|symbol| symbol.end > symbol.start || frames_bounds(frames, symbol.start).is_some());
}

/// The end of the run of instructions that begins `room`, and that its own branches hold together.
fn end_of_flow(code: &Elf, room: Range<LinkAddress>) -> Option<LinkAddress> {
    let (mut furthest_target, mut end) = (room.start, None);
    for (instruction, flow) in flow::within(code, room.clone()) {
        end = Some(instruction.end.min(room.end));
        let is_own = |target: LinkAddress| match flow {
            // A jump ahead is a tail call, unless it enters a loop at its test.
            Flow::Jump(_) => {
                let mut ahead = flow::within(code, target..room.end).map(|(_, flow)| flow);
                matches!(ahead.find(|flow| !matches!(flow, Flow::Next | Flow::Call(_))),
                    Some(Flow::Branch(back)) if (instruction.end..target).contains(&back))
            }
            _ => true,
        };
        if let Flow::Branch(target) | Flow::Jump(Some(target)) = flow
            && (furthest_target..room.end).contains(&target)
            && is_own(target)
        {
            furthest_target = target;
        }
        if matches!(flow, Flow::Jump(_) | Flow::End) && furthest_target < instruction.end {
            break;
        }
    }
    end
}
