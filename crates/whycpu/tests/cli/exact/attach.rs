//! Attaching to a live process, and ending a measurement early.

use super::*;
use crate::support::{Running, WHYCPU};
use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdout, Stdio};
use std::time::{Duration, Instant};

/// `server.c`, which ends at the first wrong result or `EINTR`.
pub struct Server {
    running: Running,
    answers: BufReader<ChildStdout>,
}

impl Server {
    pub fn start(sandbox: &Sandbox) -> Self {
        Self::run(sandbox, &Self::build(sandbox))
    }

    pub fn build(sandbox: &Sandbox) -> String {
        build(sandbox, "server.c", &[])
    }

    pub fn run(sandbox: &Sandbox, program: &str) -> Self {
        let mut command = sandbox.command(program);
        let mut running = Running::start(command.stdin(Stdio::piped()).stdout(Stdio::piped()));
        let mut server = Self { answers: BufReader::new(running.0.stdout.take().unwrap()), running };
        server.check();
        server
    }

    pub fn pid(&self) -> String {
        self.running.pid()
    }

    /// Waits until each kind of its threads has got on.
    #[track_caller]
    pub fn check(&mut self) {
        self.running.0.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
        let mut answer = String::new();
        self.answers.read_line(&mut answer).unwrap();
        assert_eq!(answer, "ok\n");
    }

    fn read(&self, entry: &str) -> String {
        std::fs::read_to_string(format!("/proc/{}/{entry}", self.pid())).unwrap()
    }

    /// Whether nothing of whycpu is in it or holds it.
    pub fn is_left_alone(&self) -> bool {
        let fds = std::fs::read_dir(format!("/proc/{}/fd", self.pid())).unwrap().flatten();
        let has_memfd = fds
            .filter_map(|fd| fd.path().read_link().ok())
            .any(|target| target.to_string_lossy().contains("memfd"));
        self.read("status").contains("TracerPid:\t0\n") && !self.read("maps").contains("memfd") && !has_memfd
    }

    #[track_caller]
    pub fn await_left_alone(&self) {
        let deadline = Instant::now() + Duration::from_secs(60);
        while !self.is_left_alone() {
            assert!(Instant::now() < deadline, "{}{}", self.read("status"), self.read("maps"));
            std::thread::sleep(Duration::from_millis(2));
        }
    }
}

#[test]
fn a_live_process_is_counted_under_its_true_callers() {
    let sandbox = Sandbox::new();
    let mut server = Server::start(&sandbox);
    for engine in ["translate", "step"] {
        sandbox
            .run(&["exact", &server.pid(), "--for", "1s", "--engine", engine, "-o", "run.whycpu"])
            .expect_status(0);
        let profile = sandbox.capture("run.whycpu");
        addresses(&profile);
        let paths = paths(&profile);
        assert!(paths.keys().any(|path| path.contains(";compute;fibonacci")), "{paths:#?}");
        assert!(!profile.exact.unwrap().complete && server.is_left_alone());
        server.check();
    }
}

#[test]
fn a_hundred_attaches_do_no_harm() {
    let sandbox = Sandbox::new();
    let mut server = Server::start(&sandbox);
    for round in 0..100 {
        sandbox
            .run(&["exact", &server.pid(), "--for", &format!("{}ms", 1 + round % 20), "-q", "-o", "run.json"])
            .expect_status(0);
        assert!(server.is_left_alone());
    }
    server.check();
}

#[test]
fn killing_whycpu_at_any_moment_does_no_harm() {
    let sandbox = Sandbox::new();
    let mut server = Server::start(&sandbox);
    for round in 0..40 {
        let mut command = sandbox.command(WHYCPU);
        let mut whycpu = Running::start(
            command
                .args(["exact", &server.pid(), "--for", "1h"])
                .stderr(Stdio::null())
                .stdout(Stdio::piped()),
        );
        std::thread::sleep(Duration::from_micros(700 * round));
        whycpu.0.kill().unwrap();
        // The pipe closes when the guardian has gone too.
        std::io::copy(whycpu.0.stdout.as_mut().unwrap(), &mut std::io::sink()).unwrap();
        server.await_left_alone();
        server.check();
    }
}

#[test]
fn a_command_goes_on_natively_after_the_time_is_up() {
    let sandbox = Sandbox::new();
    let script = "until [ -e run.json ]; do sleep 0.01; done; grep -c memfd /proc/$$/maps; exit 7";
    let outcome = sandbox
        .run(&["exact", "--for", "100ms", "-o", "run.json", "--", "sh", "-c", script])
        .expect_status(7);
    assert_eq!((&*outcome.stdout, &sandbox.json("run.json")["complete"]), ("0\n", &false.into()));
}

#[test]
fn an_interrupt_writes_the_result_and_waits_for_the_command() {
    let sandbox = Sandbox::new();
    let script = "kill -INT $PPID; until [ -e run.json ]; do sleep 0.01; done; exit 7";
    sandbox.run(&["exact", "-o", "run.whycpu", "-o", "run.json", "--", "sh", "-c", script]).expect_status(7);
    assert_eq!(sandbox.capture("run.whycpu").run.ending, whycpu_profile::Ending::Interrupted);
}

#[test]
fn a_child_that_outlives_the_command_is_let_go() {
    let sandbox = Sandbox::new();
    let script = "(until [ -e run.json ]; do sleep 0.01; done; grep -c memfd /proc/self/maps) &";
    assert_eq!(
        sandbox.run(&["exact", "-o", "run.json", "--", "sh", "-c", script]).expect_status(0).stdout,
        "0\n"
    );
}
