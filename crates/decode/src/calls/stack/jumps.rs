//! What a jump between functions means: a tail call, a linkage stub, a `longjmp` or an exception.

use super::{CallOrigin, CallStack, FrameEntry, FrameRole, Owner, RoutineInfo, StackSink, TracedFrame};
use whycpu_pt::flow::Point;

impl CallStack {
    /// Follows a jump, and tells whether it entered or left a function. A return that acts as one has no `origin`.
    pub(super) fn jump(&mut self, sink: &mut StackSink, to: Point, origin: Option<CallOrigin>) -> bool {
        let known = sink.routines.get(to.routine);
        match self.frames.last().copied() {
            Some(TracedFrame { role: FrameRole::Stub | FrameRole::LazyStub, .. })
                if known.owner == Owner::Stub =>
            {
                self.set_role(FrameRole::LazyStub);
                return false;
            }
            Some(top) if top.role != FrameRole::Function && top.owner != known.owner => {
                self.truncate(sink, self.frames.len() - 1);
                self.enter(sink, to, top.entry, top.returns_to, top.origin);
                if top.role == FrameRole::LazyStub {
                    self.set_role(FrameRole::Resolver);
                }
            }
            Some(top) if top.owner == known.owner => return false,
            _ if known.starts_at(to) || known.owner == Owner::Stub => {
                self.enter(sink, to, FrameEntry::Tail, 0, origin.unwrap_or_default())
            }
            _ if known.is_part => return false,
            _ => self.land(sink, to, origin),
        }
        true
    }

    /// Follows a return to an address that no open call returns to.
    #[cold]
    pub(super) fn unmatched_return(&mut self, sink: &mut StackSink, to: Point) {
        let index = self.find(|frame| frame.returns_to != 0);
        let left = index.map(|index| self.frames[index]);
        self.truncate(sink, index.unwrap_or(0));
        match left {
            // A signal handler returns into code that ends the signal.
            Some(TracedFrame { entry: FrameEntry::Interrupt, returns_to, .. }) => {
                self.enter_uncalled(sink, to, FrameEntry::Found, returns_to)
            }
            // A retpoline jumps by returning.
            Some(_) if to.address != 0 => _ = self.jump(sink, to, None),
            _ => self.settle_in(sink, to),
        }
    }

    /// Goes back to the frame of `owner` if only tail jumps have led from there to here, and tells whether it did.
    /// So functions that jump to each other in a circle do not pile up.
    pub(super) fn reenter(&mut self, sink: &mut StackSink, owner: Owner, origin: CallOrigin) -> bool {
        let index = self.find(|frame| frame.owner == owner || frame.entry != FrameEntry::Tail);
        let Some(index) = index.filter(|&index| self.frames[index].owner == owner) else { return false };
        if let Some(callee) = self.frames[index].context {
            let link = sink.tree.link_to(self.context(), callee);
            sink.tree.follow(link, 1);
            if let Some(sites) = &mut self.call_sites {
                sites.enter(origin.position, sink.tree.contexts()[callee].function, 1);
                sites.leave(&0.into());
            }
        }
        self.truncate(sink, index + 1);
        true
    }

    fn set_role(&mut self, role: FrameRole) {
        if let Some(top) = self.frames.last_mut() {
            top.role = role;
        }
    }

    /// Follows a jump into the middle of another function: a `longjmp`, an exception, the way back from a part, or a
    /// tail call.
    fn land(&mut self, sink: &mut StackSink, to: Point, origin: Option<CallOrigin>) {
        let RoutineInfo { owner, is_missing, .. } = sink.routines.get(to.routine);
        let has_no_known_caller = self.frames.last().is_none_or(|top| top.entry == FrameEntry::Found);
        // While the search walks outwards, this is where the frame that it looks at would go on after its call.
        let mut resumes_at = 0;
        let routines = &mut sink.routines;
        let target = (!has_no_known_caller).then(|| {
            self.find(|frame| {
                let is_target = frame.owner == owner
                    && (frame.has_set_jump
                        || routines.landing_pad(to.routine, resumes_at) == Some(to.address));
                resumes_at = if frame.returns_to == 0 { resumes_at } else { frame.returns_to };
                is_target
            })
        });
        match (target.flatten(), origin) {
            (Some(index), _) => self.truncate(sink, index + 1),
            // `mempcpy` ends so in `memcpy`.
            (None, Some(origin)) if !has_no_known_caller && !is_missing && !self.is_open(sink, to) => {
                self.enter(sink, to, FrameEntry::Tail, 0, origin)
            }
            (None, _) => self.settle_in(sink, to),
        }
    }
}
