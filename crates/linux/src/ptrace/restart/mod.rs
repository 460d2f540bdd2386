//! Makes a system call that a tracer has interrupted end as it would have natively.
//!
//! Stopping a thread wakes it as a signal does, and so does a signal that it ignores, as long as it is traced. Its
//! call then fails with `EINTR`, ends half done, or is repeated with its whole timeout. [`Interrupted::find`]
//! notices that, and [`Interrupted::restart`] has the thread make what is left of the call (`plan`). Where that takes
//! other arguments, the thread does so in a trampoline that adds up the results and restores its registers. So the
//! call ends rightly whether whycpu stays, lets go or is killed.

mod descriptor;
mod found;
pub(super) mod frame;
mod plan;
mod sleep;
mod transfer;

pub use descriptor::socket_address;
pub use sleep::Sleep;

use super::registers::{RESTART_UNLESS_HANDLED, RESTART_WITH_TIME_LEFT, SYSTEM_CALL_BYTES, is_restart};
use super::trampoline::{RESTART_CALL, RESTART_WAIT, Trampolines};
use super::{Registers, SystemCall, Tracee};
use crate::machine::monotonic_ns;
use crate::process::{Process, read_stack, write_stack};
use frame::RestartBlock;
use plan::{Form, Plan, Situation};

/// Repeating a call that began less long ago than this makes it no later than a busy machine would.
const NEGLIGIBLE_NS: u64 = 500_000;

/// What is known of why a call has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// A stop or a signal came while it ran.
    Seen,
    /// None was seen. Another thread may have taken the signal that woke this one.
    Unknown,
}

/// When a call began and when it times out, by [`monotonic_ns`].
#[derive(Clone, Copy, Debug)]
pub struct Timing {
    began_ns: u64,
    deadline_ns: Option<u64>,
}

impl Timing {
    /// That of a call which has not been interrupted before.
    pub fn since(began_ns: u64) -> Self {
        Self { began_ns, deadline_ns: None }
    }

    /// That of a call which begins now.
    pub fn now() -> Self {
        Self::since(monotonic_ns())
    }
}

/// A system call that would not have ended yet without a tracer, unless a handler is about to run.
pub struct Interrupted {
    call: SystemCall,
    /// What it has brought so far, in the unit of its result.
    done: u64,
    /// How the kernel is to treat it if nothing was done, and a handler runs.
    code: i64,
    timing: Timing,
    /// `None` if it needs only to be repeated.
    plan: Option<Plan>,
}

/// The state of a call, with all that a trampoline has added to it.
struct Progress {
    call: SystemCall,
    done: u64,
    /// Set if the last step was interrupted before it brought anything.
    code: Option<i64>,
    timing: Option<Timing>,
    cause: Cause,
    /// Whether its descriptor has just become ready.
    is_ready: bool,
}

impl Interrupted {
    /// Looks at a thread that is stopped at the end of `call`, and changes `registers` to the program's own, with the
    /// result that the call has if it ends here. `timing` is asked only of a call that has a timeout.
    pub fn find(
        tracee: Tracee,
        registers: &mut Registers,
        call: SystemCall,
        cause: Cause,
        timing: impl FnOnce() -> Timing,
    ) -> Option<Self> {
        let progress = match in_trampoline(tracee, registers) {
            Some((site, frame)) => leave_trampoline(site, &frame, registers, cause)?,
            None => Progress::of(call, registers.result(), cause)?,
        };
        let Progress { call, done, code, cause, .. } = progress;
        let situation = Situation {
            tracee,
            call,
            done,
            has_failed: code.is_some() && done == 0,
            cause,
            time_address: frame::address(registers, frame::TIME),
            data_address: frame::address(registers, frame::DATA),
        };
        let mut plan = situation.plan();
        let is_repeated =
            code.is_some_and(|code| is_restart(code) || cause == Cause::Seen || waits_without_end(&call));
        if plan.is_none() && !(situation.has_failed && is_repeated) {
            return None;
        }
        let code = code.filter(|&code| is_restart(code)).unwrap_or(RESTART_UNLESS_HANDLED);
        let timing = match plan.as_ref().and_then(|plan| plan.timeout.as_ref()) {
            Some(timeout) => {
                with_deadline(progress.timing.unwrap_or_else(timing), timeout, progress.code.is_none())
            }
            None => Timing::now(),
        };
        if let Some(plan) = &mut plan {
            let wait = plan.wait.take().filter(|_| !progress.is_ready);
            let is_late =
                !progress.is_ready && timing.deadline_ns.is_some_and(|deadline| deadline <= monotonic_ns());
            if is_late && (wait.is_some() || !situation.has_failed) {
                registers.end_system_call(
                    wait.filter(|_| done == 0).map_or(done.cast_signed(), |wait| wait.expiry),
                );
                return None;
            }
            plan.wait = wait;
            plan.fallback.iter_mut().for_each(|fallback| fallback.wait = wait);
        }
        if situation.has_failed {
            registers.set_interrupted(code);
        }
        Some(Self { call, done, code, timing, plan })
    }

