//! `inspect` on other languages than C, and on a process in a container.

use crate::loads::{self, expect_finding, number, pool};
use crate::support::{Outcome, Sandbox, assert_contains, checkout, named};
use serde_json::Value;

#[track_caller]
fn expect_whole_stacks(summary: &Value) {
    let (whole, all) = (number(&summary["complete_stacks"]), number(&summary["samples"]));
    // One cut stack is more than 1% of a short run.
    assert!(all > 0.0 && whole + 1.0 >= 0.99 * all, "{whole} of {all}");
}

#[test]
fn cpp_threads_are_named_by_what_the_program_gave_them() {
    let sandbox = Sandbox::new();
    for level in ["-O0", "-O2"] {
        let summary = sandbox.summary(&["inspect", "--", &sandbox.compile("entries.cc", &[level])]);
        assert_eq!(
            ["fill_maps(int)", "doze()"].map(|entry| pool(&summary, entry).len()),
            [1, 1],
            "{:#}",
            summary["threads"]
        );
        expect_whole_stacks(&summary);
    }
}

#[test]
fn rust_threads_are_too_and_its_gauges_are_read() {
    let sandbox = Sandbox::new();
    for level in ["-Copt-level=0", "-Copt-level=2"] {
        let source = checkout("crates/whycpu/tests/programs/entries.rs");
        Outcome::of(sandbox.command("rustc").args(["-g", "--edition=2024", level]).arg(source))
            .expect_status(0);
        let summary = sandbox.summary(&["inspect", "--", "./entries"]);
        let entries = ["entries::fill_maps", "entries::doze"];
        assert_eq!(entries.map(|entry| pool(&summary, entry).len()), [1, 1], "{:#}", summary["threads"]);
        assert!(named(&summary["gauges"], "keys")["values"].as_array().unwrap().contains(&1009.0.into()));
        expect_whole_stacks(&summary);
    }
}

#[test]
#[ignore = "needs Go"]
fn go_that_mostly_collects_garbage_is_told_so() {
    let sandbox = Sandbox::new();
    let source = checkout("crates/whycpu/tests/programs/garbage.go");
    Outcome::of(sandbox.command("go").args(["build", "-ldflags=-s -w"]).arg(source)).expect_status(0);
    let summary = sandbox.summary(&["inspect", "--", "./garbage"]);
    expect_finding(&summary, "gc-heavy", &["runtime."]);
    // The collector's work runs on the thread's own stack, and this calls it from a goroutine's.
    assert!(loads::share(&summary, "runtime.gcBgMarkWorker") > 0.05);
}

#[test]
#[ignore = "needs Perl"]
fn another_interpreter_s_functions_are_not_passed_off_as_the_script_s() {
    let sandbox = Sandbox::new();
    let perl = loads::start(sandbox.command("perl").args(["-e", r#"$| = 1; print "ready\n"; $n++ while 1"#]));
    assert_contains(&sandbox.inspect_busy(&perl)["caveats"].to_string(), "of the Perl interpreter");
}

#[test]
#[ignore = "needs root, to make namespaces"]
fn a_deleted_program_in_a_container_keeps_its_names_and_entries() {
    let sandbox = Sandbox::new();
    sandbox.loads();
    let script = "mkdir inner; mount -t tmpfs none inner; mv loads inner; exec inner/loads pool 2";
    let mut container = sandbox.command("unshare");
    let container = loads::start(container.args(["--pid", "--mount", "--kill-child", "sh", "-c", script]));
    std::fs::remove_file(format!("/proc/{}/cwd/inner/loads", container.pid())).unwrap();
    let summary = sandbox.inspect_busy(&container);
    assert_eq!(
        (pool(&summary, "idler").len(), &summary["functions"][0]["name"]),
        (2, &"wait_for_flag".into())
    );
}
