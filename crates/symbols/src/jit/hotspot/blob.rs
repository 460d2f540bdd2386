//! Finds the blob of HotSpot's code cache that holds an address.

use super::layout::{BlobCode, Heaps, JvmLayout};
use crate::elf::{string_at, u64_at};
use std::ops::Range;
use whycpu_address::RunAddress;
use whycpu_os::process::ReadMemory;

/// The JVM has at most three code heaps.
const MAX_HEAPS: u32 = 8;
/// In the segment map, a segment that belongs to no block.
const FREE_SEGMENT: u8 = 0xff;
/// Steps through the segment map. Each leads back by up to 254 segments; a block that was merged from free ones takes shorter steps.
const MAX_HOPS: usize = 4096;
/// Holds the header of a block, and that of its blob up to the number of the compilation.
const HEADER_BYTES: usize = 512;

/// What tells one `CodeBlob` from another: a compiled method, a stub or the interpreter.
#[derive(Debug, PartialEq, Eq)]
pub struct BlobHeader {
    /// Where the header lies.
    pub address: u64,
    /// Where its instructions lie.
    pub code: Range<RunAddress>,
    /// The JVM's name for the kind of blob, or for a stub.
    pub kind: String,
    /// The `Method`, and the number of its compilation.
    pub method: Option<(u64, u32)>,
}

impl JvmLayout {
    /// The blob whose code holds `address`.
    pub fn blob_at(&self, memory: &dyn ReadMemory, address: RunAddress) -> Option<BlobHeader> {
        let header = self.header(memory, find_blob(memory, self, address.0)?, None);
        header.filter(|header| header.code.contains(&address))
    }

    /// Whether the blob with `header` is still there. This takes one read, and [`Self::blob_at`] about ten.
    pub fn still_has(&self, memory: &dyn ReadMemory, header: &BlobHeader) -> bool {
        self.header(memory, header.address, Some(&header.kind)).as_ref() == Some(header)
    }

    fn header(&self, memory: &dyn ReadMemory, blob: u64, known_kind: Option<&str>) -> Option<BlobHeader> {
        let mut buffer = [0; HEADER_BYTES];
        let block = memory.read_some(RunAddress(blob) - self.block_header_size, &mut buffer);
        // A blob that has been freed keeps its header until that is overwritten.
        block.get(self.block_used as usize).filter(|&&is_used| is_used != 0)?;
        let word = |field: u64| u64_at(block.get(self.block_header_size as usize..)?, field as usize);
        let number = |field| word(field).map(|word| word as u32);
        let kind = known_kind.map(str::to_owned).or_else(|| {
            let mut buffer = [0; 128];
            let kind = string_at(memory.read_some(RunAddress(word(self.blob_name)?), &mut buffer), 0)?;
            Some(str::from_utf8(kind).ok().filter(|kind| !kind.is_empty())?.to_owned())
        })?;
        let start = match self.blob_code {
            BlobCode::Pointer(field) => word(field)?,
            BlobCode::Offset(field) => blob.checked_add(number(field)?.into())?,
        };
        let method = match kind.as_str() {
            "nmethod" | "native nmethod" => {
                Some((word(self.nmethod_method)?, number(self.nmethod_compile_id)?))
            }
            _ => None,
        };
        let end = RunAddress(blob).checked_add(number(self.blob_data_offset)?.into())?;
        Some(BlobHeader { address: blob, code: RunAddress(start)..end, kind, method })
    }
}

/// The address of the blob that holds `address`, as `CodeHeap::find_start` finds it.
fn find_blob(memory: &dyn ReadMemory, layout: &JvmLayout, address: u64) -> Option<u64> {
    let (pointers, count) = match layout.heaps {
        Heaps::One(variable) => (variable, 1),
        Heaps::Array { variable, length, data } => {
            let array = memory.word_in(variable, 0)?;
            (memory.word_in(array, data)?, memory.int_in(array, length)?)
        }
    };
    let (heap, low) = (0..count.min(MAX_HEAPS)).find_map(|index| {
        let heap = memory.word_in(pointers, 8 * u64::from(index))?;
        let space = heap.checked_add(layout.heap_memory)?;
        let committed = memory.word_in(space, layout.space_low)?..memory.word_in(space, layout.space_high)?;
        committed.contains(&address).then_some((heap, committed.start))
    })?;
    let shift = memory.int_in(heap, layout.heap_log2_segment_size)?;
    let map = memory.word_in(heap.checked_add(layout.heap_segment_map)?, layout.space_low)?;
    let mut segment = (address - low).checked_shr(shift)?;
    for _ in 0..MAX_HOPS {
        match memory.byte_in(map, segment)? {
            0 => return (low + (segment << shift)).checked_add(layout.block_header_size),
            FREE_SEGMENT => return None,
            distance => segment = segment.checked_sub(distance.into())?,
        }
    }
    None
}
