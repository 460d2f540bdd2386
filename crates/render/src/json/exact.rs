//! The summary of exact counts.

use super::costs::{ByName, FunctionCosts, OwnAndInclusive};
use super::culprit::CulpritRow;
use serde::Serialize;
use std::cmp::Reverse;
use whycpu_profile::{Cost, Engine, Profile, Region, SideWork};

#[derive(Serialize)]
pub(super) struct Summary<'a> {
    instructions: u64,
    culprit: Option<CulpritRow<'a>>,
    engine: Option<Engine>,
    complete: Option<bool>,
    regions: Vec<RegionRow<'a>>,
    side_work: &'a [SideWork],
    #[serde(flatten)]
    counts: Counts<'a>,
    system_calls: Vec<SystemCallRow<'a>>,
    rep_iterations: Vec<RepRow<'a>>,
    repeats: &'a [u64],
}

/// Where the instructions went. Functions come dearest first.
#[derive(Serialize)]
pub(super) struct Counts<'a> {
    threads: Vec<ThreadRow<'a>>,
    modules: Vec<ModuleRow<'a>>,
    functions: Vec<FunctionRow<'a>>,
    edges: Vec<EdgeRow>,
}

#[derive(Serialize)]
struct RegionRow<'a> {
    name: &'a str,
    entries: u64,
    instructions: u64,
    costs: ByName<'a, u64>,
}

#[derive(Serialize)]
struct ThreadRow<'a> {
    pid: u32,
    tid: u32,
    name: &'a str,
    instructions: u64,
}

#[derive(Serialize)]
struct ModuleRow<'a> {
    name: &'a str,
    instructions: u64,
    path: Option<&'a str>,
    build_id: Option<&'a str>,
    base: Option<String>,
}

#[derive(Serialize)]
struct FunctionRow<'a> {
    name: &'a str,
    module: &'a str,
    #[serde(rename = "self")]
    own: u64,
    inclusive: u64,
    calls: Option<u64>,
    address: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    inlined: bool,
    costs: ByName<'a, OwnAndInclusive>,
}

#[derive(Serialize)]
struct EdgeRow {
    caller: usize,
    callee: usize,
    calls: u64,
    inclusive: u64,
}

#[derive(Serialize)]
struct SystemCallRow<'a> {
    name: &'a str,
    calls: u64,
}

#[derive(Serialize)]
struct RepRow<'a> {
    function: &'a str,
    iterations: u64,
}

impl<'a> Summary<'a> {
    pub(super) fn of(profile: &'a Profile) -> Self {
        let exact = profile.exact.as_ref();
        let system_calls = exact.iter().flat_map(|exact| &exact.system_calls);
        let reps = exact.iter().flat_map(|exact| &exact.rep_iterations);
        let regions =
            exact.iter().flat_map(|exact| &exact.regions).map(|Region { name, entries, costs, .. }| {
                RegionRow {
                    name,
                    entries: *entries,
                    instructions: costs.default_cost(),
                    costs: ByName::of(profile, costs),
                }
            });
        Self {
            instructions: profile.sums_of(Cost::DEFAULT).total(),
            culprit: CulpritRow::of(profile),
            engine: exact.map(|exact| exact.engine),
            complete: exact.map(|exact| exact.complete),
            regions: regions.collect(),
            side_work: exact.map_or(&[], |exact| &exact.side_work),
            counts: Counts::of(profile),
            system_calls: system_calls.map(|(name, calls)| SystemCallRow { name, calls: *calls }).collect(),
            rep_iterations: reps
                .map(|&(id, iterations)| RepRow { function: &profile.functions[id].name, iterations })
                .collect(),
            repeats: exact.map_or(&[], |exact| &exact.repeats),
        }
    }
}

impl<'a> Counts<'a> {
    pub(super) fn of(profile: &'a Profile) -> Self {
        // Addresses are strings, because JavaScript rounds numbers past 53 bits.
        let hex = |address: Option<u64>| address.map(|address| format!("{address:#x}"));
        let threads = profile.threads.iter().zip(profile.sums_of(Cost::DEFAULT).thread_costs()).map(
            |(thread, instructions)| {
                let pid = profile.processes[thread.process].pid;
                ThreadRow { pid, tid: thread.tid, name: &thread.name, instructions }
            },
        );
        let modules = profile.modules.iter().zip(profile.sums_of(Cost::DEFAULT).module_costs()).map(
            |(module, instructions)| {
                let (path, build_id) = (module.path.as_deref(), module.build_id.as_deref());
                ModuleRow {
                    name: &module.name,
                    instructions,
                    path,
                    build_id,
                    base: hex(module.base.map(|base| base.0)),
                }
            },
        );
        let mut modules: Vec<ModuleRow> = modules.collect();
        modules.sort_by_key(|module| Reverse(module.instructions));

        let graph = profile.sums_of(Cost::DEFAULT).call_graph();
        let costs = FunctionCosts::new(profile, &graph.functions);
        let mut position = vec![0; profile.functions.len()];
        let functions = graph.ranked().into_iter().enumerate().map(|(rank, id)| {
            position[id.index()] = rank;
            let (function, totals) = (&profile.functions[id], graph.of(id));
            FunctionRow {
                name: &function.name,
                module: &profile.modules[function.module].name,
                own: totals.own,
                inclusive: totals.inclusive,
                calls: profile.counts_calls_of(id).then_some(totals.calls),
                inlined: function.is_inlined,
                costs: costs.of(id),
                address: hex(function.address.map(|entry| entry.0)),
            }
        });
        let functions = functions.collect();
        let edges = graph.edges.iter().map(|edge| {
            let (caller, callee) = (position[edge.caller.index()], position[edge.callee.index()]);
            EdgeRow { caller, callee, calls: edge.calls, inclusive: edge.inclusive }
        });
        Self { threads: threads.collect(), modules, functions, edges: edges.collect() }
    }
}
