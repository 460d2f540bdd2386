//! The shadow stack as the log has told of it, which is how a system call or a `rep` finds its context and call sites.

use crate::accounting::calls::{Chains, Cursor, OpenFrames};
use crate::accounting::costs::Amounts;
use whycpu_profile::{Context, Id};

/// The frames that were open at the last event.
#[derive(Default)]
pub struct LoggedFrames {
    /// The depth and cursor of each frame that has been logged since, innermost first.
    new: Vec<(usize, Cursor)>,
    open: OpenFrames,
    contexts: Vec<Option<Id<Context>>>,
    /// What the outermost frame has passed on to its callers, which the shadow stack does not hold.
    outer: Amounts,
}

impl LoggedFrames {
    pub fn note(&mut self, depth: usize, cursor: Cursor) {
        // They come in falling order, unless the target has written to the log.
        if self.new.last().is_none_or(|&(inner, _)| depth < inner) {
            self.new.push((depth, cursor));
        }
    }

    /// The context of an event in the frame at `depth`, and the costs of its call sites, to add to.
    pub fn at(&mut self, depth: usize, chains: &mut Chains) -> Option<(Id<Context>, &mut Amounts)> {
        while let Some((depth, cursor)) = self.new.pop() {
            self.truncate(depth, chains);
            self.open.push(depth as u64, cursor.chain());
            self.contexts.push(cursor.context());
        }
        self.truncate(depth + 1, chains);
        self.contexts.last().copied().flatten().zip(self.open.pending_mut(0))
    }

    /// Forgets the frames, and gives the costs that are due to the callers of the outermost.
    pub fn close(&mut self, chains: &mut Chains) -> Amounts {
        self.new.clear();
        self.truncate(0, chains);
        std::mem::take(&mut self.outer)
    }

    fn truncate(&mut self, depth: usize, chains: &mut Chains) {
        self.outer += &self.open.truncate(depth, chains);
        self.contexts.truncate(depth);
    }
}
