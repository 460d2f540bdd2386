//! Kills whycpu, and separately its target, at random moments under every command: a thousand times in all.

use super::{expect_result_or_reason, finish, kill, random, start};
use crate::exact::Server;
use crate::support::{Running, Sandbox};
use std::fs::{self, File};
use std::os::unix::fs::OpenOptionsExt;
use std::thread::sleep;
use std::time::{Duration, Instant};
use whycpu_linux::process::Process;
use whycpu_profile::capture;

/// Each ends by itself soon, so that a kill may also come as it lets go or writes its result.
const MEASURING: [&str; 9] = [
    "exact --for 20ms",
    "exact --for 20ms --engine step",
    "trace --for 20ms",
    "trace --for 20ms --trigger fibonacci --slower-than 1ms",
    "inspect --for 20ms",
    "inspect --for 20ms --sampler ptrace",
    "watch --above 1 --during 100ms --before 100ms --for 20ms",
    "stat --for 20ms -e task-clock",
    "top --for 60ms --interval 50ms",
];
const WITHOUT_TARGET: [&str; 5] = [
    "pdump 0.01 context-switches",
    "serve --listen 0",
    "report old.whycpu -q -o run.whycpu -o run.json",
    "decode old.pt -q -o run.whycpu -o run.json",
    "diff old.whycpu old.whycpu -q -o run.json",
];
const OUTPUT: &str = "-q -o run.whycpu";
const KILLS_OF_EACH: usize = 24;
const LATEST_KILL: Duration = Duration::from_millis(80);

/// When to kill in each round of `line`, which is worth killing for about `span`.
fn moments(line: &str, span: Duration) -> impl Iterator<Item = Duration> {
    (0..KILLS_OF_EACH).map(move |round| {
        let moment = span * (random((line, round)) % 1000) as u32 / 1000;
        println!("{line}: a kill after {moment:?}");
        moment
    })
}

/// A sandbox with the server in it, and good files that every round writes over.
fn with_files() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.run(&["exact", "-q", "-o", "run.whycpu", "-o", "run.json", "--", "true"]).expect_status(0);
    Server::build(&sandbox);
    sandbox
}

/// Between two system calls, a new file that replaces another has a hidden name. It is whole by then.
fn expect_whole_files(sandbox: &Sandbox) {
    sandbox.capture("run.whycpu");
    sandbox.json("run.json");
    for entry in fs::read_dir(sandbox.path("")).unwrap().flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(b".") && can_be_nameless(sandbox) {
            let bytes = fs::read(entry.path()).unwrap();
            assert!(
                capture::decode(&bytes).is_ok()
                    || serde_json::from_slice::<serde_json::Value>(&bytes).is_ok()
            );
        }
    }
}

/// Before Linux 6.10, a container's overlay cannot make a file without a name.
fn can_be_nameless(sandbox: &Sandbox) -> bool {
    const O_TMPFILE: i32 = 0o20_200_000;
    File::options().write(true).custom_flags(O_TMPFILE).open(sandbox.path("")).is_ok()
}

fn launching() -> impl Iterator<Item = String> {
    let lines = MEASURING.into_iter().map(|command| format!("{command} {OUTPUT} -- ./server"));
    lines.chain(["ssp -s 0 ffffff ./server".to_owned()])
}

#[track_caller]
fn expect_killed_or_done((status, errors): (Option<i32>, String)) {
    assert!(matches!(status, None | Some(0)), "{status:?}: {errors}");
}

#[test]
#[ignore = "needs perf events"]
fn killing_whycpu_or_its_group_harms_neither_an_attached_target_nor_a_good_file() {
    let sandbox = with_files();
    let mut server = Server::run(&mut sandbox.command("./server"));
    for command in MEASURING {
        for (moment, sign) in moments(command, LATEST_KILL).zip(["", "-"].iter().cycle()) {
            let whycpu = start(&sandbox, &format!("{command} {OUTPUT} -p {}", server.pid));
            sleep(moment);
            kill("KILL", &format!("{sign}{}", whycpu.pid()));
            expect_killed_or_done(finish(whycpu));
            server.expect_unharmed();
            expect_whole_files(&sandbox);
        }
    }
}

