//! Work that a counted part hands to other threads and processes. Most pieces of it run 2,001 instructions.

use super::*;
use crate::support::assert_contains;

const PIECE: u64 = 2001;

/// What each engine gives for a mode of `workers.c`.
fn runs(options: &[&str], mode: &str) -> [(Value, Profile); 2] {
    let sandbox = Sandbox::new();
    let program = build(&sandbox, "workers.c", &["-static"]);
    ["translate", "step"].map(|engine| {
        let run = count(&sandbox, &[options, &["--engine", engine]].concat(), &[&program, mode, "6000"], 0);
        addresses(&run.1);
        run
    })
}

/// The own cost of each function whose name starts with `in_`, in pieces.
fn pieces(summary: &Value) -> BTreeMap<&str, u64> {
    let rows = summary["functions"].as_array().unwrap().iter();
    let rows =
        rows.filter_map(|row| Some((row["name"].as_str()?.strip_prefix("in_")?, row["self"].as_u64()?)));
    rows.filter(|(_, cost)| *cost >= PIECE)
        .inspect(|row| assert_eq!(row.1 % PIECE, 0, "{row:?}"))
        .map(|(name, cost)| (name, cost / PIECE))
        .collect()
}

fn in_region(summary: &Value, name: &str) -> u64 {
    named(&summary["regions"], name)["instructions"].as_u64().unwrap()
}

fn side_work(profile: &Profile, region: Option<&str>) -> u64 {
    let all = profile.exact.iter().flat_map(|exact| &exact.side_work);
    all.filter(|work| work.region.as_deref() == region).map(|work| work.instructions).sum()
}

#[test]
fn threads_and_processes_count_in_the_part_that_started_them() {
    for (options, mode) in
        [(&["--start-off"][..], "region"), (&["--start-off"], "switch"), (&["--only", "spread"], "function")]
    {
        for (summary, _) in runs(options, mode) {
            let expected = ["thread", "nested", "child", "program"].map(|name| (name, 1));
            assert_eq!(pieces(&summary), expected.into(), "{mode}");
            if mode == "region" {
                assert_eq!(summary["instructions"], in_region(&summary, "job"));
                assert_eq!(named(&summary["regions"], "job")["entries"], 1);
            }
        }
    }
}

#[test]
fn what_a_pool_runs_during_a_part_is_told_apart() {
    for (options, mode, region) in [
        (&[][..], "pool", Some("job")),
        (&["--start-off"], "pool after many markers", Some("job")),
        (&["--start-off"], "forked pool", Some("job")),
        (&["--start-off"], "pool of a switch", None),
        (&["--only", "job"], "pool of a function", None),
    ] {
        for (_, profile) in runs(options, mode) {
            let beside = side_work(&profile, region);
            assert!((12_001..17_000).contains(&beside), "{mode}: {beside}");
            assert_contains(&profile.caveats.concat(), "Other threads");
        }
    }
}

#[test]
fn a_pool_that_a_region_started_does_not_count_in_it_during_another() {
    for (summary, profile) in runs(&["--start-off"], "lazy pool") {
        assert!((12_002..24_000).contains(&in_region(&summary, "first")), "{}", summary["regions"]);
        assert!(in_region(&summary, "second") < 1000);
        assert!((12_001..13_000).contains(&side_work(&profile, Some("second"))));
    }
}

#[test]
fn every_thread_goes_on_after_many_markers_have_flushed_the_cache() {
    for (summary, _) in runs(&[], "busy pool") {
        assert_eq!(cost_and_calls(&summary, "in_pool"), (250 * 3, 250));
    }
}

#[test]
fn the_gate_does_not_pass_growth_in_a_pool() {
    let sandbox = Sandbox::new();
    let program = build(&sandbox, "workers.c", &["-static"]);
    for (name, rounds) in [("old.whycpu", "100000"), ("same.whycpu", "100000"), ("new.whycpu", "900000")] {
        sandbox
            .run(&["exact", "--start-off", "-q", "-o", name, "--", &program, "pool", rounds])
            .expect_status(0);
    }
    let gate = |new| sandbox.run(&["diff", "old.whycpu", new, "--fail-above", "10"]);
    assert_contains(&gate("same.whycpu").expect_status(0).stdout, "Other threads");
    gate("new.whycpu").expect_error(2, "during the region job");
}

#[test]
fn callgrind_instruments_zeroes_and_dumps_the_process_and_toggles_a_thread() {
    let once = ["main", "thread", "nested", "pool"].map(|name| (name, 1));
    for (summary, _) in runs(&["--start-off"], "instrument") {
        assert_eq!(pieces(&summary), once.into());
    }
    for (summary, _) in runs(&["--start-off"], "toggle") {
        assert_eq!(pieces(&summary), [("main", 1), ("thread", 1)].into());
    }
    for (summary, _) in runs(&[], "dump") {
        assert_eq!(pieces(&summary), once.into());
        assert!((4 * PIECE..summary["instructions"].as_u64().unwrap()).contains(&in_region(&summary, "job")));
        assert_eq!(named(&summary["regions"], "job")["entries"], 1);
    }
}
