//! Gives the code at each address its row in the tables of a profile.

use super::images::{Backing, Images};
use crate::tasks::Member;
use rustc_hash::FxHashSet;
use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;
use whycpu_address::{LinkAddress, RunAddress};
use whycpu_profile::{CUT_STACK, Function, Id, Location, Module, Profile};
use whycpu_symbols::{Catalog, Image, Preparer};

/// Stands for all generated code whose runtime has published no name.
pub const UNNAMED_CODE: &str = "[unnamed generated code]";
/// The module of all generated code.
pub const JIT_MODULE: &str = "[jit]";
const UNKNOWN: &str = "[unknown]";

/// A function, and an address in it as the model counts them.
#[derive(Clone, Copy)]
pub struct Named {
    pub function: Id<Function>,
    pub site: Option<u64>,
    /// The line there, where the catalog cannot find it by the address.
    pub location: Option<Id<Location>>,
    pub is_generated: bool,
}

/// When a stack was taken, and the batch that it came in.
#[derive(Clone, Copy)]
pub struct Moment {
    pub time_ns: u64,
    pub batch: u64,
}

pub struct Names {
    /// Only its modules, functions and locations are filled.
    pub tables: Profile,
    pub catalog: Catalog,
    /// The files that samples fell in, and that could not be opened.
    pub unreadable: FxHashSet<Id<Module>>,
    pub preparer: Preparer,
    prepared: FxHashSet<Id<Function>>,
}

impl Names {
    pub fn new(preparer: Preparer) -> Self {
        Self {
            tables: Profile::default(),
            catalog: Catalog::default(),
            unreadable: FxHashSet::default(),
            preparer,
            prepared: FxHashSet::default(),
        }
    }

    pub fn module(&mut self, image: &Arc<Image>, bias: u64) -> Id<Module> {
        let module = self.catalog.module(&mut self.tables, image);
        let base = &mut self.tables.modules[module].base;
        *base =
            base.or_else(|| Some(whycpu_profile::RunAddress(image.link_address(0)?.0.wrapping_add(bias))));
        module
    }

    /// The function at a run-time address. The lines of a `leaf` are read ahead of the report.
    pub fn user(
        &mut self,
        member: &mut Member,
        images: &RefCell<Images>,
        moment: Moment,
        address: u64,
        leaf: bool,
    ) -> Named {
        let Some(region) = member.space.region(address) else { return self.by_name(UNKNOWN, UNKNOWN) };
        match region.backing(member.identity(), images) {
            Backing::Image(image, bias) => {
                let (linked, known) = (address.wrapping_sub(*bias), self.tables.functions.len());
                let function = self.catalog.function(&mut self.tables, image, LinkAddress(linked));
                if self.tables.functions.len() > known {
                    self.module(image, *bias);
                }
                if leaf && self.prepared.insert(function) {
                    self.preparer.prepare(image, LinkAddress(linked));
                }
                Named { function, site: Some(linked), location: None, is_generated: false }
            }
            Backing::Unreadable => {
                let file = region.mapping.path.file_name().unwrap_or_default().to_string_lossy();
                let named = self.by_name(&file, &format!("[{file}]"));
                self.unreadable.insert(self.tables.functions[named.function].module);
                named
            }
            Backing::Generated => {
                member.look_at_generated(images, moment.batch, address, moment.time_ns);
                self.generated(
                    address,
                    member.space.jit().and_then(|jit| jit.at(RunAddress(address), moment.time_ns)),
                )
            }
        }
    }

    /// The generated function at `address`, whose bounds and name may be `known`.
    pub(super) fn generated(&mut self, address: u64, known: Option<(Range<RunAddress>, &str)>) -> Named {
        let module = self.catalog.region(&mut self.tables, JIT_MODULE);
        let (bounds, name) = known.map_or((None, UNNAMED_CODE), |(bounds, name)| (Some(bounds), name));
        let function = self.catalog.named(&mut self.tables, module, name, bounds);
        self.tables.functions[function].address.get_or_insert(whycpu_profile::LinkAddress(address));
        Named { function, site: Some(address), location: None, is_generated: true }
    }

    pub fn cut(&mut self) -> Named {
        self.by_name(CUT_STACK, CUT_STACK)
    }

    pub(super) fn by_name(&mut self, module: &str, name: &str) -> Named {
        let module = self.catalog.region(&mut self.tables, module);
        Named {
            function: self.catalog.named(&mut self.tables, module, name, None),
            site: None,
            location: None,
            is_generated: false,
        }
    }
}
