//! A function's bytecode, which Ignition interprets and Sparkplug compiles one bytecode after another.

use super::cache::{Fingerprint, Reading};
use super::functions::Function;
use super::heap::Heap;
use super::positions::{self, row_at};
use super::scripts::Scripts;
use crate::runtime::{MixedFrame, ScriptFunction};
use std::sync::Arc;

/// Where a `SharedFunctionInfo` has its code, and an `InterpreterData` its bytecode.
const DATA: u64 = 8;
const LENGTH: u64 = 8;

pub(super) struct Bytecode {
    /// The `SharedFunctionInfo` of its function.
    pub shared: u64,
    function: Arc<ScriptFunction>,
    pub length: u32,
    /// The line from each offset on.
    lines: Vec<(i32, Option<u32>)>,
}

impl Bytecode {
    /// Reads the `BytecodeArray` at `array`. That does not lead to its function, so each of the `candidates` for the
    /// `SharedFunctionInfo` is asked whether it owns the array.
    pub fn read(
        heap: &Heap,
        scripts: &mut Scripts,
        array: u64,
        mut candidates: impl Iterator<Item = u64>,
    ) -> Option<Reading<Self>> {
        let layout = &heap.layout;
        let shared = candidates.find(|&shared| owns(heap, shared, array))?;
        let (memory, mut fingerprint) = (&*heap.memory, Fingerprint::default());
        fingerprint.add(memory, shared, layout.shared_script + 8)?;
        fingerprint.add(memory, array, layout.bytecode_positions + 8)?;
        let function = Function::read(heap, scripts, shared)?;
        // Code from a snapshot or a cache may have no table until an exception or a profiler asks for it.
        let table = heap.bytes(heap.field(array, layout.bytecode_positions)?).unwrap_or_default();
        let rows = positions::decode(&table, layout.version).into_iter();
        let mut lines: Vec<_> = rows.map(|(offset, it)| (offset, function.line_at(it.character))).collect();
        lines.dedup_by_key(|&mut (_, line)| line);
        lines.shrink_to_fit();
        let bytes = size_of_val(&*lines);
        let value = Self { shared, function: function.named, length: heap.count(array, LENGTH)?, lines };
        fingerprint.holds(memory).then_some(Reading {
            value,
            addresses: array..array + 8,
            fingerprint,
            bytes,
        })
    }

    /// The frame that runs the bytecode at `offset`.
    pub fn frame(&self, offset: Option<i32>) -> MixedFrame {
        let line = offset.and_then(|offset| row_at(&self.lines, offset)?);
        MixedFrame::Script { function: Arc::clone(&self.function), line }
    }
}

/// Whether `shared` is the `SharedFunctionInfo` whose bytecode is `array`.
pub(super) fn owns(heap: &Heap, shared: u64, array: u64) -> bool {
    heap.field(shared, DATA).and_then(|data| array_behind(heap, data)) == Some(array)
}

/// The `BytecodeArray` that `data` is, or that it was made from: Sparkplug's `Code`, or an `InterpreterData`.
pub(super) fn array_behind(heap: &Heap, mut data: u64) -> Option<u64> {
    let types = &heap.layout.types;
    if heap.is(data, types.code) {
        data = heap.field(data, heap.layout.code.data)?;
    }
    if heap.is(data, types.interpreter_data) {
        data = heap.field(data, DATA)?;
    }
    heap.is(data, types.bytecode).then_some(data)
}
