//! One thread's area of the shared memory, and getting its counts from there to the accounting.

mod allocations;
mod area;
mod call_counts;
mod log;
mod logged_frames;
mod scripts;
mod simulated_blocks;
mod simulated_frames;
mod text;
mod tree;
mod uncounted;

pub use area::ThreadArea;
pub use call_counts::CallCounts;
pub use tree::ContextTree;

use super::fragments::{FragmentCache, routine_of};
use crate::accounting::ThreadProfiler;
use crate::accounting::costs::simulated_costs;
use crate::accounting::record::Pause;
use log::LogReader;
use scripts::SharedScriptState;
use std::io;
use std::sync::atomic::Ordering::{Relaxed, Release};
use uncounted::UncountedEntries;
use whycpu_address::CacheAddress;
use whycpu_linux::machine::ticks;
use whycpu_linux::ptrace::Registers;
use whycpu_linux::shared::SharedFile;
use whycpu_translator::layout::*;
use whycpu_translator::{CountSource, FragmentId, Point};

/// How much of a log is read in the background before the service looks for exits again.
const LOG_BYTES_AT_A_TIME: usize = 16 << 10;
/// How many nodes are resolved in the background before it does.
const NODES_AT_A_TIME: usize = 32;
/// How many frames are looked at to tell whether a thread has run.
const WATCHED_FRAMES: i32 = 32;

/// A thread area, and how far whycpu has read it.
pub struct CacheThread {
    pub area: ThreadArea,
    /// Where the area lies in the shared file.
    file_offset: usize,
    /// The thread that has it.
    pub tid: Option<u32>,
    log: LogReader,
    pub tree: ContextTree,
    uncounted: UncountedEntries,
    script_state: SharedScriptState,
    /// A sum of fields that change whenever the thread runs.
    checksum: u64,
    /// Whether its `READABLE_PAGES` has any.
    knows_readable_pages: bool,
}

impl CacheThread {
    /// Sets up the area with this `index`, in a target that has the control page at `control`.
    pub fn new(file: &SharedFile, index: usize, control: CacheAddress) -> io::Result<Self> {
        let distance = CONTROL_BYTES + index * AREA_BYTES;
        let file_offset = CODE_BYTES + distance;
        let area = ThreadArea {
            memory: file.map(file_offset..file_offset + AREA_BYTES)?,
            start: control + distance as u64,
        };
        area.set(CONTROL, control.0);
        area.set(DOORBELL, (control + (DOORBELLS + index) as u64).0);
        Ok(Self {
            log: LogReader::new(&area),
            tree: ContextTree::new(&area),
            area,
            file_offset,
            tid: None,
            uncounted: UncountedEntries::default(),
            script_state: SharedScriptState::default(),
            checksum: 0,
            knows_readable_pages: false,
        })
    }

    /// Whether the thread has run since this was last asked, in all likelihood.
    pub fn has_run(&mut self) -> bool {
        let totals = (0..WATCHED_FRAMES).map(|depth| FIRST_FRAME + depth * FRAME_BYTES + FRAME_TOTAL);
        let fields = totals.chain([Gpr::RAX.spill_field(), Gpr::RCX.spill_field(), TARGET]);
        let checksum = fields.map(|field| self.area.get(field)).fold(0, u64::wrapping_add);
        std::mem::replace(&mut self.checksum, checksum) != checksum && self.tid.is_some()
    }

    /// Keeps the thread from returning into fragments that have been invalidated.
    pub fn forget_invalidated(&self, cache: &FragmentCache) {
        match cache.measure() {
            Measure::Contexts => ContextTree::forget_invalidated(&self.area, cache),
            Measure::CallLog | Measure::BlockLog => drop(self.area.memory.discard(RETURN_PAGES)),
        }
    }

    /// Forgets every place in the cache, for a flush. The counts must have been collected.
    pub fn forget_code(&mut self) {
        self.tree = ContextTree::new(&self.area);
        let _ = self.area.memory.discard(RETURN_PAGES);
    }

    /// Does a little of what can be done while the thread runs, and tells whether there is more.
    pub fn keep_up(&mut self, cache: &mut FragmentCache, profiler: &mut ThreadProfiler) -> bool {
        self.log.read_full_chunks(&self.area, cache, &mut self.tree, profiler, LOG_BYTES_AT_A_TIME)
            | self.tree.resolve(&self.area, &cache.tables().sites, &mut profiler.calls, NODES_AT_A_TIME)
    }

