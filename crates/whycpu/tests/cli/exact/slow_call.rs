//! What `trace` says of the one slow call.

use super::trace::trace;
use super::*;
use crate::support::assert_contains;

/// The first part of this `kind` in the breakdown of `call`.
#[track_caller]
fn part<'a>(call: &'a Value, kind: &str) -> &'a Value {
    let found = call["breakdown"].as_array().unwrap().iter().find(|part| part["kind"] == kind);
    found.unwrap_or_else(|| panic!("no {kind} in {call:#}"))
}

#[test]
fn a_triggered_trace_leads_with_its_call_and_the_path_that_ran_once() {
    let sandbox = Sandbox::new();
    let program = build(&sandbox, "rare_path.c", &["-static"]);
    let trigger = ["--trigger", "handle", "--slower-than", "900ms", "--last", "10ms", "--args", "handle"];
    let (summary, _) = trace(&sandbox, &[&trigger[..], &["--", &program, "sleep"]].concat());
    let call = &summary["trigger"];
    assert_eq!((&call["arguments"], &call["result"]), (&r#"700, "sleep""#.into(), &"3".into()));
    for (kind, name) in [("call", "flush"), ("system-call", "clock_nanosleep")] {
        assert_eq!(part(call, kind)["name"], name);
        assert!(part(call, kind)["time_ns"].as_u64().unwrap() >= 999_000_000);
    }

    let report = sandbox.run(&["report", "trace.whycpu"]).expect_status(0).stdout;
    let words = report.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(words.starts_with(r#"handle(700, "sleep") took "#), "{report}");
    assert_contains(&words, "of that went to system call clock_nanosleep, under flush.");
    assert!(report.find("· flush").unwrap() < report.find("\nFunctions").unwrap(), "{report}");

    let listing =
        sandbox.run(&["report", "trace.whycpu", "--calls", "--triggering-call"]).expect_status(0).stdout;
    let lines: Vec<_> = listing.lines().skip(2).collect();
    assert!(lines[0].ends_with(r#" -> handle(700, "sleep")"#), "{listing}");
    assert_contains(lines[lines.len() - 1], r#"U return  handle(700, "sleep") = 3 -> main"#);
    assert_eq!(listing.matches("== ").count(), 1);
}

#[test]
#[ignore = "needs perf events"]
fn page_faults_and_time_off_the_cpu_are_recorded() {
    let sandbox = Sandbox::new();
    let program = build(&sandbox, "rare_path.c", &["-static"]);
    let (summary, _) =
        trace(&sandbox, &["--trigger", "handle", "--slower-than", "900ms", "--", &program, "sleep"]);
    assert_eq!(part(&summary["trigger"], "off-cpu")["name"], "waiting");

    // On a busy machine they are too small a part of the call to be shown.
    let (_, profile) = trace(&sandbox, &["--", &program, "faults"]);
    let track = &profile.timeline.as_ref().unwrap().tracks[0];
    let touch = track.calls().find(|call| profile.functions[call.function].name == "touch").unwrap();
    let within = track
        .page_faults
        .iter()
        .filter(|&&(start, end)| touch.start < start && start < end && end < touch.end);
    assert!(within.count() > 1000);
}
