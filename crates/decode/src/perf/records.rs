//! The stream of records in a perf.data file.

use super::fields::FieldReader;
use anyhow::{Context, Result, ensure};
use linux_perf_event_reader::constants::PERF_RECORD_SAMPLE;
use zstd::stream::raw::{Decoder, Operation};

const TRACING_DATA: u32 = 66;
pub(super) const AUXTRACE: u32 = 71;
const COMPRESSED: u32 = 81;
const COMPRESSED_WITH_SIZE: u32 = 83;

const HEADER_BYTES: u16 = 8;
const INFLATE_STEP: usize = 256 << 10;
/// Compressed records may grow to this many times the size of all records. Stack copies reach a few hundred.
const MAX_INFLATION: usize = 2000;
/// Records other than samples are kept in memory, so each of their bytes counts this many times towards that limit.
const WEIGHT_OF_OTHERS: usize = 20;
/// Every record counts as at least this many bytes, which bounds the number of records too.
const LIGHTEST_RECORD: usize = 1000;

#[derive(Clone, Copy, Debug)]
pub(super) struct PerfRecord<'a> {
    pub kind: u32,
    pub misc: u16,
    pub body: FieldReader<'a>,
}

impl<'a> PerfRecord<'a> {
    /// Takes the next record off `rest`, if all of it is there.
    pub fn take(rest: &mut FieldReader<'a>) -> Option<Self> {
        let mut fields = *rest;
        let (kind, misc, size) = (fields.u32()?, fields.u16()?, fields.u16()?);
        let body = FieldReader(fields.bytes(size.checked_sub(HEADER_BYTES)?.into())?);
        *rest = fields;
        Some(Self { kind, misc, body })
    }
}

/// Gives `each` every record in `data`, with the bytes that follow it if it has any. Tells whether the data
/// ends with a whole record.
pub(super) fn for_each<'a>(data: &'a [u8], mut each: impl FnMut(PerfRecord, &'a [u8])) -> Result<bool> {
    let mut rest = FieldReader(data);
    let mut inflater = Inflater { decoder: None, pending: Vec::new(), allowance: data.len() * MAX_INFLATION };
    while let Some(record) = PerfRecord::take(&mut rest) {
        let mut body = record.body;
        let trailing = match record.kind {
            AUXTRACE => body.u64(),
            TRACING_DATA => body.u32().map(u64::from),
            COMPRESSED | COMPRESSED_WITH_SIZE => {
                let packed = if record.kind == COMPRESSED {
                    None
                } else {
                    body.u64().and_then(|size| body.bytes(size))
                };
                inflater.feed(packed.unwrap_or(body.0), &mut |record| each(record, &[]))?;
                continue;
            }
            _ => None,
        };
        let Some(trailing) = rest.bytes(trailing.unwrap_or(0)) else {
            each(record, rest.0);
            return Ok(false);
        };
        each(record, trailing);
    }
    Ok(rest.0.is_empty())
}

/// The compressed records of a file form one zstd stream.
struct Inflater {
    decoder: Option<Decoder<'static>>,
    /// The start of a record whose end is yet to come.
    pending: Vec<u8>,
    /// How many more bytes the stream may expand to.
    allowance: usize,
}

impl Inflater {
    fn feed(&mut self, mut packed: &[u8], each: &mut dyn FnMut(PerfRecord)) -> Result<()> {
        let decoder = match &mut self.decoder {
            Some(decoder) => decoder,
            none => none.insert(Decoder::new()?),
        };
        loop {
            let kept = self.pending.len();
            ensure!(kept <= u16::MAX.into(), "a compressed record is damaged");
            self.pending.resize(kept + INFLATE_STEP, 0);
            let status = decoder.run_on_buffers(packed, &mut self.pending[kept..]);
            let status = status.context("a compressed record is damaged")?;

            packed = &packed[status.bytes_read..];
            self.pending.truncate(kept + status.bytes_written);
            let mut rest = FieldReader(&self.pending);
            while let Some(record) = PerfRecord::take(&mut rest) {
                let weight = record.body.0.len()
                    * if record.kind == PERF_RECORD_SAMPLE { 1 } else { WEIGHT_OF_OTHERS };
                self.allowance = self
                    .allowance
                    .checked_sub(weight.max(LIGHTEST_RECORD))
                    .context("its compressed records expand further than real ones do; record without -z")?;
                each(record);
            }
            self.pending.drain(..self.pending.len() - rest.0.len());
            if packed.is_empty() && status.bytes_written < INFLATE_STEP {
                return Ok(());
            }
        }
    }
}
