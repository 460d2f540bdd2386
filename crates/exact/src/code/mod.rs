//! What lies at each address of one address space: which function, and whether it can change.

mod allocators;
mod arrival;
mod compiled;
mod recorded;
mod registry;
mod routines;
mod scripts;
mod target;
mod unwind;
mod writers;

pub use allocators::Allocator;
pub use arrival::{Arrival, BranchAddress, BranchKind, OpenCall, Role, Scripting};
pub use recorded::{Recorded, TEXT_BYTES};
pub use registry::{Registry, lock};
pub use routines::{NO_ROUTINE, RoutineId, RoutineKind, Routines};
pub use writers::{Exposed, Writers};

use crate::api::RunEvent;
use routines::{GENERATED, ModuleId};
use scripts::CountedInterpreter;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use whycpu_address::{LinkAddress, LoadBias, RunAddress};
use whycpu_linux::process::{Mapping, Memory, Process};
use whycpu_runtimes::{CompiledScripts, EntryRegisters};
use whycpu_symbols::{Image, JitNames, Unwinder, remapped};

/// The executable memory of one address space.
pub struct Code {
    pub registry: Arc<Registry>,
    /// Tells it from the run's other address spaces.
    pub number: u32,
    pub process: Process,
    pub memory: Memory,
    /// The first that it has loaded, if its functions are counted.
    pub interpreter: Option<CountedInterpreter>,
    /// Names what its JavaScript engine has compiled, if it has one.
    compiled_scripts: Option<CompiledScripts>,
    /// Those of the thread for which code is being looked up.
    pub entry_registers: EntryRegisters,
    /// The executable mappings when last read, less those that have changed since. Sorted.
    mappings: Vec<Area>,
    generated: Option<ModuleId>,
    unwinder: Option<Unwinder>,
    /// Whether a followed process has opened its /proc/PID/mem for writing.
    is_exposed: bool,
    /// Whether one of its files has an allocator that is recognised, and whether one has any that is not.
    has_allocator: bool,
    hides_allocator: bool,
    is_finished: bool,
}

struct Area {
    mapping: Mapping,
    /// The files whose code it may be a copy of.
    origins: Vec<Mapping>,
    /// Found when its code first runs.
    contents: Option<Contents>,
    /// Whether it maps a file that may be written to. That is found with its contents.
    is_exposed: bool,
}

#[derive(Clone)]
struct Contents {
    module_id: ModuleId,
    image: Option<Arc<Image>>,
    bias: LoadBias,
}

/// A read-only mapping of a file's code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Loaded {
    pub addresses: Range<RunAddress>,
    module_id: ModuleId,
    bias: LoadBias,
}

impl Area {
    fn addresses(&self) -> Range<RunAddress> {
        RunAddress(self.mapping.start)..RunAddress(self.mapping.end)
    }

    fn loaded(&self) -> Option<Loaded> {
        let Contents { module_id, bias, .. } =
            *self.contents.as_ref().filter(|contents| contents.image.is_some())?;
        let Mapping { writable, shared, .. } = self.mapping;
        (!writable && !shared && !self.is_exposed && !remapped::may_be_copy(&self.mapping))
            .then_some(Loaded { addresses: self.addresses(), module_id, bias })
    }
}

/// What is known of the code at an address. It holds for the other addresses in `extent` too.
#[derive(Clone, Debug)]
pub struct CodeInfo {
    pub routine: RoutineId,
    pub kind: RoutineKind,
    /// Run-time addresses. Empty where nothing can run.
    pub extent: Range<RunAddress>,
    /// The load bias of its module.
    pub bias: LoadBias,
    /// Whether the code can change without a system call.
    pub changeable: bool,
    /// Whether it lies in the range of addresses to count.
    pub counted: bool,
    /// Whether it is the code by which Go moves to another goroutine.
    pub switches_goroutine: bool,
    /// Whether it is the evaluator of the interpreter, or a part of that.
    pub is_evaluator: bool,
    /// The whole function, of which `extent` may be a part.
    pub bounds: Range<RunAddress>,
    module_id: ModuleId,
    /// For unnamed code, its image. Functions of that may lie inside `extent`, and are not covered.
    amid: Option<Arc<Image>>,
}

