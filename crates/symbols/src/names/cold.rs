//! The parts that a compiler splits off a function, such as `foo.cold`.

use super::SymbolTable;
use rustc_hash::{FxHashMap, FxHashSet};

/// `foo` for `foo.cold` and `foo.cold.1`.
pub(crate) fn cold_part_of(name: &[u8]) -> Option<&[u8]> {
    let digits = name.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    name[..name.len() - digits].strip_suffix(if digits == 0 { b".cold".as_slice() } else { b".cold." })
}

/// From the start of each part to that of its function.
pub(super) fn parents(table: &SymbolTable) -> FxHashMap<u64, u64> {
    let symbols = table.symbols().iter();
    let parts: Vec<_> =
        symbols.clone().filter_map(|part| Some((part, cold_part_of(table.name(part))?))).collect();
    let wanted: FxHashSet<&[u8]> = parts.iter().map(|&(_, name)| name).collect();
    // By name and source file; and by name alone, unless several functions have it.
    let (mut in_file, mut only) = (FxHashMap::default(), FxHashMap::default());
    for symbol in symbols {
        let name = table.name(symbol).split(|&byte| byte == b'@').next().unwrap_or_default();
        if wanted.contains(name) {
            in_file.entry((name, symbol.local_to)).or_insert(symbol.start);
            only.entry(name).and_modify(|start| *start = None).or_insert(Some(symbol.start));
        }
    }
    let pairs = parts.into_iter().filter_map(|(part, name)| {
        let nearest = in_file.get(&(name, part.local_to)).or_else(|| in_file.get(&(name, None)));
        Some((part.start, nearest.copied().or(*only.get(name)?)?))
    });
    pairs.collect()
}
