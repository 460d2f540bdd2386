//! Reads a thread's log: its system calls and `rep` instructions, and where order matters, its calls too.

use super::area::ThreadArea;
use super::simulated_blocks::{BlockReading, SimulatedBlocks};
use super::tree::ContextTree;
use crate::accounting::ThreadProfiler;
use crate::accounting::calls::LinkCache;
use crate::accounting::costs::CostEvent;
use crate::api::{InstructionRun, Transfer};
use crate::cache::fragments::{FragmentCache, routine_of};
use crate::code::{Arrival, BranchAddress, BranchKind, RoutineId};
use crate::instruction::{SYSTEM_CALL_BYTES, transfer_of};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, Release};
use whycpu_address::{CacheAddress, LinkAddress};
use whycpu_linux::ptrace::Registers;
use whycpu_translator::layout::{
    ACCESS_CHUNK_BYTES, ACCESS_CURSOR, ACCESS_LOG, CHUNK_BYTES, CHUNKS, LOG, LOG_START, RECORD_BYTES,
    RESUME_TIME, SITE_COUNTS, decode_branch,
};
use whycpu_translator::{CodeTables, EventSite, Fragment, FragmentId, RepOperands, SiteEvent};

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
    /// The last `rep` instruction that began.
    repeat: Option<Repeat>,
    /// The last record of an interpreter's frame.
    script_frame: (u64, u32),
    pub simulated: SimulatedBlocks,
}

/// A `rep` instruction that has begun. Its iterations are counted at once, unless it may stop early.
#[derive(Clone, Copy)]
struct Repeat {
    routine: RoutineId,
    address: LinkAddress,
    operands: RepOperands,
    /// The iterations that it set out to make and that are not counted yet.
    uncounted: u64,
}

impl Repeat {
    /// What remains to be counted if it stops with this `rcx`. That takes back what was counted too early.
    fn until(self, rcx: u64) -> Located {
        let iterations = self.uncounted.wrapping_sub(rcx & self.operands.counter_mask());
        (
            self.routine,
            self.address,
            CostEvent::Repeat { iterations, element_bytes: self.operands.element_bytes },
        )
    }
}

/// An event with its instruction.
type Located = (RoutineId, LinkAddress, CostEvent);

fn first_record(area: &ThreadArea, chunk: usize) -> CacheAddress {
    area.start + (LOG_START + chunk * CHUNK_BYTES + RECORD_BYTES) as u64
}

fn first_access(area: &ThreadArea, chunk: usize) -> CacheAddress {
    area.start + (ACCESS_LOG + chunk * ACCESS_CHUNK_BYTES) as u64
}

