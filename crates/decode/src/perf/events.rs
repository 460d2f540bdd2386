//! The events that were recorded, and which of them wrote a record.

use super::fields::FieldReader;
use super::records::PerfRecord;
use linux_perf_event_reader::constants::{
    PERF_ATTR_SIZE_VER7, PERF_COUNT_SW_CPU_CLOCK, PERF_COUNT_SW_TASK_CLOCK, PERF_TYPE_HARDWARE,
    PERF_TYPE_HW_CACHE, PERF_TYPE_RAW, PERF_TYPE_SOFTWARE,
};
use linux_perf_event_reader::{
    AttrFlags, Endianness, PerfEventAttr, RawEventRecord, RecordParseInfo, RecordType,
};
use rustc_hash::FxHashMap;

/// Offsets in `perf_event_attr`.
const CONFIG: usize = 8;
const READ_FORMAT: usize = 32;
const BRANCH_SAMPLE_TYPE: usize = 72;
const CLOCK_ID: usize = 92;

const CLOCK_MONOTONIC: u32 = 1;
pub(crate) const SECOND: u64 = 1_000_000_000;

/// One event, as its `perf_event_attr` describes it.
#[derive(Clone, Debug)]
pub(crate) struct RecordedEvent {
    /// perf's name for it. A recording that perf did not finish has none.
    pub name: Option<String>,
    /// `type`, which tells the PMU.
    pub kind: u32,
    pub config: u64,
    pub attributes: PerfEventAttr,
    /// Whether its times are on `CLOCK_MONOTONIC`, as `perf record -k mono` makes them.
    pub has_monotonic_times: bool,
    /// These two are whole: `attributes` drops the bits that are newer than the library.
    pub(super) read_format: u64,
    pub(super) branch_sample_type: u64,
    layout: RecordParseInfo,
}

impl RecordedEvent {
    fn parse(recorded: &[u8]) -> Option<Self> {
        let mut bytes = [0; PERF_ATTR_SIZE_VER7 as usize];
        bytes.iter_mut().zip(recorded).for_each(|(to, from)| *to = *from);
        let word = |offset: usize| FieldReader(&bytes[offset..]).u64();
        let (kind, config, clock) = (word(0)? as u32, word(CONFIG)?, word(CLOCK_ID)? as u32);
        let (read_format, branch_sample_type) = (word(READ_FORMAT)?, word(BRANCH_SAMPLE_TYPE)?);
        // The library refuses events and clocks that it does not know, so it is shown a raw event on clock 0.
        bytes[..CONFIG]
            .copy_from_slice([PERF_TYPE_RAW, PERF_ATTR_SIZE_VER7].map(u32::to_le_bytes).as_flattened());
        bytes[CLOCK_ID..][..size_of::<u32>()].fill(0);
        let (attributes, _) = PerfEventAttr::parse::<_, byteorder::LittleEndian>(&bytes[..]).ok()?;
        Some(Self {
            name: None,
            kind,
            config,
            attributes,
            has_monotonic_times: attributes.flags.contains(AttrFlags::USE_CLOCKID)
                && clock == CLOCK_MONOTONIC,
            read_format,
            branch_sample_type,
            layout: RecordParseInfo::new(&attributes, Endianness::LittleEndian),
        })
    }

    /// Whether any of `flags` is set.
    pub fn has_flag(&self, flags: AttrFlags) -> bool {
        self.attributes.flags.intersects(flags)
    }

    /// Whether it is `cpu-clock` or `task-clock`, which count nanoseconds on a CPU.
    pub fn is_clock(&self) -> bool {
        self.kind == PERF_TYPE_SOFTWARE
            && [PERF_COUNT_SW_CPU_CLOCK, PERF_COUNT_SW_TASK_CLOCK].contains(&self.config)
    }

    /// The PMU that a generic hardware event is confined to. On a hybrid CPU, each kind of core has one.
    pub fn core_pmu_type(&self) -> Option<u32> {
        let is_generic = matches!(self.kind, PERF_TYPE_HARDWARE | PERF_TYPE_HW_CACHE);
        Some((self.config >> 32) as u32).filter(|&pmu| is_generic && pmu != 0)
    }

    /// `record`, which this event wrote, ready for the library to parse.
    pub(super) fn raw<'a>(&self, record: PerfRecord<'a>) -> RawEventRecord<'a> {
        RawEventRecord::new(RecordType(record.kind), record.misc, record.body.0.into(), self.layout)
    }
}

/// The events of a recording, in the order of its header.
#[derive(Debug, Default)]
pub(crate) struct RecordedEvents {
    pub all: Vec<RecordedEvent>,
    /// The kernel gives an event one id for each CPU or thread that it is opened on.
    by_id: FxHashMap<u64, usize>,
}

impl RecordedEvents {
    pub(super) fn add(&mut self, attributes: &[u8], ids: FieldReader) -> Option<()> {
        self.all.push(RecordedEvent::parse(attributes)?);
        self.by_id.extend(ids.numbers().map(|id| (id, self.all.len() - 1)));
        Some(())
    }

    /// The index of the event that has `id`.
    pub fn with_id(&self, id: u64) -> Option<usize> {
        self.by_id.get(&id).copied()
    }

    /// The index of the event that wrote `record`. perf makes all events put their id at the same offset, and what
    /// it writes itself is laid out as for the first event.
    pub(super) fn writer_of(&self, record: PerfRecord) -> Option<usize> {
        let (first, others) = self.all.split_first()?;
        let id = if others.is_empty() { None } else { first.raw(record).id() };
        Some(id.and_then(|id| self.with_id(id)).unwrap_or(0))
    }
}
