//! Decides, from how often each block runs, in which order blocks are emitted and which edges get a counter.

mod block_order;
mod counters;
mod frequency;
mod leaf_path;
mod spanning_tree;

pub use block_order::reorder_blocks;
pub use counters::{BlockCounters, MayClobber, place_counters};
pub use frequency::Frequency;
pub use leaf_path::LeafPath;
pub use spanning_tree::{FlowEdge, FlowNode, SpanningTree, entry_node, exit_node};
