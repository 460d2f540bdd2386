//! The run's functions, numbered when they are first reached and named only at the end.

use crate::api::{AddressRange, Options};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use whycpu_address::{LinkAddress, RunAddress};
use whycpu_linux::machine::monotonic_ns;
use whycpu_linux::process::{Mapping, Process, root_of};
use whycpu_profile::{Function, Id, JIT_MODULE, Module, Pattern, Profile};
use whycpu_symbols::{Catalog, Image, JitNames, Preparer, remapped};

/// A row of [`Routines`]. It stands in for a function's id until the profile is put together.
pub type RoutineId = Id<Function>;
/// What a thread runs before its first instruction.
pub const NOBODY: RoutineId = Id::new(0);
pub type UnitId = usize;
/// A file's device, inode, size and time of change. The vDSO has zeros.
type FileKey = [u64; 5];

const EVERYWHERE: Range<u64> = 0..u64::MAX;

/// What kind of code a routine is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Function,
    /// A PLT stub or a split-off part such as `foo.cold`. It works for whoever ran before it.
    Part,
    /// All the code of a module that lies in no known function.
    Loose,
}

/// An ELF file, or one process's generated code.
struct Unit {
    source: Source,
    loose: RoutineId,
    /// By link-time start. In loose code, these are the addresses that were entered.
    routines: BTreeMap<u64, RoutineId>,
    /// The starts of the functions that `--only` names.
    selected: Vec<u64>,
    /// And those that `--trigger` names.
    triggers: Vec<u64>,
    counted: Range<u64>,
}

enum Source {
    Image { image: Arc<Image>, base: u64 },
    Generated(Box<JitNames>),
}

struct Routine {
    unit: UnitId,
    start: u64,
    shape: Shape,
    is_stub: bool,
    selected: bool,
    switches_goroutine: bool,
    /// The name and end of generated code, as published when it ran.
    published: Option<(String, u64)>,
    /// The function whose body this part is. Other functions call it directly, after inlining the rest.
    whole: Option<RoutineId>,
    /// When loose code was first entered here, on the monotonic clock.
    entered_ns: u64,
}

/// What [`Routines::find`] knows of a link-time address.
pub struct Found {
    pub routine: RoutineId,
    pub shape: Shape,
    pub bounds: Range<u64>,
    pub counted: bool,
    /// The addresses around it that are in, or out of, the counted range as it is.
    pub equally_counted: Range<u64>,
    pub switches_goroutine: bool,
}

/// Every module and function that the run has reached, shared by its processes.
pub struct Routines {
    units: Vec<Unit>,
    files: FxHashMap<FileKey, UnitId>,
    /// By PID, when an earlier program's generated code ended. Its perf map says nothing of the next one's.
    generated_until: FxHashMap<u32, u64>,
    rows: Vec<Routine>,
    only: Vec<Pattern>,
    trigger: Option<Pattern>,
    range: Option<AddressRange>,
    next_is_executable: bool,
    preparer: Option<Preparer>,
    /// The names in `only` and `trigger` that some module has.
    pub known_names: Vec<String>,
    /// Whether a module matched the counted range.
    pub range_was_loaded: bool,
}

impl Routines {
    pub fn new(options: &Options) -> Self {
        Self {
            units: Vec::new(),
            files: FxHashMap::default(),
            generated_until: FxHashMap::default(),
            rows: vec![Routine::new(0, 0, Shape::Loose)],
            only: options.only.iter().map(|name| Pattern::new(name)).collect(),
            trigger: options
                .tracing
                .as_ref()
                .and_then(|tracing| tracing.trigger.as_deref())
                .map(Pattern::new),
            range: options.range.clone(),
            next_is_executable: false,
            preparer: None,
            known_names: Vec::new(),
            range_was_loaded: false,
        }
    }

    /// Says that the next file to be loaded is a program, which a range without a module may refer to.
    pub fn expect_executable(&mut self) {
        self.next_is_executable = self.units.is_empty();
    }

