//! `whycpu decode`, on traces of real programs.

mod inputs;
mod listing;
pub mod perf_data;
mod recorder;

use crate::support::{Outcome, Sandbox, assert_contains, named};
use recorder::Recorded;
use std::collections::BTreeSet;
use whycpu_pt::flow::Class;

#[test]
fn every_instruction_is_found_and_charged_to_its_function() {
    let sandbox = Sandbox::new();
    let recorded = Recorded::detours(&sandbox);
    assert!(sandbox.run(&["decode", "--ips", "run.pt"]).expect_status(0).stdout == recorded.addresses());

    let summary = sandbox.summary(&["decode", "--summary", "run.pt"]);
    let count =
        |classes: &[Class]| recorded.instructions.iter().filter(|it| classes.contains(&it.class)).count();
    assert_eq!(summary["instructions"], recorded.instructions.len());
    assert_eq!(summary["calls"], count(&[Class::Call, Class::IndirectCall]));
    assert_eq!((&summary["returns"], &summary["errors"]), (&count(&[Class::Return]).into(), &0.into()));
    let function = |name| named(&summary["functions"], name);
    assert_eq!(function("main")["inclusive"], summary["instructions"]);
    for (name, calls) in
        [("landmark", 7), ("leaf", 5), ("descend", 88), ("ping", 100), ("handle", 1), ("rand", 3)]
    {
        assert_eq!(function(name)["calls"], calls, "{name}");
    }
    assert_eq!((&function("pong")["self"], &function("ping")["self"]), (&99.into(), &201.into()));
    assert!(!summary["functions"].to_string().contains("@plt"));
}

#[test]
fn each_call_instruction_has_its_calls_and_what_they_cost() {
    let sandbox = Sandbox::new();
    let recorded = Recorded::detours(&sandbox);
    let summary = sandbox.summary(&["decode", "--summary", "run.pt", "-o", "run.whycpu"]);
    let profile = sandbox.capture("run.whycpu");
    let calls = |caller: &str, callee: &str| {
        let caller = profile.functions.iter().find(|function| function.name == caller).unwrap();
        let sites = caller.call_sites.iter().filter(|site| profile.functions[site.callee].name == callee);
        sites.cloned().collect::<Vec<_>>()
    };
    let landmarks = calls("main", "landmark");
    let lines = landmarks.iter().map(|site| profile.locations[site.location.unwrap()].line);
    let source = include_str!("../../programs/detours.cpp").lines().zip(1..);
    let expected = source.filter(|(text, _)| text.trim() == "landmark();").map(|(_, line)| line);
    assert_eq!(lines.collect::<BTreeSet<u32>>(), expected.collect());
    let each = named(&summary["functions"], "landmark")["self"].as_u64().unwrap() / 7;
    assert!(landmarks.iter().all(|site| (site.calls, site.inclusive.default_cost()) == (1, each)));
    // The first of these goes through the dynamic linker.
    let located = calls("main", "rand").into_iter().filter(|site| site.location.is_some());
    assert_eq!(located.map(|site| site.calls).sum::<u64>(), 3);
    assert_eq!([calls("ping", "pong")[0].calls, calls("pong", "ping")[0].calls], [99, 99]);

    // A function's own instructions and those of its call sites add up to its inclusive ones.
    for name in ["main", "descend", "nest", "handle", "hop", "ping"] {
        let function = profile.functions.iter().find(|function| function.name == name).unwrap();
        let in_calls: u64 = function.call_sites.iter().map(|site| site.inclusive.default_cost()).sum();
        let row = named(&summary["functions"], name);
        assert_eq!(row["inclusive"], row["self"].as_u64().unwrap() + in_calls, "{name}");
    }
    assert_eq!(summary["instructions"], recorded.instructions.len());
}

#[test]
fn a_long_trace_gives_the_same_with_any_number_of_jobs() {
    let sandbox = Sandbox::new();
    let recorded = Recorded::detours(&sandbox);
    let rounds =
        (0..60).flat_map(|round| recorded.encode(0..recorded.instructions.len(), 1000 + round * 1_000_000));
    std::fs::write(sandbox.path("run.pt"), rounds.collect::<Vec<u8>>()).unwrap();
    let [one, four] = ["1", "4"].map(|jobs| {
        let listing =
            sandbox.run(&["decode", "run.pt", "--jobs", jobs, "-o", "run.json", "-o", "run.whycpu"]);
        (listing.expect_status(0).stdout, sandbox.json("run.json"), sandbox.capture("run.whycpu"))
    });
    assert!(one == four);
    assert!(one.1["trace_bytes"].as_u64().unwrap() > 100_000);
    assert_eq!(one.1["instructions"], 60 * recorded.instructions.len());
}

#[test]
fn every_view_of_exact_counts_can_be_had() {
    let sandbox = Sandbox::new();
    Recorded::detours(&sandbox);
    let files = ["a.whycpu", "a.html", "a.folded", "a.pprof", "a.pftrace", "a.firefox.json", "callgrind.out"];
    let outputs = files.iter().flat_map(|file| ["-o", file]);
    sandbox.run(&["decode", "-q", "run.pt"].into_iter().chain(outputs).collect::<Vec<_>>()).expect_status(0);
    assert_contains(&sandbox.text("a.folded"), "main;hop;leaf ");
    assert_contains(
        &sandbox.run(&["report", "a.whycpu", "-f", "descend"]).expect_status(0).stdout,
        "detours.cpp",
    );
}

#[test]
#[ignore = "needs libipt-dev"]
fn libipt_finds_the_same_instructions() {
    let sandbox = Sandbox::new();
    let recorded = Recorded::detours(&sandbox);
    let libipt = sandbox.compile("libipt.c", &["-lipt"]);
    let theirs =
        Outcome::of(sandbox.command(libipt).args(["ips", "run.pt", "run.sideband"])).expect_status(0);
    assert_eq!(theirs.stderr, "");
    assert!(theirs.stdout == recorded.addresses());
}
