//! The code that one process has mapped.

use super::crossings::Crossings;
use super::generated::Generated;
use super::images::{Backing, Images};
use super::python::Interpreter;
use super::stitch::Seams;
use crate::tasks::Member;
use std::cell::{OnceCell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use whycpu_linux::process::{Identity, Mapping, Process};
use whycpu_symbols::{Image, JitNames, remapped};

/// An executable mapping. Its file is opened when it is first needed, and a fork shares the result.
pub struct Region {
    pub mapping: Mapping,
    /// The files whose code it may be a copy of.
    origins: Vec<Mapping>,
    backing: OnceCell<Backing>,
}

impl Region {
    fn new(mapping: Mapping, origins: Vec<Mapping>) -> Rc<Self> {
        Rc::new(Self { mapping, origins, backing: OnceCell::new() })
    }

    pub fn backing(&self, identity: Option<Identity>, images: &RefCell<Images>) -> &Backing {
        self.backing.get_or_init(|| {
            images.borrow_mut().open(identity.and_then(Identity::open).as_ref(), &self.mapping, &self.origins)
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
    /// The time of the `exec` that made it, if that is known.
    pub(super) began_ns: u64,
    pub generated: Option<Generated>,
    pub(super) seams: Seams,
    pub(super) crossings: Crossings,
    pub(super) interpreter: Interpreter,
    /// Whether naming its samples reads its memory, which changes if they wait.
    pub wants_haste: bool,
}

impl Space {
    /// The space just after an `exec`, whose mappings will each be announced.
    pub fn empty() -> Self {
        Self { is_current: true, ..Self::default() }
    }

    /// The same for an `exec` at `time_ns`.
    pub fn begun_at(time_ns: u64) -> Self {
        Self { began_ns: time_ns, ..Self::empty() }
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
            (start < end).then(|| {
                Rc::new(Region { mapping, origins: old.origins.clone(), backing: old.backing.clone() })
            })
        };
        let before = old.first().and_then(|old| remnant(old, old.mapping.start, mapping.start));
        let after = old.last().and_then(|old| remnant(old, mapping.end, old.mapping.end));
        let origins = match old.first().filter(|_| remapped::may_be_copy(&mapping)) {
            Some(old) if old.mapping.has_file() && old.origins.is_empty() => vec![old.mapping.clone()],
            old => old.map(|old| old.origins.clone()).unwrap_or_default(),
        };
        self.announce_jitdump(&mapping);
        let region = Region::new(mapping, origins);
        self.regions.splice(overlapped, before.into_iter().chain([region]).chain(after));
    }

    pub fn region(&self, address: u64) -> Option<&Region> {
        let region =
            self.regions.get(self.regions.partition_point(|region| region.mapping.end <= address))?;
        region.mapping.contains(address).then_some(region)
    }

    pub(super) fn regions(&self) -> &[Rc<Region>] {
        &self.regions
    }

    /// Opens every mapped file, while the process is there to lend them.
    pub fn open_all(&self, process: &Process, images: &mut RefCell<Images>) {
        for region in &self.regions {
            region
                .backing
                .get_or_init(|| images.get_mut().open(Some(process), &region.mapping, &region.origins));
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
        self.generated.as_ref().map(|generated| &generated.names)
    }

    fn announce_jitdump(&mut self, mapping: &Mapping) {
        if let Some(generated) = self.generated.as_mut().filter(|_| JitNames::is_jitdump(&mapping.path)) {
            generated.names.add_jitdump(&mapping.path);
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
        for mapping in maps.iter().filter(|mapping| mapping.executable) {
            space.announce_jitdump(mapping);
            let same = earlier.binary_search_by_key(&mapping.start, |old| old.mapping.start).ok();
            let same = same.map(|index| &earlier[index]).filter(|old| old.mapping == *mapping);
            let new = || Region::new(mapping.clone(), remapped::neighbours(&maps, mapping));
            space.regions.push(same.map_or_else(new, Rc::clone));
        }
        space.program = process.entry_point();
        space.is_current = true;
    }

    pub(super) fn ensure_space(&mut self) {
        if !self.space.is_current
            && let Some(process) = self.open()
        {
            self.load_space(&process);
        }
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
