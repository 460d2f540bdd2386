//! Adds up the simulator's events for each node of a thread's tree, as the thread itself does for instructions.
//!
//! Each block's record names the innermost shadow frame and its node. From those, this follows calls, returns and tail
//! jumps, and charges a node with all that has happened while its frame was open.

use super::area::ThreadArea;
use whycpu_simulator::EventCounts;
use whycpu_translator::layout::{NODE_BYTES, NODES, NODES_END};

#[derive(Default)]
pub struct SimulatedFrames {
    /// The events since the frames were opened.
    pub running: EventCounts,
    /// What the last block's record has said of its frame.
    innermost: u64,
    /// The node of each open frame, outermost first.
    open: Vec<u32>,
    /// For each of those, `running` as it was opened.
    before: Vec<EventCounts>,
    /// The inclusive events of each node, in order.
    nodes: Vec<EventCounts>,
}

impl SimulatedFrames {
    /// Follows a block's record, which has the node in the low half of `frame`, and the frame's address in the high.
    #[inline(always)]
    pub fn follow(&mut self, frame: u64, area: &ThreadArea) {
        if frame != self.innermost {
            self.change(frame, area);
        }
    }

    #[inline(always)]
    fn change(&mut self, frame: u64, area: &ThreadArea) {
        let (node, depth) = (frame as u32, area.depth_of((frame >> 32) as u32));
        self.truncate(depth + 1);
        if self.open.get(depth).is_none_or(|&open| open != node) {
            self.truncate(depth);
            self.push(node);
        }
        self.innermost = frame;
    }

    /// Opens a frame that has `node`.
    #[inline(always)]
    pub fn push(&mut self, node: u32) {
        self.open.push(node);
        self.before.push(self.running);
    }

    #[inline(always)]
    fn truncate(&mut self, depth: usize) {
        while let (Some([.., node]), Some(before)) = (self.open.get(depth..), self.before.last()) {
            let index = (node.wrapping_sub(NODES) % (NODES_END - NODES) / NODE_BYTES) as usize;
            if self.nodes.len() <= index {
                self.nodes.resize(index + 1, EventCounts::default());
            }
            let mut sum = self.nodes[index];
            sum += &self.running;
            sum -= before;
            self.nodes[index] = sum;
            self.open.pop();
            self.before.truncate(self.open.len());
        }
    }

    /// Closes every frame, and gives the events of the outermost.
    pub fn close(&mut self) -> EventCounts {
        self.truncate(0);
        self.innermost = 0;
        std::mem::take(&mut self.running)
    }

    /// Gives the inclusive events of each node, in order, and forgets them. The frames must be closed.
    pub fn drain_nodes(&mut self) -> impl Iterator<Item = EventCounts> {
        self.nodes.drain(..)
    }
}
