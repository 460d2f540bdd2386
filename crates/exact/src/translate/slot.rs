//! One thread's part of the shared memory: its fields, its log and its meters.

use super::books::{Event, Site};
use super::cache::Cache;
use super::layout::*;
use super::region::{Meter, Point};
use crate::tally::Tally;
use std::collections::BTreeMap;
use std::io;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::*};
use whycpu_linux::shared::{Shared, SharedFile};

const LOG_BYTES: usize = CHUNKS * CHUNK_BYTES;

pub struct Slot {
    memory: Shared,
    file_offset: usize,
    /// Where it starts in the target.
    start: u64,
    /// The thread that has it.
    pub tid: Option<u32>,
    /// Whether its meters have counted nothing while its thread was switched off.
    pub is_gated: bool,
    /// The next record to read, from the start of the log.
    cursor: usize,
    has_whole_ring: bool,
    /// The running total that has been charged.
    charged: u64,
    /// Entries into regions that whycpu made by hand, less such exits.
    visits: BTreeMap<(u32, Point), i64>,
}

impl Slot {
    pub fn new(file: &SharedFile, index: usize, control: u64) -> io::Result<Self> {
        let distance = CONTROL_BYTES + index * SLOT_BYTES;
        let file_offset = CODE_BYTES + distance;
        let slot = Self {
            memory: file.map(file_offset..file_offset + SLOT_BYTES)?,
            file_offset,
            start: control + distance as u64,
            tid: None,
            is_gated: false,
            cursor: RECORD_BYTES,
            has_whole_ring: false,
            charged: 0,
            visits: BTreeMap::new(),
        };
        slot.set(CONTROL, control);
        slot.set(BELL, control + (BELLS + index) as u64);
        slot.set(LOG, slot.first_record(0));
        Ok(slot)
    }

    /// What `r11` holds.
    pub fn anchor(&self) -> u64 {
        self.start + ANCHOR as u64
    }

    pub fn get(&self, field: i32) -> u64 {
        self.memory.word(ANCHOR.wrapping_add_signed(field as isize)).load(Acquire)
    }

    pub fn set(&self, field: i32, value: u64) {
        self.memory.word(ANCHOR.wrapping_add_signed(field as isize)).store(value, Release);
    }

    pub fn half(&self, field: i32) -> &AtomicU32 {
        self.memory.half_word(ANCHOR.wrapping_add_signed(field as isize))
    }

    /// Makes every return look for its gate, and not go on in a region that may be retired.
    pub fn forget_returns(&self) {
        let _ = self.memory.discard(RETURN_PAGES);
    }

    fn first_record(&self, chunk: usize) -> u64 {
        self.start + (LOG_START + chunk * CHUNK_BYTES + RECORD_BYTES) as u64
    }

    /// Tells the thread, at the end of the chunk before, that `chunk` is free.
    fn offer(&self, chunk: usize) {
        let boundary = LOG_START + if chunk == 0 { LOG_BYTES } else { chunk * CHUNK_BYTES };
        self.memory.word(boundary).store(self.first_record(chunk), Release);
    }

    /// Most threads never fill a chunk, so the others get their memory only now.
    pub fn open_ring(&mut self) {
        if !std::mem::replace(&mut self.has_whole_ring, true) {
            (1..CHUNKS).for_each(|chunk| self.offer(chunk));
        }
    }

    /// Where the thread will write next, from the start of the log.
    fn head(&self) -> usize {
        let head = self.get(LOG).wrapping_sub(self.start) as usize;
        head.wrapping_sub(LOG_START).clamp(RECORD_BYTES, LOG_BYTES) / RECORD_BYTES * RECORD_BYTES
    }

    /// Reads the chunks that the thread has left, up to `limit` bytes. Tells whether there is more.
    pub fn read_full_chunks(&mut self, sites: &mut [Site], tally: &mut Tally, mut limit: usize) -> bool {
        let chunk_of = |offset: usize| (offset - 1) / CHUNK_BYTES;
        let writing = chunk_of(self.head());
        while chunk_of(self.cursor) != writing {
            if limit == 0 {
                return true;
            }
            let chunk = chunk_of(self.cursor);
            let end = (chunk + 1) * CHUNK_BYTES;
            let bytes = limit.min(end - self.cursor);
            limit -= bytes;
            self.read(self.cursor + bytes, sites, tally);
            if self.cursor == end {
                self.offer(chunk);
                self.cursor = end % LOG_BYTES + RECORD_BYTES;
            }
        }
        false
    }

    /// Charges all that the thread has run. It stands still where the total is short by `potential`.
    pub fn catch_up(&mut self, sites: &mut [Site], tally: &mut Tally, potential: i32) {
        self.read_log(sites, tally);
        let total = self.get(TOTAL);
        tally.charge(total.wrapping_add_signed(potential.into()).wrapping_sub(self.charged));
        self.charged = total;
    }

