//! The thread that does the stopping.

use super::account::Account;
use super::{Shared, Targets, lock};
use rustc_hash::FxHashMap;
use std::io::Write;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};
use whycpu_linux::machine::monotonic_ns;
use whycpu_linux::perf::{Happening, MAX_STACK_BYTES, Record, StackCopy};
use whycpu_linux::process::{Identity, Process, Stat, State, read_stack};
use whycpu_linux::ptrace::{self, Paused, Pauser};
use whycpu_linux::usage::cpu_ns;
use whycpu_symbols::Registers;

/// After this many idle periods, the sampler looks only when the session has seen the target run.
const IDLE_ROUNDS: u32 = 100;
/// A thread that has not been looked at for this many periods is forgotten.
const REMEMBERED_ROUNDS: u64 = 1024;
/// How long the last threads get to stop, so that their system calls can be mended.
const FAREWELL: Duration = Duration::from_secs(1);

struct Known {
    pid: u32,
    account: Account,
    seen_round: u64,
}

pub struct Worker {
    shared: Arc<Mutex<Shared>>,
    rope: UnixStream,
    period_ns: u64,
    pauser: Pauser,
    clocks: FxHashMap<u32, u64>,
    threads: FxHashMap<u32, Known>,
    /// Each process's, which an `exec` moves.
    stack_starts: FxHashMap<u32, u64>,
    round: u64,
    buffer: Vec<u8>,
}

impl Worker {
    /// It pulls `rope` for each record that it adds to `shared`.
    pub fn new(shared: Arc<Mutex<Shared>>, rope: UnixStream, period_ns: u64) -> Self {
        Self {
            shared,
            rope,
            period_ns,
            pauser: Pauser::default(),
            clocks: FxHashMap::default(),
            threads: FxHashMap::default(),
            stack_starts: FxHashMap::default(),
            round: 0,
            buffer: vec![0; MAX_STACK_BYTES as usize],
        }
    }

    pub fn run(mut self) {
        let period = Duration::from_nanos(self.period_ns);
        let (mut next, mut idle_rounds) = (Instant::now(), 0);
        while let Some(targets) = self.targets() {
            self.round += 1;
            let earlier = std::mem::take(&mut self.clocks);
            idle_rounds += 1;
            for (identity, chosen) in targets.iter() {
                let Some(clock) = cpu_ns(identity.pid) else { continue };
                self.clocks.insert(identity.pid, clock);
                if earlier.get(&identity.pid) != Some(&clock) {
                    idle_rounds = 0;
                    self.request_stops(*identity, chosen.as_deref());
                }
            }
            if self.round.is_multiple_of(REMEMBERED_ROUNDS) {
                self.threads.retain(|_, known| known.seen_round + REMEMBERED_ROUNDS > self.round);
                self.stack_starts.retain(|pid, _| self.clocks.contains_key(pid));
            }
            next = (next + period).max(Instant::now());
            self.collect(next);
            if idle_rounds > IDLE_ROUNDS && self.pauser.is_idle() {
                thread::park();
            }
            while let Some(left) =
                next.checked_duration_since(Instant::now()).filter(|_| self.targets().is_some())
            {
                thread::park_timeout(left);
            }
        }
        self.collect(Instant::now() + FAREWELL);
    }

    fn targets(&self) -> Option<Targets> {
        let shared = lock(&self.shared);
        (!shared.is_over).then(|| Arc::clone(&shared.targets))
    }

    fn request_stops(&mut self, identity: Identity, chosen: Option<&[u32]>) {
        let Some(process) = identity.open() else { return };
        for tid in chosen.map_or_else(|| process.threads().unwrap_or_default(), <[u32]>::to_vec) {
            let Some(stat) = self.due(&process, tid) else { continue };
            self.announce_exec(identity.pid, tid, stat);
            match self.pauser.request(tid) {
                // A thread that is on its way out is refused too.
                Err(ptrace::Error::Refused(error)) if !ptrace::Tracee(tid).is_zombie() => {
                    lock(&self.shared).refusal = Some(ptrace::explain_refusal(tid, &error));
                }
                _ => self.collect(Instant::now()),
            }
        }
    }

    /// The state of a thread that has earned a sample, and is running.
    fn due(&mut self, process: &Process, tid: u32) -> Option<Stat> {
        let used_ns = process.thread_cpu_ns(tid).filter(|_| !self.pauser.awaits(tid))?;
        let fresh = || Known { pid: 0, account: Account::new(tid, used_ns, self.period_ns), seen_round: 0 };
        let known = self.threads.entry(tid).or_insert_with(fresh);
        (known.pid, known.seen_round) = (process.pid(), self.round);
        if !known.account.is_due(used_ns) {
            return None;
        }
        let stat = process.thread_stat(tid).ok()?;
        let is_running = stat.state == State::Running;
        known.account.look(stat.user_ns, stat.kernel_ns, is_running);
        is_running.then_some(stat)
    }

    fn announce_exec(&mut self, pid: u32, tid: u32, stat: Stat) {
        if self.stack_starts.insert(pid, stat.stack_start).is_some_and(|earlier| earlier != stat.stack_start)
        {
            let happening = Happening::Named { name: stat.name, exec: true };
            lock(&self.shared).records.push(Record { time_ns: monotonic_ns(), pid, tid, happening });
        }
    }

    /// Samples the threads that stop before `deadline`.
    fn collect(&mut self, deadline: Instant) {
        while let Some(paused) = self.pauser.next(deadline) {
            let (time_ns, tid, disturbed) = (monotonic_ns(), paused.tid, paused.disturbed);
            let stopped_ns = paused.since_ns;
            // AArch64's registers do not tell.
            let is_in_call = cfg!(target_arch = "x86_64")
                && paused.registers.is_some_and(|registers| registers.current_system_call().is_some());
            let pid = self
                .threads
                .get_mut(&tid)
                .and_then(|known| known.account.pay(is_in_call).then_some(known.pid));
            let copy =
                Some(paused).filter(|_| pid.is_some()).map(|paused| copy_stack(paused, &mut self.buffer));
            let pause_ns = monotonic_ns() - stopped_ns;

            let mut shared = lock(&self.shared);
            shared.pauses.total_ns += pause_ns;
            shared.pauses.longest_ns = shared.pauses.longest_ns.max(pause_ns);
            shared.pauses.disturbed_calls += u64::from(disturbed);
            if let Some((pid, copy)) = pid.zip(copy) {
                shared.records.push(Record { time_ns, pid, tid, happening: Happening::Sampled(copy) });
                let _ = self.rope.write(&[0]);
            }
        }
    }
}

fn copy_stack(paused: Paused, buffer: &mut [u8]) -> StackCopy {
    let Some(registers) = paused.registers.map(|registers| registers.words().to_vec()) else {
        return StackCopy::default();
    };
    let stack_pointer = Registers::from_ptrace(&registers).stack_pointer();
    let stack = read_stack(paused.tid, stack_pointer, buffer);
    drop(paused);
    StackCopy { registers, stack: stack.to_vec(), ..StackCopy::default() }
}
