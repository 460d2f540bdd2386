//! Scripts: their files, and where their lines begin. V8 works the lines out only on demand, so they come from the source.

use super::heap::Heap;
use percent_encoding::percent_decode_str;
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// The fields of a `Script` that V8 does not publish.
const LINE_OFFSET: u64 = 24;
const ID: u64 = 64;
/// The file of what was given to `eval` or `new Function`.
const EVAL_FILE: &str = "<eval>";
/// Positions beyond either limit have no line.
const MAX_SOURCE_UNITS: u32 = 64 << 20;
const MAX_LINES: usize = 1 << 20;
/// The table starts afresh at this size, so that memory stays flat in a long run.
const MAX_KEPT_BYTES: usize = 8 << 20;

pub(super) struct Script {
    pub file: String,
    /// The number of lines that come before it in its file. Node's `vm` can make that negative.
    line_offset: i32,
    /// The position of the last character of each line.
    line_ends: Vec<u32>,
}

impl Script {
    fn read(heap: &Heap, script: u64) -> Option<Self> {
        let name = heap.text(script, heap.layout.script_name)?;
        let file = if name.is_empty() { EVAL_FILE.to_owned() } else { path_of(name) };
        let source = heap.field(script, heap.layout.script_source)?;
        let mut lines = LineEnds::default();
        let length = heap.read_units(source, MAX_SOURCE_UNITS, |unit| lines.add(unit));
        let line_offset = (heap.memory.word_in(script, LINE_OFFSET)? >> 32) as i32;
        let line_ends = length.map(|_| lines.finish()).unwrap_or_default();
        // The collector may have moved the source meanwhile.
        (heap.field(script, heap.layout.script_source)? == source).then_some(Self {
            file,
            line_offset,
            line_ends,
        })
    }

    /// The line of the character at `position`.
    pub fn line_at(&self, position: u32) -> Option<u32> {
        let index = self.line_ends.partition_point(|&end| end < position);
        self.line_ends.get(index)?;
        (index as u32 + 1).checked_add_signed(self.line_offset).filter(|&line| line > 0)
    }
}

/// An ES module is named by its URL.
fn path_of(name: String) -> String {
    name.strip_prefix("file://").map(|url| percent_decode_str(url).decode_utf8_lossy().into()).unwrap_or(name)
}

/// Finds the ends of lines as ECMAScript defines them.
#[derive(Default)]
struct LineEnds {
    ends: Vec<u32>,
    position: u32,
    previous: u16,
}

impl LineEnds {
    fn add(&mut self, unit: u16) {
        if matches!(unit, 0x0a | 0x0d | 0x2028 | 0x2029) && self.ends.len() < MAX_LINES {
            if (self.previous, unit) == (0x0d, 0x0a) {
                self.ends.pop();
            }
            self.ends.push(self.position);
        }
        (self.position, self.previous) = (self.position + 1, unit);
    }

    fn finish(mut self) -> Vec<u32> {
        self.ends.extend((self.ends.len() < MAX_LINES).then_some(self.position));
        self.ends.shrink_to_fit();
        self.ends
    }
}

/// The scripts that stacks have led to.
#[derive(Default)]
pub(super) struct Scripts {
    /// By address and id: an address is reused, and each worker counts ids for itself.
    known: FxHashMap<(u64, u32), Arc<Script>>,
    bytes: usize,
}

impl Scripts {
    pub fn at(&mut self, heap: &Heap, address: u64) -> Option<Arc<Script>> {
        let key = (address, heap.count(address, ID)?);
        if let Some(script) = self.known.get(&key) {
            return Some(Arc::clone(script));
        }
        let script = Arc::new(Script::read(heap, address)?);
        // Its source may be readable the next time.
        if script.line_ends.is_empty() {
            return Some(script);
        }
        if self.bytes > MAX_KEPT_BYTES {
            *self = Self::default();
        }
        self.bytes += 2 * size_of::<Script>() + script.file.len() + size_of_val(&*script.line_ends);
        self.known.insert(key, Arc::clone(&script));
        Some(script)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_line_terminator_counts_once() {
        let mut lines = LineEnds::default();
        "a\nb\r\nc\rd\u{2028}e".encode_utf16().for_each(|unit| lines.add(unit));
        let script = Script { file: String::new(), line_offset: 10, line_ends: lines.finish() };
        let found = [0, 1, 2, 4, 5, 7, 9, 11].map(|position| script.line_at(position));
        assert_eq!(found, [Some(11), Some(11), Some(12), Some(12), Some(13), Some(14), Some(15), None]);
    }
}