    pub fn make_room_in_log(&mut self, cache: &mut FragmentCache, profiler: &mut ThreadProfiler) {
        self.supply_text(profiler);
        self.log.use_whole_ring(&self.area);
        self.log.read_full_chunks(&self.area, cache, &mut self.tree, profiler, usize::MAX);
    }

    /// Makes room for frames and nodes.
    pub fn make_room_in_tree(&mut self, cache: &mut FragmentCache, profiler: &mut ThreadProfiler) {
        if self.tree.make_room(&self.area) {
            return;
        }
        // The thread may have filled in a frame that it has yet to push, and that must move with the top.
        let fields = (0..=FRAME_SP).step_by(8).map(|field| FRAME_BYTES + field);
        let new_frame: Vec<u64> =
            fields.clone().map(|field| self.area.get(self.area.top_frame() + field)).collect();
        self.catch_up(cache, profiler);
        self.tree.write_frames(&self.area, cache, profiler, &mut self.uncounted);
        self.script_state.write(&self.area, &profiler.calls);
        fields.zip(new_frame).for_each(|(field, value)| self.area.set(self.area.top_frame() + field, value));
    }

    /// Reads what can be read of the log while the thread runs.
    pub fn read_ahead(&mut self, cache: &mut FragmentCache, profiler: &mut ThreadProfiler) {
        self.log.read_ahead(&self.area, cache, &mut self.tree, profiler);
    }

    /// Reads all of the log. In a trace, also notes that the thread has stood still since `ticks`.
    pub fn pause(
        &mut self,
        cache: &mut FragmentCache,
        profiler: &mut ThreadProfiler,
        ticks: u64,
        why: Pause,
    ) {
        self.log.read_all(&self.area, cache, &mut self.tree, profiler);
        if let Some(recorder) = &mut profiler.calls.recorder {
            recorder.pause(ticks, why, self.area.get(RESUME_TIME));
        }
    }

    /// Brings the accounting to where the thread stands still, and gives the part of the running total that is yet
    /// to be charged there.
    fn read_state(&mut self, cache: &mut FragmentCache, profiler: &mut ThreadProfiler) -> u64 {
        self.pause(cache, profiler, ticks(), Pause::Other);
        self.tree.read_frames(&self.area, cache, profiler, &mut self.uncounted);
        self.script_state.read(&self.area, &mut profiler.calls);
        let total = self.area.word(self.area.top_frame() + FRAME_TOTAL).swap(0, Relaxed);
        total.wrapping_sub(std::mem::take(&mut self.log.charged))
    }

    /// Brings the accounting up to date with a thread that stands still between fragments.
    pub fn catch_up(&mut self, cache: &mut FragmentCache, profiler: &mut ThreadProfiler) {
        self.catch_up_at(cache, profiler, None, 0);
    }

    fn catch_up_at(
        &mut self,
        cache: &mut FragmentCache,
        profiler: &mut ThreadProfiler,
        point: Option<Point>,
        potential: i32,
    ) {
        let uncharged = self.read_state(cache, profiler);
        let done = point.filter(|point| point.is_past_probe).map(|point| point.done);
        self.log.finish_block(cache.tables(), profiler, done);
        profiler.charge(uncharged.wrapping_add_signed(potential.into()));
    }

    /// Brings the accounting up to date with a thread that may have vanished without a last stop. Its potential is
    /// then unknown, so the total may be a little off, but it is not allowed to be negative.
    pub fn catch_up_if_lost(&mut self, cache: &mut FragmentCache, profiler: &mut ThreadProfiler) {
        self.tree.give_up_frames(&self.area, profiler);
        let uncharged = self.read_state(cache, profiler);
        profiler.charge(uncharged.cast_signed().max(0).cast_unsigned());
        self.area.half(PENDING_EXIT).store(0, Release);
    }

