//! The captures that are kept without `-o`, or when `-o` fails.

use crate::support::{Outcome, Sandbox, WHYCPU, assert_contains};

const MEASURE: [&str; 7] = ["stat", "-e", "task-clock", "--", "sh", "-c", "exit 3 # secret"];

#[test]
fn report_opens_the_newest_capture() {
    let sandbox = Sandbox::new();
    sandbox.run(&["stat", "--", "true"]).expect_status(0);
    assert_contains(&sandbox.run(&MEASURE).expect_status(3).stderr, "Saved ");
    let summary = sandbox.run(&["report", "--format", "json"]).json();
    assert_eq!((&summary["ending"]["exited"], summary["arguments"].is_null()), (&3.into(), true));

    sandbox.run(&[&["stat", "--keep-args"], &MEASURE[1..]].concat()).expect_status(3);
    assert_contains(&sandbox.run(&["report", "--format", "json"]).stdout, "secret");
}

#[test]
fn a_home_that_is_missing_or_read_only_only_warns() {
    let sandbox = Sandbox::new();
    // Not even root can write in /proc.
    for home in [None, Some("/proc/self"), Some("/dev/null")] {
        let mut whycpu = sandbox.command(WHYCPU);
        whycpu
            .args(MEASURE)
            .env_remove("XDG_STATE_HOME")
            .env_remove("HOME")
            .envs(home.map(|home| ("HOME", home)));
        let printed = Outcome::of(&mut whycpu).expect_status(3).stderr;
        assert_contains(&printed, "task-clock");
        assert_contains(&printed, "warning: the capture was not kept");
    }
}

#[test]
fn a_measurement_whose_file_fails_goes_to_the_history() {
    let sandbox = Sandbox::new();
    let failed = sandbox.run(&["stat", "--format", "json", "-o", "/dev/full", "--", "true"]);
    assert_contains(&failed.stderr, "Saved ");
    failed.expect_error(125, "No space left");
    assert_eq!(sandbox.run(&["report", "--format", "json"]).json()["kind"], "stat");
}
