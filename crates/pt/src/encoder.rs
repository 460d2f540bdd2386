//! Writes the trace that a processor would, from the branches of 64-bit code.

use crate::packet::{Ip, Outcomes, Packet};
use crate::{RETURN_STACK_DEPTH, THREAD_MARK};
use std::collections::VecDeque;

/// The bytes between two PSB packets, as perf sets it by default.
const SYNC_PERIOD: usize = 16 << 10;
/// The outcomes in a short TNT packet.
const OUTCOMES_PER_PACKET: u8 = 6;

/// Turns branches into packets. Report every branch in order between [`Self::enable`] and
/// [`Self::disable`]; direct jumps need no report.
///
/// ```
/// let mut encoder = whycpu_pt::Encoder::default();
/// encoder.enable(0x1000);
/// encoder.call(0x1005);
/// encoder.conditional(true);
/// encoder.ret(0x1005);
/// encoder.disable();
/// assert!(encoder.take().starts_with(&whycpu_pt::packet::PSB));
/// ```
#[derive(Clone, Debug, Default)]
pub struct Encoder {
    bytes: Vec<u8>,
    /// Where in `bytes` the next PSB is due.
    sync_due: usize,
    outcomes: Outcomes,
    last_ip: u64,
    returns: VecDeque<u64>,
    ticks: Option<u64>,
    cr3: Option<u64>,
    thread: Option<u32>,
    started: bool,
}

impl Encoder {
    /// Tracing starts, or goes on after a system call or an interruption, at `address`.
    pub fn enable(&mut self, address: u64) {
        if self.bytes.len() >= self.sync_due {
            self.sync(None);
        }
        self.put_ip(Packet::TipPge, address);
    }

    /// Tracing stops at the next branch that needs a packet, such as a `syscall`, which counts as run.
    pub fn disable(&mut self) {
        self.put(Packet::TipPgd(Ip::Suppressed));
        self.returns.clear();
    }

    /// Tracing stops before the instruction at `address`: a signal, a fault, or the end of the recording.
    pub fn interrupt(&mut self, address: u64) {
        self.put_ip(Packet::Fup, address);
        self.disable();
    }

    /// A conditional branch, `loop` and `jrcxz` included. A `rep` prefix is no branch.
    #[inline]
    pub fn conditional(&mut self, taken: bool) {
        self.outcomes =
            Outcomes { bits: self.outcomes.bits << 1 | u64::from(taken), count: self.outcomes.count + 1 };
        if self.outcomes.count == OUTCOMES_PER_PACKET {
            self.flush_outcomes();
        }
    }

    /// A call that will return to `return_address`; an indirect one is followed by [`Self::indirect`]. A
    /// direct call to the very next instruction is not reported.
    #[inline]
    pub fn call(&mut self, return_address: u64) {
        if self.returns.len() == RETURN_STACK_DEPTH {
            self.returns.pop_front();
        }
        self.returns.push_back(return_address);
    }

    /// An indirect jump or call to `target`.
    #[inline]
    pub fn indirect(&mut self, target: u64) {
        self.put_ip(Packet::Tip, target);
        self.reached(target);
    }

    /// A return to `target`.
    #[inline]
    pub fn ret(&mut self, target: u64) {
        if self.returns.pop_back() == Some(target) {
            self.conditional(true);
            self.reached(target);
        } else {
            // Decoders disagree on what a stray return does to the stack, so none may rely on it.
            self.returns.clear();
            self.indirect(target);
        }
    }

    /// The instruction at `address` is about to run. Lets a long loop without calls have its PSB packets,
    /// which decoders need to work in parallel. Optional.
    #[inline]
    pub fn reached(&mut self, address: u64) {
        if self.bytes.len() >= self.sync_due {
            self.sync(Some(address));
        }
    }

    /// The time-stamp counter reads `ticks`. Costs eight bytes.
    pub fn time(&mut self, ticks: u64) {
        self.ticks = Some(ticks);
        self.put_after_start(Packet::Tsc(ticks));
    }

    /// While tracing is off: what follows runs in the address space `cr3`, a multiple of 4096.
    pub fn address_space(&mut self, cr3: u64) {
        if self.cr3.replace(cr3) != Some(cr3) {
            self.put_after_start(Packet::Pip { cr3, guest: false });
        }
    }

    /// While tracing is off: what follows runs in the thread `tid`, and needs no earlier packet. So the
    /// stretches of several encoders can share a file if each begins with this.
    pub fn switch_to(&mut self, tid: u32) {
        self.thread = Some(tid);
        self.sync(None);
    }

    /// How many bytes [`Self::take`] would give.
    pub fn buffered(&self) -> usize {
        self.bytes.len()
    }

    /// The packets since the last call. They are all there once tracing has stopped.
    pub fn take(&mut self) -> Vec<u8> {
        self.sync_due = self.sync_due.saturating_sub(self.bytes.len());
        std::mem::take(&mut self.bytes)
    }

    #[cold]
    fn sync(&mut self, address: Option<u64>) {
        self.put(Packet::Psb);
        (self.last_ip, self.sync_due, self.started) = (0, self.bytes.len() + SYNC_PERIOD, true);
        self.returns.clear();
        let mode = Packet::ModeExec { long: true, default_32: false, interrupts: false };
        let paging = self.cr3.map(|cr3| Packet::Pip { cr3, guest: false });
        let thread = self.thread.map(|tid| Packet::Mnt(u64::from(THREAD_MARK) << 32 | u64::from(tid)));
        let state = [self.ticks.map(Packet::Tsc), paging, thread, Some(mode)];
        state.into_iter().flatten().for_each(|packet| self.put(packet));
        if let Some(address) = address {
            self.put_ip(Packet::Fup, address);
        }
        self.put(Packet::PsbEnd);
    }

    fn put_after_start(&mut self, packet: Packet) {
        if self.started {
            self.put(packet);
        }
    }

    #[inline]
    fn put_ip(&mut self, packet: fn(Ip) -> Packet, address: u64) {
        let ip = Ip::compress(address, &mut self.last_ip);
        self.put(packet(ip));
    }

    #[inline]
    fn put(&mut self, packet: Packet) {
        self.flush_outcomes();
        packet.write(&mut self.bytes);
    }

    #[inline]
    fn flush_outcomes(&mut self) {
        if self.outcomes.count > 0 {
            Packet::Tnt(std::mem::take(&mut self.outcomes)).write(&mut self.bytes);
        }
    }
}
