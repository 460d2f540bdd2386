//! Builds a flow graph from the code of one function that direct branches reach from one address.

use super::footprint::Footprint;
use super::graph::{BasicBlock, DecodedInstruction, FlowGraph, Successor, Terminator, Treatment};
use super::idioms::{loads_stack_pointer, may_write_code, returns_by_jump};
use super::relocate::uses_stolen_register;
use super::simulated_blocks::BlockNeeds;
use super::source::{CodeKind, CodeSource, FunctionFacts, InstructionClass};
use iced_x86::{Code, Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, Register};
use std::ops::Range;
use whycpu_address::RunAddress;

/// The most that a block of changeable code can check, since the check uses 8-bit displacements.
pub const MAX_CHECKED_BYTES: u64 = 128;
/// The most that several blocks check together. More would mostly be code that a branch then passes over.
const MAX_SHARED_CHECK_BYTES: u64 = 80;
/// So that the 16-bit length of a recovery range can span any block.
const MAX_BLOCK_BYTES: u64 = 1 << 15;
const MAX_INSTRUCTION_BYTES: u64 = 15;

/// What bounds the search for a fragment's code.
pub struct SearchLimits<'a> {
    pub function: &'a FunctionFacts,
    /// The addresses that a 32-bit displacement reaches from anywhere in the cache.
    pub reach: Range<RunAddress>,
    pub max_instructions: usize,
    /// Whether the block at an address is to be no part of the fragment.
    pub leaves_out: &'a dyn Fn(RunAddress) -> bool,
    /// As in [`Instrumentation`](crate::Instrumentation).
    pub simulated_block_bytes: Option<u8>,
}

impl FlowGraph {
    /// Replaces the graph with the code that is reached from `entry`, and from such `others` as are in range.
    pub fn discover(
        &mut self,
        source: &mut impl CodeSource,
        limits: &SearchLimits,
        entry: RunAddress,
        others: &[RunAddress],
    ) {
        self.clear(entry);
        if !source.covers(entry) {
            // Nothing can run there, so the step will give the program the fault that it is due.
            return self.blocks.push(BasicBlock::new(entry..entry, 0..0, Terminator::SingleStep));
        }
        self.pending.extend(others);
        self.decode_run(source, limits, entry);
        while let Some(address) = self.pending.pop() {
            if let Some(index) = self.reader.index(address) {
                self.instructions[index].starts_block = true;
            } else if self.may_decode(source, limits, address) && !(limits.leaves_out)(address) {
                self.decode_run(source, limits, address);
            }
        }
        self.form_blocks(entry);
        self.find_dead_flags();
        if limits.function.is_changeable {
            // Until a block has checked itself, it may have become code that reads the flags.
            self.blocks.iter_mut().for_each(|block| block.flags_dead = false);
            self.share_checks();
        }
    }

    fn clear(&mut self, entry: RunAddress) {
        self.instructions.iter().for_each(|old| self.reader.set_index(old.address(), None));
        self.instructions.clear();
        self.footprints.clear();
        self.blocks.clear();
        self.rewriter.clear();
        (self.moves_stack, self.follows_stack_switch, self.returns_by_jump) = Default::default();
        self.reader.centre_on(entry);
    }

    fn may_decode(&self, source: &impl CodeSource, limits: &SearchLimits, address: RunAddress) -> bool {
        self.instructions.len() < limits.max_instructions
            && self.reader.holds(address)
            && source.covers(address)
    }

    /// Decodes from `start` to the first instruction that ends a block.
    fn decode_run(&mut self, source: &mut impl CodeSource, limits: &SearchLimits, start: RunAddress) {
        let (mut address, mut needs) = (start, BlockNeeds::default());
        loop {
            let mut decoded = self.decode(source, limits, address);
            decoded.starts_block = address == start;
            if let Some(max_bytes) = limits.simulated_block_bytes {
                let linked = limits.function.bias.linked(address);
                let footprint = Footprint::of(&decoded.instruction, linked, &mut self.rewriter.info);
                decoded.starts_block |= needs.are_final() || !needs.with(&decoded, &footprint).fit(max_bytes);
                needs = if decoded.starts_block { BlockNeeds::default() } else { needs }
                    .with(&decoded, &footprint);
                self.footprints.push(footprint);
            }
            let next = decoded.next_address();
            self.reader.set_index(address, Some(self.instructions.len()));
            // Code that can change is checked block by block, and a store may have just changed what follows.
            let needs_check = limits.function.is_changeable
                && (next - start > MAX_CHECKED_BYTES - MAX_INSTRUCTION_BYTES
                    || may_write_code(&decoded.instruction));
            if needs_check
                || next - start > MAX_BLOCK_BYTES
                || self.reader.index(next).is_some()
                || !self.may_decode(source, limits, next)
            {
                decoded.terminator.get_or_insert(Terminator::FallThrough(Successor::Outside(next)));
            }
            let terminator = decoded.terminator;
            self.instructions.push(decoded);
            if let Some(mut terminator) = terminator {
                return terminator.each_successor(|successor| self.pending.extend(successor.outside()));
            }
            address = next;
        }
    }

