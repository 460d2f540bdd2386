//! One page that opens offline.
//!
//! The answer, the tables and the charts are written here, so they read without scripts. The scripts in `web/`
//! add the flame graph, the timeline and the function browser, from data that is embedded compressed.

mod chart;
mod code;
mod columns;
mod counters;
mod data;
mod inlined;
mod lanes;
mod room;
mod sources;
mod timeline;
mod totals;
mod trim;

use crate::diff::Comparison;
use crate::term::{Markup, Page, Tone, counted, date, duration, escape_html, neutralise};
use crate::{Options, text};
use columns::Columns;
use data::Data;
use room::{MOST_DATA_BYTES, Room};
use std::io::{self, Write};
use whycpu_profile::{Profile, Sampler};

/// Each after those that it imports, since they become one module.
const SCRIPTS: &[&str] = &[
    include_str!("../../web/data.js"),
    include_str!("../../web/dom.js"),
    include_str!("../../web/state.js"),
    include_str!("../../web/format.js"),
    include_str!("../../web/names.js"),
    include_str!("../../web/search.js"),
    include_str!("../../web/palette.js"),
    include_str!("../../web/paint.js"),
    include_str!("../../web/bars.js"),
    include_str!("../../web/tracks.js"),
    include_str!("../../web/timeline.js"),
    include_str!("../../web/span-costs.js"),
    include_str!("../../web/costs.js"),
    include_str!("../../web/edges.js"),
    include_str!("../../web/bottom-up.js"),
    include_str!("../../web/changes.js"),
    include_str!("../../web/flame.js"),
    include_str!("../../web/tables.js"),
    include_str!("../../web/listing.js"),
    include_str!("../../web/code.js"),
    include_str!("../../web/detail.js"),
    include_str!("../../web/functions.js"),
    include_str!("../../web/charts.js"),
    include_str!("../../web/lanes.js"),
    include_str!("../../web/links.js"),
    include_str!("../../web/keys.js"),
    include_str!("../../web/main.js"),
];
const STYLE: &str = concat!(
    include_str!("../../web/style/base.css"),
    include_str!("../../web/style/page.css"),
    include_str!("../../web/style/graphs.css"),
    include_str!("../../web/style/tables.css"),
);
const EXPLORER: &str = include_str!("../../web/explorer.html");
const POLICY: &str = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; \
                      base-uri 'none'; form-action 'none'";

/// Text from a target, fit for an element or a quoted attribute.
fn safe(text: &str) -> String {
    escape_html(&neutralise(text)).into_owned()
}

fn fragment(fill: impl FnOnce(&mut Page)) -> String {
    let mut page = Page::marked_up(Markup::Html);
    fill(&mut page);
    page.finish()
}

/// The parts of a page, as HTML.
struct Document {
    command: String,
    title: String,
    facts: Vec<String>,
    lead: String,
    charts: String,
    evidence: String,
}

pub(crate) fn write(profile: &Profile, options: &Options, out: &mut dyn Write) -> io::Result<()> {
    let options = &Options { is_brief: false, ..options.clone() };
    let mut readouts = Vec::new();
    let run = &profile.run;
    let document = Document {
        command: run.kind.to_string(),
        title: safe(&run.command_line()),
        facts: facts(profile),
        lead: fragment(|page| text::lead(page, profile, options)),
        charts: match &profile.counters {
            Some(counters) => counters::draw(counters, &mut readouts),
            None => lanes::draw(profile, &mut readouts) + &nothing_to_draw(profile),
        },
        evidence: fragment(|page| text::evidence(page, profile, options)),
    };
    let split = inlined::split(profile);
    let embed = |room| -> io::Result<_> {
        let mut columns = Columns::default();
        let mut data = Data::of(profile, split.as_ref().unwrap_or(profile), room, &mut columns);
        data.charts = &readouts;
        Ok((columns.embed(&data)?, data.is_trimmed))
    };
    let (mut data, is_trimmed) = embed(Room::TRIMMED)?;
    if is_trimmed && data.len() > MOST_DATA_BYTES && profile.timeline.is_none() {
        data = embed(Room::smaller_by(data.len() - MOST_DATA_BYTES))?.0;
    }
    document.write(&data, out)
}

