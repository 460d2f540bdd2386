//! The catalogue for a reader: what each event is, and whether this user can count it here.

use crate::metrics::RECIPES;
use crate::{Access, Catalog, Definition, Error, Obstacle, Prober, Reach, Source};
use whycpu_profile::{Availability, Listed, Listing};

impl Catalog {
    /// The events and metrics that have each of `words` in their name, kind or description.
    ///
    /// # Errors
    /// Nothing has, or a vendor table cannot be read.
    pub fn list(&self, words: &[String]) -> Result<Listing, Error> {
        let wanted: Vec<String> =
            words.iter().map(|word| word.trim().trim_matches('*').to_lowercase()).collect();
        let matches = |parts: &[&str]| {
            let text = parts.join(" ").to_lowercase();
            wanted.iter().all(|word| text.contains(word))
        };
        let alias = self.find(&wanted.join(" "))?.map(|event| event.name);
        let (threads, cpus) = (Prober::new(self, Reach::Threads), Prober::new(self, Reach::Cpus));
        let survey = |event: &Definition| match threads.survey(event) {
            Access::Full => Availability::Yes,
            Access::UserOnly if event.is_clock() => Availability::Yes,
            Access::UserOnly => Availability::UserOnly,
            Access::None(Obstacle::MachineOnly) if cpus.survey(event).counts() => Availability::MachineOnly,
            Access::None(Obstacle::MachineOnly) => refusal(cpus.survey(event)),
            none => refusal(none),
        };
        let tracepoints = self.tracepoints("*", "*");
        let of_tracepoints = tracepoints.iter().flatten().next().map(survey);
        let mut notes = Vec::new();
        if let Some(Access::None(obstacle)) = self.find("task-clock")?.map(|clock| threads.survey(&clock)) {
            notes.push(format!("Nothing can be counted: {obstacle}."));
        }
        if tracepoints.is_none() {
            notes.push("Tracepoints are not listed: tracefs is closed to this user, or missing.".to_owned());
        }

        let events = self.events()?.into_iter().chain(tracepoints.into_iter().flatten());
        let found = events.filter(|event| {
            Some(&event.name) == alias.as_ref()
                || matches(&[&event.name, event.source.name(), &event.description])
        });
        let found: Vec<Definition> = found.collect();
        if !self.has_pmu() && found.iter().any(|event| event.source.needs_counter()) {
            notes.insert(0, format!("Hardware events cannot be counted: {}.", Obstacle::NoPmu));
        }
        let listed = found.into_iter().map(|event| Listed {
            countable: of_tracepoints
                .filter(|_| event.source == Source::Tracepoint)
                .unwrap_or_else(|| survey(&event)),
            kind: event.source.name(),
            name: event.name,
            description: event.description,
        });
        let recipes =
            RECIPES.iter().filter(|recipe| matches(&[recipe.name, "metrics", recipe.group, recipe.help]));
        let metrics = recipes.map(|recipe| Listed {
            name: recipe.name.to_owned(),
            kind: recipe.group,
            countable: threads.inputs(recipe, false).map_or(Availability::No, |_| Availability::Yes),
            description: recipe.help.to_owned(),
        });
        let listing =
            Listing { pmu: self.has_pmu(), notes, events: listed.collect(), metrics: metrics.collect() };
        if !listing.events.is_empty() || !listing.metrics.is_empty() {
            return Ok(listing);
        }
        let asked = words.join(" ");
        Err(if of_tracepoints.is_none() && asked.contains(':') {
            Error::NoTracefs(asked)
        } else {
            self.unknown(&asked)
        })
    }
}

fn refusal(access: Access) -> Availability {
    match access {
        Access::None(Obstacle::Refused(cause) | Obstacle::KernelOnly(cause)) if cause.is_permission() => {
            Availability::Root
        }
        _ => Availability::No,
    }
}
