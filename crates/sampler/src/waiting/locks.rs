//! Which lock a thread waits for, and who holds it.

use super::calls::{Futex, path_of, peek};
use super::peers::{Recent, other_process};
use super::reason::{Holder, Lock, LockId};
use super::stack::WaitApi;
use rustc_hash::FxHashMap;
use std::rc::Rc;
use whycpu_linux::process::{Mapping, Process, file_lock_holder};

/// The offsets of `__owner` in glibc's `pthread_mutex_t`, and of `__cur_writer` in its `pthread_rwlock_t`.
const MUTEX_OWNER: u64 = 8;
const RWLOCK_WRITER: u64 = 24;
/// The waiters of that rwlock sleep on one of the two words at this offset.
const RWLOCK_FUTEXES: u64 = 8;
/// What the word of a mutex holds while it is locked and has waiters.
const CONTENDED: u32 = 2;
/// The kernel keeps the holder's id in the word of a robust or priority-inheriting mutex, beside this flag.
const FUTEX_WAITERS: u32 = 1 << 31;
const FUTEX_TID_MASK: u32 = (1 << 30) - 1;
/// No thread has an id from here on.
const PID_MAX_LIMIT: u32 = 1 << 22;

/// Finds locks and their holders.
#[derive(Default)]
pub struct LockFinder {
    /// For each process, the id of each thread by the one that it knows itself by. They differ in a container.
    thread_ids: FxHashMap<u32, Recent<FxHashMap<u32, u32>>>,
    file_locks: Recent<String>,
    /// For each process, the mappings in which it may have a lock in common with others.
    shared_mappings: FxHashMap<u32, Recent<Vec<Mapping>>>,
}

impl LockFinder {
    /// The lock that the thread `tid` waits for in `futex`, if it is one. `api` is what its stack says.
    pub fn in_memory(
        &mut self,
        process: &Process,
        tid: u32,
        futex: Futex,
        api: Option<WaitApi>,
    ) -> Option<Lock> {
        let (pid, Futex { address, operation, expected, has_timeout, .. }) = (process.pid(), futex);
        let mut holder_at = |field: u64| {
            let id = peek(tid, field).map_or(0, u32::from_ne_bytes) & FUTEX_TID_MASK;
            self.holder(process, id)
        };
        let at = |address| LockId::Address { pid, address };
        let is_kept_by_kernel = operation == libc::FUTEX_LOCK_PI || operation == libc::FUTEX_LOCK_PI2;
        let is_robust = operation == libc::FUTEX_WAIT && expected & FUTEX_WAITERS != 0;
        let (id, holder) = match api {
            _ if is_kept_by_kernel => (at(address), holder_at(address)),
            Some(WaitApi::PthreadMutex) if expected == CONTENDED || is_robust && is_owner(tid, futex) => {
                (at(address), holder_at(address.wrapping_add(MUTEX_OWNER)))
            }
            Some(WaitApi::PthreadRwlock) => {
                let lock = (address & !7).wrapping_sub(RWLOCK_FUTEXES);
                // Readers that hold it are only counted. Another C library's lock has something else there.
                let writer = Some(holder_at(lock.wrapping_add(RWLOCK_WRITER)));
                (at(lock), writer.filter(|it| matches!(it, Holder::Thread(_))).unwrap_or(Holder::Unknown))
            }
            Some(WaitApi::PthreadMutex | WaitApi::FutexLock) => (at(address), Holder::Unknown),
            Some(WaitApi::ParkingLock) => (LockId::Unknown { pid }, Holder::Unknown),
            // Where the C library has no names, a mutex shows by the live thread that it has for its owner.
            None if operation == libc::FUTEX_WAIT && !has_timeout && (expected == CONTENDED || is_robust) => {
                let owner = holder_at(address.wrapping_add(MUTEX_OWNER));
                (at(address), Some(owner).filter(|owner| matches!(owner, Holder::Thread(_)))?)
            }
            _ => return None,
        };
        let shared = match id {
            LockId::Address { address, .. } if futex.may_be_shared => self.shared_at(process, address),
            _ => None,
        };
        Some(Lock { id: shared.unwrap_or(id), holder, has_timeout })
    }

    /// The lock at `address`, if that lies in shared memory, where each process may have another address for it.
    fn shared_at(&mut self, process: &Process, address: u64) -> Option<LockId> {
        let read = || process.maps().into_iter().flatten().filter(|mapping| mapping.shared).collect();
        let mappings = self.shared_mappings.entry(process.pid()).or_default().get(read);
        let mapping = mappings.iter().find(|mapping| mapping.contains(address))?;
        Some(LockId::Shared {
            inode: mapping.inode,
            offset: mapping.offset.wrapping_add(address - mapping.start),
        })
    }

    /// The lock that a thread of `process` waits for on the file that `descriptor` is open on.
    pub fn on_file(&mut self, process: &Process, descriptor: u32) -> Option<Lock> {
        let path = path_of(process, descriptor)?;
        // Reading the file briefly holds up all file locking on the machine, so it is done seldom.
        let locks = self.file_locks.get(|| std::fs::read_to_string("/proc/locks").unwrap_or_default());
        let holder =
            file_lock_holder(locks, process.pid(), process.inode_of(descriptor)).and_then(other_process);
        let holder = holder.map_or(Holder::Unknown, |holder| Holder::Process(Rc::new(holder)));
        Some(Lock { id: LockId::File(path.into()), holder, has_timeout: false })
    }

    /// The thread that `process` knows by `id`.
    fn holder(&mut self, process: &Process, id: u32) -> Holder {
        if id == 0 || id >= PID_MAX_LIMIT {
            return Holder::Unknown;
        }
        let ids = self.thread_ids.entry(process.pid()).or_default().get(|| {
            let is_contained = process.status().is_ok_and(|status| status.inner_id != status.pid);
            let threads = is_contained.then(|| process.threads().ok()).flatten().into_iter().flatten();
            threads.filter_map(|tid| Some((process.thread_status(tid).ok()?.inner_id, tid))).collect()
        });
        // The holder of a mutex in shared memory may be a thread of another process.
        let tid =
            if ids.is_empty() { Process::open(id).is_ok().then_some(id) } else { ids.get(&id).copied() };
        tid.map_or(Holder::Missing(id), Holder::Thread)
    }

    /// Drops what is kept for the processes that have ended.
    pub fn retain(&mut self, is_live: impl Fn(u32) -> bool) {
        self.thread_ids.retain(|&pid, _| is_live(pid));
        self.shared_mappings.retain(|&pid, _| is_live(pid));
    }
}

/// Whether the word of a mutex and its field for the owner agree. musl sets the same flag, and has no such field.
fn is_owner(tid: u32, futex: Futex) -> bool {
    peek(tid, futex.address.wrapping_add(MUTEX_OWNER)).map(u32::from_ne_bytes)
        == Some(futex.expected & FUTEX_TID_MASK)
}
