//! Counts that are known by construction, and the two engines on each kind of executable.

use super::*;

#[test]
fn hand_written_code_has_the_counts_in_its_comments() {
    let sandbox = Sandbox::new();
    let program = build(&sandbox, "known.S", &["-nostdlib", "-static"]);
    let (summary, profile) = agree(&sandbox, &[], &[&program], 0);
    let expected = [
        ("_start", 41, 0),
        ("branches", 40, 10),
        ("copy", 9, 1),
        ("tail", 2, 1),
        ("loops", 9, 1),
        ("pops", 1, 1),
        ("table", 20, 1),
        ("falls", 1, 1),
        ("fallen", 1, 1),
    ];
    for (name, cost, calls) in expected {
        assert_eq!(cost_and_calls(&summary, name), (cost, calls), "{name}");
    }
    assert_eq!(named(&summary["functions"], "tail")["inclusive"], 11);
    assert_eq!((&summary["instructions"], &summary["complete"]), (&124.into(), &true.into()));
    let exact = profile.exact.unwrap();
    assert_eq!((exact.rep_iterations[0].1, exact.system_calls), (101, vec![("exit_group".to_owned(), 1)]));
}

#[test]
fn the_engines_agree_on_static_dynamic_and_relocated_programs() {
    let sandbox = Sandbox::new();
    for linking in ["-static", "-static-pie", "-no-pie", "-pie"] {
        agree(&sandbox, &[], &[&build(&sandbox, "state.c", &["-fPIE", linking])], 0);
    }
}

#[test]
fn a_call_through_the_plt_is_a_call_to_its_target() {
    let sandbox = Sandbox::new();
    let program = build(&sandbox, "jit.c", &["-Wl,-z,lazy"]);
    let (summary, _) = agree(&sandbox, &[], &[&program], 0);
    let name =
        |index: &Value| summary["functions"][index.as_u64().unwrap() as usize]["name"].as_str().unwrap();
    let edges = summary["edges"].as_array().unwrap();
    let edge = edges
        .iter()
        .find(|edge| name(&edge["caller"]) == "main" && name(&edge["callee"]).ends_with("mprotect"));
    assert_eq!(edge.unwrap()["calls"], 41);
    assert!(
        summary["functions"]
            .as_array()
            .unwrap()
            .iter()
            .all(|row| !row["name"].as_str().unwrap().ends_with("@plt"))
    );
}

#[test]
fn a_deterministic_program_counts_the_same_on_every_launch() {
    let sandbox = Sandbox::new();
    let (_, profile) = count(&sandbox, &["--repeat", "4"], &[&build(&sandbox, "state.c", &[])], 0);
    assert_eq!(profile.exact.as_ref().unwrap().repeats, [profile.total_cost(); 4]);
}

#[test]
fn repeatable_fixes_random_bytes_the_stack_and_the_cpu() {
    let sandbox = Sandbox::new();
    let program = build(&sandbox, "random.c", &["-static"]);
    let (first, profile) = agree(&sandbox, &["--repeatable"], &[&program], 0);
    let (second, _) = count(&sandbox, &["--repeatable"], &[&program, "moves the stack"], 0);
    assert_eq!(cost_and_calls(&first, "spin"), cost_and_calls(&second, "spin"));
    assert!(profile.caveats.concat().contains("predictable"));
}

#[test]
fn a_command_keeps_its_streams_and_its_status() {
    let sandbox = Sandbox::new();
    let outcome =
        sandbox.run(&["exact", "--", "sh", "-c", "echo out; echo err >&2; exit 3"]).expect_status(3);
    assert_eq!(outcome.stdout, "out\n");
    assert!(
        outcome.stderr.starts_with("err\n") && outcome.stderr.contains("instructions"),
        "{}",
        outcome.stderr
    );
    sandbox.run(&["exact", "--", "no-such-program"]).expect_error(127, "cannot find");
    sandbox.run(&["exact", "--", "/"]).expect_error(126, "folder");
    sandbox.run(&["exact", "--range", "5-4", "--", "true"]).expect_error(125, "must be the higher");
    sandbox.run(&["exact", "4194400"]).expect_error(2, "no process has PID");
}
