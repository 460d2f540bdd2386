//! Finds the native state of a thread that was stopped anywhere in translated code.

use super::CodeCache;
use super::assembler::Assembler;
use super::books::Errand;
use super::emulate;
use super::layout::*;
use super::region::MarkKind;
use super::requests::Answer;
use super::stop::{EndedCall, Recovered};
use super::tree::Tree;
use crate::program::Program;
use std::sync::atomic::Ordering::SeqCst;
use whycpu_linux::ptrace::{Cause, Registers, Timing, Tracee};

/// Far more than the longest stretch of our own instructions.
const MAX_STEPS: usize = 10_000;
const CALL_BYTES: u64 = 5;
const RCX_BIT: u16 = 1 << 1;
const RBX_BIT: u16 = 1 << 3;

impl CodeCache {
    /// Changes `registers`, and those of `tracee`, to what they would be natively, and brings the thread's counts up
    /// to date. `None` if the thread is lost.
    ///
    /// whycpu may be killed at any moment. So the thread always has registers that fit the state of its slot.
    pub fn recover_state(
        &mut self,
        tracee: Tracee,
        program: &mut Program,
        registers: &mut Registers,
    ) -> Option<Recovered> {
        let (tid, index) = (tracee.0, *self.slot_of.get(&tracee.0)?);
        let runtime = self.cache.runtime.clone();
        if self.cache.offset_of(registers.rip) == Some(runtime.kernel_entry + 2) {
            self.slots[index].set(R11, registers.r11);
            return self.leave_kernel(index, program, registers, RBX_BIT, Cause::Seen);
        }
        registers.orig_rax = u64::MAX;
        for _ in 0..MAX_STEPS {
            let offset = self.cache.offset_of(registers.rip)?;
            let located =
                self.cache.region_at(offset).and_then(|(id, region)| Some((id, region.locate(offset)?)));
            if let Some((region, located)) = located {
                let (tally, top) = (program.tallies.get_mut(&tid)?, registers.r10);
                let spilled = if let MarkKind::Held { spilled, .. } = located.kind { spilled } else { 0 };
                self.restore(index, registers, spilled, located.address);
                let slot = &mut self.slots[index];
                slot.set(TOP, top);
                if self.cache.regions[region as usize].is_leaf() {
                    Tree::leave_leaf(slot);
                }
                slot.leave(&mut self.cache, tally, region, located.point);
                self.cache.keep_spot(region, &located);
                if let MarkKind::Repeat { .. } = located.kind {
                    tally.count_iterations(
                        self.cache.regions[region as usize].routine,
                        registers.rcx.wrapping_neg(),
                    );
                }
                return Some(Recovered::Between);
            }
            if runtime.waiting.contains(&offset) {
                let answer = self.answer(index, program)?;
                if !matches!(answer, Answer::Go) {
                    let mut aside = self.set_aside(index);
                    (0..16).for_each(|register| *registers.numbered(register) = *aside.numbered(register));
                }
                let recovered = match answer {
                    Answer::Go => None,
                    Answer::Halt(address) => Some(
                        self.stop_outside(index, program, registers, 0, address)
                            .map(|()| Recovered::BeforeStep)?,
                    ),
                    Answer::Review => {
                        Some(self.leave_kernel(index, program, registers, 0, Cause::Unknown)?)
                    }
                };
                [HOLD, SLEEPING].into_iter().for_each(|field| self.slots[index].half(field).store(0, SeqCst));
                // The thread may have taken it on itself to wake the service, and others rely on that.
                self.doorbell.wake();
                if recovered.is_some() {
                    return recovered;
                }
                (registers.rip, registers.r11) =
                    (self.cache.address_of(runtime.waiting.end), self.slots[index].anchor());
            } else if offset == runtime.kernel_entry {
                let address = self.system_call_address(index)?;
                return self
                    .stop_outside(index, program, registers, RCX_BIT | RBX_BIT, address)
                    .map(|()| Recovered::Between);
            } else if offset == runtime.sigreturn_entry {
                for (place, field) in [(CONTEXT_RIP, KEY), (CONTEXT_R11, SIGNAL_R11)] {
                    let address = registers.rsp.wrapping_add_signed(place.into());
                    program.code.memory.write(address, &self.slots[index].get(field).to_ne_bytes()).ok()?;
                }
                let address = self.system_call_address(index)?;
                return self
                    .stop_outside(index, program, registers, RCX_BIT, address)
                    .map(|()| Recovered::Between);
            } else if Assembler::loads_pointer(&self.cache.instruction_at(offset)) {
                // It may have faulted, which emulating it would hide. So the call is taken back.
                registers.rip = program.code.memory.word(registers.rsp).ok()?.wrapping_sub(CALL_BYTES);
                registers.rsp = registers.rsp.wrapping_add(8);
                let _ = tracee.set_registers(registers);
                program
                    .code
                    .memory
                    .write(registers.rsp.wrapping_sub(8), &registers.rax.to_ne_bytes())
                    .ok()?;
            } else {
                // Each of our instructions may run twice, but not each two of them.
                let _ = tracee.set_registers(registers);
                emulate::step(&self.cache.instruction_at(offset), registers, &program.code.memory)?;
            }
        }
        None
    }

