//! The summary that ends a tool's log. Scripts read it, so the labels and their spacing are Valgrind's.

use super::Events;
use crate::term::grouped;
use whycpu_profile::{Costs, Id};

/// The lines of a summary, with its numbers in three columns.
struct Summary {
    lines: Vec<String>,
    widths: [usize; 3],
}

impl Events {
    /// The lines that sum up a process, which has counted `totals` of these events.
    pub fn summary(self, totals: &Costs) -> Vec<String> {
        let of =
            |event: &str| self.names().position(|name| name == event).map_or(0, |at| totals[Id::new(at)]);
        let width = |events: [&str; 2]| grouped(events.map(of).into_iter().max().unwrap_or(0)).len();
        let widths = [["Ir"; 2], ["Dr", "Bc"], ["Dw", "Bi"]].map(width);
        let mut summary = Summary { lines: vec![String::new()], widths };
        if !self.of_cachegrind {
            let collected = Vec::from_iter(self.names().map(|name| of(name).to_string()));
            summary.lines.extend([
                format!("Events    : {}", Vec::from_iter(self.names()).join(" ")),
                format!("Collected : {}", collected.join(" ")),
                String::new(),
            ]);
        }
        summary.count("I   refs:", of("Ir"));
        if self.caches.is_some() {
            summary.caches(of);
        }
        if self.branches {
            let (branches, wrong) = (["Bc", "Bi"].map(of), ["Bcm", "Bim"].map(of));
            summary.lines.push(String::new());
            summary.counts("Branches:", branches, ["cond", "ind"]);
            summary.counts("Mispredicts:", wrong, ["cond", "ind"]);
            summary.rates("Mispred rate:", wrong, branches);
        }
        summary.lines
    }
}

impl Summary {
    fn caches(&mut self, of: impl Fn(&str) -> u64) {
        let (fetches, first_misses, last_misses) = (of("Ir"), of("I1mr"), of("ILmr"));
        self.count("I1  misses:", first_misses);
        self.count("LLi misses:", last_misses);
        for (label, misses) in [("I1  miss rate:", first_misses), ("LLi miss rate:", last_misses)] {
            self.lines.push(format!("{label:14} {:1$.2}%", percent(misses, fetches), self.widths[0]));
        }
        let [data, first, last] =
            [["Dr", "Dw"], ["D1mr", "D1mw"], ["DLmr", "DLmw"]].map(|pair| pair.map(&of));
        self.lines.push(String::new());
        for (label, counts) in [("D   refs:", data), ("D1  misses:", first), ("LLd misses:", last)] {
            self.counts(label, counts, ["rd", "wr"]);
        }
        self.rates("D1  miss rate:", first, data);
        self.rates("LLd miss rate:", last, data);
        let with = |[reads, writes]: [u64; 2], fetches: u64| [reads.saturating_add(fetches), writes];
        self.lines.push(String::new());
        self.counts("LL refs:", with(first, first_misses), ["rd", "wr"]);
        self.counts("LL misses:", with(last, last_misses), ["rd", "wr"]);
        self.rates("LL miss rate:", with(last, last_misses), with(data, fetches));
    }

    fn count(&mut self, label: &str, count: u64) {
        self.lines.push(format!("{label:14} {:>1$}", grouped(count), self.widths[0]));
    }

    fn counts(&mut self, label: &str, counts: [u64; 2], [one, other]: [&str; 2]) {
        let ([a, b, c], [sum, first, second]) = (self.widths, with_sum(counts).map(grouped));
        self.lines.push(format!("{label:14} {sum:>a$}  ({first:>b$} {one} + {second:>c$} {other})"));
    }

    fn rates(&mut self, label: &str, parts: [u64; 2], wholes: [u64; 2]) {
        let [sum, first, second] = [0, 1, 2].map(|at| percent(with_sum(parts)[at], with_sum(wholes)[at]));
        let [a, b, c] = self.widths;
        self.lines.push(format!("{label:14} {sum:a$.1}% ({first:b$.1}%   + {second:c$.1}%  )"));
    }
}

fn with_sum([first, second]: [u64; 2]) -> [u64; 3] {
    [first.saturating_add(second), first, second]
}

fn percent(part: u64, whole: u64) -> f64 {
    part as f64 * 100.0 / whole.max(1) as f64
}
