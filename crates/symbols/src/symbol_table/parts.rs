//! The parts that a compiler or an optimiser splits off a function, such as `foo.cold`.

use super::SymbolTable;
use rustc_hash::{FxHashMap, FxHashSet};
use whycpu_address::LinkAddress;

/// What a part is to its function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Split {
    /// Some of the function's blocks, which it reaches by jumps.
    Fragment,
    /// A fragment, if the function exists. In a language that writes scopes with dots, it may be a name of its own.
    FragmentIfParent,
    /// The function's body, split off as a function of its own so that the first lines can be inlined.
    Outlined,
}

/// The name of the function that `name` is a part of, and what kind of part that is.
pub(crate) fn split(name: &[u8]) -> Option<(&[u8], Split)> {
    // Few names have a dot, and this is the quickest way to tell.
    if !name.contains(&b'.') {
        return None;
    }
    let is_number = |word: &[u8]| !word.is_empty() && word.iter().all(u8::is_ascii_digit);
    let mut words = name.split(|&byte| byte == b'.').peekable();
    let mut end = words.next()?.len();
    let mut found = None;
    while let Some(word) = words.next() {
        let is_numbered = words.peek().is_some_and(|next| is_number(next));
        let split = match word {
            // GCC, LLVM and BOLT; and LLVM's basic-block sections, which Propeller uses.
            b"cold" => Some(Split::Fragment),
            b"__part" if is_numbered => Some(Split::Fragment),
            // BOLT's three-way split and the code that it leaves in place; LLVM's landing pads.
            b"warm" | b"eh" => Some(Split::FragmentIfParent),
            b"org" if is_numbered => Some(Split::FragmentIfParent),
            b"part" if is_numbered => Some(Split::Outlined),
            // These may follow a part's suffix.
            b"constprop" | b"isra" | b"llvm" | b"lto_priv" => None,
            _ if is_number(word) => None,
            _ => {
                found = None;
                None
            }
        };
        if let Some(split) = split {
            found = Some((found.map_or(end, |(first, _)| first), split));
        }
        end += 1 + word.len();
    }
    found.filter(|&(end, _)| end > 0).map(|(end, split)| (&name[..end], split))
}

/// Whether `name` is that of some blocks of another function.
pub(crate) fn is_fragment_name(name: &[u8]) -> bool {
    matches!(split(name), Some((_, Split::Fragment)))
}

/// From the start of each part to that of its function.
pub(super) fn parents(table: &SymbolTable) -> FxHashMap<LinkAddress, LinkAddress> {
    let symbols = table.symbols().iter();
    let parts: Vec<_> = symbols.clone().filter_map(|part| Some((part, split(table.name(part))?))).collect();
    let wanted: FxHashSet<&[u8]> = parts.iter().map(|&(_, (name, _))| name).collect();
    // By name and source file; and by name alone, unless several functions have it.
    let (mut in_file, mut only) = (FxHashMap::default(), FxHashMap::default());
    for symbol in symbols {
        let name = table.name(symbol).split(|&byte| byte == b'@').next().unwrap_or_default();
        if wanted.contains(name) {
            in_file.entry((name, symbol.local_to)).or_insert(symbol.start);
            only.entry(name).and_modify(|start| *start = None).or_insert(Some(symbol.start));
        }
    }
    // Where no more than the body is left, that is the function.
    for (part, (name, _)) in parts.iter().filter(|(_, (_, split))| *split == Split::Outlined) {
        if !only.contains_key(name) {
            in_file.entry((name, part.local_to)).or_insert(part.start);
        }
    }
    let pairs = parts.into_iter().filter_map(|(part, (name, _))| {
        let nearest = in_file.get(&(name, part.local_to)).or_else(|| in_file.get(&(name, None)));
        Some((part.start, nearest.copied().or_else(|| *only.get(name)?)?))
    });
    pairs.filter(|(part, function)| part != function).collect()
}

#[cfg(test)]
mod tests {
    use super::{Split::*, split};

    #[test]
    fn each_tool_s_suffixes_lead_to_the_function() {
        for (name, expected) in [
            ("f.cold", Some(("f", Fragment))),
            ("f.cold.12", Some(("f", Fragment))),
            ("f.isra.0.cold", Some(("f.isra.0", Fragment))),
            ("f.__uniq.42.cold.0", Some(("f.__uniq.42", Fragment))),
            ("f.cold.1.llvm.99", Some(("f", Fragment))),
            ("f.__part.3", Some(("f", Fragment))),
            ("f.warm", Some(("f", FragmentIfParent))),
            ("f.eh", Some(("f", FragmentIfParent))),
            ("f.part.0.constprop.0", Some(("f", Outlined))),
            ("f.part.0.cold", Some(("f", Fragment))),
            ("f.isra.0", None),
            ("cache.cold.start", None),
            ("engine.part", None),
            (".cold", None),
        ] {
            assert_eq!(
                split(name.as_bytes()),
                expected.map(|(name, split)| (name.as_bytes(), split)),
                "{name}"
            );
        }
    }
}
