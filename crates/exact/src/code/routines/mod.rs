//! The run's functions, numbered when they are first reached and named only at the end.

mod rows;

use super::allocators::{Allocator, Allocators};
use super::compiled::CompiledNames;
use super::recorded::Recorded;
use crate::api::{AddressRange, Options};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use whycpu_address::{LinkAddress, LoadBias, RunAddress};
use whycpu_linux::machine::monotonic_ns;
use whycpu_linux::process::{Mapping, Process, root_of};
use whycpu_profile::{Function, Id, JIT_MODULE, Pattern};
use whycpu_runtimes::ScriptFunction;
use whycpu_symbols::{Image, JitNames, Preparer, remapped};

/// A row of [`Routines`]. It stands in for a function's id until the profile is put together.
pub type RoutineId = Id<Function>;
/// Stands for no function, as before a thread's first instruction.
pub const NO_ROUTINE: RoutineId = Id::new(0);
pub type ModuleId = usize;
/// A file's device, inode, size and time of change. The vDSO has zeros.
type FileKey = [u64; 5];

const EVERYWHERE: Range<LinkAddress> = LinkAddress(0)..LinkAddress::MAX;

/// Generated code has no file, so its run-time addresses serve as its link-time ones.
pub const GENERATED: LoadBias = LoadBias(0);

fn linked(generated: Range<RunAddress>) -> Range<LinkAddress> {
    GENERATED.linked(generated.start)..GENERATED.linked(generated.end)
}

/// What kind of code a routine is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RoutineKind {
    Function,
    /// A PLT stub, or a split-off part such as `foo.cold`. It is charged to the function that led to it.
    Part,
    /// All the code of a module that lies in no known function.
    Unnamed,
}

/// An ELF file, or one process's generated code.
struct CodeModule {
    source: Source,
    unnamed: RoutineId,
    /// By link-time start. In unnamed code, these are the addresses that were entered.
    routines: BTreeMap<LinkAddress, RoutineId>,
    /// The starts of the functions that `--only` names.
    selected: Vec<LinkAddress>,
    /// The starts of the functions that `--trigger` names.
    triggers: Vec<LinkAddress>,
    /// The starts of the functions that `--args` names.
    recorded: Vec<LinkAddress>,
    allocators: Allocators,
    compiled: CompiledNames,
    counted: Range<LinkAddress>,
}

enum Source {
    Image { image: Arc<Image>, base: RunAddress },
    Generated(Box<JitNames>),
}

struct Routine {
    module_id: ModuleId,
    start: LinkAddress,
    kind: RoutineKind,
    is_stub: bool,
    is_plt: bool,
    selected: bool,
    switches_goroutine: bool,
    allocator: Option<Allocator>,
    /// The name and end of generated code, as published when it ran.
    published: Option<(String, LinkAddress)>,
    /// Present for an interpreted function, with the line on which it starts.
    script: Option<(Arc<ScriptFunction>, Option<u32>)>,
    /// The function whose body this part is. Other functions call it directly, after inlining the rest.
    whole: Option<RoutineId>,
    /// When unnamed code was first entered here, on the monotonic clock.
    entered_ns: u64,
}

/// What [`Routines::find`] knows of a link-time address.
pub struct Found {
    pub routine: RoutineId,
    pub kind: RoutineKind,
    pub bounds: Range<LinkAddress>,
    pub counted: bool,
    /// The addresses around it for which `counted` is the same.
    pub equally_counted: Range<LinkAddress>,
    pub switches_goroutine: bool,
}

/// Every module and function that the run has reached, shared by its processes.
pub struct Routines {
    modules: Vec<CodeModule>,
    files: FxHashMap<FileKey, ModuleId>,
    /// By PID, when an earlier program's generated code ended. Its perf map says nothing of the next one's.
    generated_until: FxHashMap<u32, u64>,
    rows: Vec<Routine>,
    /// The interpreted functions, by file and name.
    scripts: FxHashMap<(String, String), RoutineId>,
    only: Vec<Pattern>,
    trigger: Option<Pattern>,
    recorded_names: Vec<String>,
    /// What is recorded of each such function that has been reached.
    recorded: FxHashMap<RoutineId, Arc<Recorded>>,
    range: Option<AddressRange>,
    counts_allocations: bool,
    next_is_executable: bool,
    preparer: Option<Preparer>,
    /// The names in `only`, `trigger` and `recorded_names` that some module has, and the toggles that a function has matched.
    pub known_names: Vec<String>,
    /// Whether a module matched the counted range.
    pub range_was_loaded: bool,
    /// Why the functions of some interpreter were not counted.
    pub uncounted_interpreter: Option<String>,
}

