//! callgrind's `--toggle-collect`: functions that flip a thread's collection while they are on its stack.
//!
//! So one within another leaves a part out. A function that is on the stack already flips nothing.

use crate::code::{Registry, RoutineId};
use rustc_hash::FxHashMap;
use std::sync::Arc;
use whycpu_profile::{Context, Id, Table, original_name};
use wildmatch::WildMatch;

/// Whether a thread is counted, by the toggling functions on its stack.
pub struct Toggles {
    registry: Arc<Registry>,
    patterns: Vec<WildMatch>,
    /// Whether the thread is counted under an even number of them, and under an odd number.
    pub counts: [bool; 2],
    /// Whether a routine is one of them.
    routines: FxHashMap<RoutineId, bool>,
    /// By context, whether their number is odd, for as many contexts as have been looked at.
    is_odd: Vec<bool>,
}

impl Toggles {
    pub fn new(registry: Arc<Registry>, patterns: &[String]) -> Self {
        let patterns = patterns.iter().map(|pattern| WildMatch::new(pattern)).collect();
        Self { registry, patterns, counts: [false; 2], routines: FxHashMap::default(), is_odd: Vec::new() }
    }

    /// Whether the thread is counted in `context`.
    pub fn counts_in(&mut self, context: Id<Context>, contexts: &Table<Context>) -> bool {
        while self.is_odd.len() <= context.index() {
            let Context { parent, function, .. } = contexts[Id::new(self.is_odd.len())];
            let mut callers = std::iter::successors(parent, |&caller| contexts[caller].parent);
            let flips =
                self.is_toggle(function) && callers.all(|caller| contexts[caller].function != function);
            self.is_odd.push(parent.is_some_and(|parent| self.is_odd[parent.index()]) != flips);
        }
        self.counts[usize::from(self.is_odd[context.index()])]
    }

    /// The contexts have been given new ids.
    pub fn forget_contexts(&mut self) {
        self.is_odd.clear();
    }

    fn is_toggle(&mut self, routine: RoutineId) -> bool {
        *self.routines.entry(routine).or_insert_with(|| {
            let mut routines = self.registry.routines();
            let Some(name) = routines.known_name(routine) else { return false };
            // Valgrind leaves out the hash of a Rust symbol, and keeps the suffix of a clone.
            let plain = original_name(&name);
            let name = if name[plain.len()..].starts_with("::h") { plain } else { &name };
            let mut matches = self.patterns.iter().filter(|pattern| pattern.matches(name)).peekable();
            let is_toggle = matches.peek().is_some();
            routines.known_names.extend(matches.map(WildMatch::to_string));
            is_toggle
        })
    }
}
