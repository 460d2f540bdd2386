//! Tells the program's own functions from the plumbing around them: where a thread began, and what it waits in.

use super::symbolizer::UNNAMED_CODE;
use whycpu_profile::{Function, Id, Location, Position, Profile, StackFrame};
use whycpu_runtimes::LANGUAGES;

/// The libraries that start threads and make system calls for a program, by the start of their file names.
const SYSTEM_MODULES: &[&str] =
    &["libc.so", "libc-", "libpthread", "ld-", "libstdc++", "libc++", "libstd-", "[vdso]", "[unknown]"];
/// Their functions, for a static program, and those of GLib.
const PLUMBING: &[&str] = &[
    "_start",
    "start",
    "clone",
    "clone3",
    "start_thread",
    "thread_start",
    "execute_native_thread_routine",
    "libc_start_main_stage2",
    "syscall",
    "sccp",
    "g_thread_proxy",
];
/// How the names of more such functions begin.
const PLUMBING_PREFIXES: &[&str] = &[
    "__",
    "std::",
    "core::",
    "alloc::",
    "<std::",
    "<core::",
    "<alloc::",
    "thread_native_entry(",
    "thread_entry(",
    "JavaCalls::",
    "StubRoutines",
    "pthread_",
    "futex_",
];
/// Parts of the names of the functions in which C++ and Rust call a thread's closure.
const TRAMPOLINES: &[&str] = &["::_M_run", "__thread_proxy", "__rust_begin_short_backtrace"];
/// What lies between those and the closure, unless it is inlined.
const INVOKERS: &[&str] = &["std::thread::_Invoker", "__invoke", "__thread_execute", "::call_once"];

fn is_plumbing(tables: &Profile, function: Id<Function>) -> bool {
    let function = &tables.functions[function];
    let module = &tables.modules[function.module].name;
    SYSTEM_MODULES.iter().any(|start| module.starts_with(start)) || is_plumbing_name(&function.name)
}

/// Whether it is a function of the program's script, and not one that starts threads or makes them wait.
fn is_own_script(tables: &Profile, function: Id<Function>) -> bool {
    let function = &tables.functions[function];
    let module = &tables.modules[function.module];
    let is_threading = || LANGUAGES.iter().any(|language| language.threading_files.contains(&&*module.name));
    function.address.is_none() && module.path.is_some() && !is_threading()
}

/// Whether it is such a function, and not one of the runtime's own library either.
fn is_task(tables: &Profile, function: Id<Function>) -> bool {
    let path = tables.modules[tables.functions[function].module].path.as_deref().unwrap_or_default();
    let mut folders = LANGUAGES.iter().flat_map(|language| language.library_folders);
    is_own_script(tables, function) && !folders.any(|folder| path.starts_with(folder))
}

fn is_plumbing_name(name: &str) -> bool {
    PLUMBING.contains(&name)
        || LANGUAGES.iter().any(|language| language.thread_starters.contains(&name))
        || PLUMBING_PREFIXES.iter().any(|start| name.starts_with(start))
        || name.contains(" as core::")
}

/// Whether the name of a thread's `entry` is a runtime's, and says nothing of the program.
pub fn is_anonymous(tables: &Profile, entry: Id<Function>) -> bool {
    let name = &tables.functions[entry].name;
    is_plumbing_name(name) && !name.contains("::_M_run") && !name.contains("__thread_proxy")
}

/// The program's own function that was inlined into `trampoline` at `position`, once that has a located site.
pub fn inlined_entry(profile: &Profile, trampoline: Id<Function>, position: Position) -> Option<&str> {
    let sites = &profile.functions[trampoline].sites;
    let innermost = sites.iter().find(|site| site.position == position)?.location?;
    let inlined = |location: Id<Location>| profile.locations[location].inlined.as_ref();
    let chain = std::iter::successors(inlined(innermost), |inner| inlined(inner.call));
    // A C++ lambda has no name but the trampoline's.
    chain
        .map(|inlined| inlined.name.as_str())
        .filter(|name| !is_plumbing_name(name))
        .last()
        .filter(|name| *name != "operator()")
}

/// What is known of the function that a thread was given to run.
#[derive(Default)]
pub struct ThreadEntry {
    /// What the C library was given, which may be a runtime's trampoline.
    pub start_routine: Option<Id<Function>>,
    /// Whether the C library has been asked for that.
    pub has_sought_routine: bool,
    /// What its stacks have shown just beyond the plumbing: a function of the program, or none.
    candidates: Vec<Option<Id<Function>>>,
    /// The frame in which C++ or Rust calls the program's closure, which may have been inlined there.
    trampoline: Option<StackFrame>,
    /// The function of a script that the thread was given.
    script: Option<Id<Function>>,
    /// Where that is the library's, as for a worker of a pool, the program's function that most stacks have shown under
    /// it. The number is its lead in Boyer and Moore's majority vote.
    task: Option<(Id<Function>, u32)>,
}