impl CodeInfo {
    /// Whether these facts hold for `address` too.
    pub fn covers(&self, address: RunAddress) -> bool {
        self.extent.contains(&address)
            && self.amid.as_ref().is_none_or(|image| image.function_at(self.linked(address)).is_none())
    }

    /// The link-time form of `address`.
    pub fn linked(&self, address: RunAddress) -> LinkAddress {
        self.bias.linked(address)
    }
}

impl Code {
    pub fn open(registry: Arc<Registry>, pid: u32) -> io::Result<Self> {
        let process = Process::open(pid)?;
        let memory = process.writable_memory()?;
        Ok(Self {
            number: registry.number_space(),
            registry,
            process,
            memory,
            interpreter: None,
            compiled_scripts: None,
            entry_registers: EntryRegisters::default(),
            mappings: Vec::new(),
            generated: None,
            unwinder: None,
            is_exposed: false,
            has_allocator: false,
            hides_allocator: false,
            is_finished: false,
        })
    }

    /// What lies at `address`.
    pub fn info_at(&mut self, address: RunAddress) -> CodeInfo {
        let (contents, mut extent, changeable) = match self.area(address) {
            Some(index) => {
                let contents = self.contents(index);
                let Mapping { readable, writable, shared, .. } = self.mappings[index].mapping;
                let is_exposed = self.is_exposed || self.mappings[index].is_exposed;
                (contents, self.mappings[index].addresses(), readable && (writable || shared || is_exposed))
            }
            None => (self.generated(), address..address, false),
        };
        let Contents { module_id, image, bias } = contents;
        let linked = bias.linked(address);
        let found = self.registry.routines().find(module_id, linked);
        let mut narrow = |bounds: &Range<LinkAddress>| {
            extent.start = extent.start.max(RunAddress(address.0.saturating_sub(linked - bounds.start)));
            extent.end = extent.end.min(address.saturating_add(bounds.end - linked));
        };
        narrow(&found.bounds);
        narrow(&found.equally_counted);
        CodeInfo {
            routine: found.routine,
            kind: found.kind,
            extent,
            bias,
            changeable,
            counted: found.counted,
            switches_goroutine: found.switches_goroutine,
            is_evaluator: self
                .interpreter
                .as_ref()
                .is_some_and(|interpreter| interpreter.is_evaluator(address)),
            bounds: bias.loaded(found.bounds.start)..bias.loaded(found.bounds.end),
            module_id,
            amid: image.filter(|_| found.kind == RoutineKind::Unnamed),
        }
    }

    /// As [`Self::info_at`], but first reads the names that a JIT has published since the last time.
    pub fn refreshed_info_at(&mut self, address: RunAddress) -> CodeInfo {
        let info = self.info_at(address);
        if Some(info.module_id) != self.generated {
            return info;
        }
        self.look_at_generated(info.module_id, address);
        self.info_at(address)
    }

    fn look_at_generated(&mut self, module_id: ModuleId, address: RunAddress) {
        let may_find_jvm = self.registry.routines().jit_names(module_id).is_some_and(|names| {
            names.refresh();
            !names.reads_jvm()
        });
        let jvm =
            may_find_jvm.then(|| self.mappings.iter().position(|area| JitNames::is_jvm(&area.mapping.path)));
        let jvm = jvm.flatten().map(|index| self.contents(index));
        if let Some(names) = self.registry.routines().jit_names(module_id) {
            if let Some(Contents { image: Some(image), bias, .. }) = jvm {
                names.add_jvm(&image, bias);
            }
            names.look(address, u64::MAX);
        }
        // What the runtime itself publishes says more, such as the tier.
        let has_map = self.registry.routines().jit_names(module_id).is_some_and(|names| !names.is_empty());
        if let Some(scripts) = self.compiled_scripts.as_mut().filter(|_| !has_map) {
            let (code, function) = scripts
                .at(address, self.entry_registers)
                .unwrap_or((address..address.saturating_add(1), None));
            self.registry.routines().compiled_names(module_id).note(code, function.as_deref());
        }
    }

