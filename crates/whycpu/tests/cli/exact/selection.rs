//! Counting only a part: by function, by address and by marker.

use super::*;
use crate::support::assert_contains;

fn marked(options: &[&str], whose: &str) -> Value {
    let sandbox = Sandbox::new();
    agree(&sandbox, options, &[&build(&sandbox, "marked.c", &["-static"]), whose], 0).0
}

#[test]
fn only_counts_a_function_and_its_callees() {
    let summary = marked(&["--only", "wanted"], "none");
    assert_eq!(cost_and_calls(&summary, "spin"), (402, 2));
    assert_eq!(summary["instructions"], named(&summary["functions"], "wanted")["inclusive"]);
    assert_eq!(summary["functions"].as_array().unwrap().len(), 2);
}

#[test]
fn a_range_counts_only_its_addresses() {
    let sandbox = Sandbox::new();
    let program = build(&sandbox, "marked.c", &["-static-pie"]);
    let (_, whole) = count(&sandbox, &[], &[&program, "none"], 0);
    let start = whole.functions.iter().find(|function| function.name == "spin").unwrap().address.unwrap();
    // The `jnz` alone.
    let (summary, _) =
        agree(&sandbox, &["--range", &format!("{:#x}-{:X}", start + 3, start.0 + 5)], &[&program, "none"], 0);
    assert_eq!(summary["instructions"], 10_200);
}

#[test]
fn markers_switch_the_calling_thread_and_those_that_it_starts() {
    let sandbox = Sandbox::new();
    let program = build(&sandbox, "marked.c", &["-static"]);
    let (summary, _) = count(&sandbox, &["--start-off"], &[&program, "ours"], 0);
    assert_eq!(cost_and_calls(&summary, "spin"), (10_001 + 201, 2));
    assert_eq!(cost_and_calls(&marked(&["--start-off"], "ssp"), "spin"), (201, 1));
    assert_eq!(cost_and_calls(&marked(&[], "ssp"), "spin"), (10_001 + 201, 2));
}

#[test]
fn regions_have_their_entries_and_instructions() {
    for (options, spins) in [(&[][..], 8), (&["--start-off"], 6)] {
        let summary = marked(options, "regions");
        assert_eq!(cost_and_calls(&summary, "spin").1, spins);
        for (name, least) in [("outer", 3 * 2202), ("inner", 3 * 2001)] {
            let region = named(&summary["regions"], name);
            assert_eq!(region["entries"], 3);
            assert!((least..least + 200).contains(&region["instructions"].as_u64().unwrap()), "{region}");
        }
    }
}

#[test]
fn callgrind_requests_are_honoured() {
    assert_eq!(cost_and_calls(&marked(&["--start-off"], "toggles"), "spin"), (500 * 3, 500));
    assert_eq!(cost_and_calls(&marked(&[], "toggles"), "spin"), (2 * 10_001 + 500 * 5, 502));
    assert_eq!(cost_and_calls(&marked(&["--start-off"], "both"), "spin"), (201, 1));
    let dumps = marked(&[], "dumps");
    assert_eq!(
        (cost_and_calls(&dumps, "spin"), &named(&dumps["regions"], "first")["entries"]),
        ((201, 1), &1.into())
    );
}

#[test]
fn the_rust_crate_marks_regions() {
    let sandbox = Sandbox::new();
    let source = "fn main() { for _ in 0..3 { let _region = whycpu_markers::region(&\"parse it\"[..5]); } }";
    std::fs::write(sandbox.path("main.rs"), source).unwrap();
    let rustc = |arguments: &[&str]| {
        crate::support::Outcome::of(sandbox.command("rustc").args(["-O", "--edition=2024"]).args(arguments))
            .expect_status(0)
    };
    rustc(&[
        "--crate-type=lib",
        "--crate-name=whycpu_markers",
        checkout("crates/markers/src/lib.rs").to_str().unwrap(),
    ]);
    rustc(&["main.rs", "--extern=whycpu_markers=libwhycpu_markers.rlib"]);
    let (summary, _) = count(&sandbox, &["--start-off"], &["./main"], 0);
    assert_eq!(named(&summary["regions"], "parse")["entries"], 3);
    assert!(summary["instructions"].as_u64().unwrap() < 3 * 30);
}

#[test]
fn a_selection_that_matches_nothing_is_an_error() {
    let sandbox = Sandbox::new();
    let program = build(&sandbox, "marked.c", &["-static"]);
    let cases: [(&[&str], &str); 5] = [
        (&["--only", "wnated"], "no function is called `wnated`"),
        (&["--only", "worker"], "`worker` never ran"),
        (&["--start-off"], "no marker was reached"),
        (&["--range", "1-2"], "no instruction ran from 0x1"),
        (&["--range", "libnone:1-2"], "`libnone`"),
    ];
    for (options, message) in cases {
        let outcome =
            sandbox.run(&[&["exact", "-o", "run.json"], options, &["--", &program, "none"]].concat());
        assert_contains(&outcome.expect_status(125).stderr, message);
        assert!(!sandbox.path("run.json").exists());
    }
}
