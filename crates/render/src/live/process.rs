//! A sampled target: its threads, and the code that they run.

use super::{Window, lines_of, row_tone};
use crate::Options;
use crate::rank::largest;
use crate::term::{Cell, Column, Page, Table, Tone, counted, shorten};
use crate::text::sampling::call_tree::ShortStacks;
use crate::text::sampling::hot_loop::hottest_loop;
use crate::text::sampling::threads::{cpu, entry, gil, state};
use crate::text::{answer, tables};
use std::borrow::Cow;
use std::cmp::Reverse;
use whycpu_profile::{Profile, Selection, ThreadActivity};

const CALL_PATHS: usize = 5;

fn activities(profile: &Profile) -> Vec<&ThreadActivity> {
    // Threads that differ by less than this many cores keep their places from one frame to the next.
    let rank = |activity: &&ThreadActivity| {
        let cores = activity.cpu_ns().and_then(|time_ns| profile.cores(time_ns)).unwrap_or(0.0);
        ((cores / 0.05).ceil() as u64, Reverse(profile.threads[activity.thread].tid))
    };
    largest(profile.sampling.iter().flat_map(|sampling| &sampling.threads), usize::MAX, rank)
}

/// The ids of the threads, in the order in which [`threads`] lists them.
pub fn thread_ids(profile: &Profile) -> Vec<u32> {
    activities(profile).iter().map(|activity| profile.threads[activity.thread].tid).collect()
}

/// The answer, the threads, and the functions of the one with the id `focus`, or else of all.
pub fn threads(profile: &Profile, focus: Option<u32>, window: Window) -> Vec<String> {
    let mut page = Page::new(window.style);
    page.answer(&answer(profile));
    let notes = profile.findings.iter().map(|finding| (Tone::Plain, "* ", &finding.text));
    let notes = notes.chain(profile.caveats.iter().map(|caveat| (Tone::Warning, "! ", caveat)));
    // Each has one line here, and all its words on the next screen.
    for (tone, lead, text) in notes.take(window.height / 6) {
        page.line(tone, &format!("{lead}{text}"));
    }
    page.gap();
    let mut lines = lines_of(page);

    let activities = activities(profile);
    let selected = activities.iter().position(|activity| Some(profile.threads[activity.thread].tid) == focus);
    let room = (window.height.saturating_sub(lines.len()) / 2).max(2);
    // Of thousands of threads, only those up to the selected one can come into view.
    let shown = &activities[..activities.len().min(selected.unwrap_or(0) + room)];
    let table = thread_table(profile, shown, selected);
    lines.extend(window.list(&table, Some(selected.map_or(0, |row| row + 1)), room));

    let (focused, mut page) = (narrow(profile, focus), Page::new(window.style));
    let graph = focused.sums().flat_graph();
    let running = graph.functions.iter().filter(|totals| totals.own > 0).count();
    tables::functions(
        &mut page,
        &focused,
        &graph,
        running.min(window.height.saturating_sub(lines.len() + 4)),
    );
    lines.push(String::new());
    lines.extend(lines_of(page));
    lines
}

fn thread_table(profile: &Profile, activities: &[&ThreadActivity], selected: Option<usize>) -> Table {
    let numbers = ["cpu", "GIL", "tid"].map(Column::number);
    let mut table = Table::new(numbers.into_iter().chain([
        Column::text("name"),
        Column::name("entry"),
        Column::name("now"),
    ]));
    let all = [
        format!("{:>6}", cpu(profile, profile.sampling.as_ref().and_then(|sampling| sampling.cpu_ns))),
        String::new(),
        "all".to_owned(),
        counted(profile.threads.len() as u64, "thread"),
    ];
    table.row(all.map(|text| Cell::new(row_tone(selected.is_none(), false), text)));

    let stacks = ShortStacks::of(profile);
    for (index, activity) in activities.iter().enumerate() {
        let hottest = stacks.hottest_function(activity.thread);
        let thread = &profile.threads[activity.thread];
        let cells = [
            cpu(profile, activity.cpu_ns()),
            gil(activity),
            thread.tid.to_string(),
            thread.name.clone(),
            entry(activity),
            hottest.map_or_else(|| state(activity), |function| stacks.name(function).to_owned()),
        ];
        table.row(cells.map(|text| Cell::new(row_tone(selected == Some(index), hottest.is_none()), text)));
    }
    table
}

/// The call paths and the hot loop of the thread with the id `focus`, or else of all. It may exceed the window.
pub fn code(profile: &Profile, focus: Option<u32>, options: &Options) -> Vec<String> {
    let (focused, mut page) = (narrow(profile, focus), Page::new(options.style));
    let samples = counted(focused.total_cost(), "sample");
    match (focus, &activities(&focused)[..]) {
        (None, _) => page.answer(&answer(profile)),
        (Some(tid), []) => page.answer(&format!("Thread {tid} has ended.")),
        (Some(_), [activity, ..]) => page.answer(&format!(
            "Thread {}, from {}, is {}: {} of a core, {samples}.",
            focused.thread_label(activity.thread),
            shorten(&entry(activity), 60),
            state(activity),
            cpu(&focused, activity.cpu_ns()),
        )),
    }
    if focused.total_cost() > 0 {
        page.heading("Call paths");
        ShortStacks::of(&focused).write(&mut page, focused.threads.rows().map(|(id, _)| id), CALL_PATHS);
    }
    hottest_loop(&mut page, &focused, options);
    for finding in &profile.findings {
        page.gap();
        page.paragraph(Tone::Plain, "* ", &finding.text);
    }
    page.gap();
    profile.caveats.iter().for_each(|caveat| page.caveat(caveat));
    lines_of(page)
}

fn narrow(profile: &Profile, focus: Option<u32>) -> Cow<'_, Profile> {
    let Some(tid) = focus else { return Cow::Borrowed(profile) };
    let threads = profile.threads.rows().filter(|(_, thread)| thread.tid == tid).map(|(id, _)| id).collect();
    let mut narrowed = profile.clone();
    // Only a stretch of time can be refused.
    let _ = narrowed.select(&Selection { threads: Some(threads), ..Selection::default() });
    Cow::Owned(narrowed)
}
