//! Answers what a thread asks from inside translated code.

use super::CodeCache;
use super::assembler::Offset;
use super::books::Errand;
use super::layout::*;
use super::region::Point;

use crate::accounting::record::Pause;
use crate::hooks;
use crate::instruction::Special;
use crate::program::Program;
use std::sync::atomic::Ordering::Acquire;
use whycpu_linux::ptrace::{Interrupted, Registers, SystemCall, Tracee};

/// What became of a request.
pub enum Answer {
    /// The thread may go on.
    Go,
    /// The tracer has to step over the instruction at this address.
    Halt(u64),
    /// The tracer has to see to the system call that the thread has made.
    Review,
}

impl CodeCache {
    /// Does what the thread in slot `index` has rung for. Tells whether there is more to do.
    pub fn attend(&mut self, index: usize, program: &mut Program) -> bool {
        let Some(tid) = self.slots.get(index).and_then(|slot| slot.tid) else { return false };
        if self.slots[index].half(HOLD).load(Acquire) != 0 {
            if self.needs_flush() {
                program.summon_all();
                return false;
            }
            if !matches!(self.answer(index, program), Some(Answer::Go)) {
                program.run.summon([tid]);
                return false;
            }
            if program.run.options.promotes_at_once {
                self.promote_at_once(index, program);
            }
            self.slots[index].release_waiter();
        }
        self.watch_selection(program);
        let tally = program.tallies.get_mut(&tid);
        tally.is_some_and(|tally| self.slots[index].keep_up(&mut self.cache, tally))
    }

