//! The waits in a stretch: as samples of the profile, and as facts for the findings.

use super::accounts::Accounts;
use super::extract::Extract;
use crate::findings::{Occupation, OwnFrame, ProcessFacts, Waiter, Waiting, Whereabouts};
use crate::waiting::{Reason, WaitHistory, WaitStack};
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::rc::Rc;
use whycpu_profile::{Cost, Costs, Id, Ownership, Profile, RawSample, Stack, StackFrame, Table, Thread};

/// Adds the stacks of waits to a table of callers.
pub(super) struct WaitRows {
    pub callers: Table<Stack>,
    known: FxHashMap<*const WaitStack, Option<Stack>>,
}

impl WaitRows {
    pub fn new(callers: Table<Stack>) -> Self {
        Self { callers, known: FxHashMap::default() }
    }

    pub fn stack(&mut self, stack: &Rc<WaitStack>) -> Option<Stack> {
        *self.known.entry(Rc::as_ptr(stack)).or_insert_with(|| {
            let (&step, callers) = stack.frames.split_first()?;
            let add = |parent, &step| Some(self.callers.add(Stack { parent, step }));
            Some(Stack { parent: callers.iter().rev().fold(None, add), step })
        })
    }
}

/// Whether a goroutine is one that the runtime keeps for itself.
pub(super) fn is_of_runtime(tables: &Profile, stack: &WaitStack) -> bool {
    let is_runtime = |name: &str| name.starts_with("runtime.") && name != "runtime.main";
    stack.frames.iter().all(|frame| is_runtime(&tables.functions[frame.function].name))
}

