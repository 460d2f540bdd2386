//! The packets that move the flow: TNT, TIP, FUP, PSB headers and overflows.

use super::cursor::{FlowState, Walker};
use super::{Cause, Class, Event, Note};
use crate::packet::{Outcomes, Packet};

impl Walker<'_, '_> {
    #[inline(always)]
    pub(super) fn take(&mut self, packet: Packet) {
        match packet {
            Packet::Tnt(outcomes) => self.take_outcomes(outcomes),
            Packet::Tip(ip) => {
                let target = ip.expand(&mut self.cursor.last_ip);
                self.take_target(target);
            }
            Packet::Pad => {}
            _ => self.take_other(packet),
        }
    }

    #[inline(never)]
    fn take_other(&mut self, packet: Packet) {
        if self.take_state(packet) {
            return;
        }
        self.cursor.clock.update(packet);
        let address = packet.ip().and_then(|ip| ip.expand(&mut self.cursor.last_ip));
        match (packet, address) {
            (Packet::Psb, _) => (self.cursor.header, self.cursor.last_ip) = (Some(None), 0),
            (Packet::PsbEnd, _) => self.end_header(),
            (Packet::Fup(_), _) if self.cursor.header.is_some() => self.cursor.header = Some(address),
            (Packet::Fup(_), Some(address)) => self.take_address(address),
            (Packet::TipPge(_), Some(address)) => self.enable(address),
            (Packet::Fup(_) | Packet::TipPge(_), None) => self.fail(Cause::NoAddress),
            (Packet::TipPgd(_), _) => self.disable(address),
            (Packet::ModeTsx { inside, .. }, _) if self.cursor.header.is_some() => {
                self.cursor.speculative = inside;
            }
            (Packet::ModeTsx { inside: true, .. }, _) => self.note_at_next_address(Note::Transaction),
            (Packet::ModeTsx { aborted: true, .. }, _) => self.note_at_next_address(Note::Aborted),
            (Packet::ModeTsx { .. }, _) => self.note_at_next_address(Note::Committed),
            (Packet::Ovf, _) => {
                self.note(Note::Overflow);
                self.cursor.returns.clear();
                (self.cursor.flow, self.cursor.header, self.cursor.located) =
                    (FlowState::Overflowed, None, None);
            }
            (Packet::Stop, _) => {
                self.note(Note::Stopped);
                self.cursor.flow = FlowState::Off;
            }
            _ if packet.has_ip() => self.note_at_next_address(Note::Packet(packet)),
            (Packet::Ptw { .. }, _) if self.is_on() => {
                self.follow_through(Class::Ptwrite).unwrap_or_else(|cause| self.fail(cause));
                self.note(Note::Packet(packet));
            }
            _ => self.note(Note::Packet(packet)),
        }
    }

    fn is_on(&self) -> bool {
        matches!(self.cursor.flow, FlowState::On | FlowState::Announced)
    }

    #[inline]
    pub(super) fn take_outcomes(&mut self, outcomes: Outcomes) {
        match self.cursor.flow {
            FlowState::On | FlowState::Announced => {
                self.cursor.flow = FlowState::On;
                self.follow_outcomes(outcomes).unwrap_or_else(|cause| self.fail(cause));
            }
            FlowState::Off | FlowState::Interrupted => self.fail(Cause::OutOfPlace),
            FlowState::Lost | FlowState::Overflowed => self.cursor.flow = FlowState::Lost,
        }
    }

    #[inline]
    fn take_target(&mut self, target: Option<u64>) {
        match (self.cursor.flow, target) {
            (FlowState::On | FlowState::Announced, Some(target)) => match self.follow_target(target) {
                Ok(()) => self.cursor.flow = FlowState::On,
                Err(cause) => self.fail_and_resync(cause, target),
            },
            (FlowState::Interrupted, Some(target)) => self.take_interrupt(target),
            (FlowState::Off, Some(target)) => self.fail_and_resync(Cause::OutOfPlace, target),
            (FlowState::Lost | FlowState::Overflowed, Some(target)) => self.resync(target),
            (FlowState::Lost | FlowState::Overflowed, None) => {}
            (_, None) => self.fail(Cause::NoAddress),
        }
    }

