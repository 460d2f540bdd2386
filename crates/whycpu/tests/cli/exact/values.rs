//! `trace --args`.

use super::trace::trace;
use super::*;
use crate::support::{Outcome, assert_contains};

/// The calls of `functions` with their values, as the listing shows them when they return.
#[track_caller]
fn returns(sandbox: &Sandbox, functions: &str, options: &[&str], command: &[&str]) -> Vec<String> {
    let arguments =
        [&["trace", "--calls", "--args", functions, "-f", functions], options, &["--"], command].concat();
    let listing = sandbox.run(&arguments).expect_status(0).stderr;
    let returns =
        listing.lines().filter_map(|line| line.split_once("U return")?.1.trim().rsplit_once(" -> "));
    returns.map(|(call, _)| call.to_owned()).filter(|call| call.contains("take")).collect()
}

#[test]
fn values_are_typed_by_the_debug_information() {
    let sandbox = Sandbox::new();
    let cut = format!("\"{}\"...", "x".repeat(96));
    let expected = [
        r#"take_request(700, "GET /a") = 3"#,
        "take_integers(-1, 65535, -3, 18446744073709551615, true, 'f', -7, 8) = -2",
        "take_floats(0.5, 3, 0.25) = 1.75",
        "take_structures({...}, 5, {...}, 1.5, 0x1000) = {...}",
        "take_nothing()",
        "take_by_tail_call(4) = 15",
        r#"take_more("%d", ...) = 37"#,
        r#"take_text("line 0\n") = "line 0\n""#,
        r#"take_text("line 1\n") = "line 1\n""#,
        r#"take_text("line 2\n") = "line 2\n""#,
        &format!("take_text({cut}) = {cut}"),
        "take_text(NULL) = NULL",
        r#"take_text("first") = "first""#,
        r#"take_text("last") = "last""#,
    ];
    for (flags, options) in
        [("-O0", &[][..]), ("-O2", &[]), ("-O2", &["--only", "main"]), ("-gsplit-dwarf", &[])]
    {
        let found =
            returns(&sandbox, "take_*", options, &[&build(&sandbox, "values.c", &[flags, "-static"])]);
        let (readable, unreadable) = found.split_at(expected.len().min(found.len()));
        assert_eq!(readable, expected, "{flags} {options:?}");
        assert!(unreadable[0].starts_with("take_text(0x7"), "{unreadable:?}");
        assert_eq!(unreadable[1], "take_text(0xdead000000000008) = 0xdead000000000008");
    }
}

#[test]
fn without_debug_information_they_are_registers() {
    let sandbox = Sandbox::new();
    for flags in ["-g0", "-g1"] {
        let program = build(&sandbox, "values.c", &["-g0", flags, "-static"]);
        let found = returns(&sandbox, "take_request", &[], &[&program]);
        assert!(
            found[0].starts_with("take_request(rdi=700, rsi=0x4") && found[0].ends_with(") = 3"),
            "{found:?}"
        );
        sandbox
            .run(&["trace", "--args", "takes", "--", &program])
            .expect_error(125, "function is called `takes`");
    }
}

#[test]
fn hidden_pointers_and_counted_strings_are_followed() {
    let sandbox = Sandbox::new();
    for level in ["0", "2"] {
        let program = build(&sandbox, "methods.cc", &[&format!("-O{level}"), "-std=c++17"]);
        let found = returns(&sandbox, "Server::take", &[], &[&program]);
        assert!(found[0].ends_with(r#", {...}, "/a", 7) = {...}"#), "{found:?}");

        let source = checkout("crates/whycpu/tests/programs/exact/slices.rs");
        let mut rustc = sandbox.command("rustc");
        Outcome::of(rustc.args(["-g", &format!("-Copt-level={level}")]).arg(source)).expect_status(0);
        assert_eq!(
            returns(&sandbox, "slices::take", &[], &["./slices"]),
            [r#"slices::take(700, "GET /a", 0.5) = -3"#]
        );
    }
}

#[test]
fn signals_at_any_moment_change_no_value() {
    let sandbox = Sandbox::new();
    let program = build(&sandbox, "values.c", &["-static"]);
    let found: std::collections::BTreeSet<_> =
        returns(&sandbox, "take_*", &[], &[&program, "interrupted"]).into_iter().collect();
    assert_eq!(Vec::from_iter(found), ["take_floats(0.5, 3, 0.25) = 1.75", r#"take_text("same") = "same""#]);
}

#[test]
fn system_calls_are_described_only_on_request() {
    let sandbox = Sandbox::new();
    let program = build(&sandbox, "values.c", &["-static"]);
    let written = sandbox.path("").canonicalize().unwrap().join("written");
    for request in [&["--syscall-args"][..], &["--args", "main"]] {
        let arguments =
            [&["trace", "-q", "-o", "a.whycpu"], request, &["--", &program, "system calls"]].concat();
        let port = sandbox.run(&arguments).expect_status(0).stdout;
        let listing = sandbox.run(&["report", "a.whycpu", "--calls"]).expect_status(0).stdout;
        let file = format!("<{}>", written.display());
        assert_eq!(listing.matches(&file).count(), 3, "opened, written and closed in:\n{listing}");
        assert_contains(&listing, &format!("{file}) = 3 ("));
        assert_contains(&listing, r#"system call openat("missing") = -1 ENOENT"#);
        assert_contains(&listing, &format!("<127.0.0.1:{}>) = 5 (", port.trim()));
    }
    let (_, profile) = trace(&sandbox, &["--", &program, "system calls"]);
    let track = &profile.timeline.unwrap().tracks[0];
    assert!(track.system_calls.is_empty() && track.events_with_values().all(|event| event.2.is_none()));
}
