//! Carries out added instructions for a stopped thread, to get it to where its native state is known.
//!
//! Single-stepping would do too, but it is slow, and resets the program's handling of `SIGTRAP`. The emulator knows
//! only the forms that the translator adds, and a test makes sure that it knows all of those.

use crate::layout::Gpr;
use iced_x86::{Code, Decoder, DecoderOptions, Instruction, Mnemonic, OpKind, Register};
use whycpu_address::CacheAddress;

const CARRY_FLAG: u64 = 1;
const ZERO_FLAG: u64 = 1 << 6;

/// The registers of a thread that is in the cache.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CpuState {
    /// The general registers, by their numbers.
    pub general: [u64; 16],
    /// The next instruction.
    pub rip: CacheAddress,
    /// Only the zero flag is kept up to date, and the carry flag by `cmp`. Added code reads no other, and changes flags
    /// only where they are dead.
    pub flags: u64,
}

/// What a thread sees beyond its registers. An address here may lie on its stack, in its area or in the cache.
pub trait Surroundings {
    /// Fills `bytes` from the target's memory, and tells whether that could be read.
    fn read(&self, address: u64, bytes: &mut [u8]) -> bool;

    /// Puts `bytes` into the target's memory, and tells whether that could be written.
    fn write(&mut self, address: u64, bytes: &[u8]) -> bool;

    /// The low half of the `xmm` register with this `number`.
    fn vector(&self, number: u8) -> u64;

    /// The time-stamp counter.
    fn ticks(&self) -> u64;
}

/// Why an instruction was not emulated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EmulationError {
    /// It is of no form that the translator adds.
    UnknownForm,
    /// The memory that it uses is missing.
    Fault,
}

/// Runs the instruction that `bytes` start with, and gives the registers after it.
pub fn emulate(
    bytes: &[u8],
    before: CpuState,
    surroundings: &mut impl Surroundings,
) -> Result<CpuState, EmulationError> {
    let instruction = Decoder::with_ip(64, bytes, before.rip.0, DecoderOptions::NONE).decode();
    if instruction.has_segment_prefix() || instruction.has_lock_prefix() {
        return Err(EmulationError::UnknownForm);
    }
    let state = CpuState { rip: CacheAddress(instruction.next_ip()), ..before };
    let mut emulator = Emulator { instruction, state, surroundings };
    emulator.run().map(|()| emulator.state)
}

struct Emulator<'a, S> {
    instruction: Instruction,
    state: CpuState,
    surroundings: &'a mut S,
}

