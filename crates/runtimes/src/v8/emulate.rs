//! Finds the return address of a frame that may be half built, half gone or left out, by following its x86-64
//! instructions until they build a frame, take one down or return.

use crate::registers::DWARF_NUMBERS;
use iced_x86::{Code, Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register};

const MAX_INSTRUCTIONS: usize = 400;
const RBP: usize = 5;
/// Once the stack pointer has moved by an unknown amount, it is taken to be this far from all that is known.
const FAR: i64 = 1 << 32;

/// Where a value is now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Place {
    /// In the register with this DWARF number.
    Register(u8),
    /// This many bytes above the stack pointer.
    Stack(u32),
}

/// How to leave a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Exit {
    /// The frame pointer is the frame's own.
    Framed,
    /// It is not, or not yet. The places are those of the caller's instruction and frame pointers.
    Frameless { return_address: Place, frame_pointer: Place },
}

/// What the code has done on one path.
#[derive(Clone)]
struct Path {
    next: u64,
    registers: [Option<Place>; 16],
    /// How far the stack pointer has moved, and what has been stored at such distances.
    top: i64,
    stored: Vec<(i64, Option<Place>)>,
    has_called: bool,
}

/// How to leave the frame that will go on at `next`. `code_at` gives the code from an address on, as far as it is known.
/// With `has_tail_calls`, a jump through a register leaves the function, unless another path tells more.
pub(super) fn exit<'a>(
    code_at: impl Fn(u64) -> Option<&'a [u8]>,
    next: u64,
    is_caller: bool,
    has_tail_calls: bool,
) -> Exit {
    let registers = DWARF_NUMBERS.map(|number| Some(Place::Register(number)));
    let mut paths = vec![Path { next, registers, top: 0, stored: Vec::new(), has_called: is_caller }];
    let (mut seen, mut tail_call) = (Vec::new(), None);
    while let Some(mut path) = paths.pop() {
        while let Some(code) = code_at(path.next).filter(|_| !seen.contains(&path.next)) {
            if seen.len() == MAX_INSTRUCTIONS {
                return tail_call.unwrap_or(Exit::Framed);
            }
            seen.push(path.next);
            let instruction = Decoder::with_ip(64, code, path.next, DecoderOptions::NONE).decode();
            path.next = instruction.next_ip();
            match instruction.flow_control() {
                FlowControl::Next => match path.run(&instruction) {
                    Some(exit) => return exit,
                    None => continue,
                },
                FlowControl::Return => return path.leaving(0, path.registers[RBP]),
                FlowControl::Call | FlowControl::IndirectCall => path.has_called = true,
                FlowControl::UnconditionalBranch => path.next = instruction.near_branch_target(),
                FlowControl::ConditionalBranch => {
                    paths.push(Path { next: instruction.near_branch_target(), ..path.clone() })
                }
                FlowControl::IndirectBranch if has_tail_calls => {
                    tail_call.get_or_insert(path.leaving(0, path.registers[RBP]));
                    break;
                }
                _ => break,
            }
        }
    }
    tail_call.unwrap_or(Exit::Framed)
}

