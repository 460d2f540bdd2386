use super::Workshop;
use super::damage::Vandal;
use crate::JitNames;
use std::fs;
use std::io::Write;
use std::path::Path;
use whycpu_address::RunAddress;
use whycpu_os::clock::monotonic_ns;
use whycpu_os::file::FileStatus;

const MAP: &str = "tmp/perf-7.map";

/// The owner of the files that the tests write.
fn user() -> u32 {
    FileStatus::from(&tempfile::tempfile().unwrap().metadata().unwrap()).owner.unwrap()
}

fn root_with(map: &[u8]) -> (Workshop, JitNames) {
    let root = Workshop::new();
    fs::create_dir(root.path("tmp")).unwrap();
    fs::write(root.path(MAP), map).unwrap();
    let names = JitNames::new(&root.path(""), 7, user());
    (root, names)
}

fn fresh<const N: usize>(names: &mut JitNames, addresses: [u64; N]) -> [String; N] {
    names.refresh();
    addresses.map(|address| names.now_at(RunAddress(address)).map_or("?", |found| found.1).to_owned())
}

fn append(path: &Path, bytes: &[u8]) {
    fs::OpenOptions::new().append(true).create(true).open(path).unwrap().write_all(bytes).unwrap();
}

#[test]
fn a_map_is_read_as_runtimes_and_people_write_it() {
    let map = b"\xef\xbb\xbf10 10 JS:*a b.js:1\r\n\n  0x20\t0X10  int A.b(int) \nnonsense\n\xff\xfe\n\
                ffffffffffffffff 10 wraps\n30 0 empty\n40 10\n5A 6 last";
    let (_root, mut names) = root_with(map);
    let found = fresh(&mut names, [0xf, 0x10, 0x2f, 0x30, 0x40, 0x5a, 0x60, u64::MAX]);
    assert_eq!(found, ["?", "JS:*a b.js:1", "int A.b(int)", "?", "?", "last", "?", "?"]);
}

#[test]
fn newer_code_replaces_all_that_it_overlaps() {
    let (root, mut names) = root_with(b"10 10 a\n20 10 b\n30 10 c\n");
    assert_eq!(fresh(&mut names, [0x10]), ["a"]);
    append(&root.path(MAP), b"18 10 new\n");
    assert_eq!(fresh(&mut names, [0x10, 0x18, 0x2f, 0x30]), ["?", "new", "?", "c"]);
}

#[test]
fn a_reused_address_has_the_name_of_its_time_or_none() {
    let (root, mut names) = root_with(b"10 10 a\n");
    let mut times = Vec::new();
    for lines in ["10 10 b\n", "10 10 c\n10 10 d\n", ""] {
        names.refresh();
        let settled_ns = monotonic_ns();
        names.refresh();
        times.extend([settled_ns, monotonic_ns()]);
        append(&root.path(MAP), lines.as_bytes());
    }
    let found: Vec<_> = times
        .iter()
        .map(|&time_ns| names.at(RunAddress(0x10), time_ns).map_or("?", |found| found.1))
        .collect();
    assert_eq!(found, ["a", "?", "b", "?", "d", "d"]);
}

#[test]
fn a_line_that_a_full_buffer_cut_waits_for_its_end() {
    let (root, mut names) = root_with(format!("{:\n>4096}", "10 10 par").as_bytes());
    assert_eq!(fresh(&mut names, [0x10]), ["?"]);
    append(&root.path(MAP), b"se\n");
    assert_eq!(fresh(&mut names, [0x10]), ["parse"]);
}

#[test]
fn a_map_that_is_written_anew_is_read_anew() {
    let (root, mut names) = root_with(b"10 10 a\n20 10 b\n");
    assert_eq!(fresh(&mut names, [0x10]), ["a"]);
    // Its lines are as long as before, so the old end is again the start of a line.
    fs::write(root.path(MAP), b"10 10 x\n20 10 y\n30 10 z\n").unwrap();
    assert_eq!(fresh(&mut names, [0x10, 0x30]), ["x", "z"]);
}

#[test]
fn a_map_of_another_user_or_an_earlier_process_is_not_believed() {
    let (root, names) = root_with(b"10 10 a\n");
    assert_eq!(fresh(&mut names.started_at(monotonic_ns() + 60_000_000_000), [0x10]), ["?"]);
    assert_eq!(fresh(&mut JitNames::new(&root.path(""), 7, user() + 1), [0x10]), ["?"]);
}

/// Loads `a` at 0x10 and `b` at 0x20, and moves `b` to 0x40.
fn jitdump() -> Vec<u8> {
    let record = |kind: u32, words: &[u64], name: &[u8]| {
        let body = [&words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>(), name].concat();
        [&kind.to_le_bytes()[..], &(body.len() as u32 + 16).to_le_bytes(), &[0; 8], &body].concat()
    };
    let header = [0x4a69_5444u32, 1, 40, 62, 0, 7, 0, 0, 0, 0].map(u32::to_le_bytes).concat();
    let loads = [
        record(0, &[7, 0x10, 0x10, 2, 0], b"a\0\x90\xc3"),
        record(0, &[7, 0x20, 0x20, 2, 1], b"b\0\x90\xc3"),
    ];
    [header, loads.concat(), record(2, &[0; 9], b""), record(1, &[7, 0x40, 0x20, 0x40, 2, 1], b"")].concat()
}

#[test]
fn a_jitdump_gives_loads_and_moves_and_survives_any_cut() {
    let dump = jitdump();
    for cut in 0..dump.len() {
        let (root, mut names) = root_with(b"");
        names.add_jitdump(Path::new("/jit-7.dump"));
        for part in [&dump[..cut], &dump[cut..]] {
            append(&root.path("jit-7.dump"), part);
            names.refresh();
        }
        assert_eq!(fresh(&mut names, [0x11, 0x20, 0x41]), ["a", "?", "b"], "cut at {cut}");
    }
}

#[test]
fn damage_to_a_map_or_a_jitdump_costs_only_the_names_that_it_hits() {
    let mut vandal = Vandal::default();
    let (root, _) = root_with(b"");
    for _ in 0..50 * Vandal::rounds(20) {
        let (mut map, mut dump) = (b"100 10 c\n110 ffff d\n".repeat(3), jitdump());
        vandal.damage(&mut map);
        vandal.damage(&mut dump);
        fs::write(root.path(MAP), [&map, b"\n1000000000 10 kept\n".as_slice()].concat()).unwrap();
        fs::write(root.path("jit-7.dump"), dump).unwrap();
        let mut names = JitNames::new(&root.path(""), 7, user());
        assert_eq!(fresh(&mut names, [0x10_0000_0000]), ["kept"]);
        names.add_jitdump(Path::new("/jit-7.dump"));
        fresh(&mut names, [0, 0x11, 0x41, 0x100, u64::MAX]);
    }
}

#[test]
fn a_terabyte_of_holes_or_a_long_name_keeps_what_came_before() {
    let (root, mut names) = root_with(format!("100 10 {}\n", "x".repeat(10_000)).as_bytes());
    fs::write(root.path("jit-7.dump"), jitdump()).unwrap();
    for file in [MAP, "jit-7.dump"] {
        fs::OpenOptions::new().write(true).open(root.path(file)).unwrap().set_len(1 << 40).unwrap();
    }
    names.add_jitdump(Path::new("/jit-7.dump"));
    assert_eq!(fresh(&mut names, [0x10, 0x100]), ["a".to_owned(), "x".repeat(4096)]);
}
