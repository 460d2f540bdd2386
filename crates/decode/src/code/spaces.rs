//! Which mapping holds an address, in each process and at each time.

use super::zones::{ZONE_BYTES, Zones};
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use whycpu_address::{LoadBias, RunAddress};

/// A JIT may put this many mappings into one zone. A search through more counts towards [`MAX_WORK`].
const MAX_FREE_SEARCH: usize = 2000;
/// A recording is refused once such searches have gone through this many mappings, which takes about a second.
const MAX_WORK: usize = 300_000_000;
/// Copying a mapping for a forked child counts as going through this many, since it takes memory too.
const WORK_OF_A_COPY: usize = 60;

/// How a mapping's addresses relate to its file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Placement {
    /// Its first byte lies at this offset.
    Offset(u64),
    /// Its addresses are link-time ones, moved by this.
    Biased(LoadBias),
    /// It is the kernel, whose file's identity tells where it lies.
    Kernel,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct CodeMapping {
    pub addresses: Range<RunAddress>,
    pub file: u32,
    pub placement: Placement,
}

impl CodeMapping {
    fn conflicts_with(&self, other: &Self) -> bool {
        let file_start = |mapping: &Self| match mapping.placement {
            Placement::Offset(offset) => Some((mapping.file, mapping.addresses.start - offset)),
            _ => None,
        };
        self.addresses.start < other.addresses.end
            && other.addresses.start < self.addresses.end
            && file_start(self) != file_start(other)
    }
}

/// The mappings of one program from its `exec` to the next.
#[derive(Clone, Debug, Default)]
struct MappingHistory {
    /// A forked child shares these with its parent until either maps more.
    own: Arc<Zones>,
    /// The space whose mappings every process of the recording has.
    shared: Option<u32>,
    /// The first space after the next `exec`.
    successor: Option<u32>,
}

/// An address space at one time: the first `known` mappings of a history. A mapping that replaces another begins a
/// new space. Later mappings fill its holes too, because a trace's clock may lag behind the record of a mapping.
#[derive(Clone, Copy, Debug)]
struct SpaceVersion {
    history: u32,
    known: usize,
}

#[derive(Debug, Default)]
pub(crate) struct Spaces {
    mappings: Vec<CodeMapping>,
    /// Mappings that hold in every space, over any other.
    overrides: Vec<u32>,
    histories: Vec<MappingHistory>,
    spaces: Vec<SpaceVersion>,
    work: AtomicUsize,
}

impl Spaces {
    /// Fails once the mappings have taken more work than those of any real recording.
    pub fn check_work(&self) -> io::Result<()> {
        if self.work.load(Relaxed) <= MAX_WORK {
            return Ok(());
        }
        Err(io::Error::other(
            "its processes map code too often to follow; record fewer of them, or for a shorter time",
        ))
    }

    fn near(&self, zones: &Zones, addresses: &Range<RunAddress>) -> Vec<usize> {
        let indices = zones.near(addresses);
        if indices.len() > MAX_FREE_SEARCH {
            self.work.fetch_add(indices.len(), Relaxed);
        }
        indices
    }

    pub fn mapping(&self, id: u32) -> &CodeMapping {
        &self.mappings[id as usize]
    }

    pub fn add_mapping(&mut self, mapping: CodeMapping) -> u32 {
        self.mappings.push(mapping);
        self.mappings.len() as u32 - 1
    }

    pub fn add_override(&mut self, mapping: CodeMapping) {
        let id = self.add_mapping(mapping);
        self.overrides.push(id);
    }

    /// A space with no mappings but those of `shared`.
    pub fn empty(&mut self, shared: Option<u32>) -> u32 {
        self.add_history(MappingHistory { shared, ..MappingHistory::default() })
    }

    /// The space of a child of `space`.
    pub fn fork(&mut self, space: u32) -> u32 {
        self.add_history(MappingHistory { successor: None, ..self.history(space).clone() })
    }

    /// The space that follows `space` by an `exec`.
    pub fn exec(&mut self, space: u32) -> u32 {
        let next = self.empty(self.history(space).shared);
        self.histories[self.spaces[space as usize].history as usize].successor = Some(next);
        next
    }

    /// The space that all spaces of the recording share.
    pub fn shared(&self, space: u32) -> u32 {
        self.history(space).shared.unwrap_or(space)
    }

