//! Decodes chunks in parallel, and merges their events in order of time.

use super::cursor::{ChunkCursor, ChunkJob};
use super::graph::BlockGraph;
use super::returns::ReturnStack;
use super::{Code, Event, Note, Totals, parallel};
use crate::Trace;
use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Mutex;

/// The threads' graphs together hold about this many blocks. A full one starts afresh.
const MAX_BLOCKS: usize = 2 << 20;

/// The optional outputs of a decoder. Each makes decoding slower.
#[derive(Clone, Copy, Debug, Default)]
pub struct Wants {
    /// An [`Event::Run`] for every block.
    pub runs: bool,
    /// [`Totals::executions`].
    pub executions: bool,
}

/// Follows traces through one body of code. The events do not depend on the number of threads.
pub struct Decoder<'code> {
    graphs: Vec<BlockGraph<'code>>,
    wants_runs: bool,
}

/// A chunk that is being decoded, with the events that wait to be delivered.
struct Batch<'a> {
    work: ChunkJob<'a>,
    trace: usize,
    bytes: Cow<'a, [u8]>,
    cursor: ChunkCursor,
    events: Vec<Event>,
    delivered: usize,
}

impl<'code> Decoder<'code> {
    /// A decoder with `threads` threads.
    pub fn new(code: &'code dyn Code, threads: usize, wants: Wants) -> Self {
        Self {
            graphs: (0..threads.max(1)).map(|_| BlockGraph::new(code, wants.executions)).collect(),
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
        let start = |graph: &mut BlockGraph, job: usize| {
            let (index, chunk) = &chunks[job];
            let trace = &traces[*index];
            let work = ChunkJob { trace, chunk, wants_runs, max_blocks };
            let (bytes, mut cursor) =
                (trace.bytes(chunk.bytes.start..chunk.reach), ChunkCursor::new(trace, chunk));
            let mut events = spare.lock().ok().and_then(|mut spare| spare.pop()).unwrap_or_default();
            work.decode(&bytes, &mut cursor, graph, &mut events);
            Batch { work, trace: *index, bytes, cursor, events, delivered: 0 }
        };
        let inputs = traces.iter().map(|_| MergeInput::default()).collect();
        let mut merger = TimeMerger { inputs, due: BinaryHeap::new(), spare: &spare, sink };
        let mut later = chunks.iter().skip(1).map(|(_, chunk)| chunk.ticks);
        parallel::in_order(&mut self.graphs, chunks.len(), start, |graph, batch| {
            merger.add(batch, graph)?;
            merger.deliver_until(later.next().filter(|_| traces.len() > 1).unwrap_or(u64::MAX), graph)
        })
    }

    /// Adds up the counts of all threads.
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

/// One trace's state in the merge by time.
#[derive(Default)]
struct MergeInput<'a> {
    batch: Option<Batch<'a>>,
    /// The return stack at the end of the trace's last finished chunk.
    returns: Option<ReturnStack>,
}

struct TimeMerger<'a, Sink> {
    inputs: Vec<MergeInput<'a>>,
    /// The inputs that have a batch, by the time of its next event.
    due: BinaryHeap<Reverse<(u64, usize)>>,
    spare: &'a Mutex<Vec<Vec<Event>>>,
    sink: Sink,
}

impl<'a, E, Sink: FnMut(usize, &[Event], usize) -> Result<(), E>> TimeMerger<'a, Sink> {
    fn add(&mut self, mut batch: Batch<'a>, graph: &mut BlockGraph) -> Result<(), E> {
        let (index, chunk) = (batch.trace, batch.work.chunk);
        // An estimated time can lie past the next chunk's exact one.
        if self.inputs[index].batch.is_some() {
            self.due.retain(|&Reverse((_, input))| input != index);
            self.deliver(index, u64::MAX, graph)?;
        }
        match self.inputs[index].returns.take() {
            Some(earlier) if chunk.continues => batch.cursor.returns.rest_on(earlier),
            Some(_) => (self.sink)(index, &[Event::Note(Note::Gap)], 0)?,
            None => {}
        }
        self.due.push(Reverse((chunk.ticks, index)));
        self.inputs[index].batch = Some(batch);
        Ok(())
    }

    fn deliver_until(&mut self, limit: u64, graph: &mut BlockGraph) -> Result<(), E> {
        while let Some(&Reverse((ticks, index))) = self.due.peek()
            && ticks <= limit
        {
            self.due.pop();
            let turn_ends = self.due.peek().map_or(limit, |&Reverse((ticks, _))| ticks.min(limit));
            self.deliver(index, turn_ends, graph)?;
        }
        Ok(())
    }

    /// Delivers a trace's events up to the time `limit`, decoding the rest of its chunk if that was paused.
    fn deliver(&mut self, index: usize, limit: u64, graph: &mut BlockGraph) -> Result<(), E> {
        let input = &mut self.inputs[index];
        while let Some(batch) = &mut input.batch {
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
            } else if let (Some(batch), Ok(mut spare)) = (input.batch.take(), self.spare.lock()) {
                input.returns = Some(batch.cursor.returns);
                spare.push(batch.events);
            }
        }
        Ok(())
    }
}
