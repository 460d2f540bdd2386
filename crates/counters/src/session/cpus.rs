//! The sets of whole CPUs, and of a cgroup on them.

use super::event_set::{EventSet, Following};
use super::{Session, refused};
use crate::Error;
use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use whycpu_linux::machine;
use whycpu_linux::perf::{OpenError, Scope};

impl Session {
    /// Takes up CPUs that have come online, and a cgroup that was made anew.
    pub(super) fn follow_cpus(&mut self) {
        self.follow_cgroup();
        if self.cpus.len() < self.present_cpus {
            for cpu in self.open_cpus().unwrap_or_default() {
                self.interrupted_cpus.insert(cpu);
                let _ = self.cpus[&cpu].1.start();
            }
        }
    }

    /// Opens the CPUs that have no set, and names them.
    pub(super) fn open_cpus(&mut self) -> Result<Vec<u32>, Error> {
        let mut opened = Vec::new();
        for cpu in machine::online_cpus()? {
            if self.cpus.contains_key(&cpu) {
                continue;
            }
            let scope = self
                .cgroup
                .as_ref()
                .map_or(Scope::Cpu(cpu), |file| Scope::Cgroup { folder: file.as_fd(), cpu });
            let set = match EventSet::open(&self.plan, scope, Following::default()) {
                Err(cause) if cause == OpenError::Gone || self.now.elapsed_ns > 0 => continue,
                set => set.map_err(|cause| refused(&format!("on CPU {cpu}"), cause))?,
            };
            let row = self.row_of_cpu(Some(cpu));
            self.cpus.insert(cpu, (row, set));
            opened.push(cpu);
        }
        Ok(opened)
    }

    /// A service that restarts gets a new cgroup under the old name.
    fn follow_cgroup(&mut self) {
        let inode = |file: &File| file.metadata().ok().map(|found| found.ino());
        let named = self.coverage.folder().and_then(|folder| File::open(folder).ok());
        if named.is_some() && named.as_ref().and_then(inode) != self.cgroup.as_ref().and_then(inode) {
            self.cgroup = named;
            self.cpus.clear();
        }
    }
}

pub(super) fn present_cpus() -> usize {
    let listed = std::fs::read_to_string("/sys/devices/system/cpu/present").ok();
    listed.and_then(|list| machine::parse_cpu_list(&list)).map_or(usize::MAX, |cpus| cpus.len())
}
