//! What a plan has to tell about the events that it cannot count, or not wholly.

use super::Plan;
use crate::probe::LOOP_INSTRUCTIONS;
use crate::{Access, Error, Obstacle, PmuHealth, Prober, Reach};
use whycpu_linux::perf::{OpenError, Rights};
use whycpu_profile::{Period, Readings};

/// A share of fewer events than this says little.
const FEW_EVENTS: u64 = 1000;
const NOTABLE_PERCENT: u128 = 5;

impl Plan {
    pub(super) fn explain(&mut self, prober: &Prober) {
        let mut obstacles: Vec<(Obstacle, Vec<&str>)> = Vec::new();
        for (event, access) in self.events.iter().zip(&self.access) {
            let Access::None(obstacle) = *access else { continue };
            match obstacles.iter_mut().find(|(known, _)| *known == obstacle) {
                Some((_, names)) => names.push(&event.typed),
                None => obstacles.push((obstacle, vec![&event.typed])),
            }
        }
        self.caveats =
            obstacles.iter().map(|(why, names)| format!("{} not counted: {why}.", listed(names))).collect();
        if self.describe().events.iter().any(|event| event.user_only) {
            let fix = Rights::own().remedy(1);
            self.caveats.push(format!(
                "For lack of rights, the counts marked \"user mode only\" leave out the kernel; {fix}."
            ));
        }
        let kinds = prober.catalog.cores().len();
        let partial =
            self.counted().filter(|&event| self.needs_counter(event)).map(|event| &self.events[event]);
        let partial =
            partial.filter(|event| event.definition.encodings.len() < kinds && !event.typed.contains('/'));
        let partial: Vec<&str> = partial.map(|event| event.typed.as_str()).collect();
        if !partial.is_empty() {
            self.caveats.push(format!(
                "Only some of this processor's kinds of core count {}; what ran on the others is missing there.",
                listed(&partial)
            ));
        }
        let uses_pmu = self.counted().any(|event| self.needs_counter(event));
        if let Some(PmuHealth::Wrong(count)) = uses_pmu.then(|| prober.health()) {
            self.caveats.push(format!(
                "Do not trust the hardware counts: this machine's PMU counted {count} for a loop of \
                 {LOOP_INSTRUCTIONS} instructions. `whycpu exact` counts instructions without it."
            ));
        }
    }

    /// What to say if the rows of the threads fall short of the total, as they do when threads are brief.
    pub(crate) fn missed_by_threads(&self, period: &Period) -> Option<String> {
        let share = |event: usize| {
            let total = period.sum().counts[event];
            let all = total.value.filter(|&all| all >= FEW_EVENTS && !total.is_estimate())?;
            let in_rows: u64 = period.parts().iter().filter_map(|row| row.counts[event].value).sum();
            Some((event, 100 * u128::from(all.saturating_sub(in_rows)) / u128::from(all)))
        };
        let (event, percent) = self.counted().filter_map(share).max_by_key(|&(_, percent)| percent)?;
        (percent >= NOTABLE_PERCENT).then(|| {
            format!(
                "The threads' rows miss {percent}% of {}, since each starts when its thread is noticed. The total is whole.",
                self.events[event].typed
            )
        })
    }

    /// What to say about events that had to share the counters, or never got one.
    pub(crate) fn starved(&self, total: &Readings) -> Vec<String> {
        let unknown = self.counted().filter(|&event| total.counts[event].value.is_none());
        let names: Vec<&str> = unknown.map(|event| self.events[event].typed.as_str()).collect();
        let never = format!(
            "{} not counted: no counter came free in time; measure for longer, or count fewer events.",
            listed(&names)
        );
        let shared =
            "Events took turns on the counters. Those that were counted for part of the time are scaled up.";
        let estimated = total.counts.iter().any(|count| count.is_estimate());
        [estimated.then(|| shared.to_owned()), (!names.is_empty()).then_some(never)]
            .into_iter()
            .flatten()
            .collect()
    }
}

/// Without the right to count anything, a table of blanks would only hide the cause.
pub(super) fn refuse_if_forbidden(access: &[Access], reach: Reach) -> Result<(), Error> {
    let forbidden = access.iter().find_map(|access| match access {
        Access::None(Obstacle::Refused(cause)) if cause.is_permission() || *cause == OpenError::Absent => {
            Some(*cause)
        }
        _ => None,
    });
    let what = if reach == Reach::Cpus { "on whole CPUs" } else { "events" };
    match forbidden.filter(|_| !access.iter().any(|access| access.counts())) {
        Some(cause) => Err(Error::Refused { what: what.to_owned(), cause }),
        None => Ok(()),
    }
}

fn listed(names: &[&str]) -> String {
    match names.len() {
        ..=6 => names.join(", "),
        all => format!("{} and {} more", names[..5].join(", "), all - 5),
    }
}
