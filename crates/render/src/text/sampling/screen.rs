//! The evidence on samples, at the length that there is room for.

use super::call_tree::ShortStacks;
use super::method::method;
use super::{hot_loop, threads, time, waits};
use crate::Options;
use crate::rank::largest;
use crate::term::{Page, Style, Tone, counted, shorten};
use crate::text::amounts::amount;
use crate::text::blame::NAME_WIDTH;
use crate::text::tables;
use rustc_hash::FxHashSet;
use whycpu_profile::{CallGraph, Id, Pool, Profile, Thread};

/// A screen of 50 lines, less the prompt and the note on where the capture was saved.
const SCREEN_LINES: usize = 47;
const SCREEN_COLUMNS: usize = 100;
/// A thread or a pool with less than one part in this many of the cost gets no call tree.
const NOTABLE: u64 = 50;

/// How much of the evidence is shown.
#[derive(Clone, Copy)]
struct Length {
    rows: usize,
    has_modules: bool,
    has_inlined: bool,
    has_loop: bool,
}

/// From the longest to the shortest.
const BRIEF: [Length; 6] = [
    Length { rows: 10, has_modules: true, has_inlined: true, has_loop: true },
    Length { rows: 6, has_modules: false, has_inlined: true, has_loop: true },
    Length { rows: 4, has_modules: false, has_inlined: true, has_loop: true },
    Length { rows: 5, has_modules: false, has_inlined: true, has_loop: false },
    Length { rows: 4, has_modules: false, has_inlined: false, has_loop: false },
    Length { rows: 2, has_modules: false, has_inlined: false, has_loop: false },
];

/// Threads that share a call tree.
struct Group {
    title: String,
    threads: Vec<Id<Thread>>,
    cost: u64,
}

/// What takes a pass over the profile, worked out once for every length.
pub(super) struct Evidence<'a> {
    profile: &'a Profile,
    options: &'a Options,
    pools: Vec<Pool<'a>>,
    stacks: ShortStacks<'a>,
    graph: CallGraph,
    split_waits: Vec<String>,
    inlined: tables::DearestInlined<'a>,
}

impl<'a> Evidence<'a> {
    pub fn of(profile: &'a Profile, options: &'a Options) -> Self {
        let (pools, stacks, graph) = (profile.pools(), ShortStacks::of(profile), profile.sums().flat_graph());
        Self {
            profile,
            options,
            pools,
            stacks,
            graph,
            split_waits: waits::splits(profile),
            inlined: tables::DearestInlined::of(profile, options.rows),
        }
    }

    /// Adds the evidence to `page`. A brief report gets as much as fits on the screen with what is there.
    pub fn write(&self, page: &mut Page) {
        let whole = Length { rows: self.options.rows, has_modules: true, has_inlined: true, has_loop: true };
        if !self.options.is_brief {
            return self.write_at(page, whole);
        }
        let columns = page.style().width.unwrap_or(SCREEN_COLUMNS);
        let fits = |&length: &Length| {
            let mut trial = Page::new(Style { width: Some(columns), colour: false });
            self.write_at(&mut trial, length);
            page.height(columns) + 1 + trial.height(columns) <= SCREEN_LINES
        };
        self.write_at(page, BRIEF.into_iter().find(fits).unwrap_or(BRIEF[BRIEF.len() - 1]));
    }

    fn write_at(&self, page: &mut Page, Length { rows, has_modules, has_inlined, has_loop }: Length) {
        let Self { profile, options, .. } = *self;
        self.call_trees(page, rows);
        if let Some(sampling) = &profile.sampling {
            // The HTML page has lanes for this.
            if page.is_terminal() {
                time::over_time(page, profile, sampling, rows);
            }
            threads::pools(page, profile, &self.pools, rows);
            threads::threads(page, profile, sampling, rows, options.is_brief);
            self.split_waits.iter().take(rows / 2).for_each(|line| page.paragraph(Tone::Plain, "  ", line));
        }
        tables::functions(page, profile, &self.graph, rows);
        if has_inlined {
            self.inlined.write(page, profile, if options.is_brief { rows.div_ceil(2) } else { rows });
        }
        if has_modules {
            tables::module_shares(page, profile, rows);
        }
        if has_loop && profile.costs.waiting() != Some(profile.shown()) {
            hot_loop::hottest_loop(page, profile, options);
        }
        if let Some(sampling) = &profile.sampling {
            let more = if options.is_brief && !has_modules { " --rows 15 shows more." } else { "" };
            page.gap();
            page.paragraph(Tone::Faint, "", &(method(profile, sampling) + more));
        }
    }

    /// A call tree for each busy thread or pool. They share twice as many lines as a table has `rows`.
    fn call_trees(&self, page: &mut Page, rows: usize) {
        let total = self.profile.total_cost();
        let floor = if rows == usize::MAX { 0 } else { total / NOTABLE };
        let groups =
            self.pools.iter().flat_map(|pool| self.groups_of(pool, total)).filter(|group| group.cost > floor);
        for Group { title, threads, cost } in largest(groups, rows.div_ceil(2), |group| group.cost) {
            page.heading(&format!("{title}: {}", amount(self.profile, cost)));
            let lines = (rows as f64 * 2.0 * cost as f64 / total as f64).ceil() as usize;
            self.stacks.write(page, threads, lines.max(2));
        }
    }

    /// The pool as one group, or each of its threads where the busy ones do different things.
    fn groups_of(&self, pool: &Pool, total: u64) -> Vec<Group> {
        let (first, stacks) = (pool.threads[0], &self.stacks);
        let entry = first
            .entry
            .as_ref()
            .map_or(String::new(), |entry| format!(", from {}", shorten(entry, NAME_WIDTH)));
        let group = |title, threads: Vec<_>| Group {
            cost: threads.iter().map(|&it| stacks.cost_of(it)).sum(),
            title,
            threads,
        };
        let threads = || pool.threads.iter().map(|activity| activity.thread);
        let busy = threads().filter(|&thread| stacks.cost_of(thread) > total / 10);
        let doings: FxHashSet<_> = busy.map(|thread| stacks.hottest_function(thread)).collect();
        if pool.threads.len() == 1 || doings.len() > 1 {
            let title = |thread| format!("Thread {}{entry}", self.profile.thread_label(thread));
            return threads().map(|thread| group(title(thread), vec![thread])).collect();
        }
        let (count, name) =
            (counted(pool.threads.len() as u64, "thread"), &self.profile.threads[first.thread].name);
        vec![group(format!("Pool of {count} such as {name}{entry}"), threads().collect())]
    }
}
