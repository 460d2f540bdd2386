//! The profiles of `serve`, with `go tool pprof` as the client.

use super::serve::Server;
use crate::loads::start;
use crate::support::{Outcome, Sandbox, WHYCPU, assert_contains, eventually};
use std::collections::BTreeSet;
use std::io::Write;
use std::net::TcpStream;

const PATH: &str = "/debug/pprof/profile";

/// The profile for `query` in pprof's raw text, once it has samples.
fn fetch(sandbox: &Sandbox, server: &Server, query: &str) -> String {
    let url = format!("http://{}{PATH}?seconds=1{query}", server.address);
    eventually(|| {
        let mut pprof = sandbox.command("go");
        pprof
            .args(["tool", "pprof", "-raw", "-symbolize=none", &url])
            .env("PPROF_TMPDIR", sandbox.path("pprof"));
        let raw = Outcome::of(&mut pprof).expect_status(0).stdout;
        if raw.contains("thread:[") { Ok(raw) } else { Err(raw) }
    })
}

fn status(server: &Server, query: &str) -> String {
    server.get(&format!("{PATH}?{query}"), "")[9..12].to_owned()
}

#[test]
#[ignore = "needs Go, and root"]
fn a_profile_has_go_s_sample_types_and_only_the_named_targets() {
    let sandbox = Sandbox::new();
    let program = sandbox.loads();
    let [spinner, worker, bystander] = [["pool", "1"], ["deep", "16"], ["pool", "1"]]
        .map(|mode| start(sandbox.command(&program).args(mode)));
    let server = Server::start(&sandbox, &format!("--profile {} --profile {}", spinner.pid(), worker.pid()));
    let raw = fetch(&sandbox, &server, &format!("&target={}&pid={}", spinner.pid(), bystander.pid()));
    for words in
        ["PeriodType: cpu nanoseconds\nPeriod: 10309278\n", "samples/count cpu/nanoseconds", "wait_for_flag"]
    {
        assert_contains(&raw, words);
    }
    let pids = raw.split("pid:[").skip(1).map(|rest| rest.split(']').next().unwrap());
    assert_eq!(pids.collect::<BTreeSet<_>>(), [&*spinner.pid()].into());
    assert_eq!(status(&server, &format!("seconds=1&target={}", bystander.pid())), "404");
    assert_eq!(status(&server, "seconds=121"), "400");

    let ended = format!("seconds=1&target={}", spinner.pid());
    drop(spinner);
    assert_eq!(status(&server, &ended), "503");
    assert_contains(&fetch(&sandbox, &server, ""), "crunch");
}

#[test]
#[ignore = "needs root"]
fn profiles_are_off_by_default_and_few_at_a_time_and_never_hold_up_the_counters() {
    let sandbox = Sandbox::new();
    assert_eq!(status(&Server::start(&sandbox, ""), "seconds=1"), "404");
    let target = start(sandbox.command(sandbox.loads()).arg("later"));
    let server = Server::start(&sandbox, &format!("--profile {}", target.pid()));
    let hold = |_| {
        let mut stream = TcpStream::connect(&server.address).unwrap();
        write!(stream, "GET {PATH}?seconds=120 HTTP/1.0\r\n\r\n").unwrap();
        stream
    };
    let mut held = Vec::new();
    eventually(|| {
        held.extend((0..4).map(hold));
        Some(status(&server, "seconds=1")).filter(|status| status == "429").ok_or("granted".to_owned())
    });
    assert_contains(&server.get("/metrics", ""), "200 OK");
}

#[test]
#[ignore = "needs Go, root to become another user, and kernel.perf_event_paranoid of 2 or less"]
fn an_ordinary_user_serves_profiles_of_their_own_process() {
    let sandbox = Sandbox::new();
    Outcome::of(sandbox.command("cp").args([WHYCPU, "."])).expect_status(0);
    let target = start(sandbox.as_nobody(sandbox.loads()).args(["pool", "1"]));
    let server =
        Server::start_by(sandbox.as_nobody(sandbox.path("whycpu")), &format!("--profile {}", target.pid()));
    assert_contains(&fetch(&sandbox, &server, ""), "wait_for_flag");
}
