//! Finds a region: the code of one function that can be reached from one address, and is not yet translated.

use super::region::Point;
use super::relocate::{Rewriter, Rewritten, uses_taken_register};
use super::sequences::MAX_CHECKED_BYTES;
use super::window::Window;
use crate::code::{Code, Place, Shape};
use crate::instruction::{Kind, Special, classify};
use iced_x86::{
    Code as Opcode, Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register, RflagsBits,
};
use std::ops::Range;

const STATUS_FLAGS: u32 =
    RflagsBits::OF | RflagsBits::SF | RflagsBits::ZF | RflagsBits::AF | RflagsBits::CF | RflagsBits::PF;

/// More would mostly check code that a branch then passes over.
const MAX_SHARED_CHECK_BYTES: u64 = 80;
/// So that a mark can span any block.
const MAX_BLOCK_BYTES: u64 = 1 << 15;

/// One instruction of the program.
pub struct Decoded {
    pub instruction: Instruction,
    pub treatment: Treatment,
    starts_block: bool,
    /// The number of the block that it starts, once those are formed.
    block: Option<u16>,
    /// Set on an instruction that ends a block by what it is.
    ending: Option<End>,
}

/// How an instruction gets into the cache.
pub enum Treatment {
    Copy,
    /// A copy, with the distance at this byte adjusted.
    CopyNear(u8),
    Rewrite(Rewritten),
    /// A copy between records of `rcx`.
    Repeat,
}

/// Where control goes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Block(usize),
    Outside(u64),
}

/// How a block ends.
#[derive(Clone, Copy, Debug)]
pub enum End {
    Next(Target),
    Jump(Target),
    Branch {
        taken: Target,
        next: Target,
    },
    Call {
        next: Target,
    },
    IndirectJump,
    Return,
    // The instruction that follows the block is no part of it, and is counted where it is carried out.
    SystemCall {
        next: Target,
    },
    /// The service carries it out.
    Special(Special),
    /// The tracer steps over it, in its original place.
    Detour,
}

/// Instructions that always run together.
#[derive(Clone)]
pub struct Block {
    pub addresses: Range<u64>,
    pub instructions: Range<usize>,
    pub end: End,
    /// The last instruction before which the flags do not matter, because it overwrites them all.
    pub flag_killer: Option<usize>,
    /// Whether the flags on entry will be overwritten unread, on every path.
    pub flags_dead: bool,
    /// Whether its branch's targets are swapped, and so its condition must be.
    pub is_inverted: bool,
    /// In code that can change, whether the check of the block before covers it too.
    pub shares_check: bool,
}

/// What bounds a search.
pub struct Scope<'a> {
    pub place: &'a Place,
    /// The addresses that a 32-bit distance reaches from anywhere in the cache.
    pub near: Range<u64>,
    pub max_instructions: usize,
    /// Whether the service carries out each switch of fibers. Logs do not tell in which order threads took turns
    /// with one.
    pub asks_at_switches: bool,
    /// Whether the code at an address is to be no part of the region.
    pub leaves_out: &'a dyn Fn(u64) -> bool,
}

/// A region before it is emitted. Its buffers serve one region after another.
pub struct Draft {
    pub instructions: Vec<Decoded>,
    /// The entry first, then in order of address, going round, until they are arranged.
    pub blocks: Vec<Block>,
    /// Whether its jumps and returns may land on another stack, or far up this one.
    pub moves_stack: bool,
    /// Whether it is entered by such a jump from its own function, and so may return on another stack.
    pub follows_leap: bool,
    /// Whether it jumps to an address that it has just popped.
    pub returns_by_jump: bool,
    /// Whether the code so far has loaded a fiber's stack pointer. `Some(false)` for good after a call.
    switches_fiber: Option<bool>,
    pub window: Window,
    pub rewriter: Rewriter,
    pending: Vec<u64>,
}

impl Draft {
    pub fn new() -> Self {
        let (instructions, blocks, pending) = Default::default();
        Self {
            instructions,
            blocks,
            pending,
            moves_stack: false,
            follows_leap: false,
            returns_by_jump: false,
            switches_fiber: None,
            window: Window::new(),
            rewriter: Rewriter::new(),
        }
    }

