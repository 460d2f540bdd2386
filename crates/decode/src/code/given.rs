//! The code that the command line or a sideband file puts at its addresses.

use super::files::OpenedFile;
use super::{CodeFile, CodeMap, CodeMapping, ElfSpec, FileIdentity, KERNEL_ADDRESSES, Placement, RawSpec};
use anyhow::{Context, Result, ensure};
use std::path::Path;
use whycpu_address::{LoadBias, RunAddress};
use whycpu_pt::Task;
use whycpu_pt::sideband::Sideband;

impl CodeMap {
    pub fn add_elf(&mut self, ElfSpec { path, base }: &ElfSpec) -> Result<()> {
        let opened = self.open_given(path)?;
        let image = opened.image.clone().filter(|image| image.code_segments().next().is_some());
        let image = image.with_context(|| {
            format!(
                "{} is no ELF executable or library; give other code with --raw FILE:BASE",
                path.display()
            )
        })?;
        let bias =
            base.map(|base| LoadBias::between(image.lowest_address(), RunAddress(base))).unwrap_or_default();
        let file = self.add_given(path, opened);
        for (address, bytes) in image.code_segments() {
            let start = bias.loaded(address);
            let addresses = start..start.saturating_add(bytes.len() as u64);
            self.spaces.add_override(CodeMapping { addresses, file, placement: Placement::Biased(bias) });
        }
        Ok(())
    }

    pub fn add_raw(&mut self, RawSpec { path, offsets, base }: &RawSpec) -> Result<()> {
        let opened = self.open_given(path)?;
        let size = opened.bytes.as_ref().map_or(0, |bytes| bytes.len() as u64);
        ensure!(
            offsets.start < size,
            "{} has {size} bytes, and none at offset {}",
            path.display(),
            offsets.start
        );
        let addresses =
            RunAddress(*base)..RunAddress(*base).saturating_add(offsets.end.min(size) - offsets.start);
        let file = self.add_given(path, opened);
        self.spaces.add_override(CodeMapping {
            addresses,
            file,
            placement: Placement::Offset(offsets.start),
        });
        Ok(())
    }

    /// Adds a mapping, in no space yet, for a kernel of which the recording tells nothing.
    pub fn add_unknown_kernel(&mut self) -> u32 {
        let file =
            self.file(FileIdentity { path: whycpu_profile::KERNEL_MODULE.into(), ..FileIdentity::default() });
        self.spaces.add_mapping(CodeMapping {
            addresses: KERNEL_ADDRESSES,
            file,
            placement: Placement::Kernel,
        })
    }

    fn open_given(&self, path: &Path) -> Result<OpenedFile> {
        OpenedFile::at(path, path, &self.search).with_context(|| format!("cannot open {}", path.display()))
    }

    fn add_given(&mut self, path: &Path, opened: OpenedFile) -> u32 {
        let identity = FileIdentity { path: path.to_string_lossy().into_owned(), ..FileIdentity::default() };
        self.files.push(CodeFile::new(identity, Some(opened)));
        self.files.len() as u32 - 1
    }

    /// Adds the mappings of a sideband file that lies in the folder `beside`. Gives the task that runs until
    /// a PIP packet names one, which has the mappings of all.
    pub fn add_sideband(&mut self, sideband: &Sideband, beside: &Path) -> Task {
        let shared = self.spaces.empty(None);
        let all = self.spaces.empty(Some(shared));
        if self.search.kernel.is_some() || self.search.kallsyms.is_some() {
            let kernel = self.add_unknown_kernel();
            self.spaces.overlay(shared, kernel);
        }
        for line in &sideband.mappings {
            // Every machine has a file at the path of a system library, and a sideband has no build ids.
            let is_system = line.path.starts_with("/usr/") || line.path.starts_with("/lib");
            let mapped = Some(line.offset..line.offset.saturating_add(line.length));
            let mapped = mapped
                .filter(|it| is_system && sideband.config.cpu.is_some() && it.start > 0 && !it.is_empty());
            let file = self.file(FileIdentity {
                path: line.path.clone(),
                beside: beside.into(),
                mapped,
                ..FileIdentity::default()
            });
            let rest = || {
                let bytes = self.files[file as usize].open(&self.search).as_ref().ok()?.bytes.as_ref()?;
                (bytes.len() as u64).checked_sub(line.offset)
            };
            let length = if line.length == 0 { rest().unwrap_or(1) } else { line.length };
            let addresses = RunAddress(line.address)..RunAddress(line.address).saturating_add(length);
            let mapping = self.spaces.add_mapping(CodeMapping {
                addresses,
                file,
                placement: Placement::Offset(line.offset),
            });
            if line.cr3 >> 12 == 0 {
                self.spaces.overlay(shared, mapping);
                continue;
            }
            self.processes.entry((shared, 0)).or_insert(Task { space: shared, ..Task::default() });
            let new = || Task { pid: line.pid, tid: line.pid, space: self.spaces.empty(Some(shared)) };
            let own = self.processes.entry((shared, line.cr3 >> 12)).or_insert_with(new).space;
            [own, all].into_iter().for_each(|space| self.spaces.overlay(space, mapping));
        }
        let pid = sideband.mappings.first().map(|first| first.pid);
        let pid = pid.filter(|&pid| sideband.mappings.iter().all(|line| line.pid == pid)).unwrap_or(0);
        Task { pid, tid: pid, space: all }
    }
}
