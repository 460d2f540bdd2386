//! `whycpu report`: the views of a capture, its filters, and merging.

use crate::profiles::{self, totals};
use crate::support::{Sandbox, assert_contains, named};
use serde_json::json;
use whycpu_profile::{Finding, FindingKind, Id, Profile, Region};

fn holding(profile: &Profile) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.save("in.whycpu", profile);
    sandbox
}

/// The result of `report in.whycpu ARGUMENTS`, which must also be writable in the other formats.
fn reported(sandbox: &Sandbox, arguments: &str) -> Profile {
    let line = format!("report in.whycpu -o out.whycpu -o out.html -o out.json -o out.pprof {arguments}");
    sandbox.run(&line.split_whitespace().collect::<Vec<_>>()).expect_status(0);
    sandbox.capture("out.whycpu")
}

/// The text report, with each run of spaces as one.
fn text(sandbox: &Sandbox, arguments: &[&str]) -> String {
    let printed = sandbox.run(&[&["report", "in.whycpu"], arguments].concat()).expect_status(0).stdout;
    printed.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n").collect()
}

#[test]
fn the_overview_has_functions_lines_threads_and_modules() {
    let printed = text(&holding(&profiles::example()), &[]);
    for line in [
        "demo ran 1,000 instructions and made 88 calls; 50.0% is in scan (demo.c:7), mostly called from parse, and 20.0% is under main, in memcpy.\n",
        "\n200 20.0% 600 15 demo parse\n",
        "\n400 40.0% demo.c:7 scan\n100 10.0% demo.c:2 peek\n",
        "\n100 100 10.0% peek\n",
        "\n200 20.0% 100 101 worker\n",
        "\n850 65.0% 20.0% 0x55550000 demo\n150 15.0% 0.0% 0x55550000 libc.so.6\n",
    ] {
        assert_contains(&printed, line);
    }
}

#[test]
fn one_function_has_callers_lines_and_instructions() {
    let sandbox = holding(&profiles::example());
    let printed = text(&sandbox, &["--function", "scan", "-o", "scan.json"]);
    for line in ["\n400 80.0% 40 demo parse\n", "\n400 80.0% 7\n", "\n100 20.0% 0x1201 demo.c:2 ret\n"] {
        assert_contains(&printed, line);
    }
    let scan = &sandbox.json("scan.json")["annotated"][0];
    assert_eq!(
        scan["addresses"][0],
        json!({"address": "0x1200", "count": 400, "instruction": "nop", "file": "/nowhere/demo.c", "line": 7})
    );
    assert_eq!(
        scan["lines"][2],
        json!({"file": "/nowhere/demo.c", "line": 8, "self": 0, "with_inlined": 100, "inclusive": null})
    );
    assert_eq!(named(&scan["inlined"], "peek")["self"], 100);
    assert_contains(&text(&sandbox, &["-f", "parse"]), "\n400 66.7% 40 demo scan\nrecursive 5 demo parse\n");
}

#[test]
fn filters_keep_exactly_their_part() {
    let sandbox = holding(&profiles::example());
    for (filters, total, scan, sites) in [
        ("--thread worker", 200, (100, 100, 30), vec![100]),
        ("--thread 100 --thread work*", 1000, (500, 500, 70), vec![400, 100]),
        ("--process demo --thread main", 800, (400, 400, 40), vec![400]),
        ("--module libc", 150, (0, 0, 0), vec![]),
        ("--module demo", 850, (500, 500, 70), vec![400, 100]),
        // What `scan` spent at each address under `parse` is not known.
        ("--function parse", 600, (400, 400, 40), vec![]),
    ] {
        let part = reported(&sandbox, filters);
        assert_eq!((part.total_cost(), totals(&part, "scan")), (total, scan), "{filters}");
        let kept = &part.functions[part.find_functions("scan")[0]].sites;
        assert_eq!(kept.iter().map(|site| site.costs.default_cost()).collect::<Vec<_>>(), sites, "{filters}");
        assert_contains(&part.caveats[0], "Only what passes --");
    }
}

