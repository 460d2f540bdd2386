//! What each thread did.

use super::accounts::{Account, Accounts};
use super::extract::Extract;
use crate::findings::Behaviour;
use crate::series::Times;
use crate::stacks::{inlined_entry, is_anonymous};
use crate::tasks::TargetThread;
use std::collections::BTreeMap;
use whycpu_linux::process::State;
use whycpu_profile::{
    Function, Id, Position, Profile, Sampling, Site, StepUsage, ThreadActivity, ThreadState,
};

/// How many sampled threads must agree on an entry before it is given to others of their name.
const AGREEING_THREADS: usize = 10;

impl Extract<'_> {
    fn each_thread(&self) -> impl Iterator<Item = &TargetThread> {
        self.threads.iter().map(|key| &*self.tracker.tasks.threads[key])
    }

    /// Adds the source lines and machine code of the functions.
    pub(super) fn locate(&self, profile: &mut Profile) {
        // Sites of no cost have the catalog look up what was inlined into the threads' trampolines.
        for (function, position) in self.trampolines() {
            profile.functions[function].sites.push(Site {
                position,
                costs: 0.into(),
                thread: None,
                location: None,
            });
        }
        self.recorder.namer.symbols.catalog.clone().finish(profile);
    }

    fn trampolines(&self) -> impl Iterator<Item = (Id<Function>, Position)> {
        self.each_thread().filter_map(|thread| thread.entry.trampoline_site())
    }

    /// Adds each thread's activity, once [`Self::locate`] has run.
    pub(super) fn add_threads(&self, profile: &mut Profile, sampling: &mut Sampling, accounts: &Accounts) {
        for (row, (thread, account)) in self.each_thread().zip(&accounts.threads).enumerate() {
            let cpu_ns = account.measured.cpu_ns + account.tail_ns;
            let kernel_ns = (cpu_ns as f64 * account.kernel_share) as u64;
            let (entry, entry_address) = self.entry(profile, thread).unzip();
            sampling.threads.push(ThreadActivity {
                entry,
                entry_address,
                first_seen_ns: thread.first_seen_ns.clamp(self.time.start, self.time.end) - self.time.start,
                last_seen_ns: thread.ended_ns.unwrap_or(u64::MAX).clamp(self.time.start, self.time.end)
                    - self.time.start,
                user_ns: Some(cpu_ns - kernel_ns),
                kernel_ns: Some(kernel_ns),
                waiting_ns: (thread.clock.polled_ns > thread.first_seen_ns || thread.ended_ns.is_none())
                    .then_some(account.measured.waiting_ns),
                state: if thread.ended_ns.is_some() {
                    Some(ThreadState::Ended)
                } else {
                    thread.state.map(state)
                },
                waits_in: thread.survey.waits_in.clone(),
                gil_share: self.tracker.tasks.processes[&thread.process]
                    .global_lock
                    .share(thread.tid, self.time.start),
                usage: self.usage(thread, account),
                ..ThreadActivity::new(Id::new(row))
            });
        }
        for (function, _) in self.trampolines() {
            profile.functions[function].sites.retain(|site| site.costs.default_cost() > 0);
        }
        infer_entries(profile, &mut sampling.threads);
    }

    /// The name of the function that a thread began in, and its place as `module+0xOFFSET`.
    fn entry(&self, profile: &Profile, thread: &TargetThread) -> Option<(String, String)> {
        let process = &self.tracker.tasks.processes[&thread.process];
        let describe = |id: Id<Function>| {
            let (function, module) =
                (&profile.functions[id], &profile.modules[profile.functions[id].module].name);
            let place = function.address.map_or(module.clone(), |address| format!("{module}+{address:#x}"));
            (if is_anonymous(profile, id) { place.clone() } else { function.name.clone() }, place)
        };
        if thread.tid == process.pid {
            let (main, entry_point) = (process.executable.main, process.executable.entry_point?);
            let place = format!("{}+{entry_point:#x}", profile.modules[process.executable.module?].name);
            return Some(main.map_or((place.clone(), place), describe));
        }
        if let Some((trampoline, position)) = thread.entry.trampoline_site()
            && let Some(name) = inlined_entry(profile, trampoline, position)
        {
            return Some((name.to_owned(), describe(trampoline).1));
        }
        thread.entry.function(profile).or(process.executable.thread_start).map(describe)
    }

    fn usage(&self, thread: &TargetThread, account: &Account) -> Vec<StepUsage> {
        let last =
            thread.ended_ns.map(|ended| thread.clock.polled_ns.max(self.time.start).min(ended - 1)..ended);
        let tail = last.map(|stretch| (stretch, Times { cpu_ns: account.tail_ns, ..Times::default() }));
        let mut steps: BTreeMap<usize, Times> = BTreeMap::new();
        for (stretch, times) in thread.clock.usage.after(self.time.start).chain(&tail) {
            for step in self.step_of(stretch.start)..=self.step_of(stretch.end) {
                let start = self.time.start + step as u64 * self.steps.length_ns;
                let end = if step + 1 == self.step_count() { u64::MAX } else { start + self.steps.length_ns };
                let sum = steps.entry(step).or_default();
                *sum = *sum + times.part(stretch, &(start..end));
            }
        }
        let split = |(step, times): (usize, Times)| {
            let all_us = (times.cpu_ns / 1000) as u32;
            let kernel_us = (f64::from(all_us) * times.kernel_share().unwrap_or(account.kernel_share)) as u32;
            (all_us > 0).then_some(StepUsage { step: step as u32, user_us: all_us - kernel_us, kernel_us })
        };
        steps.into_iter().filter_map(split).collect()
    }

    /// What the findings need to know beyond the profile.
    pub(super) fn behaviour(&self, accounts: &Accounts) -> Behaviour {
        let mut changes = vec![Vec::new(); self.threads.len()];
        for (thread, sample) in &self.samples {
            changes[thread.index()].push(sample.changed_registers);
        }
        let median = |mut counts: Vec<u8>| {
            counts.sort_unstable();
            counts.get(counts.len() / 2).copied()
        };
        let calls = self
            .samples
            .iter()
            .filter_map(|&(thread, sample)| Some(((thread, self.time_us(sample)), sample.call?)));
        let counts = |count: fn(&Times) -> u64| {
            let all =
                accounts.threads.iter().enumerate().map(|(row, it)| (Id::new(row), count(&it.measured)));
            all.filter(|&(_, count)| count > 0).collect()
        };
        let starters = self.each_thread().enumerate().filter_map(|(row, thread)| {
            Some((Id::new(row), Id::new(self.threads.binary_search(&thread.starter?).ok()?)))
        });
        Behaviour {
            sees_kernel: self.source.sees_kernel(),
            calls: calls.collect(),
            faults: counts(|times| times.faults),
            slices: counts(|times| times.slices),
            starters: starters.collect(),
            changed_registers: changes.into_iter().map(median).collect(),
            unseen_ns: accounts.unseen_ns,
        }
    }
}

