//! Recordings of machines and events that the test machine lacks, written byte by byte.

use crate::decode::perf_data::{pair, record, text, words};
use crate::support::{Sandbox, assert_contains, named};
use serde_json::{Value, json};

const KERNEL: u16 = 1;
const USER: u16 = 2;
const PID: u32 = 7;
const FREQUENCY: u64 = 1 << 10;
/// `type` and `config`.
const CYCLES: (u32, u64) = (0, 0);
const INSTRUCTIONS: (u32, u64) = (0, 1);
const CPU_CLOCK: (u32, u64) = (1, 0);
const PAGE_FAULTS: (u32, u64) = (1, 2);

/// A piped recording. Its events have the ids 0, 1 and so on.
struct Written {
    bytes: Vec<u8>,
    time: u64,
}

impl Written {
    /// Each event has a name, unless that is empty, a kind and its flags, and a period or frequency of 1,000.
    fn new(events: &[(&str, (u32, u64), u64)]) -> Self {
        const ID_IP_TID_TIME_CHAIN_PERIOD: u64 = 0x1_0127;
        let mut bytes = [&b"PERFILE2"[..], &words(&[16])].concat();
        let mut names = words(&[12, pair(events.len() as u32, 0)]);
        for (id, &(name, (kind, config), flags)) in (0..).zip(events) {
            let attributes = [pair(kind, 64), config, 1000, ID_IP_TID_TIME_CHAIN_PERIOD, 0, flags, 0, 0, id];
            bytes.extend(record(64, 0, &words(&attributes)));
            names.extend([words(&[pair(0, text(name).len() as u32)]), text(name)].concat());
        }
        bytes.extend(record(80, 0, &names));
        Self { bytes, time: 0 }
    }

    fn map(&mut self, pid: u32, [start, length, offset]: [u64; 3], path: &str) {
        let fields = words(&[pair(pid, pid), start, length, offset]);
        self.bytes.extend(record(1, if pid == PID { USER } else { KERNEL }, &[fields, text(path)].concat()));
    }

    /// Generated functions of 16 bytes each from address 0x1000 on, with their perf map beside the recording.
    fn generate(&mut self, sandbox: &Sandbox, names: &[&str]) {
        self.map(PID, [0x1000, 0x1000, 0], "//anon");
        let lines = (0x100..).zip(names).map(|(start, name)| format!("{start:x}0 10 {name}\n"));
        std::fs::write(sandbox.path(&format!("perf-{PID}.map")), lines.collect::<String>()).unwrap();
    }

    fn sample(&mut self, count: usize, event: u64, period: u64, mode: u16, ip: u64, chain: &[u64]) {
        for _ in 0..count {
            self.time += 1_000_000;
            let fields = [event, ip, pair(PID, PID), self.time, period, chain.len() as u64];
            self.bytes.extend(record(9, mode, &words(&[&fields, chain].concat())));
        }
    }

    fn save(&self, sandbox: &Sandbox) {
        std::fs::write(sandbox.path("perf.data"), &self.bytes).unwrap();
    }

    fn summary(&self, sandbox: &Sandbox) -> Value {
        self.save(sandbox);
        sandbox.summary(&["report", "perf.data", "-o", "a.folded", "-o", "a.whycpu"])
    }
}

fn default_cost(sandbox: &Sandbox) -> String {
    sandbox.capture("a.whycpu").shown_cost().name.clone()
}

#[test]
fn samples_weigh_their_period_and_page_faults_are_no_cpu_time() {
    let sandbox = Sandbox::new();
    let mut file = Written::new(&[("", PAGE_FAULTS, FREQUENCY)]);
    file.generate(&sandbox, &["trickle", "flood"]);
    file.sample(90, 0, 10, USER, 0x1000, &[]);
    file.sample(10, 0, 810, USER, 0x1010, &[]);
    let summary = file.summary(&sandbox);
    assert_eq!((&summary["samples"], &summary["costs"]), (&json!(100), &json!({"page-faults": 9000})));
    let flood = &summary["functions"][0];
    assert_eq!((&flood["name"], &flood["self"]), (&json!("flood"), &json!(90)));
    assert_eq!(flood["costs"]["page-faults"]["self"], 8100);
    let thread = &summary["threads"][0];
    assert_eq!([&thread["user_seconds"], &thread["cpu_percent"], &summary["rate_hz"]], [&Value::Null; 3]);
}

#[test]
fn a_hybrid_cpu_s_events_are_added_up_and_its_cycles_come_first() {
    let sandbox = Sandbox::new();
    let on = |pmu: u64, (kind, config): (u32, u64)| (kind, pmu << 32 | config);
    for (names, cycles, instructions) in [
        (
            ["cpu_core/instructions/", "cpu_atom/instructions/", "cpu_core/cycles/", "cpu_atom/cycles/"],
            "cycles",
            "instructions",
        ),
        (
            [
                "cpu_core/instructions/u",
                "cpu_atom/instructions/u",
                "cpu_core/cycles:ppp/",
                "cpu_atom/cycles:pp/",
            ],
            "cycles:ppp",
            "instructions:u",
        ),
        ([""; 4], "cycles", "instructions"),
    ] {
        let kinds = [on(4, INSTRUCTIONS), on(8, INSTRUCTIONS), on(4, CYCLES), on(8, CYCLES)];
        let mut events: Vec<_> = names.into_iter().zip(kinds).map(|(name, kind)| (name, kind, 0)).collect();
        events.extend([("cpu-clock", CPU_CLOCK, 0), ("dummy:HG", (1, 9), 0), ("major-faults", (1, 6), 0)]);
        let mut file = Written::new(&events);
        for (event, count) in (0..).zip([50, 40, 4, 3, 5]) {
            file.sample(count, event, 1_000_000, USER, 0x1000, &[]);
        }
        let summary = file.summary(&sandbox);
        let costs =
            json!({cycles: 7_000_000, instructions: 90_000_000, "cpu-clock": 5_000_000, "major-faults": 0});
        assert_eq!((&summary["costs"], default_cost(&sandbox)), (&costs, cycles.into()));
        assert_eq!((&summary["samples"], &summary["threads"][0]["user_seconds"]), (&json!(7), &json!(0.005)));
    }
}

