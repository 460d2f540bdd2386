//! Names compiled code by its address, for a caller that meets it just as it is about to run.

use super::bytecode::{array_behind, owns};
use super::code::Finder;
use super::frame::CLOSURE_SLOT;
use super::functions::Function;
use super::heap::{Heap, object};
use super::layout::Layout;
use super::optimized::shared_of;
use super::scripts::Scripts;
use crate::runtime::{ScriptFunction, Target};
use std::ops::Range;
use std::sync::Arc;
use whycpu_address::RunAddress;
use whycpu_symbols::Image;

/// The compiled JavaScript of one process.
pub struct CompiledScripts {
    heap: Heap,
    scripts: Scripts,
    finder: Finder,
    searches: u64,
}

/// The registers of a thread that is about to run some code. Sparkplug's code does not lead to its function, but they may.
#[derive(Clone, Copy, Debug, Default)]
pub struct EntryRegisters {
    /// That of the first argument, in which a callee gets its closure.
    pub first_argument: u64,
    /// The frame pointer.
    pub frame_pointer: u64,
}

impl CompiledScripts {
    /// `None` unless `image` has a V8 that can be read. Only then is `target` called.
    pub fn of(image: &Image, target: impl FnOnce() -> Option<Arc<dyn Target>>) -> Option<Self> {
        image.exported_symbol("v8dbg_SmiTag")?;
        let layout = Layout::read(image).ok()?;
        Some(Self {
            heap: Heap::new(target()?, layout),
            scripts: Scripts::default(),
            finder: Finder::default(),
            searches: 0,
        })
    }

    /// The code that holds `address`, with the function that it was compiled from if that can be told.
    pub fn at(
        &mut self,
        address: RunAddress,
        registers: EntryRegisters,
    ) -> Option<(Range<RunAddress>, Option<Arc<ScriptFunction>>)> {
        self.searches += 1;
        let (code, body) = self.finder.find(&self.heap, self.searches, address.0)?;
        let function =
            self.shared(code, registers).and_then(|it| Function::read(&self.heap, &mut self.scripts, it));
        Some((RunAddress(body.start)..RunAddress(body.end), function.map(|function| function.named)))
    }

    /// The `SharedFunctionInfo` of the function that `code` was compiled from.
    fn shared(&self, code: u64, registers: EntryRegisters) -> Option<u64> {
        let (heap, fields) = (&self.heap, &self.heap.layout.code);
        let kind = heap.memory.int_in(code, fields.flags)? & fields.kind_mask;
        if kind.checked_sub(fields.baseline_kind)? > 0 {
            return shared_of(heap, heap.field(code, fields.data)?);
        }
        let array = array_behind(heap, code)?;
        let in_frame = heap.memory.word_in(registers.frame_pointer.wrapping_sub(CLOSURE_SLOT), 0);
        let closures = [Some(registers.first_argument), in_frame].into_iter().flatten().filter_map(object);
        let mut candidates = closures.filter_map(|closure| heap.field(closure, heap.layout.function_shared));
        candidates.find(|&shared| owns(heap, shared, array))
    }
}
