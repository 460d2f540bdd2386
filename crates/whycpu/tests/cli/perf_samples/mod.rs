//! `whycpu report` on the samples in a perf.data file.

mod generated_code;
mod written;

use crate::support::{Outcome, Sandbox, WHYCPU, assert_contains, named};
use std::collections::BTreeMap;

/// Runs `line` with whycpu as `$0` and `argument` as `$1`, and returns its output.
fn shell(sandbox: &Sandbox, line: &str, argument: &str) -> String {
    let mut command = sandbox.command("sh");
    command.args(["-ec", line, WHYCPU, argument]).env("HOME", sandbox.path(""));
    Outcome::of(&mut command).expect_status(0).stdout
}

/// The sum of the periods by event and function, from `perf script -G -F event,period,ip,sym`.
fn periods(script: &str) -> BTreeMap<(String, String), u64> {
    let mut sums = BTreeMap::new();
    for line in script.lines() {
        let words: Vec<&str> = line.split_whitespace().collect();
        let key = (words[1].trim_end_matches(':').to_owned(), words[3..].join(" "));
        *sums.entry(key).or_default() += words[0].parse::<u64>().unwrap();
    }
    sums
}

#[test]
#[ignore = "needs perf, and the rights to record tracepoints"]
fn every_event_s_cost_equals_perf_s_in_every_form_of_file() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("burn.c", &["-fno-omit-frame-pointer", "-O0"]);
    for (options, default, has_stacks) in [
        ("-e cpu-clock -o perf.data", "cpu-clock", false),
        ("-e task-clock:u -g -d -o perf.data", "task-clock:u", true),
        ("-e cpu-clock --call-graph dwarf -z -o perf.data", "cpu-clock", true),
        ("-e cpu-clock --call-graph dwarf -o - >perf.data", "cpu-clock", true),
        (
            "-e page-faults/period=1/ -e cpu-clock/period=20000000/ -o perf.data",
            "cpu-clock/period=20000000/",
            false,
        ),
        ("-e '{cpu-clock,page-faults}:S' -g -o perf.data", "cpu-clock", true),
        ("-e sched:sched_process_exit -e minor-faults -e cpu-clock -o - >perf.data", "cpu-clock", false),
    ] {
        shell(&sandbox, &format!("perf record -q -F 499 {options} \"$1\""), &program);
        let input = if options.contains('>') { "- <perf.data" } else { "perf.data" };
        let script = shell(&sandbox, &format!("perf script -G -F event,period,ip,sym -i {input}"), "");
        shell(&sandbox, "cat perf.data | \"$0\" report - -q -o a.whycpu -o a.json -o a.folded", "");
        let (theirs, summary, profile) =
            (periods(&script), sandbox.json("a.json"), sandbox.capture("a.whycpu"));

        let mut totals: BTreeMap<&str, u64> = BTreeMap::new();
        theirs.iter().for_each(|((event, _), period)| *totals.entry(event).or_default() += period);
        assert_eq!(summary["costs"], serde_json::json!(totals), "{options}");
        assert_eq!(profile.shown_cost().name, default);
        assert_eq!(summary["samples"], script.matches(&format!(" {default}: ")).count(), "{options}");
        let in_burn = theirs[&(default.into(), "burn".into())];
        assert_eq!(named(&summary["functions"], "burn")["costs"][default]["self"], in_burn, "{options}");
        let seconds = ["user_seconds", "kernel_seconds"].map(|mode| summary["threads"][0][mode].as_f64());
        assert!((seconds.into_iter().flatten().sum::<f64>() * 1e9 - totals[default] as f64).abs() < 1e3);
        if has_stacks {
            assert_contains(&sandbox.text("a.folded"), "main;outer;burn ");
            let outer = profile.functions.iter().find(|function| function.name == "outer").unwrap();
            let call = outer.call_sites.iter().max_by_key(|site| site.inclusive.default_cost()).unwrap();
            assert_eq!(profile.locations[call.location.unwrap()].line, 12, "{options}");
        }
    }
}

#[test]
#[ignore = "needs perf"]
fn a_rebuilt_program_is_found_in_the_build_id_cache_or_left_unnamed() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("burn.c", &[]);
    let run = |program: &str, arguments: &[&str]| {
        Outcome::of(sandbox.command(program).args(arguments).env("HOME", sandbox.path("")))
            .expect_status(0)
            .stdout
    };
    run("perf", &["record", "-q", "-e", "cpu-clock", "-o", "perf.data", &program]);
    std::fs::remove_file(&program).unwrap();
    sandbox.compile("burn.c", &["-Dburn=other"]);
    assert_contains(&run(WHYCPU, &["report", "perf.data", "--format", "folded"]), "burn ");
    assert!(!run(WHYCPU, &["report", "perf.data"]).contains("build id"));
    std::fs::remove_dir_all(sandbox.path(".debug")).unwrap();
    assert_contains(&run(WHYCPU, &["report", "perf.data"]), "its build id is not");
    assert!(!run(WHYCPU, &["report", "perf.data", "--format", "folded"]).contains("other"));
}
