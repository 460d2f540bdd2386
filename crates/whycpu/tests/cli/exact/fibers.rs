//! Contexts in code that changes stacks, or jumps from function to function. `spin(n)` runs 2n + 1 instructions.

use super::*;

/// The calls of `spin` under each chain of those callers that are `named`.
fn spins(profile: &Profile, named: &str) -> BTreeMap<String, u64> {
    let mut calls = BTreeMap::new();
    for (path, counts) in paths(profile).into_iter().filter(|(path, _)| path.ends_with(";spin")) {
        let callers: Vec<_> =
            path.split(';').filter(|caller| named.split(' ').any(|name| name == *caller)).collect();
        *calls.entry(callers.join(";")).or_default() += counts.1;
    }
    calls
}

/// Checks the callers of `spin` in a count and in a trace of `command`.
#[track_caller]
fn check_spins(sandbox: &Sandbox, command: &[&str], expected: &[(&str, u64)]) {
    let named = expected.iter().map(|row| row.0.replace(';', " ")).collect::<Vec<_>>().join(" ");
    let expected: BTreeMap<_, _> = expected.iter().map(|&(path, calls)| (path.to_owned(), calls)).collect();
    for measurer in ["exact", "trace"] {
        sandbox.run(&[&[measurer, "-q", "-o", "run.whycpu", "--"], command].concat()).expect_status(0);
        assert_eq!(spins(&sandbox.capture("run.whycpu"), &named), expected, "{measurer}");
    }
}

fn depth(profile: &Profile) -> usize {
    profile.contexts.rows().map(|(id, _)| profile.stack(id).count()).max().unwrap()
}

#[test]
fn contexts_follow_the_real_stack_however_it_is_left() {
    let sandbox = Sandbox::new();
    let program = build(&sandbox, "fibers.c", &["-static"]);
    let (whole, profile) = agree(&sandbox, &[], &[&program], 0);
    assert!(depth(&profile) < 30);
    let generated = paths(&profile).into_keys().find(|path| path.ends_with(";after_generated")).unwrap();
    assert_eq!(generated.matches("[jit]").count(), 1, "{generated}");
    let (selected, _) = agree(&sandbox, &["--only", "main"], &[&program], 0);
    assert_eq!(cost_and_calls(&selected, "spin"), cost_and_calls(&whole, "spin"));
    let expected = [
        ("main;outlives_fiber;on_top", 1),
        ("ending_fiber", 1),
        ("main;outlives_fiber", 1),
        ("main;first_peer;pass", 2),
        ("second_peer;pass", 1),
        ("main;returned_to", 1),
        ("main;interpret;piece40", 3),
        ("main;interpret", 1),
        ("main;generates;after_generated", 1),
        ("journey;first_leg", 1),
        ("journey;second_leg", 1),
        ("main;migrates", 1),
    ];
    check_spins(&sandbox, &[&program, "migrate"], &expected);
}

#[test]
#[ignore = "needs Boost"]
fn boost_fibers_keep_their_callers() {
    let sandbox = Sandbox::new();
    let program = build(&sandbox, "boost_fibers.cpp", &["-lboost_context"]);
    let expected = ["main;ends", "main;destroys", "main;continues", "first_leg", "second_leg", "main;moves"];
    check_spins(&sandbox, &[&program], &expected.map(|path| (path, 1)));
}

#[test]
#[ignore = "needs Python's greenlet"]
fn greenlets_keep_their_callers() {
    let sandbox = Sandbox::new();
    let library = build(&sandbox, "greenlets.c", &["-shared", "-fPIC", "-Wl,-Bsymbolic"]);
    let script = "
import ctypes, greenlet, sys
library, Callback, main = ctypes.PyDLL(sys.argv[1]), ctypes.PYFUNCTYPE(None), greenlet.getcurrent()
pause = Callback(lambda: main.switch())
both = [greenlet.greenlet(lambda body=body: body(pause)) for body in (library.first, library.second)]
library.schedule(Callback(lambda: [one.switch() for one in both]))";
    let expected = [
        ("Py_BytesMain;schedule;first", 3),
        ("Py_BytesMain;schedule;second", 3),
        ("Py_BytesMain;schedule", 4),
    ];
    check_spins(&sandbox, &["/usr/bin/python3", "-c", script, &library], &expected);
}

#[test]
#[ignore = "needs LuaJIT"]
fn a_trace_of_luajit_ends() {
    let script = "for k = 2, 150 do load('local s = 0 for i = 1, 500 do s = s + i % ' .. k .. ' end')() end";
    let (summary, profile) = count(&Sandbox::new(), &[], &["luajit", "-e", script], 0);
    assert!(named(&summary["modules"], "[jit]")["instructions"].as_u64().unwrap() > 500_000);
    let is_generated =
        |context: &&whycpu_profile::Context| profile.module_of(context.function).name == "[jit]";
    let open_traces = profile.contexts.rows().map(|(id, _)| profile.stack(id).filter(is_generated).count());
    assert!(open_traces.max().unwrap() <= 2);
}