    /// The ELF file behind `mapping` and its load bias, if there is one.
    pub fn load(&mut self, process: &Process, mapping: &Mapping) -> Option<(UnitId, Arc<Image>, u64)> {
        let (key, image) = self.open(process, mapping)?;
        let bias = mapping.start.wrapping_sub(image.link_address(mapping.offset)?.0);
        Some(self.add_file(key, image, bias))
    }

    /// The same for code that was copied from one of `origins` to its own addresses.
    pub fn load_copy(
        &mut self,
        process: &Process,
        copy: &Mapping,
        origins: &[Mapping],
    ) -> Option<(UnitId, Arc<Image>, u64)> {
        let mut last_key = None;
        let (image, bias) = remapped::original(process, copy, origins, |origin| {
            let (key, image) = self.open(process, origin)?;
            last_key = Some(key);
            Some(image)
        })?;
        Some(self.add_file(last_key?, image, bias.0))
    }

    fn open(&self, process: &Process, mapping: &Mapping) -> Option<(FileKey, Arc<Image>)> {
        let is_vdso = mapping.path == Path::new("[vdso]");
        if !is_vdso && !mapping.has_file() {
            return None;
        }
        let file = (!is_vdso).then(|| process.open_mapped(mapping).ok()).flatten();
        let key = match file.as_ref().and_then(|file| file.metadata().ok()) {
            Some(file) => [file.dev(), file.ino(), file.len(), file.mtime() as u64, file.mtime_nsec() as u64],
            None => [mapping.device.0.into(), mapping.inode, 0, 0, 0],
        };
        let image = match (self.files.get(&key).and_then(|&unit| self.image(unit)), file) {
            (Some(image), _) => image.clone(),
            (None, Some(file)) => Arc::new(Image::open(file, &mapping.path, &root_of(process.pid())).ok()?),
            (None, None) if is_vdso => {
                let mut bytes = vec![0; (mapping.end - mapping.start) as usize];
                process.memory().ok()?.read(mapping.start, &mut bytes).ok()?;
                Arc::new(Image::from_bytes("[vdso]", bytes).ok()?)
            }
            (None, None) => Arc::new(Image::from_memory(process, mapping).ok()?),
        };
        Some((key, image))
    }

    fn add_file(&mut self, key: FileKey, image: Arc<Image>, bias: u64) -> (UnitId, Arc<Image>, u64) {
        let unit = self.files.get(&key).copied().unwrap_or_else(|| self.add_image(image.clone(), bias));
        self.files.insert(key, unit);
        (unit, image, bias)
    }

    fn add_image(&mut self, image: Arc<Image>, bias: u64) -> UnitId {
        let mut selected = Vec::new();
        for name in self.only.iter().map(Pattern::as_str) {
            let found = image.find(name);
            self.known_names.extend(found.first().map(|_| name.to_owned()));
            selected.extend(found.into_iter().map(|bounds| bounds.start.0));
        }
        let is_executable = std::mem::take(&mut self.next_is_executable);
        let in_range = self.range.as_ref().is_some_and(|range| {
            range.module.as_ref().map_or(is_executable, |module| names_module(module, image.module_name()))
        });
        self.range_was_loaded |= in_range;
        let base = image.link_address(0).unwrap_or_default().0.wrapping_add(bias);
        self.add_unit(Source::Image { image, base }, selected, in_range)
    }

    /// Starts the unit for the generated code of `process`.
    pub fn add_generated(&mut self, process: &Process) -> UnitId {
        let names = JitNames::of(process).unwrap_or_else(|| JitNames::new(&root_of(process.pid()), 0, 0));
        let mut names = names.started_at(self.generated_until.get(&process.pid()).copied().unwrap_or(0));
        names.refresh();
        self.add_unit(Source::Generated(Box::new(names)), Vec::new(), false)
    }

