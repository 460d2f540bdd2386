//! The names and callers of generated code, by each of perf's ways to get them.

use super::{periods, shell};
use crate::loads::share;
use crate::support::{Sandbox, assert_contains};

#[test]
#[ignore = "needs perf and Node"]
fn node_s_functions_have_the_names_and_callers_that_perf_finds() {
    const SCRIPT: &str = "function inner(n) { let s = 0; while (n--) s += Math.sqrt(n) % 7; return s }
        while (process.cpuUsage().user < 5e5) inner(1e5)";
    for (stacks, publish) in [
        ("-g", "--perf-basic-prof"),
        ("--call-graph dwarf", "--perf-basic-prof"),
        ("-g", "--perf-prof"),
        ("--call-graph dwarf", "--perf-prof --perf-prof-unwinding-info"),
    ] {
        let sandbox = Sandbox::new();
        let record = format!(
            "perf record -qN -k mono -e cpu-clock:u -F 199 {stacks} -o a.data node {publish} -e \"$1\""
        );
        shell(&sandbox, &record, SCRIPT);
        // perf needs a jitdump injected. whycpu reads it either way.
        let files: &[&str] = if publish == "--perf-basic-prof" { &["a.data"] } else { &["b.data", "a.data"] };
        if files[0] == "b.data" {
            // The modes of the files that it writes end up where a mapping's protection belongs.
            shell(&sandbox, "umask 077; perf inject --jit -i a.data -o b.data", "");
        }
        let theirs = periods(&shell(&sandbox, "perf script -G -F event,period,ip,sym -i \"$1\"", files[0]));
        let inner = theirs.iter().filter(|((_, name), _)| name.contains("inner ["));
        let ((_, name), &period) = inner.max_by_key(|(_, period)| **period).unwrap();
        let summaries: Vec<_> = files.iter().map(|file| sandbox.summary(&["report", file])).collect();
        let _ = std::fs::remove_file(format!("/tmp/perf-{}.map", summaries[0]["threads"][0]["pid"]));
        for summary in summaries {
            // `perf inject` makes a module of each compilation of a function.
            let cost = |name: &str, which: &str| -> u64 {
                let rows = summary["functions"].as_array().unwrap().iter().filter(|row| row["name"] == name);
                rows.map(|row| row["costs"]["cpu-clock:u"][which].as_u64().unwrap()).sum()
            };
            assert_eq!(cost(name, "self"), period, "{stacks} {publish}");
            assert!(cost("node::Start(int, char**)", "inclusive") >= period, "{stacks} {publish}");
        }
    }
}

#[test]
#[ignore = "needs perf"]
fn a_reused_address_is_named_only_where_times_tell_its_functions_apart() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("names/reuse.c", &[]);
    for (clock, mode, are_named) in
        [("-k mono", "late-dump", true), ("", "late-dump", false), ("", "prompt-map", false)]
    {
        shell(
            &sandbox,
            &format!("perf record -qN {clock} -e cpu-clock -F 499 -o a.data \"$1\" {mode} 200"),
            &program,
        );
        let summary = sandbox.summary(&["report", "a.data"]);
        let _ = std::fs::remove_file(format!("/tmp/perf-{}.map", summary["threads"][0]["pid"]));
        let expected = if are_named { 0.2..=0.8 } else { 0.0..=0.0 };
        for name in ["first", "second"] {
            assert!(expected.contains(&share(&summary, name)), "{clock} {mode}: {:#}", summary["functions"]);
        }
        if !are_named {
            assert!(share(&summary, "[jit]") > 0.5);
            assert_contains(&summary["caveats"].to_string(), "-k mono");
        }
    }
}
