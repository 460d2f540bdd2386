//! Which system calls make a thread leave the cache, and when.

use crate::api::Options;
use libc::*;
use whycpu_translator::SyscallHook;

const SYS_IO_PGETEVENTS: i64 = 333;
/// More than x86-64 has.
const SYSTEM_CALLS: i64 = 512;

/// The calls by which a program could tell that a signal is being deferred.
pub const OBSERVE_SIGNALS: [i64; 7] = [
    SYS_rt_sigprocmask,
    SYS_rt_sigaction,
    SYS_rt_sigpending,
    SYS_setitimer,
    SYS_alarm,
    SYS_timer_settime,
    SYS_timer_delete,
];

/// Every hooked call, by its number. A later row replaces an earlier one.
pub fn table(options: &Options) -> impl Iterator<Item = (i64, SyscallHook)> {
    let rows: [(SyscallHook, &[i64]); 12] = [
        (SyscallHook::Before, &[SYS_clone, SYS_clone3, SYS_fork, SYS_vfork, SYS_execve, SYS_execveat]),
        (SyscallHook::Before, &[SYS_ptrace, SYS_seccomp, SYS_prctl, SYS_arch_prctl, SYS_mlockall]),
        (
            SyscallHook::After,
            &[SYS_mmap, SYS_munmap, SYS_mprotect, SYS_pkey_mprotect, SYS_mremap, SYS_madvise, SYS_brk],
        ),
        (
            SyscallHook::After,
            &[SYS_shmat, SYS_shmdt, SYS_io_setup, SYS_setrlimit, SYS_prlimit64, SYS_creat, SYS_openat2],
        ),
        (SyscallHook::After, if options.repeatable { &[SYS_getrandom, SYS_read] } else { &[] }),
        (SyscallHook::IfSecondOpensToWrite, &[SYS_open]),
        (SyscallHook::IfThirdOpensToWrite, &[SYS_openat]),
        (SyscallHook::IfShort, &[SYS_write, SYS_sendto, SYS_sendmmsg]),
        (
            SyscallHook::IfSlow,
            &[SYS_writev, SYS_pwritev2, SYS_sendmsg, SYS_sendfile, SYS_io_getevents, SYS_IO_PGETEVENTS],
        ),
        (SyscallHook::IfThirdWaitsForAll, &[SYS_recvmsg]),
        (SyscallHook::IfFourthWaitsForAll, &[SYS_recvfrom]),
        (SyscallHook::Sigreturn, &[SYS_rt_sigreturn]),
    ];
    let listed =
        rows.into_iter().flat_map(|(hook, numbers)| numbers.iter().map(move |&number| (number, hook)));
    // To be described, a call must leave the cache while its descriptors still lead to the same files.
    let is_described = options.describes_system_calls();
    let described =
        (0..if is_described { SYSTEM_CALLS } else { 0 }).map(|number| (number, SyscallHook::After));
    described.chain(listed.filter(move |(_, hook)| {
        !is_described || matches!(hook, SyscallHook::Before | SyscallHook::Sigreturn)
    }))
}
