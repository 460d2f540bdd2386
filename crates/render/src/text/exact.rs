//! The report on exact counts.

use super::{amount, largest};
use crate::Options;
use crate::term::{Column, Page, Table, grouped, share};
use whycpu_profile::Profile;

pub(super) fn answer(profile: &Profile) -> String {
    format!("{} ran {}.", profile.run.target, amount(profile.run.kind, profile.total_cost()))
}

pub(super) fn evidence(page: &mut Page, profile: &Profile, options: &Options) {
    let total = profile.total_cost();
    let numbers = ["self", "share", "inclusive", "calls"].map(Column::number);
    let mut table = Table::new(numbers.into_iter().chain([Column::name("function")]));
    let functions = profile.functions.iter().zip(profile.function_totals());
    for (function, totals) in largest(functions, options.rows, |(_, totals)| totals.own) {
        let (own, inclusive, calls) = (totals.own, totals.inclusive, totals.calls);
        table.row([
            grouped(own),
            share(own, total),
            grouped(inclusive),
            grouped(calls),
            function.name.clone(),
        ]);
    }
    table.out_of(profile.functions.len(), "function");
    page.heading("Functions");
    page.table(&table);
}
