//! The sideband records, which tell what threads did besides running: map code, change name, fork, or switch.

use super::events::RecordedEvent;
use super::fields::FieldReader;
use super::records::PerfRecord;
use linux_perf_event_reader::constants::{
    PERF_RECORD_MISC_FORK_EXEC, PERF_RECORD_MISC_MMAP_BUILD_ID, PERF_RECORD_MISC_MMAP_DATA,
};
use linux_perf_event_reader::{ContextSwitchRecord, CpuMode, EventRecord, Mmap2FileId, RawData, RecordType};
use whycpu_address::RunAddress;

const PROT_EXEC: u32 = 4;
/// Where an MMAP2 record has the length of its build id.
const BUILD_ID_LENGTH_OFFSET: usize = 32;
pub(super) const MAX_BUILD_ID_BYTES: u8 = 20;

#[derive(Debug)]
pub(super) struct SidebandRecord {
    pub pid: u32,
    pub tid: u32,
    pub time: u64,
    pub cpu: Option<u32>,
    pub change: TaskChange,
}

#[derive(Debug)]
pub(super) enum TaskChange {
    Mmap(Box<Mmap>),
    /// The thread has a new name, which it may have got by an `exec`.
    Comm {
        name: Box<str>,
        is_exec: bool,
    },
    /// The thread began. For one that was already running perf makes the record up, and lists its mappings anew.
    Fork {
        parent_pid: u32,
        parent_tid: u32,
        inherits_mappings: bool,
    },
    SwitchIn,
    SwitchOut,
}

/// A mapping of code.
#[derive(Debug)]
pub(super) struct Mmap {
    pub start: RunAddress,
    pub length: u64,
    pub offset: u64,
    pub path: String,
    pub build_id: Option<String>,
    pub mode: CpuMode,
}

impl SidebandRecord {
    /// Parses a `record` of `event`, unless it is damaged or tells nothing that a profile needs.
    pub fn parse(record: PerfRecord, event: &RecordedEvent) -> Option<Self> {
        let (raw, has) = (event.raw(record), |flag: u16| record.misc & flag != 0);
        let has_build_id = raw.record_type == RecordType::MMAP2 && has(PERF_RECORD_MISC_MMAP_BUILD_ID);
        if has_build_id && *record.body.0.get(BUILD_ID_LENGTH_OFFSET)? > MAX_BUILD_ID_BYTES {
            // The library would panic.
            return None;
        }
        let text = |data: RawData| FieldReader(&data.as_slice()).text();
        let mmap = |start, length, offset, path, build_id| {
            let mode = CpuMode::from_misc(record.misc);
            TaskChange::Mmap(Box::new(Mmap {
                start: RunAddress(start),
                length,
                offset,
                path: text(path),
                build_id,
                mode,
            }))
        };
        let common = raw.common_data().unwrap_or_default();
        let (pid, tid, change) = match raw.parse().ok()? {
            EventRecord::Mmap(it) if it.is_executable => {
                (it.pid, it.tid, mmap(it.address, it.length, it.page_offset, it.path, None))
            }
            EventRecord::Mmap2(it) if !has(PERF_RECORD_MISC_MMAP_DATA) && may_be_code(it.protection) => {
                let build_id = match &it.file_id {
                    Mmap2FileId::BuildId(id) => FieldReader(id).build_id(),
                    Mmap2FileId::InodeAndVersion(_) => None,
                };
                (it.pid, it.tid, mmap(it.address, it.length, it.page_offset, it.path, build_id))
            }
            EventRecord::Comm(it) => {
                (it.pid, it.tid, TaskChange::Comm { name: text(it.name).into(), is_exec: it.is_execve })
            }
            EventRecord::Fork(it) => {
                let (parent_pid, parent_tid) = (it.ppid as u32, it.ptid as u32);
                let inherits_mappings = !has(PERF_RECORD_MISC_FORK_EXEC);
                (it.pid, it.tid, TaskChange::Fork { parent_pid, parent_tid, inherits_mappings })
            }
            EventRecord::ContextSwitch(switch) => {
                let is_in = matches!(switch, ContextSwitchRecord::In { .. });
                let change = if is_in { TaskChange::SwitchIn } else { TaskChange::SwitchOut };
                (common.pid.unwrap_or(0), common.tid.unwrap_or(0), change)
            }
            _ if raw.record_type == RecordType::ITRACE_START => {
                let mut body = record.body;
                (body.u32()? as i32, body.u32()? as i32, TaskChange::SwitchIn)
            }
            _ => return None,
        };
        Some(Self {
            pid: pid as u32,
            tid: tid as u32,
            time: common.timestamp.unwrap_or(0),
            cpu: common.cpu,
            change,
        })
    }
}

/// Old versions of perf write no protection, and `perf inject --jit` writes the mode of its file in its place.
fn may_be_code(protection: u32) -> bool {
    !(1..PROT_EXEC).contains(&protection)
}
