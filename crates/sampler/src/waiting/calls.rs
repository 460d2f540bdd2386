//! What the system call of a blocked thread waits for.

use super::reason::{Blocker, Reason, Transfer};
use whycpu_linux::machine::system_call_name;
use whycpu_linux::process::{BlockedCall, OpenFile, Process, State, read_stack};

const MAX_PATH_BYTES: usize = 512;
/// A library that makes one call waits for its socket or pipes, and for a descriptor or two that can cancel the call.
/// A wait for more is that of an event loop.
const FEW_DESCRIPTORS: usize = 4;
/// The size of an `fd_set`.
const SET_BYTES: usize = 128;

/// A system call, as far as its number and arguments tell what it waits for.
pub enum Call {
    Futex(Futex),
    /// `flock` or `fcntl` on this descriptor.
    FileLock(u32),
    Other(Reason),
}

/// The arguments of a wait in `futex`.
#[derive(Clone, Copy)]
pub struct Futex {
    pub address: u64,
    /// One of the `FUTEX_` operations, without its flags.
    pub operation: i32,
    /// The value that the word had when the thread went to sleep.
    pub expected: u32,
    pub has_timeout: bool,
    /// Whether the word may lie in memory that other processes have too.
    pub may_be_shared: bool,
}

/// The `N` bytes at `address` in the memory of the thread `tid`.
pub fn peek<const N: usize>(tid: u32, address: u64) -> Option<[u8; N]> {
    read_stack(tid, address, &mut [0; N]).try_into().ok()
}

/// Tells what `call`, in which the thread `tid` of `process` is blocked, waits for.
pub fn classify(process: &Process, tid: u32, call: &BlockedCall) -> Call {
    let [first, second, third, fourth, ..] = call.arguments;
    let blocked = |blocker: Blocker| Reason::from(blocker);
    let transfer = |descriptor: u64, transfer| on_descriptor(process, tid, descriptor as u32, transfer);
    let child = |pid: u64| blocked(Blocker::Child(Some(pid as u32).filter(|&pid| pid.cast_signed() > 0)));
    let open = |address| match path_at(tid, address) {
        // Every .NET process has a thread that waits there for a debugger.
        Some(path) if path.contains("/clr-debug-pipe-") => Reason::Work,
        path => path.map_or(Reason::Unknown, |path| blocked(Blocker::Open(path))),
    };
    let name = call.number.map(system_call_name).unwrap_or_default();
    Call::Other(match &*name {
        "futex" => {
            let operation = second as i32 & libc::FUTEX_CMD_MASK;
            return Call::Futex(Futex {
                address: first,
                operation,
                expected: third as u32,
                has_timeout: fourth != 0,
                may_be_shared: second as i32 & libc::FUTEX_PRIVATE_FLAG == 0,
            });
        }
        "flock" => return Call::FileLock(first as u32),
        "fcntl" if [libc::F_SETLKW, libc::F_OFD_SETLKW].contains(&(second as i32)) => {
            return Call::FileLock(first as u32);
        }
        "nanosleep" | "clock_nanosleep" | "pause" => Reason::Sleep,
        "select" | "pselect6" if first as u32 == 0 => Reason::Sleep,
        "poll" | "ppoll" if second as u32 == 0 => Reason::Sleep,
        // Libraries give a call on one socket a timeout in this way.
        "poll" | "ppoll" if second as u32 == 1 => {
            polled(tid, first).map_or(Reason::Unknown, |(descriptor, way)| transfer(descriptor.into(), way))
        }
        "poll" | "ppoll" if second as u32 as usize <= FEW_DESCRIPTORS => Reason::AnyDescriptor,
        "select" | "pselect6" => Reason::AnyDescriptor,
        "poll" | "ppoll" | "epoll_wait" | "epoll_pwait" | "epoll_pwait2" | "accept" | "accept4"
        | "rt_sigsuspend" | "rt_sigtimedwait" | "io_uring_enter" | "io_getevents" | "msgrcv"
        | "mq_timedreceive" | "semop" | "semtimedop" | "futex_waitv" => Reason::Work,
        "read" | "readv" | "pread64" | "preadv" | "preadv2" | "recvfrom" | "recvmsg" | "recvmmsg"
        | "getdents64" => transfer(first, Transfer::Receive),
        "write" | "writev" | "pwrite64" | "pwritev" | "pwritev2" | "sendto" | "sendmsg" | "sendmmsg"
        | "sendfile" => transfer(first, Transfer::Send),
        "connect" => Reason::Descriptor(first as u32, Transfer::Connect),
        "fsync" | "fdatasync" | "sync_file_range" | "syncfs" | "fallocate" | "ftruncate" => {
            blocked(Blocker::Disk(path_of(process, first as u32)))
        }
        "sync" | "msync" => blocked(Blocker::Disk(None)),
        "open" | "creat" => open(first),
        "openat" | "openat2" => open(second),
        "wait4" => child(first),
        "waitid" => child(if first as u32 == libc::P_PID { second } else { 0 }),
        _ => Reason::Unknown,
    })
}