/// Tells the thread, at the end of the chunk before, that `chunk` is free.
fn offer(area: &ThreadArea, chunk: usize) {
    let boundary = LOG_START + if chunk == 0 { LOG_BYTES } else { chunk * CHUNK_BYTES };
    area.memory.word(boundary + 8).store(first_access(area, chunk).0, Relaxed);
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
        area.set(ACCESS_CURSOR, first_access(area, 0).0);
        Self {
            cursor: RECORD_BYTES,
            has_whole_ring: false,
            copy: Vec::new(),
            charged: 0,
            running: None,
            repeat: None,
            script_frame: (0, 0),
            simulated: SimulatedBlocks::default(),
        }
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
        tree: &mut ContextTree,
        profiler: &mut ThreadProfiler,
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
            self.read(area, self.cursor + bytes, cache, tree, profiler);
            if self.cursor == end {
                offer(area, chunk);
                self.cursor = end % LOG_BYTES + RECORD_BYTES;
                self.simulated.turn_to(chunk_of(self.cursor));
            }
        }
        false
    }

    /// Reads all of the log of a thread that stands still.
    pub fn read_all(
        &mut self,
        area: &ThreadArea,
        cache: &mut FragmentCache,
        tree: &mut ContextTree,
        profiler: &mut ThreadProfiler,
    ) {
        self.read_full_chunks(area, cache, tree, profiler, usize::MAX);
        self.read(area, head(area).max(self.cursor), cache, tree, profiler);
    }

    /// Reads all but the last record, whose site a running thread may be yet to fill in.
    pub fn read_ahead(
        &mut self,
        area: &ThreadArea,
        cache: &mut FragmentCache,
        tree: &mut ContextTree,
        profiler: &mut ThreadProfiler,
    ) {
        self.read_full_chunks(area, cache, tree, profiler, usize::MAX);
        let end = head(area) - RECORD_BYTES;
        if end > self.cursor && chunk_of(end) == chunk_of(self.cursor) {
            self.read(area, end, cache, tree, profiler);
        }
    }

    /// Tells the thread's observer of the block that began last: of its first `done` instructions, or else of all.
    #[inline]
    pub fn finish_block(
        &mut self,
        tables: &CodeTables<Arrival>,
        profiler: &mut ThreadProfiler,
        done: Option<u16>,
    ) {
        if let (Some((fragment, block)), Some(path)) = (self.running.take(), &mut profiler.path) {
            let fragment = tables.fragment(fragment);
            let block = fragment.blocks[usize::from(block)];
            let (lengths, transfer) = match done {
                Some(done) => (&fragment.lengths_of(block)[..done.into()], Transfer::Fixed),
                None => (fragment.lengths_of(block), transfer_of(block.last_opcode)),
            };
            path.run(InstructionRun { address: block.address, bias: fragment.bias, lengths, transfer });
        }
    }

    /// For a thread that has stopped in a `rep` instruction with these `registers`, and will log the rest of it anew.
    /// The accounting must be up to date.
    pub fn interrupt_repeat(&mut self, profiler: &mut ThreadProfiler, mut registers: Registers) {
        if let Some((routine, address, event)) = self.repeat.take().map(|repeat| repeat.until(registers.rcx))
        {
            if let Some(simulator) = &mut profiler.simulator {
                let events =
                    self.simulated.end_repeat(simulator, |moved| *registers.numbered(moved.0), false);
                profiler.count_simulated(routine, address, &events);
            }
            profiler.count_event(routine, address, event);
        }
    }

    /// Reads the records from the cursor to `end`.
    fn read(
        &mut self,
        area: &ThreadArea,
        end: usize,
        cache: &mut FragmentCache,
        tree: &mut ContextTree,
        profiler: &mut ThreadProfiler,
    ) {
        // Nearly all records are then those of blocks, which have a loop of their own.
        while !cache.instrumentation().logs_calls()
            && self.cursor < end
            && let Some(simulator) = &mut profiler.simulator
        {
            let records =
                area.memory.words()[(LOG_START + self.cursor) / 8..(LOG_START + end) / 8].as_chunks().0;
            let reading = BlockReading {
                area,
                table: &cache.tables().simulated,
                simulator,
                frames: &mut tree.simulated,
            };
            self.cursor += RECORD_BYTES * self.simulated.read::<true>(records, reading, true);
            self.read_each(area, end.min(self.cursor + RECORD_BYTES), cache, tree, profiler);
        }
        self.read_each(area, end, cache, tree, profiler);
    }

    /// Charges the instructions up to the running `total` that was logged at a site with this `potential`.
    #[inline(always)]
    fn charge(&mut self, profiler: &mut ThreadProfiler, total: u64, potential: i32) {
        profiler.charge(total.wrapping_sub(self.charged));
        self.charged = total.wrapping_add_signed(potential.into());
    }

    /// Reads records of any kind, from the cursor to `end`.
    fn read_each(
        &mut self,
        area: &ThreadArea,
        end: usize,
        cache: &mut FragmentCache,
        tree: &mut ContextTree,
        profiler: &mut ThreadProfiler,
    ) {
        let (words, logs_calls) = (area.memory.words(), cache.instrumentation().logs_calls());
        let logs_branches = cache.instrumentation().logs_branches();
        let (tables, hints) = (&cache.translator.tables, &mut cache.hints);
        if logs_calls {
            hints.resize(tables.sites.len(), LinkCache::default());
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
            let mut event = None;
            match site.event {
                SiteEvent::Arrival(ref arrival) => {
                    let Some(hint) = hints.get_mut(index) else { continue };
                    // Copied only if it changes: the copy of its flags stalls the processor.
                    let (arrival, total) = if logs_branches && arrival.branch != BranchKind::Return {
                        let from = BranchAddress::of(decode_branch((value >> 32) as u32));
                        (&Arrival { from, ..*arrival }, i64::from(value as i32).cast_unsigned())
                    } else {
                        (arrival, value)
                    };
                    self.charge(profiler, total, site.potential);
                    charge_simulated(tree, profiler);
                    profiler.calls.arrive(*arrival, operand, hint);
                    // Where calls are logged, a count by address comes only from a block's own record.
                    continue;
                }
                // It has no instruction to simulate, and counters count it.
                SiteEvent::Block { .. } if !logs_calls => continue,
                SiteEvent::Block { fragment, block } => {
                    self.charge(profiler, value, site.potential);
                    if let Some(simulator) = &mut profiler.simulator {
                        let reading = BlockReading {
                            area,
                            table: &tables.simulated,
                            simulator,
                            frames: &mut tree.simulated,
                        };
                        self.simulated.read::<false>(
                            &[[value, rest].map(AtomicU64::new)],
                            reading,
                            profiler.calls.is_counting(),
                        );
                    }
                    if profiler.path.is_some() {
                        self.finish_block(tables, profiler, None);
                        self.running = profiler.calls.is_counting().then_some((fragment, block));
                    }
                }
                SiteEvent::SystemCall { fragment, block } => {
                    // Otherwise the thread charges its own running total.
                    if logs_calls {
                        self.charge(profiler, value, site.potential);
                    }
                    self.finish_block(tables, profiler, None);
                    let number = if logs_calls { operand } else { value as u32 };
                    event = system_call(tables.fragment(fragment), block, number, profiler);
                }
                SiteEvent::RepStart { function, address, operands } => {
                    let uncounted = value & operands.counter_mask();
                    let repeat = Repeat { routine: routine_of(function), address, operands, uncounted };
                    event = (!operands.may_stop_early).then(|| repeat.until(0));
                    self.repeat =
                        Some(if event.is_some() { Repeat { uncounted: 0, ..repeat } } else { repeat });
                }
                SiteEvent::RepEnd => event = self.repeat.take().map(|repeat| repeat.until(value)),
                SiteEvent::Request => profiler.count_request(value),
                SiteEvent::RepOperand(operand) => self.simulated.begin_repeat(operand, value),
                SiteEvent::RepDone { function, address } => {
                    let Some(simulator) = &mut profiler.simulator else { continue };
                    let events = self.simulated.end_repeat(simulator, |_| value, true);
                    tree.simulated.running += &events;
                    if profiler.calls.is_counting() {
                        profiler.count_simulated_at(routine_of(function), address, &events);
                    }
                }
                SiteEvent::Word | SiteEvent::Result | SiteEvent::Text => {
                    let Some(recorder) = &mut profiler.calls.recorder else { continue };
                    match site.event {
                        SiteEvent::Word => recorder.values.word(operand, value),
                        SiteEvent::Result => recorder.values.result(operand, value),
                        _ => {
                            let bytes = (u128::from(operand) << 64 | u128::from(value)).to_le_bytes();
                            recorder.values.text(&bytes[..whycpu_translator::layout::TEXT_RECORD_BYTES]);
                        }
                    }
                    continue;
                }
                SiteEvent::Timestamp => {
                    if let Some(recorder) = &mut profiler.calls.recorder {
                        recorder.stamp(value, operand, || area.get(RESUME_TIME));
                        profiler.path.iter_mut().for_each(|path| path.time(recorder.now.time));
                    }
                    continue;
                }
                SiteEvent::EmptyFrame => {
                    tree.simulated.follow(value, area);
                    continue;
                }
                SiteEvent::ScriptFrame => {
                    self.script_frame = (value, operand);
                    continue;
                }
                SiteEvent::ScriptSwitch { is_entry } => {
                    let (frames, site) = self.script_frame;
                    let (frame, function) =
                        (frames as u32, tables.sites.get(site as usize).and_then(EventSite::script_function));
                    let Some(hint) = hints.get_mut(site as usize) else { continue };
                    self.charge(profiler, value, 0);
                    charge_simulated(tree, profiler);
                    match function.filter(|_| is_entry) {
                        Some(function) => profiler.calls.call_script(frame, function, hint),
                        None => profiler.calls.switch_script(frame, (frames >> 32) as u32, function, hint),
                    }
                    continue;
                }
                SiteEvent::ScriptCall | SiteEvent::ScriptFunction(_) => continue,
                SiteEvent::Frame => {
                    let cursor = tree.cursor_of(value as u32, area, &tables.sites, &mut profiler.calls);
                    tree.logged.note(area.depth_of(operand), cursor);
                    continue;
                }
            }
            match event {
                Some((routine, address, event)) if logs_calls => {
                    profiler.count_event(routine, address, event)
                }
                Some(event) => count_in_frame(event, area.depth_of(operand), tree, profiler),
                None => {}
            }
            count.store(count.load(Relaxed).wrapping_add(profiler.calls.is_counting().into()), Relaxed);
        }
        (self.cursor, self.copy) = (end, copy);
        if logs_calls {
            charge_simulated(tree, profiler);
            profiler.calls.fold_if_crowded();
        }
    }
}