    fn add_unit(&mut self, source: Source, selected: Vec<u64>, in_range: bool) -> UnitId {
        let unit = self.units.len();
        let loose = self.add(Routine::new(unit, 0, Shape::Loose));
        let triggers: Vec<u64> = match (&source, &self.trigger) {
            (Source::Image { image, .. }, Some(name)) => {
                image.find(name.as_str()).into_iter().map(|bounds| bounds.start.0).collect()
            }
            _ => Vec::new(),
        };
        self.known_names.extend(triggers.first().and(self.trigger.as_ref()).map(|name| name.as_str().into()));
        let counted = match &self.range {
            None => EVERYWHERE,
            Some(range) if in_range => range.addresses.clone(),
            Some(_) => 0..0,
        };
        self.units.push(Unit { source, loose, routines: BTreeMap::new(), selected, triggers, counted });
        unit
    }

    fn add(&mut self, routine: Routine) -> RoutineId {
        self.rows.push(routine);
        Id::new(self.rows.len() - 1)
    }

    /// Reads the last names of `unit`, whose process is ending or about to run another program.
    pub fn end_generated(&mut self, unit: UnitId, pid: u32) {
        self.jit_names(unit).into_iter().for_each(JitNames::finish);
        self.generated_until.insert(pid, monotonic_ns());
    }

