//! Carries out our own added instructions for a stopped thread, to get it to where its native state is known.
//!
//! Single-stepping would do too, but it is slow, and resets the program's handling of `SIGTRAP`.

use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic, OpKind, Register};
use whycpu_linux::process::Memory;
use whycpu_linux::ptrace::Registers;

const ZERO_FLAG: u64 = 1 << 6;

/// Runs the instruction in `bytes`, or gives `None` if it is not one of ours or its memory is missing.
/// Only the flag that our code reads is updated: it changes flags only where they are dead.
pub fn step(bytes: &[u8], registers: &mut Registers, memory: &Memory) -> Option<()> {
    let instruction = Decoder::with_ip(64, bytes, registers.rip, DecoderOptions::NONE).decode();
    let mut machine = Machine { instruction, registers: *registers, memory };
    machine.registers.rip = instruction.next_ip();
    machine.run()?;
    *registers = machine.registers;
    Some(())
}

struct Machine<'a> {
    instruction: Instruction,
    registers: Registers,
    memory: &'a Memory,
}

impl Machine<'_> {
    fn run(&mut self) -> Option<()> {
        let result = match self.instruction.mnemonic() {
            Mnemonic::Mov | Mnemonic::Movzx => self.read(1)?,
            Mnemonic::Lea => self.address(1)?,
            Mnemonic::Not => !self.read(0)?,
            Mnemonic::Bswap => (self.read(0)? as u32).swap_bytes().into(),
            Mnemonic::Inc => self.read(0)?.wrapping_add(1),
            Mnemonic::Add => self.read(0)?.wrapping_add(self.read(1)?),
            Mnemonic::Pop => self.pop()?,
            _ => return self.run_without_result(),
        };
        match self.instruction.op0_kind() {
            OpKind::Register => {
                let register = self.instruction.op0_register();
                *self.registers.numbered(register.full_register().number() as u8) =
                    cut(result, register.size());
                Some(())
            }
            _ => {
                let bytes = result.to_le_bytes();
                self.memory.write(self.address(0)?, bytes.get(..self.instruction.memory_size().size())?).ok()
            }
        }
    }

    fn run_without_result(&mut self) -> Option<()> {
        match self.instruction.mnemonic() {
            Mnemonic::Nop | Mnemonic::Prefetchw => {}
            Mnemonic::Cmp => self.set_zero_flag(self.read(0)? == self.read(1)?),
            Mnemonic::Test => self.set_zero_flag(self.read(0)? & self.read(1)? == 0),
            Mnemonic::Je if self.registers.eflags & ZERO_FLAG == 0 => {}
            Mnemonic::Jne if self.registers.eflags & ZERO_FLAG != 0 => {}
            Mnemonic::Jrcxz if self.registers.rcx != 0 => {}
            Mnemonic::Jmp | Mnemonic::Jrcxz | Mnemonic::Je | Mnemonic::Jne => {
                self.registers.rip = self.read(0)?
            }
            Mnemonic::Ret => self.registers.rip = self.pop()?,
            Mnemonic::Push => {
                self.registers.rsp = self.registers.rsp.wrapping_sub(8);
                self.memory.write(self.registers.rsp, &self.read(0)?.to_le_bytes()).ok()?;
            }
            Mnemonic::Rdtsc => {
                let ticks = whycpu_linux::machine::ticks();
                (self.registers.rax, self.registers.rdx) = (cut(ticks, 4), ticks >> 32);
            }
            _ => return None,
        }
        Some(())
    }

    fn set_zero_flag(&mut self, is_zero: bool) {
        self.registers.eflags = self.registers.eflags & !ZERO_FLAG | if is_zero { ZERO_FLAG } else { 0 };
    }

    fn pop(&mut self) -> Option<u64> {
        let value = self.memory.word(self.registers.rsp).ok()?;
        self.registers.rsp = self.registers.rsp.wrapping_add(8);
        Some(value)
    }

    fn register(&self, register: Register) -> u64 {
        let mut registers = self.registers;
        if register.is_gpr() {
            cut(*registers.numbered(register.full_register().number() as u8), register.size())
        } else {
            0
        }
    }

    fn address(&self, operand: u32) -> Option<u64> {
        self.instruction.virtual_address(operand, 0, |register, _, _| Some(self.register(register)))
    }

    fn read(&self, operand: u32) -> Option<u64> {
        match self.instruction.op_kind(operand) {
            OpKind::Register => Some(self.register(self.instruction.op_register(operand))),
            OpKind::NearBranch64 => Some(self.instruction.near_branch64()),
            OpKind::Memory => {
                let mut bytes = [0; 8];
                let size = self.instruction.memory_size().size();
                self.memory.read(self.address(operand)?, bytes.get_mut(..size)?).ok()?;
                Some(u64::from_le_bytes(bytes))
            }
            _ => self.instruction.try_immediate(operand).ok(),
        }
    }
}

fn cut(value: u64, bytes: usize) -> u64 {
    value & u64::MAX >> (64 - 8 * bytes.clamp(1, 8))
}
