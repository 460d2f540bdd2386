use super::{Workshop, hex, profile_of};
use crate::{Image, demangle};
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use whycpu_address::LinkAddress;

const GNU: &str = "addr2line -afi -e";
const LLVM: &str = "llvm-addr2line -afi -e";

/// Innermost first: a file's name and line, and the inlined function that they lie in.
type Chain = Vec<(String, u32, Option<String>)>;

fn file_name(path: &str) -> String {
    Path::new(path).file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn ours(image: &Arc<Image>, addresses: &[LinkAddress]) -> BTreeMap<LinkAddress, Chain> {
    let profile = profile_of(image, addresses.iter().copied());
    let chain = |innermost| {
        let ids = std::iter::successors(innermost, |&id| Some(profile.locations[id].inlined.as_ref()?.call));
        let link = |id| {
            let whycpu_profile::Location { file, line, inlined } = &profile.locations[id];
            (
                file_name(&profile.source_files[*file].path),
                *line,
                inlined.as_ref().map(|call| call.name.clone()),
            )
        };
        ids.map(link).collect()
    };
    let sites = profile.functions.iter().flat_map(|function| &function.sites);
    sites.map(|site| (site.position.address().unwrap(), chain(site.location))).collect()
}

fn theirs(
    shop: &Workshop,
    tool: &str,
    program: &str,
    addresses: &[LinkAddress],
) -> BTreeMap<LinkAddress, Chain> {
    let list: String = addresses.iter().map(|address| format!("{address:#x}\n")).collect();
    std::fs::write(shop.path("addresses"), list).unwrap();
    let text = shop.text(&format!("{tool} {program} < addresses"));
    let lines: Vec<_> = text.lines().collect();
    let parse = |answer: &[&str]| {
        let mut chain = Chain::new();
        for (depth, [function, place]) in answer[1..].as_chunks().0.iter().rev().enumerate() {
            let (file, line) = place.split(" (discriminator").next().unwrap().rsplit_once(':').unwrap();
            match line.parse() {
                Ok(line @ 1..) => {
                    chain.insert(0, (file_name(file), line, (depth > 0).then(|| demangle(function))))
                }
                _ if depth == 0 => break,
                _ => {}
            }
        }
        (LinkAddress(hex(answer[0]).unwrap()), chain)
    };
    lines.chunk_by(|_, next| !next.starts_with("0x")).map(parse).collect()
}

/// Every `stride`th byte of each function.
fn addresses(shop: &Workshop, program: &str, stride: usize) -> Vec<LinkAddress> {
    shop.functions(program)
        .iter()
        .flat_map(|&(start, size, _)| start.0..start.0 + size)
        .step_by(stride)
        .map(LinkAddress)
        .collect()
}

#[track_caller]
fn assert_same(ours: &BTreeMap<LinkAddress, Chain>, theirs: &BTreeMap<LinkAddress, Chain>, what: &str) {
    assert_eq!(ours.len(), theirs.len());
    assert!(theirs.values().any(|chain| chain.len() >= 3), "{what}: nothing is inlined twice");
    let wrong: Vec<_> = ours.iter().zip(theirs).filter(|(ours, theirs)| ours != theirs).collect();
    assert!(
        wrong.is_empty(),
        "{what}: {} of {} differ: {:x?}",
        wrong.len(),
        ours.len(),
        &wrong[..wrong.len().min(3)]
    );
}

/// Builds the program `a`. The oracle reads the copy `plain` if the script leaves one.
#[track_caller]
fn check(tool: &str, build: &str, stride: usize) {
    let shop = Workshop::new();
    shop.run(&format!("{build}; [ -e plain ] || cp a plain"));
    let addresses = addresses(&shop, "plain", stride);
    let (found, mut expected) =
        (ours(&shop.image("a"), &addresses), theirs(&shop, tool, "plain", &addresses));
    // Where DWARF has no mangled name, the oracles give a bare one. `inlined_names` checks the rest of ours.
    for (ours, theirs) in found.values().zip(expected.values_mut()).flat_map(|(a, b)| a.iter().zip(b)) {
        if let (Some(full), Some(bare)) = (&ours.2, &mut theirs.2)
            && let Some(stem) = bare.split('<').next().filter(|stem| !stem.contains("::"))
            && full.contains(&format!("::{stem}"))
        {
            bare.clone_from(full);
        }
    }
    assert_same(&found, &expected, build);
}

#[test]
fn c_matches_addr2line_however_its_dwarf_is_stored() {
    for form in ["-gdwarf-2", "-gdwarf-4 -no-pie", "-gdwarf-4 -gz", "-gdwarf-4 -gz=zlib-gnu"] {
        check(GNU, &format!("cc -O2 {form} $S/shapes.c -o a"), 1);
    }
    check(GNU, "cc -O2 -gdwarf-4 $S/shapes.c -o plain; objcopy -R .debug_aranges plain a", 1);
}

#[test]
fn a_discarded_function_lends_its_lines_to_no_other() {
    let shop = Workshop::new();
    shop.run("cc -O2 -g -ffunction-sections -Wl,--gc-sections $S/shapes.c -o a");
    let found = ours(&shop.image("a"), &addresses(&shop, "a", 1));
    assert_eq!(found[&shop.address_of("a", "_start")], []);
    assert_eq!(found[&shop.address_of("a", "main")][0].1, 46);
    assert!(found.values().flatten().all(|link| !(19..=22).contains(&link.1)));
}

#[test]
#[ignore = "needs llvm and dwz"]
fn cpp_and_rust_match_llvm() {
    for flags in
        ["-O0", "-O2 -gdwarf-4", "-O3 -gdwarf-5", "-O2 -flto", "-O2 -gdwarf64", "-Os -fdebug-types-section"]
    {
        check(LLVM, &format!("c++ -g {flags} $S/templates.cc -x c $S/shapes.c -Wl,-z,muldefs -o a"), 1);
    }
    let build = "c++ -g -O2 $S/templates.cc -o plain";
    check(LLVM, &format!("{build}; objcopy --compress-debug-sections=zstd plain a"), 1);
    check(LLVM, &format!("{build}; cp plain a; cp plain b; dwz -m shared a b"), 1);
    check(LLVM, "rustc -g -O $S/iterators.rs -o a", 7);
}

/// The lines and inlined calls of `program` at each address of `plain`, and the caveats of a profile of them.
fn lines_and_caveats(shop: &Workshop, program: &str) -> (BTreeMap<LinkAddress, Chain>, Vec<String>) {
    let addresses = addresses(shop, "plain", 1);
    (ours(&shop.image(program), &addresses), profile_of(&shop.image(program), addresses).caveats)
}

#[test]
#[ignore = "needs dwp"]
fn split_dwarf_gives_what_plain_dwarf_gives() {
    for (flags, place) in [
        ("-gdwarf-4 -gz -fdebug-types-section", ":"),
        ("-gdwarf-5 -fdebug-types-section", "mkdir moved; mv a *.dwo moved; ln -s moved/a a"),
        ("-gdwarf-4", "dwp -e a; rm *.dwo; objcopy --only-keep-debug a a.debug; strip a; $link"),
    ] {
        let shop = Workshop::new();
        shop.run(&format!(
            "build='c++ -O2 {flags} $S/templates.cc -x c $S/shapes.c -Wl,-z,muldefs'
             link='objcopy --add-gnu-debuglink=a.debug a'
             eval $build -o plain; eval $build -gsplit-dwarf -o a; {place}"
        ));
        let program = shop.path("a").canonicalize().unwrap();
        let (found, caveats) = lines_and_caveats(&shop, program.to_str().unwrap());
        assert_same(&found, &lines_and_caveats(&shop, "plain").0, &format!("{flags}; {place}"));
        assert_eq!(caveats, [""; 0]);
    }
}

#[test]
fn a_split_file_of_another_build_is_not_believed_and_is_named() {
    let shop = Workshop::new();
    shop.run("cc -O2 -g -gsplit-dwarf -c $S/shapes.c; cc shapes.o -o plain; cc -O0 -g -gsplit-dwarf -c $S/shapes.c");
    let (found, caveats) = lines_and_caveats(&shop, "plain");
    assert_eq!(found.values().map(Vec::len).max(), Some(1));
    assert!(matches!(&caveats[..], [caveat] if caveat.contains("shapes.dwo")), "{caveats:?}");
}

#[test]
#[ignore = "needs dwz"]
fn a_dwz_link_starts_at_the_debug_file_and_a_broken_one_is_named() {
    for form in ["", "--dwarf-5"] {
        let shop = Workshop::new();
        shop.run(&format!(
            "c++ -g -O2 $S/templates.cc -o plain; strip -o a plain; mkdir -p store/bin
             objcopy --only-keep-debug plain store/bin/a.debug; cp store/bin/a.debug store/bin/b.debug
             dwz {form} -m store/shared -M ../shared store/bin/*.debug
             ln -s store/bin/a.debug; objcopy --add-gnu-debuglink=a.debug a"
        ));
        assert_same(&lines_and_caveats(&shop, "a").0, &lines_and_caveats(&shop, "plain").0, form);
        shop.run("rm store/shared");
        let caveats = lines_and_caveats(&shop, "a").1;
        assert!(matches!(&caveats[..], [caveat] if caveat.contains("../shared")), "{caveats:?}");
    }
}

#[test]
#[ignore = "needs llvm and libc6-dbg"]
fn libc_matches_llvm() {
    let shop = Workshop::new();
    let libc = shop.text("realpath $(cc -print-file-name=libc.so.6)");
    let image = shop.image(libc.trim());
    let id = image.module().build_id.unwrap();
    let debug_file = format!("/usr/lib/debug/.build-id/{}/{}.debug", &id[..2], &id[2..]);
    let addresses = addresses(&shop, &debug_file, 31);
    let mut expected = theirs(&shop, LLVM, &debug_file, &addresses);
    let mut found = ours(&image, &addresses);
    // LLVM gives the assembler's aliases, such as `__GI___libc_free`, and we give the names in the source.
    for link in expected.values_mut().chain(found.values_mut()).flatten() {
        link.2 = link.2.take().map(|_| String::new());
    }
    assert_same(&found, &expected, "libc");
}

#[test]
#[ignore = "needs go and llvm"]
fn stripped_go_matches_its_own_dwarf() {
    for mode in ["exe", "pie"] {
        let shop = Workshop::new();
        shop.run(&format!("go build -buildmode={mode} -o plain $S/words.go; strip -o a plain"));
        let functions = shop.functions("plain");
        let ours_only = functions
            .iter()
            .filter(|found| ["main.", "sort.", "fmt."].iter().any(|p| found.2.starts_with(p)));
        let addresses: Vec<_> = ours_only
            .flat_map(|&(start, size, _)| start.0..start.0 + size)
            .step_by(3)
            .map(LinkAddress)
            .collect();
        assert_same(&ours(&shop.image("a"), &addresses), &theirs(&shop, LLVM, "plain", &addresses), mode);
    }
}
