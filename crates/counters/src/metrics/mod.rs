//! The derived metrics. Each is one weighted sum of counts over another.

mod recipes;

pub use recipes::RECIPES;

use crate::{Definition, Source};
use whycpu_profile::{Counters, Metric, MetricUnit};

/// Stands in a formula for the elapsed time in nanoseconds.
pub(crate) const ELAPSED: &str = "elapsed";

/// The groups of metrics, which `-M` and a scrape can choose.
pub const GROUPS: [&str; 6] = ["software", "core", "branch", "cache", "tlb", "pipeline"];

/// The group of the events that no metric uses.
pub const OTHER_GROUP: &str = "other";

/// Events with their weights.
pub(crate) type Sum = &'static [(f64, &'static str)];

/// One way to work a metric out.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Formula {
    pub dividend: Sum,
    pub divisor: Sum,
    /// The designs of core on which it holds. Empty where the presence of its events is proof enough.
    pub designs: &'static [&'static str],
}

/// A metric, and the ways to work it out. The first whose events are there is used.
#[derive(Debug)]
pub struct Recipe {
    /// The name that `-M` takes.
    pub name: &'static str,
    /// One of [`GROUPS`].
    pub group: &'static str,
    /// What it means.
    pub help: &'static str,
    unit: MetricUnit,
    formulas: &'static [Formula],
}

impl Recipe {
    pub(crate) fn describe(&self) -> Metric {
        Metric { name: self.name.to_owned(), help: self.help.to_owned(), unit: self.unit }
    }

    /// The formulas that hold on the design which `design` gives. Finding that out costs time.
    pub(crate) fn formulas(
        &self,
        design: impl Fn() -> &'static str,
    ) -> impl Iterator<Item = &'static Formula> {
        self.formulas
            .iter()
            .filter(move |formula| formula.designs.is_empty() || formula.designs.contains(&design()))
    }

    /// Whether any formula has the event with this name.
    pub fn uses(&self, event: &str) -> bool {
        self.formulas.iter().flat_map(Formula::events).any(|used| used == event)
    }
}

/// Fills in the metrics of a total whose counts were added up. One that depends on the processor's design,
/// or on an event that was counted in several ways, stays unknown.
pub fn derive_total(counters: &mut Counters) {
    let (events, elapsed) = (&counters.events, counters.total.duration_ns as f64);
    for row in &mut counters.total.rows {
        let count = |name: &str| {
            let mut found = events.iter().zip(&row.counts).filter(|(event, _)| event.canonical == name);
            let only = found.next().filter(|_| found.next().is_none());
            if name == ELAPSED {
                Some(elapsed)
            } else {
                only.and_then(|(_, count)| Some(count.value? as f64))
            }
        };
        for (value, metric) in
            row.metrics.iter_mut().zip(&counters.metrics).filter(|(value, _)| value.is_none())
        {
            let recipe = RECIPES.iter().find(|recipe| recipe.name == metric.name);
            *value =
                recipe.and_then(|recipe| recipe.formulas(|| "").find_map(|formula| formula.evaluate(count)));
        }
    }
}

/// The group that an event is published with: that of the first metric which uses it.
pub fn group_of(event: &Definition) -> &'static str {
    let otherwise = if event.source == Source::Software { "software" } else { OTHER_GROUP };
    let user = RECIPES.iter().find(|recipe| event.source.needs_counter() && recipe.uses(&event.name));
    user.map_or(otherwise, |recipe| recipe.group)
}

impl Formula {
    /// The events that it needs. One may come twice.
    pub fn events(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.dividend.iter().chain(self.divisor).map(|(_, event)| *event).filter(|event| *event != ELAPSED)
    }

    /// Its value, unless a count is unknown or the divisor is 0.
    pub fn evaluate(&self, count: impl Fn(&str) -> Option<f64>) -> Option<f64> {
        let total =
            |sum: Sum| sum.iter().map(|(weight, event)| Some(weight * count(event)?)).sum::<Option<f64>>();
        Some(total(self.dividend)?.max(0.0) / total(self.divisor).filter(|divisor| *divisor > 0.0)?)
    }
}
