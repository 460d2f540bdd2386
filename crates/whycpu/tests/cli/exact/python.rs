//! Python's functions as contexts. cProfile checks their calls, and the stepper their costs.

use super::*;
use crate::python::{DEBIAN, interpreters};
use crate::support::{Outcome, Running, WHYCPU, assert_contains, eventually};
use std::fs;
use whycpu_profile::Function;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/calls.py");

/// Runs whycpu with `arguments` on Python with `script`.
fn measure(sandbox: &Sandbox, arguments: &[&str], python: &str, script: &[&str]) -> Profile {
    let mut whycpu = sandbox.command(WHYCPU);
    whycpu.env("PYTHONHASHSEED", "0").args(arguments).args([
        "-q",
        "-o",
        "run.whycpu",
        "--",
        python,
        "-S",
        "-B",
    ]);
    Outcome::of(whycpu.args(script)).expect_status(0);
    sandbox.capture("run.whycpu")
}

/// What cProfile calls `function`, if it is one of the test's own.
fn own_name(profile: &Profile, function: Id<Function>) -> Option<&str> {
    let is_own = ["calls.py", "made.py", "<string>"].contains(&&*profile.module_of(function).name);
    is_own.then(|| profile.functions[function].name.split(':').next()?.rsplit('.').next())?
}

/// The own instructions and the calls of each path of those functions from `root` on.
fn script_paths(profile: &Profile, root: &str) -> BTreeMap<String, (u64, u64)> {
    let name = |function| own_name(profile, function);
    let mut paths = BTreeMap::<_, (u64, u64)>::new();
    for (id, context) in profile.contexts.rows().filter(|(_, context)| name(context.function).is_some()) {
        let mut names: Vec<_> = profile.stack(id).filter_map(|caller| name(caller.function)).collect();
        let Some(outermost) = names.iter().rposition(|&name| name == root) else { continue };
        names.truncate(outermost + 1);
        names.reverse();
        let sums = paths.entry(names.join(";")).or_default();
        *sums = (sums.0 + context.costs.default_cost(), sums.1 + context.calls);
    }
    paths
}

fn calls(profile: &Profile) -> BTreeMap<String, u64> {
    let mut calls = BTreeMap::new();
    for ((function, _), totals) in profile.functions.rows().zip(profile.sums().call_graph().functions) {
        let name = own_name(profile, function).filter(|name| !["<module>", "Point"].contains(name));
        name.into_iter().for_each(|name| *calls.entry(name.to_owned()).or_default() += totals.calls);
    }
    calls
}

#[test]
#[ignore = "needs the interpreters that .ci/run installs"]
fn calls_are_those_that_cprofile_counts() {
    let sandbox = Sandbox::new();
    for python in interpreters() {
        let mut expected = BTreeMap::new();
        let printed =
            Outcome::of(sandbox.command(&python).args(["-B", SCRIPT, "profile"])).expect_status(0).stdout;
        for (name, count) in printed.lines().filter_map(|line| line.split_once(' ')) {
            *expected.entry(name.to_owned()).or_default() += count.parse::<u64>().unwrap();
        }
        expected.remove("<module>");
        assert_eq!((expected["fib"], expected["made4"]), (1973, 5));
        let profile = measure(&sandbox, &["exact"], &python, &[SCRIPT, "10"]);
        assert_eq!(calls(&profile), expected, "{python}");
        addresses(&profile);
        let paths = script_paths(&profile, "run");
        for path in
            ["run;delegates;doubled;numbers", "run;catches;fails", "run;__add__;__init__", "run;serve"]
        {
            assert!(paths.contains_key(path), "{python}: no {path} in {paths:#?}");
        }
        assert_eq!(calls(&measure(&sandbox, &["trace"], &python, &[SCRIPT, "10"])), expected, "{python}");
    }
}

