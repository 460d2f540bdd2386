//! The fields of a thread area, as translated code sees them through `r11`.
//!
//! The target can write anything here, so whatever is used as an index is brought into range first.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};
use whycpu_address::CacheAddress;
use whycpu_linux::ptrace::{Registers, SystemCall};
use whycpu_linux::shared::{self, Shared};
use whycpu_translator::CountSource;
use whycpu_translator::layout::*;

pub struct ThreadArea {
    pub memory: Shared,
    /// Where the area starts in the target.
    pub start: CacheAddress,
}

impl ThreadArea {
    /// What `r11` holds.
    pub fn anchor(&self) -> CacheAddress {
        self.start + ANCHOR as u64
    }

    /// The innermost shadow frame of a thread that stands still.
    pub fn top_frame(&self) -> i32 {
        self.frame_in(TOP_FRAME).clamp(FIRST_FRAME, LAST_FRAME)
    }

    /// The frame whose address is in `field`. It may be the one below the first, or a new one above the last.
    pub fn frame_in(&self, field: i32) -> i32 {
        let frame = (CacheAddress(self.get(field)) - self.anchor()) as i32;
        frame.clamp(FRAMES, LAST_FRAME + FRAME_BYTES) & -FRAME_BYTES
    }

    /// How many frames lie below the one whose address has this `low` half.
    pub fn depth_of(&self, low: u32) -> usize {
        let frame = low.wrapping_sub(self.anchor().0 as u32).cast_signed().clamp(FIRST_FRAME, LAST_FRAME);
        ((frame - FIRST_FRAME) / FRAME_BYTES) as usize
    }

    pub fn set_top_frame(&self, frame: i32) {
        self.set_frame_field(TOP_FRAME, frame);
    }

    /// Puts the address of `frame` into `field`.
    pub fn set_frame_field(&self, field: i32, frame: i32) {
        self.set(field, self.anchor().0.wrapping_add_signed(frame.into()));
    }

    /// Sets the running total of `frame` so that nothing is due at a place with this `potential`.
    pub fn start_total(&self, frame: i32, potential: i32) {
        self.set(frame + FRAME_TOTAL, i64::from(-potential).cast_unsigned());
    }

    /// The first node of the context tree that is not in use.
    pub fn free_node(&self) -> u32 {
        (self.get(FREE_NODE) as u32).clamp(NODES, NODES_END) / NODE_BYTES * NODE_BYTES
    }

    /// A count so far. That of a site leaves out the calls that are still in nodes.
    #[inline]
    pub fn count(&self, source: CountSource) -> u64 {
        let (table, number) = match source {
            CountSource::Counter(counter) => (COUNTERS, counter),
            CountSource::Site(site) => (SITE_COUNTS, site),
        };
        self.memory.word(table + 8 * number as usize).load(Relaxed)
    }

    /// The code of the exit that the thread waits in, if it does.
    pub fn pending_exit(&self) -> Option<u32> {
        Some(self.half(PENDING_EXIT).load(Acquire)).filter(|&code| code != 0)
    }

    /// The code of the last exit that the thread has begun.
    pub fn exit_code(&self) -> u32 {
        self.half(EXIT_CODE).load(SeqCst)
    }

    /// The number of the last exit, or the tag of the last indirect branch.
    pub fn tag(&self) -> u32 {
        self.get(TAG) as u32
    }

    /// Lets a running thread go on whose exit has been dealt with.
    pub fn release_waiter(&self) {
        self.half(PENDING_EXIT).store(0, SeqCst);
        if self.half(SLEEPING).load(SeqCst) != 0 {
            shared::wake(self.half(PENDING_EXIT));
        }
    }

    /// Clears the exit of a stopped thread that the tracer moves out of its wait.
    pub fn end_wait(&self) {
        self.half(PENDING_EXIT).store(0, SeqCst);
        self.half(SLEEPING).store(0, SeqCst);
    }

    /// The program's general registers during an exit.
    pub fn saved_registers(&self) -> Registers {
        let mut registers = Registers::default();
        self.read_saved_registers(&mut registers);
        registers
    }

    /// Replaces the general registers of `registers` with the program's during an exit.
    pub fn read_saved_registers(&self, registers: &mut Registers) {
        Gpr::all()
            .for_each(|register| *registers.numbered(register.0) = self.get(register.field_during_exit()));
    }

    /// Sets the general registers that the thread has after an exit.
    pub fn set_saved_registers(&self, mut registers: Registers) {
        Gpr::all()
            .for_each(|register| self.set(register.field_during_exit(), *registers.numbered(register.0)));
    }

    /// The system call that the thread has made, and that has left `registers`.
    pub fn system_call(&self, registers: &Registers) -> SystemCall {
        SystemCall { number: (self.get(SYSCALL_NUMBER) as i32).into(), ..registers.coming_system_call() }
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

    /// The thread takes its next exit as soon as it sees an answer, which may be before the service has
    /// finished giving that.
    #[test]
    fn no_wake_up_is_lost_between_two_exits() {
        const FOR_EVER: Duration = Duration::from_secs(100);
        let area = ThreadArea {
            memory: SharedFile::private().unwrap().map(0..4096).unwrap(),
            start: CacheAddress(0),
        };
        area.half(SLEEPING).store(1, SeqCst);
        area.release_waiter();
        assert_eq!(area.half(SLEEPING).swap(0, SeqCst), 1, "the flag may be that of the next exit");

        std::thread::scope(|scope| {
            let thread = scope.spawn(|| {
                for _ in 0..500 {
                    let began = Instant::now();
                    area.half(PENDING_EXIT).store(1, SeqCst);
                    area.half(SLEEPING).store(1, SeqCst);
                    while area.half(PENDING_EXIT).load(SeqCst) != 0 {
                        shared::sleep_while(area.half(PENDING_EXIT), 1, FOR_EVER);
                    }
                    area.half(SLEEPING).store(0, SeqCst);
                    assert!(began.elapsed() < FOR_EVER);
                }
            });
            while !thread.is_finished() {
                if area.half(PENDING_EXIT).load(SeqCst) != 0 {
                    area.release_waiter()
                } else {
                    std::thread::yield_now()
                }
            }
        });
    }
}
