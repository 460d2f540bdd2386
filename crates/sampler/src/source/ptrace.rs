//! Samples by stopping running threads for a moment, where perf events are forbidden.
//!
//! A thread earns a sample for each period that it spends on a CPU, and pays when it is next found running.
//! So samples follow CPU time, as perf's do, and a blocked thread is never woken.

use super::Refusal;
use crate::tasks::Tasks;
use rustc_hash::FxHashMap;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use whycpu_linux::machine::monotonic_ns;
use whycpu_linux::perf::{Happening, MAX_STACK_BYTES, Record, StackCopy};
use whycpu_linux::process::{Identity, Stat, State, read_stack};
use whycpu_linux::ptrace::{self, Paused, Pauser};
use whycpu_linux::usage::cpu_ns;
use whycpu_symbols::Registers;

/// In a process with more threads, only those that were active in the last step are looked at.
const FEW_THREADS: usize = 64;
/// A thread that is seldom found running saves up no more than this.
const MAX_CREDIT_NS: u64 = 100_000_000;
/// After this many idle periods, the sampler looks only when the session has seen the target run.
const IDLE_ROUNDS: u32 = 100;
/// How long the last threads get to stop, so that their system calls can be mended.
const FAREWELL: Duration = Duration::from_secs(1);

/// How long threads were kept stopped.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pauses {
    pub total_ns: u64,
    pub longest_ns: u64,
    /// System calls that failed with `EINTR`, where that cannot be undone.
    pub disturbed_calls: u64,
}

/// Each process, with the threads to look at unless all are.
type Targets = Arc<Vec<(Identity, Option<Vec<u32>>)>>;

#[derive(Default)]
struct Shared {
    targets: Targets,
    records: Vec<Record>,
    pauses: Pauses,
    refusal: Option<String>,
    is_over: bool,
}

pub struct Ptrace {
    shared: Arc<Mutex<Shared>>,
    bell: UnixStream,
    thread: Option<JoinHandle<()>>,
}

fn lock(shared: &Mutex<Shared>) -> MutexGuard<'_, Shared> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Ptrace {
    pub fn open(period_ns: u64, pids: &[u32]) -> Result<Self, Refusal> {
        Pauser::prepare();
        let refuse = |error: io::Error| Refusal::Ptrace(error.to_string());
        let mut refusals = pids
            .iter()
            .map(|&pid| Pauser::probe(pid).err().map(|error| ptrace::explain_refusal(pid, &error)));
        if let Some(Some(first)) = refusals.next()
            && refusals.all(|refusal| refusal.is_some())
        {
            return Err(Refusal::Ptrace(first));
        }
        let (bell, rope) = UnixStream::pair().map_err(refuse)?;
        bell.set_nonblocking(true).and(rope.set_nonblocking(true)).map_err(refuse)?;
        let shared = Arc::default();
        let (pauser, clocks, accounts, stack_starts) = Default::default();
        let worker = Worker {
            shared: Arc::clone(&shared),
            rope,
            period_ns,
            pauser,
            clocks,
            accounts,
            stack_starts,
            round: 0,
            buffer: vec![0; MAX_STACK_BYTES as usize],
        };
        let thread = thread::Builder::new().name("ptrace".into()).spawn(|| worker.run()).map_err(refuse)?;
        Ok(Self { shared, bell, thread: Some(thread) })
    }

    pub fn cover(&self, tasks: &Tasks) {
        let targets = tasks.live.values().map(|key| &tasks.members[key]).filter_map(|member| {
            let active = member.live.iter().filter(|(_, key)| tasks.threads[*key].is_active);
            let chosen = (member.live.len() > FEW_THREADS).then(|| active.map(|(&tid, _)| tid).collect());
            Some((member.identity()?, chosen))
        });
        lock(&self.shared).targets = Arc::new(targets.collect());
        self.thread.iter().for_each(|worker| worker.thread().unpark());
    }

    pub fn take(&self) -> Vec<Record> {
        let _ = (&self.bell).read(&mut [0; 1024]);
        std::mem::take(&mut lock(&self.shared).records)
    }

    pub fn bell(&self) -> BorrowedFd<'_> {
        self.bell.as_fd()
    }

    pub fn pauses(&self) -> Pauses {
        lock(&self.shared).pauses
    }

    pub fn refusal(&self) -> Option<String> {
        lock(&self.shared).refusal.clone()
    }
}

