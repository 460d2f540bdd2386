//! Reads a thread's log: its system calls and `rep` instructions, and where order matters, its calls too.

use super::area::ThreadArea;
use crate::accounting::Tally;
use crate::accounting::calls::Hint;
use crate::api::{Stretch, Transfer};
use crate::cache::fragments::{FragmentCache, routine_of};
use crate::code::Arrival;
use crate::instruction::{SYSTEM_CALL_BYTES, transfer_of};
use std::sync::atomic::Ordering::{Relaxed, Release};
use whycpu_address::CacheAddress;
use whycpu_translator::layout::{
    CHUNK_BYTES, CHUNKS, LOG, LOG_START, RECORD_BYTES, RESUME_TIME, SITE_COUNTS,
};
use whycpu_translator::{CodeTables, Fragment, FragmentId, SiteEvent};

const LOG_BYTES: usize = CHUNKS * CHUNK_BYTES;

pub struct LogReader {
    /// The next record to read, from the start of the log.
    cursor: usize,
    has_whole_ring: bool,
    /// A buffer for the records that are being read.
    copy: Vec<u64>,
    /// The running total up to which the thread has been charged.
    pub charged: u64,
    /// The last block that began, while the thread's observer waits to hear how much of it ran.
    running: Option<(FragmentId, u16)>,
}

fn first_record(area: &ThreadArea, chunk: usize) -> CacheAddress {
    area.start + (LOG_START + chunk * CHUNK_BYTES + RECORD_BYTES) as u64
}

/// Tells the thread, at the end of the chunk before, that `chunk` is free.
fn offer(area: &ThreadArea, chunk: usize) {
    let boundary = LOG_START + if chunk == 0 { LOG_BYTES } else { chunk * CHUNK_BYTES };
    area.memory.word(boundary).store(first_record(area, chunk).0, Release);
}

/// Where the thread will write next, from the start of the log.
fn head(area: &ThreadArea) -> usize {
    let head = (CacheAddress(area.get(LOG)) - area.start) as usize;
    head.wrapping_sub(LOG_START).clamp(RECORD_BYTES, LOG_BYTES) / RECORD_BYTES * RECORD_BYTES
}

/// The chunk that a cursor is in. One at the very end of a chunk has not left it yet.
fn chunk_of(cursor: usize) -> usize {
    (cursor - 1) / CHUNK_BYTES
}

impl LogReader {
    pub fn new(area: &ThreadArea) -> Self {
        area.set(LOG, first_record(area, 0).0);
        Self { cursor: RECORD_BYTES, has_whole_ring: false, copy: Vec::new(), charged: 0, running: None }
    }

    /// Offers the thread the other chunks. Most threads never fill the first, so the rest get their memory only now.
    pub fn use_whole_ring(&mut self, area: &ThreadArea) {
        if !std::mem::replace(&mut self.has_whole_ring, true) {
            (1..CHUNKS).for_each(|chunk| offer(area, chunk));
        }
    }

    /// Reads the chunks that the thread has left, up to `limit` bytes. Tells whether there is more.
    pub fn read_full_chunks(
        &mut self,
        area: &ThreadArea,
        cache: &mut FragmentCache,
        tally: &mut Tally,
        mut limit: usize,
    ) -> bool {
        let writing = chunk_of(head(area));
        while chunk_of(self.cursor) != writing {
            if limit == 0 {
                return true;
            }
            let chunk = chunk_of(self.cursor);
            let end = (chunk + 1) * CHUNK_BYTES;
            let bytes = limit.min(end - self.cursor);
            limit -= bytes;
            self.read(area, self.cursor + bytes, cache, tally);
            if self.cursor == end {
                offer(area, chunk);
                self.cursor = end % LOG_BYTES + RECORD_BYTES;
            }
        }
        false
    }

    /// Reads all of the log of a thread that stands still.
    pub fn read_all(&mut self, area: &ThreadArea, cache: &mut FragmentCache, tally: &mut Tally) {
        self.read_full_chunks(area, cache, tally, usize::MAX);
        self.read(area, head(area).max(self.cursor), cache, tally);
    }

    /// Reads all but the last record, whose site a running thread may be yet to fill in.
    pub fn read_ahead(&mut self, area: &ThreadArea, cache: &mut FragmentCache, tally: &mut Tally) {
        self.read_full_chunks(area, cache, tally, usize::MAX);
        let end = head(area) - RECORD_BYTES;
        if end > self.cursor && chunk_of(end) == chunk_of(self.cursor) {
            self.read(area, end, cache, tally);
        }
    }

