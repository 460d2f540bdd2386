//! Names the code of a HotSpot JVM from its code cache, which it may fill with other code at any time.

mod layout;
mod method;

use crate::elf::string_at;
use crate::image::Image;
use layout::{BlobCode, FIELD_TABLE, Heaps, JvmLayout};
use std::collections::BTreeMap;
use std::ops::Range;
use whycpu_address::{LoadBias, RunAddress};
use whycpu_os::clock::monotonic_ns;
use whycpu_os::process::ReadMemory;

/// The JVM has at most three code heaps.
const MAX_HEAPS: u32 = 8;
/// In the segment map, a segment that belongs to no block.
const FREE_SEGMENT: u8 = 0xff;
/// Steps through the segment map. Each leads back by up to 254 segments; a block that was merged from free ones takes shorter steps.
const MAX_HOPS: usize = 4096;
/// The table starts afresh at this size, so that memory stays flat in a long run.
const MAX_BLOBS: usize = 1 << 17;

#[derive(Debug)]
pub(super) struct CodeCache {
    pub opened_ns: u64,
    /// `None` if the JVM cannot be read.
    layout: Option<JvmLayout>,
    /// By the start of their code. No two overlap.
    blobs: BTreeMap<RunAddress, Blob>,
}

/// A compiled method, a stub or the interpreter.
#[derive(Debug)]
struct Blob {
    header: Header,
    name: String,
    /// Before this time, another blob may have lain in its place.
    since_ns: u64,
    seen_ns: u64,
}

#[derive(Debug, PartialEq, Eq)]
struct Header {
    code: Range<RunAddress>,
    /// The JVM's name for the kind of blob, or for a stub.
    kind: String,
    /// The `Method`, and the number of its compilation.
    method: Option<(u64, u32)>,
}

impl CodeCache {
    /// `None` if `image` is not HotSpot.
    pub fn open(memory: Option<&dyn ReadMemory>, image: &Image, bias: LoadBias) -> Option<Self> {
        image.exported_symbol(FIELD_TABLE)?;
        Some(Self {
            opened_ns: monotonic_ns(),
            layout: memory.and_then(|memory| JvmLayout::read(memory, image, bias)),
            blobs: BTreeMap::new(),
        })
    }

    pub fn at(&self, address: RunAddress, time_ns: u64) -> Option<(Range<RunAddress>, &str)> {
        let blob = self.blob(address).filter(|blob| blob.since_ns <= time_ns)?;
        Some((blob.header.code.clone(), &blob.name))
    }

    fn blob(&self, address: RunAddress) -> Option<&Blob> {
        let (_, blob) = self.blobs.range(..=address).next_back()?;
        blob.header.code.contains(&address).then_some(blob)
    }

    /// Reads the blob at `address`, unless it has been read since `since_ns`.
    pub fn look(&mut self, memory: &dyn ReadMemory, address: RunAddress, since_ns: u64) {
        /// Code that is looked at has run within this time.
        const LAG_NS: u64 = 100_000_000;
        let Some(layout) = &self.layout else { return };
        if self.blob(address).is_some_and(|blob| blob.seen_ns >= since_ns) {
            return;
        }
        let now_ns = monotonic_ns();
        let header = find_blob(memory, layout, address.0).and_then(|blob| Header::read(memory, layout, blob));
        let header = header.filter(|header| header.code.contains(&address));
        if let Some(header) = &header
            && let Some(known) =
                self.blobs.get_mut(&header.code.start).filter(|known| known.header == *header)
        {
            known.seen_ns = now_ns;
            return;
        }
        // The last samples of a process are named after it has gone.
        if header.is_none() && memory.array::<1>(address).is_none() {
            return;
        }
        let code = header.as_ref().map_or(address..address.saturating_add(1), |header| header.code.clone());
        let mut since_ns = 0;
        while let Some((&start, old)) =
            self.blobs.range(..code.end).next_back().filter(|(_, old)| old.header.code.end > code.start)
        {
            since_ns = if old.seen_ns + LAG_NS > now_ns { now_ns } else { since_ns };
            self.blobs.remove(&start);
        }
        if self.blobs.len() >= MAX_BLOBS {
            self.blobs.clear();
        }
        let blob = header.and_then(|header| {
            let name = match header.method {
                Some((method, _)) => method::name(memory, layout, method)?,
                None => header.kind.clone(),
            };
            Some((code.start, Blob { header, name, since_ns, seen_ns: now_ns }))
        });
        self.blobs.extend(blob);
    }
}

impl Header {
    fn read(memory: &dyn ReadMemory, layout: &JvmLayout, blob: u64) -> Option<Self> {
        let number = |field| bytes(memory, blob, field).map(u32::from_ne_bytes);
        let mut buffer = [0; 128];
        let kind =
            string_at(memory.read_some(RunAddress(word(memory, blob, layout.blob_name)?), &mut buffer), 0)?;
        let kind = str::from_utf8(kind).ok().filter(|kind| !kind.is_empty())?.to_owned();
        let start = match layout.blob_code {
            BlobCode::Pointer(field) => word(memory, blob, field)?,
            BlobCode::Offset(field) => blob.checked_add(number(field)?.into())?,
        };
        let method = match kind.as_str() {
            "nmethod" | "native nmethod" => {
                Some((word(memory, blob, layout.nmethod_method)?, number(layout.nmethod_compile_id)?))
            }
            _ => None,
        };
        Some(Self {
            code: RunAddress(start)..RunAddress(blob).checked_add(number(layout.blob_data_offset)?.into())?,
            kind,
            method,
        })
    }
}

/// The address of the blob that holds `address`, as `CodeHeap::find_start` finds it.
fn find_blob(memory: &dyn ReadMemory, layout: &JvmLayout, address: u64) -> Option<u64> {
    let (pointers, count) = match layout.heaps {
        Heaps::One(variable) => (variable, 1),
        Heaps::Array { variable, length, data } => {
            let array = word(memory, variable, 0)?;
            (word(memory, array, data)?, u32::from_ne_bytes(bytes(memory, array, length)?))
        }
    };
    let (heap, low) = (0..count.min(MAX_HEAPS)).find_map(|index| {
        let heap = word(memory, pointers, 8 * u64::from(index))?;
        let space = heap.checked_add(layout.heap_memory)?;
        let committed = word(memory, space, layout.space_low)?..word(memory, space, layout.space_high)?;
        committed.contains(&address).then_some((heap, committed.start))
    })?;
    let shift = u32::from_ne_bytes(bytes(memory, heap, layout.heap_log2_segment_size)?);
    let map = word(memory, heap.checked_add(layout.heap_segment_map)?, layout.space_low)?;
    let mut segment = (address - low).checked_shr(shift)?;
    for _ in 0..MAX_HOPS {
        match bytes(memory, map, segment)? {
            [0] => return (low + (segment << shift)).checked_add(layout.block_header_size),
            [FREE_SEGMENT] => return None,
            [distance] => segment = segment.checked_sub(distance.into())?,
        }
    }
    None
}

fn bytes<const N: usize>(memory: &dyn ReadMemory, object: u64, field: u64) -> Option<[u8; N]> {
    memory.array(RunAddress(object.checked_add(field)?))
}

fn word(memory: &dyn ReadMemory, object: u64, field: u64) -> Option<u64> {
    bytes(memory, object, field).map(u64::from_ne_bytes)
}
