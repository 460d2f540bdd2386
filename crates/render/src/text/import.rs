//! The report on another tool's file.

use super::amounts::amount;
use super::sampling::call_tree::ShortStacks;
use super::{blame, tables};
use crate::Options;
use crate::term::{Page, Tone, counted, duration};
use whycpu_profile::{Callers, Profile};

pub(super) fn answer(profile: &Profile) -> String {
    let mut sentence = format!("{} has {}", profile.run.target, amount(profile, profile.total_cost()));
    let cost = profile.shown_cost();
    if cost.unit == whycpu_profile::Unit::Nanoseconds {
        sentence += &format!(" of {}", cost.plural);
    }
    if profile.counts_calls() {
        sentence += &format!(" and {}", counted(profile.total_calls(), "call"));
    }
    sentence.extend(profile.run.duration_ns.map(|length| format!(" over {}", duration(length))));
    sentence.extend(blame::clause(profile).map(|cause| format!("; {cause}")));
    sentence + "."
}

pub(super) fn evidence(page: &mut Page, profile: &Profile, options: &Options) {
    let (rows, few) = (options.rows, options.rows.div_ceil(2));
    if profile.callers() == Callers::Stacks && profile.total_cost() > 0 {
        page.heading("Call tree");
        ShortStacks::of(profile).write(page, profile.threads.rows().map(|(id, _)| id), rows);
    }
    let graph =
        if profile.counts_calls() { profile.sums().call_graph() } else { profile.sums().flat_graph() };
    tables::functions(page, profile, &graph, rows);
    tables::edges(page, profile, &graph, few);
    tables::lines(page, profile, rows);
    tables::tasks(page, profile, few);
    tables::module_shares(page, profile, few);
    let Some(import) = profile.run.import else { return };
    page.gap();
    page.paragraph(
        Tone::Faint,
        "",
        &format!("Read from a {} file.{}", import.format, tables::choice_of_costs(profile)),
    );
}
