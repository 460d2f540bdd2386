//! The service's side of the control page: how threads tell it of their exits, and how it waits for them.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};
use whycpu_linux::machine::current_cpu;
use whycpu_linux::shared::{self, RobustFutex, Shared};
use whycpu_translator::layout::{DOORBELLS, HAS_CLOCK, LAST_EXIT_CPU, MAY_SLEEP, SERVICE_ASLEEP, SPINS};

/// Waking a thread takes longer than most exits do, so each side spins a while before it sleeps. Where they share
/// a CPU neither does, since that would only keep the other from running.
const SERVICE_SPIN: Duration = Duration::from_micros(150);
const TARGET_SPINS: u32 = 6000;
/// How often the service looks for exits when a sandbox keeps the target from waking it.
const POLL_INTERVAL: Duration = Duration::from_micros(200);

pub struct Doorbell {
    control: Shared,
    /// Starts with the futex that the service holds for as long as it lives.
    liveness: Shared,
    /// How many thread areas there are.
    threads: AtomicUsize,
    can_be_woken: AtomicBool,
    is_served: AtomicBool,
    is_closed: AtomicBool,
}

impl Doorbell {
    pub fn new(control: Shared, liveness: Shared) -> Self {
        control.half_word(SPINS).store(1, Relaxed);
        control.half_word(MAY_SLEEP).store(1, Relaxed);
        control.half_word(HAS_CLOCK).store(1, Relaxed);
        Self {
            control,
            liveness,
            threads: AtomicUsize::new(0),
            can_be_woken: true.into(),
            is_served: false.into(),
            is_closed: false.into(),
        }
    }

    pub fn set_threads(&self, count: usize) {
        self.threads.store(count, SeqCst);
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

    /// Runs `service` while this thread holds the liveness futex, which the kernel marks if whycpu dies.
    pub fn while_holding_liveness(&self, service: impl FnOnce()) {
        let _held = RobustFutex::hold(self.liveness.half_word(0));
        self.is_served.store(true, SeqCst);
        shared::wake(self.liveness.half_word(0));
        service();
    }

    /// Returns once a thread of the target would learn of whycpu's death.
    pub fn wait_for_service(&self) {
        while !self.is_served.load(SeqCst) {
            shared::sleep_while(self.liveness.half_word(0), 0, POLL_INTERVAL);
        }
    }

    /// Ends the service.
    pub fn close(&self) {
        self.is_closed.store(true, SeqCst);
        self.wake();
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed.load(SeqCst)
    }

    pub fn wake(&self) {
        self.control.half_word(SERVICE_ASLEEP).store(0, SeqCst);
        shared::wake(self.control.half_word(SERVICE_ASLEEP));
    }

    /// The threads' doorbells, eight to a word.
    fn words(&self) -> &[AtomicU64] {
        &self.control.words()[DOORBELLS / 8..][..self.threads.load(Relaxed).div_ceil(8)]
    }

    fn is_quiet(&self) -> bool {
        self.words().iter().all(|word| word.load(SeqCst) == 0) && !self.is_closed()
    }

    /// Adds the indices of the threads that have rung to `rung`.
    pub fn collect(&self, rung: &mut Vec<usize>) {
        for (number, word) in self.words().iter().enumerate().filter(|(_, word)| word.load(Relaxed) != 0) {
            let bytes = word.swap(0, SeqCst).to_le_bytes();
            for index in (0..8).filter(|&byte| bytes[byte] != 0).map(|byte| 8 * number + byte) {
                if !rung.contains(&index) {
                    rung.push(index);
                }
            }
        }
    }

    /// Waits for a ring, for about `limit` at most, and tells how long that took.
    pub fn wait(&self, limit: Duration) -> Duration {
        // In what `rdtscp` gives, Linux puts the NUMA node above the CPU's number.
        let has_own_cpu = current_cpu() != Some(self.control.half_word(LAST_EXIT_CPU).load(Relaxed) & 0xfff);
        let (spins, wanted) = (self.control.half_word(SPINS), if has_own_cpu { TARGET_SPINS } else { 1 });
        if spins.load(Relaxed) != wanted {
            spins.store(wanted, Relaxed);
        }
        let began = Instant::now();
        loop {
            let waited = began.elapsed();
            if !self.is_quiet() || waited >= limit {
                return waited;
            } else if has_own_cpu && waited < SERVICE_SPIN {
                std::hint::spin_loop();
            } else if !self.can_be_woken.load(SeqCst) {
                std::thread::sleep(POLL_INTERVAL);
            } else {
                let asleep = self.control.half_word(SERVICE_ASLEEP);
                asleep.store(1, SeqCst);
                if self.is_quiet() && self.can_be_woken.load(SeqCst) {
                    shared::sleep_while(asleep, 1, limit - waited);
                }
                asleep.store(0, SeqCst);
            }
        }
    }
}
