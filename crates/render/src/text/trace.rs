//! The report on a call trace: how long calls took, and which ones stand out.

use super::slow_calls::{SlowCalls, trigger_sentence};
use super::tables;
use crate::Options;
use crate::term::{
    Cell, Column, Page, Table, Tone, UNKNOWN, counted, date, duration, grouped, share, shorten,
};
use whycpu_profile::{Function, Id, Profile, SpanKind, Timeline, delays, outliers};

pub(super) fn answer(profile: &Profile) -> String {
    let timeline = profile.timeline.as_ref();
    let mut sentence = format!("{} made {}", profile.run.target, counted(profile.total_calls(), "call"));
    if let Some((start, end)) = timeline.and_then(Timeline::extent) {
        sentence += &format!(" in {}", duration(end - start));
    }
    // Most of a server's time is that of its idle threads, which is not what a trigger waits for.
    if let Some((timeline, trigger)) =
        timeline.and_then(|timeline| Some((timeline, timeline.trigger.as_ref()?)))
    {
        return format!("{} {sentence}.", trigger_sentence(profile, trigger, timeline.trigger_breakdown()));
    }
    if let Some((function, time)) = profile.sums().hottest_function() {
        let share = share(time, profile.total_cost());
        sentence += &format!(", and spent {share} of its threads' time in {}", shorten(&function.name, 60));
    }
    sentence + "."
}

/// A time on the timeline as logs would have it, or else since the start.
pub(super) fn moment(profile: &Profile, time: u64) -> String {
    match profile.run.started_unix_ns.map(|start| start.saturating_add(time)) {
        Some(unix_ns) => date(unix_ns).replace(" UTC", &format!(".{:06} UTC", unix_ns / 1000 % 1_000_000)),
        None => format!("+{}", duration(time)),
    }
}

pub(super) fn evidence(page: &mut Page, profile: &Profile, options: &Options) {
    let Some(timeline) = &profile.timeline else { return };
    let (rows, few) = (options.rows, options.rows.div_ceil(2));
    if timeline.lost_events > 0 {
        page.caveat(&format!(
            "{} lost; calls that span a gap have no duration.",
            counted(timeline.lost_events, "event")
        ));
    }
    page.paragraph(Tone::Plain, "", &overhead(profile, timeline));
    let is_led_by_call = timeline.trigger.as_ref().is_some_and(|trigger| trigger.duration.is_some());
    if !is_led_by_call {
        functions(page, profile, rows);
    }
    slowest(page, profile, timeline, rows.div_ceil(3));
    if is_led_by_call {
        functions(page, profile, rows);
    }
    let kinds = [
        (SpanKind::Region, "Regions"),
        (SpanKind::SystemCall, "System calls"),
        (SpanKind::OffCpu, "Off the CPU"),
    ];
    for (kind, title) in kinds {
        spans(page, profile, timeline, kind, title, few);
    }
    tables::tasks(page, profile, few);
}

/// The call that fired the trigger, and the longest delays apart from that.
fn slowest(page: &mut Page, profile: &Profile, timeline: &Timeline, rows: usize) {
    let (mut slow, triggering) = (SlowCalls::new(profile), timeline.trigger_breakdown());
    let mut others = delays(profile.durations(), rows);
    if let Some((trigger, call)) = timeline.trigger.as_ref().zip(triggering) {
        slow.add(call.function.as_ref().unwrap_or(&trigger.name), trigger.duration.unwrap_or(0), call);
        others.retain(|other| {
            let is_apart = other.call.end <= call.start || call.end <= other.call.start;
            other.excess() > 0 && (is_apart || profile.threads[other.thread].tid != call.tid)
        });
    }
    others.iter().for_each(|other| slow.add_outlier(other));
    page.section("Slowest calls, against their function's median", &slow.table);
}

fn overhead(profile: &Profile, timeline: &Timeline) -> String {
    let mut sentence = match timeline.overhead_ps_per_call {
        Some(each) => {
            let total =
                (u128::from(each) * u128::from(profile.total_calls()) / 1000).try_into().unwrap_or(u64::MAX);
            let each = each as f64 / 1000.0;
            format!(
                "Tracing added about {each:.0} ns to each call, {} in all, which the times include.",
                duration(total)
            )
        }
        None => "The overhead of tracing was not measured.".into(),
    };
    let pauses = timeline.span_totals(SpanKind::Pause);
    if !pauses.is_empty() {
        let count = counted(pauses.iter().map(|pauses| pauses.count).sum(), "pause");
        let time = duration(pauses.iter().map(|pauses| pauses.time).sum());
        sentence += &format!(" They leave out whycpu's own {count}, {time} in all.");
    }
    sentence
}

fn functions(page: &mut Page, profile: &Profile, rows: usize) {
    let graph = profile.sums().flat_graph();
    let mut table = Table::new([
        Column::number("self"),
        Column::number("inclusive"),
        Column::number("calls"),
        Column::number("median"),
        Column::number("p99"),
        Column::number("longest"),
        Column::text("module").optional(),
        Column::name("function"),
    ]);
    let ranked = graph.ranked();
    for &id in ranked.iter().take(rows) {
        let (function, totals) = (&profile.functions[id], graph.of(id));
        let durations = profile.durations().get(id.index()).and_then(Option::as_ref);
        let spread = durations.map(|it| [it.median, it.p99, it.longest].map(duration));
        let counts = [duration(totals.own), duration(totals.inclusive), grouped(totals.calls)];
        let names = [profile.modules[function.module].name.clone(), function.name.clone()];
        table.row(counts.into_iter().chain(spread.unwrap_or([UNKNOWN; 3].map(String::from))).chain(names));
    }
    table.out_of(ranked.len(), "function");
    page.section("Functions", &table);
}

/// How long the calls of `function` took, where that is known.
pub(super) fn one_function(page: &mut Page, profile: &Profile, function: Id<Function>) {
    let Some(entry @ Some(durations)) = profile.durations().get(function.index()) else { return };
    let [median, p99] = [durations.median, durations.p99].map(duration);
    let mut slow = SlowCalls::new(profile);
    outliers(std::slice::from_ref(entry), usize::MAX).iter().for_each(|outlier| slow.add_outlier(outlier));
    page.section(
        &format!("Slowest calls; the median is {median}, and the 99th percentile {p99}"),
        &slow.table,
    );
}

fn spans(page: &mut Page, profile: &Profile, timeline: &Timeline, kind: SpanKind, title: &str, rows: usize) {
    let numbers = ["time", "count", "longest"].map(Column::number);
    let mut table = Table::new(
        numbers.into_iter().chain([Column::number("which began").optional(), Column::text("name")]),
    );
    let totals = timeline.span_totals(kind);
    for total in totals.iter().take(rows) {
        let figures = [duration(total.time), grouped(total.count), duration(total.longest)].map(Cell::from);
        let began = Cell::moment(moment(profile, total.span.start), total.span.start..total.span.end);
        table.row(figures.into_iter().chain([began, (&timeline.labels[total.span.label]).into()]));
    }
    table.out_of(totals.len(), "name");
    page.section(title, &table);
}
