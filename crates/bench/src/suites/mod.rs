//! One suite a file. Each prints its own tables.

use crate::bench::Bench;

mod counters;
mod cycles;
mod decode;
mod exact;
mod import;
mod inspect;
mod report;
mod runtimes;
mod simulate;
mod stacks;
mod top;
mod trace;

type Suite = fn(&Bench) -> anyhow::Result<()>;

/// Every suite, by the name that selects it.
#[rustfmt::skip]
pub const ALL: &[(&str, Suite)] = &[
    ("exact", exact::run),
    ("simulate", simulate::run),
    ("cycles", cycles::run),
    ("counters", counters::run),
    ("inspect", inspect::run),
    ("runtimes", runtimes::run),
    ("report", report::run),
    ("import", import::run),
    ("trace", trace::run),
    ("arguments", trace::with_arguments),
    ("decode", decode::run),
    ("top", top::run),
    ("stacks", stacks::run),
];