impl Routines {
    pub fn new(options: &Options) -> Self {
        Self {
            modules: Vec::new(),
            files: FxHashMap::default(),
            generated_until: FxHashMap::default(),
            rows: vec![Routine::new(0, LinkAddress(0), RoutineKind::Unnamed)],
            only: options.only.iter().map(|name| Pattern::new(name)).collect(),
            trigger: options
                .tracing
                .as_ref()
                .and_then(|tracing| tracing.trigger.as_deref())
                .map(Pattern::new),
            recorded_names: options.recorded().to_vec(),
            recorded: FxHashMap::default(),
            range: options.range.clone(),
            counts_allocations: options.tracing.is_none(),
            next_is_executable: false,
            preparer: None,
            known_names: Vec::new(),
            range_was_loaded: false,
            uncounted_interpreter: None,
            scripts: FxHashMap::default(),
        }
    }

    /// Says that the next file to be loaded is a program, which a range without a module may refer to.
    pub fn expect_executable(&mut self) {
        self.next_is_executable = self.modules.is_empty();
    }

    /// The ELF file behind `mapping` and its load bias, if there is one.
    pub fn load(&mut self, process: &Process, mapping: &Mapping) -> Option<(ModuleId, Arc<Image>, LoadBias)> {
        let (key, image) = self.open(process, mapping)?;
        let bias = LoadBias::between(image.link_address(mapping.offset)?, RunAddress(mapping.start));
        Some(self.add_file(key, image, bias))
    }