    /// Tells the thread's observer of the block that began last: of its first `done` instructions, or else of all.
    #[inline]
    pub fn finish_block(&mut self, tables: &CodeTables<Arrival>, tally: &mut Tally, done: Option<u16>) {
        if let (Some((fragment, block)), Some(path)) = (self.running.take(), &mut tally.path) {
            let fragment = tables.fragment(fragment);
            let block = fragment.blocks[usize::from(block)];
            let (lengths, transfer) = match done {
                Some(done) => (&fragment.lengths_of(block)[..done.into()], Transfer::Fixed),
                None => (fragment.lengths_of(block), transfer_of(block.last_opcode)),
            };
            path.run(Stretch { address: block.address.0, bias: fragment.bias.0, lengths, transfer });
        }
    }

    /// Reads the records from the cursor to `end`.
    fn read(&mut self, area: &ThreadArea, end: usize, cache: &mut FragmentCache, tally: &mut Tally) {
        let (words, logs_calls) = (area.memory.words(), cache.instrumentation().logs_calls());
        let (tables, hints) = (&cache.translator.tables, &mut cache.hints);
        if logs_calls {
            hints.resize(tables.sites.len(), Hint::default());
        }
        let site_counts = &words[SITE_COUNTS / 8..][..tables.sites.len()];
        // A plain copy has many cache lines on their way from the other core at once, which the loop below cannot.
        let mut copy = std::mem::take(&mut self.copy);
        copy.clear();
        copy.extend(
            words[(LOG_START + self.cursor) / 8..(LOG_START + end) / 8].iter().map(|word| word.load(Relaxed)),
        );
        for &[value, rest] in copy.as_chunks().0 {
            let (index, operand) = (rest as u32 as usize, (rest >> 32) as u32);
            let (Some(site), Some(count)) = (tables.sites.get(index), site_counts.get(index)) else {
                continue;
            };
            let mut charge = || {
                tally.charge(value.wrapping_sub(self.charged));
                self.charged = value.wrapping_add_signed(site.potential.into());
            };
            match site.event {
                SiteEvent::Arrival(arrival) => {
                    let Some(hint) = hints.get_mut(index) else { continue };
                    charge();
                    tally.calls.arrive(arrival, operand, hint);
                    // Where calls are logged, a count by address comes only from a block's own record.
                    continue;
                }
                SiteEvent::Block { fragment, block } => {
                    charge();
                    if tally.path.is_some() {
                        self.finish_block(tables, tally, None);
                        self.running = tally.calls.is_counting().then_some((fragment, block));
                    }
                }
                SiteEvent::SystemCall { fragment, block } => {
                    // Otherwise the thread charges its own running total.
                    if logs_calls {
                        charge();
                    }
                    self.finish_block(tables, tally, None);
                    count_system_call(tables.fragment(fragment), block, operand, tally);
                }
                SiteEvent::RepStart(function) => tally.count_iterations(routine_of(function), value),
                SiteEvent::RepEnd(function) => {
                    tally.count_iterations(routine_of(function), value.wrapping_neg())
                }
                SiteEvent::Timestamp => {
                    if let Some(recorder) = &mut tally.calls.recorder {
                        recorder.stamp(value, operand, || area.get(RESUME_TIME));
                        tally.path.iter_mut().for_each(|path| path.time(recorder.now.time));
                    }
                    continue;
                }
                SiteEvent::Nothing => continue,
            }
            count.store(count.load(Relaxed).wrapping_add(tally.calls.is_counting().into()), Relaxed);
        }
        (self.cursor, self.copy) = (end, copy);
        if logs_calls {
            tally.calls.bound_tree();
        }
    }
}

/// Counts the system call that follows `block`.
fn count_system_call(fragment: &Fragment, block: u16, number: u32, tally: &mut Tally) {
    if fragment.is_counted && tally.calls.is_counting() {
        tally.count_system_call(number.cast_signed().into());
        if let Some(path) = &mut tally.path {
            let block = fragment.blocks[usize::from(block)];
            let address = fragment.address_after(block, fragment.lengths_of(block).len()).0;
            let lengths = &[SYSTEM_CALL_BYTES as u8];
            path.run(Stretch { address, bias: fragment.bias.0, lengths, transfer: Transfer::Kernel });
        }
    }
}
