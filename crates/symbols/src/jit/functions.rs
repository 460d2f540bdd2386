//! Generated functions by address and time. Newer code replaces all that it overlaps.

use std::collections::BTreeMap;
use std::ops::Range;
use whycpu_address::RunAddress;

/// Longer names are cut.
pub(super) const MAX_NAME_BYTES: usize = 4096;
/// At either limit, replaced functions are dropped; after that, further functions get no name.
const MAX_FUNCTIONS: usize = 2_000_000;
const MAX_TOTAL_NAME_BYTES: usize = 256 << 20;

/// The bounds on when something happened, on the monotonic clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct When {
    pub earliest_ns: u64,
    pub latest_ns: u64,
}

impl When {
    pub fn exactly(time_ns: u64) -> Self {
        Self { earliest_ns: time_ns, latest_ns: time_ns }
    }

    pub fn is_exact(self) -> bool {
        self.earliest_ns == self.latest_ns
    }
}

/// A function as its runtime published it.
#[derive(Debug)]
pub(super) struct Published {
    pub bounds: Range<RunAddress>,
    pub name: Box<str>,
    pub loaded: When,
    /// The source that told of it.
    pub source: usize,
    /// Where that jitdump holds its code, until the code has been compared with the process's.
    pub code_offset: Option<u64>,
}

/// Whether the code of a function was in its place some time before it was published.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Presence {
    /// The place was not seen to change in between.
    Unchanged,
    Unsure,
    Absent,
}

#[derive(Debug, Default)]
pub(super) struct Functions {
    /// By start. No two overlap.
    current: BTreeMap<RunAddress, Published>,
    /// By start and order of replacement, with the time by which each was surely gone.
    replaced: BTreeMap<(RunAddress, u64), (Published, u64)>,
    longest_replaced: u64,
    last_replaced_ns: u64,
    /// What was replaced before this time has been dropped, so earlier times get no names.
    horizon_ns: u64,
    name_bytes: usize,
    pub additions: u64,
    pub replacements: u64,
}

impl Functions {
    pub fn insert(&mut self, new: Published) {
        let Range { start, end } = new.bounds;
        let is_known = |old: &Published| old.bounds == new.bounds && old.name == new.name;
        if start >= end || new.name.is_empty() || self.current.get(&start).is_some_and(is_known) {
            return;
        }
        while let Some((&old, _)) =
            self.current.range(..end).next_back().filter(|(_, old)| old.bounds.end > start)
        {
            self.retire(old, new.loaded.latest_ns);
        }
        if self.is_full() {
            self.forget(self.last_replaced_ns);
        }
        if !self.is_full() {
            self.name_bytes += new.name.len();
            self.additions += 1;
            self.current.insert(start, new);
        }
    }

    fn is_full(&self) -> bool {
        self.current.len() + self.replaced.len() >= MAX_FUNCTIONS || self.name_bytes >= MAX_TOTAL_NAME_BYTES
    }

    /// Notes that the function at `start` was gone by `gone_ns`, and gives its name.
    pub fn retire(&mut self, start: RunAddress, gone_ns: u64) -> Option<Box<str>> {
        let old = self.current.remove(&start)?;
        let name = old.name.clone();
        if gone_ns <= self.horizon_ns {
            self.name_bytes -= name.len();
        } else {
            self.longest_replaced = self.longest_replaced.max(old.bounds.end - start);
            self.last_replaced_ns = self.last_replaced_ns.max(gone_ns);
            self.replacements += 1;
            self.replaced.insert((start, self.replacements), (old, gone_ns));
        }
        Some(name)
    }

    /// Retires all that `source` has told.
    pub fn retire_source(&mut self, source: usize, gone_ns: u64) {
        let told = self.current.values().filter(|function| function.source == source);
        for start in told.map(|function| function.bounds.start).collect::<Vec<_>>() {
            self.retire(start, gone_ns);
        }
    }

    /// Drops what was gone before `time_ns`.
    pub fn forget(&mut self, time_ns: u64) {
        self.horizon_ns = self.horizon_ns.max(time_ns);
        for (_, (old, _)) in self.replaced.extract_if(.., |_, (_, gone_ns)| *gone_ns <= time_ns) {
            self.name_bytes -= old.name.len();
        }
    }

    pub fn current(&self, address: RunAddress) -> Option<&Published> {
        let (_, function) = self.current.range(..=address).next_back()?;
        function.bounds.contains(&address).then_some(function)
    }

    pub fn current_mut(&mut self, address: RunAddress) -> Option<&mut Published> {
        let (_, function) = self.current.range_mut(..=address).next_back()?;
        function.bounds.contains(&address).then_some(function)
    }

    /// The function that held `address` at `time_ns`, unless there are several that may have.
    ///
    /// One that was published later counts too, as far as `presence` says that its code was there already.
    pub fn at(
        &self,
        address: RunAddress,
        time_ns: u64,
        presence: impl Fn(&Published) -> Presence,
    ) -> Option<&Published> {
        if time_ns < self.horizon_ns {
            return None;
        }
        let reach = if time_ns < self.last_replaced_ns { self.longest_replaced } else { 0 };
        let replaced = (reach > 0)
            .then(|| {
                self.replaced.range((RunAddress(address.0.saturating_sub(reach)), 0)..=(address, u64::MAX))
            })
            .into_iter()
            .flatten()
            .filter(|(_, (old, gone_ns))| old.bounds.contains(&address) && time_ns < *gone_ns)
            .map(|(_, (old, _))| old);
        let presence = |function: &Published| {
            if function.loaded.latest_ns <= time_ns { Presence::Unchanged } else { presence(function) }
        };
        let candidates =
            replaced.chain(self.current(address)).filter(|function| presence(function) != Presence::Absent);
        let first = candidates.clone().min_by_key(|function| function.loaded.earliest_ns)?;
        let is_rival = |other: &Published| {
            // Of names that all come late, only times of their own tell which was first.
            let are_late = first.loaded.earliest_ns > time_ns && !first.loaded.is_exact();
            other.name != first.name && (other.loaded.earliest_ns <= time_ns || are_late)
        };
        (presence(first) == Presence::Unchanged && !candidates.into_iter().any(is_rival)).then_some(first)
    }

    pub fn is_empty(&self) -> bool {
        self.current.is_empty()
    }
}
