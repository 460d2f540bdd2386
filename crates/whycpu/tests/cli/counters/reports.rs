//! The views of a made-up measurement, with estimates and gaps in it.

use super::{row, words};
use crate::support::Sandbox;
use whycpu_profile::{
    Count, CountedEvent, Counters, Kind, Metric, MetricUnit, Period, Place, Profile, Readings, Run,
};

fn sandbox() -> Sandbox {
    let event = |name: &str| CountedEvent {
        name: name.into(),
        canonical: name.into(),
        description: String::new(),
        unit: String::new(),
        scale: 1.0,
        hardware: true,
        user_only: name == "cycles",
        problem: None,
    };
    let readings = |place, cycles| Readings {
        place,
        counts: vec![
            Count { value: Some(cycles), enabled_ns: 100, running_ns: 25 },
            Count { value: None, enabled_ns: 100, running_ns: 0 },
        ],
        metrics: vec![None],
    };
    let rows =
        vec![readings(Place::Total, 3000), readings(Place::Cpu(0), 1000), readings(Place::Cpu(1), 2000)];
    let counters = Counters {
        events: vec![event("cycles"), event("instructions")],
        metrics: vec![Metric {
            name: "instructions-per-cycle".into(),
            help: "Pace".into(),
            unit: MetricUnit::Number,
        }],
        total: Period { end_ns: 2_000_000_000, duration_ns: 2_000_000_000, ticks: 5_000_000_000, rows },
        ..Counters::default()
    };
    let run = Run { kind: Kind::Stat, target: "all CPUs".into(), ..Run::default() };
    let sandbox = Sandbox::new();
    sandbox.save("a.whycpu", &Profile { run, counters: Some(counters), ..Profile::default() });
    sandbox
}

#[test]
fn the_text_marks_estimates_and_gaps() {
    let expected = "\
Counted all CPUs for 2.00 s.

          count  event           per second  counted
          3,000  cycles               1,500    25.0%  user mode only
    not counted  instructions                   0.0%
         2.00 s  elapsed
  5,000,000,000  elapsed cycles

  value  metric                  meaning
      -  instructions-per-cycle  Pace

CPUs
             cycles (user)     instructions  instructions-per-cycle
  CPU 0             ~1,000                -                       -
  CPU 1             ~2,000                -                       -
";
    assert_eq!(sandbox().run(&words("report a.whycpu")).expect_status(0).stdout, expected);
}

#[test]
fn what_was_not_counted_is_null_in_json_and_empty_in_csv() {
    let sandbox = sandbox();
    sandbox.run(&words("report a.whycpu -o a.json -o a.csv")).expect_status(0);
    let summary = sandbox.json("a.json");
    assert_eq!(row(&summary, "cycles", Some(1))["count"], 2000);
    assert!(
        row(&summary, "instructions", None)["count"].is_null() && summary["metrics"][0]["value"].is_null()
    );

    let csv = sandbox.text("a.csv");
    let lines: Vec<Vec<&str>> = csv.lines().map(|line| line.split(',').collect()).collect();
    assert!(lines.len() == 10 && lines.iter().all(|line| line.len() == lines[0].len()), "{csv}");
    let count = lines[0].iter().position(|title| *title == "count").unwrap();
    assert_eq!(
        [1, 2].map(|line| &lines[line][count - 1..=count]),
        [["cycles", "3000"], ["instructions", ""]]
    );
}
