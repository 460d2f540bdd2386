//! Requests to the heap allocator as costs.

use super::costs::calls_to;
use super::*;
use crate::support::{Outcome, assert_contains};

const REPLACEMENTS: [&str; 3] = ["libjemalloc.so.2", "libtcmalloc_minimal.so.4", "libmimalloc.so.2"];
/// What `all` asks for in `allocations.c`.
const ALL: (u64, u64) = (8 + 53 + 4 + 2, 100_372 + 3400 + 20 + 23);

/// The allocations and the bytes of a table of costs.
#[track_caller]
fn totals(costs: &Value) -> (u64, u64) {
    (costs["allocations"].as_u64().unwrap(), costs["allocated_bytes"].as_u64().unwrap())
}

/// Those that `function` makes with its callees.
#[track_caller]
fn requests(summary: &Value, function: &str) -> (u64, u64) {
    let costs = &named(&summary["functions"], function)["costs"];
    let inclusive = |cost: &str| costs[cost]["inclusive"].as_u64().unwrap();
    (inclusive("allocations"), inclusive("allocated_bytes"))
}

fn bytes_by_site(profile: &Profile, caller: &str, callee: &str) -> Vec<(u64, u64)> {
    calls_to(profile, caller, callee, profile.costs.find("allocated_bytes").unwrap().index())
}

/// Checks what `function` asks for, whether its calls are counted in a tree or logged.
#[track_caller]
fn expect_requests(sandbox: &Sandbox, command: &[&str], function: &str, expected: (u64, u64)) {
    for options in [&[][..], &["--promote-at-once"], &["--only", function]] {
        let (summary, profile) = count(sandbox, options, command, 0);
        addresses(&profile);
        assert_eq!(requests(&summary, function), expected, "{options:?} {command:?}");
    }
}

#[test]
fn each_request_counts_once_with_the_size_that_was_asked_for() {
    let sandbox = Sandbox::new();
    let program = build(&sandbox, "allocations.c", &["-O2", "-static"]);
    let (summary, profile) = agree(&sandbox, &[], &[&program, "impossible"], 0);
    assert_eq!(requests(&summary, "every_function"), (8, 100_372));
    assert_eq!(requests(&summary, "impossible"), (3, 0));
    assert_eq!(requests(&summary, "all"), ALL);
    assert_eq!(bytes_by_site(&profile, "twice", "repeat"), [(1, 400), (1, 3000)]);
    assert_eq!(bytes_by_site(&profile, "escapes", "leave"), [(1, 11), (1, 12)]);
    assert_eq!(bytes_by_site(&profile, "all", "descend"), [(1, 20)]);
    let calloc = profile.functions.iter().find(|function| function.name == "calloc").unwrap();
    let bytes = profile.costs.find("allocated_bytes").unwrap();
    let sites = calloc.sites.iter().filter(|site| site.costs[bytes] > 0);
    assert_eq!(sites.map(|site| site.position.address()).collect::<Vec<_>>(), [calloc.address]);

    let program = build(&sandbox, "allocations.c", &["-O2", "-Wl,-z,lazy"]);
    expect_requests(&sandbox, &[&program], "all", ALL);
}

#[test]
fn a_region_has_its_own_requests_however_many_markers_there_are() {
    let sandbox = Sandbox::new();
    let program = build(&sandbox, "allocations.c", &["-O2"]);
    for entries in [3, 1000] {
        let (summary, _) = count(&sandbox, &[], &[&program, "marked", &entries.to_string()], 0);
        assert_eq!(totals(&named(&summary["regions"], "region")["costs"]), (2 * entries, 18 * entries));
    }
}

#[test]
fn threads_that_signals_stop_anywhere_lose_no_request() {
    let sandbox = Sandbox::new();
    let program = build(&sandbox, "allocations.c", &["-O2"]);
    let outcome =
        sandbox.run(&["exact", "-q", "-o", "run.json", "-o", "run.whycpu", "--", &program, "interrupted"]);
    let rounds: u64 = outcome.expect_status(0).stdout.trim().parse().unwrap();
    assert_eq!(requests(&sandbox.json("run.json"), "twice"), (53 * rounds, 3400 * rounds));
    let sites = bytes_by_site(&sandbox.capture("run.whycpu"), "twice", "repeat");
    assert_eq!(sites, [(rounds, 400 * rounds), (rounds, 3000 * rounds)]);
}

