//! Programs that waste the CPU in a library, at the bidding of one of their own functions.

use super::{Inspected, source};
use crate::loads::{number, start};
use crate::support::{Outcome, Sandbox, assert_contains};
use std::process::Command;

/// The argument that plants a problem, the function to blame, and what it spends its time in. The problems of a file
/// come in the order of its lines that are marked `planted`.
type Problem<'a> = (&'a str, &'a str, &'a str);

/// Checks that each problem is blamed on its function and line, and that the healthy program gets no finding.
fn expect_blamed(sandbox: &Sandbox, file: &str, command: impl Fn() -> Command, problems: &[Problem]) {
    let text = std::fs::read_to_string(source(file)).unwrap();
    let lines: Vec<_> = (1..).zip(text.lines()).filter(|(_, line)| line.ends_with(" planted")).collect();
    assert_eq!(lines.len(), problems.len());
    for ((mode, function, callee), (line, _)) in problems.iter().zip(lines) {
        let inspected = Inspected::of_busy(sandbox, &start(command().arg(mode)).pid());
        inspected.expect_cause(&[function, &format!("({file}:{line})"), callee]);
        let culprit = &inspected.summary["culprit"];
        assert_contains(culprit["function"].as_str().unwrap(), function);
        assert_eq!((&culprit["file"], &culprit["line"]), (&source(file).into(), &line.into()));
        assert!((0.2..=1.0).contains(&number(&culprit["share"])), "{culprit}");
    }
    Inspected::of_busy(sandbox, &start(&mut command()).pid()).expect_no_finding();
}

#[test]
fn in_c() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("planted/orders.c", &["-O2", "-w"]);
    let problems = [("regex", "validate_sku", "regcomp"), ("sort", "cheapest_first", "qsort")];
    expect_blamed(&sandbox, "orders.c", || sandbox.command(&program), &problems);

    let both = Inspected::of_busy(&sandbox, &start(sandbox.command(&program).arg("both")).pid());
    both.expect_cause(&["validate_sku", "cheapest_first"]);
    let report =
        |flags: &[&str]| sandbox.run(&[&["report", "a.whycpu"], flags].concat()).expect_status(0).stdout;
    let corrected = report(&["--not-app", "validate_sku", "--not-app", "cheapest_first"]);
    assert_contains(corrected.lines().next().unwrap(), "is under handle_order (orders.c:");
}

#[test]
fn in_cpp() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("planted/catalog.cpp", &["-O2"]);
    let problems = [("copy", "Catalog::price_of", "map"), ("throw", "Catalog::parse_quantity", "stol")];
    expect_blamed(&sandbox, "catalog.cpp", || sandbox.command(&program), &problems);
}

#[test]
fn in_rust() {
    let sandbox = Sandbox::new();
    Outcome::of(sandbox.command("rustc").args(["-O", "-g", &source("visitors.rs")])).expect_status(0);
    let problems = [("scan", "visitors::is_known", "contains"), ("clone", "visitors::snapshot", "clone")];
    expect_blamed(&sandbox, "visitors.rs", || sandbox.command(sandbox.path("visitors")), &problems);
}

#[test]
#[ignore = "needs Go"]
fn in_go() {
    let sandbox = Sandbox::new();
    Outcome::of(sandbox.command("go").args(["build", "-o", "routes", &source("routes.go")])).expect_status(0);
    let problems = [
        ("regexp", "main.matchRoute", "regexp.MustCompile"),
        ("json", "main.loadSettings", "json.Unmarshal"),
    ];
    expect_blamed(&sandbox, "routes.go", || sandbox.command(sandbox.path("routes")), &problems);
}

#[test]
#[ignore = "needs Python, and the right to read its memory"]
fn in_python() {
    let sandbox = Sandbox::new();
    let python = || {
        let mut command = sandbox.command("/usr/bin/python3");
        command.arg(source("carts.py"));
        command
    };
    expect_blamed(
        &sandbox,
        "carts.py",
        python,
        &[("deepcopy", "new_cart", "deepcopy"), ("hash", "check_token", "")],
    );
}
