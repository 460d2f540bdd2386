//! The code of the recorded processes: files, where they were mapped, and the functions in them.

mod files;
mod given;
mod spaces;
mod spec;
mod zones;

pub use files::Search;
pub(crate) use files::{CodeFile, FileIdentity, folder_of};
pub(crate) use spaces::{Mapping, Placement, Spaces};
pub use spec::{ElfSpec, RawSpec, parse_range};

use rustc_hash::FxHashMap;
use std::ops::Range;
use whycpu_address::{LinkAddress, RunAddress};

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use whycpu_profile::{Function, Id, Module, Profile};
use whycpu_pt::Task;
use whycpu_pt::flow::{Code, CodeRange};

use whycpu_symbols::{Catalog, Image};

/// The module of addresses that no mapping holds.
const UNKNOWN_MODULE: &str = "[unknown]";

pub(crate) const KERNEL_ADDRESSES: Range<u64> = 1 << 63..u64::MAX;

#[derive(Default)]
pub(crate) struct CodeMap {
    pub spaces: Spaces,
    search: Search,
    files: Vec<CodeFile>,
    file_ids: FxHashMap<FileIdentity, u32>,
    /// By the shared space of a sideband file, and CR3. Its entry for 0 stands for every other process.
    processes: FxHashMap<(u32, u64), Task>,
    routines: Mutex<RoutineIds>,
}

/// A function as one mapping has it, or all of a mapping's code that lies in no function.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Routine {
    pub mapping: Option<u32>,
    /// Its run-time addresses.
    pub bounds: Option<Range<u64>>,
}

#[derive(Default)]
struct RoutineIds {
    all: Vec<Routine>,
    ids: FxHashMap<Routine, u32>,
}

/// What a mapping holds.
pub(crate) struct Source<'a> {
    pub file: &'a CodeFile,
    pub image: Option<&'a Arc<Image>>,
    /// A run-time address less this is a link-time address, or failing that an offset in the file.
    pub shift: u64,
}

impl CodeMap {
    pub fn new(search: Search) -> Self {
        Self { search, ..Self::default() }
    }

    pub fn file(&mut self, identity: FileIdentity) -> u32 {
        *self.file_ids.entry(identity).or_insert_with_key(|identity| {
            self.files.push(CodeFile::new(identity.clone(), None));
            self.files.len() as u32 - 1
        })
    }