/// Where calls are logged, charges the running function with what has been simulated since the last time.
#[inline]
fn charge_simulated(tree: &mut ContextTree, profiler: &mut ThreadProfiler) {
    if profiler.simulator.is_some() {
        profiler.charge_simulated(&std::mem::take(&mut tree.simulated.running));
    }
}

/// Counts an event that the thread had in the shadow frame at `depth`.
fn count_in_frame(
    (routine, address, event): Located,
    depth: usize,
    tree: &mut ContextTree,
    profiler: &mut ThreadProfiler,
) {
    let frame = tree.logged.at(depth, &mut profiler.calls.chains);
    if let Some((context, call_sites)) = frame.filter(|_| profiler.calls.on) {
        *call_sites += &profiler.count_event_in(Some(context), routine, address, event);
    }
}

/// The system call that follows `block`, if it counts. Tells the thread's observer of it.
fn system_call(
    fragment: &Fragment,
    block: u16,
    number: u32,
    profiler: &mut ThreadProfiler,
) -> Option<Located> {
    if !fragment.is_counted || !profiler.calls.is_counting() {
        return None;
    }
    let block = fragment.blocks[usize::from(block)];
    let (address, bias) = (fragment.address_after(block, fragment.lengths_of(block).len()), fragment.bias);
    if let Some(path) = &mut profiler.path {
        path.run(InstructionRun {
            address,
            bias,
            lengths: &[SYSTEM_CALL_BYTES as u8],
            transfer: Transfer::Kernel,
        });
    }
    Some((
        routine_of(fragment.function),
        bias.linked(address),
        CostEvent::SystemCall(number.cast_signed().into()),
    ))
}
