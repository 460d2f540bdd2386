//! Machines unlike this one: gVisor, many CPUs, Intel's top-down events, and the shipped unit.

use crate::loads::{number, pool};
use crate::support::{Outcome, Sandbox, WHYCPU, assert_contains, checkout};
use serde_json::Value;
use std::fs;
use whycpu_linux::machine::online_cpus;

impl Sandbox {
    /// Runs `script` with mounts of its own. `pretending` runs a command under `other_machine.c`.
    fn on_other_machine(&self, script: &str) -> Outcome {
        let shim = self.compile("other_machine.c", &["-shared", "-fPIC", "-ldl"]);
        fs::copy(WHYCPU, self.path("whycpu")).unwrap();
        let real_cpus = online_cpus().unwrap().last().unwrap() + 1;
        let script = format!("pretending='env LD_PRELOAD={shim} REAL_CPUS={real_cpus}'\n{script}");
        Outcome::of(self.isolated("sh").args(["-ec", &script])).expect_status(0)
    }

    /// Runs `script` in gVisor, which keeps its writes to itself, and gives the JSON values that it prints.
    fn in_gvisor(&self, script: &str) -> Vec<Value> {
        let mut runsc = self.command("timeout");
        runsc.args(["--signal=KILL", "300", "runsc", "--root"]).arg(self.path("runsc")).args([
            "--network=none",
            "--ignore-cgroups",
            "do",
        ]);
        let script = format!("cd {}; whycpu={WHYCPU}\n{script}", self.path("").display());
        let printed = Outcome::of(runsc.args(["sh", "-ec", &script])).expect_status(0).stdout;
        serde_json::Deserializer::from_str(&printed).into_iter().map(Result::unwrap).collect()
    }
}

#[test]
#[ignore = "needs root and runsc"]
fn in_gvisor_a_command_is_sampled_to_its_end() {
    let sandbox = Sandbox::new();
    let script =
        format!("$whycpu inspect --format json -o - -- sh -c '{} work 1000 >&2; true'", sandbox.loads());
    let summary = &sandbox.in_gvisor(&script)[0];
    assert_eq!(summary["functions"][0]["name"], "crunch");
    assert!(number(&summary["complete_stacks"]) > 0.9 * number(&summary["samples"]), "{summary:#}");
}

#[test]
#[ignore = "needs root and runsc"]
#[cfg(target_arch = "x86_64")]
fn in_gvisor_a_process_is_counted_and_goes_on() {
    let sandbox = Sandbox::new();
    let script = format!(
        "{} work 1000000 >&2 &
        for command in exact exact exact trace; do $whycpu $command $! --for 300ms --format json -o -; done
        kill $!
        $whycpu doctor --format json",
        sandbox.loads()
    );
    let printed = sandbox.in_gvisor(&script);
    for summary in &printed[..3] {
        assert_eq!(summary["functions"][0]["name"], "crunch", "{summary:#}");
    }
    let obstacle = |start: &str| {
        let checks = printed[4]["checks"].as_array().unwrap();
        checks.iter().find(|check| check["what"].as_str().unwrap().starts_with(start)).unwrap()["obstacle"]
            .clone()
    };
    assert_eq!(obstacle("Sampling"), "this kernel or sandbox offers no perf events");
    assert_eq!([obstacle("Attaching"), obstacle("The translator")], [Value::Null, Value::Null]);
}

#[test]
#[ignore = "needs root for mounts, and perf events"]
fn with_many_cpus_whole_stack_copies_fit() {
    let sandbox = Sandbox::new();
    let script = "echo 0-63 > online; mount --bind online /sys/devices/system/cpu/online
        $pretending ./whycpu doctor --format json";
    let report = sandbox.on_other_machine(script).json();
    let checks = report["checks"].as_array().unwrap();
    let buffers = checks.iter().find(|check| check["what"] == "Buffers for deep stacks").unwrap();
    assert_eq!(buffers["obstacle"], Value::Null);
}

