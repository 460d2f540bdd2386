//! The output flags that the commands share.

use crate::support::{Sandbox, assert_contains};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use whycpu_profile::Profile;

fn with_capture() -> Sandbox {
    let sandbox = Sandbox::new();
    let mut profile = Profile::default();
    profile.run.target = "demo".into();
    sandbox.save("in.whycpu", &profile);
    sandbox
}

#[test]
fn a_format_applies_to_the_next_file_only() {
    let sandbox = with_capture();
    let arguments =
        ["report", "in.whycpu", "-o", "a.whycpu", "--format", "json", "-o", "b.txt", "-o", "c.txt"];
    let printed = sandbox.run(&arguments).expect_status(0).stdout;
    assert_contains(&printed, "demo");
    assert_eq!(sandbox.json("b.txt")["kind"], "exact");
    assert_eq!(sandbox.text("c.txt"), printed);
    assert_eq!(sandbox.capture("a.whycpu").run.target, "demo");
    assert_eq!(fs::metadata(sandbox.path("a.whycpu")).unwrap().permissions().mode() & 0o077, 0);
}

#[test]
fn stdout_holds_only_what_was_asked_for() {
    let sandbox = with_capture();
    for flags in
        [&["--format", "json", "-o", "-"][..], &["-o", "-", "--format", "json"], &["--format", "JSON"]]
    {
        assert_eq!(sandbox.run(&[&["report", "in.whycpu"], flags].concat()).json()["schema"], 1);
    }
    assert_eq!(sandbox.run(&["report", "in.whycpu", "--quiet", "-o", "a.json"]).expect_status(0).stdout, "");
}

#[test]
fn a_bad_request_is_refused_and_writes_nothing() {
    let sandbox = with_capture();
    for (flags, message) in [
        (&["-o", "a.xyz"][..], "picks no format"),
        (&["-o", "missing/a.json"], "cannot write missing/a.json"),
        (&["-o", "a.csv"], "holds counters"),
        (&["--format", "xml", "-o", "a"], "unknown format"),
        (&["--format", "json", "-o", "."], "is a folder"),
        (&["-o", "a.txt", "--format", "json"], "no -o of its own"),
        (&["--format", "text", "-o", "./good.json"], "twice"),
    ] {
        sandbox.run(&[&["report", "in.whycpu", "-o", "good.json"], flags].concat()).expect_error(2, message);
        assert_eq!(fs::read_dir(sandbox.path(".")).unwrap().count(), 1);
    }
}