impl Extract<'_> {
    /// The part of the stretch in which the thread in `row` lived, and its waits.
    fn life(&self, row: usize) -> (Range<u64>, Option<&WaitHistory>) {
        let thread = &self.tracker.tasks.threads[&self.threads[row]];
        let start = thread.first_seen_ns.clamp(self.time.start, self.time.end);
        (
            start..thread.ended_ns.unwrap_or(u64::MAX).clamp(start, self.time.end),
            self.waits.history(self.threads[row]),
        )
    }

    /// The waits as samples of `cost`. Each begins at its time, and weighs as much as it has lasted.
    pub(super) fn wait_samples(
        &self,
        profile: &mut Profile,
        rows: &mut WaitRows,
        cost: Id<Cost>,
        accounts: &Accounts,
    ) -> Vec<RawSample> {
        let mut samples: Vec<RawSample> = Vec::new();
        let mut add = |thread: Id<Thread>,
                       history: &WaitHistory,
                       life: &Range<u64>,
                       scale: f64,
                       skip: &dyn Fn(&WaitStack) -> bool| {
            let mut last_end = None;
            for (wait, part) in history.during(life).filter(|(wait, _)| !skip(&wait.stack)) {
                let Some(stack) = rows.stack(&wait.stack) else { continue };
                let weight = Costs::only(cost, (((part.end - part.start) as f64 * scale) as u64).max(1));
                match samples.last_mut().filter(|last| last.stack == stack && last_end == Some(part.start)) {
                    Some(last) => last.weight += &weight,
                    None => samples.push(RawSample {
                        time_us: (part.start - self.time.start) / 1000,
                        thread,
                        stack,
                        weight,
                    }),
                }
                last_end = Some(part.end);
            }
        };
        for (row, account) in accounts.threads.iter().enumerate() {
            let (life, Some(history)) = self.life(row) else { continue };
            // On a crowded machine whycpu gets its turn just when the target blocks, and so sees too much waiting.
            let ready_ns = account.measured.cpu_ns + account.measured.waiting_ns + account.tail_ns;
            let seen_ns: u64 = history.during(&life).map(|(_, part)| part.end - part.start).sum();
            let scale = (life.end - life.start).saturating_sub(ready_ns) as f64 / seen_ns.max(1) as f64;
            add(Id::new(row), history, &life, scale.min(1.0), &|_| false);
        }
        for (row, &key) in self.processes.iter().enumerate() {
            let goroutines = self.waits.goroutines(key);
            if !goroutines.is_empty() {
                let thread = profile.threads.add(Thread::goroutine(Id::new(row), "goroutines".into()));
                let end = self.tracker.tasks.processes[&key].ended_ns.unwrap_or(u64::MAX).min(self.time.end);
                for (_, history) in goroutines {
                    add(thread, history, &(self.time.start..end), 1.0, &|stack| {
                        is_of_runtime(profile, stack)
                    });
                }
            }
        }
        samples
    }

    /// What the waits lack, and how to get it.
    pub(super) fn unseen_waits(&self) -> Option<String> {
        let live = || self.threads.iter().filter(|key| self.tracker.tasks.threads[key].ended_ns.is_none());
        if live().any(|&key| self.waits.is_denied(key)) {
            return Some(
                "Threads that wait have no stacks, so mutexes and deadlocks go unnoticed: reading those takes the \
                 rights of a debugger, which kernel.yama.ptrace_scope may withhold. Run whycpu with sudo, or let it \
                 start the program."
                    .to_owned(),
            );
        }
        if self.processes.iter().any(|&key| self.waits.misses_goroutines(key)) {
            return Some(
                "There are too many goroutines to follow the waits of all; `whycpu stacks` shows each."
                    .to_owned(),
            );
        }
        let unseen = self.waits.backlog();
        (unseen > 0).then(|| {
            format!("There was no time to find where {unseen} of the threads wait; measure for longer.")
        })
    }

    /// The facts for the findings on waiting. `profile` has its source lines.
    pub(super) fn waiting(&self, profile: &Profile) -> Waiting {
        let tasks = &self.tracker.tasks;
        let processes = self.processes.iter().map(|key| &tasks.processes[key]);
        let mut waiting = Waiting {
            duration_ns: self.duration_ns(),
            waiters: Vec::new(),
            silent_upstreams: self.waits.silent_upstreams.clone(),
            processes: Vec::new(),
        };
        waiting
            .silent_upstreams
            .retain(|upstream| processes.clone().any(|process| process.pid == upstream.pid));
        let goroutines: Vec<_> = self
            .processes
            .iter()
            .flat_map(|&key| self.waits.goroutines(key).into_iter().map(move |it| (key, it)))
            .collect();
        let histories = self
            .threads
            .iter()
            .filter_map(|&key| self.waits.history(key))
            .chain(goroutines.iter().map(|(_, (_, it))| *it));
        let mut waits = histories.flat_map(|history| history.during(&self.time));
        if waiting.silent_upstreams.is_empty()
            && !waits.any(|(wait, _)| matches!(wait.reason, Reason::Lock(_) | Reason::Blocked(_)))
        {
            return waiting;
        }
        waiting.processes.extend(processes.map(|process| ProcessFacts {
            pid: process.pid,
            name: process.name.clone(),
            parent: process.parent.and_then(|parent| Some(tasks.processes.get(&parent)?.pid)),
            cpu_ns: process.clock.usage.total_since(self.time.start).cpu_ns,
            is_idle_in_transaction:
                process.names.title.as_ref().is_some_and(|title| title.contains("idle in transaction")),
        }));
        let mut places = Places { profile, ownership: Ownership::of(profile), known: FxHashMap::default() };
        for row in 0..self.threads.len() {
            let ((life, history), id) = (self.life(row), Id::new(row));
            waiting.waiters.push(Waiter {
                label: format!("thread {}", profile.thread_label(id)),
                tid: Some(profile.threads[id].tid),
                pid: profile.pid_of(id),
                lifetime_ns: life.end - life.start,
                occupations: history.map(|history| places.occupations(history, &life)).unwrap_or_default(),
            });
        }
        self.add_time_on_cpu(&mut waiting, &places);
        for (key, (id, history)) in goroutines {
            let parts = || history.during(&self.time).map(|(_, part)| part);
            waiting.waiters.push(Waiter {
                label: format!("goroutine {id}"),
                tid: None,
                pid: tasks.processes[&key].pid,
                lifetime_ns: parts()
                    .next()
                    .zip(parts().next_back())
                    .map_or(0, |(first, last)| last.end.saturating_sub(first.start)),
                occupations: places.occupations(history, &self.time),
            });
        }
        waiting
    }

    /// Adds what the threads do on the CPU, where one of them may hold a lock that is much waited for.
    fn add_time_on_cpu(&self, waiting: &mut Waiting, places: &Places) {
        let locked_ns: u64 =
            waiting.stays().filter(|(_, it)| it.lock().is_some()).map(|(_, it)| it.total_ns).sum();
        let Some(sampling) =
            places.profile.sampling.as_ref().filter(|_| 2 * locked_ns >= waiting.duration_ns)
        else {
            return;
        };
        let mut counts: FxHashMap<_, u64> = FxHashMap::default();
        for sample in sampling.samples.iter().filter(|sample| sample.weight.default_cost() > 0) {
            *counts.entry((places.profile.contexts[sample.context].thread, sample.stack)).or_default() += 1;
        }
        for ((thread, stack), count) in counts {
            let frames: Vec<_> = stack.into_iter().flat_map(|stack| sampling.stacks.steps(stack)).collect();
            let (place, total_ns) = (Rc::new(places.describe(&frames, 0)), count * self.source.period_ns());
            let running = Occupation { reason: None, place, total_ns, count, long_ns: 0, ongoing: None };
            waiting
                .waiters
                .get_mut(thread.index())
                .into_iter()
                .for_each(|it| it.occupations.push(running.clone()));
        }
    }
}

