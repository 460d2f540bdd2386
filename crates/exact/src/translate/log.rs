//! Reads a thread's log: its system calls and `rep` instructions, and where order matters, its calls too.

use super::books::{Event, Site};
use super::fields::Fields;
use super::layout::*;
use crate::tally::Tally;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, Release};

const LOG_BYTES: usize = CHUNKS * CHUNK_BYTES;

pub struct Log {
    /// The next record to read, from the start of the log.
    cursor: usize,
    has_whole_ring: bool,
    /// The running total that has been charged.
    pub charged: u64,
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
        Self { cursor: RECORD_BYTES, has_whole_ring: false, charged: 0 }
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
        sites: &mut [Site],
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
            self.read(fields, self.cursor + bytes, sites, tally);
            if self.cursor == end {
                offer(fields, chunk);
                self.cursor = end % LOG_BYTES + RECORD_BYTES;
            }
        }
        false
    }

    /// Reads all of the log of a thread that stands still.
    pub fn read_all(&mut self, fields: &Fields, sites: &mut [Site], tally: &mut Tally) {
        self.read_full_chunks(fields, sites, tally, usize::MAX);
        self.read(fields, head(fields).max(self.cursor), sites, tally);
    }

    fn read(&mut self, fields: &Fields, end: usize, sites: &mut [Site], tally: &mut Tally) {
        let words = fields.memory.words();
        let records = words[(LOG_START + self.cursor) / 8..(LOG_START + end) / 8].as_chunks().0;
        self.charged = read_records(records, sites, &words[HITS / 8..][..sites.len()], tally, self.charged);
        self.cursor = end;
    }
}

fn read_records(
    records: &[[AtomicU64; 2]],
    sites: &mut [Site],
    hits: &[AtomicU64],
    tally: &mut Tally,
    mut charged: u64,
) -> u64 {
    for [value, rest] in records {
        let (value, rest) = (value.load(Relaxed), rest.load(Relaxed));
        let (index, operand) = (rest as u32 as usize, (rest >> 32) as u32);
        let (Some(site), Some(hits)) = (sites.get_mut(index), hits.get(index)) else { continue };
        match site.event {
            Event::Arrival(_) | Event::Block | Event::SystemCall { charges: true } => {
                tally.charge(value.wrapping_sub(charged));
                charged = value.wrapping_add_signed(site.potential.into());
            }
            _ => {}
        }
        match site.event {
            Event::Arrival(arrival) => tally.calls.arrive(arrival, operand, &mut site.hint),
            Event::SystemCall { .. } => tally.count_system_call(operand.cast_signed().into()),
            Event::RepStart(routine) => tally.count_iterations(routine, value),
            Event::RepEnd(routine) => tally.count_iterations(routine, value.wrapping_neg()),
            Event::Block | Event::Stamp => {}
        }
        hits.store(hits.load(Relaxed).wrapping_add(tally.calls.counting().is_some().into()), Relaxed);
    }
    charged
}
