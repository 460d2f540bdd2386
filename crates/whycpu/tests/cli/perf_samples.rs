//! `whycpu report` on the samples in a perf.data file.

use crate::support::{Outcome, Sandbox, WHYCPU, assert_contains, named};

#[test]
#[ignore = "needs perf"]
fn totals_equal_perfs_in_every_form_of_file() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("burn.c", &["-fno-omit-frame-pointer", "-O0"]);
    let shell = |line: &str| {
        let mut command = sandbox.command("sh");
        command.args(["-ec", line, WHYCPU, &program]).env("HOME", sandbox.path(""));
        Outcome::of(&mut command).expect_status(0).stdout
    };
    for (options, has_stacks) in [
        ("-o perf.data", false),
        ("-g -d -o perf.data", true),
        ("--call-graph dwarf -z -o perf.data", true),
        ("--call-graph dwarf -o - >perf.data", true),
    ] {
        shell(&format!("perf record -q -e cpu-clock -F 499 {options} \"$1\""));
        let input = if options.contains('>') { "- <perf.data" } else { "perf.data" };
        let theirs = shell(&format!("perf script -G -F ip,sym -i {input}"));
        shell("cat perf.data | \"$0\" report - -q -o a.whycpu -o a.json -o a.folded");
        let (profile, summary) = (sandbox.capture("a.whycpu"), sandbox.json("a.json"));
        assert_eq!(profile.total_cost(), theirs.lines().count() as u64, "{options}");
        let in_burn = theirs.lines().filter(|line| line.ends_with(" burn")).count();
        assert!(in_burn > 0, "{theirs}");
        assert_eq!(named(&summary["functions"], "burn")["self"], in_burn, "{options}");
        if has_stacks {
            assert_contains(&sandbox.text("a.folded"), "main;outer;burn ");
        }
    }
}

#[test]
#[ignore = "needs perf"]
fn a_rebuilt_program_is_found_in_the_build_id_cache_or_left_unnamed() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("burn.c", &[]);
    let run = |program: &str, arguments: &[&str]| {
        Outcome::of(sandbox.command(program).args(arguments).env("HOME", sandbox.path("")))
            .expect_status(0)
            .stdout
    };
    run("perf", &["record", "-q", "-e", "cpu-clock", "-o", "perf.data", &program]);
    std::fs::remove_file(&program).unwrap();
    sandbox.compile("burn.c", &["-Dburn=other"]);
    assert_contains(&run(WHYCPU, &["report", "perf.data", "--format", "folded"]), "burn ");
    assert!(!run(WHYCPU, &["report", "perf.data"]).contains("build id"));
    std::fs::remove_dir_all(sandbox.path(".debug")).unwrap();
    assert_contains(&run(WHYCPU, &["report", "perf.data"]), "its build id is not");
    assert!(!run(WHYCPU, &["report", "perf.data", "--format", "folded"]).contains("other"));
}
