//! perf.data files, plain, piped or compressed, with Intel PT traces or with samples.

mod events;
mod fields;
mod happenings;
mod processes;
mod records;
mod samples;
mod timebase;
mod traces;

pub(crate) use processes::Processes;
pub use samples::sampled_profile;
pub(crate) use timebase::Timebase;
pub(crate) use traces::TraceScope;

use anyhow::{Context, Result, bail, ensure};
use events::{Events, Stamp};
use fields::Fields;
use happenings::{Happening, Mapped, happening};
use records::{AUXTRACE, Record};
use rustc_hash::FxHashMap;

/// The first bytes of a perf.data file.
pub const MAGIC: &[u8; 8] = b"PERFILE2";
const PIPED_HEADER_BYTES: u64 = 16;

const LOST: u32 = 2;
const SAMPLE: u32 = 9;
const AUX: u32 = 11;
const LOST_SAMPLES: u32 = 13;
const HEADER_ATTR: u32 = 64;
const HEADER_BUILD_ID: u32 = 67;
const AUXTRACE_INFO: u32 = 70;
const HEADER_FEATURE: u32 = 80;

const MISC_HAS_BUILD_ID_SIZE: u16 = 1 << 15;
/// The parts of the header that are read.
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
pub struct Recording<'a> {
    pub(crate) host: Option<String>,
    release: Option<String>,
    architecture: Option<String>,
    cpuid: Option<String>,
    events: Events,
    build_ids: FxHashMap<String, String>,
    /// In order of time.
    happenings: Vec<(Stamp, Happening)>,
    /// The words that describe an Intel PT recording.
    intel_pt: Option<Vec<u64>>,
    buffers: Vec<Buffer<'a>>,
    samples_by_event: Vec<u64>,
    /// perf reports the same loss in two kinds of record.
    lost: [u64; 2],
    full_buffers: u64,
    is_cut: bool,
    data: &'a [u8],
}

/// A piece of one processor's or thread's trace.
#[derive(Debug)]
struct Buffer<'a> {
    bytes: &'a [u8],
    offset: u64,
    /// The time-stamp counter when it was read.
    reference: u64,
    stream: u32,
    tid: u32,
    cpu: u32,
}

impl<'a> Recording<'a> {
    /// Reads a whole file. One that was cut short gives what it has.
    ///
    /// # Errors
    /// It is no perf.data file, or its header is damaged.
    pub fn read(file: &'a [u8]) -> Result<Self> {
        let mut header = Fields(file);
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
        recording.happenings.sort_by_key(|(stamp, _)| stamp.time);
        Ok(Self { data, is_cut: recording.is_cut || !is_whole, ..recording })
    }

    /// Gives the records.
    fn read_header(&mut self, mut header: Fields<'a>, file: &'a [u8]) -> Option<&'a [u8]> {
        let entry_bytes = header.u64().filter(|&size| size > 16)? as usize;
        let mut id_bytes = 0;
        for entry in header.section(file)?.0.chunks_exact(entry_bytes) {
            let (attributes, ids) = entry.split_at(entry_bytes - 16);
            let ids = Fields(ids).section(file)?;
            id_bytes = Some(id_bytes + ids.0.len()).filter(|&total| total <= file.len())?;
            self.events.add(attributes, ids);
        }
        let (offset, size) = (header.u64()?, header.u64()?);
        let mut rest = Fields(file.get(offset as usize..)?);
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

    fn read_feature(&mut self, feature: u64, mut body: Fields) -> Option<()> {
        match feature {
            FEATURE_BUILD_ID => {
                std::iter::from_fn(|| Record::take(&mut body)).for_each(|entry| _ = self.read_build_id(entry))
            }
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

    fn read_build_id(&mut self, Record { misc, mut body, .. }: Record) -> Option<()> {
        let (_pid, id) = (body.u32()?, body.bytes(24)?);
        let length = if misc & MISC_HAS_BUILD_ID_SIZE == 0 { 20 } else { id[20] };
        self.build_ids.insert(body.text(), Fields(id).build_id(length)?);
        Some(())
    }

    fn read_record(&mut self, record: Record, trailing: &'a [u8]) -> Option<()> {
        let mut body = record.body;
        match record.kind {
            SAMPLE => {
                let event = self.events.of_sample(body)?;
                self.samples_by_event.resize(self.events.all.len(), 0);
                self.samples_by_event[event] += 1;
            }
            LOST => self.lost[0] = self.lost[0].saturating_add(body.numbers().nth(1)?),
            LOST_SAMPLES => self.lost[1] = self.lost[1].saturating_add(body.u64()?),
            AUX => self.full_buffers += body.numbers().nth(2)? & 1,
            HEADER_ATTR => {
                let size = Fields(body.0.get(4..)?).u32()?;
                self.events.add(body.bytes(size.into())?, body);
            }
            HEADER_BUILD_ID => self.read_build_id(record)?,
            HEADER_FEATURE => self.read_feature(body.u64()?, body)?,
            AUXTRACE_INFO if body.u64()? as u32 == AUXTRACE_INTEL_PT => {
                self.intel_pt = Some(body.numbers().collect())
            }
            AUXTRACE => {
                let (_size, offset, reference) = (body.u64()?, body.u64()?, body.u64()?);
                let (stream, tid, cpu) = (body.u32()?, body.u32()?, body.u32()?);
                self.buffers.push(Buffer { bytes: trailing, offset, reference, stream, tid, cpu });
            }
            _ => self.happenings.push(happening(record, self.events.stamp(body).unwrap_or_default())?),
        }
        Some(())
    }

    /// What the recording lacks, a sentence each.
    pub(crate) fn caveats(&self, name: &str) -> Vec<String> {
        let cut = format!("{name} is cut short or damaged; what comes before that is shown.");
        let full = format!(
            "perf's trace buffer ran full {}, and data was lost; record with a larger `-m,SIZE`.",
            whycpu_text::counted(self.full_buffers, "time")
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
