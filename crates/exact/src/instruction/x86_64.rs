//! Telling x86-64 instructions apart.

use super::Kind;
use super::cpuid::cpuid;
use crate::api::Transfer;
use crate::code::{BranchKind, Code, CodeInfo};
use iced_x86::{
    Code as Opcode, Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register,
};
use whycpu_address::RunAddress;
use whycpu_linux::process::Memory;
use whycpu_linux::ptrace::Registers;
use whycpu_symbols::ValueLocation;

pub const SYSTEM_CALL_BYTES: u64 = 2;
const TRAP_FLAG: u64 = 1 << 8;
/// `rol rdi` by 3, 13, 61 and 51: twice round.
const MARKER_PREAMBLE: [u8; 16] = *b"\x48\xc1\xc7\x03\x48\xc1\xc7\x0d\x48\xc1\xc7\x3d\x48\xc1\xc7\x33";

/// An instruction that whycpu carries out itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Special {
    /// The `xchg rbx, rbx` that ends a marker.
    Marker,
    Cpuid,
    /// The jump, through this register, onto another goroutine's stack.
    Goroutine(u8),
    /// The `xor rax, rax` after greenlet has copied another greenlet's frames onto the stack.
    Greenlet,
    /// The jump, through this register, by which a switch of fibers ends.
    FiberJump(u8),
    /// The return by which a switch of fibers ends.
    FiberReturn,
}

impl Special {
    /// Whether the stack now holds other calls than those that the thread made.
    pub fn follows_stack_copy(self) -> bool {
        self == Self::Greenlet
    }

    /// How it leads to the next instruction.
    pub fn branch(self) -> BranchKind {
        if self == Self::FiberReturn { BranchKind::Return } else { BranchKind::Jump }
    }

    /// Does to `registers` what the instruction would, and gives the address of a marker's request.
    pub fn apply(self, length: u8, memory: &Memory, registers: &mut Registers) -> Option<u64> {
        registers.rip = registers.rip.wrapping_add(length.into());
        match self {
            Self::Marker => return Some(registers.rax),
            Self::Cpuid => {
                let [a, b, c, d] = cpuid(registers.rax as u32, registers.rcx as u32).map(u64::from);
                (registers.rax, registers.rbx, registers.rcx, registers.rdx) = (a, b, c, d);
            }
            Self::Goroutine(register) | Self::FiberJump(register) => {
                registers.rip = *registers.numbered(register)
            }
            Self::FiberReturn => {
                (registers.rip, registers.rsp) =
                    (return_address(memory, registers).0, registers.rsp.wrapping_add(8))
            }
            Self::Greenlet => registers.rax = 0,
        }
        None
    }
}

/// Gives a client request its result.
pub fn answer_request(registers: &mut Registers, answer: u64) {
    registers.rdx = answer;
}

/// The kind and length of the instruction at `address`.
pub fn read_instruction(code: &Code, info: &CodeInfo, address: RunAddress) -> (Kind, u8) {
    let mut buffer = [0; 18];
    let bytes = code.memory.read_some(address.0, &mut buffer);
    let instruction = Decoder::with_ip(64, bytes, address.0, DecoderOptions::NONE).decode();
    let kind = if info.covers(address) { classify(&instruction, bytes, code, info) } else { Kind::Plain };
    (kind, instruction.len() as u8)
}

/// How the instruction at `address` picks the next, and its length.
pub fn read_transfer(memory: &Memory, address: RunAddress) -> (Transfer, u8) {
    let instruction =
        Decoder::new(64, memory.read_some(address.0, &mut [0; 15]), DecoderOptions::NONE).decode();
    (transfer_of(instruction.code()), instruction.len() as u8)
}

pub fn transfer_of(opcode: Opcode) -> Transfer {
    match opcode.flow_control() {
        FlowControl::ConditionalBranch => Transfer::Conditional,
        FlowControl::Call if opcode.is_call_near() => Transfer::Call,
        FlowControl::Call | FlowControl::Interrupt => Transfer::Kernel,
        FlowControl::IndirectCall => Transfer::IndirectCall,
        FlowControl::IndirectBranch => Transfer::IndirectJump,
        FlowControl::Return => Transfer::Return,
        _ => Transfer::Fixed,
    }
}

