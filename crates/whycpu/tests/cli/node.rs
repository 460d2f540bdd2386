//! JavaScript's functions, with default flags and in each tier, in the oldest and the newest Node.

use crate::loads::{self, number, pool, share};
use crate::scripts::inspect_whole;
use crate::support::{Outcome, Running, Sandbox, WHYCPU, assert_contains, checkout, eventually};
use serde_json::Value;
use std::fmt::Debug;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use whycpu_profile::Profile;

const SOURCE: &str = include_str!("../programs/loads.js");
/// Flags that leave all tiers, only Ignition, and Sparkplug too.
const TIERS: [&[&str]; 3] = [&[], &["--max-opt=0"], &["--max-opt=1"]];
/// Flags that leave all tiers up to Maglev, which Node has from 24 on.
const MAGLEV: &[&str] = &["--max-opt=2"];
/// The callers of some of the script's functions.
const CALLERS: [(&str, &[&str]); 8] = [
    ("detour", &["reach"]),
    ("reach", &["deoptimize"]),
    ("repeat", &["serve"]),
    ("mixed", &["repeat"]),
    ("orders", &["mixed"]),
    ("Order", &["orders"]),
    ("fib", &["fib", "mixed"]),
    ("refuse", &["mixed"]),
];

/// The executable of each of these `versions`. `WHYCPU_NODE="22 24"` picks others.
fn nodes(versions: &str) -> Vec<String> {
    let tools = std::env::var("WHYCPU_TOOLS").expect("WHYCPU_TOOLS names the folder that .ci/run fills");
    let versions = std::env::var("WHYCPU_NODE").unwrap_or(versions.to_owned());
    // Node 24 runs the project's own tools.
    let folder = |version| if version == "24" { "node".to_owned() } else { format!("nodejs/{version}") };
    versions.split(' ').map(|version| format!("{tools}/{}/bin/node", folder(version))).collect()
}

/// Each Node with the flags of each tier. Maglev records its places in another way in each version.
fn tiers() -> Vec<(String, &'static [&'static str])> {
    let common = nodes("20 26").into_iter().flat_map(|node| TIERS.map(|flags| (node.clone(), flags)));
    common.chain(nodes("24 26").into_iter().map(|node| (node, MAGLEV))).collect()
}

fn start(sandbox: &Sandbox, node: &str, flags: &[&str], mode: &str) -> Running {
    let script = checkout("crates/whycpu/tests/programs/loads.js");
    loads::start(sandbox.command(node).args(flags).arg(script).arg(mode))
}

/// Whether a frame of this `name` is one of JavaScript that could not be verified.
fn is_unnamed(name: &str) -> bool {
    name == "[unnamed generated code]" || name.starts_with("Builtins_Interpreter")
}

/// Each function of [`CALLERS`] stands under one of its callers, unless that has no name.
fn expect_callers(profile: &Profile, label: impl Debug) {
    for (id, _) in profile.contexts.rows() {
        let stack: Vec<_> = profile.stack(id).map(|it| &profile.functions[it.function]).collect();
        let Some((name, callers)) = CALLERS.iter().find(|(name, _)| *name == stack[0].name) else {
            continue;
        };
        let mut outer = stack[1..].iter().map(|it| (it.name.as_str(), &profile.modules[it.module].name));
        let caller = outer.find(|(name, module)| *module == "loads.js" || is_unnamed(name));
        let is_right = caller.is_none_or(|(caller, _)| callers.contains(&caller) || is_unnamed(caller));
        assert!(is_right, "{label:?}: {caller:?} calls {name}");
    }
}

fn line_of(text: &str) -> usize {
    1 + SOURCE.lines().position(|line| line.contains(text)).unwrap()
}

