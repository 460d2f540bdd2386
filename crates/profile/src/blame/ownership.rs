//! Judges whose code each function is.

use super::libraries;
use crate::{
    Context, Function, Id, Inlined, JIT_MODULE, LinkAddress, Location, Module, Pattern, Profile, SourceFrame,
    matches_wildcards,
};

/// What a module tells of its functions.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Holds {
    /// None is the application's: the kernel, an installed library, an interpreter.
    NoApplication,
    /// The application, beside what was linked into it.
    Program,
    /// The same, and some functions have source lines. A toolchain's own libraries mostly have none.
    ProgramWithLines,
    /// What a runtime has compiled.
    Generated,
}

/// Which of a profile's code is the application's, and not that of a runtime, a standard library or an installed
/// package.
pub struct Ownership<'a> {
    profile: &'a Profile,
    modules: Vec<Holds>,
    /// By module, where the C library begins in a program that is linked statically. The linker puts it last.
    libc_starts: Vec<Option<LinkAddress>>,
    /// The user's patterns for libraries, and then those for the application, each with its verdict.
    corrections: Vec<(Pattern, bool)>,
    /// By function. Each is judged when it is first asked for, as a large profile has a great many.
    verdicts: Vec<std::cell::OnceCell<bool>>,
}

impl<'a> Ownership<'a> {
    /// The judgement on `profile`, with its [corrections](Profile::corrections).
    pub fn of(profile: &'a Profile) -> Self {
        let mut is_executable = vec![false; profile.modules.len()];
        profile.processes.iter().flat_map(|it| it.executable).for_each(|it| is_executable[it.index()] = true);
        let holds = |(module, is_executable): (&Module, bool)| match module.path.as_deref() {
            None if module.name == JIT_MODULE => Holds::Generated,
            None if module.name.starts_with('[') => Holds::NoApplication,
            _ if libraries::is_interpreter(&module.name) => Holds::NoApplication,
            Some(path) if !is_executable && is_shared_library(path) && libraries::is_installed(path) => {
                Holds::NoApplication
            }
            Some(path) if !is_executable && libraries::is_library_source(path) => Holds::NoApplication,
            _ => Holds::Program,
        };
        let mut modules: Vec<Holds> = profile.modules.iter().zip(is_executable).map(holds).collect();
        let mut libc_starts = vec![None; modules.len()];
        for function in profile.functions.iter() {
            if matches!(&*function.name, "__libc_start_main" | "__libc_start_main_impl") {
                libc_starts[function.module.index()] = function.address;
            }
            let holds = &mut modules[function.module.index()];
            if *holds == Holds::Program
                && source_of(profile, function).is_some_and(|it| !is_library(&function.name, it))
            {
                *holds = Holds::ProgramWithLines;
            }
        }
        let lists = [(&profile.corrections.library, false), (&profile.corrections.application, true)];
        let corrections = lists
            .into_iter()
            .flat_map(|(list, verdict)| list.iter().map(move |it| (Pattern::new(it), verdict)));
        Self {
            profile,
            modules,
            libc_starts,
            corrections: corrections.collect(),
            verdicts: vec![Default::default(); profile.functions.len()],
        }
    }

    /// Whether `function` is the application's.
    pub fn is_application(&self, function: Id<Function>) -> bool {
        *self.verdicts[function.index()].get_or_init(|| {
            let row = &self.profile.functions[function];
            let source = source_of(self.profile, row);
            let is_in_libc = source.is_none()
                && self.libc_starts[row.module.index()].is_some_and(|it| Some(it) <= row.address);
            let correction = self.correction(&row.name, row.module, source);
            correction
                .unwrap_or_else(|| !is_in_libc && self.judge(&row.name, row.module, source, row.has_sites()))
        })
    }

    /// Whether `location` lies directly in a function of the application that is inlined into one of `module`.
    pub fn is_inlined_application(&self, module: Id<Module>, location: &Location) -> bool {
        let path = &self.profile.source_files[location.file].path;
        location.inlined.as_ref().is_some_and(|Inlined { name, .. }| {
            self.correction(name, module, Some(path))
                .unwrap_or_else(|| self.judge(name, module, Some(path), true))
        })
    }

