//! The names of an image's functions.

mod cold;
mod demangle;
mod labels;
mod plt;
mod search;
mod table;

pub use demangle::demangle;
pub(crate) use table::SymbolTable;

use crate::Image;
use cold::cold_part_of;
use std::ops::Range;
use table::Kind;

impl Image {
    /// The name of the function that holds `address`, or `module+0xSTART` where none is known.
    pub fn name(&self, address: u64) -> String {
        self.known_name(address).unwrap_or_else(|| {
            let start = self.function_at(address).map_or(address, |function| function.start);
            format!("{}+{start:#x}", self.module_name())
        })
    }

    /// The name of the function that holds `address`, if a table gives one.
    pub fn known_name(&self, address: u64) -> Option<String> {
        if let Some(function) = self.go().and_then(|go| go.function_at(address))
            && self.full_symbols().is_none()
        {
            return Some(String::from_utf8_lossy(function.name()?).into_owned());
        }
        if self.is_plt(address) {
            return Some(format!("{}@plt", demangle(&String::from_utf8_lossy(self.plt_import(address)?))));
        }
        let (table, symbol) =
            self.symbol_tables().find_map(|table| Some((table, table.best_at(address)?)))?;
        let name = demangle(&String::from_utf8_lossy(table.name(symbol)));
        Some(if symbol.kind == Kind::Resolver { format!("{name} [resolver]") } else { name })
    }

    /// The link-time address of the function or variable whose raw name is `name`.
    pub fn symbol(&self, name: &str) -> Option<u64> {
        self.exported_symbol(name).or_else(|| self.symbol_tables().find_map(|table| table.address_of(name)))
    }

    /// Like [`Self::symbol`], but quick to fail: it looks for no debug file.
    pub fn exported_symbol(&self, name: &str) -> Option<u64> {
        self.exported_symbols()?.address_of(name)
    }

    /// The bounds of the function that holds `address`, by the best table there is.
    pub(crate) fn named_bounds(&self, address: u64) -> Option<Range<u64>> {
        let symbol = self.symbol_tables().find_map(|table| table.aliases_at(address)?.first());
        symbol.map(|symbol| symbol.start..symbol.end).or_else(|| self.function_at(address))
    }

    /// The bounds of the function that the part at `start`, such as `foo.cold`, was split from.
    pub(crate) fn split_from(&self, start: u64) -> Option<Range<u64>> {
        let table = self.symbol_tables().find(|table| table.is_cold_part(start) == Some(true))?;
        self.named_bounds(table.parent(start)?)
    }
}

impl SymbolTable {
    /// Whether the symbol that holds `address` is a split-off part. `None` if there is no such symbol.
    pub fn is_cold_part(&self, address: u64) -> Option<bool> {
        Some(self.aliases_at(address)?.iter().all(|alias| cold_part_of(self.name(alias)).is_some()))
    }
}
