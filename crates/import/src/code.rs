//! Gives the threads, modules, functions and lines that a file names their rows in a profile.

use rustc_hash::FxHashMap;
use whycpu_profile::{
    Function, INLINED_MARK, Id, Location, Module, Position, Process, Profile, SourceFile, StackFrame, Thread,
};
use whycpu_symbols::demangle;

/// Stands for the stack of a sample that has none.
pub const NO_STACK: &str = "[no stack]";

/// A profile under construction.
#[derive(Default)]
pub struct Code {
    pub profile: Profile,
    processes: FxHashMap<u32, Id<Process>>,
    threads: FxHashMap<(u32, u32, String), Id<Thread>>,
    modules: FxHashMap<String, Id<Module>>,
    functions: FxHashMap<(Id<Module>, String, u64), Id<Function>>,
    files: FxHashMap<String, Id<SourceFile>>,
    locations: FxHashMap<(Id<SourceFile>, u32), Id<Location>>,
}

impl Code {
    /// An id that the file does not give is 0.
    pub fn thread(&mut self, pid: u32, tid: u32, name: &str) -> Id<Thread> {
        let Profile { processes, threads, .. } = &mut self.profile;
        let new = || processes.add(Process { pid, ..Process::default() });
        let process = *self.processes.entry(pid).or_insert_with(new);
        let new = || threads.add(Thread { process, tid, name: name.into() });
        *self.threads.entry((pid, tid, name.into())).or_insert_with(new)
    }

    /// The executable, library or script at `path`, or a region such as `[kernel]`. With an empty path, it is the
    /// nameless module of all code whose place the file does not give.
    pub fn module(&mut self, path: &str) -> Id<Module> {
        *self.modules.entry(path.into()).or_insert_with(|| {
            let name = path.rsplit('/').find(|part| !part.is_empty()).unwrap_or(path).into();
            let path = (!path.is_empty() && !path.starts_with('[')).then(|| path.into());
            self.profile.modules.add(Module { name, path, ..Module::default() })
        })
    }

    /// The function that a file calls `label`. `namesake` tells apart those of one name and module.
    pub fn function(&mut self, module: Id<Module>, label: &str, namesake: u64) -> Id<Function> {
        *self.functions.entry((module, label.into(), namesake)).or_insert_with(|| {
            let (name, is_inlined) = label.strip_suffix(INLINED_MARK).map_or((label, false), |it| (it, true));
            let is_mangled = name.starts_with("_Z") || name.starts_with("_R");
            let name = if is_mangled { demangle(name) } else { name.into() };
            self.profile.functions.add(Function { is_inlined, ..Function::new(name, module, None) })
        })
    }

    /// The source file at `path`, unless that is empty.
    pub fn file(&mut self, path: &str) -> Option<Id<SourceFile>> {
        let new = || self.profile.source_files.add(SourceFile { path: path.into(), text: None });
        (!path.is_empty()).then(|| *self.files.entry(path.into()).or_insert_with(new))
    }

    /// A line of `file`, if both are known. Lines count from 1.
    pub fn location(&mut self, file: Option<Id<SourceFile>>, line: u64) -> Option<Id<Location>> {
        let (file, line) = (file?, u32::try_from(line).ok().filter(|&line| line > 0)?);
        let new = || self.profile.locations.add(Location { file, line, inlined: None });
        Some(*self.locations.entry((file, line)).or_insert_with(new))
    }

    /// The frame of `function` at a line of `file`.
    pub fn frame(&mut self, function: Id<Function>, file: Option<Id<SourceFile>>, line: u64) -> StackFrame {
        let location = self.location(file, line);
        StackFrame { function, position: location.map(|_| Position::on_line(line as u32)), location }
    }

    /// The frame of a function of which only the name is known.
    pub fn bare_frame(&mut self, module: &str, label: &str) -> StackFrame {
        let module = self.module(module);
        StackFrame { function: self.function(module, label, 0), position: None, location: None }
    }

    /// Makes `module` the program of every process.
    pub fn set_executable(&mut self, module: Option<Id<Module>>) {
        self.profile.processes.iter_mut().for_each(|process| process.executable = module);
    }
}
