//! What an instruction means to the simulator: the memory that it uses, how it branches, and how slow it is.

use super::timing::slow_cycles;
use crate::layout::{Gpr, RegisterSet};
use iced_x86::{CodeSize, FlowControl, Instruction, InstructionInfoFactory, OpAccess, Register, UsedMemory};
use whycpu_address::LinkAddress;
use whycpu_simulator::{Access, Branch};

/// An operand larger than this, such as that of `xsave`, is cut to its start, as Cachegrind cuts it.
const MAX_ACCESS_BYTES: usize = 64;

/// What the simulator needs to know of one instruction.
#[derive(Clone, Copy, Debug)]
pub struct Footprint {
    /// What each run of it does. The accesses of a `rep` instruction are no part of that.
    pub fixed: whycpu_simulator::Instruction,
    /// How it branches.
    pub branch: Branch,
    /// Its memory operands, named or implied, the reads first.
    operands: [Option<MemoryOperand>; 2],
    /// The general registers that it reads or writes.
    pub(crate) registers: RegisterSet,
}

/// An address in memory, as `base + index * scale + displacement`.
///
/// The base of `fs` or `gs` is left out, so thread-local data is simulated near address 0.
#[derive(Clone, Copy, Debug)]
pub struct MemoryOperand {
    /// How it is used.
    pub access: Access,
    pub(crate) base: Option<Gpr>,
    pub(crate) index: Index,
    pub(crate) scale: u8,
    pub(crate) displacement: u64,
    pub(crate) has_32_bits: bool,
}

/// The index of a [`MemoryOperand`].
#[derive(Clone, Copy, Debug)]
pub(crate) enum Index {
    None,
    Register(Gpr),
    /// A gather or scatter has an index for each lane. All count as accessed, whatever the mask says.
    Vector {
        register: Register,
        lanes: u8,
        lane_bytes: u8,
    },
}

impl Footprint {
    /// That of `instruction`, which was linked at `address`.
    pub fn of(instruction: &Instruction, address: LinkAddress, factory: &mut InstructionInfoFactory) -> Self {
        let info = factory.info(instruction);
        let mut used = info.used_memory().iter().filter_map(|memory| MemoryOperand::of(instruction, memory));
        let mut operands = [used.next(), used.next()];
        if let [Some(first), Some(second)] = operands
            && (first.access.is_write, first.base == Some(Gpr::RDI))
                > (second.access.is_write, second.base == Some(Gpr::RDI))
        {
            operands.swap(0, 1);
        }
        let repeats = instruction.is_string_instruction()
            && (instruction.has_rep_prefix() || instruction.has_repne_prefix());
        let count = |is_write| {
            let alike =
                operands.iter().flatten().filter(|operand| !repeats && operand.access.is_write == is_write);
            alike.map(MemoryOperand::lanes).sum()
        };
        let branch = branch_of(instruction, Branch::key(address.0));
        let fixed = whycpu_simulator::Instruction {
            length: instruction.len() as u8,
            reads: count(false),
            writes: count(true),
            is_branch: branch != Branch::None,
            slow_cycles: slow_cycles(instruction),
        };
        let registers = info.used_registers().iter().filter_map(|used| Gpr::containing(used.register()));
        Self { fixed, branch, operands, registers: registers.fold(RegisterSet::EMPTY, RegisterSet::with) }
    }

    /// Its memory operands, the reads first. Those of a `rep` instruction are its first iteration's.
    pub fn operands(&self) -> impl Iterator<Item = &MemoryOperand> {
        self.operands.iter().flatten()
    }

    /// The operands whose addresses are logged before it runs.
    pub(crate) fn logged_operands(&self) -> impl Iterator<Item = &MemoryOperand> {
        self.operands().filter(|_| self.accesses() > 0)
    }

    /// How many addresses are logged for it.
    pub(crate) fn accesses(&self) -> usize {
        usize::from(self.fixed.reads + self.fixed.writes)
    }
}

fn branch_of(instruction: &Instruction, key: u16) -> Branch {
    match instruction.flow_control() {
        FlowControl::ConditionalBranch if instruction.is_jcc_short_or_near() => Branch::Conditional(key),
        // No instruction can note the outcome of `loop` or `jrcxz` beforehand.
        FlowControl::ConditionalBranch => Branch::Unpredicted,
        FlowControl::IndirectBranch | FlowControl::IndirectCall => Branch::Indirect(key),
        _ => Branch::None,
    }
}

impl MemoryOperand {
    /// `None` for one that is not accessed, as that of `lea` or a prefetch.
    fn of(instruction: &Instruction, memory: &UsedMemory) -> Option<Self> {
        let is_write = match memory.access() {
            OpAccess::None | OpAccess::NoMemAccess => return None,
            access => matches!(access, OpAccess::Write | OpAccess::CondWrite),
        };
        let size = if instruction.is_string_instruction() {
            instruction.memory_size()
        } else {
            memory.memory_size()
        };
        let bytes = Some(size.size())
            .filter(|&bytes| bytes > 0)
            .map_or(MAX_ACCESS_BYTES, |bytes| bytes.min(MAX_ACCESS_BYTES));
        let index = match (memory.index(), memory.vsib_size() as usize) {
            // The index of `xlat` is `al`, which no address can be computed from.
            (Register::AL, _) => Index::None,
            (register, 0) => Gpr::containing(register).map_or(Index::None, Index::Register),
            (register, lane_bytes) => {
                let data = instruction.op0_register().size().max(instruction.op1_register().size());
                let lanes = (register.size() / lane_bytes).min(data / bytes) as u8;
                Index::Vector { register, lanes, lane_bytes: lane_bytes as u8 }
            }
        };
        Some(Self {
            access: Access { bytes: bytes as u8, is_write },
            base: Gpr::containing(memory.base()),
            index,
            scale: memory.scale() as u8,
            displacement: memory.displacement(),
            has_32_bits: memory.address_size() == CodeSize::Code32,
        })
    }

    /// How many accesses it stands for.
    pub(crate) fn lanes(&self) -> u8 {
        if let Index::Vector { lanes, .. } = self.index { lanes } else { 1 }
    }

    /// Its addresses in a thread that has these `general` registers. `vector` reads a vector register by its number.
    pub fn addresses(&self, general: &[u64; 16], vector: impl FnOnce(usize) -> [u8; 64]) -> Vec<u64> {
        let value = |register: Gpr| general[usize::from(register.0)];
        let indices = match self.index {
            Index::None => vec![0],
            Index::Register(register) => vec![value(register)],
            Index::Vector { register, lanes, lane_bytes } => {
                let bytes = vector(register.number());
                let lane = |lane: usize| match lane_bytes {
                    4 => i32::from_le_bytes(bytes.as_chunks().0[lane]).into(),
                    _ => i64::from_le_bytes(bytes.as_chunks().0[lane]),
                };
                (0..lanes.into()).map(lane).map(i64::cast_unsigned).collect()
            }
        };
        let start = self.base.map_or(0, value).wrapping_add(self.displacement);
        let mask = if self.has_32_bits { u32::MAX.into() } else { u64::MAX };
        indices
            .into_iter()
            .map(|index| start.wrapping_add(index.wrapping_mul(self.scale.into())) & mask)
            .collect()
    }
}