    /// Answers the request in slot `index`. `None` if it makes no sense: the target has overwritten the slot.
    pub(super) fn answer(&mut self, index: usize, program: &mut Program) -> Option<Answer> {
        let slot = &self.slots[index];
        let (tid, tag) = (slot.tid?, slot.get(TAG) as u32);
        let errand = self.cache.books.errands.get(tag as usize).copied();
        let request = slot.half(HOLD).load(Acquire);
        let why = match (request, errand) {
            (0, _) => return Some(Answer::Go),
            (ASK_ROOM, _) => Pause::LogFull,
            (ASK_GATE, _) | (ASK_ERRAND, Some(Errand::Open(_) | Errand::Stale { .. })) => Pause::Translating,
            _ => Pause::Other,
        };
        let needs_review = request == ASK_AFTER_CALL && self.needs_review(index, program);
        let slot = &mut self.slots[index];
        if self.cache.runtime.stamps {
            slot.pause(&mut self.cache, program.tallies.get_mut(&tid)?, slot.get(PAUSED), why);
        }
        let resume = match (request, errand) {
            (ASK_ROOM, _) => {
                slot.make_room_in_log(&mut self.cache, program.tallies.get_mut(&tid)?);
                return Some(Answer::Go);
            }
            (ASK_TREE_ROOM, _) => {
                if !slot.tree.make_room(slot) {
                    slot.renew_frames(&mut self.cache, program.tallies.get_mut(&tid)?);
                }
                return Some(Answer::Go);
            }
            (ASK_GATE, _) => self.cache.open_gate(&mut program.code, tag, slot.get(KEY))?,
            (ASK_ERRAND, Some(Errand::Open(door))) => self.cache.open_door(&mut program.code, door),
            (ASK_ERRAND | ASK_BEFORE_CALL, Some(Errand::Detour(address))) => {
                return Some(Answer::Halt(address));
            }
            (ASK_ERRAND, Some(Errand::Special { address, special: Special::Marker, .. }))
                if super::marking::needs_tracer(self.cache.mode, program, tid, slot.get(aside(0))) =>
            {
                return Some(Answer::Halt(address));
            }
            (ASK_AFTER_CALL, _) if needs_review => return Some(Answer::Review),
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
                slot.catch_up(&mut self.cache, program.tallies.get_mut(&tid)?);
                let mut registers = self.set_aside(index);
                self.stand_in(index, program, request, errand, &mut registers)?;
                let resume = self.land(index, program, registers.rip)?;
                // Only now: a thread that escapes meanwhile starts from the registers that it has put there.
                self.put_aside(index, &mut registers);
                resume
            }
        };
        self.slots[index].set(RESUME, self.cache.address_of(resume));
        Some(Answer::Go)
    }

    /// Whether the system call that the thread in slot `index` has reported is more than the service can finish.
    fn needs_review(&self, index: usize, program: &Program) -> bool {
        let registers = self.set_aside(index);
        let call = self.call_of(index, &registers);
        self.slots[index].tid.is_some_and(|tid| {
            hooks::review(program, tid, &call, registers.result(), self.mapped_bytes()).is_some()
                || Interrupted::is_possible(Tracee(tid), call, registers.result())
        })
    }

    /// The system call that the thread in slot `index` has made, and that has left `registers`.
    pub(super) fn call_of(&self, index: usize, registers: &Registers) -> SystemCall {
        SystemCall { number: (self.slots[index].get(NUMBER) as i32).into(), ..registers.coming_system_call() }
    }

    /// The program's general registers during a request.
    pub(super) fn set_aside(&self, index: usize) -> Registers {
        let mut registers = Registers::default();
        (0..16).for_each(|register| *registers.numbered(register) = self.slots[index].get(aside(register)));
        registers
    }

    pub(super) fn put_aside(&self, index: usize, registers: &mut Registers) {
        (0..16).for_each(|register| self.slots[index].set(aside(register), *registers.numbered(register)));
    }

    /// Does for one instruction what the stepper would, and sets `registers` to follow it.
    fn stand_in(
        &mut self,
        index: usize,
        program: &mut Program,
        request: u32,
        errand: Option<Errand>,
        registers: &mut Registers,
    ) -> Option<()> {
        let slot = &mut self.slots[index];
        let tid = slot.tid?;
        match (request, errand) {
            (ASK_RETURN | ASK_SWITCH, _) => {
                (registers.rip, registers.rsp) = (slot.get(KEY), registers.rsp.wrapping_add(8));
                let calls = &mut program.tallies.get_mut(&tid)?.calls;
                // Some runtimes move the return address, to add or drop arguments.
                let is_expected = request == ASK_RETURN && slot.tree.expects_return_to(calls, registers.rip);
                let from =
                    if is_expected { calls.now().slot() } else { registers.rsp.wrapping_sub(8) as u32 };
                // The name of generated code was looked up when it was translated, and that reads files.
                let arrival = match self.cache.is_entered_at(registers.rip) {
                    true => program.code.found_again_at(registers.rip),
                    false => program.code.found_at(registers.rip),
                };
                program.arrive_from(tid, arrival, from, registers);
            }
            (ASK_ERRAND, Some(Errand::Leap { address, arrival })) => {
                registers.rip = address;
                program.arrive(tid, arrival, registers);
            }
            (ASK_ERRAND, Some(Errand::Special { address, length, special })) => {
                registers.rip = address;
                program.perform(tid, special, length, registers, |tally, marker| {
                    self.prepare_for(tid, tally, marker)
                });
                self.pass_notices_on(program);
            }
            (ASK_AFTER_CALL, Some(Errand::Detour(address))) => {
                let call = self.call_of(index, registers);
                (registers.rip, registers.rcx) = (address + 2, address + 2);
                let change = hooks::finish(program, tid, address, &call, registers);
                self.follow_change(program, change);
            }
            (ASK_AFTER_SIGNAL, Some(Errand::Detour(address))) => {
                registers.rip = slot.get(KEY);
                program.return_from_signal(tid, address, slot.get(SIGNAL_FRAME), registers);
            }
            _ => return None,
        }
        Some(())
    }

    /// Where the thread in slot `index`, which has been caught up with, goes on at `address`.
    pub(super) fn land(&mut self, index: usize, program: &mut Program, address: u64) -> Option<Offset> {
        let slot = &mut self.slots[index];
        let spot = self.cache.spot(&mut program.code, address);
        slot.enter(&self.cache, program.tallies.get_mut(&slot.tid?)?, spot.region, spot.point);
        Some(spot.offset)
    }
}

fn aside(register: u8) -> i32 {
    if TAKEN & 1 << register != 0 { spill(register) } else { ASIDE + 8 * i32::from(register) }
}
