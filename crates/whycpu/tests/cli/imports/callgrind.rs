//! The files of callgrind and cachegrind.

use super::{costs_in, figures, open};
use crate::exports::output;
use crate::support::{Sandbox, assert_contains, named};
use serde_json::Value;
use std::fs;

const OWN_FUNCTIONS: [&str; 5] = ["spin", "even", "odd", "fib", "worker"];

const BY_HAND: &str = "# callgrind format
positions: line
events: Ir D1mr D1mw
fl=(1) a.c
fn=(1) main
10 20 1 2
fi=(2) inline.h
* 5
fe=(1)
cfn=(2) walk
calls=1 30
+1 100 4
fn=(2)
30 40
cfn=(3) walk'2
calls=1 30
* 60 4
fn=(3)
30 60 4
cfn=(3)
calls=2 30
30 45 2
totals: 125 5 2
";

#[test]
fn recursion_adds_once_and_no_stack_is_made_up() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("in"), BY_HAND.replace('\n', "\r\n")).unwrap();
    let summary = sandbox.summary(&["report", "in", "-o", "a.folded"]);
    assert_eq!(figures(&summary, "main"), [25, 125, 0].map(Some));
    assert_eq!(figures(&summary, "walk"), [100, 100, 4].map(Some));
    assert_eq!(costs_in(&summary, "d1_misses")["main"], [3, 7]);
    assert_eq!(sandbox.text("a.folded"), "[folded];walk 100\n[folded];main 25\n");
    let text = sandbox.run(&["report", "in"]).stdout;
    assert_contains(&text, "a call graph and no stacks");
    assert_contains(&text, "5   4.0%  inline.h:10");
}

#[test]
fn a_damaged_file_is_refused_with_its_line() {
    for (from, to, message) in [
        ("30 40\n", "30 41\n", "line 23, \"totals: 125 5 2\": the costs before it have another sum"),
        ("30 40\n", "30 4O\n", "line 14"),
        ("30 40\n", "30 -40\n", "negative"),
        ("fn=(2)\n", "fn=(9)\n", "no earlier line gives that number a name"),
        ("events: Ir D1mr D1mw\n", "", "no line `events:`"),
        ("30 45 2\ntotals: 125 5 2\n", "", "truncated"),
    ] {
        open(BY_HAND.replace(from, to)).expect_error(2, message);
    }
}

/// A sandbox with the program `recursion`, and the summary of what Valgrind writes to `out` with `flags`.
fn profiled(tool: &str, flags: &str) -> (Sandbox, Value) {
    let sandbox = Sandbox::new();
    sandbox.compile("recursion.c", &[]);
    output(&sandbox, &format!("valgrind -q --tool={tool} --{tool}-out-file=out {flags} ./recursion"));
    let summary = sandbox.summary(&["report", "out"]);
    (sandbox, summary)
}

/// The sum of the first column of a viewer, over the rows whose last word `is_wanted`.
fn sum_of_rows(printed: &str, is_wanted: impl Fn(&str) -> bool) -> u64 {
    let rows = printed.lines().filter_map(|line| {
        let words = Vec::from_iter(line.split(" [").next()?.split_whitespace());
        words.first()?.replace(',', "").parse::<u64>().ok().filter(|_| is_wanted(words[words.len() - 1]))
    });
    rows.sum()
}

/// The viewers list each depth of recursion, each chain of callers and each source file apart.
#[track_caller]
fn assert_own_costs_agree(summary: &Value, cost: &str, printed: &str) {
    assert_eq!(summary["costs"][cost], sum_of_rows(printed, |word| word == "TOTALS"));
    let ours = costs_in(summary, cost);
    for name in OWN_FUNCTIONS {
        let theirs = sum_of_rows(printed, |word| word.split([':', '\'']).nth(1) == Some(name));
        assert_eq!(ours.get(name).map_or(0, |costs| costs[0]), theirs, "{name}");
    }
}

