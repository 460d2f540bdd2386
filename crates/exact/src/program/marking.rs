//! What a marker or a selected function means for the other threads of its process.
//!
//! A thread's counts are up to date only at certain moments. So it gets notices of the others' markers, and takes
//! them at the next such moment, which must come before it runs any further.

use crate::accounting::ThreadProfiler;
use crate::accounting::markers::Marker;
use crate::api::RunEvent;
use crate::program::Program;
use std::time::Instant;

impl Program {
    /// Carries out a marker of thread `tid`. `prepare` sees it before it acts.
    pub fn mark(&mut self, tid: u32, mut marker: Marker, prepare: impl FnOnce(&mut ThreadProfiler, &Marker)) {
        let is_multithreaded = self.profilers.len() > 1;
        let Some(profiler) = self.profilers.get_mut(&tid) else { return };
        profiler.is_multithreaded |= is_multithreaded;
        let (run, process, was_on) = (&self.run, profiler.process, profiler.calls.on);
        prepare(profiler, &marker);
        let is_for_all_threads = profiler.is_for_all_threads(&marker);
        if let Marker::Dump(dump) = &mut marker {
            dump.part = run.collector().parts.as_mut().map(|parts| parts.dump(process, dump.name.clone()));
            if is_for_all_threads {
                run.collector().dump(process, &dump.region());
            }
        } else if is_for_all_threads && profiler.is_reset_by(&marker) {
            run.collector().zero(process);
        }
        let notices = profiler.mark(marker);
        if profiler.calls.on != was_on {
            run.options.notice(RunEvent::Switched { tid, on: !was_on });
        }
        // In a trace, a marker changes nothing for another thread.
        if !notices.is_empty() && run.recording.is_none() {
            let others = self
                .profilers
                .iter_mut()
                .filter(|(other, profiler)| **other != tid && profiler.process == process);
            others.for_each(|(_, other)| other.notices.extend_from_slice(&notices));
        }
    }

    /// Has the tracer stop each thread that has notices to take.
    pub fn interrupt_notified(&self) {
        let mut notified = self.notified().peekable();
        if notified.peek().is_some() {
            self.run.interrupt(notified);
        }
    }

    /// The threads that have notices to take.
    pub fn notified(&self) -> impl Iterator<Item = u32> {
        self.profilers.iter().filter(|(_, profiler)| !profiler.notices.is_empty()).map(|(&tid, _)| tid)
    }

    /// Has thread `tid` take its notices, if it has any. `prepare` brings its counts up to date.
    pub fn take_notices(&mut self, tid: u32, prepare: impl FnOnce(&mut ThreadProfiler)) {
        let Some(profiler) = self.profilers.get_mut(&tid).filter(|profiler| !profiler.notices.is_empty())
        else {
            return;
        };
        let was_on = profiler.calls.on;
        prepare(profiler);
        profiler.take_notices();
        if profiler.calls.on != was_on {
            self.run.options.notice(RunEvent::Switched { tid, on: !was_on });
        }
    }

    /// Gives `child`, a new thread or process, the switches, regions and selection of thread `starter`.
    pub fn inherit_from(&mut self, starter: u32, child: &mut ThreadProfiler) {
        let Some(starter) = self.profilers.get_mut(&starter) else { return };
        child.inherit(starter);
        child.calls.selects_all = starter.calls.selects_all;
        // Go's threads run any goroutine, whichever one made the runtime start them.
        let is_go =
            |module_id| self.code.registry.routines().image(module_id).is_some_and(|image| image.is_go());
        if child.process == starter.process && starter.calls.is_selected() {
            child.calls.selects_all = !self.executable.is_some_and(is_go);
        }
    }

    /// Whether only some functions are counted.
    pub fn selects_functions(&self) -> bool {
        !self.run.options.only.is_empty() && self.run.recording.is_none()
    }

    /// Notes as side work what the threads have run since the last call, if one was in a selected function meanwhile.
    pub fn watch_selection(&mut self) {
        let now = Instant::now();
        let period = std::mem::replace(&mut self.selection_watched, now)..now;
        let any = self.profilers.values().any(ThreadProfiler::was_selected);
        self.profilers.values_mut().for_each(|profiler| profiler.overlap_with_selection(any, period.clone()));
    }
}
