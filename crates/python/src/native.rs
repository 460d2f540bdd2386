//! Tells what each of the interpreter's own functions does, with or without their names.

use crate::remote::Remote;
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::Arc;
use whycpu_address::LinkAddress;
use whycpu_symbols::{Image, UnwoundFrame as Frame, disassemble};

/// The function that runs bytecode. A stack that shows it is a Python one.
pub const EVALUATOR: &str = "_PyEval_EvalFrameDefault";
/// The distance of `tp_traverse` from `ob_type` in a type object.
const TRAVERSE_FIELD: u64 = 176;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// Runs bytecode.
    Evaluator,
    /// Does what a line of Python says, such as adding numbers or making a call, and is charged to that line.
    Machinery,
    Collector,
    /// Means something to a Python programmer, or lies in another module.
    Shown,
}

pub(crate) struct Native {
    image: Arc<Image>,
    bias: u64,
    /// Whether the image is the interpreter and no more, unlike a program that it is linked into.
    is_alone: bool,
    /// By link-time address: the start of the function there.
    starts: FxHashMap<u64, u64>,
    roles: FxHashMap<u64, Role>,
    /// The functions that list what a container refers to, which only the collector calls.
    traversers: FxHashSet<u64>,
}

impl Native {
    pub fn new(image: &Arc<Image>, bias: u64) -> Self {
        Self {
            image: image.clone(),
            bias,
            is_alone: image.module_name().trim_start_matches("lib").starts_with("python"),
            starts: FxHashMap::default(),
            roles: evaluator_parts(image)
                .into_iter()
                .flatten()
                .map(|start| (start, Role::Evaluator))
                .collect(),
            traversers: FxHashSet::default(),
        }
    }

    pub fn roles(&mut self, remote: &mut Remote, frames: &[Frame]) -> Vec<Role> {
        if self.traversers.is_empty() {
            self.find_traversers(remote);
        }
        let mut is_collecting = false;
        let role = |frame: &Frame| {
            let start = self.start(frame.address.0);
            let traverses = start.is_some_and(|start| self.traversers.contains(&start));
            let calls_traverser = std::mem::replace(&mut is_collecting, traverses);
            let Some(start) = start else { return Role::Shown };
            let role = self
                .roles
                .entry(start)
                .or_insert_with(|| role_of(self.image.known_name(LinkAddress(start)), self.is_alone));
            if (traverses || calls_traverser) && *role != Role::Evaluator {
                *role = Role::Collector;
            }
            *role
        };
        frames.iter().map(role).collect()
    }

    fn start(&mut self, address: u64) -> Option<u64> {
        let linked = address.wrapping_sub(self.bias);
        self.image.bytes_at(LinkAddress(linked))?;
        let find = || self.image.function_at(LinkAddress(linked)).map_or(linked, |function| function.start.0);
        Some(*self.starts.entry(linked).or_insert_with(find))
    }

    /// Finds none until the loader has filled in the types.
    fn find_traversers(&mut self, remote: &mut Remote) {
        for name in ["PyList_Type", "PyTuple_Type", "PyDict_Type", "PyFunction_Type"] {
            let object = self.image.exported_symbol(name).map(|object| object.0.wrapping_add(self.bias));
            let function =
                object.and_then(|object| remote.pointer(object, remote.layout.object_type + TRAVERSE_FIELD));
            let start = function.and_then(|function| self.start(function));
            self.traversers.extend(start);
        }
    }
}

/// The start of the evaluator, and of each part that the compiler split off it.
fn evaluator_parts(image: &Image) -> Option<Vec<u64>> {
    let bounds = image.function_at(image.exported_symbol(EVALUATOR)?)?;
    let code = image.bytes_at(bounds.start)?.get(..(bounds.end - bounds.start) as usize)?;
    let jumps =
        disassemble(std::env::consts::ARCH, bounds.start, code).into_iter().filter(|jump| !jump.is_call);
    let targets = jumps.filter_map(|jump| jump.target).filter(|target| !bounds.contains(target));
    let parts =
        targets.filter(|&target| !image.is_entry(target)).filter_map(|target| image.function_at(target));
    Some(parts.map(|part| part.start.0).chain([bounds.start.0]).collect())
}

fn role_of(name: Option<String>, is_alone: bool) -> Role {
    /// How the names of built-in functions and modules begin.
    const BUILT_IN: [&str; 8] =
        ["builtin_", "list_sort", "sre_", "_sre_", "_io_", "os_", "time_", "take_gil"];
    let Some(name) = name else { return if is_alone { Role::Machinery } else { Role::Shown } };
    let name = name.split('.').next().unwrap_or_default();
    if name.starts_with("gc_collect") || name == "_PyGC_Collect" {
        Role::Collector
    } else if name == "main" || name == "Py_BytesMain" {
        Role::Shown
    } else if name.trim_start_matches('_').starts_with("Py") {
        Role::Machinery
    } else if !is_alone || BUILT_IN.iter().any(|prefix| name.starts_with(prefix)) {
        Role::Shown
    } else {
        Role::Machinery
    }
}
