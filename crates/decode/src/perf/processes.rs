//! The recorded processes: their names, and their address spaces over time.

use super::{Happening, Mapped, Recording};
use crate::code::{CodeMap, FileIdentity, KERNEL_ADDRESSES, Mapping, Placement};
use anyhow::Result;
use rustc_hash::FxHashMap;
use std::path::Path;
use whycpu_profile::KERNEL_MODULE;

/// perf names the kernel so, followed by the symbol that the mapping's offset is the address of.
const KERNEL: &str = "[kernel.kallsyms]";
const KERNEL_PID: u32 = u32::MAX;

#[derive(Debug, Default)]
pub(crate) struct Processes {
    /// The space that has only the kernel.
    kernel: u32,
    /// Each process's spaces, with the time from which each holds.
    spaces: FxHashMap<u32, Vec<(u64, u32)>>,
    /// Each thread's process and last name.
    threads: FxHashMap<u32, (u32, String)>,
}

impl Processes {
    /// Adds the mappings of `recording`, which lies in the folder `beside`, to `code`.
    pub fn replay(recording: &Recording, beside: &Path, code: &mut CodeMap) -> Result<Self> {
        let mut all = Self { kernel: code.spaces.empty(None), ..Self::default() };
        for (stamp, happening) in &recording.happenings {
            let current = all.spaces.get(&stamp.pid).and_then(|history| Some(history.last()?.1));
            let next = match happening {
                Happening::Mapped(mapped) if stamp.pid == KERNEL_PID && !mapped.path.starts_with(KERNEL) => {
                    None
                }
                Happening::Mapped(mapped) if stamp.pid == KERNEL_PID => {
                    let mapping = mapping(recording, mapped, beside, code);
                    let mapping = code.spaces.add_mapping(mapping);
                    code.spaces.overlay(all.kernel, mapping);
                    None
                }
                Happening::Mapped(mapped) => {
                    let space = current.unwrap_or_else(|| code.spaces.empty(Some(all.kernel)));
                    let mapping = mapping(recording, mapped, beside, code);
                    Some(code.spaces.map(space, mapping))
                }
                Happening::Named { name, exec } => {
                    all.threads.insert(stamp.tid, (stamp.pid, name.to_string()));
                    current.filter(|_| *exec).map(|space| code.spaces.exec(space))
                }
                &Happening::Born { parent: (pid, tid), inherits } => {
                    all.threads.insert(stamp.tid, (stamp.pid, all.name(tid).unwrap_or_default().to_owned()));
                    let parent = all.spaces.get(&pid).filter(|_| inherits && pid != stamp.pid);
                    parent.and_then(|history| history.last()).map(|&(_, space)| code.spaces.fork(space))
                }
                Happening::SwitchedIn | Happening::SwitchedOut => None,
            };
            if let Some(next) = next.filter(|&next| Some(next) != current) {
                all.spaces.entry(stamp.pid).or_default().push((stamp.time, next));
            }
            code.spaces.check_work()?;
        }
        Ok(all)
    }

    pub fn name(&self, tid: u32) -> Option<&str> {
        self.threads.get(&tid).map(|(_, name)| name.as_str()).filter(|name| !name.is_empty())
    }

    pub(super) fn pid(&self, tid: u32) -> u32 {
        self.threads.get(&tid).map_or(tid, |&(pid, _)| pid)
    }

    /// The space that `pid` had at `time`, and the later ones with their times.
    pub(super) fn spaces_from(&self, pid: u32, time: u64) -> (u32, &[(u64, u32)]) {
        let Some(history) = self.spaces.get(&pid) else { return (self.kernel, &[]) };
        let passed = history.partition_point(|&(from, _)| from <= time).max(1);
        (history[passed - 1].1, &history[passed..])
    }
}

fn mapping(recording: &Recording, mapped: &Mapped, beside: &Path, code: &mut CodeMap) -> Mapping {
    let (listed_as, path, placement) = match mapped.path.strip_prefix(KERNEL) {
        Some(name) => {
            (KERNEL, KERNEL_MODULE, Placement::Kernel { name: name.into(), address: mapped.offset })
        }
        // Anonymous memory has its address for an offset.
        None if mapped.path.starts_with("//") => ("", "[jit]", Placement::Offset(mapped.start)),
        None => (mapped.path.as_str(), mapped.path.as_str(), Placement::Offset(mapped.offset)),
    };
    let build_id = mapped.build_id.as_ref().or(recording.build_ids.get(listed_as)).cloned();
    let release = recording.release.clone();
    let wanted = FileIdentity { path: path.into(), build_id, beside: beside.into(), release, mapped: None };
    // Modules count as part of the kernel: its list has their names, and only its core their linked code.
    let addresses = if listed_as == KERNEL {
        KERNEL_ADDRESSES
    } else {
        mapped.start..mapped.start.saturating_add(mapped.length)
    };
    Mapping { addresses, file: code.file(wanted), placement }
}
