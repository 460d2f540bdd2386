//! Feeds the simulator with the blocks and `rep` instructions of a thread's log.

use super::area::ThreadArea;
use super::simulated_frames::SimulatedFrames;
use crate::accounting::ThreadProfiler;
use crate::accounting::costs::{add, simulated_costs};
use crate::cache::fragments::routine_of;
use crate::code::Arrival;
use rustc_hash::FxHashMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use whycpu_simulator::{
    Block, BlockTable, Cause, EventCounts, EventSet, Repetition, Simulator, with_best_instructions,
};
use whycpu_translator::layout::{ACCESS_CHUNK_BYTES, ACCESS_LOG, CHUNKS};
use whycpu_translator::{CodeTables, Gpr, Repeated, SiteEvent, SiteId};

type Tally = FxHashMap<(SiteId, Cause, EventSet), u64>;

#[derive(Default)]
pub struct SimulatedBlocks {
    /// The next word of the access log to read.
    cursor: usize,
    /// If the thread was stopped in the block that is read next, how many instructions of that it had run.
    pub cut: Option<u16>,
    /// How often each set of events has happened to an instruction, which is known by its block and their cause.
    tally: Tally,
    /// The operands of the `rep` instruction that has begun, with their addresses.
    repeated: [Option<(u64, Repeated)>; 2],
}

/// What the blocks of a log are read with.
pub struct BlockReading<'a> {
    pub area: &'a ThreadArea,
    pub table: &'a BlockTable,
    pub simulator: &'a mut Simulator,
    pub frames: &'a mut SimulatedFrames,
}

impl SimulatedBlocks {
    /// Goes on with the accesses of this `chunk` of the log.
    pub fn turn_to(&mut self, chunk: usize) {
        self.cursor = chunk * ACCESS_CHUNK_BYTES / 8;
    }

    /// Simulates the blocks that `records` start with, and tells how many there were. The records name their frames
    /// if `HAS_FRAMES`. The events are kept by instruction if the thread `is_counting`.
    #[inline(never)]
    pub fn read<const HAS_FRAMES: bool>(
        &mut self,
        records: &[[AtomicU64; 2]],
        BlockReading { area, table, simulator, frames }: BlockReading,
        is_counting: bool,
    ) -> usize {
        let log = &area.memory.words()[ACCESS_LOG / 8..][..CHUNKS * ACCESS_CHUNK_BYTES / 8];
        let mut unread = log.get(self.cursor..).unwrap_or_default();
        let tally = &mut self.tally;
        if let Some(done) = self.cut {
            let Some((site, block, run)) =
                records.first().and_then(|record| parse(record, table, &mut unread))
            else {
                return 0;
            };
            if HAS_FRAMES {
                frames.follow(records[0][0].load(Relaxed), area);
            }
            let record = |cause, events| count(tally, (site, cause, events), is_counting);
            simulator.run_instructions((table, block), done.into(), run, &mut frames.running, record);
            self.cursor += block.accesses();
            return 1;
        }
        let (left, unread) = with_best_instructions(
            #[inline(always)]
            move || {
                let (mut left, mut unread) = (records, unread);
                while let [record, rest @ ..] = left
                    && let Some((site, block, run)) = parse(record, table, &mut unread)
                {
                    if HAS_FRAMES {
                        frames.follow(record[0].load(Relaxed), area);
                    }
                    let record = |cause, events| count(tally, (site, cause, events), is_counting);
                    simulator.run_block((table, block), run, &mut frames.running, record);
                    left = rest;
                }
                (left.len(), unread.len())
            },
        );
        self.cursor = log.len() - unread;
        records.len() - left
    }

    /// Notes an `operand` of the `rep` instruction that begins, and its `address`.
    pub fn begin_repeat(&mut self, operand: Repeated, address: u64) {
        let address = if operand.has_32_bits { (address as u32).into() } else { address };
        self.repeated = [self.repeated[1].filter(|_| !operand.is_first), Some((address, operand))];
    }

    /// Simulates that instruction, up to where the `register` of its last operand has got. It `is_done` or interrupted.
    pub fn end_repeat(
        &mut self,
        simulator: &mut Simulator,
        register: impl FnOnce(Gpr) -> u64,
        is_done: bool,
    ) -> EventCounts {
        let (repeated, mut counts) = (std::mem::take(&mut self.repeated), EventCounts::default());
        if let [_, Some((start, last))] = repeated {
            let moved = register(last.register).wrapping_sub(start).cast_signed();
            let moved = if last.has_32_bits { (moved as i32).into() } else { moved };
            let repetition = Repetition {
                accesses: repeated.map(|operand| operand.map(|(address, operand)| (address, operand.access))),
                iterations: moved.unsigned_abs() / u64::from(last.access.bytes),
                is_backward: moved < 0,
                is_last: is_done,
            };
            simulator.repeat(repetition, |events, times| counts.add(events, times));
        }
        counts
    }

    /// Moves the events of each instruction to the accounting if they are to be kept, and otherwise drops them.
    pub fn collect(&mut self, tables: &CodeTables<Arrival>, profiler: &mut ThreadProfiler, is_kept: bool) {
        let located =
            std::mem::take(&mut self.tally).into_iter().filter_map(|((site, cause, events), times)| {
                let block = tables.simulated.get(site).filter(|_| is_kept && times > 0)?;
                Some(((site, tables.simulated.offset_of(block, cause)), events, times))
            });
        let mut tally: Vec<_> = located.collect();
        tally.sort_unstable_by_key(|row| row.0);
        for rows in tally.chunk_by(|a, b| a.0 == b.0) {
            let ((site, offset), mut counts) = (rows[0].0, EventCounts::default());
            rows.iter().for_each(|&(_, events, times)| counts.add(events, times));
            if let SiteEvent::Block { fragment, block } = tables.sites[site as usize].event {
                let fragment = tables.fragment(fragment);
                let address =
                    fragment.bias.linked(fragment.blocks[usize::from(block)].address + offset.into());
                let mut site = profiler.site(address, 0);
                site.costs.add_all(simulated_costs(&counts));
                profiler.recent.add_sites(routine_of(fragment.function), [site]);
            }
        }
    }
}

/// The addresses and the outcome of one run of a block.
type Execution<'a> = (&'a [AtomicU64], u32);

/// The site and block of a `record`, with its addresses, which it takes off `unread`, and its outcome. `None` for a
/// record of any other kind.
#[inline(always)]
fn parse<'a, 'b>(
    [_, rest]: &[AtomicU64; 2],
    table: &'a BlockTable,
    unread: &mut &'b [AtomicU64],
) -> Option<(SiteId, &'a Block, Execution<'b>)> {
    let rest = rest.load(Relaxed);
    let block = table.get(rest as u32)?;
    Some((rest as u32, block, (unread.split_off(..block.accesses())?, (rest >> 32) as u32)))
}

#[inline(never)]
fn count(tally: &mut Tally, key: (SiteId, Cause, EventSet), is_counting: bool) {
    add(tally.entry(key).or_default(), is_counting.into());
}