    /// The transfer that a `branch` to `address` amounts to. `info` describes that address.
    pub fn arrival(&self, branch: BranchKind, info: &CodeInfo, address: RunAddress) -> Arrival {
        let mut routines = self.registry.routines();
        let kind = if branch == BranchKind::Call { routines.called(info.routine) } else { info.kind };
        let (routine, role) = match (kind, branch) {
            (RoutineKind::Function, _) if address == info.bounds.start => (info.routine, Role::Entry),
            (RoutineKind::Function, _) => (info.routine, Role::Middle),
            (RoutineKind::Unnamed, BranchKind::Call) => {
                (routines.entered_at(info.module_id, info.linked(address)), Role::Entry)
            }
            (RoutineKind::Unnamed, BranchKind::Jump) => {
                (routines.entered_at(info.module_id, info.linked(address)), Role::Unknown)
            }
            (RoutineKind::Part | RoutineKind::Unnamed, _) => routines
                .whole(info.routine)
                .map_or((info.routine, Role::Transparent), |whole| (whole, Role::Middle)),
        };
        Arrival {
            routine,
            branch,
            role,
            selected: routines.is_selected(routine),
            counted: info.counted,
            allocator: routines.allocator(routine).filter(|_| info.counted),
            is_from_stub: false,
            is_to_plt: role == Role::Transparent && routines.is_plt(routine),
            from: BranchAddress::UNKNOWN,
            scripting: if info.is_evaluator { Scripting::Evaluator } else { Scripting::None },
        }
    }

    /// The transfer of a jump within unnamed code that may be a return, as from the JVM's interpreter.
    pub fn return_by_jump(&self, info: &CodeInfo, address: RunAddress) -> Arrival {
        Arrival { branch: BranchKind::Jump, ..self.arrival(BranchKind::Return, info, address) }
    }

    /// The transfer of a thread that is found at `address`, without having been seen to get there.
    pub fn found_at(&mut self, address: RunAddress) -> Arrival {
        let info = self.refreshed_info_at(address);
        self.arrival(BranchKind::Return, &info, address)
    }

    /// As [`Self::found_at`], for code whose name has been looked up before.
    pub fn found_again_at(&mut self, address: RunAddress) -> Arrival {
        let info = self.info_at(address);
        self.arrival(BranchKind::Return, &info, address)
    }

    /// Forgets what was mapped in `range`.
    pub fn forget(&mut self, range: &Range<RunAddress>) {
        self.interpreter.take_if(|interpreter| interpreter.is_lost_with(range));
        self.mappings
            .retain(|area| area.addresses().end <= range.start || range.end <= area.addresses().start);
    }

    /// Notes that code may be written to from now on, and gives the ranges here that were trusted until now.
    pub fn distrust(&mut self, exposed: &Exposed) -> Vec<Range<RunAddress>> {
        match exposed {
            Exposed::Memory(pid) => {
                let inner_id = || self.process.status().ok().map(|status| status.inner_id);
                let is_news = !self.is_exposed && (self.process.pid() == *pid || inner_id() == Some(*pid));
                self.is_exposed |= is_news;
                is_news.then_some(RunAddress(0)..RunAddress::MAX).into_iter().collect()
            }
            Exposed::File(inode) => {
                let is_news = |area: &&mut Area| !area.is_exposed && area.mapping.inode == *inode;
                let mark = |area: &mut Area| {
                    area.is_exposed = true;
                    area.addresses()
                };
                self.mappings.iter_mut().filter(is_news).map(mark).collect()
            }
        }
    }

    /// Whether the program's requests to its heap allocator can be counted, by the code that has run.
    pub fn knows_allocator(&self) -> bool {
        self.has_allocator && !self.hides_allocator
    }

    /// The files whose code has run.
    pub fn loaded(&self) -> impl Iterator<Item = Loaded> {
        self.mappings.iter().filter_map(Area::loaded)
    }

    pub fn loaded_at(&mut self, address: RunAddress) -> Option<Loaded> {
        let index = self.area(address)?;
        self.contents(index);
        self.mappings[index].loaded()
    }

    /// The executable mappings.
    pub fn mappings(&mut self) -> impl Iterator<Item = &Mapping> {
        if self.mappings.is_empty() {
            self.read_mappings();
        }
        self.mappings.iter().map(|area| &area.mapping)
    }

    /// Notes the program's own file, and gives an address in it.
    pub fn note_executable(&mut self) -> Option<(ModuleId, RunAddress)> {
        let entry = RunAddress(self.process.entry_point()?);
        let index = self.area(entry)?;
        self.registry.routines().expect_executable();
        Some((self.contents(index).module_id, entry))
    }

