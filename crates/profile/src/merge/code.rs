//! Gives the code that several profiles share one row.

use super::shifted;
use crate::{CallSite, Function, Id, Inlined, Location, Module, Profile, Site, SourceFile};
use rustc_hash::{FxHashMap, FxHashSet};

/// The rows of the sum. Modules are matched by name. So are functions, and within one build by address too.
#[derive(Debug, Default)]
pub(super) struct CodeIndex {
    modules: FxHashMap<String, Id<Module>>,
    functions: FxHashMap<(Id<Module>, String), Vec<Id<Function>>>,
    files: FxHashMap<String, Id<SourceFile>>,
    locations: FxHashMap<Location, Id<Location>>,
    /// Modules that came in several builds, whose addresses do not add up.
    mixed: FxHashSet<Id<Module>>,
}

/// The new id of each row of one profile's code.
pub(super) struct CodeMoves {
    pub modules: Vec<Id<Module>>,
    pub functions: Vec<Id<Function>>,
    pub locations: Vec<Id<Location>>,
}

impl CodeIndex {
    /// Adds the code of `part`, whose threads move up by `threads`, and gives the new ids.
    pub(super) fn add(&mut self, sum: &mut Profile, part: &Profile, threads: usize) -> CodeMoves {
        let modules: Vec<_> = part.modules.iter().map(|module| self.module(sum, module)).collect();
        let locations = self.locations(sum, part);
        let functions: Vec<_> =
            part.functions.iter().map(|it| self.function(sum, it, modules[it.module.index()])).collect();
        let thread = |thread: Option<_>| thread.map(|thread| shifted(thread, threads));
        let location = |location: Option<Id<_>>| location.map(|location| locations[location.index()]);
        for (function, &id) in part.functions.iter().zip(&functions) {
            let row = &mut sum.functions[id];
            row.sites.extend(function.sites.iter().map(|site| Site {
                thread: thread(site.thread),
                location: location(site.location),
                ..site.clone()
            }));
            row.call_sites.extend(function.call_sites.iter().map(|site| CallSite {
                callee: functions[site.callee.index()],
                thread: thread(site.thread),
                location: location(site.location),
                ..site.clone()
            }));
            for run in &function.code {
                match row.code.binary_search_by_key(&run.address, |known| known.address) {
                    Ok(at) if row.code[at].bytes.len() >= run.bytes.len() => {}
                    Ok(at) => row.code[at] = run.clone(),
                    Err(at) => row.code.insert(at, run.clone()),
                }
            }
        }
        CodeMoves { modules, functions, locations }
    }

    /// Puts the sites in order, and drops those that belong to different builds.
    pub(super) fn finish(self, sum: &mut Profile) {
        for stack in sum.sampling.iter_mut().flat_map(|sampling| sampling.stacks.iter_mut()) {
            if self.mixed.contains(&sum.functions[stack.step.function].module) {
                (stack.step.position, stack.step.location) = (None, None);
            }
        }
        for function in sum.functions.iter_mut() {
            if self.mixed.contains(&function.module) {
                (function.sites, function.call_sites, function.code) = Default::default();
            }
            function.merge_sites();
        }
        let mixed = sum.modules.rows().filter(|(id, _)| self.mixed.contains(id));
        let names: Vec<&str> = mixed.map(|(_, module)| module.name.as_str()).collect();
        if !names.is_empty() {
            let names = names.join(", ");
            sum.caveats
                .push(format!("The builds of {names} differ, so their costs add up by function only."));
        }
    }

    fn module(&mut self, sum: &mut Profile, module: &Module) -> Id<Module> {
        let id = *self.modules.entry(module.name.clone()).or_insert_with(|| sum.modules.add(module.clone()));
        if sum.modules[id].build_id != module.build_id {
            self.mixed.insert(id);
        }
        id
    }

    fn function(&mut self, sum: &mut Profile, function: &Function, module: Id<Module>) -> Id<Function> {
        // Generated code has no build, and lies somewhere else in every process.
        let by_name = self.mixed.contains(&module) || sum.modules[module].path.is_none();
        let namesakes = self.functions.entry((module, function.name.clone())).or_default();
        let known =
            namesakes.iter().copied().find(|&id| by_name || sum.functions[id].address == function.address);
        known.unwrap_or_else(|| {
            let row = Function::new(function.name.clone(), module, function.address);
            let id =
                sum.functions.add(Function { size: function.size, is_inlined: function.is_inlined, ..row });
            namesakes.push(id);
            id
        })
    }

    fn locations(&mut self, sum: &mut Profile, part: &Profile) -> Vec<Id<Location>> {
        let files = part.source_files.iter();
        let files = files.map(|file| {
            *self.files.entry(file.path.clone()).or_insert_with(|| sum.source_files.add(file.clone()))
        });
        let files: Vec<_> = files.collect();
        let mut ids: Vec<Id<Location>> = Vec::with_capacity(part.locations.len());
        for Location { file, line, inlined } in part.locations.iter() {
            let inlined =
                inlined.clone().map(|inlined| Inlined { call: ids[inlined.call.index()], ..inlined });
            let location = Location { file: files[file.index()], line: *line, inlined };
            ids.push(
                *self.locations.entry(location).or_insert_with_key(|new| sum.locations.add(new.clone())),
            );
        }
        ids
    }
}
