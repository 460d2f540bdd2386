//! Tells what each of the interpreter's own functions does, with or without their names.

use super::remote::Remote;
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::OnceCell;
use std::sync::Arc;
use whycpu_address::{LinkAddress, LoadBias, RunAddress};
use whycpu_symbols::{Image, UnwoundFrame, disassemble};

/// The function that runs bytecode. A stack that shows it is a Python one.
pub(super) const EVALUATOR: &str = "_PyEval_EvalFrameDefault";
/// The distance of `tp_traverse` from `ob_type` in a type object.
const TRAVERSE_FIELD: u64 = 176;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// Runs bytecode.
    Evaluator,
    /// Does what a line of Python says, such as adding numbers or making a call, and is charged to that line.
    Internal,
    /// Collects reference cycles.
    Collector,
    /// Means something to a Python programmer, or lies in another module.
    Shown,
}

pub(super) struct NativeFunctions {
    image: Arc<Image>,
    bias: LoadBias,
    /// Whether the image is the interpreter and no more, unlike a program that it is linked into.
    is_alone: bool,
    /// The start of the function at each address that has been met.
    starts: FxHashMap<LinkAddress, LinkAddress>,
    roles: FxHashMap<LinkAddress, Role>,
    /// Finding these takes milliseconds, so it waits until a stack shows some function's split-off part.
    evaluator_parts: OnceCell<Vec<LinkAddress>>,
    /// The functions that list what a container refers to, which only the collector calls.
    traversers: FxHashSet<LinkAddress>,
}

impl NativeFunctions {
    pub fn new(image: &Arc<Image>, bias: LoadBias) -> Self {
        Self {
            image: image.clone(),
            bias,
            is_alone: image.module_name().trim_start_matches("lib").starts_with("python"),
            starts: FxHashMap::default(),
            roles: image
                .exported_symbol(EVALUATOR)
                .map(|start| (start, Role::Evaluator))
                .into_iter()
                .collect(),
            evaluator_parts: OnceCell::new(),
            traversers: FxHashSet::default(),
        }
    }

    /// The role of each of `frames`.
    pub fn roles(&mut self, remote: &mut Remote, frames: &[UnwoundFrame]) -> Vec<Role> {
        if self.traversers.is_empty() {
            self.find_traversers(remote);
        }
        let mut is_collecting = false;
        let role = |frame: &UnwoundFrame| {
            let start = self.start(frame.address);
            let traverses = start.is_some_and(|start| self.traversers.contains(&start));
            let calls_traverser = std::mem::replace(&mut is_collecting, traverses);
            let Some(start) = start else { return Role::Shown };
            let role = self.roles.entry(start).or_insert_with(|| {
                let parts =
                    || self.evaluator_parts.get_or_init(|| evaluator_parts(&self.image).unwrap_or_default());
                if !self.image.is_entry(start) && parts().contains(&start) {
                    return Role::Evaluator;
                }
                role_of(self.image.known_name(start), self.is_alone)
            });
            if (traverses || calls_traverser) && *role != Role::Evaluator {
                *role = Role::Collector;
            }
            *role
        };
        frames.iter().map(role).collect()
    }

    fn start(&mut self, address: RunAddress) -> Option<LinkAddress> {
        let linked = self.bias.linked(address);
        self.image.bytes_at(linked)?;
        let find = || self.image.function_at(linked).map_or(linked, |function| function.start);
        Some(*self.starts.entry(linked).or_insert_with(find))
    }

    /// Finds none until the loader has filled in the types.
    fn find_traversers(&mut self, remote: &mut Remote) {
        for name in ["PyList_Type", "PyTuple_Type", "PyDict_Type", "PyFunction_Type"] {
            let object = self.image.exported_symbol(name).map(|object| self.bias.loaded(object).0);
            let function =
                object.and_then(|object| remote.pointer(object, remote.layout.object_type + TRAVERSE_FIELD));
            let start = function.and_then(|function| self.start(RunAddress(function)));
            self.traversers.extend(start);
        }
    }
}

/// The start of each part that the compiler split off the evaluator.
fn evaluator_parts(image: &Image) -> Option<Vec<LinkAddress>> {
    let bounds = image.function_at(image.exported_symbol(EVALUATOR)?)?;
    let code = image.bytes_at(bounds.start)?.get(..(bounds.end - bounds.start) as usize)?;
    let jumps =
        disassemble(std::env::consts::ARCH, bounds.start, code).into_iter().filter(|jump| !jump.is_call);
    let targets = jumps.filter_map(|jump| jump.target).filter(|target| !bounds.contains(target));
    let parts =
        targets.filter(|&target| !image.is_entry(target)).filter_map(|target| image.function_at(target));
    Some(parts.map(|part| part.start).collect())
}

fn role_of(name: Option<String>, is_alone: bool) -> Role {
    /// How the names of built-in functions and modules begin.
    const BUILT_IN: [&str; 8] =
        ["builtin_", "list_sort", "sre_", "_sre_", "_io_", "os_", "time_", "take_gil"];
    let Some(name) = name else { return if is_alone { Role::Internal } else { Role::Shown } };
    let name = name.split('.').next().unwrap_or_default();
    if name.starts_with("gc_collect") || name == "_PyGC_Collect" {
        Role::Collector
    } else if name == "main" || name == "Py_BytesMain" {
        Role::Shown
    } else if name.trim_start_matches('_').starts_with("Py") {
        Role::Internal
    } else if !is_alone || BUILT_IN.iter().any(|prefix| name.starts_with(prefix)) {
        Role::Shown
    } else {
        Role::Internal
    }
}
