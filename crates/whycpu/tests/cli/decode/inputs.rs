//! The kinds of input, whole and damaged.

use super::perf_data::{ANY_CPU, PerfData, Stamp};
use super::recorder::{PID, Recorded};
use crate::support::{Outcome, Sandbox, WHYCPU, assert_contains, named};
use std::fs;
use std::path::Path;
use whycpu_pt::sideband::Mapping;

const START: Stamp = Stamp { pid: PID, tid: PID, cpu: ANY_CPU, time: 10 };

fn per_thread(sandbox: &Sandbox, recorded: &Recorded, is_piped: bool) {
    let mut file = PerfData::new(false);
    file.exec(START, "detours", &recorded.mappings);
    file.trace(
        START,
        &recorded.encode(0..recorded.instructions.len(), 0),
        if is_piped { 1001 } else { 1 << 20 },
    );
    fs::write(sandbox.path("perf.data"), file.finish(is_piped)).unwrap();
}

/// The program moves from processor 1 to processor 0 in a deep call. Later another process runs it on 1.
fn per_cpu(sandbox: &Sandbox, recorded: &Recorded) {
    let (mut file, split, all) = (PerfData::new(true), 700, recorded.instructions.len());
    let [early, late] =
        [0, 1].map(|index| Stamp { cpu: 1 - index, time: 900 + 100_000 * u64::from(index), ..START });
    let other = Stamp { pid: 88, tid: 88, cpu: 1, time: 800_000 };
    file.exec(early, "detours", &recorded.mappings);
    file.exec(other, "other", &recorded.mappings);
    [early, late, other].into_iter().for_each(|at| file.switch(at, false));
    file.switch(Stamp { time: 5000, ..early }, true);
    file.trace(late, &recorded.encode(split..all, 101_000), 1 << 20);
    file.trace(early, &[recorded.encode(0..split, 1000), recorded.encode(0..all, 801_000)].concat(), 1 << 20);
    fs::write(sandbox.path("perf.data"), file.finish(false)).unwrap();
}

#[test]
fn perf_data_is_read_plain_or_from_a_pipe() {
    let sandbox = Sandbox::new();
    let recorded = Recorded::detours(&sandbox);
    for (is_piped, line) in
        [(false, "$0 decode --ips perf.data"), (true, "cat perf.data | $0 decode --ips -")]
    {
        per_thread(&sandbox, &recorded, is_piped);
        let outcome = Outcome::of(sandbox.command("sh").args(["-c", line, WHYCPU])).expect_status(0);
        assert!(outcome.stdout == recorded.addresses(), "{}", outcome.stderr);
    }
}

#[test]
fn a_thread_keeps_its_stack_when_it_moves_to_another_processor() {
    let sandbox = Sandbox::new();
    let recorded = Recorded::detours(&sandbox);
    per_cpu(&sandbox, &recorded);
    let (summary, each) = (sandbox.summary(&["decode", "perf.data"]), recorded.instructions.len());
    for name in ["detours", "other"] {
        assert_eq!(named(&summary["threads"], name)["instructions"], each);
    }
    assert_eq!(named(&summary["functions"], "main")["inclusive"], 2 * each);
    let listing = sandbox.run(&["decode", "perf.data"]).stdout;
    let headings: Vec<&str> = listing.lines().filter(|line| line.starts_with("-- ")).collect();
    assert_eq!(
        headings,
        ["-- thread 77 detours on CPU 1", "-- thread 77 detours on CPU 0", "-- thread 88 other on CPU 1"]
    );
}

#[test]
fn a_processor_s_trace_without_switches_says_that_it_mixes_threads() {
    let sandbox = Sandbox::new();
    let recorded = Recorded::detours(&sandbox);
    let says_so =
        || sandbox.summary(&["decode", "perf.data"])["caveats"].to_string().contains("as one thread");
    per_cpu(&sandbox, &recorded);
    assert!(!says_so());
    let (mut file, at) = (PerfData::new(true), Stamp { cpu: 0, ..START });
    file.exec(at, "detours", &recorded.mappings);
    file.trace(at, &recorded.encode(0..100, 1000), 1 << 20);
    fs::write(sandbox.path("perf.data"), file.finish(false)).unwrap();
    assert!(says_so());
}

#[test]
#[ignore = "needs perf"]
fn perf_finds_the_same_instructions() {
    let sandbox = Sandbox::new();
    let recorded = Recorded::detours(&sandbox);
    per_thread(&sandbox, &recorded, false);
    let theirs =
        Outcome::of(sandbox.command("perf").args(["script", "--itrace=i0ns", "-F", "ip"])).expect_status(0);
    let theirs: String =
        theirs.stdout.split_whitespace().map(|address| format!("{address:0>16}\n")).collect();
    assert!(theirs == sandbox.run(&["decode", "--ips", "perf.data"]).stdout);
}

