//! The thread that does the stopping.

use super::budget::{Found, StopBudget};
use super::{Shared, Targets, lock};
use rustc_hash::FxHashMap;
use std::io::Write;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};
use whycpu_linux::machine::{monotonic_ns, system_call_name};
use whycpu_linux::perf::{Happening, MAX_STACK_BYTES, Record, StackCopy};
use whycpu_linux::process::{Identity, Process, Stat, State, read_stack};
use whycpu_linux::ptrace::{self, Paused, Pauser};
use whycpu_linux::usage::cpu_ns;
use whycpu_symbols::Registers;

/// After this many idle periods, the sampler looks only when the session has seen the target run.
const IDLE_ROUNDS: u32 = 100;
/// A thread that has not been looked at for this many periods is forgotten.
const REMEMBERED_ROUNDS: u64 = 1024;
/// How long the last threads get to stop, so that their system calls can be resumed.
const LAST_STOP_TIMEOUT: Duration = Duration::from_secs(1);
/// Calls that read a CPU clock, which makes the scheduler look at the time slice, and calls that only sleep or wake.
const YIELDING_CALLS: [&str; 13] = [
    "clock_gettime",
    "getrusage",
    "times",
    "sched_yield",
    "futex",
    "nanosleep",
    "clock_nanosleep",
    "poll",
    "ppoll",
    "select",
    "pselect6",
    "epoll_wait",
    "epoll_pwait",
];

/// A thread that the worker has looked at.
struct KnownThread {
    pid: u32,
    budget: StopBudget,
    /// How often it had been given a CPU when it was last asked to stop, if the kernel tells.
    slices: Option<u64>,
    /// Whether a stop has found it in a system call.
    makes_calls: bool,
    seen_round: u64,
}

pub struct Worker {
    shared: Arc<Mutex<Shared>>,
    notifier: UnixStream,
    period_ns: u64,
    pauser: Pauser,
    clocks: FxHashMap<u32, u64>,
    threads: FxHashMap<u32, KnownThread>,
    /// The start of each process's main stack, which an `exec` moves.
    stack_starts: FxHashMap<u32, u64>,
    round: u64,
    buffer: Vec<u8>,
}

impl Worker {
    /// It writes a byte to `notifier` for each record that it adds to `shared`.
    pub fn new(shared: Arc<Mutex<Shared>>, notifier: UnixStream, period_ns: u64) -> Self {
        Self {
            shared,
            notifier,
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
        self.collect(Instant::now() + LAST_STOP_TIMEOUT);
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
        if self.pauser.awaits(tid) {
            return None;
        }
        let exact = process.thread_schedstat(tid).ok().filter(|exact| exact.slices > 0);
        let used_ns = exact.map(|exact| exact.running_ns).or_else(|| process.thread_cpu_ns(tid))?;
        let budget = || StopBudget::new(tid, used_ns, self.period_ns);
        let fresh =
            || KnownThread { pid: 0, budget: budget(), slices: None, makes_calls: false, seen_round: 0 };
        let known = self.threads.entry(tid).or_insert_with(fresh);
        (known.pid, known.seen_round) = (process.pid(), self.round);
        known.slices = exact.map(|exact| exact.slices);
        if !known.budget.is_due(used_ns) {
            return None;
        }
        let stat = process.thread_stat(tid).ok()?;
        known.budget.look(stat.user_ns, stat.kernel_ns);
        // A stop would interrupt what such a worker does for the program.
        (stat.state == State::Running && !stat.kernel_worker).then_some(stat)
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
            let known = self.threads.get_mut(&tid);
            let worth =
                known.map(|known| (known.pid, known.pay(&paused))).filter(|&(_, samples)| samples > 0);
            let copy = Some(paused).zip(worth).map(|(paused, (pid, samples))| {
                (pid, StackCopy { repeats: samples - 1, ..copy_stack(&paused, &mut self.buffer) })
            });
            let pause_ns = monotonic_ns() - stopped_ns;

            let mut shared = lock(&self.shared);
            shared.pauses.total_ns += pause_ns;
            shared.pauses.longest_ns = shared.pauses.longest_ns.max(pause_ns);
            shared.pauses.disturbed_calls += u64::from(disturbed);
            if let Some((pid, copy)) = copy {
                shared.records.push(Record { time_ns, pid, tid, happening: Happening::Sampled(copy) });
                let _ = self.notifier.write(&[0]);
            }
        }
    }
}

impl KnownThread {
    /// Pays for a stop, and tells how many samples it is worth.
    fn pay(&mut self, paused: &Paused) -> u32 {
        let call = paused.registers.and_then(|registers| system_call(paused.tid, &registers));
        self.makes_calls |= call.is_some();
        // A thread that was on a CPU has needed no new turn to stop. Asking lengthens the pause.
        let slices = || Some(Process::open(paused.tid).ok()?.thread_schedstat(paused.tid).ok()?.slices);
        self.budget.pay(match call {
            _ if self.makes_calls && self.slices.is_some() && slices() == self.slices => Found::Running,
            Some(call) if YIELDING_CALLS.contains(&&*system_call_name(call)) => Found::Yielding,
            Some(_) => Found::InCall,
            None => Found::Preempted,
        })
    }
}

/// The number of the system call that a stopped thread is in, or has just left.
fn system_call(tid: u32, registers: &ptrace::Registers) -> Option<i64> {
    // AArch64's registers do not tell. The thread is after an `svc`, or back at one that it will repeat.
    const SVC: [u8; 4] = 0xd400_0001u32.to_le_bytes();
    let is_at_call = cfg!(target_arch = "x86_64") || {
        let mut code = [0; 8];
        let code = read_stack(tid, registers.instruction_pointer().wrapping_sub(4), &mut code);
        code.as_chunks().0.contains(&SVC)
    };
    registers.current_system_call().filter(|_| is_at_call).map(|call| call.number)
}

pub fn copy_stack(paused: &Paused, buffer: &mut [u8]) -> StackCopy {
    let Some(registers) = paused.registers.map(|registers| registers.words().to_vec()) else {
        return StackCopy::default();
    };
    let stack_pointer = Registers::from_ptrace(&registers).stack_pointer();
    let stack = read_stack(paused.tid, stack_pointer.0, buffer);
    StackCopy { registers, stack: stack.to_vec(), ..StackCopy::default() }
}
