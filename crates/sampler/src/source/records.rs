//! Applies the records of a source to the session's processes, threads and stacks.

use super::{Kind, Source};
use crate::code::release_pages_if_slow;
use crate::keys::ThreadKey;
use crate::stacks::{AddressSpace, Executable, Recorder, SampledCall};
use crate::tasks::{ProcessClock, ProcessNames, TargetProcess, Tasks};
use crate::unwind::Snapshot;
use whycpu_linux::perf::{Happening, Record, StackCopy};
use whycpu_linux::process::Process;
use whycpu_profile::Sampler;

/// A thread that lives fewer periods than this is mostly missed by a timer of its own.
const BRIEF_PERIODS: u64 = 4;

impl Source {
    /// Takes the records that have arrived, and applies them. Samples from before `zero_ns` are dropped.
    pub fn deliver(&mut self, tasks: &mut Tasks, recorder: &mut Recorder, zero_ns: u64) {
        recorder.namer.start_batch();
        let records = self.take();
        let mut handler = RecordHandler { source: self, tasks, recorder, zero_ns, has_lost_records: false };
        records.into_iter().for_each(|record| handler.apply(record));
        let Kind::Perf(perf) = &mut self.kind else { return };
        if perf.misses_brief_threads() {
            perf.widen();
        }
        if !perf.collector.is_hasty()
            && tasks.live_processes().any(|process| process.space.needs_prompt_samples())
        {
            perf.hasten(tasks);
        }
    }
}

/// All that a record can change.
struct RecordHandler<'a> {
    source: &'a mut Source,
    tasks: &'a mut Tasks,
    recorder: &'a mut Recorder,
    zero_ns: u64,
    has_lost_records: bool,
}

