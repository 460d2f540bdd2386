//! Source and disassembly with their costs.

use super::amounts::cost;
use super::tables;
use crate::Options;
use crate::annotate::{self, EntryPoints, Excerpt, SourceCost, Spent, Stretch};
use crate::rank::largest;
use crate::term::{Cell, Column, Page, Table, Tone, counted, share};
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::RangeBounds;
use whycpu_profile::{Function, Id, Position, Profile, SourceFile};

/// A row with this share of the listing's cost stands out.
const HOT_SHARE: f64 = 0.05;
/// A listing has the rows around each dear one too, so it may be this many times as long as a table.
const ROOM_FOR_CONTEXT: usize = 2;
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
    let room = options.rows.saturating_mul(ROOM_FOR_CONTEXT);
    if !lines(page, profile, options, id, .., room) {
        page.paragraph(
            Tone::Faint,
            "  ",
            "It has no line information. Build it with -g, or install its debug files.",
        );
    }
    if function.sites.iter().any(|site| site.position.address().is_some()) {
        page.heading(if function.code.is_empty() && !function.is_inlined {
            "Addresses"
        } else {
            "Disassembly"
        });
        disassembly(page, profile, id, .., room);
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

/// Writes about `room` source lines of `function` at `positions`, file by file, and tells whether it has any. Where
/// a file's text is not to be had, its line numbers stand alone.
pub fn lines(
    page: &mut Page,
    profile: &Profile,
    options: &Options,
    function: Id<Function>,
    positions: impl RangeBounds<Position>,
    room: usize,
) -> bool {
    let function = &profile.functions[function];
    let spent = annotate::spent(profile, function, positions);
    let (total, files) = (total(&spent), annotate::lines(profile, function, &spent));
    let sources: Vec<_> =
        files.iter().map(|(file, _)| source(profile, options, &profile.source_files[*file])).collect();
    let texts: Vec<Vec<&str>> =
        sources.iter().map(|(text, _)| text.as_deref().unwrap_or_default().lines().collect()).collect();
    let costs = files.iter().enumerate().flat_map(|(file, (_, lines))| {
        lines.iter().map(move |(&line, cost)| ((file, line as usize), cost.inclusive))
    });
    let Excerpt { mut stretches, mut left_out } = Excerpt::of(costs, |file| 1..=texts[file].len(), room);
    for _ in 0..options.rows {
        let Some(&Stretch { file, .. }) = stretches.first() else { break };
        let of_file: Vec<_> = stretches.extract_if(.., |stretch| stretch.file == file).collect();
        let (id, lines) = &files[file];
        page.paragraph(Tone::Faint, "  ", &format!("{}{}", profile.source_files[*id].path, sources[file].1));
        page.table(&line_table(profile, lines, &texts[file], total, of_file));
    }
    let has_cost = |file: usize, line: usize| files[file].1.contains_key(&(line as u32));
    left_out += stretches
        .into_iter()
        .map(|it| it.rows.filter(|&line| has_cost(it.file, line)).count())
        .sum::<usize>();
    note_left_out(page, left_out, "line");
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
    text: &[&str],
    total: u64,
    stretches: Vec<Stretch>,
) -> Table {
    let columns = ["self", "with inlined", "with callees", "share", "line"].map(Column::number);
    let mut table = Table::new(columns.into_iter().chain([Column::text("")]));
    let mut previous = None;
    for line in stretches.into_iter().flat_map(|stretch| stretch.rows) {
        if previous.replace(line).is_some_and(|previous| previous + 1 != line) && !text.is_empty() {
            table.row(["", "", "", "", SKIPPED]);
        }
        let SourceCost { own, with_inlined, inclusive } =
            costs.get(&(line as u32)).copied().unwrap_or_default();
        let code = line.checked_sub(1).and_then(|index| text.get(index)).unwrap_or(&"");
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

/// Writes about `room` instructions of `function` at `positions`, and tells whether it has any.
pub fn disassembly(
    page: &mut Page,
    profile: &Profile,
    function: Id<Function>,
    positions: impl RangeBounds<Position>,
    room: usize,
) -> bool {
    let function = &profile.functions[function];
    let mut rows = annotate::instructions(profile, function);
    rows.retain(|row| positions.contains(&Position::at(row.address)));
    let total = total(&rows.iter().map(|row| row.spent).collect::<Vec<_>>());
    let has_code = rows.iter().any(|row| row.text.is_some());
    let costs = rows.iter().enumerate().map(|(index, row)| ((0, index), row.spent.inclusive()));
    let Excerpt { stretches, left_out } = Excerpt::of(costs, |_| 0..=rows.len() - 1, room);
    let entry_points = EntryPoints::of(profile, function, &rows);
    let columns =
        [profile.shown_cost().plural.clone(), "in callees".into(), "share".into(), "address".into()]
            .map(Column::number);
    let mut table =
        Table::new(columns.into_iter().chain([Column::text("line").optional(), Column::text("")]));
    let (mut last_shown, mut last_position) = (None, String::new());
    for index in stretches.into_iter().flat_map(|stretch| stretch.rows) {
        let row = &rows[index];
        if last_shown
            .replace(index)
            .is_some_and(|last| last + 1 != index || (!row.follows && row.text.is_some()))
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
    note_left_out(page, left_out, "instruction");
    last_shown.is_some()
}

fn note_left_out(page: &mut Page, count: usize, noun: &str) {
    if count > 0 {
        let more = counted(count as u64, &format!("more {noun}"));
        page.line(Tone::Faint, &format!("  and {more}; --rows 0 shows all"));
    }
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
