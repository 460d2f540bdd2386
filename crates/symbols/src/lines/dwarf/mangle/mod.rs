//! Builds the full name of a C++ function from its declaration.
//!
//! GCC records no mangled name for a function with internal linkage: one that is `static` or in an anonymous
//! namespace, a lambda, or a template of any of those. This mangles such a name by the Itanium ABI and demangles
//! it again, so that it is spelled as symbols are. It uses no substitutions, and passes off any finished text as
//! an identifier.
//!
//! DWARF lacks ABI tags and how a template wrote its parameters' types, so there the name differs from a symbol's.

mod lambdas;
mod templates;
mod types;

use super::die::Die;
use super::entries::{Entry, read_next};
use super::scopes::is_class;
use super::units::{CompileUnit, Key, Units};
use crate::demangle::{demangle, demangle_cpp_encoding};
use gimli::constants::*;
use rustc_hash::FxHashMap;
use std::sync::Arc;
use templates::UnscopedName;

/// How deep scopes and types may nest.
const MAX_DEPTH: usize = 64;
const MAX_MANGLED_BYTES: usize = 16 << 10;
/// How many parameters, template arguments and nested types a function or class may have.
const MAX_CHILDREN: usize = 1024;
/// How many entries are read, and words of text written, for all the names of one file.
const MAX_WORK: usize = 32 << 20;

/// The scopes that have been mangled in one file, and the work that took.
#[derive(Default)]
pub(super) struct Mangled {
    scopes: FxHashMap<Key, Arc<str>>,
    work: usize,
}

pub(super) fn is_cpp(language: DwLang) -> bool {
    language.static_string().is_some_and(|name| name.starts_with("DW_LANG_C_plus_plus"))
}

impl Mangled {
    /// The demangled name of the function that `chain` leads to the declaration of, and that was inlined in `unit`.
    ///
    /// `None` if the debug information is of lines only, or damaged.
    pub fn function_name<'a>(
        &mut self,
        units: &mut Units<'a>,
        unit: &Arc<CompileUnit<'a>>,
        chain: &[Die<'a>],
    ) -> Option<String> {
        let has_types = chain.last()?.unit.scopes(units).has_types;
        has_types.then(|| Mangler { known: self, units, unit, depth: 0 }.function_name(chain))?
    }
}

/// Unless they say otherwise, its methods return mangled text.
struct Mangler<'u, 'a> {
    known: &'u mut Mangled,
    units: &'u mut Units<'a>,
    /// The unit whose code holds the function.
    unit: &'u Arc<CompileUnit<'a>>,
    depth: usize,
}

