//! The packets that change time, mode or task, and move no instruction.

use super::cursor::{FlowState, Walker};
use super::{Event, Note, Task, bitness};
use crate::THREAD_MARK;
use crate::packet::Packet;

impl Walker<'_, '_> {
    /// Takes `packet` if it changes only the time, the mode or the task. Returns whether it did.
    #[inline]
    pub fn take_state(&mut self, packet: Packet) -> bool {
        match packet {
            Packet::Pad | Packet::Vmcs(_) => {}
            Packet::Cyc(_) | Packet::Mtc(_) | Packet::Tma { .. } => self.take_time(packet),
            Packet::Tsc(_) => {
                self.take_time(packet);
                if self.cursor.has_new_time {
                    self.push_time(true);
                }
            }
            Packet::Cbr(ratio) => {
                if self.cursor.clock.ratio() != Some(ratio) && !self.cursor.is_repeating {
                    self.emit(Event::Note(Note::Frequency(ratio)));
                }
                self.take_time(packet);
            }
            Packet::Mnt(payload) if payload >> 32 == THREAD_MARK.into() => {
                // The header's PIP packet comes first, and names the process.
                self.enter_next_mode();
                self.switch_task(Task { tid: payload as u32, ..self.cursor.task });
            }
            Packet::Mnt(_) => {}
            Packet::Pip { cr3, .. } => self.cursor.next_cr3 = Some(cr3),
            Packet::ModeExec { long, default_32, .. } => {
                self.cursor.next_bitness = Some(bitness(long, default_32));
                if self.cursor.header.is_none()
                    && matches!(self.cursor.flow, FlowState::On | FlowState::Announced | FlowState::Off)
                {
                    self.cursor.located.get_or_insert(None);
                }
            }
            _ => return false,
        }
        true
    }

    #[inline]
    fn take_time(&mut self, packet: Packet) {
        let clock = &mut self.cursor.clock;
        let before = (clock.now(), clock.lost());
        clock.update(packet);
        self.cursor.has_new_time |= before != (clock.now(), clock.lost());
        let (schedule, now) = (&self.trace.schedule, self.cursor.clock.now());
        if schedule.get(self.cursor.scheduled).is_some_and(|&(from, _)| from <= now) {
            self.cursor.scheduled = schedule.partition_point(|&(from, _)| from <= now);
            self.switch_task(schedule[self.cursor.scheduled - 1].1);
            self.at = self.graph.find(self.here().address, self.cursor.mode);
        }
    }

    /// Goes to `address`, in the mode and address space that packets have announced.
    #[inline]
    pub fn land(&mut self, address: u64) {
        if self.cursor.next_bitness.is_some() || self.cursor.next_cr3.is_some() {
            self.enter_next_mode();
            self.cursor.located.take_if(|note| note.is_none());
        }
        self.at = self.graph.find(address, self.cursor.mode);
    }

    #[cold]
    pub(super) fn enter_next_mode(&mut self) {
        if let Some(bitness) = self.cursor.next_bitness.take().filter(|&it| it != self.cursor.mode.bitness) {
            self.cursor.mode.bitness = bitness;
            self.cursor.returns.forget_blocks();
        }
        if let Some(cr3) = self.cursor.next_cr3.take().filter(|&cr3| Some(cr3) != self.cursor.cr3) {
            self.cursor.cr3 = Some(cr3);
            self.emit(Event::Paging(cr3));
            if let Some(task) = self.graph.code().process(self.cursor.mode.space, cr3) {
                self.switch_task(task);
            }
        }
    }

    fn switch_task(&mut self, task: Task) {
        if task != self.cursor.task {
            (self.cursor.task, self.cursor.mode.space) = (task, task.space);
            self.cursor.returns.forget_blocks();
            self.emit(Event::Task(task));
        }
    }
}