#[test]
fn missing_code_is_named_and_can_be_supplied() {
    let sandbox = Sandbox::new();
    let recorded = Recorded::detours(&sandbox);
    let program = &recorded.mappings[0];
    fs::create_dir(sandbox.path("root")).unwrap();
    fs::rename(&program.path, sandbox.path("root/moved")).unwrap();
    let outcome = sandbox.run(&["decode", "run.pt"]).expect_status(0);
    assert_contains(&outcome.stdout, &format!("error: the code of {} is missing, offset 0x", program.path));
    assert_contains(&outcome.stdout, "resynced at ");

    let elf = format!("root/moved:{:#x}", program.address - program.offset);
    let raw =
        format!("root/moved:{}-{}:{}", program.offset, program.offset + program.length, program.address);
    for code in [["--elf", &elf], ["--raw", &raw]] {
        assert!(
            sandbox.run(&[&["decode", "--ips", "run.pt"], &code[..]].concat()).stdout == recorded.addresses()
        );
    }
    for mapping in &recorded.mappings {
        let copy = sandbox.path(&format!("root{}", mapping.path));
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        let original =
            if mapping == program { sandbox.path("root/moved") } else { mapping.path.clone().into() };
        std::os::unix::fs::symlink(original, copy).unwrap();
    }
    assert!(sandbox.run(&["decode", "--ips", "run.pt", "--symfs", "root"]).stdout == recorded.addresses());
}

#[test]
fn a_kernel_image_is_moved_to_where_the_kernel_ran() {
    let sandbox = Sandbox::new();
    let flags =
        ["-nostdlib", "-static", "-Wl,-Ttext=0xffffffff81000000,--build-id=none,--defsym=_text=_start"];
    let image = sandbox.compile("transaction.s", &flags);
    let address = 0xffff_ffff_b960_0000;
    let path = "[kernel.kallsyms]_text".into();
    let mut file = PerfData::new(false);
    let kernel = Mapping { pid: 0, cr3: 0, address, offset: address, length: 0x1000, path };
    file.exec(Stamp { pid: u32::MAX, tid: 0, ..START }, "", &[kernel]);
    let mut encoder = whycpu_pt::Encoder::default();
    encoder.enable(address);
    encoder.interrupt(address + 0x31);
    file.trace(START, &encoder.take(), 1 << 20);
    fs::write(sandbox.path("perf.data"), file.finish(false)).unwrap();
    assert_contains(&sandbox.run(&["decode", "perf.data"]).expect_status(0).stderr, "--kernel");
    assert_contains(
        &sandbox.run(&["decode", "perf.data", "--kernel", &image]).stdout,
        " K call      work -> inner",
    );
}

#[test]
fn address_spaces_are_told_apart_by_cr3() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("short"), [0x0f, 0x05]).unwrap();
    fs::write(sandbox.path("long"), [0x90, 0x90, 0x0f, 0x05]).unwrap();
    fs::write(
        sandbox.path("ptout.sideband"),
        "1.0 1 a000 1000 0 2 short\r\n\r\n1.0 2 b000 1000 0 4 long\r\n",
    )
    .unwrap();
    for (file, spaces) in [("ptout.0", [0xa000, 0xb000]), ("ptout.1", [0xb000, 0xb000])] {
        let mut encoder = whycpu_pt::Encoder::default();
        for cr3 in spaces {
            encoder.address_space(cr3);
            encoder.enable(0x1000);
            encoder.disable();
        }
        fs::write(sandbox.path(file), encoder.take()).unwrap();
    }
    let outcome =
        sandbox.run(&["decode", "ptout.0", "ptout.1", "ptout.sideband", "-o", "a.json"]).expect_status(0);
    assert_eq!(outcome.stdout.lines().filter(|line| line.starts_with("== ptout.")).count(), 2);
    assert_contains(&outcome.stdout, "disabled at b000:1004");
    assert_eq!(sandbox.json("a.json")["instructions"], 1 + 3 * 3);
}

#[test]
fn threads_that_share_a_trace_are_told_apart() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("code"), [0x90, 0x0f, 0x05]).unwrap();
    let stretches = [(8, 0x1000), (9, 0x1001), (8, 0x1000)].map(|(tid, address)| {
        let mut encoder = whycpu_pt::Encoder::default();
        encoder.switch_to(tid);
        encoder.enable(address);
        encoder.disable();
        encoder.take()
    });
    fs::write(sandbox.path("run.pt"), stretches.concat()).unwrap();
    let summary = sandbox.summary(&["decode", "run.pt", "--raw", "code:0x1000"]);
    let threads = summary["threads"].as_array().unwrap().iter();
    assert_eq!(threads.map(|it| [&it["tid"], &it["instructions"]]).collect::<Vec<_>>(), [[8, 4], [9, 1]]);
}

