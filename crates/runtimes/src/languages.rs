//! The list of languages.

use crate::language::Language;
use crate::{coreclr, cpython, hotspot, php, ruby, v8};
use std::path::Path;
use whycpu_symbols::Image;

/// Every language that whycpu knows something about.
pub static LANGUAGES: &[Language] = &[
    cpython::PYTHON,
    Language {
        thread_starters: &[
            "crosscall1",
            "crosscall_amd64",
            "threadentry",
            "runtime.clone",
            "runtime.clone.abi0",
        ],
        collector_functions: &[
            "runtime.gcBgMarkWorker",
            "runtime.gcDrain",
            "runtime.gcAssistAlloc",
            "runtime.gcStart",
            "runtime.gcMark",
            "runtime.bgsweep",
            "runtime.bgscavenge",
            "runtime.sweepone",
            "runtime.(*sweepLocked).sweep",
        ],
        allocator_functions: &["runtime.mallocgc"],
        polling_functions: &[
            "runtime.selectnbrecv",
            "runtime.selectnbsend",
            "runtime.selectgo",
            "runtime.Gosched",
            "runtime.gosched_m",
            "runtime.osyield",
            "runtime.procyield",
            "context.(*cancelCtx).Done",
            "context.(*cancelCtx).Err",
        ],
        handoff_functions: &[
            "runtime.gopark",
            "runtime.park_m",
            "runtime.goready",
            "runtime.send",
            "runtime.recv",
            "runtime.typedmemmove",
        ],
        spawning_functions: &["os.StartProcess", "os/exec.(*Cmd).Start", "syscall.forkExec"],
        ..Language::named("Go")
    },
    v8::JAVASCRIPT,
    hotspot::JAVA,
    coreclr::DOTNET,
    ruby::RUBY,
    php::PHP,
    Language {
        interpreters: &["luaV_execute", "lua_pcallk"],
        collector_functions: &["luaC_step", "luaC_fullgc"],
        ..Language::named("Lua")
    },
    Language { interpreters: &["Perl_runops_standard"], ..Language::named("Perl") },
    Language { interpreters: &["TclNRRunCallbacks"], ..Language::named("Tcl") },
];

/// The language whose bytecode runs under the native function with this name.
pub fn language_of_interpreter(function: &str) -> Option<&'static Language> {
    LANGUAGES.iter().find(|language| language.interpreters.contains(&function))
}

/// The language whose interpreter is `image`. A stripped one may run for long in functions that have no name.
pub fn language_of_image(image: &Image) -> Option<&'static Language> {
    let exports = |function: &&str| image.exported_symbol(function).is_some();
    language_of_name(image.module_name()).filter(|language| language.interpreters.iter().any(exports))
}

/// The language whose interpreter a file with this `name` may be. [`language_of_image`] tells for sure.
pub fn language_of_name(name: &str) -> Option<&'static Language> {
    let name = name.trim_start_matches("lib");
    let begins =
        |it: &&Language| name.get(..it.name.len()).is_some_and(|start| start.eq_ignore_ascii_case(it.name));
    [&php::PHP, &ruby::RUBY].into_iter().find(begins)
}

/// The language whose interpreter lies in `image`, if it can tell a script's frames where the native stack is cut.
pub fn language_under_cut(image: &Image) -> Option<&'static Language> {
    cpython::is_in(image).then_some(&cpython::PYTHON)
}

/// The language whose runtime lies in the file at `path`, and generates its interpreter.
pub fn language_of_library(path: &Path) -> Option<&'static Language> {
    let name = path.file_name()?.to_str()?;
    LANGUAGES.iter().find(|language| language.libraries.contains(&name))
}
