//! A perf.data file's header, and what its records say of the recording as a whole.

use super::events::RecordedEvents;
use super::fields::FieldReader;
use super::records::{self, AUXTRACE, PerfRecord};
use super::sample::SampleRecord;
use super::sideband::{MAX_BUILD_ID_BYTES, SidebandRecord};
use anyhow::{Context, Result, bail, ensure};
use linux_perf_event_reader::constants::{
    PERF_RECORD_AUX, PERF_RECORD_LOST, PERF_RECORD_LOST_SAMPLES, PERF_RECORD_MISC_BUILD_ID_SIZE,
    PERF_RECORD_SAMPLE,
};
use rustc_hash::FxHashMap;
use whycpu_text::counted;

/// The first bytes of a perf.data file.
const MAGIC: &[u8; 8] = b"PERFILE2";
const PIPED_HEADER_BYTES: u64 = 16;

/// The kinds of record that perf writes itself.
const HEADER_ATTR: u32 = 64;
const HEADER_BUILD_ID: u32 = 67;
const AUXTRACE_INFO: u32 = 70;
const HEADER_FEATURE: u32 = 80;

/// The optional sections of the header that are read.
const FEATURE_BUILD_ID: u64 = 2;
const FEATURE_HOSTNAME: u64 = 3;
const FEATURE_OS_RELEASE: u64 = 4;
const FEATURE_ARCH: u64 = 6;
const FEATURE_CPUID: u64 = 9;
const FEATURE_EVENT_DESC: u64 = 12;

const AUXTRACE_INTEL_PT: u32 = 1;

/// Whether `bytes` start like a perf.data file of any version or byte order.
pub fn is_perf_data(bytes: &[u8]) -> bool {
    [MAGIC, b"2ELIFREP", b"PERFFILE"].iter().any(|magic| bytes.starts_with(*magic))
}

/// Everything in a perf.data file but its samples.
#[derive(Debug, Default)]
pub(crate) struct PerfFile<'a> {
    pub host: Option<String>,
    pub architecture: Option<String>,
    pub events: RecordedEvents,
    /// How many sample records each event wrote.
    pub records_by_event: Vec<u64>,
    /// The words that describe an Intel PT recording.
    pub intel_pt: Option<Vec<u64>>,
    /// The kernel's release.
    pub(super) release: Option<String>,
    pub(super) cpuid: Option<String>,
    /// By path.
    pub(super) build_ids: FxHashMap<String, String>,
    /// In order of time.
    pub(super) sideband: Vec<SidebandRecord>,
    pub(super) buffers: Vec<AuxBuffer<'a>>,
    /// perf reports the same loss in two kinds of record.
    lost_by_buffers: u64,
    lost_by_events: u64,
    full_buffers: u64,
    is_cut: bool,
    /// The stream of records.
    data: &'a [u8],
}

/// A piece of one processor's or thread's trace, as perf copied it from the AUX area.
#[derive(Debug)]
pub(super) struct AuxBuffer<'a> {
    pub bytes: &'a [u8],
    /// Its offset in the trace.
    pub offset: u64,
    /// The time-stamp counter when it was read.
    pub reference: u64,
    /// Which trace it belongs to.
    pub stream: u32,
    pub tid: u32,
    pub cpu: u32,
}

impl<'a> PerfFile<'a> {
    /// Reads a whole file. One that was cut short gives what it has.
    ///
    /// # Errors
    /// It is no perf.data file, or its header is damaged.
    pub fn read(file: &'a [u8]) -> Result<Self> {
        let mut header = FieldReader(file);
        match &header.array() {
            Some(magic) if magic == MAGIC => {}
            _ if is_perf_data(file) => {
                bail!("it is from a big-endian machine, or from a perf older than 3.4")
            }
            _ => bail!("it is no perf.data file"),
        }
        let mut recording = Self::default();
        let data = match header.u64() {
            Some(PIPED_HEADER_BYTES) => Some(header.0),
            _ => recording.read_header(header, file),
        };
        let data = data.context("its header is damaged or cut short")?;
        let is_whole =
            records::for_each(data, |record, trailing| _ = recording.read_record(record, trailing))?;
        ensure!(!recording.events.all.is_empty(), "it describes no event, so it is damaged or cut short");
        recording.sideband.sort_by_key(|record| record.time);
        recording.records_by_event.resize(recording.events.all.len(), 0);
        Ok(Self { data, is_cut: recording.is_cut || !is_whole, ..recording })
    }

