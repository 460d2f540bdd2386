//! Where the samples fell: by thread or pool, by call path and by module.

use super::NAME_WIDTH;
use crate::paths::{Path, Paths};
use crate::term::{Column, Page, Table, Tone, counted, grouped, share, shorten};
use crate::text::largest;
use rustc_hash::FxHashMap;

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

/// The hottest functions and the hottest call path of each busy pool. Threads of a pool that do different
/// things are shown one by one.
pub(super) fn by_pool(page: &mut Page, profile: &Profile, pools: &[Pool], rows: usize) {
    let mut paths = Paths::default();
    let path_of = paths.add(profile);
    let mut by_thread = vec![Vec::new(); profile.threads.len()];
    for (context, &path) in profile.contexts.iter().zip(&path_of).filter(|(context, _)| context.cost > 0) {
        by_thread[context.thread.index()].push((path, context.function, context.cost));
    }
    let total = profile.total_cost();
    let samples = |thread: usize| by_thread[thread].iter().map(|sampled| sampled.2).sum::<u64>();
    let hottest = |thread: usize| {
        ranked(by_thread[thread].iter().map(|&(_, function, cost)| (function, cost)), 1)
            .first()
            .map(|first| first.0)
    };
    let mut groups: Vec<(String, Vec<usize>)> = Vec::new();
    for pool in pools {
        let threads: Vec<usize> = pool.threads.iter().map(|activity| activity.thread.index()).collect();
        let busy: Vec<usize> =
            threads.iter().copied().filter(|&thread| samples(thread) > total / 10).collect();
        let entry = pool.threads[0]
            .entry
            .as_ref()
            .map_or(String::new(), |entry| format!(", from {}", shorten(entry, NAME_WIDTH)));
        let alone = |&thread: &usize| {
            (format!("Thread {}{entry}", profile.thread_label(Id::new(thread))), vec![thread])
        };
        if threads.len() == 1 || busy.windows(2).any(|pair| hottest(pair[0]) != hottest(pair[1])) {
            groups.extend(threads.iter().map(alone));
        } else {
            let (count, name) =
                (counted(threads.len() as u64, "thread"), &profile.threads[pool.threads[0].thread].name);
            groups.push((format!("Pool of {count} such as {name}{entry}"), threads));
        }
    }
    let weight = |threads: &[usize]| threads.iter().map(|&thread| samples(thread)).sum::<u64>();
    let floor = if rows == usize::MAX { 0 } else { total / NOTABLE };
    let weighed = groups
        .iter()
        .map(|(title, threads)| (title, threads, weight(threads)))
        .filter(|group| group.2 > floor);
    for (title, threads, all) in largest(weighed, rows.div_ceil(2), |group| group.2) {
        page.heading(&format!("{title}: {}", counted(all, "sample")));
        let sampled = || threads.iter().flat_map(|&thread| &by_thread[thread]);
        let name = |function: Id<Function>| shorten(&profile.functions[function].name, NAME_WIDTH);
        for (function, cost) in
            ranked(sampled().map(|&(_, function, cost)| (function, cost)), FUNCTIONS_A_POOL)
        {
            if cost > all / NOTABLE {
                page.line(Tone::Plain, &format!("  {:>6}  {}", share(cost, all), name(function)));
            }
        }
        for (path, cost) in ranked(sampled().map(|&(path, _, cost)| (path, cost)), 1) {
            page.paragraph(
                Tone::Faint,
                &format!("  {:>6}  path: ", share(cost, all)),
                &call_path(profile, &paths, path),
            );
        }
    }
}

/// The `rows` call paths with the most samples.
pub(crate) fn call_paths(page: &mut Page, profile: &Profile, rows: usize) {
    let mut paths = Paths::default();
    let path_of = paths.add(profile);
    let costs = path_of.into_iter().zip(profile.contexts.iter().map(|context| context.cost));
    let hottest = ranked(costs.filter(|&(_, cost)| cost > 0), rows);
    if !hottest.is_empty() {
        page.heading("Call paths");
    }
    for (path, cost) in hottest {
        let lead = format!("  {:>6}  ", share(cost, profile.total_cost()));
        page.paragraph(Tone::Plain, &lead, &call_path(profile, &paths, path));
    }
}

/// The `limit` keys with the greatest totals.
pub(crate) fn ranked<K: std::hash::Hash + Ord + Copy>(
    costs: impl Iterator<Item = (K, u64)>,
    limit: usize,
) -> Vec<(K, u64)> {
    let mut totals: FxHashMap<K, u64> = FxHashMap::default();
    costs.for_each(|(key, cost)| *totals.entry(key).or_default() += cost);
    largest(totals, limit, |&(key, total)| (total, std::cmp::Reverse(key)))
}

/// Such as `main > parse x3 > read`.
fn call_path(profile: &Profile, paths: &Paths, path: Id<Path>) -> String {
    let steps = std::iter::successors(Some(path), |&path| paths.table[path].parent);
    let mut functions: Vec<Id<Function>> = steps.map(|path| paths.table[path].function).collect();
    while functions.len() > 1
        && functions.last().is_some_and(|&root| STARTERS.contains(&&*profile.functions[root].name))
    {
        functions.pop();
    }
    functions.reverse();
    let step = |same: &[Id<Function>]| {
        let name = shorten(&profile.functions[same[0]].name, NAME_WIDTH);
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
        profile.modules.iter().zip(profile.module_costs()).filter(|&(_, cost)| cost > 0).collect();
    let mut table = Table::new([Column::number("samples"), Column::number("share"), Column::text("module")]);
    for (module, cost) in largest(&used, rows, |(_, cost)| *cost).into_iter().filter(|_| used.len() > 1) {
        table.row([grouped(*cost), share(*cost, total), module.name.clone()]);
    }
    if used.len() > 1 {
        table.out_of(used.len(), "module");
    }
    page.section("Modules", &table);
}
