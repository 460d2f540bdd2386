//! Hardware counters, against the kernel's own driver in the guest.
//!
//! Its PMU has seven counters. Only cycles and instructions count, one instruction takes one cycle and one
//! nanosecond, and a CPU's counters also see what the other CPU runs meanwhile.

use super::prometheus::assert_readable;
use super::serve::{assert_never_backwards, samples};
use super::{assert_near, row, total};
use crate::support::{Sandbox, assert_contains, named};
use serde_json::Value;

/// What `counted loop 50000000` runs.
const INSTRUCTIONS: u64 = 100_000_000;
const LOOP: &str = "counted loop 50000000";

fn run(script: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.compile_for_guest("counted.c", &[]);
    sandbox.in_guest(&script.replace("LOOP", LOOP)).expect_status(0);
    sandbox
}

fn metric(summary: &Value, name: &str) -> f64 {
    named(&summary["metrics"], name)["value"].as_f64().unwrap()
}

fn share_counted(row: &Value) -> f64 {
    row["running_ns"].as_f64().unwrap() / row["enabled_ns"].as_f64().unwrap()
}

#[test]
#[ignore = "needs the QEMU guest"]
fn a_known_loop_is_counted_however_the_counters_are_shared() {
    let guest = run("
        whycpu events --json > events.json
        whycpu stat -o usual.json -- LOOP
        whycpu stat -o modes.json -e instructions:u,instructions:k,inst_retired,r08,armv8_pmuv3/event=0x8/ -- LOOP
        whycpu stat -o cpus.json --per-cpu -- taskset 2 LOOP
        many=$(seq -s, 10 | sed 's/[0-9][0-9]*/r08/g')
        whycpu stat -o braces.json -e {$many} -- LOOP
        whycpu stat -o all.json --all -M all -- counted loop 250000000
        whycpu stat -o brief.json --all -- true
        whycpu pdump 0.01 > pdump.txt");
    let events = guest.json("events.json");
    assert_eq!(
        ["cycles", "inst_retired"].map(|name| &named(&events["events"], name)["countable"]),
        ["yes"; 2]
    );
    assert_eq!(named(&events["events"], "ref-cycles")["countable"], "no");

    let usual = guest.json("usual.json");
    assert_eq!(usual["caveats"], serde_json::json!([]));
    assert_near(total(&usual, "instructions"), INSTRUCTIONS, 0.03);
    assert!((metric(&usual, "instructions-per-cycle") - 1.0).abs() < 0.01);
    assert_near(metric(&usual, "frequency") as u64, 1_000_000_000, 0.02);

    let modes = guest.json("modes.json");
    assert_near(total(&modes, "instructions:u"), INSTRUCTIONS, 0.01);
    for event in ["inst_retired", "r08", "armv8_pmuv3/event=0x8/"] {
        assert_near(
            total(&modes, event),
            total(&modes, "instructions:u") + total(&modes, "instructions:k"),
            0.001,
        );
    }
    let cpus = guest.json("cpus.json");
    assert_near(row(&cpus, "instructions", Some(1))["count"].as_u64().unwrap(), INSTRUCTIONS, 0.05);
    assert_near(total(&cpus, "instructions"), INSTRUCTIONS, 0.05);

    // A group of ten would never run, so it is split.
    for row in guest.json("braces.json")["counters"].as_array().unwrap() {
        assert!(share_counted(row) < 0.9, "{row}");
        assert_near(row["count"].as_u64().unwrap(), INSTRUCTIONS, 0.05);
    }

    let all = guest.json("all.json");
    assert!(all["counters"].as_array().unwrap().iter().all(|row| row["count"].is_u64()), "{all:#}");
    let [cycles, instructions] = ["cycles", "instructions"].map(|event| row(&all, event, None));
    assert!(share_counted(cycles) < 0.5 && cycles["running_ns"] == instructions["running_ns"], "{all:#}");
    assert_near(total(&all, "instructions"), 5 * INSTRUCTIONS, 0.03);

    // A command that ends before every group has had a turn leaves gaps, and they are not zeros.
    let brief = guest.json("brief.json");
    let starved: Vec<_> =
        brief["counters"].as_array().unwrap().iter().filter(|row| row["running_ns"] == 0).collect();
    assert!(!starved.is_empty() && starved.iter().all(|row| row["count"].is_null()), "{brief:#}");

    // The dump takes the events in batches, so that none is an estimate.
    let dump = guest.text("pdump.txt");
    assert!(dump.lines().count() > 40 && !dump.contains('~') && !dump.contains("not counted"), "{dump}");
}

#[test]
#[ignore = "needs the QEMU guest"]
fn a_group_is_sized_to_the_counters_that_are_free() {
    // Four pinned events stand for an NMI watchdog.
    let guest = run("
        whycpu stat -q -o hog.json -a -e r08:D,r08:D,r08:D,r08:D --for 1h & sleep 1
        whycpu stat -o a.json -e r08,r08,r08,r08,r08 -- LOOP
        kill $!; wait");
    for row in guest.json("a.json")["counters"].as_array().unwrap() {
        assert_near(row["count"].as_u64().unwrap(), INSTRUCTIONS, 0.05);
    }
}

#[test]
#[ignore = "needs the QEMU guest"]
fn each_paranoid_level_gives_what_it_allows_and_says_so() {
    let guest = run("
        su user -c 'whycpu stat -- true; echo $?' > level3.txt 2>&1
        sysctl -q kernel.perf_event_paranoid=2
        su user -c 'whycpu stat -o level2.json -o level2.txt -- LOOP'
        su user -c 'whycpu stat -a --for 1ms; whycpu stat 1; true' 2> others.txt");
    let refused = guest.text("level3.txt");
    assert!(refused.contains("perf_event_paranoid is 3") && refused.ends_with("\n125\n"), "{refused}");
    let summary = guest.json("level2.json");
    assert_near(total(&summary, "instructions"), INSTRUCTIONS, 0.01);
    assert_eq!(
        ["instructions", "task-clock"].map(|event| &row(&summary, event, None)["user_only"]),
        [true, false]
    );
    assert!(row(&summary, "context-switches", None)["count"].is_null());
    assert_contains(&guest.text("level2.txt"), "user mode only");
    assert_contains(&guest.text("others.txt"), "kernel.perf_event_paranoid=0");
    assert_contains(&guest.text("others.txt"), "cannot count process 1");
}

#[test]
#[ignore = "needs the QEMU guest"]
fn counting_goes_on_after_a_cpu_was_offline() {
    let guest = run("
        online=/sys/devices/system/cpu/cpu1/online
        whycpu stat -a --per-cpu --interval 100ms -o a.json -- sh -c \"
            sleep 0.2; echo 0 > $online; sleep 0.4; echo 1 > $online; sleep 0.3; taskset 2 LOOP\"");
    let summary = guest.json("a.json");
    assert!(row(&summary, "instructions", Some(1))["count"].as_u64().unwrap() > INSTRUCTIONS, "{summary:#}");
    assert_contains(&summary["caveats"].to_string(), "CPU 1 went offline");
    let on_cpu_1 =
        |interval: &Value| interval["counters"].as_array().unwrap().iter().any(|row| row["cpu"] == 1);
    let seen: Vec<bool> = summary["intervals"].as_array().unwrap().iter().map(on_cpu_1).collect();
    assert!(seen[0] && seen.contains(&false) && seen[seen.len() - 1], "{seen:?}");
}

#[test]
#[ignore = "needs the QEMU guest, promtool and python3-prometheus-client"]
fn served_counters_only_rise_through_multiplexing_hotplug_and_a_new_cgroup() {
    let guest = run("
        group=/sys/fs/cgroup/web online=/sys/devices/system/cpu/cpu1/online
        work() { sh -c \"echo 0 > $group/cgroup.procs; exec taskset 2 LOOP\"; }
        scrape() { for n in $1; do wget -qO scrape$n http://127.0.0.1:9479/metrics; sleep 0.013; done; }
        mkdir $group
        LOOP & whycpu stat -o cgroup.json --cgroup web --for 1s -e task-clock & sleep 0.3; work; wait
        whycpu serve --all --cgroup web --window 1s & sleep 1
        scrape '0 1'; work; scrape '2 3'
        echo 0 > $online; scrape '4 5'; echo 1 > $online
        rmdir $group; mkdir $group; scrape '6 7'; work; scrape 8; sleep 0.1; scrape 9
        wget -qO open --header 'Accept: application/openmetrics-text' http://127.0.0.1:9479/metrics
        kill $!; wait $!");
    assert_near(total(&guest.json("cgroup.json"), "task-clock"), INSTRUCTIONS, 0.1);
    let scrapes: Vec<String> = (0..10).map(|number| guest.text(&format!("scrape{number}"))).collect();
    assert_never_backwards(&scrapes);
    assert_readable(&guest, "scrape9", "open");

    let (before, last) = (samples(&scrapes[7]), samples(&scrapes[9]));
    let on_cpu_1 = "whycpu_instructions_total{cpu=\"1\",event=\"instructions\"}";
    assert!(last[on_cpu_1] - before[on_cpu_1] > INSTRUCTIONS as f64 / 2.0, "{}", scrapes[9]);
    assert_near(
        last["whycpu_cgroup_instructions_total{cgroup=\"/web\",event=\"instructions\"}"] as u64,
        2 * INSTRUCTIONS,
        0.2,
    );
    assert!((last["whycpu_cgroup_instructions_per_cycle{cgroup=\"/web\"}"] - 1.0).abs() < 0.05);
    assert!(last["whycpu_instructions_per_cycle{cpu=\"1\"}"] > 0.0 && last["whycpu_pmu_present"] == 1.0);
    let time = |kind| last[&*format!("whycpu_event_{kind}_seconds_total{{cpu=\"1\",event=\"cycles\"}}")];
    assert!(time("running") < 0.9 * time("enabled"));
}