    /// Whether the instruction that ends at `address` is a copy of one of the program's.
    pub fn follows_copy(&self, address: u64) -> bool {
        let offset = self.cache.offset_of(address.wrapping_sub(1));
        let mark = offset.and_then(|offset| self.cache.region_at(offset)?.1.mark_at(offset));
        mark.is_some_and(|mark| mark.kind == MarkKind::Copies)
    }

    /// Whether thread `tid`, at `address`, has yet to run anything since a signal's handler returned.
    pub fn is_leaving_handler(&self, tid: u32, address: u64) -> bool {
        let (runtime, slot) = (&self.cache.runtime, self.slot_of.get(&tid).map(|&index| &self.slots[index]));
        self.cache.offset_of(address).is_some_and(|offset| {
            let has_asked = || slot.is_some_and(|slot| slot.half(ASKED).load(SeqCst) == ASK_AFTER_SIGNAL);
            (runtime.sigreturn_entry..runtime.end).contains(&offset)
                || runtime.waiting.contains(&offset) && has_asked()
        })
    }

    /// Whether the instruction at `address` is one of ours that reads the time-stamp counter.
    pub fn reads_clock(&self, address: u64) -> bool {
        self.cache.offset_of(address).filter(|_| !self.follows_copy(address + 1)).is_some_and(|offset| {
            matches!(self.cache.instruction_at(offset), [0x0f, 0x31, ..] | [0x0f, 0x01, 0xf9, ..])
        })
    }

    /// The thread is in a system call, or has just finished one.
    fn leave_kernel(
        &mut self,
        index: usize,
        program: &mut Program,
        registers: &mut Registers,
        spilled: u16,
        cause: Cause,
    ) -> Option<Recovered> {
        let address = self.system_call_address(index)?;
        registers.rcx = address + 2;
        self.stop_outside(index, program, registers, spilled, address + 2)?;
        let began = self.doorbell.has_clock().then(|| self.slots[index].get(BEGAN));
        let timing = began.map_or_else(Timing::now, |ticks| Timing::since(program.run.time_at(ticks)));
        Some(Recovered::AfterCall(EndedCall { address, call: self.call_of(index, registers), cause, timing }))
    }

    fn system_call_address(&self, index: usize) -> Option<u64> {
        match self.cache.books.errands.get(self.slots[index].get(TAG) as u32 as usize)? {
            Errand::Detour(address) => Some(*address),
            _ => None,
        }
    }

    /// Ends at `address`, in no region.
    fn stop_outside(
        &mut self,
        index: usize,
        program: &mut Program,
        registers: &mut Registers,
        spilled: u16,
        address: u64,
    ) -> Option<()> {
        self.restore(index, registers, spilled, address);
        let slot = &mut self.slots[index];
        slot.catch_up(&mut self.cache, program.tallies.get_mut(&slot.tid?)?);
        Some(())
    }

    /// Gives the thread its native registers.
    fn restore(&self, index: usize, registers: &mut Registers, spilled: u16, address: u64) {
        for register in (0..16).filter(|register| (spilled | TAKEN) & 1 << register != 0) {
            *registers.numbered(register) = self.slots[index].get(spill(register));
        }
        registers.rip = address;
        self.slots[index].tid.inspect(|&tid| _ = Tracee(tid).set_registers(registers));
    }
}
