//! Source and disassembly with their costs.

use super::amounts::cost;
use super::tables;
use crate::Options;
use crate::annotate::{self, EntryPoints, SourceCost, Spent};
use crate::rank::largest;
use crate::term::{Cell, Column, Page, Table, Tone, share};
use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeBounds;
use whycpu_profile::{Function, Id, Position, Profile, SourceFile};

/// Lines or instructions shown on each side of one that has a cost.
const CONTEXT: u32 = 2;
/// A row with this share of the listing's cost stands out.
const HOT_SHARE: f64 = 0.05;
/// A browser is slow to lay out a table of thousands of rows, so a page has the dearest of a long listing.
const MOST_IN_A_PAGE: usize = 300;
const SKIPPED: &str = "⋮";

/// Writes what was inlined into `id`, its calls, its source and its disassembly.
pub(crate) fn annotated(page: &mut Page, profile: &Profile, options: &Options, id: Id<Function>) {
    let function = &profile.functions[id];
    let spent = annotate::spent(profile, function, ..);
    let inlined = annotate::inlined(profile, Some(function), &spent);
    let mut table = tables::inlined_table(profile, inlined.iter().take(options.rows), total(&spent));
    table.out_of(inlined.len(), "function");
    page.section("Inlined into it", &table);
    page.section("Call sites", &call_site_table(profile, function, total(&spent), options.rows));
    page.heading("Source");
    if !lines(page, profile, options, id, ..) {
        page.paragraph(
            Tone::Faint,
            "  ",
            "It has no line information. Build it with -g, or install its debug files.",
        );
    }
    // The code of an inlined function has to be searched for, which a page with hundreds of them has no time for.
    let has_addresses = function.sites.iter().any(|site| site.position.address().is_some());
    if has_addresses && (page.is_terminal() || !function.is_inlined) {
        page.heading(if function.code.is_empty() && !function.is_inlined {
            "Addresses"
        } else {
            "Disassembly"
        });
        disassembly(page, profile, id, ..);
    }
}

fn total(spent: &[Spent]) -> u64 {
    spent.iter().fold(0, |sum, spent| sum.saturating_add(spent.inclusive()))
}

/// The `rows` dearest calls that `function` makes, each with its place.
pub(super) fn call_site_table(profile: &Profile, function: &Function, total: u64, rows: usize) -> Table {
    let numbers = ["inclusive", "share", "calls"].map(Column::number);
    let texts = [Column::text("line"), Column::text("address").optional(), Column::name("callee")];
    let mut table = Table::new(numbers.into_iter().chain(texts));
    let mut sites = annotate::call_sites(function);
    sites.retain(|site| site.inclusive[profile.shown()] > 0 || site.calls > 0);
    for site in largest(&sites, rows, |site| (site.inclusive[profile.shown()], site.calls)) {
        let (callee, amount) = (&profile.functions[site.callee], site.inclusive[profile.shown()]);
        let is_recursive = std::ptr::eq(callee, function);
        table.row([
            if is_recursive { "recursive".into() } else { cost(profile, amount) },
            share_unless_zero(amount, total),
            tables::calls(profile, site.callee, site.calls),
            site.location
                .map(|id| annotate::short_position(profile, &profile.locations[id]))
                .unwrap_or_default(),
            site.position
                .and_then(Position::address)
                .map(|address| format!("{address:#x}"))
                .unwrap_or_default(),
            callee.label().into_owned(),
        ]);
    }
    table.out_of(sites.len(), "call site");
    table
}

/// Writes the source lines of `function` at `positions`, file by file, and tells whether it has any. Where a
/// file's text is not to be had, its line numbers stand alone.
pub fn lines(
    page: &mut Page,
    profile: &Profile,
    options: &Options,
    function: Id<Function>,
    positions: impl RangeBounds<Position>,
) -> bool {
    let function = &profile.functions[function];
    let spent = annotate::spent(profile, function, positions);
    let (total, files) = (total(&spent), annotate::lines(profile, function, &spent));
    for (file, lines) in files.iter().take(options.rows) {
        let file = &profile.source_files[*file];
        let (text, remark) = source(profile, options, file);
        page.paragraph(Tone::Faint, "  ", &format!("{}{remark}", file.path));
        let floor = floor(page, lines.values().map(|cost| cost.inclusive));
        page.table(&line_table(profile, lines, text.as_deref(), total, floor));
    }
    if files.len() > options.rows {
        page.line(
            Tone::Faint,
            &format!("  and {} more; --rows 0 shows every file", files.len() - options.rows),
        );
    }
    !files.is_empty()
}

fn source<'a>(
    profile: &Profile,
    options: &Options,
    file: &'a SourceFile,
) -> (Option<Cow<'a, str>>, &'static str) {
    if let Some(text) = &file.text {
        return (Some(text.into()), "");
    }
    let Some(local) = options.read_source.and_then(|read| read(profile, &file.path)) else {
        return (None, "");
    };
    let changed = profile.run.started_unix_ns.is_some_and(|started| local.modified_unix_ns > started);
    (
        Some(local.text.into()),
        if changed { " (changed since the measurement, so its lines may have moved)" } else { "" },
    )
}

