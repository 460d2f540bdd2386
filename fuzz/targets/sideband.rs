//! Any text as a sideband or cpuid file. The mappings that are read must survive being written.
#![no_main]

use whycpu_pt::sideband::Sideband;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let _ = Sideband::default().read_cpuid(text);
    let (mut first, mut second) = (Sideband::default(), Sideband::default());
    if first.read(text).is_ok() {
        second.read(&first.to_string()).unwrap();
        assert_eq!(first.mappings, second.mappings);
    }
});
