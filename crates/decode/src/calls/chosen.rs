//! Matches the patterns of `--function` against each function as the trace first reaches it.

use rustc_hash::FxHashMap;
use std::ops::Range;
use whycpu_address::LinkAddress;
use whycpu_profile::{Function, Id, Module, Pattern};
use whycpu_symbols::Image;

pub(super) struct FunctionFilter {
    patterns: Vec<Pattern>,
    /// What the patterns find in each file.
    found: FxHashMap<Id<Module>, Vec<Range<LinkAddress>>>,
}

impl FunctionFilter {
    pub fn new(names: &[String]) -> Self {
        Self { patterns: names.iter().map(|name| Pattern::new(name)).collect(), found: FxHashMap::default() }
    }

    /// Whether `function` was asked for. It lies in `module`, whose file is `image`.
    pub fn includes(&mut self, function: &Function, module: &str, image: Option<&Image>) -> bool {
        let Some(image) = image.filter(|_| !self.patterns.is_empty()) else {
            return self.patterns.iter().any(|pattern| pattern.fit(&function.name, module).is_some());
        };
        let find = || self.patterns.iter().flat_map(|pattern| image.find(pattern.as_str())).collect();
        let found = self.found.entry(function.module).or_insert_with(find);
        found.iter().any(|bounds| Some(bounds.start) == function.address)
    }
}
