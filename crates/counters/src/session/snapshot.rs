//! A session's running totals at one moment, and the counts between two such moments.

use crate::Plan;
use crate::tally::Tally;
use whycpu_profile::{Period, Place, Readings};

/// Running totals. The default is the moment at which counting started.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub(super) elapsed_ns: u64,
    pub(super) ticks: u64,
    /// A tally for each slot, for the total and then for each place. Places are only ever appended.
    pub(super) rows: Vec<(Place, Vec<Tally>)>,
}

impl Snapshot {
    /// The counts between `earlier` and this. A place that was not watched in between has no row.
    pub fn since(&self, earlier: &Self, plan: &Plan) -> Period {
        let duration_ns = self.elapsed_ns.saturating_sub(earlier.elapsed_ns);
        let row = |(index, (place, tallies)): (usize, &(Place, Vec<Tally>))| {
            let before = |slot| earlier.tally(index, slot);
            let watched = (0..tallies.len()).any(|slot| tallies[slot].was_read_since(before(slot)));
            let count = |slot: usize| tallies[slot].since(before(slot));
            (watched || index == 0 || tallies.is_empty()).then(|| Readings {
                place: place.clone(),
                counts: plan.counts(count),
                metrics: plan.metrics(duration_ns, count),
            })
        };
        let mut rows: Vec<Readings> = self.rows.iter().enumerate().filter_map(row).collect();
        rows[1..].sort_by_key(|row| row.place.cpu());
        Period { end_ns: self.elapsed_ns, duration_ns, ticks: self.ticks.wrapping_sub(earlier.ticks), rows }
    }

    /// Counts since the start, which never fall from one snapshot to the next, with the metrics of the time
    /// since `window`.
    pub(crate) fn running_totals(&self, window: &Self, plan: &Plan) -> Vec<Readings> {
        let duration_ns = self.elapsed_ns.saturating_sub(window.elapsed_ns);
        let row = |(index, (place, tallies)): (usize, &(Place, Vec<Tally>))| {
            let recent = |slot: usize| tallies[slot].since(window.tally(index, slot));
            let metrics = plan.metrics(duration_ns, recent);
            Readings { place: place.clone(), counts: plan.counts(|slot| tallies[slot].so_far()), metrics }
        };
        self.rows.iter().enumerate().map(row).collect()
    }

    fn tally(&self, row: usize, slot: usize) -> Tally {
        self.rows.get(row).map_or(Tally::default(), |(_, tallies)| tallies[slot])
    }
}
