//! From the kernel's raw readings to an estimate that never runs backwards.
//!
//! An event that shares a counter runs for only part of the time. Scaling its total by the total times would
//! make the estimate fall whenever the rate does, so each step between two readings is scaled by itself.

use whycpu_profile::Count;

/// What the kernel reports for one event since it was opened.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Raw {
    pub value: u64,
    pub enabled_ns: u64,
    pub running_ns: u64,
}

/// Running totals for one slot. Tallies add up across places, and subtract across time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Tally {
    estimate: u64,
    /// The part of `enabled_ns` that `estimate` accounts for. The rest awaits the event's next turn.
    covered_ns: u64,
    enabled_ns: u64,
    running_ns: u64,
    /// How often it was read, which tells an idle place from one that was not watched.
    reads: u64,
}

/// Follows one open event.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Meter {
    last: Raw,
    uncovered_ns: u64,
}

fn scale(value: u64, to: u64, from: u64) -> u64 {
    if to == from {
        return value;
    }
    (u128::from(value) * u128::from(to) / u128::from(from)).try_into().unwrap_or(u64::MAX)
}

impl Meter {
    /// What `now` adds to the readings before it.
    pub fn advance(&mut self, now: Raw) -> Tally {
        let step = |now: u64, last: &mut u64| now.saturating_sub(std::mem::replace(last, now.max(*last)));
        let enabled_ns = step(now.enabled_ns, &mut self.last.enabled_ns);
        let running_ns = step(now.running_ns, &mut self.last.running_ns);
        self.uncovered_ns += enabled_ns;
        let mut tally = Tally { enabled_ns, running_ns, reads: 1, ..Tally::default() };
        if running_ns > 0 {
            tally.covered_ns = std::mem::take(&mut self.uncovered_ns);
            let value = step(now.value, &mut self.last.value);
            tally.estimate = scale(value, tally.covered_ns.max(running_ns), running_ns);
        }
        tally
    }
}

impl Tally {
    pub fn plus(self, other: Self) -> Self {
        self.combine(other, u64::saturating_add)
    }

    pub fn was_read_since(self, earlier: Self) -> bool {
        self.reads > earlier.reads
    }

    /// The best estimate for the time since `earlier`.
    pub fn since(self, earlier: Self) -> Count {
        let step = self.combine(earlier, u64::saturating_sub);
        let value = match step {
            Self { reads: 0, .. } => None,
            // There was nothing to count, as with a thread that slept.
            Self { enabled_ns: 0, .. } => Some(step.estimate),
            Self { covered_ns: 0, .. } => None,
            _ => Some(scale(step.estimate, step.enabled_ns, step.covered_ns)),
        };
        Count { value, enabled_ns: step.enabled_ns, running_ns: step.running_ns.min(step.enabled_ns) }
    }

    /// The total, which never falls: time that awaits the event's next turn is left out until then.
    pub fn so_far(self) -> Count {
        let count = self.since(Self::default());
        Count { value: count.value.map(|_| self.estimate), running_ns: self.running_ns, ..count }
    }

    fn combine(self, other: Self, operation: fn(u64, u64) -> u64) -> Self {
        Self {
            estimate: operation(self.estimate, other.estimate),
            covered_ns: operation(self.covered_ns, other.covered_ns),
            enabled_ns: operation(self.enabled_ns, other.enabled_ns),
            running_ns: operation(self.running_ns, other.running_ns),
            reads: operation(self.reads, other.reads),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    /// The tally after each reading of value, enabled time and running time.
    fn follow(readings: &[[u64; 3]]) -> Vec<Tally> {
        let (mut meter, mut tally) = (Meter::default(), Tally::default());
        let advance = |&[value, enabled_ns, running_ns]: &[u64; 3]| {
            tally = tally.plus(meter.advance(Raw { value, enabled_ns, running_ns }));
            tally
        };
        readings.iter().map(advance).collect()
    }

    #[test]
    fn each_step_is_scaled_by_itself() {
        // Scaling the totals would give 10,000 and then 1,818.
        let tallies = follow(&[[1000, 100, 10], [1000, 200, 110]]);
        assert_eq!([0, 1].map(|index| tallies[index].so_far().value), [Some(10_000); 2]);
        assert_eq!(tallies[1].since(tallies[0]).value, Some(0));
    }

    #[test]
    fn an_event_that_never_ran_is_not_counted() {
        let tally = follow(&[[0, 100, 0]])[0];
        assert_eq!((tally.since(Tally::default()).value, tally.so_far().value), (None, None));
        assert_eq!(tally.since(tally).value, None);
    }

    #[test]
    fn a_thread_that_slept_counted_zero() {
        assert_eq!(follow(&[[0, 0, 0]])[0].since(Tally::default()).value, Some(0));
    }

    #[test]
    fn time_without_a_turn_is_made_up_for_and_not_charged_to_the_next_interval() {
        let tallies = follow(&[[50, 100, 50], [50, 200, 50], [100, 300, 100]]);
        assert_eq!(tallies[1].since(tallies[0]).value, None);
        assert_eq!(tallies[1].since(Tally::default()).value, Some(200));
        assert_eq!(tallies[2].since(tallies[1]).value, Some(100));
        assert_eq!(tallies[2].so_far().value, Some(300));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..ProptestConfig::default() })]

        #[test]
        fn the_total_never_falls(readings in vec([0..u64::MAX, 0..1u64 << 60, 0..1u64 << 60], 1..20)) {
            let totals: Vec<_> = follow(&readings).iter().map(|tally| tally.so_far().value).collect();
            prop_assert!(totals.is_sorted());
        }

        #[test]
        fn a_steady_rate_is_recovered_however_the_readings_fall(steps in vec((0..50u64, 0..50u64), 1..40)) {
            let (mut enabled, mut running) = (0, 0);
            let read = |(waiting, counting): (u64, u64)| {
                (enabled, running) = (enabled + waiting + counting, running + counting);
                [7 * running, enabled, running]
            };
            let readings: Vec<_> = steps.into_iter().chain([(0, 1)]).map(read).collect();
            prop_assert_eq!(follow(&readings).pop().unwrap().so_far().value, Some(7 * enabled));
        }
    }
}