#[test]
#[ignore = "needs root to become another user, and kernel.perf_event_paranoid of 1 or 2"]
fn with_many_cpus_every_busy_thread_is_sampled() {
    let sandbox = Sandbox::new();
    let script = format!(
        "echo 0-255 > online; mount --bind online /sys/devices/system/cpu/online; chmod 777 .; ulimit -n 4096
        setpriv --reuid 65534 --regid 65534 --clear-groups sh -ec \"mkfifo ready
            taskset -c {} {} throng 150 > ready & read line < ready
            $pretending ./whycpu inspect \\$! --for 2s -q -o out.json\"",
        online_cpus().unwrap()[0],
        sandbox.loads()
    );
    sandbox.on_other_machine(&script);
    let summary = sandbox.json("out.json");
    assert_eq!((pool(&summary, "dozer").len(), &summary["sampler"]), (150, &"perf".into()));
    assert!(!summary["caveats"].to_string().contains("could not be sampled"), "{:#}", summary["caveats"]);
    assert_eq!(summary["functions"][0]["name"], "crunch");
}

#[test]
#[ignore = "needs root for mounts, and perf events"]
fn top_down_events_are_counted_under_slots() {
    let sandbox = Sandbox::new();
    for (file, text) in [
        ("type", "4"),
        ("format/event", "config:0-7"),
        ("format/umask", "config:8-15"),
        ("events/slots", "event=0x00,umask=0x4"),
        ("events/topdown-retiring", "event=0x00,umask=0x80"),
        ("events/topdown-be-bound", "event=0x00,umask=0x83"),
    ] {
        let path = sandbox.path("devices/cpu").join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    let run = |line: &str| {
        let script =
            format!("mount --bind devices /sys/bus/event_source/devices; $pretending ./whycpu {line}");
        sandbox.on_other_machine(&script)
    };
    for (events, rows) in [
        ("topdown-retiring", &["topdown-retiring", "slots"][..]),
        (
            "r1c0,topdown-be-bound,slots,topdown-retiring",
            &["r1c0", "topdown-be-bound", "slots", "topdown-retiring"],
        ),
        ("{topdown-retiring,r1c0,slots}", &["topdown-retiring", "r1c0", "slots"]),
        ("cpu/topdown-be-bound/u,slots", &["cpu/topdown-be-bound/u", "slots", "slots:u"]),
    ] {
        let summary = run(&format!("stat -e '{events}' --format json -o - -- true")).json();
        let counters = summary["counters"].as_array().unwrap();
        assert_eq!(Vec::from_iter(counters.iter().map(|row| &row["event"])), rows);
        assert!(counters.iter().all(|row| row["count"].as_u64() > Some(0)), "{summary:#}");
    }
    let listed = run("events topdown-retiring").stdout;
    assert!(listed.lines().any(|line| line.contains("topdown-retiring") && line.contains("yes")), "{listed}");
}

#[test]
#[ignore = "needs systemd-analyze"]
fn the_unit_watches_a_name_with_a_dash_by_perf_events() {
    let sandbox = Sandbox::new();
    let unit = fs::read_to_string(checkout("packaging/whycpu-watch@.service")).unwrap();
    fs::write(sandbox.path("whycpu-watch@.service"), unit.replace("/usr/bin/whycpu", WHYCPU)).unwrap();
    let mut verify = sandbox.command("systemd-analyze");
    verify
        .env("SYSTEMD_UNIT_PATH", format!("{}:", sandbox.path("").display()))
        .env("SYSTEMD_LOG_LEVEL", "debug");
    let dump = Outcome::of(verify.args(["verify", "whycpu-watch@php-fpm.service"])).expect_status(0).stdout;
    assert_contains(&dump, " watch php-fpm --sampler perf ");
    assert_contains(&dump, " cap_sys_admin ");
}
