//! The code of the recorded processes: files, where they were mapped, and the functions in them.

mod files;
mod given;
mod spaces;
mod spec;
mod zones;

pub use files::Search;
pub(crate) use files::{CodeFile, FileIdentity, folder_of};
pub(crate) use spaces::{CodeMapping, Placement, Spaces};
pub use spec::{ElfSpec, RawSpec, parse_range};

use rustc_hash::FxHashMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use whycpu_address::{LinkAddress, LoadBias, RunAddress};
use whycpu_profile::{Function, Id, Module, Profile};
use whycpu_pt::Task;
use whycpu_pt::flow::{Code, CodeRange};
use whycpu_symbols::{Catalog, Image};

/// The module of addresses that no mapping holds.
const UNKNOWN_MODULE: &str = "[unknown]";

/// Where the kernel of a 64-bit machine lies. Samples do not rely on it, since they say which mode they are in.
pub(crate) const KERNEL_ADDRESSES: Range<RunAddress> = RunAddress(1 << 63)..RunAddress::MAX;

/// The code of all recorded processes. The decoder's threads share it.
#[derive(Default)]
pub(crate) struct CodeMap {
    pub spaces: Spaces,
    search: Search,
    files: Vec<CodeFile>,
    file_ids: FxHashMap<FileIdentity, u32>,
    /// The processes of sideband files, by the file's shared space and the page in CR3. Page 0 stands for any other.
    processes: FxHashMap<(u32, u64), Task>,
    routines: Mutex<RoutineIds>,
}

/// A function as one mapping has it, or all of a mapping's code that lies in no function.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Routine {
    pub mapping: Option<u32>,
    /// Its run-time addresses.
    pub bounds: Option<Range<RunAddress>>,
}

#[derive(Default)]
struct RoutineIds {
    all: Vec<Routine>,
    ids: FxHashMap<Routine, u32>,
}

