//! Every flag that takes a function means the same by a name.

use crate::support::Sandbox;
use serde_json::Value;

/// The functions of `namesakes.cpp`.
const FUNCTIONS: [&str; 4] = [
    "render[abi:cxx11](int)",
    "ui::render(long)",
    "ui::Box<int>::fill(int) const",
    "ui::Box<char>::fill(char) const",
];

/// The indexes in [`FUNCTIONS`] of those that `has` is true of.
fn those(has: impl Fn(&str) -> bool) -> Vec<usize> {
    (0..FUNCTIONS.len()).filter(|&index| has(FUNCTIONS[index])).collect()
}

fn called(summary: &Value) -> Vec<usize> {
    let rows = summary["functions"].as_array().unwrap();
    those(|name| rows.iter().any(|row| row["name"] == name && row["calls"] != 0))
}

#[test]
fn every_flag_finds_the_same_functions() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("namesakes.cpp", &["-static"]);
    sandbox.run(&["trace", "-q", "-o", "all.whycpu", "-o", "all.pt", "--", &program]).expect_status(0);
    for (typed, meant) in [
        ("render", &[0][..]),
        ("rend*", &[0, 1]),
        ("_Z6renderB5cxx11i", &[0]),
        ("ui::render(long)", &[1]),
        ("Box::fill", &[2, 3]),
        ("Box<char>::fill", &[3]),
    ] {
        let listed = |arguments: &[&str]| {
            let listing = sandbox.run(&[arguments, &["-f", typed]].concat()).expect_status(0).stdout;
            those(|name| listing.contains(&format!("-> {name}")))
        };
        assert_eq!(called(&sandbox.summary(&["exact", "--only", typed, "--", &program])), meant, "{typed}");
        assert_eq!(called(&sandbox.summary(&["report", "all.whycpu", "-f", typed])), meant, "{typed}");
        assert_eq!(listed(&["report", "all.whycpu", "--calls"]), meant, "{typed}");
        assert_eq!(listed(&["decode", "all.pt"]), meant, "{typed}");
        let until_first = called(&sandbox.summary(&["trace", "--trigger", typed, "--", &program]));
        assert_eq!(until_first, Vec::from_iter(0..=meant[0]), "{typed}");
        let compared = sandbox.summary(&["diff", "all.whycpu", "all.whycpu", "-f", typed]);
        let rows = compared["chosen_functions"].as_array().unwrap();
        assert_eq!(rows.len(), meant.len() + usize::from(meant.len() > 1), "{typed}");
    }
}

#[test]
fn a_name_that_matches_nothing_is_an_error() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("namesakes.cpp", &["-static"]);
    for flags in
        [&["exact", "--only"][..], &["trace", "--only"], &["trace", "--trigger"], &["trace", "--calls", "-f"]]
    {
        sandbox.run(&[flags, &["absent*", "-q", "--", &program]].concat()).expect_error(125, "absent*");
    }
}
