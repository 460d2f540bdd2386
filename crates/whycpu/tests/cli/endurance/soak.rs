//! Real servers under load while whycpu attaches and lets go, with clients that check every byte and every deadline.

use crate::servers::{Service, connect, postgresql_tool};
use crate::support::{Outcome, Sandbox};
use std::io::{BufRead, BufReader, Read, Write};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use whycpu_linux::process::Process;

const MEASURING: [&[&str]; 4] = [&["exact"], &["trace"], &["exact"], &["inspect", "--sampler", "ptrace"]];
const ROUNDS: usize = 3;
/// Each server is asked to wait for this long. Attaches come far more often, so a wait that each starts anew fails.
const WAIT: Duration = Duration::from_secs(2);
const LATENESS: Duration = Duration::from_secs(2);

/// More than any socket's buffer holds.
fn large_text() -> Vec<u8> {
    (0..1u64 << 19)
        .flat_map(|n| format!("{:016x}", n.wrapping_mul(0x9e37_79b9_7f4a_7c15)).into_bytes())
        .collect()
}

#[track_caller]
fn expect_on_time(wait: impl FnOnce()) {
    let began = Instant::now();
    wait();
    let took = began.elapsed();
    assert!(WAIT - Duration::from_millis(100) < took && took < WAIT + LATENESS, "{took:?}");
}

/// Repeats each of `clients` while whycpu comes and goes, and checks that it has seen `function` run.
fn soak(sandbox: &Sandbox, service: &Service, function: &str, clients: &[&(dyn Fn() + Sync)]) {
    let (is_over, pid) = (AtomicBool::new(false), service.process.pid());
    let has_run = |summary: &serde_json::Value| {
        summary["functions"].as_array().unwrap().iter().any(|row| row["name"] == function)
    };
    let mut outcomes = Vec::new();
    std::thread::scope(|scope| {
        for &client in clients {
            let is_over = &is_over;
            scope.spawn(move || std::iter::repeat_with(client).find(|()| is_over.load(Relaxed)));
        }
        for command in MEASURING.repeat(ROUNDS) {
            let outcome = sandbox.run(&[command, &["-q", "-o", "run.json", "--for", "400ms", &pid]].concat());
            outcomes.push((
                outcome.status == Some(0) && command == ["exact"] && has_run(&sandbox.json("run.json")),
                outcome,
            ));
        }
        is_over.store(true, Relaxed);
    });
    assert!(outcomes.iter().all(|(_, outcome)| outcome.status == Some(0)), "{outcomes:#?}");
    assert!(outcomes.iter().any(|&(has_run, _)| has_run), "{function} was never counted");
    let server = Process::open(service.process.0.id()).unwrap();
    for process in server.descendants().into_iter().chain([server.pid()]).flat_map(Process::open) {
        let [maps, status] = ["maps", "status"].map(|entry| process.read(entry).unwrap_or_default());
        assert!(
            !maps.contains("memfd") && (status.is_empty() || status.contains("TracerPid:\t0\n")),
            "{status}{maps}"
        );
    }
}

#[test]
#[ignore = "needs Redis, and the right to attach"]
fn redis_keeps_every_byte_and_deadline() {
    let (sandbox, text) = (Sandbox::new(), large_text());
    let service = Service::redis(&sandbox);
    let port = service.port;
    let ask = |words: &[&[u8]], expected: &[u8]| {
        let mut stream = connect(port);
        write!(stream, "*{}\r\n", words.len()).unwrap();
        for word in words {
            stream.write_all(&[format!("${}\r\n", word.len()).as_bytes(), word, b"\r\n"].concat()).unwrap();
        }
        let mut answer = vec![0; expected.len()];
        stream.read_exact(&mut answer).unwrap();
        assert!(answer == expected);
    };
    let store = || {
        ask(&[b"SET", b"key", &text], b"+OK\r\n");
        ask(&[b"GET", b"key"], &[format!("${}\r\n", text.len()).as_bytes(), &text, b"\r\n"].concat());
    };
    store();
    let wait =
        || expect_on_time(|| ask(&[b"BLPOP", b"nothing", WAIT.as_secs().to_string().as_bytes()], b"*-1\r\n"));
    soak(&sandbox, &service, "processCommand", &[&store, &wait]);
}

#[test]
#[ignore = "needs nginx, and the right to attach"]
fn nginx_keeps_every_byte_and_deadline() {
    let (sandbox, text) = (Sandbox::new(), large_text());
    std::fs::write(sandbox.path("file"), &text).unwrap();
    let directives =
        format!("client_header_timeout {}s; location /sent {{ sendfile on; alias file; }}", WAIT.as_secs());
    let service = Service::nginx(&sandbox, &directives);
    let port = service.port;
    let fetch = || {
        for path in ["file", "sent"] {
            let (mut stream, mut body) = (BufReader::new(connect(port)), Vec::new());
            write!(stream.get_mut(), "GET /{path} HTTP/1.0\r\n\r\n").unwrap();
            stream.by_ref().lines().map(Result::unwrap).find(String::is_empty).unwrap();
            stream.read_to_end(&mut body).unwrap();
            assert!(body == text, "{} bytes", body.len());
        }
    };
    fetch();
    let wait = || expect_on_time(|| assert_eq!(connect(port).read(&mut [0]).unwrap(), 0));
    // Only the workers serve requests.
    soak(&sandbox, &service, "ngx_http_process_request", &[&fetch, &wait]);
}

#[test]
#[ignore = "needs PostgreSQL, and root"]
fn postgresql_keeps_every_row_and_deadline() {
    let sandbox = Sandbox::new();
    let service = Service::postgresql(&sandbox);
    let tool = |line: &str| postgresql_tool(&sandbox, service.port, line);
    let run = |command: &mut Command| Outcome::of(command).expect_status(0).stdout;
    let query = |text: &str| run(tool("psql -At -c").arg(text));
    run(&mut tool("pgbench -q -i"));

    let load = || assert!(run(&mut tool("pgbench -n -c 2 -T 2")).contains("failed transactions: 0 "));
    let rows: String = (1..=50_000).map(|n| format!("{n}\n")).collect();
    let read = || assert!(query("select aid from pgbench_accounts where aid <= 50000 order by aid") == rows);
    let wait = || {
        let slept = query(&format!(
            "select pg_sleep({}), extract(epoch from clock_timestamp() - now())",
            WAIT.as_secs()
        ));
        let slept = Duration::from_secs_f64(slept.trim().trim_start_matches('|').parse().unwrap());
        assert!(WAIT <= slept && slept < WAIT + LATENESS, "{slept:?}");
    };
    soak(&sandbox, &service, "standard_ExecutorRun", &[&load, &read, &wait]);
    let sums =
        "select (select sum(abalance) from pgbench_accounts) = (select sum(delta) from pgbench_history)";
    assert_eq!(query(sums), "t\n");
}
