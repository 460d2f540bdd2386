//! A target that tells whether it was harmed.

use super::build;
use crate::support::{Running, Sandbox, eventually};
use std::fs;
use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{ChildStdin, ChildStdout, Command, Stdio};

/// `server.c`, which ends at the first wrong result or `EINTR`, or when this is dropped.
pub struct Server {
    pub pid: String,
    questions: ChildStdin,
    answers: Lines<BufReader<ChildStdout>>,
    /// Unless whycpu has launched it.
    _running: Option<Running>,
}

impl Server {
    pub fn start(sandbox: &Sandbox) -> Self {
        Self::run(&mut sandbox.command(Self::build(sandbox)))
    }

    pub fn build(sandbox: &Sandbox) -> String {
        build(sandbox, "server.c", &["-static"])
    }

    pub fn run(command: &mut Command) -> Self {
        let mut running = Running::start(command.stdin(Stdio::piped()).stdout(Stdio::piped()));
        let started = Self::behind(&mut running).unwrap();
        let mut server = Self { _running: Some(running), ..started };
        server.check();
        server
    }

    /// The one that has the piped streams of `running`. `None` if it has never started.
    pub fn behind(running: &mut Running) -> Option<Self> {
        let questions = running.0.stdin.take()?;
        let mut answers = BufReader::new(running.0.stdout.take()?).lines();
        Some(Self { pid: answers.next()?.unwrap(), questions, answers, _running: None })
    }

    /// Waits until each kind of its threads has got on.
    #[track_caller]
    pub fn check(&mut self) {
        self.questions.write_all(b"\n").unwrap();
        assert_eq!(self.answers.next().unwrap().unwrap(), "ok");
    }

    pub fn read(&self, entry: &str) -> String {
        fs::read_to_string(format!("/proc/{}/{entry}", self.pid)).unwrap_or_default()
    }

    /// Whether nothing of whycpu is in it or holds it.
    pub fn is_left_alone(&self) -> bool {
        let fds = fs::read_dir(format!("/proc/{}/fd", self.pid)).unwrap().flatten();
        let has_memfd = fds
            .filter_map(|fd| fd.path().read_link().ok())
            .any(|target| target.to_string_lossy().contains("memfd"));
        self.read("status").contains("TracerPid:\t0\n") && !self.read("maps").contains("memfd") && !has_memfd
    }

    /// Waits until it is left alone, and checks that it works.
    #[track_caller]
    pub fn expect_unharmed(&mut self) {
        eventually(|| {
            self.is_left_alone().then_some(()).ok_or_else(|| self.read("status") + &self.read("maps"))
        });
        self.check();
    }
}
