//! What whycpu changes in a thread's signal mask for a while. The program never sees it.

use std::time::Instant;
use whycpu_linux::ptrace::{Result, Tracee, signal_bit};

const TRAP: u64 = signal_bit(libc::SIGTRAP);

#[derive(Default)]
pub struct Mask {
    /// Whether the program blocks `SIGTRAP`. The trap of a step would then take its handler away.
    blocks_trap: bool,
    deferral: Option<Deferral>,
}

/// Signals that are kept pending so that the thread gets on.
struct Deferral {
    signals: u64,
    until: Instant,
    has_got_on: bool,
}

impl Mask {
    /// The signals that are deferred.
    pub fn deferred(&self) -> u64 {
        self.deferral.as_ref().map_or(0, |deferral| deferral.signals)
    }

    /// Whether a signal has been deferred, and the thread has run nothing since.
    pub fn has_just_deferred(&self) -> bool {
        self.deferral.as_ref().is_some_and(|deferral| !deferral.has_got_on)
    }

    /// Blocks `signal` too, at the latest `until` then.
    pub fn defer(&mut self, tracee: Tracee, signal: i32, until: Instant) -> Result<()> {
        self.deferral =
            Some(Deferral { signals: self.deferred() | signal_bit(signal), until, has_got_on: false });
        change(tracee, signal_bit(signal), 0)
    }

    pub fn before_step(&mut self, tracee: Tracee) -> Result<()> {
        let mask = tracee.signal_mask()?;
        self.blocks_trap |= mask & TRAP != 0;
        if mask & TRAP == 0 { Ok(()) } else { tracee.set_signal_mask(mask & !TRAP) }
    }

    /// `SIGTRAP` stays unblocked for the next step, so that it is whenever the trap flag is set.
    pub fn after_step(&mut self, tracee: Tracee) -> Result<()> {
        self.deferral.iter_mut().for_each(|deferral| deferral.has_got_on = true);
        if self.deferral.as_ref().is_some_and(|deferral| deferral.until <= Instant::now()) {
            self.restore(tracee)
        } else {
            Ok(())
        }
    }

    /// Blocks `SIGTRAP` again if the program does, before the thread runs translated code.
    pub fn before_run(&mut self, tracee: Tracee) -> Result<()> {
        if std::mem::take(&mut self.blocks_trap) { change(tracee, TRAP, 0) } else { Ok(()) }
    }

    /// A deferred signal comes before a call, unless the thread would then never get to make that, or leave its handler.
    pub fn before_call(&mut self, tracee: Tracee, number: i64) -> Result<()> {
        if self.has_just_deferred() || number == libc::SYS_rt_sigreturn {
            self.before_run(tracee)
        } else {
            self.restore(tracee)
        }
    }

    /// Gives the thread the program's own mask.
    pub fn restore(&mut self, tracee: Tracee) -> Result<()> {
        let (blocked, unblocked) = (if self.blocks_trap { TRAP } else { 0 }, self.deferred());
        *self = Self::default();
        if blocked | unblocked == 0 { Ok(()) } else { change(tracee, blocked, unblocked) }
    }
}

fn change(tracee: Tracee, blocked: u64, unblocked: u64) -> Result<()> {
    tracee.set_signal_mask(tracee.signal_mask()? & !unblocked | blocked)
}
