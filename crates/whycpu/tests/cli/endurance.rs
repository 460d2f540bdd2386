//! Kills whycpu, and separately its target, at random moments under every measuring command.

use crate::exact::Server;
use crate::support::{Running, Sandbox, WHYCPU};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::process::Stdio;
use std::time::{Duration, Instant};

/// Each ends by itself soon, so that a kill may also come as it lets go or writes its result.
const COMMANDS: [&str; 8] = [
    "exact --for 20ms",
    "exact --for 20ms --engine step",
    "trace --for 20ms",
    "trace --for 20ms --trigger fibonacci --slower-than 1ms",
    "inspect --for 20ms",
    "inspect --for 20ms --sampler ptrace",
    "watch --above 1 --during 100ms --before 100ms --for 20ms",
    "stat --for 20ms -e task-clock",
];
const KILLS_OF_EACH: usize = 500;
const LATEST_KILL_MICROSECONDS: u64 = 80_000;
const CAPTURE: &str = "run.whycpu";

/// The command of each round, and how long after its start the kill comes.
fn rounds(seed: u8) -> impl Iterator<Item = (&'static str, Duration)> {
    let round = move |(number, command)| {
        let random = BuildHasherDefault::<DefaultHasher>::new().hash_one((seed, number));
        let delay = Duration::from_micros(random % LATEST_KILL_MICROSECONDS);
        println!("{command}: a kill after {delay:?}");
        (command, delay)
    };
    COMMANDS.into_iter().cycle().take(KILLS_OF_EACH).enumerate().map(round)
}

/// A sandbox with a good capture in it, which every round writes over.
fn with_capture() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.run(&["exact", "-q", "-o", CAPTURE, "--", "true"]).expect_status(0);
    sandbox
}

fn measure(sandbox: &Sandbox, command: &str, server: &Server) -> Running {
    let mut whycpu = sandbox.command(WHYCPU);
    whycpu.args(command.split(' ')).args(["-q", "-o", CAPTURE, "-p", &server.pid()]);
    Running::start(whycpu.stderr(Stdio::piped()))
}

/// Waits for whycpu and its guardian, which holds the same pipe, and gives the status and what they said.
fn finish(mut whycpu: Running) -> (Option<i32>, String) {
    let errors = whycpu.0.stderr.take().unwrap();
    let reader = std::thread::spawn(|| std::io::read_to_string(errors).unwrap());
    let deadline = Instant::now() + Duration::from_secs(60);
    while !reader.is_finished() {
        assert!(Instant::now() < deadline, "whycpu does not end");
        std::thread::sleep(Duration::from_millis(1));
    }
    (whycpu.0.wait().unwrap().code(), reader.join().unwrap())
}

#[test]
#[ignore = "needs perf events, and a minute"]
fn killing_whycpu_harms_neither_the_target_nor_a_good_file() {
    let sandbox = with_capture();
    let mut server = Server::start(&sandbox);
    for (command, delay) in rounds(1) {
        let mut whycpu = measure(&sandbox, command, &server);
        std::thread::sleep(delay);
        whycpu.0.kill().unwrap();
        let (status, errors) = finish(whycpu);
        assert!(matches!(status, None | Some(0)) && !errors.contains("panicked"), "{status:?}: {errors}");
        server.await_left_alone();
        server.check();
        sandbox.capture(CAPTURE);
    }
}

#[test]
#[ignore = "needs perf events, and a minute"]
fn killing_the_target_ends_whycpu_with_a_result_or_a_reason() {
    let sandbox = with_capture();
    let program = Server::build(&sandbox);
    for (command, delay) in rounds(2) {
        let server = Server::run(&sandbox, &program);
        let whycpu = measure(&sandbox, command, &server);
        std::thread::sleep(delay);
        drop(server);
        let (status, errors) = finish(whycpu);
        let has_reason = status == Some(2) && errors.contains("whycpu: ");
        assert!((status == Some(0) || has_reason) && !errors.contains("panicked"), "{status:?}: {errors}");
        assert!(!errors.contains("ended by signal"), "{errors}");
        sandbox.capture(CAPTURE);
    }
}
