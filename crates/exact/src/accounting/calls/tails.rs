//! Jumps from function to function within one frame.
//!
//! A tail call nests under its caller, as a call does. But the handlers of a threaded interpreter, or the traces of
//! a JIT, jump to each other without end. So a jump to a function that led here goes back to it. After such a loop,
//! or a long chain, each function takes the place of the one before, as it does on the real stack.

use super::{Calls, Position};
use crate::code::{Arrival, Role, RoutineId, Way};
use whycpu_profile::Link;

const MAX_HOPS: u8 = 16;

/// What a jump does to the chain of functions that have jumped to each other in the running frame.
#[derive(Clone, Copy)]
enum Hop {
    /// This many of them are left, for the one before those.
    Back(u8),
    /// This many are left, and a new one is entered.
    Onward(u8),
}

impl Position {
    /// The same as the first function of a frame.
    pub(super) fn without_hops(self) -> Self {
        Self { hops: 0, has_looped: false, ..self }
    }

    /// `chain` gives the running function, and then those before it.
    fn hop_to(self, routine: RoutineId, chain: impl Iterator<Item = RoutineId>) -> Hop {
        match chain.take(usize::from(self.hops) + 1).position(|earlier| earlier == routine) {
            Some(left) => Hop::Back(left as u8),
            None if self.hops == MAX_HOPS => Hop::Onward(MAX_HOPS),
            None => Hop::Onward(u8::from(self.has_looped && self.hops > 0)),
        }
    }

    fn after_hop(self, hop: Hop, arrival: Arrival, context: u32) -> Self {
        let (hops, loops) = match hop {
            Hop::Back(left) => (self.hops - left, left > 0 && arrival.role != Role::Middle),
            Hop::Onward(left) => (self.hops - left + 1, left > 0),
        };
        Self { routine: arrival.routine, context, hops, has_looped: self.has_looped || loops, ..self }
    }
}

impl Hop {
    /// Coming back into the middle of a function is no call, and nor is a return.
    fn is_call(self, arrival: Arrival) -> bool {
        arrival.role != Role::Middle || arrival.way == Way::Jump && matches!(self, Self::Onward(_))
    }
}

impl Calls {
    /// Where a plain call or a jump in the same frame leads from `caller`, and the link that counts it, if any does.
    pub fn after(&mut self, caller: Position, arrival: Arrival) -> (Position, Option<Link>) {
        let is_call = arrival.way == Way::Call;
        if arrival.role != Role::Entry && caller.routine == arrival.routine {
            return (if is_call { caller.without_hops() } else { caller }, None);
        }
        let Some(from) = caller.context().filter(|_| !is_call && !arrival.is_from_stub) else {
            let link = self.tree.link(self.thread, caller.context(), arrival.routine);
            let context = self.tree.follow(link, 0).index() as u32 + 1;
            let callee = Position { routine: arrival.routine, context, ..caller.without_hops() };
            return (callee, arrival.counted.then_some(link));
        };
        let contexts = self.tree.contexts();
        let chain = || std::iter::successors(Some(from), |&context| contexts[context].parent);
        let hop = caller.hop_to(arrival.routine, chain().map(|context| contexts[context].function));
        let (Hop::Back(left) | Hop::Onward(left)) = hop;
        let kept = chain().nth(left.into()).unwrap_or(from);
        let to = match hop {
            Hop::Back(_) => kept,
            Hop::Onward(_) => self.tree.enter(self.thread, Some(kept), arrival.routine, 0),
        };
        let mut callee = caller.after_hop(hop, arrival, to.index() as u32 + 1);
        if matches!(hop, Hop::Onward(_)) && self.tree.contexts()[to].parent != Some(kept) {
            // Recursion has led to an outer context, whose callers are in other frames.
            callee.hops = 0;
        }
        (callee, (arrival.counted && hop.is_call(arrival)).then(|| self.tree.link_to(Some(from), to)))
    }

    /// Follows a jump to another function in the running frame.
    #[inline(never)]
    pub(super) fn hop(&mut self, arrival: Arrival) {
        let now = self.now;
        if let Some(recorder) = &mut self.recorder {
            let hop = now.hop_to(arrival.routine, recorder.chain(now.slot));
            let (Hop::Back(left) | Hop::Onward(left)) = hop;
            let serial = recorder.leave_chain(now.slot, left.into());
            let stays = matches!(hop, Hop::Back(_)) && !hop.is_call(arrival);
            let serial =
                if stays { serial } else { recorder.enter(arrival.routine, now.slot, hop.is_call(arrival)) };
            self.now = now.after_hop(hop, arrival, serial);
        } else {
            let link;
            (self.now, link) = self.after(now, arrival);
            link.filter(|_| self.on).inspect(|&link| _ = self.tree.follow(link, 1));
        }
    }

    /// The function of `call`, and then those that led to it by jumps since `caller` made the call.
    pub(super) fn chain_between(&self, caller: Position, call: Position) -> Vec<RoutineId> {
        let contexts = self.tree.contexts();
        let outward = std::iter::successors(call.context().filter(|_| self.recorder.is_none()), |&id| {
            contexts[id].parent
        });
        let mut chain: Vec<_> = outward.take(2 * usize::from(MAX_HOPS)).collect();
        let is_whole = chain.last().is_some_and(|&id| contexts[id].parent == caller.context());
        let length =
            chain.iter().position(|&id| Some(id) == caller.context()).or(is_whole.then_some(chain.len()));
        // After recursion, the caller's context is not on the way.
        chain.truncate(length.unwrap_or(usize::from(call.hops) + 1));
        [call.routine].into_iter().chain(chain.into_iter().skip(1).map(|id| contexts[id].function)).collect()
    }

    /// Whether `routine` is one of those that have jumped to each other in the running frame.
    pub(super) fn has_hopped_from(&self, routine: RoutineId) -> bool {
        let hop = match &self.recorder {
            Some(recorder) => self.now.hop_to(routine, recorder.chain(self.now.slot)),
            None => {
                let contexts = self.tree.contexts();
                let chain = std::iter::successors(self.now.context(), |&context| contexts[context].parent);
                self.now.hop_to(routine, chain.map(|context| contexts[context].function))
            }
        };
        self.is_selected() && matches!(hop, Hop::Back(_))
    }
}
