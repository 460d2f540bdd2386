//! Any text as the linker's name of a function.
#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    for prefix in ["", "_Z", "_R"] {
        whycpu_symbols::demangle(&format!("{prefix}{text}"));
    }
});
