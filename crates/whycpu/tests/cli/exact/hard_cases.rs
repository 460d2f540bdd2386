//! What a translator easily gets wrong. `spin(n)` runs 2n + 1 instructions.

use super::*;
use crate::support::assert_contains;

#[test]
fn handlers_see_the_original_state_and_faults_do_not_count() {
    let sandbox = Sandbox::new();
    let (summary, _) = agree(&sandbox, &[], &[&build(&sandbox, "faults.c", &["-static"])], 0);
    assert_eq!(cost_and_calls(&summary, "loads"), (50, 10));
}

#[test]
fn signals_at_any_moment_change_no_result_and_no_count() {
    let sandbox = Sandbox::new();
    let program = build(&sandbox, "storm.c", &["-static"]);
    // With `--only`, calls and blocks are logged, which takes other code.
    for options in [&[][..], &["--promote-at-once"], &["--only", "main"], &["--simulate"]] {
        let command =
            [&["exact", "-q", "-o", "run.json", "-o", "run.whycpu"], options, &["--", &program]].concat();
        let printed = sandbox.run(&command).expect_status(0).stdout;
        let numbers: Vec<u64> = printed.split_whitespace().map(|number| number.parse().unwrap()).collect();
        let (rounds, signals, summary) = (numbers[0], numbers[1], sandbox.json("run.json"));
        assert_eq!(cost_and_calls(&summary, "work"), (13 * rounds + 8 * (rounds / 20000), rounds / 20000));
        assert_eq!(cost_and_calls(&summary, "leaf"), (9 * rounds, 3 * rounds));
        assert_eq!(cost_and_calls(&summary, "deep_leaf"), (6 * rounds + rounds / 8, rounds));
        assert_eq!(cost_and_calls(&summary, "hop"), (rounds, rounds));
        assert_eq!(cost_and_calls(&summary, "spin"), (21 * signals, signals));
        addresses(&sandbox.capture("run.whycpu"));
    }
}

#[test]
fn shortcuts_keep_flags_return_addresses_and_faults() {
    let sandbox = Sandbox::new();
    agree(&sandbox, &[], &[&build(&sandbox, "shortcuts.c", &["-static"])], 0);
}

#[test]
fn interrupted_system_calls_end_as_they_do_natively() {
    let sandbox = Sandbox::new();
    let program = build(&sandbox, "restarts.c", &["-static"]);
    for engine in ["translate", "step"] {
        assert_eq!(count(&sandbox, &["--engine", engine], &[&program], 0).0["complete"], true);
    }
}

#[test]
fn children_are_followed_however_they_start() {
    let sandbox = Sandbox::new();
    let program = build(&sandbox, "family.c", &["-static"]);
    for engine in ["translate", "step"] {
        let (summary, profile) = count(&sandbox, &["--engine", engine], &[&program], 0);
        assert_eq!((cost_and_calls(&summary, "spin"), profile.processes.len()), ((5 * 2001, 5), 5));
        let in_main = paths(&profile)
            .into_iter()
            .filter(|(path, _)| path.starts_with("_start;") && path.ends_with(";main;spin"));
        assert_eq!(in_main.map(|(_, counts)| counts.1).sum::<u64>(), 5);
        addresses(&profile);
    }
}

#[test]
fn changed_code_runs_as_changed() {
    let sandbox = Sandbox::new();
    let program = build(&sandbox, "jit.c", &["-static"]);
    agree(&sandbox, &[], &[&program], 0);
    count(&sandbox, &[], &[&program, "5000"], 0);
    agree(&sandbox, &[], &[&build(&sandbox, "rewritten.c", &["-static"])], 0);
}

#[test]
#[ignore = "slow: it fills the code cache"]
fn a_full_cache_is_flushed() {
    let sandbox = Sandbox::new();
    let (summary, profile) = count(&sandbox, &[], &[&build(&sandbox, "jit.c", &["-static"]), "1500000"], 0);
    assert_eq!(named(&summary["modules"], "[jit]")["instructions"], 2 * 1_500_000 + 3 * 19 + 2 * 40 + 8);
    addresses(&profile);
}

