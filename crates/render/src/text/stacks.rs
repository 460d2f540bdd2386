//! The report of `stacks`: each distinct stack once, under the threads that have it.

use super::sampling::threads::state_word;
use crate::stacks::{Dump, Dumped, ShownFrame};
use crate::term::{Page, Tone, counted, neutralise, shorten};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use whycpu_profile::{Profile, ThreadState};

/// The most threads that a heading names.
const MOST_NAMED: usize = 8;
/// Sources are aligned behind names up to this long, and longer ones are shortened to twice that.
const NAME_WIDTH: usize = 56;

/// The threads that have one stack and one state: the running ones first, then the largest groups.
fn groups<'a>(profile: &Profile, dump: &'a Dump) -> Vec<Vec<&'a Dumped>> {
    let mut groups: BTreeMap<_, Vec<&Dumped>> = BTreeMap::new();
    dump.threads.iter().for_each(|it| groups.entry((it.stack, state_word(it.state))).or_default().push(it));
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_by_key(|group| {
        let is_goroutine = profile.threads[group[0].thread].is_goroutine();
        (group[0].state != Some(ThreadState::Running), !is_goroutine, Reverse(group.len()), group[0].thread)
    });
    groups
}

pub(super) fn answer(profile: &Profile) -> String {
    let dump = Dump::of(profile);
    let goroutines = dump.threads.iter().filter(|it| profile.threads[it.thread].is_goroutine()).count();
    let running = dump.threads.iter().filter(|it| it.state == Some(ThreadState::Running)).count();
    let parked =
        (goroutines > 0).then(|| format!(", and {}", counted(goroutines as u64, "parked goroutine")));
    format!(
        "{} has {}, {} running{}, with {}.",
        super::sampling::subject(profile),
        counted((dump.threads.len() - goroutines) as u64, "thread"),
        if running == 0 { "none".to_owned() } else { running.to_string() },
        parked.unwrap_or_default(),
        counted(dump.stacks.len() as u64 - 1, "distinct stack"),
    )
}

pub(super) fn evidence(page: &mut Page, profile: &Profile) {
    let dump = Dump::of(profile);
    for group in groups(profile, &dump) {
        page.heading(&neutralise(&heading(profile, &group)));
        let frames = &dump.stacks[group[0].stack];
        if frames.is_empty() {
            page.line(Tone::Faint, "  no stack could be read");
        }
        let names: Vec<String> = frames.iter().map(name).collect();
        let width = names.iter().map(|name| name.chars().count()).max().unwrap_or(0).min(NAME_WIDTH);
        let rows: Vec<_> = frames.iter().zip(&names).collect();
        for same in rows.chunk_by(|a, b| a.0 == b.0) {
            let (frame, name) = same[0];
            let source = frame
                .file
                .zip(frame.line)
                .map(|(file, line)| format!("{}:{line}", file.rsplit('/').next().unwrap_or(file)));
            let times = if same.len() > 1 { format!(", {} times", same.len()) } else { String::new() };
            let line = format!("  {name:width$}  {}{times}", source.as_deref().unwrap_or(frame.module));
            page.line(Tone::Plain, &neutralise(&line));
        }
    }
}

fn name(frame: &ShownFrame) -> String {
    let mark = if frame.inlined { whycpu_profile::INLINED_MARK } else { "" };
    format!("{}{mark}", shorten(frame.name, 2 * NAME_WIDTH))
}

/// `7 threads, asleep: 43 44 45 (worker), 46 (timer) and 3 more`.
fn heading(profile: &Profile, group: &[&Dumped]) -> String {
    let threads: Vec<_> = group.iter().take(MOST_NAMED).map(|it| &profile.threads[it.thread]).collect();
    let more = if group.len() > MOST_NAMED {
        format!(" and {} more", group.len() - MOST_NAMED)
    } else {
        String::new()
    };
    if threads[0].is_goroutine() {
        let ids: Vec<&str> = threads.iter().map(|it| it.name.trim_start_matches("goroutine ")).collect();
        return format!("{}, parked: {}{more}", counted(group.len() as u64, "goroutine"), ids.join(" "));
    }
    let named = threads.chunk_by(|a, b| a.name == b.name).map(|same| {
        let tids: Vec<String> = same.iter().map(|thread| thread.tid.to_string()).collect();
        format!("{} ({})", tids.join(" "), same[0].name)
    });
    let (count, state) = (counted(group.len() as u64, "thread"), state_word(group[0].state));
    format!("{count}, {state}: {}{more}", named.collect::<Vec<_>>().join(", "))
}
