//! Asks a target's seccomp filters, ahead of time, whether a system call of ours would pass.

use std::sync::Arc;
use whycpu_linux::ptrace::SystemCall;

const AUDIT_ARCH: u32 = if cfg!(target_arch = "x86_64") { 0xc000_003e } else { 0xc000_00b7 };
const LOAD_FROM_CALL: u16 = (libc::BPF_LD | libc::BPF_W | libc::BPF_ABS) as u16;
/// Where `seccomp_data` has the instruction pointer.
const ADDRESS_OFFSETS: std::ops::Range<u32> = 8..16;

/// One classic BPF program.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Filter(Arc<[Instruction]>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Instruction {
    code: u16,
    if_true: u8,
    if_false: u8,
    operand: u32,
}

impl Filter {
    /// Reads 8 bytes an instruction. No bytes make a filter that allows nothing.
    pub fn parse(bytes: &[u8]) -> Self {
        let instruction = |&[a, b, if_true, if_false, c, d, e, f]: &[u8; 8]| Instruction {
            code: u16::from_ne_bytes([a, b]),
            if_true,
            if_false,
            operand: u32::from_ne_bytes([c, d, e, f]),
        };
        Self(bytes.as_chunks().0.iter().map(instruction).collect())
    }

    /// Whether it looks at the address that a call is made from.
    pub fn reads_addresses(&self) -> bool {
        self.0.iter().any(|step| step.code == LOAD_FROM_CALL && ADDRESS_OFFSETS.contains(&step.operand))
    }

    /// Whether `call` goes through unhindered.
    pub fn allows(&self, call: &SystemCall) -> bool {
        let action = self.verdict(call).map(|verdict| verdict & libc::SECCOMP_RET_ACTION_FULL);
        matches!(action, Some(libc::SECCOMP_RET_ALLOW | libc::SECCOMP_RET_LOG))
    }

    fn verdict(&self, call: &SystemCall) -> Option<u32> {
        let arguments =
            call.arguments.iter().flat_map(|&argument| [argument as u32, (argument >> 32) as u32]);
        let data: Vec<u32> = [call.number as u32, AUDIT_ARCH, 0, 0].into_iter().chain(arguments).collect();
        let (mut accumulator, mut index, mut scratch) = (0u32, 0u32, [0u32; 16]);
        // Jumps only go forwards.
        let mut next = 0;
        loop {
            let Instruction { code, if_true, if_false, operand } = *self.0.get(next)?;
            next += 1;
            let code = u32::from(code);
            let source = if code & libc::BPF_X == 0 { operand } else { index };
            let loaded = || match code & 0xe0 {
                libc::BPF_IMM => Some(operand),
                libc::BPF_ABS => data.get(operand as usize / 4).copied(),
                libc::BPF_MEM => scratch.get(operand as usize).copied(),
                _ => Some(4 * data.len() as u32),
            };
            match (code & 7, code & 0xf0) {
                (libc::BPF_LD, _) => accumulator = loaded()?,
                (libc::BPF_LDX, _) => index = loaded()?,
                (libc::BPF_ST, _) => *scratch.get_mut(operand as usize)? = accumulator,
                (libc::BPF_STX, _) => *scratch.get_mut(operand as usize)? = index,
                (libc::BPF_ALU, operation) => accumulator = calculate(operation, accumulator, source)?,
                (libc::BPF_JMP, libc::BPF_JA) => next += operand as usize,
                (libc::BPF_JMP, test) => {
                    let holds = match test {
                        libc::BPF_JEQ => accumulator == source,
                        libc::BPF_JGT => accumulator > source,
                        libc::BPF_JGE => accumulator >= source,
                        _ => accumulator & source != 0,
                    };
                    next += usize::from(if holds { if_true } else { if_false });
                }
                (libc::BPF_RET, 0) => return Some(operand),
                (libc::BPF_RET, _) => return Some(accumulator),
                (_, 0) => index = accumulator,
                _ => accumulator = index,
            }
        }
    }
}

fn calculate(operation: u32, left: u32, right: u32) -> Option<u32> {
    Some(match operation {
        libc::BPF_ADD => left.wrapping_add(right),
        libc::BPF_SUB => left.wrapping_sub(right),
        libc::BPF_MUL => left.wrapping_mul(right),
        libc::BPF_DIV => left.checked_div(right)?,
        libc::BPF_OR => left | right,
        libc::BPF_AND => left & right,
        libc::BPF_XOR => left ^ right,
        libc::BPF_LSH => left.wrapping_shl(right),
        libc::BPF_RSH => left.wrapping_shr(right),
        libc::BPF_NEG => left.wrapping_neg(),
        _ => return None,
    })
}
