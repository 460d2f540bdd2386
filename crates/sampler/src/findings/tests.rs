//! Tables of facts, and the findings that each must give.

use super::*;
use FindingKind::*;
use whycpu_linux::cgroup::{Quota, Throttling, Version};
use whycpu_profile::{self as model, Id, Sampling, Site, ThreadActivity};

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

/// A second of one thread with 120 samples, spread evenly over `sites` instructions of `function`.
fn running(thread: &str, function: &str, sites: u64, cpu_ns: u64) -> Profile {
    let mut profile = Profile::default();
    profile.run.duration_ns = Some(SECOND);
    let process = profile.processes.add(model::Process::default());
    let thread = profile.threads.add(model::Thread { process, tid: 7, name: thread.into() });
    let module = profile.modules.add(model::Module::default());
    let site = |address| Site { thread: Some(thread), ..Site::at(model::LinkAddress(address), 120 / sites) };
    let function = model::Function {
        sites: (0..sites).map(site).collect(),
        ..model::Function::new(function.into(), module, Some(model::LinkAddress(0)))
    };
    let function = profile.functions.add(function);
    profile.contexts.add(model::Context { parent: None, thread, function, costs: 120.into(), calls: 0 });
    let activity = ThreadActivity {
        last_seen_ns: SECOND,
        user_ns: Some(cpu_ns),
        kernel_ns: Some(0),
        ..ThreadActivity::new(thread)
    };
    let samples = vec![model::Sample::in_context(0, Id::new(0)); 120];
    profile.sampling =
        Some(Sampling { threads: vec![activity], samples, cpu_ns: Some(cpu_ns), ..Sampling::default() });
    profile
}

#[test]
fn one_thread_that_lives_in_the_kernel_is_found_beside_others() {
    let mut profile = running("app", "parse", 120, 2 * SECOND);
    let thread = profile.threads.add(model::Thread { process: Id::new(0), tid: 8, name: "io".into() });
    let sampling = profile.sampling.as_mut().unwrap();
    let (user_ns, kernel_ns) = (Some(SECOND / 10), Some(SECOND / 10 * 9));
    sampling.threads.push(ThreadActivity { user_ns, kernel_ns, ..ThreadActivity::new(thread) });
    sampling.cpu_ns = Some(3 * SECOND);
    let findings = of(&profile, &Behaviour::default(), &Limits::default());
    assert!(findings[0].text.starts_with("90% of the CPU time of thread 8 (io)"), "{findings:?}");
}

#[test]
fn activity() {
    let cases: [(Profile, u8, &[FindingKind]); 8] = [
        (running("app", "wait", 3, SECOND), 1, &[Spinning]),
        (running("app", "multiply", 3, SECOND), 7, &[]),
        (running("app", "parse", 120, SECOND), 1, &[]),
        (running("app", "wait", 3, SECOND / 2), 1, &[]),
        (running("app", "__poll", 120, SECOND), 9, &[Spinning]),
        (running("app", "runtime.gcDrain", 120, SECOND), 9, &[GcHeavy]),
        (running("GC Thread#0", "trim_queue", 120, SECOND), 9, &[GcHeavy]),
        (running("app", "runtime.gcDrain", 120, SECOND / 50), 9, &[]),
    ];
    for (index, (profile, changed, kinds)) in cases.into_iter().enumerate() {
        let behaviour = Behaviour { changed_registers: vec![Some(changed)], unseen_ns: 0 };
        let findings = of(&profile, &behaviour, &Limits::default());
        assert_eq!(findings.iter().map(|finding| finding.kind).collect::<Vec<_>>(), kinds, "case {index}");
    }
}

#[test]
fn a_thread_spins_also_while_a_hypervisor_withholds_half_its_time() {
    let behaviour = Behaviour { changed_registers: vec![Some(1)], unseen_ns: 0 };
    let limits = Limits { machine_busy_ns: Some(SECOND / 2), stolen_ns: SECOND / 2, ..Limits::default() };
    assert_eq!(of(&running("app", "wait", 3, SECOND / 2), &behaviour, &limits)[0].kind, Spinning);
}

/// Moves 48 of the 120 samples of [`running`] to one instruction of another function.
fn shared_with(mut profile: Profile, name: &str) -> Profile {
    let (thread, first) = (Id::new(0), &mut profile.functions[Id::new(0)]);
    let each = 72 / first.sites.len() as u64;
    first.sites.iter_mut().for_each(|site| site.costs = each.into());
    let sites = vec![Site { costs: 48.into(), ..first.sites[0] }];
    let function = model::Function { name: name.into(), sites, ..first.clone() };
    let function = profile.functions.add(function);
    profile.contexts[Id::new(0)].costs = 72.into();
    profile.contexts.add(model::Context { parent: None, thread, function, costs: 48.into(), calls: 0 });
    profile
}

#[test]
fn a_function_that_spins_with_another_gets_only_its_own_share() {
    let behaviour = Behaviour { changed_registers: vec![Some(1)], unseen_ns: 0 };
    for (first, second, words) in [
        ("wait", "is_ready", "100% of its samples fall on 4 instructions, 60% on those of wait,"),
        (
            "poll",
            "sched_yield",
            "100% of its samples are in calls that return at once, 60% in calls of poll.",
        ),
    ] {
        let findings =
            of(&shared_with(running("app", first, 3, SECOND), second), &behaviour, &Limits::default());
        assert!(findings[0].text.contains(words), "{findings:?}");
    }
}

#[test]
fn a_thread_in_the_kernel_is_not_given_another_s_way_in() {
    let mut profile = running("app", "write", 120, 2 * SECOND);
    let io = profile.threads.add(model::Thread { process: Id::new(0), tid: 8, name: "io".into() });
    let kernel =
        profile.modules.add(model::Module { name: model::KERNEL_MODULE.into(), ..Default::default() });
    let [read, inside] = [("read", Id::new(0)), ("copy", kernel)].map(|(name, module)| {
        profile.functions.add(model::Function::new(name.into(), module, Some(model::LinkAddress(0))))
    });
    let context = |parent, thread, function, cost: u64| model::Context {
        parent,
        thread,
        function,
        costs: cost.into(),
        calls: 0,
    };
    let reading = profile.contexts.add(context(None, io, read, 0));
    profile.contexts.add(context(Some(reading), io, inside, 30));
    profile.contexts.add(context(Some(Id::new(0)), Id::new(0), inside, 40));
    let sampling = profile.sampling.as_mut().unwrap();
    let (user_ns, kernel_ns) = (Some(SECOND / 10), Some(SECOND / 10 * 9));
    sampling.threads.push(ThreadActivity { user_ns, kernel_ns, ..ThreadActivity::new(io) });
    sampling.cpu_ns = Some(3 * SECOND);
    let findings = of(&profile, &Behaviour::default(), &Limits::default());
    assert!(findings[0].text.contains("100% of that entered from read"), "{findings:?}");
}
