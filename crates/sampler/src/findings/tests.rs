//! Tables of facts, and the findings that each must give.

use super::*;
use FindingKind::*;
use whycpu_linux::cgroup::{Quota, Throttling, Version};

const SECOND: u64 = 1_000_000_000;

fn group(path: &str) -> CgroupFacts {
    CgroupFacts {
        path: path.into(),
        version: Version::V2,
        quota: None,
        weight: Some(100),
        has_controller: true,
        throttling: Throttling::default(),
        throttled_by_any_ns: 0,
        by_step: Vec::new(),
    }
}

/// One thread that runs for the whole of a second, in /pod/app on four CPUs.
fn unlimited() -> Limits {
    Limits {
        duration_ns: SECOND,
        machine_cpus: 4,
        machine_busy_ns: Some(SECOND),
        chains: vec![CgroupChain {
            lineage: ["/pod/app", "/pod", "/"].map(group).into(),
            reaches_root: true,
        }],
        threads: vec![ThreadFacts { label: "7 (app)".into(), cpu_ns: SECOND, ..ThreadFacts::default() }],
        ..Limits::default()
    }
}

fn cap(limits: &mut Limits, level: usize, quota_us: u64, throttled_periods: u64) -> &mut CgroupFacts {
    let group = &mut limits.chains[0].lineage[level];
    group.quota = Some(Quota { quota_us, period_us: 100_000, burst_us: 0 });
    group.throttling = Throttling { periods: 25, throttled_periods, throttled_ns: SECOND / 2, bursts: 0 };
    group
}

fn hide_ancestors(limits: &mut Limits) {
    limits.chains[0].lineage.truncate(1);
    limits.chains[0].reaches_root = false;
}

#[test]
fn limits() {
    type Case = (fn(&mut Limits), &'static [FindingKind], &'static str);
    let cases: &[Case] = &[
        (|_| (), &[NoLimit], "its cgroup /pod/app has no quota"),
        (|limits| limits.threads[0].cpu_ns = SECOND / 100, &[], ""),
        (|limits| (limits.duration_ns, limits.threads[0].cpu_ns) = (1000, 1000), &[], ""),
        (|limits| _ = cap(limits, 0, 200_000, 0), &[], ""),
        (|limits| _ = cap(limits, 0, 30_000, 1), &[], ""),
        (
            |limits| _ = cap(limits, 1, 30_000, 23),
            &[Throttled],
            "92% of periods by the parent group's limit of 0.3 CPUs",
        ),
        (|limits| _ = cap(limits, 1, 300_000, 25), &[Throttled], "other processes under that limit"),
        (|limits| _ = cap(limits, 0, 400_000, 0), &[LimitNotACap], "can never bite"),
        (
            |limits| {
                cap(limits, 0, 100_000, 25);
                limits.threads =
                    vec![
                        ThreadFacts { cpu_ns: SECOND / 8, waiting_ns: SECOND / 2, ..ThreadFacts::default() };
                        8
                    ];
            },
            &[Throttled, OversizedPool],
            "first 25 ms of each 100 ms",
        ),
        (
            |limits| {
                let group = cap(limits, 0, 50_000, 0);
                (group.quota.as_mut().unwrap().burst_us, group.throttling.bursts) = (50_000, 9);
            },
            &[LimitNotACap],
            "cpu.max.burst 50000",
        ),
        (
            |limits| {
                cap(limits, 0, 30_000, 0);
                limits.threads[0].is_real_time = true;
            },
            &[LimitEscaped],
            "real-time",
        ),
        (
            |limits| {
                cap(limits, 0, 30_000, 0);
                limits.chains.push(CgroupChain { lineage: vec![group("/")], reaches_root: true });
                (limits.threads[0].chain, limits.threads[0].process_chain) = (1, Some(0));
            },
            &[LimitEscaped],
            "Thread 7 (app) used 1 CPU in the cgroup /, outside the limit of 0.3 CPUs",
        ),
        (
            |limits| limits.chains[0].lineage[1].weight = Some(5),
            &[LimitNotACap, NoLimit],
            "cpu.weight 5 in /pod",
        ),
        (|limits| limits.threads[0].nice = 19, &[LimitNotACap, NoLimit], "nice 19"),
        (|limits| limits.chains[0].lineage[0].has_controller = false, &[NoLimit], "not enabled for /pod/app"),
        (hide_ancestors, &[LimitNotVisible], "hidden from here"),
        (|limits| limits.chains[0] = CgroupChain::default(), &[LimitNotVisible], "not mounted"),
        (
            |limits| {
                hide_ancestors(limits);
                limits.chains[0].lineage[0].throttled_by_any_ns = SECOND / 2;
                limits.threads[0].waiting_ns = SECOND / 2;
            },
            &[Throttled, LimitNotVisible],
            "cpu.stat.local",
        ),
        (
            |limits| {
                (limits.threads[0].waiting_ns, limits.threads[0].allowed_cpus) = (SECOND, Some("2".into()));
                limits.cpuset = Some(("/pod".into(), "2".into()));
            },
            &[Contended, NoLimit],
            "cpuset.cpus in /pod confines it to 1 of the machine's 4 CPUs",
        ),
        (
            |limits| (limits.threads[0].waiting_ns, limits.machine_busy_ns) = (SECOND, Some(4 * SECOND)),
            &[Contended, NoLimit],
            "other processes used 3 of",
        ),
        (
            |limits| {
                hide_ancestors(limits);
                limits.threads[0].waiting_ns = SECOND;
            },
            &[LimitNotVisible],
            "waited for 50% of their time while CPUs stood idle",
        ),
        (
            |limits| {
                (limits.threads[0].waiting_ns, limits.threads[0].allowed_cpus) = (SECOND, Some("2".into()));
                let neighbours =
                    [(8, "cc", 0.2, 2), (9, "cc", 0.2, 2), (10, "far", 1.0, 3), (11, "zip", 0.1, 2)];
                let neighbour = |(pid, name, cores, cpu): (_, &str, _, _)| Neighbour {
                    pid,
                    name: name.into(),
                    cores,
                    cpu: Some(cpu),
                };
                limits.neighbours = neighbours.map(neighbour).into();
            },
            &[Contended, NoLimit],
            "while cc (2 processes) used 0.4 CPUs and zip (PID 11) used 0.1 CPUs:",
        ),
        (|limits| limits.stolen_ns = SECOND / 3, &[Steal, NoLimit], "withheld 25%"),
    ];
    for (index, (change, kinds, words)) in cases.iter().enumerate() {
        let mut limits = unlimited();
        change(&mut limits);
        let findings = of(&Profile::default(), &Behaviour::default(), &limits);
        assert_eq!(findings.iter().map(|finding| finding.kind).collect::<Vec<_>>(), *kinds, "case {index}");
        assert!(
            kinds.is_empty() || findings.iter().any(|finding| finding.text.contains(words)),
            "{findings:#?}"
        );
    }
}

#[test]
fn the_quotas_of_several_containers_add_up_to_their_parent_s() {
    let mut limits = unlimited();
    cap(&mut limits, 0, 80_000, 0);
    limits.chains.push(limits.chains[0].clone());
    limits.chains[1].lineage[0].path = "/pod/sidecar".into();
    limits.threads.push(ThreadFacts { chain: 1, ..ThreadFacts::default() });
    assert_eq!(limits.quota_cpus(), Some(1.6));
    cap(&mut limits, 1, 100_000, 0);
    assert_eq!(limits.quota_cpus(), Some(1.0));
}
