//! System calls and `rep` bytes as costs, and every cost by call site.

use super::*;
use crate::support::{Running, eventually};
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use whycpu_linux::process::Process;

const SYSCALLS: usize = 2;
const REP_BYTES: usize = 3;

/// The callee, calls and one cost of each call site of `caller`, in order of address.
fn sites_of<'a>(profile: &'a Profile, caller: &str, cost: usize) -> Vec<(&'a str, u64, u64)> {
    let caller = profile.functions.iter().find(|function| function.name == caller).unwrap();
    let mut sites: Vec<_> =
        caller.call_sites.iter().map(|site| CallSite { thread: None, ..site.clone() }).collect();
    CallSite::merge(&mut sites);
    let row =
        |site: &CallSite| (&*profile.functions[site.callee].name, site.calls, site.inclusive[Id::new(cost)]);
    sites.iter().map(row).collect()
}

/// The calls and one cost of each site at which `caller` calls `callee`, the cheapest first.
pub fn calls_to(profile: &Profile, caller: &str, callee: &str, cost: usize) -> Vec<(u64, u64)> {
    let sites = sites_of(profile, caller, cost).into_iter().filter(|site| site.0 == callee);
    let mut sites: Vec<_> = sites.map(|(_, calls, cost)| (calls, cost)).collect();
    sites.sort_by_key(|&(calls, cost)| (cost, calls));
    sites
}

fn own(summary: &Value, function: &str, cost: &str) -> u64 {
    named(&summary["functions"], function)["costs"][cost]["self"].as_u64().unwrap()
}

#[test]
fn each_call_site_has_the_calls_and_costs_that_it_was_built_with() {
    let sandbox = Sandbox::new();
    let program = build(&sandbox, "costs.c", &["-static"]);
    let (summary, profile) = agree(&sandbox, &[], &[&program], 0);

    assert_eq!(calls_to(&profile, "twice", "middle", SYSCALLS), [(3, 3), (1, 20)]);
    assert_eq!(calls_to(&profile, "twice", "middle", REP_BYTES), [(3, 240), (1, 1600)]);
    assert_eq!(calls_to(&profile, "twice", "choose", 0), [(1, 5 + 7), (1, 3 + 201), (1, 3 + 201)]);
    assert_eq!(sites_of(&profile, "choose", 0), [("spin", 2, 2 * 201), ("spin", 1, 7)]);
    assert_eq!(calls_to(&profile, "indirect", "spin", 0), [(2, 2 * 11)]);
    assert_eq!(calls_to(&profile, "indirect", "ask", 0), [(1, 21)]);
    assert_eq!(calls_to(&profile, "escapes", "leave", SYSCALLS), [(1, 2), (1, 7)]);
    assert_eq!(calls_to(&profile, "fiber", "middle", SYSCALLS), [(1, 1), (1, 3)]);
    // What the inner calls of a function cost belongs to their own call sites.
    assert_eq!(calls_to(&profile, "descend", "ask", SYSCALLS), [(31, 31), (31, 62)]);
    assert_eq!(calls_to(&profile, "descend", "descend", 0), [(30, 0)]);
    assert_eq!(calls_to(&profile, "main", "descend", SYSCALLS), [(1, 93)]);

    for (function, bytes) in [("backwards", 20), ("scan", 13), ("compare", 12), ("narrow", 7)] {
        assert_eq!(own(&summary, function, "rep_bytes"), bytes, "{function}");
    }
    // This `rep` has faulted half-way, and has gone on after its handler.
    assert_eq!(calls_to(&profile, "strings", "fill", REP_BYTES), [(1, 240)]);
    assert_eq!(calls_to(&profile, "fill", "unprotect", SYSCALLS), [(1, 1)]);
    let by_name: u64 = profile.exact.as_ref().unwrap().system_calls.iter().map(|row| row.1).sum();
    assert_eq!(summary["costs"]["syscalls"], by_name);
}

