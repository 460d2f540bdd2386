//! Keeps the rings of all CPUs empty from a thread of its own, so that a slow consumer loses nothing.

use super::ring::{Ring, RingError};
use super::sampling::{Happening, Record, StackTimer};
use super::{Event, OpenError, Scope};
use crate::machine::monotonic_ns;
use nix::errno::Errno;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
use nix::sys::eventfd::{EfdFlags, EventFd};
use std::collections::HashMap;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};

/// The rings of all CPUs together stay below this, unless each would fall below [`SMALL_RING`].
const ALL_RINGS: usize = 64 << 20;
const LARGE_RING: usize = 4 << 20;
/// What `kernel.perf_event_mlock_kb` gives any user for each CPU, by default.
const SMALL_RING: usize = 512 << 10;
const SMALLEST_RING: usize = 16 << 10;
/// A ring holds about this many samples at least, so a small one has whole stack copies.
const SAMPLES_A_RING: usize = 8;
/// Samples that wait for the consumer beyond this many bytes are dropped, and counted as lost.
const MAX_WAITING_BYTES: usize = 16 << 20;

/// The rings of one [`StackTimer`]. Its descriptor is readable when a batch waits for [`Self::take`].
#[derive(Debug)]
pub struct Collector {
    shared: Arc<Shared>,
    cpus: Vec<u32>,
    is_hasty: bool,
    stop: EventFd,
    thread: Option<JoinHandle<()>>,
}

#[derive(Debug)]
struct Shared {
    timer: StackTimer,
    inbox: Mutex<Inbox>,
    bell: EventFd,
}

#[derive(Debug, Default)]
struct Inbox {
    rings: Vec<Ring>,
    records: Vec<Record>,
    waiting_bytes: usize,
    /// By thread and ring. A thread that is born while its parent is being attached may get two timers.
    newest_timer: HashMap<(u32, usize), u64>,
}

impl Inbox {
    fn fill(&mut self, timer: &StackTimer) {
        for (index, ring) in self.rings.iter_mut().enumerate() {
            ring.drain(|bytes| {
                let Some(mut record) = timer.parse(bytes) else { return };
                if let Happening::Sampled(copy) = &record.happening {
                    let newest = self.newest_timer.entry((record.tid, index)).or_default();
                    *newest = copy.timer.max(*newest);
                    if copy.timer < *newest {
                        return;
                    }
                    self.waiting_bytes += copy.stack.len();
                    if self.waiting_bytes > MAX_WAITING_BYTES {
                        record.happening = Happening::Lost(1);
                    }
                }
                self.records.push(record);
            });
        }
    }
}

impl Shared {
    fn inbox(&self) -> MutexGuard<'_, Inbox> {
        self.inbox.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Collector {
    /// Makes a ring for each of `cpus`, as large as the rate needs and the limit on locked memory allows.
    pub fn start(mut timer: StackTimer, cpus: &[u32]) -> Result<Self, RingError> {
        let for_100_ms = (100_000_000 / timer.period_ns) as usize * timer.stack_bytes as usize;
        let fair_share = 1 << (ALL_RINGS / cpus.len().max(1)).ilog2();
        let mut size = for_100_ms.next_power_of_two().min(fair_share).clamp(SMALL_RING, LARGE_RING);
        let rings = loop {
            match cpus.iter().map(|&cpu| Ring::new(cpu, size)).collect::<Result<Vec<_>, _>>() {
                Err(RingError::Memory(_)) if size > SMALLEST_RING => size /= 2,
                rings => break rings?,
            }
        };
        // A sample takes its full size in the ring, however little stack there is.
        timer.stack_bytes = timer.stack_bytes.min((size / SAMPLES_A_RING).max(SMALLEST_RING / 4) as u32);
        Self::spawn(timer, rings, cpus).map_err(|errno| RingError::Open(to_open_error(errno)))
    }

    fn spawn(timer: StackTimer, rings: Vec<Ring>, cpus: &[u32]) -> nix::Result<Self> {
        const STOP: u64 = 1;
        let event_fd = || EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK);
        let (epoll, stop) = (Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?, event_fd()?);
        epoll.add(&stop, EpollEvent::new(EpollFlags::EPOLLIN, STOP))?;
        rings.iter().try_for_each(|ring| epoll.add(ring, EpollEvent::new(EpollFlags::EPOLLIN, 0)))?;
        let inbox = Mutex::new(Inbox { rings, ..Inbox::default() });
        let shared = Arc::new(Shared { timer, inbox, bell: event_fd()? });
        let ours = Arc::clone(&shared);
        let collect = move || {
            let mut ready = [EpollEvent::empty(); 64];
            while matches!(epoll.wait(&mut ready, EpollTimeout::NONE), Ok(_) | Err(Errno::EINTR))
                && ready.iter().all(|event| event.data() != STOP)
            {
                ours.inbox().fill(&timer);
                let _ = ours.bell.write(1);
            }
        };
        // Without a thread, as under a tight limit on tasks, the rings are emptied only by `take`.
        let thread = thread::Builder::new().name("rings".into()).spawn(collect).ok();
        Ok(Self { shared, cpus: cpus.to_vec(), is_hasty: false, stop, thread })
    }

