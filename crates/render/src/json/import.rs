//! The summary of another tool's file.

use super::costs::{ByName, FunctionCosts, OwnAndInclusive};
use super::culprit::CulpritRow;
use serde::Serialize;
use whycpu_profile::{Callers, Cost, Function, Id, ImportFormat, Profile};

#[derive(Serialize)]
pub(super) struct Summary<'a> {
    format: Option<ImportFormat>,
    callers: Callers,
    /// The name of the default cost, which `self`, `inclusive` and `total` are of.
    cost: &'a str,
    instructions: Option<u64>,
    samples: Option<u64>,
    culprit: Option<CulpritRow<'a>>,
    threads: Vec<ThreadRow<'a>>,
    functions: Vec<FunctionRow<'a>>,
    edges: Vec<EdgeRow>,
}

#[derive(Serialize)]
struct ThreadRow<'a> {
    pid: Option<u32>,
    tid: Option<u32>,
    name: &'a str,
    total: u64,
}

#[derive(Serialize)]
struct FunctionRow<'a> {
    name: &'a str,
    module: Option<&'a str>,
    #[serde(rename = "self")]
    own: u64,
    inclusive: Option<u64>,
    calls: Option<u64>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    inlined: bool,
    costs: ByName<'a, OwnAndInclusive>,
}

#[derive(Serialize)]
struct EdgeRow {
    caller: usize,
    callee: usize,
    calls: Option<u64>,
    inclusive: u64,
}

impl<'a> Summary<'a> {
    pub(super) fn of(profile: &'a Profile) -> Self {
        let sums = profile.sums_of(Cost::DEFAULT);
        let mut graph = sums.call_graph();
        let edges = std::mem::take(&mut graph.edges);
        let (costs, fold) = (FunctionCosts::new(profile, &graph.functions), profile.fold_function());
        let mut ranked = costs.ranked(&graph);
        ranked.retain(|&id| Some(id) != fold || graph.of(id).own > 0);
        let mut rank = vec![None; profile.functions.len()];
        ranked.iter().enumerate().for_each(|(index, id)| rank[id.index()] = Some(index));
        let function = |id: Id<Function>| FunctionRow {
            name: &profile.functions[id].name,
            module: Some(profile.module_of(id).name.as_str()).filter(|name| !name.is_empty()),
            own: graph.of(id).own,
            inclusive: profile.knows_inclusive_costs().then_some(graph.of(id).inclusive),
            calls: profile.counts_calls_of(id).then_some(graph.of(id).calls),
            inlined: profile.functions[id].is_inlined,
            costs: costs.of(id),
        };
        let edges = edges.iter().filter_map(|edge| {
            let (caller, callee) = (rank[edge.caller.index()]?, rank[edge.callee.index()]?);
            let calls = profile.counts_calls().then_some(edge.calls);
            Some(EdgeRow { caller, callee, calls, inclusive: edge.inclusive })
        });
        let threads = profile.threads.rows().zip(sums.thread_costs()).map(|((id, thread), total)| {
            let [pid, tid] = [profile.pid_of(id), thread.tid].map(|id| Some(id).filter(|&id| id > 0));
            ThreadRow { pid, tid, name: &thread.name, total }
        });
        Self {
            format: profile.run.import.map(|import| import.format),
            callers: profile.callers(),
            cost: &profile.costs[Cost::DEFAULT].name,
            instructions: profile.total_of(&Cost::instructions()),
            samples: profile.total_of(&Cost::samples()),
            culprit: CulpritRow::of(profile),
            threads: threads.collect(),
            edges: edges.collect(),
            functions: ranked.into_iter().map(function).collect(),
        }
    }
}
