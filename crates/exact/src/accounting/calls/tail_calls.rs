//! Jumps from function to function within one frame.
//!
//! A tail call nests under its caller, as a call does. But the handlers of a threaded interpreter, or the traces of
//! a JIT, jump to each other without end. So a jump to a function that led here goes back to it. After such a loop,
//! or a long chain, each function takes the place of the one before, as it does on the real stack.

use super::chains::{ChainEdge, ChainId, Taken};
use super::{CallCounter, CallTracker, Cursor};
use crate::code::{Arrival, BranchKind, Role, RoutineId};

const MAX_TAIL_JUMPS: u8 = 16;

/// What a jump does to the chain of functions that have jumped to each other in the running frame.
#[derive(Clone, Copy)]
enum TailJump {
    /// It goes back to a function of the chain, and leaves this many behind.
    Back(u8),
    /// It leaves this many functions behind, and enters a new one.
    Onward(u8),
}

impl Cursor {
    /// The cursor of a function that a call has entered.
    pub(super) fn first_in_frame(self) -> Self {
        Self { tail_jumps: 0, has_looped: false, ..self }
    }

    /// What a jump to `routine` does. `chain` gives the running function, and then those that jumped before it.
    fn classify_jump(self, routine: RoutineId, chain: impl Iterator<Item = RoutineId>) -> TailJump {
        match chain.take(usize::from(self.tail_jumps) + 1).position(|earlier| earlier == routine) {
            Some(left) => TailJump::Back(left as u8),
            None if self.tail_jumps == MAX_TAIL_JUMPS => TailJump::Onward(MAX_TAIL_JUMPS),
            None => TailJump::Onward(u8::from(self.has_looped && self.tail_jumps > 0)),
        }
    }

    fn after_jump(self, jump: TailJump, arrival: Arrival, context: u32) -> Self {
        let (tail_jumps, loops) = match jump {
            TailJump::Back(left) => (self.tail_jumps - left, left > 0 && arrival.role != Role::Middle),
            TailJump::Onward(left) => (self.tail_jumps - left + 1, left > 0),
        };
        Self { context, tail_jumps, has_looped: self.has_looped || loops, ..self.entering(arrival) }
    }
}

impl TailJump {
    /// Coming back into the middle of a function is no call, and nor is a return.
    fn is_call(self, arrival: Arrival) -> bool {
        arrival.role != Role::Middle || arrival.branch == BranchKind::Jump && matches!(self, Self::Onward(_))
    }
}

impl CallTracker {
    /// Where a plain call or a jump in the same frame leads from `caller`, and what counts it if it is a call.
    pub fn after(&mut self, mut caller: Cursor, arrival: Arrival) -> (Cursor, Option<CallCounter>) {
        let is_call = arrival.branch == BranchKind::Call;
        if is_call {
            caller = Cursor { chain: ChainId::EMPTY, level: 0, ..caller.first_in_frame() };
        }
        if arrival.role == Role::Transparent && (is_call || arrival.is_to_plt) {
            return (self.in_stub(caller, arrival), None);
        }
        if arrival.role != Role::Entry && caller.is_in(arrival) {
            return (caller, None);
        }
        let edge = self.edge_from(caller, arrival);
        let taken = if caller.context == 0 { Taken::default() } else { self.chains.take(edge) };
        let counter = |link| CallCounter { link, call_site: taken.counted };
        let Some(from) = caller.context().filter(|_| !is_call && !arrival.is_from_stub) else {
            let link = self.tree.link(self.thread, caller.context(), arrival.routine);
            let context = self.tree.follow(link, 0).index() as u32 + 1;
            let callee =
                Cursor { context, chain: taken.running, ..caller.first_in_frame().entering(arrival) };
            return (callee, arrival.counted.then_some(counter(link)));
        };
        let contexts = self.tree.contexts();
        let chain = || std::iter::successors(Some(from), |&context| contexts[context].parent);
        let jump = caller.classify_jump(arrival.routine, chain().map(|context| contexts[context].function));
        let (TailJump::Back(left) | TailJump::Onward(left)) = jump;
        let kept = chain().nth(left.into()).unwrap_or(from);
        let to = match jump {
            TailJump::Back(_) => kept,
            TailJump::Onward(_) => self.tree.enter(self.thread, Some(kept), arrival.routine, 0),
        };
        let mut callee = caller.after_jump(jump, arrival, to.index() as u32 + 1);
        if matches!(jump, TailJump::Onward(_)) && self.tree.contexts()[to].parent != Some(kept) {
            // Recursion has led to an outer context, whose callers are in other frames.
            callee.tail_jumps = 0;
        }
        // The functions that are left drop out of the chain. The jump out of the one that is kept stays in progress.
        let kept_jump =
            usize::from(left).checked_sub(1).and_then(|skipped| self.chains.outward(edge.outer).nth(skipped));
        callee.chain = match (jump, kept_jump) {
            (TailJump::Back(_), Some((_, kept))) => kept.outer,
            (TailJump::Back(_), None) => edge.outer,
            (TailJump::Onward(_), Some((_, kept))) => {
                self.chains.take(ChainEdge { callee: arrival.routine, ..kept }).running
            }
            (TailJump::Onward(_), None) => taken.running,
        };
        let is_counted = arrival.counted && jump.is_call(arrival);
        (callee, is_counted.then(|| counter(self.tree.link_to(Some(from), to))))
    }

