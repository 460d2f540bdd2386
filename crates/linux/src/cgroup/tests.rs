use super::*;

const HYBRID: &str = "\
37 36 0:33 / /sys/fs/cgroup/cpu,cpuacct rw shared:9 - cgroup cgroup rw,cpu,cpuacct
39 36 0:35 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset
46 36 0:42 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw
";

fn folder(mountinfo: &str, membership: &str, controller: &str) -> Option<String> {
    let group = Mounts::parse(mountinfo).of_membership(membership, controller)?;
    Some(group.folder.display().to_string())
}

#[test]
fn each_controller_has_its_own_tree() {
    let membership = "3:cpuset:/a\n2:cpu,cpuacct:/b/c:d\n0::/e\n";
    assert_eq!(folder(HYBRID, membership, "cpu").unwrap(), "/sys/fs/cgroup/cpu,cpuacct/b/c:d");
    assert_eq!(folder(HYBRID, membership, "cpuset").unwrap(), "/sys/fs/cgroup/cpuset/a");
    assert_eq!(folder(HYBRID, membership, "perf_event").unwrap(), "/sys/fs/cgroup/unified/e");
}

#[test]
fn a_container_sees_only_its_own_branch() {
    let mountinfo = "1 0 0:1 /docker/abc /sys/fs/cgroup/cpu ro - cgroup cgroup rw,cpu";
    let group = Mounts::parse(mountinfo).of_membership("1:cpu:/docker/abc/web", "cpu").unwrap();
    let paths: Vec<_> = group.lineage().map(|group| group.path).collect();
    assert_eq!(paths, [Path::new("/docker/abc/web"), Path::new("/docker/abc")]);
    assert_eq!(folder(mountinfo, "1:cpu:/docker/other", "cpu"), None);
    assert_eq!(folder("1 0 0:1 / /sys/fs/cgroup rw - cgroup2 none rw", "0::/../other", "cpu"), None);
}

#[test]
fn container_ids_are_found_under_every_runtime() {
    let id = "3f4e9a77c1b2d0e5";
    for name in [id.to_owned(), format!("docker-{id}.scope"), format!("pod.slice:cri-containerd:{id}")] {
        assert!(find::names_container(&name, "3f4e"), "{name}");
        assert!(!find::names_container(&name, "9a77"), "{name}");
    }
    assert!(!find::names_container(&format!("crio-conmon-{id}.scope"), id));
    assert!(find::names_container("lxc.payload.web", "web"));
}

#[test]
fn cpu_lists_are_counted() {
    assert_eq!((count_cpus("0-3,8,10-11\n"), count_cpus("5"), count_cpus("")), (7, 1, 0));
}
