//! The call listing.

use super::recorder::Recorded;
use crate::support::{Sandbox, assert_contains};
use whycpu_pt::packet::{Ip, Packet};

/// Where the LOCATION column starts.
const LOCATION: usize = 66;

fn listing(sandbox: &Sandbox, arguments: &[&str]) -> String {
    sandbox.run(arguments).expect_status(0).stdout
}

/// Each line's class and indented location, without offsets.
fn outline(listing: &str) -> Vec<String> {
    let rows = listing.lines().filter(|line| line.starts_with(' ') && !line.contains("REF#"));
    let rows = rows.map(|row| {
        let words = row[LOCATION..].split(' ').map(|word| word.split('+').next().unwrap());
        format!("{} {}", row[LOCATION - 8..LOCATION].trim(), words.collect::<Vec<_>>().join(" "))
    });
    rows.collect()
}

#[test]
fn depth_stays_right_across_tail_calls_longjmp_exceptions_and_signals() {
    let sandbox = Sandbox::new();
    Recorded::detours(&sandbox);
    let text = listing(&sandbox, &["decode", "run.pt", "-o", "run.whycpu"]);
    assert!(text.starts_with("== run.pt"));
    let columns: Vec<&str> = text.lines().nth(1).unwrap().split_whitespace().collect();
    assert_eq!(columns, ["REF#", "TIME", "DELTA", "INSNs", "@", "ICLASS", "LOCATION"]);
    let saved = listing(&sandbox, &["report", "run.whycpu", "--calls"]);
    for lines in [outline(&text), outline(&saved)] {
        assert_eq!(lines.iter().filter(|line| *line == "call main -> landmark").count(), 7);
        assert_eq!(lines.iter().filter(|line| *line == "return landmark -> main").count(), 7);
        assert_eq!(lines.iter().filter(|line| *line == "call   nest -> hop").count(), 2);
        let lines = lines.join("\n");
        assert_contains(&lines, "call main -> hop\njump hop -> leaf\nreturn leaf -> main\n");
        assert_contains(&lines, "[81] descend -> leaf\n");
        assert_contains(&lines, "\ncall         descend -> escape\n");
        assert_contains(&lines, "\ncall     handle -> leaf\n");
    }
}

#[test]
fn the_columns_add_up() {
    let sandbox = Sandbox::new();
    let recorded = Recorded::detours(&sandbox);
    let text = listing(&sandbox, &["decode", "run.pt"]);
    let (mut instructions, mut time) = (0, 0);
    for row in text.lines().filter(|line| line.starts_with(' ')).skip(1) {
        let numbers: Vec<usize> =
            row.split_whitespace().take(4).map(|it| it.replace('.', "").parse().unwrap()).collect();
        (time, instructions) = (time + numbers[2], instructions + numbers[3]);
        assert_eq!(numbers[..2], [instructions, time], "{row}");
        assert!(!row.contains(" U return ") || time == instructions, "{row}");
    }
    assert_eq!(instructions, recorded.instructions.len());
}

#[test]
fn filters_narrow_it_and_options_widen_it() {
    let sandbox = Sandbox::new();
    let recorded = Recorded::detours(&sandbox);
    let with = |options: &[&str]| listing(&sandbox, &[&["decode", "run.pt"], options].concat());
    let hop = ["call main -> hop", "jump hop -> leaf", "return leaf -> main"];
    assert_eq!(outline(&with(&["--function", "hop"]))[..4], [&hop[..], &["call nest -> hop"]].concat());
    assert_eq!(
        outline(&with(&["--function", "desc*", "--depth", "1"]))[..2],
        ["call main -> descend", "return descend -> main"]
    );
    assert_eq!(
        outline(&with(&["--from", "1ns", "--to", "3ns"])),
        ["call main -> landmark", "return landmark -> main"]
    );
    assert_eq!(outline(&with(&["--thread", "1"])), [""; 0]);
    sandbox.run(&["decode", "run.pt", "--function", "hip"]).expect_error(2, "no function matches hip");
    assert_eq!(with(&["--thread", "77"]), with(&[]));
    assert_contains(&with(&["--lines"]), "-> landmark (detours.cpp:12)");
    assert_contains(&with(&["--absolute"]), " 0.000001000 ");
    assert_contains(&with(&["--addresses"]), &format!("[{:x}]", recorded.instructions[0].address));

    let text = with(&["--instructions"]);
    let instructions: Vec<&str> =
        text.lines().filter(|line| line.contains(": ") && line.contains(" U ")).collect();
    assert_eq!(instructions.len(), recorded.instructions.len());
    assert!(instructions[0].ends_with(" ENA"), "{}", instructions[0]);
    assert_contains(instructions.last().unwrap(), ": 0f 05                 syscall DIS");
}

#[test]
fn transactions_the_kernel_and_exec_keep_their_depth() {
    use Packet::*;
    let sandbox = Sandbox::new();
    let program =
        sandbox.compile("transaction.s", &["-nostdlib", "-static", "-Wl,-Ttext=0x10000,--build-id=none"]);
    // syscall entry: sysretq
    std::fs::write(sandbox.path("kernel"), [0x48, 0x0f, 0x07]).unwrap();
    let (at, kernel) = (|offset: u64| Ip::Full(0x10000 + offset), Ip::Full(0xffff_8000_0000_0000));
    let [begin, abort] = [true, false].map(|inside| ModeTsx { inside, aborted: !inside });
    let mut bytes = Vec::new();
    let start = [Psb, Tsc(100), Cbr(30), PsbEnd, TipPge(at(0))];
    let transaction = [begin, Fup(at(0x10)), Mtc(1), Tsc(150), Tsc(160), abort, Fup(at(0x31)), Tip(at(0x20))];
    let system_calls =
        [Tip(kernel), Cyc(5), Tip(at(0x22)), TipPgd(Ip::Suppressed), TipPge(at(0)), Fup(at(0x10))];
    let end = [TipPgd(Ip::Suppressed), Stop];
    [&start[..], &transaction, &system_calls, &end].concat().into_iter().for_each(|it| it.write(&mut bytes));
    std::fs::write(sandbox.path("run.pt"), bytes).unwrap();
    let arguments = ["decode", "run.pt", "--lost", "--elf", &program, "--raw", "kernel:0xffff800000000000"];
    let text = listing(&sandbox, &arguments);
    assert_eq!(
        outline(&text),
        [
            "- frequency 3.0 GHz",
            "- enabled at _start",
            "call _start -> work",
            "-   transaction",
            "-   time",
            "call   work -> inner",
            "-     aborted",
            "-   interrupted inner -> work",
            "fcall   work -> 0:ffff800000000000",
            "freturn   0:ffff800000000000 -> work [lost 0 MTC, 1 CYC]",
            "-   disabled at work [lost 0 MTC, 1 CYC]",
            "- enabled at _start [lost 0 MTC, 1 CYC]",
            "call _start -> work [lost 0 MTC, 1 CYC]",
            "-   interrupted at work [lost 0 MTC, 1 CYC]",
            "- stopped [lost 0 MTC, 1 CYC]",
        ]
    );
    assert_contains(&text, " K freturn ");
}
