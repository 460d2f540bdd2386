//! Python's functions and lines, in each version of CPython that has a layout of its own.

use crate::loads::{expect_finding, number, pool, share, start};
use crate::support::{Outcome, Sandbox, assert_contains, eventually, named};
use serde_json::Value;

pub const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/loads.py");
/// Stripped, and built with a profile, so that its evaluator has a cold part without a name.
pub const DEBIAN: &str = "/usr/bin/python3";

pub fn interpreters() -> Vec<String> {
    let tools = std::env::var("WHYCPU_TOOLS").expect("WHYCPU_TOOLS names the folder that .ci/run fills");
    let versions = ["3.10", "3.12", "3.13", "3.14", "3.14t", "3.15"];
    versions
        .iter()
        .map(|version| format!("{tools}/python/{version}/bin/python3"))
        .chain([DEBIAN.into()])
        .collect()
}

/// Runs a mode for a second of CPU time.
fn inspect(python: &str, mode: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let outputs = ["-o", "a.json", "-o", "a.whycpu", "-o", "a.txt"];
    sandbox.run(&[&["inspect"][..], &outputs, &["--", python, SCRIPT, mode, "1"]].concat()).expect_status(0);
    sandbox
}

/// Each stack that holds `mode`, as the names of the functions of the script and of zlib from there on.
fn stacks(sandbox: &Sandbox, mode: &str) -> Vec<(String, u64)> {
    let profile = sandbox.capture("a.whycpu");
    let stack = |id| {
        let functions = profile.stack(id).map(|context| &profile.functions[context.function]);
        let names = functions.filter_map(|function| match profile.modules[function.module].name.as_str() {
            "loads.py" | "<string>" => function.name.split(':').next()?.rsplit('.').next(),
            module => module.starts_with("libz.").then_some("libz"),
        });
        let mut names: Vec<_> = names.collect();
        names.dedup_by(|a, b| *a == "libz" && a == b);
        let inner = names.iter().position(|&name| name == mode)?;
        Some(names[..inner].iter().rev().copied().collect::<Vec<_>>().join(" "))
    };
    profile
        .contexts
        .rows()
        .filter_map(|(id, context)| Some((stack(id)?, context.costs.default_cost())))
        .collect()
}

fn samples(stacks: &[(String, u64)], wanted: impl Fn(&str) -> bool) -> f64 {
    stacks.iter().filter(|(stack, _)| wanted(stack)).map(|(_, samples)| *samples as f64).sum()
}

/// Whether `stack` is the start of one of `paths`, perhaps without callers that were never seen.
fn is_possible(stack: &str, paths: &[&str]) -> bool {
    paths.iter().any(|path| {
        let mut functions = path.split(' ');
        stack.split_whitespace().all(|name| functions.any(|function| function == name))
    })
}

#[test]
#[ignore = "needs the interpreters that .ci/run installs"]
fn brief_calls_keep_their_callers_their_lines_and_their_native_callees() {
    let paths = ["parse heavy", "render light", "render pack libz", "rank größe <genexpr>"];
    let hot_line = 1 + include_str!("../programs/loads.py")
        .lines()
        .position(|line| line.contains("the hot line"))
        .unwrap();
    for python in interpreters() {
        let sandbox = inspect(&python, "paths");
        let stacks = stacks(&sandbox, "paths");
        let all = samples(&stacks, |_| true);
        assert!(all > 150.0, "{python}: {all}");
        assert!(samples(&stacks, |stack| !is_possible(stack, &paths)) < 0.04 * all, "{python}: {stacks:?}");
        assert!(samples(&stacks, |stack| stack == paths[0]) > 0.0, "{python}: {stacks:?}");
        assert!(samples(&stacks, |stack| stack.ends_with("pack libz")) > 0.0, "{python}: {stacks:?}");
        let [heavy, light] = ["heavy", "light"].map(|name| samples(&stacks, |stack| stack.contains(name)));
        assert!(heavy > light && light > 0.0, "{python}: {stacks:?}");

        let profile = sandbox.capture("a.whycpu");
        let sites = &profile.functions.iter().find(|function| function.name == "heavy").unwrap().sites;
        let hottest = sites.iter().max_by_key(|site| site.costs.default_cost()).unwrap();
        assert_eq!(profile.locations[hottest.location.unwrap()].line as usize, hot_line, "{python}");
    }
}

