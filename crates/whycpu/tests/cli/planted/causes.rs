//! Programs and servers that spin, live in the kernel, start threads, make garbage or share their CPU.

use super::{ENOUGH_FOR_RESULTS, ENOUGH_SAMPLES, Inspected, source};
use crate::loads::{await_line, expect_finding, finding, number, start};
use crate::servers::{Service, connect, postgresql_tool};
use crate::support::{Outcome, Running, Sandbox, WHYCPU, eventually, named};
use std::io::{Read, Write};
use std::process::{Command, Stdio};
use whycpu_linux::perf::paranoid_level;
use whycpu_linux::process::Process;

/// The part of a program to run, the kind of finding that its problem gives, and the words that must lead the report.
type Problem<'a> = (&'a str, &'a str, &'a [&'a str]);

const SPINNING_IN_C: [Problem; 2] = [
    ("serve", "spinning", &["spinning in on_readable (gateway.c:", "epoll_wait", "read returns 0"]),
    ("relay", "spinning", &["spinning in relay (gateway.c:", "fails with EAGAIN"]),
];
const IN_THE_KERNEL: [Problem; 2] = [
    ("log", "kernel-heavy", &["in pwrite", "from write_log (gateway.c:"]),
    ("render", "kernel-heavy", &["page faults", "fill_frame (gateway.c:"]),
];

/// Checks that `whycpu` finds each problem in `program`, and nothing in its healthy version.
fn expect_found(
    sandbox: &Sandbox,
    whycpu: impl Fn() -> Command,
    program: impl Fn() -> Command,
    problems: &[Problem],
) {
    let inspect = |words: &[&str], samples| {
        Inspected::of_busy_by(sandbox, &whycpu, &start(program().args(words)).pid(), samples)
    };
    for &(part, kind, words) in problems {
        let inspected = inspect(&[part], ENOUGH_FOR_RESULTS);
        inspected.expect_cause(words);
        expect_finding(&inspected.summary, kind, &[]);
        inspect(&[part, "healthy"], ENOUGH_SAMPLES).expect_no_finding();
    }
}

fn gateway(sandbox: &Sandbox) -> String {
    sandbox.compile("planted/gateway.c", &["-w"])
}

#[test]
#[ignore = "needs root, to sample the kernel"]
fn in_c() {
    let sandbox = Sandbox::new();
    let program = gateway(&sandbox);
    let churn =
        ("jobs", "thread-churn", &["started by dispatch_jobs (gateway.c:", "to run format_records"][..]);
    let problems = [&SPINNING_IN_C[..], &IN_THE_KERNEL, &[churn]].concat();
    expect_found(&sandbox, || sandbox.command(WHYCPU), || sandbox.command(&program), &problems);
}

#[test]
#[ignore = "needs root to become another user, and kernel.perf_event_paranoid of 2 or less"]
fn in_c_for_an_ordinary_user() {
    let sandbox = Sandbox::new();
    let program = gateway(&sandbox);
    Outcome::of(sandbox.command("cp").args([WHYCPU, "."])).expect_status(0);
    let problems = [SPINNING_IN_C, IN_THE_KERNEL].concat();
    expect_found(
        &sandbox,
        || sandbox.as_nobody(sandbox.path("whycpu")),
        || sandbox.as_nobody(&program),
        &problems,
    );
}

#[test]
#[ignore = "needs root, to sample the kernel"]
fn in_c_where_the_kernel_hides_its_names() {
    let sandbox = Sandbox::new();
    let program = gateway(&sandbox);
    let without_syslog = || {
        let mut command = sandbox.command("setpriv");
        command.args(["--bounding-set=-syslog", "--inh-caps=-syslog", WHYCPU]);
        command
    };
    for (part, _, words) in IN_THE_KERNEL {
        let inspected = Inspected::of_busy_by(
            &sandbox,
            without_syslog,
            &start(sandbox.command(&program).arg(part)).pid(),
            ENOUGH_SAMPLES,
        );
        inspected.expect_cause(words);
        let functions = inspected.summary["functions"].as_array().unwrap();
        let is_hidden = functions.iter().all(|it| it["module"] != "[kernel]" || it["name"] == "[kernel]");
        assert!(is_hidden || paranoid_level() < Some(2), "{}", inspected.report);
    }
}

#[test]
#[ignore = "needs root, to sample whole CPUs and the kernel"]
fn in_a_storm_of_forks_the_times_agree_with_the_samples() {
    let sandbox = Sandbox::new();
    let target = start(sandbox.command(gateway(&sandbox)).arg("checks"));
    let inspected = Inspected::of_busy(&sandbox, &target.pid());
    inspected.expect_cause(&["processes were born", "started by run_checks (gateway.c:"]);
    let summary = &inspected.summary;
    let seconds = |field: &str| -> f64 {
        summary["threads"].as_array().unwrap().iter().map(|it| number(&it[field])).sum()
    };
    let by_times = seconds("kernel_seconds") / (seconds("kernel_seconds") + seconds("user_seconds"));
    let by_samples = number(&named(&summary["modules"], "[kernel]")["samples"]) / number(&summary["samples"]);
    assert!((by_times - by_samples).abs() < 0.15, "{by_times} by times, {by_samples} by samples");
    expect_finding(summary, "kernel-heavy", &["clone"]);
}

#[test]
#[ignore = "needs Go"]
fn in_go() {
    let sandbox = Sandbox::new();
    Outcome::of(sandbox.command("go").args(["build", "-o", "pipeline", &source("pipeline.go")]))
        .expect_status(0);
    let program = || {
        let mut command = sandbox.command(sandbox.path("pipeline"));
        command.env("GOGC", "10");
        command
    };
    let problems: [Problem; 2] = [
        ("select", "spinning", &["spinning", "main.awaitJobs (pipeline.go:", "runtime.selectgo"]),
        ("garbage", "gc-heavy", &["garbage collection", "allocation is by main.buildTree (pipeline.go:"]),
    ];
    expect_found(&sandbox, || sandbox.command(WHYCPU), program, &problems);
}

#[test]
#[ignore = "needs Python, and the right to read its memory"]
fn in_python() {
    let sandbox = Sandbox::new();
    let python = || {
        let mut command = sandbox.command("/usr/bin/python3");
        command.arg(source("inbox.py"));
        command
    };
    let problems: [Problem; 3] = [
        ("selector", "spinning", &["spinning in read_clients (inbox.py:"]),
        ("recv", "spinning", &["spinning in drain_socket (inbox.py:", "recv"]),
        ("event", "spinning", &["(inbox-reader-for-all-tenants) is spinning", "await_shutdown (inbox.py:"]),
    ];
    expect_found(&sandbox, || sandbox.command(WHYCPU), python, &problems);
}

#[test]
#[ignore = "needs root, for a PID namespace"]
fn the_neighbour_that_takes_the_cpu_is_named() {
    let sandbox = Sandbox::new();
    std::fs::copy(gateway(&sandbox), sandbox.path("nightly-report-builder")).unwrap();
    let status = Process::open(std::process::id()).unwrap().status().unwrap();
    let cpu = status.allowed_cpus.split([',', '-']).next().unwrap();
    let script = r#"taskset -c $1 ./nightly-report-builder jobs healthy &
                    taskset -c $1 ./gateway jobs healthy &
                    exec "$0" inspect $! --for 1s -o a.json"#;
    // While the machine is so busy that the neighbour gets under a twentieth of a CPU, it is rightly not named.
    eventually(|| {
        Outcome::of(sandbox.isolated("sh").args(["-c", script, WHYCPU, cpu])).expect_status(0);
        let text = finding(&sandbox.json("a.json"), "contended").unwrap_or_default().to_owned();
        if text.contains("while nightly-report-builder (PID 2) used") { Ok(()) } else { Err(text) }
    });
}

/// Sends `request` over and over, and throws the answers away, until `during` returns.
pub(super) fn under_load<T>(service: &Service, request: &str, during: impl FnOnce() -> T) -> T {
    /// Ends the clients also when the test fails.
    struct Hangup(std::net::TcpStream);
    impl Drop for Hangup {
        fn drop(&mut self) {
            let _ = self.0.shutdown(std::net::Shutdown::Both);
        }
    }
    let streams: Vec<_> = (0..4).map(|_| connect(service.port)).collect();
    std::thread::scope(|scope| {
        let _hangups: Vec<_> = streams.iter().map(|stream| Hangup(stream.try_clone().unwrap())).collect();
        for mut stream in &streams {
            scope.spawn(move || {
                let mut answer = vec![0; 1 << 16];
                while stream.write_all(request.as_bytes()).is_ok()
                    && stream.read(&mut answer).is_ok_and(|it| it > 0)
                {}
            });
        }
        during()
    })
}

#[test]
#[ignore = "needs nginx, and root"]
fn in_nginx_that_looks_for_files_that_are_not_there() {
    let sandbox = Sandbox::new();
    std::fs::create_dir_all(sandbox.path("a/b/c/d/e/f")).unwrap();
    std::fs::write(sandbox.path("page"), "text").unwrap();
    let missing: String = (0..200).map(|index| format!("/a/b/c/d/e/f/{index} ")).collect();
    let directives =
        format!("keepalive_requests 1000000000; location /themed {{ try_files {missing} /page =404; }}");
    let service = Service::nginx(&sandbox, &directives);
    let inspect = |path: &str| {
        let request = format!("GET {path} HTTP/1.1\r\nHost: test\r\n\r\n");
        under_load(&service, &request, || Inspected::of_busy(&sandbox, &service.process.pid()))
    };
    inspect("/themed").expect_cause(&["in the kernel", "stat", "from ngx_"]);
    inspect("/page").expect_no_finding();
}

#[test]
#[ignore = "needs Redis, and root"]
fn the_busy_waits_of_redis_s_io_threads_are_no_finding() {
    let sandbox = Sandbox::new();
    let service = Service::redis_with(&sandbox, &["--io-threads", "2"]);
    // The threads start when many clients have replies due at one time, which a slow command brings about.
    // It has to do work, for an empty loop is rightly found to spin.
    let script = "for n = 1, 200 do redis.sha1hex(n) end";
    let mut load = sandbox.command("redis-benchmark");
    load.args(["-p", &service.port.to_string(), "-l", "EVAL", script, "0"]);
    let _load = Running::start(load.stdout(Stdio::null()).stderr(Stdio::null()));
    // From version 8 on, they block instead.
    let do_spin = Outcome::of(sandbox.command("redis-server").arg("--version")).stdout.contains("v=7.");
    eventually(|| {
        let inspected = Inspected::of_busy(&sandbox, &service.process.pid());
        inspected.expect_no_finding();
        let is_told = inspected.report.contains("busy-wait for each other by design");
        (is_told == do_spin).then_some(()).ok_or(inspected.report)
    });
}

#[test]
#[ignore = "needs Redis, and root"]
fn in_redis_watch_tells_what_changed() {
    let sandbox = Sandbox::new();
    let service = Service::redis(&sandbox);
    let (pid, mut client) = (service.process.pid(), connect(service.port));
    client.write_all(b"EVAL \"for n = 1, 50000 do redis.call('SET', n, n) end\" 0\r\n").unwrap();
    await_line(&mut client, "$-1");
    under_load(&service, "GET 12345\r\n", || Inspected::of_busy(&sandbox, &pid)).expect_no_finding();

    let mut watch = sandbox.command(WHYCPU);
    watch.args(["watch", &pid]).args("--above 5 --during 1s --for 1s --rate 500 -o spike.json".split(' '));
    let mut watching = Running::start(watch.stdout(Stdio::null()).stderr(Stdio::piped()));
    await_line(watching.0.stderr.as_mut().unwrap(), "Waiting for");
    // The calm that the spike is compared with.
    std::thread::sleep(std::time::Duration::from_millis(600));
    assert!(under_load(&service, "KEYS nothing*\r\n", || watching.0.wait().unwrap()).success());
    let summary = sandbox.json("spike.json");
    expect_finding(&summary, "changed", &["Use rose from 0", "gained"]);
    let text = finding(&summary, "changed").unwrap();
    assert!(["keysCommand", "dictNext", "stringmatchlen"].iter().any(|name| text.contains(name)), "{text}");
}

#[test]
#[ignore = "needs PostgreSQL, and root"]
fn in_postgresql_whose_clients_connect_for_each_query() {
    let sandbox = Sandbox::new();
    let service = Service::postgresql(&sandbox);
    std::fs::write(sandbox.path("query.sql"), "select sum(n) from generate_series(1, 1000) n").unwrap();
    let load = |flags: &str| {
        let line = format!("pgbench -n -f query.sql -T 600 {flags}");
        Running::start(
            postgresql_tool(&sandbox, service.port, &line).stdout(Stdio::null()).stderr(Stdio::null()),
        )
    };
    let pid = service.process.pid();
    let storm = load("-c 8 -j 8 --connect");
    Inspected::of_busy(&sandbox, &pid).expect_cause(&["processes were born", "started by", "postgres"]);
    drop(storm);

    let _pooled = load("-c 1");
    eventually(|| {
        let report = sandbox.run(&["inspect", &pid, "--for", "200ms", "-o", "a.txt"]).expect_status(0).stdout;
        if report.contains("postgres: nobody") && !report.contains("were born") {
            Ok(())
        } else {
            Err(report)
        }
    });
    Inspected::of_busy(&sandbox, &pid).expect_no_finding();
}
