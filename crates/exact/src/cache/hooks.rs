//! Which system calls translated code tells whycpu of, and when.

use crate::api::Options;
use libc::*;

const SYS_IO_PGETEVENTS: i64 = 333;

/// When a system call comes to whycpu's notice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hook {
    /// It is made from its original place, after [`inspect`](crate::hooks::inspect). So a child is always born native.
    Before,
    /// Once it is made.
    After,
    /// The same, if its second or third argument asks for access to write.
    IfSecondOpensToWrite,
    IfThirdOpensToWrite,
    /// The same, if its result is not its third argument: a signal that another thread took may have cut it short.
    IfShort,
    /// The same, if it has slept, where the result alone does not tell.
    IfSlow,
    /// The same, if also its third or fourth argument has `MSG_WAITALL`.
    IfThirdWaitsForAll,
    IfFourthWaitsForAll,
    Sigreturn,
}

impl Hook {
    pub const KINDS: usize = Self::Sigreturn as usize + 1;
}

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

/// Every hooked call, by its number.
pub fn table(options: &Options) -> impl Iterator<Item = (i64, Hook)> {
    let rows: [(Hook, &[i64]); 12] = [
        (Hook::Before, &[SYS_clone, SYS_clone3, SYS_fork, SYS_vfork, SYS_execve, SYS_execveat]),
        (Hook::Before, &[SYS_ptrace, SYS_seccomp, SYS_prctl, SYS_arch_prctl, SYS_mlockall]),
        (
            Hook::After,
            &[SYS_mmap, SYS_munmap, SYS_mprotect, SYS_pkey_mprotect, SYS_mremap, SYS_madvise, SYS_brk],
        ),
        (
            Hook::After,
            &[SYS_shmat, SYS_shmdt, SYS_io_setup, SYS_setrlimit, SYS_prlimit64, SYS_creat, SYS_openat2],
        ),
        (Hook::After, if options.repeatable { &[SYS_getrandom, SYS_read] } else { &[] }),
        (Hook::IfSecondOpensToWrite, &[SYS_open]),
        (Hook::IfThirdOpensToWrite, &[SYS_openat]),
        (Hook::IfShort, &[SYS_write, SYS_sendto, SYS_sendmmsg]),
        (
            Hook::IfSlow,
            &[SYS_writev, SYS_pwritev2, SYS_sendmsg, SYS_sendfile, SYS_io_getevents, SYS_IO_PGETEVENTS],
        ),
        (Hook::IfThirdWaitsForAll, &[SYS_recvmsg]),
        (Hook::IfFourthWaitsForAll, &[SYS_recvfrom]),
        (Hook::Sigreturn, &[SYS_rt_sigreturn]),
    ];
    rows.into_iter().flat_map(|(hook, numbers)| numbers.iter().map(move |&number| (number, hook)))
}
