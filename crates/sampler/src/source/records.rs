//! Applies the records of a source to the session's processes, threads and stacks.

use super::Kind;
use crate::Session;
use crate::code::{Observed, Space, frugally};
use crate::tasks::{Key, Member};
use whycpu_linux::perf::{Happening, Record, StackCopy};
use whycpu_linux::process::Process;
use whycpu_profile::Sampler;

/// A thread that lives fewer periods than this is mostly missed by a timer of its own.
const BRIEF_PERIODS: u64 = 4;

impl Session {
    pub(crate) fn take_records(&mut self) {
        self.stacks.batch += 1;
        for record in self.source.take() {
            self.apply(record);
        }
        let Kind::Perf(perf) = &mut self.source.kind else { return };
        if perf.misses_brief_threads() {
            perf.widen();
        }
        if !perf.collector.is_hasty()
            && self.tasks.live.values().any(|key| self.tasks.members[key].space.wants_haste)
        {
            perf.hasten(&mut self.tasks);
        }
    }

    fn apply(&mut self, Record { time_ns, pid, tid, happening }: Record) {
        let known = self.tasks.find(pid, tid, time_ns);
        match (happening, known) {
            (Happening::Lost(count), _) => {
                self.lost += count;
                // A mapping may have been among them.
                self.tasks.live_keys().into_iter().for_each(|key| self.tasks.member(key).space.doubt());
            }
            (Happening::Born { parent_pid, parent_tid }, _) => {
                if let Some(parent) = self.tasks.find(parent_pid, parent_tid, time_ns) {
                    self.born(parent, pid, tid, time_ns);
                }
            }
            // In its last instants, a thread has given up its id.
            (Happening::Sampled(copy), _) if time_ns >= self.zero_ns && tid != u32::MAX => {
                match known.or_else(|| self.stranger(pid, tid, time_ns)) {
                    Some(thread) => self.sampled(thread, time_ns, copy),
                    None if matches!(&self.source.kind, Kind::Perf(perf) if perf.sees_everything()) => {}
                    None => self.lost += 1,
                }
            }
            (Happening::Mapped(mapping), Some(thread)) => {
                let member = self.tasks.thread(thread).member;
                self.tasks.member(member).space.map(mapping);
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
                if let Some((_, member)) =
                    self.tasks.both(thread).filter(|(_, member)| member.main_entry.is_none())
                {
                    self.stacks.name_executable(member);
                }
            }
            _ => {}
        }
    }

    /// A thread of a known process whose birth went unseen.
    fn stranger(&mut self, pid: u32, tid: u32, time_ns: u64) -> Option<Key> {
        // A process whose threads have all ended may have passed its id on.
        let member = *self.tasks.live.get(&pid).filter(|key| !self.tasks.members[*key].live.is_empty())?;
        let born_ns = self.tasks.member(member).polled_ns.min(time_ns);
        let key = self.tasks.add_thread(member, tid, born_ns);
        self.tasks.thread(key).is_covered = self.source.sampler() == Sampler::Perf;
        Some(key)
    }

    fn born(&mut self, parent: Key, pid: u32, tid: u32, time_ns: u64) {
        let Some((parent, owner)) = self.tasks.both(parent) else { return };
        let (name, cgroup, mut member) = (parent.name.clone(), parent.cgroup.clone(), parent.member);
        let (policy, nice, is_process) = (parent.policy, parent.nice, owner.pid != pid);
        let inherited = is_process.then(|| (owner.space.fork(), owner.executable));
        // /proc may have shown it first.
        let shown = self.tasks.find(pid, tid, time_ns);
        if let Some(key) =
            shown.filter(|key| self.tasks.threads[key].ended_ns.is_none_or(|ended| ended > time_ns))
        {
            self.tasks.thread(key).is_covered |= self.source.is_inherited(time_ns);
            return;
        }
        if let Some((space, executable)) = inherited {
            let started_ns =
                Process::open(pid).and_then(|child| child.stat()).ok().map(|stat| stat.started_ns);
            member = self.tasks.add_member(Member {
                pid,
                started_ns,
                parent: Some(member),
                name: name.clone(),
                executable,
                space,
                polled_ns: time_ns,
                ..Member::default()
            });
        }
        let key = self.tasks.add_thread(member, tid, time_ns);
        let thread = self.tasks.thread(key);
        (thread.name, thread.cgroup, thread.policy, thread.nice) = (name, cgroup, policy, nice);
        thread.is_covered = self.source.is_inherited(time_ns);
    }

    fn executed(&mut self, pid: u32, name: String, time_ns: u64) {
        let main = self.tasks.find(pid, pid, time_ns).map(|key| (key, self.tasks.thread(key).member));
        let Some(key) = main.map(|(_, member)| member).or(self.tasks.live.get(&pid).copied()) else { return };
        let member = self.tasks.member(key);
        member.replace_program(if self.source.sampler() == Sampler::Perf {
            Space::begun_at(time_ns)
        } else {
            Space::default()
        });
        let survivors: Vec<Key> = member.live.values().copied().collect();
        let only = survivors.first().copied().filter(|_| survivors.len() == 1);
        let Some(thread) = only.or(main.map(|(thread, _)| thread)) else { return };
        // Whichever thread called `exec` goes on under the id of the main one.
        self.tasks.renumber(thread, pid);
        self.tasks.thread(thread).start_afresh();
        self.rename(thread, name);
    }

    fn rename(&mut self, key: Key, name: String) {
        let Some((thread, member)) = self.tasks.both(key) else { return };
        if thread.tid == member.pid {
            member.name.clone_from(&name);
        }
        thread.name = name;
    }

    fn sampled(&mut self, key: Key, time_ns: u64, copy: StackCopy) {
        let Some((thread, member)) = self.tasks.both(key) else { return };
        if member.awaits_exec && self.source.sampler() == Sampler::Perf {
            return;
        }
        if self.source.sampler() == Sampler::Ptrace && thread.registers.is_empty() {
            // An `exec` before a thread's first sample goes unannounced.
            member.space.doubt();
        }
        let registers = self.source.registers(&copy.registers);
        let changed =
            copy.registers.iter().zip(&thread.registers).filter(|(now, before)| now != before).count();
        thread.registers = copy.registers;
        thread.samples_since_poll += u32::from(time_ns > thread.polled_ns);
        let observed = Observed { tid: thread.tid, registers, stack: &copy.stack, kernel: &copy.kernel };
        for _ in 0..=copy.repeats {
            frugally(|| {
                self.stacks.add_sample(member, &observed, key, time_ns, changed as u8, &mut thread.entry)
            });
        }
    }
}
