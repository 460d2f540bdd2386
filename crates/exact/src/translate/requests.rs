//! Answers what a thread asks from inside translated code.

use super::Translator;
use super::assembler::Offset;
use super::books::Errand;
use super::layout::*;
use super::region::Point;
use crate::markers::Marker;
use crate::program::Program;
use crate::tally::Tally;
use std::sync::atomic::Ordering::{Acquire, SeqCst};
use whycpu_linux::ptrace::{Registers, SystemCall};
use whycpu_linux::shared;

/// How much of the log is read before looking for a request again.
const SLICE_BYTES: usize = 16 << 10;
/// Switching by harvest costs time for each switch, and by logging blocks for each block.
const SWITCHES_BEFORE_LOGGING_BLOCKS: u32 = 200;

/// What became of a request.
pub enum Answer {
    /// The thread may go on.
    Go,
    /// The tracer has to step over the instruction at this address.
    Halt(u64),
}

impl Translator {
    /// Does what the thread in slot `index` has rung for. Tells whether there is more to do.
    pub fn attend(&mut self, index: usize, program: &mut Program) -> bool {
        let Some(tid) = self.slots.get(index).and_then(|slot| slot.tid) else { return false };
        if self.slots[index].half(HOLD).load(Acquire) != 0 {
            if self.cache.is_nearly_full() {
                program.summon_all();
                return false;
            }
            if !matches!(self.answer(index, program), Some(Answer::Go)) {
                program.code.run.summon([tid]);
                return false;
            }
            let slot = &self.slots[index];
            slot.half(HOLD).store(0, SeqCst);
            if slot.half(SLEEPING).swap(0, SeqCst) != 0 {
                shared::wake(slot.half(HOLD));
            }
        }
        let tally = program.tallies.get_mut(&tid);
        tally.is_some_and(|tally| {
            self.slots[index].read_full_chunks(&mut self.cache.books.sites, tally, SLICE_BYTES)
        })
    }

    /// Answers the request in slot `index`. `None` if it makes no sense: the target has overwritten the slot.
    pub(super) fn answer(&mut self, index: usize, program: &mut Program) -> Option<Answer> {
        let slot = &mut self.slots[index];
        let (tid, tag) = (slot.tid?, slot.get(TAG) as u32);
        let errand = self.cache.books.errands.get(tag as usize).copied();
        let resume = match (slot.half(HOLD).load(Acquire), errand) {
            (0, _) => return Some(Answer::Go),
            (ASK_ROOM, _) => {
                slot.open_ring();
                slot.read_full_chunks(
                    &mut self.cache.books.sites,
                    program.tallies.get_mut(&tid)?,
                    usize::MAX,
                );
                return Some(Answer::Go);
            }
            (ASK_GATE, _) => self.cache.open_gate(&mut program.code, tag, slot.get(KEY))?,
            (ASK_ERRAND, Some(Errand::Open(door))) => self.cache.open_door(&mut program.code, door),
            (ASK_ERRAND | ASK_BEFORE_CALL, Some(Errand::Detour(address))) => {
                return Some(Answer::Halt(address));
            }
            (ASK_ERRAND, Some(Errand::Stale { region, block })) => {
                slot.leave(
                    &mut self.cache,
                    program.tallies.get_mut(&tid)?,
                    region,
                    Point::start_of(block.into()),
                );
                self.cache.retire(region);
                let address = self.cache.regions[region as usize].blocks[usize::from(block)].address;
                self.land(index, program, address)?
            }
            (request, errand) => {
                slot.catch_up(&mut self.cache.books.sites, program.tallies.get_mut(&tid)?, 0);
                let mut registers = self.set_aside(index);
                self.stand_in(index, program, request, errand?, &mut registers)?;
                for register in 0..16 {
                    let field = if register == 11 { R11 } else { ASIDE + 8 * i32::from(register) };
                    self.slots[index].set(field, *registers.numbered(register));
                }
                self.land(index, program, registers.rip)?
            }
        };
        self.slots[index].set(RESUME, self.cache.address_of(resume));
        Some(Answer::Go)
    }

    /// The program's general registers during a request.
    pub(super) fn set_aside(&self, index: usize) -> Registers {
        let mut registers = Registers::default();
        for register in 0..16 {
            let field = if register == 11 { R11 } else { ASIDE + 8 * i32::from(register) };
            *registers.numbered(register) = self.slots[index].get(field);
        }
        registers
    }

    /// Does for one instruction what the stepper would, and sets `registers` to follow it.
    fn stand_in(
        &mut self,
        index: usize,
        program: &mut Program,
        request: u32,
        errand: Errand,
        registers: &mut Registers,
    ) -> Option<()> {
        let slot = &self.slots[index];
        let tid = slot.tid?;
        match (request, errand) {
            (ASK_ERRAND, Errand::Special { address, length, special }) => {
                registers.rip = address;
                program.perform(tid, special, length, registers, |tally, marker| {
                    self.prepare_for(tid, tally, marker)
                });
            }
            (ASK_AFTER_CALL, Errand::Detour(address)) => {
                let call =
                    SystemCall { number: (slot.get(NUMBER) as i32).into(), ..registers.coming_system_call() };
                (registers.rip, registers.rcx) = (address + 2, address + 2);
                let change = program.finish_system_call(tid, address, &call, registers);
                self.follow_change(program, change);
            }
            (ASK_AFTER_SIGNAL, Errand::Detour(address)) => {
                registers.rip = slot.get(KEY);
                program.return_from_signal(tid, address, slot.get(FRAME), registers);
            }
            _ => return None,
        }
        Some(())
    }

    /// Where the thread in slot `index`, which has been caught up with, goes on at `address`.
    pub(super) fn land(&mut self, index: usize, program: &mut Program, address: u64) -> Option<Offset> {
        let slot = &mut self.slots[index];
        let spot = self.cache.spot(&mut program.code, address);
        slot.enter(&self.cache, program.tallies.get(&slot.tid?)?, spot.region, spot.point);
        Some(spot.offset)
    }

    /// Separates what thread `tid` ran before `marker` from what it runs after, where that matters.
    pub fn prepare_for(&mut self, tid: u32, tally: &mut Tally, marker: &Marker) {
        let Some(&index) = self.slot_of.get(&tid) else { return };
        let switches = tally.is_switched_by(marker) && !self.slots[index].is_gated;
        if switches || tally.is_divided_by(marker) {
            self.harvest(index, tally);
            self.switches += u32::from(switches);
            if self.switches > SWITCHES_BEFORE_LOGGING_BLOCKS && !self.cache.logs_blocks {
                self.cache.logs_blocks = true;
                self.retire(&(0..u64::MAX));
            }
            self.slots[index].is_gated = self.cache.logs_blocks;
        }
    }
}
