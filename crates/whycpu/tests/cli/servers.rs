//! Real servers on loopback, each of which keeps its files in a sandbox.

use crate::support::{Outcome, Running, Sandbox, eventually};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};

/// Sends `signal` to the process `id`, or to a group if that is negative.
pub fn kill(signal: &str, id: &str) {
    Command::new("sh").args(["-c", r#"kill -s "$0" -- "$1""#, signal, id]).output().unwrap();
}

pub fn connect(port: u16) -> TcpStream {
    eventually(|| TcpStream::connect(("127.0.0.1", port)).map_err(|error| error.to_string()))
}

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// A server that is listening. When the test ends, it is asked to end its workers too.
pub struct Service {
    pub process: Running,
    pub port: u16,
}

impl Service {
    fn start(command: &mut Command, port: u16) -> Self {
        let service = Self { process: Running::start(command), port };
        connect(port);
        service
    }

    pub fn redis(sandbox: &Sandbox) -> Self {
        Self::redis_with(sandbox, &[])
    }

    pub fn redis_with(sandbox: &Sandbox, settings: &[&str]) -> Self {
        let port = free_port();
        let options = ["--bind", "127.0.0.1", "--save", "", "--port", &port.to_string()];
        Self::start(sandbox.command("redis-server").args(options).args(settings).stdout(Stdio::null()), port)
    }

    /// Serves the sandbox with two workers, and these `directives` for its server.
    pub fn nginx(sandbox: &Sandbox, directives: &str) -> Self {
        let port = free_port();
        let configuration = format!(
            "daemon off; user root; worker_processes 2; pid nginx.pid; events {{}}
             http {{ access_log off; server {{ listen 127.0.0.1:{port}; root .; {directives} }} }}"
        );
        std::fs::write(sandbox.path("nginx.conf"), configuration).unwrap();
        let mut nginx = sandbox.command("nginx");
        Self::start(nginx.arg("-p").arg(sandbox.path("")).args(["-c", "nginx.conf", "-e", "stderr"]), port)
    }

    /// An empty database, run by an ordinary user.
    pub fn postgresql(sandbox: &Sandbox) -> Self {
        let port = free_port();
        let tool = |line| postgresql_tool(sandbox, port, line);
        Outcome::of(&mut tool("initdb -D data -A trust --no-sync")).expect_status(0);
        let service = Self::start(tool("postgres -D data -F -k . -h 127.0.0.1").stderr(Stdio::null()), port);
        eventually(|| {
            tool("pg_isready -q").status().unwrap().success().then_some(()).ok_or("starting".to_owned())
        });
        service
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        kill("INT", &self.process.pid());
        let _ = self.process.0.wait();
    }
}

/// One of PostgreSQL's programs with its arguments, for the server at `port`.
pub fn postgresql_tool(sandbox: &Sandbox, port: u16, line: &str) -> Command {
    let programs =
        std::fs::read_dir("/usr/lib/postgresql").unwrap().next().unwrap().unwrap().path().join("bin");
    let mut words = line.split(' ');
    let mut command = sandbox.as_nobody(programs.join(words.next().unwrap()));
    command.args(words).envs([
        ("PGHOST", "127.0.0.1"),
        ("PGPORT", &port.to_string()),
        ("PGDATABASE", "postgres"),
    ]);
    command
}
