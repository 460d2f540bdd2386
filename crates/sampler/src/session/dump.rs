//! Every thread's stack at one instant.

use super::Session;
use crate::error::Error;
use crate::keys::ThreadKey;
use crate::observe::read_all_names;
use crate::report::Extract;
use crate::scope;
use crate::source::{Release, stop_each};
use crate::unwind::Snapshot;
use crate::waiting::WaitSampler;
use rustc_hash::FxHashMap;
use whycpu_linux::machine::monotonic_ns;
use whycpu_linux::perf::StackCopy;
use whycpu_linux::process::State;
use whycpu_profile::Profile;
use whycpu_symbols::Registers;

/// A thread may go to sleep between a look and its stop, and wake again before the next look.
const ATTEMPTS: usize = 20;
/// A session that is younger has just listed its threads and processes.
const FRESH_NS: u64 = 5_000_000;

impl Session {
    /// Checks that the target is one's own to look at. A session that takes no samples starts without that.
    ///
    /// # Errors
    /// No process of it is.
    pub fn check_rights(&self) -> Result<(), Error> {
        Ok(scope::check(&self.tracker.tasks.live.keys().copied().collect::<Vec<_>>())?)
    }

    /// The profile with one sample for each thread and each parked goroutine, of where it is now.
    ///
    /// Blocked threads are only read. A running one is stopped while its stack is copied.
    pub fn dump(&mut self) -> Profile {
        let began_ns = monotonic_ns();
        if self.elapsed_ns() > FRESH_NS {
            self.tracker.rescan();
        }
        let mut pending: Vec<ThreadKey> = self.tracker.tasks.live_threads().collect();
        let mut refusal = None;
        for _ in 0..ATTEMPTS {
            if pending.is_empty() || refusal.is_some() {
                break;
            }
            self.with_waits(|waits, around| waits.look_at_each(around, &pending));
            pending.retain(|&key| self.waits.history(key).is_some_and(|history| history.current().is_none()));
            let running: Vec<_> = pending.iter().copied().filter(|&key| self.may_stop(key)).collect();
            refusal = self.sample_once(&running, Release::AtOnce);
            // A script's frames lie in the heap. The first stop has found its runtime, so this one is brief.
            let tasks = &mut self.tracker.tasks;
            let mut scripted = running.clone();
            scripted.retain(|&key| {
                tasks.thread_and_process(key).is_some_and(|(_, it)| it.space.runtime().is_some())
            });
            self.sample_once(&scripted, Release::Afterwards);
            pending.retain(|key| !running.contains(key));
        }
        for process in self.tracker.tasks.processes.values_mut() {
            if !process.awaits_exec {
                process.space.ensure_loaded();
            }
            process.executable.identify(&process.space, &mut self.recorder.namer);
        }
        self.with_waits(WaitSampler::complete_dump);
        read_all_names(&mut self.tracker.tasks);
        let Self { source, recorder, tracker, steps, waits, corrections, .. } = self;
        recorder.rename_generated(tracker.tasks.processes.values_mut().map(|process| &mut process.space));
        Extract::new(source, recorder, tracker, steps, waits, began_ns..monotonic_ns(), None)
            .dump(refusal, corrections)
    }

    /// Whether a stop would find the thread in its own code. It would interrupt a blocked call, or the kernel's work.
    fn may_stop(&self, key: ThreadKey) -> bool {
        let tasks = &self.tracker.tasks;
        let thread = &tasks.threads[&key];
        let stat = tasks.processes[&thread.process].open().and_then(|it| it.thread_stat(thread.tid).ok());
        stat.is_some_and(|stat| stat.state == State::Running && !stat.kernel_worker && !stat.kernel_thread)
    }

    fn sample_once(&mut self, threads: &[ThreadKey], release: Release) -> Option<String> {
        let tasks = &mut self.tracker.tasks;
        let keys: FxHashMap<u32, ThreadKey> =
            threads.iter().map(|key| (tasks.threads[key].tid, *key)).collect();
        let tids: Vec<u32> = keys.keys().copied().collect();
        let take = |tid, copy: StackCopy| {
            let Some(&key) = keys.get(&tid).filter(|_| !copy.registers.is_empty()) else { return };
            let Some((thread, process)) = tasks.thread_and_process(key) else { return };
            let registers = Some(Registers::from_ptrace(&copy.registers));
            let snapshot =
                Snapshot { tid, time_ns: monotonic_ns(), registers, stack: &copy.stack, kernel: &[] };
            self.recorder.namer.start_batch();
            self.recorder.add(thread.origin(key, process.pid, &mut process.space), &snapshot, 0, None);
        };
        (!tids.is_empty()).then(|| stop_each(&tids, release, take)).flatten()
    }
}
