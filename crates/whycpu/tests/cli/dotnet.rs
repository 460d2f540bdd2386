//! The methods of .NET, with default settings, in the oldest and the newest runtime.

use crate::loads::{self, pool, share};
use crate::scripts::inspect_whole;
use crate::support::{Outcome, Running, Sandbox, WHYCPU, assert_contains, checkout, eventually, named};
use serde_json::Value;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

fn home(version: &str) -> PathBuf {
    let tools = std::env::var("WHYCPU_TOOLS").expect("WHYCPU_TOOLS names the folder that .ci/run fills");
    format!("{tools}/dotnet/{version}/lib/dotnet").into()
}

/// The folder of each runtime. `WHYCPU_DOTNET=9` picks others.
fn homes() -> Vec<PathBuf> {
    std::env::var("WHYCPU_DOTNET").unwrap_or_else(|_| "8 10".to_owned()).split(' ').map(home).collect()
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path())
}

fn framework(home: &Path) -> PathBuf {
    entries(&home.join("shared/Microsoft.NETCore.App")).next().unwrap()
}

/// A sandbox with `Loads.dll`, which every runtime can run.
fn compiled() -> Sandbox {
    let sandbox = Sandbox::new();
    Outcome::of(&mut sandbox.command(checkout("crates/whycpu/tests/programs/build-dotnet.sh")))
        .expect_status(0);
    sandbox
}

/// Runs a `mode` of the program. A runtime that is killed leaves its socket behind, so that lies in the sandbox.
fn start(sandbox: &Sandbox, mut dotnet: Command, mode: &str) -> Running {
    loads::start(dotnet.env("TMPDIR", sandbox.path("")).args(["Loads.dll", mode]))
}

#[test]
#[ignore = "needs the runtimes that .ci/run installs"]
fn two_callers_of_one_leaf_get_their_shares_also_in_a_container() {
    let sandbox = compiled();
    for home in homes() {
        let target = start(&sandbox, sandbox.isolated(home.join("dotnet")), "split");
        let (summary, context) = inspect_whole(&sandbox, &target, &home);
        let [parse, render, leaf] =
            ["Parse", "Render", "Leaf"].map(|name| share(&summary, &format!("Shop.Loads.{name}")));
        // Five standard deviations of 400 samples are 11%.
        assert!((parse / (parse + render) - 0.75).abs() < 0.12 && leaf > 0.7, "{context}");
        assert_eq!(summary["culprit"]["function"], "Shop.Loads.Leaf", "{context}");
        assert!(!summary["findings"].to_string().contains("DebugPipe"), "{:#}", summary["findings"]);
    }
}

#[test]
#[ignore = "needs the runtimes that .ci/run installs"]
fn stacks_are_whole_in_prologues_stubs_and_precompiled_code() {
    let sandbox = compiled();
    for home in homes() {
        for setting in ["DOTNET_Nothing", "DOTNET_EnableWriteXorExecute"] {
            let mut dotnet = sandbox.command(home.join("dotnet"));
            dotnet.env(setting, "0");
            let (summary, context) =
                inspect_whole(&sandbox, &start(&sandbox, dotnet, "mixed"), (&home, setting));
            // A frame that was skipped would leave samples under `Main` that are not under its callee.
            let [main, chores] = ["Shop.Loads.Main", "Shop.Loads.Chores"].map(|name| share(&summary, name));
            assert!(chores > 0.0 && main - chores < 0.02, "{context}");
            assert!(share(&summary, "[unnamed generated code]") < 0.01, "{context}");
        }
    }
}

/// The methods of a thread in the summary of `stacks`, innermost first.
fn methods(thread: &Value) -> Vec<&str> {
    let is_method = |frame: &&Value| {
        frame["module"].as_str().is_some_and(|module| module.ends_with(".dll") || module == "<dynamic>")
    };
    let frames = thread["stack"].as_array().unwrap().iter();
    frames.filter(is_method).map(|frame| frame["name"].as_str().unwrap()).collect()
}

#[test]
#[ignore = "needs root to become another user, and the runtimes that .ci/run installs"]
fn for_an_ordinary_user_stacks_agrees_with_the_runtimes_own_trace() {
    let sandbox = compiled();
    fs::copy(WHYCPU, sandbox.path("whycpu")).unwrap();
    for (index, home) in homes().iter().enumerate() {
        let copy = copy_of(&sandbox, home, &index.to_string());
        let target = start(&sandbox, sandbox.as_nobody(copy.join("dotnet")), "stuck");
        let trace = sandbox.text("trace.txt");
        let theirs: Vec<_> = trace.lines().collect();
        assert!(theirs.len() > 12, "{trace}");
        // The thread may still be on its way to its sleep.
        eventually(|| {
            let mut whycpu = sandbox.as_nobody(sandbox.path("whycpu"));
            Outcome::of(whycpu.args(["stacks", &target.pid(), "-o", "a.json"])).expect_status(0);
            let summary = sandbox.json("a.json");
            let ours = methods(named(&summary["threads"], "keeper"));
            let is_whole = !summary["threads"].to_string().contains("[cut]");
            let agrees = ours.ends_with(&theirs) && ours.contains(&"System.Threading.Thread.Sleep");
            (is_whole && agrees).then_some(()).ok_or(format!("{theirs:#?} {:#}", summary["threads"]))
        });
        let summary = sandbox.summary(&["inspect", &target.pid(), "--for", "200ms"]);
        assert_eq!(pool(&summary, "Shop.Loads.Keep").len(), 1, "{:#}", summary["threads"]);
    }
}

/// A copy of the runtime in `home`, without its compiler, which any user can reach.
fn copy_of(sandbox: &Sandbox, home: &Path, name: &str) -> PathBuf {
    fs::create_dir(sandbox.path(name)).unwrap();
    let parts = ["dotnet", "host", "shared"].map(|part| home.join(part));
    Outcome::of(sandbox.command("cp").arg("-rL").args(parts).arg(name)).expect_status(0);
    sandbox.path(name)
}

#[test]
#[ignore = "needs the runtimes that .ci/run installs"]
fn an_unknown_version_says_so() {
    let sandbox = compiled();
    let copy = copy_of(&sandbox, &home("8"), "other");
    let mut sed = sandbox.command("sed");
    sed.env("LC_ALL", "C").args(["-i", "s/@(#)Version 8/@(#)Version 7/"]);
    Outcome::of(sed.arg(framework(&copy).join("libcoreclr.so"))).expect_status(0);
    let summary = sandbox.inspect_busy(&start(&sandbox, sandbox.command(copy.join("dotnet")), "split"));
    assert_contains(&summary["caveats"].to_string(), "whycpu reads only .NET 8");
}
