//! The names of generated code, when a runtime reuses an address or publishes late.

use crate::loads::{self, await_line, number, share};
use crate::support::{Outcome, Sandbox, checkout};
use std::io::Write;

#[test]
fn a_reused_address_has_the_right_name_or_none() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("names/reuse.c", &[]);
    for (mode, published) in [
        ("prompt-map", [true, true]),
        ("early-map", [true, false]),
        ("late-map", [false, true]),
        ("early-dump", [true, false]),
        ("late-dump", [true, true]),
    ] {
        for command in ["inspect", "exact"] {
            let summary = sandbox.summary(&[command, "--", &program, mode, "400"]);
            let _ = std::fs::remove_file(format!("/tmp/perf-{}.map", summary["threads"][0]["pid"]));
            for (name, is_published) in ["first", "second"].into_iter().zip(published) {
                let expected = if is_published { 0.1..=0.8 } else { 0.0..=0.0 };
                assert!(
                    expected.contains(&share(&summary, name)),
                    "{command} {mode}: {:#}",
                    summary["functions"]
                );
            }
        }
    }
}

#[test]
#[ignore = "needs Java"]
fn an_old_map_does_not_name_what_the_jvm_has_compiled_since() {
    let sandbox = Sandbox::new();
    let source = checkout("crates/whycpu/tests/programs/names/Reuse.java");
    Outcome::of(sandbox.command("javac").args(["-d", "."]).arg(source)).expect_status(0);
    let mut java =
        loads::start(sandbox.command("java").args(["-Xbatch", "-XX:TieredStopAtLevel=1", "Reuse"]));
    Outcome::of(sandbox.command("jcmd").args([&java.pid(), "Compiler.perfmap"])).expect_status(0);
    writeln!(java.0.stdin.as_ref().unwrap()).unwrap();
    await_line(java.0.stdout.as_mut().unwrap(), "reused");
    let path = format!("/tmp/perf-{}.map", java.pid());
    let map = std::fs::read_to_string(&path).unwrap();
    assert!(map.contains("Reuse$Old") && !map.contains("Reuse$Fresh"));
    // Whether the JVM has reused those very places depends on its version, so one line claims all of them.
    std::fs::write(&path, map + "0 7fffffffffff long Reuse$Old.applyAsLong(long)\n").unwrap();
    let summary = sandbox.inspect_busy(&java);
    std::fs::remove_file(path).unwrap();

    let samples = |class: &str| -> f64 {
        let functions = summary["functions"].as_array().unwrap().iter();
        let methods = functions.filter(|function| function["name"].as_str().unwrap().contains(class));
        methods.map(|function| number(&function["self"])).sum()
    };
    assert!(
        samples("Reuse$Old") == 0.0 && samples("Reuse$Fresh") > 0.5 * number(&summary["samples"]),
        "{summary:#}"
    );
}

#[test]
#[ignore = "needs Node"]
fn node_s_built_in_functions_keep_their_names_on_large_pages() {
    const SCRIPT: &str =
        "while (process.cpuUsage().user < 5e5) for (let i = 0; i < 1e5; i++) [3, 1, 2].sort()";
    let summary = Sandbox::new().summary(&["inspect", "--", "node", "--use-largepages=on", "-e", SCRIPT]);
    assert!(share(&summary, "Builtins_ArrayPrototypeSort") > 0.1, "{:#}", summary["functions"]);
}

#[test]
#[ignore = "needs Node"]
fn node_s_buffered_jitdump_names_webassembly_at_the_end_or_the_way_to_names_is_told() {
    let (sandbox, script) =
        (Sandbox::new(), crate::support::checkout("crates/whycpu/tests/programs/loads.js"));
    let script = script.to_str().unwrap();
    let summary = sandbox.summary(&["inspect", "--", "node", "--perf-prof", script, "assemble"]);
    assert!(
        summary["functions"][0]["name"].as_str().unwrap().contains("wasm-function[0]"),
        "{:#}",
        summary["functions"][0]
    );
    let summary = sandbox.summary(&["inspect", "--", "node", script, "assemble"]);
    assert!(summary["caveats"].to_string().contains("start Node with --perf-basic-prof"), "{summary:#}");
}