    /// Whether [`Self::find`] might find `call` unfinished, if it has ended with `result` and no cause was seen.
    /// The thread need not be stopped.
    pub fn is_possible(tracee: Tracee, call: SystemCall, result: i64) -> bool {
        let Some(Progress { done, code, cause, .. }) = Progress::of(call, result, Cause::Unknown) else {
            return false;
        };
        let has_failed = code.is_some();
        has_failed
            || Situation { tracee, call, done, has_failed, cause, time_address: 0, data_address: 0 }
                .plan()
                .is_some()
    }

    /// The call as the program made it.
    pub fn call(&self) -> SystemCall {
        self.call
    }

    /// What a later [`Self::find`] needs to keep its deadline.
    pub fn timing(&self) -> Timing {
        self.timing
    }

    /// The registers with which a thread that has the program's own `registers`, and is paused, carries on the call.
    /// `allows` tells whether its sandbox lets another call through. `None` if the call has to end as it is.
    pub fn restart(
        &self,
        tracee: Tracee,
        registers: &Registers,
        allows: impl Fn(&SystemCall) -> bool,
    ) -> Option<Registers> {
        // The kernel keeps such a call's deadline, but goes on by way of a call that the program never makes itself.
        let resumption = SystemCall { number: libc::SYS_restart_syscall, ..self.call };
        let has_kept_deadline = self.code == RESTART_WITH_TIME_LEFT;
        let may_resume = has_kept_deadline && (self.call == resumption || allows(&resumption));
        let mut repeating = *registers;
        repeating.repeat_system_call(
            &self.call,
            if has_kept_deadline && !may_resume { RESTART_UNLESS_HANDLED } else { self.code },
        );
        let Some(plan) = self.plan.as_ref().filter(|_| !may_resume) else { return Some(repeating) };
        let is_allowed = || plan.calls(0).all(|(call, _)| call.number == self.call.number || allows(&call));
        let plan = plan.fallback.as_deref().filter(|_| !is_allowed()).unwrap_or(plan);
        let now_ns = monotonic_ns();
        let left_ns = self.timing.deadline_ns.map_or(0, |deadline| deadline.saturating_sub(now_ns));
        // A second `connect` fails in another way than the first.
        let is_untouched = self.done == 0 && self.call.number != libc::SYS_connect;
        match plan.timeout.as_ref().map(|timeout| (timeout.form, timeout.ns)) {
            Some((Form::InPlace { address, unit_ns }, _)) => {
                let time = [left_ns / 1_000_000_000, left_ns % 1_000_000_000 / unit_ns];
                write_stack(tracee.0, address, time.map(u64::to_ne_bytes).as_flattened());
                Some(repeating)
            }
            Some((_, whole_ns))
                if is_untouched && left_ns > 0 && whole_ns.saturating_sub(left_ns) < NEGLIGIBLE_NS =>
            {
                Some(repeating)
            }
            None if is_untouched => Some(repeating),
            _ => self
                .enter_trampoline(tracee, plan, registers, left_ns, allows)
                .or((self.done == 0).then_some(repeating)),
        }
    }

    fn enter_trampoline(
        &self,
        tracee: Tracee,
        plan: &Plan,
        registers: &Registers,
        left_ns: u64,
        allows: impl Fn(&SystemCall) -> bool,
    ) -> Option<Registers> {
        let at = |word| frame::address(registers, word);
        let process = Process::open(tracee.0).ok()?;
        let memory = process.writable_memory().ok()?;
        let trampolines = Trampolines::place(&process, &memory)?;
        // This read makes the main thread's stack grow, which the write below cannot.
        let _ = memory.word(at(0));
        RestartBlock::new(self, plan, registers, left_ns).write(tracee, at(0)).then_some(())?;
        trampolines.install(&memory).ok()?;

        let time = if plan.timeout.is_some() { at(frame::TIME) } else { 0 };
        let wait = SystemCall { number: libc::SYS_ppoll, arguments: [at(frame::POLL), 1, time, 0, 8, 0] };
        let (site, call) = match plan.wait.is_some() && allows(&wait) {
            true => (RESTART_WAIT, wait),
            false => (RESTART_CALL, plan.calls(left_ns).next()?.0),
        };
        let mut inside = *registers;
        let flags = registers.trampoline_state()[1];
        inside.set_trampoline_state([
            at(frame::CALLS),
            flags,
            trampolines.address(site) + SYSTEM_CALL_BYTES,
            at(0),
        ]);
        inside.repeat_system_call(&call, RESTART_UNLESS_HANDLED);
        Some(inside)
    }