#[test]
#[ignore = "needs the interpreters that .ci/run installs"]
fn threads_have_their_python_entries_and_the_busy_one_holds_the_gil() {
    for python in interpreters() {
        let sandbox = inspect(&python, "threads");
        let summary = sandbox.json("a.json");
        let ([busy], [idle]) = (&pool(&summary, "crunch")[..], &pool(&summary, "doze")[..]) else {
            panic!("{python}: {:#}", summary["threads"]);
        };
        assert_contains(idle["waits_in"].as_str().unwrap(), "from doze");
        // Until 3.11 a function's name has no class.
        let call = if python.contains("3.10") { "wait" } else { "Event.wait" };
        assert_eq!(pool(&summary, "await_order")[0]["waits_in"], format!("{call} from await_order"));
        if python.contains("3.14t") {
            assert!(busy["gil_percent"].is_null());
            continue;
        }
        assert!(
            number(&busy["gil_percent"]) > 50.0 && number(&idle["gil_percent"]) < 20.0,
            "{python}: {busy}"
        );
        let thread = format!("Thread {} ({})", busy["tid"], busy["name"].as_str().unwrap());
        assert_contains(&sandbox.text("a.txt"), &format!("{thread} held the GIL most"));
    }
}

#[test]
#[ignore = "needs python3"]
fn a_sleeping_holder_of_the_gil_is_seen_also_in_a_pid_namespace() {
    let sandbox = Sandbox::new();
    let mut container = sandbox.command("unshare");
    let running = start(container.args(["--map-root-user", "--pid", "--kill-child", DEBIAN, SCRIPT, "hog"]));
    let summary = sandbox.summary(&["inspect", &running.pid(), "--for", "1s"]);
    let python = named(&summary["threads"], "python3");
    assert!(number(&python["gil_percent"]) > 50.0, "{python}");
}

#[test]
#[ignore = "needs python3"]
fn a_stripped_interpreters_collector_is_a_finding() {
    expect_finding(&inspect(DEBIAN, "garbage").json("a.json"), "gc-heavy", &["[garbage collection]"]);
}

#[test]
#[ignore = "needs python3"]
fn code_that_takes_the_memory_of_other_code_does_not_take_its_name() {
    let stacks = stacks(&inspect(DEBIAN, "compiler"), "compiler");
    let is_possible = |stack: &str| is_possible(stack, &["<module>", "odd heavy", "even light"]);
    assert!(samples(&stacks, |stack| !is_possible(stack)) < 0.04 * samples(&stacks, |_| true), "{stacks:?}");
    assert!(samples(&stacks, |stack| stack.ends_with("heavy")) > 0.0, "{stacks:?}");
}

#[test]
#[ignore = "needs python3"]
fn recursion_through_native_code_keeps_every_frame() {
    let sandbox = Sandbox::new();
    sandbox.inspect_busy(&start(sandbox.command(DEBIAN).args([SCRIPT, "deep"])));
    let stacks = stacks(&sandbox, "deep");
    let whole = format!("{}heavy", "descend ".repeat(201));
    assert!(samples(&stacks, |stack| stack == whole) > 0.8 * samples(&stacks, |_| true), "{stacks:?}");
}

/// Runs a mode of the script in `sandbox`, and gives the summary of a busy while.
fn inspect_in(sandbox: &Sandbox, python: &str, mode: &str) -> Value {
    sandbox.inspect_busy(&start(sandbox.command(python).args([SCRIPT, mode])))
}

