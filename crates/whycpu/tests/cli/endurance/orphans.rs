//! Kills both of whycpu's processes at once, as the end of a container does. The target goes on without them.

use super::{finish, kill, random, start};
use crate::exact::Server;
use crate::support::{Running, Sandbox, assert_contains, eventually};
use std::time::Duration;
use whycpu_linux::process::Process;

const MEASURING: [&str; 5] =
    ["exact", "exact --promote-at-once", "exact --only fibonacci", "trace", "exact --engine step"];
const KILLS_OF_EACH: usize = 30;

fn guardian_of(whycpu: &Running) -> String {
    let front = Process::open(whycpu.0.id()).unwrap();
    // No sleep: the first moments are those in which calls are injected.
    std::iter::repeat_with(|| front.children())
        .find_map(|children| children.first().map(u32::to_string))
        .unwrap()
}

/// Checks that no thread of `server` is in whycpu's code, which is all that it has of a memfd.
fn expect_own_code(server: &mut Server) {
    server.check();
    let process = Process::open(server.pid.parse().unwrap()).unwrap();
    let ours: Vec<_> =
        process.maps().unwrap().into_iter().filter(|mapping| mapping.path.starts_with("/memfd:")).collect();
    eventually(|| {
        let calls =
            process.threads().unwrap().into_iter().flat_map(|tid| process.read_thread(tid, "syscall"));
        let mut addresses =
            calls.filter_map(|call| u64::from_str_radix(call.trim().rsplit_once("0x")?.1, 16).ok());
        let inside = addresses.find(|&address| ours.iter().any(|mapping| mapping.contains(address)));
        inside.map_or(Ok(()), |address| Err(format!("a thread is at {address:#x}")))
    });
}

#[test]
fn an_attached_target_gets_back_to_its_own_code() {
    let sandbox = Sandbox::new();
    let program = Server::build(&sandbox);
    for command in MEASURING {
        for round in 0..KILLS_OF_EACH {
            let mut server = Server::run(sandbox.command(&program).arg("lenient"));
            let moment = Duration::from_micros(random((command, round)) % 60_000);
            println!("{command}: a kill after {moment:?}");
            let whycpu = start(&sandbox, &format!("{command} --for 1h -q -o run.json -p {}", server.pid));
            let guardian = guardian_of(&whycpu);
            std::thread::sleep(moment);
            kill("KILL", &guardian);
            finish(whycpu);
            expect_own_code(&mut server);
        }
    }
}

#[test]
fn a_target_that_was_left_so_can_be_counted_again() {
    let sandbox = Sandbox::new();
    let mut server = Server::run(sandbox.command(Server::build(&sandbox)).args(["lenient"; 3]));
    for _ in 0..3 {
        let whycpu = start(&sandbox, &format!("exact --for 1h -q -o run.json -p {}", server.pid));
        let guardian = guardian_of(&whycpu);
        eventually(|| {
            (!server.read("status").contains("TracerPid:\t0\n")).then_some(()).ok_or("not traced".to_owned())
        });
        server.check();
        kill("KILL", &guardian);
        finish(whycpu);
        expect_own_code(&mut server);
    }
    let summary = sandbox.summary(&["exact", "-q", "--for", "500ms", &server.pid]);
    assert!(summary["instructions"].as_u64().unwrap() > 0);
    server.check();
}

#[test]
fn a_launched_command_goes_on_and_the_loss_is_reported() {
    let sandbox = Sandbox::new();
    Server::build(&sandbox);
    let mut whycpu = start(&sandbox, "exact -q -o run.json -- ./server");
    let mut server = Server::behind(&mut whycpu).unwrap();
    kill("KILL", &guardian_of(&whycpu));
    whycpu.0.wait().unwrap();
    expect_own_code(&mut server);
    drop(server);
    let (status, errors) = finish(whycpu);
    assert_eq!(status, Some(125));
    assert_contains(&errors, "ended by signal 9");
    assert!(!sandbox.path("run.json").exists());
}
