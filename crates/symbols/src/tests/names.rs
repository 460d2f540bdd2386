use super::{Workshop, hex, profile_of};
use crate::demangle::demangle;
use whycpu_address::LinkAddress;

#[test]
fn every_function_has_the_bounds_and_one_of_the_names_that_nm_gives() {
    for build in ["cc -O2 $S/shapes.c", "cc -O2 -static $S/shapes.c", "c++ -O2 $S/templates.cc"] {
        let shop = Workshop::new();
        shop.run(&format!("{build} -o a"));
        let (image, functions) = (shop.image("a"), shop.functions("a"));
        assert!(functions.len() >= 6);
        for (start, size, name) in &functions {
            let last = *start + *size - 1;
            // Hand-written functions may hold others.
            let holders = functions.iter().filter(|other| (other.0..other.0 + other.1).contains(&last));
            let names: Vec<_> = holders
                .flat_map(|alias| [&*alias.2, alias.2.split(".part.").next().unwrap()])
                .map(demangle)
                .collect();
            assert!(names.contains(&image.name(last)), "{build}: {name} is called {}", image.name(last));
            assert_eq!(image.function_at(*start).map(|bounds| bounds.start), Some(*start), "{name}");
        }
    }
}

#[test]
fn a_stripped_function_keeps_its_bounds_and_never_takes_an_exported_name() {
    let shop = Workshop::new();
    shop.run("cc -O2 -rdynamic $S/shapes.c -o plain; strip -o a plain");
    let image = shop.image("a");
    for (start, size, name) in shop.functions("plain") {
        let is_local = name.starts_with("hidden") || name.ends_with(".cold");
        assert_eq!(
            image.name(start + size - 1),
            if is_local { format!("a+{start:#x}") } else { name.clone() }
        );
        assert_eq!(image.function_at(start + size / 2), Some(start..start + size), "{name}");
        assert_eq!(image.is_entry(start), !name.ends_with(".cold"), "{name}");
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_lazy_resolver_is_an_entry_in_any_file_and_a_part_with_a_frame_is_none() {
    let shop = Workshop::new();
    shop.run("cc -shared -nostdlib $S/entries.s -o plain; strip -o a plain");
    let image = shop.image("a");
    let entries =
        ["plain", "resolver", "aligned", "saved"].map(|name| image.is_entry(shop.address_of("plain", name)));
    assert_eq!(entries, [true, true, false, false]);
}

#[test]
fn a_file_without_a_section_table_keeps_its_exported_names() {
    let shop = Workshop::new();
    shop.run("cc -O2 -rdynamic $S/shapes.c -o plain");
    let mut bytes = std::fs::read(shop.path("plain")).unwrap();
    bytes[0x28..0x30].fill(0);
    bytes[0x3c..0x40].fill(0);
    std::fs::write(shop.path("a"), bytes).unwrap();
    let checked = shop.address_of("plain", "checked");
    assert_eq!(shop.image("a").name(checked + 1), "checked");
    assert_eq!(shop.image("a").exported_symbol("checked"), Some(checked));
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_cold_part_counts_as_its_function_and_a_clone_is_found_by_its_origin() {
    let shop = Workshop::new();
    shop.run("cc -O3 $S/shapes.c -o a");
    let image = shop.image("a");
    let profile = profile_of(&image, ["checked", "checked.cold"].map(|name| shop.address_of("a", name)));
    assert_eq!(profile.functions.iter().map(|function| &*function.name).collect::<Vec<_>>(), ["checked"]);
    let clone = shop.functions("a").into_iter().find(|found| found.2.starts_with("hidden")).unwrap();
    assert_eq!(image.find("hidden").first(), Some(&(clone.0..clone.0 + clone.1)));
    assert_eq!(image.find("square"), []);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn an_exported_function_without_a_size_ends_with_its_own_instructions() {
    let shop = Workshop::new();
    shop.run("cc -shared -nostdlib $S/unsized.s -o plain; strip -o a plain");
    let (image, listing) = (shop.image("a"), shop.text("nm plain"));
    let address = |name: &str| {
        LinkAddress(
            hex(&listing.lines().find(|line| line.ends_with(&format!(" {name}"))).unwrap()[..16]).unwrap(),
        )
    };
    for name in ["two_exits", "looping", "tail_call"] {
        let end = address(&format!("after_{name}"));
        assert_eq!(image.function_at(end - 1), Some(address(name)..end), "{name}");
        assert_eq!((image.known_name(end - 1).as_deref(), image.known_name(end)), (Some(name), None));
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn the_parts_that_any_tool_splits_off_count_as_their_function() {
    let shop = Workshop::new();
    let fragments = ["f.cold.0", "f.warm", "f.__part.2", "f.eh", "f.part.0.cold"];
    let entries = ["f", "f.part.0", "g.part.0", "cache.warm"];
    let define = |name: &&str| format!(".type {name}, @function; {name}: ret; .size {name}, 1\n");
    std::fs::write(shop.path("a.s"), fragments.iter().chain(&entries).map(define).collect::<String>())
        .unwrap();
    shop.run("cc -shared -nostdlib a.s -o a");
    let (image, address) = (shop.image("a"), |name: &str| shop.address_of("a", name));
    let profile = profile_of(&image, fragments.into_iter().chain(entries).map(address));
    assert_eq!(
        profile.functions.iter().map(|function| &*function.name).collect::<Vec<_>>(),
        ["f", "g", "cache.warm"]
    );
    assert_eq!(fragments.map(|name| image.is_entry(address(name))), [false; 5]);
    assert_eq!(entries.map(|name| image.is_entry(address(name))), [true; 4]);
}

#[test]
fn libstdcxx_s_names_are_those_of_cxxfilt() {
    let shop = Workshop::new();
    shop.run("nm -D --defined-only $(c++ -print-file-name=libstdc++.so) | sed -n 's/.* [TW] \\(_Z[^@]*\\).*/\\1/p' > raw");
    // It gives the types of literals, and before a template's name its return type.
    let untyped = "s/\\b([0-9]+)u?l\\b/\\1/g; s/\\([a-zA-Z_:]+\\)([0-9])/\\1/g; s/decltype\\(nullptr\\)/std::nullptr_t/g";
    let (raw, expected) =
        (shop.text("cat raw"), shop.text(&format!("c++filt --no-verbose < raw | sed -E '{untyped}'")));
    assert!(raw.lines().count() > 3000);
    for (raw, expected) in raw.lines().zip(expected.lines()) {
        let name = demangle(raw);
        assert!(!name.starts_with("_Z") && expected.ends_with(&name), "{raw} is {name}, and not {expected}");
    }
}

#[test]
fn stubs_are_named_as_objdump_names_them() {
    let protected = if cfg!(target_arch = "x86_64") { "-fcf-protection -Wl,-z,ibtplt" } else { "" };
    for flags in ["", "-Wl,-z,now", "-no-pie", protected] {
        let shop = Workshop::new();
        shop.run(&format!("c++ -O2 {flags} $S/templates.cc -o a"));
        let (image, listing) = (shop.image("a"), shop.text("objdump -d a"));
        let stubs: Vec<_> =
            listing.lines().filter_map(|line| line.strip_suffix("@plt>:")?.split_once(" <")).collect();
        assert!(stubs.len() > 5);
        for (address, name) in stubs {
            assert_eq!(
                image.name(LinkAddress(hex(address).unwrap() + 1)),
                format!("{}@plt", demangle(name)),
                "{flags}"
            );
        }
    }
}

#[test]
fn the_start_of_a_mapping_has_the_address_that_readelf_gives() {
    for flags in ["", "-no-pie", "-Wl,-z,noseparate-code", "-Wl,-z,max-page-size=0x200000"] {
        let shop = Workshop::new();
        shop.run(&format!("cc {flags} $S/shapes.c -o a"));
        let line = shop.text("readelf -lW a | grep 'LOAD.*R E'");
        let numbers: Vec<_> = line.split_whitespace().filter_map(hex).collect();
        assert_eq!(
            shop.image("a").link_address(numbers[0] & !0xfff),
            Some(LinkAddress(numbers[1] & !0xfff)),
            "{flags}"
        );
    }
}

#[test]
#[ignore = "needs go"]
fn go_has_the_same_names_stripped_or_not() {
    for flags in ["", "-buildmode=pie", "-buildmode=pie -ldflags=-linkmode=external"] {
        let shop = Workshop::new();
        shop.run(&format!("go build {flags} -o plain $S/words.go; strip -o a plain"));
        let (plain, stripped) = (shop.image("plain"), shop.image("a"));
        for name in ["main.main", "main.(*tally).add", "main.main.func1", "runtime.mallocgc", "runtime.mcall"]
        {
            let start = shop.address_of("plain", name);
            assert_eq!([plain.name(start + 1), stripped.name(start + 1)], [name, name], "{flags}");
            assert_eq!(stripped.find(name).first().map(|bounds| bounds.start), Some(start));
        }
    }
}