#[test]
fn cycles_tell_cpu_time_only_at_a_steady_rate() {
    let sandbox = Sandbox::new();
    for (flags, seconds) in [(FREQUENCY, json!(0.02)), (0, Value::Null)] {
        let mut file = Written::new(&[("cycles", CYCLES, flags), ("cycles", CYCLES, flags)]);
        file.sample(20, 0, 3000, USER, 0x1000, &[]);
        file.sample(10, 1, 5000, USER, 0x1000, &[]);
        let summary = file.summary(&sandbox);
        // These two count the same cycles, so they are not added up.
        assert_eq!(summary["costs"], json!({"cycles": 60_000, "cycles#2": 50_000}));
        assert_eq!(summary["threads"][0]["user_seconds"], seconds);
    }
}

#[test]
fn the_mode_of_a_sample_tells_the_kernel_wherever_it_lies() {
    let sandbox = Sandbox::new();
    let [in_kernel, in_user] = [-128i64, -512].map(|marker| marker as u64);
    // A 32-bit kernel lies below 4 GiB, and that of s390 at the same addresses as programs.
    for (kernel, is_listed) in [(0xc000_8000, true), (0xc000_8000, false), (0x1000, true)] {
        let mut file = Written::new(&[("cpu-clock", CPU_CLOCK, 0)]);
        if is_listed {
            file.map(u32::MAX, [kernel, 0x10_0000, kernel], "[kernel.kallsyms]_stext");
        }
        file.generate(&sandbox, &["main", "work"]);
        file.sample(3, 0, 1_000_000, KERNEL, kernel + 4, &[in_kernel, kernel + 4, in_user, 0x1014, 0x1010]);
        let summary = file.summary(&sandbox);
        assert_eq!(sandbox.text("a.folded"), "main;work;[kernel] 3000000\n");
        assert_eq!(named(&summary["modules"], "[kernel]")["samples"], 3);
        assert_eq!(summary["threads"][0]["kernel_seconds"], 0.003);
    }
}

#[test]
fn kernel_names_from_another_boot_are_moved_to_the_recorded_one() {
    let sandbox = Sandbox::new();
    const RECORDED: u64 = 0xffff_ffff_8100_0100;
    let folder = sandbox.path("cache/.build-id/11").join("11".repeat(19));
    std::fs::create_dir_all(&folder).unwrap();
    let list = ["000 T _stext", "010 T first", "110 T second", "200 T _etext", "300 t in_module"];
    std::fs::write(folder.join("kallsyms"), list.map(|line| format!("ffffffff81000{line}\n")).concat())
        .unwrap();
    let mut file = Written::new(&[("cpu-clock", CPU_CLOCK, 0)]);
    let build_id = [&[0xff; 4][..], &[0x11; 20], &[0; 4], &text("[kernel.kallsyms]")].concat();
    file.bytes.extend(record(67, KERNEL, &build_id));
    file.map(u32::MAX, [RECORDED, 0x200, RECORDED], "[kernel.kallsyms]_stext");
    file.sample(1, 0, 2, KERNEL, RECORDED + 0x20, &[]);
    file.sample(1, 0, 1, KERNEL, RECORDED + 0x310, &[]);
    file.save(&sandbox);
    let mut report = sandbox.command(crate::support::WHYCPU);
    report.args(["report", "perf.data", "--format", "folded"]).env("PERF_BUILDID_DIR", sandbox.path("cache"));
    let folded = crate::support::Outcome::of(&mut report).expect_status(0).stdout;
    assert_contains(&folded, "first 2\n");
    assert_contains(&folded, "[kernel] 1\n");
}

#[test]
fn damaged_and_unknown_records_do_no_harm() {
    let sandbox = Sandbox::new();
    let mut file = Written::new(&[("", (1, 99), 0)]);
    // An MMAP2 record whose build id is longer than any.
    file.bytes.extend(record(
        10,
        USER | 1 << 14,
        &words(&[pair(PID, PID), 0x1000, 0x1000, 0, 200, 0, 0, 5, 0]),
    ));
    file.sample(2, 0, 5, USER, 0x1000, &[]);
    assert_eq!(file.summary(&sandbox)["costs"], json!({"type 1 config 0x63": 10}));
    file.sample(2, 0, u64::MAX, USER, 0x1000, &[]);
    file.save(&sandbox);
    sandbox.run(&["report", "perf.data"]).expect_error(2, "too large to be true");
}
