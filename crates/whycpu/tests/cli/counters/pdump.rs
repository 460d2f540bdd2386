//! The classic counter dump.

use super::words;
use crate::support::{Sandbox, assert_contains};
use whycpu_linux::machine::online_cpus;

#[test]
fn without_arguments_it_lists_the_counters() {
    assert_contains(&Sandbox::new().run(&["pdump"]).expect_status(0).stdout, "context-switches");
}

#[test]
#[ignore = "needs root"]
fn the_flags_choose_processors_their_sum_or_both() {
    let cpus = online_cpus().unwrap().len();
    let dump = |flags: &str| {
        Sandbox::new().run(&words(&format!("pdump {flags} 0.05 context-switches"))).expect_status(0).stdout
    };
    assert_eq!(["", "-t", "-p"].map(|flags| dump(flags).lines().count()), [2, 2, 1 + cpus]);

    let both = dump("-p -t");
    let lines: Vec<&str> = both.lines().collect();
    assert_eq!(lines[0], "                                  Cycles       Count");
    assert!(
        lines[1].starts_with(" P0 context-switches ") && lines[1 + cpus].starts_with("    context-switches ")
    );
    assert!(lines.iter().all(|line| line.len() == lines[0].len()), "{both}");
    for column in 0..2 {
        let number = |line: &&str| {
            line.split_whitespace().nth_back(column).unwrap().replace(',', "").parse::<u64>().unwrap()
        };
        assert_eq!(lines[1..=cpus].iter().map(number).sum::<u64>(), number(&lines[1 + cpus]));
        assert!(number(&lines[1 + cpus]) > 0);
    }
}

#[test]
#[ignore = "needs root"]
fn an_unknown_counter_does_not_stop_the_rest() {
    let sandbox = Sandbox::new();
    let outcome = sandbox.run(&words("pdump 0 page-fualts cs")).expect_status(0);
    assert_eq!(outcome.stdout, "Counters set\n");
    assert_contains(&outcome.stderr, "did you mean page-faults?");
    sandbox.run(&words("pdump 0 page-fualts")).expect_error(2, "no counter is left");
    assert_contains(&sandbox.run(&words("pdump 0.01")).expect_status(0).stdout, "major-faults");
}
