//! The code that one process has mapped.

use super::images::{Backing, Images};
use super::python::Interpreter;
use super::stitch::Seams;
use crate::tasks::Member;
use std::cell::{OnceCell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use whycpu_linux::process::{Identity, Mapping, Process};
use whycpu_symbols::{Image, JitNames};

/// An executable mapping. Its file is opened when it is first needed, and a fork shares the result.
pub struct Region {
    pub mapping: Mapping,
    backing: OnceCell<Backing>,
}

impl Region {
    pub fn backing(&self, identity: Option<Identity>, images: &RefCell<Images>) -> &Backing {
        self.backing.get_or_init(|| {
            images.borrow_mut().open(identity.and_then(Identity::open).as_ref(), &self.mapping)
        })
    }
}

/// The default is a space whose mappings are yet to be read.
#[derive(Default)]
pub struct Space {
    /// Sorted, and no two overlap.
    regions: Vec<Rc<Region>>,
    /// Whether `regions` are known to be up to date.
    is_current: bool,
    /// An address in the executable.
    program: Option<u64>,
    jit: Option<JitNames>,
    /// The batch of samples for which the names of generated code were last read.
    jit_batch: u64,
    pub(super) seams: Seams,
    pub(super) interpreter: Interpreter,
    /// Whether naming its samples reads its memory, which changes if they wait.
    pub wants_haste: bool,
}

impl Space {
    /// The space just after an `exec`, whose mappings will each be announced.
    pub fn empty() -> Self {
        Self { is_current: true, ..Self::default() }
    }

    pub fn fork(&self) -> Self {
        Self {
            regions: self.regions.clone(),
            is_current: self.is_current,
            program: self.program,
            ..Self::default()
        }
    }

    /// Notes that mappings may have changed unannounced.
    pub fn doubt(&mut self) {
        self.is_current = false;
    }

    /// Adds a mapping in place of whatever lay there.
    pub fn map(&mut self, mapping: Mapping) {
        if self.program.is_none() && mapping.has_file() {
            self.program = Some(mapping.start);
        }
        let first = self.regions.partition_point(|old| old.mapping.end <= mapping.start);
        let overlapped =
            first..self.regions.partition_point(|old| old.mapping.start < mapping.end).max(first);
        let old = &self.regions[overlapped.clone()];
        let remnant = |old: &Rc<Region>, start: u64, end: u64| {
            let offset = old.mapping.offset.wrapping_add(start.wrapping_sub(old.mapping.start));
            let mapping = Mapping { start, end, offset, ..old.mapping.clone() };
            (start < end).then(|| Rc::new(Region { mapping, backing: old.backing.clone() }))
        };
        let before = old.first().and_then(|old| remnant(old, old.mapping.start, mapping.start));
        let after = old.last().and_then(|old| remnant(old, mapping.end, old.mapping.end));
        self.announce_jitdump(&mapping);
        let region = Rc::new(Region { mapping, backing: OnceCell::new() });
        self.regions.splice(overlapped, before.into_iter().chain([region]).chain(after));
    }

    pub fn region(&self, address: u64) -> Option<&Region> {
        let region =
            self.regions.get(self.regions.partition_point(|region| region.mapping.end <= address))?;
        region.mapping.contains(address).then_some(region)
    }

    /// Opens every mapped file, while the process is there to lend them.
    pub fn open_all(&self, process: &Process, images: &mut RefCell<Images>) {
        for region in &self.regions {
            region.backing.get_or_init(|| images.get_mut().open(Some(process), &region.mapping));
        }
    }

    /// The images that have been opened, each with what to add to its addresses.
    pub fn images(&self) -> impl Iterator<Item = (&Arc<Image>, u64)> {
        self.regions.iter().filter_map(|region| match region.backing.get()? {
            Backing::Image(image, bias) => Some((image, *bias)),
            _ => None,
        })
    }

    /// The region that holds the executable's code.
    pub fn program(&self) -> Option<&Region> {
        self.region(self.program?)
    }

    pub fn jit(&self) -> Option<&JitNames> {
        self.jit.as_ref()
    }

    fn announce_jitdump(&mut self, mapping: &Mapping) {
        if let Some(jit) = self.jit.as_mut().filter(|_| JitNames::is_jitdump(&mapping.path)) {
            jit.add_jitdump(&mapping.path);
        }
    }
}

impl Member {
    /// Reads the mappings, unless they are known.
    pub fn load_space(&mut self, process: &Process) {
        let space = &mut self.space;
        if space.is_current {
            return;
        }
        let Some(maps) = process.maps().ok().filter(|maps| !maps.is_empty()) else { return };
        let earlier = std::mem::take(&mut space.regions);
        for mapping in maps.into_iter().filter(|mapping| mapping.executable) {
            space.announce_jitdump(&mapping);
            let same = earlier.binary_search_by_key(&mapping.start, |old| old.mapping.start).ok();
            let same = same.map(|index| &earlier[index]).filter(|old| old.mapping == mapping);
            space
                .regions
                .push(same.map_or_else(|| Rc::new(Region { mapping, backing: OnceCell::new() }), Rc::clone));
        }
        space.program = process.auxiliary_value(libc::AT_ENTRY).ok().flatten();
        space.is_current = true;
    }

    pub(super) fn ensure_space(&mut self) {
        if !self.space.is_current
            && let Some(process) = self.open()
        {
            self.load_space(&process);
        }
    }

    /// Reads what the runtime has published since, at most once for each `batch` of samples.
    pub(super) fn refresh_jit(&mut self, batch: u64) {
        if std::mem::replace(&mut self.space.jit_batch, batch) == batch {
            return;
        }
        if self.space.jit.is_none() {
            self.space.jit = self.open().and_then(|process| JitNames::of(&process));
            self.space.regions.clone().iter().for_each(|region| self.space.announce_jitdump(&region.mapping));
        }
        self.space.jit.iter_mut().for_each(JitNames::refresh);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_mapping_splits_the_one_below_it() {
        let mut space = Space::empty();
        space.map(Mapping { start: 0x1000, end: 0x5000, offset: 0x100, inode: 1, ..Mapping::default() });
        space.map(Mapping { start: 0x2000, end: 0x3000, inode: 2, ..Mapping::default() });
        let at = |address| space.region(address).map(|found| (found.mapping.inode, found.mapping.offset));
        assert_eq!(
            [0xfff, 0x1fff, 0x2000, 0x3000, 0x5000].map(at),
            [None, Some((1, 0x100)), Some((2, 0)), Some((1, 0x2100)), None]
        );
    }
}