impl<'a> Mangler<'_, 'a> {
    /// The demangled name of the function that `chain` leads to the declaration of.
    fn function_name(&mut self, chain: &[Die<'a>]) -> Option<String> {
        let declaration = chain.last()?;
        let bare = declaration.text(self.units, DW_AT_name)?;
        let scope = self.enclosing_scope(declaration)?;
        // With type units, only a method's definition has its parameters.
        let children: Vec<_> = chain.iter().map(|die| self.children(die)).collect::<Option<_>>()?;
        let children = children.into_iter().rfind(|children| !children.is_empty()).unwrap_or_default();
        if self.has_c_linkage(declaration, &bare, &scope) {
            return Some(bare.into_owned());
        }
        let special = |mangled| UnscopedName { mangled, has_arguments: false };
        let UnscopedName { mangled: name, has_arguments } = match &*bare {
            _ if bare.starts_with('~') => special("D2".to_owned()),
            "<lambda>" => special("C2".to_owned()),
            _ if is_conversion(&bare) => special(format!("cv{}", self.type_of(declaration)?)),
            _ => self
                .with_arguments(&bare.replace("new []", "new[]").replace("delete []", "delete[]"), &children),
        };
        // Only a template's signature has a return type, which the demangler leaves out.
        let result = if has_arguments { "v" } else { "" };
        let (constness, reference) = (self.qualifiers_of_this(&children), reference_qualifier(declaration));
        // Without its parameters, a name still has its scopes.
        let signature = self.parameters(&children).map(|types| format!("{result}{}", parameter_list(&types)));
        demangle_cpp_encoding(&format!(
            "N{constness}{reference}{scope}{name}E{}",
            signature.unwrap_or_default()
        ))
    }

    /// Whether a function without a mangled name has none because it is `extern "C"`, or `main`.
    fn has_c_linkage(&mut self, function: &Die<'a>, name: &str, scope: &str) -> bool {
        let is_member = function.parent(self.units).is_some_and(|parent| parent.tag() != DW_TAG_namespace);
        function.has(DW_AT_external)
            && !(is_member || name.contains('<') || name.starts_with("operator") || scope.contains(ANONYMOUS))
    }

    /// The scopes around `die`, outermost first.
    fn enclosing_scope(&mut self, die: &Die<'a>) -> Option<Arc<str>> {
        die.parent(self.units).map_or(Some("".into()), |parent| self.scope(&parent))
    }

    /// The namespace, class or function `die`, after the scopes around it.
    fn scope(&mut self, die: &Die<'a>) -> Option<Arc<str>> {
        if let Some(known) = self.known.scopes.get(&die.key()) {
            return Some(known.clone());
        }
        let mangled: Arc<str> = self.nested(|mangler| mangler.new_scope(die))?.into();
        self.known.scopes.insert(die.key(), mangled.clone());
        Some(mangled)
    }

    fn new_scope(&mut self, die: &Die<'a>) -> Option<String> {
        let chain = die.clone().chain_to_declaration(self.units);
        let declaration = chain.last()?;
        if die.tag() == DW_TAG_subprogram {
            let linkage = chain.iter().find_map(|die| die.linkage_name(self.units));
            let name = linkage.map(|name| demangle(&name)).or_else(|| self.function_name(&chain))?;
            return Some(identifier(&name));
        }
        let outer = self.enclosing_scope(declaration)?;
        let own = match declaration.text(self.units, DW_AT_name) {
            Some(name) if is_class(die.tag()) => {
                if let Some(stream) = STREAMS.iter().find(|stream| (&*outer, &*name) == ("3std", stream.0)) {
                    return Some(format!("3std{}", identifier(stream.1)));
                }
                let children = if name.ends_with('>') { self.children(die)? } else { Vec::new() };
                self.with_arguments(&name, &children).mangled
            }
            Some(name) => identifier(&name),
            None if die.tag() == DW_TAG_namespace => identifier(ANONYMOUS),
            // Its name is in a type unit, and those are not read.
            None if die.has(DW_AT_signature) => return None,
            None => self.closure(die).unwrap_or_else(|| "Ut_".to_owned()),
        };
        Some(format!("{outer}{own}"))
    }

    /// Runs `mangle` one level deeper, within the limits.
    fn nested(&mut self, mangle: impl FnOnce(&mut Self) -> Option<String>) -> Option<String> {
        self.spend(1).filter(|()| self.depth < MAX_DEPTH)?;
        self.depth += 1;
        let mangled = mangle(self);
        self.depth -= 1;
        self.spend(mangled.as_ref()?.len() / 8)?;
        mangled.filter(|mangled| mangled.len() <= MAX_MANGLED_BYTES)
    }

    fn spend(&mut self, work: usize) -> Option<()> {
        self.known.work += work;
        (self.known.work <= MAX_WORK).then_some(())
    }

    /// The children of `die`, other than its variables, members and code.
    fn children(&mut self, die: &Die<'a>) -> Option<Vec<Die<'a>>> {
        const SKIPPED: [DwTag; 5] =
            [DW_TAG_variable, DW_TAG_member, DW_TAG_typedef, DW_TAG_inlined_subroutine, DW_TAG_lexical_block];
        self.spend(1)?;
        let mut entries = die.unit.reader(self.units).unit.entries_raw(Some(die.entry.offset)).ok()?;
        let (mut entry, mut children, mut work) = (Entry::null(), Vec::new(), 0);
        // Of a named class's many methods, none is needed.
        let skips_methods = die.has(DW_AT_name);
        let mut is_wanted = |entry: &Entry, form: &gimli::Abbreviation| {
            work += 1;
            let is_skipped =
                SKIPPED.contains(&form.tag()) || (skips_methods && form.tag() == DW_TAG_subprogram);
            entry.depth == 1 && !is_skipped
        };
        read_next(&mut entries, -1, &mut entry, |_, _| true)?;
        while children.len() <= MAX_CHILDREN
            && read_next(&mut entries, 0, &mut entry, &mut is_wanted).is_some()
        {
            children.push(Die { unit: die.unit.clone(), entry: entry.clone() });
        }
        self.spend(work).and((children.len() <= MAX_CHILDREN).then_some(children))
    }
}

/// The identifier of an anonymous namespace.
const ANONYMOUS: &str = "_GLOBAL__N_1";
/// The classes of `std` that have a short mangled form, and what the demangler calls them.
const STREAMS: [(&str, &str); 3] = [
    ("basic_istream<char, std::char_traits<char> >", "istream"),
    ("basic_ostream<char, std::char_traits<char> >", "ostream"),
    ("basic_iostream<char, std::char_traits<char> >", "iostream"),
];

fn identifier(text: &str) -> String {
    format!("{}{text}", text.len())
}

fn parameter_list(types: &[String]) -> String {
    if types.is_empty() { "v".to_owned() } else { types.concat() }
}

/// Whether `name` is that of a conversion operator, such as `operator long`.
fn is_conversion(name: &str) -> bool {
    let word = name.strip_prefix("operator ").and_then(|rest| rest.split([' ', '<', '[']).next());
    word.is_some_and(|word| !["", "new", "delete", "co_await"].contains(&word))
}

/// The `&` or `&&` after a method's parameters.
fn reference_qualifier(function: &Die) -> &'static str {
    match (function.has(DW_AT_reference), function.has(DW_AT_rvalue_reference)) {
        (true, _) => "R",
        (_, true) => "O",
        _ => "",
    }
}
