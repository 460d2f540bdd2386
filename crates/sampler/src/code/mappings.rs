//! The executable mappings of one process.

use super::images::{Backing, ImageCache};
use std::cell::OnceCell;
use std::rc::Rc;
use std::sync::Arc;
use whycpu_address::{LoadBias, RunAddress};
use whycpu_linux::process::{Identity, Mapping, Process};
use whycpu_symbols::{Image, remapped};

/// An executable mapping. Its file is opened when it is first needed, and a fork shares the result.
struct CodeMapping {
    mapping: Mapping,
    /// The files whose code it may be a copy of, as when a program moves its code to huge pages.
    origins: Vec<Mapping>,
    backing: OnceCell<Backing>,
}

impl CodeMapping {
    fn new(mapping: Mapping, origins: Vec<Mapping>) -> Rc<Self> {
        Rc::new(Self { mapping, origins, backing: OnceCell::new() })
    }
}

/// The executable mappings of one process.
#[derive(Clone, Default)]
pub struct Mappings {
    /// The process, unless it was gone before whycpu heard of it.
    owner: Option<Identity>,
    /// Sorted, and no two overlap.
    list: Vec<Rc<CodeMapping>>,
    /// Whether `list` is known to be up to date.
    is_current: bool,
    /// An address in the executable.
    in_executable: Option<RunAddress>,
}

impl Mappings {
    /// Those of a process that are yet to be read from /proc.
    pub fn unread(owner: Option<Identity>) -> Self {
        Self { owner, ..Self::default() }
    }

    /// None, as just after an `exec` whose mappings perf will announce one by one.
    pub fn empty(owner: Option<Identity>) -> Self {
        Self { is_current: true, ..Self::unread(owner) }
    }

    /// Those that `child` inherits.
    pub fn fork(&self, child: Option<Identity>) -> Self {
        Self { owner: child, ..self.clone() }
    }

    /// The process, unless it has gone.
    pub fn open_owner(&self) -> Option<Process> {
        self.owner?.open()
    }

    /// Notes that mappings may have changed unannounced.
    pub fn invalidate(&mut self) {
        self.is_current = false;
    }

    pub fn is_current(&self) -> bool {
        self.is_current
    }

    /// Reads them from /proc. Those that are unchanged keep their open files.
    pub fn read(&mut self, process: &Process) {
        let Some(maps) = process.maps().ok().filter(|maps| !maps.is_empty()) else { return };
        let earlier = std::mem::take(&mut self.list);
        for mapping in maps.iter().filter(|mapping| mapping.executable) {
            let same = earlier.binary_search_by_key(&mapping.start, |old| old.mapping.start).ok();
            let same = same.map(|index| &earlier[index]).filter(|old| old.mapping == *mapping);
            let new = || CodeMapping::new(mapping.clone(), remapped::neighbours(&maps, mapping));
            self.list.push(same.map_or_else(new, Rc::clone));
        }
        self.in_executable = process.entry_point().map(RunAddress);
        self.is_current = true;
    }

    /// Adds a mapping in place of whatever lay there.
    pub fn insert(&mut self, mapping: Mapping) {
        if self.in_executable.is_none() && mapping.has_file() {
            self.in_executable = Some(RunAddress(mapping.start));
        }
        let first = self.list.partition_point(|old| old.mapping.end <= mapping.start);
        let overlapped = first..self.list.partition_point(|old| old.mapping.start < mapping.end).max(first);
        let old = &self.list[overlapped.clone()];
        let remnant = |old: &Rc<CodeMapping>, start: u64, end: u64| {
            let offset = old.mapping.offset.wrapping_add(start.wrapping_sub(old.mapping.start));
            let mapping = Mapping { start, end, offset, ..old.mapping.clone() };
            (start < end).then(|| {
                Rc::new(CodeMapping { mapping, origins: old.origins.clone(), backing: old.backing.clone() })
            })
        };
        let before = old.first().and_then(|old| remnant(old, old.mapping.start, mapping.start));
        let after = old.last().and_then(|old| remnant(old, mapping.end, old.mapping.end));
        let origins = match old.first().filter(|_| remapped::may_be_copy(&mapping)) {
            Some(old) if old.mapping.has_file() && old.origins.is_empty() => vec![old.mapping.clone()],
            old => old.map(|old| old.origins.clone()).unwrap_or_default(),
        };
        let new = CodeMapping::new(mapping, origins);
        self.list.splice(overlapped, before.into_iter().chain([new]).chain(after));
    }

    fn find(&self, RunAddress(address): RunAddress) -> Option<&CodeMapping> {
        let found = self.list.get(self.list.partition_point(|code| code.mapping.end <= address))?;
        found.mapping.contains(address).then_some(found)
    }

    /// The mapping that holds `address`.
    pub fn at(&self, address: RunAddress) -> Option<&Mapping> {
        self.find(address).map(|code| &code.mapping)
    }

    /// What lies behind `address`. Its file is opened if this is the first time.
    pub fn backing_at(&self, address: RunAddress, images: &ImageCache) -> Option<&Backing> {
        let CodeMapping { mapping, origins, backing } = self.find(address)?;
        Some(backing.get_or_init(|| images.open(self.open_owner().as_ref(), mapping, origins)))
    }

    /// The ELF file that holds `address`.
    pub fn image_at(&self, address: RunAddress, images: &ImageCache) -> Option<(&Arc<Image>, LoadBias)> {
        self.backing_at(address, images)?.image()
    }

    /// The process's executable.
    pub fn executable(&self, images: &ImageCache) -> Option<(&Arc<Image>, LoadBias)> {
        self.image_at(self.in_executable?, images)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Mapping> {
        self.list.iter().map(|code| &code.mapping)
    }

    /// Opens every mapped file, while the process is still there to give access to them.
    pub fn open_all(&self, process: &Process, images: &ImageCache) {
        for code in &self.list {
            code.backing.get_or_init(|| images.open(Some(process), &code.mapping, &code.origins));
        }
    }

    /// The ELF files that have been opened so far.
    pub fn open_images(&self) -> impl Iterator<Item = (&Arc<Image>, LoadBias)> {
        self.list.iter().filter_map(|code| code.backing.get()?.image())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_mapping_splits_the_one_below_it() {
        let mut mappings = Mappings::empty(None);
        mappings.insert(Mapping {
            start: 0x1000,
            end: 0x5000,
            offset: 0x100,
            inode: 1,
            ..Mapping::default()
        });
        mappings.insert(Mapping { start: 0x2000, end: 0x3000, inode: 2, ..Mapping::default() });
        let at = |address| mappings.at(RunAddress(address)).map(|found| (found.inode, found.offset));
        assert_eq!(
            [0xfff, 0x1fff, 0x2000, 0x3000, 0x5000].map(at),
            [None, Some((1, 0x100)), Some((2, 0)), Some((1, 0x2100)), None]
        );
    }
}