    /// Reads what is left in the log of a thread that may have vanished without a last stop.
    pub fn catch_up_if_lost(&mut self, sites: &mut [Site], tally: &mut Tally) {
        self.read_log(sites, tally);
        // Where it was is not known, so the total may be short by more than has run since the last record.
        let total = self.get(TOTAL);
        tally.charge(total.wrapping_sub(self.charged).cast_signed().max(0).cast_unsigned());
        self.charged = total;
        self.half(HOLD).store(0, Release);
    }

    fn read_log(&mut self, sites: &mut [Site], tally: &mut Tally) {
        self.read_full_chunks(sites, tally, usize::MAX);
        self.read(self.head().max(self.cursor), sites, tally);
    }

    /// Takes the thread out of a region at `point`.
    pub fn leave(&mut self, cache: &mut Cache, tally: &mut Tally, region: u32, point: Point) {
        self.catch_up(&mut cache.books.sites, tally, cache.regions[region as usize].potential(point));
        self.visit(tally, region, point, -1);
    }

    /// Puts the thread, which has been caught up with, into a region at `point`.
    pub fn enter(&mut self, cache: &Cache, tally: &Tally, region: u32, point: Point) {
        self.charged =
            self.get(TOTAL).wrapping_add_signed(cache.regions[region as usize].potential(point).into());
        self.visit(tally, region, point, 1);
    }

    fn visit(&mut self, tally: &Tally, region: u32, point: Point, count: i64) {
        if tally.calls.counting().is_some() {
            *self.visits.entry((region, point)).or_default() += count;
        }
    }

    fn read(&mut self, end: usize, sites: &mut [Site], tally: &mut Tally) {
        let words = self.memory.words();
        let records = words[(LOG_START + self.cursor) / 8..(LOG_START + end) / 8].as_chunks().0;
        self.charged = read_records(records, sites, &words[HITS / 8..][..sites.len()], tally, self.charged);
        self.cursor = end;
    }

    /// Turns the meters into counts by address, unless they are not to be `kept`, and resets them. The thread
    /// must be outside every region, and caught up with.
    pub fn harvest(
        &mut self,
        file: &SharedFile,
        cache: &Cache,
        tally: &mut Tally,
        kept: bool,
    ) -> io::Result<()> {
        let take = |offset: usize, count: usize| {
            let mut bytes = vec![0; 8 * count];
            file.read(self.file_offset + offset, &mut bytes)?;
            self.memory.discard(offset..offset + bytes.len().next_multiple_of(4096).max(4096)).map(|()| bytes)
        };
        let (hits, counters) =
            (take(HITS, cache.books.sites.len())?, take(COUNTERS, cache.books.counters as usize)?);
        let read = |meter| match meter {
            Meter::Site(site) => u64::from_ne_bytes(hits.as_chunks().0[site as usize]),
            Meter::Counter(counter) => u64::from_ne_bytes(counters.as_chunks().0[counter as usize]),
        };
        let mut visits = std::mem::take(&mut self.visits).into_iter().peekable();
        let mut own = Vec::new();
        for (region, id) in cache.regions.iter().zip(0..).filter(|_| kept) {
            own.clear();
            while let Some(((_, point), count)) = visits.next_if(|((region, _), _)| *region == id) {
                own.push((point, count));
            }
            region.count(read, &own, |address, count| tally.count_site(region.routine, address, count));
        }
        Ok(())
    }
}

/// The inner loop of the service: it runs for every call and return of the target.
fn read_records(
    records: &[[AtomicU64; 2]],
    sites: &mut [Site],
    hits: &[AtomicU64],
    tally: &mut Tally,
    mut charged: u64,
) -> u64 {
    for [total, rest] in records {
        let (total, rest) = (total.load(Relaxed), rest.load(Relaxed));
        let (index, operand) = (rest as u32 as usize, (rest >> 32) as u32);
        let (Some(site), Some(hits)) = (sites.get_mut(index), hits.get(index)) else { continue };
        match site.event {
            Event::Arrival(arrival) => {
                tally.charge(total.wrapping_sub(charged));
                tally.calls.arrive(arrival, operand, &mut site.hint);
            }
            Event::Block => drop(tally.charge(total.wrapping_sub(charged))),
            Event::SystemCall => {
                tally.charge(total.wrapping_sub(charged));
                tally.count_system_call(operand.cast_signed().into());
            }
            Event::RepStart | Event::RepEnd => {
                tally.count_iterations(if matches!(site.event, Event::RepStart) {
                    total
                } else {
                    total.wrapping_neg()
                });
                continue;
            }
            Event::Stamp => continue,
        }
        charged = total.wrapping_add_signed(site.potential.into());
        hits.store(hits.load(Relaxed).wrapping_add(tally.calls.counting().is_some().into()), Relaxed);
    }
    charged
}
