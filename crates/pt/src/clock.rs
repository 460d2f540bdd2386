//! Time from the timing packets.
//!
//! TSC gives the whole time stamp now and then. TMA ties it to the crystal clock, whose ticks MTC reports.
//! CYC counts core cycles between those, at a rate that CBR states or that earlier packets reveal.

use crate::{Config, Timing, packet::Packet};

/// Ticks per cycle are kept with this many fraction bits.
const RATE_FRACTION: u32 = 8;
/// The bits of the crystal clock in a TMA packet.
const TMA_BITS: u32 = 16;

/// How the clock relates to the crystal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Crystal {
    /// Nothing is known.
    #[default]
    Unknown,
    /// A TSC came, and its TMA has not.
    Unaligned,
    /// The crystal clock's low bits from a TMA packet. The next MTC may have more bits than these.
    Partly(u32),
    /// The crystal clock at the last tick, up to the highest bit that an MTC packet has.
    At(u32),
}

/// Cycles counted since a known time, from which to learn their rate.
#[derive(Clone, Copy, Debug)]
struct CycleCount {
    start: u64,
    cycles: u64,
}

/// Follows a trace's timing packets.
#[derive(Clone, Debug, Default)]
pub struct Clock {
    timing: Timing,
    drops_cycles_at_psb: bool,
    /// The highest estimate so far.
    latest: u64,
    estimate: u64,
    has_time: bool,
    /// The time at the last TSC or crystal tick, and the ticks that cycles have added since.
    base: u64,
    since_base: u64,
    crystal: Crystal,
    /// The crystal clock when the cycles of the next CYC began.
    crystal_at_cycles: u32,
    ticks_per_cycle: Option<u64>,
    since_mtc: Option<CycleCount>,
    since_tsc: Option<CycleCount>,
    in_header: bool,
    first_mtc_after_psb: bool,
    ratio: Option<u8>,
    lost: (u32, u32),
}

impl Clock {
    /// A clock that has seen no packet.
    pub fn new(config: &Config) -> Self {
        let timing = Timing { mtc_period: config.timing.mtc_period.min(15), ..config.timing };
        Self { timing, drops_cycles_at_psb: config.errata().skl168, ..Self::default() }
    }

    /// The time in time-stamp ticks, or 0 before the first TSC packet. It never runs backwards.
    #[inline]
    pub fn now(&self) -> u64 {
        self.latest
    }

    /// The time by the latest packets alone. It steps back when cycles were overestimated.
    pub fn estimate(&self) -> u64 {
        self.estimate
    }

    /// The ratio of the core's frequency to the bus's 100 MHz.
    pub fn ratio(&self) -> Option<u8> {
        self.ratio
    }

    /// How many MTC and CYC packets could not be used since the time was last exact.
    pub fn lost(&self) -> (u32, u32) {
        self.lost
    }

    /// Takes in a packet of any kind.
    #[inline]
    pub fn update(&mut self, packet: Packet) {
        match packet {
            Packet::Cyc(cycles) => self.add_cycles(cycles),
            Packet::Mtc(bits) => self.tick(u32::from(bits) << self.timing.mtc_period),
            Packet::Tsc(ticks) => self.set(ticks),
            Packet::Tma { crystal, fast } => self.align(crystal, fast),
            Packet::Cbr(ratio) => self.change_ratio(ratio),
            Packet::Psb => (self.in_header, self.first_mtc_after_psb) = (true, true),
            Packet::PsbEnd => self.in_header = false,
            Packet::Ovf => (self.in_header, self.since_mtc, self.since_tsc) = (false, None, None),
            _ => {}
        }
        if self.has_time {
            self.latest = self.latest.max(self.estimate);
        }
    }

    fn set(&mut self, ticks: u64) {
        // Outside a header, a TSC tells that the core slept, and cycles were not counted.
        if let Some(CycleCount { start, cycles }) = self.since_tsc
            && self.in_header
            && self.since_mtc.is_none()
        {
            self.learn_rate(ticks.saturating_sub(start), cycles);
        }
        self.since_tsc = Some(CycleCount { start: ticks, cycles: 0 });
        (self.estimate, self.base, self.since_base) = (ticks, ticks, 0);
        (self.has_time, self.crystal, self.crystal_at_cycles, self.lost) =
            (true, Crystal::Unaligned, 0, (0, 0));
    }

    fn align(&mut self, crystal: u16, fast: u16) {
        if self.crystal != Crystal::Unaligned {
            return;
        }
        self.base = self.base.saturating_sub(fast.into());
        self.since_base = self.since_base.saturating_add(fast.into());
        let crystal = u32::from(crystal) & self.crystal_mask();
        self.crystal_at_cycles = crystal;
        let whole = self.crystal_mask() >> TMA_BITS == 0;
        self.crystal = if whole { Crystal::At(crystal) } else { Crystal::Partly(crystal) };
    }

    fn tick(&mut self, crystal: u32) {
        self.learn_rate_from_tick(crystal);
        let elapsed = match self.crystal {
            Crystal::Unaligned => return,
            Crystal::Unknown => None,
            Crystal::Partly(low) => Some(crystal.wrapping_sub(low) & ((1 << TMA_BITS) - 1)),
            Crystal::At(previous) => Some(self.crystal_between(previous, crystal)),
        };
        if self.since_base != 0 || self.lost.1 != 0 || !matches!(self.crystal, Crystal::At(_)) {
            self.crystal_at_cycles = crystal;
        }
        (self.crystal, self.since_base, self.lost.1) = (Crystal::At(crystal), 0, 0);
        match elapsed.map(|elapsed| self.ticks_in(elapsed)) {
            Some(Some(ticks)) => {
                self.base = self.base.saturating_add(ticks);
                self.estimate = self.base;
            }
            Some(None) => self.lost.0 = self.lost.0.saturating_add(1),
            None => {}
        }
    }

