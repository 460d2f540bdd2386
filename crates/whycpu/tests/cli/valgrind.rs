//! `whycpu valgrind`, against Valgrind itself and under its real clients.

use crate::support::{Outcome, Sandbox, WHYCPU, assert_contains, checkout, named};
use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

const CACHES: &str = "--I1=32768,8,64 --D1=32768,8,64 --LL=8388608,16,64";

/// The path of a link to whycpu that stands in for Valgrind.
fn link(sandbox: &Sandbox) -> String {
    let path = sandbox.path("whycpu-valgrind");
    std::os::unix::fs::symlink(WHYCPU, &path).unwrap();
    path.to_str().unwrap().to_owned()
}

fn run(sandbox: &Sandbox, valgrind: &str, line: &str) -> Outcome {
    let mut command = sandbox.command(valgrind);
    Outcome::of(
        command.env("HOME", sandbox.path("")).env_remove("VALGRIND_OPTS").args(line.split_whitespace()),
    )
}

fn tool(name: &str) -> String {
    format!("{}/{name}", std::env::var("WHYCPU_TOOLS").expect("`.ci/run` sets WHYCPU_TOOLS"))
}

/// The rest of each line of `text` that starts with `key`.
fn values<'a>(text: &'a str, key: &str) -> Vec<&'a str> {
    text.lines().filter_map(|line| line.strip_prefix(key)).map(str::trim).collect()
}

/// The files that a tool has written, by name, with each process's id replaced by a word.
fn files(sandbox: &Sandbox) -> BTreeMap<String, String> {
    let names = fs::read_dir(sandbox.path(""))
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let names: Vec<String> =
        names.filter(|name| name.contains("grind.out.") && !sandbox.text(name).is_empty()).collect();
    let pid = |name: &str| name.split(['.', '-']).nth(2).unwrap().to_owned();
    // Ids may wrap around, so a child is told by its argument.
    let plain = |name: &String| {
        let text = sandbox.text(name);
        let process = if text.lines().any(|line| line.starts_with("cmd:") && line.ends_with(" child")) {
            "CHILD"
        } else {
            "PID"
        };
        (name.replacen(&pid(name), process, 1), text)
    };
    names.iter().map(plain).collect()
}

/// What whycpu and Valgrind do with `line`: their outcomes and their files.
fn both(line: &str) -> [(Outcome, BTreeMap<String, String>); 2] {
    [true, false].map(|is_ours| {
        let sandbox = Sandbox::new();
        sandbox.compile("under_valgrind.c", &["-Wl,-z,now"]);
        let valgrind = if is_ours { link(&sandbox) } else { "valgrind".into() };
        (run(&sandbox, &valgrind, line), files(&sandbox))
    })
}

/// The events of each part of a file.
fn totals(text: &str) -> Vec<Vec<u64>> {
    let key = if text.contains("\ntotals:") { "totals:" } else { "summary:" };
    values(text, key)
        .into_iter()
        .map(|line| line.split(' ').map(|count| count.parse().unwrap()).collect())
        .collect()
}

#[track_caller]
fn assert_near(ours: u64, theirs: u64, slack: u64, what: &str) {
    assert!(ours.abs_diff(theirs) <= theirs / 100 + slack, "{what}: {ours} against {theirs}");
}

#[test]
#[ignore = "needs valgrind"]
fn its_files_and_their_instructions_are_callgrind_s() {
    for (options, case) in [
        ("--toggle-collect=measured", ""),
        ("--toggle-collect=meas?red --toggle-collect=left_*", ""),
        ("--toggle-collect=main --toggle-collect=work --dump-instr=yes --compress-strings=no", "spawn"),
        ("--toggle-collect=nothing", ""),
        ("--instr-atstart=no", "switch"),
        ("--instr-atstart=no --collect-atstart=no", "switch"),
        ("", "dump"),
        ("--combine-dumps=yes", "dump"),
        ("--separate-threads=yes", "dump"),
        ("--toggle-collect=measured --trace-children=yes", "spawn"),
        ("--toggle-collect=measured --trace-children=yes --trace-children-skip=*/under_*", "spawn"),
        ("--toggle-collect=measured --trace-children=yes", "replace"),
        ("", "replace"),
    ] {
        let line = format!("--tool=callgrind {options} ./under_valgrind {case}");
        let [ours, theirs] = both(&line).map(|(outcome, files)| (outcome.expect_status(0), files).1);
        assert_eq!(Vec::from_iter(ours.keys()), Vec::from_iter(theirs.keys()), "{line}");
        for (ours, theirs) in ours.values().zip(theirs.values()) {
            for key in ["cmd:", "part:", "thread:", "desc: Trigger:", "positions:", "events:"] {
                assert_eq!(values(ours, key), values(theirs, key), "{line}");
            }
            // Valgrind loads a library of its own, which the program has to leave at its exit.
            for (ours, theirs) in totals(ours).iter().zip(totals(theirs)) {
                assert_near(ours[0], theirs[0], if case == "dump" { 3000 } else { 0 }, &line);
            }
        }
    }
}

