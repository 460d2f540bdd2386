//! The names of the running kernel's functions.

use std::io::{BufRead, BufReader};
use std::ops::Range;
use whycpu_address::RunAddress;

/// Past the last symbol of a module lies unnamed code, and no kernel function is this long.
const MAX_FUNCTION_BYTES: u64 = 64 << 10;

/// The functions in `/proc/kallsyms`.
#[derive(Debug, Default)]
pub struct KernelNames {
    /// Each symbol's address and its name in `names`, sorted. Data has an empty name, and only ends code.
    symbols: Vec<(RunAddress, Range<u32>)>,
    names: String,
}

impl KernelNames {
    /// `None` where the kernel hides its addresses. The kernel takes tens of milliseconds to list them.
    pub fn read() -> Option<Self> {
        Self::parse(BufReader::with_capacity(64 << 10, std::fs::File::open("/proc/kallsyms").ok()?))
    }

    /// Reads a copy of `/proc/kallsyms`.
    pub fn parse(mut list: impl BufRead) -> Option<Self> {
        let mut table = Self::default();
        let mut line = String::new();
        while list.read_line(&mut line).ok()? > 0 {
            let mut fields = line.split_ascii_whitespace();
            if let (Some(address), Some(kind), Some(name)) = (fields.next(), fields.next(), fields.next()) {
                match (u64::from_str_radix(address, 16), matches!(kind, "t" | "T" | "w" | "W")) {
                    (Ok(0), true) => return None,
                    (Ok(address), is_code) if !name.starts_with("__pfx_") => {
                        let start = table.names.len() as u32;
                        table.names.push_str(if is_code { name } else { "" });
                        table.symbols.push((RunAddress(address), start..table.names.len() as u32));
                    }
                    _ => {}
                }
            }
            line.clear();
        }
        table.symbols.sort_by_key(|symbol| symbol.0);
        Some(table)
    }

    /// The address of the function or the mark in the code that is called `name`.
    pub fn address_of(&self, name: &str) -> Option<RunAddress> {
        let is_it =
            |range: &Range<u32>| self.names.get(range.start as usize..range.end as usize) == Some(name);
        self.symbols.iter().find(|(_, range)| is_it(range)).map(|symbol| symbol.0)
    }

    /// The names for another boot of the same kernel, in which it lay `distance` higher. Modules do not move along
    /// with the kernel, so they lose their names.
    pub fn moved_by(mut self, distance: u64) -> Option<Self> {
        let core = self.address_of("_stext")?..=self.address_of("_etext")?;
        self.symbols.retain(|symbol| core.contains(&symbol.0));
        self.symbols.iter_mut().for_each(|symbol| symbol.0 += distance);
        self.symbols.is_sorted_by_key(|symbol| symbol.0).then_some(self)
    }

    /// The bounds and name of the function that holds `address`.
    pub fn at(&self, address: RunAddress) -> Option<(Range<RunAddress>, &str)> {
        let (before, after) =
            self.symbols.split_at(self.symbols.partition_point(|symbol| symbol.0 <= address));
        let start = before.last()?.0;
        let end = after
            .first()
            .map_or(RunAddress::MAX, |next| next.0)
            .min(start.saturating_add(MAX_FUNCTION_BYTES));
        let aliases = before.iter().rev().take_while(|symbol| symbol.0 == start);
        let name = aliases
            .filter_map(|(_, name)| self.names.get(name.start as usize..name.end as usize))
            .filter(|name| !name.is_empty())
            .min_by_key(|name| name.bytes().take_while(|&byte| byte == b'_').count())?;
        (address < end && name != "_etext").then_some((start..end, name))
    }
}

#[cfg(test)]
mod tests {
    use super::{KernelNames, RunAddress};

    #[test]
    fn a_function_ends_at_the_next_symbol() {
        let list = "1000 T _stext\n1000 T first\n1040 t second\t[module]\n1080 D data\n";
        let names = KernelNames::parse(list.as_bytes()).unwrap();
        assert_eq!(names.at(RunAddress(0x103f)), Some((RunAddress(0x1000)..RunAddress(0x1040), "first")));
        assert_eq!(names.at(RunAddress(0x1040)), Some((RunAddress(0x1040)..RunAddress(0x1080), "second")));
        assert_eq!((names.at(RunAddress(0xfff)), names.at(RunAddress(0x1080))), (None, None));
    }

    #[test]
    fn hidden_addresses_give_no_names() {
        assert!(KernelNames::parse("0000000000000000 T first\n".as_bytes()).is_none());
    }
}
