//! Java's methods, threads and locks, with default flags, in the oldest and the newest HotSpot.

use crate::loads::{self, number, pool, share};
use crate::support::{Outcome, Running, Sandbox, assert_contains, checkout, eventually};
use serde_json::Value;
use std::path::PathBuf;

const SOURCE: &str = include_str!("../programs/Loads.java");
const MAIN: &str = "void shop.Loads.main(java.lang.String[])";
const LEAF: &str = "long shop.Loads.leaf(long, long)";

/// The `bin` folder of each JDK. `WHYCPU_JAVA="11 21"` picks others.
fn jdks() -> Vec<PathBuf> {
    let tools = std::env::var("WHYCPU_TOOLS").expect("WHYCPU_TOOLS names the folder that .ci/run fills");
    let versions = std::env::var("WHYCPU_JAVA").unwrap_or_else(|_| "8 25".to_owned());
    versions.split(' ').map(|version| format!("{tools}/java/{version}/bin").into()).collect()
}

/// A sandbox with the classes of `Loads.java`, which every JDK can run.
fn compiled() -> Sandbox {
    let (sandbox, source) = (Sandbox::new(), checkout("crates/whycpu/tests/programs/Loads.java"));
    Outcome::of(sandbox.command("javac").args(["--release", "8", "-d", "."]).arg(source)).expect_status(0);
    sandbox
}

/// Inspects for ever longer, until there are 400 samples.
pub fn inspect(sandbox: &Sandbox, java: &Running) -> Value {
    let inspect =
        |span| sandbox.summary(&["inspect", &java.pid(), "--for", span, "--rate", "1000", "-o", "a.whycpu"]);
    let mut summaries = ["600ms", "3s", "15s", "60s"].into_iter().map(inspect);
    summaries.find(|summary| number(&summary["samples"]) >= 400.0).expect("it is never sampled")
}

fn line_of(text: &str) -> usize {
    1 + SOURCE.lines().position(|line| line.contains(text)).unwrap()
}

#[test]
#[ignore = "needs the JDKs that .ci/run installs"]
fn two_callers_of_one_leaf_get_their_shares_when_inlined_and_when_interpreted() {
    let sandbox = compiled();
    for jdk in jdks() {
        for flags in [&[][..], &["-Xint"]] {
            let java =
                loads::start(sandbox.command(jdk.join("java")).args(flags).args(["shop.Loads", "split"]));
            let summary = inspect(&sandbox, &java);
            let [parse, render, main] = ["long shop.Loads.parse(long)", "long shop.Loads.render(long)", MAIN]
                .map(|name| share(&summary, name));
            let context = format!("{jdk:?} {flags:?}: {:#}", summary["functions"]);
            // Five standard deviations of 400 samples are 11%, and the two copies of the loop differ a little in speed.
            assert!((parse / (parse + render) - 0.75).abs() < 0.16, "{context}");
            assert!(share(&summary, LEAF) > 0.8 * main, "{context}");
            let culprit = &summary["culprit"];
            assert_eq!(
                (&culprit["function"], &culprit["file"], &culprit["line"]),
                (&LEAF.into(), &"shop/Loads.java".into(), &line_of("the hot line").into()),
                "{context}"
            );
        }
    }
}

#[test]
#[ignore = "needs the JDKs that .ci/run installs"]
fn stacks_are_whole_in_prologues_stubs_and_adapters() {
    let sandbox = compiled();
    for jdk in jdks() {
        for flags in [&[][..], &["-Xint"]] {
            let java =
                loads::start(sandbox.command(jdk.join("java")).args(flags).args(["shop.Loads", "mixed"]));
            let summary = inspect(&sandbox, &java);
            let context = format!("{jdk:?} {flags:?}: {:#}", summary["functions"]);
            assert!(
                number(&summary["complete_stacks"]) + 1.0 >= 0.99 * number(&summary["samples"]),
                "{context}"
            );
            // A frame that was skipped would leave samples under `main` that are not under its callee.
            let (main, chores) = (share(&summary, MAIN), share(&summary, "long shop.Loads.chores()"));
            assert!(chores > 0.0 && main - chores < 0.05, "{context}");
        }
    }
}

/// A method with its class, and its line.
type MethodLine = (String, Option<u64>);

/// Each Java thread that `jstack` prints, with its methods and their lines.
fn jstack_threads(dump: &str) -> Vec<(&str, Vec<MethodLine>)> {
    let frame = |line: &str| {
        let (method, source) = line.strip_prefix("\tat ")?.strip_suffix(')')?.split_once('(')?;
        Some((plain(method), source.rsplit_once(':').and_then(|(_, line)| line.parse().ok())))
    };
    let threads = dump.split("\n\n").filter_map(|block| block.strip_prefix('"')?.split_once("\" #"));
    threads.map(|(name, rest)| (name, rest.lines().filter_map(frame).collect())).collect()
}

/// The method without the number that jstack adds to the name of a hidden class.
fn plain(method: &str) -> String {
    let Some((class, rest)) = method.split_once('/') else { return method.to_owned() };
    format!("{class}.{}", rest.rsplit('.').next().unwrap())
}