    /// Takes a FUP packet outside a PSB header.
    fn take_address(&mut self, address: u64) {
        let (located, follows_overflow) =
            (self.cursor.located.take(), self.cursor.flow == FlowState::Overflowed);
        let aborts = located == Some(Some(Note::Aborted));
        let was_misled = aborts && self.errata.bdm64 && self.is_on() && !self.can_reach(address);
        match self.cursor.flow {
            _ if was_misled => self.land(address),
            FlowState::Off if located.is_some() => {}
            FlowState::Off | FlowState::Interrupted => self.fail_and_resync(Cause::OutOfPlace, address),
            _ => self.arrive(address),
        }
        match located {
            Some(Some(note @ Note::Packet(Packet::Ptw { .. }))) if self.is_on() => {
                self.follow_through(Class::Ptwrite).unwrap_or_else(|cause| self.fail(cause));
                self.note(note);
            }
            Some(Some(note)) => self.note(note),
            Some(None) if self.is_on() => self.land(address),
            _ => {}
        }
        if self.is_on() && (aborts || located.is_none() && !follows_overflow) {
            self.cursor.flow = FlowState::Interrupted;
        }
    }

    fn end_header(&mut self) {
        let Some(address) = self.cursor.header.take() else { return self.fail(Cause::OutOfPlace) };
        if std::mem::take(&mut self.cursor.is_repeating) {
            self.land(address.unwrap_or(0));
            self.emit(Event::Task(self.cursor.task));
            if address.is_some() {
                self.emit(Event::Continued(self.here()));
                self.cursor.flow = FlowState::Announced;
            }
            return;
        }
        match (self.cursor.flow, address) {
            (FlowState::Off, Some(address)) => {
                self.land(address);
                self.cursor.flow = FlowState::Announced;
                self.emit(Event::Enabled(self.here()));
            }
            (_, Some(address)) => {
                self.arrive(address);
                self.land(address);
            }
            (flow, None) => {
                if matches!(flow, FlowState::On | FlowState::Interrupted) {
                    self.fail(Cause::OutOfPlace);
                }
                self.enter_next_mode();
                self.cursor.flow = FlowState::Off;
            }
        }
    }

    fn enable(&mut self, address: u64) {
        let is_repeated = self.cursor.flow == FlowState::Announced && self.here().address == address;
        if matches!(self.cursor.flow, FlowState::On | FlowState::Interrupted) {
            self.fail(Cause::OutOfPlace);
        }
        if self.cursor.flow == FlowState::Lost {
            self.settle_returns(address);
        }
        if let Some(Some(note)) = self.cursor.located.take() {
            self.note(note);
        }
        self.land(address);
        self.cursor.flow = FlowState::On;
        if !is_repeated {
            self.emit(Event::Enabled(self.here()));
        }
    }

    fn disable(&mut self, target: Option<u64>) {
        let block = *self.graph.block(self.at);
        let is_skd022 = self.errata.skd022 && block.exit == Class::EnterGuest && block.instructions == 1;
        match self.cursor.flow {
            FlowState::Interrupted if !is_skd022 => {
                self.emit(Event::Disabled { at: self.here(), interrupted: true })
            }
            FlowState::On | FlowState::Announced | FlowState::Interrupted => match self.follow_out(target) {
                Ok(at) => self.emit(Event::Disabled { at, interrupted: false }),
                Err(cause) => self.fail(cause),
            },
            FlowState::Off | FlowState::Lost | FlowState::Overflowed => {}
        }
        if self.cursor.flow == FlowState::Lost {
            self.cursor.returns.clear();
        }
        (self.cursor.flow, self.cursor.located) = (FlowState::Off, None);
    }

    /// Follows the flow up to `address`, which a packet has named as the next instruction.
    fn arrive(&mut self, address: u64) {
        if matches!(self.cursor.flow, FlowState::Lost | FlowState::Overflowed) {
            self.resync(address);
        } else if let Err(cause) = self.follow_to(address) {
            self.fail_and_resync(cause, address);
        }
    }

    #[cold]
    fn fail_and_resync(&mut self, cause: Cause, address: u64) {
        self.fail(cause);
        self.resync(address);
    }

    #[cold]
    fn resync(&mut self, address: u64) {
        self.land(address);
        self.cursor.flow = FlowState::Announced;
        if self.graph.block(self.at).instructions > 0 {
            self.settle_returns(address);
            self.emit(Event::Resynced(self.here()));
        }
    }

    /// Drops the return addresses that undecoded code may have popped, unless that code was an interrupt that
    /// returns to `address`.
    fn settle_returns(&mut self, address: u64) {
        if self.cursor.left_at.take() != Some(address) {
            self.cursor.returns.unwind_to(address);
        }
    }

    /// Reports `note` where the next FUP packet says. While tracing is off there may be none.
    fn note_at_next_address(&mut self, note: Note) {
        if self.cursor.flow == FlowState::Off {
            self.note(note);
            self.cursor.located = Some(None);
        } else if let Some(Some(earlier)) = self.cursor.located.replace(Some(note)) {
            self.note(earlier);
        }
    }

    fn note(&mut self, note: Note) {
        self.emit(Event::Note(note));
        if matches!(note, Note::Transaction | Note::Committed | Note::Aborted) {
            self.cursor.speculative = note == Note::Transaction;
        }
    }
}
