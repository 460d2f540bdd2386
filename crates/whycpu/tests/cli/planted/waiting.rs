//! Programs and servers that wait for a lock, for each other, or for something that does not come.

use super::{Inspected, source};
use crate::servers::{Service, connect, postgresql_tool};
use crate::support::{Outcome, Running, Sandbox, WHYCPU, assert_contains, eventually};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::process::{Command, Stdio};

/// Starts a program, and gives the line that it prints once it is set up.
fn start(command: &mut Command) -> (Running, String) {
    let mut running = Running::start(command.stdout(Stdio::piped()));
    let line = BufReader::new(running.0.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
    (running, line)
}

/// Inspects `target` for ever longer until its problem has set in, and checks the finding that then leads.
#[track_caller]
fn expect_found(sandbox: &Sandbox, whycpu: impl Fn() -> Command, target: &str, kind: &str, words: &[&str]) {
    let inspected =
        ["1s", "2s", "4s", "8s"].into_iter().map(|span| Inspected::by(sandbox, whycpu(), target, span));
    let is_found = |it: &Inspected| {
        let lead = it.first_two_sentences();
        it.findings().next().is_some_and(|finding| finding["kind"] == kind)
            && words.iter().all(|word| lead.contains(word))
    };
    let mut reports = String::new();
    let is_named = inspected.inspect(|it| reports += &it.report).any(|it| is_found(&it));
    assert!(is_named, "no {kind} with {words:?} leads:\n{reports}");
}

/// The argument that plants a problem, the kind of its finding, and what that says. `{}` stands for the printed line.
type Problem<'a> = (&'a str, &'a str, &'a [&'a str]);

/// Checks that each problem is found, and that the healthy program gets no finding.
fn expect_all_found(sandbox: &Sandbox, command: impl Fn() -> Command, problems: &[Problem]) {
    for (argument, kind, words) in problems {
        let (running, line) = start(command().arg(argument));
        let words: Vec<String> = words.iter().map(|word| word.replace("{}", &line)).collect();
        let words: Vec<&str> = words.iter().map(String::as_str).collect();
        expect_found(sandbox, || sandbox.command(WHYCPU), &running.pid(), kind, &words);
    }
    Inspected::of(sandbox, &start(&mut command()).0.pid(), "1s").expect_no_finding();
}

#[test]
#[ignore = "needs the right to attach"]
fn locks_in_c() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("planted/ledger.c", &[]);
    let problems: [Problem; 3] = [
        (
            "mutex",
            "lock-wait",
            &["threads wait for one lock in audit_log (ledger.c:", "held by thread", "under ship_entries"],
        ),
        (
            "rwlock",
            "lock-wait",
            &["7 threads wait for one lock in look_up_rate", "held by thread", "under reload_rates"],
        ),
        ("flock", "lock-wait", &["journal.lock in lock_journal", "held by process {} (archiver)"]),
    ];
    expect_all_found(&sandbox, || sandbox.command(&program), &problems);
}

#[test]
#[ignore = "needs the right to attach"]
fn blocked_calls_in_c() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("planted/ledger.c", &[]);
    let problems: [Problem; 4] = [
        ("socket", "blocked", &["read under fetch_quote", "an answer from 127.0.0.1:{}"]),
        ("unix", "blocked", &["read under fetch_quote", "an answer from cache.sock"]),
        ("pipe", "blocked", &["write under write_log", "process {} (archiver) does not read"]),
        ("child", "blocked", &["under await_helper", "child {} (archiver), which is asleep"]),
    ];
    expect_all_found(&sandbox, || sandbox.command(&program), &problems);
}

#[test]
#[ignore = "needs the right to attach"]
fn stuck_requests_are_told_from_answered_ones_and_long_polls() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("planted/quotes.c", &[]);
    let problems: [Problem; 3] = [
        (
            "pooled",
            "blocked",
            &["3 threads are blocked in read under read_reply", "an answer from 127.0.0.1:{}"],
        ),
        ("poll", "blocked", &["poll under download", "an answer from 127.0.0.1:{}"]),
        ("select", "blocked", &["select under log_in", "an answer from 127.0.0.1:{}"]),
    ];
    expect_all_found(&sandbox, || sandbox.command(&program), &problems);
}

