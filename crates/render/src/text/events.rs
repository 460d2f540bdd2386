//! The list of events and metrics.

use crate::term::{Cell, Column, Page, Style, Table, Tone, counted, grouped};
use whycpu_profile::{Availability, Listed, Listing};

const SECTIONS: [(&str, &str); 6] = [
    ("hardware", "Hardware events"),
    ("cache", "Cache events"),
    ("vendor", "The vendor's events"),
    ("software", "Software events"),
    ("device", "Events of other units"),
    ("tracepoint", "Tracepoints"),
];

/// The list. A `brief` one has a row for each subsystem in place of its tracepoints, which are thousands.
pub fn report(listing: &Listing, brief: bool, style: Style) -> String {
    let mut page = Page::new(style);
    let usable = |rows: &[Listed], noun| {
        let count =
            rows.iter().filter(|row| !matches!(row.countable, Availability::No | Availability::Root)).count();
        (!rows.is_empty())
            .then(|| format!("{} of {}", grouped(count as u64), counted(rows.len() as u64, noun)))
    };
    let sums: Vec<String> = [usable(&listing.events, "event"), usable(&listing.metrics, "metric")]
        .into_iter()
        .flatten()
        .collect();
    page.answer(&format!("{} can be counted here.", sums.join(" and ")));
    listing.notes.iter().for_each(|note| page.caveat(note));
    for (kind, title) in SECTIONS {
        let mut rows: Vec<Listed> =
            listing.events.iter().filter(|event| event.kind == kind).cloned().collect();
        if brief && kind == "tracepoint" {
            rows = rows.chunk_by(|a, b| subsystem(a) == subsystem(b)).map(summary).collect();
        }
        page.section(title, &table("event", &rows, false));
    }
    page.section("Metrics, for -M", &table("metric", &listing.metrics, true));
    page.finish()
}

fn subsystem(tracepoint: &Listed) -> &str {
    tracepoint.name.split(':').next().unwrap_or_default()
}

fn summary(tracepoints: &[Listed]) -> Listed {
    let (first, count) = (&tracepoints[0], counted(tracepoints.len() as u64, "tracepoint"));
    let description = format!("{count}; `whycpu events {}:` lists them", subsystem(first));
    Listed { name: format!("{}:*", subsystem(first)), description, ..*first }
}

fn table(noun: &str, rows: &[Listed], with_kind: bool) -> Table {
    let mut table = Table::new([
        Column::whole(noun),
        Column::text("countable"),
        Column::text("group").optional(),
        Column::text("description"),
    ]);
    for row in rows {
        let (tone, countable) = match row.countable {
            Availability::Yes => (Tone::Good, "yes"),
            Availability::UserOnly => (Tone::Warning, "user mode"),
            Availability::MachineOnly => (Tone::Warning, "with -a"),
            Availability::Root => (Tone::Warning, "as root"),
            Availability::No => (Tone::Faint, "no"),
        };
        let kind = if with_kind { row.kind } else { "" };
        table.row([
            (&row.name).into(),
            Cell::new(tone, countable),
            kind.into(),
            Cell::from(&row.description),
        ]);
    }
    table
}
