//! Where the cgroup trees are mounted, and which cgroup a thread is in.

use super::{Cgroup, Version};
use crate::process::Process;
use std::path::{Component, Path, PathBuf};

/// The cgroup file systems that whycpu can see.
#[derive(Clone, Debug, Default)]
pub struct Mounts(pub(super) Vec<Mount>);

#[derive(Clone, Debug)]
pub(super) struct Mount {
    /// The cgroup at the mount point.
    pub top: Cgroup,
    /// In version 1, the options name the controllers.
    options: String,
}

impl Mount {
    fn has(&self, controller: &str) -> bool {
        self.top.version == Version::V1 && lists(&self.options, controller)
    }

    pub fn at(&self, path: &Path) -> Option<Cgroup> {
        let relative = path.strip_prefix(&self.top.path).ok()?;
        // A cgroup outside our cgroup namespace has a path that starts with `/..`.
        relative.components().all(|part| part != Component::ParentDir).then(|| self.top.child(relative))
    }
}

fn lists(list: &str, name: &str) -> bool {
    list.split(',').any(|item| item == name)
}

impl Mounts {
    /// Reads whycpu's own mount table.
    pub fn read() -> Self {
        Self::parse(&String::from_utf8_lossy(&std::fs::read("/proc/self/mountinfo").unwrap_or_default()))
    }

    /// Parses the text of a `mountinfo` file.
    pub fn parse(mountinfo: &str) -> Self {
        let mount = |line: &str| {
            let (place, kind) = line.split_once(" - ")?;
            let mut kind = kind.split(' ');
            let version = match kind.next()? {
                "cgroup" => Version::V1,
                "cgroup2" => Version::V2,
                _ => return None,
            };
            let unescape = |field: &str| PathBuf::from(field.replace("\\040", " ").replace("\\134", "\\"));
            let mut place = place.split(' ').skip(3).map(unescape);
            let (path, folder) = (place.next()?, place.next()?);
            let top = Cgroup { version, path, mount_point: folder.clone(), folder };
            Some(Mount { top, options: kind.nth(1)?.to_owned() })
        };
        // A later mount hides an earlier one at the same place.
        let mut mounts: Vec<Mount> = Vec::new();
        for mount in mountinfo.lines().filter_map(mount) {
            mounts.retain(|earlier| earlier.top.folder != mount.top.folder);
            mounts.push(mount);
        }
        Self(mounts)
    }

    /// The cgroup at `path` in the tree of `controller`, such as `cpu`, `cpuset` or `perf_event`.
    pub fn at(&self, controller: &str, path: &Path) -> Option<Cgroup> {
        self.trees(controller).find_map(|mount| mount.at(path)).filter(|group| group.folder.is_dir())
    }

    pub(super) fn trees(&self, controller: &str) -> impl Iterator<Item = &Mount> {
        let in_v1 = self.0.iter().any(|mount| mount.has(controller));
        self.0
            .iter()
            .filter(move |mount| if in_v1 { mount.has(controller) } else { mount.top.version == Version::V2 })
    }

    /// The cgroup that applies `controller` to a thread, unless it cannot be seen from here.
    pub fn of_thread(&self, process: &Process, tid: u32, controller: &str) -> Option<Cgroup> {
        self.of_membership(&process.read_thread(tid, "cgroup").ok()?, controller)
    }

    /// The cgroup that applies `controller`, by the text of a `/proc/PID/cgroup` file.
    pub fn of_membership(&self, membership: &str, controller: &str) -> Option<Cgroup> {
        let rows = || membership.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
        match rows().find(|(controllers, _)| lists(controllers, controller)) {
            Some((_, path)) => {
                self.0.iter().filter(|mount| mount.has(controller)).find_map(|mount| mount.at(path.as_ref()))
            }
            None => {
                let (_, path) = rows().find(|(controllers, _)| controllers.is_empty())?;
                self.trees(controller).find_map(|mount| mount.at(path.as_ref()))
            }
        }
    }
}