impl<S: Surroundings> Emulator<'_, S> {
    fn run(&mut self) -> Result<(), EmulationError> {
        let is_zero = self.state.flags & ZERO_FLAG != 0;
        let moves_word = self.instruction.stack_pointer_increment().abs() == 8;
        match self.instruction.mnemonic() {
            Mnemonic::Nop | Mnemonic::Prefetchw | Mnemonic::Sfence => Ok(()),
            Mnemonic::Mov | Mnemonic::Movzx | Mnemonic::Movnti => self.set_result(self.operand(1)?),
            Mnemonic::Movq if self.instruction.code() == Code::Movq_rm64_xmm => {
                self.set_result(self.surroundings.vector(self.instruction.op1_register().number() as u8))
            }
            Mnemonic::Lea => self.set_result(self.address(1)?),
            Mnemonic::Not => self.set_result(!self.operand(0)?),
            Mnemonic::Bswap => {
                self.set_result(self.operand(0)?.swap_bytes() >> (64 - 8 * self.result_bytes()))
            }
            Mnemonic::Inc => self.add(1),
            Mnemonic::Add => self.add(self.operand(1)?),
            Mnemonic::Sub => self.add(self.operand(1)?.wrapping_neg()),
            Mnemonic::Or => self.set_result_and_zero_flag(self.operand(0)? | self.operand(1)?),
            Mnemonic::Shr => self.set_result_and_zero_flag(self.operand(0)? >> (self.operand(1)? % 64)),
            Mnemonic::Mul if self.instruction.code() == Code::Mul_rm64 => {
                let product = u128::from(self.operand(0)?) * u128::from(*self.register(Gpr::RAX));
                *self.register(Gpr::RAX) = product as u64;
                *self.register(Gpr::RDX) = (product >> 64) as u64;
                Ok(())
            }
            Mnemonic::Cmp => {
                let (left, right) = (self.operand(0)?, truncated(self.operand(1)?, self.result_bytes()));
                self.state.flags = self.state.flags & !CARRY_FLAG | u64::from(left < right);
                self.set_zero_flag(left.wrapping_sub(right))
            }
            Mnemonic::Test => self.set_zero_flag(self.operand(0)? & self.operand(1)?),
            Mnemonic::Jmp => self.jump_if(true),
            Mnemonic::Je => self.jump_if(is_zero),
            Mnemonic::Jne => self.jump_if(!is_zero),
            Mnemonic::Ja => self.jump_if(self.state.flags & (CARRY_FLAG | ZERO_FLAG) == 0),
            Mnemonic::Jrcxz => self.jump_if(self.value_of(Register::RCX) == Some(0)),
            Mnemonic::Ret if moves_word => self.pop().map(|target| self.state.rip = CacheAddress(target)),
            Mnemonic::Pop if moves_word => self.pop().and_then(|value| self.set_result(value)),
            Mnemonic::Push if moves_word => {
                let (value, top) = (self.operand(0)?, self.register(Gpr::RSP).wrapping_sub(8));
                *self.register(Gpr::RSP) = top;
                self.store(top, value, 8)
            }
            Mnemonic::Rdtsc => {
                let ticks = self.surroundings.ticks();
                *self.register(Gpr::RAX) = truncated(ticks, 4);
                *self.register(Gpr::RDX) = ticks >> 32;
                Ok(())
            }
            _ => Err(EmulationError::UnknownForm),
        }
    }

    fn register(&mut self, register: Gpr) -> &mut u64 {
        &mut self.state.general[usize::from(register.0)]
    }

    fn add(&mut self, addend: u64) -> Result<(), EmulationError> {
        self.set_result_and_zero_flag(self.operand(0)?.wrapping_add(addend))
    }

    fn set_result_and_zero_flag(&mut self, result: u64) -> Result<(), EmulationError> {
        self.set_zero_flag(result).and_then(|()| self.set_result(result))
    }

    fn jump_if(&mut self, is_taken: bool) -> Result<(), EmulationError> {
        let target = CacheAddress(self.operand(0)?);
        if is_taken {
            self.state.rip = target;
        }
        Ok(())
    }

    fn pop(&mut self) -> Result<u64, EmulationError> {
        let top = *self.register(Gpr::RSP);
        *self.register(Gpr::RSP) = top.wrapping_add(8);
        self.load(top, 8)
    }

    /// The width of the first operand.
    fn result_bytes(&self) -> usize {
        match self.instruction.op0_kind() {
            OpKind::Register => self.instruction.op0_register().size(),
            _ => self.instruction.memory_size().size(),
        }
    }

    fn set_zero_flag(&mut self, result: u64) -> Result<(), EmulationError> {
        let is_zero = truncated(result, self.result_bytes()) == 0;
        self.state.flags = self.state.flags & !ZERO_FLAG | if is_zero { ZERO_FLAG } else { 0 };
        Ok(())
    }

    /// Writes the first operand.
    fn set_result(&mut self, result: u64) -> Result<(), EmulationError> {
        let bytes = self.result_bytes();
        if self.instruction.op0_kind() == OpKind::Memory {
            return self.store(self.address(0)?, result, bytes);
        }
        let part = self.instruction.op0_register();
        let register = self.value_of(part).and(Gpr::containing(part)).ok_or(EmulationError::UnknownForm)?;
        let whole = self.register(register);
        // A write of one or two bytes keeps the rest of the register.
        let kept = if bytes < 4 { *whole - truncated(*whole, bytes) } else { 0 };
        *whole = kept | truncated(result, bytes);
        Ok(())
    }

    fn operand(&self, operand: u32) -> Result<u64, EmulationError> {
        let value = match self.instruction.op_kind(operand) {
            OpKind::Register => self.value_of(self.instruction.op_register(operand)),
            OpKind::NearBranch64 => Some(self.instruction.near_branch64()),
            OpKind::Memory => {
                return self.load(self.address(operand)?, self.instruction.memory_size().size());
            }
            _ => self.instruction.try_immediate(operand).ok(),
        };
        value.ok_or(EmulationError::UnknownForm)
    }

    /// `None` for all but a general register and its low parts.
    fn value_of(&self, register: Register) -> Option<u64> {
        let whole =
            Gpr::containing(register).filter(|_| !(Register::AH..=Register::BH).contains(&register))?;
        Some(truncated(self.state.general[usize::from(whole.0)], register.size()))
    }

    fn address(&self, operand: u32) -> Result<u64, EmulationError> {
        let value = |register: Register, _, _| {
            if register.is_segment_register() { Some(0) } else { self.value_of(register) }
        };
        self.instruction.virtual_address(operand, 0, value).ok_or(EmulationError::UnknownForm)
    }

    fn load(&self, address: u64, bytes: usize) -> Result<u64, EmulationError> {
        let mut word = [0; 8];
        let is_read =
            self.surroundings.read(address, word.get_mut(..bytes).ok_or(EmulationError::UnknownForm)?);
        is_read.then_some(u64::from_le_bytes(word)).ok_or(EmulationError::Fault)
    }

    fn store(&mut self, address: u64, value: u64, bytes: usize) -> Result<(), EmulationError> {
        let word = value.to_le_bytes();
        let is_written =
            self.surroundings.write(address, word.get(..bytes).ok_or(EmulationError::UnknownForm)?);
        is_written.then_some(()).ok_or(EmulationError::Fault)
    }
}

fn truncated(value: u64, bytes: usize) -> u64 {
    value & u64::MAX >> (64 - 8 * bytes.clamp(1, 8))
}
