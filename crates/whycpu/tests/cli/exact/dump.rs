//! The hidden flag `--dump-translation`.

use super::*;
use crate::support::assert_contains;

/// What is dumped of `function` in a program that makes so many `rounds`.
fn dump(sandbox: &Sandbox, options: &[&str], function: &str, rounds: &str) -> String {
    let program = build(sandbox, "dumped.c", &["-static"]);
    let arguments = [&["exact", "-q", "--dump-translation", function], options, &["--", &program, rounds]];
    sandbox.run(&arguments.concat()).expect_status(0).stderr
}

fn exits(dump: &str, reason: &str) -> u64 {
    let (_, table) = dump.split_once("Exits from the code cache, by reason:\n").unwrap();
    table.lines().find_map(|line| line.strip_suffix(reason)).map_or(0, |count| count.trim().parse().unwrap())
}

#[test]
fn a_function_is_shown_with_each_of_its_translations() {
    let dump = dump(&Sandbox::new(), &["--promote-at-once"], "scale", "0");
    let fragments: Vec<_> = dump.split("Fragment ").skip(1).collect();
    for tier in ["(baseline)", "(optimized)", "(leaf)"] {
        assert!(fragments.iter().any(|fragment| fragment.contains(tier)), "no {tier} in {dump}");
    }
    for fragment in fragments {
        let (original, translated) = fragment.split_once("; translated").unwrap();
        assert_contains(original, "imul r11, rdi, 0x1234");
        assert_contains(translated, "imul rsi, rdi, 0x1234");
    }
}

#[test]
fn each_exit_is_counted_once_under_its_reason() {
    let sandbox = Sandbox::new();
    let (few, many) = (dump(&sandbox, &[], "missing", "3"), dump(&sandbox, &[], "missing", "10"));
    assert_contains(&few, "No function called `missing` was translated.");
    // The service deals with a marker, and the tracer with a hooked call.
    assert_eq!((exits(&few, "emulate"), exits(&many, "emulate")), (3, 10));
    assert_eq!(exits(&many, "before system call") - exits(&few, "before system call"), 7);
    assert!(exits(&few, "unlinked branch") > 0, "{few}");
}

#[test]
fn the_stepper_has_no_translation_to_show() {
    let arguments = ["exact", "--engine", "step", "--dump-translation", "main", "--", "true"];
    Sandbox::new().run(&arguments).expect_error(125, "translates nothing");
}