    /// Starts from `entry`, and from such `others` as are in reach.
    pub fn discover(&mut self, code: &Code, scope: &Scope, entry: u64, others: &[u64]) {
        self.instructions.iter().for_each(|old| self.window.set_index(old.instruction.ip(), None));
        self.instructions.clear();
        self.blocks.clear();
        self.rewriter.clear();
        (self.moves_stack, self.follows_leap, self.returns_by_jump, self.switches_fiber) = Default::default();
        self.window.centre_on(entry);
        if !scope.place.covers(entry) {
            let (addresses, end) = (entry..entry, End::Detour);
            self.blocks.push(Block {
                addresses,
                instructions: 0..0,
                end,
                flag_killer: None,
                flags_dead: false,
                is_inverted: false,
                shares_check: false,
            });
            return;
        }
        self.pending.extend(others);
        self.decode_run(code, scope, entry);
        while let Some(address) = self.pending.pop() {
            if let Some(index) = self.window.index(address) {
                self.instructions[index].starts_block = true;
            } else if self.may_decode(scope, address) && !(scope.leaves_out)(address) {
                self.decode_run(code, scope, address);
            }
        }
        self.form_blocks(entry);
        self.find_dead_flags();
        if scope.place.changeable {
            // Until a block has checked itself, it may have become code that reads the flags.
            self.blocks.iter_mut().for_each(|block| block.flags_dead = false);
            self.share_checks();
        }
    }

    /// A block needs no check of its own if only a branch that is not taken leads to it: there was no store since
    /// the last check, or that would have ended the block before the branch.
    fn share_checks(&mut self) {
        let mut ways_in = vec![0u32; self.blocks.len()];
        for mut end in self.blocks.iter().map(|block| block.end) {
            end.each_target(|target| target.block().into_iter().for_each(|block| ways_in[block] += 1));
        }
        let mut checked_from = self.blocks[0].addresses.start;
        for (index, &ways_in) in ways_in.iter().enumerate().skip(1) {
            let is_fallen_into = matches!(self.blocks[index - 1].end, End::Branch { next, .. } if next == Target::Block(index));
            let block = &mut self.blocks[index];
            let is_whole = !matches!(block.end, End::SystemCall { .. } | End::Special(_) | End::Detour);
            block.shares_check = is_fallen_into
                && ways_in == 1
                && is_whole
                && block.addresses.end - checked_from <= MAX_SHARED_CHECK_BYTES;
            if !block.shares_check {
                checked_from = block.addresses.start;
            }
        }
    }

    fn may_decode(&self, scope: &Scope, address: u64) -> bool {
        self.instructions.len() < scope.max_instructions
            && self.window.holds(address)
            && scope.place.covers(address)
    }

    /// Decodes from `start` to the first instruction that ends a block.
    fn decode_run(&mut self, code: &Code, scope: &Scope, start: u64) {
        let mut address = start;
        loop {
            let mut decoded = self.decode(code, scope, address);
            decoded.starts_block = address == start;
            let next = decoded.instruction.next_ip();
            self.window.set_index(address, Some(self.instructions.len()));
            // Code that can change is checked block by block, and may have just changed what follows.
            let needs_check = scope.place.changeable
                && (next - start > MAX_CHECKED_BYTES - 15 || may_write_code(&decoded.instruction));
            if needs_check
                || next - start > MAX_BLOCK_BYTES
                || self.window.index(next).is_some()
                || !self.may_decode(scope, next)
            {
                decoded.ending.get_or_insert(End::Next(Target::Outside(next)));
            }
            let ending = decoded.ending;
            self.instructions.push(decoded);
            if let Some(mut end) = ending {
                end.each_target(|target| self.pending.extend(target.outside()));
                return;
            }
            address = next;
        }
    }