    /// As [`Self::restart`], for a thread that is about to be let go, with `signal` unless that is 0.
    pub fn restart_alone(
        &self,
        tracee: Tracee,
        registers: &Registers,
        signal: i32,
        allows: impl Fn(&SystemCall) -> bool,
    ) -> Option<Registers> {
        // On x86-64 the kernel ends a repeated call for a handler. Here it would run before the call, unnoticed.
        let is_handled = |signals: crate::process::Signals| {
            let due =
                signals.pending & !signals.blocked | if signal == 0 { 0 } else { super::signal_bit(signal) };
            due & signals.handled != 0
        };
        let signals = || Process::open(tracee.0).and_then(|process| process.thread_status(tracee.0));
        if cfg!(target_arch = "aarch64") && signals().is_ok_and(|status| is_handled(status.signals)) {
            return Some(*registers);
        }
        self.restart(tracee, registers, allows)
    }
}

impl Progress {
    /// `None` if `result` is final, or the kernel alone can repeat the call.
    fn of(call: SystemCall, result: i64, cause: Cause) -> Option<Self> {
        if cfg!(target_arch = "aarch64") && is_restart(result) {
            return None;
        }
        // An interrupted `close` has closed the descriptor all the same.
        let code = Some(result).filter(|&result| is_interruption(result) && call.number != libc::SYS_close);
        let done = if code.is_some() { 0 } else { u64::try_from(result).ok()? };
        Some(Self { call, done, code, timing: None, cause, is_ready: false })
    }
}

fn is_interruption(result: i64) -> bool {
    is_restart(result) || result == -i64::from(libc::EINTR)
}

/// The calls that fail with `EINTR` even without a timeout, and never for another reason than a signal.
fn waits_without_end(call: &SystemCall) -> bool {
    use libc::*;
    #[cfg(target_arch = "x86_64")]
    if call.number == SYS_epoll_wait {
        return true;
    }
    [
        SYS_epoll_pwait,
        SYS_epoll_pwait2,
        SYS_semop,
        SYS_semtimedop,
        SYS_rt_sigtimedwait,
        SYS_io_getevents,
        SYS_io_uring_enter,
    ]
    .contains(&call.number)
}

fn with_deadline(timing: Timing, timeout: &plan::Timeout, got_on: bool) -> Timing {
    let start_ns = match (timeout.form, timing.deadline_ns) {
        (Form::Renewed, _) if got_on => monotonic_ns(),
        (_, Some(_)) => return timing,
        (Form::InPlace { .. } | Form::Renewed, None) => monotonic_ns(),
        (Form::Timespec | Form::Milliseconds(_), None) => timing.began_ns,
    };
    Timing { deadline_ns: Some(start_ns.saturating_add(timeout.ns)), ..timing }
}

/// The offset of the trampoline's call that the thread has made, and its frame.
fn in_trampoline(tracee: Tracee, registers: &mut Registers) -> Option<(u64, RestartBlock)> {
    let read = |address, buffer: &mut [u8]| _ = read_stack(tracee.0, address, buffer);
    let site_before = |end: u64| {
        [RESTART_WAIT, RESTART_CALL]
            .into_iter()
            .find(|site| Trampolines::lie_at(end, site + SYSTEM_CALL_BYTES, read))
    };
    let address = registers.instruction_pointer();
    // AArch64's kernel goes back to a call that it will repeat before it stops the thread.
    let repeated =
        cfg!(target_arch = "aarch64").then(|| site_before(address.wrapping_add(SYSTEM_CALL_BYTES))).flatten();
    let site = repeated.or_else(|| site_before(address))?;
    let frame = RestartBlock::read(tracee, registers)?;
    if repeated.is_some() {
        registers.set_interrupted(RESTART_UNLESS_HANDLED);
    }
    Some((site, frame))
}

/// Does what the trampoline would after its call at `site`, but for another call. `None` if none is to come.
fn leave_trampoline(
    site: u64,
    frame: &RestartBlock,
    registers: &mut Registers,
    cause: Cause,
) -> Option<Progress> {
    let (call, result) = (frame.call(), registers.result());
    let step = if site == RESTART_WAIT { frame.after_wait(result) } else { Some(result) };
    let done = frame.done().saturating_add_signed(step.unwrap_or(0).max(0));
    registers.set_trampoline_state(frame.saved_state());
    registers.set_system_call(&call, done.cast_signed());
    let code = match step {
        // `io_uring_enter` gives no count of what it waits for.
        Some(count @ 0..)
            if site == RESTART_CALL && (count > 0 || call.number == libc::SYS_io_uring_enter) =>
        {
            None
        }
        Some(result) if !is_interruption(result) => {
            registers.end_system_call(if done > 0 { done.cast_signed() } else { result });
            return None;
        }
        _ => Some(frame.code()),
    };
    let cause = if code.is_some() { Cause::Seen } else { cause };
    Some(Progress { call, done, code, timing: Some(frame.timing()), cause, is_ready: step.is_none() })
}