#[test]
#[ignore = "needs valgrind"]
fn its_events_and_its_summary_are_those_of_either_tool() {
    for options in [
        "callgrind",
        "callgrind --branch-sim=yes CACHES",
        "cachegrind CACHES",
        "cachegrind --branch-sim=yes --cache-sim=no",
    ] {
        let line = format!("--tool={} ./under_valgrind", options.replace("CACHES", CACHES));
        let [(our_run, ours), (their_run, theirs)] = both(&line);
        let [ours, theirs] = [ours, theirs].map(|files| files.into_values().next().unwrap());
        assert_eq!(values(&ours, "events:"), values(&theirs, "events:"));
        let events = values(&ours, "events:")[0].split(' ');
        for ((event, ours), theirs) in events.zip(&totals(&ours)[0]).zip(&totals(&theirs)[0]) {
            // The start of a process differs, and so does the predictor.
            match event {
                "Ir" | "Dr" | "Dw" => assert_near(*ours, *theirs, 20_000, &format!("{event} of {line}")),
                "D1mr" | "D1mw" | "DLmr" | "DLmw" => {
                    assert_near(*ours, *theirs, 400, &format!("{event} of {line}"))
                }
                _ => assert!(*ours > 0, "{event} of {line}"),
            }
        }
        let [ours, theirs] = [our_run, their_run].map(|outcome| {
            let log = outcome.expect_status(0).stderr;
            let labels = log
                .lines()
                .filter_map(|line| Some(line.strip_prefix("==")?.split_once("== ")?.1.split_once(':')?.0));
            labels.map(String::from).collect::<Vec<_>>()
        });
        assert_eq!(ours, theirs);
    }
}

#[test]
#[ignore = "needs valgrind"]
fn client_requests_get_valgrind_s_answers() {
    for name in ["callgrind", "cachegrind"] {
        let [ours, theirs] = both(&format!("-q --tool={name} ./under_valgrind ask")).map(|(outcome, _)| {
            let Outcome { stdout, stderr, .. } = outcome.expect_status(3);
            (stdout, stderr.rsplit("** ").next().unwrap().to_owned())
        });
        assert_eq!(ours, theirs);
        assert!(ours.0.starts_with("1\n") && ours.1.starts_with("text -1"), "{ours:?}");
    }
    let sandbox = Sandbox::new();
    let program = sandbox.compile("under_valgrind.c", &[]);
    assert_eq!(sandbox.run(&["exact", "-q", "--", &program, "ask"]).expect_status(3).stdout, "0\n0\n");
}

#[test]
#[ignore = "needs valgrind"]
fn valgrind_s_own_readers_annotate_its_files() {
    let sandbox = Sandbox::new();
    sandbox.compile("under_valgrind.c", &[]);
    let valgrind = link(&sandbox);
    for (name, reader) in [("callgrind", "callgrind_annotate"), ("cachegrind", "cg_annotate")] {
        let line =
            format!("--tool={name} --cache-sim=yes --branch-sim=yes --{name}-out-file=out ./under_valgrind");
        run(&sandbox, &valgrind, &line).expect_status(0);
        let annotated = run(&sandbox, reader, "--auto=yes out").expect_status(0);
        assert_eq!(annotated.stderr, "");
        let count = |part: &str| {
            let line = annotated.stdout.lines().find(|line| line.contains(part)).expect(part);
            line.split_whitespace().next().unwrap().replace(',', "").parse::<u64>().unwrap()
        };
        assert_eq!(count("PROGRAM TOTALS"), totals(&sandbox.text("out"))[0][0]);
        assert_near(count("sink = table[n] + n;"), count("under_valgrind.c:work"), 0, reader);
    }
}

#[test]
fn options_come_from_where_valgrind_looks_and_name_the_files() {
    let sandbox = Sandbox::new();
    fs::write(
        sandbox.path(".valgrindrc"),
        "--memcheck:leak-check=full\r\n--callgrind:log-file=log.%q{KIND}.%p\r\n",
    )
    .unwrap();
    let mut command = sandbox.command(link(&sandbox));
    command.env("VALGRIND_OPTS", "--tool=cachegrind --vgdb=no --tool=callgrind").env("KIND", "a");
    command.args(["--callgrind-out-file=100%%.%p", "-o", "own.json", "sh", "-c", "echo $$; exit 7"]);
    let outcome = Outcome::of(&mut command).expect_status(7);
    let pid = outcome.stdout.trim();
    assert_eq!(outcome.stderr, "");
    assert_contains(
        &sandbox.text(&format!("log.a.{pid}")),
        &format!("=={pid}== Command: sh -c echo\\ $$;\\ exit\\ 7\n"),
    );
    assert_contains(&sandbox.text(&format!("100%.{pid}")), &format!("\npid: {pid}\n"));
    assert!(sandbox.json("own.json")["instructions"].as_u64().unwrap() > 10_000);
    run(
        &sandbox,
        WHYCPU,
        "valgrind --command-line-only=yes --tool=callgrind --callgrind-out-file=/dev/null true",
    )
    .expect_status(0);
}

