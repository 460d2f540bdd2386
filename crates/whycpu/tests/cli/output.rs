//! The output flags that the commands share.

use crate::profiles;
use crate::support::{Outcome, Running, Sandbox, WHYCPU, assert_contains};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::time::Instant;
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

fn shell(sandbox: &Sandbox, script: &str) -> Outcome {
    Outcome::of(sandbox.command("bash").args(["-o", "pipefail", "-c", script]).env("WHYCPU", WHYCPU))
}

fn with_large_capture() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.save("in.whycpu", &profiles::traced(200_000));
    sandbox
}

#[test]
fn a_write_that_fails_leaves_the_old_file_and_nothing_else() {
    let sandbox = with_large_capture();
    fs::write(sandbox.path("a.pftrace"), "good").unwrap();
    shell(&sandbox, "ulimit -f 64; $WHYCPU report in.whycpu -o a.pftrace -o a.json")
        .expect_error(2, "cannot write");
    assert_eq!(
        (sandbox.text("a.pftrace").as_str(), &sandbox.json("a.json")["kind"]),
        ("good", &"trace".into())
    );
    assert_eq!(fs::read_dir(sandbox.path(".")).unwrap().count(), 3);
}

#[test]
fn a_full_disk_is_an_error_in_every_format() {
    let sandbox = with_large_capture();
    for format in ["capture", "text", "json", "html", "folded", "pprof", "perfetto", "firefox", "callgrind"] {
        shell(&sandbox, &format!("$WHYCPU report in.whycpu --format {format} > /dev/full"))
            .expect_error(2, "No space left");
    }
}

#[test]
fn a_closed_pipe_ends_the_output_quietly_and_spares_the_files() {
    let sandbox = with_large_capture();
    let outcome = shell(&sandbox, "$WHYCPU report in.whycpu --format perfetto -o - -o a.json | head -c 1");
    assert_eq!(outcome.expect_status(0).stderr, "");
    assert_eq!(sandbox.json("a.json")["kind"], "trace");

    // A gate that fails must say so, whoever still listens.
    sandbox.save("old.whycpu", &profiles::counted(&[("main", 1, 0)]));
    sandbox.save("new.whycpu", &profiles::counted(&[("main", 2, 0)]));
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let gate = ["diff", "old.whycpu", "new.whycpu", "--fail-above", "1"];
    assert_eq!(Outcome::of(sandbox.command(WHYCPU).args(gate).stdout(writer)).expect_status(1).stderr, "");
}

#[test]
fn a_kill_at_any_moment_leaves_a_whole_file() {
    let sandbox = with_large_capture();
    let arguments = ["report", "in.whycpu", "-q", "-o", "a.pftrace"];
    let started = Instant::now();
    sandbox.run(&arguments).expect_status(0);
    let (whole, took) = (fs::read(sandbox.path("a.pftrace")).unwrap(), started.elapsed());
    for moment in 0..40 {
        let running = Running::start(sandbox.command(WHYCPU).args(arguments));
        std::thread::sleep(took * moment / 36);
        drop(running);
        assert!(fs::read(sandbox.path("a.pftrace")).unwrap() == whole, "moment {moment}");
    }
}

#[test]
fn few_descriptors_and_no_home_are_enough() {
    let sandbox = with_large_capture();
    shell(&sandbox, "ulimit -n 6; env -i $WHYCPU report in.whycpu in.whycpu -o a.html -o a.json")
        .expect_status(0);
    assert_contains(&sandbox.text("a.html"), "the sum of 2 captures");
    shell(&sandbox, "env -i $WHYCPU report").expect_error(2, "neither XDG_STATE_HOME nor HOME is set");
    sandbox.run(&["report"]).expect_error(2, "holds no capture yet");
}
