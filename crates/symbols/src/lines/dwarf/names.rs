//! The name of an inlined function, spelled as its out-of-line copy's, so that the two count as one function.

use super::die::Die;
use super::mangle::{self, Mangled};
use super::units::{CompileUnit, Key, Units};
use crate::demangle::{demangle, is_mangled};
use crate::elf::Reader;
use gimli::{AttributeValue, constants::*};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// The demangled name of the symbol at an address.
pub(super) type SymbolAt<'a> = &'a dyn Fn(u64) -> Option<String>;

#[derive(Clone)]
pub(super) struct InlinedName {
    pub text: Arc<str>,
    /// Whether the debug information leaves out the namespace, class or module that the name may be in.
    pub lacks_scope: bool,
}

/// The names that have been found among one file's units.
#[derive(Default)]
pub(super) struct Names {
    by_entry: FxHashMap<Key, Option<InlinedName>>,
    mangled: Mangled,
}

impl Names {
    /// The name of the function that `origin`, an attribute of an inlined call in `unit`, refers to.
    pub fn of_inlined<'a>(
        &mut self,
        units: &mut Units<'a>,
        unit: &Arc<CompileUnit<'a>>,
        origin: AttributeValue<Reader<'a>>,
        symbol_at: SymbolAt,
    ) -> Option<InlinedName> {
        let key = unit.target(origin)?;
        if let Some(known) = self.by_entry.get(&key) {
            return known.clone();
        }
        let name =
            units.follow(unit, origin).and_then(|function| self.find(units, unit, function, symbol_at));
        self.by_entry.entry(key).or_insert(name).clone()
    }

    /// Takes the first there is of: the function's mangled name, the symbol of its copy in `unit`, a C++ name built
    /// from its declaration, and its bare name.
    fn find<'a>(
        &mut self,
        units: &mut Units<'a>,
        unit: &Arc<CompileUnit<'a>>,
        function: Die<'a>,
        symbol_at: SymbolAt,
    ) -> Option<InlinedName> {
        let full = |text: &str| InlinedName { text: text.into(), lacks_scope: false };
        let chain = function.chain_to_declaration(units);
        let bare = chain.iter().find_map(|die| die.text(units, DW_AT_name));
        if let Some(linkage) = chain.iter().find_map(|die| die.linkage_name(units)) {
            // In C it is an alias for the assembler, such as glibc's `__GI_memchr`.
            return Some(full(&demangle(&bare.filter(|_| !is_mangled(&linkage)).unwrap_or(linkage))));
        }
        let (bare, declaration) = (bare?, chain.last()?);
        // A unit of `dwz` has no language, and one of link-time optimisation may inline from several.
        let language = declaration.unit.language(units).or_else(|| unit.language(units));
        let is_cpp = language.is_some_and(mangle::is_cpp);
        if !is_cpp && language != Some(DW_LANG_Rust) {
            return Some(full(&bare));
        }
        let stem = bare.split(['<', '{']).next().unwrap_or_default();
        let copy = chain.iter().find_map(|die| unit.out_of_line_copy(units, die.key()));
        let name = copy.and_then(symbol_at).filter(|name| name.contains(stem));
        let name = name.or_else(|| is_cpp.then(|| self.mangled.function_name(units, unit, &chain))?);
        Some(name.map_or_else(|| InlinedName { text: bare.into(), lacks_scope: true }, |name| full(&name)))
    }
}
