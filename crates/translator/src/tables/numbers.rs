//! Hands out the numbers that emitted code carries, and tells what each stands for.

use super::exits::{DetachRecord, ExitReason, TransferKind};
use super::fragment::{Fragment, FragmentId};
use super::sites::{EventSite, SiteEvent, SiteId};
use crate::layout::*;
use rustc_hash::FxHashMap;
use std::ops::Range;
use whycpu_address::RunAddress;
use whycpu_simulator::BlockTable;

/// What is held back of each kind of number, for the last translations before the cache is flushed.
const RESERVE: u32 = 100_000;

/// All that is remembered of the code in one cache. `A` is as in [`Translator`](crate::Translator).
pub struct CodeTables<A> {
    /// In order of their place in the cache.
    pub fragments: Vec<Fragment>,
    /// By their ids.
    pub sites: Vec<EventSite<A>>,
    /// The blocks that are simulated, by the ids of their sites.
    pub simulated: BlockTable,
    /// What the entry stubs log that have an [`EntryProbe::Values`](crate::EntryProbe::Values).
    pub call_values: Vec<super::CallValues>,
    /// How many edge counters there are.
    pub counters: u32,
    /// The reason of each numbered exit.
    exits: Vec<ExitReason<A>>,
    /// Entries for the detach tables that are yet to be written to the cache, with their places.
    pub(crate) new_detach_records: Vec<(CacheOffset, DetachRecord)>,
    tags: FxHashMap<TransferKind, u32>,
    /// The kind of each tag above `TAG_RETURN`.
    tagged: Vec<TransferKind>,
}

impl<A: Copy> CodeTables<A> {
    pub(crate) fn new() -> Self {
        let sites = [SiteEvent::Timestamp, SiteEvent::Frame]
            .map(|event| EventSite { event, potential: 0, leaf_cost: 0 })
            .into();
        let (fragments, simulated, call_values, exits, new_detach_records, tags, tagged) = Default::default();
        Self {
            fragments,
            sites,
            simulated,
            call_values,
            counters: 0,
            exits,
            new_detach_records,
            tags,
            tagged,
        }
    }

    /// Adds the sites from [`SITE_WORD`](super::SITE_WORD) on to new tables.
    pub(crate) fn add_sites_for_values(&mut self) {
        [SiteEvent::Word, SiteEvent::Result, SiteEvent::Text]
            .into_iter()
            .for_each(|event| _ = self.add_site(event, 0));
    }

    pub(crate) fn add_site(&mut self, event: SiteEvent<A>, potential: i32) -> SiteId {
        self.sites.push(EventSite { event, potential, leaf_cost: 0 });
        self.sites.len() as SiteId - 1
    }

    /// Gives an interpreted function its number in the table of functions.
    pub fn add_script_function(&mut self, arrival: A) -> SiteId {
        self.add_site(SiteEvent::ScriptFunction(arrival), 0)
    }

    /// A site at which a thread may find its tree full, and so may have to detach itself.
    pub(crate) fn add_tree_site(
        &mut self,
        event: SiteEvent<A>,
        potential: i32,
        detach: DetachRecord,
    ) -> SiteId {
        self.new_detach_records.push((self.site_detach_table().end, detach));
        self.add_site(event, potential)
    }

    pub(crate) fn add_counter(&mut self) -> u32 {
        self.counters += 1;
        self.counters - 1
    }

    /// Gives an exit its number.
    pub(crate) fn add_exit(&mut self, reason: ExitReason<A>, detach: DetachRecord) -> u32 {
        self.exits.push(reason);
        self.new_detach_records.push((self.exit_detach_table().start, detach));
        self.exits.len() as u32 - 1
    }

    /// The part of the cache that the sites' detach records take.
    pub(crate) fn site_detach_table(&self) -> Range<CacheOffset> {
        SITE_DETACH_TABLE..SITE_DETACH_TABLE + 8 * self.sites.len() as u32
    }

    /// The part of the cache that the exits' detach records take. It grows downwards.
    pub(crate) fn exit_detach_table(&self) -> Range<CacheOffset> {
        CODE_BYTES as CacheOffset - 8 * self.exits.len() as u32..CODE_BYTES as CacheOffset
    }

    /// The lookup tag for indirect jumps of this `kind`. Each function has tags of its own, because a jump that
    /// stays inside it changes no context.
    pub(crate) fn tag(&mut self, kind: TransferKind) -> u32 {
        *self.tags.entry(kind).or_insert_with(|| {
            self.tagged.push(kind);
            TAG_RETURN + self.tagged.len() as u32
        })
    }

    /// The kind of the indirect branches that have `tag`.
    pub fn kind_of_tag(&self, tag: u32) -> Option<TransferKind> {
        match tag {
            TAG_CALL => Some(TransferKind::Call),
            TAG_RETURN => Some(TransferKind::Return),
            _ => self.tagged.get((tag - TAG_RETURN - 1) as usize).copied(),
        }
    }

    /// What a thread's `PENDING_EXIT` and `TAG` mean. `None` if nothing: the target has overwritten them.
    pub fn exit_reason(&self, code: u32, tag: u32) -> Option<ExitReason<A>> {
        match code {
            EXIT_NUMBERED => self.exits.get(tag as usize).copied(),
            EXIT_LOOKUP_MISS => Some(ExitReason::LookupMiss { tag }),
            EXIT_UNEXPECTED_RETURN => Some(ExitReason::UnexpectedReturn),
            EXIT_STACK_SWITCH => Some(ExitReason::StackSwitch),
            EXIT_BEFORE_SYSCALL => self.system_call_address(tag).map(ExitReason::BeforeSystemCall),
            EXIT_AFTER_SYSCALL => self.system_call_address(tag).map(ExitReason::AfterSystemCall),
            EXIT_AFTER_SIGNAL => self.system_call_address(tag).map(ExitReason::AfterSignalHandler),
            EXIT_LOG_FULL => Some(ExitReason::LogFull),
            EXIT_TREE_FULL => Some(ExitReason::TreeFull),
            _ => None,
        }
    }

    /// The address of the system call that a thread with this `TAG` is making.
    pub fn system_call_address(&self, tag: u32) -> Option<RunAddress> {
        match self.exits.get(tag as usize)? {
            ExitReason::BeforeSystemCall(address) => Some(*address),
            _ => None,
        }
    }

    /// The fragment with this `id`.
    #[inline]
    pub fn fragment(&self, id: FragmentId) -> &Fragment {
        &self.fragments[id as usize]
    }

    /// The fragment that holds the code at `offset`. For code between fragments, it is the next one.
    pub fn fragment_at(&self, offset: CacheOffset) -> Option<(FragmentId, &Fragment)> {
        let index = self.fragments.partition_point(|fragment| fragment.code.end <= offset);
        Some((index as FragmentId, self.fragments.get(index)?))
    }

    pub(crate) fn are_nearly_full(&self, instrumentation: Instrumentation) -> bool {
        let max_counters =
            if instrumentation.simulates() { (ACCESS_LOG - COUNTERS) as u32 / 8 } else { MAX_COUNTS };
        self.counters > max_counters - RESERVE
            || self.sites.len() as u32 > MAX_COUNTS - RESERVE
            || self.tagged.len() as u32 > MAX_TAGS - RESERVE
    }
}
