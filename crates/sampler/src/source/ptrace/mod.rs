//! Samples by stopping running threads for a moment, where perf events are forbidden.

mod budget;
mod once;
mod worker;

pub use once::{Release, stop_each};

use crate::error::Refusal;
use crate::scope::refusal_of_all;
use crate::tasks::Tasks;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use whycpu_linux::perf::Record;
use whycpu_linux::process::Identity;
use whycpu_linux::ptrace::{self, Pauser};
use worker::Worker;

/// In a process with more threads, only those that were active in the last step are looked at.
const FEW_THREADS: usize = 64;

/// How long threads were kept stopped.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pauses {
    pub total_ns: u64,
    pub longest_ns: u64,
    /// System calls that a stop has ended half done, and that could not be finished.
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
    readiness: UnixStream,
    thread: Option<JoinHandle<()>>,
}

fn lock(shared: &Mutex<Shared>) -> MutexGuard<'_, Shared> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Ptrace {
    pub fn open(period_ns: u64, pids: &[u32]) -> Result<Self, Refusal> {
        Pauser::prepare();
        let refuse = |error: io::Error| Refusal::Ptrace(error.to_string());
        let refusal = |pid| Pauser::probe(pid).err().map(|error| ptrace::explain_refusal(pid, &error));
        if let Some(refusal) = refusal_of_all(pids, refusal) {
            return Err(Refusal::Ptrace(refusal));
        }
        let (readiness, notifier) = UnixStream::pair().map_err(refuse)?;
        readiness.set_nonblocking(true).and(notifier.set_nonblocking(true)).map_err(refuse)?;
        let shared = Arc::default();
        let worker = Worker::new(Arc::clone(&shared), notifier, period_ns);
        let thread = thread::Builder::new().name("ptrace".into()).spawn(|| worker.run()).map_err(refuse)?;
        Ok(Self { shared, readiness, thread: Some(thread) })
    }

    pub fn cover(&self, tasks: &Tasks) {
        let targets = tasks.live_processes().filter_map(|process| {
            let active = process.live_threads.iter().filter(|(_, key)| tasks.threads[*key].clock.is_active);
            let chosen =
                (process.live_threads.len() > FEW_THREADS).then(|| active.map(|(&tid, _)| tid).collect());
            Some((process.identity()?, chosen))
        });
        lock(&self.shared).targets = Arc::new(targets.collect());
        self.thread.iter().for_each(|worker| worker.thread().unpark());
    }

    pub fn take(&self) -> Vec<Record> {
        let _ = (&self.readiness).read(&mut [0; 1024]);
        std::mem::take(&mut lock(&self.shared).records)
    }

    pub fn readiness(&self) -> BorrowedFd<'_> {
        self.readiness.as_fd()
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
