//! Any bytes as another tool's profile: pprof, callgrind, cachegrind, folded stacks or a `.cpuprofile`.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    whycpu_import::read(input, None, "input").iter().for_each(whycpu_fuzz::check);
});
