//! The profile's function for each routine, which is the decoder's name for a contiguous range of one function's code.

use super::chosen::FunctionFilter;
use crate::code::{CodeMap, MappedCode, Routine};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use whycpu_address::{LoadBias, RunAddress};
use whycpu_profile::{Function, Id, Profile, Site};
use whycpu_pt::flow::Point;
use whycpu_symbols::Catalog;
use whycpu_text::listing::Choices;

/// Past this many, unnamed call targets share the row of their neighbour.
const MAX_UNNAMED_FUNCTIONS: usize = 100_000;

/// The function that a routine belongs to. A function that the compiler has split has several routines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Owner {
    Function(Id<Function>),
    /// A stub of a procedure linkage table, which counts as part of its caller.
    Stub,
    /// The code of one mapping that lies in no known function, by its routine.
    Unnamed(u32),
}

/// What a call stack needs to know of a routine.
#[derive(Clone, Copy, Debug)]
pub(super) struct RoutineInfo {
    pub owner: Owner,
    pub mapping: Option<u32>,
    /// `None` if it lies in no ELF file.
    pub bias: Option<LoadBias>,
    /// Its first run-time address.
    pub start: u64,
    /// Whether a function begins there.
    pub is_entry: bool,
    /// Whether a program begins there.
    pub is_program_entry: bool,
    /// Whether it is a part, such as `.cold`, of a function that is not known. It counts as whichever jumps to it.
    pub is_part: bool,
    pub is_setjmp: bool,
    /// Whether its file is missing.
    pub is_missing: bool,
    /// Whether `--function` matches it.
    pub is_chosen: bool,
}

pub(super) struct RoutineTable<'a> {
    pub profile: Profile,
    code: &'a CodeMap,
    chosen: FunctionFilter,
    catalog: Catalog,
    known: Vec<Option<RoutineInfo>>,
    /// The functions of unnamed code, by routine and the address at which each was entered.
    unnamed: BTreeMap<(u32, u64), Id<Function>>,
    landing_pads: FxHashMap<(u32, u64), Option<u64>>,
}

impl<'a> RoutineTable<'a> {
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

    /// All ways end in the same load, so that a caller reads only the fields that it uses.
    #[inline(always)]
    pub fn get(&mut self, routine: u32) -> RoutineInfo {
        loop {
            match self.known.get(routine as usize) {
                Some(&Some(known)) => return known,
                _ => self.learn(routine),
            }
        }
    }

    /// The function that is entered at `point`.
    #[inline]
    pub fn function(&mut self, point: Point, known: RoutineInfo) -> Id<Function> {
        match known.owner {
            Owner::Function(function) => function,
            _ => self.unnamed_function(point, known.mapping),
        }
    }

    /// Where an exception lands that passes the call to `return_address`, in the file of `routine`.
    pub fn landing_pad(&mut self, routine: u32, return_address: u64) -> Option<u64> {
        let mapping = self.get(routine).mapping?;
        *self.landing_pads.entry((mapping, return_address)).or_insert_with(|| {
            let MappedCode { image, bias, .. } = self.code.source(mapping);
            Some(bias.loaded(image?.landing_pad(bias.linked(RunAddress(return_address)))?).0)
        })
    }

    #[cold]
    fn learn(&mut self, routine: u32) {
        let Routine { mapping, bounds } = self.code.routine(routine);
        let start = bounds.as_ref().map(|bounds| bounds.start).unwrap_or_default();
        let source = mapping.map(|mapping| self.code.source(mapping));
        let image = source.and_then(|source| Some((source.image?, source.bias.linked(start))));
        let image = image.filter(|(image, linked)| image.function_at(*linked).is_some());
        let owner = match bounds {
            None => Owner::Unnamed(routine),
            Some(_) if image.is_some_and(|(image, linked)| image.is_plt(linked)) => Owner::Stub,
            Some(_) => {
                Owner::Function(self.code.function(&mut self.catalog, &mut self.profile, mapping, start))
            }
        };
        let is_entry = bounds.is_some() && image.is_none_or(|(image, linked)| image.is_entry(linked));
        let function = if let Owner::Function(id) = owner { Some(&self.profile.functions[id]) } else { None };
        let known = RoutineInfo {
            owner,
            mapping,
            bias: source.filter(|source| source.image.is_some()).map(|source| source.bias),
            start: start.0,
            is_entry,
            is_part: !is_entry
                && image.zip(function).is_some_and(|((_, linked), it)| it.address == Some(linked)),
            is_setjmp: function
                .is_some_and(|it| matches!(it.name.trim_start_matches('_'), "setjmp" | "sigsetjmp")),
            is_program_entry: image.is_some_and(|(image, linked)| image.entry_point() == linked),
            is_missing: mapping.is_none_or(|mapping| self.code.why_missing(mapping).is_some()),
            is_chosen: function.is_some_and(|function| {
                let module = &self.profile.modules[function.module].name;
                self.chosen.includes(function, module, image.map(|(image, _)| &**image))
            }),
        };
        self.known.resize(self.known.len().max(routine as usize + 1), None);
        self.known[routine as usize] = Some(known);
    }

    #[inline(never)]
    fn unnamed_function(&mut self, point: Point, mapping: Option<u32>) -> Id<Function> {
        match self.unnamed.range(..=(point.routine, point.address)).next_back() {
            Some((&key, &function))
                if key == (point.routine, point.address) || self.unnamed.len() >= MAX_UNNAMED_FUNCTIONS =>
            {
                function
            }
            _ => {
                let function = self.code.function(
                    &mut self.catalog,
                    &mut self.profile,
                    mapping,
                    RunAddress(point.address),
                );
                self.unnamed.insert((point.routine, point.address), function);
                function
            }
        }
    }

    /// The profile, with the cost of each address in an ELF file.
    pub fn finish(mut self, executions: &[(Point, u64)]) -> Profile {
        for executions in executions.chunk_by(|(first, _), (second, _)| first.routine == second.routine) {
            let known = self.get(executions[0].0.routine);
            let Some(bias) = known.bias else { continue };
            for &(Point { address, routine }, cost) in executions {
                let function = match known.owner {
                    Owner::Function(function) => Some(function),
                    Owner::Stub => None,
                    Owner::Unnamed(_) => {
                        self.unnamed.range((routine, 0)..=(routine, address)).next_back().map(|it| *it.1)
                    }
                };
                let site = Site::at(bias.linked(RunAddress(address)), cost);
                if let Some(function) = function {
                    self.profile.functions[function].sites.push(site);
                }
            }
        }
        self.catalog.finish(&mut self.profile);
        self.profile
    }
}