impl RecordHandler<'_> {
    fn apply(&mut self, Record { time_ns, pid, tid, happening }: Record) {
        let known = self.tasks.find(pid, tid, time_ns);
        match (happening, known) {
            (Happening::Lost(count), _) => {
                self.source.lost_records += count;
                // A mapping may have been among them. What /proc shows now covers the batch's later losses too, and
                // a storm of forks brings thousands of those, with as many processes.
                if !std::mem::replace(&mut self.has_lost_records, true) {
                    let keys = self.tasks.live_keys();
                    keys.into_iter().for_each(|key| self.tasks.process(key).space.mappings.invalidate());
                }
            }
            (Happening::Born { parent_pid, parent_tid }, _) => {
                if let Some(parent) = self.tasks.find(parent_pid, parent_tid, time_ns) {
                    self.born(parent, pid, tid, time_ns);
                }
            }
            // In its last instants, a thread has given up its id.
            (Happening::Sampled(copy), _) if time_ns >= self.zero_ns && tid != u32::MAX => {
                match known.or_else(|| self.add_unannounced_thread(pid, tid, time_ns)) {
                    Some(thread) => self.sampled(thread, time_ns, copy),
                    None if matches!(&self.source.kind, Kind::Perf(perf) if perf.sees_everything()) => {}
                    None => self.source.lost_records += 1,
                }
            }
            (Happening::Mapped(mapping), Some(thread)) => {
                let process = self.tasks.thread(thread).process;
                self.tasks.process(process).space.map(mapping);
            }
            (Happening::Named { name, exec: true }, _) => self.executed(pid, name, time_ns),
            (Happening::Named { name, .. }, Some(thread)) => self.rename(thread, name),
            (Happening::Exited, Some(thread)) => {
                let lived_ns = time_ns.saturating_sub(self.tasks.thread(thread).first_seen_ns);
                let is_brief = lived_ns < BRIEF_PERIODS * self.source.period_ns();
                if let Kind::Perf(perf) = &mut self.source.kind {
                    perf.brief_threads = perf.brief_threads.saturating_add(is_brief.into());
                }
                self.tasks.end_thread(thread, time_ns);
                // This is the last chance for a process that has had no sample.
                if let Some((_, process)) = self.tasks.thread_and_process(thread) {
                    identify_once(process, self.recorder);
                }
            }
            _ => {}
        }
    }

    /// Adds a thread of a known process whose birth went unseen.
    fn add_unannounced_thread(&mut self, pid: u32, tid: u32, time_ns: u64) -> Option<ThreadKey> {
        // A process whose threads have all ended may have passed its id on.
        let process =
            *self.tasks.live.get(&pid).filter(|key| !self.tasks.processes[*key].live_threads.is_empty())?;
        let born_ns = self.tasks.process(process).clock.polled_ns.min(time_ns);
        let key = self.tasks.add_thread(process, tid, born_ns);
        self.tasks.thread(key).is_covered = self.source.sampler() == Sampler::Perf;
        Some(key)
    }

    /// Adds the thread that `parent` has started, and its process if that is new.
    fn born(&mut self, parent: ThreadKey, pid: u32, tid: u32, time_ns: u64) {
        // /proc may have shown it first.
        let shown = self.tasks.find(pid, tid, time_ns);
        if let Some(key) =
            shown.filter(|key| self.tasks.threads[key].ended_ns.is_none_or(|ended| ended > time_ns))
        {
            self.tasks.thread(key).is_covered |= self.source.is_inherited(time_ns);
            return;
        }
        let starter = Some(parent);
        let Some((parent, owner)) = self.tasks.thread_and_process(parent) else { return };
        let (name, scheduling, mut process) =
            (parent.name.clone(), parent.scheduling.clone(), parent.process);
        if owner.pid != pid {
            let identity = Process::open(pid).and_then(|child| child.identity()).ok();
            let child = TargetProcess {
                pid,
                started_ns: identity.map(|identity| identity.started_ns),
                parent: Some(process),
                name: name.clone(),
                names: ProcessNames { completed: owner.names.completed.clone(), ..ProcessNames::default() },
                executable: Executable { module: owner.executable.module, ..Executable::default() },
                space: owner.space.fork(identity),
                clock: ProcessClock::starting_at(time_ns),
                ..TargetProcess::default()
            };
            process = self.tasks.add_process(child);
        }
        let key = self.tasks.add_thread(process, tid, time_ns);
        let thread = self.tasks.thread(key);
        (thread.name, thread.scheduling, thread.starter) = (name, scheduling, starter);
        thread.is_covered = self.source.is_inherited(time_ns);
    }

    /// Follows an `exec` of the program called `name`.
    fn executed(&mut self, pid: u32, name: String, time_ns: u64) {
        let main = self.tasks.find(pid, pid, time_ns).map(|key| (key, self.tasks.thread(key).process));
        let Some(key) = main.map(|(_, process)| process).or(self.tasks.live.get(&pid).copied()) else {
            return;
        };
        let process = self.tasks.process(key);
        process.replace_program(if self.source.sampler() == Sampler::Perf {
            AddressSpace::after_exec(process.identity(), time_ns)
        } else {
            AddressSpace::unread(process.identity())
        });
        let survivors: Vec<ThreadKey> = process.live_threads.values().copied().collect();
        let only = survivors.first().copied().filter(|_| survivors.len() == 1);
        let Some(thread) = only.or(main.map(|(thread, _)| thread)) else { return };
        // Whichever thread called `exec` goes on under the id of the main one.
        self.tasks.make_main_thread(thread, pid);
        self.tasks.forget_code(thread);
        self.rename(thread, name);
    }

    fn rename(&mut self, key: ThreadKey, name: String) {
        let Some((thread, process)) = self.tasks.thread_and_process(key) else { return };
        if thread.tid == process.pid {
            process.name.clone_from(&name);
        }
        thread.name = name;
    }

    fn sampled(&mut self, key: ThreadKey, time_ns: u64, copy: StackCopy) {
        self.tasks.stir(key);
        let Some((thread, process)) = self.tasks.thread_and_process(key) else { return };
        if process.awaits_exec && self.source.sampler() == Sampler::Perf {
            return;
        }
        if self.source.sampler() == Sampler::Ptrace && thread.registers.is_empty() {
            // An `exec` before a thread's first sample goes unannounced.
            process.space.mappings.invalidate();
        }
        let registers = self.source.registers(&copy.registers);
        let changed =
            copy.registers.iter().zip(&thread.registers).filter(|(now, before)| now != before).count();
        thread.registers = copy.registers;
        thread.clock.samples_since_poll += u32::from(time_ns > thread.clock.polled_ns);
        let snapshot =
            Snapshot { tid: thread.tid, time_ns, registers, stack: &copy.stack, kernel: &copy.kernel };
        let (mappings, images) = (&process.space.mappings, &self.recorder.namer.images);
        let call = registers
            .and_then(|it| SampledCall::at(&it, !copy.kernel.is_empty(), process.pid, mappings, images));
        for _ in 0..=copy.repeats {
            release_pages_if_slow(|| {
                let origin = thread.origin(key, process.pid, &mut process.space);
                self.recorder.add(origin, &snapshot, changed as u8, call);
                identify_once(process, self.recorder);
            });
        }
    }
}

fn identify_once(process: &mut TargetProcess, recorder: &mut Recorder) {
    if !process.executable.is_identified() {
        process.executable.identify(&process.space, &mut recorder.namer);
    }
}
