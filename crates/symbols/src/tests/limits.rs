//! Sound files that go past a limit. Without it, each would hang or use up the memory.

use super::Workshop;
use super::damage::question;
use crate::{Image, demangle};
use std::fs;

#[test]
fn a_small_file_cannot_ask_for_endless_work() {
    let shop = Workshop::new();
    for case in ["ALIASES", "NESTING", "FUNCTIONS", "CALLS", "ATTRIBUTES"] {
        shop.run(&format!("as --defsym {case}=1 $S/excessive.s -o a.o; ld -e main -o a a.o"));
        let main = shop.address_of("a", "main");
        assert_eq!(question(fs::read(shop.path("a")).unwrap(), &[main]), 1, "{case}");
    }
}

#[test]
fn a_type_that_holds_itself_cannot_ask_for_endless_work() {
    let shop = Workshop::new();
    shop.run("as $S/cyclic.s -o a.o; ld -e main -o a a.o");
    assert_eq!(question(fs::read(shop.path("a")).unwrap(), &[shop.address_of("a", "main")]), 1);
}

#[test]
fn a_section_that_inflates_far_beyond_its_file_is_missing() {
    let shop = Workshop::new();
    shop.run("cc $S/shapes.c -o plain");
    for (megabytes, inflated) in [(1, 1 << 20), (20, 0)] {
        shop.run(&format!(
            "head -c {megabytes}M /dev/zero > zeros; objcopy --add-section .debug_str=zeros plain a
             objcopy --compress-debug-sections=zlib a"
        ));
        assert_eq!(shop.image("a").elf().contents(".debug_str").len(), inflated);
    }
}

#[test]
fn a_name_without_an_end_is_cut() {
    let shop = Workshop::new();
    shop.run(&format!("cc $S/shapes.c -o plain; objcopy --redefine-sym main={} plain a", "x".repeat(20_000)));
    let image = Image::from_bytes("a", fs::read(shop.path("a")).unwrap()).unwrap();
    assert_eq!(image.name(shop.address_of("plain", "main")), "x".repeat(16 << 10));
}

#[test]
fn a_name_that_doubles_at_each_step_is_shortened_and_a_bottomless_one_stays_mangled() {
    let doubling: String =
        ('0'..='9').chain('A'..='Z').map(|earlier| format!("S_IS{earlier}_S{earlier}_E")).collect();
    let shortened = demangle(&format!("_Z1f1AIiiE{doubling}"));
    assert!(shortened.starts_with("f(A<int, int>, ") && shortened.ends_with("A<...> > >)"), "{shortened}");
    for (start, repeated) in
        [("_Z1f", "P"), ("_Z", "Z"), ("_Z1fIX", "ng"), ("_ZN", "1a"), ("_D1aF", "A"), ("_D", "__T")]
    {
        let raw = format!("{start}{}Ev", repeated.repeat(8000));
        assert_eq!(demangle(&raw), raw);
    }
}
