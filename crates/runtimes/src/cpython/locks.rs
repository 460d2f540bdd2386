//! The `threading.Lock` or `RLock` that a thread waits for.
//!
//! A queue waits in the same native calls. But only a method of a lock has the lock among its saved registers.

use super::remote::Remote;
use super::threads::ThreadStates;
use crate::runtime::ScriptLock;

/// The native frames from the system call up to the lock's method lie within this much of the stack.
const SEARCHED_BYTES: usize = 1024;
/// The bits of a `PyMutex` that say that it is locked, and that a thread is parked on it.
const LOCKED_WITH_WAITERS: u8 = 3;

pub(super) fn awaited(
    remote: &mut Remote,
    threads: &mut ThreadStates,
    futex: u64,
    stack: &[u8],
) -> Option<ScriptLock> {
    let words =
        stack[..stack.len().min(SEARCHED_BYTES)].as_chunks().0.iter().copied().map(u64::from_ne_bytes);
    let type_field = remote.layout.object_type;
    let (lock_field, owner_field, name_field) = (type_field + 8, type_field + 16, type_field + 16);
    words.filter(|&word| word >= 1 << 16 && word % 8 == 0).find_map(|object| {
        let state = remote.word(object, lock_field)?;
        let is_parked_on = remote.layout.minor >= 13 && state as u8 == LOCKED_WITH_WAITERS;
        let class = remote.pointer(object, type_field).filter(|_| state == futex || is_parked_on)?;
        let name = remote.pointer(class, name_field)?;
        let holder = match &remote.copy(name, 13)?[..] {
            b"_thread.lock\0" => None,
            b"_thread.RLock" => {
                remote.word(object, owner_field).and_then(|owner| threads.of_pthread(remote, owner))
            }
            _ => return None,
        };
        Some(ScriptLock { address: object, holder, has_timeout: None })
    })
}