    fn decode(
        &mut self,
        source: &mut impl CodeSource,
        limits: &SearchLimits,
        address: RunAddress,
    ) -> DecodedInstruction {
        let bytes = self.reader.code_at(source, address);
        let mut decoder = Decoder::with_ip(64, bytes, address.0, DecoderOptions::NONE);
        let instruction = decoder.decode();
        let class = source.classify(&instruction, bytes);
        let mut terminator = terminator_of(&instruction, class);
        let is_relative = instruction.is_ip_rel_memory_operand();
        self.returns_by_jump |= returns_by_jump(&instruction, &self.instructions);
        // The first stub of a PLT pushes arguments for the dynamic linker, which jumps on from there.
        self.moves_stack |= loads_stack_pointer(&instruction)
            || self.returns_by_jump
            || instruction.code() == Code::Push_rm64 && is_relative && limits.function.kind == CodeKind::Part;
        let treatment = match terminator {
            Some(Terminator::Call { .. } | Terminator::IndirectJump) if !instruction.is_call_near() => {
                self.rewriter.load_target(&instruction).map(Treatment::Rewrite)
            }
            Some(_) => Some(Treatment::Copy),
            None if class == InstructionClass::Repeated => Some(Treatment::Repeat),
            None if uses_stolen_register(&instruction)
                || is_relative
                    && !limits.reach.contains(&RunAddress(instruction.ip_rel_memory_address())) =>
            {
                self.rewriter.rewrite(&instruction).map(Treatment::Rewrite)
            }
            None if is_relative => Some(Treatment::CopyRipRelative(
                decoder.get_constant_offsets(&instruction).displacement_offset() as u8,
            )),
            None => Some(Treatment::Copy),
        };
        let treatment = treatment.unwrap_or_else(|| {
            terminator = Some(Terminator::SingleStep);
            Treatment::Copy
        });
        DecodedInstruction { instruction, treatment, starts_block: false, block: None, terminator }
    }

    /// Cuts the instructions into blocks, and points each successor that lies in the graph at its block.
    fn form_blocks(&mut self, entry: RunAddress) {
        let mut first = 0;
        for (index, decoded) in self.instructions.iter().enumerate() {
            let next_block = self.instructions.get(index + 1).filter(|following| following.starts_block);
            let fall_through =
                next_block.map(|next| Terminator::FallThrough(Successor::Outside(next.address())));
            let Some(terminator) = decoded.terminator.or(fall_through) else { continue };
            let (end, end_index) = match terminator.is_after_block() {
                true => (decoded.address(), index),
                false => (decoded.next_address(), index + 1),
            };
            self.blocks.push(BasicBlock::new(
                self.instructions[first].address()..end,
                first..end_index,
                terminator,
            ));
            first = index + 1;
        }
        // The distance wraps, so the blocks below the entry come last.
        self.blocks.sort_unstable_by_key(|block| block.addresses.start - entry);
        for (block, number) in self.blocks.iter().zip(0..) {
            self.instructions[block.instructions.start].block = Some(number);
        }
        let block_at = |address| self.instructions[self.reader.index(address)?].block.map(usize::from);
        for block in &mut self.blocks {
            block.terminator.each_successor(|successor| {
                *successor = successor.outside().and_then(block_at).map_or(*successor, Successor::Block)
            });
        }
    }

    /// A block needs no check of its own if only a branch that is not taken leads to it. There was no store since
    /// the last check, or that would have ended the block before the branch.
    fn share_checks(&mut self) {
        let predecessors = self.predecessor_counts();
        let mut checked_from = self.blocks[0].addresses.start;
        for (index, &predecessors) in predecessors.iter().enumerate().skip(1) {
            let before = self.blocks[index - 1].terminator;
            let block = &mut self.blocks[index];
            block.shares_check = matches!(before, Terminator::Branch { next, .. } if next == Successor::Block(index))
                && predecessors == 1
                && !block.terminator.is_after_block()
                && block.addresses.end - checked_from <= MAX_SHARED_CHECK_BYTES;
            if !block.shares_check {
                checked_from = block.addresses.start;
            }
        }
    }

    /// For each block, how many edges of the graph lead to it.
    pub fn predecessor_counts(&self) -> Vec<u32> {
        let mut counts = vec![0; self.blocks.len()];
        for mut terminator in self.blocks.iter().map(|block| block.terminator) {
            terminator.each_successor(|next| next.block().into_iter().for_each(|block| counts[block] += 1));
        }
        counts
    }
}

/// How `instruction` ends a block, if it does.
#[inline]
fn terminator_of(instruction: &Instruction, class: InstructionClass) -> Option<Terminator> {
    let next = Successor::Outside(RunAddress(instruction.next_ip()));
    let direct = Successor::Outside(RunAddress(instruction.near_branch64()));
    Some(match (class, instruction.flow_control()) {
        (InstructionClass::SystemCall, _) => Terminator::SystemCall { next },
        (InstructionClass::Emulated(emulation), _) => Terminator::Emulated(emulation),
        (InstructionClass::SingleStepped, _) => Terminator::SingleStep,
        (_, FlowControl::Next) if instruction.memory_base() != Register::EIP => return None,
        _ if instruction.is_jmp_short_or_near() => Terminator::Jump(direct),
        (_, FlowControl::ConditionalBranch) => Terminator::Branch { taken: direct, next },
        _ if instruction.is_call_near() || instruction.is_call_near_indirect() => Terminator::Call { next },
        _ if instruction.is_jmp_near_indirect() => Terminator::IndirectJump,
        _ if instruction.mnemonic() == Mnemonic::Ret => Terminator::Return,
        // Unknown instructions, traps, far transfers and transactions.
        _ => Terminator::SingleStep,
    })
}
