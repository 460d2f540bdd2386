//! Rewrites the instructions that cannot be copied: those that use `r10` or `r11`, and those whose data is out of reach.

use super::assembler::Assembler;
use super::layout::{TAKEN, spill};
use iced_x86::{Code, Encoder, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};
use std::ops::Range;

/// The registers to borrow, by number. The first need no REX prefix, which `ah` and its kin rule out.
const SPARES: [u8; 8] = [6, 7, 3, 8, 9, 5, 12, 13];

/// The stand-in for one instruction, which can lie anywhere in the cache.
#[derive(Clone, Debug)]
pub struct Rewritten {
    /// Its place in [`Rewriter::bytes`].
    pub bytes: Range<u32>,
    /// The part of those that does the instruction's work, and so may fault.
    pub core: Range<u8>,
    /// The registers that are spilled there, a bit each.
    pub spilled: u16,
}

pub struct Rewriter {
    code: Assembler,
    encoder: Encoder,
    info: InstructionInfoFactory,
    buffer: Vec<u8>,
}

/// How an instruction uses the general registers, a bit each.
#[derive(Default)]
struct Usage {
    used: u16,
    read: u16,
    written: u16,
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

    /// A stand-in that loads the target of an indirect call or jump into `rax`, which must be spilled.
    pub fn load_target(&mut self, transfer: &Instruction) -> Option<Rewritten> {
        if transfer.op0_register() == Register::RAX {
            return Some(Rewritten { bytes: 0..0, core: 0..0, spilled: 1 });
        }
        let mut load = *transfer;
        load.set_code(Code::Mov_r64_rm64);
        load.set_op1_kind(transfer.op0_kind());
        load.set_op1_register(transfer.op0_register());
        load.set_op0_kind(OpKind::Register);
        load.set_op0_register(Register::RAX);
        load.set_has_repne_prefix(false);
        self.rewrite_with(load, 1)
    }

    pub fn rewrite(&mut self, instruction: &Instruction) -> Option<Rewritten> {
        self.rewrite_with(*instruction, 0)
    }

    fn rewrite_with(&mut self, mut instruction: Instruction, mut spilled: u16) -> Option<Rewritten> {
        let start = self.code.here();
        let usage = self.usage(&instruction);
        let mut spares = SPARES.into_iter().filter(|&spare| usage.used & 1 << spare == 0);
        // Each spare, and the register that it stands in for if that is written.
        let mut borrowed = [None; 3];
        for (taken, borrowed) in [10, 11].into_iter().zip(&mut borrowed) {
            if usage.used & 1 << taken == 0 || use_in_place(&mut instruction, taken, &usage) {
                continue;
            }
            let spare = spares.next()?;
            self.code.store(spill(spare), spare);
            if usage.read & 1 << taken != 0 {
                self.code.load(spare, spill(taken));
            }
            replace(&mut instruction, taken, spare);
            *borrowed = Some((spare, Some(taken).filter(|_| usage.written & 1 << taken != 0)));
            spilled |= 1 << spare;
        }
        let mut is_done = false;
        if instruction.is_ip_rel_memory_operand() {
            let address = instruction.ip_rel_memory_address();
            let loaded = loaded_register(&instruction);
            if let (Code::Lea_r64_m, Some(register)) = (instruction.code(), loaded) {
                self.code.set(register, address);
                is_done = true;
            } else if i32::try_from(address).is_ok() {
                point_at(&mut instruction, Register::None, address);
            } else {
                let pointer = loaded.or_else(|| spares.next())?;
                borrowed[2] = loaded.is_none().then_some((pointer, None));
                if spilled & 1 << pointer == 0 {
                    self.code.store(spill(pointer), pointer);
                }
                spilled |= 1 << pointer;
                self.code.set(pointer, address);
                point_at(&mut instruction, Register::RAX + u32::from(pointer), 0);
            }
        }
        let core_start = (self.code.here() - start) as u8;
        if !is_done {
            self.encode(&instruction)?;
        }
        let core = core_start..(self.code.here() - start) as u8;
        for (spare, written) in borrowed.into_iter().flatten() {
            if let Some(taken) = written {
                self.code.store(spill(taken), spare);
            }
            self.code.load(spare, spill(spare));
        }
        Some(Rewritten { bytes: start..self.code.here(), core, spilled })
    }

