//! What is left of an interrupted system call, for the calls that the kernel would not repeat rightly.
//!
//! The kernel repeats most calls unchanged, which is right where they are all or nothing and have no timeout or
//! an absolute one. `poll`, `futex` and the sleeps keep their deadline in the kernel. That leaves the calls here,
//! and those in `transfer`.
#![allow(non_upper_case_globals, reason = "libc spells the numbers so")]

use super::{Cause, descriptor, transfer};
use crate::process::read_stack;
use crate::ptrace::{SystemCall, Tracee};
use libc::*;

#[cfg(target_arch = "x86_64")]
pub const SYS_io_pgetevents: i64 = 333;
#[cfg(target_arch = "aarch64")]
pub const SYS_io_pgetevents: i64 = 292;
const IO_EVENT_BYTES: u64 = 32;
const IORING_ENTER_GETEVENTS: u64 = 1;
const IORING_ENTER_EXT_ARG: u64 = 1 << 3;
const IORING_ENTER_REGISTERED_RING: u64 = 1 << 4;
const IORING_ENTER_ABS_TIMER: u64 = 1 << 5;
const IORING_ENTER_EXT_ARG_REG: u64 = 1 << 6;

/// A call that may be unfinished.
pub struct Situation {
    pub tracee: Tracee,
    pub call: SystemCall,
    /// What it has brought so far, in the unit of its result.
    pub done: u64,
    /// Whether its result says that it was interrupted. Otherwise it is a count, which may be short.
    pub has_failed: bool,
    pub cause: Cause,
    /// Where the time that is left and [`Plan::data`] will lie.
    pub time_address: u64,
    pub data_address: u64,
}

/// How to finish a call.
#[derive(Default)]
pub struct Plan {
    pub wait: Option<Wait>,
    /// A call for the rest of one buffer, and its length.
    pub first: Option<(SystemCall, u64)>,
    pub last: SystemCall,
    pub data: Vec<u64>,
    pub timeout: Option<Timeout>,
    /// The plan for a sandbox that may forbid these calls, if they are not of the program's kind.
    pub fallback: Option<Box<Plan>>,
}

/// A `ppoll` before the calls. It has the deadline, which a socket's own timeout would start anew. It also leaves
/// a socket's error for the program's next call, and ends for a handler as a call that is half done does.
#[derive(Clone, Copy)]
pub struct Wait {
    pub fd: u32,
    pub events: i16,
    /// The events that end the call.
    pub failures: i16,
    /// The result if time runs out.
    pub expiry: i64,
}

#[derive(Clone, Copy)]
pub struct Timeout {
    pub ns: u64,
    pub form: Form,
}

/// How the time that is left gets to the kernel.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// In the `timespec` at [`Situation::time_address`].
    Timespec,
    /// As for [`Self::Timespec`], but the timeout has just started again because the call made progress.
    Renewed,
    /// In the argument with this index.
    Milliseconds(usize),
    /// In the program's own pair of words, which the kernel has updated. The second counts this many nanoseconds.
    InPlace { address: u64, unit_ns: u64 },
}

impl Plan {
    /// The calls, each with the result on which to go on to the next.
    pub fn calls(&self, left_ns: u64) -> impl Iterator<Item = (SystemCall, Option<u64>)> {
        let mut last = self.last;
        if let Some(Timeout { form: Form::Milliseconds(index), .. }) = self.timeout {
            last.arguments[index] = left_ns.div_ceil(1_000_000);
        }
        self.first.map(|(call, whole)| (call, Some(whole))).into_iter().chain([(last, None)])
    }
}

impl Situation {
    /// `None` if the call is over, or needs only to be repeated.
    pub fn plan(&self) -> Option<Plan> {
        let arguments = self.call.arguments;
        let in_place = |index: usize, unit_ns| {
            let (address, ns) = (arguments[index], self.duration(arguments[index], unit_ns)?);
            let timeout = Some(Timeout { ns, form: Form::InPlace { address, unit_ns } });
            Some(Plan { last: self.call, timeout, ..Plan::default() })
        };
        match self.call.number {
            SYS_io_getevents | SYS_io_pgetevents => self.more_events(),
            SYS_io_uring_enter => self.more_completions(),
            _ if !self.has_failed => transfer::plan(self),
            #[cfg(target_arch = "x86_64")]
            SYS_epoll_wait => self.with_milliseconds(3),
            SYS_epoll_pwait => self.with_milliseconds(3),
            SYS_epoll_pwait2 | SYS_semtimedop => self.with_timespec(self.call, 3),
            SYS_rt_sigtimedwait => self.with_timespec(self.call, 2),
            #[cfg(target_arch = "x86_64")]
            SYS_select => in_place(4, 1000),
            SYS_pselect6 => in_place(4, 1),
            SYS_ppoll => in_place(2, 1),
            // These need a plan only where a sandbox forbids `restart_syscall`.
            #[cfg(target_arch = "x86_64")]
            SYS_poll => self.with_milliseconds(2),
            SYS_nanosleep => self.with_timespec(self.call, 0),
            SYS_clock_nanosleep if arguments[1] as i32 & TIMER_ABSTIME == 0 => {
                self.with_timespec(self.call, 2)
            }
            SYS_futex if arguments[1] as i32 & !FUTEX_PRIVATE_FLAG == FUTEX_WAIT => {
                self.with_timespec(self.call, 3)
            }
            _ => transfer::plan(self),
        }
    }

