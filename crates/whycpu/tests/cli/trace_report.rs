//! The report, the summary and the listing of a call trace whose times are known.

use crate::support::{Sandbox, assert_contains, named};
use whycpu_profile::*;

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
    let [serve, handle] =
        ["serve", "handle"].map(|name| profile.functions.add(Function::new(name.into(), module, None)));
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
    assert_contains(&report, "6.00 µs  1.00 µs  1970-01-02 00:00:00.000040 UTC    9  handle    serve");
    let listing = sandbox.run(&["report", "a.whycpu", "--calls", "--absolute"]).expect_status(0).stdout;
    assert_contains(&listing, "00:00:00.000040000  0.000000000        - U call    serve+0x1a -> handle\n");
    assert_contains(&listing, " U fcall     system call read (8.00 µs)\n");
}
