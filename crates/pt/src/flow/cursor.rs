//! The decoder's place in one chunk, and its loop over the packets.

use super::graph::{BlockGraph, Mode};
use super::returns::ReturnStack;
use super::{Cause, Event, Note, Point, Task};
use crate::packet::{Outcomes, Packets};
use crate::{Chunk, Clock, Errata, Trace};

/// Decoding pauses once this many events wait, so that memory stays bounded whatever the trace holds.
pub(super) const MAX_EVENTS: usize = 1 << 17;

/// Whether the decoder knows which instruction runs next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum FlowState {
    /// Tracing is off.
    Off,
    /// Tracing is on, and the next instruction is known.
    On,
    /// A FUP packet named the next instruction, but no branch has confirmed that tracing is on. By the
    /// errata BDM70 and APL12 it may be off.
    Announced,
    /// The next instruction did not run, and a packet will say what did.
    Interrupted,
    /// After an error, until a packet gives an address.
    Lost,
    /// After an overflow. A FUP packet says where tracing goes on; by SKD010 and APL11 others may.
    Overflowed,
}

/// The state of decoding one chunk. It holds no block ids, so another thread can resume it with its own graph.
#[derive(Clone, Debug)]
pub(super) struct ChunkCursor {
    offset: usize,
    address: u64,
    is_done: bool,
    pub flow: FlowState,
    pub last_ip: u64,
    pub mode: Mode,
    pub returns: ReturnStack,
    /// Branch outcomes that cannot be followed yet, because a compressed return's call lies in an earlier chunk.
    pub pending: Outcomes,
    pub speculative: bool,
    /// Where the last interrupt or system call will come back to.
    pub left_at: Option<u64>,
    /// A mode or address space that holds from the next far branch on.
    pub next_bitness: Option<u8>,
    pub next_cr3: Option<u64>,
    pub cr3: Option<u64>,
    pub task: Task,
    /// The index of the next entry in the trace's schedule.
    pub scheduled: usize,
    pub clock: Clock,
    /// Whether the clock has moved since the last [`Event::Time`].
    pub has_new_time: bool,
    /// `Some` between PSB and PSBEND, with the address of the FUP packet there once it has been read.
    pub header: Option<Option<u64>>,
    /// Whether this is the chunk's first PSB header, and the chunk before has already reported what it says.
    pub is_repeating: bool,
    /// `Some` if the next FUP packet is no interrupt, but only locates an earlier packet. Holds the note to report.
    pub located: Option<Option<Note>>,
}

impl ChunkCursor {
    pub fn new(trace: &Trace, chunk: &Chunk) -> Self {
        let scheduled = trace.schedule.partition_point(|&(from, _)| from <= chunk.ticks).max(1);
        let task = trace.schedule.get(scheduled - 1).map_or_else(Task::default, |&(_, task)| task);
        Self {
            offset: 0,
            address: 0,
            is_done: false,
            flow: FlowState::Off,
            last_ip: 0,
            mode: Mode { space: task.space, bitness: 64 },
            returns: ReturnStack::new(chunk.continues),
            pending: Outcomes::default(),
            speculative: false,
            left_at: None,
            next_bitness: None,
            next_cr3: None,
            cr3: None,
            task,
            scheduled,
            clock: Clock::new(&trace.config),
            has_new_time: false,
            header: None,
            is_repeating: chunk.continues,
            located: None,
        }
    }

    pub fn is_done(&self) -> bool {
        self.is_done
    }
}

/// Moves a cursor through the packets of its chunk and the blocks of one graph, and collects the events.
pub(super) struct Walker<'a, 'code> {
    pub cursor: ChunkCursor,
    pub graph: &'a mut BlockGraph<'code>,
    pub trace: &'a Trace<'a>,
    pub errata: Errata,
    pub packets: Packets<'a>,
    pub events: Vec<Event>,
    pub wants_runs: bool,
    /// The block that runs next.
    pub at: u32,
    /// Instructions that no event has counted yet.
    pub unreported: u64,
    pub packet_offset: usize,
    chunk_start: usize,
}

