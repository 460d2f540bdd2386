//! What the tests of PHP and of Ruby both expect of their program `loads`.

use crate::java::inspect;
use crate::loads::{number, share};
use crate::support::{Running, Sandbox, checkout, eventually};
use serde_json::Value;
use std::fmt::Debug;
use std::path::{Path, PathBuf};

/// Debian's stripped `program`, and conda-forge's in these `versions`. `WHYCPU_RUBY="3.2 3.3"` picks others.
pub fn interpreters(program: &str, versions: &str) -> Vec<PathBuf> {
    let tools = std::env::var("WHYCPU_TOOLS").expect("WHYCPU_TOOLS names the folder that .ci/run fills");
    let versions = std::env::var(format!("WHYCPU_{}", program.to_uppercase())).unwrap_or(versions.to_owned());
    let others =
        versions.split(' ').map(|version| format!("{tools}/{program}/{version}/bin/{program}").into());
    [Path::new("/usr/bin").join(program)].into_iter().chain(others).collect()
}

/// A sandbox with a copy of the test program `name`.
pub fn sandbox_with(name: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    std::fs::copy(checkout("crates/whycpu/tests/programs").join(name), sandbox.path(name)).unwrap();
    sandbox
}

/// Inspects `target`, nearly all of whose stacks must be whole. Gives the summary, and a text for failures.
#[track_caller]
pub fn inspect_whole(sandbox: &Sandbox, target: &Running, label: impl Debug) -> (Value, String) {
    let summary = inspect(sandbox, target);
    let context = format!("{label:?}: {:#} {:#}", summary["caveats"], summary["functions"]);
    assert!(number(&summary["complete_stacks"]) + 1.0 >= 0.99 * number(&summary["samples"]), "{context}");
    (summary, context)
}

/// The first of two callers gives the `leaf` three times the work of the second.
#[track_caller]
pub fn expect_shares((summary, context): &(Value, String), names: [&str; 3]) {
    let [first, second, leaf] = names.map(|name| share(summary, name));
    // Five standard deviations of 400 samples are 11%.
    assert!((first / (first + second) - 0.75).abs() < 0.12, "{context}");
    assert!(leaf > 0.7 && first + second > 0.8 * leaf, "{context}");
}

/// Does [`expect_shares`], and expects the leaf's hot line to be blamed.
#[track_caller]
pub fn expect_split(sandbox: &Sandbox, inspected: &(Value, String), file: &str, names: [&str; 3]) {
    expect_shares(inspected, names);
    let ((summary, context), line) = (inspected, line_of(sandbox, file, "the hot line"));
    let culprit = &summary["culprit"];
    assert_eq!((&culprit["function"], &culprit["line"]), (&names[2].into(), &line.into()), "{context}");
    assert!(culprit["file"].as_str().unwrap().ends_with(file), "{culprit}");
}

/// `stacks` comes to show a thread whose frames in `file` have these `names`, innermost first, and the lines that the
/// interpreter's own backtrace has left in `lines.json`.
pub fn expect_backtrace(sandbox: &Sandbox, target: &Running, file: &str, names: [&str; 3]) {
    let lines: [u64; 3] = serde_json::from_value(sandbox.json("lines.json")).unwrap();
    let expected: Vec<_> = names.into_iter().zip(lines).collect();
    eventually(|| {
        let summary = sandbox.summary(&["stacks", &target.pid()]);
        let mut threads = summary["threads"].as_array().unwrap().iter();
        let agrees = threads.any(|thread| script_frames(thread, file) == expected);
        agrees.then_some(()).ok_or(format!("{expected:?} is not in {:#}", summary["threads"]))
    });
}

/// The number of the first line of `file` that holds `text`.
pub fn line_of(sandbox: &Sandbox, file: &str, text: &str) -> usize {
    1 + sandbox.text(file).lines().position(|line| line.contains(text)).unwrap()
}

/// The name and line of each frame in the script `file`, of a thread in the summary of `stacks`.
fn script_frames<'a>(thread: &'a Value, file: &str) -> Vec<(&'a str, u64)> {
    let frames = thread["stack"].as_array().unwrap().iter().filter(|frame| frame["module"] == file);
    frames.map(|frame| (frame["name"].as_str().unwrap(), frame["line"].as_u64().unwrap_or(0))).collect()
}
