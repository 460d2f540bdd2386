//! The invariants that views rely on, checked once when a capture is opened.

use crate::{Costs, Function, Id, Location, Profile, SlowCall, Thread};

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
        let is_placed = |thread: Option<Id<Thread>>, location: Option<Id<Location>>| {
            thread.is_none_or(|id| self.threads.holds(id))
                && location.is_none_or(|id| self.locations.holds(id))
        };
        let is_sound = |function: &Function| {
            let calls = || function.call_sites.iter();
            self.modules.holds(function.module)
                && function.sites.iter().all(|site| is_placed(site.thread, site.location))
                && calls()
                    .all(|site| self.functions.holds(site.callee) && is_placed(site.thread, site.location))
                && sum_fits(calls().map(|site| site.calls))
                && self.costs_fit(calls().map(|site| &site.inclusive))
        };
        self.functions.iter().all(is_sound)
            && self
                .costs_fit(self.functions.iter().flat_map(|function| &function.sites).map(|site| &site.costs))
    }

    /// Whether all `values` are of known costs, and each cost's sum fits.
    fn costs_fit<'a>(&self, mut values: impl Iterator<Item = &'a Costs>) -> bool {
        let (mut default, mut others) = (0u64, Costs::default());
        values.all(|costs| {
            let add = |(cost, amount): (_, u64)| {
                let fits = self.costs.holds(cost) && others[cost].checked_add(amount).is_some();
                fits.then(|| others.add(cost, amount)).is_some()
            };
            costs.others().all(add)
                && default.checked_add(costs.default_cost()).map(|sum| default = sum).is_some()
        })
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
            && self.costs_fit(self.contexts.iter().map(|context| &context.costs))
            && self
                .folded_calls
                .iter()
                .flat_map(|call| [&call.inclusive, &call.outermost])
                .all(|it| self.costs_fit([it].into_iter()))
            && sum_fits(self.contexts.iter().map(|context| context.calls).chain(folded_calls))
    }

    fn exact_is_sound(&self) -> bool {
        self.exact.iter().all(|exact| {
            exact.rep_iterations.iter().all(|(function, _)| self.functions.holds(*function))
                && exact.regions.iter().all(|region| {
                    self.costs_fit([&region.costs].into_iter())
                        && self.costs_fit([&region.first_costs].into_iter())
                })
                && sum_fits(exact.rep_iterations.iter().map(|(_, count)| *count))
                && sum_fits(exact.system_calls.iter().map(|(_, count)| *count))
        })
    }

    fn timeline_is_sound(&self) -> bool {
        self.timeline.iter().all(|timeline| {
            let spans = || timeline.tracks.iter().flat_map(|track| &track.spans);
            timeline
                .tracks
                .iter()
                .all(|track| self.threads.holds(track.thread) && track.is_sound(&self.functions))
                && spans().all(|span| timeline.labels.holds(span.label) && span.start <= span.end)
                && sum_fits(spans().map(|span| span.end - span.start))
                && sum_fits(timeline.tracks.iter().map(|track| track.end - track.start))
                && self.durations_are_sound()
        })
    }

    fn durations_are_sound(&self) -> bool {
        let is_sound = |SlowCall { thread, call }: &SlowCall| {
            self.threads.holds(*thread)
                && call.caller.into_iter().chain([call.function]).all(|id| self.functions.holds(id))
        };
        [0, self.functions.len()].contains(&self.durations().len())
            && self.durations().iter().flatten().flat_map(|durations| &durations.slowest).all(is_sound)
    }

    fn sampling_is_sound(&self) -> bool {
        self.sampling.iter().all(|sampling| {
            sampling.samples.iter().all(|sample| {
                self.contexts.holds(sample.context)
                    && sample.stack.is_none_or(|stack| sampling.stacks.holds(stack))
            }) && self.costs_fit(sampling.samples.iter().map(|sample| &sample.weight))
                && sampling.stacks.rows().all(|(id, stack)| {
                    stack.parent.is_none_or(|parent| parent < id)
                        && self.functions.holds(stack.step.function)
                        && stack.step.location.is_none_or(|id| self.locations.holds(id))
                })
                && sampling.threads.iter().all(|activity| self.threads.holds(activity.thread))
                && sum_fits(
                    (sampling.threads.iter())
                        .flat_map(|activity| [activity.user_ns, activity.kernel_ns, activity.waiting_ns])
                        .flatten(),
                )
        })
    }
}

fn sum_fits(mut values: impl Iterator<Item = u64>) -> bool {
    values.try_fold(0u64, u64::checked_add).is_some()
}
