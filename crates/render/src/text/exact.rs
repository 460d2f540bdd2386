//! The report on exact counts.

use super::amounts::{amount, cost};
use super::{blame, tables};
use crate::Options;
use crate::term::{Column, Page, Table, Tone, counted, decimals_for, grouped};
use whycpu_profile::{Cost, Ending, Exact, Profile};

pub(super) fn answer(profile: &Profile) -> String {
    let (total, calls) = (profile.total_cost(), profile.total_calls());
    let verb = if profile.shown() == Cost::DEFAULT { "ran" } else { "had" };
    let mut sentence = format!("{} {verb} {}", profile.run.target, amount(profile, total));
    sentence += &format!(" and made {}", counted(calls, "call"));
    sentence.extend(why_incomplete(profile).map(|reason| format!(" (incomplete: {reason})")));
    sentence.extend(blame::clause(profile).map(|cause| format!("; {cause}")));
    sentence + "."
}

/// Why the counts of an `exact` run do not cover a whole, successful run.
pub fn why_incomplete(profile: &Profile) -> Option<String> {
    profile.exact.as_ref().filter(|exact| !exact.complete)?;
    Some(match profile.run.ending {
        Ending::Exited(0) => "part of the run was not counted".into(),
        Ending::Exited(status) => format!("it exited with status {status}"),
        Ending::Signalled(signal) => format!("signal {signal} ended it"),
        Ending::Gone => "it went away".into(),
        Ending::Elapsed => "counting stopped before it ended".into(),
        Ending::Triggered => "a trigger stopped the counting".into(),
        Ending::Interrupted => "counting was interrupted".into(),
    })
}

pub(super) fn evidence(page: &mut Page, profile: &Profile, options: &Options) {
    // The functions are the heart of the report; the tables around them stay short.
    let (rows, few) = (options.rows, options.rows.div_ceil(2));
    if let Some(exact) = &profile.exact {
        repeats(page, &exact.repeats);
        regions(page, profile, exact);
    }
    let graph = profile.sums().call_graph();
    tables::functions(page, profile, &graph, rows);
    tables::DearestInlined::of(profile, rows).write(page, profile, rows);
    tables::edges(page, profile, &graph, few);
    tables::lines(page, profile, rows);
    tables::tasks(page, profile, few);
    tables::modules(page, profile, few);
    if let Some(exact) = &profile.exact {
        let system_calls = exact.system_calls.iter().map(|(name, calls)| (name.as_str(), *calls));
        hidden_work(page, "System calls", "calls", "name", system_calls, few);
        let reps =
            exact.rep_iterations.iter().map(|&(id, count)| (profile.functions[id].name.as_str(), count));
        hidden_work(page, "Iterations of rep instructions", "iterations", "function", reps, few);
    }
}

fn repeats(page: &mut Page, totals: &[u64]) {
    let mut sorted = totals.to_vec();
    sorted.sort_unstable();
    let [least, .., most] = sorted[..] else { return };
    let (runs, median) = (sorted.len(), sorted[sorted.len() / 2]);
    let sentence = if least == most {
        format!("All {runs} runs gave the same count.")
    } else {
        let spread = (most - least) as f64 / median.max(1) as f64 * 100.0;
        let decimals = decimals_for(spread, 2).min(12);
        let [least, most, median] = [least, most, median].map(grouped);
        format!(
            "{runs} runs gave from {least} to {most} instructions, a spread of {spread:.decimals$}% of their median, \
             {median}. The first run is shown."
        )
    };
    page.paragraph(Tone::Plain, "", &sentence);
}

fn regions(page: &mut Page, profile: &Profile, exact: &Exact) {
    let numbers = [profile.shown_cost().plural.as_str(), "entries", "per entry"].map(Column::number);
    let mut table = Table::new(numbers.into_iter().chain([Column::text("name")]));
    for region in &exact.regions {
        let sum = region.costs[profile.shown()];
        let each = sum.checked_div(region.entries).map(|each| cost(profile, each)).unwrap_or_default();
        table.row([cost(profile, sum), grouped(region.entries), each, region.name.clone()]);
    }
    page.section("Regions", &table);
}

/// Work that counts as one instruction however much it does.
fn hidden_work<'a>(
    page: &mut Page,
    title: &str,
    unit: &str,
    noun: &str,
    counts: impl ExactSizeIterator<Item = (&'a str, u64)> + Clone,
    rows: usize,
) {
    let mut table = Table::new([Column::number(unit), Column::name(noun)]);
    for (name, count) in counts.clone().take(rows) {
        table.row([grouped(count), name.into()]);
    }
    table.out_of(counts.len(), noun);
    page.section(&format!("{title}: {}", grouped(counts.map(|(_, count)| count).sum())), &table);
}
