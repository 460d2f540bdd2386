//! The source lines of an image's code.

use super::Image;
use crate::debug_files::Origin;
use crate::demangle::demangle;
use crate::elf::Elf;
use crate::elf::go::GoFunction;
use crate::lines::signature::Signature;
use crate::lines::{FunctionLines, LineSource, LineStore};
use std::ops::Range;
use std::sync::{Arc, MutexGuard, PoisonError};
use whycpu_address::LinkAddress;
use whycpu_profile::original_name;

impl Image {
    /// The source file and line of `address`, inside the innermost inlined function.
    pub fn line(&self, address: LinkAddress) -> Option<(String, u32)> {
        let (bounds, lines) = self.lines_at(address)?;
        let place = lines.places[lines.place_at(address - bounds.start)? as usize];
        Some((lines.strings[place.file as usize].clone(), place.line))
    }

    /// The signature of the x86-64 function that starts at `entry`, if debug information has it.
    pub fn signature(&self, entry: LinkAddress) -> Option<Signature> {
        let name = self.name(entry);
        let is_clone = !self.is_go() && original_name(&name) != name;
        self.line_store().signature(self, entry, is_clone)
    }

    /// The bounds of the code around `address`, and its lines. `None` if the image has no lines at all.
    pub(crate) fn lines_at(&self, address: LinkAddress) -> Option<(Range<LinkAddress>, Arc<FunctionLines>)> {
        if !self.is_go() && self.dwarf_file().is_none() {
            return None;
        }
        let bounds = self.named_bounds(address).unwrap_or(address..address.saturating_add(1));
        let lines = self.line_store().lines(self, &bounds);
        Some((bounds, lines))
    }

    /// Keeps the lines that were read for the next run.
    pub(crate) fn save_lines(&self) {
        self.line_store().save();
    }

    /// A sentence that tells what the lines read so far lack, and why.
    pub(crate) fn missing_lines(&self) -> Option<String> {
        Some(format!(
            "Inlined functions of {} are not shown: part of its debug information is in {}, which is missing or of \
             another build.",
            self.module_name(),
            self.line_store().missing.as_ref()?.display()
        ))
    }

    fn line_store(&self) -> MutexGuard<'_, LineStore> {
        self.lines.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl LineSource for Image {
    fn go_function(&self, address: LinkAddress) -> Option<GoFunction<'_>> {
        self.go()?.function_at(address)
    }

    fn origin(&self) -> Option<&Origin> {
        self.origin.as_ref()
    }

    fn symbol_at(&self, address: LinkAddress) -> Option<String> {
        let (table, aliases) =
            self.symbol_tables().find_map(|table| Some((table, table.aliases_at(address)?)))?;
        let mut names = aliases
            .iter()
            .map(|alias| original_name(&demangle(&String::from_utf8_lossy(table.name(alias)))).to_owned());
        // A linker that folds identical functions leaves the names of them all.
        names.next().filter(|first| names.all(|other| other == *first))
    }

    fn dwarf_file(&self) -> Option<&Arc<Elf>> {
        let has_lines = |file: &&Arc<Elf>| file.section(".debug_line").is_some();
        Some(self.elf()).filter(has_lines).or_else(|| self.debug_file().filter(has_lines))
    }
}
