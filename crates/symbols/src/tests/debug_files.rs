use super::{Workshop, profile_of};
use crate::Image;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;

/// Builds `root/app/a` and its debug file `a.debug`, runs `place`, and tells the name and line of a local function.
fn seen(flags: &str, place: &str) -> Option<(String, Option<u32>)> {
    let shop = Workshop::new();
    shop.run(&format!(
        "mkdir -p root/app; cc -O0 -g {flags} $S/shapes.c -o plain
         objcopy --only-keep-debug plain a.debug; strip -o root/app/a plain
         id=$(readelf -n plain | sed -n 's/.*Build ID: \\(..\\)/\\1\\//p')
         by_id=root/usr/lib/debug/.build-id/$id.debug; mkdir -p $(dirname $by_id)
         link() {{ objcopy --add-gnu-debuglink=a.debug root/app/a; }}
         rebuild() {{ cc -O1 -g {flags} $S/shapes.c -o other; objcopy --only-keep-debug other a.debug; }}
         {place}"
    ));
    let file = File::open(shop.path("root/app/a")).unwrap();
    let image = Arc::new(Image::open(file, Path::new("/app/a"), &shop.path("root")).unwrap());
    let address = shop.address_of("plain", "hidden");
    let profile = profile_of(&image, [address]);
    let line =
        profile.functions.first().unwrap().sites[0].location.map(|location| profile.locations[location].line);
    Some((image.known_name(address)?, line))
}

const WITH_ID: &str = "-Wl,--build-id";
const WITHOUT_ID: &str = "-Wl,--build-id=none";

#[test]
fn a_debug_file_is_found_wherever_gdb_would_look_under_the_targets_root() {
    for (flags, place) in [
        (WITH_ID, "mv a.debug $by_id"),
        (WITH_ID, "mv a.debug root/elsewhere; ln -s ../../../../../elsewhere $by_id"),
        (WITH_ID, "link; mv a.debug root/app/"),
        (WITHOUT_ID, "link; mkdir root/app/.debug; mv a.debug root/app/.debug/"),
        (WITHOUT_ID, "link; mkdir root/usr/lib/debug/app; mv a.debug root/usr/lib/debug/app/"),
    ] {
        assert_eq!(seen(flags, place), Some(("hidden".into(), Some(28))), "{place}");
    }
}

#[test]
fn the_debug_file_of_another_build_or_outside_the_root_is_not_believed() {
    for (flags, place) in [
        (WITH_ID, "rebuild; mv a.debug $by_id"),
        (WITH_ID, "link; rebuild; mv a.debug root/app/"),
        (WITHOUT_ID, "link; rebuild; mv a.debug root/app/"),
        (WITH_ID, "ln -s $PWD/a.debug $by_id"),
        (WITH_ID, "mkfifo $by_id"),
    ] {
        assert_eq!(seen(flags, place), None, "{place}");
    }
}

#[test]
#[ignore = "needs xz"]
fn embedded_symbols_give_names_without_lines() {
    let embed = "strip -g a.debug; xz a.debug; objcopy --add-section .gnu_debugdata=a.debug.xz root/app/a";
    assert_eq!(seen(WITH_ID, embed), Some(("hidden".into(), None)));
}
