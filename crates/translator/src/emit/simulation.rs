//! Emits what a block logs for the simulator, and tells the simulator's table of the block.

use super::blocks::FragmentEmitter;
use crate::decode::{BasicBlock, Borrowed, Footprint, Index};
use crate::layout::{Gpr, RegisterSet};
use crate::sequences::RecordContents;
use crate::tables::{Repeated, SiteEvent, SiteId};
use whycpu_simulator::{Branch, Instruction};

/// The block that is being emitted, while it has registers borrowed.
#[derive(Clone, Copy)]
pub(super) struct SimulatedBlock {
    borrowed: Borrowed,
    accesses_left: usize,
}

impl<A: Copy> FragmentEmitter<'_, A> {
    /// Logs that `block` begins, and borrows registers for it. A `system_call` of this length may follow it.
    pub(super) fn begin_simulated_block(
        &mut self,
        block: &BasicBlock,
        system_call: Option<usize>,
        site: SiteId,
    ) {
        let footprints = &self.graph.footprints[block.instructions.clone()];
        let branch = footprints.last().map_or(Branch::None, |last| last.branch);
        // The other instructions that follow a block are simulated by whoever carries them out.
        let following =
            system_call.map(|length| Instruction { length: length as u8, ..Instruction::default() });
        let operands = footprints.iter().flat_map(Footprint::logged_operands);
        self.tables.simulated.add(
            site,
            block.addresses.start.0,
            footprints.iter().map(|footprint| footprint.fixed).chain(following),
            operands.flat_map(|operand| std::iter::repeat_n(operand.access, operand.lanes().into())),
            branch,
        );
        let accesses = footprints.iter().map(Footprint::accesses).sum();
        let needs_registers = accesses > 0 || matches!(branch, Branch::Conditional(_));
        let borrowed = self.graph.spare_registers(block).filter(|_| needs_registers);
        borrowed.into_iter().for_each(|borrowed| self.code.begin_accesses(borrowed, accesses));
        let spilled = borrowed.map_or(RegisterSet::EMPTY, |it| RegisterSet::of(it.cursor).with(it.scratch));
        self.fragment.simulated.push((site, spilled));
        self.emitted.simulated =
            borrowed.map(|borrowed| SimulatedBlock { borrowed, accesses_left: accesses });
        self.emitted.point.is_simulated = true;
    }

    /// Logs the addresses that the next instruction is about to access.
    pub(super) fn log_accesses(&mut self) {
        let Some(footprint) = self.next_footprint() else { return };
        for operand in footprint.logged_operands() {
            let Some(SimulatedBlock { borrowed, accesses_left }) = &mut self.emitted.simulated else {
                return;
            };
            let start = self.code.here();
            self.code.log_operand(
                *borrowed,
                operand,
                *accesses_left,
                self.routines.instrumentation.streams_accesses(),
            );
            *accesses_left -= usize::from(operand.lanes());
            if let Index::Vector { .. } = operand.index {
                // So the emulator need not know vector registers.
                self.mark_replaced(start, start, RegisterSet::EMPTY);
            }
        }
    }

    /// Logs what the block's last instruction is about to do, if that transfers control, and gives the registers back.
    pub(super) fn end_simulated_block(&mut self, condition: Option<u8>) {
        self.log_accesses();
        let Some(SimulatedBlock { borrowed, .. }) = self.emitted.simulated.take() else { return };
        if let Some(condition) = condition {
            let start = self.code.here();
            self.code.log_condition(borrowed, condition);
            self.mark_replaced(start, start, RegisterSet::EMPTY);
        }
        self.code.end_accesses(borrowed);
    }

    /// Before a `rep` instruction, logs where it begins. Gives the register that tells afterwards how far it got.
    pub(super) fn log_repeat_start(&mut self) -> Option<Gpr> {
        let mut moving = None;
        for (operand, is_first) in self.next_footprint()?.operands().zip([true, false]) {
            let (access, register) = (operand.access, operand.base?);
            let repeated = Repeated { access, register, is_first, has_32_bits: operand.has_32_bits };
            self.log_register(SiteEvent::RepOperand(repeated), register);
            moving = Some(register);
        }
        moving
    }

    /// Logs the program's value of `register`.
    pub(super) fn log_register(&mut self, event: SiteEvent<A>, register: Gpr) {
        self.code.log_in_place(
            self.routines,
            self.tables.add_site(event, 0),
            RecordContents::Register(register),
        );
    }

    /// The footprint of the next instruction, if that is simulated and the block has one more.
    fn next_footprint(&self) -> Option<Footprint> {
        let block = &self.graph.blocks[usize::from(self.emitted.point.block)];
        self.graph
            .footprints
            .get(block.instructions.clone())?
            .get(usize::from(self.emitted.point.done))
            .copied()
    }
}
