//! The stretch from an error in a trace to the next place that can be trusted.

use super::Profiler;
use super::lister::Flags;
use whycpu_pt::flow::{Cause, Point};

/// An error after which no instruction has been decoded yet.
#[derive(Clone, Debug)]
pub(super) struct Failure {
    cause: Cause,
    mapping: Option<u32>,
    words: String,
    since: u64,
}

impl Profiler<'_> {
    pub(super) fn fail(&mut self, trace: usize, offset: u64, at: Point, cause: Cause) {
        let (state, routines) = (&mut self.traces[trace], &mut self.collector.routines);
        let mapping = routines.get(at.routine).mapping;
        // A stretch in one missing file is one error, however many addresses the trace has in it.
        if state
            .failure
            .as_ref()
            .is_some_and(|last| cause == Cause::NoCode && (last.cause, last.mapping) == (cause, mapping))
        {
            return;
        }
        let words = self.errors.add_in(self.code, mapping, cause, (&state.name, offset, at.address));
        if let Some(lister) = &mut self.lister {
            let remark = format!("error: {words}, offset {offset:#x}, address {:#x},", at.address);
            lister.remark(self.now, None, &remark, at, Flags::default());
        }
        let since = state.failure.as_ref().map_or(self.collector.now, |first| first.since);
        state.failure = Some(Failure { cause, mapping, words, since });
    }

    pub(super) fn recover(&mut self, trace: usize, stack: usize, at: Point) {
        if let Some(Failure { words, since, .. }) = self.traces[trace].failure.take() {
            self.threads.mark_error(stack, &words, since..self.collector.now);
        }
        let (stack, collector) = (self.threads.stack(stack), &mut self.collector);
        stack.resync(collector, at);
        if let Some(lister) = &mut self.lister {
            lister.remark(
                self.now,
                Some(stack.level(collector)),
                "resynced",
                at,
                Flags { before: "", after: " RES" },
            );
        }
    }
}