fn line_table(
    profile: &Profile,
    costs: &BTreeMap<u32, SourceCost>,
    text: Option<&str>,
    total: u64,
    floor: u64,
) -> Table {
    let text: Vec<&str> = text.unwrap_or_default().lines().collect();
    let near = |line: &u32| {
        line.saturating_sub(CONTEXT).max(1)..=line.saturating_add(CONTEXT).min(text.len() as u32)
    };
    let dear = || costs.iter().filter(|(_, cost)| cost.inclusive >= floor).map(|(line, _)| line);
    let shown: BTreeSet<u32> = dear().flat_map(near).chain(dear().copied()).collect();
    let columns = ["self", "with inlined", "with callees", "share", "line"].map(Column::number);
    let mut table = Table::new(columns.into_iter().chain([Column::text("")]));
    let mut previous = None;
    for line in shown {
        if previous.replace(line).is_some_and(|previous| previous + 1 < line) && !text.is_empty() {
            table.row(["", "", "", "", SKIPPED]);
        }
        let SourceCost { own, with_inlined, inclusive } = costs.get(&line).copied().unwrap_or_default();
        let code = (line as usize).checked_sub(1).and_then(|index| text.get(index)).unwrap_or(&"");
        let cells = [
            unless_zero(profile, own),
            unless_zero(profile, if with_inlined == own { 0 } else { with_inlined }),
            unless_zero(profile, if inclusive == with_inlined { 0 } else { inclusive }),
            share_unless_zero(inclusive, total),
            line.to_string(),
            code.trim_end().replace('\t', "    "),
        ];
        table.row(cells.map(|text| Cell::new(tone(inclusive, total), text)));
    }
    table
}

/// Writes the instructions of `function` at `positions`, and tells whether it has any.
pub fn disassembly(
    page: &mut Page,
    profile: &Profile,
    function: Id<Function>,
    positions: impl RangeBounds<Position>,
) -> bool {
    let function = &profile.functions[function];
    let mut rows = annotate::instructions(profile, function);
    rows.retain(|row| positions.contains(&Position::at(row.address)));
    let total = total(&rows.iter().map(|row| row.spent).collect::<Vec<_>>());
    let has_code = rows.iter().any(|row| row.text.is_some());
    let floor = floor(page, rows.iter().map(|row| row.spent.inclusive()));
    let entry_points = EntryPoints::of(profile, function, &rows);
    let columns =
        [profile.shown_cost().plural.clone(), "in callees".into(), "share".into(), "address".into()]
            .map(Column::number);
    let mut table =
        Table::new(columns.into_iter().chain([Column::text("line").optional(), Column::text("")]));
    let (mut last_shown, mut last_position) = (None, String::new());
    for (index, row) in rows.iter().enumerate() {
        let around = index.saturating_sub(CONTEXT as usize)..rows.len().min(index + 1 + CONTEXT as usize);
        if rows[around].iter().all(|near| near.spent.inclusive() < floor) {
            continue;
        }
        if last_shown
            .replace(index)
            .is_some_and(|last| last + 1 < index || (!row.follows && row.text.is_some()))
        {
            table.row(["", "", "", SKIPPED]);
        }
        let position = row.spent.location.map(|id| annotate::short_position(profile, &profile.locations[id]));
        let position = position.filter(|position| *position != last_position);
        last_position = position.clone().unwrap_or(last_position);
        let cells = [
            unless_zero(profile, row.spent.own),
            unless_zero(profile, row.spent.called),
            share_unless_zero(row.spent.inclusive(), total),
            format!("{:#x}", row.address),
            position.unwrap_or_default(),
            if has_code { entry_points.describe(row) } else { String::new() },
        ];
        table.row(cells.map(|text| Cell::new(tone(row.spent.inclusive(), total), text)));
    }
    page.table(&table);
    last_shown.is_some()
}

/// The least of `costs` that gets a row. The page says so if that leaves any out.
fn floor(page: &mut Page, costs: impl Iterator<Item = u64>) -> u64 {
    let dearest =
        if page.is_terminal() { Vec::new() } else { largest(costs, MOST_IN_A_PAGE + 1, |cost| *cost) };
    let floor = dearest.get(MOST_IN_A_PAGE).map_or(1, |&cost| cost.saturating_add(1).min(dearest[0]).max(1));
    if floor > 1 {
        page.paragraph(
            Tone::Faint,
            "",
            "Only its dearest parts are here; whycpu report --function shows all.",
        );
    }
    floor
}

fn unless_zero(profile: &Profile, amount: u64) -> String {
    if amount == 0 { String::new() } else { cost(profile, amount) }
}

fn share_unless_zero(part: u64, whole: u64) -> String {
    if part == 0 { String::new() } else { share(part, whole) }
}

fn tone(part: u64, whole: u64) -> Tone {
    match part {
        0 => Tone::Faint,
        _ if part as f64 >= whole as f64 * HOT_SHARE => Tone::Strong,
        _ => Tone::Plain,
    }
}
