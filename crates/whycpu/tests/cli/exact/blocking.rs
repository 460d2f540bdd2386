//! Every kind of blocking system call, against every way in which whycpu interrupts one. `blocking.c` has the table.

use super::build;
use crate::support::{Running, Sandbox, WHYCPU};
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::Duration;

const MEASURING: [&[&str]; 3] = [&["exact"], &["exact", "--engine", "step"], &["trace"]];

/// Starts the table with `arguments`, and waits until each of its processes has begun.
fn start(sandbox: &Sandbox, program: &str, arguments: &[&str]) -> Running {
    let mut table = Running::start(sandbox.command(program).args(arguments).stdout(Stdio::piped()));
    assert_eq!(BufReader::new(table.0.stdout.take().unwrap()).lines().next().unwrap().unwrap(), "started");
    table
}

/// Attaches again and again until the table has ended, which it never does if each attach starts a timeout anew.
fn attach_until_it_ends(sandbox: &Sandbox, mut table: Running, command: &[&str], duration: &str) {
    let mut attaches = 0;
    while table.0.try_wait().unwrap().is_none() {
        let outcome =
            sandbox.run(&[command, &["-q", "-o", "run.json", "--for", duration, &table.pid()]].concat());
        attaches += u32::from(outcome.status == Some(0));
    }
    assert!(table.0.wait().unwrap().success() && attaches > 0, "{command:?}, {attaches} attaches");
}

#[test]
fn signals_that_are_ignored_change_no_call() {
    let sandbox = Sandbox::new();
    let program = build(&sandbox, "blocking.c", &["-static"]);
    for (command, mode) in
        MEASURING.map(|command| (command, "ignored")).into_iter().chain([(MEASURING[0], "stolen")])
    {
        // The stepper would take minutes to compare the data.
        let only = if command.contains(&"step") { "timed" } else { "" };
        let mut whycpu = sandbox.command(WHYCPU);
        whycpu
            .args(command)
            .args(["-q", "-o", "run.json", "--", &program, "700", "0", mode])
            .env("ONLY", only);
        crate::support::Outcome::of(&mut whycpu).expect_status(0);
        assert_eq!(sandbox.json("run.json")["ending"]["exited"], 0);
    }
}

#[test]
#[ignore = "needs the right to attach"]
fn attaching_and_letting_go_change_no_call() {
    let sandbox = Sandbox::new();
    let program = build(&sandbox, "blocking.c", &["-static"]);
    for command in MEASURING {
        let table = start(&sandbox, &program, &["3000", "0"]);
        // Longer than a call may be late, so that the time before the first attach has to count.
        std::thread::sleep(Duration::from_millis(1500));
        attach_until_it_ends(&sandbox, table, command, "100ms");
    }
}

#[test]
fn a_sandbox_that_forbids_the_kernels_way_to_repeat_changes_no_call() {
    const RESTART_SYSCALL: &str = "219";
    let sandbox = Sandbox::new();
    let [confined, program] =
        ["confined.c", "blocking.c"].map(|source| build(&sandbox, source, &["-static"]));
    let command = [&confined, RESTART_SYSCALL, &program, "700", "0", "ignored"];
    sandbox.run(&[&["exact", "-q", "-o", "run.json", "--"][..], &command].concat()).expect_status(0);
    assert_eq!(sandbox.json("run.json")["complete"], true);
}

#[test]
fn letting_a_command_go_changes_no_call() {
    let sandbox = Sandbox::new();
    let program = build(&sandbox, "blocking.c", &["-static"]);
    sandbox
        .run(&["exact", "-q", "-o", "run.json", "--for", "1500ms", "--", &program, "2500", "0"])
        .expect_status(0);
    assert_eq!(sandbox.json("run.json")["complete"], false);
}

#[test]
#[ignore = "needs the right to attach"]
fn the_ptrace_sampler_changes_no_call() {
    let sandbox = Sandbox::new();
    let table = start(&sandbox, &build(&sandbox, "blocking.c", &["-static"]), &["1", "4000"]);
    attach_until_it_ends(&sandbox, table, &["inspect", "--sampler", "ptrace", "--rate", "5000"], "2s");
}

#[test]
#[ignore = "needs the guest"]
fn no_call_is_changed_on_aarch64() {
    let sandbox = Sandbox::new();
    sandbox.compile_for_guest("exact/blocking.c", &[]);
    let script = "
        ip link set lo up
        ONLY=epoll_pwait_ whycpu exact --engine step -q -o run.json -- blocking 500 0 ignored
        SKIP=long_reads blocking 6000 0 &
        sleep 2
        for attach in 1 2; do whycpu exact --engine step -q -o run.json --for 100ms $!; done
        wait $!";
    sandbox.in_guest(script).expect_status(0);
    assert!(sandbox.json("run.json")["threads"].as_array().unwrap().len() > 30);
}
