//! From the flags that choose events and metrics to a list of events.

use crate::metrics::{RECIPES, Recipe};
use crate::{Definition, Error, EventSpec, Prober, Reach, Source};

/// More than a kernel has tracepoints of one subsystem, or a core has events.
const MAX_EVENTS: usize = 2000;

const USUAL: [&str; 5] = ["context-switches", "cpu-migrations", "page-faults", "cycles", "instructions"];
const USUAL_IF_THERE: [&str; 2] = ["branches", "branch-misses"];

/// The events and metrics that the user chose. With nothing chosen, the usual ones.
#[derive(Clone, Copy, Debug, Default)]
pub struct Choice<'a> {
    /// Lists in perf's spelling.
    pub events: &'a [String],
    /// Names of metrics or of their groups, or `all`.
    pub metrics: &'a [String],
    /// Whether to add every hardware and software event that can be counted.
    pub all: bool,
    /// Whether the target is whole CPUs, where a thread's clock means nothing.
    pub whole_cpus: bool,
}

impl Choice<'_> {
    /// The events, and the names of the chosen metrics that this machine cannot give.
    pub(crate) fn resolve(&self, prober: &Prober) -> Result<(Vec<EventSpec>, Vec<&'static str>), Error> {
        let catalog = prober.catalog;
        let mut events = Vec::new();
        if !self.events.is_empty() {
            events = catalog.parse(&self.events.join(","))?;
        }
        let mut added: Vec<Definition> = Vec::new();
        if events.is_empty() {
            let clock =
                if self.whole_cpus && prober.reach == Reach::Cpus { "cpu-clock" } else { "task-clock" };
            for name in [clock].iter().chain(&USUAL) {
                added.extend(catalog.find(name)?);
            }
            added.extend(USUAL_IF_THERE.iter().filter_map(|name| prober.countable(name)));
        }
        let mut missing = Vec::new();
        for recipe in self.recipes()? {
            match prober.inputs(recipe, self.whole_cpus) {
                Some(inputs) => added.extend(inputs),
                None if self.whole_cpus && recipe.name == "cpus-used" => {}
                None => missing.push(recipe.name),
            }
        }
        if self.all {
            let sweep = catalog.events()?.into_iter().filter(|event| event.source != Source::Device);
            added.extend(sweep.filter(|event| prober.survey(event).counts()));
        }
        for event in added.into_iter().map(EventSpec::from) {
            let same = |other: &EventSpec| {
                other.definition == event.definition && other.modifiers == event.modifiers
            };
            if !events.iter().any(same) {
                events.push(event);
            }
        }
        if events.len() > MAX_EVENTS {
            Err(Error::TooManyEvents { count: events.len(), limit: MAX_EVENTS })
        } else {
            Ok((events, missing))
        }
    }

    fn recipes(&self) -> Result<impl Iterator<Item = &'static Recipe>, Error> {
        let names = |word: &str, recipe: &Recipe| {
            ["all", recipe.name, recipe.group].iter().any(|name| name.eq_ignore_ascii_case(word.trim()))
        };
        match self.metrics.iter().find(|word| !RECIPES.iter().any(|recipe| names(word, recipe))) {
            Some(unknown) => Err(Error::UnknownMetric(unknown.clone())),
            None => {
                Ok(RECIPES.iter().filter(move |recipe| self.metrics.iter().any(|word| names(word, recipe))))
            }
        }
    }
}

impl Prober<'_> {
    /// The events of the first formula of `recipe` that can be counted here.
    pub fn inputs(&self, recipe: &Recipe, whole_cpus: bool) -> Option<Vec<Definition>> {
        let input = |name| self.countable(name).filter(|_| !whole_cpus || name != "task-clock");
        recipe.formulas(|| self.catalog.design()).find_map(|formula| formula.events().map(input).collect())
    }

    fn countable(&self, name: &str) -> Option<Definition> {
        self.catalog.find(name).ok()?.filter(|event| self.survey(event).counts())
    }
}
