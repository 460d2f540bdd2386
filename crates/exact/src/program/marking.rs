//! What a marker or a selected function means for the other threads of its process.
//!
//! A thread's counts are up to date only at certain moments. So it gets notices of the others' markers, and takes
//! them at the next such moment, which must come before it runs any further.

use crate::accounting::Tally;
use crate::accounting::markers::Marker;
use crate::api::Happening;
use crate::program::Program;
use std::time::Instant;

impl Program {
    /// Carries out a marker of thread `tid`. `prepare` sees it before it acts.
    pub fn mark(&mut self, tid: u32, marker: Marker, prepare: impl FnOnce(&mut Tally, &Marker)) {
        let has_siblings = self.tallies.len() > 1;
        let Some(tally) = self.tallies.get_mut(&tid) else { return };
        tally.has_siblings |= has_siblings;
        let (run, process, was_on) = (&self.run, tally.process, tally.calls.on);
        prepare(tally, &marker);
        if tally.is_voided_by(&marker) {
            run.ledger().zero(process);
        } else if let (Marker::Dump(name), true) = (&marker, tally.is_for_all_threads(&marker)) {
            run.ledger().dump(process, name);
        }
        let notices = tally.mark(marker);
        if tally.calls.on != was_on {
            run.options.notice(Happening::Switched { tid, on: !was_on });
        }
        // In a trace, a marker changes nothing for another thread.
        if !notices.is_empty() && run.recording.is_none() {
            let others =
                self.tallies.iter_mut().filter(|(other, tally)| **other != tid && tally.process == process);
            others.for_each(|(_, other)| other.notices.extend_from_slice(&notices));
        }
    }

    /// Has the tracer stop each thread that has notices to take.
    pub fn summon_notified(&self) {
        let mut notified = self.notified().peekable();
        if notified.peek().is_some() {
            self.run.summon(notified);
        }
    }

    /// The threads that have notices to take.
    pub fn notified(&self) -> impl Iterator<Item = u32> {
        self.tallies.iter().filter(|(_, tally)| !tally.notices.is_empty()).map(|(&tid, _)| tid)
    }

    /// Has thread `tid` take its notices, if it has any. `prepare` brings its counts up to date.
    pub fn take_notices(&mut self, tid: u32, prepare: impl FnOnce(&mut Tally)) {
        let Some(tally) = self.tallies.get_mut(&tid).filter(|tally| !tally.notices.is_empty()) else {
            return;
        };
        let was_on = tally.calls.on;
        prepare(tally);
        tally.take_notices();
        if tally.calls.on != was_on {
            self.run.options.notice(Happening::Switched { tid, on: !was_on });
        }
    }

    /// Puts `heir`, a new thread or process, into all that thread `starter` is in.
    pub fn hand_down(&mut self, starter: u32, heir: &mut Tally) {
        let Some(starter) = self.tallies.get_mut(&starter) else { return };
        heir.inherit(starter);
        heir.calls.selects_all = starter.calls.selects_all;
        // Go's threads run any goroutine, whichever one made the runtime start them.
        let is_go = |unit| self.code.registry.routines().image(unit).is_some_and(|image| image.is_go());
        if heir.process == starter.process && starter.calls.is_selected() {
            heir.calls.selects_all = !self.executable.is_some_and(is_go);
        }
    }

    /// Whether only some functions are counted.
    pub fn selects_functions(&self) -> bool {
        !self.run.options.only.is_empty() && self.run.recording.is_none()
    }

    /// Notes what the threads have run since the last look, if one of them was in a selected function meanwhile.
    pub fn watch_selection(&mut self) {
        let now = Instant::now();
        let period = std::mem::replace(&mut self.selection_watched, now)..now;
        let any = self.tallies.values().any(Tally::was_selected);
        self.tallies.values_mut().for_each(|tally| tally.overlap_with_selection(any, period.clone()));
    }
}
