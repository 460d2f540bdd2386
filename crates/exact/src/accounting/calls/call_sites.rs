//! Keeps a thread's call sites in step with its calling contexts.

use super::chains::{ChainEdge, ChainId};
use super::stacks::MAX_FRAMES;
use super::{CallTracker, Cursor};
use crate::accounting::costs::{Amounts, CallSiteTotal};
use crate::code::{Arrival, BranchAddress, NO_ROUTINE};

impl CallTracker {
    /// The edge by which `caller` gets to `arrival` without opening a frame. Out of a PLT stub, that is the branch
    /// which led to the stub.
    #[inline]
    pub(super) fn edge_from(&self, caller: Cursor, arrival: Arrival) -> ChainEdge {
        let own =
            ChainEdge { outer: caller.chain, caller: caller.routine, from: arrival.from, callee: NO_ROUTINE };
        ChainEdge { callee: arrival.routine, ..self.chains.unresolved(caller.chain).unwrap_or(own) }
    }

    /// `caller` in the stub at `arrival`, where it remembers the call site until the stub has found the callee.
    pub(super) fn in_stub(&mut self, caller: Cursor, arrival: Arrival) -> Cursor {
        if caller.context == 0 || self.recorder.is_some() {
            return caller;
        }
        let edge = ChainEdge { callee: NO_ROUTINE, ..self.edge_from(caller, arrival) };
        Cursor { chain: self.chains.take(edge).running, ..caller }
    }

    /// The branch by which the frame of `call` has entered the function of `arrival`.
    pub(super) fn branch_into(&self, call: Cursor, arrival: Arrival) -> BranchAddress {
        let entered = self.chains.outward(call.chain).find(|(_, edge)| edge.callee == arrival.routine);
        entered.map_or(BranchAddress::UNKNOWN, |(_, edge)| edge.from)
    }

    /// Notes a new frame, which has this [`Cursor::frame_key`], before the cursor moves into it.
    #[inline]
    pub(super) fn push_frame(&mut self, key: u64) {
        // Calls that never return would otherwise pile up.
        if self.is_selected() && self.frames.depth() < 2 * MAX_FRAMES {
            self.sync_frames();
            self.frames.push(key, ChainId::EMPTY);
        } else if self.frames.depth() > 0 {
            self.frames.truncate(0, &mut self.chains);
        }
    }

    /// The costs of the call sites that are in progress, to add to, leaving out those of the `skipped` innermost frames.
    #[inline]
    pub fn open_call_sites(&mut self, skipped: usize) -> Option<&mut Amounts> {
        self.sync_frames();
        self.frames.pending_mut(skipped)
    }

    /// Closes the frames that the cursor has left since the last time. On another stack, that is all of them.
    #[inline]
    fn sync_frames(&mut self) {
        if !self.frames.unwind_to(self.now.frame_key(), self.now.chain, &mut self.chains) {
            self.switch_frames();
        }
    }

    #[cold]
    fn switch_frames(&mut self) {
        self.frames.truncate(0, &mut self.chains);
        for call in self.innermost_while(MAX_FRAMES, |caller| caller.context != 0) {
            self.frames.push(call.frame_key(), call.chain);
        }
    }

    /// Gives what the call sites have counted since the last time.
    pub fn take_call_sites(&mut self) -> Vec<CallSiteTotal> {
        self.frames.flush(&mut self.chains);
        self.chains.drain(self.thread)
    }
}
