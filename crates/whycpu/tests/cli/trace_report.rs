//! The report, the summary and the listing of a call trace whose times are known.

use crate::profiles;
use crate::support::{Sandbox, assert_contains, named};
use whycpu_profile::*;

const SLOW_CALL: &str = "6.00 µs 1.00 µs 1970-01-02 00:00:00.000040 UTC 9 handle serve 5.00 µs +0 ns · system call read 1.00 µs +0 ns · own code";

fn words(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// `serve` calls `handle` 100 times. Each takes 1 µs, but the 41st waits in `read` and is paused as well.
fn save_trace(sandbox: &Sandbox) {
    let mut profile = Profile::default();
    profile.run = Run {
        kind: Kind::Trace,
        target: "app".into(),
        started_unix_ns: Some(86_400_000_000_000),
        ..profile.run
    };
    let process = profile.processes.add(Process { pid: 9, name: "app".into(), ..Process::default() });
    let thread = profile.threads.add(Thread { process, tid: 9, name: "app".into() });
    let module = profile.modules.add(Module { name: "app".into(), ..Module::default() });
    let [serve, handle] = ["serve", "handle"].map(|name| {
        profile.functions.add(Function::new(name.into(), module, Some(whycpu_profile::LinkAddress(0x1000))))
    });
    let mut timeline = Timeline { overhead_ps_per_call: Some(20_000), ..Timeline::default() };
    let mut track = TrackBuilder::new(thread, false);
    let mut now = 0;
    track.push(now, Event::Inside(serve));
    for request in 0..100 {
        track.push(now, Event::Enter { function: handle, site: Some(0x1a), tail: false });
        if request == 40 {
            let [read, translating] = ["read", "translating"].map(|name| timeline.label(name));
            track.span(Span { kind: SpanKind::SystemCall, label: read, start: now, end: now + 8000 });
            track.span(Span {
                kind: SpanKind::Pause,
                label: translating,
                start: now + 1000,
                end: now + 4000,
            });
            now += 8000;
        }
        now += 1000;
        track.push(now, Event::Leave);
    }
    timeline.tracks.push(track.finish(now));
    profile.timeline = Some(timeline);
    profile.derive_contexts_from_timeline();
    let file = profile.source_files.add(SourceFile { path: "/src/app.c".into(), text: None });
    let [entry, call, in_handle] =
        [10, 12, 3].map(|line| Some(profile.locations.add(Location { file, line, inlined: None })));
    profile.functions[serve].sites[0].location = entry;
    profile.functions[serve].call_sites[0].location = call;
    profile.functions[handle].sites[0].location = in_handle;
    sandbox.save("a.whycpu", &profile);
}

#[test]
fn the_summary_has_the_spread_of_each_function_less_pauses() {
    let sandbox = Sandbox::new();
    save_trace(&sandbox);
    let summary = sandbox.summary(&["report", "a.whycpu"]);
    assert_eq!([&summary["calls"], &summary["lost_events"]], [100, 0]);
    let handle = named(&summary["functions"], "handle");
    let figures =
        ["calls", "self_ns", "median_ns", "p99_ns", "longest_ns"].map(|field| handle[field].clone());
    assert_eq!(figures, [100, 105_000, 1000, 1000, 6000]);
    assert!(named(&summary["functions"], "serve")["median_ns"].is_null());
    assert_eq!(summary["slowest_calls"][0]["start_ns"], 40_000);
    assert_eq!(named(&summary["system_calls"], "read")["total_ns"], 5000);
}

#[test]
fn the_report_and_the_listing_point_to_the_slow_call() {
    let sandbox = Sandbox::new();
    save_trace(&sandbox);
    let report = sandbox.run(&["report", "a.whycpu"]).expect_status(0).stdout;
    assert_contains(&report, "app made 100 calls in 108 µs");
    assert_contains(&report, "20 ns to each call");
    assert_contains(&words(&report), SLOW_CALL);
    let listing = sandbox.run(&["report", "a.whycpu", "--calls", "--absolute"]).expect_status(0).stdout;
    assert_contains(&listing, "00:00:00.000040000  0.000000000        - U call    serve+0x1a -> handle\n");
    assert_contains(&listing, " U fcall     system call read (8.00 µs)\n");
}

#[test]
fn the_listing_leaves_out_calls_that_are_short_without_their_pauses() {
    let sandbox = Sandbox::new();
    save_trace(&sandbox);
    let calls = |shortest| {
        let listing = sandbox
            .run(&["report", "a.whycpu", "--calls", "--longer-than", shortest])
            .expect_status(0)
            .stdout;
        ["-> handle", "handle ->", "system call read"].map(|text| listing.matches(text).count())
    };
    assert_eq!(["1us", "2us", "7us"].map(calls), [[100, 100, 1], [1, 1, 1], [0, 0, 1]]);
    sandbox
        .run(&["report", "a.whycpu", "--calls", "--triggering-call"])
        .expect_error(2, "no trigger has fired");
}

#[test]
fn a_filtered_listing_knows_callers_and_lines() {
    let sandbox = Sandbox::new();
    save_trace(&sandbox);
    let filters = ["-f", "handle", "--from", "0.00004", "--to", "41us"];
    sandbox
        .run(&[&["report", "a.whycpu", "--calls", "--lines", "-o", "a.txt"], &filters[..]].concat())
        .expect_status(0);
    sandbox
        .run(&["report", "a.whycpu", "--calls", "--from", "1"])
        .expect_error(0, "ends at 108 µs, before --from");
    let listing = sandbox.text("a.txt");
    let locations: Vec<&str> = listing.lines().skip(2).map(|line| &line[66..]).collect();
    assert_eq!(
        locations,
        [
            "handle -> serve (app.c:12)",
            "serve+0x1a (app.c:12) -> handle (app.c:3)",
            "  system call read (8.00 µs)",
            "  paused by whycpu: translating (3.00 µs)",
        ]
    );
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_real_trace_has_the_lines_of_its_calls() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("rebuilt.cpp", &[]);
    let listed = sandbox.run(&["trace", "--calls", "--lines", "-f", "parse", "--", &program]);
    assert_contains(&listed.stderr, " (rebuilt.cpp:30) -> app::parse() (rebuilt.cpp:");
    listed.expect_status(0);
}

#[test]
fn one_function_has_its_spread_and_its_slowest_calls_with_their_callers() {
    let sandbox = Sandbox::new();
    save_trace(&sandbox);
    for more in [&[][..], &["-o", "a.json"], &["--thread", "9"]] {
        let report = sandbox.run(&[&["report", "a.whycpu", "-f", "handle"], more].concat()).stdout;
        assert_contains(&report, "the median is 1.00 µs, and the 99th percentile 1.00 µs\n");
        assert_contains(&words(&report), SLOW_CALL);
    }
    let sum = sandbox.summary(&["report", "a.whycpu", "a.whycpu", "--to", "40us"]);
    assert_eq!(named(&sum["functions"], "handle")["longest_ns"], 1000);
}

#[test]
fn a_slow_call_s_time_goes_to_page_faults_and_waits_but_not_to_pauses() {
    let mut profile = profiles::traced(0);
    let [step, leaf] = ["step", "leaf"].map(|name| profiles::function(&mut profile, name));
    let (mut timeline, mut track) = (Timeline::default(), TrackBuilder::new(Id::new(0), false));
    for start in [0, 10] {
        track.push(start, Event::Enter { function: step, site: None, tail: false });
        track.push(start + 10, Event::Leave);
    }
    track.push(1000, Event::Enter { function: step, site: None, tail: false });
    track.push(1000, Event::Enter { function: leaf, site: None, tail: false });
    track.push(2000, Event::Leave);
    track.push(2000, Event::Leave);
    track.span(Span { kind: SpanKind::OffCpu, label: timeline.label("waiting"), start: 1150, end: 1350 });
    track.span(Span { kind: SpanKind::Pause, label: timeline.label("translating"), start: 1800, end: 1900 });
    timeline.tracks.push(track.finish(0));
    timeline.tracks[0].page_faults = vec![(1100, 1400), (1500, 1700)];
    profile.timeline = Some(timeline);
    profile.derive_contexts_from_timeline();
    let parts = &profile.timeline.as_ref().unwrap().breakdowns[0].parts;
    let parts: Vec<_> = parts.iter().map(|part| (part.level, part.kind, part.count, part.time)).collect();
    use TimePartKind::*;
    assert_eq!(
        parts,
        [(0, Call, 1, 900), (1, PageFaults, 2, 500), (2, OffCpu, 1, 200), (1, OwnCode, 1, 400)]
    );
}

#[test]
fn the_calls_around_one_delay_are_shown_together() {
    let mut profile = profiles::traced(0);
    let [step, leaf] = ["step", "leaf"].map(|name| profiles::function(&mut profile, name));
    let mut track = TrackBuilder::new(Id::new(0), false);
    for (round, [in_leaf, after_it]) in (0..).zip([[10, 10], [910, 10], [10, 10], [10, 510], [10, 10]]) {
        let start = round * 1000;
        track.push(start, Event::Enter { function: step, site: None, tail: false });
        track.push(start, Event::Enter { function: leaf, site: None, tail: false });
        track.push(start + in_leaf, Event::Leave);
        track.push(start + in_leaf + after_it, Event::Leave);
    }
    profile.timeline = Some(Timeline { tracks: vec![track.finish(0)], ..Timeline::default() });
    profile.derive_contexts_from_timeline();
    let sandbox = Sandbox::new();
    sandbox.save("a.whycpu", &profile);
    let report = sandbox.run(&["report", "a.whycpu"]).expect_status(0).stdout;
    assert_contains(
        &words(&report),
        "920 ns 20 ns +1.00 µs 100 step - 910 ns 10 ns +0 ns · leaf 520 ns 20 ns +3.00 µs 100 step - 510 ns +0 ns · own code",
    );
}
