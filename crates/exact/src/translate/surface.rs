//! Finds the native state of a thread that was stopped anywhere in translated code.

use super::Translator;
use super::assembler::Assembler;
use super::books::Errand;
use super::emulate;
use super::layout::*;
use super::region::MarkKind;
use super::requests::Answer;
use super::tree::Tree;
use crate::program::Program;
use std::sync::atomic::Ordering::SeqCst;
use whycpu_linux::ptrace::{Registers, SystemCall};

/// Far more than the longest stretch of our own instructions.
const MAX_STEPS: usize = 10_000;
const CALL_BYTES: u64 = 5;

impl Translator {
    /// Changes `registers` to what they would be natively, and brings the thread's counts up to date. Tells
    /// whether the tracer has to step over the next instruction, or gives `None` if the thread is lost.
    pub fn surface(
        &mut self,
        tid: u32,
        program: &mut Program,
        registers: &mut Registers,
        is_ending: bool,
    ) -> Option<bool> {
        let index = *self.slot_of.get(&tid)?;
        let runtime = self.cache.runtime.clone();
        if self.cache.offset_of(registers.rip) == Some(runtime.kernel_entry + 2) {
            return self.leave_kernel(index, program, registers, is_ending).map(|()| false);
        }
        registers.orig_rax = u64::MAX;
        for _ in 0..MAX_STEPS {
            let offset = self.cache.offset_of(registers.rip)?;
            let slot = &mut self.slots[index];
            let located =
                self.cache.region_at(offset).and_then(|(id, region)| Some((id, region.locate(offset)?)));
            if let Some((region, located)) = located {
                let tally = program.tallies.get_mut(&tid)?;
                slot.set(TOP, registers.r10);
                if self.cache.regions[region as usize].is_leaf() {
                    Tree::leave_leaf(slot);
                }
                slot.leave(&mut self.cache, tally, region, located.point);
                self.cache.keep_spot(region, &located);
                let spilled = match located.kind {
                    MarkKind::Held { spilled, .. } => spilled,
                    MarkKind::Copies => 0,
                    MarkKind::Repeat { .. } => {
                        tally.count_iterations(
                            self.cache.regions[region as usize].routine,
                            registers.rcx.wrapping_neg(),
                        );
                        0
                    }
                };
                self.restore(index, registers, spilled, located.address);
                return Some(false);
            }
            if runtime.waiting.contains(&offset) {
                let answer = self.answer(index, program)?;
                [HOLD, SLEEPING].into_iter().for_each(|field| self.slots[index].half(field).store(0, SeqCst));
                // The thread may have taken it on itself to wake the service, and others rely on that.
                self.doorbell.wake();
                if let Answer::Halt(address) = answer {
                    let mut aside = self.set_aside(index);
                    (0..16).for_each(|register| *registers.numbered(register) = *aside.numbered(register));
                    return self.stop_outside(index, program, registers, 0, address).map(|()| true);
                }
                (registers.rip, registers.r11) =
                    (self.cache.address_of(runtime.waiting.end), self.slots[index].anchor());
            } else if offset == runtime.kernel_entry {
                return self
                    .stop_outside(index, program, registers, 0b1010, self.system_call_address(index)?)
                    .map(|()| false);
            } else if offset == runtime.sigreturn_entry {
                for (place, field) in [(CONTEXT_RIP, KEY), (CONTEXT_R11, SIGNAL_R11)] {
                    let address = registers.rsp.wrapping_add_signed(place.into());
                    program.code.memory.write(address, &slot.get(field).to_ne_bytes()).ok()?;
                }
                return self
                    .stop_outside(index, program, registers, 0b10, self.system_call_address(index)?)
                    .map(|()| false);
            } else if Assembler::loads_pointer(&self.cache.instruction_at(offset)) {
                // It may have faulted, which emulating it would hide. So the call is taken back.
                registers.rip = program.code.memory.word(registers.rsp).ok()?.wrapping_sub(CALL_BYTES);
                program.code.memory.write(registers.rsp, &registers.rax.to_ne_bytes()).ok()?;
                registers.rsp = registers.rsp.wrapping_add(8);
            } else {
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

    /// The thread is in a system call, or has just finished one.
    fn leave_kernel(
        &mut self,
        index: usize,
        program: &mut Program,
        registers: &mut Registers,
        is_ending: bool,
    ) -> Option<()> {
        let address = self.system_call_address(index)?;
        let slot = &self.slots[index];
        let tid = slot.tid?;
        let call = SystemCall { number: (slot.get(NUMBER) as i32).into(), ..registers.coming_system_call() };
        slot.set(R11, registers.r11);
        self.stop_outside(index, program, registers, 0b1000, address + 2)?;
        registers.rcx = registers.rip;
        if is_ending && !registers.restarts_system_call() {
            program.count_system_call(tid, address, call.number);
        } else if !registers.restarts_system_call() {
            let change = program.finish_system_call(tid, address, &call, registers);
            self.follow_change(program, change);
        }
        Some(())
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
        let slot = &mut self.slots[index];
        slot.catch_up(&mut self.cache, program.tallies.get_mut(&slot.tid?)?);
        self.restore(index, registers, spilled, address);
        Some(())
    }

    fn restore(&self, index: usize, registers: &mut Registers, spilled: u16, address: u64) {
        for register in (0..16).filter(|register| (spilled | TAKEN) & 1 << register != 0) {
            *registers.numbered(register) = self.slots[index].get(spill(register));
        }
        registers.rip = address;
    }
}
