//! Several costs, call sites and inlined functions in every view, on profiles whose figures are known by construction.

use crate::profiles;
use crate::support::{Outcome, Sandbox, assert_contains};
use serde_json::json;

/// With `a.whycpu`, and `b.whycpu` in which the inlined function runs twice as often.
fn counted() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.save("a.whycpu", &profiles::with_call_sites(1));
    sandbox.save("b.whycpu", &profiles::with_call_sites(2));
    sandbox
}

/// What a command prints, with single blanks between the cells.
#[track_caller]
fn printed(sandbox: &Sandbox, command: &str, status: i32) -> String {
    squeezed(&sandbox.run(&command.split(' ').collect::<Vec<_>>()).expect_status(status).stdout)
}

fn squeezed(text: &str) -> String {
    text.split(' ').filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

#[test]
fn views_show_the_cost_that_is_picked() {
    let sandbox = counted();
    let text = printed(&sandbox, "report a.whycpu --cost SysCalls", 0);
    for part in [
        "demo had 9 system calls and made 3 calls; 100.0% is in work (demo.c:9), mostly called from retry.",
        "9 1 9 all",
        "9 100.0% demo.c:9 work",
        "7 77.8% retry",
    ] {
        assert_contains(&text, part);
    }
    assert_eq!(printed(&sandbox, "report a.whycpu --cost syscalls --format folded", 0), "main;work 9\n");
    let wrong = "there is no cost called cycles; --cost takes instructions, syscalls";
    sandbox.run(&["report", "a.whycpu", "--cost", "cycles"]).expect_error(2, wrong);
    sandbox
        .run(&["report", "a.whycpu", "--cost", "syscalls", "--cost", "instructions"])
        .expect_error(2, "once");
}

#[test]
fn a_cost_that_will_not_be_measured_is_refused_before_the_command_runs() {
    let sandbox = Sandbox::new();
    for command in ["exact", "inspect", "trace", "stat"] {
        sandbox.run(&[command, "--cost", "joules", "--", "touch", "ran"]).expect_error(125, "--cost");
        assert!(!sandbox.path("ran").exists(), "{command}");
    }
}

#[test]
fn the_summary_holds_every_cost_whichever_is_picked() {
    let summary = counted().summary(&["report", "a.whycpu", "--cost", "syscalls"]);
    assert_eq!((&summary["instructions"], &summary["functions"][1]["self"]), (&json!(630), &json!(30)));
    assert_eq!(summary["costs"], json!({"instructions": 630, "syscalls": 9}));
    assert_eq!(summary["regions"][0]["costs"], json!({"instructions": 600, "syscalls": 9}));
    let main =
        json!({"instructions": {"self": 30, "inclusive": 630}, "syscalls": {"self": 0, "inclusive": 9}});
    assert_eq!(summary["functions"][1]["costs"], main);
}

#[test]
fn lines_and_inlined_functions_cost_what_they_call() {
    let sandbox = counted();
    assert_contains(&printed(&sandbox, "report a.whycpu", 0), "20 20 520 82.5% retry");
    let main = printed(&sandbox, "report a.whycpu -f main", 0);
    for part in [
        "500 79.4% 1 demo.c:1 0x1010 work",
        "100 15.9% 2 demo.c:3 0x1000 work",
        "10 110 17.5% 3",
        "20 520 82.5% 4",
    ] {
        assert_contains(&main, part);
    }
    let retry = printed(&sandbox, "report a.whycpu -f retry", 0);
    assert_contains(&retry, "retry, inlined in demo, took 20 instructions itself and 520 with its callees.");
    assert_contains(&retry, "500 96.2% 1 demo work");
    let folded = printed(&sandbox, "report a.whycpu --inlined --format folded", 0);
    assert_eq!(folded, "main 10\nmain;retry_[i] 20\nmain;retry_[i];work 500\nmain;work 100\n");
}

#[test]
#[ignore = "needs valgrind and go"]
fn callgrind_and_pprof_files_hold_every_cost_and_each_call_on_its_line() {
    let sandbox = counted();
    printed(&sandbox, "report a.whycpu -o callgrind.out -o a.pprof", 0);
    let calls =
        "calls=2 0x1100 9\n0x1000 3 100 2\ncob=(1)\ncfi=(2)\ncfn=(2)\ncalls=1 0x1100 9\n0x1010 4 500 7\n";
    assert_contains(&sandbox.text("callgrind.out"), calls);
    let read = |program, arguments: &[&str]| {
        squeezed(&Outcome::of(sandbox.command(program).args(arguments)).expect_status(0).stdout)
    };
    let annotated = read("callgrind_annotate", &["--inclusive=yes", "--show-percs=no", "callgrind.out"]);
    assert_contains(&annotated, "630 9 /nowhere/demo.c:main");
    assert_contains(&read("go", &["tool", "pprof", "-top", "a.pprof"]), "600 95.24% 95.24% 600 95.24% work");
    assert_contains(
        &read("go", &["tool", "pprof", "-top", "-sample_index=syscalls", "a.pprof"]),
        "9 100% 100% 9 100% work",
    );
}

#[test]
fn diff_takes_costs_and_inlined_functions() {
    let sandbox = counted();
    assert_contains(&printed(&sandbox, "diff a.whycpu b.whycpu", 0), "+520 +100% 520 1,040 retry");
    let syscalls = printed(&sandbox, "diff a.whycpu b.whycpu --cost syscalls", 0);
    assert_contains(&syscalls, ": system calls rose from 9 to 16 (+77.8%).");
    assert!(syscalls.starts_with("77.8% more system calls in "), "{syscalls}");
    printed(&sandbox, "diff a.whycpu b.whycpu --fail-above 90", 0);
    assert_contains(
        &printed(&sandbox, "diff a.whycpu b.whycpu --fail-above 90 -f retry", 1),
        "Failed: function retry grew",
    );
    printed(&sandbox, "diff a.whycpu b.whycpu --fail-above 80 --cost syscalls", 0);
    let both =
        printed(&sandbox, "diff a.whycpu b.whycpu --fail-above 80 --cost syscalls --cost instructions", 1);
    assert_contains(&both, "Failed: the total grew by more than 80% (+82.5%)");
    sandbox.save("old.whycpu", &profiles::example());
    sandbox.run(&["diff", "old.whycpu", "a.whycpu", "--cost", "syscalls"]).expect_error(2, "in OLD");
}

#[test]
fn a_sum_keeps_only_what_every_capture_measured() {
    let sandbox = counted();
    assert_eq!(
        sandbox.summary(&["report", "a.whycpu", "b.whycpu"])["costs"],
        json!({"instructions": 1780, "syscalls": 25})
    );
    assert_contains(
        &printed(&sandbox, "report a.whycpu b.whycpu -f retry", 0),
        "60 instructions itself and 1,560 with",
    );
    sandbox.save("old.whycpu", &profiles::example());
    let sum = sandbox.summary(&["report", "a.whycpu", "old.whycpu"]);
    assert_eq!(
        (&sum["costs"], &sum["inlined_functions"][0]["inclusive"]),
        (&json!({"instructions": 1630}), &json!(null))
    );
    assert_contains(&sum["caveats"].to_string(), "Only some of the captures have syscalls");
}

#[test]
fn weighted_samples_rank_by_weight_and_add_up_to_their_number() {
    let (sandbox, stacks) = (Sandbox::new(), [("main|often", 300, 0), ("work", 200, 0)]);
    sandbox.save("a.whycpu", &profiles::weighted(&stacks));
    let summary = sandbox.summary(&["report", "a.whycpu"]);
    assert_eq!(
        (&summary["samples"], &summary["costs"]),
        (&json!(500), &json!({"cycles": 900_000, "page-faults": 50}))
    );
    let functions = summary["functions"].as_array().unwrap().iter();
    let rows: Vec<_> = functions.map(|row| json!([row["name"], row["self"], row["inclusive"]])).collect();
    assert_eq!(
        json!(rows),
        json!([["work", 333, 333], ["often", 167, 167], ["main", 0, 167], ["touch", 0, 0]])
    );
    assert_eq!(printed(&sandbox, "report a.whycpu --cost page-faults --format folded", 0), "touch 50\n");
    assert_contains(&printed(&sandbox, "report a.whycpu --to 100ms -f often", 0), "100,000 100.0% 0x1100");

    sandbox.save("b.whycpu", &profiles::sampled(&stacks));
    assert_eq!(sandbox.summary(&["report", "a.whycpu", "b.whycpu"])["costs"], json!({"samples": 1000}));
    assert_contains(&printed(&sandbox, "diff a.whycpu b.whycpu", 0), "CPU time went from 500 ms to 500 ms");
}
