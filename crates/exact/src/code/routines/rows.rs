//! Gives modules and routines their rows and their names in a profile.

use super::{GENERATED, ModuleId, RoutineId, RoutineKind, Routines, Source, linked};
use whycpu_address::LinkAddress;
use whycpu_profile::{Function, Id, JIT_MODULE, Module, Position, Profile, Site};
use whycpu_runtimes::ScriptFunction;
use whycpu_symbols::Catalog;

impl Routines {
    /// The row of `module_id` in a profile.
    pub fn module(&self, module_id: ModuleId, catalog: &mut Catalog, profile: &mut Profile) -> Id<Module> {
        let Some(Source::Image { image, base }) =
            self.modules.get(module_id).map(|module_id| &module_id.source)
        else {
            return catalog.region(profile, JIT_MODULE);
        };
        let module = catalog.module(profile, image);
        profile.modules[module].base.get_or_insert(*base);
        module
    }

    /// The row of `routine` in a profile.
    pub fn function(&self, routine: RoutineId, catalog: &mut Catalog, profile: &mut Profile) -> Id<Function> {
        let row = &self.rows[routine.index()];
        if let Some((function, line)) = &row.script {
            return script_function(function, *line, catalog, profile);
        }
        let module = self.module(row.module_id, catalog, profile);
        let (name, bounds) =
            match (self.modules.get(row.module_id).map(|module_id| &module_id.source), &row.published) {
                (None, _) => (JIT_MODULE.to_owned(), None),
                _ if row.kind == RoutineKind::Unnamed => (profile.modules[module].name.clone(), None),
                // Only the debug file shows that this is a split-off part. Its entries were counted as calls, so it
                // keeps its own row.
                (Some(Source::Image { image, .. }), _)
                    if row.kind == RoutineKind::Function && image.is_part(row.start) =>
                {
                    (image.name(row.start), image.function_at(row.start))
                }
                (Some(Source::Image { image, .. }), _) => {
                    return catalog.function(profile, image, row.start);
                }
                (_, Some((name, end))) => (name.clone(), Some(row.start..*end)),
                (Some(Source::Generated(names)), None) => {
                    match names.at(GENERATED.loaded(row.start), row.entered_ns) {
                        Some((bounds, name)) => (name.to_owned(), Some(linked(bounds))),
                        None => (format!("{JIT_MODULE}+{:#x}", row.start), Some(row.start..row.start)),
                    }
                }
            };
        let function = catalog.named(
            profile,
            module,
            &name,
            bounds.map(|it| GENERATED.loaded(it.start)..GENERATED.loaded(it.end)),
        );
        profile.functions[function].size.take_if(|size| *size == 0);
        function
    }
}

/// The row of an interpreted `function`. A site that costs nothing gives the `line` on which it starts.
fn script_function(
    function: &ScriptFunction,
    line: Option<u32>,
    catalog: &mut Catalog,
    profile: &mut Profile,
) -> Id<Function> {
    let module = catalog.script(profile, &function.file);
    let id = catalog.named(profile, module, &function.name, None);
    if let Some(line) = line {
        let location = Some(catalog.location(profile, &function.file, line));
        profile.functions[id].sites =
            vec![Site { position: Position::on_line(line), location, ..Site::at(LinkAddress(0), 0) }];
    }
    id
}
