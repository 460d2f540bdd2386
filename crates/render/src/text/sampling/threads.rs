//! The tables of pools and of threads.

use super::time::{bars, squeeze};
use crate::rank::{largest, ranked};
use crate::term::{Column, Page, Table, Tone, UNKNOWN, counted, duration, grouped, percent};
use whycpu_profile::{Pool, Profile, Sampling, ThreadActivity, ThreadState};

const BARS: usize = 10;
/// How many of their states the line on idle threads names.
const IDLE_STATES: usize = 3;

pub(crate) fn cpu(profile: &Profile, time_ns: Option<u64>) -> String {
    let cores = time_ns.and_then(|time_ns| profile.cores(time_ns));
    cores.map_or(UNKNOWN.into(), |cores| {
        if cores >= 0.9995 { format!("{:.0}%", cores * 100.0) } else { percent(cores) }
    })
}

pub(crate) fn gil(activity: &ThreadActivity) -> String {
    activity.gil_share.map_or(String::new(), |share| format!("{:.0}%", share * 100.0))
}

pub(crate) fn entry(activity: &ThreadActivity) -> String {
    activity.entry.clone().unwrap_or(UNKNOWN.into())
}

/// The pools, if any has several threads.
pub(super) fn pools(page: &mut Page, profile: &Profile, pools: &[Pool], rows: usize) {
    if pools.iter().all(|pool| pool.threads.len() == 1) {
        return;
    }
    let numbers = ["cpu", "threads", "ended"].map(Column::number);
    let texts = [
        Column::text("name"),
        Column::name("entry"),
        Column::text("at").optional(),
        Column::name("most wait in").optional(),
    ];
    let mut table = Table::new(numbers.into_iter().chain(texts));
    for pool in pools.iter().take(rows) {
        let first = pool.threads[0];
        let ended = pool.threads.iter().filter(|thread| thread.state == Some(ThreadState::Ended)).count();
        let mut waits: Vec<&str> = pool.threads.iter().filter_map(|thread| waits_in(thread)).collect();
        waits.sort_unstable();
        let commonest =
            waits.chunk_by(|a, b| a == b).find(|same| 2 * same.len() > pool.threads.len() - ended);
        table.row([
            cpu(profile, first.cpu_ns().map(|_| pool.cpu_ns)),
            grouped(pool.threads.len() as u64),
            if ended == 0 { String::new() } else { grouped(ended as u64) },
            pool.name(profile),
            entry(first),
            first
                .entry_address
                .clone()
                .filter(|place| Some(place) != first.entry.as_ref())
                .unwrap_or_default(),
            commonest.map_or(String::new(), |same| same[0].to_owned()),
        ]);
    }
    table.out_of(pools.len(), "pool");
    page.section("Pools", &table);
}

fn waits_in(activity: &ThreadActivity) -> Option<&str> {
    activity
        .waits_in
        .as_deref()
        .filter(|_| matches!(activity.state, Some(ThreadState::Sleeping | ThreadState::Uninterruptible)))
}

pub(crate) fn state_word(state: Option<ThreadState>) -> &'static str {
    match state {
        None => "",
        Some(ThreadState::Running) => "running",
        Some(ThreadState::Sleeping) => "asleep",
        Some(ThreadState::Uninterruptible) => "blocked",
        Some(ThreadState::Stopped) => "stopped",
        Some(ThreadState::Ended) => "ended",
    }
}

pub(crate) fn state(activity: &ThreadActivity) -> String {
    let word = state_word(activity.state);
    waits_in(activity).map_or(word.to_owned(), |call| format!("{word} in {call}"))
}

/// Such as `and 97 idle threads: 90 asleep in poll, 7 ended`.
fn idle_line(idle: &[&ThreadActivity], noun: &str) -> String {
    let states: Vec<String> = idle.iter().map(|activity| state(activity)).collect();
    let commonest =
        ranked(states.iter().filter(|state| !state.is_empty()).map(|state| (state, 1)), IDLE_STATES);
    let states: Vec<String> =
        commonest.into_iter().map(|(state, count)| format!("{} {state}", grouped(count))).collect();
    format!(
        "  and {}{}{}",
        counted(idle.len() as u64, noun),
        if states.is_empty() { "" } else { ": " },
        states.join(", ")
    )
}

/// The `rows` busiest threads. Where they do not all fit, a brief report sums the idle ones up in one line.
pub(super) fn threads(page: &mut Page, profile: &Profile, sampling: &Sampling, rows: usize, is_brief: bool) {
    let is_summed = |activity: &&ThreadActivity| {
        let cores = activity.cpu_ns().and_then(|time_ns| profile.cores(time_ns));
        is_brief && sampling.threads.len() > rows && cores.is_some_and(|cores| cores < super::IDLE_CORES)
    };
    let (idle, listed): (Vec<_>, Vec<_>) = sampling.threads.iter().partition(is_summed);
    let mut table = Table::new([
        Column::number("cpu"),
        Column::number("user"),
        Column::number("kernel"),
        Column::number("GIL"),
        Column::number("pid"),
        Column::number("tid"),
        Column::whole("name"),
        Column::name("entry").optional(),
        Column::text("state"),
        Column::text("over time").optional(),
        Column::text("seen").optional(),
    ]);
    let time = |time_ns: Option<u64>| {
        time_ns.map_or(UNKNOWN.into(), |time_ns| if time_ns == 0 { "0".into() } else { duration(time_ns) })
    };
    for activity in largest(listed.iter().copied(), rows, |activity| activity.cpu_ns()) {
        let thread = &profile.threads[activity.thread];
        let is_throughout = activity.first_seen_ns == 0
            && Some(activity.last_seen_ns.saturating_add(sampling.step_ns)) >= profile.run.duration_ns;
        let seen = format!(
            "{:.2} to {:.2} s",
            activity.first_seen_ns as f64 / 1e9,
            activity.last_seen_ns as f64 / 1e9
        );
        table.row([
            cpu(profile, activity.cpu_ns()),
            time(activity.user_ns),
            time(activity.kernel_ns),
            gil(activity),
            if profile.processes.len() > 1 {
                profile.processes[thread.process].pid.to_string()
            } else {
                String::new()
            },
            thread.tid.to_string(),
            profile.thread_title(activity.thread).to_owned(),
            entry(activity),
            state(activity),
            bars(squeeze(&profile.cores_by_step([activity]), BARS), 1.0).trim_end().to_owned(),
            if is_throughout { String::new() } else { seen },
        ]);
    }
    table.out_of(listed.len(), "thread");
    if !sampling.threads.is_empty() {
        page.heading("Threads");
        page.table(&table);
    }
    if !idle.is_empty() {
        let noun = if super::is_held_up(profile) { "waiting thread" } else { "idle thread" };
        page.line(Tone::Faint, &idle_line(&idle, noun));
    }
    let holders = sampling.threads.iter().filter(|activity| activity.gil_share > Some(0.0));
    if let [holder] = largest(holders, 1, |activity| activity.gil_share.map(f32::to_bits))[..] {
        let thread = profile.thread_label(holder.thread);
        page.paragraph(
            Tone::Plain,
            "  ",
            &format!("Thread {thread} held the GIL most, {} of the time.", gil(holder)),
        );
    }
}
