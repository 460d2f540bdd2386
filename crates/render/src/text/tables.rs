//! Tables of where the cost went, in any unit. One with nothing to tell is left out.

use super::{cost, largest};
use crate::term::{Column, Page, Table, UNKNOWN, grouped, share};
use whycpu_profile::{CallGraph, Kind, Profile};

/// A count of calls, or nothing where calls are not counted.
pub(super) fn calls(kind: Kind, calls: u64) -> String {
    if kind.is_sampled() { String::new() } else { grouped(calls) }
}

fn cost_columns(kind: Kind) -> [Column; 2] {
    let title = if kind == Kind::Trace { "time".into() } else { format!("{}s", kind.unit()) };
    [Column::number(title), Column::number("share")]
}

/// The `rows` functions that cost most themselves.
pub fn functions(page: &mut Page, profile: &Profile, graph: &CallGraph, rows: usize) {
    let (kind, ranked) = (profile.run.kind, graph.ranked());
    let total = graph.functions.iter().map(|totals| totals.own).sum();
    let mut table = Table::new([
        Column::number("self"),
        Column::number("share"),
        Column::number("inclusive"),
        Column::number("calls"),
        Column::text("module").optional(),
        Column::name("function"),
    ]);
    for &id in ranked.iter().take(rows) {
        let (function, totals) = (&profile.functions[id], graph.of(id));
        table.row([
            cost(kind, totals.own),
            share(totals.own, total),
            cost(kind, totals.inclusive),
            calls(kind, totals.calls),
            profile.modules[function.module].name.clone(),
            function.name.clone(),
        ]);
    }
    table.out_of(ranked.len(), "function");
    page.section("Functions", &table);
}

/// The `rows` edges of the call graph with the most calls.
pub fn edges(page: &mut Page, profile: &Profile, graph: &CallGraph, rows: usize) {
    let mut table = Table::new([
        Column::number("calls"),
        Column::number("inclusive").optional(),
        Column::name("caller"),
        Column::name("callee"),
    ]);
    for edge in largest(graph.edges.iter().filter(|edge| edge.calls > 0), rows, |edge| edge.calls) {
        let [caller, callee] = [edge.caller, edge.callee].map(|id| profile.functions[id].name.clone());
        // Such an edge's cost is already inside an outer call of its callee.
        let inclusive =
            if edge.inclusive == 0 { UNKNOWN.into() } else { cost(profile.run.kind, edge.inclusive) };
        table.row([grouped(edge.calls), inclusive, caller, callee]);
    }
    page.section("Most frequent calls", &table);
}

/// The `rows` dearest processes and threads, where there are several.
pub fn tasks(page: &mut Page, profile: &Profile, rows: usize) {
    let (kind, costs) = (profile.run.kind, profile.thread_costs());
    let total = costs.iter().sum();
    let mut processes = vec![(0, 0); profile.processes.len()];
    for (thread, cost) in profile.threads.iter().zip(&costs) {
        let (sum, threads) = &mut processes[thread.process.index()];
        (*sum, *threads) = (*sum + cost, *threads + 1);
    }
    if processes.len() > 1 {
        let columns = [Column::number("pid"), Column::number("threads"), Column::text("name")];
        let mut table = Table::new(cost_columns(kind).into_iter().chain(columns));
        for (process, &(sum, threads)) in
            largest(profile.processes.iter().zip(&processes), rows, |row| row.1.0)
        {
            table.row([
                cost(kind, sum),
                share(sum, total),
                process.pid.to_string(),
                grouped(threads),
                process.name.clone(),
            ]);
        }
        table.out_of(processes.len(), "process");
        page.section("Processes", &table);
    }
    if profile.threads.len() > processes.len() {
        let columns = [Column::number("pid"), Column::number("tid"), Column::text("name")];
        let mut table = Table::new(cost_columns(kind).into_iter().chain(columns));
        for (thread, &sum) in largest(profile.threads.iter().zip(&costs), rows, |row| row.1) {
            let pid = profile.processes[thread.process].pid.to_string();
            table.row([cost(kind, sum), share(sum, total), pid, thread.tid.to_string(), thread.name.clone()]);
        }
        table.out_of(costs.len(), "thread");
        page.section("Threads", &table);
    }
}

/// The `rows` dearest modules, with the share of the whole that main threads and others spent in each.
pub fn modules(page: &mut Page, profile: &Profile, rows: usize) {
    let is_main: Vec<bool> =
        profile.threads.iter().map(|thread| thread.tid == profile.processes[thread.process].pid).collect();
    let mut costs = vec![[0, 0]; profile.modules.len()];
    for context in profile.contexts.iter() {
        let module = profile.functions[context.function].module;
        costs[module.index()][usize::from(!is_main[context.thread.index()])] += context.cost;
    }
    let total = costs.iter().flatten().sum();
    let used: Vec<_> = profile.modules.iter().zip(costs).filter(|(_, costs)| *costs != [0, 0]).collect();
    let kind = profile.run.kind;
    let columns = [
        Column::number("main thread"),
        Column::number("other threads"),
        Column::number("base").optional(),
        Column::text("module"),
    ];
    let mut table = Table::new(cost_columns(kind).into_iter().take(1).chain(columns));
    for &(module, [main, others]) in largest(&used, rows, |(_, [main, others])| main + others) {
        let base = module.base.map_or(UNKNOWN.into(), |base| format!("{base:#x}"));
        table.row([
            cost(kind, main + others),
            share(main, total),
            share(others, total),
            base,
            module.name.clone(),
        ]);
    }
    table.out_of(used.len(), "module");
    page.section("Modules", &table);
}
