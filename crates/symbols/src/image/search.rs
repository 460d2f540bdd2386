//! Finds functions by the name that a user typed.

use super::Image;
use crate::demangle::{demangle, without_version};
use crate::symbol_table::Kind;
use crate::symbol_table::parts::is_fragment_name;
use std::ops::Range;
use whycpu_address::LinkAddress;
use whycpu_profile::{Fit, Pattern};

impl Image {
    /// The functions that the [`Pattern`] or raw name `wanted` means, by any of their aliases, sorted by address.
    pub fn find(&self, wanted: &str) -> Vec<Range<LinkAddress>> {
        let (pattern, module) = (Pattern::new(wanted), self.module_name());
        if let Some(address) = pattern.address_in(module) {
            return self.named_bounds(LinkAddress(address)).into_iter().collect();
        }
        self.await_debug_file();
        let mut found = Vec::new();
        for table in self.symbol_tables() {
            let symbols = table.symbols().iter().filter(|symbol| symbol.kind != Kind::Resolver);
            let fit = |raw| fit(&pattern, raw, module).or_else(|| self.fit_cython(&pattern, raw));
            found.extend(symbols.filter_map(|it| Some((fit(table.name(it))?, it.start..it.end))));
        }
        if let (Some(go), None) = (self.go(), self.full_symbols()) {
            found.extend(
                go.functions().filter_map(|it| Some((fit(&pattern, it.name()?, module)?, it.addresses))),
            );
        }
        let best = found.iter().map(|found| found.0).min();
        let mut ranges: Vec<_> =
            found.into_iter().filter(|found| Some(found.0) == best).map(|found| found.1).collect();
        ranges.sort_unstable_by_key(|range| range.start);
        ranges.dedup_by_key(|range| range.start);
        ranges
    }

    fn fit_cython(&self, pattern: &Pattern, raw: &[u8]) -> Option<Fit> {
        let is_whole = raw.starts_with(b"__pyx_") && !is_fragment_name(raw);
        let name = is_whole.then(|| self.cython_name(str::from_utf8(raw).ok()?))??;
        pattern.fit(&name, self.module_name())
    }
}

fn fit(pattern: &Pattern, raw: &[u8], module: &str) -> Option<Fit> {
    let text = str::from_utf8(raw).ok().filter(|text| pattern.may_fit(text))?;
    if without_version(text) == pattern.as_str() {
        return Some(Fit::Whole);
    }
    (!is_fragment_name(raw)).then(|| pattern.fit(&demangle(text), module))?
}

#[cfg(test)]
mod tests {
    use super::{Fit::*, Pattern, fit};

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
            ("render", "_Z6renderB5cxx11i", Some(Whole)),
            ("rend*", "_Z6renderB5cxx11i.cold", None),
            ("std::ostream::flush", "_ZNSo5flushEv", Some(Whole)),
            ("std::o*", "_ZNSo5flushEv", Some(Wildcard)),
            ("operator new", "_Znwm", Some(Whole)),
            ("fmt::write", "_ZN4core3fmt5write17h0123456789abcdefE", Some(Unqualified)),
        ] {
            assert_eq!(fit(&Pattern::new(query), raw.as_bytes(), "app"), expected, "{query} in {raw}");
        }
    }
}