pub(crate) fn write_comparison(
    comparison: &Comparison,
    options: &Options,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut columns = Columns::default();
    let data = Data::of_comparison(comparison, &mut columns);
    let [old, new] = comparison.sides.map(|side| &side.run);
    let when = |(label, started): (&str, Option<u64>)| Some(format!("{label}: {}", date(started?)));
    let document = Document {
        command: "diff".into(),
        title: format!("{} → {}", safe(&old.target), safe(&new.target)),
        facts: [("OLD", old.started_unix_ns), ("NEW", new.started_unix_ns)]
            .into_iter()
            .filter_map(when)
            .collect(),
        lead: fragment(|page| comparison.lead(page)),
        charts: String::new(),
        evidence: fragment(|page| comparison.evidence(page, options.rows.max(50))),
    };
    document.write(&columns.embed(&data)?, out)
}

/// Says why a page has no graph and what to do about it, if it has none.
fn nothing_to_draw(profile: &Profile) -> String {
    let advice = match &profile.sampling {
        _ if profile.contexts.iter().any(|context| !context.costs.is_zero()) => return String::new(),
        Some(sampling) if sampling.sampler == Sampler::Proc => {
            "No stacks could be sampled. `whycpu doctor` tells which rights that takes."
        }
        Some(_) => {
            "There are no samples, since no thread ran for long enough. Measure for longer with --for, catch a busy \
             moment with `whycpu watch`, or count a short command with `whycpu exact`."
        }
        None => {
            "No code was seen to run. Measure while the program is at work, and leave out any --only or filter."
        }
    };
    fragment(|page| {
        page.heading("No flame graph");
        page.paragraph(Tone::Plain, "", advice);
    })
}

fn facts(profile: &Profile) -> Vec<String> {
    let run = &profile.run;
    let facts = [
        (!run.host.is_empty()).then(|| safe(&run.host)),
        run.started_unix_ns.map(date),
        run.duration_ns.map(duration),
        (!profile.threads.is_empty()).then(|| counted(profile.threads.len() as u64, "thread")),
    ];
    facts.into_iter().flatten().collect()
}

impl Document {
    fn write(&self, data: &str, out: &mut dyn Write) -> io::Result<()> {
        let Self { command, title, facts, lead, charts, evidence } = self;
        let (facts, version) = (facts.join(" · "), env!("CARGO_PKG_VERSION"));
        let style = stripped(STYLE);
        write!(
            out,
            "<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n\
             <meta http-equiv=Content-Security-Policy content=\"{POLICY}\">\n\
             <meta name=viewport content=\"width=device-width, initial-scale=1\">\n\
             <title>{title} · whycpu {command}</title>\n<style>\n{style}</style>\n\
             <header><span class=brand>whycpu <b>{command}</b></span><span class=target>{title}</span>\
             <span class=facts>{facts}</span><button id=theme type=button hidden>Theme</button></header>\n\
             <main>\n<div id=lead>\n{lead}</div>\n{charts}{EXPLORER}<div id=evidence>\n{evidence}</div>\n</main>\n\
             <footer>Made by whycpu {version}. This page holds all its data, and uses no network.</footer>\n\
             <script id=data type=application/octet-stream>{data}</script>\n<script type=module>\n"
        )?;
        SCRIPTS.iter().try_for_each(|script| out.write_all(stripped(script).as_bytes()))?;
        out.write_all(b"</script>\n</html>\n")
    }
}

/// A script or a style sheet without its indentation, its imports and the lines that are comments.
fn stripped(source: &str) -> String {
    let mut is_import = false;
    let is_needed = |line: &&str| {
        let is_comment = ["//", "* ", "*/"].iter().any(|start| line.starts_with(start))
            || line.starts_with("/*") && line.find("*/").is_none_or(|end| end + 2 == line.len());
        let in_import = is_import || line.starts_with("import ");
        is_import = in_import && !line.ends_with(';');
        !(line.is_empty() || is_comment || in_import)
    };
    source.lines().map(str::trim_start).filter(is_needed).flat_map(|line| [line, "\n"]).collect()
}