    /// Whether `frame` is the application's.
    pub fn owns(&self, frame: &SourceFrame) -> bool {
        match frame.location.filter(|_| frame.is_inlined) {
            Some(location) => {
                self.is_inlined_application(self.profile.functions[frame.function].module, location)
            }
            None => self.is_application(frame.function),
        }
    }

    /// The application's innermost function on the stack of `context`.
    pub fn innermost(&self, context: Id<Context>) -> Option<Id<Function>> {
        self.profile
            .stack(context)
            .map(|caller| caller.function)
            .find(|&function| self.is_application(function))
    }

    /// Whether `pattern`, as a correction, means any function, module or source file of `profile`.
    pub fn can_match(profile: &Profile, pattern: &str) -> bool {
        let pattern = Pattern::new(pattern);
        let modules = profile.modules.iter().flat_map(|it| [Some(&it.name), it.path.as_ref()]).flatten();
        let mut places = modules.chain(profile.source_files.iter().map(|file| &file.path));
        let mut inlined = profile.locations.iter().filter_map(|location| location.inlined.as_ref());
        places.any(|place| is_within(place, pattern.as_str()))
            || profile
                .functions
                .iter()
                .any(|it| pattern.fit(&it.name, &profile.modules[it.module].name).is_some())
            || inlined
                .any(|it| profile.modules.iter().any(|module| pattern.fit(&it.name, &module.name).is_some()))
    }

    /// What the user has said of a function. A pattern for its name holds before one for its module or file.
    fn correction(&self, name: &str, module: Id<Module>, source: Option<&str>) -> Option<bool> {
        let row = &self.profile.modules[module];
        let places = || [Some(&*row.name), row.path.as_deref(), source].into_iter().flatten();
        let by_name = self.corrections.iter().find(|(pattern, _)| pattern.fit(name, &row.name).is_some());
        let by_place = || {
            self.corrections.iter().find(|(pattern, _)| places().any(|it| is_within(it, pattern.as_str())))
        };
        by_name.or_else(by_place).map(|&(_, verdict)| verdict)
    }

    /// Only a function that `has_sites` has been looked for in the debug information.
    fn judge(&self, name: &str, module: Id<Module>, source: Option<&str>, has_sites: bool) -> bool {
        let row = &self.profile.modules[module];
        let is_unnamed =
            name.strip_prefix(&row.name).is_some_and(|rest| rest.is_empty() || rest.starts_with("+0x"));
        match (self.modules[module.index()], source) {
            (Holds::NoApplication, _) => false,
            (Holds::ProgramWithLines, None) if has_sites => false,
            (Holds::Generated, _) => libraries::is_generated_application(name),
            (_, Some(source)) => !is_library(name, source),
            (_, None) => !is_unnamed && !libraries::is_library_name(name),
        }
    }
}

fn is_shared_library(path: &str) -> bool {
    path.ends_with(".so") || path.contains(".so.")
}

fn is_library(name: &str, source: &str) -> bool {
    // A distribution builds its C library with relative paths, and a static program takes those in.
    let is_of_libc =
        (source.starts_with("./") || source.starts_with("../")) && libraries::is_library_name(name);
    is_of_libc
        || libraries::is_library_source(source)
        || libraries::is_go_library(name, source)
        || libraries::is_jvm_library(source)
}

/// The file that `function` is written in.
fn source_of<'a>(profile: &'a Profile, function: &Function) -> Option<&'a str> {
    // A function has lines throughout or not at all, but for a few instructions.
    let (own, calls) = (function.sites.iter().take(8), function.call_sites.iter().take(8));
    let first = own.map(|site| site.location).chain(calls.map(|site| site.location)).flatten().next();
    let location = profile.line_in(function, first)?;
    Some(&profile.source_files[location.file].path)
}

/// Whether `pattern` is `path`, its last parts, or some of its folders.
fn is_within(path: &str, pattern: &str) -> bool {
    let (path, pattern) = (format!("/{}/", path.trim_matches('/')), pattern.trim_matches('/'));
    matches_wildcards(&format!("*/{pattern}/*"), &path)
        || matches_wildcards(&format!("*/{pattern}.so*"), &path)
}
