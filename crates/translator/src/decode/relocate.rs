//! Rewrites the instructions that cannot be copied: those that use a stolen register, `r10` or `r11`, and those
//! whose RIP-relative operand is out of reach of the cache.

use crate::layout::{Gpr, RegisterSet};
use crate::x86::Assembler;
use iced_x86::{Code, Encoder, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};
use std::ops::Range;

/// The registers to borrow. The first need no REX prefix, which an operand such as `ah` rules out.
const BORROWABLE: [Gpr; 8] = [Gpr::RSI, Gpr::RDI, Gpr::RBX, Gpr::R8, Gpr::R9, Gpr::RBP, Gpr::R12, Gpr::R13];

/// The replacement for one instruction, which can lie anywhere in the cache.
#[derive(Clone, Debug)]
pub struct Rewritten {
    /// Its place in the rewriter's buffer.
    bytes: Range<u32>,
    /// The part of its bytes that does the instruction's work, and so may fault. The rest spills and restores.
    pub core: Range<u8>,
    /// The registers that are spilled during that part.
    pub spilled: RegisterSet,
}

/// Makes replacements, and keeps their bytes until it is cleared.
pub struct Rewriter {
    code: Assembler,
    encoder: Encoder,
    pub(super) info: InstructionInfoFactory,
    buffer: Vec<u8>,
}

/// How an instruction uses the general registers.
#[derive(Default)]
struct RegisterUsage {
    used: RegisterSet,
    read: RegisterSet,
    written: RegisterSet,
}

impl Rewriter {
    pub fn new() -> Self {
        let (code, buffer) = (Assembler::default(), Vec::new());
        Self { code, encoder: Encoder::new(64), info: InstructionInfoFactory::new(), buffer }
    }

    pub fn clear(&mut self) {
        self.code.restart(0);
    }

    pub fn bytes(&self, rewritten: &Rewritten) -> &[u8] {
        &self.code.bytes()[rewritten.bytes.start as usize..rewritten.bytes.end as usize]
    }

    /// Code that loads the target of an indirect call or jump into `rax`, which must be spilled.
    pub fn load_target(&mut self, transfer: &Instruction) -> Option<Rewritten> {
        let spilled = RegisterSet::of(Gpr::RAX);
        if transfer.op0_register() == Register::RAX {
            return Some(Rewritten { bytes: 0..0, core: 0..0, spilled });
        }
        let mut load = *transfer;
        load.set_code(Code::Mov_r64_rm64);
        load.set_op1_kind(transfer.op0_kind());
        load.set_op1_register(transfer.op0_register());
        load.set_op0_kind(OpKind::Register);
        load.set_op0_register(Register::RAX);
        load.set_has_repne_prefix(false);
        self.rewrite_with(load, spilled)
    }

    /// Code that does what `instruction` does. `None` if that cannot be encoded.
    pub fn rewrite(&mut self, instruction: &Instruction) -> Option<Rewritten> {
        self.rewrite_with(*instruction, RegisterSet::EMPTY)
    }

