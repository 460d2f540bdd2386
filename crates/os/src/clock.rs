//! The clock by which samples and the names of generated code are dated.

/// `CLOCK_MONOTONIC`, which perf events can be told to stamp their records with.
#[cfg(unix)]
pub fn monotonic_ns() -> u64 {
    use nix::time::{ClockId, clock_gettime};
    clock_gettime(ClockId::CLOCK_MONOTONIC)
        .map_or(0, |time| std::time::Duration::from(time).as_nanos() as u64)
}

/// The time since the first call.
#[cfg(not(unix))]
pub fn monotonic_ns() -> u64 {
    use std::{sync::LazyLock, time::Instant};
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_nanos() as u64
}