    pub fn source(&self, mapping: u32) -> Source<'_> {
        let Mapping { addresses, file, placement } = self.spaces.mapping(mapping);
        let file = &self.files[*file as usize];
        let image = file.open(&self.search).as_ref().ok().and_then(|opened| opened.image.as_ref());
        let (image, shift) = match *placement {
            Placement::Shifted(shift) => (image, shift),
            Placement::Kernel { ref name, address } => (
                image,
                image.and_then(|image| image.symbol(name)).map_or(0, |linked| address.wrapping_sub(linked.0)),
            ),
            Placement::Offset(offset) => {
                // A mapping may begin with segments that hold no code, and are shifted by another amount.
                let linked = image.and_then(|image| image.code_link_address(offset));
                (
                    image.filter(|_| linked.is_some()),
                    addresses.start.wrapping_sub(linked.unwrap_or(LinkAddress(offset)).0),
                )
            }
        };
        Source { file, image, shift }
    }

    /// Why a mapping's file is missing, if it is.
    pub fn why_missing(&self, mapping: u32) -> Option<&str> {
        self.source(mapping).file.open(&self.search).as_ref().err().map(String::as_str)
    }

    pub fn routine(&self, id: u32) -> Routine {
        self.routines().all[id as usize].clone()
    }

    /// The name of the function at the run-time `address`, where one is known.
    pub fn known_name(&self, mapping: u32, address: u64) -> Option<String> {
        let Source { file, image, shift } = self.source(mapping);
        let by_image = image.and_then(|image| image.known_name(LinkAddress(address.wrapping_sub(shift))));
        by_image.or_else(|| Some(file.kernel_names(&self.search)?.at(RunAddress(address))?.1.to_owned()))
    }

    /// The row in `profile` of the function at `address`, which starts there if nothing tells its bounds.
    pub fn function(
        &self,
        catalog: &mut Catalog,
        profile: &mut Profile,
        mapping: Option<u32>,
        address: u64,
    ) -> Id<Function> {
        let source = mapping.map(|mapping| self.source(mapping));
        let linked = address.wrapping_sub(source.as_ref().map_or(0, |source| source.shift));
        let image = source.as_ref().and_then(|source| source.image);
        let in_kernel = source
            .as_ref()
            .filter(|_| image.is_none_or(|image| image.function_at(LinkAddress(linked)).is_none()));
        let in_kernel =
            in_kernel.and_then(|source| source.file.kernel_names(&self.search)?.at(RunAddress(address)));
        let module = self.module(catalog, profile, mapping);
        match (in_kernel, image) {
            (Some((bounds, name)), _) => catalog.named(profile, module, name, Some(bounds)),
            (None, Some(image)) => catalog.function(profile, image, LinkAddress(linked)),
            (None, None) => {
                let name = format!("{}+{linked:#x}", profile.modules[module].name);
                catalog.named(profile, module, &name, None)
            }
        }
    }

    /// The row in `profile` of what a mapping holds.
    pub fn module(&self, catalog: &mut Catalog, profile: &mut Profile, mapping: Option<u32>) -> Id<Module> {
        let Some(Source { file, image, shift }) = mapping.map(|mapping| self.source(mapping)) else {
            return catalog.region(profile, UNKNOWN_MODULE);
        };
        let Some(image) = image else { return catalog.region(profile, file.name()) };
        let module = catalog.module(profile, image);
        profile.modules[module]
            .base
            .get_or_insert(whycpu_profile::RunAddress(image.lowest_address().0.wrapping_add(shift)));
        module
    }

    fn routines(&self) -> MutexGuard<'_, RoutineIds> {
        self.routines.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn routine_id(&self, routine: Routine) -> u32 {
        let RoutineIds { all, ids } = &mut *self.routines();
        *ids.entry(routine).or_insert_with_key(|routine| {
            all.push(routine.clone());
            all.len() as u32 - 1
        })
    }

    /// A mapping's bytes from `address` on.
    fn bytes_at<'a>(&self, mapping: &Mapping, source: &Source<'a>, address: u64) -> Option<&'a [u8]> {
        match (&mapping.placement, &source.file.open(&self.search).as_ref().ok()?.bytes) {
            (Placement::Offset(offset), Some(bytes)) => {
                bytes.get(offset.checked_add(address - mapping.addresses.start)? as usize..)
            }
            _ => source.image?.bytes_at(LinkAddress(address.wrapping_sub(source.shift))),
        }
    }
}

impl Code for CodeMap {
    fn range_at(&self, space: u32, address: u64) -> CodeRange<'_> {
        let Some((id, visible)) = self.spaces.find(space, address) else {
            return CodeRange { routine: self.routine_id(Routine::default()), ..CodeRange::default() };
        };
        let source = self.source(id);
        let shifted = |address: u64| address.wrapping_add(source.shift);
        let bounds =
            source.image.and_then(|image| image.function_at(LinkAddress(address.wrapping_sub(source.shift))));
        let bounds = bounds.map(|bounds| shifted(bounds.start.0)..shifted(bounds.end.0));
        let bounds = bounds.or_else(|| {
            Some(source.file.kernel_names(&self.search)?.at(RunAddress(address))?.0)
                .map(|it| it.start.0..it.end.0)
        });
        let bounds = bounds.filter(|bounds| bounds.contains(&address));
        let (start, end) = match &bounds {
            Some(bounds) => (bounds.start.max(visible.start), Some(bounds.end.min(visible.end))),
            None if source.image.is_none() && source.file.kernel_names(&self.search).is_none() => {
                (visible.start, Some(visible.end))
            }
            None => (address, None),
        };
        let bytes = self.bytes_at(self.spaces.mapping(id), &source, start).unwrap_or_default();
        let bytes = bytes.get(..(visible.end - start) as usize).unwrap_or(bytes);
        CodeRange { routine: self.routine_id(Routine { mapping: Some(id), bounds }), start, bytes, end }
    }

    fn process(&self, space: u32, cr3: u64) -> Option<Task> {
        // With page-table isolation, user code runs on the page after the one that the sideband names.
        let pages = [cr3 >> 12, cr3 >> 12 & !1, 0];
        pages.into_iter().find_map(|page| self.processes.get(&(self.spaces.shared(space), page))).copied()
    }

    fn depends_on_paging(&self) -> bool {
        self.processes.len() > 2
    }
}
