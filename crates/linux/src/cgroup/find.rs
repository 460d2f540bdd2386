//! Finding the cgroup that a user means by a path or a container id.

use super::{Cgroup, Mounts};
use std::path::Path;

impl Mounts {
    /// The cgroup that `path` names: its folder, or its path as `/proc/PID/cgroup` shows it.
    pub fn named(&self, path: &Path) -> Option<Cgroup> {
        let by_folder = path.canonicalize().ok().filter(|folder| folder.is_dir()).and_then(|folder| {
            self.0
                .iter()
                .find_map(|mount| Some(mount.top.child(folder.strip_prefix(&mount.top.folder).ok()?)))
        });
        by_folder.or_else(|| {
            let path = Path::new("/").join(path);
            self.cpu_tree_first().filter_map(|mount| mount.at(&path)).find(|group| group.folder.is_dir())
        })
    }

    /// The cgroups of the containers whose id starts with `id`.
    pub fn containers(&self, id: &str) -> Vec<Cgroup> {
        // Kubernetes prints ids as `containerd://ID`.
        let id = id.rsplit("://").next().unwrap_or(id).trim().to_ascii_lowercase();
        let in_tree = |top: &Cgroup| {
            let mut found: Vec<Cgroup> = Vec::new();
            for group in top.subtree() {
                let named =
                    group.path.file_name().is_some_and(|name| names_container(&name.to_string_lossy(), &id));
                if named && !found.iter().any(|outer| group.path.starts_with(&outer.path)) {
                    found.push(group);
                }
            }
            found
        };
        self.cpu_tree_first()
            .map(|mount| in_tree(&mount.top))
            .find(|found| !found.is_empty())
            .unwrap_or_default()
    }

    fn cpu_tree_first(&self) -> impl Iterator<Item = &super::mounts::Mount> {
        self.trees("cpu").chain(&self.0)
    }
}

/// Docker, containerd, CRI-O and Podman name a cgroup `ID` or `RUNTIME-ID.scope`; LXC uses `lxc.payload.NAME`.
pub(super) fn names_container(folder: &str, id: &str) -> bool {
    let last_word = folder.trim_end_matches(".scope").rsplit(['-', ':']).next().unwrap_or_default();
    let is_id = last_word.len() >= 12 && last_word.bytes().all(|byte| byte.is_ascii_hexdigit());
    // conmon is the monitor beside a container, in a cgroup with the same id.
    (is_id && !id.is_empty() && last_word.starts_with(id) && !folder.contains("conmon"))
        || folder.strip_prefix("lxc.payload.").is_some_and(|name| name.eq_ignore_ascii_case(id))
}
