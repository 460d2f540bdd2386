//! One thread's part of the shared memory, and getting its counts out of there.

use super::fields::Fields;
use super::fragments::{Cache, Mode};
use super::layout::*;
use super::log::Log;
use super::region::{Meter, Point};
use super::tree::Tree;
use super::visits::Visits;
use crate::accounting::Tally;
use crate::accounting::record::Pause;

use std::io;
use std::ops::Deref;
use std::sync::atomic::Ordering::{Relaxed, Release};
use whycpu_linux::machine::ticks;
use whycpu_linux::shared::SharedFile;

/// How much is done in the background before looking for a request again.
const LOG_BYTES_AT_A_TIME: usize = 16 << 10;
const NODES_AT_A_TIME: usize = 32;
const WATCHED_FRAMES: i32 = 32;

pub struct Slot {
    pub fields: Fields,
    file_offset: usize,
    /// The thread that has it.
    pub tid: Option<u32>,
    log: Log,
    pub tree: Tree,
    visits: Visits,
    /// A sum of fields that change whenever the thread runs.
    pulse: u64,
}

impl Deref for Slot {
    type Target = Fields;
    fn deref(&self) -> &Fields {
        &self.fields
    }
}

impl Slot {
    pub fn new(file: &SharedFile, index: usize, control: u64) -> io::Result<Self> {
        let distance = CONTROL_BYTES + index * SLOT_BYTES;
        let file_offset = CODE_BYTES + distance;
        let fields = Fields {
            memory: file.map(file_offset..file_offset + SLOT_BYTES)?,
            start: control + distance as u64,
        };
        fields.set(CONTROL, control);
        fields.set(BELL, control + (BELLS + index) as u64);
        Ok(Self {
            log: Log::new(&fields),
            tree: Tree::new(&fields),
            fields,
            file_offset,
            tid: None,
            visits: Visits::default(),
            pulse: 0,
        })
    }

    /// Whether its thread has run since this was last asked, in all likelihood.
    pub fn has_run(&mut self) -> bool {
        let totals = (0..WATCHED_FRAMES).map(|depth| FIRST_FRAME + depth * FRAME_BYTES + TOTAL);
        let pulse = totals.chain([RAX, RCX, KEY]).map(|field| self.get(field)).fold(0, u64::wrapping_add);
        std::mem::replace(&mut self.pulse, pulse) != pulse && self.tid.is_some()
    }

    /// Keeps the thread from returning into retired code.
    pub fn forget_retired(&self, cache: &Cache) {
        match cache.mode {
            Mode::Tree => Tree::forget_retired(self, cache),
            Mode::Calls | Mode::Blocks => drop(self.memory.discard(RETURN_PAGES)),
        }
    }

    /// Forgets every place in the cache. The slot must have been harvested.
    pub fn forget_code(&mut self) {
        self.tree = Tree::new(&self.fields);
        let _ = self.memory.discard(RETURN_PAGES);
    }

    /// Does a little of what can be done while the thread runs, and tells whether there is more.
    pub fn keep_up(&mut self, cache: &mut Cache, tally: &mut Tally) -> bool {
        self.log.read_full_chunks(&self.fields, cache, tally, LOG_BYTES_AT_A_TIME)
            | self.tree.resolve(&self.fields, &cache.books.sites, &mut tally.calls, NODES_AT_A_TIME)
    }

    pub fn make_room_in_log(&mut self, cache: &mut Cache, tally: &mut Tally) {
        self.log.open_ring(&self.fields);
        self.log.read_full_chunks(&self.fields, cache, tally, usize::MAX);
    }

    pub fn read_ahead(&mut self, cache: &mut Cache, tally: &mut Tally) {
        self.log.read_ahead(&self.fields, cache, tally);
    }

    /// In a trace, notes that the thread has stood still since `ticks`.
    pub fn pause(&mut self, cache: &mut Cache, tally: &mut Tally, ticks: u64, why: Pause) {
        self.log.read_all(&self.fields, cache, tally);
        tally
            .calls
            .recorder
            .iter_mut()
            .for_each(|recorder| recorder.pause(ticks, why, self.fields.get(RESUMED)));
    }

    /// Brings the tally to where the thread stands still, and gives what is yet to be charged there.
    fn read_state(&mut self, cache: &mut Cache, tally: &mut Tally) -> u64 {
        self.pause(cache, tally, ticks(), Pause::Other);
        self.tree.reclaim(&self.fields, cache, tally, &mut self.visits);
        let total = self.word(self.top() + TOTAL).swap(0, Relaxed);
        total.wrapping_sub(std::mem::take(&mut self.log.charged))
    }

