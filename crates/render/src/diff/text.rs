//! The comparison as a page, for the terminal, Markdown and HTML alike.

use super::noise::Unit;
use super::{Change, Chosen, Comparison, Gate, Named};
use crate::term::{Cell, Column, Page, Table, Tone, UNKNOWN, decimals_for, grouped, shorten};

/// Hidden work that grew by more than this many percent is pointed out in words.
const NOTABLE_PERCENT: f64 = 1.0;
/// A pattern may match hundreds of functions that each have too few samples.
const MOST_BLURRED: usize = 10;

impl Comparison<'_> {
    /// The sentence that the comparison leads with.
    pub(crate) fn answer(&self) -> String {
        let (total, unit) = (self.total, self.scale.unit);
        let (subject, [old, new]) = (
            self.events
                .first()
                .map_or_else(|| unit.subject(self.sides[1].shown_cost()), |first| first.name.clone()),
            [total.old, total.new].map(|cost| unit.show(cost)),
        );
        if total.delta() == 0 && total.noise == 0 {
            return format!("{subject} did not change: {new} in both.");
        }
        if !total.is_real() {
            let noise = unit.show(total.noise);
            return format!(
                "{subject} went from {old} to {new} ({}), which is within the noise of ±{noise}.",
                relative(total)
            );
        }
        let verb = if total.delta() > 0 { "rose" } else { "fell" };
        let cause = self
            .functions
            .iter()
            .find(|of| of.own.is_real() && of.own.delta().signum() == total.delta().signum());
        let cause = cause.map(|of| {
            let name = shorten(&self.aligned.sides[1].functions[of.function].name, 60);
            format!("; {name} accounts for {}", signed(unit, of.own))
        });
        format!("{subject} {verb} from {old} to {new} ({}){}.", relative(total), cause.unwrap_or_default())
    }

    /// The answer, the verdict, and what limits trust in them.
    pub(crate) fn lead(&self, page: &mut Page) {
        page.answer(&self.answer());
        if let Some(gate) = &self.gate {
            verdict(page, gate);
        }
        self.caveats().iter().for_each(|caveat| page.caveat(caveat));
    }

    pub(super) fn caveats(&self) -> Vec<String> {
        let mut caveats = self.obstacles();
        caveats.extend(super::imported::difference_of_lengths(self.sides));
        let blurred = self.gate.as_ref().map_or(&[][..], |gate| &gate.blurred);
        for (name, change) in blurred.iter().take(MOST_BLURRED) {
            let noise = relative(Change { new: change.old.saturating_add(change.noise), ..*change });
            caveats.push(format!(
                "Noise hides growth of {name} up to {noise}. For a tighter gate, measure with `exact`."
            ));
        }
        if blurred.len() > MOST_BLURRED {
            caveats.push(format!("It hides growth past the limit in {} more.", blurred.len() - MOST_BLURRED));
        }
        for (what, change) in
            [("System calls", self.all_system_calls()), ("Iterations of rep instructions", self.all_reps())]
        {
            if change.delta() > 0 && change.percent().is_none_or(|percent| percent > NOTABLE_PERCENT) {
                let ([old, new], relative) = ([change.old, change.new].map(grouped), relative(change));
                caveats.push(format!(
                    "{what} rose from {old} to {new} ({relative}). Instruction counts hide that work."
                ));
            }
        }
        let [old, new] = self.sides.map(|side| &side.run.arguments);
        if old != new && !old.is_empty() && !new.is_empty() {
            caveats.push("The programs were given different arguments.".into());
        }
        for (label, side) in ["OLD", "NEW"].iter().zip(self.sides) {
            let repeats = || side.exact.iter().flat_map(|exact| &exact.repeats);
            let spread = repeats().max().zip(repeats().min()).map_or(0, |(most, least)| most - least);
            if spread > 0 {
                caveats.push(format!(
                    "The runs of {label} differ among themselves by {} instructions.",
                    grouped(spread)
                ));
            }
            caveats.extend(side.caveats.iter().map(|caveat| format!("{label}: {caveat}")));
        }
        caveats
    }

    pub(super) fn all_system_calls(&self) -> Change {
        sum(&self.system_calls)
    }

    pub(super) fn all_reps(&self) -> Change {
        sum(&self.rep_iterations)
    }

    pub(crate) fn evidence(&self, page: &mut Page, rows: usize) {
        page.section("Events", &self.named_table("event", &self.events));
        page.section("Regions", &self.named_table("region", &self.regions));
        let chosen = self.chosen.iter().flat_map(|chosen| chosen.rows().take(rows.saturating_add(1)));
        let mut table = self.named_table("function", chosen);
        table.out_of(self.chosen.iter().flat_map(Chosen::rows).count(), "function");
        page.section("Chosen functions, with their callees", &table);
        self.function_table(page, rows);
        let inlined = self.named_table("function", self.inlined.iter().take(rows.div_ceil(2)));
        page.section("Inlined functions, with their callees", &inlined);
        let functions = &self.aligned.sides[1].functions;
        let reps = self.rep_iterations.iter().map(|&(id, counts)| (functions[id].name.as_str(), counts));
        hidden_work(page, "System calls", "system call", self.system_calls.iter().copied(), rows);
        hidden_work(page, "Iterations of rep instructions", "function", reps, rows);
    }

    fn named_table<'a>(&self, noun: &str, items: impl IntoIterator<Item = &'a Named>) -> Table {
        let mut table = Table::new(change_columns().into_iter().chain([Column::name(noun)]));
        for item in items {
            let mut cells = change_cells(self.scale.unit, item.change);
            for side in (0..2).filter(|side| !item.present[*side]) {
                cells[2 + side] = UNKNOWN.into();
            }
            table.row(cells.into_iter().chain([(&item.name).into()]));
        }
        table
    }

    fn function_table(&self, page: &mut Page, rows: usize) {
        let (unit, shared) = (self.scale.unit, &self.aligned.sides[1]);
        let columns = [
            Column::number("noise").optional(),
            Column::number("calls").optional(),
            Column::text("module").optional(),
            Column::name("function"),
        ];
        let mut table = Table::new(change_columns().into_iter().chain(columns));
        let changed: Vec<_> = self.functions.iter().filter(|of| of.own.is_real()).collect();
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
        page.section("Functions, by the change in their own cost", &table);
        if changed.is_empty() && !unit.is_exact() && self.events.is_empty() {
            page.gap();
            page.paragraph(Tone::Faint, "", "No function's own cost changed by more than its noise.");
        }
    }
}

fn verdict(page: &mut Page, Gate { limit, failures, .. }: &Gate) {
    if failures.is_empty() {
        page.paragraph(
            Tone::Good,
            "",
            &format!("Passed: nothing is shown to have grown by more than {limit}."),
        );
    }
    for (name, change) in failures {
        page.paragraph(
            Tone::Bad,
            "",
            &format!("Failed: {name} grew by more than {limit} ({}).", relative(*change)),
        );
    }
}

fn sum<Key>(counts: &[(Key, [u64; 2])]) -> Change {
    Change::exact([0, 1].map(|side| counts.iter().map(|(_, counts)| counts[side]).sum()))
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

fn signed(unit: Unit, change: Change) -> String {
    let sign = ["-", "", "+"][(change.delta().signum() + 1) as usize];
    format!("{sign}{}", unit.show(change.old.abs_diff(change.new)))
}

/// The change in percent, with as many decimals as it takes to show it.
fn relative(change: Change) -> String {
    match change.percent() {
        _ if change.delta() == 0 => "0%".into(),
        None => "new".into(),
        Some(percent) => {
            let decimals = decimals_for(percent, 3).min(9);
            format!("{percent:+.decimals$}%")
        }
    }
}