    /// As [`Self::load`], for code that the program has copied from one of `origins` and mapped in its place.
    pub fn load_copy(
        &mut self,
        process: &Process,
        copy: &Mapping,
        origins: &[Mapping],
    ) -> Option<(ModuleId, Arc<Image>, LoadBias)> {
        let mut last_key = None;
        let (image, bias) = remapped::original(process, copy, origins, |origin| {
            let (key, image) = self.open(process, origin)?;
            last_key = Some(key);
            Some(image)
        })?;
        Some(self.add_file(last_key?, image, bias))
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
        let image = match (self.files.get(&key).and_then(|&module_id| self.image(module_id)), file) {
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

    fn add_file(
        &mut self,
        key: FileKey,
        image: Arc<Image>,
        bias: LoadBias,
    ) -> (ModuleId, Arc<Image>, LoadBias) {
        let module_id = self.files.get(&key).copied().unwrap_or_else(|| self.add_image(image.clone(), bias));
        self.files.insert(key, module_id);
        (module_id, image, bias)
    }

    fn add_image(&mut self, image: Arc<Image>, bias: LoadBias) -> ModuleId {
        let selected = find_starts(&image, self.only.iter().map(Pattern::as_str), &mut self.known_names);
        let is_executable = std::mem::take(&mut self.next_is_executable);
        let in_range = self.range.as_ref().is_some_and(|range| {
            range.module.as_ref().map_or(is_executable, |module| names_module(module, image.module_name()))
        });
        self.range_was_loaded |= in_range;
        let base = bias.loaded(image.link_address(0).unwrap_or_default());
        self.add_module(Source::Image { image, base }, selected, in_range)
    }

    /// Starts the module for the generated code of `process`.
    pub fn add_generated(&mut self, process: &Process) -> ModuleId {
        let names = JitNames::of(process).unwrap_or_else(|| JitNames::new(&root_of(process.pid()), 0, 0));
        let mut names = names.started_at(self.generated_until.get(&process.pid()).copied().unwrap_or(0));
        names.refresh();
        self.add_module(Source::Generated(Box::new(names)), Vec::new(), false)
    }

    fn add_module(&mut self, source: Source, selected: Vec<LinkAddress>, in_range: bool) -> ModuleId {
        let module_id = self.modules.len();
        let unnamed = self.add(Routine::new(module_id, LinkAddress(0), RoutineKind::Unnamed));
        let (triggers, recorded) = match &source {
            Source::Image { image, .. } => (
                find_starts(image, self.trigger.iter().map(Pattern::as_str), &mut self.known_names),
                find_starts(image, self.recorded_names.iter().map(String::as_str), &mut self.known_names),
            ),
            Source::Generated(_) => Default::default(),
        };
        let counted = match &self.range {
            None => EVERYWHERE,
            Some(range) if in_range => range.addresses.clone(),
            Some(_) => Range::default(),
        };
        let allocators = match &source {
            Source::Image { image, .. } if self.counts_allocations => Allocators::of(image),
            _ => Allocators::default(),
        };
        self.modules.push(CodeModule {
            source,
            unnamed,
            routines: BTreeMap::new(),
            selected,
            triggers,
            recorded,
            allocators,
            compiled: CompiledNames::default(),
            counted,
        });
        module_id
    }

    fn add(&mut self, routine: Routine) -> RoutineId {
        self.rows.push(routine);
        Id::new(self.rows.len() - 1)
    }

    /// Reads the last names of `module_id`, whose process is ending or about to run another program.
    pub fn end_generated(&mut self, module_id: ModuleId, pid: u32) {
        self.jit_names(module_id).into_iter().for_each(JitNames::finish);
        self.generated_until.insert(pid, monotonic_ns());
    }

    pub fn add_jitdumps<'a>(&mut self, module_id: ModuleId, mapped: impl Iterator<Item = &'a Path>) {
        if let Source::Generated(names) = &mut self.modules[module_id].source {
            mapped.filter(|path| JitNames::is_jitdump(path)).for_each(|path| names.add_jitdump(path));
        }
    }

    /// The names of `module_id`, if it is generated code.
    pub fn jit_names(&mut self, module_id: ModuleId) -> Option<&mut JitNames> {
        match &mut self.modules[module_id].source {
            Source::Generated(names) => Some(names),
            Source::Image { .. } => None,
        }
    }

    pub(super) fn compiled_names(&mut self, module_id: ModuleId) -> &mut CompiledNames {
        &mut self.modules[module_id].compiled
    }

    pub fn image(&self, module_id: ModuleId) -> Option<&Arc<Image>> {
        match &self.modules.get(module_id)?.source {
            Source::Image { image, .. } => Some(image),
            Source::Generated(_) => None,
        }
    }

    /// The routine that holds a link-time `address`.
    pub fn find(&mut self, module_id: ModuleId, address: LinkAddress) -> Found {
        let bounded = match &self.modules[module_id].source {
            Source::Image { image, .. } => image.function_at(address).map(|bounds| (bounds, None)),
            Source::Generated(names) => names
                .now_at(GENERATED.loaded(address))
                .or_else(|| self.modules[module_id].compiled.at(GENERATED.loaded(address)))
                .map(|(bounds, name)| (linked(bounds), Some(name.to_owned()))),
        };
        let (routine, bounds) = match bounded {
            Some((bounds, None)) => (self.in_image(module_id, bounds.start), bounds),
            Some((bounds, Some(name))) => (self.published(module_id, &bounds, name), bounds),
            None => (self.modules[module_id].unnamed, EVERYWHERE),
        };
        let range = &self.modules[module_id].counted;
        let equally_counted = match address {
            _ if address < range.start => LinkAddress(0)..range.start,
            _ if address < range.end => range.clone(),
            _ => range.end..LinkAddress::MAX,
        };
        let Routine { kind, switches_goroutine, .. } = self.rows[routine.index()];
        Found {
            routine,
            kind,
            bounds,
            counted: range.contains(&address),
            equally_counted,
            switches_goroutine,
        }
    }

    /// The function that is taken to start at `address` in unnamed code, because control went there.
    pub fn entered_at(&mut self, module_id: ModuleId, address: LinkAddress) -> RoutineId {
        self.unpublished(module_id, address).unwrap_or_else(|| {
            self.add_start(Routine {
                entered_ns: monotonic_ns(),
                ..Routine::new(module_id, address, RoutineKind::Function)
            })
        })
    }

    /// The routine without a name that starts at `address`, unless other code has taken its place.
    fn unpublished(&self, module_id: ModuleId, address: LinkAddress) -> Option<RoutineId> {
        let routine = *self.modules[module_id].routines.get(&address)?;
        let row = &self.rows[routine.index()];
        let is_replaced = matches!(&self.modules[module_id].source,
            Source::Generated(names) if names.is_replaced_since(GENERATED.loaded(address), row.entered_ns));
        (row.published.is_none() && !is_replaced).then_some(routine)
    }

    fn in_image(&mut self, module_id: ModuleId, start: LinkAddress) -> RoutineId {
        if let Some(&routine) = self.modules[module_id].routines.get(&start) {
            return routine;
        }
        let mut routine = Routine::new(module_id, start, RoutineKind::Part);
        if let Some(image) = self.image(module_id).cloned() {
            routine.whole = image.outlined_from(start).map(|whole| self.in_image(module_id, whole));
            routine.allocator = self.modules[module_id].allocators.starting_at(start);
            routine.is_plt = image.is_plt(start);
            if routine.whole.is_none() && image.is_entry(start) && !routine.is_plt {
                routine.kind = RoutineKind::Function;
            }
            routine.is_stub =
                routine.kind == RoutineKind::Part && (routine.is_plt || image.known_name(start).is_some());
            routine.switches_goroutine =
                image.is_go() && matches!(image.known_name(start).as_deref(), Some("gogo" | "runtime.gogo"));
            self.preparer.get_or_insert_with(Preparer::start).prepare(&image, start);
        }
        self.add_start(routine)
    }

    fn published(&mut self, module_id: ModuleId, bounds: &Range<LinkAddress>, name: String) -> RoutineId {
        let published = Some((name, bounds.end));
        if let Some(&routine) = self.modules[module_id].routines.get(&bounds.start) {
            let is_same_code = self.unpublished(module_id, bounds.start).is_some();
            let row = &mut self.rows[routine.index()];
            if is_same_code || row.published == published {
                row.published = published;
                return routine;
            }
        }
        let name = published.as_ref().map_or("", |(name, _)| name);
        let selected = self.selects(name, JIT_MODULE);
        let routine =
            Routine { published, selected, ..Routine::new(module_id, bounds.start, RoutineKind::Function) };
        self.add_start(routine)
    }

    /// The routine of an interpreted `function`, which starts on `line`.
    pub(super) fn in_script(&mut self, function: &Arc<ScriptFunction>, line: Option<u32>) -> RoutineId {
        let key = (function.file.clone(), function.name.clone());
        self.scripts.get(&key).copied().unwrap_or_else(|| {
            let routine = Routine {
                script: Some((Arc::clone(function), line)),
                selected: self.selects(&function.name, &function.file),
                ..Routine::new(ModuleId::MAX, LinkAddress(0), RoutineKind::Function)
            };
            let id = self.add(routine);
            self.scripts.insert(key, id);
            id
        })
    }

    /// Whether `--only` names a function that no symbol table has. If so, that name is known from now on.
    fn selects(&mut self, name: &str, module: &str) -> bool {
        let selected: Vec<_> = self.only.iter().filter(|only| only.fit(name, module).is_some()).collect();
        for only in selected.iter().map(|only| only.as_str()) {
            if !self.known_names.iter().any(|known| known == only) {
                self.known_names.push(only.to_owned());
            }
        }
        !selected.is_empty()
    }

    fn add_start(&mut self, mut routine: Routine) -> RoutineId {
        let (module_id, start) = (routine.module_id, routine.start);
        routine.selected |= self.modules[module_id].selected.contains(&start);
        let id = self.add(routine);
        self.modules[module_id].routines.insert(start, id);
        if let Some(image) =
            self.image(module_id).filter(|_| self.modules[module_id].recorded.contains(&start))
        {
            self.recorded.insert(id, Arc::new(Recorded::new(image.signature(start))));
        }
        id
    }

    /// Whether entering `routine` starts the counting.
    pub fn is_selected(&self, routine: RoutineId) -> bool {
        self.only.is_empty() || self.rows[routine.index()].selected
    }

    /// What is recorded of the calls of `routine`, if anything is.
    pub fn recorded(&self, routine: RoutineId) -> Option<Arc<Recorded>> {
        self.recorded.get(&routine).cloned()
    }

    pub fn allocator(&self, routine: RoutineId) -> Option<Allocator> {
        self.rows[routine.index()].allocator
    }

    pub(super) fn allocators(&self, module_id: ModuleId) -> &Allocators {
        &self.modules[module_id].allocators
    }

    /// The link-time address of the first instruction of `routine`.
    pub fn start(&self, routine: RoutineId) -> LinkAddress {
        self.rows[routine.index()].start
    }

    pub fn is_trigger(&self, routine: RoutineId) -> bool {
        let row = &self.rows[routine.index()];
        match (&row.published, &self.trigger) {
            (published, Some(trigger)) if published.is_some() || row.script.is_some() => {
                self.has_name(routine, trigger)
            }
            _ => self
                .modules
                .get(row.module_id)
                .is_some_and(|module_id| module_id.triggers.contains(&row.start)),
        }
    }

    /// Whether `pattern` fits the name that `routine` has by now.
    pub fn has_name(&self, routine: RoutineId, pattern: &Pattern) -> bool {
        let row = &self.rows[routine.index()];
        if let Some((function, _)) = &row.script {
            return pattern.fit(&function.name, &function.file).is_some();
        }
        let fit = match (&row.published, self.image(row.module_id)) {
            (Some((name, _)), _) => pattern.fit(name, JIT_MODULE),
            (None, Some(image)) if row.kind != RoutineKind::Unnamed => {
                pattern.fit(&image.name(row.start), image.module_name())
            }
            _ => None,
        };
        fit.is_some()
    }

    /// The name that a symbol or a runtime gives `routine`, if that is a routine at all.
    pub fn known_name(&self, routine: RoutineId) -> Option<String> {
        let row = self.rows.get(routine.index()).filter(|row| row.kind != RoutineKind::Unnamed)?;
        let published = row.published.as_ref().map(|(name, _)| name.clone());
        published.or_else(|| self.image(row.module_id)?.known_name(row.start))
    }

    /// Whether `routine` stays a part even if it is called, as a PLT stub does.
    pub fn is_stub(&self, routine: RoutineId) -> bool {
        self.rows[routine.index()].is_stub
    }

    pub fn is_plt(&self, routine: RoutineId) -> bool {
        self.rows[routine.index()].is_plt
    }

    /// The kind of `routine`, which is being called. A part that is called becomes a function: without symbols,
    /// hand-written code such as LuaJIT's interpreter looks like a split-off part until then.
    pub fn called(&mut self, routine: RoutineId) -> RoutineKind {
        let row = &mut self.rows[routine.index()];
        if row.kind == RoutineKind::Part && !row.is_stub {
            row.kind = RoutineKind::Function;
        }
        row.kind
    }

    /// The function whose body `part` is, if it is one.
    pub fn whole(&self, part: RoutineId) -> Option<RoutineId> {
        self.rows[part.index()].whole
    }

    pub fn is_unnamed(&self, routine: RoutineId) -> bool {
        self.rows[routine.index()].kind == RoutineKind::Unnamed
    }

    /// The routine that owns the instruction at a link-time `address` of `unnamed` code: the nearest one that was
    /// entered before it.
    pub fn owner(&self, unnamed: RoutineId, address: LinkAddress) -> RoutineId {
        let module_id = self.modules.get(self.rows[unnamed.index()].module_id);
        module_id
            .and_then(|module_id| module_id.routines.range(..=address).next_back())
            .map_or(unnamed, |(_, &entered)| entered)
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }
}

impl Routine {
    fn new(module_id: ModuleId, start: LinkAddress, kind: RoutineKind) -> Self {
        Self {
            module_id,
            start,
            kind,
            is_stub: false,
            is_plt: false,
            selected: false,
            switches_goroutine: false,
            allocator: None,
            published: None,
            script: None,
            whole: None,
            entered_ns: 0,
        }
    }
}

/// The starts of the functions of `image` that have one of `names`. Adds the names that any has to `known`.
fn find_starts<'a>(
    image: &Image,
    names: impl Iterator<Item = &'a str>,
    known: &mut Vec<String>,
) -> Vec<LinkAddress> {
    let starts = names.flat_map(|name| {
        let found = image.find(name);
        known.extend(found.first().map(|_| name.to_owned()));
        found.into_iter().map(|bounds| bounds.start)
    });
    starts.collect()
}

/// `libc`, `libc.so.6` and `/lib/libc.so.6` all name `libc.so.6`.
pub fn names_module(wanted: &str, file_name: &str) -> bool {
    let wanted = wanted.rsplit('/').next().unwrap_or(wanted);
    file_name.strip_prefix(wanted).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '-']))
}
