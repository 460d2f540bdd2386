//! `whycpu ssp`.

use super::*;
use crate::support::{Outcome, assert_contains};

/// The range of `spin` in `program`, as two arguments.
fn spin_range(sandbox: &Sandbox, program: &str) -> [String; 2] {
    let symbols = Outcome::of(sandbox.command("nm").arg(program)).expect_status(0).stdout;
    let start =
        u64::from_str_radix(&symbols.lines().find(|line| line.ends_with(" T spin")).unwrap()[..16], 16)
            .unwrap();
    [format!("{start:#x}"), format!("{:x}", start + 6)]
}

#[test]
fn it_counts_a_range_into_gmon() {
    let sandbox = Sandbox::new();
    let program = build(&sandbox, "marked.c", &[]);
    let [low, high] = spin_range(&sandbox, &program);
    let total = count(&sandbox, &[], &[&program, "none"], 0).1.total_cost();
    let printed = sandbox.run(&["ssp", "-l", &low, &high, &program, "none"]).expect_status(0).stderr;
    assert_contains(&printed, &format!("total cycles: {total}, counted cycles: 20404\n"));
    assert_contains(&printed, "libc.so.6");
    let flat = Outcome::of(sandbox.command("gprof").args(["-b", "-p", &program])).expect_status(0).stdout;
    let row: Vec<_> = flat.lines().find(|line| line.ends_with(" spin")).unwrap().split_whitespace().collect();
    assert_eq!((row[0], row[2], row[3]), ("100.00", "20404.00", "4"));
    sandbox.run(&["ssp", "1", "2", &program, "none"]).expect_error(125, "no instruction of marked ran");
}

#[test]
fn markers_and_threads_choose_what_counts() {
    let sandbox = Sandbox::new();
    let program = build(&sandbox, "marked.c", &[]);
    let [low, high] = spin_range(&sandbox, &program);
    let cases: [(&[&str], &str, u64); 4] = [
        (&["-d"], "ssp", 201),
        (&["-d", "-e"], "ssp", 10_202),
        (&[], "ours", 10_202),
        (&["-s"], "ours", 20_203),
    ];
    for (flags, whose, counted) in cases {
        let printed = sandbox
            .run(&[&["ssp", "-v"], flags, &[&low, &high, &program, whose]].concat())
            .expect_status(0)
            .stderr;
        assert_contains(&printed, &format!("counted cycles: {counted}\n"));
        assert_contains(&printed, "ssp off");
    }
}

#[test]
fn every_address_is_listed_in_order() {
    let sandbox = Sandbox::new();
    let program = build(&sandbox, "known.S", &["-nostdlib", "-static"]);
    let printed = sandbox.run(&["ssp", "-c", "-t", "0", "ffffffff", &program]).expect_status(0).stderr;
    let listed = sandbox.text("trace.ssp");
    assert_eq!(printed, format!("{listed}total cycles: 124, counted cycles: 124\n"));
    let mut addr2line = sandbox.command("addr2line");
    let names =
        Outcome::of(addr2line.args(["-f", "-e", &program]).args(listed.lines())).expect_status(0).stdout;
    let mut functions: Vec<_> = names.lines().step_by(2).collect();
    functions.dedup();
    assert_eq!(
        functions[20..],
        [
            "_start", "copy", "_start", "tail", "loops", "_start", "pops", "_start", "table", "_start",
            "falls", "fallen", "_start"
        ]
    );
}
