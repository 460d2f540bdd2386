//! Finds functions by the name that a user typed.

use super::cold::cold_part_of;
use super::demangle::{demangle, without_version};
use super::table::Kind;
use crate::Image;
use std::ops::Range;

/// How closely a name matches, best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Match {
    Whole,
    /// The query leaves out the namespace, class or package.
    Unqualified,
}

impl Image {
    /// The functions called `name`, with the compiler's clones of them, sorted by address.
    ///
    /// The name may be raw or demangled, with or without parameters and template arguments, or
    /// `module+0xADDRESS`. If no function has that whole name, it may also lack its namespace.
    pub fn find(&self, name: &str) -> Vec<Range<u64>> {
        let name = name.trim();
        if let Some(digits) = name.strip_prefix(self.module_name()).and_then(|rest| rest.strip_prefix("+0x"))
        {
            let address = u64::from_str_radix(digits, 16).ok();
            return address.and_then(|address| self.named_bounds(address)).into_iter().collect();
        }
        let query = Query::new(name);
        let mut found = Vec::new();
        let mut has_resolver = false;
        for table in self.symbol_tables() {
            for symbol in table.symbols() {
                match query.compare(table.name(symbol)) {
                    Some(_) if symbol.kind == Kind::Resolver => has_resolver = true,
                    Some(closeness) => found.push((closeness, symbol.start..symbol.end)),
                    None => {}
                }
            }
        }
        if has_resolver {
            found.extend(self.implementations(name).map(|range| (Match::Whole, range)));
        }
        if let (Some(go), None) = (self.go(), self.full_symbols()) {
            found.extend(go.functions().filter_map(|f| Some((query.compare(f.name()?)?, f.addresses))));
        }
        let best = found.iter().map(|found| found.0).min();
        let mut ranges: Vec<_> =
            found.into_iter().filter(|found| Some(found.0) == best).map(|found| found.1).collect();
        ranges.sort_unstable_by_key(|range| range.start);
        ranges.dedup_by_key(|range| range.start);
        ranges
    }

    /// glibc picks `strlen` at load time among `__strlen_sse2`, `__strlen_avx2` and so on.
    fn implementations(&self, name: &str) -> impl Iterator<Item = Range<u64>> {
        let prefix = format!("__{name}_");
        let symbols = self.symbol_tables().flat_map(|table| table.symbols().iter().map(move |s| (table, s)));
        symbols.filter_map(move |(table, symbol)| {
            let variant = table.name(symbol).strip_prefix(prefix.as_bytes())?;
            let is_other =
                [b"chk".as_slice(), b"l_", b"ifunc"].iter().any(|other| variant.starts_with(other));
            (symbol.kind == Kind::Function && !is_other).then_some(symbol.start..symbol.end)
        })
    }
}

struct Query<'a> {
    /// Without blanks, which people type as they please.
    name: String,
    /// A word that any matching raw name holds, which spares demangling the rest.
    word: &'a str,
}

impl<'a> Query<'a> {
    fn new(name: &'a str) -> Self {
        let path = name.split(['(', '<']).next().unwrap_or(name);
        let word = path.rsplit(|c: char| !c.is_ascii_alphanumeric() && c != '_').next().unwrap_or("");
        // Mangling abbreviates operators and the best-known types of `std`.
        let is_abbreviated = name.contains("operator") || word.starts_with("basic_") || word == "allocator";
        Self { name: name.replace(' ', ""), word: if is_abbreviated { "" } else { word } }
    }

    fn compare(&self, raw: &[u8]) -> Option<Match> {
        let text = str::from_utf8(raw).ok().filter(|text| text.contains(self.word))?;
        if without_version(text) == self.name {
            return Some(Match::Whole);
        }
        if cold_part_of(raw).is_some() {
            return None;
        }
        let shown = demangle(text).replace(' ', "");
        let original = demangle(without_clone_suffix(text)).replace(' ', "");
        let bare = without_last_group(original.trim_end_matches(['&']).trim_end_matches("const"), '(', ')');
        let spellings = [&shown, &original, bare, without_last_group(bare, '<', '>')];
        let closeness = |spelling: &str| match spelling.strip_suffix(&self.name)? {
            "" => Some(Match::Whole),
            scope => (scope.ends_with("::") || scope.ends_with(['.', '/'])).then_some(Match::Unqualified),
        };
        spellings.into_iter().filter_map(closeness).min()
    }
}

fn without_clone_suffix(raw: &str) -> &str {
    let suffixes = [".isra.", ".constprop.", ".part.", ".lto_priv.", ".llvm.", ".specialized.", ".__uniq."];
    &raw[..suffixes.iter().filter_map(|suffix| raw.find(suffix)).min().unwrap_or(raw.len())]
}

/// Drops the bracketed group that ends `name`, if one does.
fn without_last_group(name: &str, open: char, close: char) -> &str {
    let mut depth = 0;
    let opening = name.char_indices().rev().find(|&(_, c)| {
        depth += i32::from(c == close) - i32::from(c == open);
        depth <= 0
    });
    opening.filter(|_| name.ends_with(close)).map_or(name, |(index, _)| &name[..index])
}

#[cfg(test)]
mod tests {
    use super::{Match::*, Query};

    #[test]
    fn a_function_is_found_by_each_of_its_spellings() {
        for (query, raw, expected) in [
            ("work", "work", Some(Whole)),
            ("work", "work.constprop.0.isra.0", Some(Whole)),
            ("work", "work.cold", None),
            ("work", "network", None),
            ("work", "work_more", None),
            ("work", "main.work", Some(Unqualified)),
            ("main.(*T).run", "main.(*T).run", Some(Whole)),
            ("_ZN2ns3addEii", "_ZN2ns3addEii", Some(Whole)),
            ("ns::add(int,int)", "_ZN2ns3addEii", Some(Whole)),
            ("ns::add(long)", "_ZN2ns3addEii", None),
            ("ns::add", "_ZN2ns3addEii.part.0", Some(Whole)),
            ("add", "_ZN2ns3addEii", Some(Unqualified)),
            ("A::size", "_ZNK1A4sizeEv", Some(Whole)),
            ("max", "_Z3maxIiET_S0_S0_", Some(Whole)),
            ("operator new", "_Znwm", Some(Whole)),
            ("fmt::write", "_ZN4core3fmt5write17h0123456789abcdefE", Some(Unqualified)),
        ] {
            assert_eq!(Query::new(query).compare(raw.as_bytes()), expected, "{query} in {raw}");
        }
    }
}
