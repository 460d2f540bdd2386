//! Split DWARF: a skeleton unit keeps the lines, and its entries lie in a `.dwo` file or a `.dwp` package.

use super::names::Names;
use super::units::{CompileUnit, Key, Units};
use crate::debug_files::Origin;
use crate::elf::Elf;
use crate::elf::Reader;
use gimli::{Dwarf, DwarfPackage, LittleEndian, SectionId};
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::Arc;
use typed_arena::Arena;
use whycpu_os::file::path_from_bytes;

/// The split files that have been opened, and their inflated sections.
#[derive(Default)]
pub(super) struct SplitFiles {
    files: Arena<Elf>,
    sections: Arena<Vec<u8>>,
}

/// Where the split files of `debug` are sought, and kept.
pub(super) struct Search<'a, 'b> {
    pub origin: &'b Origin,
    pub debug: &'b Elf,
    pub files: &'a SplitFiles,
}

/// A split unit among those of its file with their names, or the name of the file that is missing.
type Found<'a> = Result<(Units<'a>, Arc<CompileUnit<'a>>, Names), PathBuf>;

#[derive(Default)]
pub(super) struct SplitUnits<'a> {
    packages: Option<Vec<DwarfPackage<Reader<'a>>>>,
    by_skeleton: FxHashMap<Key, Found<'a>>,
}

impl<'a> SplitUnits<'a> {
    /// What `skeleton` stands for, or `None` if it is a whole unit.
    pub fn of(
        &mut self,
        search: &Search<'a, '_>,
        units: &Units<'a>,
        skeleton: &CompileUnit<'a>,
    ) -> Option<&mut Found<'a>> {
        let reader = skeleton.reader(units);
        let id = reader.dwo_id?;
        let packages = self.packages.get_or_insert_with(|| {
            let open = |file| {
                let file = &*search.files.files.alloc(file);
                DwarfPackage::load::<_, gimli::Error>(
                    |id| Ok(search.files.section(file, id)),
                    Reader::default(),
                )
                .ok()
            };
            search.origin.packages(search.debug).filter_map(open).collect()
        });
        Some(self.by_skeleton.entry(skeleton.key).or_insert_with(|| {
            let mut packed = packages.iter().filter_map(|package| package.find_cu(id, reader.dwarf).ok()?);
            if let Some((units, unit)) = packed.find_map(|dwarf| units.split(dwarf, skeleton)) {
                return Ok((units, unit, Names::default()));
            }
            let path = |text: Option<Reader<'a>>| path_from_bytes(text.unwrap_or_default().slice());
            let name = path(reader.dwo_name().ok().flatten().and_then(|name| reader.attr_string(name).ok()));
            let folder = path(reader.comp_dir);
            let found = search.origin.split_files(search.debug, &folder, &name).find_map(|file| {
                let file = &*search.files.files.alloc(file);
                let mut dwarf = Dwarf::load::<_, ()>(|id| Ok(search.files.section(file, id))).ok()?;
                dwarf.make_dwo(reader.dwarf);
                units.split(dwarf, skeleton)
            });
            found.map(|(units, unit)| (units, unit, Names::default())).ok_or_else(|| folder.join(name))
        }))
    }
}

impl SplitFiles {
    fn section<'a>(&'a self, file: &'a Elf, id: SectionId) -> Reader<'a> {
        let name = id.dwo_name().map(str::as_bytes);
        // Each type unit may have a section of the same name, and the compilation unit's comes last.
        let section = file.layout.sections.iter().rfind(|section| Some(&*section.name) == name);
        let bytes = match section.map(|section| file.contents_of(section)).unwrap_or_default() {
            Cow::Borrowed(bytes) => bytes,
            Cow::Owned(bytes) => self.sections.alloc(bytes).as_slice(),
        };
        Reader::new(bytes, LittleEndian)
    }
}
