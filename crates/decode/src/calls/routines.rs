//! What each routine of the decoder means for a profile.

use super::chosen::FunctionFilter;
use crate::code::{CodeMap, Routine, Source};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use whycpu_address::LinkAddress;
use whycpu_profile::{Function, Id, Profile, Site};
use whycpu_pt::flow::Point;
use whycpu_symbols::Catalog;
use whycpu_text::listing::Choices;

/// Past this many, unnamed call targets share the row of their neighbour.
const MAX_UNNAMED_FUNCTIONS: usize = 100_000;

/// What the parts of one function have in common. Code outside known functions is one owner for each mapping.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Owner {
    Function(Id<Function>),
    /// A stub of a procedure linkage table, which counts as part of its caller.
    Stub,
    Unnamed(u32),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct RoutineInfo {
    pub owner: Owner,
    pub mapping: Option<u32>,
    /// Its first run-time address, and whether a function begins there.
    pub start: u64,
    pub is_entry: bool,
    /// Whether a program begins there.
    pub is_first: bool,
    /// Whether it was split off a function that cannot be told, and counts as whichever one jumps to it.
    pub is_part: bool,
    pub is_setjmp: bool,
    pub is_missing: bool,
    /// Whether the listing was asked for it.
    pub is_chosen: bool,
}

pub(super) struct Routines<'a> {
    pub profile: Profile,
    code: &'a CodeMap,
    chosen: FunctionFilter,
    catalog: Catalog,
    known: Vec<Option<RoutineInfo>>,
    /// The functions of unnamed code, by routine and the address at which each was entered.
    unnamed: BTreeMap<(u32, u64), Id<Function>>,
    landing_pads: FxHashMap<(u32, u64), Option<u64>>,
}

impl<'a> Routines<'a> {
    pub fn new(code: &'a CodeMap, choices: &'a Choices) -> Self {
        Self {
            profile: Profile::default(),
            code,
            chosen: FunctionFilter::new(&choices.functions),
            catalog: Catalog::default(),
            known: Vec::new(),
            unnamed: BTreeMap::new(),
            landing_pads: FxHashMap::default(),
        }
    }

    #[inline]
    pub fn get(&mut self, routine: u32) -> RoutineInfo {
        match self.known.get(routine as usize) {
            Some(&Some(known)) => known,
            _ => self.learn(routine),
        }
    }

    /// The function that is entered at `point`.
    #[inline]
    pub fn function(&mut self, point: Point, known: RoutineInfo) -> Id<Function> {
        match known.owner {
            Owner::Function(function) => function,
            _ => self.unnamed_function(point, known),
        }
    }

    /// Where an exception lands that passes the call to `return_address`, in the file of `routine`.
    pub fn landing_pad(&mut self, routine: u32, return_address: u64) -> Option<u64> {
        let mapping = self.get(routine).mapping?;
        *self.landing_pads.entry((mapping, return_address)).or_insert_with(|| {
            let Source { image, shift, .. } = self.code.source(mapping);
            Some(image?.landing_pad(LinkAddress(return_address.wrapping_sub(shift)))?.0.wrapping_add(shift))
        })
    }

    #[cold]
    fn learn(&mut self, routine: u32) -> RoutineInfo {
        let Routine { mapping, bounds } = self.code.routine(routine);
        let start = bounds.as_ref().map_or(0, |bounds| bounds.start);
        let source = mapping.map(|mapping| self.code.source(mapping));
        let image = source.and_then(|source| Some((source.image?, start.wrapping_sub(source.shift))));
        let image = image.filter(|(image, linked)| image.function_at(LinkAddress(*linked)).is_some());
        let owner = match bounds {
            None => Owner::Unnamed(routine),
            Some(_) if image.is_some_and(|(image, linked)| image.is_plt(LinkAddress(linked))) => Owner::Stub,
            Some(_) => {
                Owner::Function(self.code.function(&mut self.catalog, &mut self.profile, mapping, start))
            }
        };
        let is_entry =
            bounds.is_some() && image.is_none_or(|(image, linked)| image.is_entry(LinkAddress(linked)));
        let function = if let Owner::Function(id) = owner { Some(&self.profile.functions[id]) } else { None };
        let known = RoutineInfo {
            owner,
            mapping,
            start,
            is_entry,
            is_part: !is_entry
                && image
                    .zip(function)
                    .is_some_and(|((_, linked), it)| it.address == Some(whycpu_profile::LinkAddress(linked))),
            is_setjmp: function
                .is_some_and(|it| matches!(it.name.trim_start_matches('_'), "setjmp" | "sigsetjmp")),
            is_first: image.is_some_and(|(image, linked)| image.entry_point() == LinkAddress(linked)),
            is_missing: mapping.is_none_or(|mapping| self.code.why_missing(mapping).is_some()),
            is_chosen: function.is_some_and(|function| {
                let module = &self.profile.modules[function.module].name;
                self.chosen.includes(function, module, image.map(|(image, _)| &**image))
            }),
        };
        self.known.resize(self.known.len().max(routine as usize + 1), None);
        *self.known[routine as usize].insert(known)
    }

    fn unnamed_function(&mut self, point: Point, known: RoutineInfo) -> Id<Function> {
        match self.unnamed.range(..=(point.routine, point.address)).next_back() {
            Some((&key, &function))
                if key == (point.routine, point.address) || self.unnamed.len() >= MAX_UNNAMED_FUNCTIONS =>
            {
                function
            }
            _ => {
                let function =
                    self.code.function(&mut self.catalog, &mut self.profile, known.mapping, point.address);
                self.unnamed.insert((point.routine, point.address), function);
                function
            }
        }
    }

    /// The profile, with the cost of each address in an ELF file.
    pub fn finish(mut self, executions: &[(Point, u64)]) -> Profile {
        for executions in executions.chunk_by(|(first, _), (second, _)| first.routine == second.routine) {
            let known = self.get(executions[0].0.routine);
            let source = known.mapping.map(|mapping| self.code.source(mapping));
            let Some(shift) = source.filter(|source| source.image.is_some()).map(|source| source.shift)
            else {
                continue;
            };
            for &(Point { address, routine }, cost) in executions {
                let function = match known.owner {
                    Owner::Function(function) => Some(function),
                    Owner::Stub => None,
                    Owner::Unnamed(_) => {
                        self.unnamed.range((routine, 0)..=(routine, address)).next_back().map(|it| *it.1)
                    }
                };
                let site = Site::at(whycpu_profile::LinkAddress(address.wrapping_sub(shift)), cost);
                if let Some(function) = function {
                    self.profile.functions[function].sites.push(site);
                }
            }
        }
        self.catalog.finish(&mut self.profile);
        self.profile
    }
}