    fn rewrite_with(&mut self, mut instruction: Instruction, mut spilled: RegisterSet) -> Option<Rewritten> {
        let start = self.code.here();
        let usage = self.usage(&instruction);
        let mut free = BORROWABLE.into_iter().filter(|&register| !usage.used.contains(register));
        // Each borrowed register, and the stolen one that it has to be written back to.
        let mut borrowed = [None; 3];
        for (stolen, borrowed) in [Gpr::R10, Gpr::R11].into_iter().zip(&mut borrowed) {
            if !usage.used.contains(stolen) || use_spill_field(&mut instruction, stolen, &usage) {
                continue;
            }
            let substitute = free.next()?;
            self.code.store(substitute.spill_field(), substitute);
            if usage.read.contains(stolen) {
                self.code.load(substitute, stolen.spill_field());
            }
            replace(&mut instruction, stolen, substitute);
            *borrowed = Some((substitute, usage.written.contains(stolen).then_some(stolen)));
            spilled |= substitute;
        }
        let mut is_done = false;
        if instruction.is_ip_rel_memory_operand() {
            let address = instruction.ip_rel_memory_address();
            let loaded = loaded_register(&instruction);
            if let (Code::Lea_r64_m, Some(register)) = (instruction.code(), loaded) {
                self.code.load_constant(register, address);
                is_done = true;
            } else if i32::try_from(address).is_ok() {
                point_at(&mut instruction, Register::None, address);
            } else {
                let pointer = loaded.or_else(|| free.next())?;
                borrowed[2] = loaded.is_none().then_some((pointer, None));
                if !spilled.contains(pointer) {
                    self.code.store(pointer.spill_field(), pointer);
                }
                spilled |= pointer;
                self.code.load_constant(pointer, address);
                point_at(&mut instruction, Register::RAX + u32::from(pointer.0), 0);
            }
        }
        let core_start = (self.code.here() - start) as u8;
        if !is_done {
            self.encode(&instruction)?;
        }
        let core = core_start..(self.code.here() - start) as u8;
        for (register, written) in borrowed.into_iter().flatten() {
            if let Some(stolen) = written {
                self.code.store(stolen.spill_field(), register);
            }
            self.code.load(register, register.spill_field());
        }
        Some(Rewritten { bytes: start..self.code.here(), core, spilled })
    }

    fn usage(&mut self, instruction: &Instruction) -> RegisterUsage {
        let mut usage = RegisterUsage::default();
        // `bsf` and `bsr` keep their destination for a zero source, whatever the manual says.
        let keeps_destination = matches!(instruction.mnemonic(), Mnemonic::Bsf | Mnemonic::Bsr);
        for used in self.info.info(instruction).used_registers() {
            let Some(register) = Gpr::containing(used.register()) else { continue };
            usage.used |= register;
            if used.access() != OpAccess::Write || used.register().size() < 4 || keeps_destination {
                usage.read |= register;
            }
            if !matches!(used.access(), OpAccess::Read | OpAccess::CondRead) {
                usage.written |= register;
            }
        }
        usage
    }

    fn encode(&mut self, instruction: &Instruction) -> Option<()> {
        self.buffer.clear();
        self.encoder.set_buffer(std::mem::take(&mut self.buffer));
        let outcome = self.encoder.encode(instruction, 0);
        self.buffer = self.encoder.take_buffer();
        self.code.put(&self.buffer);
        outcome.ok().map(drop)
    }
}

/// Whether `instruction` names `r10` or `r11`, or a part of one.
#[inline]
pub fn uses_stolen_register(instruction: &Instruction) -> bool {
    let registers = [
        instruction.op0_register(),
        instruction.op1_register(),
        instruction.op2_register(),
        instruction.memory_base(),
        instruction.memory_index(),
    ];
    registers
        .into_iter()
        .any(|named| Gpr::containing(named).is_some_and(|gpr| RegisterSet::STOLEN.contains(gpr)))
}

/// Makes `instruction` name `substitute` wherever it names `stolen`, at the same width.
fn replace(instruction: &mut Instruction, stolen: Gpr, substitute: Gpr) {
    let number = u32::from(substitute.0);
    let replaced = |register: Register| match register.size() {
        _ if Gpr::containing(register) != Some(stolen) => register,
        8 => Register::RAX + number,
        4 => Register::EAX + number,
        2 => Register::AX + number,
        // `ah` to `bh` come between `bl` and `spl`.
        _ => Register::AL + if number < 4 { number } else { number + 4 },
    };
    instruction.set_op0_register(replaced(instruction.op0_register()));
    instruction.set_op1_register(replaced(instruction.op1_register()));
    instruction.set_op2_register(replaced(instruction.op2_register()));
    instruction.set_memory_base(replaced(instruction.memory_base()));
    instruction.set_memory_index(replaced(instruction.memory_index()));
}