#[test]
fn generated_code_has_the_names_of_its_perf_map() {
    let sandbox = Sandbox::new();
    let program = build(&sandbox, "named_jit.c", &["-static"]);
    let printed = sandbox.run(&["exact", "-o", "run.json", "--", &program]).expect_status(0).stdout;
    std::fs::remove_file(printed.trim()).unwrap();
    let summary = sandbox.json("run.json");
    assert_eq!((cost_and_calls(&summary, "outer"), cost_and_calls(&summary, "inner")), ((10, 5), (1005, 5)));
}

#[test]
fn a_library_in_the_place_of_a_closed_one_is_told_apart() {
    let sandbox = Sandbox::new();
    for (name, value) in [("first", 0), ("second", 1)] {
        let library = build(
            &sandbox,
            "plugin.c",
            &["-shared", "-fPIC", &format!("-DNAME={name}"), &format!("-DVALUE={value}")],
        );
        std::fs::rename(library, sandbox.path(&format!("lib{name}.so"))).unwrap();
    }
    let (summary, _) = agree(&sandbox, &[], &[&build(&sandbox, "plugin.c", &["-ldl"])], 0);
    assert_eq!((cost_and_calls(&summary, "first").1, cost_and_calls(&summary, "second").1), (2, 1));
    // Each process takes over the translations of the one before, which ended with the other library loaded.
    let script = "./plugin && ./plugin 1 && ./plugin && ./plugin 1";
    let (summary, profile) = count(&sandbox, &[], &["sh", "-c", script], 0);
    assert_eq!((cost_and_calls(&summary, "first").1, cost_and_calls(&summary, "second").1), (6, 6));
    addresses(&profile);
}

#[test]
fn contexts_survive_exceptions_longjmp_fibers_signals_and_tail_calls() {
    let sandbox = Sandbox::new();
    let program = build(&sandbox, "jumps.cpp", &["-static-libstdc++", "-static-libgcc"]);
    let (_, profile) = agree(&sandbox, &[], &[&program], 0);
    let spins: Vec<_> = paths(&profile).into_iter().filter(|(path, _)| path.ends_with(";spin")).collect();
    let shorten = |path: &str| match path.split_once(";main;").map_or(path, |(_, rest)| rest) {
        rest if rest.starts_with("signaller;") && rest.ends_with(";handler;spin") => {
            "signaller;..;handler;spin".to_owned()
        }
        rest => rest.to_owned(),
    };
    let found: BTreeMap<_, _> = spins.iter().map(|(path, counts)| (shorten(path), *counts)).collect();
    let expected = [
        ("catcher;spin", 100, 1),
        ("lander;spin", 200, 1),
        ("first_fiber;spin", 300, 2),
        ("second_fiber;spin", 400, 2),
        ("scheduler;spin", 500, 6),
        ("signaller;..;handler;spin", 600, 1),
        ("signaller;spin", 700, 1),
        ("tail_caller;spin", 800, 1),
        ("spin", 900, 1),
    ];
    assert_eq!(
        found,
        expected.map(|(path, rounds, calls)| (path.to_owned(), ((2 * rounds + 1) * calls, calls))).into()
    );
}

#[test]
fn recursion_of_any_depth_keeps_its_totals() {
    let sandbox = Sandbox::new();
    let program = build(&sandbox, "recursion.c", &["-static"]);
    let (summary, profile) = count(&sandbox, &[], &[&program, "deep"], 0);
    assert_eq!(cost_and_calls(&summary, "ping").1 + cost_and_calls(&summary, "pong").1, 100_001);
    let inclusive = |summary: &Value, name| named(&summary["functions"], name)["inclusive"].as_u64().unwrap();
    let own = ["ping", "pong", "spin"].map(|name| cost_and_calls(&summary, name).0);
    assert_eq!(inclusive(&summary, "ping"), own.iter().sum::<u64>());
    assert!(profile.caveats.is_empty() && profile.contexts.len() < 500);
}

