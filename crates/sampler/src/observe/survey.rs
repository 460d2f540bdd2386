//! A closer look at each thread: where it began, what it waits in, and where it may run.

use crate::Session;
use crate::code::{Observed, frugally, start_routines};
use crate::tasks::Key;
use whycpu_address::RunAddress;
use whycpu_linux::cgroup::Cgroup;
use whycpu_linux::machine::monotonic_ns;
use whycpu_linux::process::{Process, State, read_stack};
use whycpu_linux::usage::own_thread_ns;
use whycpu_symbols::Registers;

/// The CPU time that one step may spend on looks. What is left over waits for the next step.
const BUDGET_NS: u64 = 15_000_000;
/// This many looks are made whatever they cost, as the first ones read whole tables of names.
const FEWEST_LOOKS: u32 = 8;
/// A thread that keeps running is looked at ever less often, down to this.
const LONGEST_INTERVAL_NS: u64 = 1_000_000_000;
const STACK_BYTES: usize = 64 << 10;

/// What the last look at a thread found.
#[derive(Default)]
pub struct Look {
    time_ns: Option<u64>,
    /// Whether the thread has run since.
    pub is_stale: bool,
    pub waits_in: Option<String>,
    /// The CPUs that it may run on, as a list such as `0-3,8`.
    pub allowed_cpus: Option<String>,
    pub cpuset: Option<Cgroup>,
}

impl Session {
    pub(crate) fn survey(&mut self, thorough: bool) {
        let (now, budget_end) = (monotonic_ns(), own_thread_ns() + BUDGET_NS);
        let mut looks = 0;
        for member in self.tasks.live_keys() {
            let owner = &self.tasks.members[&member];
            let is_due = |key: &Key| {
                let thread = &self.tasks.threads[key];
                thread.look.time_ns.is_none_or(|looked| {
                    let interval = looked.saturating_sub(thread.first_seen_ns).min(LONGEST_INTERVAL_NS);
                    thread.look.is_stale && (thorough || now >= looked + interval)
                })
            };
            let mut due: Vec<Key> = owner.live.values().copied().filter(is_due).collect();
            due.sort_by_key(|key| !self.tasks.threads[key].is_active);
            let process = (!due.is_empty() && !owner.awaits_exec).then(|| owner.open()).flatten();
            if let Some(process) = &process {
                frugally(|| self.survey_member(member, process));
                let mut buffer = vec![0; STACK_BYTES];
                for key in due {
                    if looks >= FEWEST_LOOKS && own_thread_ns() >= budget_end {
                        break;
                    }
                    looks += 1;
                    frugally(|| self.look_at(key, process, &mut buffer));
                }
            }
            self.tasks.member(member).read_gauges(now);
            self.tasks.member(member).look_at_gil(now);
        }
    }

    fn survey_member(&mut self, key: Key, process: &Process) {
        let member = self.tasks.member(key);
        member.load_space(process);
        member.space.open_all(process, &mut self.stacks.images);
        member.gauges.discover(&member.space);
        self.stacks.name_executable(member);
        let threads: Vec<Key> = member.live.values().copied().collect();
        let mut unasked =
            threads.into_iter().filter(|key| !self.tasks.threads[key].entry.is_asked).collect::<Vec<_>>();
        unasked.iter().for_each(|&key| self.tasks.thread(key).entry.is_asked = true);
        unasked.retain(|key| self.tasks.threads[key].tid != process.pid());
        if unasked.is_empty() {
            return;
        }
        let routines = start_routines(process, &self.tasks.members[&key].space).unwrap_or_default();
        let is_in_namespace = process.status().is_ok_and(|status| status.inner_id != status.pid);
        for key in unasked {
            let Some((thread, member)) = self.tasks.both(key) else { continue };
            let inner = || Some(process.thread_status(thread.tid).ok()?.inner_id);
            let tid = if is_in_namespace { inner() } else { Some(thread.tid) };
            if let Some(&address) = tid.and_then(|tid| routines.get(&tid)) {
                thread.entry.start_routine = Some(self.stacks.function_at(member, address));
            }
        }
    }

    fn look_at(&mut self, key: Key, process: &Process, buffer: &mut [u8]) {
        let Some((thread, member)) = self.tasks.both(key) else { return };
        let tid = thread.tid;
        thread.look.time_ns = Some(monotonic_ns());
        if std::mem::take(&mut thread.look.is_stale) || thread.state != Some(State::Sleeping) {
            let Ok(stat) = process.thread_stat(tid) else { return };
            thread.note(stat);
        }
        if thread.usage.after(0).next().is_some() || tid == member.pid {
            thread.look.cpuset = self.groups.mounts.of_thread(process, tid, "cpuset");
            thread.cgroup = self.groups.of_thread(process, tid);
            let allowed_cpus = process.thread_status(tid).ok().map(|status| status.allowed_cpus);
            thread.look.allowed_cpus = allowed_cpus.filter(|list| !list.is_empty());
        }
        if !matches!(thread.state, Some(State::Sleeping | State::Uninterruptible)) {
            return;
        }
        let by_stack = blocked_stack(process, tid, buffer).and_then(|(registers, stack)| {
            let observed = Observed { tid, registers: Some(registers), stack, kernel: &[] };
            self.stacks.describe_wait(member, &observed, &mut thread.entry)
        });
        let by_kernel = || process.read_thread(tid, "wchan").ok().filter(|name| name.len() > 1);
        if let Some(waits_in) = by_stack.or_else(|| thread.look.waits_in.is_none().then(by_kernel).flatten())
        {
            thread.look.waits_in = Some(waits_in);
        }
    }
}

/// The stack of a thread that stays blocked while it is copied.
fn blocked_stack<'a>(process: &Process, tid: u32, buffer: &'a mut [u8]) -> Option<(Registers, &'a [u8])> {
    let call = process.read_thread(tid, "syscall").ok()?;
    let mut words = call
        .split_ascii_whitespace()
        .rev()
        .map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok());
    let (instruction_pointer, stack_pointer) = (words.next()??, words.next()??);
    let stack = read_stack(tid, stack_pointer, buffer);
    let has_stayed = process.read_thread(tid, "syscall").ok()? == call;
    (has_stayed && stack_pointer != 0).then(|| {
        (Registers::from_pointers(RunAddress(instruction_pointer), RunAddress(stack_pointer)), stack)
    })
}
