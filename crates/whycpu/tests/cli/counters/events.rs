//! The list of events.

use crate::support::{Sandbox, assert_contains, named};

#[test]
fn every_kind_of_event_is_listed_and_described() {
    let listing = Sandbox::new().run(&["events", "--json"]).expect_status(0).json();
    for (name, kind) in [("cycles", "hardware"), ("LLC-load-misses", "cache"), ("page-faults", "software")] {
        assert_eq!(named(&listing["events"], name)["kind"], kind);
    }
    let rows = || ["events", "metrics"].into_iter().flat_map(|list| listing[list].as_array().unwrap());
    assert!(rows().all(|row| row["description"].as_str().unwrap().len() > 5 && row["countable"].is_string()));
    assert!(listing["pmu"] == true || named(&listing["events"], "cycles")["countable"] == "no");
}

#[test]
fn a_word_narrows_the_list_and_a_slip_gets_a_suggestion() {
    let sandbox = Sandbox::new();
    let found = sandbox.run(&["events", "TLB"]).expect_status(0).stdout;
    assert_contains(&found, "dTLB-load-misses");
    assert_contains(&found, "data-tlb-miss-rate");
    assert!(!found.contains("page-faults"));
    sandbox.run(&["events", "instrctions"]).expect_error(2, "did you mean instructions?");
}

#[test]
#[ignore = "needs root"]
fn tracepoints_are_summed_up_until_asked_for() {
    let sandbox = Sandbox::new();
    let all = sandbox.run(&["events"]).expect_status(0).stdout;
    assert!(all.contains("sched:*") && !all.contains("sched:sched_switch"), "{all}");
    let found = sandbox.run(&["events", "--json", "sched:"]).expect_status(0).json();
    assert_eq!(named(&found["events"], "sched:sched_switch")["countable"], "yes");
}
