//! Why a limit does or does not bite, in real cgroups.

use crate::loads::{expect_finding, finding, number};
use crate::support::{Outcome, Sandbox, WHYCPU};
use std::path::Path;

const SCRIPT: &str = include_str!("../programs/limits.sh");

fn check(sandbox: &Sandbox) {
    let is_v2 = sandbox.text("version").trim() == "2";
    let (quota_file, weight) =
        if is_v2 { ("cpu.max", "cpu.weight 50") } else { ("cpu.cfs_quota_us", "cpu.shares 512") };
    let summary = |name: &str| sandbox.json(&format!("{name}.json"));

    for name in ["own", "by-cgroup"] {
        let own = summary(name);
        expect_finding(&own, "throttled", &["its own cgroup's limit of 0.1 CPUs", "/own", quota_file]);
        assert_eq!(number(&own["quota_cpus"]), 0.1);
        assert!(number(&own["cpu_percent"]) < 15.0);
        assert_eq!(["oversized-pool", "no-limit", "contended"].map(|kind| finding(&own, kind)), [None; 3]);
    }
    expect_finding(&summary("pool"), "oversized-pool", &["4 busy threads", "0.1 CPUs"]);
    expect_finding(&summary("parent"), "throttled", &["the parent group's limit of 0.1 CPUs", "/parent)"]);
    let listed = sandbox.text("parent.top");
    let [_, _, throttled, quota, ..] = listed.split_whitespace().collect::<Vec<_>>()[..] else {
        panic!("{listed}")
    };
    assert!(throttled.ends_with('%') && throttled != "0%" && quota == "0.10", "{listed}");
    expect_finding(&summary("hidden"), "limit-not-visible", &["hidden"]);
    assert_eq!(finding(&summary("hidden"), "no-limit"), None);
    expect_finding(&summary("free"), "no-limit", &["/free", quota_file]);
    assert!(finding(&summary("free"), "limit-not-a-cap").is_none_or(|text| !text.contains("/free")));
    expect_finding(&summary("weight"), "limit-not-a-cap", &[weight]);
    expect_finding(&summary("escaped"), "limit-escaped", &["(spinner)", "/split/out", "/split/in"]);
    if is_v2 {
        expect_finding(&summary("bare"), "no-limit", &["not enabled", "cgroup.subtree_control"]);
        expect_finding(&summary("real-time"), "limit-escaped", &["real-time"]);
    }
}

#[test]
#[ignore = "needs the QEMU guest"]
fn each_cause_is_found_on_cgroup_v2() {
    let sandbox = Sandbox::new();
    sandbox.compile_for_guest("loads.c", &[]);
    sandbox.compile_for_guest("contained.c", &[]);
    sandbox.in_guest(SCRIPT).expect_status(0);
    assert_eq!(sandbox.text("version"), "2\n");
    check(&sandbox);
    assert_eq!(sandbox.json("own.json")["functions"][0]["name"], "crunch");
}

#[test]
#[ignore = "needs root, and cgroups that it may write to"]
fn each_cause_is_found_in_the_cgroups_of_this_machine() {
    let sandbox = Sandbox::new();
    sandbox.loads();
    sandbox.compile("contained.c", &[]);
    let folders = [sandbox.path(""), Path::new(WHYCPU).with_file_name(""), "/usr/bin".into(), "/bin".into()];
    let path = std::env::join_paths(folders).unwrap();
    Outcome::of(sandbox.isolated("sh").env("PATH", path).args(["-c", SCRIPT])).expect_status(0);
    check(&sandbox);
}