/// Puts stacks in the application's terms.
struct Places<'a> {
    profile: &'a Profile,
    ownership: Ownership<'a>,
    known: FxHashMap<*const WaitStack, Rc<Whereabouts>>,
}

impl Places<'_> {
    fn occupations(&mut self, history: &WaitHistory, time: &Range<u64>) -> Vec<Occupation> {
        let (mut index, mut occupations) = (FxHashMap::default(), Vec::new());
        for (wait, part) in history.during(time) {
            let row = *index.entry((Rc::as_ptr(&wait.stack), &wait.reason)).or_insert_with(|| {
                let place = self.of_wait(&wait.stack);
                let reason = Some(place.judge(&wait.reason));
                occupations.push(Occupation {
                    reason,
                    place,
                    total_ns: 0,
                    count: 0,
                    long_ns: 0,
                    ongoing: None,
                });
                occupations.len() - 1
            });
            let occupation: &mut Occupation = &mut occupations[row];
            occupation.count += 1;
            occupation.total_ns += part.end - part.start;
            occupation.long_ns += if wait.is_long() { part.end - part.start } else { 0 };
            if time.end == part.end && history.current().is_some_and(|current| std::ptr::eq(current, wait)) {
                occupation.ongoing = Some(wait.seen.clone());
            }
        }
        occupations
    }

    fn of_wait(&mut self, stack: &Rc<WaitStack>) -> Rc<Whereabouts> {
        if let Some(known) = self.known.get(&Rc::as_ptr(stack)) {
            return Rc::clone(known);
        }
        let place = Rc::new(self.describe(&stack.frames, stack.api.map_or(0, |(_, depth)| depth)));
        self.known.insert(Rc::as_ptr(stack), Rc::clone(&place));
        place
    }

    /// `frames` are innermost first, and the first `plumbing` of them are not the application's, whoever wrote them.
    fn describe(&self, frames: &[StackFrame], plumbing: usize) -> Whereabouts {
        let (profile, mut place) = (self.profile, Whereabouts::default());
        let sources = frames
            .iter()
            .enumerate()
            .flat_map(|(depth, &it)| profile.source_frames(it).map(move |it| (depth, it)));
        let is_named = |name: &str| !name.contains("+0x") && !name.starts_with('[');
        let mut callee = None;
        for (depth, frame) in sources {
            if depth >= plumbing && self.ownership.owns(&frame) {
                place.call = place.call.or(callee.filter(|_| place.frames.is_empty()).map(str::to_owned));
                let line =
                    frame.location.map(|at| (profile.source_files[at.file].name().to_owned(), at.line));
                place.frames.push(OwnFrame { function: frame.name.to_owned(), line });
            }
            callee = Some(frame.name).filter(|name| is_named(name)).or(callee);
        }
        if place.frames.is_empty() {
            let names = frames
                .iter()
                .skip(plumbing.saturating_sub(1))
                .map(|frame| &profile.functions[frame.function].name);
            place.call = names.into_iter().find(|name| is_named(name)).cloned();
        }
        place
    }
}
