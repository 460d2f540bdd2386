//! Counting without end, for any number of readers.

use crate::{Coverage, Error, Plan, Session, Snapshot, Split};
use std::sync::Arc;
use whycpu_profile::Readings;

/// A session whose derived metrics cover a window that only a timer moves, so that no reader changes what
/// another one sees.
#[derive(Debug)]
pub struct Monitor {
    plan: Arc<Plan>,
    session: Session,
    /// The totals at the last two turns of the window, the older first.
    turns: [Snapshot; 2],
}

impl Monitor {
    /// Starts counting.
    ///
    /// # Errors
    /// As for [`Session::start`].
    pub fn start(plan: Arc<Plan>, coverage: Coverage, split: Split) -> Result<Self, Error> {
        Ok(Self { session: Session::start(plan.clone(), coverage, split)?, plan, turns: Default::default() })
    }

    /// What it counts.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Lets the window start at the last turn, and makes now the last turn.
    pub fn turn_window(&mut self) {
        self.turns.swap(0, 1);
        self.turns[1].clone_from(self.session.read());
    }

    /// The total and then each place: counts since the start, which never fall, and the window's metrics.
    pub fn read(&mut self) -> Vec<Readings> {
        self.session.read().running_totals(&self.turns[0], &self.plan)
    }
}
