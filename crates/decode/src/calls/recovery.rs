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
        let (lane, routines) = (&mut self.lanes[trace], &mut self.shared.routines);
        let mapping = routines.get(at.routine).mapping;
        // A stretch in one missing file is one error, however many addresses the trace has in it.
        if lane
            .failure
            .as_ref()
            .is_some_and(|last| cause == Cause::NoCode && (last.cause, last.mapping) == (cause, mapping))
        {
            return;
        }
        let words = self.errors.add_in(self.code, mapping, cause, (&lane.name, offset, at.address));
        if let Some(lister) = &mut self.lister {
            let remark = format!("error: {words}, offset {offset:#x}, address {:#x},", at.address);
            lister.remark(self.now, None, &remark, at, Flags::default());
        }
        let since = lane.failure.as_ref().map_or(self.shared.now, |first| first.since);
        lane.failure = Some(Failure { cause, mapping, words, since });
    }

    pub(super) fn recover(&mut self, trace: usize, stack: usize, at: Point) {
        if let Some(Failure { words, since, .. }) = self.lanes[trace].failure.take() {
            self.threads.mark_error(stack, &words, since..self.shared.now);
        }
        let (stack, shared) = (self.threads.stack(stack), &mut self.shared);
        stack.resync(shared, at);
        if let Some(lister) = &mut self.lister {
            lister.remark(
                self.now,
                Some(stack.level(shared)),
                "resynced",
                at,
                Flags { before: "", after: " RES" },
            );
        }
    }
}
