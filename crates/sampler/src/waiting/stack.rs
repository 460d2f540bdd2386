//! Keeps each distinct stack of a waiter once, with what the names of its frames tell.

use crate::stacks::describe_wait;
use rustc_hash::FxHashMap;
use std::rc::Rc;
use whycpu_profile::{Profile, StackFrame};
use whycpu_runtimes::LANGUAGES;

/// The frames that belong to a lock lie among this many innermost ones.
const LOCK_DEPTH: usize = 12;

/// What a function on a stack says that the wait is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaitApi {
    PthreadMutex,
    PthreadRwlock,
    /// A lock that is no more than the word that its waiters sleep on.
    FutexLock,
    /// A lock whose waiters each sleep on a word of their own.
    ParkingLock,
    DatabaseLock,
    Sleep,
    Receive,
    Send,
    Connect,
    /// A request whose socket another goroutine reads.
    Request,
    /// A channel or queue that has no room.
    Queue,
    /// A loop that sleeps until a child has ended.
    Child,
    /// A wait for work, whatever it is made of.
    Work,
}

/// Parts of the names of the functions in which threads wait. The outermost one on a stack decides.
const APIS: &[(WaitApi, &[&str])] = &[
    (
        WaitApi::PthreadMutex,
        &["pthread_mutex_lock", "pthread_mutex_timedlock", "pthread_mutex_clocklock", "mutex_cond_lock"],
    ),
    (WaitApi::PthreadRwlock, &["pthread_rwlock_"]),
    (WaitApi::FutexLock, &["lll_lock_wait", "::lock_contended", "::read_contended", "::write_contended"]),
    (
        WaitApi::ParkingLock,
        &[
            "RawMutex>::lock_slow",
            "RawMutex::lock_slow",
            "::lock_exclusive_slow",
            "::lock_shared_slow",
            "::wait_for_readers",
            "absl::Mutex::LockSlow",
            "ObjectMonitor::enter",
            "sync.(*Mutex).",
            "sync.(*RWMutex).",
            "sync.runtime_SemacquireMutex",
            "sync.runtime_SemacquireRWMutex",
        ],
    ),
    (
        WaitApi::DatabaseLock,
        &["ProcSleep", "WaitOnLock", "LockAcquire", "LockRelationOid", "XactLockTableWait"],
    ),
    (WaitApi::Sleep, &["time.Sleep", "JVM_Sleep"]),
    (WaitApi::Receive, &["internal/poll.(*FD).Read"]),
    (WaitApi::Send, &["internal/poll.(*FD).Write"]),
    (WaitApi::Request, &["net/http.(*persistConn).roundTrip", "ClientConn).RoundTrip", ").waitOnHeader"]),
    (
        WaitApi::Queue,
        &[
            "runtime.chansend",
            "Channel<T>::send",
            "Channel<T>>::send",
            "Sender<T>::send",
            "Sender<T>>::send",
            "Queue.put",
        ],
    ),
    (WaitApi::Child, &["Popen._wait"]),
    (WaitApi::Connect, &["net.(*netFD).connect"]),
    // Redis parks its I/O threads on mutexes. PostgreSQL's backends queue up to have their commits written together.
    (WaitApi::Work, &["IOThreadMain", "LWLockAcquire"]),
];

/// The stack of a waiter.
#[derive(Default)]
pub struct WaitStack {
    /// Innermost first.
    pub frames: Rc<[StackFrame]>,
    /// What its names say that the wait is, and how many of the frames belong to that.
    pub api: Option<(WaitApi, usize)>,
    /// Whether it has a script's frames, and the innermost is not one of the runtime's own threading library.
    pub is_in_script: bool,
    /// Such as `pthread_cond_wait from take_job`.
    pub description: Option<String>,
}

impl WaitStack {
    fn new(tables: &Profile, frames: Rc<[StackFrame]>) -> Self {
        let functions = || frames.iter().map(|frame| &tables.functions[frame.function]);
        let api_of = |name: &str| {
            let matching = APIS.iter().filter(|(_, parts)| parts.iter().any(|part| name.contains(part)));
            matching.map(|&(api, _)| api).next_back()
        };
        let apis =
            functions().take(LOCK_DEPTH).zip(1..).filter_map(|(it, depth)| Some((api_of(&it.name)?, depth)));
        let is_threading =
            |file: &str| LANGUAGES.iter().any(|language| language.threading_files.contains(&file));
        let mut scripts = functions().filter(|it| it.address.is_none()).map(|it| &tables.modules[it.module]);
        Self {
            api: apis.last(),
            is_in_script: scripts
                .find(|it| it.path.is_some())
                .is_some_and(|script| !is_threading(&script.name)),
            description: describe_wait(tables, &frames),
            frames,
        }
    }

    pub fn api(&self) -> Option<WaitApi> {
        self.api.map(|(api, _)| api)
    }
}

/// The distinct stacks of all waiters.
#[derive(Default)]
pub struct WaitStacks(FxHashMap<Rc<[StackFrame]>, Rc<WaitStack>>);

impl WaitStacks {
    pub fn intern(&mut self, tables: &Profile, frames: &[StackFrame]) -> Rc<WaitStack> {
        if let Some(known) = self.0.get(frames) {
            return Rc::clone(known);
        }
        let stack = Rc::new(WaitStack::new(tables, frames.into()));
        self.0.insert(Rc::clone(&stack.frames), Rc::clone(&stack));
        stack
    }

    pub fn knows(&self, frames: &[StackFrame]) -> bool {
        self.0.contains_key(frames)
    }

    /// Drops those that no wait has any longer.
    pub fn release_unused(&mut self) {
        self.0.retain(|_, stack| Rc::strong_count(stack) > 1);
    }
}