#[test]
fn every_operator_new_counts_and_a_placement_does_not() {
    let sandbox = Sandbox::new();
    for flags in [&["-O0"][..], &["-O2", "-static"]] {
        expect_requests(&sandbox, &[&build(&sandbox, "operator_new.cc", flags)], "every_form", (8, 255));
    }
}

fn build_rust(sandbox: &Sandbox, flags: &[&str]) -> &'static str {
    let source = checkout("crates/whycpu/tests/programs/exact/global_allocator.rs");
    let mut rustc = sandbox.command("rustc");
    Outcome::of(rustc.args(["--edition=2024", "-o", "rust"]).arg(source).args(flags)).expect_status(0);
    "./rust"
}

#[test]
fn rust_counts_at_its_global_allocator() {
    let sandbox = Sandbox::new();
    for flags in [&["-O"][..], &["--cfg", "bump"]] {
        expect_requests(&sandbox, &[build_rust(&sandbox, flags)], "every_request", (5, 3135));
    }
}

#[test]
fn without_a_known_allocator_the_figures_are_unknown() {
    let sandbox = Sandbox::new();
    let program = build(&sandbox, "allocations.c", &["-static", "-s"]);
    let (summary, profile) = count(&sandbox, &[], &[&program], 0);
    assert_eq!(summary["costs"].get("allocations"), Some(&Value::Null));
    assert!(profile.costs.find("allocated_bytes").is_err());
    let (summary, profile) = count(&sandbox, &[], &["sh", "-c", &format!("{program}; true")], 0);
    assert!(totals(&summary["costs"]).0 > 0);
    assert_contains(&profile.caveats.join(" "), "No allocator was recognised in allocations");
}

#[test]
#[ignore = "needs musl-gcc, jemalloc, tcmalloc and mimalloc"]
fn other_allocators_give_the_same_figures() {
    let sandbox = Sandbox::new();
    let include = format!("-I{}", checkout("include").display());
    for linking in ["-static", "-pie"] {
        let program = sandbox.compile_with("musl-gcc", "exact/allocations.c", &["-O2", &include, linking]);
        expect_requests(&sandbox, &[&program], "all", ALL);
    }
    let programs = ["allocations.c", "operator_new.cc"].map(|source| build(&sandbox, source, &["-O2"]));
    for library in REPLACEMENTS {
        let preload = format!("LD_PRELOAD={library}");
        expect_requests(&sandbox, &["env", &preload, &programs[0]], "all", ALL);
        expect_requests(&sandbox, &["env", &preload, &programs[1]], "every_form", (8, 255));
        let modules = sandbox.json("run.json")["modules"].to_string();
        assert_contains(&modules, library.split('.').next().unwrap());
    }
    let flags = ["-O", "--cfg", "jemalloc", "-L/usr/lib/x86_64-linux-gnu", "-lm", "-lstdc++"];
    expect_requests(&sandbox, &[build_rust(&sandbox, &flags)], "every_request", (5, 3135));
}

#[test]
#[ignore = "needs heaptrack and Lua"]
fn heaptrack_finds_the_same_requests() {
    let sandbox = Sandbox::new();
    // Lua's collector frees by what has been allocated, so each run makes the same requests.
    let script = |tables: u32| format!("for i = 1, {tables} do local t = {{i, tostring(i)}} t[3] = t end");
    let by_heaptrack = |script: &str| {
        let mut heaptrack = sandbox.command("heaptrack");
        Outcome::of(heaptrack.args(["-o", "heap", "lua5.4", "-e", script])).expect_status(0);
        let print = "heaptrack_print -H sizes heap.*";
        Outcome::of(sandbox.command("sh").args(["-c", print])).expect_status(0);
        let row = |line: &str| {
            line.split_once('\t').map(|(size, count)| [size, count].map(|it| it.parse().unwrap()))
        };
        let rows: Vec<[u64; 2]> = sandbox.text("sizes").lines().map(|line| row(line).unwrap()).collect();
        (rows.iter().map(|row| row[1]).sum(), rows.iter().map(|row| row[0] * row[1]).sum())
    };
    let by_whycpu = |script: &str| totals(&count(&sandbox, &[], &["lua5.4", "-e", script], 0).0["costs"]);
    // heaptrack brings libraries that allocate as they start, so the two are compared on what more work adds.
    let added = |measure: &dyn Fn(&str) -> (u64, u64)| {
        let [less, more] = [10_000, 50_000].map(|tables| measure(&script(tables)));
        (more.0 - less.0, more.1 - less.1)
    };
    let expected = added(&by_heaptrack);
    assert!(expected.0 > 100_000, "{expected:?}");
    assert_eq!(added(&by_whycpu), expected);
}
