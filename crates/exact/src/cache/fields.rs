//! A slot's memory, as translated code sees it through `r11`.

use super::layout::{ANCHOR, COUNTERS, FIRST_FRAME, FRAME_BYTES, HITS, HOLD, LAST_FRAME, SLEEPING, TOP};
use super::region::Meter;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};
use whycpu_linux::shared::{self, Shared};

pub struct Fields {
    pub memory: Shared,
    /// Where the slot starts in the target.
    pub start: u64,
}

impl Fields {
    /// What `r11` holds.
    pub fn anchor(&self) -> u64 {
        self.start + ANCHOR as u64
    }

    /// The innermost frame of a thread that stands still.
    pub fn top(&self) -> i32 {
        (self.get(TOP).wrapping_sub(self.anchor()) as i32).clamp(FIRST_FRAME, LAST_FRAME) & -FRAME_BYTES
    }

    /// For a site, this leaves out the calls that are still in nodes.
    #[inline]
    pub fn meter(&self, meter: Meter) -> u64 {
        let (table, number) = match meter {
            Meter::Counter(counter) => (COUNTERS, counter),
            Meter::Site(site) => (HITS, site),
        };
        self.memory.word(table + 8 * number as usize).load(Relaxed)
    }

    /// Lets the thread go on whose request has been answered.
    pub fn release_waiter(&self) {
        self.half(HOLD).store(0, SeqCst);
        if self.half(SLEEPING).load(SeqCst) != 0 {
            shared::wake(self.half(HOLD));
        }
    }

    pub fn set_top(&self, frame: i32) {
        self.set(TOP, self.anchor().wrapping_add_signed(frame.into()));
    }

    #[inline]
    pub fn word(&self, field: i32) -> &AtomicU64 {
        self.memory.word(ANCHOR.wrapping_add_signed(field as isize))
    }

    #[inline]
    pub fn half(&self, field: i32) -> &AtomicU32 {
        self.memory.half_word(ANCHOR.wrapping_add_signed(field as isize))
    }

    #[inline]
    pub fn get(&self, field: i32) -> u64 {
        self.word(field).load(Acquire)
    }

    #[inline]
    pub fn set(&self, field: i32, value: u64) {
        self.word(field).store(value, Release);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::{Duration, Instant};
    use whycpu_linux::shared::SharedFile;

    /// The thread makes its next request as soon as it sees an answer, which may be before the service has
    /// finished giving that.
    #[test]
    fn no_wake_up_is_lost_between_two_requests() {
        const FOR_EVER: Duration = Duration::from_secs(100);
        let fields = Fields { memory: SharedFile::private().unwrap().map(0..4096).unwrap(), start: 0 };
        fields.half(SLEEPING).store(1, SeqCst);
        fields.release_waiter();
        assert_eq!(fields.half(SLEEPING).swap(0, SeqCst), 1, "the flag may be that of the next request");

        std::thread::scope(|scope| {
            let thread = scope.spawn(|| {
                for _ in 0..500 {
                    let began = Instant::now();
                    fields.half(HOLD).store(1, SeqCst);
                    fields.half(SLEEPING).store(1, SeqCst);
                    while fields.half(HOLD).load(SeqCst) != 0 {
                        shared::sleep_while(fields.half(HOLD), 1, FOR_EVER);
                    }
                    fields.half(SLEEPING).store(0, SeqCst);
                    assert!(began.elapsed() < FOR_EVER);
                }
            });
            while !thread.is_finished() {
                if fields.half(HOLD).load(SeqCst) != 0 {
                    fields.release_waiter()
                } else {
                    std::thread::yield_now()
                }
            }
        });
    }
}
