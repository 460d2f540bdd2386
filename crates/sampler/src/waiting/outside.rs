//! What a thread waits for, as far as that shows without the rights of a debugger.
//!
//! Yama hides a thread's registers and memory. It does not hide the kernel's function that the thread sleeps in, nor
//! its process's descriptors.

use super::locks::LockFinder;
use super::reason::{Blocker, Holder, Reason, Transfer};
use whycpu_linux::process::{OpenFile, Process, State};

/// Among more descriptors, the one that a thread waits for is not sought.
const MAX_DESCRIPTORS: usize = 256;

/// What a thread of `process` waits for, which is in `state` in the kernel's `function`.
pub fn reason(locks: &mut LockFinder, process: &Process, state: State, function: &str) -> Reason {
    // The compiler adds suffixes such as `.constprop.0`.
    match function.split('.').next().unwrap_or(function) {
        "hrtimer_nanosleep" | "do_nanosleep" => Reason::Sleep,
        name if name.ends_with("sys_pause") => Reason::Sleep,
        "ep_poll"
        | "do_epoll_wait"
        | "do_select"
        | "do_poll"
        | "do_sys_poll"
        | "poll_schedule_timeout"
        | "inet_csk_accept"
        | "do_sigtimedwait"
        | "sigsuspend" => Reason::Work,
        "pipe_read" | "anon_pipe_read" | "unix_stream_read_generic" | "unix_stream_data_wait" => {
            Reason::Input
        }
        "wait_woken" | "sk_wait_data" | "inet_wait_for_connect" => Reason::AnyDescriptor,
        "sk_stream_wait_memory" | "sock_alloc_send_pskb" => Blocker::Socket(None, Transfer::Send).into(),
        "do_wait" => Blocker::Child(None).into(),
        "pipe_write" | "anon_pipe_write" => {
            let mut pipes = descriptors(process, |file| matches!(file, OpenFile::Pipe(_)));
            pipes.retain(|&descriptor| !process.may_read(descriptor));
            match pipes[..] {
                [only] => Reason::Descriptor(only, Transfer::Send),
                _ => Blocker::Pipe(None, None).into(),
            }
        }
        "fcntl_setlk" | "do_lock_file_wait" | "locks_lock_inode_wait" | "flock_lock_inode_wait" => {
            let files = descriptors(process, |file| matches!(file, OpenFile::Path(_)));
            let mut locks = files.into_iter().filter_map(|descriptor| locks.on_file(process, descriptor));
            locks.find(|lock| lock.holder != Holder::Unknown).map_or(Reason::Unknown, Reason::Lock)
        }
        name if state == State::Uninterruptible && is_of_disk(name) => Blocker::Disk(None).into(),
        _ => Reason::Unknown,
    }
}

/// The sockets of `process`, any of which one of its threads may be reading.
pub fn sockets(process: &Process) -> Vec<(u32, Transfer)> {
    let sockets = descriptors(process, |file| matches!(file, OpenFile::Socket(_)));
    sockets.into_iter().map(|descriptor| (descriptor, Transfer::Receive)).collect()
}

fn is_of_disk(function: &str) -> bool {
    const PARTS: [&str; 8] = [
        "folio_wait",
        "wait_on_page",
        "wait_on_buffer",
        "jbd2_",
        "xlog_",
        "submit_bio",
        "blk_",
        "dirty_pages",
    ];
    PARTS.iter().any(|part| function.contains(part))
}

/// The descriptors of `process` whose files are `wanted`, or none if it has too many.
fn descriptors(process: &Process, wanted: impl Fn(&OpenFile) -> bool) -> Vec<u32> {
    let mut all = Some(process.descriptors()).filter(|all| all.len() <= MAX_DESCRIPTORS).unwrap_or_default();
    all.retain(|&descriptor| process.open_file(descriptor).is_ok_and(|file| wanted(&file)));
    all
}
