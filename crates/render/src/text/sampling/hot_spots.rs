//! Where the samples fell: by thread or pool, by call path and by module.

use super::NAME_WIDTH;
use crate::paths::{Overlay, PathId};
use crate::rank::{largest, ranked};
use crate::term::{Column, Page, Table, Tone, counted, share, shorten};
use crate::text::amounts::{amount, cost};
use rustc_hash::FxHashSet;
use whycpu_profile::{Function, Id, Pool, Profile};

/// A pool, or a function, with less than one part in this many of the samples gets no closer look.
const NOTABLE: u64 = 50;
const FUNCTIONS_A_POOL: usize = 3;
/// A longer call path keeps its two ends.
const PATH_ENDS: (usize, usize) = (5, 7);
/// The C library's way to the first function of a thread, which a call path leaves out.
const STARTERS: [&str; 8] = [
    "_start",
    "__libc_start_main",
    "__libc_start_call_main",
    "clone",
    "__clone",
    "clone3",
    "__clone3",
    "start_thread",
];

/// The samples of one context.
#[derive(Clone, Copy)]
struct Hits {
    path: PathId,
    function: Id<Function>,
    samples: u64,
}

/// A thread or a pool.
struct Group {
    title: String,
    hits: Vec<Hits>,
}

fn samples_in(hits: &[Hits]) -> u64 {
    hits.iter().map(|hits| hits.samples).sum()
}

fn hottest_functions(hits: &[Hits], limit: usize) -> Vec<(Id<Function>, u64)> {
    ranked(hits.iter().map(|hits| (hits.function, hits.samples)), limit)
}

/// The hottest functions and the hottest call path of each busy pool.
pub(super) fn by_pool(page: &mut Page, profile: &Profile, pools: &[Pool], rows: usize) {
    let mut paths = Overlay::default();
    let path_of = paths.add(profile);
    let mut by_thread = vec![Vec::new(); profile.threads.len()];
    for (context, &path) in
        profile.contexts.iter().zip(&path_of).filter(|(context, _)| context.costs[profile.shown()] > 0)
    {
        by_thread[context.thread.index()].push(Hits {
            path,
            function: context.function,
            samples: context.costs[profile.shown()],
        });
    }
    let total = profile.total_cost();
    let floor = if rows == usize::MAX { 0 } else { total / NOTABLE };
    let groups = pools.iter().flat_map(|pool| groups_of(profile, pool, &by_thread, total));
    let notable = groups.map(|group| (samples_in(&group.hits), group)).filter(|(all, _)| *all > floor);
    for (all, Group { title, hits }) in largest(notable, rows.div_ceil(2), |(all, _)| *all) {
        page.heading(&format!("{title}: {}", amount(profile, all)));
        for (function, samples) in hottest_functions(&hits, FUNCTIONS_A_POOL) {
            if samples > all / NOTABLE {
                let name = shorten(&profile.functions[function].label(), NAME_WIDTH).into_owned();
                page.line(Tone::Plain, &format!("  {:>6}  {name}", share(samples, all)));
            }
        }
        for (path, samples) in ranked(hits.iter().map(|hits| (hits.path, hits.samples)), 1) {
            let lead = format!("  {:>6}  path: ", share(samples, all));
            page.paragraph(Tone::Faint, &lead, &call_path(profile, &paths, path));
        }
    }
}

/// The pool as one group, or each of its threads where the busy ones do different things.
fn groups_of(profile: &Profile, pool: &Pool, by_thread: &[Vec<Hits>], total: u64) -> Vec<Group> {
    let first = pool.threads[0];
    let entry =
        first.entry.as_ref().map_or(String::new(), |entry| format!(", from {}", shorten(entry, NAME_WIDTH)));
    let threads =
        || pool.threads.iter().map(|activity| (activity.thread, &by_thread[activity.thread.index()]));
    let busy = threads().filter(|(_, hits)| samples_in(hits) > total / 10);
    let doings: FxHashSet<_> =
        busy.flat_map(|(_, hits)| hottest_functions(hits, 1)).map(|(function, _)| function).collect();
    if pool.threads.len() == 1 || doings.len() > 1 {
        let title = |thread| format!("Thread {}{entry}", profile.thread_label(thread));
        return threads().map(|(thread, hits)| Group { title: title(thread), hits: hits.clone() }).collect();
    }
    let (count, name) = (counted(pool.threads.len() as u64, "thread"), &profile.threads[first.thread].name);
    let hits = threads().flat_map(|(_, hits)| hits).copied().collect();
    vec![Group { title: format!("Pool of {count} such as {name}{entry}"), hits }]
}

/// The `rows` call paths with the most samples.
pub(crate) fn call_paths(page: &mut Page, profile: &Profile, rows: usize) {
    let mut paths = Overlay::default();
    let path_of = paths.add(profile);
    let costs =
        path_of.into_iter().zip(profile.contexts.iter().map(|context| context.costs[profile.shown()]));
    let hottest = ranked(costs.filter(|&(_, cost)| cost > 0), rows);
    if !hottest.is_empty() {
        page.heading("Call paths");
    }
    for (path, cost) in hottest {
        let lead = format!("  {:>6}  ", share(cost, profile.total_cost()));
        page.paragraph(Tone::Plain, &lead, &call_path(profile, &paths, path));
    }
}

/// Such as `main > parse x3 > read`.
fn call_path(profile: &Profile, paths: &Overlay, path: PathId) -> String {
    let mut functions: Vec<Id<Function>> = paths.paths.rows.steps(path).collect();
    while functions.len() > 1
        && functions.last().is_some_and(|&root| STARTERS.contains(&&*profile.functions[root].name))
    {
        functions.pop();
    }
    functions.reverse();
    let step = |same: &[Id<Function>]| {
        let label = profile.functions[same[0]].label();
        let name = shorten(&label, NAME_WIDTH);
        if same.len() == 1 { name.into_owned() } else { format!("{name} x{}", same.len()) }
    };
    let is_kernel = |function: &Id<Function>| profile.is_in_kernel(*function);
    let (own, kernel) = functions.split_at(functions.iter().position(is_kernel).unwrap_or(functions.len()));
    let part = |functions: &[Id<Function>], (head, tail): (usize, usize)| {
        let mut steps: Vec<String> = functions.chunk_by(|a, b| a == b).map(step).collect();
        if let Some(hidden @ 2..) = steps.len().checked_sub(head + tail) {
            steps.splice(head..head + hidden, [format!("({hidden} more)")]);
        }
        steps
    };
    [part(own, PATH_ENDS), part(kernel, (0, 3))].concat().join(" > ")
}

pub(super) fn modules(page: &mut Page, profile: &Profile, rows: usize) {
    let total = profile.total_cost();
    let used: Vec<_> =
        profile.modules.iter().zip(profile.sums().module_costs()).filter(|&(_, cost)| cost > 0).collect();
    let mut table = Table::new([
        Column::number(profile.shown_cost().plural.as_str()),
        Column::number("share"),
        Column::text("module"),
    ]);
    for (module, sum) in largest(&used, rows, |(_, cost)| *cost).into_iter().filter(|_| used.len() > 1) {
        table.row([cost(profile, *sum), share(*sum, total), module.name.clone()]);
    }
    if used.len() > 1 {
        table.out_of(used.len(), "module");
    }
    page.section("Modules", &table);
}
