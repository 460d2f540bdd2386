//! Passes costs from the frame in which they arise to the call sites of all open frames.
//!
//! Doing that at once would take time in proportion to the stack's depth. So a frame keeps what it has cost until it
//! is closed, and then hands that to its own call sites and to its caller.

use super::chains::{ChainId, Chains};
use crate::accounting::costs::Amounts;

/// A stack of frames, outermost first.
#[derive(Default)]
pub struct OpenFrames(Vec<OpenFrame>);

struct OpenFrame {
    /// Tells it from the other frames, by an address or a depth.
    address: u64,
    chain: ChainId,
    /// What it has cost, with its closed callees.
    pending: Amounts,
}

impl OpenFrames {
    #[inline]
    pub fn depth(&self) -> usize {
        self.0.len()
    }

    #[inline]
    pub fn push(&mut self, address: u64, chain: ChainId) {
        self.0.push(OpenFrame { address, chain, pending: Amounts::default() });
    }

    /// The costs of the frame that lies `outward` places from the innermost, to add to.
    #[inline]
    pub fn pending_mut(&mut self, outward: usize) -> Option<&mut Amounts> {
        self.0.iter_mut().nth_back(outward).map(|frame| &mut frame.pending)
    }

    /// Closes all but the outermost `depth` frames. If none is left, gives what the outermost had cost.
    #[inline]
    pub fn truncate(&mut self, depth: usize, chains: &mut Chains) -> Amounts {
        let mut closed = Amounts::default();
        while self.0.len() > depth
            && let Some(frame) = self.0.pop()
        {
            closed += &frame.pending;
            *chains.gross_mut(frame.chain) += &closed;
        }
        if let Some(pending) = self.pending_mut(0) {
            *pending += &std::mem::take(&mut closed);
        }
        closed
    }

    /// Makes the frame at `address` the innermost, with `chain`. False if there is no such frame.
    #[inline]
    pub(super) fn unwind_to(&mut self, address: u64, chain: ChainId, chains: &mut Chains) -> bool {
        let Some(index) = self.0.iter().rposition(|frame| frame.address == address) else { return false };
        if self.0[index].chain != chain {
            self.truncate(index, chains);
            self.push(address, chain);
        } else if index + 1 < self.0.len() {
            self.truncate(index + 1, chains);
        }
        true
    }

    /// Brings the call sites up to date, and leaves every frame open.
    pub(super) fn flush(&mut self, chains: &mut Chains) {
        let mut inner = Amounts::default();
        for frame in self.0.iter_mut().rev() {
            inner += &std::mem::take(&mut frame.pending);
            *chains.gross_mut(frame.chain) += &inner;
        }
    }
}
