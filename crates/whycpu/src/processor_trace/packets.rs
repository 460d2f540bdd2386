//! Turns the path of one thread into packets.

use super::ProcessorTrace;
use whycpu_exact::{InstructionRun, PathObserver, Transfer};
use whycpu_profile::RunAddress;
use whycpu_pt::Encoder;

/// A thread's packets go to the file in pieces of about this size.
const PIECE_BYTES: usize = 1 << 20;
/// The time costs as much as fifty branches, so it is written no more often than this.
const TIME_STEP_NS: u64 = 2000;

/// One thread's packets.
pub struct Packets {
    trace: ProcessorTrace,
    encoder: Encoder,
    tid: u32,
    /// While tracing is on: what the last instruction does, and the address that follows it.
    last: Option<(Transfer, u64)>,
    time: u64,
    time_written: Option<u64>,
}

impl Packets {
    pub fn new(trace: ProcessorTrace, cr3: u64, tid: u32) -> Self {
        let mut encoder = Encoder::default();
        encoder.address_space(cr3);
        encoder.switch_to(tid);
        Self { trace, encoder, tid, last: None, time: 0, time_written: None }
    }

    /// The last instruction has led to `address`. Tells whether tracing was on.
    fn arrive(&mut self, address: u64) -> bool {
        let Some((transfer, following)) = self.last.take() else { return false };
        match transfer {
            Transfer::Conditional => {
                self.encoder.conditional(address != following);
                self.encoder.reached(address);
            }
            Transfer::Call if address != following => self.encoder.call(following),
            Transfer::IndirectCall => {
                self.encoder.call(following);
                self.encoder.indirect(address);
            }
            Transfer::IndirectJump => self.encoder.indirect(address),
            Transfer::Return => self.encoder.ret(address),
            Transfer::Fixed | Transfer::Call | Transfer::Kernel => {}
        }
        true
    }
}

impl PathObserver for Packets {
    fn run(
        &mut self,
        InstructionRun { address: RunAddress(address), lengths, transfer, .. }: InstructionRun,
    ) {
        if lengths.is_empty() {
            return;
        }
        if self.encoder.buffered() >= PIECE_BYTES {
            self.stop(RunAddress(address));
            self.trace.files().append(&self.encoder.take());
            self.encoder.switch_to(self.tid);
        }
        let was_on = self.arrive(address);
        if self.time_written.is_none_or(|written| self.time >= written + TIME_STEP_NS) {
            self.encoder.time(*self.time_written.insert(self.time));
        }
        if !was_on {
            self.encoder.enable(address);
        }
        if transfer == Transfer::Kernel {
            self.encoder.disable();
        } else {
            self.last =
                Some((transfer, address + lengths.iter().map(|&length| u64::from(length)).sum::<u64>()));
        }
    }

    fn stop(&mut self, RunAddress(address): RunAddress) {
        if self.arrive(address) {
            self.encoder.interrupt(address);
        }
    }

    fn time(&mut self, ns: u64) {
        self.time = ns;
    }
}

impl Drop for Packets {
    fn drop(&mut self) {
        self.trace.files().append(&self.encoder.take());
    }
}
