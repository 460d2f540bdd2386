//! Takes fragments out of use when their original changes. Their memory is not reused until the cache is flushed.

use super::FragmentCache;
use crate::code::Arrival;
use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};
use whycpu_address::RunAddress;
use whycpu_translator::{CountSource, EntryRoute, EntryStub, FragmentId, PltBypass};

/// The index has a list of fragments for each 16 KiB of the program's addresses.
const GRANULE_BITS: u32 = 14;

/// A way into a fragment, which has to be closed when that is invalidated.
#[derive(Clone, Copy)]
pub enum Inbound {
    /// An entry stub, and what counts its use. A PLT bypass is also listed under its PLT stub, without a count.
    Stub { stub: EntryStub<Arrival>, count: Option<CountSource> },
    /// The entry point of this address.
    EntryPoint(RunAddress),
}

/// Finds fragments by the addresses that they were made from.
#[derive(Default)]
pub struct SpanIndex(BTreeMap<u64, Vec<FragmentId>>);

impl SpanIndex {
    pub fn add(&mut self, id: FragmentId, span: &Range<RunAddress>) {
        granules_of(span).for_each(|granule| self.0.entry(granule).or_default().push(id));
    }

    fn remove(&mut self, id: FragmentId, span: &Range<RunAddress>) {
        granules_of(span).for_each(|granule| self.0.entry(granule).or_default().retain(|&other| other != id));
    }

    /// The fragments that may overlap `range`, some of them more than once.
    fn around(&self, range: &Range<RunAddress>) -> impl Iterator<Item = FragmentId> {
        self.0.range(granules_of(range)).flat_map(|(_, fragments)| fragments.iter().copied())
    }
}

fn granules_of(range: &Range<RunAddress>) -> RangeInclusive<u64> {
    let (first, last) = (range.start.0, range.end.0.saturating_sub(1));
    first >> GRANULE_BITS..=last.max(first) >> GRANULE_BITS
}

impl FragmentCache {
    /// Invalidates the fragments that were made from `range`, but for those whose span `is_kept`. Tells whether
    /// there were any.
    pub fn invalidate_range(
        &mut self,
        range: &Range<RunAddress>,
        is_kept: impl Fn(&Range<RunAddress>) -> bool,
    ) -> bool {
        let is_hit =
            |span: &Range<RunAddress>| span.start < range.end && range.start < span.end && !is_kept(span);
        let hit: Vec<_> =
            self.spans.around(range).filter(|&id| is_hit(&self.tables().fragment(id).span)).collect();
        hit.iter().for_each(|&id| self.invalidate(id));
        !hit.is_empty()
    }

    /// Invalidates the fragments that would single-step code which was only missing when they were made.
    pub fn invalidate_those_with_gaps(&mut self) {
        for id in 0..self.tables().fragments.len() as FragmentId {
            if self.tables().fragment(id).has_gaps {
                self.invalidate(id);
            }
        }
    }

    /// Makes every way into a fragment leave the cache. Threads that are in it go on to its next exit.
    pub fn invalidate(&mut self, id: FragmentId) {
        let fragment = &mut self.translator.tables.fragments[id as usize];
        if std::mem::replace(&mut fragment.is_invalidated, true) {
            return;
        }
        self.spans.remove(id, &fragment.span);
        let mut inbound = std::mem::take(&mut self.inbound[id as usize]);
        inbound.extend(fragment.blocks.iter().map(|block| Inbound::EntryPoint(block.address)));
        for way_in in inbound {
            match way_in {
                Inbound::Stub { stub, .. } => match stub.route {
                    EntryRoute::Direct(link) | EntryRoute::Bypass(PltBypass { link, .. }) => {
                        let exit_stub = self.exit_stub(link);
                        self.publish();
                        self.links.unlink(&self.memory, link, exit_stub);
                    }
                    EntryRoute::Lookup { tag } => self.lookup.remove(&self.memory, tag, stub.address),
                },
                Inbound::EntryPoint(address) => self.entry_points.remove(id, address),
            }
        }
    }
}
