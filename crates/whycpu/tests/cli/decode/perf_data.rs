//! Writes perf.data files with Intel PT traces, which only a machine with that hardware could record.

use whycpu_pt::sideband::Mapping;

const PMU_TYPE: u64 = 8;
const EVENT_ID: u64 = 1;
const TSC_BIT: u64 = 1 << 10;
pub const ANY_CPU: u32 = u32::MAX;

/// A thread on a processor at a time, in nanoseconds that equal time-stamp ticks.
#[derive(Clone, Copy)]
pub struct Stamp {
    pub pid: u32,
    pub tid: u32,
    pub cpu: u32,
    pub time: u64,
}

pub struct PerfData {
    records: Vec<u8>,
    is_per_cpu: bool,
}

pub fn words(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

pub fn pair(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

fn padded(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.resize(bytes.len().next_multiple_of(8), 0);
    bytes
}

pub fn text(text: &str) -> Vec<u8> {
    padded([text.as_bytes(), &[0]].concat())
}

pub fn record(kind: u32, misc: u16, body: &[u8]) -> Vec<u8> {
    [&kind.to_le_bytes()[..], &misc.to_le_bytes(), &(body.len() as u16 + 8).to_le_bytes(), body].concat()
}

impl PerfData {
    /// A recording for each processor has times. One for each thread has none.
    pub fn new(is_per_cpu: bool) -> Self {
        let per_cpu = u64::from(is_per_cpu);
        let info = words(&[1, PMU_TYPE, 0, 1, 0, 1, TSC_BIT, 1 << 11, 2 * per_cpu, 0, per_cpu]);
        Self { records: record(70, 0, &info), is_per_cpu }
    }

    fn stamped(&mut self, kind: u32, misc: u16, body: &[u8], Stamp { pid, tid, cpu, time }: Stamp) {
        let stamp = words(&[pair(pid, tid), time, cpu.into(), EVENT_ID]);
        self.records.extend(record(kind, misc | 2, &[body, &stamp].concat()));
    }

    /// The thread starts the program `name`, which has `mappings`.
    pub fn exec(&mut self, at: Stamp, name: &str, mappings: &[Mapping]) {
        self.stamped(3, 1 << 13, &[words(&[pair(at.pid, at.tid)]), text(name)].concat(), at);
        mappings.iter().for_each(|mapping| self.map(at, mapping));
    }

    pub fn map(&mut self, at: Stamp, Mapping { address, length, offset, path, .. }: &Mapping) {
        let fields = words(&[pair(at.pid, at.tid), *address, *length, *offset, 0, 0, 0, pair(5, 2)]);
        self.stamped(10, 0, &[fields, text(path)].concat(), at);
    }

    /// The thread starts the process `child`.
    pub fn fork(&mut self, at: Stamp, child: u32) {
        self.stamped(7, 0, &words(&[pair(child, at.pid), pair(child, at.tid), at.time]), at);
    }

    /// Puts the records so far into one, as `perf record -z` does. `pack` is the compressor.
    pub fn compress(&mut self, pack: impl Fn(&[u8]) -> Vec<u8>) {
        self.records = record(81, 0, &pack(&self.records));
    }

    /// The thread gets its processor, or gives it up.
    pub fn switch(&mut self, at: Stamp, is_out: bool) {
        self.stamped(14, u16::from(is_out) << 13, &[], at);
    }

    /// A whole trace, in buffers of `piece` bytes.
    pub fn trace(&mut self, at: Stamp, trace: &[u8], piece: usize) {
        let stream = if at.cpu == ANY_CPU { 0 } else { at.cpu };
        for (index, bytes) in trace.chunks(piece).enumerate() {
            let bytes = padded(bytes.to_vec());
            let fields =
                [bytes.len() as u64, (index * piece) as u64, at.time, pair(stream, at.tid), at.cpu.into()];
            self.records.extend([record(71, 0, &words(&fields)), bytes].concat());
        }
    }

    pub fn finish(self, is_piped: bool) -> Vec<u8> {
        let config = 1 << 13 | if self.is_per_cpu { TSC_BIT } else { 0 };
        let (fields, user_only, stamps_all) = (0x1_0087, 0x60, 1 << 18);
        let mut attributes = words(&[PMU_TYPE | 112 << 32, config, 1, fields, 0, user_only | stamps_all]);
        attributes.resize(112, 0);
        let header = match is_piped {
            true => [words(&[16]), record(64, 0, &[attributes, words(&[EVENT_ID])].concat())].concat(),
            false => {
                let sections = words(&[104, 128, 104, 128, 240, self.records.len() as u64, 0, 0, 0, 0, 0, 0]);
                [sections, attributes, words(&[232, 8, EVENT_ID])].concat()
            }
        };
        [b"PERFILE2", &header[..], &self.records].concat()
    }
}
