//! The summary of `inspect` and `watch`.

use super::costs::{ByName, FunctionCosts, OwnAndInclusive};
use super::culprit::CulpritRow;
use serde::Serialize;
use std::cmp::Reverse;
use whycpu_profile::{
    Cost, Finding, Function, Gauge, Id, Overhead, Profile, Sampler, Sampling, ThreadActivity, ThreadState,
    apportion,
};

#[derive(Serialize)]
pub(super) struct Summary<'a> {
    samples: u64,
    lost_samples: Option<u64>,
    complete_stacks: Option<u64>,
    sampler: Option<Sampler>,
    rate_hz: Option<u32>,
    cpu_percent: Option<f64>,
    quota_cpus: Option<f64>,
    machine_cpus: Option<u32>,
    triggered_at: Option<f64>,
    findings: &'a [Finding],
    culprit: Option<CulpritRow<'a>>,
    threads: Vec<ThreadRow<'a>>,
    pools: Vec<PoolRow<'a>>,
    functions: Vec<FunctionRow<'a>>,
    modules: Vec<ModuleRow<'a>>,
    step_seconds: Option<f64>,
    cpu_percent_by_step: Vec<f64>,
    throttled_by_step: &'a [f32],
    gauges: &'a [Gauge],
    overhead: Option<Overhead>,
}

#[derive(Serialize)]
struct ThreadRow<'a> {
    pid: u32,
    tid: u32,
    name: &'a str,
    entry: Option<&'a str>,
    entry_address: Option<&'a str>,
    cpu_percent: Option<f64>,
    user_seconds: Option<f64>,
    kernel_seconds: Option<f64>,
    waiting_seconds: Option<f64>,
    first_seen: f64,
    last_seen: f64,
    samples: u64,
    state: Option<ThreadState>,
    waits_in: Option<&'a str>,
    gil_percent: Option<f64>,
}

#[derive(Serialize)]
struct PoolRow<'a> {
    entry: Option<&'a str>,
    threads: usize,
    cpu_percent: Option<f64>,
}

#[derive(Serialize)]
struct FunctionRow<'a> {
    name: &'a str,
    module: &'a str,
    #[serde(rename = "self")]
    own: u64,
    inclusive: u64,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    inlined: bool,
    costs: ByName<'a, OwnAndInclusive>,
}

#[derive(Serialize)]
struct ModuleRow<'a> {
    name: &'a str,
    samples: u64,
    path: Option<&'a str>,
    build_id: Option<&'a str>,
}

fn seconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e9
}

fn percent(cores: f64) -> f64 {
    (cores * 1e4).round() / 100.0
}

impl<'a> Summary<'a> {
    pub fn of(profile: &'a Profile) -> Self {
        let sampling = profile.sampling.as_ref();
        let (sums, count) = (profile.sums_of(Cost::DEFAULT), profile.count_samples(Cost::DEFAULT));
        let (graph, total) = (sums.flat_graph(), sums.total());
        // Samples may have weights, as perf's periods are. Those are scaled to add up to the number of samples.
        let in_samples = |weights: Vec<u64>| apportion(count, weights.iter().copied()).collect::<Vec<_>>();
        let (samples, own) = (in_samples(sums.thread_costs()), in_samples(sums.own_costs()));
        let costs = FunctionCosts::new(profile, &graph.functions);
        let mut activities: Vec<&ThreadActivity> =
            sampling.iter().flat_map(|sampling| &sampling.threads).collect();
        activities.sort_by_key(|activity| Reverse(activity.cpu_ns()));
        let function = |id: Id<Function>| {
            let (function, totals) = (&profile.functions[id], graph.of(id));
            let (own, called) = (own[id.index()], totals.inclusive - totals.own);
            let in_callees = apportion(count, [called, total - called].into_iter()).next().unwrap_or(0);
            FunctionRow {
                name: &function.name,
                module: &profile.modules[function.module].name,
                own,
                inclusive: count.min(own + in_callees),
                inlined: function.is_inlined,
                costs: costs.of(id),
            }
        };
        let used =
            profile.modules.iter().zip(in_samples(sums.module_costs())).filter(|&(_, samples)| samples > 0);
        let mut modules: Vec<ModuleRow> = used
            .map(|(module, samples)| ModuleRow {
                name: &module.name,
                samples,
                path: module.path.as_deref(),
                build_id: module.build_id.as_deref(),
            })
            .collect();
        modules.sort_by_key(|module| Reverse(module.samples));
        let pool = |pool: &whycpu_profile::Pool<'a>| PoolRow {
            entry: pool.threads[0].entry.as_deref(),
            threads: pool.threads.len(),
            cpu_percent: pool.threads[0].cpu_ns().and(profile.cores(pool.cpu_ns)).map(percent),
        };
        let over_time =
            |sampling: &Sampling| profile.cores_by_step(&sampling.threads).into_iter().map(percent).collect();
        Self {
            samples: count,
            lost_samples: sampling.and_then(|sampling| sampling.lost_samples),
            complete_stacks: sampling.map(|sampling| sampling.complete_stacks),
            sampler: sampling.map(|sampling| sampling.sampler),
            rate_hz: sampling.map(|sampling| sampling.rate_hz).filter(|&rate| rate > 0),
            cpu_percent: sampling.and_then(|sampling| profile.cores(sampling.cpu_ns?)).map(percent),
            quota_cpus: sampling.and_then(|sampling| sampling.quota_cpus),
            machine_cpus: sampling.and_then(|sampling| sampling.machine_cpus),
            triggered_at: sampling.and_then(|sampling| sampling.triggered_ns).map(seconds),
            findings: &profile.findings,
            culprit: CulpritRow::of(profile),
            threads: activities
                .into_iter()
                .map(|activity| ThreadRow::of(profile, activity, samples[activity.thread.index()]))
                .collect(),
            pools: profile.pools().iter().map(pool).collect(),
            functions: costs.ranked(&graph).into_iter().map(function).collect(),
            modules,
            step_seconds: sampling.map(|sampling| sampling.step_ns).filter(|&step| step > 0).map(seconds),
            cpu_percent_by_step: sampling.map(over_time).unwrap_or_default(),
            throttled_by_step: sampling.map_or(&[], |sampling| &sampling.throttled),
            gauges: sampling.map_or(&[], |sampling| &sampling.gauges),
            overhead: sampling.and_then(|sampling| sampling.overhead),
        }
    }
}

impl<'a> ThreadRow<'a> {
    fn of(profile: &'a Profile, activity: &'a ThreadActivity, samples: u64) -> Self {
        let thread = &profile.threads[activity.thread];
        Self {
            pid: profile.processes[thread.process].pid,
            tid: thread.tid,
            name: &thread.name,
            entry: activity.entry.as_deref(),
            entry_address: activity.entry_address.as_deref(),
            cpu_percent: activity.cpu_ns().and_then(|cpu_ns| profile.cores(cpu_ns)).map(percent),
            user_seconds: activity.user_ns.map(seconds),
            kernel_seconds: activity.kernel_ns.map(seconds),
            waiting_seconds: activity.waiting_ns.map(seconds),
            first_seen: seconds(activity.first_seen_ns),
            last_seen: seconds(activity.last_seen_ns),
            samples,
            state: activity.state,
            waits_in: activity.waits_in.as_deref(),
            gil_percent: activity.gil_share.map(|share| percent(share.into())),
        }
    }
}
