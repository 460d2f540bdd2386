//! What lies at each address of one address space: which function, and whether it can change.

mod arrival;
mod registry;
mod routines;
mod unwind;
mod writers;

pub use arrival::{Arrival, Frame, Role, Way};
pub use registry::{Registry, lock};
pub use routines::{NOBODY, RoutineId, Routines, Shape};
pub use writers::{Exposed, Writers};

use crate::api::Happening;
use routines::UnitId;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use whycpu_address::{LinkAddress, LoadBias, RunAddress};
use whycpu_linux::process::{Mapping, Memory, Process};
use whycpu_symbols::{Image, JitNames, Unwinder, remapped};

/// The executable memory of one address space.
pub struct Code {
    pub registry: Arc<Registry>,
    /// Tells it from the run's other address spaces.
    pub number: u32,
    pub process: Process,
    pub memory: Memory,
    /// The executable mappings when last read, less those that have changed since. Sorted.
    mappings: Vec<Area>,
    generated: Option<UnitId>,
    unwinder: Option<Unwinder>,
    /// Whether a followed process has opened its /proc/PID/mem for writing.
    is_exposed: bool,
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
    unit: UnitId,
    image: Option<Arc<Image>>,
    bias: u64,
}

/// A read-only mapping of a file's code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Loaded {
    pub addresses: Range<u64>,
    unit: UnitId,
    bias: u64,
}

impl Area {
    fn loaded(&self) -> Option<Loaded> {
        let Contents { unit, bias, .. } =
            *self.contents.as_ref().filter(|contents| contents.image.is_some())?;
        let Mapping { start, end, writable, shared, .. } = self.mapping;
        (!writable && !shared && !self.is_exposed && !remapped::may_be_copy(&self.mapping))
            .then_some(Loaded { addresses: start..end, unit, bias })
    }
}

/// The facts that hold for an address and for its neighbours in `extent`.
#[derive(Clone, Debug)]
pub struct Place {
    pub routine: RoutineId,
    pub shape: Shape,
    /// Run-time addresses. Empty where nothing can run.
    pub extent: Range<u64>,
    /// The run-time address less the link-time one.
    pub bias: u64,
    /// Whether the code can change without a system call.
    pub changeable: bool,
    /// Whether it lies in the range of addresses to count.
    pub counted: bool,
    /// Whether it is the code by which Go moves to another goroutine.
    pub switches_goroutine: bool,
    /// The whole function, of which `extent` may be a part.
    pub bounds: Range<u64>,
    unit: UnitId,
    /// Set for loose code, amid which this image's functions may lie.
    amid: Option<Arc<Image>>,
}

impl Place {
    /// Whether these facts hold for `address` too.
    pub fn covers(&self, address: u64) -> bool {
        self.extent.contains(&address)
            && self
                .amid
                .as_ref()
                .is_none_or(|image| image.function_at(LinkAddress(self.linked(address))).is_none())
    }

