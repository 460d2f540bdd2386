//! The invariants that views rely on, checked once when a capture is opened.

use crate::Profile;

impl Profile {
    /// Checks that every id names a row and that sums cannot overflow.
    ///
    /// # Errors
    /// Names the first table that breaks an invariant.
    pub fn validate(&self) -> Result<(), &'static str> {
        let checks = [
            ("processes", self.tasks_are_sound()),
            ("functions", self.functions_are_sound()),
            ("source locations", self.locations_are_sound()),
            ("calling contexts", self.contexts_are_sound()),
            ("exact counts", self.exact_is_sound()),
            ("samples", self.sampling_is_sound()),
            ("call timelines", self.timeline_is_sound()),
            ("counters", self.counters.iter().all(crate::Counters::is_sound)),
        ];
        checks.into_iter().find(|(_, sound)| !sound).map_or(Ok(()), |(table, _)| Err(table))
    }

    fn tasks_are_sound(&self) -> bool {
        self.processes.iter().filter_map(|process| process.executable).all(|id| self.modules.holds(id))
            && self.threads.iter().all(|thread| self.processes.holds(thread.process))
    }

    fn functions_are_sound(&self) -> bool {
        let sites = || self.functions.iter().flat_map(|function| &function.sites);
        self.functions.iter().all(|function| self.modules.holds(function.module))
            && sites().all(|site| {
                site.thread.is_none_or(|id| self.threads.holds(id))
                    && site.location.is_none_or(|id| self.locations.holds(id))
            })
            && sum_fits(sites().map(|site| site.cost))
    }

    fn locations_are_sound(&self) -> bool {
        self.locations.rows().all(|(id, location)| {
            self.source_files.holds(location.file)
                && location.inlined.as_ref().is_none_or(|inlined| inlined.call < id)
        })
    }

    fn contexts_are_sound(&self) -> bool {
        let folded_calls = self.folded_calls.iter().map(|call| call.calls);
        self.contexts.rows().all(|(id, context)| {
            context.parent.is_none_or(|parent| parent < id && self.contexts[parent].thread == context.thread)
                && self.threads.holds(context.thread)
                && self.functions.holds(context.function)
        }) && self.folded_calls.iter().all(|call| self.contexts.holds(call.from.max(call.to)))
            && sum_fits(self.contexts.iter().map(|context| context.cost))
            && sum_fits(self.contexts.iter().map(|context| context.calls).chain(folded_calls))
    }

    fn exact_is_sound(&self) -> bool {
        self.exact.iter().all(|exact| {
            exact.rep_iterations.iter().all(|(function, _)| self.functions.holds(*function))
                && sum_fits(exact.rep_iterations.iter().map(|(_, count)| *count))
                && sum_fits(exact.system_calls.iter().map(|(_, count)| *count))
        })
    }

    fn sampling_is_sound(&self) -> bool {
        self.sampling.iter().all(|sampling| {
            sampling.samples.iter().all(|sample| self.contexts.holds(sample.context))
                && sampling.threads.iter().all(|activity| self.threads.holds(activity.thread))
                && sum_fits(
                    (sampling.threads.iter())
                        .flat_map(|activity| [activity.user_ns, activity.kernel_ns, activity.waiting_ns])
                        .flatten(),
                )
        })
    }
}

pub(crate) fn sum_fits(mut values: impl Iterator<Item = u64>) -> bool {
    values.try_fold(0u64, u64::checked_add).is_some()
}
