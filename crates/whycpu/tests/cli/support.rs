//! What the tests share: a private place to run whycpu in, and programs to measure.

use serde_json::Value;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use tempfile::TempDir;
use whycpu_profile::{Profile, capture};

pub const WHYCPU: &str = env!("CARGO_BIN_EXE_whycpu");

/// A path in the checkout.
pub fn checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// A temporary working folder, with a history and a cache of its own.
pub struct Sandbox(TempDir);

impl Sandbox {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Any program, set up to run in here.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.0.path()).stdin(Stdio::null()).env_remove("COLUMNS");
        command.env("XDG_STATE_HOME", self.path("state")).env("XDG_CACHE_HOME", self.path("cache"));
        command
    }

    /// The same as the first process of a new PID namespace, where it sees no other test's processes.
    pub fn isolated(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.command("unshare");
        command.args(["--pid", "--mount-proc", "--kill-child"]).arg(program);
        command
    }

    /// The same as an ordinary user, who may then write in here.
    pub fn as_nobody(&self, program: impl AsRef<OsStr>) -> Command {
        const NOBODY: u32 = 65534;
        fs::set_permissions(self.0.path(), PermissionsExt::from_mode(0o777)).unwrap();
        let mut command = self.command(program);
        command.uid(NOBODY).gid(NOBODY);
        command
    }

    /// Runs whycpu to its end.
    pub fn run(&self, arguments: &[&str]) -> Outcome {
        Outcome::of(self.command(WHYCPU).args(arguments))
    }

    /// Runs whycpu, which must succeed, with `-o summary.json` after the command's name.
    pub fn summary(&self, arguments: &[&str]) -> Value {
        self.run(&[&[arguments[0], "-o", "summary.json"], &arguments[1..]].concat()).expect_status(0);
        self.json("summary.json")
    }

    /// Compiles `tests/programs/SOURCE` (C, C++ or assembly) with `-O1 -g -pthread` and then `flags`, and
    /// gives the path of the result, which is named after the source.
    pub fn compile(&self, source: &str, flags: &[&str]) -> String {
        self.compile_with(
            if source.ends_with(".cpp") || source.ends_with(".cc") { "c++" } else { "cc" },
            source,
            flags,
        )
    }

    /// The same with another compiler.
    pub fn compile_with(&self, compiler: &str, source: &str, flags: &[&str]) -> String {
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs").join(source);
        let program = self.0.path().join(source.file_stem().unwrap());
        let mut compiler = self.command(compiler);
        compiler.args(["-O1", "-g", "-pthread", "-o"]).arg(&program).arg(source).args(flags);
        Outcome::of(&mut compiler).expect_status(0);
        program.to_str().unwrap().to_owned()
    }

    /// Runs a script of `tests/readers`, which must succeed, and gives what it printed.
    pub fn reader(&self, script: &str, arguments: &[&str]) -> String {
        let tools = std::env::var("WHYCPU_TOOLS").expect("`.ci/run` sets WHYCPU_TOOLS");
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/readers").join(script);
        let mut node = self.command(format!("{tools}/node/bin/node"));
        Outcome::of(node.arg(script).args(arguments)).expect_status(0).stdout
    }

    pub fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.text(name)).unwrap()
    }

    pub fn capture(&self, name: &str) -> Profile {
        capture::decode(&fs::read(self.path(name)).unwrap()).unwrap()
    }

    pub fn save(&self, name: &str, profile: &Profile) {
        fs::write(self.path(name), capture::encode(profile).unwrap()).unwrap();
    }
}

/// How a program ended, and what it printed.
#[derive(Debug)]
pub struct Outcome {
    /// `None` after a signal.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { status: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    #[track_caller]
    pub fn expect_status(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    /// Checks for `status`, and for `message` on stderr.
    #[track_caller]
    pub fn expect_error(self, status: i32, message: &str) {
        assert_contains(&self.expect_status(status).stderr, message);
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in:\n{}", self.stdout))
    }
}

/// A process that is killed when the test ends, however it ends.
pub struct Running(pub Child);

impl Running {
    pub fn start(command: &mut Command) -> Self {
        Self(command.spawn().unwrap())
    }

    pub fn pid(&self) -> String {
        self.0.id().to_string()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Asks until there is an answer. The limit only turns a hang into a failure.
#[track_caller]
pub fn eventually<T>(mut ask: impl FnMut() -> Result<T, String>) -> T {
    let limit = Instant::now() + Duration::from_secs(300);
    loop {
        match ask() {
            Ok(answer) => return answer,
            Err(state) => assert!(Instant::now() < limit, "it stayed at: {state}"),
        }
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// The row of a JSON array whose `name` is `name`.
#[track_caller]
pub fn named<'a>(rows: &'a Value, name: &str) -> &'a Value {
    let found = rows.as_array().unwrap().iter().find(|row| row["name"] == name);
    found.unwrap_or_else(|| panic!("no row is named {name} in {rows:#}"))
}

#[track_caller]
pub fn assert_contains(text: &str, wanted: &str) {
    assert!(text.contains(wanted), "{wanted:?} is missing from:\n{text}");
}
