//! The summary of a call trace.

use super::costs::{ByName, FunctionCosts, OwnAndInclusive};
use serde::Serialize;
use whycpu_profile::{Breakdown, Cost, Outlier, Profile, SpanKind, TimePartKind, outliers};

const SLOWEST_CALLS: usize = 50;

#[derive(Serialize)]
pub(super) struct Summary<'a> {
    calls: u64,
    lost_events: Option<u64>,
    overhead_ns_per_call: Option<f64>,
    trigger: Option<TriggerRow<'a>>,
    threads: Vec<ThreadRow<'a>>,
    functions: Vec<FunctionRow<'a>>,
    slowest_calls: Vec<CallRow<'a>>,
    regions: Vec<SpanRow<'a>>,
    system_calls: Vec<SpanRow<'a>>,
    off_cpu: Vec<SpanRow<'a>>,
    pauses: Vec<SpanRow<'a>>,
}

#[derive(Serialize)]
struct TriggerRow<'a> {
    name: &'a str,
    time_ns: u64,
    duration_ns: Option<u64>,
    tid: Option<u32>,
    #[serde(flatten)]
    details: CallDetails<'a>,
}

#[derive(Default, Serialize)]
struct CallDetails<'a> {
    arguments: Option<&'a str>,
    result: Option<&'a str>,
    breakdown: Option<Vec<PartRow<'a>>>,
}

#[derive(Serialize)]
struct PartRow<'a> {
    level: u32,
    kind: TimePartKind,
    name: &'a str,
    count: u64,
    time_ns: u64,
}

impl<'a> CallDetails<'a> {
    fn of(call: Option<&'a Breakdown>) -> Self {
        let Some(call) = call else { return Self::default() };
        let parts = call.parts.iter().map(|it| PartRow {
            level: it.level,
            kind: it.kind,
            name: &it.name,
            count: it.count,
            time_ns: it.time,
        });
        Self {
            arguments: call.arguments.as_deref(),
            result: call.result.as_deref(),
            breakdown: Some(parts.collect()),
        }
    }
}

#[derive(Serialize)]
struct ThreadRow<'a> {
    pid: u32,
    tid: u32,
    name: &'a str,
    time_ns: u64,
}

#[derive(Serialize)]
struct FunctionRow<'a> {
    name: &'a str,
    module: &'a str,
    calls: u64,
    self_ns: u64,
    inclusive_ns: u64,
    median_ns: Option<u64>,
    p99_ns: Option<u64>,
    longest_ns: Option<u64>,
    costs: ByName<'a, OwnAndInclusive>,
}

#[derive(Serialize)]
struct CallRow<'a> {
    function: &'a str,
    caller: Option<&'a str>,
    tid: u32,
    start_ns: u64,
    duration_ns: u64,
    median_ns: u64,
    #[serde(flatten)]
    details: CallDetails<'a>,
}

#[derive(Serialize)]
struct SpanRow<'a> {
    name: &'a str,
    count: u64,
    total_ns: u64,
    longest_ns: u64,
    longest_start_ns: u64,
}

impl<'a> Summary<'a> {
    pub(super) fn of(profile: &'a Profile) -> Self {
        let (timeline, graph, durations) =
            (profile.timeline.as_ref(), profile.sums_of(Cost::DEFAULT).flat_graph(), profile.durations());
        let costs = FunctionCosts::new(profile, &graph.functions);
        let functions = graph.ranked().into_iter().map(|id| {
            let (function, totals, spread) =
                (&profile.functions[id], graph.of(id), durations.get(id.index()).and_then(Option::as_ref));
            FunctionRow {
                name: &function.name,
                module: &profile.modules[function.module].name,
                calls: totals.calls,
                self_ns: totals.own,
                inclusive_ns: totals.inclusive,
                median_ns: spread.map(|spread| spread.median),
                p99_ns: spread.map(|spread| spread.p99),
                longest_ns: spread.map(|spread| spread.longest),
                costs: costs.of(id),
            }
        });
        let threads = profile.threads.iter().zip(profile.sums_of(Cost::DEFAULT).thread_costs()).map(
            |(thread, time_ns)| ThreadRow {
                pid: profile.processes[thread.process].pid,
                tid: thread.tid,
                name: &thread.name,
                time_ns,
            },
        );
        let slowest = outliers(durations, SLOWEST_CALLS).into_iter().map(
            |outlier @ Outlier { thread, call, median: median_ns }| CallRow {
                function: &profile.functions[call.function].name,
                caller: call.caller.map(|caller| profile.functions[caller].name.as_str()),
                tid: profile.threads[thread].tid,
                start_ns: call.start,
                duration_ns: call.duration,
                median_ns,
                details: CallDetails::of(profile.breakdown_of(&outlier)),
            },
        );
        let spans = |kind| {
            let rows = timeline.into_iter().flat_map(|timeline| {
                timeline.span_totals(kind).into_iter().map(|total| SpanRow {
                    name: &timeline.labels[total.span.label],
                    count: total.count,
                    total_ns: total.time,
                    longest_ns: total.longest,
                    longest_start_ns: total.span.start,
                })
            });
            rows.collect()
        };
        let trigger = timeline.and_then(|timeline| timeline.trigger.as_ref());
        Self {
            calls: graph.functions.iter().map(|totals| totals.calls).sum(),
            lost_events: timeline.map(|timeline| timeline.lost_events),
            overhead_ns_per_call: timeline
                .and_then(|it| it.overhead_ps_per_call)
                .map(|each| each as f64 / 1000.0),
            trigger: trigger.map(|it| TriggerRow {
                name: &it.name,
                time_ns: it.time,
                duration_ns: it.duration,
                tid: it.tid,
                details: CallDetails::of(timeline.and_then(|timeline| timeline.trigger_breakdown())),
            }),
            threads: threads.collect(),
            functions: functions.collect(),
            slowest_calls: slowest.collect(),
            regions: spans(SpanKind::Region),
            system_calls: spans(SpanKind::SystemCall),
            off_cpu: spans(SpanKind::OffCpu),
            pauses: spans(SpanKind::Pause),
        }
    }
}
