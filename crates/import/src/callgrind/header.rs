//! The lines `key: value` that open and close each part of a callgrind file.

use super::events::{Events, number};
use anyhow::{Context, Result, bail, ensure};
use whycpu_profile::Costs;

/// The keys that a file may start with.
const KEYS: [&str; 11] =
    ["version", "creator", "pid", "cmd", "part", "thread", "desc", "positions", "event", "events", "summary"];

/// Whether a file may start with `line`.
pub fn begins(line: &str) -> bool {
    line.split_once(':')
        .is_some_and(|(key, rest)| KEYS.contains(&key.trim_ascii_end()) && !rest.starts_with(':'))
}

/// What a number at the start of a cost line is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Subposition {
    Address,
    Line,
}

/// What the header lines have said so far.
#[derive(Default)]
pub struct Header<'a> {
    pub creator: &'a str,
    pub command: Option<&'a str>,
    pub pid: u32,
    /// Callgrind's own number for the thread, where it has kept threads apart.
    pub thread: Option<u32>,
    /// The caches that were simulated.
    pub caches: Vec<(String, String)>,
    /// Whether the file has something that cachegrind never writes.
    pub is_callgrind: bool,
    positions: Option<Vec<Subposition>>,
    events: Option<Events>,
    /// The sum of all `summary:` lines, which may be more than the cost lines have.
    pub summary: Costs,
    /// The sum of the cost lines before the latest `totals:`.
    checked: Costs,
    /// Whether a line has closed the latest part.
    pub is_closed: bool,
}

impl<'a> Header<'a> {
    pub fn events(&self) -> Result<&Events> {
        self.events.as_ref().context("no line `events:` has said what is counted")
    }

    pub fn positions(&self) -> &[Subposition] {
        self.positions.as_deref().unwrap_or(&[Subposition::Line])
    }

    /// Whether Valgrind wrote the file.
    pub fn is_from_valgrind(&self) -> bool {
        self.creator.starts_with("callgrind-") || !self.is_callgrind && self.command.is_some()
    }

    /// Takes in one line. `total` is the sum of all cost lines before it.
    pub fn read(&mut self, key: &str, value: &'a str, total: &Costs) -> Result<()> {
        self.is_callgrind |= matches!(key, "version" | "creator" | "positions");
        match key {
            "version" => {
                ensure!(matches!(value.split('.').next(), Some("0" | "1")), "only version 1 is known")
            }
            "creator" => self.creator = value,
            "cmd" => self.command = Some(value),
            "pid" => self.pid = number(value)? as u32,
            "thread" => self.thread = Some(number(value)? as u32),
            "desc" => self.describe(value),
            "positions" => self.positions = Some(positions(value)?),
            "events" => {
                let events = Events::parse(value)?;
                ensure!(
                    self.events.as_ref().is_none_or(|earlier| earlier.is_like(&events)),
                    "an earlier part has other events; split the file, and open the parts apart"
                );
                (self.events, self.is_closed) = (Some(events), false);
            }
            "summary" if self.is_callgrind || total.is_zero() => {
                let summary = self.events()?.costs(value.split_ascii_whitespace())?;
                self.is_closed |= !self.is_callgrind && summary.is_zero();
                crate::costs::add_checked(&mut self.summary, &summary)?;
            }
            // Cachegrind's summary is its last line.
            "totals" | "summary" => {
                let stated = self.events()?.costs(value.split_ascii_whitespace())?;
                self.checked += &stated;
                ensure!(
                    self.checked == *total,
                    "the costs before it have another sum, so the file is damaged"
                );
                self.is_closed = true;
            }
            _ => {}
        }
        Ok(())
    }

    fn describe(&mut self, description: &str) {
        let Some((name, value)) = description.split_once(':') else { return };
        let is_new = self.caches.iter().all(|(known, _)| known != name);
        if ["I1 cache", "D1 cache", "LL cache"].contains(&name) && is_new && !value.is_empty() {
            self.caches.push((name.into(), value.trim_ascii().into()));
        }
    }
}

fn positions(list: &str) -> Result<Vec<Subposition>> {
    let positions = list.split_ascii_whitespace().map(|word| match word {
        "instr" | "addr" | "bb" => Ok(Subposition::Address),
        "line" => Ok(Subposition::Line),
        _ => bail!("a position is instr, bb or line"),
    });
    let positions = positions.collect::<Result<Vec<_>>>()?;
    ensure!((1..=3).contains(&positions.len()), "there are one to three positions");
    Ok(positions)
}
