//! Reads the requests to the allocator that a thread has counted beside its tree of contexts.

use super::area::ThreadArea;
use crate::accounting::costs::Requests;
use std::sync::atomic::Ordering::Relaxed;
use whycpu_translator::layout::*;

/// whycpu's side of a thread's `HEAP_TOTALS`.
pub struct HeapTotals {
    /// Whether any is not 0. Reading the table would give it memory.
    is_used: bool,
}

impl HeapTotals {
    pub fn new(area: &ThreadArea) -> Self {
        area.set_frame_field(ALLOCATOR_FRAME, FRAMES);
        Self { is_used: false }
    }

    /// Closes the open nodes of a thread that stands still, and gives what it has asked for since the last time.
    pub fn close_nodes(&mut self, area: &ThreadArea) -> Requests {
        let [count, bytes] = [ALLOCATIONS, ALLOCATED_BYTES].map(|field| area.word(field).swap(0, Relaxed));
        let innermost = area.frame_in(ALLOCATOR_FRAME);
        area.set_frame_field(ALLOCATOR_FRAME, FRAMES);
        self.is_used |= count != 0;
        for frame in (FIRST_FRAME..innermost).step_by(FRAME_BYTES as usize) {
            let totals = area.half(frame + FRAME_OPEN_TOTALS).swap(0, Relaxed);
            if totals != 0 {
                let [counts_field, bytes_field] = fields(totals);
                area.word(counts_field).fetch_add(count, Relaxed);
                area.word(bytes_field).fetch_add(bytes, Relaxed);
            }
        }
        Requests { count, bytes }
    }

    /// Tells the thread whether `frame`, which whycpu is writing, serves a request. Frames come outermost first.
    pub fn write_frame(area: &ThreadArea, frame: i32, is_in_allocator: bool) {
        area.half(frame + FRAME_IN_ALLOCATOR).store(if is_in_allocator { u32::MAX } else { 0 }, Relaxed);
        if is_in_allocator && area.frame_in(ALLOCATOR_FRAME) == FRAMES {
            area.set_frame_field(ALLOCATOR_FRAME, frame);
        }
    }

    /// Takes the requests that were made in the calls of `node`, if there are any. Nodes must be closed.
    #[inline]
    pub fn take(&self, area: &ThreadArea, node: u32) -> Option<Requests> {
        let fields = (self.is_used && node != NODES).then(|| fields(totals_of(node)))?;
        let [count, bytes] = fields.map(|field| area.get(field));
        (count | bytes != 0).then(|| {
            fields.into_iter().for_each(|field| area.word(field).store(0, Relaxed));
            Requests { count, bytes }
        })
    }

    /// Notes that every node's have been taken.
    pub fn mark_empty(&mut self) {
        self.is_used = false;
    }
}

fn fields(totals: u32) -> [i32; 2] {
    let first = (HEAP_TOTALS + totals % HEAP_TOTALS_BYTES / 16 * 16).cast_signed();
    [first, first + 8]
}