/// One chunk to decode, with the options for it.
#[derive(Clone, Copy)]
pub(super) struct ChunkJob<'a> {
    pub trace: &'a Trace<'a>,
    pub chunk: &'a Chunk,
    pub wants_runs: bool,
    pub max_blocks: usize,
}

impl ChunkJob<'_> {
    /// Decodes `bytes`, the chunk's, to their end or to a pause. `events` is replaced by what was found.
    pub fn decode(
        self,
        bytes: &[u8],
        cursor: &mut ChunkCursor,
        graph: &mut BlockGraph,
        events: &mut Vec<Event>,
    ) {
        if graph.blocks.len() > self.max_blocks {
            graph.clear();
        }
        events.clear();
        if cursor.offset == 0 && !self.chunk.continues {
            events.push(Event::Task(cursor.task));
        }
        cursor.returns.forget_blocks();
        let errata = self.trace.config.errata();
        let mut walker = Walker {
            at: graph.find(cursor.address, cursor.mode),
            packets: Packets::at(bytes, cursor.offset, errata),
            packet_offset: cursor.offset.saturating_sub(1),
            cursor: cursor.clone(),
            graph,
            trace: self.trace,
            errata,
            events: std::mem::take(events),
            wants_runs: self.wants_runs,
            unreported: 0,
            chunk_start: self.chunk.bytes.start,
        };
        let is_done = walker.run(self.max_blocks);
        walker.report_time();
        walker.report_instructions();
        *cursor = ChunkCursor {
            offset: walker.packets.offset(),
            address: walker.here().address,
            is_done,
            ..walker.cursor
        };
        *events = walker.events;
    }
}

impl Walker<'_, '_> {
    /// Decodes until the chunk ends or decoding must pause. Returns whether the chunk has ended.
    fn run(&mut self, max_blocks: usize) -> bool {
        let pending = std::mem::take(&mut self.cursor.pending);
        if pending.count > 0 {
            self.take_outcomes(pending);
        }
        while self.cursor.pending.count == 0 {
            let Some((offset, packet)) = self.packets.next() else { return true };
            self.packet_offset = offset;
            match packet {
                Ok(packet) => self.take(packet),
                Err(fault) => self.fail(Cause::Malformed(fault)),
            }
            let is_full = self.events.len() >= MAX_EVENTS || self.graph.blocks.len() > max_blocks;
            if is_full && self.cursor.header.is_none() && !self.packets.is_in_block() {
                break;
            }
        }
        false
    }

    #[inline]
    pub fn here(&self) -> Point {
        self.graph.block(self.at).start()
    }

    /// Reports an error, and gives up the flow.
    #[cold]
    pub fn fail(&mut self, cause: Cause) {
        let offset = (self.chunk_start + self.packet_offset) as u64;
        let mut at = self.here();
        if matches!(cause, Cause::Mismatch | Cause::BadReturn) {
            let block = self.graph.block(self.at);
            at.address = block.end().wrapping_sub(block.last_length.into());
        }
        self.emit(Event::Error { offset, at, cause });
        // Code that is only missing returns to its callers all the same.
        if cause != Cause::NoCode {
            self.cursor.returns.clear();
        }
        (self.cursor.flow, self.cursor.located) = (FlowState::Lost, None);
    }

    pub fn emit(&mut self, event: Event) {
        self.report_time();
        self.report_instructions();
        self.events.push(event);
    }

    pub fn report_instructions(&mut self) {
        if self.unreported > 0 {
            self.events.push(Event::Ran(std::mem::take(&mut self.unreported)));
        }
    }

    #[inline]
    pub fn report_time(&mut self) {
        if self.cursor.has_new_time {
            self.push_time(false);
        }
    }

    pub fn push_time(&mut self, is_exact: bool) {
        let clock = &self.cursor.clock;
        self.events.push(Event::Time { ticks: clock.now(), is_exact, lost: clock.lost() });
        self.cursor.has_new_time = false;
    }
}
