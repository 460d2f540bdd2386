//! `whycpu trace`.

use super::*;
use crate::support::{Running, assert_contains, eventually};
use whycpu_linux::process::{Process, State};
use whycpu_profile::{Ending, SpanKind};

#[track_caller]
pub fn trace(sandbox: &Sandbox, arguments: &[&str]) -> (Value, Profile) {
    sandbox
        .run(&[&["trace", "-q", "-o", "trace.json", "-o", "trace.whycpu"], arguments].concat())
        .expect_status(0);
    (sandbox.json("trace.json"), sandbox.capture("trace.whycpu"))
}

fn calls_by_path(profile: &Profile) -> BTreeMap<String, u64> {
    paths(profile)
        .into_iter()
        .filter(|(_, counts)| counts.1 > 0)
        .map(|(path, counts)| (path, counts.1))
        .collect()
}

fn has_span(profile: &Profile, kind: SpanKind, label: &str, least_ns: u64) -> bool {
    let timeline = profile.timeline.as_ref().unwrap();
    let mut spans = timeline.tracks.iter().flat_map(|track| &track.spans);
    spans.any(|span| {
        span.kind == kind && timeline.labels[span.label] == label && span.end - span.start >= least_ns
    })
}

#[test]
fn a_trace_has_the_calls_that_exact_counts() {
    let sandbox = Sandbox::new();
    let programs =
        [build(&sandbox, "jumps.cpp", &[]), build(&sandbox, "faults.c", &[]), build(&sandbox, "jit.c", &[])];
    for program in programs {
        let (summary, traced) = trace(&sandbox, &["--", &program]);
        let (_, counted) = count(&sandbox, &[], &[&program], 0);
        let spins = |profile| {
            calls_by_path(profile).into_iter().filter(|(path, _)| path.ends_with(";spin")).collect::<Vec<_>>()
        };
        assert_eq!(spins(&traced), spins(&counted));
        let calls: u64 = counted.sums().function_totals().iter().map(|totals| totals.calls).sum();
        assert_eq!((&summary["calls"], &summary["lost_events"]), (&calls.into(), &0.into()), "{program}");
    }
}

#[test]
fn millions_of_calls_go_by_way_of_the_disk_and_the_ring_keeps_the_last() {
    let sandbox = Sandbox::new();
    let program = build(&sandbox, "recursion.c", &["-static"]);
    let (whole, _) = trace(&sandbox, &["--only", "lasta", "--", &program, "wide"]);
    assert_eq!(whole["calls"], 1 << 21);
    let (last, profile) = trace(&sandbox, &["--last", "5ms", "--", &program, "wide"]);
    let (start, end) = profile.timeline.unwrap().extent().unwrap();
    assert!(end - start <= 5_000_000 && last["calls"].as_u64().unwrap() < 1 << 21);
}

#[test]
fn signals_at_any_moment_lose_no_call() {
    let sandbox = Sandbox::new();
    let program = build(&sandbox, "storm.c", &["-static"]);
    let printed = sandbox
        .run(&["trace", "-q", "--only", "on_alarm", "-o", "trace.json", "--", &program])
        .expect_status(0)
        .stdout;
    let signals: u64 = printed.split_whitespace().nth(1).unwrap().parse().unwrap();
    assert_eq!(sandbox.json("trace.json")["calls"], 2 * signals);
}

#[test]
fn a_slow_call_or_region_fires_the_trigger() {
    let sandbox = Sandbox::new();
    let program = build(&sandbox, "requests.c", &[]);
    for trigger in ["handle_request", "request"] {
        let (summary, profile) =
            trace(&sandbox, &["--trigger", trigger, "--slower-than", "900ms", "--", &program]);
        assert_eq!(profile.run.ending, Ending::Triggered);
        assert_eq!(named(&summary["functions"], "handle_request")["calls"], 300);
        assert!(named(&summary["functions"], "nap")["inclusive_ns"].as_u64().unwrap() >= 999_000_000);
        assert!(has_span(&profile, SpanKind::SystemCall, "clock_nanosleep", 999_000_000));
        assert!(has_span(&profile, SpanKind::Pause, "translating", 1));
        let is_explained = profile.caveats.concat().contains("Time off the CPU is not shown");
        assert!(has_span(&profile, SpanKind::OffCpu, "waiting", 1) != is_explained);
    }
}

#[test]
fn a_trigger_without_a_limit_fires_as_its_function_begins() {
    let sandbox = Sandbox::new();
    let program = build(&sandbox, "requests.c", &[]);
    let (summary, _) = trace(&sandbox, &["--trigger", "nap", "--", &program]);
    assert_eq!(named(&summary["functions"], "spin")["calls"], 300);
    let outcome = sandbox.run(&["trace", "-q", "--trigger", "napp", "--", &program]).expect_status(125);
    assert_contains(&outcome.stderr, "no function or region is called `napp`");
}