    /// Takes the thread out of a fragment at `point`, and brings the accounting up to date.
    pub fn leave(
        &mut self,
        cache: &mut FragmentCache,
        profiler: &mut ThreadProfiler,
        fragment: FragmentId,
        point: Point,
    ) {
        if point.is_simulated {
            // The last record is that of the block, unless the thread has got to a `rep` at its end.
            self.read_ahead(cache, profiler);
            self.log.simulated.cut = Some(point.done);
        }
        self.catch_up_at(cache, profiler, Some(point), cache.tables().fragment(fragment).potential(point));
        self.log.simulated.cut = None;
        self.note_uncounted(profiler, fragment, point, -1);
    }

    /// Counts only the iterations that have run of the `rep` instruction that the thread has left with these `registers`.
    pub fn interrupt_repeat(&mut self, profiler: &mut ThreadProfiler, registers: Registers) {
        self.log.interrupt_repeat(profiler, registers);
    }

    /// Puts the thread, whose accounting is up to date, into a fragment at `point`.
    pub fn enter(
        &mut self,
        cache: &FragmentCache,
        profiler: &mut ThreadProfiler,
        fragment: FragmentId,
        point: Point,
    ) {
        self.note_uncounted(profiler, fragment, point, 1);
        if cache.measure() == Measure::Contexts {
            self.tree.write_frames(&self.area, cache, profiler, &mut self.uncounted);
        } else {
            self.area.half(self.area.top_frame() + FRAME_SCRIPT).store(NO_SCRIPT_FRAME, Relaxed);
        }
        self.script_state.write(&self.area, &profiler.calls);
        self.area.start_total(self.area.top_frame(), cache.tables().fragment(fragment).potential(point));
    }

    fn note_uncounted(
        &mut self,
        profiler: &ThreadProfiler,
        fragment: FragmentId,
        point: Point,
        entries: i64,
    ) {
        if profiler.calls.is_counting() {
            self.uncounted.add(profiler, fragment, point, entries);
        }
    }

    /// Moves the counts in the area to the accounting, or drops them if the thread was switched off. It must be
    /// outside every fragment, and its accounting up to date.
    pub fn collect_counts(
        &mut self,
        file: &SharedFile,
        cache: &FragmentCache,
        profiler: &mut ThreadProfiler,
    ) -> io::Result<()> {
        let tables = cache.tables();
        // Logged blocks are counted only while the thread is on, so what they have is always kept.
        let is_kept =
            (profiler.calls.on || cache.measure() == Measure::BlockLog) && profiler.calls.recorder.is_none();
        self.tree.collect(&self.area, &tables.sites, profiler, is_kept);
        self.tree.shrink(&self.area);
        self.log.simulated.collect(tables, profiler, is_kept);
        // Reading the file, unlike the mapping, gives no memory to the pages that were never written.
        let take = |offset: usize, count: usize| {
            let mut bytes = vec![0; 8 * count];
            file.read(self.file_offset + offset, &mut bytes)?;
            let pages = offset..offset + bytes.len().next_multiple_of(4096).max(4096);
            self.area.memory.discard(pages).map(|()| bytes)
        };
        let (site_counts, counters) =
            (take(SITE_COUNTS, tables.sites.len())?, take(COUNTERS, tables.counters as usize)?);
        let read = |source| match source {
            CountSource::Site(site) => u64::from_ne_bytes(site_counts.as_chunks().0[site as usize]),
            CountSource::Counter(counter) => u64::from_ne_bytes(counters.as_chunks().0[counter as usize]),
        };
        let mut uncounted = self.uncounted.take().into_iter().peekable();
        let (mut own, mut sites) = (Vec::new(), Vec::new());
        for (fragment, id) in tables.fragments.iter().zip(0..).filter(|_| is_kept) {
            own.clear();
            while let Some(((_, point), count)) = uncounted.next_if(|((fragment, _), _)| *fragment == id) {
                own.push((point, count));
            }
            fragment.count_instructions(read, &own, |address, count, point| {
                let mut site = profiler.site(address, count);
                if let Some(simulated) =
                    point.and_then(|point| fragment.simulated_at(&tables.simulated, point))
                {
                    site.costs.add_all(simulated_costs(&simulated.fixed_events(count)));
                }
                sites.push(site);
            });
            if !sites.is_empty() {
                profiler.recent.add_sites(routine_of(fragment.function), sites.as_slice());
                sites.clear();
            }
        }
        Ok(())
    }
}
