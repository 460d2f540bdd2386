//! JavaScript's functions, with default flags and in each tier, in the oldest and the newest Node.

use crate::java::inspect;
use crate::loads::{self, number, pool, share};
use crate::support::{Outcome, Running, Sandbox, assert_contains, checkout, eventually};
use serde_json::Value;
use std::io::{BufRead, BufReader};

const SOURCE: &str = include_str!("../programs/loads.js");
/// Flags that leave all tiers, only Ignition, and Sparkplug too.
const TIERS: [&[&str]; 3] = [&[], &["--max-opt=0"], &["--max-opt=1"]];

/// The executable of each Node. `WHYCPU_NODE="22 24"` picks others.
fn nodes() -> Vec<String> {
    let tools = std::env::var("WHYCPU_TOOLS").expect("WHYCPU_TOOLS names the folder that .ci/run fills");
    let versions = std::env::var("WHYCPU_NODE").unwrap_or_else(|_| "20 26".to_owned());
    versions.split(' ').map(|version| format!("{tools}/nodejs/{version}/bin/node")).collect()
}

fn start(sandbox: &Sandbox, node: &str, flags: &[&str], mode: &str) -> Running {
    let script = checkout("crates/whycpu/tests/programs/loads.js");
    loads::start(sandbox.command(node).args(flags).arg(script).arg(mode))
}

fn line_of(text: &str) -> usize {
    1 + SOURCE.lines().position(|line| line.contains(text)).unwrap()
}

#[test]
#[ignore = "needs the versions of Node that .ci/run installs"]
fn two_callers_of_one_leaf_get_their_shares_in_every_tier() {
    let sandbox = Sandbox::new();
    for node in nodes() {
        let up_to_maglev = (!node.contains("/20/")).then_some(&["--maglev", "--max-opt=2"][..]);
        for flags in TIERS.into_iter().chain(up_to_maglev) {
            let summary = inspect(&sandbox, &start(&sandbox, &node, flags, "split"));
            let [parse, render, leaf, serve] =
                ["parse", "render", "leaf", "serve"].map(|it| share(&summary, it));
            let context = format!("{node} {flags:?}: {:#}", summary["functions"]);
            // Five standard deviations of 400 samples are 11%, and the two copies of the loop differ a little in speed.
            assert!((parse / (parse + render) - 0.75).abs() < 0.16, "{context}");
            assert!(leaf > 0.8 * serve, "{context}");
            let culprit = &summary["culprit"];
            assert_eq!(
                (&culprit["function"], &culprit["line"]),
                (&"leaf".into(), &line_of("the hot line").into()),
                "{context}"
            );
            assert!(culprit["file"].as_str().unwrap().ends_with("/programs/loads.js"), "{culprit}");
        }
    }
}

#[test]
#[ignore = "needs the versions of Node that .ci/run installs"]
fn stacks_are_whole_in_prologues_and_builtins() {
    let sandbox = Sandbox::new();
    for node in nodes() {
        for flags in TIERS {
            let summary = inspect(&sandbox, &start(&sandbox, &node, flags, "mixed"));
            let context = format!("{node} {flags:?}: {:#}", summary["functions"]);
            assert!(
                number(&summary["complete_stacks"]) + 1.0 >= 0.99 * number(&summary["samples"]),
                "{context}"
            );
            // A frame that was skipped would leave samples under `serve` that are not under its callee.
            let [serve, mixed, sort] =
                ["serve", "mixed", "Builtins_ArrayPrototypeSort"].map(|it| share(&summary, it));
            assert!(sort > 0.0 && mixed > sort && serve - mixed < 0.05, "{context}");
        }
    }
}

#[test]
#[ignore = "needs the versions of Node that .ci/run installs"]
fn code_that_is_moved_and_freed_never_lends_its_name() {
    let sandbox = Sandbox::new();
    for node in nodes() {
        let target = start(&sandbox, &node, &["--expose-gc", "--stress-compaction"], "churn");
        let mut calls = 0;
        eventually(|| {
            sandbox
                .run(&["inspect", &target.pid(), "--for", "1s", "--rate", "1000", "-o", "a.whycpu"])
                .expect_status(0);
            let profile = sandbox.capture("a.whycpu");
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
    for node in nodes() {
        for flags in [&[][..], &["--always-sparkplug"]] {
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
    for node in nodes() {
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
    let (sandbox, node) = (Sandbox::new(), nodes().pop().unwrap());
    let target = start(&sandbox, &node, &["--perf-basic-prof", "--max-opt=1"], "split");
    let process = whycpu_linux::process::Process::open(target.0.id()).unwrap();
    let is_node = |it: &whycpu_linux::process::Mapping| {
        it.offset == 0 && it.path.to_string_lossy().contains("libnode.so")
    };
    let library = process.maps().unwrap().into_iter().find(is_node).unwrap();
    let symbols = Outcome::of(sandbox.command("nm").arg("-Dp").arg(&library.path)).stdout;
    let version = symbols.lines().find(|line| line.ends_with("v88internal7Version6major_E")).unwrap();
    let address = library.start + u64::from_str_radix(&version[..16], 16).unwrap();
    process.writable_memory().unwrap().write(address, &99u32.to_ne_bytes()).unwrap();
    let summary = sandbox.inspect_busy(&target);
    std::fs::remove_file(format!("/tmp/perf-{}.map", target.pid())).unwrap();
    assert_contains(&summary["caveats"].to_string(), "whycpu reads only Node 20");
    assert_contains(&summary["functions"].to_string(), "leaf file:");
    assert_eq!(share(&summary, "leaf"), 0.0);
}
