//! Reads a thread's log: its system calls and `rep` instructions, and where order matters, its calls too.

use super::books::Event;
use super::fields::Fields;
use super::fragments::Cache;
use super::layout::*;
use super::region::Region;
use crate::accounting::Tally;
use crate::api::{Stretch, Transfer};
use crate::instruction::SYSTEM_CALL_BYTES;
use std::sync::atomic::Ordering::{Relaxed, Release};

const LOG_BYTES: usize = CHUNKS * CHUNK_BYTES;

pub struct Log {
    /// The next record to read, from the start of the log.
    cursor: usize,
    has_whole_ring: bool,
    copy: Vec<u64>,
    /// The running total that has been charged.
    pub charged: u64,
    /// The region and number of the last block that began, while a path waits to hear of it.
    running: Option<(u32, u16)>,
}

fn first_record(fields: &Fields, chunk: usize) -> u64 {
    fields.start + (LOG_START + chunk * CHUNK_BYTES + RECORD_BYTES) as u64
}

/// Tells the thread, at the end of the chunk before, that `chunk` is free.
fn offer(fields: &Fields, chunk: usize) {
    let boundary = LOG_START + if chunk == 0 { LOG_BYTES } else { chunk * CHUNK_BYTES };
    fields.memory.word(boundary).store(first_record(fields, chunk), Release);
}

/// Where the thread will write next, from the start of the log.
fn head(fields: &Fields) -> usize {
    let head = fields.get(LOG).wrapping_sub(fields.start) as usize;
    head.wrapping_sub(LOG_START).clamp(RECORD_BYTES, LOG_BYTES) / RECORD_BYTES * RECORD_BYTES
}

impl Log {
    pub fn new(fields: &Fields) -> Self {
        fields.set(LOG, first_record(fields, 0));
        Self { cursor: RECORD_BYTES, has_whole_ring: false, copy: Vec::new(), charged: 0, running: None }
    }

    /// Most threads never fill a chunk, so the others get their memory only now.
    pub fn open_ring(&mut self, fields: &Fields) {
        if !std::mem::replace(&mut self.has_whole_ring, true) {
            (1..CHUNKS).for_each(|chunk| offer(fields, chunk));
        }
    }

    /// Reads the chunks that the thread has left, up to `limit` bytes. Tells whether there is more.
    pub fn read_full_chunks(
        &mut self,
        fields: &Fields,
        cache: &mut Cache,
        tally: &mut Tally,
        mut limit: usize,
    ) -> bool {
        let chunk_of = |offset: usize| (offset - 1) / CHUNK_BYTES;
        let writing = chunk_of(head(fields));
        while chunk_of(self.cursor) != writing {
            if limit == 0 {
                return true;
            }
            let chunk = chunk_of(self.cursor);
            let end = (chunk + 1) * CHUNK_BYTES;
            let bytes = limit.min(end - self.cursor);
            limit -= bytes;
            self.read(fields, self.cursor + bytes, cache, tally);
            if self.cursor == end {
                offer(fields, chunk);
                self.cursor = end % LOG_BYTES + RECORD_BYTES;
            }
        }
        false
    }

    /// Reads all of the log of a thread that stands still.
    pub fn read_all(&mut self, fields: &Fields, cache: &mut Cache, tally: &mut Tally) {
        self.read_full_chunks(fields, cache, tally, usize::MAX);
        self.read(fields, head(fields).max(self.cursor), cache, tally);
    }

    /// Reads all but the last record, which a running thread may be yet to sign.
    pub fn read_ahead(&mut self, fields: &Fields, cache: &mut Cache, tally: &mut Tally) {
        self.read_full_chunks(fields, cache, tally, usize::MAX);
        let end = head(fields) - RECORD_BYTES;
        if end > self.cursor && (end - 1) / CHUNK_BYTES == (self.cursor - 1) / CHUNK_BYTES {
            self.read(fields, end, cache, tally);
        }
    }

    /// Tells the thread's path of the block that began last: of all of it, or of as much as is `done`.
    #[inline]
    pub fn finish_block(&mut self, regions: &[Region], tally: &mut Tally, done: Option<u16>) {
        if let (Some((region, block)), Some(path)) = (self.running.take(), &mut tally.path) {
            path.run(regions[region as usize].stretch(block, done));
        }
    }

    fn read(&mut self, fields: &Fields, end: usize, cache: &mut Cache, tally: &mut Tally) {
        let (words, sites, regions) = (fields.memory.words(), &mut cache.books.sites, &cache.regions);
        let hits = &words[HITS / 8..][..sites.len()];
        // A plain copy has many lines on their way from the other core at once, which the loop below cannot.
        let mut copy = std::mem::take(&mut self.copy);
        copy.clear();
        copy.extend(
            words[(LOG_START + self.cursor) / 8..(LOG_START + end) / 8].iter().map(|word| word.load(Relaxed)),
        );
        for &[value, rest] in copy.as_chunks().0 {
            let (index, operand) = (rest as u32 as usize, (rest >> 32) as u32);
            let (Some(site), Some(hits)) = (sites.get_mut(index), hits.get(index)) else { continue };
            let mut charge = || {
                tally.charge(value.wrapping_sub(self.charged));
                self.charged = value.wrapping_add_signed(site.potential.into());
            };
            match site.event {
                Event::Arrival(arrival) => {
                    charge();
                    tally.calls.arrive(arrival, operand, &mut site.hint);
                    // Where calls are logged, a count by address comes only from a block's own record.
                    continue;
                }
                Event::Block { region, block } => {
                    charge();
                    if tally.path.is_some() {
                        self.finish_block(regions, tally, None);
                        self.running = tally.calls.is_counting().then_some((region, block));
                    }
                }
                Event::SystemCall { region, block } => {
                    if cache.runtime.logs_calls {
                        charge();
                    }
                    self.finish_block(regions, tally, None);
                    system_call(&regions[region as usize], block, operand, tally);
                }
                Event::RepStart(routine) => tally.count_iterations(routine, value),
                Event::RepEnd(routine) => tally.count_iterations(routine, value.wrapping_neg()),
                Event::Stamp => {
                    if let Some(recorder) = &mut tally.calls.recorder {
                        recorder.stamp(value, operand, || fields.get(RESUMED));
                        tally.path.iter_mut().for_each(|path| path.time(recorder.now.time));
                    }
                    continue;
                }
            }
            hits.store(hits.load(Relaxed).wrapping_add(tally.calls.is_counting().into()), Relaxed);
        }
        (self.cursor, self.copy) = (end, copy);
        if cache.runtime.logs_calls {
            tally.calls.bound_tree();
        }
    }
}

/// Counts the system call that follows `block`.
fn system_call(region: &Region, block: u16, number: u32, tally: &mut Tally) {
    if region.counted && tally.calls.is_counting() {
        tally.count_system_call(number.cast_signed().into());
        let before = region.stretch(block, None);
        let address = before.address + before.lengths.iter().map(|&length| u64::from(length)).sum::<u64>();
        let call =
            Stretch { address, lengths: &[SYSTEM_CALL_BYTES as u8], transfer: Transfer::Kernel, ..before };
        tally.path.iter_mut().for_each(|path| path.run(call));
    }
}
