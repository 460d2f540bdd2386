//! Finds the method at an address, whoever compiled it, and remembers it for as long as it must stay there.

use super::assembly::Mappings;
use super::jit::{JitReader, Lifetime};
use super::layout::Layout;
use super::ready_to_run::Precompiled;
use super::unwind::Part;
use crate::code_ranges::CodeRanges;
use crate::pages::Pages;
use crate::runtime::Target;
use rustc_hash::FxHashMap;
use std::rc::Rc;
use std::sync::Arc;

const MAX_ASSEMBLIES: usize = 1024;

pub(super) struct CodeMap {
    pub pages: Pages,
    mappings: Mappings,
    layout: &'static Layout,
    /// By their bases. The runtime never unloads an assembly whose precompiled code it uses.
    assemblies: FxHashMap<u64, Option<Precompiled>>,
    lasting: CodeRanges<Rc<Part>>,
    /// The code that holds only for this batch of samples.
    passing: CodeRanges<Rc<Part>>,
}

impl CodeMap {
    pub fn new(target: Arc<dyn Target>, layout: &'static Layout) -> Self {
        Self {
            pages: Pages::new(Arc::clone(&target)),
            mappings: Mappings::new(target),
            layout,
            assemblies: FxHashMap::default(),
            lasting: CodeRanges::default(),
            passing: CodeRanges::default(),
        }
    }

    pub fn refresh(&mut self) {
        self.pages.refresh();
        self.passing = CodeRanges::default();
    }

    /// The part of a method that holds `address`.
    pub fn at(&mut self, address: u64) -> Option<Rc<Part>> {
        let known = |parts: &CodeRanges<Rc<Part>>| {
            parts.at(address).map(|(_, part)| Rc::clone(part)).filter(|part| part.code.contains(&address))
        };
        if let Some(part) = known(&self.lasting).or_else(|| known(&self.passing)) {
            return Some(part);
        }
        let (part, lifetime) = self.read(address)?;
        let (part, parts) = (
            Rc::new(part),
            if lifetime == Lifetime::Process { &mut self.lasting } else { &mut self.passing },
        );
        parts.insert(part.code.clone(), Rc::clone(&part));
        Some(part)
    }

    fn read(&mut self, address: u64) -> Option<(Part, Lifetime)> {
        let Self { pages, mappings, layout, assemblies, .. } = self;
        let mapping = mappings.at(address, pages.batch()).filter(|mapping| mapping.executable)?;
        // The JIT writes through a second mapping of shared memory, or with that switched off, to anonymous memory.
        if mapping.shared || !mapping.has_file() {
            let lowest = mapping.start;
            return JitReader { pages, mappings, layout }.part_at(address, lowest);
        }
        let assembly = mappings.assembly_at(pages, address)?;
        if assemblies.len() > MAX_ASSEMBLIES {
            assemblies.clear();
        }
        let precompiled =
            assemblies.entry(assembly.base).or_insert_with(|| Precompiled::open(pages, assembly));
        Some((precompiled.as_ref()?.part_at(pages, address)?, Lifetime::Process))
    }
}