/// The kind of `instruction`, which `bytes` start with.
#[inline]
pub fn classify(instruction: &Instruction, bytes: &[u8], code: &Code, info: &CodeInfo) -> Kind {
    let repeats = instruction.has_rep_prefix() || instruction.has_repne_prefix();
    let (first, second) = (instruction.op0_register(), instruction.op1_register());
    let descriptor = match instruction.code() {
        Opcode::Lea_r64_m if instruction.is_ip_rel_memory_operand() && stores_next(instruction, bytes) => {
            instruction.ip_rel_memory_address()
        }
        Opcode::Mov_rm64_imm32
            if instruction.op0_kind() == OpKind::Memory || stores_next(instruction, bytes) =>
        {
            instruction.immediate(1)
        }
        Opcode::Mov_r32_imm32 if stores_next(instruction, bytes) => instruction.immediate(1),
        _ => 0,
    };
    match instruction.mnemonic() {
        Mnemonic::Call => Kind::Call,
        Mnemonic::Ret => Kind::Return,
        Mnemonic::Syscall if instruction.len() as u64 == SYSTEM_CALL_BYTES => Kind::SystemCall,
        Mnemonic::Pushf | Mnemonic::Pushfq => Kind::PushFlags,
        Mnemonic::Popf | Mnemonic::Popfq | Mnemonic::Iretq => Kind::PopFlags,
        Mnemonic::Cpuid if code.registry.options.fixes_cpu() => Kind::Special(Special::Cpuid),
        Mnemonic::Jmp if info.switches_goroutine && first.is_gpr64() => {
            Kind::Special(Special::Goroutine(first.number() as u8))
        }
        Mnemonic::Jmp if first.is_gpr64() => Kind::JumpToRegister,
        Mnemonic::Jmp if instruction.is_jmp_near_indirect() => Kind::JumpThroughMemory,
        Mnemonic::Xchg
            if (first, second) == (Register::RBX, Register::RBX)
                && code
                    .memory
                    .array(instruction.ip().wrapping_sub(16))
                    .is_ok_and(|before| before == MARKER_PREAMBLE) =>
        {
            Kind::Special(Special::Marker)
        }
        Mnemonic::Xor
            if (first, second) == (Register::RAX, Register::RAX)
                && follows_stack_shift(code, RunAddress(instruction.ip())) =>
        {
            Kind::Special(Special::Greenlet)
        }
        _ if repeats && instruction.is_string_instruction() => {
            let operands = whycpu_translator::RepOperands::of(instruction);
            Kind::Repeat { element_bytes: operands.element_bytes, counter_mask: operands.counter_mask() }
        }
        _ if descriptor > 0xffff && describes_sequence(&code.memory, descriptor, instruction.ip()) => {
            Kind::Restartable
        }
        _ => Kind::Plain,
    }
}

/// Whether `add rsp, REGISTER` and `add rbp, REGISTER` come shortly before `address`.
fn follows_stack_shift(code: &Code, address: RunAddress) -> bool {
    let is_shift = |bytes: &[u8]| matches!(*bytes, [0x48 | 0x4c, 1, sp, 0x48 | 0x4c, 1, bp] if sp & 0xc7 == 0xc4 && bp == sp + 1);
    code.memory.array::<128>((address - 128).0).is_ok_and(|before| before.windows(6).any(is_shift))
}

/// Whether a 64-bit store follows, perhaps through `fs`.
fn stores_next(instruction: &Instruction, bytes: &[u8]) -> bool {
    matches!(bytes[instruction.len()..], [0x48..=0x4f, 0x89, ..] | [0x64, 0x48..=0x4f, 0x89, ..])
}

/// Whether `address` holds a `struct rseq_cs` for code just after `user`.
fn describes_sequence(memory: &Memory, address: u64, user: u64) -> bool {
    address.is_multiple_of(32)
        && memory.array::<24>(address).is_ok_and(|bytes| {
            let [version_and_flags, start, length] =
                std::array::from_fn(|n| u64::from_le_bytes(bytes.as_chunks().0[n]));
            version_and_flags as u32 == 0 && start.abs_diff(user) < 256 && (1..4096).contains(&length)
        })
}

/// Where the return address lies, as a function starts.
pub fn entry_slot(registers: &Registers) -> u64 {
    registers.rsp
}

/// The argument with this `index`, of the first six that are integers or pointers, of a function that starts.
pub fn argument(registers: &Registers, index: u8) -> u64 {
    *{ *registers }.numbered(whycpu_translator::Gpr::ARGUMENTS[usize::from(index)].0)
}

/// The word at `place` of the thread `tid`, as a function starts. Only the tracer can read a vector register.
pub fn word_at(place: ValueLocation, tid: u32, registers: &Registers, memory: &Memory) -> Option<u64> {
    match place {
        ValueLocation::Register(number) => Some(*{ *registers }.numbered(number)),
        ValueLocation::Vector(number) => low_vector(whycpu_linux::ptrace::Tracee(tid), number),
        ValueLocation::Stack(offset) => memory.word(registers.rsp.wrapping_add(offset.into())).ok(),
        ValueLocation::Constant(word) => Some(word),
    }
}

/// The low half of the `xmm` register with this `number`.
pub fn low_vector(tracee: whycpu_linux::ptrace::Tracee, number: u8) -> Option<u64> {
    tracee.vector_register(number.into()).ok()?.first_chunk().copied().map(u64::from_le_bytes)
}

/// The return address of a function that starts.
pub fn return_address(memory: &Memory, registers: &Registers) -> RunAddress {
    RunAddress(memory.word(registers.rsp).unwrap_or(0))
}

/// The iterations that a `rep` instruction has left.
pub fn iterations_left(registers: &Registers) -> u64 {
    registers.rcx
}

/// Whether the program is single-stepping itself.
pub fn traps_itself(registers: &Registers) -> bool {
    registers.eflags & TRAP_FLAG != 0
}

/// Once it has stepped over a `popf`, the kernel takes its own trap flag for the program's.
pub fn clear_trap_flag(registers: &mut Registers) {
    registers.eflags &= !TRAP_FLAG;
}

/// Takes the stepper's trap flag out of what `pushf` has just pushed.
pub fn hide_trap_flag(memory: &Memory, registers: &Registers) {
    let address = registers.rsp.wrapping_add(1);
    if let Ok([byte]) = memory.array(address) {
        let _ = memory.write(address, &[byte & !(TRAP_FLAG >> 8) as u8]);
    }
}

/// Whether a far jump has taken the thread out of 64-bit mode.
pub fn is_32_bit(registers: &Registers) -> bool {
    registers.cs == 0x23
}
