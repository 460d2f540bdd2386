//! Names the code of a HotSpot JVM from its code cache, which it may fill with other code at any time.

mod blob;
mod layout;
mod method;
mod vm_structs;

pub use blob::BlobHeader;
pub use layout::JvmLayout;
pub use method::JvmMethod;
pub use vm_structs::VmStructs;

use crate::image::Image;
use std::collections::BTreeMap;
use std::ops::Range;
use vm_structs::FIELD_TABLE;
use whycpu_address::{LoadBias, RunAddress};
use whycpu_os::clock::monotonic_ns;
use whycpu_os::process::ReadMemory;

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
    header: BlobHeader,
    name: String,
    /// Before this time, another blob may have lain in its place.
    since_ns: u64,
    seen_ns: u64,
}

impl CodeCache {
    /// `None` if `image` is not HotSpot.
    pub fn open(memory: Option<&dyn ReadMemory>, image: &Image, bias: LoadBias) -> Option<Self> {
        image.exported_symbol(FIELD_TABLE)?;
        Some(Self {
            opened_ns: monotonic_ns(),
            layout: memory.and_then(|memory| JvmLayout::of(&VmStructs::read(memory, image, bias)?)),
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
        let header = layout.blob_at(memory, address);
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
                Some((method, _)) => layout.method(memory, method)?.name,
                None => header.kind.clone(),
            };
            Some((code.start, Blob { header, name, since_ns, seen_ns: now_ns }))
        });
        self.blobs.extend(blob);
    }
}
