//! `exact` and `trace` where something is short or missing. The target must never pay for that.

use super::{expect_result_or_reason, finish};
use crate::exact::Server;
use crate::support::{Outcome, Running, Sandbox, WHYCPU, assert_contains};
use std::fs;
use std::path::PathBuf;
use std::process::Stdio;
use whycpu_linux::cgroup::{Mounts, Version};
use whycpu_linux::process::Process;

const COMMANDS: [&str; 2] = ["exact", "trace"];

/// Runs `script`, in which `$W` is whycpu, and gives its status and its stderr.
fn shell(sandbox: &Sandbox, script: &str) -> (Option<i32>, String) {
    println!("{script}");
    let mut bash = sandbox.command("bash");
    finish(Running::start(
        bash.args(["-c", script]).env("W", WHYCPU).stdout(Stdio::null()).stderr(Stdio::piped()),
    ))
}

/// Attaches, and launches, after each of `limits`. The last is roomy enough for a result. Gives all that was said.
fn measure_under(limits: impl IntoIterator<Item = String>) -> String {
    let sandbox = Sandbox::new();
    let mut server = Server::start(&sandbox);
    let (mut said, mut statuses) = (String::new(), Vec::new());
    for limit in limits {
        statuses.clear();
        for command in COMMANDS {
            let attach = format!("--for 300ms -p {}", server.pid);
            for (target, success) in [(&*attach, 0), ("-- sh -c 'exit 7'", 7)] {
                let ended = shell(&sandbox, &format!("{limit}; exec $W {command} -o run.whycpu {target}"));
                expect_result_or_reason(&ended, success);
                server.expect_unharmed();
                statuses.extend(ended.0);
                said += &ended.1;
            }
        }
    }
    assert_eq!(statuses, [0, 7, 0, 7]);
    said
}

#[test]
fn few_descriptors_end_in_a_result_or_a_reason() {
    let said = measure_under((4..20).chain([64]).map(|files| format!("ulimit -n {files}")));
    assert_contains(&said, "raise `ulimit -n`");
    assert!(["[jit]", "cannot attach", "went away"].iter().all(|wrong| !said.contains(wrong)), "{said}");
}

#[test]
fn a_cap_on_addresses_ends_in_a_result_or_a_reason() {
    let said =
        measure_under((60..700).step_by(37).chain([4000]).map(|mib| format!("ulimit -v {}", mib << 10)));
    assert_contains(&said, "raise `ulimit -v`");
}

#[test]
fn a_cap_on_file_sizes_ends_in_a_result_or_a_reason() {
    let said = measure_under([0, 1, 280, 360, 4000].map(|mib| format!("ulimit -f {}", mib << 10)));
    assert_contains(&said, "raise `ulimit -f`");
}

/// A memory cgroup below ours.
struct Capped(PathBuf);

impl Capped {
    fn at(mib: u64) -> Self {
        let own = Process::open(std::process::id()).unwrap();
        let parent = Mounts::read().of_thread(&own, own.pid(), "memory").unwrap();
        let (parent, file) = match parent.version {
            Version::V1 => (parent, "memory.limit_in_bytes"),
            // There, a cgroup with processes cannot hand the controller down.
            Version::V2 => (parent.lineage().last().unwrap(), "memory.max"),
        };
        let group = Self(parent.folder.join(format!("whycpu-test-{}-{mib}", own.pid())));
        fs::create_dir(&group.0).unwrap();
        fs::write(group.0.join(file), (mib << 20).to_string()).unwrap();
        group
    }
}

impl Drop for Capped {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.0);
    }
}

#[test]
#[ignore = "needs root, and the memory controller"]
fn whycpu_lets_go_before_its_cgroup_is_out_of_memory() {
    let sandbox = Sandbox::new();
    let mut server = Server::start(&sandbox);
    for mib in [48, 96] {
        let group = Capped::at(mib);
        let enter = format!("echo $$ >{}/cgroup.procs", group.0.display());
        // The ring alone would grow past the cap.
        let (status, errors) =
            shell(&sandbox, &format!("{enter}; exec $W trace --for 1h -p {} >&2", server.pid));
        assert_eq!(status, Some(0), "{errors}");
        assert_contains(&errors.replace("\n ", ""), "running out of memory");
        server.expect_unharmed();
    }
}

#[test]
#[ignore = "needs root, to mount a small disk"]
fn a_full_disk_is_reported_and_spares_the_old_file() {
    let sandbox = Sandbox::new();
    let program = crate::exact::build(&sandbox, "recursion.c", &["-static"]);
    for (command, reason) in [("exact", "No space left"), ("trace", "set TMPDIR to a folder with room")] {
        let script = format!(
            "mount -t tmpfs -o size=4k none disk; echo good >disk/run.whycpu
             TMPDIR=disk $W {command} -o disk/run.whycpu -- {program} wide; echo status $? $(cat disk/*) $(ls -A disk) >&2"
        );
        let (_, errors) = shell(&sandbox, &format!("mkdir -p disk; unshare -m bash -c '{script}'"));
        let errors = errors.split_whitespace().collect::<Vec<_>>().join(" ");
        for expected in [reason, "Saved ", "status 125 good run.whycpu"] {
            assert_contains(&errors, expected);
        }
    }
}

#[test]
fn no_home_no_terminal_and_closed_streams_do_not_matter() {
    let sandbox = Sandbox::new();
    let (no_state, closed_pipe) = ("env -u XDG_STATE_HOME -u XDG_CACHE_HOME", "exec 2> >(:); wait $!;");
    for command in COMMANDS {
        // Not even root can write in /proc.
        for home in ["-u HOME", "HOME=/proc/self"] {
            let (status, errors) =
                shell(&sandbox, &format!("{no_state} {home} $W {command} -- sh -c 'exit 7'"));
            assert_eq!(status, Some(7), "{errors}");
            assert_contains(&errors, "warning: the capture was not kept");
        }
        for before in ["setsid -w", "<&- >&- 2>&-", closed_pipe] {
            let script = format!("rm -f run.json; {before} $W {command} -o run.json -- sh -c 'exit 7'");
            assert_eq!(shell(&sandbox, &script).0, Some(7));
            assert_eq!(sandbox.json("run.json")["ending"]["exited"], 7);
        }
    }
}

#[test]
#[ignore = "needs root to become another user"]
fn an_ordinary_user_counts_their_own_process_and_no_other() {
    let sandbox = Sandbox::new();
    let program = Server::build(&sandbox);
    Outcome::of(sandbox.command("cp").args([WHYCPU, "."])).expect_status(0);
    let (mut own, foreign) =
        (Server::run(&mut sandbox.as_nobody(&program)), Server::run(&mut sandbox.command(&program)));
    for command in COMMANDS {
        let run = |target: &[&str]| {
            Outcome::of(sandbox.as_nobody("./whycpu").args([command, "-o", "run.json"]).args(target))
        };
        run(&["--", "sh", "-c", "exit 7"]).expect_status(7);
        run(&["--for", "100ms", &own.pid]).expect_status(0);
        own.expect_unharmed();
        run(&[&foreign.pid]).expect_error(2, "belongs to user 0");
    }
}
