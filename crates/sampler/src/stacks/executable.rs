//! A process's executable, and where its threads begin in it.

use super::namer::StackNamer;
use super::space::AddressSpace;
use whycpu_address::LinkAddress;
use whycpu_profile::{Function, Id, Module};

/// What is known of a process's executable.
#[derive(Default)]
pub struct Executable {
    /// After an `exec`, this is the former program until the new one has been identified.
    pub module: Option<Id<Module>>,
    /// Its first instruction. It is `None` until the present program has been identified.
    pub entry_point: Option<LinkAddress>,
    /// Its `main`, if it has that name.
    pub main: Option<Id<Function>>,
    /// Where its other threads begin, if its runtime starts them without the C library.
    pub thread_start: Option<Id<Function>>,
}

impl Executable {
    pub fn is_identified(&self) -> bool {
        self.entry_point.is_some()
    }

    /// Fills it in from the executable that is mapped in `space`.
    pub fn identify(&mut self, space: &AddressSpace, namer: &mut StackNamer) {
        let Some((image, bias)) = space.mappings.executable(&namer.images) else { return };
        let symbols = &mut namer.symbols;
        let module = Some(symbols.module(image, bias));
        if self.module == module && self.is_identified() {
            return;
        }
        let mut function = |name| Some(symbols.in_image(image, bias, image.symbol(name)?).function);
        let (main, thread_start) = if image.is_go() {
            (function("main.main"), function("runtime.mstart.abi0").or_else(|| function("runtime.mstart")))
        } else {
            (function("main"), None)
        };
        *self = Self { module, entry_point: Some(image.entry_point()), main, thread_start };
    }
}