#[test]
#[ignore = "needs the versions of Node that .ci/run installs"]
fn two_callers_of_one_leaf_get_their_shares_in_every_tier() {
    let sandbox = Sandbox::new();
    for (node, flags) in tiers() {
        let (summary, context) =
            inspect_whole(&sandbox, &start(&sandbox, &node, flags, "split"), (&node, flags));
        let [parse, render, leaf, serve] = ["parse", "render", "leaf", "serve"].map(|it| share(&summary, it));
        // Five standard deviations of 400 samples are 11%, and the two copies of the loop differ a little in speed.
        assert!((parse / (parse + render) - 0.75).abs() < 0.16, "{context}");
        assert!(leaf > 0.8 * serve, "{context}");
        let culprit = &summary["culprit"];
        let hot_line = line_of("the hot line");
        assert_eq!((&culprit["function"], &culprit["line"]), (&"leaf".into(), &hot_line.into()), "{context}");
        assert!(culprit["file"].as_str().unwrap().ends_with("/programs/loads.js"), "{culprit}");
    }
}

#[test]
#[ignore = "needs the versions of Node that .ci/run installs"]
fn no_frame_is_skipped_in_prologues_and_builtins_or_after_a_deoptimization() {
    let sandbox = Sandbox::new();
    let copied_interpreter =
        (nodes("20").remove(0), &["--max-opt=0", "--interpreted-frames-native-stack"][..]);
    for (node, flags) in tiers().into_iter().chain([copied_interpreter]) {
        let target = start(&sandbox, &node, flags, "mixed");
        let (summary, context) = inspect_whole(&sandbox, &target, (&node, flags));
        let [main, serve, sort] = ["node::Start(int, char**)", "serve", "Builtins_ArrayPrototypeSort"]
            .map(|it| share(&summary, it));
        assert!(sort > 0.0 && serve > 0.95 * main && main > 0.95 * serve, "{context}");
        assert!(share(&summary, "[unnamed generated code]") < 0.05, "{context}");
        expect_callers(&sandbox.capture("a.whycpu"), (&node, flags));
    }
}

#[test]
#[ignore = "needs root, to become an ordinary user, and Node"]
fn an_ordinary_user_gets_the_names_of_a_command_in_the_official_build() {
    const SCRIPT: &str = "function fib(n) { return n < 2 ? n : fib(n - 1) + fib(n - 2) }
        while (process.cpuUsage().user < 1e6) fib(27)";
    let sandbox = Sandbox::new();
    Outcome::of(sandbox.command("cp").args([WHYCPU, "."])).expect_status(0);
    let inspect = ["inspect", "-o", "a.json", "--", "node", "-e", SCRIPT];
    Outcome::of(sandbox.as_nobody("./whycpu").args(inspect)).expect_status(0);
    let summary = sandbox.json("a.json");
    assert_eq!((&summary["culprit"]["function"], &summary["culprit"]["line"]), (&"fib".into(), &1.into()));
    assert!(number(&summary["complete_stacks"]) + 1.0 >= 0.99 * number(&summary["samples"]), "{summary:#}");
}

#[test]
#[ignore = "needs the versions of Node that .ci/run installs"]
fn code_that_is_moved_and_freed_never_lends_its_name() {
    let sandbox = Sandbox::new();
    for node in nodes("20 26") {
        let target = start(&sandbox, &node, &["--expose-gc", "--stress-compaction"], "churn");
        let mut calls = 0;
        eventually(|| {
            sandbox
                .run(&["inspect", &target.pid(), "--for", "1s", "--rate", "1000", "-o", "a.whycpu"])
                .expect_status(0);
            let profile = sandbox.capture("a.whycpu");
            expect_callers(&profile, &node);
            for (id, _) in profile.contexts.rows() {
                let names = profile.stack(id).map(|it| profile.functions[it.function].name.as_str());
                let made: Vec<_> =
                    names.filter(|it| it.starts_with("inner") || it.starts_with("outer")).collect();
                if let [callee, caller, ..] = made[..] {
                    assert_eq!(
                        [callee.replace("inner", "outer")],
                        made[1..],
                        "{node}: {caller} calls {callee}"
                    );
                    calls += 1;
                }
            }
            if calls >= 8 { Ok(()) } else { Err(format!("{node}: {calls} calls have names")) }
        });
    }
}

