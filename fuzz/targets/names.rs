//! Any text as the linker's name of a function, and as a name that was typed.
#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    for prefix in ["", "_Z", "_R", "_D"] {
        let name = whycpu_symbols::demangle(&format!("{prefix}{text}"));
        for typed in [text, "*"] {
            whycpu_profile::Pattern::new(typed).fit(&name, whycpu_profile::JIT_MODULE);
        }
    }
});
