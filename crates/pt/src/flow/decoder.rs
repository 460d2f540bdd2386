//! Decodes chunks in parallel, and merges their events in order of time.

use super::cursor::{Cursor, Work};
use super::graph::Graph;
use super::returns::Returns;
use super::{Code, Event, Note, Point, parallel};
use crate::Trace;
use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Mutex;

/// The threads' graphs together hold about this many blocks. A full one starts afresh.
const MAX_BLOCKS: usize = 2 << 20;

/// What all the traces ran.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    /// Near call instructions.
    pub calls: u64,
    /// Near return instructions.
    pub returns: u64,
    /// How often each instruction ran, by routine and then address.
    pub executions: Vec<(Point, u64)>,
}

impl Totals {
    pub(super) fn merge_executions(&mut self) {
        self.executions.sort_by_key(|(at, _)| (at.routine, at.address));
        self.executions.dedup_by(|(at, count), (kept_at, kept)| {
            *kept += if at == kept_at { *count } else { 0 };
            at == kept_at
        });
    }
}

/// What costs time, and so is given only on request.
#[derive(Clone, Copy, Debug, Default)]
pub struct Wants {
    /// An [`Event::Run`] for every block.
    pub runs: bool,
    /// [`Totals::executions`].
    pub executions: bool,
}

/// Follows traces through one body of code. The events do not depend on the number of threads.
pub struct Decoder<'code> {
    graphs: Vec<Graph<'code>>,
    wants_runs: bool,
}

/// A chunk with its events so far.
struct Batch<'a> {
    work: Work<'a>,
    trace: usize,
    bytes: Cow<'a, [u8]>,
    cursor: Cursor,
    events: Vec<Event>,
    delivered: usize,
}

impl<'code> Decoder<'code> {
    /// A decoder with `threads` threads.
    pub fn new(code: &'code dyn Code, threads: usize, wants: Wants) -> Self {
        Self {
            graphs: (0..threads.max(1)).map(|_| Graph::new(code, wants.executions)).collect(),
            wants_runs: wants.runs,
        }
    }

    /// Decodes `traces`, which share a clock. `sink` gets a trace's index, its next events, and how many of
    /// its bytes those finish.
    ///
    /// # Errors
    /// The first error of `sink`, which ends the decoding.
    pub fn decode<E>(
        &mut self,
        traces: &[Trace],
        sink: impl FnMut(usize, &[Event], usize) -> Result<(), E>,
    ) -> Result<(), E> {
        let needs_paging = self.graphs[0].code().depends_on_paging();
        let chunks = traces.iter().enumerate().flat_map(|(index, trace)| {
            trace.flow_chunks(needs_paging).into_iter().map(move |chunk| (index, chunk))
        });
        let mut chunks: Vec<_> = chunks.collect();
        chunks.sort_by_key(|(_, chunk)| chunk.ticks);

        let (wants_runs, max_blocks) = (self.wants_runs, MAX_BLOCKS / self.graphs.len());
        let spare = Mutex::new(Vec::new());
        let start = |graph: &mut Graph, job: usize| {
            let (index, chunk) = &chunks[job];
            let trace = &traces[*index];
            let work = Work { trace, chunk, wants_runs, max_blocks };
            let (bytes, mut cursor) =
                (trace.bytes(chunk.bytes.start..chunk.reach), Cursor::new(trace, chunk));
            let mut events = spare.lock().ok().and_then(|mut spare| spare.pop()).unwrap_or_default();
            work.decode(&bytes, &mut cursor, graph, &mut events);
            Batch { work, trace: *index, bytes, cursor, events, delivered: 0 }
        };
        let lanes = traces.iter().map(|_| Lane::default()).collect();
        let mut merger = Merger { lanes, due: BinaryHeap::new(), spare: &spare, sink };
        let mut later = chunks.iter().skip(1).map(|(_, chunk)| chunk.ticks);
        parallel::in_order(&mut self.graphs, chunks.len(), start, |graph, batch| {
            merger.add(batch, graph)?;
            merger.deliver_until(later.next().filter(|_| traces.len() > 1).unwrap_or(u64::MAX), graph)
        })
    }

