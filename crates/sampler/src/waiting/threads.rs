//! One look at a thread: whether it is blocked, where, and for what. The thread is never stopped.

use super::calls::{Call, classify, few_descriptors};
use super::history::WaitHistory;
use super::locks::LockFinder;
use super::outside;
use super::peers::PeerFinder;
use super::reason::{Blocker, Holder, Lock, LockId, Reason};
use super::stack::{WaitApi, WaitStack, WaitStacks};
use crate::keys::ThreadKey;
use crate::stacks::Recorder;
use crate::tasks::Tasks;
use crate::unwind::Snapshot;
use std::io::ErrorKind;
use std::rc::Rc;
use whycpu_address::RunAddress;
use whycpu_linux::machine::monotonic_ns;
use whycpu_linux::process::{BlockedCall, Process, State, read_stack};
use whycpu_profile::{CUT_STACK, KERNEL_MODULE};
use whycpu_symbols::Registers;

/// Most stacks of waiters fit in the first size, and are copied in a few microseconds.
const STACK_BYTES: [usize; 2] = [8 << 10, 256 << 10];

/// The waits of one thread.
#[derive(Default)]
pub struct ThreadWaits {
    pub history: WaitHistory,
    /// The CPU time of its process before the last look. While that stays, no thread of it has run.
    pub process_cpu_ns: Option<u64>,
    /// Whether whycpu lacks the right to see where it is blocked.
    pub is_denied: bool,
    /// For one of a crowd that has yet to get a look, how often it had been given a CPU when it was last polled.
    pub known_turns: Option<u64>,
    /// How often it had been given a CPU at the last look, and the call that it was in.
    turns: Option<u64>,
    call: Option<BlockedCall>,
    /// Whether its stack has been too deep for the small copy.
    is_deep: bool,
}

/// What all looks share.
#[derive(Default)]
pub struct Lookout {
    pub stacks: WaitStacks,
    pub locks: LockFinder,
    pub peers: PeerFinder,
    buffer: Vec<u8>,
}

/// A look at one thread.
pub struct Look<'a> {
    pub lookout: &'a mut Lookout,
    pub tasks: &'a mut Tasks,
    pub recorder: &'a mut Recorder,
    pub process: &'a Process,
    pub key: ThreadKey,
    pub tid: u32,
    pub waits: &'a mut ThreadWaits,
}

