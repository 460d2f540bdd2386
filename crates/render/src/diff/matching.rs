//! Matches functions across builds, whose addresses, hashes, clones and file names all change.

use rustc_hash::{FxHashMap, FxHashSet};
use whycpu_profile::{Context, Function, Id, Module, Profile, Table, is_hash, original_name};

/// The calling contexts of two profiles over one table of functions.
#[derive(Debug)]
pub(crate) struct Aligned {
    /// They hold modules, functions and contexts only.
    pub sides: [Profile; 2],
    /// For each side, the shared row of each of its own functions.
    pub rows: [Vec<Id<Function>>; 2],
}

impl Aligned {
    pub fn of(sides: [&Profile; 2]) -> Self {
        let builds = sides.map(|side| -> FxHashSet<_> {
            side.modules.iter().flat_map(|module| &module.build_id).collect()
        });
        let (mut modules, mut functions) = (Table::default(), Table::default());
        let (mut known_modules, mut known_functions) = (FxHashMap::default(), FxHashMap::default());
        let [in_old, in_new] = sides.map(|side| side.run.import.is_none_or(|import| import.has_modules));
        let by_module = in_old == in_new;
        // NEW goes first, so that what was renamed is shown by its new name.
        let [new, old] = [sides[1], sides[0]].map(|side| -> Vec<_> {
            let program = side.processes.first().and_then(|process| process.executable);
            let shared_modules = side.modules.rows().map(|(id, module)| {
                let key = (Some(id) != program).then(|| module_stem(&module.name));
                *known_modules.entry(key).or_insert_with(|| modules.add(module.clone()))
            });
            let shared_modules: Vec<Id<Module>> = shared_modules.collect();
            let rows = side.functions.iter().map(|function| {
                let (module, shared) =
                    (&side.modules[function.module], shared_modules[function.module.index()]);
                let same_build = builds
                    .iter()
                    .all(|builds| module.build_id.as_ref().is_some_and(|id| builds.contains(id)));
                let name =
                    match function.name.strip_prefix(&module.name).filter(|rest| rest.starts_with("+0x")) {
                        Some(offset) if same_build => format!("{}{offset}", modules[shared].name),
                        Some(_) => format!("(unnamed code in {})", modules[shared].name),
                        None => original_name(&function.name).to_owned(),
                    };
                let add = |(_, name): &(_, String)| {
                    functions.add(Function { is_inlined: true, ..Function::new(name.clone(), shared, None) })
                };
                // A function that is inlined in some places or on one side is still one function.
                let row = *known_functions.entry((by_module.then_some(shared), name)).or_insert_with_key(add);
                functions[row].is_inlined &= function.is_inlined;
                row
            });
            rows.collect()
        });
        let rows = [old, new];
        let sides = [0, 1].map(|side| {
            let moved = |context: &Context| Context {
                function: rows[side][context.function.index()],
                ..context.clone()
            };
            Profile {
                costs: sides[side].costs.clone(),
                modules: modules.clone(),
                functions: functions.clone(),
                contexts: sides[side].contexts.iter().map(moved).collect::<Vec<_>>().into(),
                folded_calls: sides[side].folded_calls.clone(),
                ..Profile::default()
            }
        });
        Self { sides, rows }
    }

    /// Makes each context a root. Call paths that only one side knows would all seem to have come or gone.
    pub fn drop_callers(&mut self) {
        for side in &mut self.sides {
            side.contexts.iter_mut().for_each(|context| context.parent = None);
            side.folded_calls.clear();
        }
    }
}

/// `libssl.so.3`, `libc-2.31.so` and `libstd-0123456789abcdef.so` without their version or hash.
fn module_stem(name: &str) -> &str {
    let name = name.split_once(".so").map_or(name, |(stem, _)| stem);
    let is_version = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    name.rsplit_once('-').filter(|(_, last)| is_hash(last) || is_version(last)).map_or(name, |(stem, _)| stem)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_rebuild_changes_is_left_out_of_a_name() {
        let modules = ["libssl.so.3", "libc-2.31.so", "libstd-0123456789abcdef.so", "ld-linux.so.2"];
        assert_eq!(modules.map(module_stem), ["libssl", "libc", "libstd", "ld-linux"]);
    }
}