#[test]
fn only_the_selected_function_has_costs_and_a_plt_call_keeps_its_site() {
    let sandbox = Sandbox::new();
    let program = build(&sandbox, "costs.c", &["-Wl,-z,lazy"]);
    let (summary, profile) = count(&sandbox, &["--only", "twice"], &[&program], 0);
    assert_eq!((&summary["costs"]["syscalls"], &summary["costs"]["rep_bytes"]), (&23.into(), &1840.into()));
    assert_eq!(calls_to(&profile, "twice", "middle", SYSCALLS), [(3, 3), (1, 20)]);
    assert_eq!(sites_of(&profile, "choose", 0), [("spin", 2, 2 * 201), ("spin", 1, 7)]);
    for options in [&[][..], &["--promote-at-once"], &["--only", "through_plt"]] {
        let (_, profile) = count(&sandbox, options, &[&program], 0);
        assert_eq!(calls_to(&profile, "through_plt", "syscall", SYSCALLS), [(1, 1), (4, 4)], "{options:?}");
    }
}

#[test]
fn markers_zero_dump_and_switch_every_cost() {
    let sandbox = Sandbox::new();
    let program = build(&sandbox, "costs.c", &["-static"]);
    let (summary, profile) = agree(&sandbox, &[], &[&program, "marked"], 0);
    assert_eq!(calls_to(&profile, "marked", "middle", SYSCALLS), [(1, 2), (1, 3)]);
    assert_eq!((own(&summary, "ask", "syscalls"), own(&summary, "fill", "rep_bytes")), (5, 400));
    for (region, count) in [("dumped", 2), ("region", 3)] {
        let costs = &named(&summary["regions"], region)["costs"];
        assert_eq!((&costs["syscalls"], &costs["rep_bytes"]), (&count.into(), &(80 * count).into()));
    }
}

#[test]
fn costs_follow_fork_and_exec() {
    let sandbox = Sandbox::new();
    let program = build(&sandbox, "costs.c", &["-static"]);
    let (summary, profile) = agree(&sandbox, &[], &[&program, "family"], 0);
    // The compiler may give the parent and the child one call instruction, or one each.
    let sites = calls_to(&profile, "main", "middle", SYSCALLS);
    assert!(sites == [(2, 1 + 4), (1, 6)] || sites == [(1, 1), (1, 4), (1, 6)], "{sites:?}");
    assert_eq!(own(&summary, "fill", "rep_bytes"), 80 * 11);
}

#[test]
fn a_rep_that_signals_interrupt_counts_each_byte_once() {
    let sandbox = Sandbox::new();
    let program = build(&sandbox, "costs.c", &[]);
    for options in [&[][..], &["--only", "interrupted"]] {
        let arguments =
            [&["exact", "-q", "-o", "run.json"], options, &["--", &program, "interrupted"]].concat();
        let bytes: u64 = sandbox.run(&arguments).expect_status(0).stdout.trim().parse().unwrap();
        assert_eq!(own(&sandbox.json("run.json"), "fill", "rep_bytes"), bytes);
    }
}

#[test]
fn a_call_that_was_open_at_the_attach_has_its_site() {
    let sandbox = Sandbox::new();
    let program = build(&sandbox, "costs.c", &[]);
    let mut target = Running::start(sandbox.command(&program).arg("endless").stdout(Stdio::piped()));
    BufReader::new(target.0.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    // Its line arrives while it is still in `fflush`, where a busy machine may keep it.
    let cpu_ns = || Process::open(target.0.id()).unwrap().cpu_ns().unwrap();
    let in_its_loop = cpu_ns() + 20_000_000;
    eventually(|| (cpu_ns() > in_its_loop).then_some(()).ok_or("not running".to_owned()));
    let profile = eventually(|| {
        sandbox.run(&["exact", &target.pid(), "--for", "200ms", "-q", "-o", "run.whycpu"]).expect_status(0);
        Some(sandbox.capture("run.whycpu"))
            .filter(|it| it.total_calls() > 9)
            .ok_or("too few calls".to_owned())
    });
    call_sites(&profile);
    let total = profile.sums_of(Id::new(SYSCALLS)).total();
    assert_eq!(sites_of(&profile, "main", SYSCALLS), [("endless", 0, total)]);
    let [("middle", calls, cost)] = sites_of(&profile, "endless", SYSCALLS)[..] else { panic!("one site") };
    assert!(cost == total && total.abs_diff(2 * calls) <= 2, "{calls} calls, {cost} of {total}");
    let main = profile.functions.iter().find(|function| function.name == "main").unwrap();
    assert!(main.call_sites[0].location.is_some());
}
