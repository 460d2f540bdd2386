//! Source and disassembly with their costs.

use super::{cost, largest, tables};
use crate::Options;
use crate::annotate::{self, EntryPoints, LineCost};
use crate::term::{Cell, Column, Page, Table, Tone, share};
use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeBounds;
use whycpu_profile::{Function, Id, Profile, Site, SourceFile};

/// Lines or instructions shown on each side of one that has a cost.
const CONTEXT: u32 = 2;
/// A row with this share of the listing's cost stands out.
const HOT_SHARE: f64 = 0.05;
/// A browser is slow to lay out a table of thousands of rows, so a page has the dearest of a long listing.
const MOST_IN_A_PAGE: usize = 300;
const SKIPPED: &str = "⋮";

/// Writes what was inlined into `id`, its source and its disassembly.
pub(crate) fn annotated(page: &mut Page, profile: &Profile, options: &Options, id: Id<Function>) {
    let function = &profile.functions[id];
    let own = function.cost_of_sites(profile.shown());
    let inlined = annotate::inlined(profile, &function.sites);
    page.section("Inlined into it", &tables::inlined_table(profile, &inlined, own, options.rows));
    page.heading("Source");
    if !lines(page, profile, options, id, ..) {
        page.paragraph(
            Tone::Faint,
            "  ",
            "It has no line information. Build it with -g, or install its debug files.",
        );
    }
    if function.address.is_some() {
        page.heading(if function.code.is_empty() { "Addresses" } else { "Disassembly" });
        disassembly(page, profile, id, ..);
    }
}

/// Writes the source lines of `function` at `addresses`, file by file, and tells whether it has any. Where a
/// file's text is not to be had, its line numbers stand alone.
pub fn lines(
    page: &mut Page,
    profile: &Profile,
    options: &Options,
    function: Id<Function>,
    addresses: impl RangeBounds<u64>,
) -> bool {
    let sites = profile.functions[function].sites.iter().filter(|site| {
        addresses
            .contains(&site.position.address().map_or(site.position.line().unwrap_or(0).into(), |at| at.0))
    });
    let sites: Vec<Site> = sites.cloned().collect();
    let total = sites.iter().map(|site| site.costs[profile.shown()]).sum();
    let files = annotate::lines(profile, &sites);
    for (file, lines) in files.iter().take(options.rows) {
        let file = &profile.source_files[*file];
        let (text, remark) = source(profile, options, file);
        page.paragraph(Tone::Faint, "  ", &format!("{}{remark}", file.path));
        let floor = floor(page, lines.values().map(|cost| cost.with_inlined));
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
    costs: &BTreeMap<u32, LineCost>,
    text: Option<&str>,
    total: u64,
    floor: u64,
) -> Table {
    let text: Vec<&str> = text.unwrap_or_default().lines().collect();
    let near = |line: &u32| {
        line.saturating_sub(CONTEXT).max(1)..=line.saturating_add(CONTEXT).min(text.len() as u32)
    };
    let dear = || costs.iter().filter(|(_, cost)| cost.with_inlined >= floor).map(|(line, _)| line);
    let shown: BTreeSet<u32> = dear().flat_map(near).chain(dear().copied()).collect();
    let columns = ["self", "with inlined", "share", "line"].map(Column::number);
    let mut table = Table::new(columns.into_iter().chain([Column::text("")]));
    let mut previous = None;
    for line in shown {
        if previous.replace(line).is_some_and(|previous| previous + 1 < line) && !text.is_empty() {
            table.row(["", "", "", SKIPPED]);
        }
        let LineCost { own, with_inlined } = costs.get(&line).copied().unwrap_or_default();
        let code = (line as usize).checked_sub(1).and_then(|index| text.get(index)).unwrap_or(&"");
        let cells = [
            unless_zero(profile, own),
            unless_zero(profile, if with_inlined == own { 0 } else { with_inlined }),
            share_unless_zero(with_inlined, total),
            line.to_string(),
            code.trim_end().replace('\t', "    "),
        ];
        table.row(cells.map(|text| Cell::new(tone(with_inlined, total), text)));
    }
    table
}

/// Writes the instructions of `function` at `addresses`, and tells whether it has any.
pub fn disassembly(
    page: &mut Page,
    profile: &Profile,
    function: Id<Function>,
    addresses: impl RangeBounds<u64>,
) -> bool {
    let function = &profile.functions[function];
    let mut rows = annotate::instructions(profile, function);
    rows.retain(|row| addresses.contains(&row.address));
    let total = rows.iter().map(|row| row.cost).sum();
    let floor = floor(page, rows.iter().map(|row| row.cost));
    let entry_points = EntryPoints::of(profile, function, &rows);
    let columns = [profile.shown_cost().plural.clone(), "share".into(), "address".into()].map(Column::number);
    let mut table =
        Table::new(columns.into_iter().chain([Column::text("line").optional(), Column::text("")]));
    let (mut last_shown, mut last_position) = (None, String::new());
    for (index, row) in rows.iter().enumerate() {
        let around = index.saturating_sub(CONTEXT as usize)..rows.len().min(index + 1 + CONTEXT as usize);
        if rows[around].iter().all(|near| near.cost < floor) {
            continue;
        }
        if last_shown
            .replace(index)
            .is_some_and(|last| last + 1 < index || (!row.follows && row.text.is_some()))
        {
            table.row(["", "", SKIPPED]);
        }
        let position = row.location.map(|id| annotate::short_position(profile, &profile.locations[id]));
        let position = position.filter(|position| *position != last_position);
        last_position = position.clone().unwrap_or(last_position);
        let cells = [
            unless_zero(profile, row.cost),
            share_unless_zero(row.cost, total),
            format!("{:#x}", row.address),
            position.unwrap_or_default(),
            if function.code.is_empty() { String::new() } else { entry_points.describe(row) },
        ];
        table.row(cells.map(|text| Cell::new(tone(row.cost, total), text)));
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
