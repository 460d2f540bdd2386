//! The events that were recorded, and the fields that each puts in its records.

use super::fields::Fields;
use rustc_hash::FxHashMap;

const IP: u64 = 1;
const TID: u64 = 1 << 1;
const TIME: u64 = 1 << 2;
const ADDR: u64 = 1 << 3;
const READ: u64 = 1 << 4;
const CALLCHAIN: u64 = 1 << 5;
const ID: u64 = 1 << 6;
const CPU: u64 = 1 << 7;
const PERIOD: u64 = 1 << 8;
const STREAM_ID: u64 = 1 << 9;
const RAW: u64 = 1 << 10;
const BRANCH_STACK: u64 = 1 << 11;
const REGS_USER: u64 = 1 << 12;
const STACK_USER: u64 = 1 << 13;
const IDENTIFIER: u64 = 1 << 16;

const SOFTWARE_EVENT: u32 = 1;
/// `cpu-clock` and `task-clock`, whose period is in nanoseconds.
const CLOCKS: [u64; 2] = [0, 1];
pub(super) const SECOND: u64 = 1_000_000_000;

/// The parts of a `perf_event_attr` that matter here.
#[derive(Clone, Debug, Default)]
pub(super) struct Event {
    pub name: Option<String>,
    pub kind: u32,
    pub config: u64,
    /// The samples for each second if `is_frequency`, else the events for each sample.
    pub period: u64,
    is_frequency: bool,
    pub excludes_kernel: bool,
    pub user_registers: u64,
    fields: u64,
    read_format: u64,
    stamps_all: bool,
    has_branch_index: bool,
}

/// Who wrote a record, when and where.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Stamp {
    pub pid: u32,
    pub tid: u32,
    pub time: u64,
    pub cpu: Option<u32>,
}

pub(super) struct Sample<'a> {
    pub stamp: Stamp,
    pub ip: u64,
    pub chain: Fields<'a>,
    pub registers: Fields<'a>,
    pub stack: &'a [u8],
}

#[derive(Debug, Default)]
pub(super) struct Events {
    pub all: Vec<Event>,
    by_id: FxHashMap<u64, usize>,
}

impl Events {
    pub fn add(&mut self, attributes: &[u8], ids: Fields) {
        let word = |offset: usize| attributes.get(offset..).and_then(|rest| Fields(rest).u64()).unwrap_or(0);
        self.by_id.extend(ids.numbers().map(|id| (id, self.all.len())));
        self.all.push(Event {
            name: None,
            kind: word(0) as u32,
            config: word(8),
            period: word(16),
            fields: word(24),
            read_format: word(32),
            excludes_kernel: word(40) >> 5 & 1 == 1,
            is_frequency: word(40) >> 10 & 1 == 1,
            stamps_all: word(40) >> 18 & 1 == 1,
            has_branch_index: word(72) >> 17 & 1 == 1,
            user_registers: word(80),
        });
    }

    /// The index of the event that wrote a sample. perf puts the id at one place in the samples of all.
    pub fn of_sample(&self, body: Fields) -> Option<usize> {
        let first = self.all.first()?;
        let place = if first.has(IDENTIFIER) { 0 } else { first.count(IP | TID | TIME | ADDR) };
        Some(self.with_id(body.numbers().nth(place)))
    }

    /// The stamp at the end of any record but a sample.
    pub fn stamp(&self, body: Fields) -> Option<Stamp> {
        let first = self.all.first().filter(|first| first.stamps_all)?;
        let place = if first.has(IDENTIFIER) { 0 } else { first.count(STREAM_ID | CPU) };
        let event = &self.all[self.with_id(body.numbers().nth_back(place))];
        let length = 8 * event.count(TID | TIME | ID | STREAM_ID | CPU | IDENTIFIER);
        event.stamp(&mut Fields(body.0.get(body.0.len().checked_sub(length)?..)?), ID | STREAM_ID)
    }

    fn with_id(&self, id: Option<u64>) -> usize {
        let has_ids = self.all[0].has(ID | IDENTIFIER);
        id.filter(|_| has_ids).and_then(|id| self.by_id.get(&id)).copied().unwrap_or(0)
    }
}

impl Event {
    pub fn has_stacks(&self) -> bool {
        self.has(CALLCHAIN | STACK_USER)
    }

    pub fn has_stack_copies(&self) -> bool {
        self.has(STACK_USER)
    }

    /// The samples for each second on a CPU, where that is known.
    pub fn rate_hz(&self) -> Option<u32> {
        let is_clock = self.kind == SOFTWARE_EVENT && CLOCKS.contains(&self.config);
        let rate = if self.is_frequency {
            self.period
        } else {
            SECOND.checked_div(self.period).filter(|_| is_clock)?
        };
        rate.try_into().ok().filter(|&rate| rate > 0)
    }

    fn has(&self, fields: u64) -> bool {
        self.fields & fields != 0
    }

    fn count(&self, fields: u64) -> usize {
        (self.fields & fields).count_ones() as usize
    }

    fn word(&self, body: &mut Fields, field: u64) -> Option<u64> {
        if self.has(field) { body.u64() } else { Some(0) }
    }

    fn stamp(&self, body: &mut Fields, before_cpu: u64) -> Option<Stamp> {
        let (ids, time) = (self.word(body, TID)?, self.word(body, TIME)?);
        body.words(self.count(before_cpu) as u64)?;
        let cpu = Some(self.word(body, CPU)? as u32).filter(|_| self.has(CPU));
        Some(Stamp { pid: ids as u32, tid: (ids >> 32) as u32, time, cpu })
    }

    pub fn sample<'a>(&self, mut body: Fields<'a>) -> Option<Sample<'a>> {
        let body = &mut body;
        self.word(body, IDENTIFIER)?;
        let (ip, stamp) = (self.word(body, IP)?, self.stamp(body, ADDR | ID | STREAM_ID)?);
        self.word(body, PERIOD)?;
        if self.has(READ) {
            let (times, each) =
                ((self.read_format & 3).count_ones(), 1 + (self.read_format & 0x14).count_ones());
            let counters = if self.read_format & 8 == 0 { 1 } else { body.u64()? };
            body.words(counters.checked_mul(each.into())?.checked_add(times.into())?)?;
        }
        let depth = self.word(body, CALLCHAIN)?;
        let chain = body.words(depth)?;
        if self.has(RAW) {
            body.u32().and_then(|size| body.bytes(size.into()))?;
        }
        if self.has(BRANCH_STACK) {
            let branches = body.u64()?;
            body.words(branches.checked_mul(3)?.checked_add(self.has_branch_index.into())?)?;
        }
        let registers = if self.word(body, REGS_USER)? == 0 { 0 } else { self.user_registers.count_ones() };
        let registers = body.words(registers.into())?;
        let stack = match self.word(body, STACK_USER)? {
            0 => &[],
            room => body.bytes(room)?.get(..body.u64()? as usize)?,
        };
        Some(Sample { stamp, ip, chain, registers, stack })
    }
}