impl Look<'_> {
    /// Adds what the thread is doing now to its history.
    pub fn take(&mut self) {
        let mut probe = self.process.probe(self.tid);
        let is_waiting = self.waits.history.current().is_some();
        // Opening a file is most of the cost of a look. An earlier count only makes the next look read the stack again.
        let known_turns = self.waits.known_turns.take();
        if known_turns.is_none() {
            probe.prepare_turns();
        }
        if is_waiting && self.waits.turns.is_some() && probe.turns() == self.waits.turns {
            return self.prolong();
        }
        let prepared = probe.prepare_call();
        let (turns, now) = (probe.turns(), monotonic_ns());
        let call = match prepared.and_then(|()| probe.call()) {
            Ok(Some(call)) if call.stack_pointer != 0 => call,
            Ok(None) => return self.waits.history.record(now, None),
            refused => {
                self.waits.is_denied =
                    refused.is_err_and(|error| error.kind() == ErrorKind::PermissionDenied);
                return self.take_from_outside(now, turns.or(known_turns));
            }
        };
        if turns.is_none() && is_waiting && self.waits.call == Some(call) {
            return self.prolong();
        }
        let mut buffer = std::mem::take(&mut self.lookout.buffer);
        let room = STACK_BYTES[usize::from(self.waits.is_deep)];
        buffer.resize(room.max(buffer.len()), 0);
        let bytes = read_stack(self.tid, call.stack_pointer, &mut buffer[..room]);
        let has_stayed =
            if turns.is_some() { probe.turns() == turns } else { probe.call().ok() == Some(Some(call)) };
        let stack = self.name(&call, bytes, has_stayed);
        let is_too_deep =
            bytes.len() == STACK_BYTES[0] && stack.as_ref().is_some_and(|(_, is_complete)| !is_complete);
        if let Some((stack, _)) = stack.filter(|_| !is_too_deep) {
            let reason = self.reason(&call, &stack, bytes);
            self.begin(now, turns.or(known_turns).filter(|_| has_stayed), Some(call), stack, reason);
        }
        self.lookout.buffer = buffer;
        if is_too_deep {
            self.waits.is_deep = true;
            self.take();
        }
    }

    /// Notes that the thread has not run. Its lock may have changed hands, and a long wait earns a closer look.
    pub fn prolong(&mut self) {
        let now = monotonic_ns();
        self.waits.history.prolong(now);
        let Some(wait) = self.waits.history.current().cloned() else { return };
        match (&wait.reason, self.waits.call) {
            (Reason::AnyDescriptor, call) if wait.is_long() => {
                let descriptors = match call {
                    Some(call) => few_descriptors(self.tid, &call).unwrap_or_default(),
                    None => outside::sockets(self.process),
                };
                self.waits.history.explain(self.lookout.peers.explain_any(
                    self.tasks,
                    self.process,
                    &descriptors,
                ));
            }
            (&Reason::Descriptor(descriptor, transfer), _) if wait.is_long() => {
                if let Some(reason) =
                    self.lookout.peers.explain(self.tasks, self.process, descriptor, transfer)
                {
                    self.waits.history.explain(reason);
                }
            }
            (Reason::Lock(lock), Some(call))
                if !wait.stack.is_in_script || lock.holder != Holder::Unknown =>
            {
                let mut bytes = [0; STACK_BYTES[0]];
                let bytes = if wait.stack.is_in_script {
                    read_stack(self.tid, call.stack_pointer, &mut bytes)
                } else {
                    &[]
                };
                match self.reason(&call, &wait.stack, bytes) {
                    reason if reason == wait.reason => {}
                    // The list of file locks may have been older than the wait.
                    reason if matches!(lock.id, LockId::File(_)) && lock.holder == Holder::Unknown => {
                        self.waits.history.explain(reason)
                    }
                    reason => self.waits.history.record(now, Some((wait.stack, reason))),
                }
            }
            _ => {}
        }
    }

    /// Without the rights of a debugger there is no stack, but the kernel names its own function.
    fn take_from_outside(&mut self, now: u64, turns: Option<u64>) {
        let Ok(stat) = self.process.thread_stat(self.tid) else { return };
        if matches!(stat.state, State::Running | State::Zombie) {
            return self.waits.history.record(now, None);
        }
        let function = self.process.read_thread(self.tid, "wchan").ok().filter(|name| name.len() > 1);
        let symbols = &mut self.recorder.namer.symbols;
        let frames = [
            symbols.by_name(KERNEL_MODULE, function.as_deref().unwrap_or(KERNEL_MODULE)),
            symbols.by_name(CUT_STACK, CUT_STACK),
        ];
        let stack = self.lookout.stacks.intern(&symbols.tables, &frames);
        let reason = function.as_deref().map_or(Reason::Unknown, |function| {
            outside::reason(&mut self.lookout.locks, self.process, stat.state, function)
        });
        self.begin(now, turns, None, stack, reason);
        self.tasks.thread(self.key).survey.waits_in = function;
    }

    fn begin(
        &mut self,
        now: u64,
        turns: Option<u64>,
        call: Option<BlockedCall>,
        stack: Rc<WaitStack>,
        reason: Reason,
    ) {
        self.tasks.thread(self.key).survey.waits_in.clone_from(&stack.description);
        (self.waits.turns, self.waits.call) = (turns, call);
        self.waits.history.record(now, Some((stack, reason)));
    }

    /// The stack of which `bytes` are a copy, and whether it reaches the thread's root.
    ///
    /// Unless the thread `has_stayed` blocked, the copy may be torn, and only a whole stack that has been seen before is
    /// believed. To drop all such looks would count short waits too little.
    fn name(&mut self, call: &BlockedCall, bytes: &[u8], has_stayed: bool) -> Option<(Rc<WaitStack>, bool)> {
        let (thread, process) = self.tasks.thread_and_process(self.key)?;
        let registers =
            Registers::from_pointers(RunAddress(call.instruction_pointer), RunAddress(call.stack_pointer));
        let snapshot = Snapshot {
            tid: self.tid,
            time_ns: monotonic_ns(),
            registers: Some(registers),
            stack: bytes,
            kernel: &[],
        };
        let (tables, named) =
            self.recorder.name_only(thread.origin(self.key, process.pid, &mut process.space), &snapshot);
        let is_believed = has_stayed || (named.is_complete && self.lookout.stacks.knows(&named.frames));
        is_believed.then(|| (self.lookout.stacks.intern(tables, &named.frames), named.is_complete))
    }

    fn reason(&mut self, call: &BlockedCall, stack: &WaitStack, bytes: &[u8]) -> Reason {
        let (process, tid) = (self.process, self.tid);
        match (classify(process, tid, call), stack.api()) {
            (_, Some(WaitApi::Work)) => Reason::Work,
            (_, Some(WaitApi::Sleep)) => Reason::Sleep,
            (Call::Futex(_), Some(WaitApi::Queue)) => Blocker::Queue.into(),
            (Call::Other(Reason::Sleep), Some(WaitApi::Child)) => Blocker::Child(None).into(),
            (_, Some(WaitApi::DatabaseLock)) => {
                Reason::Lock(Lock { id: LockId::Database, holder: Holder::Unknown, has_timeout: true })
            }
            (Call::Futex(futex), api) => {
                let of_script = || {
                    let (_, owner) =
                        self.tasks.thread_and_process(self.key).filter(|_| stack.is_in_script)?;
                    let lock = self.recorder.namer.runtime_of(&mut owner.space)?.awaited_lock(
                        tid,
                        futex.address,
                        bytes,
                    )?;
                    Some(Lock {
                        id: LockId::Address { pid: process.pid(), address: lock.address },
                        holder: lock.holder.map_or(Holder::Unknown, Holder::Thread),
                        has_timeout: lock.has_timeout.unwrap_or(futex.has_timeout),
                    })
                };
                let native = self.lookout.locks.in_memory(process, tid, futex, api);
                let identified = native.clone().filter(|lock| !matches!(lock.id, LockId::Unknown { .. }));
                identified.or_else(of_script).or(native).map_or(Reason::Work, Reason::Lock)
            }
            (Call::FileLock(descriptor), _) => {
                self.lookout.locks.on_file(process, descriptor).map_or(Reason::Unknown, Reason::Lock)
            }
            (Call::Other(reason), _) => reason,
        }
    }
}