    fn decode(&mut self, code: &Code, scope: &Scope, address: u64) -> Decoded {
        let bytes = self.window.code_at(&code.memory, address);
        let mut decoder = Decoder::with_ip(64, bytes, address, DecoderOptions::NONE);
        let instruction = decoder.decode();
        let mut kind = classify(&instruction, bytes, code, scope.place);
        if scope.asks_at_switches && !matches!(kind, Kind::Special(_)) {
            kind = end_of_switch(&instruction, &mut self.switches_fiber).map_or(kind, Kind::Special);
        }
        let (next, direct) =
            (Target::Outside(instruction.next_ip()), Target::Outside(instruction.near_branch64()));
        let mut ending = match (kind, instruction.flow_control()) {
            (Kind::SystemCall, _) => Some(End::SystemCall { next }),
            (Kind::Special(special), _) => Some(End::Special(special)),
            (Kind::Restartable, _) => Some(End::Detour),
            (_, FlowControl::Next) if instruction.memory_base() != Register::EIP => None,
            _ if instruction.is_jmp_short_or_near() => Some(End::Jump(direct)),
            (_, FlowControl::ConditionalBranch) => Some(End::Branch { taken: direct, next }),
            _ if instruction.is_call_near() || instruction.is_call_near_indirect() => {
                Some(End::Call { next })
            }
            _ if instruction.is_jmp_near_indirect() => Some(End::IndirectJump),
            _ if instruction.mnemonic() == Mnemonic::Ret => Some(End::Return),
            // Unknown instructions, traps, far transfers and transactions.
            _ => Some(End::Detour),
        };
        self.returns_by_jump |= returns_by_jump(&instruction, &self.instructions);
        // The first stub of a PLT pushes arguments for the dynamic linker, which jumps on from there.
        self.moves_stack |= loads_stack_pointer(&instruction)
            || self.returns_by_jump
            || instruction.code() == Opcode::Push_rm64
                && instruction.is_ip_rel_memory_operand()
                && scope.place.shape == Shape::Part;
        let is_relative = instruction.is_ip_rel_memory_operand();
        let treatment = match ending {
            Some(End::Call { .. } | End::IndirectJump) if !instruction.is_call_near() => {
                self.rewriter.load_target(&instruction).map(Treatment::Rewrite)
            }
            Some(_) => Some(Treatment::Copy),
            None if kind == Kind::Repeat => Some(Treatment::Repeat),
            None if uses_taken_register(&instruction)
                || is_relative && !scope.near.contains(&instruction.ip_rel_memory_address()) =>
            {
                self.rewriter.rewrite(&instruction).map(Treatment::Rewrite)
            }
            None if is_relative => Some(Treatment::CopyNear(
                decoder.get_constant_offsets(&instruction).displacement_offset() as u8,
            )),
            None => Some(Treatment::Copy),
        };
        let treatment = treatment.unwrap_or_else(|| {
            ending = Some(End::Detour);
            Treatment::Copy
        });
        Decoded { instruction, treatment, starts_block: false, block: None, ending }
    }

    fn form_blocks(&mut self, entry: u64) {
        let mut first = 0;
        for (index, decoded) in self.instructions.iter().enumerate() {
            let following = self.instructions.get(index + 1);
            let falls_into_block = following
                .filter(|following| following.starts_block)
                .map(|following| following.instruction.ip());
            let Some(end) = decoded.ending.or(falls_into_block.map(|next| End::Next(Target::Outside(next))))
            else {
                continue;
            };
            let is_apart = matches!(end, End::SystemCall { .. } | End::Special(_) | End::Detour);
            let last = decoded.instruction.ip();
            self.blocks.push(Block {
                addresses: self.instructions[first].instruction.ip()..if is_apart {
                    last
                } else {
                    decoded.instruction.next_ip()
                },
                instructions: first..index + usize::from(!is_apart),
                end,
                flag_killer: None,
                flags_dead: false,
                is_inverted: false,
                shares_check: false,
            });
            first = index + 1;
        }
        let order = |address: u64| address.wrapping_sub(entry);
        self.blocks.sort_unstable_by_key(|block| order(block.addresses.start));
        for (block, number) in self.blocks.iter().zip(0..) {
            self.instructions[block.instructions.start].block = Some(number);
        }
        let block_at = |address| self.instructions[self.window.index(address)?].block.map(usize::from);
        for block in &mut self.blocks {
            block.end.each_target(|target| {
                *target = target.outside().and_then(block_at).map_or(*target, Target::Block)
            });
        }
    }

    fn find_dead_flags(&mut self) {
        // For each block, whether its flags on entry matter only if they do on exit.
        let mut passes_flags = Vec::with_capacity(self.blocks.len());
        for block in &mut self.blocks {
            let mut fate = None;
            for (index, decoded) in self.instructions[block.instructions.clone()].iter().enumerate() {
                if decoded.instruction.rflags_read() & STATUS_FLAGS != 0 {
                    fate.get_or_insert(false);
                } else if kills_flags(&decoded.instruction) {
                    fate.get_or_insert(true);
                    block.flag_killer = Some(index);
                }
            }
            block.flags_dead = fate == Some(true);
            passes_flags.push(fate.is_none());
        }
        for _ in 0..2 {
            for index in (0..self.blocks.len()).rev().filter(|&index| passes_flags[index]) {
                self.blocks[index].flags_dead = match self.blocks[index].end {
                    End::Next(target) | End::Jump(target) => self.flags_are_dead(target),
                    _ => false,
                };
            }
        }
    }

    /// The instruction by which a block branches, jumps or calls.
    pub fn last_of(&self, block: usize) -> &Instruction {
        &self.instructions[self.blocks[block].instructions.end - 1].instruction
    }