#[test]
fn a_live_process_is_traced_and_left_alone() {
    let sandbox = Sandbox::new();
    let mut server = Server::start(&sandbox);
    let (summary, _) = trace(&sandbox, &[&server.pid, "--trigger", "on_alarm"]);
    assert!(
        named(&summary["functions"], "on_alarm")["calls"].as_u64().unwrap() >= 1 && server.is_left_alone()
    );
    server.check();

    let endless = Running::start(sandbox.command(build(&sandbox, "requests.c", &[])).arg("for ever"));
    let process = Process::open(endless.0.id()).unwrap();
    eventually(|| {
        let state = process.stat().unwrap().state;
        (state == State::Sleeping).then_some(()).ok_or(format!("{state:?}"))
    });
    let (_, profile) = trace(
        &sandbox,
        &[&endless.pid(), "--trigger", "handle_request", "--slower-than", "900ms", "--last", "2s"],
    );
    assert!(calls_by_path(&profile).keys().any(|path| path.ends_with(";main;handle_request;nap")));
}

#[test]
fn the_listing_has_each_call_in_order() {
    let sandbox = Sandbox::new();
    let program = build(&sandbox, "known.S", &["-nostdlib", "-static"]);
    let listing = sandbox.run(&["trace", "--calls", "--", &program]).expect_status(0).stderr;
    let entered: Vec<_> = listing
        .lines()
        .filter(|line| line.contains("U call ") || line.contains("U jump "))
        .filter_map(|line| line.rsplit("-> ").next())
        .collect();
    assert_eq!(
        entered[9..],
        ["branches", "copy", "tail", "loops", "pops", "table", "falls", "fallen"],
        "{listing}"
    );
    assert_contains(&listing, "_start+0xc -> branches");
}

#[test]
fn packets_decode_to_the_instructions_that_exact_counts() {
    let sandbox = Sandbox::new();
    for program in [build(&sandbox, "jumps.cpp", &[]), build(&sandbox, "known.S", &["-nostdlib", "-static"])]
    {
        sandbox.run(&["trace", "-q", "-o", "x.pt", "--", &program]).expect_status(0);
        let decoded = sandbox.summary(&["decode", "--summary", "x.pt"]);
        let (counted, _) = count(&sandbox, &[], &[&program], 0);
        assert_eq!((&decoded["instructions"], &decoded["errors"]), (&counted["instructions"], &0.into()));
    }
    sandbox
        .run(&["trace", "-o", "x.pt", "--last", "1s", "--", "true"])
        .expect_error(125, "whole control flow");
}

#[test]
fn packets_decode_to_the_call_sites_that_exact_counts() {
    let sandbox = Sandbox::new();
    let recursive = build(&sandbox, "recursion.c", &["-Wl,-z,lazy"]);
    for command in [&[&*build(&sandbox, "known.S", &["-nostdlib", "-static"])][..], &[&recursive, "deep"]] {
        sandbox.run(&[&["trace", "-q", "-o", "x.pt", "--"], command].concat()).expect_status(0);
        sandbox.run(&["decode", "-q", "x.pt", "-o", "x.whycpu"]).expect_status(0);
        let [decoded, counted] =
            [sandbox.capture("x.whycpu"), count(&sandbox, &[], command, 0).1].map(|profile| {
                let sites = super::call_sites(&profile).into_iter();
                sites
                    .map(|(site, (calls, costs))| (site, (calls, costs.default_cost())))
                    .collect::<BTreeMap<_, _>>()
            });
        assert!(counted.len() > 5);
        assert_same(decoded, counted);
    }
}

#[test]
#[ignore = "needs libipt-dev"]
fn libipt_decodes_the_packets_to_the_same_count_at_each_address() {
    let sandbox = Sandbox::new();
    let program = build(&sandbox, "jumps.cpp", &["-static"]);
    sandbox.run(&["trace", "-q", "-o", "x.pt", "--", &program]).expect_status(0);
    let libipt = sandbox.compile("libipt.c", &["-lipt"]);
    let listed = crate::support::Outcome::of(sandbox.command(libipt).args(["ips", "x.pt", "x.sideband"]))
        .expect_status(0)
        .stdout;
    let mut decoded = BTreeMap::new();
    for line in listed.lines() {
        *decoded
            .entry(("jumps".to_owned(), u64::from_str_radix(line.trim_start_matches("0x"), 16).unwrap()))
            .or_default() += 1;
    }
    let counted = addresses(&count(&sandbox, &[], &[&program], 0).1).into_iter();
    let counted =
        counted.map(|((module, at), costs)| ((module, at.address().unwrap().0), costs.default_cost()));
    assert_same(decoded, counted.collect());
}
