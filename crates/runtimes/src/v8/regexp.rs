//! Finds the pattern of a compiled regular expression. The code does not lead to it, but its callers hold it.

use super::heap::{Heap, object};
use crate::runtime::ScriptFunction;
use std::cell::{Cell, RefCell};
use std::sync::Arc;

/// The file of every regular expression.
const FILE: &str = "<regexp>";
/// The fields of a `JSRegExp`.
const DATA: u64 = 24;
const SOURCE: u64 = 32;
const FLAGS: u64 = 40;
/// The letter of each flag, from the lowest bit up.
const LETTERS: &str = "gimyusldv";
const MAX_PATTERN_CHARACTERS: usize = 120;
/// How many words of the callers' frames are searched, and for how many samples.
pub(super) const SEARCHED_WORDS: u64 = 384;
const MAX_SEARCHES: u8 = 32;

pub(super) struct RegExp {
    code: u64,
    function: RefCell<Arc<ScriptFunction>>,
    searches_left: Cell<u8>,
}

impl RegExp {
    /// That of the `Code` at `code`, as yet without a pattern.
    pub fn new(code: u64) -> Self {
        Self {
            code,
            function: RefCell::new(function("RegExp".into())),
            searches_left: Cell::new(MAX_SEARCHES),
        }
    }

    pub fn function(&self) -> Arc<ScriptFunction> {
        self.function.borrow().clone()
    }

    /// Looks among `words` of the stack for the `JSRegExp` that owns the code, unless that has been found.
    pub fn search(&self, heap: &Heap, words: impl Iterator<Item = u64>) {
        let Some(left) = self.searches_left.get().checked_sub(1) else { return };
        let found = words.filter_map(object).find_map(|candidate| self.literal(heap, candidate));
        self.searches_left.set(if found.is_some() { 0 } else { left });
        if let Some(literal) = found {
            self.function.replace(function(format!("RegExp: {literal}")));
        }
    }

    /// How `regexp` is written, if it owns the code.
    fn literal(&self, heap: &Heap, regexp: u64) -> Option<String> {
        let (types, major) = (&heap.layout.types, heap.layout.version.major);
        let data = heap.field(heap.is(regexp, types.regexp).then_some(regexp)?, DATA)?;
        // There is code for subjects of one byte to a character, and for those of two. V8 12 wraps it.
        let code_in = |field| {
            heap.field(data, field).and_then(|it| if major == 12 { heap.field(it, 8) } else { Some(it) })
        };
        let fields = if major < 13 { [40, 48] } else { [56, 64] };
        fields.into_iter().find(|&field| code_in(field) == Some(self.code))?;
        let (source, bits) =
            (heap.text(regexp, SOURCE).filter(|it| !it.is_empty())?, heap.count(regexp, FLAGS)?);
        let mut letters: Vec<_> =
            LETTERS.chars().zip(0..).filter(|(_, bit)| bits >> bit & 1 != 0).map(|(it, _)| it).collect();
        letters.sort_unstable();
        let pattern: String = source.chars().take(MAX_PATTERN_CHARACTERS).collect();
        let cut = if pattern.len() < source.len() { "…" } else { "" };
        // A young object may have been collected meanwhile, and another put in its place.
        (heap.field(regexp, DATA) == Some(data))
            .then(|| format!("/{pattern}{cut}/{}", String::from_iter(letters)))
    }
}

fn function(name: String) -> Arc<ScriptFunction> {
    Arc::new(ScriptFunction { name, file: FILE.to_owned() })
}