    /// `N` words of the program's memory.
    pub fn words<const N: usize>(&self, address: u64) -> Option<[u64; N]> {
        let mut words = [[0; 8]; N];
        let length = read_stack(self.tracee.0, address, words.as_flattened_mut()).len();
        (length == 8 * N).then(|| words.map(u64::from_ne_bytes))
    }

    fn duration(&self, address: u64, unit_ns: u64) -> Option<u64> {
        let [seconds, rest] = self.words(address)?;
        seconds.checked_mul(1_000_000_000)?.checked_add(rest.checked_mul(unit_ns)?)
    }

    fn with_milliseconds(&self, index: usize) -> Option<Plan> {
        let ns = u64::try_from(self.call.arguments[index] as i32).ok()? * 1_000_000;
        Some(Plan {
            last: self.call,
            timeout: Some(Timeout { ns, form: Form::Milliseconds(index) }),
            ..Plan::default()
        })
    }

    /// The plan to make `call`, whose argument `index` may point to a timeout.
    fn with_timespec(&self, mut call: SystemCall, index: usize) -> Option<Plan> {
        let timeout = self.duration(call.arguments[index], 1).map(|ns| Timeout { ns, form: Form::Timespec });
        if timeout.is_some() {
            call.arguments[index] = self.time_address;
        }
        (timeout.is_some() || !self.has_failed).then(|| Plan { last: call, timeout, ..Plan::default() })
    }

    fn more_events(&self) -> Option<Plan> {
        let mut call = self.call;
        let [_, least, most, events, ..] = &mut call.arguments;
        if !self.has_failed && (self.done == 0 || self.done >= *least) {
            return None;
        }
        (*least, *most) = (least.checked_sub(self.done)?, most.checked_sub(self.done)?);
        *events = events.wrapping_add(self.done * IO_EVENT_BYTES);
        self.with_timespec(call, 4)
    }

    /// `io_uring_enter` gives the number of entries that it has submitted, however its wait has ended.
    fn more_completions(&self) -> Option<Plan> {
        let [ring, to_submit, least, flags, extension, _] = self.call.arguments;
        let has = |flag| flags & flag != 0;
        let extension = (has(IORING_ENTER_EXT_ARG) && !has(IORING_ENTER_EXT_ARG_REG))
            .then(|| self.words::<3>(extension))
            .flatten();
        if !self.has_failed {
            let has_waited =
                has(IORING_ENTER_GETEVENTS) && least as u32 > 0 && self.done == u64::from(to_submit as u32);
            // With `min_wait_usec`, any completion may end the wait.
            let least =
                if extension.is_some_and(|[_, sizes, _]| sizes >> 32 != 0) { 1 } else { least as u32 };
            let is_over = || match has(IORING_ENTER_REGISTERED_RING) {
                true => None,
                false => wait_is_over(&descriptor::details(self.tracee.0, ring as u32), least),
            };
            // A wait also ends short for a timeout, and another thread may have taken its completions.
            if !has_waited || self.cause == Cause::Unknown || is_over() == Some(true) {
                return None;
            }
        }
        let mut plan = Plan { last: self.call, ..Plan::default() };
        plan.last.arguments[1] = 0;
        if let Some([mask, sizes, time]) = extension.filter(|_| !has(IORING_ENTER_ABS_TIMER))
            && let Some(ns) = self.duration(time, 1)
        {
            plan.data = vec![mask, sizes, self.time_address];
            plan.last.arguments[4] = self.data_address;
            plan.timeout = Some(Timeout { ns, form: Form::Timespec });
        }
        (plan.timeout.is_some() || !self.has_failed).then_some(plan)
    }
}

/// Whether the ring with these `details` holds `least` completions or that of a timeout, which ends any wait.
fn wait_is_over(details: &str, least: u32) -> Option<bool> {
    let position = |key| crate::keyed::keyed(details, key).map(|position| position as u32);
    let held = position("CqTail:")?.wrapping_sub(position("CqHead:")?);
    Some(held >= least || details.contains(&format!("res:-{ETIME},")))
}
