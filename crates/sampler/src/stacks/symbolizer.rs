//! Gives each function that a stack shows its row in the tables of a profile.

use rustc_hash::FxHashSet;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use whycpu_address::{LinkAddress, LoadBias, RunAddress};
use whycpu_profile::{Function, Id, Module, Position, Profile, StackFrame};
use whycpu_runtimes::{Language, ScriptFunction, language_of_image, language_of_interpreter};
use whycpu_symbols::{Catalog, Image, Preparer};

/// Stands for all generated code whose runtime has published no name.
pub const UNNAMED_CODE: &str = "[unnamed generated code]";
/// The module of all generated code.
pub const JIT_MODULE: &str = "[jit]";
/// Stands for the garbage collector of a runtime that is read. A stripped interpreter has no names for its functions.
pub const COLLECTOR: &str = "[garbage collection]";
const UNKNOWN: &str = "[unknown]";

/// The rows of all functions that have been met.
pub struct Symbolizer {
    /// Only its modules, functions and locations are filled.
    pub tables: Profile,
    pub catalog: Catalog,
    /// The files that samples fell in, and that could not be opened.
    pub unreadable: FxHashSet<Id<Module>>,
    /// The functions that run the bytecode of a language whose runtime can be read.
    interpreters: Vec<(Id<Function>, &'static Language)>,
    /// The modules that are such a language's interpreter as a whole.
    interpreter_modules: Vec<(Id<Module>, &'static Language)>,
    preparer: Preparer,
    /// The functions that `preparer` has been given.
    prepared: FxHashSet<Id<Function>>,
}

impl Symbolizer {
    pub fn new(preparer: Preparer) -> Self {
        Self {
            tables: Profile::default(),
            catalog: Catalog::default(),
            unreadable: FxHashSet::default(),
            interpreters: Vec::new(),
            interpreter_modules: Vec::new(),
            preparer,
            prepared: FxHashSet::default(),
        }
    }

    /// Drops every row. The ids that were handed out are then void.
    pub fn clear(&mut self) {
        *self = Self::new(self.preparer.clone());
    }

    pub fn name_of(&self, frame: &StackFrame) -> &str {
        &self.tables.functions[frame.function].name
    }

    /// The language whose interpreter `frame` lies in, if its runtime can be read.
    pub fn language_of(&self, frame: &StackFrame) -> Option<&'static Language> {
        let by_function = self.interpreters.iter().find(|it| it.0 == frame.function).map(|it| it.1);
        let is_its_module = |it: &&(_, _)| it.0 == self.tables.functions[frame.function].module;
        by_function.or_else(|| Some(self.interpreter_modules.iter().find(is_its_module)?.1))
    }

    /// The row of an ELF file.
    pub fn module(&mut self, image: &Arc<Image>, bias: LoadBias) -> Id<Module> {
        let module = self.catalog.module(&mut self.tables, image);
        let base = &mut self.tables.modules[module].base;
        *base = base.or_else(|| Some(bias.loaded(image.link_address(0)?)));
        module
    }

    /// The frame at `address` in an ELF file.
    pub fn in_image(&mut self, image: &Arc<Image>, bias: LoadBias, address: LinkAddress) -> StackFrame {
        let known = self.tables.functions.len();
        let function = self.catalog.function(&mut self.tables, image, address);
        if self.tables.functions.len() > known {
            let module = self.module(image, bias);
            if self.interpreter_modules.iter().all(|&(known, _)| known != module) {
                self.interpreter_modules.extend(language_of_image(image).map(|it| (module, it)));
            }
            let language = language_of_interpreter(&self.tables.functions[function].name);
            self.interpreters.extend(language.filter(|it| it.attach.is_some()).map(|it| (function, it)));
        }
        StackFrame { function, position: Some(Position::at(address)), location: None }
    }

    /// Has the source lines of `function`, which holds `address`, read in the background, ahead of the report.
    pub fn prepare_lines(&mut self, function: Id<Function>, image: &Arc<Image>, address: LinkAddress) {
        // An interpreter's are a great many, and the script's frames take its place.
        if self.prepared.insert(function) && self.interpreters.iter().all(|&(it, _)| it != function) {
            self.preparer.prepare(image, address);
        }
    }

    /// The frame at `address` in generated code, whose bounds and name may be `known`.
    pub fn in_generated(
        &mut self,
        address: RunAddress,
        known: Option<(Range<RunAddress>, &str)>,
    ) -> StackFrame {
        let linked = LoadBias::default().linked(address);
        let module = self.catalog.region(&mut self.tables, JIT_MODULE);
        let (bounds, name) = known.map_or((None, UNNAMED_CODE), |(bounds, name)| (Some(bounds), name));
        let function = self.catalog.named(&mut self.tables, module, name, bounds);
        self.tables.functions[function].address.get_or_insert(linked);
        StackFrame { function, position: Some(Position::at(linked)), location: None }
    }

    /// The frame at `line` in a function of a script.
    pub fn in_script(&mut self, function: &ScriptFunction, line: Option<u32>) -> StackFrame {
        let module = self.catalog.script(&mut self.tables, &function.file);
        StackFrame {
            function: self.catalog.named(&mut self.tables, module, &function.name, None),
            position: line.map(Position::on_line),
            location: line.map(|line| self.catalog.location(&mut self.tables, &function.file, line)),
        }
    }

    /// The frame that stands for the garbage collector of `language`.
    pub fn in_collector(&mut self, language: &Language) -> StackFrame {
        self.by_name(&format!("[{}]", language.name.to_lowercase()), COLLECTOR)
    }

    /// The frame that stands for all code of a file that cannot be opened.
    pub fn in_unreadable(&mut self, path: &Path) -> StackFrame {
        let file = path.file_name().unwrap_or_default().to_string_lossy();
        let frame = self.by_name(&file, &format!("[{file}]"));
        self.unreadable.insert(self.tables.functions[frame.function].module);
        frame
    }

    /// The frame that stands for an address where nothing is known to be mapped.
    pub fn unknown(&mut self) -> StackFrame {
        self.by_name(UNKNOWN, UNKNOWN)
    }

    /// A frame that has no position, in a module that is no file.
    pub fn by_name(&mut self, module: &str, name: &str) -> StackFrame {
        let module = self.catalog.region(&mut self.tables, module);
        let function = self.catalog.named(&mut self.tables, module, name, None);
        StackFrame { function, position: None, location: None }
    }
}