#[test]
#[ignore = "needs the right to attach"]
fn locks_that_processes_share_or_readers_hold() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("planted/quotes.c", &[]);
    let problems: [Problem; 3] = [
        ("shared", "lock-wait", &["3 threads wait for one lock in post_trade", "which is asleep in sleep"]),
        ("reader", "lock-wait", &["a lock in update_index", "perhaps held by thread", "under scan_index"]),
        ("mixed", "deadlock", &["Probably a deadlock", "in scan_index", "in update_index"]),
    ];
    expect_all_found(&sandbox, || sandbox.command(&program), &problems);
}

#[test]
#[ignore = "needs root"]
fn blocked_calls_are_found_where_registers_are_hidden() {
    // Yama refuses these files, and not the others of /proc.
    const AS_UNDER_YAMA: &str = r#"touch closed; chmod 0 closed
        for process in $0 $(cat /proc/$0/task/$0/children); do
            for thread in /proc/$process/task/*; do mount --bind closed $thread/syscall || true; done
        done
        exec setpriv --reuid 65534 --regid 65534 --clear-groups ./whycpu "$@""#;
    let sandbox = Sandbox::new();
    let program = sandbox.compile("planted/ledger.c", &[]);
    std::fs::copy(WHYCPU, sandbox.path("whycpu")).unwrap();
    let problems: [Problem; 3] = [
        ("flock", "lock-wait", &["journal.lock, held by process"]),
        ("pipe", "blocked", &["pipe_write, writing to a full pipe"]),
        ("child", "blocked", &["in do_wait, waiting for child", "(archiver), which is asleep"]),
    ];
    for (argument, kind, words) in problems {
        let (running, _) = start(sandbox.as_nobody(&program).arg(argument));
        let whycpu = || {
            let mut command = sandbox.command("unshare");
            command.args(["--mount", "sh", "-ec", AS_UNDER_YAMA, &running.pid()]);
            command
        };
        expect_found(&sandbox, whycpu, &running.pid(), kind, words);
        assert_contains(&sandbox.text("a.txt"), "Threads that wait have no stacks");
    }
}

#[test]
#[ignore = "needs root"]
fn an_ordinary_user_finds_the_holder_of_a_lock() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("planted/ledger.c", &[]);
    std::fs::copy(WHYCPU, sandbox.path("whycpu")).unwrap();
    let (running, _) = start(sandbox.as_nobody(program).arg("rwlock"));
    let whycpu = || sandbox.as_nobody(sandbox.path("whycpu"));
    expect_found(&sandbox, whycpu, &running.pid(), "lock-wait", &["in look_up_rate", "under reload_rates"]);
}

#[test]
#[ignore = "needs root"]
fn a_cycle_is_found_in_another_pid_namespace() {
    let sandbox = Sandbox::new();
    let (running, _) = start(sandbox.isolated(sandbox.compile("planted/accounts.cpp", &[])).arg("deadlock"));
    expect_found(
        &sandbox,
        || sandbox.command(WHYCPU),
        &running.pid(),
        "deadlock",
        &["Deadlock: ", "withdraw", "deposit"],
    );
}

#[test]
#[ignore = "needs the right to attach"]
fn in_cpp() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("planted/accounts.cpp", &["-O2"]);
    let words = ["Deadlock: ", "withdraw(bool) (accounts.cpp:22)", "deposit(bool) (accounts.cpp:29)"];
    expect_all_found(&sandbox, || sandbox.command(&program), &[("deadlock", "deadlock", &words)]);
}

#[test]
#[ignore = "needs the right to attach"]
fn in_rust() {
    let sandbox = Sandbox::new();
    Outcome::of(sandbox.command("rustc").args(["-O", "-g", "--edition=2021", &source("sessions.rs")]))
        .expect_status(0);
    let problems: [Problem; 2] = [
        ("mutex", "lock-wait", &["one lock in sessions::renew", "probably held by thread", "sleep"]),
        ("deadlock", "deadlock", &["sessions::log_in", "sessions::log_out"]),
    ];
    expect_all_found(&sandbox, || sandbox.command(sandbox.path("sessions")), &problems);

    let (running, _) = start(&mut sandbox.command(sandbox.path("sessions")));
    eventually(|| {
        let threads = sandbox.summary(&["stacks", &running.pid(), "-q"])["threads"].to_string();
        let is_whole = |number| threads.contains(&format!("\"session-cleanup-worker-{number}\""));
        (0..4).all(is_whole).then_some(()).ok_or(threads)
    });
}

#[test]
#[ignore = "needs Go, and the right to attach"]
fn in_go() {
    let sandbox = Sandbox::new();
    Outcome::of(sandbox.command("go").args(["build", "-o", "stock", &source("stock.go")])).expect_status(0);
    let problems: [Problem; 3] = [
        ("channel", "blocked", &["8 goroutines are blocked in ", "under main.announce", "nothing is taken"]),
        (
            "mutex",
            "lock-wait",
            &["goroutines wait for one lock in main.reserve", "probably held by goroutine", "time.Sleep"],
        ),
        ("upstream", "blocked", &["under main.askSupplier", "an answer from {}"]),
    ];
    expect_all_found(&sandbox, || sandbox.command(sandbox.path("stock")), &problems);
}

#[test]
#[ignore = "needs Python, and the right to attach"]
fn in_python() {
    let sandbox = Sandbox::new();
    let python = || {
        let mut command = sandbox.command("/usr/bin/python3");
        command.arg(source("mailer.py"));
        command
    };
    let problems: [Problem; 4] = [
        ("child", "blocked", &["under convert (mailer.py:", "(sleep), which is asleep"]),
        ("lock", "lock-wait", &["one lock in enqueue (mailer.py:", "probably held by thread"]),
        ("deadlock", "deadlock", &["Deadlock: ", "in render", "in update_contact"]),
        ("socket", "blocked", &["under deliver (mailer.py:", "an answer from 127.0.0.1:{}"]),
    ];
    expect_all_found(&sandbox, python, &problems);
}

#[test]
#[ignore = "needs PostgreSQL, and root"]
fn in_postgresql() {
    let sandbox = Sandbox::new();
    let service = Service::postgresql(&sandbox);
    let psql = || postgresql_tool(&sandbox, service.port, "psql -qAt");
    let query = |text: &str| Outcome::of(psql().args(["-c", text])).expect_status(0).stdout;
    query("create table stock as select 1 as amount");
    let mut open = Running::start(psql().stdin(Stdio::piped()).stdout(Stdio::null()));
    writeln!(open.0.stdin.as_mut().unwrap(), "begin; update stock set amount = 2;").unwrap();
    let holder = eventually(|| {
        let pid = query(
            "select pid from pg_stat_activity where state = 'idle in transaction' and backend_xid is not null",
        );
        pid.trim().parse::<u32>().map_err(|error| error.to_string())
    });
    Inspected::of(&sandbox, &service.process.pid(), "1s").expect_no_finding();

    let _behind = Running::start(psql().args(["-c", "update stock set amount = 3"]).stderr(Stdio::null()));
    let words = [
        "waits for a lock of the database",
        &format!("process {holder}, which is idle in an open transaction"),
    ];
    expect_found(&sandbox, || sandbox.command(WHYCPU), &service.process.pid(), "lock-wait", &words);
}

#[test]
#[ignore = "needs nginx, and the right to attach"]
fn in_nginx() {
    let (sandbox, upstream) = (Sandbox::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = upstream.local_addr().unwrap();
    let service = Service::nginx(
        &sandbox,
        &format!("location / {{ proxy_pass http://{address}; proxy_read_timeout 1h; }}"),
    );
    let mut client = connect(service.port);
    write!(client, "GET / HTTP/1.1\r\nHost: a\r\n\r\n").unwrap();
    let (mut request, _) = upstream.accept().unwrap();
    let words = ["(nginx) is waiting for", &format!("{address} to answer 1 request")];
    expect_found(&sandbox, || sandbox.command(WHYCPU), &service.process.pid(), "blocked", &words);

    write!(request, "HTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\nok").unwrap();
    client.read_exact(&mut [0; 12]).unwrap();
    Inspected::of(&sandbox, &service.process.pid(), "1s").expect_no_finding();
}

#[test]
#[ignore = "needs Redis, and the right to attach"]
fn redis_with_a_waiting_client_and_a_shell_with_a_sleeping_child_are_healthy() {
    let sandbox = Sandbox::new();
    let service = Service::redis(&sandbox);
    let mut client = connect(service.port);
    write!(client, "BLPOP jobs 0\r\n").unwrap();
    Inspected::of(&sandbox, &service.process.pid(), "1s").expect_no_finding();
    let shell = Running::start(sandbox.command("sh").args(["-c", "while sleep 0.7; do :; done"]));
    Inspected::of(&sandbox, &shell.pid(), "1s").expect_no_finding();
}