/// Gives the threads that ended unsampled the entry of those with the same name, if many were sampled and all agree.
fn infer_entries(profile: &Profile, threads: &mut [ThreadActivity]) {
    let mut alike: BTreeMap<_, Vec<&mut ThreadActivity>> = BTreeMap::new();
    for activity in threads
        .iter_mut()
        .filter(|activity| activity.is_passing() && !profile.is_main_thread(activity.thread))
    {
        let thread = &profile.threads[activity.thread];
        alike.entry((thread.process, &thread.name)).or_default().push(activity);
    }
    for activities in alike.into_values() {
        let (known, unknown): (Vec<_>, Vec<_>) =
            activities.into_iter().partition(|activity| activity.entry.is_some());
        if known.len() >= AGREEING_THREADS && known.iter().all(|activity| activity.entry == known[0].entry) {
            for activity in unknown {
                (activity.entry, activity.entry_address) =
                    (known[0].entry.clone(), known[0].entry_address.clone());
            }
        }
    }
}

fn state(state: State) -> ThreadState {
    match state {
        State::Running => ThreadState::Running,
        State::Sleeping => ThreadState::Sleeping,
        State::Uninterruptible => ThreadState::Uninterruptible,
        State::Stopped | State::Traced => ThreadState::Stopped,
        State::Zombie => ThreadState::Ended,
    }
}
