//! `exact --simulate`: figures that are known by construction, the stepper, and Cachegrind.

use super::*;
use crate::support::{Outcome, Running, assert_contains, eventually};
use std::io::{BufRead, BufReader};
use std::process::Stdio;

fn inclusive<const N: usize>(summary: &Value, function: &str, costs: [&str; N]) -> [u64; N] {
    costs.map(|cost| named(&summary["functions"], function)["costs"][cost]["inclusive"].as_u64().unwrap())
}

#[test]
fn misses_and_mispredictions_are_those_that_the_code_was_built_for() {
    let sandbox = Sandbox::new();
    let program = build(&sandbox, "simulated.c", &["-static"]);
    let (summary, _) = agree(&sandbox, &["--simulate"], &[&program], 0);
    // Each of these also reads two return addresses, and the one that it was called with may have left the cache.
    let costs = ["reads", "d1_misses", "random_d1_misses", "random_ll_misses", "new_pages"];
    let [rows, again, column] =
        ["along_rows", "again", "down_a_column"].map(|it| inclusive(&summary, it, costs));
    assert!(matches!(rows, [1026, 1024..=1026, 16..=18, 16, 16]), "{rows:?}");
    assert!(matches!(again, [1026, 1024..=1026, 16..=18, 0, 0]), "{again:?}");
    assert!(matches!(column, [102, 100..=102, 100..=102, 100, 100]), "{column:?}");

    let [steady, by_chance] =
        ["steady", "by_chance"].map(|it| inclusive(&summary, it, ["branches", "mispredictions"]));
    assert!(matches!((steady, by_chance), ([2580, 0..60], [2580, 550..750])), "{steady:?} {by_chance:?}");
    for (name, lanes, is_there) in [
        ("gather", 8, is_x86_feature_detected!("avx2")),
        ("gather_512", 16, is_x86_feature_detected!("avx512f")),
    ] {
        let expected = is_there.then_some([lanes + 2, lanes]);
        let found = is_there.then(|| inclusive(&summary, name, ["reads", "d1_misses"]));
        assert_eq!(found, expected, "{name}");
    }
}

#[test]
fn the_engines_agree_on_faults_jumps_generated_code_and_selections() {
    let sandbox = Sandbox::new();
    for (source, options) in [
        ("faults.c", &["--simulate"][..]),
        ("costs.c", &["--simulate"]),
        ("jit.c", &["--simulate"]),
        ("fibers.c", &["--simulate"]),
        ("costs.c", &["--simulate", "--only", "strings", "--only", "twice"]),
        ("simulated.c", &["--simulate", "--i1=256,1,16", "--d1=1024,1,32", "--ll=8192,2,128"]),
    ] {
        agree(&sandbox, options, &[&build(&sandbox, source, &["-static"])], 0);
    }
}

#[test]
fn each_thread_has_caches_of_its_own() {
    let sandbox = Sandbox::new();
    let program = build(&sandbox, "simulated.c", &[]);
    let (summary, profile) = count(&sandbox, &["--simulate"], &[&program, "threads"], 0);
    assert_eq!(inclusive(&summary, "stride", ["reads", "new_pages"]), [4 * 1025, 4 * 16]);
    addresses(&profile);
}

#[test]
fn regions_have_the_simulated_costs_however_many_markers_there_are() {
    let sandbox = Sandbox::new();
    let program = build(&sandbox, "simulated.c", &[]);
    let (summary, profile) = count(&sandbox, &["--simulate"], &[&program, "regions"], 0);
    // Sixteen lines of one set do not fit in eight ways.
    let costs = &named(&summary["regions"], "column")["costs"];
    assert!((500 * 16..500 * 19).contains(&costs["d1_misses"].as_u64().unwrap()), "{costs}");
    assert_eq!((&costs["branches"], &costs["new_pages"]), (&(500 * 16).into(), &16.into()));
    addresses(&profile);
}

