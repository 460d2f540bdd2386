//! The comparison as a page, for the terminal, Markdown and HTML alike.

use super::chosen::Chosen;
use super::held::{Held, common_costs, totals};
use super::noise::Unit;
use super::{Change, Comparison, Failure, Gate, Named};
use crate::term::{Cell, Column, Page, Table, Tone, UNKNOWN, decimals_for};

/// A summary for a pull request leaves out the functions whose change is under one part in so many of the largest.
const NEGLIGIBLE: u128 = 100;

impl Comparison<'_> {
    /// The answer, the verdict, and what limits trust in them.
    pub(crate) fn lead(&self, page: &mut Page) {
        page.answer(self.answer());
        if let Some(gate) = &self.gate {
            self.verdict(page, gate);
        }
        self.caveats().iter().for_each(|caveat| page.caveat(caveat));
    }

    /// A line for each thing that has failed, in however many costs.
    fn verdict(&self, page: &mut Page, Gate { limit, failures, .. }: &Gate) {
        if failures.is_empty() {
            page.paragraph(
                Tone::Good,
                "",
                &format!("Passed: nothing is shown to have grown by more than {limit}."),
            );
        }
        let mut by_subject: Vec<Vec<&Failure>> = Vec::new();
        for failure in failures {
            match by_subject.iter_mut().find(|alike| alike[0].subject == failure.subject) {
                Some(alike) => alike.push(failure),
                None => by_subject.push(vec![failure]),
            }
        }
        for alike in by_subject {
            let in_cost = |it: &&Failure| {
                format!("{} {}", self.sides[1].costs[self.held[it.held].cost[1]].plural, relative(it.change))
            };
            let (name, growth) = match alike[..] {
                [only] => (self.label(only), relative(only.change)),
                _ => (alike[0].subject.to_string(), Vec::from_iter(alike.iter().map(in_cost)).join(", ")),
            };
            page.paragraph(Tone::Bad, "", &format!("Failed: {name} grew by more than {limit} ({growth})."));
        }
    }

    /// All the tables.
    pub(crate) fn evidence(&self, page: &mut Page, rows: usize) {
        self.main_tables(page, rows, false);
        let inlined = named_table("function", self.scale.unit, self.inlined.iter().take(rows.div_ceil(2)));
        page.section("Inlined functions, with their callees", &inlined);
        let functions = &self.aligned.sides[1].functions;
        let reps = self.rep_iterations.iter().map(|&(id, counts)| (functions[id].name.as_str(), counts));
        hidden_work(page, "System calls", "system call", self.system_calls.iter().copied(), rows);
        hidden_work(page, "Iterations of rep instructions", "function", reps, rows);
    }

    /// The tables that a reviewer needs. If they are `brief`, what has not changed or hardly so is left out.
    pub(crate) fn main_tables(&self, page: &mut Page, rows: usize, brief: bool) {
        let held = self.leading();
        let unit = held.scale.unit;
        let title = |title: &str| match held.cost == self.held[0].cost {
            true => title.to_owned(),
            false => format!("{title}, in {}", self.sides[1].costs[held.cost[1]].plural),
        };
        let is_wanted = |row: &&Named| !brief || row.change.delta() != 0;
        page.section("Events", &named_table("event", unit, &self.events));
        let costs = self.costs();
        let changed = costs.iter().filter(|cost| cost.change.delta() != 0 && costs.len() > 1);
        let is_notable =
            |cost: &&Named| !brief || cost.change.percent().is_none_or(|percent| percent.abs() >= 1.0);
        page.section("Costs", &named_table("cost", Unit::Counts, changed.filter(is_notable)));
        page.section(&title("Regions"), &named_table("region", unit, held.regions.iter().filter(is_wanted)));
        page.section(
            &title("Regions, for each entry"),
            &named_table("region", unit, &self.regions_per_entry(held)),
        );
        let chosen =
            held.chosen.iter().flat_map(|it| it.rows().filter(is_wanted).take(rows.saturating_add(1)));
        let mut table = named_table("function", unit, chosen);
        table.out_of(held.chosen.iter().flat_map(Chosen::rows).filter(is_wanted).count(), "function");
        page.section(&title("Chosen functions, with their callees"), &table);
        self.function_table(page, &title("Functions, by the change in their own cost"), rows, brief);
    }

    /// The total of each cost that both sides have counted exactly.
    pub(super) fn costs(&self) -> Vec<Named> {
        let costs = common_costs(self.sides).filter(|_| self.scale.unit.is_exact());
        let named = |cost: [_; 2]| {
            Named::new(&self.sides[1].costs[cost[1]].name, totals(self.sides, cost).map(Some), &self.scale)
        };
        costs.map(named).collect()
    }

    /// One entry of each region that the sides have entered a different number of times.
    pub(super) fn regions_per_entry(&self, held: &Held) -> Vec<Named> {
        let recounted = self.entered.iter().filter(|(_, region)| region.is_recounted());
        let named = recounted.map(|(name, it)| Named {
            name: (*name).into(),
            change: it.per_entry(held.cost),
            present: [true; 2],
        });
        named.collect()
    }

    fn function_table(&self, page: &mut Page, title: &str, rows: usize, brief: bool) {
        let held = self.leading();
        let (unit, shared) = (held.scale.unit, &self.aligned.sides[1]);
        let columns = [
            Column::number("noise").optional(),
            Column::number("calls").optional(),
            Column::text("module").optional(),
            Column::name("function"),
        ];
        let mut table = Table::new(change_columns().into_iter().chain(columns));
        let functions = self.functions_by(held);
        let least =
            functions.first().filter(|_| brief).map_or(0, |it| it.own.delta().unsigned_abs() / NEGLIGIBLE);
        let changed: Vec<_> = functions
            .iter()
            .filter(|of| of.own.is_real() && of.own.delta().unsigned_abs() >= least)
            .collect();
        for of in changed.iter().take(rows) {
            let function = &shared.functions[of.function];
            let noise =
                if of.own.noise == 0 { String::new() } else { format!("±{}", unit.show(of.own.noise)) };
            let calls = if of.calls[0] == of.calls[1] {
                String::new()
            } else {
                signed(Unit::Instructions, Change::exact(of.calls))
            };
            let rest =
                [&noise, &calls, &shared.modules[function.module].name, &function.label().into_owned()];
            table.row(change_cells(unit, of.own).into_iter().chain(rest.map(Cell::from)));
        }
        table.out_of(changed.len(), "function");
        page.section(title, &table);
        if changed.is_empty() && !unit.is_exact() && self.events.is_empty() {
            page.gap();
            page.paragraph(Tone::Faint, "", "No function's own cost changed by more than its noise.");
        }
    }
}

