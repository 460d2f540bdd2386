//! Where a thread that keeps a tree of contexts counts its requests to the heap allocator.
//!
//! The thread has running sums of its requests and their bytes. A node's share is what they grow by while the node has
//! a frame, so they are subtracted from its totals as it is *opened*, and added as it is *closed*. The sums change only
//! at a request. So only a request opens and closes nodes, for the frames that have changed since the last one, and
//! calls and returns cost nothing extra.

use super::MIB;
use super::contexts::NODES;
use super::thread::ANCHOR;

/// The address of the frame that made the last request. No frame from there inwards has an open node.
pub const ALLOCATOR_FRAME: i32 = 352;
/// The running sum of the requests.
pub const ALLOCATIONS: i32 = 360;
/// The running sum of their bytes.
pub const ALLOCATED_BYTES: i32 = 368;

/// In a frame: a byte that is not 0 if its node is open. Storing the node as 64 bits clears it.
pub const FRAME_IS_OPEN: i32 = 21;
/// In a frame: all ones while it serves a request. A call overwrites that, and a tail jump does not.
pub const FRAME_IN_ALLOCATOR: i32 = 36;
/// In a frame: the [`totals_of`] of the node that was opened there, or 0. It outlasts the call.
pub const FRAME_OPEN_TOTALS: i32 = 40;

/// A table with two words for each node: the requests made in its calls, and their bytes.
pub const HEAP_TOTALS: u32 = 65 * MIB as u32 - ANCHOR as u32;
/// The size of that table.
pub const HEAP_TOTALS_BYTES: u32 = 8 * MIB as u32;

/// Where `node` lies in [`HEAP_TOTALS`]. The first node is never used, so 0 serves for none.
#[inline]
pub fn totals_of(node: u32) -> u32 {
    (node - NODES) / 2
}