    /// The address of the pointer that it jumps through, if it does nothing else.
    pub fn stub_pointer(&self) -> Option<u64> {
        let jump = match &self.instructions[..] {
            [jump] => &jump.instruction,
            [marker, jump] if marker.instruction.code() == Opcode::Endbr64 => &jump.instruction,
            _ => return None,
        };
        (jump.is_jmp_near_indirect() && jump.memory_base() == Register::RIP && !jump.has_segment_prefix())
            .then(|| jump.ip_rel_memory_address())
    }

    pub fn flags_are_dead(&self, target: Target) -> bool {
        matches!(target, Target::Block(block) if self.blocks[block].flags_dead)
    }
}

impl Target {
    pub fn block(self) -> Option<usize> {
        match self {
            Self::Block(block) => Some(block),
            Self::Outside(_) => None,
        }
    }

    pub fn point(self) -> Option<Point> {
        self.block().map(Point::start_of)
    }

    fn outside(self) -> Option<u64> {
        match self {
            Self::Outside(address) => Some(address),
            Self::Block(_) => None,
        }
    }
}

impl End {
    /// Visits each place that control may go to next without a lookup, calls aside.
    #[inline(always)]
    pub fn each_target(&mut self, mut visit: impl FnMut(&mut Target)) {
        match self {
            Self::Branch { taken, next } => [taken, next].into_iter().for_each(visit),
            Self::Next(next) | Self::Jump(next) | Self::Call { next } | Self::SystemCall { next } => {
                visit(next)
            }
            Self::IndirectJump | Self::Return | Self::Special(_) | Self::Detour => {}
        }
    }
}

/// Shifts and `rep` may leave the flags alone, and `inc` keeps the carry, so only these are trusted.
fn kills_flags(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    matches!(
        instruction.mnemonic(),
        Add | Sub
            | Cmp
            | And
            | Or
            | Xor
            | Test
            | Neg
            | Popcnt
            | Ptest
            | Vptest
            | Comisd
            | Comiss
            | Ucomisd
            | Ucomiss
            | Vcomisd
            | Vcomiss
            | Vucomisd
            | Vucomiss
            | Kortestd
            | Kortestq
    )
}

/// Whether it sets the stack pointer to anything but a place in the running function's frame.
fn loads_stack_pointer(instruction: &Instruction) -> bool {
    let (first, second) = (instruction.op0_register(), instruction.op1_register());
    match instruction.mnemonic() {
        Mnemonic::Mov | Mnemonic::Pop => first == Register::RSP && second != Register::RBP,
        Mnemonic::Lea => {
            first == Register::RSP && !matches!(instruction.memory_base(), Register::RSP | Register::RBP)
        }
        Mnemonic::Xchg => first == Register::RSP || second == Register::RSP,
        _ => false,
    }
}

/// Follows the instructions of a function that may switch fibers, and gives the one that ends the switch. Such a
/// function makes no call, and takes the stack pointer from an argument or from memory outside its frame.
fn end_of_switch(instruction: &Instruction, switches_fiber: &mut Option<bool>) -> Option<Special> {
    let is_foreign = match instruction.op1_kind() {
        OpKind::Memory => !matches!(instruction.memory_base(), Register::RSP | Register::RBP),
        _ => matches!(instruction.op1_register(), Register::RDI | Register::RSI),
    };
    match instruction.mnemonic() {
        Mnemonic::Call => *switches_fiber = Some(false),
        _ if is_foreign && loads_stack_pointer(instruction) => _ = switches_fiber.get_or_insert(true),
        _ if *switches_fiber != Some(true) => {}
        Mnemonic::Ret if instruction.op_count() == 0 => return Some(Special::FiberReturn),
        Mnemonic::Jmp if instruction.op0_register().is_gpr64() => {
            return Some(Special::FiberJump(instruction.op0_register().number() as u8));
        }
        _ => {}
    }
    None
}

/// Whether it jumps to an address that one of the last few instructions `before` it has popped.
fn returns_by_jump(instruction: &Instruction, before: &[Decoded]) -> bool {
    let pops_target = |Decoded { instruction: pop, .. }: &Decoded| {
        pop.code() == Opcode::Pop_r64 && pop.op0_register() == instruction.op0_register()
    };
    instruction.is_jmp_near_indirect() && before.iter().rev().take(4).any(pops_target)
}

/// Whether it stores anywhere but on the stack.
fn may_write_code(instruction: &Instruction) -> bool {
    let stores = match instruction.op0_kind() {
        OpKind::Memory => {
            !matches!(instruction.mnemonic(), Mnemonic::Cmp | Mnemonic::Test | Mnemonic::Nop | Mnemonic::Push)
        }
        kind => kind == OpKind::MemoryESRDI,
    };
    stores && !matches!(instruction.memory_base(), Register::RSP | Register::RBP)
}