    /// The link-time form of `address`.
    pub fn linked(&self, address: u64) -> u64 {
        address.wrapping_sub(self.bias)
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
            mappings: Vec::new(),
            generated: None,
            unwinder: None,
            is_exposed: false,
            is_finished: false,
        })
    }

    /// What lies at `address`.
    pub fn place(&mut self, address: u64) -> Place {
        let (contents, mut extent, changeable) = match self.area(address) {
            Some(index) => {
                let contents = self.contents(index);
                let Mapping { start, end, readable, writable, shared, .. } = self.mappings[index].mapping;
                let is_exposed = self.is_exposed || self.mappings[index].is_exposed;
                (contents, start..end, readable && (writable || shared || is_exposed))
            }
            None => (self.generated(), address..address, false),
        };
        let Contents { unit, image, bias } = contents;
        let linked = address.wrapping_sub(bias);
        let found = self.registry.routines().find(unit, linked);
        let mut narrow = |bounds: &Range<u64>| {
            extent.start = extent.start.max(address.saturating_sub(linked - bounds.start));
            extent.end = extent.end.min(address.saturating_add(bounds.end - linked));
        };
        narrow(&found.bounds);
        narrow(&found.equally_counted);
        Place {
            routine: found.routine,
            shape: found.shape,
            extent,
            bias,
            changeable,
            counted: found.counted,
            switches_goroutine: found.switches_goroutine,
            bounds: found.bounds.start.wrapping_add(bias)..found.bounds.end.wrapping_add(bias),
            unit,
            amid: image.filter(|_| found.shape == Shape::Loose),
        }
    }

    /// The same for code that may be new, and so may have had its name published just now.
    pub fn new_place(&mut self, address: u64) -> Place {
        let place = self.place(address);
        if Some(place.unit) != self.generated {
            return place;
        }
        self.look_at_generated(place.unit, address);
        self.place(address)
    }

    fn look_at_generated(&mut self, unit: UnitId, address: u64) {
        let has_map = self.registry.routines().jit_names(unit).is_some_and(|names| {
            names.refresh();
            !names.is_empty() && !names.reads_jvm()
        });
        let jvm = has_map.then(|| self.mappings.iter().position(|area| JitNames::is_jvm(&area.mapping.path)));
        let jvm = jvm.flatten().map(|index| self.contents(index));
        if let Some(names) = self.registry.routines().jit_names(unit) {
            if let Some(Contents { image: Some(image), bias, .. }) = jvm {
                names.add_jvm(&image, LoadBias(bias));
            }
            names.look(RunAddress(address), u64::MAX);
        }
    }

    /// What it means for the stack of calls that control gets to `address`, which lies at `place`.
    pub fn arrival(&self, way: Way, place: &Place, address: u64) -> Arrival {
        let mut routines = self.registry.routines();
        let shape = if way == Way::Call { routines.called(place.routine) } else { place.shape };
        let (routine, role) = match (shape, way) {
            (Shape::Function, _) if address == place.bounds.start => (place.routine, Role::Entry),
            (Shape::Function, _) => (place.routine, Role::Middle),
            (Shape::Loose, Way::Call) => {
                (routines.entered_at(place.unit, place.linked(address)), Role::Entry)
            }
            (Shape::Loose, Way::Jump) => {
                (routines.entered_at(place.unit, place.linked(address)), Role::Unknown)
            }
            (Shape::Part | Shape::Loose, _) => routines
                .whole(place.routine)
                .map_or((place.routine, Role::Borrowed), |whole| (whole, Role::Middle)),
        };
        Arrival {
            routine,
            way,
            role,
            selected: routines.is_selected(routine),
            counted: place.counted,
            is_from_stub: false,
        }
    }

    /// The arrival of a jump within loose code that may have left the running frame.
    pub fn return_by_jump(&self, place: &Place, address: u64) -> Arrival {
        Arrival { way: Way::Jump, ..self.arrival(Way::Return, place, address) }
    }

    /// The arrival of a thread that is found at `address`.
    pub fn found_at(&mut self, address: u64) -> Arrival {
        let place = self.new_place(address);
        self.arrival(Way::Return, &place, address)
    }

    /// The same where no new name can have been published.
    pub fn found_again_at(&mut self, address: u64) -> Arrival {
        let place = self.place(address);
        self.arrival(Way::Return, &place, address)
    }

    /// Forgets what was mapped in `range`.
    pub fn forget(&mut self, range: &Range<u64>) {
        self.mappings.retain(|area| area.mapping.end <= range.start || range.end <= area.mapping.start);
    }

    /// Notes that code is `exposed`, and gives the addresses here that this is news for.
    pub fn distrust(&mut self, exposed: &Exposed) -> Vec<Range<u64>> {
        match exposed {
            Exposed::Memory(pid) => {
                let inner_id = || self.process.status().ok().map(|status| status.inner_id);
                let is_news = !self.is_exposed && (self.process.pid() == *pid || inner_id() == Some(*pid));
                self.is_exposed |= is_news;
                is_news.then_some(0..u64::MAX).into_iter().collect()
            }
            Exposed::File(inode) => {
                let is_news = |area: &&mut Area| !area.is_exposed && area.mapping.inode == *inode;
                let mark = |area: &mut Area| {
                    area.is_exposed = true;
                    area.mapping.start..area.mapping.end
                };
                self.mappings.iter_mut().filter(is_news).map(mark).collect()
            }
        }
    }

    /// The files whose code has run.
    pub fn loaded(&self) -> impl Iterator<Item = Loaded> {
        self.mappings.iter().filter_map(Area::loaded)
    }

    pub fn loaded_at(&mut self, address: u64) -> Option<Loaded> {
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
    pub fn note_executable(&mut self) -> Option<(UnitId, u64)> {
        let entry = self.process.entry_point()?;
        let index = self.area(entry)?;
        self.registry.routines().expect_executable();
        Some((self.contents(index).unit, entry))
    }

    /// Reads the names of generated code, while the process's files can still be reached.
    pub fn finish(&mut self) {
        if std::mem::replace(&mut self.is_finished, true) {
            return;
        }
        self.registry.options.notice(Happening::SpaceEnding { space: self.number, memory: &self.memory });
        if let Some(unit) = self.generated {
            self.read_mappings();
            self.registry.routines().end_generated(unit, self.process.pid());
        }
    }

    fn known_area(&self, address: u64) -> Option<usize> {
        let index = self.mappings.partition_point(|area| area.mapping.end <= address);
        self.mappings.get(index).is_some_and(|area| area.mapping.start <= address).then_some(index)
    }

    fn area(&mut self, address: u64) -> Option<usize> {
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
            let old = self.known_area(mapping.start).map(|index| &self.mappings[index]);
            let old = old.filter(|old| old.mapping == mapping);
            Area {
                contents: old.and_then(|old| old.contents.clone()),
                is_exposed: old.is_some_and(|old| old.is_exposed),
                origins: remapped::neighbours(&maps, &mapping),
                mapping,
            }
        };
        self.mappings = code.cloned().map(with_contents).collect();
        if let Some(unit) = self.generated {
            self.registry.routines().add_jitdumps(unit, self.mappings.iter().map(|area| &*area.mapping.path));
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
        drop(routines);
        let is_elf_file = loaded.is_some() && mapping.has_file() && !mapping.deleted;
        self.registry.options.notice(Happening::Mapped {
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
            Some((unit, image, bias)) => Contents { unit, image: Some(image), bias },
            None => self.generated(),
        };
        self.mappings[index].contents.insert(contents).clone()
    }

    fn generated(&mut self) -> Contents {
        let unit = *self.generated.get_or_insert_with(|| {
            let mut routines = self.registry.routines();
            let unit = routines.add_generated(&self.process);
            routines.add_jitdumps(unit, self.mappings.iter().map(|area| &*area.mapping.path));
            unit
        });
        Contents { unit, image: None, bias: 0 }
    }
}
