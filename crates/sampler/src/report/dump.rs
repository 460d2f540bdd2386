//! The profile of one instant, with a sample for each thread and each parked goroutine.

use super::extract::Extract;
use super::waits::{WaitRows, is_of_runtime};
use crate::findings;
use rustc_hash::FxHashMap;
use whycpu_profile::{
    Corrections, Cost, CostTable, Id, Kind, Profile, RawSample, Sampling, Thread, ThreadState,
};

impl Extract<'_> {
    /// Where each thread was when it was last seen. `refusal` says why those that run could not be stopped.
    pub fn dump(&self, refusal: Option<String>, corrections: &Corrections) -> Profile {
        let mut profile = self.recorder.namer.symbols.tables.clone();
        (profile.run, profile.corrections) = (self.run(), corrections.clone());
        (profile.run.kind, profile.run.settings) = (Kind::Stacks, Vec::new());
        profile.costs = CostTable::new(Cost::threads());
        self.add_tasks(&mut profile);
        let running: FxHashMap<_, _> =
            self.samples.iter().map(|&(thread, sample)| (thread, sample.stack)).collect();
        let mut rows = WaitRows::new(self.recorder.store.callers().clone());
        let mut stacks = Vec::new();
        for (thread, &key) in (0..).map(Id::new).zip(&self.threads) {
            let waiting = self.waits.history(key).and_then(|history| rows.stack(&history.current()?.stack));
            stacks.extend(running.get(&thread).copied().or(waiting).map(|stack| (thread, stack)));
        }
        for (process, &key) in (0..).map(Id::new).zip(&self.processes) {
            for (id, history) in self.waits.goroutines(key) {
                let parked = history.current().filter(|wait| !is_of_runtime(&profile, &wait.stack));
                if let Some(stack) = parked.and_then(|wait| rows.stack(&wait.stack)) {
                    stacks.push((
                        profile.threads.add(Thread::goroutine(process, format!("goroutine {id}"))),
                        stack,
                    ));
                }
            }
        }
        let samples = stacks.into_iter().map(|(thread, stack)| RawSample {
            time_us: 0,
            thread,
            stack,
            weight: 1.into(),
        });
        profile.derive_from_samples(&rows.callers, samples);
        self.locate(&mut profile);
        let mut sampling =
            Sampling { sampler: self.source.sampler(), ..profile.sampling.take().unwrap_or_default() };
        self.add_threads(&mut profile, &mut sampling, &self.accounts());
        for (activity, &key) in sampling.threads.iter_mut().zip(&self.threads) {
            let is_waiting = self.waits.history(key).is_some_and(|history| history.current().is_some());
            // The state was read a moment before the stack.
            activity.state = match activity.state {
                _ if running.contains_key(&activity.thread) => Some(ThreadState::Running),
                Some(ThreadState::Running) if is_waiting => Some(ThreadState::Sleeping),
                state => state,
            };
        }
        profile.sampling = Some(sampling);
        let mut processes = self.processes.iter().map(|key| &self.tracker.tasks.processes[key]);
        let unstopped = refusal.map(|refusal| format!("Threads that are running have no stacks: {refusal}."));
        let caveats =
            [self.unseen_waits(), unstopped, processes.find_map(|it| it.space.runtime_caveat().cloned())];
        profile.caveats.splice(..0, caveats.into_iter().flatten());
        // Only a cycle is certain from so brief a look.
        profile.findings =
            findings::of_waiting(&findings::Waiting { duration_ns: 0, ..self.waiting(&profile) });
        profile
    }
}
