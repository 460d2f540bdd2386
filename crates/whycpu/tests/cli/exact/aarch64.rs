//! `exact` in the guest, whose CPU has only exclusive loads and stores to make atomics of.

use super::*;
use crate::support::assert_contains;

const SCRIPT: &str = "
whycpu exact -- true 2>refusal || echo $? >>refusal
su user -c 'whycpu exact --engine step -q -o run.json -o run.whycpu -- exclusive 100' >rounds
# QEMU runs its CPUs in turn, so a busy one would take all the time from the tracer.
taskset -p 1 $$
sh -c 'renice -n 19 -p $$; exec exclusive 1000000000' >/dev/null &
sleep 0.05
for attach in 1 5 20 100; do whycpu exact --engine step -q -o live.json --for ${attach}ms $!; done
kill $!
wait $!
";

#[test]
#[ignore = "needs the guest"]
fn atomics_are_counted_by_the_stepper_and_left_working() {
    let sandbox = Sandbox::new();
    sandbox.compile_for_guest("exact/exclusive.c", &[]);
    sandbox.in_guest(SCRIPT).expect_status(0);
    assert_contains(&sandbox.text("refusal"), "use the far slower `--engine step`\n125");

    let rounds: Vec<u64> =
        sandbox.text("rounds").split_whitespace().map(|word| word.parse().unwrap()).collect();
    let summary = sandbox.json("run.json");
    assert_eq!(summary["complete"], true);
    assert_eq!(cost_and_calls(&summary, "add"), (5 * rounds[0] + 3 * 300, 300));
    assert_eq!(cost_and_calls(&summary, "add_pair"), (6 * rounds[1] + 3 * 300, 300));
    assert_eq!(cost_and_calls(&summary, "refuse"), (5 * 300, 300));
    assert_eq!(cost_and_calls(&summary, "lock").1, 300);
    addresses(&sandbox.capture("run.whycpu"));
    assert!(cost_and_calls(&sandbox.json("live.json"), "lock").0 > 0);
}
