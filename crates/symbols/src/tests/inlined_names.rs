//! An inlined function has the name that its symbol has when it is not inlined.

use super::{Workshop, profile_of};
use std::collections::BTreeSet;
use whycpu_address::LinkAddress;

/// The names of the functions that `build` inlines into those whose raw names contain `holder`.
fn inlined(shop: &Workshop, build: &str, holder: &str) -> BTreeSet<String> {
    shop.run(build);
    let holders = shop.functions("a").into_iter().filter(|function| function.2.contains(holder));
    let addresses = holders.flat_map(|(start, size, _)| start.0..start.0 + size).map(LinkAddress);
    let profile = profile_of(&shop.image("a"), addresses);
    profile.locations.iter().filter_map(|location| Some(location.inlined.as_ref()?.name.clone())).collect()
}

/// Checks the names that each of `builds` inlines against the symbols of the same program without optimisation.
fn check_cpp(compiler: &str, builds: &[&str]) {
    let shop = Workshop::new();
    shop.run(&format!("{compiler} -O0 $S/scopes.cc -o plain"));
    let plain = shop.image("plain");
    let symbols: BTreeSet<_> =
        shop.functions("plain").iter().map(|function| plain.name(function.0)).collect();
    for build in builds {
        let names = inlined(&shop, &format!("{compiler} -O2 $S/scopes.cc -o a {build}"), "");
        assert!(names.len() > 40 && names.contains("(anonymous namespace)::Counter::add(int)"), "{names:#?}");
        // Newer libraries inline these even without optimisation.
        let unknown = names.difference(&symbols).filter(|name| !name.starts_with("std::allocator"));
        assert_eq!(unknown.collect::<Vec<_>>(), [""; 0], "{build}");
    }
}

#[test]
fn cpp_names_are_whole_whatever_their_linkage() {
    check_cpp("c++", &["-g", "-g -flto", "-gdwarf-4 -gsplit-dwarf"]);
}

#[test]
#[ignore = "needs dwz"]
fn cpp_names_are_whole_after_dwz() {
    check_cpp("c++", &["-g; cp a b; dwz -m shared a b", "-g -flto; cp a b; dwz -m shared a b"]);
}

#[test]
fn cpp_names_get_no_parameters_that_the_debug_information_lacks() {
    let names = inlined(&Workshop::new(), "c++ -O2 -g1 $S/scopes.cc -o a", "");
    // Only `both` has a symbol to take its name from.
    assert!(names.contains("both(int)") && names.contains("scale"), "{names:#?}");

    let names = inlined(&Workshop::new(), "c++ -O2 -gdwarf-4 -fdebug-types-section $S/scopes.cc -o a", "");
    assert!(names.contains("(anonymous namespace)::Counter::add(int)"), "{names:#?}");
    assert!(names.iter().all(|name| !name.contains("unnamed type")), "{names:#?}");
}

#[test]
fn rust_names_have_their_paths_or_else_their_files() {
    let shop = Workshop::new();
    let names =
        |flags| inlined(&shop, &format!("rustc -O -C debuginfo={flags} $S/namesakes.rs -o a"), "work");
    for flags in ["limited", "full -C lto"] {
        let names = names(flags);
        assert!(
            ["namesakes::only", "namesakes::black_box"].iter().all(|name| names.contains(*name)),
            "{names:#?}"
        );
    }
    let names = names("line-tables-only");
    assert!(names.contains("only"), "{names:#?}");
    for name in ["programs/namesakes.rs::black_box<u64>", "src/hint.rs::black_box<u64>"] {
        assert!(names.contains(name), "{names:#?}");
    }
}