#[test]
fn threads_that_ran_at_once_keep_their_own_times() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("code"), [0x0f, 0x05]).unwrap();
    let stretches = [(9, [20, 40]), (8, [10, 30])].map(|(tid, times)| {
        let mut encoder = whycpu_pt::Encoder::default();
        encoder.switch_to(tid);
        for ticks in times {
            encoder.time(ticks);
            encoder.enable(0x1000);
            encoder.disable();
        }
        encoder.take()
    });
    fs::write(sandbox.path("run.pt"), stretches.concat()).unwrap();
    let listing = sandbox.run(&["decode", "run.pt", "--raw", "code:0x1000", "--absolute"]).stdout;
    let story = listing.lines().filter(|line| line.starts_with("--") || line.contains("enabled"));
    let story: Vec<&str> = story
        .map(|line| line.split_whitespace().nth(1 + usize::from(line.starts_with("--"))).unwrap())
        .collect();
    assert_eq!(story, ["8", "10", "9", "20", "8", "30", "9", "40"]);
}

#[test]
fn a_recording_that_would_take_far_more_than_its_size_is_refused() {
    let sandbox = Sandbox::new();
    let mapping = |index: u64| Mapping {
        pid: PID,
        cr3: 0,
        address: index << 12,
        offset: 0,
        length: 1,
        path: "a".into(),
    };
    let mut forking = PerfData::new(false);
    forking.exec(START, "parent", &(0..3000).map(mapping).collect::<Vec<_>>());
    for pid in 1000..4000 {
        forking.fork(START, pid);
        forking.map(Stamp { pid, tid: pid, ..START }, &mapping(5000));
    }
    let mut replacing = PerfData::new(false);
    (0..30_000).for_each(|offset| replacing.map(START, &Mapping { offset, ..mapping(1) }));
    let mut switching = PerfData::new(false);
    (0..100_000).for_each(|_| switching.switch(START, true));
    switching.compress(|records| zstd::bulk::compress(records, 1).unwrap());
    for (file, message) in
        [(forking, "map code too often"), (replacing, "map code too often"), (switching, "record without -z")]
    {
        fs::write(sandbox.path("perf.data"), file.finish(false)).unwrap();
        sandbox.run(&["decode", "perf.data"]).expect_error(2, message);
    }
    fs::write(sandbox.path("run.pt"), whycpu_pt::packet::PSB).unwrap();
    fs::write(sandbox.path("run.sideband"), "1 1 0 0 0 1 a\n".repeat(250_001)).unwrap();
    sandbox.run(&["decode", "run.pt"]).expect_error(2, "line 250001 is not within the limit");
    sandbox.run(&["decode", "run.pt", "--sideband", "/dev/zero"]).expect_error(2, "larger than 64 MiB");
}

#[test]
fn damage_inside_a_trace_is_a_result_and_an_unusable_file_an_error() {
    let sandbox = Sandbox::new();
    let recorded = Recorded::detours(&sandbox);
    per_cpu(&sandbox, &recorded);
    for name in ["run.pt", "perf.data"] {
        let whole = fs::read(sandbox.path(name)).unwrap();
        for round in 1..25 {
            let mut bytes = whole[..whole.len() * (round + 25) / 50].to_vec();
            bytes
                .iter_mut()
                .skip(400)
                .step_by(37 * round)
                .for_each(|byte| *byte = byte.wrapping_mul(round as u8) ^ 0x55);
            fs::write(sandbox.path("run.damaged"), bytes).unwrap();
            let outcome = sandbox.run(&["decode", "run.damaged", "-o", "a.whycpu"]);
            let is_refused = name == "perf.data" && outcome.status == Some(2);
            assert!(outcome.status == Some(0) || is_refused, "{}", outcome.stderr);
            sandbox.capture("a.whycpu");
        }
    }
    sandbox.run(&["decode", "step"]).expect_error(2, "no PSB packet");
    sandbox.run(&["decode", "absent.pt"]).expect_error(2, "cannot decode absent.pt");
    sandbox.run(&["decode", "run.pt", "--elf", "run.pt"]).expect_error(2, "--raw");
    sandbox.run(&["decode", "run.pt", "--sideband", "step"]).expect_error(2, "line 1 is not");
    sandbox.run(&["report", "perf.data"]).expect_error(2, "whycpu decode");
}

#[test]
#[ignore = "needs ../shared"]
fn real_recordings_have_the_packets_that_libipt_counts() {
    let shared = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/pt");
    for (file, counts) in [
        ("perf.data", [10, 69516, 12039, 149, 2802, 441, 24]),
        ("piped.perf.data", [10, 69470, 11878, 144, 3050, 428, 21]),
    ] {
        let (sandbox, path) = (Sandbox::new(), shared.join(file));
        let summary = sandbox.summary(&["decode", "--packets", path.to_str().unwrap()]);
        let found =
            ["psb", "tnt", "tip", "fup", "mtc", "pip", "tsc"].map(|name| summary["packets"][name].clone());
        assert_eq!(found, counts);
        let outcome = sandbox.run(&["decode", "--summary", path.to_str().unwrap()]).expect_status(0);
        assert_contains(&outcome.stdout, "/lib64/ld-2.23.so is missing");
    }
}