#[test]
fn a_live_process_is_simulated_and_goes_on() {
    let sandbox = Sandbox::new();
    let program = build(&sandbox, "costs.c", &[]);
    let mut target = Running::start(sandbox.command(&program).arg("endless").stdout(Stdio::piped()));
    BufReader::new(target.0.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    let profile = eventually(|| {
        let arguments = ["exact", &target.pid(), "--simulate", "--for", "200ms", "-q", "-o", "run.whycpu"];
        sandbox.run(&arguments).expect_status(0);
        Some(sandbox.capture("run.whycpu"))
            .filter(|it| it.total_calls() > 9)
            .ok_or("too few calls".to_owned())
    });
    addresses(&profile);
    assert!(profile.sums_of(profile.costs.find("writes").unwrap()).total() > 9);
    assert!(target.0.try_wait().unwrap().is_none());
}

#[test]
fn estimated_cycles_follow_the_formula_in_the_manual() {
    let sandbox = Sandbox::new();
    let manual = std::fs::read_to_string(checkout("docs/simulation.md")).unwrap();
    let formula = manual.split("estimated_cycles =").nth(1).unwrap().split("```").next().unwrap();
    let program = build(&sandbox, "costs.c", &[]);
    for options in [&[][..], &["--simulate"]] {
        let (summary, _) = count(&sandbox, options, &[&program], 0);
        let cost = |name: &str| summary["costs"][name].as_u64().unwrap_or(0);
        let term = |term: &str| match term.split_whitespace().collect::<Vec<_>>()[..] {
            [name] => cost(name),
            [weight, "*", name] => weight.parse::<u64>().unwrap() * cost(name),
            [name, "/", divisor] => cost(name) / divisor.parse::<u64>().unwrap(),
            _ => panic!("cannot read {term}"),
        };
        assert_eq!(formula.split('+').map(term).sum::<u64>(), cost("estimated_cycles"), "{options:?}");
    }
}

#[test]
fn wrong_flags_are_refused_before_the_command_runs() {
    let sandbox = Sandbox::new();
    let run = |flags: &[&str]| sandbox.run(&[&["exact"], flags, &["--", "touch", "ran"]].concat());
    run(&["--cost", "d1_misses"]).expect_error(125, "add `--simulate`");
    assert_contains(&run(&["--d1", "32768,8,64"]).stderr, "--simulate");
    assert_contains(&run(&["--simulate", "--D1=49152,8,64"]).stderr, "a size of 32768 fits");
    assert!(!sandbox.path("ran").exists());
}

#[test]
#[ignore = "needs valgrind"]
fn misses_agree_with_cachegrind() {
    let sandbox = Sandbox::new();
    let program = build(&sandbox, "missing.c", &["-static", "-O1"]);
    for caches in [
        ["--I1=32768,8,64", "--D1=32768,8,64", "--LL=8388608,16,64"],
        ["--I1=4096,2,32", "--D1=24576,12,32", "--LL=262144,4,64"],
    ] {
        let (summary, _) = count(&sandbox, &[&["--simulate"][..], &caches].concat(), &[&program], 0);
        let mut cachegrind = sandbox.command("valgrind");
        cachegrind.args(["--tool=cachegrind", "--cache-sim=yes", "--cachegrind-out-file=peer"]).args(caches);
        Outcome::of(cachegrind.arg(&program)).expect_status(0);
        let file = std::fs::read_to_string(sandbox.path("peer")).unwrap();
        let field = |name| file.lines().find_map(|line| line.strip_prefix(name)).unwrap().split_whitespace();
        let peer: BTreeMap<_, f64> =
            field("events:").zip(field("summary:").map(|it| it.parse().unwrap())).collect();
        for (cost, events) in [
            ("reads", &["Dr"][..]),
            ("writes", &["Dw"]),
            ("i1_misses", &["I1mr"]),
            ("d1_misses", &["D1mr", "D1mw"]),
            ("ll_misses", &["ILmr", "DLmr", "DLmw"]),
        ] {
            let ratio =
                summary["costs"][cost].as_f64().unwrap() / events.iter().map(|it| peer[it]).sum::<f64>();
            assert!((0.99..1.01).contains(&ratio), "{cost} with {caches:?}: {ratio}");
        }
    }
}