    pub fn add_jitdumps<'a>(&mut self, unit: UnitId, mapped: impl Iterator<Item = &'a Path>) {
        if let Source::Generated(names) = &mut self.units[unit].source {
            mapped.filter(|path| JitNames::is_jitdump(path)).for_each(|path| names.add_jitdump(path));
        }
    }

    /// The names of `unit`, if it is generated code.
    pub fn jit_names(&mut self, unit: UnitId) -> Option<&mut JitNames> {
        match &mut self.units[unit].source {
            Source::Generated(names) => Some(names),
            Source::Image { .. } => None,
        }
    }

    pub fn image(&self, unit: UnitId) -> Option<&Arc<Image>> {
        match &self.units[unit].source {
            Source::Image { image, .. } => Some(image),
            Source::Generated(_) => None,
        }
    }

    /// The routine that holds a link-time `address`.
    pub fn find(&mut self, unit: UnitId, address: u64) -> Found {
        let bounded = match &self.units[unit].source {
            Source::Image { image, .. } => {
                image.function_at(LinkAddress(address)).map(|bounds| (bounds.start.0..bounds.end.0, None))
            }
            Source::Generated(names) => names
                .now_at(RunAddress(address))
                .map(|(bounds, name)| (bounds.start.0..bounds.end.0, Some(name.to_owned()))),
        };
        let (routine, bounds) = match bounded {
            Some((bounds, None)) => (self.in_image(unit, bounds.start), bounds),
            Some((bounds, Some(name))) => (self.published(unit, &bounds, name), bounds),
            None => (self.units[unit].loose, EVERYWHERE),
        };
        let range = &self.units[unit].counted;
        let equally_counted = match address {
            _ if address < range.start => 0..range.start,
            _ if address < range.end => range.clone(),
            _ => range.end..u64::MAX,
        };
        let Routine { shape, switches_goroutine, .. } = self.rows[routine.index()];
        Found {
            routine,
            shape,
            bounds,
            counted: range.contains(&address),
            equally_counted,
            switches_goroutine,
        }
    }

    /// The function that is taken to start at `address` in loose code, because control went there.
    pub fn entered_at(&mut self, unit: UnitId, address: u64) -> RoutineId {
        self.unpublished(unit, address).unwrap_or_else(|| {
            self.add_start(Routine {
                entered_ns: monotonic_ns(),
                ..Routine::new(unit, address, Shape::Function)
            })
        })
    }

    /// The routine without a name that starts at `address`, unless other code has taken its place.
    fn unpublished(&self, unit: UnitId, address: u64) -> Option<RoutineId> {
        let routine = *self.units[unit].routines.get(&address)?;
        let row = &self.rows[routine.index()];
        let is_replaced = matches!(&self.units[unit].source,
            Source::Generated(names) if names.is_replaced_since(RunAddress(address), row.entered_ns));
        (row.published.is_none() && !is_replaced).then_some(routine)
    }

    fn in_image(&mut self, unit: UnitId, start: u64) -> RoutineId {
        if let Some(&routine) = self.units[unit].routines.get(&start) {
            return routine;
        }
        let mut routine = Routine::new(unit, start, Shape::Part);
        if let Some(image) = self.image(unit).cloned() {
            routine.whole = image.outlined_from(LinkAddress(start)).map(|whole| self.in_image(unit, whole.0));
            if routine.whole.is_none()
                && image.is_entry(LinkAddress(start))
                && !image.is_plt(LinkAddress(start))
            {
                routine.shape = Shape::Function;
            }
            routine.is_stub = routine.shape == Shape::Part
                && (image.is_plt(LinkAddress(start)) || image.known_name(LinkAddress(start)).is_some());
            routine.switches_goroutine = image.is_go()
                && matches!(image.known_name(LinkAddress(start)).as_deref(), Some("gogo" | "runtime.gogo"));
            self.preparer.get_or_insert_with(Preparer::start).prepare(&image, LinkAddress(start));
        }
        self.add_start(routine)
    }

    fn published(&mut self, unit: UnitId, bounds: &Range<u64>, name: String) -> RoutineId {
        let published = Some((name, bounds.end));
        if let Some(&routine) = self.units[unit].routines.get(&bounds.start) {
            let is_same_code = self.unpublished(unit, bounds.start).is_some();
            let row = &mut self.rows[routine.index()];
            if is_same_code || row.published == published {
                row.published = published;
                return routine;
            }
        }
        let name = published.as_ref().map_or("", |(name, _)| name);
        let selected: Vec<_> = self.only.iter().filter(|only| only.fit(name, JIT_MODULE).is_some()).collect();
        for only in selected.iter().map(|only| only.as_str()) {
            if !self.known_names.iter().any(|known| known == only) {
                self.known_names.push(only.to_owned());
            }
        }
        let selected = !selected.is_empty();
        let routine = Routine { published, selected, ..Routine::new(unit, bounds.start, Shape::Function) };
        self.add_start(routine)
    }

    fn add_start(&mut self, mut routine: Routine) -> RoutineId {
        let (unit, start) = (routine.unit, routine.start);
        routine.selected |= self.units[unit].selected.contains(&start);
        let id = self.add(routine);
        self.units[unit].routines.insert(start, id);
        id
    }

    /// Whether entering `routine` starts the counting.
    pub fn is_selected(&self, routine: RoutineId) -> bool {
        self.only.is_empty() || self.rows[routine.index()].selected
    }

    pub fn is_trigger(&self, routine: RoutineId) -> bool {
        let row = &self.rows[routine.index()];
        match (&row.published, &self.trigger) {
            (Some((name, _)), Some(trigger)) => trigger.fit(name, JIT_MODULE).is_some(),
            _ => self.units.get(row.unit).is_some_and(|unit| unit.triggers.contains(&row.start)),
        }
    }

    /// Whether `pattern` fits the name that `routine` has by now.
    pub fn has_name(&self, routine: RoutineId, pattern: &Pattern) -> bool {
        let row = &self.rows[routine.index()];
        let fit = match (&row.published, self.image(row.unit)) {
            (Some((name, _)), _) => pattern.fit(name, JIT_MODULE),
            (None, Some(image)) if row.shape != Shape::Loose => {
                pattern.fit(&image.name(LinkAddress(row.start)), image.module_name())
            }
            _ => None,
        };
        fit.is_some()
    }

    /// Whether `routine` stays a part even if it is called, as a PLT stub does.
    pub fn is_stub(&self, routine: RoutineId) -> bool {
        self.rows[routine.index()].is_stub
    }

    /// The shape of `routine`, which is being called. Without symbols, hand-written code such as LuaJIT's
    /// interpreter can look like a split-off part until then.
    pub fn called(&mut self, routine: RoutineId) -> Shape {
        let row = &mut self.rows[routine.index()];
        if row.shape == Shape::Part && !row.is_stub {
            row.shape = Shape::Function;
        }
        row.shape
    }

    /// The function whose body `part` is, if it is one.
    pub fn whole(&self, part: RoutineId) -> Option<RoutineId> {
        self.rows[part.index()].whole
    }

    pub fn is_loose(&self, routine: RoutineId) -> bool {
        self.rows[routine.index()].shape == Shape::Loose
    }

    /// The routine that owns the instruction at a link-time `address` of `loose` code: the nearest one that was
    /// entered before it.
    pub fn owner(&self, loose: RoutineId, address: u64) -> RoutineId {
        let unit = self.units.get(self.rows[loose.index()].unit);
        unit.and_then(|unit| unit.routines.range(..=address).next_back())
            .map_or(loose, |(_, &entered)| entered)
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// The row of `unit` in a profile.
    pub fn module(&self, unit: UnitId, catalog: &mut Catalog, profile: &mut Profile) -> Id<Module> {
        let Some(Source::Image { image, base }) = self.units.get(unit).map(|unit| &unit.source) else {
            return catalog.region(profile, JIT_MODULE);
        };
        let module = catalog.module(profile, image);
        profile.modules[module].base.get_or_insert(whycpu_profile::RunAddress(*base));
        module
    }

    /// The row of `routine` in a profile.
    pub fn function(&self, routine: RoutineId, catalog: &mut Catalog, profile: &mut Profile) -> Id<Function> {
        let row = &self.rows[routine.index()];
        let module = self.module(row.unit, catalog, profile);
        let (name, bounds) = match (self.units.get(row.unit).map(|unit| &unit.source), &row.published) {
            (None, _) => (JIT_MODULE.to_owned(), None),
            _ if row.shape == Shape::Loose => (profile.modules[module].name.clone(), None),
            // Only the debug file tells, so its entries were counted as calls of its own.
            (Some(Source::Image { image, .. }), _)
                if row.shape == Shape::Function && image.is_part(LinkAddress(row.start)) =>
            {
                (
                    image.name(LinkAddress(row.start)),
                    image.function_at(LinkAddress(row.start)).map(|it| it.start.0..it.end.0),
                )
            }
            (Some(Source::Image { image, .. }), _) => {
                return catalog.function(profile, image, LinkAddress(row.start));
            }
            (_, Some((name, end))) => (name.clone(), Some(row.start..*end)),
            (Some(Source::Generated(names)), None) => match names.at(RunAddress(row.start), row.entered_ns) {
                Some((bounds, name)) => (name.to_owned(), Some(bounds.start.0..bounds.end.0)),
                None => (format!("{JIT_MODULE}+{:#x}", row.start), Some(row.start..row.start)),
            },
        };
        let function =
            catalog.named(profile, module, &name, bounds.map(|it| RunAddress(it.start)..RunAddress(it.end)));
        profile.functions[function].size.take_if(|size| *size == 0);
        function
    }
}

impl Routine {
    fn new(unit: UnitId, start: u64, shape: Shape) -> Self {
        Self {
            unit,
            start,
            shape,
            is_stub: false,
            selected: false,
            switches_goroutine: false,
            published: None,
            whole: None,
            entered_ns: 0,
        }
    }
}

/// `libc`, `libc.so.6` and `/lib/libc.so.6` all name `libc.so.6`.
pub fn names_module(wanted: &str, file_name: &str) -> bool {
    let wanted = wanted.rsplit('/').next().unwrap_or(wanted);
    file_name.strip_prefix(wanted).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '-']))
}
