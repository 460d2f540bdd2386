//! Control groups, in version 1 and 2 and where both are mounted.

mod cpu;
mod find;
mod mounts;

pub use cpu::{Quota, Throttling, count_cpus};
pub use mounts::Mounts;

use std::fs;
use std::path::{Path, PathBuf};

/// The interface of a cgroup.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Version {
    /// A tree for each controller.
    V1,
    /// One tree for all controllers.
    V2,
}

/// One cgroup that is mounted here.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Cgroup {
    /// Its interface.
    pub version: Version,
    /// Its path in its tree, as `/proc/PID/cgroup` shows it.
    pub path: PathBuf,
    /// The folder that holds its files.
    pub folder: PathBuf,
    mount_point: PathBuf,
}

impl Cgroup {
    /// Its parent, unless it is the highest cgroup that can be seen from here.
    pub fn parent(&self) -> Option<Self> {
        (self.folder != self.mount_point).then_some(())?;
        Some(Self { path: self.path.parent()?.into(), folder: self.folder.parent()?.into(), ..self.clone() })
    }

    /// Itself and its visible ancestors, nearest first.
    pub fn lineage(&self) -> impl Iterator<Item = Self> + use<> {
        std::iter::successors(Some(self.clone()), Self::parent)
    }

    /// Whether it is the root of the machine's tree, and not just of a container's view of that.
    pub fn is_machine_root(&self) -> bool {
        match self.version {
            Version::V1 => self.folder.join("release_agent").exists(),
            Version::V2 => self.folder == self.mount_point && !self.folder.join("cgroup.events").exists(),
        }
    }

    /// Itself and every cgroup below it, parents first.
    pub fn subtree(&self) -> Vec<Self> {
        let mut found = vec![self.clone()];
        let mut next = 0;
        while let Some(parent) = found.get(next).cloned() {
            let entries = fs::read_dir(&parent.folder).into_iter().flatten().flatten();
            let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
            found.extend(folders.map(|entry| parent.child(entry.file_name().as_ref())));
            next += 1;
        }
        found
    }

    /// The processes in it and below it, sorted. whycpu itself is left out.
    pub fn pids(&self) -> Vec<u32> {
        let lists: Vec<String> =
            self.subtree().iter().filter_map(|group| group.read("cgroup.procs")).collect();
        let listed = lists.iter().flat_map(|list| list.lines()).filter_map(|line| line.parse().ok());
        // A process outside our PID namespace is listed as 0.
        let mut pids: Vec<u32> = listed.filter(|&pid| pid != 0 && pid != std::process::id()).collect();
        pids.sort_unstable();
        pids.dedup();
        pids
    }

    /// The text of one of its files, without the last line end.
    pub fn read(&self, file: &str) -> Option<String> {
        let mut text = fs::read_to_string(self.folder.join(file)).ok()?;
        text.truncate(text.trim_end().len());
        Some(text)
    }

    fn child(&self, relative: &Path) -> Self {
        let below = |base: &Path| base.components().chain(relative.components()).collect();
        Self { path: below(&self.path), folder: below(&self.folder), ..self.clone() }
    }
}

#[cfg(test)]
mod tests;
