//! Emits what measures a block or an edge, and notes how to read it back.

use super::blocks::FragmentEmitter;
use crate::decode::Successor;
use crate::plan::{FlowEdge, MayClobber, entry_node, exit_node};
use crate::sequences::RecordContents;
use crate::tables::{Chord, CountSource, Point, SiteEvent, SiteId};

impl<A: Copy> FragmentEmitter<'_, A> {
    /// Counts `edge`, and adds its increment to the running total.
    pub(super) fn count(&mut self, edge: FlowEdge, clobber: MayClobber) {
        let counter = self.add_counter(edge);
        self.code.count(counter, self.fragment.tree.increment(&edge), clobber);
    }

    /// Counts a branch on its way to `successor`. In a leaf fragment, such a branch leaves the path.
    pub(super) fn count_taken_branch(&mut self, edge: FlowEdge, successor: Successor) {
        if !self.fragment.is_leaf() {
            return self.count(edge, MayClobber::before(self.graph, successor));
        }
        let counter = self.add_counter(edge);
        self.code.leave_leaf().set_total(self.fragment.tree.increment(&edge));
        self.code.count(counter, 0, MayClobber::before(self.graph, successor));
    }

    /// Logs that the current block, of `length` instructions, begins.
    pub(super) fn log_block(&mut self, length: usize) -> SiteId {
        let block = self.emitted.point.block;
        let site = self.tables.add_site(SiteEvent::Block { fragment: self.id, block }, -(length as i32));
        self.code.log_in_place(self.routines, site, RecordContents::Total);
        let (from, to) = (entry_node(block.into()), exit_node(block.into()));
        self.add_chord(Chord { source: CountSource::Site(site), from, to, is_block: true });
        site
    }

    /// Logs for the simulator that the current block begins, where counters count it.
    pub(super) fn log_block_in_frame(&mut self) -> SiteId {
        let site =
            self.tables.add_site(SiteEvent::Block { fragment: self.id, block: self.emitted.point.block }, 0);
        self.code.log_in_place(self.routines, site, RecordContents::Frame);
        site
    }

    /// Adds a site whose records each mean that control comes in at `successor`, after `instructions` that lie in
    /// no block.
    pub(super) fn add_inflow_site(
        &mut self,
        event: SiteEvent<A>,
        successor: Successor,
        instructions: i32,
    ) -> SiteId {
        let site = self.tables.add_site(event, self.potential(successor) - instructions);
        let inflow = successor.block().map(|block| (CountSource::Site(site), Point::start_of(block)));
        self.fragment.inflows.extend(inflow);
        site
    }

    /// Between fragments the running total is exact, so the potential outside is 0.
    pub(super) fn potential(&self, successor: Successor) -> i32 {
        successor.block().map_or(0, |block| self.fragment.potential(Point::start_of(block)))
    }

    fn add_counter(&mut self, FlowEdge { from, to, length, .. }: FlowEdge) -> u32 {
        let counter = self.tables.add_counter();
        self.add_chord(Chord { source: CountSource::Counter(counter), from, to, is_block: length.is_some() });
        counter
    }

    fn add_chord(&mut self, chord: Chord) {
        self.emitted.point.is_past_probe |= chord.is_block;
        self.fragment.chords.push(chord);
    }
}