/// The Java methods of a thread in the summary of `stacks`, as jstack spells them.
fn methods(thread: &Value) -> Vec<MethodLine> {
    let frame = |frame: &Value| {
        let (_, method) = frame["name"].as_str()?.split_once('(')?.0.split_once(' ')?;
        method.contains('.').then(|| (plain(method), frame["line"].as_u64()))
    };
    thread["stack"].as_array().unwrap().iter().filter_map(frame).collect()
}

#[test]
#[ignore = "needs the JDKs that .ci/run installs"]
fn stacks_agrees_with_jstack_on_every_name_frame_and_line() {
    let sandbox = compiled();
    for jdk in jdks() {
        let java = loads::start(sandbox.command(jdk.join("java")).args([
            "-Xbatch",
            "-Dcrowd=300",
            "shop.Loads",
            "stuck",
        ]));
        let mut jstack = sandbox.command(jdk.join("jstack"));
        jstack.args(["-J-Dfile.encoding=UTF-8", "-J-Dstdout.encoding=UTF-8", &java.pid()]);
        // The threads may still be on their way to where they block.
        eventually(|| {
            let dump = Outcome::of(&mut jstack).expect_status(0).stdout;
            let summary = sandbox.summary(&["stacks", &java.pid()]);
            let (theirs, ours) = (jstack_threads(&dump), summary["threads"].as_array().unwrap());
            assert!(theirs.len() > 12, "{dump}");
            for (name, frames) in theirs {
                let ours = ours.iter().find(|thread| thread["name"] == name).map(methods);
                // jstack leaves out what lies beyond 1,024 frames.
                if !ours.as_ref().is_some_and(|ours| ours.iter().take(1024).eq(frames.iter().take(1024))) {
                    return Err(format!("{jdk:?}: {name} has {ours:?}, and in jstack {frames:?}"));
                }
            }
            let is_cut = |thread: &&Value| thread["stack"].to_string().contains("[cut]");
            ours.iter().find(is_cut).map_or(Ok(()), |thread| Err(thread.to_string()))
        });
    }
}

#[test]
#[ignore = "needs root, to make namespaces, and the JDKs that .ci/run installs"]
fn in_a_container_locks_have_their_holders_and_pools_their_tasks() {
    let sandbox = compiled();
    for jdk in jdks() {
        let mut container = sandbox.isolated(jdk.join("java"));
        let java = loads::start(container.args(["-XX:-UsePerfData", "shop.Loads", "stuck"]));
        let expected = [
            ("deadlock", ["(left-first)", "(right-first)", "Loads.leftFirst()"]),
            ("lock-wait", ["3 threads wait", "(auditor-of-the-general-ledger)", "Loads.book("]),
            ("lock-wait", ["2 threads wait", "(größter Lagerist 倉庫)", "Loads.sell()"]),
        ];
        // On a busy machine a brief measurement has too few looks at each thread.
        let mut spans = ["1s", "3s", "9s"].into_iter();
        let summary = eventually(|| {
            let summary = sandbox.summary(&["inspect", &java.pid(), "--for", spans.next().unwrap_or("27s")]);
            let is_found = |(kind, words): &(&str, [&str; 3])| {
                summary["findings"].as_array().unwrap().iter().any(|finding| {
                    finding["kind"] == *kind
                        && words.iter().all(|it| finding["text"].as_str().unwrap().contains(it))
                })
            };
            let sizes = ["post", "sell", "listen"]
                .map(|task| pool(&summary, &format!("void shop.Loads.{task}()")).len());
            if expected.iter().all(is_found) && sizes == [3, 2, 1] {
                Ok(summary)
            } else {
                Err(format!("{jdk:?}: {:#} {:#}", summary["findings"], summary["threads"]))
            }
        });
        assert!(!summary["findings"].to_string().contains("listen"), "`Object.wait` is no wait for a lock");
    }
}

#[test]
#[ignore = "needs the JDKs that .ci/run installs"]
fn an_unknown_version_keeps_the_names_of_compiled_methods_and_says_so() {
    let (sandbox, jdk) = (compiled(), jdks().pop().unwrap());
    let flags = ["-XX:TieredStopAtLevel=1", "-XX:-Inline", "shop.Loads", "split"];
    let java = loads::start(sandbox.command(jdk.join("java")).args(flags));
    let process = whycpu_linux::process::Process::open(java.0.id()).unwrap();
    let library = process.maps().unwrap().into_iter().find(|it| it.path.ends_with("libjvm.so")).unwrap();
    let symbols = Outcome::of(sandbox.command("nm").arg(&library.path)).stdout;
    let version = symbols.lines().find(|line| line.contains("VM_Version17_vm_major_version")).unwrap();
    let address = library.start + u64::from_str_radix(&version[..16], 16).unwrap();
    process.writable_memory().unwrap().write(address, &99u32.to_ne_bytes()).unwrap();
    let summary = sandbox.inspect_busy(&java);
    assert_contains(&summary["caveats"].to_string(), "whycpu reads only HotSpot 8");
    assert!(share(&summary, LEAF) > 0.0, "{:#}", summary["functions"]);
}