    /// Reads the header of a file that was not piped, and returns the stream of records.
    fn read_header(&mut self, mut header: FieldReader<'a>, file: &'a [u8]) -> Option<&'a [u8]> {
        let entry_bytes = header.u64().filter(|&size| size > 16)? as usize;
        let mut id_bytes = 0;
        for entry in header.section(file)?.0.chunks_exact(entry_bytes) {
            let (attributes, ids) = entry.split_at(entry_bytes - 16);
            let ids = FieldReader(ids).section(file)?;
            id_bytes = Some(id_bytes + ids.0.len()).filter(|&total| total <= file.len())?;
            self.events.add(attributes, ids)?;
        }
        let (offset, size) = (header.u64()?, header.u64()?);
        let mut rest = FieldReader(file.get(offset as usize..)?);
        // perf writes the size last, so a recording that it did not finish has none.
        let Some(data) = rest.bytes(size).filter(|_| size > 0) else {
            self.is_cut = true;
            return Some(rest.0);
        };
        let features = header.words(2).and_then(|_| header.u64()).unwrap_or(0);
        for feature in (0..64).filter(|feature| features >> feature & 1 == 1) {
            match rest.section(file) {
                Some(body) => _ = self.read_feature(feature, body),
                None => self.is_cut = true,
            }
        }
        Some(data)
    }

    fn read_feature(&mut self, feature: u64, mut body: FieldReader) -> Option<()> {
        match feature {
            FEATURE_BUILD_ID => std::iter::from_fn(|| PerfRecord::take(&mut body))
                .for_each(|entry| _ = self.read_build_id(entry)),
            FEATURE_HOSTNAME => self.host = body.counted_text(),
            FEATURE_OS_RELEASE => self.release = body.counted_text(),
            FEATURE_ARCH => self.architecture = body.counted_text(),
            FEATURE_CPUID => self.cpuid = body.counted_text(),
            FEATURE_EVENT_DESC => {
                let (count, attribute_bytes) = (body.u32()?, body.u32()?);
                for event in self.events.all.iter_mut().take(count as usize) {
                    let ids = body.bytes(attribute_bytes.into()).and_then(|_| body.u32())?;
                    event.name = body.counted_text();
                    body.words(ids.into())?;
                }
            }
            _ => {}
        }
        Some(())
    }

    fn read_build_id(&mut self, PerfRecord { misc, mut body, .. }: PerfRecord) -> Option<()> {
        let (_pid, id) = (body.u32()?, body.bytes(24)?);
        let length = if misc & PERF_RECORD_MISC_BUILD_ID_SIZE == 0 { MAX_BUILD_ID_BYTES } else { id[20] };
        self.build_ids.insert(body.text(), FieldReader(id.get(..length.into())?).build_id()?);
        Some(())
    }

    fn read_record(&mut self, record: PerfRecord, trailing: &'a [u8]) -> Option<()> {
        let mut body = record.body;
        match record.kind {
            PERF_RECORD_SAMPLE => {
                let event = self.events.writer_of(record)?;
                self.records_by_event.resize(self.events.all.len(), 0);
                self.records_by_event[event] += 1;
            }
            PERF_RECORD_LOST => {
                self.lost_by_buffers = self.lost_by_buffers.saturating_add(body.numbers().nth(1)?)
            }
            PERF_RECORD_LOST_SAMPLES => self.lost_by_events = self.lost_by_events.saturating_add(body.u64()?),
            PERF_RECORD_AUX => self.full_buffers += body.numbers().nth(2)? & 1,
            HEADER_ATTR => {
                let size = FieldReader(body.0.get(4..)?).u32()?;
                self.events.add(body.bytes(size.into())?, body)?;
            }
            HEADER_BUILD_ID => self.read_build_id(record)?,
            HEADER_FEATURE => self.read_feature(body.u64()?, body)?,
            AUXTRACE_INFO if body.u64()? as u32 == AUXTRACE_INTEL_PT => {
                self.intel_pt = Some(body.numbers().collect())
            }
            AUXTRACE => {
                let (_size, offset, reference) = (body.u64()?, body.u64()?, body.u64()?);
                let (stream, tid, cpu) = (body.u32()?, body.u32()?, body.u32()?);
                self.buffers.push(AuxBuffer { bytes: trailing, offset, reference, stream, tid, cpu });
            }
            _ => {
                let event = &self.events.all[self.events.writer_of(record)?];
                self.sideband.push(SidebandRecord::parse(record, event)?);
            }
        }
        Some(())
    }

    /// Gives `each` every sample, in the order of the file. Samples are not kept, so this reads the file again.
    pub fn for_each_sample(&self, mut each: impl FnMut(&SampleRecord)) -> Result<()> {
        let read = records::for_each(self.data, |record, _| {
            if record.kind == PERF_RECORD_SAMPLE
                && let Some(index) = self.events.writer_of(record)
                && let Some(sample) = SampleRecord::parse(record, &self.events.all[index], index)
            {
                each(&sample);
            }
        });
        read.map(drop)
    }

    pub fn has_samples(&self) -> bool {
        self.records_by_event.iter().any(|&count| count > 0)
    }

    /// How many records the kernel dropped because a buffer was full.
    pub fn lost_records(&self) -> u64 {
        self.lost_by_buffers.max(self.lost_by_events)
    }

    /// What the recording lacks, a sentence each.
    pub fn caveats(&self, name: &str) -> Vec<String> {
        let cut = format!("{name} is cut short or damaged; what comes before that is shown.");
        let full = format!(
            "perf's trace buffer ran full {}, and data was lost; record with a larger `-m,SIZE`.",
            counted(self.full_buffers, "time")
        );
        let mixed = self.mixes_threads().then(|| {
            format!(
                "{name} lacks times or context switches, so all that ran on a CPU counts as one thread; record with \
                 `tsc` and `--switch-events`, or with `--per-thread`."
            )
        });
        [self.is_cut.then_some(cut), (self.full_buffers > 0).then_some(full), mixed]
            .into_iter()
            .flatten()
            .collect()
    }
}
