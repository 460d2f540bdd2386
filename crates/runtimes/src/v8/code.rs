//! Finds and reads the machine code that V8 has generated at an address.

use super::cache::{Fingerprint, Reading};
use super::heap::{Heap, MAX_BYTES, object};
use super::optimized::Optimized;
use super::regexp::RegExp;
use super::scripts::Scripts;
use super::sparkplug::Baseline;
use rustc_hash::FxHashMap;
use std::ops::Range;

const PAGE: u64 = 4096;
/// Instructions begin at a multiple of this.
const ALIGNMENT: u64 = 32;
const MAX_FOREIGN_PAGES: usize = 16 << 10;
/// A page without headers is left alone for ever more batches, up to this many.
const LONGEST_PAUSE: u64 = 4096;
/// This much of a regular expression's code tells it from another of the same size.
const REGEXP_FINGERPRINT_BYTES: u64 = 2048;

pub(super) struct Code {
    pub start: u64,
    pub contents: Contents,
}

pub(super) enum Contents {
    Baseline(Baseline),
    Optimized(Optimized),
    RegExp(RegExp),
    /// A copy of the interpreter's entry, which each function has with `--interpreted-frames-native-stack`.
    Interpreter,
    /// A wrapper for WebAssembly.
    Stub,
}

impl Code {
    /// Reads the `Code` at `code`, whose instructions lie at `body`.
    pub fn read(
        heap: &Heap,
        scripts: &mut Scripts,
        (code, body): (u64, Range<u64>),
        bytecode_sizes: &[u8],
    ) -> Option<Reading<Self>> {
        let fields = &heap.layout.code;
        let (memory, mut fingerprint) = (&*heap.memory, Fingerprint::default());
        fingerprint.add(memory, body.start - fields.stream_header, 16)?;
        fingerprint.add(memory, code, fields.start + 8)?;
        let kind = heap.memory.int_in(code, fields.flags)? & fields.kind_mask;
        let (bytes, contents) = match kind.checked_sub(fields.baseline_kind) {
            Some(0) => {
                let baseline = Baseline::read(heap, code, bytecode_sizes)?;
                (size_of_val(&*baseline.offsets), Contents::Baseline(baseline))
            }
            Some(tier) => {
                let id = heap.slot(heap.field(code, fields.data)?, heap.layout.deoptimization.id)?;
                fingerprint.add(memory, id, 8)?;
                let optimized = Optimized::read(heap, scripts, code, &body, tier == 1)?;
                (optimized.bytes(), Contents::Optimized(optimized))
            }
            None if kind == heap.layout.version.regexp_kind => {
                let length = REGEXP_FINGERPRINT_BYTES.min(body.end - body.start);
                fingerprint.add(memory, body.start, length)?;
                (length as usize, Contents::RegExp(RegExp::new(code)))
            }
            // The kind of builtins comes just before that of regular expressions.
            None if kind + 1 == heap.layout.version.regexp_kind => (0, Contents::Interpreter),
            None => (0, Contents::Stub),
        };
        let value = Self { start: body.start, contents };
        fingerprint.holds(memory).then_some(Reading { value, addresses: body, fingerprint, bytes })
    }
}

/// Searches backwards from an instruction for the header of its `InstructionStream`.
#[derive(Default)]
pub(super) struct Finder {
    /// The pages in which a search has failed, with the batches in which they are not searched again. WebAssembly's code
    /// has no headers, and a page that the collector has emptied has none until it is reused.
    foreign: FxHashMap<u64, Range<u64>>,
}

impl Finder {
    /// The `Code` that describes the instruction at `address`, and where all its instructions lie.
    pub fn find(&mut self, heap: &Heap, batch: u64, address: u64) -> Option<(u64, Range<u64>)> {
        let (header, own_page) = (heap.layout.code.stream_header, address & !(PAGE - 1));
        let is_paused = |page| self.foreign.get(&page).is_some_and(|pause| pause.contains(&batch));
        if is_paused(own_page) {
            return None;
        }
        let pages = (own_page.saturating_sub(MAX_BYTES.into())..=own_page).rev().step_by(PAGE as usize);
        for page in pages.take_while(|&page| !is_paused(page)) {
            let Some(bytes) = heap.copy(page, PAGE as u32) else { break };
            let pairs = bytes.as_chunks::<8>().0.as_chunks().0.iter().enumerate();
            let pairs = pairs.map(|(index, words)| (page + 16 * index as u64, words.map(u64::from_ne_bytes)));
            let is_header = |&(at, [map, _]): &(u64, [u64; 2])| {
                (at + header) % ALIGNMENT == 0
                    && at + header <= address
                    && object(map).and_then(|map| heap.type_in_map(map)) == Some(heap.layout.types.stream)
            };
            // The page is V8's even if the header leads nowhere, as it does for a moment during a collection.
            if let Some((at, [_, code])) = pairs.rev().find(is_header) {
                self.foreign.remove(&own_page);
                return described(heap, at + header, object(code)?)
                    .filter(|(_, body)| body.contains(&address));
            }
        }
        if self.foreign.len() >= MAX_FOREIGN_PAGES {
            self.foreign.clear();
        }
        let pause =
            self.foreign.get(&own_page).map_or(1, |last| LONGEST_PAUSE.min(4 * (last.end - last.start)));
        self.foreign.insert(own_page, batch..batch + pause);
        None
    }
}

/// `code` and the bounds of its instructions, if it is the `Code` of those at `start`.
fn described(heap: &Heap, start: u64, code: u64) -> Option<(u64, Range<u64>)> {
    let layout = &heap.layout;
    (heap.is(code, layout.types.code) && heap.memory.word_in(code, layout.code.start)? == start)
        .then_some(())?;
    let size = heap.memory.int_in(code, layout.code.size)?;
    Some((code, start..start + u64::from(size.min(MAX_BYTES))))
}