#[test]
#[ignore = "needs the interpreters that .ci/run installs"]
fn the_engines_agree_in_a_process_that_was_attached_to() {
    let sandbox = Sandbox::new();
    let newest = interpreters().into_iter().find(|python| python.contains("3.15")).unwrap();
    for python in [DEBIAN, &newest] {
        let parent = Running::start(sandbox.command(python).args(["-S", "-B", SCRIPT, "twins"]));
        let await_text = |path: String, is_ready: &dyn Fn(&str) -> bool| {
            eventually(|| fs::read_to_string(&path).ok().filter(|text| is_ready(text)).ok_or(path.clone()))
        };
        let children = format!("/proc/{0}/task/{0}/children", parent.pid());
        let twins = await_text(children, &|text| text.split_whitespace().count() == 2);
        let profiles = twins.split_whitespace().zip(["translate", "step"]).map(|(pid, engine)| {
            await_text(format!("/proc/{pid}/syscall"), &|call| call.starts_with("34 "));
            let arguments = ["exact", pid, "--for", "1h", "--engine", engine, "-q", "-o", "run.whycpu"];
            let mut whycpu = Running::start(sandbox.command(WHYCPU).args(arguments));
            // From then on, a signal stops it for the tracer.
            await_text(format!("/proc/{pid}/status"), &|status| !status.contains("TracerPid:\t0\n"));
            Outcome::of(sandbox.command("kill").args(["-USR1", pid])).expect_status(0);
            assert!(whycpu.0.wait().unwrap().success());
            script_paths(&sandbox.capture("run.whycpu"), "<module>")
        });
        let [translated, stepped] =
            <[_; 2]>::try_from(profiles.collect::<Vec<_>>()).unwrap().map(|mut paths| {
                paths.retain(|path, _| path.starts_with("<module>;run"));
                paths
            });
        assert_eq!(translated["<module>;run;catches"].1, 4, "{python}");
        assert_same(translated, stepped);
    }
}

#[test]
fn a_function_can_be_selected_simulated_and_waited_for() {
    let sandbox = Sandbox::new();
    let run = |arguments: &[&str]| measure(&sandbox, arguments, DEBIAN, &[SCRIPT, "10"]);
    let whole = run(&["exact", "--repeatable", "--simulate"]);
    addresses(&whole);
    let selected = run(&["exact", "--repeatable", "--only", "calls.py:fib"]);
    assert_eq!(script_paths(&selected, "fib"), script_paths(&whole, "fib"));
    assert!(paths(&selected).keys().all(|path| path.starts_with("fib")));

    let native = run(&["exact", "--native"]);
    assert!(native.modules.iter().all(|module| !module.name.ends_with(".py")));
    assert_eq!(run(&["trace", "--trigger", "Point.size"]).run.ending, whycpu_profile::Ending::Triggered);
}

#[test]
#[ignore = "needs Python's greenlet"]
fn threads_forks_and_greenlets_keep_their_functions() {
    let script = "
import os, site, threading
site.main()
import greenlet
def leaf(): pass
def loop():
    for _ in range(100): leaf()
def in_thread(): loop()
def in_child():
    if os.fork() == 0:
        loop()
        os._exit(0)
    os.wait()
def first():
    for _ in range(3): two.switch(); loop()
def second():
    while True: one.switch(); loop(); loop()
threads = [threading.Thread(target=in_thread) for _ in range(3)]
for thread in threads: thread.start()
for thread in threads: thread.join()
in_child()
one, two = greenlet.greenlet(first), greenlet.greenlet(second)
one.switch()";
    let sandbox = Sandbox::new();
    for measurer in ["exact", "trace"] {
        let profile = measure(&sandbox, &[measurer], DEBIAN, &["-c", script]);
        for (root, leaves) in [("in_thread", 300), ("in_child", 100), ("first", 300), ("second", 400)] {
            assert_eq!(
                script_paths(&profile, root)[&format!("{root};loop;leaf")].1,
                leaves,
                "{measurer} {root}"
            );
        }
    }
}

#[test]
fn a_small_regression_fails_the_gate_and_is_blamed_on_its_function() {
    let sandbox = Sandbox::new();
    for (name, items) in [("old.whycpu", 2000), ("new.whycpu", 2100)] {
        let script = format!(
            "def total():\n    return sum([n * n for n in range(9)]) + work()\ndef work():\n    s = 0\n    for n in range({items}): s += n\n    return s\ntotal()"
        );
        fs::write(sandbox.path("job.py"), script).unwrap();
        sandbox.save(name, &measure(&sandbox, &["exact", "--repeatable"], DEBIAN, &["job.py"]));
    }
    let gate = ["diff", "old.whycpu", "new.whycpu", "--fail-above", "1"];
    sandbox.run(&gate).expect_status(0);
    let printed = sandbox.run(&[&gate[..], &["--function", "work"]].concat()).expect_status(1).stdout;
    assert_contains(printed.lines().next().unwrap(), "more instructions in work");
}
