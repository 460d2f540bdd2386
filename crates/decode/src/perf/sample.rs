//! The fields of a sample record.
//!
//! linux-perf-event-reader 0.10 has a parser for these, but it misreads the counter values of `perf record -e
//! '{A,B}:S'`: it parsed none of the 1,311 samples of such a file. It also drops those values, which are the weights.

use super::events::{RecordedEvent, SECOND};
use super::fields::FieldReader;
use super::records::PerfRecord;
use linux_perf_event_reader::constants::{
    PERF_FORMAT_GROUP, PERF_FORMAT_ID, PERF_FORMAT_TOTAL_TIME_ENABLED, PERF_FORMAT_TOTAL_TIME_RUNNING,
    PERF_SAMPLE_BRANCH_HW_INDEX,
};
use linux_perf_event_reader::{CpuMode, SampleFormat as Field, SamplingPolicy};

const PERF_FORMAT_LOST: u64 = 1 << 4;
const PERF_SAMPLE_BRANCH_COUNTERS: u64 = 1 << 19;
/// A branch's source, target and flags.
const BRANCH_WORDS: u64 = 3;

/// One sample. A field that its event does not record is 0 or empty.
pub(crate) struct SampleRecord<'a> {
    /// The index of the event that wrote it.
    pub event: usize,
    pub mode: CpuMode,
    pub ip: u64,
    pub pid: u32,
    pub tid: u32,
    pub time: u64,
    /// How many events it stands for.
    pub period: u64,
    /// The copy of the user stack, from the stack pointer up.
    pub stack: &'a [u8],
    counters: CounterValues<'a>,
    call_chain: FieldReader<'a>,
    registers: FieldReader<'a>,
    register_mask: u64,
}

/// The values of `PERF_SAMPLE_READ`: an entry for each event of a group, which starts with its running total.
struct CounterValues<'a> {
    entries: &'a [u8],
    entry_words: usize,
    /// The word of an entry that holds the event's id.
    id_word: Option<usize>,
}

impl<'a> SampleRecord<'a> {
    /// Parses a `record` of `event`, which has `index` in its recording.
    pub(super) fn parse(record: PerfRecord<'a>, event: &RecordedEvent, index: usize) -> Option<Self> {
        let (format, mut body) = (event.attributes.sample_format, record.body);
        let body = &mut body;
        let word = |body: &mut FieldReader, field| if format.contains(field) { body.u64() } else { Some(0) };
        word(body, Field::IDENTIFIER)?;
        let (ip, task, time) = (word(body, Field::IP)?, word(body, Field::TID)?, word(body, Field::TIME)?);
        let skipped = format & (Field::ADDR | Field::ID | Field::STREAM_ID | Field::CPU);
        body.words(skipped.bits().count_ones().into())?;
        let period = match event.attributes.sampling_policy {
            _ if format.contains(Field::PERIOD) => body.u64()?,
            SamplingPolicy::Period(period) => period.get(),
            SamplingPolicy::Frequency(rate @ 1..) if event.is_clock() => SECOND / rate,
            SamplingPolicy::Frequency(_) | SamplingPolicy::NoSampling => 1,
        };
        let counters = if format.contains(Field::READ) {
            CounterValues::parse(body, event.read_format)?
        } else {
            CounterValues::NONE
        };
        let depth = word(body, Field::CALLCHAIN)?;
        let call_chain = body.words(depth)?;
        if format.contains(Field::RAW) {
            body.u32().and_then(|size| body.bytes(size.into()))?;
        }
        if format.contains(Field::BRANCH_STACK) {
            let words_for = |flag: u64| u64::from(event.branch_sample_type & flag != 0);
            let entries = body.u64()?.checked_mul(BRANCH_WORDS + words_for(PERF_SAMPLE_BRANCH_COUNTERS))?;
            body.words(entries.checked_add(words_for(PERF_SAMPLE_BRANCH_HW_INDEX))?)?;
        }
        let register_mask =
            if word(body, Field::REGS_USER)? == 0 { 0 } else { event.attributes.sample_regs_user };
        let registers = body.words(register_mask.count_ones().into())?;
        let stack = match word(body, Field::STACK_USER)? {
            0 => &[],
            room => body.bytes(room)?.get(..body.u64()? as usize)?,
        };
        Some(Self {
            event: index,
            mode: CpuMode::from_misc(record.misc),
            ip,
            pid: task as u32,
            tid: (task >> 32) as u32,
            time,
            period,
            stack,
            counters,
            call_chain,
            registers,
            register_mask,
        })
    }

    /// The addresses that the kernel found, innermost first, with markers that tell whose addresses follow.
    pub fn call_chain(&self) -> impl Iterator<Item = u64> {
        self.call_chain.numbers()
    }

    /// The user-mode register that has perf's `number`, below 64.
    pub fn register(&self, number: u32) -> Option<u64> {
        let before = (self.register_mask & ((1 << number) - 1)).count_ones() as usize;
        self.registers.numbers().nth(before).filter(|_| self.register_mask >> number & 1 == 1)
    }

    /// The id and the running total of each event that was read when the sample was taken.
    pub fn counters(&self) -> impl Iterator<Item = (u64, u64)> {
        let CounterValues { entries, entry_words, id_word } = self.counters;
        entries.chunks_exact(8 * entry_words).filter_map(move |entry| {
            Some((FieldReader(entry).numbers().nth(id_word?)?, FieldReader(entry).u64()?))
        })
    }
}

impl<'a> CounterValues<'a> {
    const NONE: Self = Self { entries: &[], entry_words: 1, id_word: None };

    /// A group has its times once, before its entries. A lone event has them between its total and its id.
    fn parse(body: &mut FieldReader<'a>, format: u64) -> Option<Self> {
        let words = |flags: u64| (format & flags).count_ones() as usize;
        let times = words(PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING);
        let (count, before_id) = if format & PERF_FORMAT_GROUP == 0 {
            (1, 1 + times)
        } else {
            (body.words(1 + times as u64)?.u64()?, 1)
        };
        let entry_words = before_id + words(PERF_FORMAT_ID | PERF_FORMAT_LOST);
        let entries = body.words(count.checked_mul(entry_words as u64)?)?.0;
        Some(Self { entries, entry_words, id_word: (format & PERF_FORMAT_ID != 0).then_some(before_id) })
    }
}
