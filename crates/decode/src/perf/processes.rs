//! The recorded processes: their names, and their address spaces over time.

use super::PerfFile;
use super::sideband::{Mmap, SidebandRecord, TaskChange};
use crate::code::{CodeMap, CodeMapping, FileIdentity, KERNEL_ADDRESSES, Placement};
use anyhow::Result;
use linux_perf_event_reader::CpuMode;
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use std::path::Path;
use whycpu_address::RunAddress;
use whycpu_profile::KERNEL_MODULE;
use whycpu_symbols::JitNames;

/// The module of executable memory that is no file.
pub(crate) const GENERATED_CODE: &str = "[jit]";
/// How the names of such memory start.
const ANONYMOUS: [&str; 7] = ["//", "/dev/zero", "/anon_hugepage", "/SYSV", "[anon", "[heap]", "[stack"];

/// perf names the kernel so, followed by the symbol that the mapping's offset is the address of.
const KERNEL: &str = "[kernel.kallsyms]";
const KERNEL_PID: u32 = u32::MAX;

#[derive(Debug, Default)]
pub(crate) struct Processes {
    /// The mapping of the kernel, if the recording has one.
    pub kernel_mapping: Option<u32>,
    /// The space that has only the kernel.
    kernel_space: u32,
    /// Each process's spaces, with the time from which each holds.
    spaces: FxHashMap<u32, Vec<(u64, u32)>>,
    /// Each thread's process and last name.
    threads: FxHashMap<u32, (u32, String)>,
    /// When each process was forked, if it inherited its parent's mappings.
    forks: FxHashMap<u32, u64>,
    /// The jitdump files that each process announced by mapping them.
    jitdumps: FxHashMap<u32, BTreeSet<String>>,
}

impl Processes {
    /// Adds the mappings of `recording`, which lies in the folder `beside`, to `code`.
    pub fn replay(recording: &PerfFile, beside: &Path, code: &mut CodeMap) -> Result<Self> {
        let mut all = Self { kernel_space: code.spaces.empty(None), ..Self::default() };
        for &SidebandRecord { pid, tid, time, ref change, .. } in &recording.sideband {
            let current = all.latest_space(pid);
            let next = match change {
                TaskChange::Mmap(mmap) if pid == KERNEL_PID => {
                    if let Some(mapping) = kernel_mapping(recording, mmap, beside, code) {
                        let mapping = *all.kernel_mapping.insert(code.spaces.add_mapping(mapping));
                        code.spaces.overlay(all.kernel_space, mapping);
                    }
                    None
                }
                TaskChange::Mmap(mmap) if matches!(mmap.mode, CpuMode::GuestKernel | CpuMode::GuestUser) => {
                    None
                }
                TaskChange::Mmap(mmap) => {
                    if JitNames::is_jitdump(Path::new(&mmap.path)) {
                        all.jitdumps.entry(pid).or_default().insert(mmap.path.clone());
                    }
                    let space = current.unwrap_or_else(|| code.spaces.empty(Some(all.kernel_space)));
                    let mapping = user_mapping(recording, pid, mmap, beside, code);
                    Some(code.spaces.map(space, mapping))
                }
                TaskChange::Comm { name, is_exec } => {
                    all.threads.insert(tid, (pid, name.to_string()));
                    current.filter(|_| *is_exec).map(|space| code.spaces.exec(space))
                }
                &TaskChange::Fork { parent_pid, parent_tid, inherits_mappings } => {
                    all.threads.insert(tid, (pid, all.name(parent_tid).unwrap_or_default().to_owned()));
                    let inherited =
                        all.latest_space(parent_pid).filter(|_| inherits_mappings && parent_pid != pid);
                    all.forks.extend(inherited.map(|_| (pid, time)));
                    inherited.map(|space| code.spaces.fork(space))
                }
                TaskChange::SwitchIn | TaskChange::SwitchOut => None,
            };
            if let Some(next) = next.filter(|&next| Some(next) != current) {
                all.spaces.entry(pid).or_default().push((time, next));
            }
            code.spaces.check_work()?;
        }
        Ok(all)
    }

    pub fn name(&self, tid: u32) -> Option<&str> {
        self.threads.get(&tid).map(|(_, name)| name.as_str()).filter(|name| !name.is_empty())
    }

    pub fn forked_at(&self, pid: u32) -> Option<u64> {
        self.forks.get(&pid).copied()
    }

    pub fn jitdumps(&self, pid: u32) -> impl Iterator<Item = &String> {
        self.jitdumps.get(&pid).into_iter().flatten()
    }

    pub(super) fn pid(&self, tid: u32) -> u32 {
        self.threads.get(&tid).map_or(tid, |&(pid, _)| pid)
    }

    /// The space that `pid` had at `time`, and the later ones with their times.
    pub fn spaces_from(&self, pid: u32, time: u64) -> (u32, &[(u64, u32)]) {
        let Some(history) = self.spaces.get(&pid) else { return (self.kernel_space, &[]) };
        let passed = history.partition_point(|&(from, _)| from <= time).max(1);
        (history[passed - 1].1, &history[passed..])
    }

    fn latest_space(&self, pid: u32) -> Option<u32> {
        Some(self.spaces.get(&pid)?.last()?.1)
    }
}

/// `None` for a kernel module. Modules count as part of the kernel, because kallsyms has their names too, and only
/// a copy of `/proc/kcore` has their code as it was linked.
fn kernel_mapping(
    recording: &PerfFile,
    mmap: &Mmap,
    beside: &Path,
    code: &mut CodeMap,
) -> Option<CodeMapping> {
    let symbol = mmap.path.strip_prefix(KERNEL)?;
    // perf writes 0 where the kernel hides its addresses.
    let kernel_anchor = (mmap.offset != 0).then(|| (symbol.to_owned(), RunAddress(mmap.offset)));
    let identity = identity(recording, KERNEL, mmap, beside);
    let file = code.file(FileIdentity { path: KERNEL_MODULE.into(), kernel_anchor, ..identity });
    Some(CodeMapping { addresses: KERNEL_ADDRESSES, file, placement: Placement::Kernel })
}

fn user_mapping(
    recording: &PerfFile,
    pid: u32,
    mmap: &Mmap,
    beside: &Path,
    code: &mut CodeMap,
) -> CodeMapping {
    let (identity, offset) = if ANONYMOUS.iter().any(|start| mmap.path.starts_with(start)) {
        // With its address for an offset, no part of it seems to replace another.
        (
            FileIdentity { path: GENERATED_CODE.into(), creator: Some(pid), ..FileIdentity::default() },
            mmap.start.0,
        )
    } else {
        (identity(recording, &mmap.path, mmap, beside), mmap.offset)
    };
    let addresses = mmap.start..mmap.start.saturating_add(mmap.length);
    CodeMapping { addresses, file: code.file(identity), placement: Placement::Offset(offset) }
}

fn identity(recording: &PerfFile, path: &str, mmap: &Mmap, beside: &Path) -> FileIdentity {
    FileIdentity {
        path: path.into(),
        build_id: mmap.build_id.as_ref().or(recording.build_ids.get(path)).cloned(),
        beside: beside.into(),
        release: recording.release.clone(),
        ..FileIdentity::default()
    }
}