#[test]
#[ignore = "needs Valgrind"]
fn every_form_of_callgrinds_file_reads_as_in_callgrind_annotate() {
    let (sandbox, plain) = profiled("callgrind", "");
    let annotate = "callgrind_annotate --threshold=100 --auto=no --show-percs=no";
    assert_own_costs_agree(&plain, "instructions", &output(&sandbox, &format!("{annotate} out")));
    let inclusive = output(&sandbox, &format!("cd / && {annotate} --inclusive=yes $OLDPWD/out"));
    for name in OWN_FUNCTIONS {
        let theirs = sum_of_rows(&inclusive, |word| word.ends_with(&format!(":{name}")));
        assert_eq!(figures(&plain, name)[1], Some(theirs), "{name}");
    }
    sandbox.run(&["report", "out", "-o", "a.whycpu"]).expect_status(0);
    let profile = sandbox.capture("a.whycpu");
    let even = &profile.functions[profile.find_functions("even")[0]];
    let [own, inclusive, _] = figures(&plain, "even").map(Option::unwrap);
    assert_eq!(
        even.call_sites.iter().map(|site| site.inclusive.default_cost()).sum::<u64>(),
        inclusive - own
    );
    for flags in [
        "--compress-strings=no --compress-pos=no",
        "--dump-instr=yes --collect-jumps=yes --cache-sim=yes --branch-sim=yes",
        "--combine-dumps=yes --dump-before=fib --dump-after=worker",
        "--combine-dumps=yes --separate-threads=yes --separate-callers=3 --dump-line=no --dump-bb=yes",
    ] {
        let (sandbox, summary) = profiled("callgrind", flags);
        for name in OWN_FUNCTIONS {
            assert_eq!(figures(&summary, name), figures(&plain, name), "{name} with {flags}");
        }
        if flags.contains("cache") {
            let printed = output(&sandbox, &format!("{annotate} --show=Bcm --sort=Bcm out"));
            assert_own_costs_agree(&summary, "Bcm", &printed);
        }
    }
    output(&sandbox, "head -n 500 out > cut");
    sandbox.run(&["report", "cut"]).expect_error(2, "truncated");
}

#[test]
#[ignore = "needs Valgrind"]
fn cachegrinds_file_has_own_costs_alone() {
    let (sandbox, summary) = profiled("cachegrind", "--cache-sim=yes");
    let (_, with_calls) = profiled("callgrind", "");
    for name in OWN_FUNCTIONS {
        assert_eq!(figures(&summary, name), [figures(&with_calls, name)[0], None, None]);
    }
    let printed = output(&sandbox, "cg_annotate --show=Dw --sort=Dw out");
    assert_eq!(summary["costs"]["writes"], sum_of_rows(&printed, |word| word == "TOTALS"));
}

#[test]
#[ignore = "needs Valgrind"]
#[cfg(target_arch = "x86_64")]
fn a_baseline_of_callgrind_compares_with_a_capture() {
    let (sandbox, old) = profiled("callgrind", "");
    let new = sandbox.summary(&["exact", "-o", "new.whycpu", "--", "./recursion"]);
    for name in OWN_FUNCTIONS {
        assert_eq!(figures(&old, name), figures(&new, name), "{name}");
    }
    let summary = sandbox.summary(&["diff", "out", "new.whycpu", "-f", "even"]);
    assert_eq!(summary["total"]["old"], old["instructions"]);
    assert_eq!(named(&summary["chosen_functions"], "even")["change"], 0);
    assert!(summary["functions"].as_array().unwrap().iter().all(|row| row["name"] != "fib"));
    assert_contains(&summary["caveats"].to_string(), "each iteration of a rep instruction");
    sandbox
        .run(&["diff", "out", "new.whycpu", "--fail-above", "1"])
        .expect_error(2, "measure both with one tool");
    sandbox.run(&["diff", "out", "out", "--fail-above", "0"]).expect_status(0);
}