    fn usage(&mut self, instruction: &Instruction) -> Usage {
        let mut usage = Usage::default();
        for used in
            self.info.info(instruction).used_registers().iter().filter(|used| used.register().is_gpr())
        {
            let register = used.register();
            let bit = 1 << register.full_register().number();
            // `bsf` and `bsr` keep their destination for a zero source, whatever the manual says.
            let keeps = matches!(instruction.mnemonic(), Mnemonic::Bsf | Mnemonic::Bsr);
            usage.used |= bit;
            if used.access() != OpAccess::Write || register.size() < 4 || keeps {
                usage.read |= bit;
            }
            if !matches!(used.access(), OpAccess::Read | OpAccess::CondRead) {
                usage.written |= bit;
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

/// Whether `instruction` names a register that translated code has taken, or a part of one.
#[inline]
pub fn uses_taken_register(instruction: &Instruction) -> bool {
    let registers = [
        instruction.op0_register(),
        instruction.op1_register(),
        instruction.op2_register(),
        instruction.memory_base(),
        instruction.memory_index(),
    ];
    registers.into_iter().any(|register| is_part_of(register, TAKEN))
}

/// Whether `register` is, or is a part of, one of the general registers in `set`.
#[inline]
fn is_part_of(register: Register, set: u16) -> bool {
    register.is_gpr() && set & 1 << register.full_register().number() != 0
}

fn replace(instruction: &mut Instruction, taken: u8, spare: u8) {
    let spare = u32::from(spare);
    let replaced = |register: Register| match register.size() {
        _ if !is_part_of(register, 1 << taken) => register,
        8 => Register::RAX + spare,
        4 => Register::EAX + spare,
        2 => Register::AX + spare,
        // `ah` to `bh` come between `bl` and `spl`.
        _ => Register::AL + if spare < 4 { spare } else { spare + 4 },
    };
    instruction.set_op0_register(replaced(instruction.op0_register()));
    instruction.set_op1_register(replaced(instruction.op1_register()));
    instruction.set_op2_register(replaced(instruction.op2_register()));
    instruction.set_memory_base(replaced(instruction.memory_base()));
    instruction.set_memory_index(replaced(instruction.memory_index()));
}

/// Turns a lone operand `taken` into its field in the slot, where the instruction has such a form.
fn use_in_place(instruction: &mut Instruction, taken: u8, usage: &Usage) -> bool {
    // Each has a form with the register second, and one with the register or memory second.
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
    let is_whole = usage.written & 1 << taken == 0 || first.size() == 8;
    let is_taken = |register| is_part_of(register, 1 << taken);
    // The field is reached through `r11`, which must not be replaced afterwards.
    let is_last = taken == 11 || usage.used & 1 << 11 == 0;
    if instruction.op_kinds().any(|kind| kind == OpKind::Memory)
        || is_taken(first) == is_taken(second)
        || !is_whole
        || !is_last
    {
        return false;
    }
    let code = instruction.code();
    let twins = TWINS.into_iter().find(|twins| twins.0 == code || twins.1 == code);
    let (operand, code) = match (twins, code) {
        (Some(twins), _) => {
            if is_taken(first) {
                (0, twins.0)
            } else {
                (1, twins.1)
            }
        }
        (_, Code::Movsxd_r64_rm32 | Code::Movzx_r32_rm8 | Code::Movzx_r32_rm16) if is_taken(second) => {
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
    point_at(instruction, Register::R11, i64::from(spill(taken)).cast_unsigned());
    true
}

/// The number of the register that `instruction` overwrites whole, with nothing but its memory operand.
fn loaded_register(instruction: &Instruction) -> Option<u8> {
    let loads = matches!(
        instruction.code(),
        Code::Lea_r64_m
            | Code::Mov_r64_rm64
            | Code::Mov_r32_rm32
            | Code::Movsxd_r64_rm32
            | Code::Movzx_r32_rm8
            | Code::Movzx_r32_rm16
    );
    loads.then(|| instruction.op0_register().number() as u8)
}

fn point_at(instruction: &mut Instruction, base: Register, displacement: u64) {
    instruction.set_memory_base(base);
    instruction.set_memory_displacement64(displacement);
    instruction.set_memory_displ_size(if base == Register::None { 8 } else { u32::from(displacement != 0) });
}
