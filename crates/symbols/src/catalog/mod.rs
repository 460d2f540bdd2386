//! Fills a profile's modules, functions, locations and code.

mod code;
mod downloads;
mod locations;

use crate::image::Image;
use crate::lines::{intern, path_tail};
use locations::Locations;
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::sync::Arc;
use whycpu_address::{LinkAddress, LoadBias, RunAddress};
use whycpu_profile::{Function, Id, Location, Module, Profile};

/// Gives each module and function one row in a profile, however many processes load it.
#[derive(Clone, Debug, Default)]
pub struct Catalog {
    modules_by_image: FxHashMap<u32, Id<Module>>,
    /// The first image seen of each module.
    images: FxHashMap<Id<Module>, Arc<Image>>,
    regions: FxHashMap<String, Id<Module>>,
    /// By any address in a function that has been asked for, its start included.
    functions: FxHashMap<(Id<Module>, LinkAddress), Id<Function>>,
    named: FxHashMap<Id<Module>, FxHashMap<String, Id<Function>>>,
    /// The functions that were named while their debug file was on its way.
    provisional: Vec<Id<Function>>,
    locations: Locations,
}

impl Catalog {
    /// The row of `image`.
    pub fn module(&mut self, profile: &mut Profile, image: &Arc<Image>) -> Id<Module> {
        *self.modules_by_image.entry(image.serial).or_insert_with(|| {
            let known =
                self.images.iter().find(|(_, known)| known.is_copy_of(image)).map(|(&module, _)| module);
            known.unwrap_or_else(|| {
                let module = profile.modules.add(image.module());
                self.images.insert(module, image.clone());
                module
            })
        })
    }

    /// The row of the function that holds `address`. `foo.cold` counts as `foo`.
    pub fn function(
        &mut self,
        profile: &mut Profile,
        image: &Arc<Image>,
        address: LinkAddress,
    ) -> Id<Function> {
        let module = self.module(profile, image);
        if let Some(&function) = self.functions.get(&(module, address)) {
            return function;
        }
        let had_file = image.download().is_some_and(|download| download.file().is_some());
        let bounds = image.named_bounds(address).map(|part| image.split_from(part.start).unwrap_or(part));
        let start = bounds.as_ref().map_or(address, |bounds| bounds.start);
        let function = *self.functions.entry((module, start)).or_insert_with(|| {
            let size = bounds.map(|bounds| bounds.end - bounds.start);
            let function = profile
                .functions
                .add(Function { size, ..Function::new(image.name(start), module, Some(start)) });
            self.provisional.extend((image.download().is_some() && !had_file).then_some(function));
            function
        });
        self.functions.insert((module, address), function);
        function
    }

    /// The row of a module that is no file, such as `[jit]` or `[kernel]`.
    pub fn region(&mut self, profile: &mut Profile, name: &str) -> Id<Module> {
        intern(&mut self.regions, name, || {
            profile.modules.add(Module { name: name.to_owned(), ..Module::default() })
        })
    }

    /// The row of the source file of interpreted functions.
    pub fn script(&mut self, profile: &mut Profile, path: &str) -> Id<Module> {
        intern(&mut self.regions, path, || {
            // Every Python package has an `__init__.py`, so its folder tells more.
            let folders = usize::from(path.ends_with("/__init__.py"));
            profile.modules.add(Module {
                name: path_tail(path, folders).to_owned(),
                path: Some(path.to_owned()),
                ..Module::default()
            })
        })
    }

    /// The row of a function that is known by its name alone. It keeps the first `bounds` given.
    pub fn named(
        &mut self,
        profile: &mut Profile,
        module: Id<Module>,
        name: &str,
        bounds: Option<Range<RunAddress>>,
    ) -> Id<Function> {
        intern(self.named.entry(module).or_default(), name, || {
            profile.functions.add(Function {
                size: bounds.as_ref().map(|bounds| bounds.end.0.saturating_sub(bounds.start.0)),
                ..Function::new(
                    name.to_owned(),
                    module,
                    bounds.map(|bounds| LoadBias(0).linked(bounds.start)),
                )
            })
        })
    }

    /// The row of a line that the caller knows, such as one of an interpreted function.
    pub fn location(&mut self, profile: &mut Profile, path: &str, line: u32) -> Id<Location> {
        self.locations.plain(profile, path, line)
    }

    /// Sorts and merges each function's sites and call sites, and adds their source positions and machine code. Adds a caveat
    /// for debug information that was missing.
    pub fn finish(&mut self, profile: &mut Profile) {
        self.await_downloads(profile);
        let sites = profile.functions.iter().flat_map(|function| &function.sites);
        let total_cost = sites.fold(0u64, |total, site| total.saturating_add(site.costs.default_cost()));
        let mut functions = std::mem::take(&mut profile.functions);
        for function in functions.iter_mut().filter(|function| function.has_sites()) {
            function.merge_sites();
            if let (Some(image), Some(_)) = (self.images.get(&function.module), function.address) {
                self.locations.locate(profile, image, function);
                // The sites of a trace cost nothing, and have no disassembly to show.
                if total_cost > 0 {
                    function.code = code::around_sites(image, function, total_cost);
                }
            }
        }
        profile.functions = functions;
        self.locations.shorten_unique_names(profile);
        profile.locate_stacks();
        self.images.values().for_each(|image| image.save_lines());
        let mut missing: Vec<_> = self.images.values().filter_map(|image| image.missing_lines()).collect();
        missing.sort_unstable();
        profile.caveats.extend(missing);
    }
}

impl Image {
    fn is_copy_of(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.elf(), other.elf());
        self.module_name() == other.module_name()
            && ours.bytes().len() == theirs.bytes().len()
            && (ours.is_same_file(theirs) || ours.bytes() == theirs.bytes())
    }
}