#[test]
#[ignore = "needs perf events"]
fn killing_whycpu_leaves_a_launched_command_running_or_never_started() {
    let sandbox = with_files();
    for line in launching() {
        for (moment, awaits_start) in moments(&line, LATEST_KILL / 2).zip([false, true].iter().cycle()) {
            let mut whycpu = start(&sandbox, &line);
            let server = awaits_start.then(|| Server::behind(&mut whycpu).unwrap());
            sleep(moment);
            whycpu.0.kill().unwrap();
            server.or_else(|| Server::behind(&mut whycpu)).iter_mut().for_each(Server::expect_unharmed);
            assert_eq!(finish(whycpu).0, None);
            expect_whole_files(&sandbox);
        }
    }
}

#[test]
#[ignore = "needs root"]
fn killing_a_command_that_has_no_target_leaves_whole_files() {
    let sandbox = with_files();
    sandbox.run(&["exact", "-q", "-o", "old.whycpu", "--", "ls"]).expect_status(0);
    sandbox.run(&["trace", "-q", "-o", "old.pt", "--", "ls"]).expect_status(0);
    for line in WITHOUT_TARGET {
        let (began, mut trial) = (Instant::now(), start(&sandbox, line));
        while trial.0.try_wait().unwrap().is_none() && began.elapsed() < LATEST_KILL {
            sleep(Duration::from_micros(200));
        }
        drop(trial);
        for moment in moments(line, began.elapsed()) {
            let mut whycpu = start(&sandbox, line);
            sleep(moment);
            whycpu.0.kill().unwrap();
            expect_killed_or_done(finish(whycpu));
            expect_whole_files(&sandbox);
        }
    }
}

#[test]
#[ignore = "needs perf events"]
fn killing_an_attached_target_ends_whycpu_with_a_result_or_a_reason() {
    let sandbox = with_files();
    for command in MEASURING {
        for moment in moments(command, LATEST_KILL) {
            let server = Server::run(&mut sandbox.command("./server"));
            let whycpu = start(&sandbox, &format!("{command} {OUTPUT} -p {}", server.pid));
            sleep(moment);
            drop(server);
            expect_result_or_reason(&finish(whycpu), 0);
            expect_whole_files(&sandbox);
        }
    }
}

#[test]
#[ignore = "needs perf events"]
fn killing_a_launched_command_ends_whycpu_with_its_status_or_a_reason() {
    let sandbox = with_files();
    for line in launching() {
        for moment in moments(&line, LATEST_KILL / 2) {
            let mut whycpu = start(&sandbox, &line);
            let server = Server::behind(&mut whycpu).unwrap();
            sleep(moment);
            kill("KILL", &server.pid);
            expect_result_or_reason(&finish(whycpu), 137);
            expect_whole_files(&sandbox);
        }
    }
}

fn guardian_of(whycpu: &Running) -> Process {
    Process::open(Process::open(whycpu.0.id()).unwrap().children()[0]).unwrap()
}

#[test]
fn the_guardian_is_not_found_by_whycpus_name_and_ignores_stray_signals() {
    let sandbox = with_files();
    let mut whycpu = start(&sandbox, "exact -q -o run.whycpu -- ./server");
    let mut server = Server::behind(&mut whycpu).unwrap();
    let guardian = guardian_of(&whycpu);
    assert_eq!(guardian.read("cmdline").unwrap().trim_end_matches('\0'), "cpu-guardian");
    ["USR2", "ALRM", "XCPU", "TSTP"].into_iter().for_each(|signal| kill(signal, &guardian.pid().to_string()));
    server.check();
    drop(server);
    assert_eq!(finish(whycpu), (Some(0), String::new()));
}
