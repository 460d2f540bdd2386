//! The shadow stack and the tree of calling contexts, which a thread keeps in its area.
//!
//! A frame or a node is known by its displacement from `r11`. A node stands for one call site in one context. Its
//! children are found in a hash table: the branch instruction and the entry stub's site select a bucket, which holds a
//! chain of nodes.

use super::MIB;
use super::thread::ANCHOR;
use whycpu_address::LinkAddress;

/// The shadow stack: 64 KiB, aligned in the target. Where calls are logged, only the first frame is used.
pub const FRAMES: i32 = 0xc0000 - ANCHOR as i32;
/// The size of a shadow frame.
pub const FRAME_BYTES: i32 = 64;
/// The outermost frame.
pub const FIRST_FRAME: i32 = FRAMES + FRAME_BYTES;
/// The frame from which no call can be made. A thread tells it by the low 16 bits of `r10`.
pub const LAST_FRAME: i32 = FRAMES + (1 << 16);
/// In a frame: the complement of the program's return address, or 0.
pub const FRAME_RETURN: i32 = 0;
/// In a frame: its continuation, the address in the cache that stands for the return address.
pub const FRAME_CONTINUATION: i32 = 8;
/// In a frame: the node of the call or tail jump that last entered it.
pub const FRAME_NODE: i32 = 16;
/// In a frame: a byte that is not 0 once the log has told of its node. Storing the node as 64 bits clears it.
pub const FRAME_LOGGED: i32 = 20;
/// In a frame: the running total. Adding the potential of the place where the thread stands gives the instructions
/// that are yet to be charged to its node: its own, and those of the calls that have returned to it.
pub const FRAME_TOTAL: i32 = 24;
/// In a frame: the low half of the stack pointer just after the call.
pub const FRAME_SP: i32 = 32;

/// The first node.
pub const NODES: u32 = 32 * MIB as u32;
/// Where the nodes end and the buckets begin.
pub const NODES_END: u32 = 48 * MIB as u32;
/// The size of a node. Its first four bytes are the next node in its chain, or 0.
pub const NODE_BYTES: u32 = 32;
/// In a node: the node that stands in for it. That is itself, until whycpu finds an older one that is as good. For a
/// call's node, it is the parent of the callee's own calls. For a tail jump's, it takes over the frame.
pub const NODE_TARGET: u32 = 4;
/// In a node: the branch that made it in the low half, and the key of the site in the high one; see [`NodeKey`].
pub const NODE_KEY: u32 = 8;
/// In a node: the instructions that it has been charged, with those of its callees.
pub const NODE_COST: u32 = 16;
/// In a node: its calls.
pub const NODE_CALLS: u32 = 24;
/// The table of the bucket that holds each node. An entry lies an eighth of its node further on than this.
pub const NODE_BUCKETS: u32 = 30 * MIB as u32 - NODES / 8;
/// The distance from a node to its first bucket. The buckets of neighbouring nodes overlap, so a node with many
/// children has room for them, and one with few wastes none.
pub const BUCKETS: u32 = NODES_END - NODES;
/// How many buckets a node spreads its children over.
pub const BUCKETS_OF_A_NODE: u32 = 4096;

/// The distance from a node, with a branch added to its low byte, to the bucket that holds its child for `site`.
#[inline]
pub(crate) fn bucket_of_site(site: u32) -> u32 {
    BUCKETS + 4 * (site % BUCKETS_OF_A_NODE)
}

/// What a node holds to say that `site` made it. The low half is the offset of its bucket among its parent's.
pub(crate) fn key_of_site(site: u32) -> u32 {
    (site / BUCKETS_OF_A_NODE) << 16 | (bucket_of_site(site) - BUCKETS)
}

/// The site whose `key` the high half of a node's [`NODE_KEY`] holds.
#[inline]
pub fn site_of_key(key: u32) -> u32 {
    (key >> 16) * BUCKETS_OF_A_NODE + (key & 0xffff) / 4
}

/// How many low bits of a branch's address translated code keeps.
pub const BRANCH_BITS: u32 = 29;

/// What stands for the call or jump at `address` in keys and log records. It is a multiple of 4, as buckets are.
pub(crate) fn encode_branch(address: LinkAddress) -> u32 {
    (address.0 as u32 % (1 << BRANCH_BITS)) * 4
}

/// The low [`BRANCH_BITS`] of the address that `branch` stands for.
#[inline]
pub fn decode_branch(branch: u32) -> LinkAddress {
    LinkAddress((branch / 4).into())
}

/// What a node was made for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NodeKey {
    /// The node that it is a child of.
    pub parent: u32,
    /// The call or jump; see [`decode_branch`].
    pub branch: u32,
    /// The site of the entry stub.
    pub site: u32,
}

impl NodeKey {
    /// From a node's [`NODE_KEY`] and its entry in [`NODE_BUCKETS`].
    #[inline]
    pub fn decode(key: u64, bucket: u32) -> Self {
        let (branch, site) = (key as u32, site_of_key((key >> 32) as u32));
        let hashed = bucket.wrapping_sub(bucket_of_site(site));
        Self { parent: hashed & !0xff | hashed.wrapping_sub(branch) & 0xff, branch, site }
    }
}
