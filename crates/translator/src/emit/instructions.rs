//! Emits the instructions that do not transfer control, and notes for state recovery where each lies.

use super::blocks::FragmentEmitter;
use crate::decode::{DecodedInstruction, RepOperands, Treatment};
use crate::layout::{CacheOffset, RegisterSet};
use crate::sequences::RecordContents;
use crate::tables::{RangeKind, RecoveryRange, SiteEvent};

impl<A: Copy> FragmentEmitter<'_, A> {
    pub(super) fn instructions(&mut self, mut rest: &[DecodedInstruction]) {
        while let Some(first) = rest.first() {
            // Most are copied as they are, a run at a time, unless added code has to go between them.
            let longest = if self.emitted.simulated.is_some() { 1 } else { rest.len() };
            let plain = rest[..longest]
                .iter()
                .take_while(|decoded| matches!(decoded.treatment, Treatment::Copy))
                .count();
            if self.emitted.simulated.is_some() {
                self.log_accesses();
            }
            if let Some(last) = rest[..plain].last() {
                self.copy(self.graph.reader.decoded(first.address()..last.next_address()));
            } else {
                self.instruction(first);
            }
            self.emitted.point.done += plain.max(1) as u16;
            rest = &rest[plain.max(1)..];
        }
    }

    fn instruction(&mut self, decoded: &DecodedInstruction) {
        let bytes = self.graph.reader.decoded(decoded.address()..decoded.next_address());
        let start = self.code.here();
        match decoded.treatment {
            Treatment::Copy => self.copy(bytes),
            Treatment::CopyRipRelative(at) => {
                self.copy(bytes);
                let next = self.base + self.code.here().into();
                let displacement = decoded.instruction.ip_rel_memory_address().wrapping_sub(next.0);
                self.code.overwrite(start + CacheOffset::from(at), (displacement as u32).to_le_bytes());
            }
            Treatment::Rewrite(_) => self.rewritten(decoded, start),
            Treatment::Repeat if !self.fragment.is_counted => self.copy(bytes),
            Treatment::Repeat => {
                let (function, operands) = (self.function.key, RepOperands::of(&decoded.instruction));
                let address = self.function.bias.linked(decoded.address());
                let moving = self.log_repeat_start();
                let start = self.code.here();
                self.log_rcx(SiteEvent::RepStart { function, address, operands });
                let core = self.code.here();
                self.code.put(bytes);
                self.mark(core, self.code.here(), RangeKind::Repeat { prologue: (core - start) as u8 });
                if operands.may_stop_early {
                    self.log_rcx(SiteEvent::RepEnd);
                }
                moving.into_iter().for_each(|register| {
                    self.log_register(SiteEvent::RepDone { function, address }, register)
                });
            }
        }
    }

    fn log_rcx(&mut self, event: SiteEvent<A>) {
        self.code.log_in_place(self.routines, self.tables.add_site(event, 0), RecordContents::Rcx);
    }

    #[inline]
    fn copy(&mut self, bytes: &[u8]) {
        let start = self.code.here();
        self.code.put(bytes);
        match self.fragment.recovery.last_mut() {
            Some(range)
                if range.kind == RangeKind::Copied
                    && range.start + CacheOffset::from(range.length) == start
                    && range.point.block == self.emitted.point.block =>
            {
                range.length += bytes.len() as u16;
            }
            _ => self.mark(start, self.code.here(), RangeKind::Copied),
        }
    }

    /// Emits the replacement of an instruction whose code began at `start`.
    pub(super) fn rewritten(&mut self, decoded: &DecodedInstruction, start: CacheOffset) {
        if let Treatment::Rewrite(rewritten) = &decoded.treatment {
            let here = self.code.here();
            self.code.put(self.graph.rewriter.bytes(rewritten));
            let core = here + CacheOffset::from(rewritten.core.start);
            let kind = RangeKind::Replaced { spilled: rewritten.spilled, prologue: (core - start) as u8 };
            self.mark(core, here + CacheOffset::from(rewritten.core.end), kind);
        }
    }

    /// Notes that a thread from `core` up to here is natively before the instruction whose code began at `start`.
    pub(super) fn mark_replaced(&mut self, start: CacheOffset, core: CacheOffset, spilled: RegisterSet) {
        self.mark(core, self.code.here(), RangeKind::Replaced { spilled, prologue: (core - start) as u8 });
    }

    fn mark(&mut self, start: CacheOffset, end: CacheOffset, kind: RangeKind) {
        let (length, point) = ((end - start) as u16, self.emitted.point);
        self.fragment.recovery.push(RecoveryRange { start, length, point, kind });
    }
}
