//! The monitor or the lock of `java.util.concurrent` that a thread waits for, and who holds it.

use super::jvm::Jvm;
use super::objects::{Field, Objects, class_of, wide_reference};
use super::threads::{Threads, thread_object};
use crate::runtime::ScriptLock;

const THREAD: &str = "java/lang/Thread";
pub(super) const THREAD_NAME: Field = (THREAD, "name");
/// Holds the address of the `JavaThread`.
pub(super) const THREAD_ADDRESS: Field = (THREAD, "eetop");
const PARK_BLOCKER: Field = (THREAD, "parkBlocker");
const STATUS: Field = (THREAD, "threadStatus");
/// From Java 19 on, the status lies in an object of its own.
const HOLDER: Field = (THREAD, "holder");
const HELD_STATUS: Field = ("java/lang/Thread$FieldHolder", "threadStatus");
const EXCLUSIVE_OWNER: Field =
    ("java/util/concurrent/locks/AbstractOwnableSynchronizer", "exclusiveOwnerThread");
/// Their waiters wait for a lock even while no thread is recorded as its owner, as when readers hold it.
const LOCK_CLASSES: [&str; 2] =
    ["java/util/concurrent/locks/Reentrant", "java/util/concurrent/locks/StampedLock"];

/// The bits of a thread's status, as JVMTI defines them.
const WAITING_WITH_TIMEOUT: u32 = 0x20;
const PARKED: u32 = 0x200;
const BLOCKED_ON_MONITOR: u32 = 0x400;
/// A monitor has this owner if it was made for an object that some other thread had locked without one.
const ANONYMOUS_OWNER: u64 = 1;
const LOCK_STACK_WORDS: usize = 8;

/// Reads the locks of one batch.
pub(super) struct Locks<'a> {
    pub jvm: &'a Jvm,
    pub threads: &'a mut Threads,
    pub objects: &'a mut Objects,
    pub batch: u64,
}

impl Locks<'_> {
    pub fn awaited_by(&mut self, thread: u64) -> Option<ScriptLock> {
        let jvm = self.jvm;
        let object = thread_object(jvm, thread);
        let status = object.and_then(|object| self.status(object)).unwrap_or(0);
        // A thread that has been notified needs the monitor back before it can leave `Object.wait`.
        let reentered =
            || jvm.pointer(thread, jvm.threads.waiting_monitor).filter(|_| status & BLOCKED_ON_MONITOR != 0);
        if let Some(monitor) = jvm.pointer(thread, jvm.threads.pending_monitor).or_else(reentered) {
            // One waiter wakes from time to time to look at the monitor, but it never gives up.
            return Some(ScriptLock {
                address: monitor,
                holder: self.owner(monitor),
                has_timeout: Some(false),
            });
        }
        let blocker = self.objects.reference(jvm, object.filter(|_| status & PARKED != 0)?, PARK_BLOCKER)?;
        let owner = self.objects.reference(jvm, blocker, EXCLUSIVE_OWNER);
        let class = jvm.names.class_name(&**jvm, class_of(jvm, blocker)?)?;
        if owner.is_none() && !LOCK_CLASSES.iter().any(|start| class.starts_with(start)) {
            return None;
        }
        let owner = owner.and_then(|owner| self.objects.long(jvm, owner, THREAD_ADDRESS));
        Some(ScriptLock {
            address: blocker,
            holder: owner.and_then(|owner| self.threads.id_where(jvm, self.batch, |thread| thread == owner)),
            has_timeout: Some(status & WAITING_WITH_TIMEOUT != 0),
        })
    }

    fn status(&mut self, object: u64) -> Option<u32> {
        if self.jvm.version < 19 {
            return self.objects.int(self.jvm, object, STATUS);
        }
        let holder = self.objects.reference(self.jvm, object, HOLDER)?;
        self.objects.int(self.jvm, holder, HELD_STATUS)
    }

    /// The id of the thread that holds `monitor`, as `Threads::owning_thread_from_monitor` finds it.
    fn owner(&mut self, monitor: u64) -> Option<u32> {
        let (jvm, layout) = (self.jvm, &self.jvm.threads);
        let owner = jvm.pointer(monitor, layout.monitor_owner)?;
        let mut id_where = |is_owner: &dyn Fn(u64) -> bool| self.threads.id_where(jvm, self.batch, is_owner);
        let stack_lock = match (owner, layout.owner_id) {
            (ANONYMOUS_OWNER, _) => layout.monitor_stack_locker.and_then(|field| jvm.pointer(monitor, field)),
            (_, Some(field)) => return id_where(&|thread| jvm.word_in(thread, field) == Some(owner)),
            (_, None) => Some(owner),
        };
        match stack_lock {
            Some(lock) => id_where(&|thread| thread == lock || has_on_stack(jvm, thread, lock)),
            None => {
                let object = wide_reference(jvm, jvm.pointer(monitor, layout.monitor_object)?)?;
                id_where(&|thread| has_on_lock_stack(jvm, thread, object) == Some(true))
            }
        }
    }
}

fn has_on_stack(jvm: &Jvm, thread: u64, address: u64) -> bool {
    let depth = jvm.word_in(thread, jvm.threads.stack_base).and_then(|base| base.checked_sub(address));
    depth.is_some_and(|depth| Some(depth) <= jvm.word_in(thread, jvm.threads.stack_size))
}

fn has_on_lock_stack(jvm: &Jvm, thread: u64, object: u64) -> Option<bool> {
    let (top, bottom) = jvm.threads.lock_stack?;
    let slots = (bottom..jvm.int_in(thread, top)?.into()).step_by(8);
    Some(slots.take(LOCK_STACK_WORDS).any(|slot| jvm.word_in(thread, slot) == Some(object)))
}
