//! An event that samples stacks on a timer, and the records that it writes.
//!
//! The layouts are those of `linux/perf_event.h`, for the one set of fields that [`StackTimer`] asks for.

use super::ring::software_event;
use super::{Attributes, sys};
use crate::process::Mapping;

/// The most stack that the kernel copies for a sample.
pub const MAX_STACK_BYTES: u32 = 65_528;

/// What to sample. The timer needs no PMU.
#[derive(Clone, Copy, Debug)]
pub struct StackTimer {
    /// The CPU time between two samples.
    pub period_ns: u64,
    /// The user registers to copy, one bit each.
    pub registers: u64,
    /// How much of the user stack to copy.
    pub stack_bytes: u32,
    /// Whether to sample in the kernel too, which takes more rights.
    pub kernel: bool,
}

/// Something that happened to a thread.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    /// When, by [`crate::machine::monotonic_ns`].
    pub time_ns: u64,
    /// The thread's process.
    pub pid: u32,
    /// The thread.
    pub tid: u32,
    /// What happened.
    pub happening: Happening,
}

/// The kinds of [`Record`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum Happening {
    /// The timer found it running.
    Sampled(StackCopy),
    /// It mapped executable memory.
    Mapped(Mapping),
    /// This thread started it: as a new process if the two differ in `pid`.
    Born { parent_pid: u32, parent_tid: u32 },
    /// It changed its name, or got a new one by `exec`.
    Named { name: String, exec: bool },
    /// It exited.
    Exited,
    /// This many records, of any thread, found the ring full.
    Lost(u64),
}

/// A running thread's state.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StackCopy {
    /// The event that took it. A later event has a higher number.
    pub timer: u64,
    /// Its addresses in the kernel, innermost first.
    pub kernel: Vec<u64>,
    /// Its user registers. A kernel thread or a 32-bit one has none.
    pub registers: Vec<u64>,
    /// Its user stack, from the stack pointer up.
    pub stack: Vec<u8>,
    /// How many more periods it stands for than its own.
    pub repeats: u32,
}

impl StackTimer {
    /// The event's attributes. It starts at once, and threads born later inherit it.
    pub fn attributes(&self) -> Attributes {
        let mut attributes = software_event(sys::PERF_COUNT_SW_CPU_CLOCK);
        attributes.sample_period = self.period_ns;
        attributes.sample_type = u64::from(
            sys::PERF_SAMPLE_TID
                | sys::PERF_SAMPLE_TIME
                | sys::PERF_SAMPLE_ID
                | sys::PERF_SAMPLE_CALLCHAIN
                | sys::PERF_SAMPLE_REGS_USER
                | sys::PERF_SAMPLE_STACK_USER,
        );
        attributes.sample_regs_user = self.registers;
        attributes.sample_stack_user = self.stack_bytes;
        attributes.set_exclude_kernel((!self.kernel).into());
        attributes.set_exclude_callchain_kernel((!self.kernel).into());
        attributes.set_exclude_hv(1);
        attributes.set_exclude_idle(1);
        attributes.set_exclude_callchain_user(1);
        attributes.set_inherit(1);
        attributes.set_mmap(1);
        attributes.set_mmap2(1);
        attributes.set_comm(1);
        attributes.set_comm_exec(1);
        attributes.set_task(1);
        attributes.set_sample_id_all(1);
        attributes
    }

    /// Parses a record of this event, unless it is of no interest.
    pub fn parse(&self, record: &[u8]) -> Option<Record> {
        let mut fields = Fields(record);
        let (kind, flags) = (fields.half()?, u16::from_ne_bytes(fields.array()?));
        fields.bytes(2)?;
        if kind == sys::PERF_RECORD_SAMPLE {
            let (pid, tid, time_ns) = (fields.half()?, fields.half()?, fields.word()?);
            return Some(Record {
                time_ns,
                pid,
                tid,
                happening: Happening::Sampled(self.stack_copy(fields)?),
            });
        }
        // Every other record ends with the time and the event's id.
        let time_ns = Fields(record.last_chunk::<16>()?).word()?;
        let (pid, second) = (fields.half()?, fields.half()?);
        let (tid, happening) = match kind {
            sys::PERF_RECORD_MMAP2 => (second, Happening::Mapped(mapping(fields)?)),
            sys::PERF_RECORD_COMM => {
                let name = String::from_utf8_lossy(fields.text()?).into_owned();
                (
                    second,
                    Happening::Named { name, exec: u32::from(flags) & sys::PERF_RECORD_MISC_COMM_EXEC != 0 },
                )
            }
            sys::PERF_RECORD_FORK => {
                (fields.half()?, Happening::Born { parent_pid: second, parent_tid: fields.half()? })
            }
            sys::PERF_RECORD_EXIT => (fields.half()?, Happening::Exited),
            sys::PERF_RECORD_LOST => (0, Happening::Lost(fields.word()?)),
            _ => return None,
        };
        Some(Record { time_ns, pid, tid, happening })
    }

    fn stack_copy(&self, mut fields: Fields) -> Option<StackCopy> {
        let (timer, depth) = (fields.word()?, fields.word()?);
        let mut copy = StackCopy { timer, kernel: fields.words(depth)?, ..StackCopy::default() };
        // The highest values are no addresses, but say whose addresses follow.
        copy.kernel.retain(|&address| address < sys::PERF_CONTEXT_MAX);
        if fields.word()? != u64::from(sys::PERF_SAMPLE_REGS_ABI_64) {
            return Some(copy);
        }
        copy.registers = fields.words(self.registers.count_ones().into())?;
        let room = fields.word()?;
        if room > 0 {
            copy.stack = fields.bytes(room)?.get(..fields.word()? as usize)?.to_vec();
        }
        Some(copy)
    }
}

fn mapping(mut fields: Fields) -> Option<Mapping> {
    let (start, length, offset) = (fields.word()?, fields.word()?, fields.word()?);
    let (device, inode) = ((fields.half()?, fields.half()?), fields.word()?);
    let (_generation, _protection, _flags) = (fields.word()?, fields.half()?, fields.half()?);
    let end = start.checked_add(length)?;
    let mut mapping = Mapping { start, end, executable: true, offset, device, inode, ..Mapping::default() };
    mapping.set_path(fields.text()?);
    Some(mapping)
}

struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn bytes(&mut self, length: u64) -> Option<&'a [u8]> {
        self.0.split_off(..length as usize)
    }

    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.bytes(N as u64)?.try_into().ok()
    }

    fn half(&mut self) -> Option<u32> {
        self.array().map(u32::from_ne_bytes)
    }

    fn word(&mut self) -> Option<u64> {
        self.array().map(u64::from_ne_bytes)
    }

    fn words(&mut self, count: u64) -> Option<Vec<u64>> {
        Some(
            self.bytes(count.checked_mul(8)?)?
                .as_chunks()
                .0
                .iter()
                .copied()
                .map(u64::from_ne_bytes)
                .collect(),
        )
    }

    fn text(&self) -> Option<&'a [u8]> {
        Some(std::ffi::CStr::from_bytes_until_nul(self.0).ok()?.to_bytes())
    }
}