    /// Maps `mapping` in `space`, over whatever lay there.
    pub fn overlay(&mut self, space: u32, mapping: u32) {
        let SpaceVersion { history, known } = &mut self.spaces[space as usize];
        let own = &mut self.histories[*history as usize].own;
        if Arc::strong_count(own) > 1 {
            *self.work.get_mut() += own.mappings.len() * WORK_OF_A_COPY;
        }
        Arc::make_mut(own).add(mapping, &self.mappings[mapping as usize].addresses);
        *known += 1;
    }

    /// Maps `mapping` from now on. The result is a new space if it replaces another mapping.
    pub fn map(&mut self, mut space: u32, mapping: CodeMapping) -> u32 {
        let own = &self.history(space).own;
        let near = self.near(own, &mapping.addresses);
        let mut newest_first = near.into_iter().map(|index| self.mapping(own.mappings[index]));
        match newest_first.find(|old| **old == mapping || old.conflicts_with(&mapping)) {
            Some(old) if *old == mapping => return space,
            Some(_) => {
                self.spaces.push(self.spaces[space as usize]);
                space = self.spaces.len() as u32 - 1;
            }
            None => {}
        }
        let id = self.add_mapping(mapping);
        self.overlay(space, id);
        space
    }

    /// The mapping that holds `address`, and some addresses around it that no other one hides.
    pub fn find(&self, space: u32, address: RunAddress) -> Option<(u32, Range<RunAddress>)> {
        let SpaceVersion { history, known } = *self.spaces.get(space as usize)?;
        let history = &self.histories[history as usize];
        let zone = address - address.0 % ZONE_BYTES;
        let mut visible = zone..zone.saturating_add(ZONE_BYTES);
        let near = self.near(&history.own, &visible);
        let (later, earlier) = near.split_at(near.partition_point(|&index| index >= known));
        let own = earlier.iter().chain(later.iter().rev()).map(|&index| history.own.mappings[index]);
        let others =
            [history.shared, history.successor].into_iter().flatten().map(|other| &self.history(other).own);
        let zone = visible.clone();
        let others =
            others.flat_map(|other| self.near(other, &zone).into_iter().map(|index| other.mappings[index]));
        for id in self.overrides.iter().rev().copied().chain(own).chain(others) {
            let Range { start, end } = self.mapping(id).addresses;
            if end <= address {
                visible.start = visible.start.max(end);
            } else if address < start {
                visible.end = visible.end.min(start);
            } else {
                return Some((id, visible.start.max(start)..visible.end.min(end)));
            }
        }
        None
    }

    fn history(&self, space: u32) -> &MappingHistory {
        &self.histories[self.spaces[space as usize].history as usize]
    }

    fn add_history(&mut self, history: MappingHistory) -> u32 {
        self.spaces
            .push(SpaceVersion { history: self.histories.len() as u32, known: history.own.mappings.len() });
        self.histories.push(history);
        self.spaces.len() as u32 - 1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mapping(file: u32, Range { start, end }: Range<u64>) -> CodeMapping {
        CodeMapping { addresses: RunAddress(start)..RunAddress(end), file, placement: Placement::Offset(0) }
    }

    #[test]
    fn a_replaced_mapping_holds_in_the_earlier_space_only() {
        let mut spaces = Spaces::default();
        let first = spaces.empty(None);
        assert_eq!(spaces.map(first, mapping(1, 100..200)), first);
        let child = spaces.fork(first);
        let second = spaces.map(first, mapping(2, 150..300));
        let found = |space, address| {
            spaces
                .find(space, RunAddress(address))
                .map(|(id, range)| (spaces.mapping(id).file, range.start.0..range.end.0))
        };
        assert_eq!([found(first, 160), found(second, 160)], [Some((1, 100..200)), Some((2, 150..300))]);
        assert_eq!([found(second, 100), found(first, 250)], [Some((1, 100..150)), Some((2, 200..300))]);
        assert_eq!(found(child, 250), None);
    }

    #[test]
    fn mappings_of_every_size_are_found_at_both_ends() {
        let mut spaces = Spaces::default();
        let space = spaces.empty(None);
        let ranges = (0..64).map(|bit| (1 << bit)..(1u64 << bit).saturating_mul(2));
        for (file, addresses) in (0..).zip(ranges.clone()) {
            assert_eq!(spaces.map(space, mapping(file, addresses)), space);
        }
        for (id, Range { start, end }) in (0..).zip(ranges) {
            assert_eq!(
                [start, end - 1].map(|address| spaces.find(space, RunAddress(address)).unwrap().0),
                [id; 2]
            );
        }
    }
}