impl Drop for Ptrace {
    fn drop(&mut self) {
        lock(&self.shared).is_over = true;
        if let Some(worker) = self.thread.take() {
            worker.thread().unpark();
            let _ = worker.join();
        }
    }
}

struct Account {
    pid: u32,
    /// The thread's CPU time up to which samples have been taken.
    paid_ns: u64,
    seen_round: u64,
}

struct Worker {
    shared: Arc<Mutex<Shared>>,
    rope: UnixStream,
    period_ns: u64,
    pauser: Pauser,
    clocks: FxHashMap<u32, u64>,
    accounts: FxHashMap<u32, Account>,
    /// Each process's, which an `exec` moves.
    stack_starts: FxHashMap<u32, u64>,
    round: u64,
    buffer: Vec<u8>,
}

impl Worker {
    fn run(mut self) {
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
            if self.round.is_multiple_of(1024) {
                self.accounts.retain(|_, account| account.seen_round + 1024 > self.round);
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
            let Some(used_ns) = process.thread_cpu_ns(tid).filter(|_| !self.pauser.awaits(tid)) else {
                continue;
            };
            // Starting each thread at another point of the period gives short ones their fair chance.
            let head_start = u64::from(tid).wrapping_mul(0x9e37_79b9_7f4a_7c15) % self.period_ns;
            let (used_ns, pid) = (used_ns + head_start, identity.pid);
            let fresh = || Account { pid, paid_ns: used_ns.saturating_sub(self.period_ns), seen_round: 0 };
            let account = self.accounts.entry(tid).or_insert_with(fresh);
            let floor = used_ns.saturating_sub(MAX_CREDIT_NS.max(2 * self.period_ns));
            *account =
                Account { pid, paid_ns: account.paid_ns.clamp(floor, used_ns), seen_round: self.round };
            if used_ns - account.paid_ns >= self.period_ns
                && let Ok(stat @ Stat { state: State::Running, .. }) = process.thread_stat(tid)
            {
                account.paid_ns += self.period_ns;
                if self
                    .stack_starts
                    .insert(pid, stat.stack_start)
                    .is_some_and(|earlier| earlier != stat.stack_start)
                {
                    let happening = Happening::Named { name: stat.name, exec: true };
                    lock(&self.shared).records.push(Record { time_ns: monotonic_ns(), pid, tid, happening });
                }
                match self.pauser.request(tid) {
                    // A thread that is on its way out is refused too.
                    Err(ptrace::Error::Refused(error)) if !ptrace::Tracee(tid).is_zombie() => {
                        lock(&self.shared).refusal = Some(ptrace::explain_refusal(tid, &error));
                    }
                    _ => self.collect(Instant::now()),
                }
            }
        }
    }

    /// Samples the threads that stop before `deadline`.
    fn collect(&mut self, deadline: Instant) {
        while let Some(paused) = self.pauser.next(deadline) {
            let (time_ns, tid, disturbed) = (monotonic_ns(), paused.tid, paused.disturbed);
            let stopped_ns = paused.since_ns;
            let happening = Happening::Sampled(copy_stack(paused, &mut self.buffer));
            let pause_ns = monotonic_ns() - stopped_ns;
            let pid = self.accounts.get(&tid).map_or(tid, |account| account.pid);
            let mut shared = lock(&self.shared);
            shared.records.push(Record { time_ns, pid, tid, happening });
            shared.pauses.total_ns += pause_ns;
            shared.pauses.longest_ns = shared.pauses.longest_ns.max(pause_ns);
            shared.pauses.disturbed_calls += u64::from(disturbed);
            let _ = self.rope.write(&[0]);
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