#[test]
fn what_it_cannot_honour_is_refused_by_name() {
    let sandbox = Sandbox::new();
    let valgrind = link(&sandbox);
    for (options, message) in [
        ("--leak-check=full", "--tool=memcheck"),
        ("--tool=massif", "--tool=massif"),
        ("--tool=callgrind --dump-before=main", "--dump-before=main"),
        ("--tool=callgrind --collect-systime=nsec", "--collect-systime=nsec"),
        ("--tool=cachegrind --toggle-collect=main", "--toggle-collect is an option of callgrind"),
        ("--tool=callgrind --cache-sim=maybe", "--cache-sim"),
        ("--tool=cachegrind --D1=1000,3,64", "--D1"),
        ("--tool=callgrind --log-file=%q{NOT_SET}", "NOT_SET is not set"),
        ("--tool=callgrind --callgrind-out-file=no/out", "cannot write"),
    ] {
        run(&sandbox, &valgrind, &format!("{options} touch ran")).expect_error(125, message);
    }
    assert!(!sandbox.path("ran").exists());
    run(&sandbox, &valgrind, "--tool=callgrind ./missing").expect_status(127);
    assert!(run(&sandbox, &valgrind, "--version").expect_status(0).stdout.starts_with("valgrind-3.19"));
}

#[test]
#[ignore = "needs valgrind and gungraun"]
fn gungraun_gets_the_same_table() {
    let sandbox = Sandbox::new();
    let [ours, theirs] = [link(&sandbox), "valgrind".into()].map(|valgrind| {
        let mut cargo = Command::new("cargo");
        cargo
            .args(["bench", "--offline", "--locked"])
            .current_dir(checkout("crates/whycpu/tests/programs/gungraun"));
        cargo
            .env("CARGO_TARGET_DIR", tool("gungraun/target"))
            .env("GUNGRAUN_RUNNER", tool("gungraun/bin/gungraun-runner"));
        cargo.env("GUNGRAUN_HOME", sandbox.path("results")).env("GUNGRAUN_COLOR", "never");
        Outcome::of(cargo.env("GUNGRAUN_VALGRIND_BIN", valgrind)).expect_status(0).stdout
    });
    let rows = |table: &str| -> Vec<(String, u64)> {
        let row = |line: &str| {
            let (label, value) = line.split_once('|')?.0.rsplit_once(':')?;
            Some((label.trim().to_owned(), value.trim().parse().ok()?))
        };
        table.lines().filter_map(row).collect()
    };
    let (our_rows, their_rows) = (rows(&ours), rows(&theirs));
    assert_eq!([our_rows.len(), their_rows.len()], [6 * 6; 2], "{ours}");
    for (our_row, their_row) in our_rows.iter().zip(&their_rows) {
        assert_eq!(our_row.0, their_row.0);
        if our_row.0 == "Instructions" {
            assert_near(our_row.1, their_row.1, 0, &theirs);
        }
    }
}

#[test]
#[ignore = "needs pytest-codspeed"]
fn pytest_codspeed_gets_a_part_and_a_region_for_each_benchmark() {
    let sandbox = Sandbox::new();
    let test =
        |name: &str, count: u32| format!("def test_{name}(benchmark):\n    benchmark(sum, range({count}))\n");
    fs::write(sandbox.path("test_sums.py"), test("small", 10_000) + &test("large", 100_000)).unwrap();
    // The plugin names a benchmark by its path from the repository's root.
    fs::create_dir(sandbox.path(".git")).unwrap();
    let mut command = sandbox.command(link(&sandbox));
    command.env("PYTHONPATH", tool("pytest")).env("CODSPEED_ENV", "local");
    command.args(
        "--tool=callgrind --instr-atstart=no --combine-dumps=yes --callgrind-out-file=out -o own.json"
            .split(' '),
    );
    assert_contains(
        &Outcome::of(command.args(["--trace-children=yes", "python3", "-m", "pytest", "--codspeed"]))
            .expect_status(0)
            .stdout,
        "2 benchmarked",
    );
    let regions = &sandbox.json("own.json")["regions"];
    let [small, large] = ["test_sums.py::test_small", "test_sums.py::test_large"].map(|name| {
        assert_contains(&sandbox.text("out"), &format!("desc: Trigger: Client Request: {name}\n"));
        named(regions, name)["instructions"].as_u64().unwrap()
    });
    assert!((9 * small..11 * small).contains(&large), "{small} and {large}");
}
