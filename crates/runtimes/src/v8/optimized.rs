//! The code of the optimizing compilers, Maglev and TurboFan, with the functions that they have inlined.

use super::exits::Exits;
use super::functions::Function;
use super::heap::Heap;
use super::maglev;
use super::positions::{self, Position, row_at};
use super::scripts::Scripts;
use crate::runtime::{MixedFrame, ScriptFunction};
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::sync::Arc;

/// Functions that are inlined more deeply count as damage.
const MAX_DEPTH: usize = 128;

/// A line of the compiled function, or of the function of one inlining.
#[derive(Clone, Copy, Default, PartialEq)]
struct Place {
    line: Option<u32>,
    inlining: Option<u16>,
}

pub(super) struct Optimized {
    /// The `SharedFunctionInfo` of the compiled function.
    pub shared: u64,
    function: Arc<ScriptFunction>,
    /// Each inlined function, and where it is called.
    inlinings: Vec<(Arc<ScriptFunction>, Place)>,
    places: Vec<(i32, Place)>,
    /// The offset of the deoptimization exits, which end the code.
    first_exit: i32,
}

/// The `SharedFunctionInfo` of the outermost function of the code that has this `DeoptimizationData`.
pub(super) fn shared_of(heap: &Heap, data: u64) -> Option<u64> {
    let shared = heap.item(data, heap.layout.deoptimization.shared)?;
    // From V8 13 on it is wrapped.
    if heap.layout.version.major < 13 { Some(shared) } else { heap.field(shared, 8) }
}

impl Optimized {
    /// Reads the `Code` at `code`, whose instructions lie at `body`.
    pub fn read(
        heap: &Heap,
        scripts: &mut Scripts,
        code: u64,
        body: &Range<u64>,
        is_maglev: bool,
    ) -> Option<Self> {
        let (layout, indices) = (&heap.layout, &heap.layout.deoptimization);
        let data = heap.field(code, layout.code.data)?;
        let shared = shared_of(heap, data)?;
        let outermost = Function::read(heap, scripts, shared)?;
        let (functions, calls) = inlinings(heap, scripts, data, &outermost)?;
        let first_exit = heap.count(heap.slot(data, indices.inlinings + 1)?, 0)?.cast_signed();
        let mut rows = Vec::new();
        if let Some(exits) = Exits::read(heap, body, first_exit, is_maglev) {
            rows = match layout.version.major {
                ..13 if is_maglev => Vec::new(),
                13 if is_maglev => maglev::positions(heap, body.start, &exits, &calls).unwrap_or_default(),
                _ => {
                    positions::decode(&heap.bytes(heap.field(code, layout.code.positions)?)?, layout.version)
                }
            };
            exits.add_to(&mut rows);
        }
        let place = |Position { character, inlining }| {
            let function = inlining.map_or(Some(&outermost), |index| functions.get(usize::from(index)))?;
            Some(Place { line: function.line_at(character), inlining })
        };
        let mut places =
            rows.into_iter().map(|(offset, it)| Some((offset, place(it)?))).collect::<Option<Vec<_>>>()?;
        places.dedup_by_key(|&mut (_, place)| place);
        places.shrink_to_fit();
        let inlinings = functions.iter().zip(calls).map(|(it, call)| Some((it.named.clone(), place(call)?)));
        let inlinings = inlinings.collect::<Option<_>>()?;
        Some(Self { shared, function: outermost.named, inlinings, places, first_exit })
    }

    /// The size of its tables.
    pub fn bytes(&self) -> usize {
        size_of_val(&*self.places) + 4 * size_of_val(&*self.inlinings)
    }

    /// The offset that describes a frame which will go on at the offset `next`.
    pub fn offset_of(&self, next: i32, is_caller: bool) -> i32 {
        // A frame of discarded code returns to the start of an exit.
        next - i32::from(is_caller && next < self.first_exit)
    }

    /// Adds the frames of the functions that run at `offset`, innermost first.
    pub fn add_frames(&self, offset: i32, frames: &mut Vec<MixedFrame>) {
        // The prologue comes before the first row.
        let first = || self.places.first().map(|&(_, place)| place).filter(|it| it.inlining.is_none());
        let mut place = row_at(&self.places, offset).or_else(first).unwrap_or_default();
        while let Some((function, call)) = place.inlining.and_then(|it| self.inlinings.get(usize::from(it))) {
            frames.push(MixedFrame::Script { function: Arc::clone(function), line: place.line });
            place = *call;
        }
        frames.push(MixedFrame::Script { function: Arc::clone(&self.function), line: place.line });
    }
}

/// The function of each inlining in the `DeoptimizationData` at `data`, and the position of its call. That lies in an
/// earlier inlining or in none, so every chain of calls ends.
fn inlinings(
    heap: &Heap,
    scripts: &mut Scripts,
    data: u64,
    outermost: &Function,
) -> Option<(Vec<Function>, Vec<Position>)> {
    let indices = &heap.layout.deoptimization;
    let (table, literals) =
        (heap.bytes(heap.item(data, indices.inlinings)?)?, heap.item(data, indices.literals)?);
    let mut known = FxHashMap::from_iter([(-1, outermost.clone())]);
    let mut depths = Vec::new();
    let rows = table.as_chunks::<8>().0.as_chunks().0.iter().map(|&[call, literal]| {
        let (call, literal) =
            (Position::unpack(u64::from_ne_bytes(call)), u64::from_ne_bytes(literal) as i32);
        let function = match known.get(&literal) {
            Some(function) => function.clone(),
            None => Function::read(heap, scripts, heap.item(literals, literal.try_into().ok()?)?)?,
        };
        known.insert(literal, function.clone());
        let depth = call.inlining.map_or(Some(0), |outer| depths.get(usize::from(outer)).copied())? + 1;
        depths.push(depth);
        (depth <= MAX_DEPTH).then_some((function, call))
    });
    rows.collect()
}
