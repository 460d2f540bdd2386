//! The costs of call sites in sampled profiles, on programs whose split between two calls is known.

use crate::python;
use crate::support::Sandbox;
use std::collections::BTreeMap;
use whycpu_profile::{Function, Profile};

/// The samples under the calls that `caller` makes of the functions that pass `is_callee`, by the line of the call.
fn calls_by_line(
    profile: &Profile,
    caller: &str,
    is_callee: impl Fn(&Function) -> bool,
) -> BTreeMap<Option<u32>, f64> {
    let caller = profile.functions.iter().find(|function| function.name == caller).unwrap();
    let mut lines = BTreeMap::new();
    for site in caller.call_sites.iter().filter(|site| is_callee(&profile.functions[site.callee])) {
        let line = site.location.map(|location| profile.locations[location].line);
        *lines.entry(line).or_default() += site.inclusive.default_cost() as f64;
    }
    lines
}

/// Checks that the two lines of `source` that are marked as calls of `callee` have nearly all of `lines`, three to one.
#[track_caller]
fn expect_three_to_one(lines: &BTreeMap<Option<u32>, f64>, source: &str, callee: &str, context: &str) {
    let [long, short] = ["long", "short"].map(|length| {
        let mark = format!("the {length} call of {callee}");
        let line = source.lines().zip(1..).find(|(text, _)| text.ends_with(&mark)).unwrap().1;
        lines.get(&Some(line)).copied().unwrap_or(0.0)
    });
    let (both, all) = (long + short, lines.values().sum::<f64>());
    assert!(both >= 30.0 && both >= 0.9 * all, "{context}, {callee}: {lines:?}");
    // The standard deviation of a share of that many samples.
    let deviation = (0.75 * 0.25 / both).sqrt();
    assert!((long / both - 0.75).abs() < 4.5 * deviation, "{context}, {callee}: {lines:?}");
}

#[test]
fn two_calls_of_one_c_function_keep_their_own_costs() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("two_calls.c", &[]);
    sandbox.run(&["inspect", "--rate", "997", "-o", "a.whycpu", "--", &program]).expect_status(0);
    let lines = calls_by_line(&sandbox.capture("a.whycpu"), "main", |callee| callee.name == "count");
    expect_three_to_one(&lines, include_str!("../programs/two_calls.c"), "count", "C");
}

#[test]
#[ignore = "needs the interpreters that .ci/run installs"]
fn a_line_of_python_costs_what_its_calls_of_python_and_of_c_cost() {
    let source = include_str!("../programs/loads.py");
    for python in python::interpreters() {
        let sandbox = Sandbox::new();
        sandbox.run(&["inspect", "-o", "a.whycpu", "--", &python, python::SCRIPT, "twice"]).expect_status(0);
        let profile = sandbox.capture("a.whycpu");
        let lines = calls_by_line(&profile, "twice", |callee| callee.name == "count");
        expect_three_to_one(&lines, source, "count", &python);
        let is_zlib = |callee: &Function| {
            ["zlib", "libz."].iter().any(|name| profile.modules[callee.module].name.starts_with(name))
        };
        expect_three_to_one(&calls_by_line(&profile, "twice", is_zlib), source, "zlib", &python);
    }
}