#[test]
fn a_stretch_of_samples_has_its_own_times() {
    let part = reported(&holding(&profiles::sampled_example()), "--from 750ms --to 1.5s");
    assert_eq!(["early", "late", "spin"].map(|name| totals(&part, name).0), [250, 500, 250]);
    let sampling = part.sampling.unwrap();
    assert_eq!((part.run.duration_ns, sampling.complete_stacks), (Some(750_000_000), 1000));
    assert_eq!([0, 1].map(|thread| sampling.threads[thread].user_ns), [Some(750_000_000), Some(250_000_000)]);
}

#[test]
fn a_part_of_a_trace_has_its_own_calls() {
    let sandbox = holding(&profiles::traced(10));
    let part = reported(&sandbox, "--from 1250ns --to 3us");
    assert_eq!([totals(&part, "step"), totals(&part, "leaf")], [(650, 800, 1), (150, 150, 1)]);
    let part = reported(&sandbox, "--function leaf");
    assert_eq!((part.total_cost(), part.timeline.unwrap().tracks[0].calls().count()), (1000, 10));
}

#[test]
fn a_module_narrows_the_listing_and_keeps_its_callers() {
    let mut profile = profiles::traced(1);
    let leaf = profiles::function(&mut profile, "leaf");
    profile.functions[leaf].module = Id::new(1);
    let listing = text(&holding(&profile), &["--calls", "--module", "libc"]);
    let branches =
        listing.lines().filter(|line| line.contains(" -> ")).map(|line| line.split(" U ").last().unwrap());
    assert_eq!(branches.collect::<Vec<_>>(), ["call step -> leaf", "return leaf -> step"]);
}

#[test]
fn a_filter_that_matches_nothing_says_what_would() {
    let sandbox = holding(&profiles::example());
    sandbox.save("sampled.whycpu", &profiles::sampled_example());
    for (arguments, message) in [
        ("in.whycpu --thread 7", "try 100 (main), 101 (worker)"),
        ("in.whycpu --process other", "try 100 (demo)"),
        ("in.whycpu --module libm", "try demo, libc.so.6"),
        ("in.whycpu --function Parser", "try parse"),
        ("in.whycpu --function prase", "try parse"),
        ("in.whycpu --calls", "whycpu: this result has no calls in order"),
        ("in.whycpu --function peek", "try scan (it is inlined there)"),
        ("in.whycpu --thread worker --module libc", "nothing ran within"),
        ("in.whycpu --from 1s", "holds no costs over time"),
        ("sampled.whycpu --from 3s", "covers 0ns to 2s"),
        ("sampled.whycpu --from 1s --to 1s", "later than --from"),
        ("in.whycpu sampled.whycpu", "`exact` cannot be merged with one of `inspect`"),
    ] {
        sandbox.run(&format!("report {arguments}").split(' ').collect::<Vec<_>>()).expect_error(2, message);
    }
}

#[test]
fn merged_captures_add_up_and_keep_their_hosts() {
    let with_region = |mut profile: Profile| {
        profile.exact.as_mut().unwrap().regions.push(Region {
            name: "load".into(),
            entries: 1,
            costs: 9.into(),
            ..Region::default()
        });
        profile
    };
    let sandbox = holding(&with_region(profiles::example()));
    let mut other = with_region(profiles::example());
    other.run.host = "beta".into();
    sandbox.save("beta.whycpu", &other);
    let sum = reported(&sandbox, "beta.whycpu");
    assert_eq!((sum.total_cost(), totals(&sum, "parse"), sum.threads.len()), (2000, (400, 1200, 30), 4));
    assert_eq!(
        sandbox.json("out.json")["regions"],
        json!([{"name": "load", "entries": 2, "instructions": 18, "costs": {"instructions": 18}}])
    );
    assert_contains(&text(&sandbox, &["beta.whycpu", "-f", "scan"]), "\n800 80.0% 7\n");
    assert_eq!(reported(&sandbox, "beta.whycpu --process beta").total_cost(), 1000);

    let mut rebuilt = profiles::counted(&[("main|scan", 7, 1)]);
    rebuilt.modules[Id::new(0)].build_id = None;
    rebuilt.exact.as_mut().unwrap().complete = false;
    sandbox.save("rebuilt.whycpu", &rebuilt);
    let sum = reported(&sandbox, "rebuilt.whycpu");
    assert_eq!((totals(&sum, "scan"), sum.exact.unwrap().complete), ((507, 507, 71), false));
    assert_contains(&sum.caveats.concat(), "The builds of demo differ");
}

