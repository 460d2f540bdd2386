//! The gate on real programs: it sees what a change costs, says where, and fails no program against itself.

use crate::support::{Outcome, Sandbox, assert_contains, checkout};
use std::fs;

/// Builds `source` with `defines`, and counts it into `capture` under `flags`.
fn measure(sandbox: &Sandbox, capture: &str, source: &str, defines: &[&str], flags: &[&str]) {
    let include = format!("-I{}", checkout("include").display());
    let program = sandbox.compile(source, &[defines, &[&include]].concat());
    sandbox
        .run(&[&["exact", "-q", "--repeatable", "-o", capture], flags, &["--", &program]].concat())
        .expect_status(0);
}

fn gate(sandbox: &Sandbox, flags: &[&str]) -> Outcome {
    sandbox.run(&[&["diff", "old.whycpu", "new.whycpu", "--fail-above", "1"], flags].concat())
}

/// Plants the regression `case`, and gives the first sentence of the gate that it fails.
fn answer_to(case: &str, flags: &[&str]) -> String {
    let (sandbox, define) = (Sandbox::new(), format!("-DCASE={case}"));
    measure(&sandbox, "old.whycpu", "regressions.c", &[&define], flags);
    measure(&sandbox, "new.whycpu", "regressions.c", &[&define, "-DWORSE"], flags);
    gate(&sandbox, &["--format", "json"]).expect_status(1).json()["answer"].as_str().unwrap().to_owned()
}

/// `(regressions.c:12)`, for the line that is marked as that of `case`.
fn line_of(case: &str) -> String {
    let mut lines = include_str!("../programs/regressions.c").lines();
    format!("(regressions.c:{})", lines.position(|line| line.ends_with(&format!("// {case}"))).unwrap() + 1)
}

#[test]
fn what_instructions_hide_fails_it_under_simulation() {
    for (case, cause) in [
        ("walk", "cache misses"),
        ("guess", "mispredictions"),
        ("copy", ""),
        ("ask", "100x the system calls"),
        ("allocate", "10x the allocations"),
    ] {
        assert_contains(&answer_to(case, &["--simulate"]), &format!("{cause} in {case} {}", line_of(case)));
    }
}

#[test]
fn copies_system_calls_and_allocations_fail_it_without_simulation() {
    for (case, cause) in [
        ("copy", "the bytes moved by rep"),
        ("ask", "100x the system calls"),
        ("allocate", "10x the allocations"),
    ] {
        assert_contains(&answer_to(case, &[]), &format!("{cause} in {case} {}", line_of(case)));
    }
}

#[test]
fn it_blames_the_inlined_function_or_the_call_that_has_changed() {
    assert_contains(
        &answer_to("inlined", &[]),
        &format!("the instructions in checksum {}", line_of("inlined")),
    );
    let answer = answer_to("repeat", &[]);
    assert!(answer.starts_with("10x the instructions in step "), "{answer}");
    assert_contains(&answer, &format!("called more often from repeat {}", line_of("repeat")));
}

#[test]
fn named_costs_replace_the_defaults_and_a_summary_says_nothing_twice() {
    let sandbox = Sandbox::new();
    measure(&sandbox, "old.whycpu", "regressions.c", &["-DCASE=ask"], &[]);
    measure(&sandbox, "new.whycpu", "regressions.c", &["-DCASE=ask", "-DWORSE"], &[]);
    gate(&sandbox, &["--cost", "instructions"]).expect_status(0);
    let failed = gate(&sandbox, &["--cost", "instructions", "--cost", "syscalls"]).expect_status(1).stdout;
    assert_contains(&failed, "Failed: the total (system calls) grew");

    for (name, count) in [("old.whycpu", "1,200"), ("new.whycpu", "99")] {
        let mut profile = sandbox.capture(name);
        profile.caveats.push(format!("Something happened {count} times."));
        sandbox.save(name, &profile);
    }
    let summary = gate(&sandbox, &["--format", "markdown"]).expect_status(1).stdout;
    let counts =
        ["Something happened", "Failed", "predictable", "hide"].map(|word| summary.matches(word).count());
    assert_eq!(counts, [1, 1, 0, 0], "{summary}");
}

