//! The names of an image's functions.

use super::Image;
use crate::demangle::demangle;
use crate::symbol_table::parts::{self, Split};
use crate::symbol_table::{Kind, SymbolTable};
use std::ops::Range;
use whycpu_address::LinkAddress;

impl Image {
    /// The name of the function that holds `address`, or `module+0xSTART` where none is known.
    pub fn name(&self, address: LinkAddress) -> String {
        self.known_name(address).unwrap_or_else(|| {
            let start = self.function_at(address).map_or(address, |function| function.start);
            format!("{}+{start:#x}", self.module_name())
        })
    }

    /// The name of the function that holds `address`, if a table gives one.
    pub fn known_name(&self, address: LinkAddress) -> Option<String> {
        if let Some(function) = self.go().and_then(|go| go.function_at(address))
            && self.full_symbols().is_none()
        {
            return Some(String::from_utf8_lossy(function.name()?).into_owned());
        }
        if self.is_plt(address) {
            return Some(format!("{}@plt", demangle(&String::from_utf8_lossy(self.plt_import(address)?))));
        }
        let Some((table, symbol)) =
            self.symbol_tables().find_map(|table| Some((table, table.best_at(address)?)))
        else {
            return self.traceback_name(address);
        };
        let raw = match parts::split(table.name(symbol)) {
            // All that is left of a function whose first lines were inlined everywhere.
            Some((whole, Split::Outlined)) if !self.is_go() && table.parent(symbol.start).is_none() => whole,
            _ => table.name(symbol),
        };
        let name = demangle(&String::from_utf8_lossy(raw));
        let name = self.cython_name(&name).unwrap_or(name);
        Some(if symbol.kind == Kind::Resolver { format!("{name} [resolver]") } else { name })
    }

    /// The address of the function or variable whose raw name is `name`.
    pub fn symbol(&self, name: &str) -> Option<LinkAddress> {
        self.exported_symbol(name).or_else(|| self.symbol_tables().find_map(|table| table.address_of(name)))
    }

    /// The address of the exported function or variable whose raw name is `name`. This looks for no debug file.
    pub fn exported_symbol(&self, name: &str) -> Option<LinkAddress> {
        self.exported_symbols()?.address_of(name)
    }

    /// The exported functions and variables whose raw names begin with `prefix`, found in one pass.
    pub fn symbols_starting_with(&self, prefix: &str) -> Vec<(&str, LinkAddress)> {
        self.exported_symbols().map(|table| table.starting_with(prefix)).unwrap_or_default()
    }

    /// The bounds of the function that holds `address`, by the best table there is.
    pub(crate) fn named_bounds(&self, address: LinkAddress) -> Option<Range<LinkAddress>> {
        self.symbol_tables().find_map(|table| table.bounds(address)).or_else(|| self.function_at(address))
    }

    /// The bounds of the function that the part at `start`, such as `foo.cold`, was split from.
    pub(crate) fn split_from(&self, start: LinkAddress) -> Option<Range<LinkAddress>> {
        let table = self.symbol_tables().find(|table| self.split_at(table, start).is_some())?;
        self.named_bounds(table.parent(start)?)
    }

    /// The start of the function whose body lies at `start`, as `foo.part.0` is the body of `foo`.
    ///
    /// This looks for no debug file.
    pub fn outlined_from(&self, start: LinkAddress) -> Option<LinkAddress> {
        let table =
            self.full_symbols().filter(|table| self.split_at(table, start) == Some(Split::Outlined))?;
        table.parent(start).filter(|&whole| table.parent(whole).is_none())
    }

    /// Whether any table says that the code at `start` was split from another function.
    pub fn is_part(&self, start: LinkAddress) -> bool {
        self.split_from(start).is_some()
    }

    /// Whether the symbol of `table` that holds `address` is a piece of a function, which control passes to and
    /// from without a call. `None` if there is no such symbol.
    pub(crate) fn is_fragment(&self, table: &SymbolTable, address: LinkAddress) -> Option<bool> {
        table.aliases_at(address)?;
        Some(match self.split_at(table, address) {
            Some(Split::Fragment) => true,
            Some(Split::FragmentIfParent) => table.parent(address).is_some(),
            Some(Split::Outlined) | None => false,
        })
    }

    fn split_at(&self, table: &SymbolTable, address: LinkAddress) -> Option<Split> {
        let mut splits =
            table.aliases_at(address)?.iter().map(|alias| Some(parts::split(table.name(alias))?.1));
        let split = splits.next()?.filter(|_| splits.all(|other| other.is_some()))?;
        // In Go, `main.cold` is the function `cold` of the package `main`.
        self.go().and_then(|go| go.function_at(address)).is_none().then_some(split)
    }
}
