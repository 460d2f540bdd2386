//! pprof files.

use super::{costs_in, open};
use crate::exports::{exported, output, pprof_top};
use crate::profiles;
use crate::support::{Outcome, Sandbox, checkout};
use std::fs;

#[test]
#[ignore = "needs Go"]
fn gos_cpu_heap_and_block_profiles_read_as_in_pprof() {
    let sandbox = Sandbox::new();
    let source = checkout("crates/whycpu/tests/programs/self_profiled.go");
    Outcome::of(sandbox.command("go").arg("run").arg(source)).expect_status(0);
    for (file, default, costs) in [
        ("cpu.pprof", "cpu", &[("cpu", "ns"), ("samples", "count")][..]),
        ("heap.pprof", "inuse_space", &[("inuse_space", "B"), ("alloc_objects", "count")]),
        ("block.pprof", "delay", &[("delay", "ns"), ("contentions", "count")]),
    ] {
        let summary = sandbox.summary(&["report", file]);
        assert_eq!(summary["cost"], default);
        for (cost, unit) in costs {
            let theirs = pprof_top(&sandbox, &format!("-sample_index={cost} {file}"), unit);
            assert!(theirs.keys().any(|name| name.starts_with("main.")), "{theirs:?}");
            assert_eq!(costs_in(&summary, cost), theirs, "{cost}");
        }
        assert_eq!(sandbox.summary(&["diff", file, file])["total"]["new"], summary["costs"][default]);
    }
}

#[test]
fn threads_survive_and_a_cut_file_is_refused() {
    let sandbox = exported(&profiles::example(), "a.pprof");
    let whole = sandbox.summary(&["report", "in.whycpu"]);
    let second = &whole["threads"][1];
    let narrowed = sandbox.summary(&["report", "a.pprof", "--thread", second["name"].as_str().unwrap()]);
    assert_eq!(narrowed["instructions"], second["instructions"]);
    output(&sandbox, "gzip -dc < a.pprof > plain");
    let plain = fs::read(sandbox.path("plain")).unwrap();
    open(&plain[..plain.len() - 1]).expect_error(2, "truncated or damaged pprof");
}