    fn learn_rate_from_tick(&mut self, crystal: u32) {
        let after_psb = std::mem::take(&mut self.first_mtc_after_psb);
        if self.since_mtc.is_some_and(|stretch| stretch.cycles == 0) {
            return;
        }
        let Some(CycleCount { start, cycles }) =
            self.since_mtc.replace(CycleCount { start: crystal.into(), cycles: 0 })
        else {
            return;
        };
        let elapsed = self.crystal_between(start as u32, crystal);
        let Some(ticks) = self.ticks_in(elapsed) else { return };
        if !(after_psb && self.drops_cycles_at_psb && self.shows_skl168(elapsed, ticks, cycles)) {
            self.learn_rate(ticks, cycles);
        }
    }

    /// Whether a CYC packet seems to be missing from a stretch. A dropped one holds about 4096 cycles, which
    /// stands out only where MTC packets are frequent.
    fn shows_skl168(&self, crystal_ticks: u32, ticks: u64, cycles: u64) -> bool {
        let with_dropped = |rate| scale(cycles.saturating_add(0xf00), rate);
        crystal_ticks > 1 << self.timing.mtc_period
            || (self.timing.mtc_period < 10
                && self.ticks_per_cycle.is_some_and(|rate| with_dropped(rate) < ticks))
    }

    #[inline]
    fn add_cycles(&mut self, mut cycles: u64) {
        for stretch in [&mut self.since_mtc, &mut self.since_tsc].into_iter().flatten() {
            stretch.cycles = stretch.cycles.saturating_add(cycles);
        }
        let Some(rate) = self.ticks_per_cycle.filter(|&rate| rate != 0) else {
            self.lost.1 = self.lost.1.saturating_add(1);
            return;
        };
        // If these cycles span several MTC packets, only those since the last MTC are still to be added.
        if let (0, Crystal::At(crystal)) = (self.since_base, self.crystal) {
            let counted = self.ticks_in(self.crystal_between(self.crystal_at_cycles, crystal)).unwrap_or(0);
            cycles = cycles.saturating_sub(counted.saturating_mul(1 << RATE_FRACTION) / rate);
        }
        self.since_base = self.since_base.saturating_add(scale(cycles, rate));
        self.estimate = self.base.saturating_add(self.since_base);
    }

    fn change_ratio(&mut self, ratio: u8) {
        if !self.in_header {
            (self.ticks_per_cycle, self.since_mtc, self.since_tsc) = (None, None, None);
        }
        self.ratio = Some(ratio);
        if self.timing.nominal_ratio != 0 {
            self.learn_rate(self.timing.nominal_ratio.into(), ratio.into());
        }
    }

    fn learn_rate(&mut self, ticks: u64, cycles: u64) {
        let rate = ticks.saturating_mul(1 << RATE_FRACTION).checked_div(cycles);
        self.ticks_per_cycle = rate.or(self.ticks_per_cycle);
    }

    fn crystal_mask(&self) -> u32 {
        (1 << (self.timing.mtc_period + 8)) - 1
    }

    fn crystal_between(&self, from: u32, to: u32) -> u32 {
        to.wrapping_sub(from) & self.crystal_mask()
    }

    fn ticks_in(&self, crystal_ticks: u32) -> Option<u64> {
        let (numerator, denominator) = self.timing.crystal_ratio;
        (u64::from(crystal_ticks) * u64::from(numerator))
            .checked_div(denominator.into())
            .filter(|_| numerator != 0)
    }
}

fn scale(cycles: u64, ticks_per_cycle: u64) -> u64 {
    cycles.saturating_mul(ticks_per_cycle) >> RATE_FRACTION
}

#[cfg(test)]
mod tests {
    use super::*;
    use Packet::*;

    fn times(mtc_period: u8, nominal_ratio: u8, packets: &[Packet]) -> Vec<u64> {
        let timing = Timing { crystal_ratio: (200, 2), mtc_period, nominal_ratio };
        let mut clock = Clock::new(&Config { timing, ..Config::default() });
        let time_after = |&packet| {
            clock.update(packet);
            clock.now()
        };
        packets.iter().map(time_after).collect()
    }

    #[test]
    fn mtc_counts_from_the_crystal_tick_before_the_tsc_and_wraps() {
        let packets = [Tsc(10_030), Tma { crystal: 0x7f9, fast: 30 }, Mtc(0), Mtc(2)];
        assert_eq!(times(3, 0, &packets), [10_030, 10_030, 10_700, 12_300]);
    }

    #[test]
    fn rare_mtc_is_matched_by_the_bits_that_tma_has() {
        let packets = [Tsc(1000), Tma { crystal: 0xfff0, fast: 0 }, Mtc(0x50)];
        assert_eq!(times(12, 0, &packets), [1000, 1000, 2600]);
    }

    #[test]
    fn cycles_run_at_the_stated_ratio_or_at_the_rate_between_two_mtc() {
        assert_eq!(times(0, 20, &[Tsc(1000), Cbr(40), Cyc(64)]), [1000, 1000, 1032]);
        let packets = [Tsc(1000), Tma { crystal: 0, fast: 0 }, Mtc(1), Cyc(400), Mtc(2), Cyc(40)];
        assert_eq!(times(0, 0, &packets), [1000, 1000, 1100, 1100, 1200, 1210]);
    }

    #[test]
    fn time_never_runs_backwards() {
        assert_eq!(times(0, 20, &[Tsc(1000), Cbr(20), Cyc(500), Tsc(1200)]), [1000, 1000, 1500, 1500]);
    }
}