impl ThreadEntry {
    /// Learns from a whole stack, innermost first.
    pub(super) fn learn(&mut self, tables: &Profile, stack: &[StackFrame]) {
        if self.script.is_none() {
            self.script = stack
                .iter()
                .rev()
                .map(|frame| frame.function)
                .find(|&function| is_own_script(tables, function));
        }
        if self.script.is_some_and(|script| !is_task(tables, script))
            && let Some(seen) = stack.iter().rev().map(|frame| frame.function).find(|&it| is_task(tables, it))
        {
            self.task = Some(match self.task {
                Some((task, lead)) if task == seen => (task, lead.saturating_add(1)),
                Some((task, lead @ 1..)) => (task, lead - 1),
                _ => (seen, 1),
            });
        }
        let mut outermost_first = stack.iter().rev().peekable();
        let Some(&StackFrame { function: root, .. }) = outermost_first.next() else { return };
        let module = tables.functions[root].module;
        let is_unnamed = |function: Id<Function>| tables.functions[function].name.contains("+0x");
        let stays =
            outermost_first.peek().is_some_and(|next| tables.functions[next.function].module == module);
        match (is_plumbing(tables, root), is_unnamed(root)) {
            // In a stripped static program, `clone` calls the library's starter, and that the routine.
            (false, true) if stays => drop(outermost_first.next()),
            // A goroutine or a fiber says nothing of the thread that runs it.
            (false, false) => return,
            _ => {}
        }
        let name = |frame: &StackFrame| tables.functions[frame.function].name.as_str();
        let has = |frame: &StackFrame, parts: &[&str]| parts.iter().any(|part| name(frame).contains(part));
        let mut is_past_trampoline = false;
        let first = outermost_first.find(|frame| {
            if has(frame, TRAMPOLINES) {
                (self.trampoline, is_past_trampoline) = (Some(**frame), true);
                return false;
            }
            if is_past_trampoline { !has(frame, INVOKERS) } else { !is_plumbing(tables, frame.function) }
        });
        if first.is_none() && !is_past_trampoline {
            return;
        }
        let own = first.filter(|frame| !is_plumbing(tables, frame.function) && name(frame) != UNNAMED_CODE);
        let candidate = own.map(|frame| frame.function);
        if self.candidates.len() < 2 && !self.candidates.contains(&candidate) {
            self.candidates.push(candidate);
        }
    }

    /// The function that the program gave to its thread API, or else the nearest to it that is known.
    pub fn function(&self, tables: &Profile) -> Option<Id<Function>> {
        let own_routine = self.start_routine.filter(|&routine| !is_plumbing(tables, routine));
        // Several candidates are the callees of a function that was inlined into the trampoline.
        let only_candidate =
            self.candidates.first().copied().flatten().filter(|_| self.candidates.len() == 1);
        (self.task.map(|(task, _)| task))
            .or(self.script)
            .or(own_routine)
            .or(only_candidate)
            .or(self.trampoline.map(|frame| frame.function))
            .or(self.start_routine)
    }

    /// Where to look for an entry that was inlined.
    pub fn trampoline_site(&self) -> Option<(Id<Function>, Position)> {
        self.trampoline.and_then(|frame| Some((frame.function, frame.position?)))
    }
}

/// The call that a blocked thread made into the system, and who made it. `stack` is innermost first.
pub fn describe_wait(tables: &Profile, stack: &[StackFrame]) -> Option<String> {
    let name = |depth: usize| Some(tables.functions[stack.get(depth)?.function].name.as_str());
    let caller =
        stack.iter().position(|frame| !is_plumbing(tables, frame.function)).map(|depth| depth.max(1));
    let Some(caller) = caller else { return name(0).map(str::to_owned) };
    let call = name(caller - 1)?;
    let innermost =
        |is_wanted: fn(&Profile, _) -> bool| stack.iter().position(|it| is_wanted(tables, it.function));
    let caller = innermost(is_task).or_else(|| innermost(is_own_script)).unwrap_or(caller);
    // `Event.wait` says more than the semaphore that it is made of.
    let is_threading = |depth: &usize| {
        tables.modules[tables.functions[stack[*depth].function].module].name == "threading.py"
    };
    let call = caller.checked_sub(1).filter(is_threading).and_then(name).unwrap_or(call);
    Some(name(caller).map_or(call.to_owned(), |caller| format!("{call} from {caller}")))
}
