//! The bytes of one processor's or thread's trace, and their division into chunks that decode apart.

use crate::packet::{PSB, Packet, Packets, find_sync, find_sync_before};
use crate::{Config, THREAD_MARK};
use memchr::memmem;
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;

/// A chunk ends at the first suitable PSB packet after this many bytes.
const CHUNK_BYTES: usize = 15 << 10;
/// A PSB header is far shorter than this, padding included.
const MAX_HEADER_BYTES: usize = 1 << 10;

/// A trace is split into at most this many threads, because each holds a chunk's events in memory.
const MAX_THREADS_APART: usize = 1000;

/// One stream of packets, which may lie in pieces in a file.
#[derive(Clone, Debug, Default)]
pub struct Trace<'a> {
    /// The settings of the recording.
    pub config: Config,
    /// From which time-stamp tick each task ran, in order. The first also covers earlier times.
    pub schedule: Vec<(u64, Task)>,
    /// Each piece, with its offset in the stream.
    pieces: Vec<(usize, &'a [u8])>,
    /// The offsets before which data is missing.
    gaps: Vec<usize>,
}

/// A thread, with the address space that it runs in. An id of 0 is the idle task, or unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Task {
    /// The process.
    pub pid: u32,
    /// The thread.
    pub tid: u32,
    /// The address space to ask [`crate::flow::Code`] about.
    pub space: u32,
}

/// A stretch of a trace that starts with a PSB packet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Chunk {
    /// Its offsets.
    pub bytes: Range<usize>,
    /// Where decoding stops: after the next chunk's PSB header, or at `bytes.end` if a gap follows.
    pub(crate) reach: usize,
    /// Whether it follows a chunk without a gap.
    pub(crate) continues: bool,
    /// The time in its header, or that of the chunk before.
    pub(crate) ticks: u64,
}

/// What the packets from a PSB to its PSBEND say.
#[derive(Default)]
struct PsbHeader {
    length: usize,
    ticks: u64,
    has_mode: bool,
    has_paging: bool,
    thread: Option<u32>,
}

impl<'a> Trace<'a> {
    /// A trace that lies in one piece.
    pub fn new(bytes: &'a [u8], config: Config) -> Self {
        let mut trace = Self { config, ..Self::default() };
        trace.append(bytes);
        trace
    }

    /// Adds the bytes that follow.
    pub fn append(&mut self, bytes: &'a [u8]) {
        if !bytes.is_empty() {
            self.pieces.push((self.len(), bytes));
        }
    }

    /// Adds bytes that follow after missing ones.
    pub fn append_after_gap(&mut self, bytes: &'a [u8]) {
        if !self.is_empty() {
            self.gaps.push(self.len());
        }
        self.append(bytes);
    }

    /// Adds a snapshot of the ring buffer, without the part that it shares with the previous snapshot.
    pub fn append_snapshot(&mut self, bytes: &'a [u8]) {
        let repeated = self.pieces.last_mut().and_then(|(_, previous)| {
            let unpadded = previous.iter().rposition(|&byte| byte != 0)? + 1;
            let tail = previous.get(find_sync_before(previous, previous.len())?..unpadded)?;
            let end = memmem::find(bytes, tail)? + tail.len();
            *previous = &previous[..unpadded];
            Some(end)
        });
        match repeated {
            Some(end) => self.append(&bytes[end..]),
            None => self.append_after_gap(bytes),
        }
    }

    /// Its length in bytes.
    pub fn len(&self) -> usize {
        self.pieces.last().map_or(0, |(start, piece)| start + piece.len())
    }

    /// Whether it has no bytes.
    pub fn is_empty(&self) -> bool {
        self.pieces.is_empty()
    }