    /// Makes room for frames and nodes, for a thread that may be half-way through opening a frame.
    pub fn renew_frames(&mut self, cache: &mut Cache, tally: &mut Tally) {
        let fields = (0..FRAME_BYTES).step_by(8).map(|field| FRAME_BYTES + field);
        let opening: Vec<u64> = fields.clone().map(|field| self.get(self.top() + field)).collect();
        self.catch_up(cache, tally);
        self.tree.lend(&self.fields, cache, tally, &mut self.visits);
        fields.zip(opening).for_each(|(field, value)| self.set(self.top() + field, value));
    }

    /// Brings the tally up to date with a thread that stands still between regions.
    pub fn catch_up(&mut self, cache: &mut Cache, tally: &mut Tally) {
        self.catch_up_at(cache, tally, None, 0);
    }

    fn catch_up_at(&mut self, cache: &mut Cache, tally: &mut Tally, point: Option<Point>, potential: i32) {
        let uncharged = self.read_state(cache, tally);
        self.log.finish_block(
            &cache.regions,
            tally,
            point.filter(|point| point.probed).map(|point| point.done),
        );
        tally.charge(uncharged.wrapping_add_signed(potential.into()));
    }

    /// The same for a thread that may have vanished without a last stop, from nobody knows where.
    pub fn catch_up_if_lost(&mut self, cache: &mut Cache, tally: &mut Tally) {
        let uncharged = self.read_state(cache, tally);
        tally.charge(uncharged.cast_signed().max(0).cast_unsigned());
        self.half(HOLD).store(0, Release);
    }

    /// Takes the thread out of a region at `point`.
    pub fn leave(&mut self, cache: &mut Cache, tally: &mut Tally, region: u32, point: Point) {
        self.catch_up_at(cache, tally, Some(point), cache.regions[region as usize].potential(point));
        self.visit(tally, region, point, -1);
    }

    /// Puts the thread, which has been caught up with, into a region at `point`.
    pub fn enter(&mut self, cache: &Cache, tally: &mut Tally, region: u32, point: Point) {
        self.visit(tally, region, point, 1);
        if cache.mode == Mode::Tree {
            self.tree.lend(&self.fields, cache, tally, &mut self.visits);
        }
        self.set(
            self.top() + TOTAL,
            i64::from(-cache.regions[region as usize].potential(point)).cast_unsigned(),
        );
    }

    fn visit(&mut self, tally: &Tally, region: u32, point: Point, count: i64) {
        if tally.calls.is_counting() {
            self.visits.add(tally, region, point, count);
        }
    }

    /// Moves the counts in the slot to the tally, or drops them if the thread was switched off. It must be
    /// outside every region, and caught up with.
    pub fn harvest(&mut self, file: &SharedFile, cache: &Cache, tally: &mut Tally) -> io::Result<()> {
        // Logged blocks are counted only while the thread is on.
        let kept = (tally.calls.on || cache.mode == Mode::Blocks) && tally.calls.recorder.is_none();
        self.tree.collect(&self.fields, &cache.books.sites, tally, kept);
        self.tree.shrink(&self.fields);
        let take = |offset: usize, count: usize| {
            let mut bytes = vec![0; 8 * count];
            file.read(self.file_offset + offset, &mut bytes)?;
            self.fields
                .memory
                .discard(offset..offset + bytes.len().next_multiple_of(4096).max(4096))
                .map(|()| bytes)
        };
        let (hits, counters) =
            (take(HITS, cache.books.sites.len())?, take(COUNTERS, cache.books.counters as usize)?);
        let read = |meter| match meter {
            Meter::Site(site) => u64::from_ne_bytes(hits.as_chunks().0[site as usize]),
            Meter::Counter(counter) => u64::from_ne_bytes(counters.as_chunks().0[counter as usize]),
        };
        let mut visits = self.visits.take().into_iter().peekable();
        let (mut own, mut sites) = (Vec::new(), Vec::new());
        for (region, id) in cache.regions.iter().zip(0..).filter(|_| kept) {
            own.clear();
            while let Some(((_, point), count)) = visits.next_if(|((region, _), _)| *region == id) {
                own.push((point, count));
            }
            region.count(read, &own, |address, count| sites.push(tally.site(address, count)));
            if !sites.is_empty() {
                tally.recent.add_sites(region.routine, sites.as_slice());
                sites.clear();
            }
        }
        Ok(())
    }
}
