//! Tells what each of the interpreter's own functions does, with or without their names.

use super::program::is_only_interpreter;
use super::remote::Remote;
use crate::interpreter::{InterpreterFunctions, Role};
use rustc_hash::FxHashSet;
use std::sync::Arc;
use whycpu_address::{LinkAddress, LoadBias, RunAddress};
use whycpu_symbols::{Image, UnwoundFrame};

/// The function that runs bytecode. A stack that shows it is a Python one.
pub(super) const EVALUATOR: &str = "_PyEval_EvalFrameDefault";
/// The distance of `tp_traverse` from `ob_type` in a type object.
const TRAVERSE_FIELD: u64 = 176;
const CONTAINERS: [&str; 4] = ["PyList_Type", "PyTuple_Type", "PyDict_Type", "PyFunction_Type"];

pub(super) struct NativeFunctions {
    functions: InterpreterFunctions,
    /// The addresses of the types of [`CONTAINERS`].
    containers: Vec<u64>,
    /// The functions that list what a container refers to, which only the collector calls.
    traversers: FxHashSet<LinkAddress>,
}

impl NativeFunctions {
    pub fn new(image: &Arc<Image>, bias: LoadBias) -> Self {
        let mut functions = InterpreterFunctions::new(image, bias, "python", role_of);
        functions.evaluator = image.symbol(EVALUATOR);
        functions.is_alone = functions.is_alone || is_only_interpreter(image);
        let loaded = |name| Some(bias.loaded(image.symbol(name)?).0);
        let containers = CONTAINERS.into_iter().filter_map(loaded).collect();
        Self { functions, containers, traversers: FxHashSet::default() }
    }

    /// The role of each of `frames`.
    pub fn roles(&mut self, remote: &mut Remote, frames: &[UnwoundFrame]) -> Vec<Role> {
        if self.traversers.is_empty() {
            self.find_traversers(remote);
        }
        let mut is_collecting = false;
        let role = |frame: &UnwoundFrame| {
            let start = self.functions.start(frame.address);
            let traverses = start.is_some_and(|start| self.traversers.contains(&start));
            let calls_traverser = std::mem::replace(&mut is_collecting, traverses);
            let Some(start) = start else { return Role::Shown };
            let role = self.functions.role_mut(start);
            if (traverses || calls_traverser) && *role != Role::Evaluator {
                *role = Role::Collector;
            }
            *role
        };
        frames.iter().map(role).collect()
    }

    /// Finds none until the loader has filled in the types.
    fn find_traversers(&mut self, remote: &mut Remote) {
        for &object in &self.containers {
            let field = remote.layout.object_type + TRAVERSE_FIELD;
            let function = remote.pointer(object, field);
            let start = function.and_then(|function| self.functions.start(RunAddress(function)));
            self.traversers.extend(start);
        }
    }
}

fn role_of(name: &str) -> Option<Role> {
    /// How the names of built-in functions and modules begin.
    const BUILT_IN: [&str; 8] =
        ["builtin_", "list_sort", "sre_", "_sre_", "_io_", "os_", "time_", "take_gil"];
    if name.starts_with("gc_collect") || name == "_PyGC_Collect" {
        Some(Role::Collector)
    } else if name == "Py_BytesMain" || BUILT_IN.iter().any(|prefix| name.starts_with(prefix)) {
        Some(Role::Shown)
    } else {
        // A tail-calling evaluator has a function for each bytecode. Those save no registers, so the evaluator's frame
        // shows theirs, with the next bytecode's address.
        let is_internal = name.trim_start_matches('_').starts_with("Py") || name.starts_with("_TAIL_CALL_");
        is_internal.then_some(Role::Internal)
    }
}