/// Turns a lone operand `stolen` into its spill field, which needs no other register. Tells whether the instruction
/// has such a form.
fn use_spill_field(instruction: &mut Instruction, stolen: Gpr, usage: &RegisterUsage) -> bool {
    // The form whose first operand may be memory, and the form whose second may be.
    const TWINS: [(Code, Code); 14] = [
        (Code::Mov_rm64_r64, Code::Mov_r64_rm64),
        (Code::Mov_rm32_r32, Code::Mov_r32_rm32),
        (Code::Add_rm64_r64, Code::Add_r64_rm64),
        (Code::Add_rm32_r32, Code::Add_r32_rm32),
        (Code::Sub_rm64_r64, Code::Sub_r64_rm64),
        (Code::Sub_rm32_r32, Code::Sub_r32_rm32),
        (Code::Cmp_rm64_r64, Code::Cmp_r64_rm64),
        (Code::Cmp_rm32_r32, Code::Cmp_r32_rm32),
        (Code::And_rm64_r64, Code::And_r64_rm64),
        (Code::And_rm32_r32, Code::And_r32_rm32),
        (Code::Or_rm64_r64, Code::Or_r64_rm64),
        (Code::Or_rm32_r32, Code::Or_r32_rm32),
        (Code::Xor_rm64_r64, Code::Xor_r64_rm64),
        (Code::Xor_rm32_r32, Code::Xor_r32_rm32),
    ];
    let (first, second) = (instruction.op0_register(), instruction.op1_register());
    // A 32-bit write clears the upper half of a register, but not of a field.
    let is_whole = !usage.written.contains(stolen) || first.size() == 8;
    let is_stolen = |register| Gpr::containing(register) == Some(stolen);
    // The field is reached through `r11`, which must not be replaced afterwards.
    let is_last = stolen == Gpr::R11 || !usage.used.contains(Gpr::R11);
    if instruction.op_kinds().any(|kind| kind == OpKind::Memory)
        || is_stolen(first) == is_stolen(second)
        || !is_whole
        || !is_last
    {
        return false;
    }
    let code = instruction.code();
    let twins = TWINS.into_iter().find(|twins| twins.0 == code || twins.1 == code);
    let (operand, code) = match (twins, code) {
        (Some(twins), _) if is_stolen(first) => (0, twins.0),
        (Some(twins), _) => (1, twins.1),
        (_, Code::Movsxd_r64_rm32 | Code::Movzx_r32_rm8 | Code::Movzx_r32_rm16) if is_stolen(second) => {
            (1, code)
        }
        (_, Code::Add_rm64_imm8 | Code::Sub_rm64_imm8 | Code::Cmp_rm64_imm8 | Code::Cmp_rm32_imm8) => {
            (0, code)
        }
        _ => return false,
    };
    instruction.set_code(code);
    instruction.set_op_kind(operand, OpKind::Memory);
    instruction.set_segment_prefix(Register::None);
    point_at(instruction, Register::R11, i64::from(stolen.spill_field()).cast_unsigned());
    true
}

/// The register that `instruction` overwrites whole, with nothing but its memory operand.
fn loaded_register(instruction: &Instruction) -> Option<Gpr> {
    let loads = matches!(
        instruction.code(),
        Code::Lea_r64_m
            | Code::Mov_r64_rm64
            | Code::Mov_r32_rm32
            | Code::Movsxd_r64_rm32
            | Code::Movzx_r32_rm8
            | Code::Movzx_r32_rm16
    );
    Gpr::containing(instruction.op0_register()).filter(|_| loads)
}

fn point_at(instruction: &mut Instruction, base: Register, displacement: u64) {
    instruction.set_memory_base(base);
    instruction.set_memory_displacement64(displacement);
    instruction.set_memory_displ_size(if base == Register::None { 8 } else { u32::from(displacement != 0) });
}
