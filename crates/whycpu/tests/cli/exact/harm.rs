//! Targets that a tracer easily starves, misleads, cramps or kills. Each checks that it runs as it does natively.

use super::*;
use crate::support::{Outcome, WHYCPU, assert_contains};

const MEMFD_CREATE: &str = "319";
const REBOOT: &str = "169";

#[test]
fn a_program_gets_on_under_a_flood_of_signals() {
    let sandbox = Sandbox::new();
    let program = build(&sandbox, "flood.c", &["-static"]);
    for how in ["timer", "posix", "nested", "ignored", "sent", "two", "chain"] {
        for (engine, rounds) in [("translate", 10_000_000u64), ("step", 200)] {
            let (summary, _) =
                count(&sandbox, &["--engine", engine], &[&program, how, &rounds.to_string()], 0);
            let (cost, calls) = cost_and_calls(&summary, "spin");
            assert!(how == "sent" || (cost, calls) == (10 * (2 * rounds + 1), 10), "{how}, {engine}: {cost}");
        }
    }
}

#[test]
fn code_that_changes_through_a_file_runs_as_changed() {
    let sandbox = Sandbox::new();
    let library = build(&sandbox, "exposed.c", &["-shared", "-fPIC", "-DLIBRARY"]);
    std::fs::rename(library, sandbox.path("libvalue.so")).unwrap();
    let program = build(&sandbox, "exposed.c", &["-ldl"]);
    for options in [&[][..], &["--promote-at-once"], &["--only", "main"]] {
        assert_eq!(count(&sandbox, options, &[&program, "./libvalue.so"], 0).0["complete"], true);
    }
}

#[test]
fn a_program_gets_the_room_that_its_limit_leaves_it() {
    let sandbox = Sandbox::new();
    let program = build(&sandbox, "cramped.c", &["-static"]);
    for how in ["mmap", "mremap", "brk", "shmat", "stack"] {
        let (summary, profile) = count(&sandbox, &["--only", "main"], &[&program, how], 0);
        assert_contains(&profile.caveats.concat(), "under `ulimit -v`");
        assert_eq!(summary["complete"], false);
    }
    assert_eq!(count(&sandbox, &[], &[&program, "fits"], 0).0["complete"], true);
}

#[test]
#[ignore = "needs root"]
fn locking_all_memory_leaves_ours_out() {
    let sandbox = Sandbox::new();
    let program = build(&sandbox, "cramped.c", &["-static"]);
    let under_limit = |mut shell: std::process::Command, script: &str| {
        Outcome::of(shell.args(["-c", script, WHYCPU, &program])).expect_status(0);
        sandbox.json("run.json")["complete"].clone()
    };
    let run = "\"$0\" exact -q -o run.json -- \"$1\" mlockall";
    assert_eq!(under_limit(sandbox.command("sh"), run), true);
    let capless = format!("ulimit -l 8192; setpriv --bounding-set -ipc_lock {run}");
    assert_eq!(under_limit(sandbox.command("sh"), &capless), false);
}

#[test]
#[ignore = "needs root"]
fn no_call_is_injected_that_a_filter_may_forbid() {
    let sandbox = Sandbox::new();
    let (confined, program) = (build(&sandbox, "confined.c", &["-static"]), Server::build(&sandbox));
    let attach = |server: &Server, filter: Option<&str>| {
        let mut whycpu = sandbox.command(if filter.is_some() { &confined } else { WHYCPU });
        whycpu.args(filter.map(|number| [number, WHYCPU]).into_iter().flatten());
        Outcome::of(whycpu.args(["exact", "-q", "-o", "run.json", "--for", "50ms", &server.pid]))
    };
    let mut server = Server::run(sandbox.command(&confined).args([MEMFD_CREATE, &program]));
    for filter in [None, Some(REBOOT)] {
        attach(&server, filter).expect_error(2, "seccomp filter");
        server.expect_unharmed();
    }
    let mut server = Server::run(sandbox.command(&confined).arg("threads"));
    attach(&server, None).expect_error(2, "seccomp filter");
    server.expect_unharmed();

    let launch =
        |number| Outcome::of(sandbox.command(&confined).args([number, WHYCPU, "exact", "-q", "--", "true"]));
    launch(MEMFD_CREATE).expect_error(125, "the seccomp filter that whycpu runs under");
    launch(REBOOT).expect_status(0);
    // A filter that both have from one parent, as in a container.
    let script = "sleep 1000 & \"$0\" exact -q -o run.json --for 50ms $!; status=$?; kill $! && exit $status";
    Outcome::of(sandbox.command(&confined).args([REBOOT, "sh", "-c", script, WHYCPU])).expect_status(0);
}

#[test]
#[ignore = "needs io_uring, and root"]
fn the_kernels_workers_and_a_forbidden_clock_do_not_hinder_an_attach() {
    let sandbox = Sandbox::new();
    let confined = build(&sandbox, "confined.c", &["-static"]);
    for state in ["io_uring", "clock"] {
        let mut server = Server::run(sandbox.command(&confined).arg(state));
        for _ in 0..10 {
            let summary = sandbox.summary(&["exact", "-q", "--for", "20ms", &server.pid]);
            assert_eq!(summary["threads"].as_array().unwrap().len(), 2);
            assert!(server.is_left_alone());
        }
        server.check();
    }
}