#[test]
fn cycles_are_held_only_against_cycles_of_the_same_kind() {
    let sandbox = Sandbox::new();
    measure(&sandbox, "old.whycpu", "regressions.c", &["-DCASE=ask"], &[]);
    measure(&sandbox, "new.whycpu", "regressions.c", &["-DCASE=ask"], &["--simulate"]);
    gate(&sandbox, &[]).expect_error(2, "They differ in caches");
    let compared = sandbox.run(&["diff", "old.whycpu", "new.whycpu"]).expect_status(0).stdout;
    assert!(compared.starts_with("Instructions did not change"), "{compared}");

    // A capture from before there were any.
    let mut old = sandbox.capture("old.whycpu");
    sandbox.save("new.whycpu", &old);
    old.keep_costs(&Default::default());
    sandbox.save("old.whycpu", &old);
    assert_contains(&gate(&sandbox, &[]).expect_status(0).stdout, "OLD has no estimated cycles");
}

/// The gate on `paced.c`, whose sides run these many rounds of this much work.
fn paced(defines: &[&str], flags: &[&str], sides: [(u32, u32); 2]) -> Outcome {
    let sandbox = Sandbox::new();
    for (capture, (rounds, work)) in ["old.whycpu", "new.whycpu"].into_iter().zip(sides) {
        fs::write(sandbox.path("rounds"), rounds.to_string()).unwrap();
        measure(&sandbox, capture, "paced.c", &[defines, &[&format!("-DWORK={work}")]].concat(), flags);
    }
    gate(&sandbox, &[])
}

#[test]
fn where_a_harness_picks_its_iterations_each_entry_is_compared() {
    for flags in [&[][..], &["--start-off", "--simulate"]] {
        paced(&["-DREGIONS"], flags, [(100, 2000), (170, 2000)]).expect_status(0);
        paced(&["-DREGIONS"], flags, [(100, 2000), (40, 2000)]).expect_status(0);
        let failed = paced(&["-DREGIONS"], flags, [(100, 2000), (50, 4000)]).expect_status(1).stdout;
        assert!(
            failed.starts_with("2x the instructions in work (paced.c:")
                || failed.contains("% more instructions in work"),
            "{failed}"
        );
        assert_contains(&failed, "Failed: each entry of region work grew");
    }
}

#[test]
fn with_no_region_to_compare_it_refuses_and_says_why() {
    let by_the_clock = "so it seems to pick its number of iterations";
    paced(&[], &[], [(100, 2000), (170, 2000)]).expect_error(2, by_the_clock);
    paced(&[], &[], [(100, 2000), (50, 4000)]).expect_error(2, by_the_clock);
    paced(&["-DCALIBRATES"], &[], [(100, 2000), (170, 2000)])
        .expect_error(2, "one build with the same arguments");
    paced(&[], &[], [(100, 2000), (100, 4000)]).expect_status(1);
}

#[test]
#[ignore = "needs Google Benchmark"]
fn google_benchmark_is_judged_only_with_fixed_iterations() {
    let judge = |times: [&str; 2]| {
        let sandbox = Sandbox::new();
        for ((capture, work), time) in
            [("old.whycpu", "-DWORK=100000"), ("new.whycpu", "-DWORK=200000")].into_iter().zip(times)
        {
            let (program, time) = (
                sandbox.compile("google_benchmark.cpp", &[work, "-lbenchmark"]),
                format!("--benchmark_min_time={time}"),
            );
            sandbox.run(&["exact", "-q", "-o", capture, "--", &program, &time]).expect_status(0);
        }
        gate(&sandbox, &["-f", "BM_*"])
    };
    assert_contains(&judge(["0", "0"]).expect_status(1).stdout, "in BM_add");
    judge(["0", "0.5"]).expect_error(2, "number of iterations");
}
