//! The shadow stack and the tree of calling contexts, which a thread keeps in its area.
//!
//! A frame or a node is known by its displacement from `r11`. A node's children are found in a hash table: the
//! site of the call selects a bucket, which holds a chain of nodes.

use super::MIB;
use super::thread::ANCHOR;

/// The shadow stack: 64 KiB, aligned in the target. Where calls are logged, only the first frame is used.
pub const FRAMES: i32 = 0xc0000 - ANCHOR as i32;
/// The size of a shadow frame.
pub const FRAME_BYTES: i32 = 32;
/// The outermost frame.
pub const FIRST_FRAME: i32 = FRAMES + FRAME_BYTES;
/// The frame from which no call can be made. A thread tells it by the low 16 bits of `r10`.
pub const LAST_FRAME: i32 = FRAMES + (1 << 16);
/// In a frame: the complement of the program's return address, or 0.
pub const FRAME_RETURN: i32 = 0;
/// In a frame: its continuation, the address in the cache that stands for the return address.
pub const FRAME_CONTINUATION: i32 = 8;
/// In a frame: the node of the context that runs in it.
pub const FRAME_NODE: i32 = 16;
/// In a frame: the low half of the stack pointer just after the call.
pub const FRAME_SP: i32 = 20;
/// In a frame: the running total. Adding the potential of the place where the thread stands gives the instructions
/// that have run in the frame and are yet to be charged to its node.
pub const FRAME_TOTAL: i32 = 24;

/// The first node.
pub const NODES: u32 = 32 * MIB as u32;
/// Where the nodes end and the buckets begin.
pub const NODES_END: u32 = 48 * MIB as u32;
/// The size of a node. Its first four bytes are the next node in its chain, or 0.
pub const NODE_BYTES: u32 = 32;
/// In a node: the key of the site that made it; see [`site_of_key`].
pub const NODE_KEY: u32 = 4;
/// In a node: the node that runs after a call to it. That is itself, until whycpu finds that its context has a
/// node already.
pub const NODE_TARGET: u32 = 8;
/// In a node: the bucket that holds it.
pub const NODE_BUCKET: u32 = 12;
/// In a node: the instructions that it has been charged.
pub const NODE_COST: u32 = 16;
/// In a node: its calls.
pub const NODE_CALLS: u32 = 24;
/// The distance from a node to its first bucket. The buckets of neighbouring nodes overlap, so a node with many
/// children has room for them, and one with few wastes none.
pub const BUCKETS: u32 = NODES_END - NODES;
/// How many buckets a node spreads its children over.
pub const BUCKETS_OF_A_NODE: u32 = 4096;

/// The distance from a node to the bucket that holds its child for `site`.
#[inline]
pub fn bucket_of_site(site: u32) -> u32 {
    BUCKETS + 4 * (site % BUCKETS_OF_A_NODE)
}

/// What a node holds to say that `site` made it. The low half is the offset of its bucket among its parent's.
pub(crate) fn key_of_site(site: u32) -> u32 {
    (site / BUCKETS_OF_A_NODE) << 16 | (bucket_of_site(site) - BUCKETS)
}

/// The site that made a node with this `key`.
#[inline]
pub fn site_of_key(key: u32) -> u32 {
    (key >> 16) * BUCKETS_OF_A_NODE + (key & 0xffff) / 4
}