    /// What all the traces ran.
    pub fn finish(self) -> Totals {
        let mut graphs = self.graphs;
        let (mut sum, parts) = (Totals::default(), graphs.len());
        let graphs: Vec<_> = graphs.iter_mut().map(Mutex::new).collect();
        let count = |_: &mut (), job: usize| graphs[job].lock().map(|mut graph| graph.take_totals()).ok();
        let Ok(()) = parallel::in_order(&mut vec![(); parts], parts, count, |_, part| {
            let Totals { calls, returns, executions } = part.unwrap_or_default();
            (sum.calls, sum.returns) = (sum.calls + calls, sum.returns + returns);
            sum.executions.extend(executions);
            Ok::<_, std::convert::Infallible>(())
        });
        sum.merge_executions();
        sum
    }
}

/// One trace's part in the merge.
#[derive(Default)]
struct Lane<'a> {
    batch: Option<Batch<'a>>,
    /// What its last finished chunk left.
    returns: Option<Returns>,
}

struct Merger<'a, Sink> {
    lanes: Vec<Lane<'a>>,
    /// The lanes that have a batch, by the time of its next event.
    due: BinaryHeap<Reverse<(u64, usize)>>,
    spare: &'a Mutex<Vec<Vec<Event>>>,
    sink: Sink,
}

impl<'a, E, Sink: FnMut(usize, &[Event], usize) -> Result<(), E>> Merger<'a, Sink> {
    fn add(&mut self, mut batch: Batch<'a>, graph: &mut Graph) -> Result<(), E> {
        let (index, chunk) = (batch.trace, batch.work.chunk);
        // An estimated time can lie past the next chunk's exact one.
        if self.lanes[index].batch.is_some() {
            self.due.retain(|&Reverse((_, lane))| lane != index);
            self.deliver(index, u64::MAX, graph)?;
        }
        match self.lanes[index].returns.take() {
            Some(earlier) if chunk.continues => batch.cursor.returns.rest_on(earlier),
            Some(_) => (self.sink)(index, &[Event::Note(Note::Gap)], 0)?,
            None => {}
        }
        self.due.push(Reverse((chunk.ticks, index)));
        self.lanes[index].batch = Some(batch);
        Ok(())
    }

    fn deliver_until(&mut self, limit: u64, graph: &mut Graph) -> Result<(), E> {
        while let Some(&Reverse((ticks, index))) = self.due.peek()
            && ticks <= limit
        {
            self.due.pop();
            let turn_ends = self.due.peek().map_or(limit, |&Reverse((ticks, _))| ticks.min(limit));
            self.deliver(index, turn_ends, graph)?;
        }
        Ok(())
    }

    /// Delivers a lane's events up to the time `limit`, decoding the rest of its chunk if that was paused.
    fn deliver(&mut self, index: usize, limit: u64, graph: &mut Graph) -> Result<(), E> {
        let lane = &mut self.lanes[index];
        while let Some(batch) = &mut lane.batch {
            let events = &batch.events[batch.delivered..];
            let too_late = |(position, event): (usize, &Event)| match *event {
                Event::Time { ticks, .. } if ticks > limit => Some((position, ticks)),
                _ => None,
            };
            let pause = (limit != u64::MAX).then(|| events.iter().enumerate().find_map(too_late));
            if let Some((position, ticks)) = pause.flatten() {
                batch.delivered += position;
                self.due.push(Reverse((ticks, index)));
                return (self.sink)(index, &events[..position], 0);
            }
            let is_done = batch.cursor.is_done();
            (self.sink)(index, events, if is_done { batch.work.chunk.bytes.len() } else { 0 })?;
            if !is_done {
                batch.work.decode(&batch.bytes, &mut batch.cursor, graph, &mut batch.events);
                batch.delivered = 0;
            } else if let (Some(batch), Ok(mut spare)) = (lane.batch.take(), self.spare.lock()) {
                lane.returns = Some(batch.cursor.returns);
                spare.push(batch.events);
            }
        }
        Ok(())
    }
}