fn named_table<'a>(noun: &str, unit: Unit, items: impl IntoIterator<Item = &'a Named>) -> Table {
    let mut table = Table::new(change_columns().into_iter().chain([Column::name(noun)]));
    for item in items {
        let mut cells = change_cells(unit, item.change);
        for side in (0..2).filter(|side| !item.present[*side]) {
            cells[2 + side] = UNKNOWN.into();
        }
        table.row(cells.into_iter().chain([(&item.name).into()]));
    }
    table
}

fn hidden_work<'a>(
    page: &mut Page,
    title: &str,
    noun: &str,
    counts: impl Iterator<Item = (&'a str, [u64; 2])>,
    rows: usize,
) {
    let changed: Vec<_> = counts.filter(|(_, [old, new])| old != new).collect();
    let mut table = Table::new(change_columns().into_iter().chain([Column::name(noun)]));
    for &(name, counts) in changed.iter().take(rows.div_ceil(2)) {
        table.row(change_cells(Unit::Instructions, Change::exact(counts)).into_iter().chain([name.into()]));
    }
    table.out_of(changed.len(), noun);
    page.section(title, &table);
}

fn change_columns() -> [Column; 4] {
    [
        Column::number("change"),
        Column::number("%"),
        Column::number("old").optional(),
        Column::number("new").optional(),
    ]
}

fn change_cells(unit: Unit, change: Change) -> [Cell; 4] {
    let tone = match change.delta() {
        _ if !change.is_real() => Tone::Faint,
        1.. => Tone::Bad,
        _ => Tone::Good,
    };
    [
        Cell::new(tone, signed(unit, change)),
        Cell::new(tone, relative(change)),
        unit.show(change.old).into(),
        unit.show(change.new).into(),
    ]
}

pub(super) fn signed(unit: Unit, change: Change) -> String {
    let sign = ["-", "", "+"][(change.delta().signum() + 1) as usize];
    format!("{sign}{}", unit.show(change.old.abs_diff(change.new)))
}

/// The change in percent, with as many decimals as it takes to show it.
pub(super) fn relative(change: Change) -> String {
    match change.percent() {
        _ if change.delta() == 0 => "0%".into(),
        None => "new".into(),
        Some(percent) => {
            let decimals = decimals_for(percent, 3).min(9);
            format!("{percent:+.decimals$}%")
        }
    }
}