#[test]
#[ignore = "needs Python's static library"]
fn an_interpreter_is_read_under_any_name_and_linked_in_any_way() {
    let sandbox = Sandbox::new();
    let expect_frames = |python: &str| {
        let summary = inspect_in(&sandbox, python, "crunch");
        // The interpreter's own functions count for the line that they work for.
        let heavy = number(&named(&summary["functions"], "heavy")["self"]);
        assert!(heavy > 0.85 * number(&summary["samples"]), "{:#}", summary["functions"]);
    };
    std::fs::copy(DEBIAN, sandbox.path("renamed")).unwrap();
    expect_frames(sandbox.path("renamed").to_str().unwrap());
    for flags in [&["-no-pie"][..], &["-no-pie", "-rdynamic", "-s"], &["-static"]] {
        let libraries = ["-l:libpython3.11.a", "-lexpat", "-lz", "-lm"];
        expect_frames(&sandbox.compile("embedding.c", &[flags, &libraries].concat()));
    }
}

#[test]
#[ignore = "needs python3"]
fn hashlib_keeps_its_callers() {
    let summary = inspect_in(&Sandbox::new(), DEBIAN, "hashes");
    assert!(share(&summary, "digest") > 0.8, "{:#}", summary["functions"]);
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs python3"]
fn a_cut_stack_keeps_its_python_frames_and_gets_no_others() {
    let sandbox = Sandbox::new();
    sandbox.compile("trackless.c", &["-shared"]);
    let summary = inspect_in(&sandbox, DEBIAN, "cut");
    assert!(
        share(&summary, "[cut]") > 0.8 && share(&summary, "get_lost") > 0.8,
        "{:#}",
        summary["functions"]
    );

    assert_contains(&summary["caveats"].to_string(), "Most end in trackless");

    let summary = inspect_in(&sandbox, DEBIAN, "cut_briefly");
    assert!(share(&summary, "cut_briefly") > 0.8, "{:#}", summary["functions"]);
    let heavy = named(&summary["functions"], "heavy");
    let callees = number(&heavy["inclusive"]) - number(&heavy["self"]);
    assert!(callees < 0.1 * number(&summary["samples"]), "{:#}", summary["functions"]);
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs python3 with gevent"]
fn greenlets_that_share_a_leaf_get_their_shares() {
    let sandbox = Sandbox::new();
    let target = start(sandbox.command(DEBIAN).args([SCRIPT, "greenlets"]));
    // Importing gevent takes a while.
    let summary = eventually(|| {
        let summary = crate::java::inspect(&sandbox, &target);
        let has_begun = share(&summary, "_find_and_load") == 0.0;
        has_begun.then_some(summary).ok_or("it is still importing".to_owned())
    });
    let [often, seldom] =
        ["often", "seldom"].map(|name| share(&summary, &format!("greenlets.<locals>.{name}")));
    let context = format!("{:#}", summary["functions"]);
    // Five standard deviations of 400 samples are 11%.
    assert!((often / (often + seldom) - 0.75).abs() < 0.12 && often + seldom > 0.7, "{context}");
    assert!(share(&summary, "greenlets") == 0.0, "a greenlet is not called by its parent: {context}");
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs python3 with Cython"]
fn cython_s_functions_have_their_own_names_also_when_stripped() {
    let sandbox = crate::scripts::sandbox_with("shop.pyx");
    Outcome::of(sandbox.command("cython3").args(["-3", "shop.pyx"])).expect_status(0);
    for flag in ["-g", "-s"] {
        let mut cc = sandbox.command("cc");
        cc.args([flag, "-shared", "-fPIC", "-I/usr/include/python3.11", "shop.c"]);
        Outcome::of(cc.args(["-o", "shop.cpython-311-x86_64-linux-gnu.so"])).expect_status(0);
        let summary = inspect_in(&sandbox, DEBIAN, "compiled");
        for name in ["shop.Cart.total", "shop.make_up", "shop.weigh"] {
            assert!(share(&summary, name) > 0.5, "{flag} {name}: {:#}", summary["functions"]);
        }
    }
}