    /// The bytes at `range`, copied only if they lie in several pieces.
    pub fn bytes(&self, range: Range<usize>) -> Cow<'a, [u8]> {
        let pieces = self.pieces_from(range.start).take_while(|(start, _)| *start < range.end);
        let mut parts = pieces.map(|(start, piece)| &piece[..piece.len().min(range.end - start)]);
        let mut bytes = Cow::Borrowed(parts.next().unwrap_or_default());
        parts.for_each(|part| bytes.to_mut().extend_from_slice(part));
        bytes
    }

    /// Whether it has a PSB packet to start from.
    pub fn has_sync(&self) -> bool {
        self.next_sync(0..self.len()).is_some()
    }

    /// The first time that it states, if it does so near its start.
    pub fn first_ticks(&self) -> Option<u64> {
        self.first_ticks_from(0)
    }

    fn first_ticks_from(&self, earliest: u64) -> Option<u64> {
        let start = self.next_sync(0..self.len())?;
        let bytes = self.bytes(start..start + 4 * CHUNK_BYTES);
        Packets::at(&bytes, 0, self.config.errata()).find_map(|(_, packet)| match packet {
            Ok(Packet::Tsc(ticks)) if ticks >= earliest => Some(ticks),
            _ => None,
        })
    }

    /// A trace for each thread, by its id, if [`crate::Encoder`] wrote several into this one. Their stretches
    /// overlap in time, so one clock cannot serve them all.
    pub fn split_by_thread(&self) -> Option<BTreeMap<u32, Self>> {
        let [(_, bytes)] = self.pieces[..] else { return None };
        let thread_at = |offset| self.header(offset..bytes.len())?.thread;
        let mut threads = BTreeMap::new();
        let mut stretch = (thread_at(0)?, 0);
        let syncs = std::iter::successors(Some(0), |at| self.next_sync(at + PSB.len()..bytes.len()));
        let marks = syncs.filter_map(|offset| Some((Some(thread_at(offset)?), offset)));
        for (next, end) in marks.chain([(None, bytes.len())]) {
            let (thread, start) = stretch;
            if threads.len() > MAX_THREADS_APART {
                return None;
            } else if next != Some(thread) {
                let empty = || Self { pieces: Vec::new(), ..self.clone() };
                threads.entry(thread).or_insert_with(empty).append(&bytes[start..end]);
                stretch = (next.unwrap_or(thread), end);
            }
        }
        (2..=MAX_THREADS_APART).contains(&threads.len()).then_some(threads)
    }

    /// Divides the trace, from the first PSB packet after its start or a gap.
    pub fn chunks(&self) -> Vec<Chunk> {
        self.divide(|_| true)
    }

    /// Divides the trace where a header says all that the flow decoder needs to go on.
    pub(crate) fn flow_chunks(&self, needs_paging: bool) -> Vec<Chunk> {
        self.divide(|header| header.has_mode && (header.has_paging || !needs_paging))
    }

    fn divide(&self, suits: impl Fn(&PsbHeader) -> bool) -> Vec<Chunk> {
        let mut chunks = Vec::new();
        let (mut from, mut ticks) = (0, self.first_ticks_from(1).unwrap_or(0));
        for end in self.gaps.iter().copied().chain([self.len()]) {
            let Some(mut start) = self.next_sync(std::mem::replace(&mut from, end)..end) else { continue };
            let mut continues = false;
            ticks = ticks.max(self.header(start..end).map_or(0, |header| header.ticks));
            loop {
                let first = self.next_sync(start + CHUNK_BYTES..end);
                let seam = std::iter::successors(first, |at| self.next_sync(at + PSB.len()..end))
                    .find_map(|at| Some((at, self.header(at..end).filter(&suits)?)));
                let (next, header) = seam.unwrap_or((end, PsbHeader::default()));
                chunks.push(Chunk { bytes: start..next, reach: next + header.length, continues, ticks });
                if next == end {
                    break;
                }
                (start, continues, ticks) = (next, true, ticks.max(header.ticks));
            }
        }
        chunks
    }

    fn pieces_from(&self, offset: usize) -> impl Iterator<Item = (usize, &'a [u8])> {
        let first = self.pieces.partition_point(|(start, piece)| start + piece.len() <= offset);
        let pieces = self.pieces[first..].iter();
        pieces.map(move |&(start, piece)| (start.max(offset), &piece[offset.saturating_sub(start)..]))
    }

    /// The first PSB packet in `range` that lies in one piece.
    fn next_sync(&self, range: Range<usize>) -> Option<usize> {
        let mut pieces = self.pieces_from(range.start).take_while(|(start, _)| *start < range.end);
        pieces.find_map(|(start, piece)| Some(start + find_sync(piece, 0)?))
    }

    fn header(&self, range: Range<usize>) -> Option<PsbHeader> {
        let bytes = self.bytes(range.start..range.end.min(range.start + MAX_HEADER_BYTES));
        let mut header = PsbHeader::default();
        for (offset, packet) in Packets::at(&bytes, PSB.len(), self.config.errata()) {
            match packet.ok()? {
                Packet::PsbEnd => return Some(PsbHeader { length: offset + 2, ..header }),
                Packet::Tsc(ticks) => header.ticks = ticks,
                Packet::ModeExec { .. } => header.has_mode = true,
                Packet::Pip { .. } => header.has_paging = true,
                Packet::Mnt(payload) if payload >> 32 == THREAD_MARK.into() => {
                    header.thread = Some(payload as u32)
                }
                Packet::Psb | Packet::Ovf => return None,
                _ => {}
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn snapshots_are_joined_where_they_overlap() {
        let ring = [&PSB[..], &[2, 0x23, 4, 6], &PSB, &[2, 0x23, 8, 10, 12, 14]].concat();
        let (first, unrelated) = ([&ring[..40], &[0; 3]].concat(), [&PSB[..], &[2, 0x23, 16]].concat());
        let mut trace = Trace::default();
        [&first[..], &ring[18..], &unrelated].into_iter().for_each(|bytes| trace.append_snapshot(bytes));
        assert_eq!(trace.bytes(0..ring.len()), ring);
        let chunks: Vec<_> = trace.chunks().into_iter().map(|chunk| (chunk.bytes, chunk.continues)).collect();
        assert_eq!(chunks, [(0..42, false), (42..61, false)]);
    }
}