#[test]
fn inclusive_costs_stay_exact_past_the_limit_on_call_paths() {
    let sandbox = Sandbox::new();
    let program = build(&sandbox, "recursion.c", &["-static"]);
    // With `--only`, the calls are logged, and the tree is folded at other moments.
    for options in [&[][..], &["--only", "main"]] {
        let (summary, profile) = count(&sandbox, options, &[&program, "wide"], 0);
        assert_eq!(cost_and_calls(&summary, "spin"), (3 << 21, 1 << 21));
        assert_contains(&profile.caveats.concat(), "call paths");
        assert!(profile.contexts.len() < 3_000_000);
        assert_eq!(profile.contexts.iter().filter(|context| context.parent.is_none()).count(), 1);
        addresses(&profile);
        // Each function of a level makes half of the calls to the next.
        let levels =
            ["a", "b", "c", "d"].map(|name| ["", "1", "2", "3", "4"].map(|level| format!("{name}{level}")));
        let mut below = 3 << 21;
        for level in levels.as_flattened().iter().map(String::as_str).chain(["last"]).rev() {
            let rows = ["a", "b"].map(|half| named(&summary["functions"], &format!("{level}{half}")));
            let own = rows.map(|row| row["self"].as_u64().unwrap());
            assert_eq!(
                rows.map(|row| row["inclusive"].as_u64().unwrap()),
                own.map(|own| own + below / 2),
                "{level}"
            );
            below += own[0] + own[1];
        }
    }
}

#[test]
fn thousands_of_threads_are_each_counted() {
    let sandbox = Sandbox::new();
    let (summary, profile) = count(&sandbox, &[], &[&build(&sandbox, "crowd.c", &["-static"]), "1000"], 0);
    assert_eq!((cost_and_calls(&summary, "spin"), profile.threads.len()), ((2000 * 2001, 2000), 2002));
    assert!(cost_and_calls(&summary, "endless").0 > 0);
    addresses(&profile);
}

#[test]
fn a_sandbox_is_respected_and_counted() {
    let sandbox = Sandbox::new();
    let program = build(&sandbox, "awkward.c", &["-static"]);
    for mode in ["no-futex", "no-clock"] {
        let (summary, _) = agree(&sandbox, &[], &[&program, mode], 0);
        assert_eq!((cost_and_calls(&summary, "spin").1, &summary["complete"]), (2, &true.into()));
    }
}

#[test]
fn what_cannot_be_traced_goes_on_natively_and_is_reported() {
    let sandbox = Sandbox::new();
    let program = build(&sandbox, "awkward.c", &["-static"]);
    for (mode, spins, reason) in [
        ("no-memfd", 2, "seccomp"),
        ("by-address", 1, "seccomp"),
        ("rseq", 1, "rseq"),
        ("debugger", 2, "ptrace"),
    ] {
        let (summary, profile) = count(&sandbox, &[], &[&program, mode], 0);
        assert_eq!(
            (cost_and_calls(&summary, "spin").1, &summary["complete"]),
            (spins, &false.into()),
            "{mode}"
        );
        assert_contains(&profile.caveats.concat(), reason);
    }
}

#[test]
fn a_program_that_dies_yields_its_counts_as_incomplete() {
    let sandbox = Sandbox::new();
    let program = build(&sandbox, "awkward.c", &["-static"]);
    for (mode, status) in [("crash", 139), ("killed", 137)] {
        let (summary, _) = agree(&sandbox, &[], &[&program, mode], status);
        assert_eq!((cost_and_calls(&summary, "spin"), &summary["complete"]), ((2001, 1), &false.into()));
    }
}