#[test]
#[ignore = "needs the versions of Node that .ci/run installs"]
fn stacks_agrees_with_v8_on_every_name_and_line_of_a_deep_stack() {
    let sandbox = Sandbox::new();
    for node in nodes("20 24 26") {
        for flags in [&["--no-concurrent-recompilation"], &["--always-sparkplug"]] {
            let mut target = start(&sandbox, &node, flags, "stuck");
            let dump = BufReader::new(target.0.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
            let theirs: Vec<(String, u64)> = serde_json::from_str(&dump).unwrap();
            assert!(theirs.len() > 600, "{dump}");
            // It may still be on its way to where it sleeps.
            eventually(|| {
                let summary = sandbox.summary(&["stacks", &target.pid()]);
                let stack = summary["threads"][0]["stack"].as_array().unwrap();
                let frame = |it: &Value| Some((it["name"].as_str()?.to_owned(), it["line"].as_u64()?));
                let ours: Vec<_> =
                    stack.iter().filter(|it| it["module"] == "loads.js").filter_map(frame).collect();
                let is_whole = stack.iter().any(|it| it["name"] == "node::Start(int, char**)");
                let is_asleep = ours.first() == Some(&("nap".to_owned(), line_of("Atomics.wait") as u64));
                if is_whole && is_asleep && ours[1..] == theirs {
                    Ok(())
                } else {
                    Err(format!("{node} {flags:?}: {stack:?}, and in V8 {theirs:?}"))
                }
            });
        }
    }
}

#[test]
#[ignore = "needs root, to make namespaces, and the versions of Node that .ci/run installs"]
fn in_a_container_watch_finds_a_worker_s_regular_expression() {
    let sandbox = Sandbox::new();
    for node in nodes("20 26") {
        let script = checkout("crates/whycpu/tests/programs/loads.js");
        let container = loads::start(sandbox.isolated(&node).arg(script).arg("worker"));
        let pid = container.pid();
        let watch =
            ["watch", &pid, "--above", "1%", "--during", "400ms", "--before", "400ms", "--for", "400ms"];
        let summary = eventually(|| {
            let summary = sandbox.summary(&watch);
            if number(&summary["samples"]) >= 30.0 { Ok(summary) } else { Err(summary.to_string()) }
        });
        let context = format!("{node}: {:#} {:#}", summary["functions"], summary["threads"]);
        assert!(share(&summary, r"RegExp: /(\w+\s?){1,3}@example/i") > 0.5, "{context}");
        let culprit = &summary["culprit"];
        assert_eq!(
            (&culprit["function"], &culprit["line"]),
            (&"validate".into(), &line_of("the match").into()),
            "{context}"
        );
        assert_eq!(pool(&summary, "(anonymous) loads.js:1").len(), 1, "{context}");
    }
}

#[test]
#[ignore = "needs the versions of Node that .ci/run installs"]
fn an_unknown_version_says_so_and_is_named_by_its_perf_map() {
    let (sandbox, node) = (Sandbox::new(), nodes("26").pop().unwrap());
    let copy = sandbox.path("libnode.so");
    let folder = std::fs::read_dir(node.replace("bin/node", "lib")).unwrap();
    let is_node = |path: &PathBuf| path.file_name().unwrap().to_string_lossy().starts_with("libnode.so");
    std::fs::copy(folder.map(|it| it.unwrap().path()).find(is_node).unwrap(), &copy).unwrap();
    let dump = ["-DF", "-j", ".data", "--disassemble=_ZN2v88internal7Version6major_E"];
    let listing = Outcome::of(sandbox.command("objdump").args(dump).arg(&copy)).stdout;
    let offset = listing.split("File Offset: 0x").nth(1).and_then(|it| it.split(')').next()).unwrap();
    let flags = ["--perf-basic-prof", "--max-opt=1"];
    let script = checkout("crates/whycpu/tests/programs/loads.js");
    let target =
        loads::start(sandbox.command(&node).env("LD_PRELOAD", &copy).args(flags).arg(script).arg("split"));
    // V8 itself checks the version only as it starts.
    let file = std::fs::File::options().write(true).open(&copy).unwrap();
    file.write_all_at(&99u32.to_ne_bytes(), u64::from_str_radix(offset, 16).unwrap()).unwrap();
    let summary = sandbox.inspect_busy(&target);
    std::fs::remove_file(format!("/tmp/perf-{}.map", target.pid())).unwrap();
    assert_contains(&summary["caveats"].to_string(), "whycpu reads only Node 20");
    assert_contains(&summary["functions"].to_string(), "leaf file:");
    assert_eq!(share(&summary, "leaf"), 0.0);
}
