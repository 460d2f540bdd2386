//! The commands that sample, and the outputs, in the guest. `counters::pmu` has those that count.

use crate::loads::{expect_finding, number, pool};
use crate::support::{Sandbox, assert_contains, named};

/// It keeps to one CPU. QEMU runs the two in turn, and while one spins, the other can stand still for seconds.
const SCRIPT: &str = r#"
    taskset -p 1 $$
    mkfifo up
    loads pool 2 > up & read _ < up
    for sampler in perf ptrace; do whycpu inspect $! --sampler $sampler --for 500ms -o $sampler.json -o a.whycpu; done
    whycpu watch $! --above 30 --during 200ms --for 100ms -o watch.json
    whycpu top $! --interval 300ms -o top.json
    whycpu top --interval 100ms > list.txt
    kill $!; wait
    loads deep 1000 > up & read _ < up
    whycpu inspect $! --for 200ms -o deep.folded
    kill $!; wait
    whycpu report a.whycpu -o a.txt -o a.html -o a.pprof
    whycpu diff a.whycpu a.whycpu
    whycpu doctor > root.txt
    su user -c 'whycpu doctor > user.txt; whycpu inspect -o user.json -- loads work 200'
"#;

#[test]
#[ignore = "needs the QEMU guest"]
fn each_sampling_command_works() {
    let guest = Sandbox::new();
    guest.compile_for_guest("loads.c", &["-fomit-frame-pointer"]);
    guest.in_guest(SCRIPT).expect_status(0);
    for file in ["perf.json", "ptrace.json", "watch.json", "top.json"] {
        let summary = guest.json(file);
        assert_eq!(summary["functions"][0]["name"], "wait_for_flag", "{file}");
        assert_eq!(summary["complete_stacks"], summary["samples"], "{file}");
        assert_eq!(pool(&summary, "idler").len(), 2, "{file}: {:#}", summary["threads"]);
        expect_finding(&summary, "spinning", &["(spinner)", "loads.c"]);
    }
    assert_contains(&guest.text("list.txt"), "loads pool 2");
    assert_contains(&guest.text("deep.folded"), &format!("main;{}crunch", "descend;".repeat(300)));
    assert_contains(&guest.text("a.txt"), "cbz w");
    assert_contains(&guest.text("a.html"), "wait_for_flag");

    assert_contains(&guest.text("root.txt"), "yes  Hardware counters");
    assert_contains(&guest.text("root.txt"), "no   The translator");
    // Debian's kernel keeps perf events from an ordinary user.
    assert_contains(&guest.text("user.txt"), "perf_event_paranoid is 3");
    let fallback = guest.json("user.json");
    assert!(
        fallback["sampler"] == "ptrace" && number(&named(&fallback["functions"], "crunch")["self"]) > 0.0
    );
}