    /// Follows a jump to another function in the running frame.
    #[inline(never)]
    pub(super) fn tail_jump(&mut self, arrival: Arrival) {
        let now = self.now;
        if let Some(recorder) = &mut self.recorder {
            let jump = now.classify_jump(arrival.routine, recorder.chain(now.slot));
            let (TailJump::Back(left) | TailJump::Onward(left)) = jump;
            let serial = recorder.leave_chain(now.slot, left.into());
            let stays = matches!(jump, TailJump::Back(_)) && !jump.is_call(arrival);
            let serial =
                if stays { serial } else { recorder.enter(arrival.routine, now.slot, jump.is_call(arrival)) };
            self.now = now.after_jump(jump, arrival, serial);
        } else {
            let counter;
            (self.now, counter) = self.after(now, arrival);
            counter.filter(|_| self.on).inspect(|&counter| self.count_calls(counter, 1));
        }
    }

    /// The function of `call`, and then those that led to it by jumps since `caller` made the call.
    pub(super) fn chain_between(&self, caller: Cursor, call: Cursor) -> Vec<RoutineId> {
        let contexts = self.tree.contexts();
        let outward = std::iter::successors(call.context().filter(|_| self.recorder.is_none()), |&id| {
            contexts[id].parent
        });
        let mut chain: Vec<_> = outward.take(2 * usize::from(MAX_TAIL_JUMPS)).collect();
        let is_whole = chain.last().is_some_and(|&id| contexts[id].parent == caller.context());
        let length =
            chain.iter().position(|&id| Some(id) == caller.context()).or(is_whole.then_some(chain.len()));
        // After recursion, the caller's context is not on the way.
        chain.truncate(length.unwrap_or(usize::from(call.tail_jumps) + 1));
        [call.routine].into_iter().chain(chain.into_iter().skip(1).map(|id| contexts[id].function)).collect()
    }

    /// Whether `routine` is one of those that have jumped to each other in the running frame.
    pub(super) fn is_in_tail_chain(&self, routine: RoutineId) -> bool {
        let jump = match &self.recorder {
            Some(recorder) => self.now.classify_jump(routine, recorder.chain(self.now.slot)),
            None => {
                let contexts = self.tree.contexts();
                let chain = std::iter::successors(self.now.context(), |&context| contexts[context].parent);
                self.now.classify_jump(routine, chain.map(|context| contexts[context].function))
            }
        };
        self.is_selected() && matches!(jump, TailJump::Back(_))
    }
}
