//! The stretch from an error in a trace to the next place that can be trusted.

use super::TraceProfiler;
use super::lister::InstructionFlags;
use whycpu_pt::flow::{Cause, Point};

/// An error after which no instruction has been decoded yet.
#[derive(Clone, Debug)]
pub(super) struct Desync {
    cause: Cause,
    mapping: Option<u32>,
    words: String,
    since: u64,
}

impl TraceProfiler<'_> {
    pub(super) fn fail(&mut self, trace: usize, offset: u64, at: Point, cause: Cause) {
        let (state, routines) = (&mut self.traces[trace], &mut self.sink.routines);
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
            lister.remark(self.now, None, &remark, at, InstructionFlags::default());
        }
        let since = state.failure.as_ref().map_or(self.sink.now, |first| first.since);
        state.failure = Some(Desync { cause, mapping, words, since });
    }

    pub(super) fn recover(&mut self, trace: usize, stack: usize, at: Point) {
        if let Some(Desync { words, since, .. }) = self.traces[trace].failure.take() {
            self.threads.mark_error(stack, &words, since..self.sink.now);
        }
        let (stack, sink) = (self.threads.stack(stack), &mut self.sink);
        stack.resync(sink, at);
        if let Some(lister) = &mut self.lister {
            lister.remark(
                self.now,
                Some(stack.level(sink)),
                "resynced",
                at,
                InstructionFlags { before: "", after: " RES" },
            );
        }
    }
}
