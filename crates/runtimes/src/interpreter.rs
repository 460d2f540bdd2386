//! Tells what each of an interpreter's own functions does, with or without their names.

use crate::runtime::MixedFrame;
use rustc_hash::FxHashMap;
use std::cell::OnceCell;
use std::sync::Arc;
use whycpu_address::{LinkAddress, LoadBias, RunAddress};
use whycpu_symbols::{Image, disassemble};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// Runs bytecode.
    Evaluator,
    /// Does what a line of the script says, such as adding numbers or making a call, and is charged to that line.
    Internal,
    /// Collects garbage.
    Collector,
    /// Means something to the script's programmer, or lies in another module.
    Shown,
}

/// The functions of the image that holds an interpreter.
pub(crate) struct InterpreterFunctions {
    /// The start of the function that runs bytecode. It must be set before any role is asked for.
    pub evaluator: Option<LinkAddress>,
    image: Arc<Image>,
    bias: LoadBias,
    /// Whether the image is the interpreter and no more, unlike a program that it is linked into.
    pub is_alone: bool,
    role_by_name: fn(&str) -> Option<Role>,
    /// The start of the function at each address that has been met.
    starts: FxHashMap<LinkAddress, LinkAddress>,
    roles: FxHashMap<LinkAddress, Role>,
    /// Finding these takes milliseconds, so it waits until a stack shows some function's split-off part.
    evaluator_parts: OnceCell<Vec<LinkAddress>>,
}

impl InterpreterFunctions {
    /// `program` is how the name of the interpreter's own executable begins.
    pub fn new(
        image: &Arc<Image>,
        bias: LoadBias,
        program: &str,
        role_by_name: fn(&str) -> Option<Role>,
    ) -> Self {
        Self {
            evaluator: None,
            image: image.clone(),
            bias,
            is_alone: image.module_name().trim_start_matches("lib").starts_with(program),
            role_by_name,
            starts: FxHashMap::default(),
            roles: FxHashMap::default(),
            evaluator_parts: OnceCell::new(),
        }
    }

    /// The start of the function at `address`, if that lies in the image.
    pub fn start(&mut self, address: RunAddress) -> Option<LinkAddress> {
        let linked = self.bias.linked(address);
        self.image.bytes_at(linked)?;
        let find = || self.image.function_at(linked).map_or(linked, |function| function.start);
        Some(*self.starts.entry(linked).or_insert_with(find))
    }

    /// The same, unless `address` lies in a part that has been split off its function.
    pub fn entry(&mut self, address: RunAddress) -> Option<LinkAddress> {
        self.start(address).filter(|&start| self.image.is_entry(start))
    }

    /// The role of the code at `address`.
    pub fn role_at(&mut self, address: RunAddress) -> Role {
        self.start(address).map_or(Role::Shown, |start| *self.role_mut(start))
    }

    /// The role of the function at `start`, for a caller that may know better.
    pub fn role_mut(&mut self, start: LinkAddress) -> &mut Role {
        self.roles.entry(start).or_insert_with(|| {
            let find_parts =
                || self.evaluator.and_then(|it| evaluator_parts(&self.image, it)).unwrap_or_default();
            let is_part = || self.evaluator_parts.get_or_init(find_parts).contains(&start);
            if self.evaluator == Some(start) || !self.image.is_entry(start) && is_part() {
                return Role::Evaluator;
            }
            let name = self.image.known_name(start);
            let by_name = name.as_deref().and_then(|name| match name.split('.').next()? {
                "main" => Some(Role::Shown),
                name => (self.role_by_name)(name),
            });
            by_name.unwrap_or(if self.is_alone { Role::Internal } else { Role::Shown })
        })
    }
}

/// The start of each part that the compiler split off the evaluator.
fn evaluator_parts(image: &Image, evaluator: LinkAddress) -> Option<Vec<LinkAddress>> {
    let bounds = image.function_at(evaluator)?;
    let code = image.bytes_at(bounds.start)?.get(..(bounds.end - bounds.start) as usize)?;
    let jumps =
        disassemble(std::env::consts::ARCH, bounds.start, code).into_iter().filter(|jump| !jump.is_call);
    let targets = jumps.filter_map(|jump| jump.target).filter(|target| !bounds.contains(target));
    let parts =
        targets.filter(|&target| !image.is_entry(target)).filter_map(|target| image.function_at(target));
    Some(parts.map(|part| part.start).collect())
}

/// Adds a frame of the collector. What that calls is its own work, unless it runs a finalizer.
pub(crate) fn add_collector(frames: &mut Vec<MixedFrame>) {
    let finalizer = frames.iter().rposition(|it| matches!(it, MixedFrame::Script { .. }));
    frames.truncate(finalizer.map_or(0, |last| last + 1));
    frames.push(MixedFrame::Collector);
}
