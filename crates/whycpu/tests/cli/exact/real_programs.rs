//! Programs that we did not write behave as they do natively.

use super::*;
use crate::support::Outcome;

/// Runs `script` natively and counted, each in a new folder, and compares what it prints.
fn same_as_native(script: &str) -> Profile {
    let native = Outcome::of(Sandbox::new().command("sh").args(["-ec", script])).expect_status(0);
    let sandbox = Sandbox::new();
    let counted =
        sandbox.run(&["exact", "-q", "-o", "run.whycpu", "--", "sh", "-ec", script]).expect_status(0);
    assert_eq!(counted.stdout, native.stdout);
    let profile = sandbox.capture("run.whycpu");
    addresses(&profile);
    profile
}

#[test]
fn a_pipeline_a_compiler_and_the_vdso() {
    let profile = same_as_native(
        "seq 50000 | sort -r | tail -n 3; echo 'int main(){}' | cc -xc - && ./a.out; date >/dev/null",
    );
    assert!(
        profile.exact.as_ref().unwrap().complete
            && profile.modules.iter().any(|module| module.name == "[vdso]")
    );
}

#[test]
#[ignore = "needs make, git, musl-tools, gcc-multilib and LeakSanitizer"]
fn build_tools_musl_and_programs_that_must_go_native() {
    let profile = same_as_native(
        r#"echo 'int puts(const char *); int main() { return puts("hi") < 0; }' > hi.c
        printf 'all: musl small leaks\nmusl:\n\tmusl-gcc -static hi.c -o $@\nsmall:\n\tcc -m32 hi.c -o $@\nleaks:\n\tcc -fsanitize=leak hi.c -o $@\n' > Makefile
        make -s -j2; ./musl; ./small; ./leaks
        git init -q .; git add hi.c; git write-tree"#,
    );
    let caveats = profile.caveats.concat();
    assert!(caveats.contains("32-bit") && caveats.contains("LeakSanitizer"), "{caveats}");
}

#[test]
#[ignore = "needs libpython3.11-testsuite"]
fn cpython_passes_its_own_tests() {
    // The tests that are left out take a minute to sleep, or race against the clock.
    let tests = "test_signal test_threading test_subprocess test_ctypes test_mmap -i '*Stress*' -i '*Itimer*' -i '*timeout*'";
    // A job in the background has SIGINT ignored, which some of them cannot bear.
    let script = format!("env --default-signal /usr/bin/python3 -m test -j2 -w {tests}");
    let (_, profile) = count(&Sandbox::new(), &[], &["sh", "-c", &script], 0);
    // The tests kill processes, now and then twice and so past their last stop. Contexts then lack what addresses have.
    if profile.caveats.concat().contains("killed with no last stop") {
        let sites = profile.functions.iter().flat_map(|function| &function.sites);
        let by_address: u64 = sites.map(|site| site.costs.default_cost()).sum();
        assert!((0.9..1.0001).contains(&(profile.total_cost() as f64 / by_address as f64)));
    } else {
        addresses(&profile);
    }
}

#[test]
#[ignore = "needs stress-ng"]
fn stress_ng_verifies_its_results() {
    same_as_native(
        "for stressor in cpu signal sigsegv sigfpe fork vfork mmap mprotect longjmp context pthread; do
             stress-ng --verify --quiet --$stressor 1 --$stressor-ops 100 --timeout 10
         done",
    );
}

#[test]
#[ignore = "needs valgrind"]
fn valgrind_runs_the_code_that_it_patches_in_place() {
    same_as_native("valgrind -q --tool=none /bin/echo hello");
}

#[test]
#[ignore = "needs Node and Java"]
fn node_and_java_compile_and_run_under_their_own_names() {
    let profile = same_as_native(
        "echo 'function digits() { let sum = 0; for (let i = 0; i < 3e6; i++) sum += String(i).length; return sum } console.log(digits())' > sum.js; node sum.js
         echo 'class Sum { public static void main(String[] a) { long s = 0; for (int i = 0; i < 3e6; i++) s += (\"\" + i).length(); System.out.println(s); } }' > Sum.java
         java Sum.java",
    );
    let totals = profile.sums().call_graph();
    for (wanted, name) in [("digits", "digits sum.js"), ("Sum.main", "void Sum.main(java.lang.String[])")] {
        let found = profile.find_functions(wanted);
        assert_eq!(Vec::from_iter(found.iter().map(|&id| &profile.functions[id].name)), [name]);
        assert!(totals.of(found[0]).own > 3_000_000, "{name}");
    }
}

#[test]
#[ignore = "needs Go"]
fn goroutines_keep_their_callers() {
    let sandbox = Sandbox::new();
    let source = checkout("crates/whycpu/tests/programs/exact/goroutines.go");
    let mut go = sandbox.command("go");
    Outcome::of(go.env("GOCACHE", sandbox.path("go")).args(["build", "-o", "goroutines"]).arg(source))
        .expect_status(0);
    let (_, profile) = count(&sandbox, &[], &["./goroutines"], 0);
    let mut calls = BTreeMap::new();
    for (path, counts) in paths(&profile).into_iter().filter(|(path, _)| path.ends_with("main.leaf")) {
        let callers: Vec<_> = path
            .split(';')
            .filter(|name| ["main.busy", "main.ping", "main.pong", "main.descend"].contains(name))
            .collect();
        *calls.entry(callers.join(";")).or_default() += counts.1;
    }
    let expected =
        [("main.busy", 20_000_000), ("main.ping;main.descend", 2000), ("main.pong;main.descend", 2000)];
    assert_eq!(calls, expected.map(|(callers, calls)| (callers.to_owned(), calls)).into());
}