/// The descriptors that the thread `tid` waits for in `call`, which is `poll` or `select`, if they are few.
pub fn few_descriptors(tid: u32, call: &BlockedCall) -> Option<Vec<(u32, Transfer)>> {
    let [first, second, third, ..] = call.arguments;
    let descriptors: Vec<_> = if system_call_name(call.number?).ends_with("poll") {
        let entries = (0..u64::from(second as u32)).take(FEW_DESCRIPTORS + 1);
        entries.map(|index| polled(tid, first.wrapping_add(8 * index))).collect::<Option<_>>()?
    } else {
        let members = |set: u64, transfer| {
            let mut bits = [0; SET_BYTES];
            let count = (first as u32).min(8 * SET_BYTES as u32);
            read_stack(tid, set, &mut bits[..count.div_ceil(8) as usize]);
            (0..count)
                .filter(move |it| bits[*it as usize / 8] >> (it % 8) & 1 == 1)
                .map(move |it| (it, transfer))
        };
        members(second, Transfer::Receive).chain(members(third, Transfer::Send)).collect()
    };
    (descriptors.len() <= FEW_DESCRIPTORS).then_some(descriptors)
}

/// The descriptor of the `pollfd` at `address`, and what it is waited for.
fn polled(tid: u32, address: u64) -> Option<(u32, Transfer)> {
    let entry = u64::from_ne_bytes(peek(tid, address)?);
    let is_sending = (entry >> 32) as i16 & libc::POLLOUT != 0;
    Some((entry as u32, if is_sending { Transfer::Send } else { Transfer::Receive }))
}

/// The path that `descriptor` is open on.
pub fn path_of(process: &Process, descriptor: u32) -> Option<String> {
    if let OpenFile::Path(path) = process.open_file(descriptor).ok()? { Some(path) } else { None }
}

fn path_at(tid: u32, address: u64) -> Option<String> {
    let mut buffer = [0; MAX_PATH_BYTES];
    let path = std::ffi::CStr::from_bytes_until_nul(read_stack(tid, address, &mut buffer)).ok()?;
    Some(path.to_string_lossy().into_owned())
}

/// The thread's state tells a file on a disk from a named pipe or a terminal. Asking the file might hang whycpu too.
fn on_descriptor(process: &Process, tid: u32, descriptor: u32, transfer: Transfer) -> Reason {
    let Some(path) = path_of(process, descriptor) else { return Reason::Descriptor(descriptor, transfer) };
    match process.thread_stat(tid).map(|stat| stat.state) {
        Ok(State::Uninterruptible) => Blocker::Disk(Some(path)).into(),
        Ok(State::Sleeping) => Reason::Descriptor(descriptor, transfer),
        _ => Reason::Unknown,
    }
}