impl Path {
    /// Runs an instruction that does not branch. One that sets the frame up or takes it down tells the exit.
    fn run(&mut self, instruction: &Instruction) -> Option<Exit> {
        let (target, source) = (instruction.op0_register(), instruction.op1_register());
        let is_on_stack =
            instruction.memory_base() == Register::RSP && instruction.memory_index() == Register::None;
        let slot = is_on_stack.then(|| self.top.wrapping_add(instruction.memory_displacement64() as i64));
        let operand = |path: &Self, index| match instruction.op_kind(index) {
            OpKind::Register => Some(instruction.op_register(index))
                .filter(|it| it.is_gpr64() && *it != Register::RSP)
                .and_then(|it| path.registers[it.number()]),
            OpKind::Memory => path.load(slot?),
            _ => None,
        };
        let is_of_frame = source == Register::RBP || instruction.memory_base() == Register::RBP;
        let value = match (instruction.mnemonic(), target) {
            (Mnemonic::Mov, Register::RBP) if source == Register::RSP => {
                return Some(self.leaving(8, self.load(self.top)));
            }
            (Mnemonic::Leave, _) => return Some(Exit::Framed),
            (Mnemonic::Mov | Mnemonic::Lea, Register::RSP | Register::RBP) if is_of_frame => {
                return Some(Exit::Framed);
            }
            (Mnemonic::Cmp | Mnemonic::Test, _) => return None,
            (Mnemonic::Push, _) => {
                self.stored.push((self.top.wrapping_sub(8), operand(self, 0)));
                self.top = self.top.wrapping_sub(8);
                return None;
            }
            (Mnemonic::Pop, _) => {
                self.top = self.top.wrapping_add(8);
                self.load(self.top.wrapping_sub(8))
            }
            (_, Register::RSP) => {
                let amount = || instruction.immediate(1) as i64;
                self.top = match (instruction.code(), slot) {
                    (Code::Add_rm64_imm8 | Code::Add_rm64_imm32, _) => self.top.wrapping_add(amount()),
                    (Code::Sub_rm64_imm8 | Code::Sub_rm64_imm32, _) => self.top.wrapping_sub(amount()),
                    (Code::Lea_r64_m, Some(slot)) => slot,
                    _ => self.top.wrapping_sub(FAR),
                };
                return None;
            }
            (Mnemonic::Mov, _) => operand(self, 1),
            _ => None,
        };
        match instruction.op0_kind() {
            OpKind::Register if target.is_gpr() => self.registers[target.full_register().number()] = value,
            OpKind::Memory => self.stored.extend(slot.map(|slot| (slot, value))),
            _ => {}
        }
        None
    }

    fn load(&self, slot: i64) -> Option<Place> {
        let stored = self.stored.iter().rfind(|&&(at, _)| at == slot);
        stored.map_or_else(|| slot.try_into().ok().map(Place::Stack), |&(_, value)| value)
    }

    /// The exit of a frame whose return address lies `above` the stack pointer.
    fn leaving(&self, above: i64, frame_pointer: Option<Place>) -> Exit {
        match self.load(self.top.wrapping_add(above)).zip(frame_pointer) {
            // A callee may pop its arguments. Only a write barrier, which has none, is called without a frame.
            Some((_, Place::Stack(_))) if self.has_called => Exit::Framed,
            Some((return_address, frame_pointer)) => Exit::Frameless { return_address, frame_pointer },
            None => Exit::Framed,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Exit::*, Place::*, exit};

    #[test]
    fn the_return_address_is_found_at_each_instruction_of_a_function() {
        #[rustfmt::skip]
        let code = [
            0x55, 0x48, 0x89, 0xe5, //  0: push rbp; mov rbp, rsp
            0x56, 0xff, 0xd1,       //  4: push rsi; call rcx
            0x48, 0x8b, 0xe5, 0x5d, //  7: mov rsp, rbp; pop rbp
            0x41, 0x5a,             // 11: pop r10
            0x48, 0x8d, 0x24, 0xcc, // 13: lea rsp, [rsp + 8 * rcx]
            0x41, 0x52, 0xc3,       // 17: push r10; ret
        ];
        let at = |next| exit(|address| code.get(address as usize..), next, false, false);
        let unsaved = |return_address| Frameless { return_address, frame_pointer: Register(6) };
        let saved = Frameless { return_address: Stack(8), frame_pointer: Stack(0) };
        assert_eq!([0, 1, 4, 5, 7, 10].map(at), [unsaved(Stack(0)), saved, Framed, Framed, Framed, saved]);
        assert_eq!([11, 13, 17, 19].map(at), [Stack(0), Register(10), Register(10), Stack(0)].map(unsaved));
    }
}
