//! The thread that serves one address space: it translates, and reads the logs, while the target runs.

use super::CodeCache;
use super::layout::{ASLEEP, BELLS, HAS_CLOCK, MAY_SLEEP, RINGING_CPU, SPINS};
use crate::cache::SharedSpace;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread;
use std::time::{Duration, Instant};
use whycpu_linux::machine::current_cpu;
use whycpu_linux::shared::{self, RobustFutex, Shared};

/// Waking a thread takes longer than most requests do, so each side looks for the other a while first:
/// unless they share a CPU, where that would only keep the other from running.
const PATIENCE: Duration = Duration::from_micros(150);
const TARGET_SPINS: u32 = 6000;
/// How long the service naps when a sandbox keeps the target from waking it.
const NAP: Duration = Duration::from_micros(200);

/// How long the service is idle between looks for busy code, at least and at most, and as a multiple of a look.
const FIRST_LOOK: Duration = Duration::from_millis(8);
const LONGEST_INTERVAL: Duration = Duration::from_millis(500);
const IDLE_FOR_EACH_LOOK: u32 = 20;

/// The page on which threads ring for the service.
pub struct Doorbell {
    control: Shared,
    /// Starts with the futex that the service holds for as long as it lives.
    owner: Shared,
    pub slots: AtomicUsize,
    can_be_woken: AtomicBool,
    is_served: AtomicBool,
    is_closed: AtomicBool,
}

impl Doorbell {
    pub fn new(control: Shared, owner: Shared) -> Self {
        control.half_word(SPINS).store(1, Relaxed);
        control.half_word(MAY_SLEEP).store(1, Relaxed);
        control.half_word(HAS_CLOCK).store(1, Relaxed);
        Self {
            control,
            owner,
            slots: AtomicUsize::new(0),
            can_be_woken: true.into(),
            is_served: false.into(),
            is_closed: false.into(),
        }
    }

    /// From now on the target makes no system call to wait or to wake.
    pub fn do_without_futex(&self) {
        self.control.half_word(MAY_SLEEP).store(0, SeqCst);
        self.can_be_woken.store(false, SeqCst);
        self.wake();
    }

    /// From now on the target does not read the time-stamp counter.
    pub fn do_without_clock(&self) {
        self.control.half_word(HAS_CLOCK).store(0, SeqCst);
    }

    pub fn has_clock(&self) -> bool {
        self.control.half_word(HAS_CLOCK).load(Relaxed) != 0
    }

    /// Returns once a thread of the target would learn of whycpu's death.
    pub fn wait_for_service(&self) {
        while !self.is_served.load(SeqCst) {
            shared::sleep_while(self.owner.half_word(0), 0, NAP);
        }
    }

    /// Ends the service.
    pub fn close(&self) {
        self.is_closed.store(true, SeqCst);
        self.wake();
    }

    pub fn wake(&self) {
        self.control.half_word(ASLEEP).store(0, SeqCst);
        shared::wake(self.control.half_word(ASLEEP));
    }

    fn bells(&self) -> &[std::sync::atomic::AtomicU64] {
        &self.control.words()[BELLS / 8..][..self.slots.load(Relaxed).div_ceil(8)]
    }

    fn is_quiet(&self) -> bool {
        self.bells().iter().all(|bells| bells.load(SeqCst) == 0) && !self.is_closed.load(SeqCst)
    }

    /// Adds the slots that have rung to `rung`.
    fn collect(&self, rung: &mut Vec<usize>) {
        for (word, bells) in self.bells().iter().enumerate().filter(|(_, bells)| bells.load(Relaxed) != 0) {
            let bytes = bells.swap(0, SeqCst).to_le_bytes();
            for slot in (0..8).filter(|&byte| bytes[byte] != 0).map(|byte| 8 * word + byte) {
                if !rung.contains(&slot) {
                    rung.push(slot);
                }
            }
        }
    }

    /// Waits for a ring, for about `limit` at most, and tells how long that took.
    fn wait(&self, limit: Duration) -> Duration {
        // Linux puts the node above the CPU's number.
        let is_apart = current_cpu() != Some(self.control.half_word(RINGING_CPU).load(Relaxed) & 0xfff);
        let (spins, wanted) = (self.control.half_word(SPINS), if is_apart { TARGET_SPINS } else { 1 });
        if spins.load(Relaxed) != wanted {
            spins.store(wanted, Relaxed);
        }
        let began = Instant::now();
        loop {
            let waited = began.elapsed();
            if !self.is_quiet() || waited >= limit {
                return waited;
            } else if is_apart && waited < PATIENCE {
                std::hint::spin_loop();
            } else if !self.can_be_woken.load(SeqCst) {
                thread::sleep(NAP);
            } else {
                let asleep = self.control.half_word(ASLEEP);
                asleep.store(1, SeqCst);
                if self.is_quiet() && self.can_be_woken.load(SeqCst) {
                    shared::sleep_while(asleep, 1, limit - waited);
                }
                asleep.store(0, SeqCst);
            }
        }
    }
}

/// The target leaves for its own code when its service ends, so the counts would be wrong from then on.
struct AbortOnPanic;

impl Drop for AbortOnPanic {
    fn drop(&mut self) {
        if thread::panicking() {
            std::process::abort();
        }
    }
}

/// Starts the service of `space`, which runs until `doorbell` is closed.
pub fn start(space: Arc<SharedSpace>, doorbell: Arc<Doorbell>) -> io::Result<()> {
    let serve = move || {
        let _owned = RobustFutex::hold(doorbell.owner.half_word(0));
        let _guard = AbortOnPanic;
        doorbell.is_served.store(true, SeqCst);
        shared::wake(doorbell.owner.half_word(0));
        let (mut rung, mut is_promoting) = (Vec::new(), false);
        let (mut interval, mut until_look) = (FIRST_LOOK, FIRST_LOOK);
        while !doorbell.is_closed.load(SeqCst) {
            if rung.is_empty() && is_promoting {
                is_promoting = space.serve(CodeCache::promote_busy_code);
            } else if rung.is_empty() && until_look.is_zero() {
                let began = Instant::now();
                is_promoting = space.serve(|code_cache, _| code_cache.look_for_busy_code());
                interval = if is_promoting { FIRST_LOOK } else { LONGEST_INTERVAL.min(2 * interval) };
                until_look = interval.max(IDLE_FOR_EACH_LOOK * began.elapsed());
            } else if rung.is_empty() {
                until_look = until_look.saturating_sub(doorbell.wait(until_look));
            }
            doorbell.collect(&mut rung);
            rung.retain(|&slot| space.serve(|code_cache, program| code_cache.attend(slot, program)));
        }
    };
    thread::Builder::new().name("service".into()).spawn(serve).map(drop)
}
