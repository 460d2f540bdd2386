//! The table of the classic counter dump.

use crate::term::{grouped, neutralise};
use whycpu_profile::{Count, Counters, Period};

/// The classic widths, which grow only if a name or a number needs it.
const NAME_AND_CYCLES: usize = 36;
const COUNT: usize = 11;
/// Room for the ticks of 256 processors in ten seconds.
const LARGE_NUMBER: usize = 17;

/// The shape of a dump.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    processors: bool,
    total: bool,
    name_and_cycles: usize,
    count: usize,
}

impl Layout {
    /// A dump of `counters` with a row for each of the `processors`, for their `total`, or both.
    pub fn new(counters: &Counters, processors: bool, total: bool) -> Self {
        let events = || counters.events.iter().filter(|event| event.problem.is_none());
        let longest_name = events().map(|event| event.name.len()).max().unwrap_or(0);
        let fast = events().any(|event| event.hardware || event.unit == "ns" || event.name.contains('/'));
        let name_and_cycles = NAME_AND_CYCLES.max(longest_name + 1 + LARGE_NUMBER);
        Self { processors, total, name_and_cycles, count: if fast { LARGE_NUMBER } else { COUNT } }
    }

    /// The line of titles.
    pub fn titles(self) -> String {
        self.line("", "", "Cycles", "Count")
    }

    /// The rows of every event of `counters` in `period`, which has a row for each processor.
    pub fn rows(self, counters: &Counters, period: &Period) -> String {
        let mut text = String::new();
        for (index, event) in counters.events.iter().enumerate() {
            let name = neutralise(&event.name);
            let mut row = |processor: &str, ticks: u64, count: Count| {
                let mark = if count.is_estimate() { "~" } else { "" };
                let count =
                    count.value.map_or("not counted".to_owned(), |value| format!("{mark}{}", grouped(value)));
                text += &self.line(processor, &name, &grouped(ticks), &count);
            };
            for part in period.parts().iter().filter(|_| self.processors) {
                row(&format!("P{}", part.place.cpu().unwrap_or_default()), period.ticks, part.counts[index]);
            }
            if self.total {
                row("", period.ticks.saturating_mul(period.parts().len() as u64), period.sum().counts[index]);
            }
        }
        text
    }

    fn line(self, processor: &str, name: &str, cycles: &str, count: &str) -> String {
        let lead = format!(" {processor:2} {name}");
        let room = (4 + self.name_and_cycles).saturating_sub(lead.len() + 1);
        format!("{lead} {cycles:>room$} {count:>0$}\n", self.count)
    }
}
