//! Code that a program has copied from its file into other memory, as it does to get huge pages.

use super::Image;
use std::sync::Arc;
use whycpu_address::{LinkAddress, LoadBias, RunAddress};
use whycpu_os::process::{LiveProcess, Mapping};

/// Segments are aligned to at most a huge page, so no wider gap lies within one image.
const MAX_GAP_BYTES: u64 = 2 << 20;
/// How many mappings to each side are considered. A copy may have been split by `madvise` or `mprotect`.
const MAX_NEIGHBOURS: usize = 4;
/// Only a copy this large is worth a search through the program's code.
const MIN_ELSEWHERE_BYTES: u64 = 1 << 20;
const PAGE_BYTES: u64 = 4096;
/// A copy is compared with the file in this many places.
const PROBES: u64 = 16;
const PROBE_BYTES: u64 = 256;

/// Whether `mapping` is anonymous or its file is deleted, as the memory that holds copied code is.
pub fn may_be_copy(mapping: &Mapping) -> bool {
    if mapping.has_file() { mapping.deleted } else { !mapping.is_vdso() }
}

/// The files among the sorted `maps` that lie next to `copy`, and whose code it may therefore be.
pub fn neighbours(maps: &[Mapping], copy: &Mapping) -> Vec<Mapping> {
    let (before, rest) = maps.split_at(maps.partition_point(|mapping| mapping.start < copy.start));
    let nearest = |side: &mut dyn Iterator<Item = &Mapping>| {
        let mut last = copy;
        let is_near = |next: &Mapping, last: &Mapping| {
            next.start.max(last.start).saturating_sub(next.end.min(last.end)) <= MAX_GAP_BYTES
        };
        side.take(MAX_NEIGHBOURS)
            .take_while(|&next| is_near(next, std::mem::replace(&mut last, next)))
            .find(|next| next.has_file() && next.inode != copy.inode)
            .cloned()
    };
    if !may_be_copy(copy) {
        return Vec::new();
    }
    [nearest(&mut before.iter().rev()), nearest(&mut rest.iter().skip(1))].into_iter().flatten().collect()
}

/// The image whose code lies in `copy`, and its load bias.
///
/// `origins` are mappings of the files that it may come from, and `open` gives their images.
pub fn original(
    process: &dyn LiveProcess,
    copy: &Mapping,
    origins: &[Mapping],
    mut open: impl FnMut(&Mapping) -> Option<Arc<Image>>,
) -> Option<(Arc<Image>, LoadBias)> {
    let matching = |image: Arc<Image>, biases: Vec<LoadBias>| {
        let holds = |&bias: &LoadBias| image.lies_in(copy, bias, process);
        biases.into_iter().find(holds).map(|bias| (image, bias))
    };
    let beside = origins.iter().find_map(|origin| {
        let image = open(origin)?;
        let biases = image.possible_biases(origin);
        matching(image, biases)
    });
    beside.or_else(|| {
        // libhugetlbfs moves every segment of a program into a file of its own, which leaves no neighbour. V8
        // copies its built-in functions next to the code that it generates.
        let is_elsewhere = !copy.has_file() && !copy.writable && copy.end - copy.start >= MIN_ELSEWHERE_BYTES;
        let (program, entry_point) = (copy.deleted || is_elsewhere).then(|| process.executable())??;
        let image = open(&program).filter(|_| program.inode != copy.inode)?;
        let mut biases = vec![LoadBias::between(image.entry_point(), entry_point)];
        if is_elsewhere {
            let first_bytes: [u8; PROBE_BYTES as usize] =
                process.open_memory().ok()?.array(RunAddress(copy.start))?;
            biases.extend(
                image
                    .addresses_of(&first_bytes)
                    .map(|address| LoadBias::between(address, RunAddress(copy.start))),
            );
        }
        matching(image, biases)
    })
}

impl Image {
    /// The load bias for each segment that `mapping` may be a part of. Segments can share a page of the file.
    fn possible_biases(&self, mapping: &Mapping) -> Vec<LoadBias> {
        let segments = self.elf().layout.segments.iter();
        segments
            .filter(|segment| {
                (segment.file.start & !(16 * PAGE_BYTES - 1)..segment.file.end).contains(&mapping.offset)
            })
            .map(|segment| LoadBias::between(segment.address_of(mapping.offset), RunAddress(mapping.start)))
            .collect()
    }

    /// The first few places in the code that hold `bytes`.
    fn addresses_of(&self, bytes: &[u8]) -> impl Iterator<Item = LinkAddress> {
        let places = self.code_segments().flat_map(move |(address, code)| {
            memchr::memmem::find_iter(code, bytes).map(move |offset| address + offset as u64)
        });
        places.take(4)
    }

    /// Whether `copy` holds this image's code where `bias` puts it. A debugger may have patched a few places.
    fn lies_in(&self, copy: &Mapping, bias: LoadBias, process: &dyn LiveProcess) -> bool {
        self.code_segments().any(|(address, code)| {
            let loaded = bias.loaded(address).0;
            let shared = loaded.max(copy.start)..loaded.saturating_add(code.len() as u64).min(copy.end);
            let Some(memory) = (!shared.is_empty()).then(|| process.open_memory().ok()).flatten() else {
                return false;
            };
            let is_same = |&probe: &u64| {
                let start = shared.start + (shared.end - shared.start) / PROBES * probe;
                let expected =
                    &code[(start - loaded) as usize..][..PROBE_BYTES.min(shared.end - start) as usize];
                memory.read_some(RunAddress(start), &mut vec![0; expected.len()]) == expected
            };
            (0..PROBES).filter(is_same).count() as u64 >= PROBES * 3 / 4
        })
    }
}
