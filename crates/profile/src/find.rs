//! Finds rows by the names that people type. An exact match hides the looser ones.

use crate::{
    Fit, Function, Id, Location, Module, Pattern, Process, Profile, Table, Thread,
    matches_wildcards as matches,
};
use rustc_hash::{FxHashMap, FxHashSet};

/// The rows that pass the first of `tests` that any row passes.
fn best<T>(table: &Table<T>, tests: &[&dyn Fn(&T) -> bool]) -> Vec<Id<T>> {
    let passing = |test: &&dyn Fn(&T) -> bool| -> Vec<_> {
        table.rows().filter(|(_, row)| test(row)).map(|(id, _)| id).collect()
    };
    tests.iter().map(passing).find(|ids| !ids.is_empty()).unwrap_or_default()
}

impl Profile {
    /// The functions that the [`Pattern`] `wanted` means.
    pub fn find_functions(&self, wanted: &str) -> Vec<Id<Function>> {
        let pattern = Pattern::new(wanted);
        let fits = self.functions.rows().filter_map(|(id, function)| {
            let module = &self.modules[function.module].name;
            let offset =
                pattern.address_in(module).and_then(|address| address.checked_sub(function.address?.0));
            let is_there = offset.is_some_and(|offset| offset < function.size.unwrap_or(1));
            Some((id, if is_there { Fit::Whole } else { pattern.fit(&function.name, module)? }))
        });
        let fits: Vec<_> = fits.collect();
        let module = |id: Id<Function>| self.functions[id].module.index();
        let mut best = vec![Fit::Wildcard; self.modules.len()];
        fits.iter().for_each(|&(id, fit)| best[module(id)] = best[module(id)].min(fit));
        fits.into_iter().filter(|&(id, fit)| fit == best[module(id)]).map(|(id, _)| id).collect()
    }

    /// The functions of the source file or the module whose name, or the end of whose path, is `wanted`.
    pub fn find_functions_in(&self, wanted: &str) -> Vec<Id<Function>> {
        let is_it = |path: &str| std::path::Path::new(path).ends_with(wanted);
        let is_in_file = |function: &Function| {
            let home = self.line_in(function, function.locations().next());
            home.is_some_and(|home| is_it(&self.source_files[home.file].path))
        };
        best(&self.functions, &[&is_in_file, &|function| is_it(&self.modules[function.module].name)])
    }

    /// Splits off the inlined functions that any of the [`Pattern`]s `wanted` means, so that
    /// [`Self::find_functions`] finds them.
    pub fn split_inlined_called(&mut self, wanted: &[String]) {
        let mut chosen = FxHashSet::default();
        for wanted in wanted {
            let pattern = Pattern::new(wanted);
            let mut best = vec![Fit::Wildcard; self.modules.len()];
            for function in self.functions.iter() {
                let fit = pattern.fit(&function.name, &self.modules[function.module].name);
                best[function.module.index()] =
                    best[function.module.index()].min(fit.unwrap_or(Fit::Wildcard));
            }
            let inlined = self.inlined_functions().into_keys();
            let fits = inlined.filter_map(|(module, name)| {
                Some((module, name, pattern.fit(name, &self.modules[module].name)?))
            });
            let fits: Vec<_> = fits.collect();
            fits.iter().for_each(|&(module, _, fit)| best[module.index()] = best[module.index()].min(fit));
            chosen.extend(
                fits.into_iter()
                    .filter(|&(module, _, fit)| fit == best[module.index()])
                    .map(|it| it.1.to_owned()),
            );
        }
        if !chosen.is_empty() {
            self.split_inlined(|name| chosen.contains(name));
        }
    }

    /// The inlined functions that ran, by the module that holds them and their name, each with one of its locations.
    pub fn inlined_functions(&self) -> FxHashMap<(Id<Module>, &str), &Location> {
        let (mut names, mut seen_in) = (FxHashMap::default(), vec![None; self.locations.len()]);
        for function @ Function { module, .. } in self.functions.iter() {
            for mut location in function.locations() {
                while seen_in[location.index()].replace(*module) != Some(*module)
                    && let Some(inlined) = &self.locations[location].inlined
                {
                    names.insert((*module, inlined.name.as_str()), &self.locations[location]);
                    location = inlined.call;
                }
            }
        }
        names
    }

    /// The functions that hold inlined code of a function called `wanted`.
    pub fn find_inliners(&self, wanted: &str) -> Vec<Id<Function>> {
        let pattern = Pattern::new(wanted);
        let within = self
            .locations_within(|at| at.inlined.as_ref().is_some_and(|it| pattern.fit(&it.name, "").is_some()));
        let holds = |function: &Function| function.locations().any(|id| within[id.index()]);
        best(&self.functions, &[&holds])
    }

    /// The modules with the name, path or pattern `wanted`. `libc` finds `libc.so.6`.
    pub fn find_modules(&self, wanted: &str) -> Vec<Id<Module>> {
        let wanted = wanted.trim();
        let name = wanted.rsplit('/').next().unwrap_or(wanted);
        let exact = |module: &Module| module.path.as_deref() == Some(wanted) || matches(wanted, &module.name);
        let stem = |module: &Module| {
            let version = module.name.trim_matches(['[', ']']).strip_prefix(name);
            version.is_some_and(|version| version.is_empty() || version.starts_with(['.', '-']))
        };
        best(&self.modules, &[&exact, &stem])
    }

    /// The processes with the id, name or pattern `wanted`. Either half of a merged `NAME@HOST` will do.
    pub fn find_processes(&self, wanted: &str) -> Vec<Id<Process>> {
        let wanted = wanted.trim();
        best(
            &self.processes,
            &[
                &|process| wanted.parse() == Ok(process.pid),
                &|process| matches(wanted, &process.name),
                &|process| process.name.split('@').any(|part| matches(wanted, part)),
            ],
        )
    }

    /// The threads with the id, name or pattern `wanted`.
    pub fn find_threads(&self, wanted: &str) -> Vec<Id<Thread>> {
        let wanted = wanted.trim();
        best(
            &self.threads,
            &[&|thread| wanted.parse() == Ok(thread.tid), &|thread| matches(wanted, &thread.name)],
        )
    }
}
