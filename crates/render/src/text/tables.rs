//! Tables of where the cost went, in any unit. One with nothing to tell is left out.

use super::amounts::cost;
use crate::annotate::{self, SourceCost};
use crate::rank::largest;
use crate::term::{Column, Page, Table, UNKNOWN, counted, grouped, share};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use whycpu_profile::{CallGraph, Function, Id, Location, Profile};

/// A count of the calls of `function`, or nothing where those are not counted.
pub(super) fn calls(profile: &Profile, function: Id<Function>, calls: u64) -> String {
    if profile.counts_calls_of(function) { grouped(calls) } else { String::new() }
}

fn cost_columns(profile: &Profile) -> [Column; 2] {
    [Column::number(profile.shown_cost().plural.as_str()), Column::number("share")]
}

/// The `rows` functions that cost most themselves.
pub fn functions(page: &mut Page, profile: &Profile, graph: &CallGraph, rows: usize) {
    let ranked = graph.ranked();
    let total = graph.functions.iter().map(|totals| totals.own).sum();
    let mut table = Table::new([
        Column::number("self"),
        Column::number("share"),
        Column::number("inclusive"),
        Column::number("calls"),
        Column::text("module").optional(),
        Column::name("function"),
    ]);
    // Functions that only called others are left to a table of all.
    for &id in ranked.iter().take(rows).filter(|&&id| rows == usize::MAX || graph.of(id).own > 0) {
        let (function, totals) = (&profile.functions[id], graph.of(id));
        table.row([
            cost(profile, totals.own),
            share(totals.own, total),
            if profile.knows_inclusive_costs() { cost(profile, totals.inclusive) } else { String::new() },
            calls(profile, id, totals.calls),
            profile.modules[function.module].name.clone(),
            function.label().into_owned(),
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
        let [caller, callee] =
            [edge.caller, edge.callee].map(|id| profile.functions[id].label().into_owned());
        // Such an edge's cost is already inside an outer call of its callee.
        let inclusive = if edge.inclusive == 0 && graph.of(edge.callee).inclusive > 0 {
            UNKNOWN.into()
        } else {
            cost(profile, edge.inclusive)
        };
        table.row([grouped(edge.calls), inclusive, caller, callee]);
    }
    page.section("Most frequent calls", &table);
}

/// The `rows` dearest processes and threads, where there are several.
pub fn tasks(page: &mut Page, profile: &Profile, rows: usize) {
    let costs = profile.sums().thread_costs();
    let total = costs.iter().sum();
    let mut processes = vec![(0, 0); profile.processes.len()];
    for (thread, cost) in profile.threads.iter().zip(&costs) {
        let (sum, threads) = &mut processes[thread.process.index()];
        (*sum, *threads) = (*sum + cost, *threads + 1);
    }
    if processes.len() > 1 {
        let columns = [Column::number("pid"), Column::number("threads"), Column::text("name")];
        let mut table = Table::new(cost_columns(profile).into_iter().chain(columns));
        for (process, &(sum, threads)) in
            largest(profile.processes.iter().zip(&processes), rows, |row| row.1.0)
        {
            table.row([
                cost(profile, sum),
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
        let mut table = Table::new(cost_columns(profile).into_iter().chain(columns));
        for (thread, &sum) in largest(profile.threads.iter().zip(&costs), rows, |row| row.1) {
            let pid = profile.processes[thread.process].pid.to_string();
            table.row([
                cost(profile, sum),
                share(sum, total),
                pid,
                thread.tid.to_string(),
                thread.name.clone(),
            ]);
        }
        table.out_of(costs.len(), "thread");
        page.section("Threads", &table);
    }
}

/// The `rows` dearest modules, with the share of the whole that main threads and others spent in each.
pub fn modules(page: &mut Page, profile: &Profile, rows: usize) {
    let mut costs = vec![[0, 0]; profile.modules.len()];
    for context in profile.contexts.iter() {
        let module = profile.functions[context.function].module;
        costs[module.index()][usize::from(!profile.is_main_thread(context.thread))] +=
            context.costs[profile.shown()];
    }
    let total = costs.iter().flatten().sum();
    let used: Vec<_> = profile.modules.iter().zip(costs).filter(|(_, costs)| *costs != [0, 0]).collect();
    let columns = [
        Column::number("main thread"),
        Column::number("other threads"),
        Column::number("base").optional(),
        Column::text("module"),
    ];
    let mut table = Table::new(cost_columns(profile).into_iter().take(1).chain(columns));
    for &(module, [main, others]) in largest(&used, rows, |(_, [main, others])| main + others) {
        let base = module.base.map_or(UNKNOWN.into(), |base| format!("{base:#x}"));
        table.row([
            cost(profile, main + others),
            share(main, total),
            share(others, total),
            base,
            module.name.clone(),
        ]);
    }
    table.out_of(used.len(), "module");
    page.section("Modules", &table);
}

/// The `rows` dearest modules, where there are several.
pub fn module_shares(page: &mut Page, profile: &Profile, rows: usize) {
    let total = profile.total_cost();
    let used: Vec<_> =
        profile.modules.iter().zip(profile.sums().module_costs()).filter(|&(_, sum)| sum > 0).collect();
    if used.len() < 2 {
        return;
    }
    let title = profile.shown_cost().plural.as_str();
    let mut table = Table::new([Column::number(title), Column::number("share"), Column::text("module")]);
    for &(module, sum) in largest(&used, rows, |(_, sum)| *sum) {
        table.row([
            cost(profile, sum),
            share(sum, total),
            if module.name.is_empty() { UNKNOWN } else { &module.name }.into(),
        ]);
    }
    table.out_of(used.len(), "module");
    page.section("Modules", &table);
}

/// The sentence that tells which costs there are, after a space, or nothing if there is only one.
pub fn choice_of_costs(profile: &Profile) -> String {
    let names: Vec<&str> = profile.costs.iter().map(|cost| cost.name.as_str()).collect();
    if names.len() < 2 {
        return String::new();
    }
    format!(" The tables show {}; --cost takes {}.", profile.shown_cost().name, names.join(", "))
}

/// The least cost that gets a row among the lines or inlined functions of the whole profile. In a program without line
/// information, those of its libraries would only distract.
fn floor(profile: &Profile, rows: usize) -> u64 {
    if rows == usize::MAX { 0 } else { profile.total_cost() / 100 }
}

/// The few source lines that cost most themselves, or all if `rows` sets no limit.
pub fn lines(page: &mut Page, profile: &Profile, rows: usize) {
    let (total, floor) = (profile.total_cost(), floor(profile, rows).max(1));
    let rows = if rows == usize::MAX { rows } else { rows.div_ceil(3) };
    let mut by_line = FxHashMap::default();
    for spent in annotate::spent_by_location(profile, profile.shown()) {
        let Some(id) = spent.location else { continue };
        let Location { file, line, .. } = profile.locations[id];
        by_line.entry((file, line)).or_insert((0, id)).0 += spent.own;
    }
    let notable = by_line.into_iter().filter(|(_, (sum, _))| *sum >= floor);
    let dearest = largest(notable, rows, |&(line, (sum, _))| (sum, Reverse(line)));
    let owners = annotate::owners(profile, dearest.iter().map(|(line, _)| *line));
    let columns = [Column::text("line"), Column::name("function"), Column::text("shared")];
    let mut table = Table::new(cost_columns(profile).into_iter().chain(columns));
    for ((_, (sum, location)), owners) in dearest.into_iter().zip(owners) {
        let others = owners.len().saturating_sub(1) as u64;
        let Some((name, own)) = owners.into_iter().max_by_key(|&(name, own)| (own, Reverse(name))) else {
            continue;
        };
        let shared = (others > 0).then(|| format!("{} in it; {}", share(own, sum), counted(others, "other")));
        table.row([
            cost(profile, sum),
            share(sum, total),
            annotate::short_position(profile, &profile.locations[location]),
            name.into(),
            shared.unwrap_or_default(),
        ]);
    }
    page.section("Source lines", &table);
}

/// The inlined functions that cost most with their callees.
pub(super) struct DearestInlined<'a> {
    rows: Vec<(&'a str, SourceCost)>,
    count: usize,
}

impl<'a> DearestInlined<'a> {
    pub fn of(profile: &'a Profile, rows: usize) -> Self {
        let (rows, count) = annotate::dearest_inlined(
            profile,
            profile.shown(),
            rows,
            floor(profile, rows).max(u64::from(rows != usize::MAX)),
        );
        Self { rows, count }
    }

    pub fn write(&self, page: &mut Page, profile: &Profile, rows: usize) {
        let mut table = inlined_table(profile, self.rows.iter().take(rows), profile.total_cost());
        table.out_of(self.count, "function");
        page.section("Inlined functions", &table);
    }
}

pub(super) fn inlined_table<'a>(
    profile: &Profile,
    inlined: impl IntoIterator<Item = &'a (&'a str, SourceCost)>,
    whole: u64,
) -> Table {
    let numbers = ["self", "with inlined", "with callees", "share"].map(Column::number);
    let mut table = Table::new(numbers.into_iter().chain([Column::name("function")]));
    let knows_callees = profile.knows_call_sites();
    for &(name, of) in inlined {
        let [own, with_inlined, inclusive] =
            [of.own, of.with_inlined, of.inclusive].map(|it| cost(profile, it));
        let inclusive = if knows_callees { inclusive } else { String::new() };
        table.row([own, with_inlined, inclusive, share(of.inclusive, whole), name.into()]);
    }
    table
}