    /// Reads the names of generated code, while the process's files can still be reached.
    pub fn finish(&mut self) {
        if std::mem::replace(&mut self.is_finished, true) {
            return;
        }
        self.registry.options.notice(RunEvent::SpaceEnding { space: self.number, memory: &self.memory });
        if let Some(module_id) = self.generated {
            self.read_mappings();
            self.registry.routines().end_generated(module_id, self.process.pid());
        }
    }

    fn known_area(&self, address: RunAddress) -> Option<usize> {
        let index = self.mappings.partition_point(|area| area.addresses().end <= address);
        self.mappings.get(index).is_some_and(|area| area.addresses().start <= address).then_some(index)
    }

    fn area(&mut self, address: RunAddress) -> Option<usize> {
        self.known_area(address).or_else(|| {
            self.read_mappings();
            self.known_area(address)
        })
    }

    fn read_mappings(&mut self) {
        let Ok(maps) = self.process.maps() else { return };
        // The kernel only pretends that there is code at `[vsyscall]`.
        let code = maps.iter().filter(|mapping| mapping.executable && mapping.start.cast_signed() >= 0);
        let with_contents = |mapping: Mapping| {
            let old = self.known_area(RunAddress(mapping.start)).map(|index| &self.mappings[index]);
            let old = old.filter(|old| old.mapping == mapping);
            Area {
                contents: old.and_then(|old| old.contents.clone()),
                is_exposed: old.is_some_and(|old| old.is_exposed),
                origins: remapped::neighbours(&maps, &mapping),
                mapping,
            }
        };
        self.mappings = code.cloned().map(with_contents).collect();
        if let Some(module_id) = self.generated {
            self.registry
                .routines()
                .add_jitdumps(module_id, self.mappings.iter().map(|area| &*area.mapping.path));
        }
    }

    fn contents(&mut self, index: usize) -> Contents {
        if let Some(contents) = &self.mappings[index].contents {
            return contents.clone();
        }
        let Area { mapping, origins, .. } = &self.mappings[index];
        let mut routines = self.registry.routines();
        let loaded = routines
            .load_copy(&self.process, mapping, origins)
            .or_else(|| routines.load(&self.process, mapping));
        if let Some(allocators) = loaded.as_ref().map(|loaded| routines.allocators(loaded.0)) {
            self.has_allocator |= !allocators.is_empty();
            self.hides_allocator |= allocators.is_any_hidden;
        }
        if let Some((_, image, bias)) = &loaded
            && self.interpreter.is_none()
            && self.registry.options.counts_scripts()
        {
            match CountedInterpreter::find(self.process.pid(), image, *bias) {
                Some(Ok(interpreter)) => self.interpreter = Some(interpreter),
                Some(Err(reason)) => routines.uncounted_interpreter = Some(reason),
                None => {}
            }
        }
        drop(routines);
        if let (Some((_, image, _)), None) = (&loaded, &self.compiled_scripts) {
            self.compiled_scripts = CompiledScripts::of(image, || target::open(self.process.pid()));
        }
        let is_elf_file = loaded.is_some() && mapping.has_file() && !mapping.deleted;
        self.registry.options.notice(RunEvent::Mapped {
            space: self.number,
            pid: self.process.pid(),
            mapping,
            is_elf_file,
        });
        // Any process may write to a file of bare code, as a way to run more.
        let is_exposed = mapping.has_file()
            && !(loaded.is_some() && self.registry.writers().trust(&self.process, mapping));
        self.mappings[index].is_exposed = is_exposed;
        let contents = match loaded {
            Some((module_id, image, bias)) => Contents { module_id, image: Some(image), bias },
            None => self.generated(),
        };
        self.mappings[index].contents.insert(contents).clone()
    }

    fn generated(&mut self) -> Contents {
        let module_id = *self.generated.get_or_insert_with(|| {
            let mut routines = self.registry.routines();
            let module_id = routines.add_generated(&self.process);
            routines.add_jitdumps(module_id, self.mappings.iter().map(|area| &*area.mapping.path));
            module_id
        });
        Contents { module_id, image: None, bias: GENERATED }
    }
}
