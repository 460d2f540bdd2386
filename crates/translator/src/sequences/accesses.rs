//! Writes what the simulator needs: the addresses that a block accesses, and the outcome of its branch.
//!
//! ```text
//! mov [r11+R15], r15; mov [r11+R14], r14       borrow two registers
//! mov r15, [r11+ACCESS_CURSOR]; lea r15, [r15+16]; mov [r11+ACCESS_CURSOR], r15
//! lea r14, [rdi+8]; movnti [r15-16], r14       before each instruction that accesses memory
//! mov r14, [r11+LOG]; setne [r14-4]            the outcome goes into the block's record
//! mov r15, [r11+R15]; mov r14, [r11+R14]
//! ```

use crate::decode::{Borrowed, Index, MemoryOperand};
use crate::layout::{ACCESS_CURSOR, Gpr, LOG, RegisterSet, VECTOR_INDICES};
use crate::x86::{Address, Assembler, x86};
use iced_x86::{Code, Encoder, Instruction, Register};

/// Where a record has its operand, from the record's end.
const OPERAND: i32 = -4;

impl Assembler {
    /// Spills the `borrowed` registers, and takes room in the access log for so many `accesses`.
    pub fn begin_accesses(&mut self, Borrowed { cursor, scratch }: Borrowed, accesses: usize) {
        self.store(scratch.spill_field(), scratch).store(cursor.spill_field(), cursor);
        if accesses > 0 {
            self.load(cursor, ACCESS_CURSOR).load_address(cursor, Address::at(cursor, 8 * accesses as i32));
            self.store(ACCESS_CURSOR, cursor);
        }
    }

    /// Restores the `borrowed` registers.
    pub fn end_accesses(&mut self, Borrowed { cursor, scratch }: Borrowed) {
        self.load(scratch, scratch.spill_field()).load(cursor, cursor.spill_field());
    }

    /// Logs each address of `operand`. The block has so many accesses `left`, these included.
    pub fn log_operand(&mut self, borrowed: Borrowed, operand: &MemoryOperand, left: usize, streams: bool) {
        if let Index::Vector { register, .. } = operand.index {
            self.store_vector(register);
        }
        for lane in 0..operand.lanes() {
            let address = self.compute_address(borrowed, operand, lane);
            let word = Address::at(borrowed.cursor, 8 * (i32::from(lane) - left as i32));
            if streams {
                self.stream_to(word, address)
            } else {
                self.store_to(word, address)
            };
        }
    }

    /// Puts the address of one `lane` of `operand` into a register, and gives that.
    fn compute_address(
        &mut self,
        Borrowed { cursor, scratch }: Borrowed,
        operand: &MemoryOperand,
        lane: u8,
    ) -> Gpr {
        let is_stolen = |register| RegisterSet::STOLEN.contains(register);
        let index = match operand.index {
            Index::None => None,
            Index::Register(index) if !is_stolen(index) => Some(index),
            Index::Register(index) => Some(self.loaded(scratch, index.spill_field())),
            Index::Vector { lane_bytes: 4, .. } => {
                self.load_signed_half(scratch, VECTOR_INDICES + 4 * i32::from(lane));
                Some(scratch)
            }
            Index::Vector { .. } => Some(self.loaded(scratch, VECTOR_INDICES + 8 * i32::from(lane))),
        };
        let spare = if index == Some(scratch) { cursor } else { scratch };
        let base = operand
            .base
            .map(|base| if is_stolen(base) { self.loaded(spare, base.spill_field()) } else { base });
        match (base, index, operand.displacement) {
            (None, None, address) => _ = self.load_constant(scratch, address),
            (Some(base), None, 0) if !operand.has_32_bits => return base,
            (_, _, displacement) => {
                let (index, has_32_bits) = (index.map(|index| (index, operand.scale)), operand.has_32_bits);
                self.load_address(
                    scratch,
                    Address { base, index, displacement: displacement as i32, has_32_bits },
                );
            }
        }
        if base == Some(cursor) {
            self.load(cursor, ACCESS_CURSOR);
        }
        scratch
    }

    fn loaded(&mut self, register: Gpr, field: i32) -> Gpr {
        self.load(register, field);
        register
    }

    /// `vmovdqu [r11+VECTOR_INDICES], register`, in a form that the processor has if it has `register`.
    fn store_vector(&mut self, register: Register) {
        let code = match (register.size(), register.number() < 16) {
            (16, true) => Code::VEX_Vmovdqu_xmmm128_xmm,
            (32, true) => Code::VEX_Vmovdqu_ymmm256_ymm,
            (16, false) => Code::EVEX_Vmovdqu64_xmmm128_k1z_xmm,
            (32, false) => Code::EVEX_Vmovdqu64_ymmm256_k1z_ymm,
            _ => Code::EVEX_Vmovdqu64_zmmm512_k1z_zmm,
        };
        let field = iced_x86::MemoryOperand::with_base_displ(Register::R11, VECTOR_INDICES.into());
        let mut encoder = Encoder::new(64);
        let encoded = Instruction::with2(code, field, register).and_then(|store| encoder.encode(&store, 0));
        debug_assert!(encoded.is_ok());
        self.put(&encoder.take_buffer());
    }

    /// Notes in the block's record whether the branch with this `condition` is going to be taken.
    pub fn log_condition(&mut self, Borrowed { scratch, .. }: Borrowed, condition: u8) {
        self.load(scratch, LOG).set_if(condition, Address::at(scratch, OPERAND));
    }

    /// Notes in the block's record the target of its indirect branch, which is in `rax`. Overwrites `rcx`.
    pub fn log_target(&mut self) {
        self.put(x86!("mov rcx, [r11 + {LOG}]", "mov [rcx - 4], eax"));
    }
}