    /// Samples the thread `tid` and those that it starts, or else everything, until the events are dropped.
    pub fn sample(&self, tid: Option<u32>) -> Result<Vec<Event>, OpenError> {
        self.sample_on(tid, &self.cpus)
    }

    /// Samples as [`Self::sample`] does, but only on `cpus`, which are sorted.
    pub fn sample_on(&self, tid: Option<u32>, cpus: &[u32]) -> Result<Vec<Event>, OpenError> {
        let mut attributes = self.shared.timer.attributes();
        attributes.wakeup_events = self.is_hasty().into();
        let open = |(index, &cpu): (usize, &u32)| {
            let scope = tid.map_or(Scope::Cpu(cpu), |tid| Scope::Thread { tid, cpu: Some(cpu) });
            let event = Event::open(&attributes, scope, None)?;
            self.shared.inbox().rings[index].connect(&event).map_err(to_open_error)?;
            Ok(event)
        };
        self.cpus.iter().enumerate().filter(|(_, cpu)| cpus.binary_search(cpu).is_ok()).map(open).collect()
    }

    /// How much of each stack is copied. With little locked memory, that is less than was asked for.
    pub fn stack_bytes(&self) -> u32 {
        self.shared.timer.stack_bytes
    }

    /// Has the events that are opened from now on hand over each sample at once, for a consumer that reads the
    /// target's memory after it. That costs the target one more interrupt, in which the kernel visits every
    /// event of the ring.
    pub fn hasten(&mut self) {
        self.is_hasty = true;
    }

    /// Whether [`Self::hasten`] was called.
    pub fn is_hasty(&self) -> bool {
        self.is_hasty
    }

    /// Everything that has happened since the last call, in order of time.
    pub fn take(&self) -> Vec<Record> {
        let _ = self.shared.bell.read();
        let mut inbox = self.shared.inbox();
        // A record that arrives during the sweep may follow one in a ring that was swept already.
        let horizon = monotonic_ns();
        let earlier = inbox.records.len();
        inbox.fill(&self.shared.timer);
        inbox.waiting_bytes = 0;
        // Most entries are of threads that have ended, and the others come back with their next samples.
        if inbox.newest_timer.len() > 1 << 14 {
            inbox.newest_timer.clear();
        }
        let late = inbox.records.extract_if(earlier.., |record| record.time_ns > horizon).collect();
        let mut records = std::mem::replace(&mut inbox.records, late);
        drop(inbox);
        records.sort_by_key(|record| record.time_ns);
        records
    }
}

fn to_open_error(errno: Errno) -> OpenError {
    match errno {
        Errno::EMFILE | Errno::ENFILE => OpenError::TooManyFiles,
        errno => OpenError::Other(errno),
    }
}

impl AsFd for Collector {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.shared.bell.as_fd()
    }
}

impl Drop for Collector {
    fn drop(&mut self) {
        if let (Ok(_), Some(thread)) = (self.stop.write(1), self.thread.take()) {
            let _ = thread.join();
        }
    }
}