#[test]
fn samples_and_timelines_merge_too() {
    for (profile, name) in [(profiles::sampled_example(), "spin"), (profiles::traced(10), "leaf")] {
        let sum = reported(&holding(&profile), "in.whycpu in.whycpu --from 0s");
        let (own, inclusive, calls) = totals(&profile, name);
        assert_eq!(totals(&sum, name), (3 * own, 3 * inclusive, 3 * calls));
    }
}

#[test]
fn counters_add_up_over_hosts_and_over_a_stretch() {
    let sandbox = holding(&profiles::counters(&[100, 200, 400]));
    for (arguments, switches, cpus) in [(&["in.whycpu"][..], 1400, 3.0), (&["--from", "1s"], 600, 1.5)] {
        let summary = sandbox.summary(&[&["report", "in.whycpu"], arguments].concat());
        let is_total = |row: &&serde_json::Value| row["event"] == "context-switches" && row["cpu"].is_null();
        assert_eq!(summary["counters"].as_array().unwrap().iter().find(is_total).unwrap()["count"], switches);
        assert_eq!(named(&summary["metrics"], "cpus-used")["value"], cpus);
    }
    let mut other = profiles::counters(&[1]);
    other.counters.as_mut().unwrap().events[1].name = "page-faults".into();
    sandbox.save("other.whycpu", &other);
    sandbox.run(&["report", "in.whycpu", "other.whycpu"]).expect_error(2, "they count different events");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_real_run_has_its_lines_and_inlined_functions_for_each_thread() {
    let profile = profiles::measured(&[], &["threads"]);
    let sandbox = holding(&profile);
    let second = profile.threads[Id::new(1)].tid.to_string();
    for (filters, stores) in [(&[][..], 101_000), (&["--thread", &second], 1000)] {
        let summary = sandbox.summary(&[&["report", "in.whycpu", "-f", "parse"], filters].concat());
        let parse = &summary["annotated"][0];
        assert_eq!(parse["inlined"][0]["self"], stores, "{parse:#}");
        assert!(
            parse["lines"].as_array().unwrap().iter().any(|row| row["line"] == 15 && row["self"] == stores)
        );
        let counts = parse["addresses"].as_array().unwrap().iter().map(|row| row["count"].as_u64().unwrap());
        assert_eq!(named(&summary["functions"], "app::parse()")["self"], counts.sum::<u64>());
    }
    assert_contains(
        &text(&sandbox, &["-f", "parse"]),
        "15 __attribute__((always_inline)) inline void tick()",
    );
}

#[test]
fn a_finding_on_many_hosts_is_told_a_few_times() {
    let sandbox = holding(&profiles::sampled_example());
    let hosts = ["a", "b", "c", "d", "e"];
    for host in hosts {
        let mut profile = profiles::sampled_example();
        profile.run.host = host.into();
        profile.findings.push(Finding { kind: FindingKind::Throttled, text: "Throttled.".into() });
        sandbox.save(host, &profile);
    }
    let findings = reported(&sandbox, &hosts.join(" ")).findings;
    assert_eq!(findings.len(), 3);
    assert_eq!(findings[2].text, "demo on c: Throttled. The like was found in demo on d, demo on e.");
}