/// What a mapping holds.
#[derive(Clone, Copy)]
pub(crate) struct MappedCode<'a> {
    pub file: &'a CodeFile,
    pub image: Option<&'a Arc<Image>>,
    /// Without an image, it leads to offsets in the file in place of link-time addresses.
    pub bias: LoadBias,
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

    /// The paths at which a file may lie, the best first.
    pub fn candidates(&self, identity: &FileIdentity) -> Vec<PathBuf> {
        identity.candidates(&self.search)
    }

    /// What the mapping with this id holds. Its file is opened if it has not been.
    pub fn source(&self, mapping: u32) -> MappedCode<'_> {
        let CodeMapping { addresses, file, placement } = self.spaces.mapping(mapping);
        let file = &self.files[*file as usize];
        let image = file.open(&self.search).as_ref().ok().and_then(|opened| opened.image.as_ref());
        let (image, bias) = match *placement {
            Placement::Biased(bias) => (image, bias),
            Placement::Kernel => {
                let anchor = file.identity.kernel_anchor.as_ref();
                let bias = anchor.and_then(|(name, at)| Some(LoadBias::between(image?.symbol(name)?, *at)));
                (image, bias.unwrap_or_default())
            }
            Placement::Offset(offset) => {
                // A mapping may begin with segments that hold no code, and have another bias.
                let linked = image.and_then(|image| image.code_link_address(offset));
                let bias = LoadBias::between(linked.unwrap_or(LinkAddress(offset)), addresses.start);
                (image.filter(|_| linked.is_some()), bias)
            }
        };
        MappedCode { file, image, bias }
    }

    /// Why a mapping's file is missing, if it is.
    pub fn why_missing(&self, mapping: u32) -> Option<&str> {
        self.source(mapping).file.open(&self.search).as_ref().err().map(String::as_str)
    }

    /// Whether a mapping is the kernel, and a list of its names was found.
    pub fn has_kernel_names(&self, mapping: u32) -> bool {
        self.source(mapping).file.kernel_names(&self.search).is_some()
    }

    pub fn routine(&self, id: u32) -> Routine {
        self.routines().all[id as usize].clone()
    }

    /// The name of the function at the run-time `address`, where one is known.
    pub fn known_name(&self, mapping: u32, address: RunAddress) -> Option<String> {
        let MappedCode { file, image, bias } = self.source(mapping);
        let by_image = image.and_then(|image| image.known_name(bias.linked(address)));
        by_image.or_else(|| Some(file.kernel_names(&self.search)?.at(address)?.1.to_owned()))
    }

    /// The row in `profile` of the function at `address`, which starts there if nothing tells its bounds.
    pub fn function(
        &self,
        catalog: &mut Catalog,
        profile: &mut Profile,
        mapping: Option<u32>,
        address: RunAddress,
    ) -> Id<Function> {
        let source = mapping.map(|mapping| self.source(mapping));
        let linked = source.map(|source| source.bias).unwrap_or_default().linked(address);
        let image = source.and_then(|source| source.image);
        let in_kernel = source.filter(|_| image.is_none_or(|image| image.function_at(linked).is_none()));
        let in_kernel = in_kernel.and_then(|source| source.file.kernel_names(&self.search)?.at(address));
        let module = self.module(catalog, profile, mapping);
        match (in_kernel, image) {
            (Some((bounds, name)), _) => catalog.named(profile, module, name, Some(bounds)),
            (None, Some(image)) => catalog.function(profile, image, linked),
            (None, None) => {
                let name = format!("{}+{linked:#x}", profile.modules[module].name);
                catalog.named(profile, module, &name, None)
            }
        }
    }

    /// The row in `profile` of what a mapping holds.
    pub fn module(&self, catalog: &mut Catalog, profile: &mut Profile, mapping: Option<u32>) -> Id<Module> {
        let Some(MappedCode { file, image, bias }) = mapping.map(|mapping| self.source(mapping)) else {
            return catalog.region(profile, UNKNOWN_MODULE);
        };
        let Some(image) = image else { return catalog.region(profile, file.name()) };
        let module = catalog.module(profile, image);
        profile.modules[module].base.get_or_insert(bias.loaded(image.lowest_address()));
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
    fn bytes_at<'a>(
        &self,
        mapping: &CodeMapping,
        source: &MappedCode<'a>,
        address: RunAddress,
    ) -> Option<&'a [u8]> {
        match (&mapping.placement, &source.file.open(&self.search).as_ref().ok()?.bytes) {
            (Placement::Offset(offset), Some(bytes)) => {
                bytes.get(offset.checked_add(address - mapping.addresses.start)? as usize..)
            }
            _ => source.image?.bytes_at(source.bias.linked(address)),
        }
    }
}

impl Code for CodeMap {
    fn range_at(&self, space: u32, address: u64) -> CodeRange<'_> {
        let address = RunAddress(address);
        let Some((id, visible)) = self.spaces.find(space, address) else {
            return CodeRange { routine: self.routine_id(Routine::default()), ..CodeRange::default() };
        };
        let source @ MappedCode { file, image, bias } = self.source(id);
        let bounds = image.and_then(|image| image.function_at(bias.linked(address)));
        let bounds = bounds.map(|bounds| bias.loaded(bounds.start)..bias.loaded(bounds.end));
        let bounds = bounds.or_else(|| Some(file.kernel_names(&self.search)?.at(address)?.0));
        let bounds = bounds.filter(|bounds| bounds.contains(&address));
        let (start, end) = match &bounds {
            Some(bounds) => (bounds.start.max(visible.start), Some(bounds.end.min(visible.end))),
            None if image.is_none() && file.kernel_names(&self.search).is_none() => {
                (visible.start, Some(visible.end))
            }
            None => (address, None),
        };
        let bytes = self.bytes_at(self.spaces.mapping(id), &source, start).unwrap_or_default();
        let bytes = bytes.get(..(visible.end - start) as usize).unwrap_or(bytes);
        let routine = self.routine_id(Routine { mapping: Some(id), bounds });
        CodeRange { routine, start: start.0, bytes, end: end.map(|end| end.0) }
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
