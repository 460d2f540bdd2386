//! Time-stamp ticks as nanoseconds.

/// How time-stamp ticks become nanoseconds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Timebase {
    pub multiplier: u64,
    pub shift: u32,
    pub zero: u64,
}

impl Timebase {
    /// For a counter that ticks at `ratio` times 100 MHz.
    pub fn of_ratio(ratio: u8) -> Option<Self> {
        (ratio > 0).then(|| Self { multiplier: (10u64 << 59).div_ceil(ratio.into()), shift: 59, zero: 0 })
    }

    pub fn nanoseconds(self, ticks: u64) -> u64 {
        self.zero.wrapping_add(((u128::from(ticks) * u128::from(self.multiplier)) >> self.shift) as u64)
    }

    pub fn ticks(self, nanoseconds: u64) -> u64 {
        ((u128::from(nanoseconds.wrapping_sub(self.zero)) << self.shift) / u128::from(self.multiplier)) as u64
    }
}
