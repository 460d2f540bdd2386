//! The code that YJIT generates for x86-64.
//!
//! One native frame runs any number of methods, with the innermost one's control frame in r13. The code keeps no program
//! counter, but stores one in that frame before each call, and on each *side exit* to the interpreter:
//!
//! ```text
//! mov rax, COUNTER; mov [r13], rax
//! ```
//!
//! So the nearest such store tells the method and the line.

use crate::pages::{PAGE, Pages};
use crate::pushes::{R12, R13, RBP, RBX, native_caller};
use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register};
use whycpu_symbols::{FrameRole, GeneratedFrame, GeneratedStep};

const PUSHED: [u8; 3] = [R13, R12, RBX];
/// With `--yjit-perf`, the prologue sets up a frame pointer first.
const PUSHED_WITH_FRAME_POINTER: [u8; 5] = [RBP, RBP, R13, R12, RBX];
/// Around a call, the code may push the registers that it has values in.
const MAX_WORDS: u64 = 24;
const MAX_INSTRUCTIONS: usize = 96;
const MAX_BYTES_BACK: u64 = 256;

/// The role of the frame holds its control frame and its instruction pointer.
pub(super) fn unwind(frame: &GeneratedFrame) -> Option<GeneratedStep> {
    let registers = Some(frame.registers).filter(|_| cfg!(target_arch = "x86_64"))?;
    let caller = (0..MAX_WORDS).find_map(|words| {
        let first_push = registers.stack_pointer().0.wrapping_add(8 * words).wrapping_sub(8);
        let has_frame_pointer = registers.frame_pointer() == Some(first_push);
        native_caller(frame, words, if has_frame_pointer { &PUSHED_WITH_FRAME_POINTER } else { &PUSHED })
    })?;
    let (function, position) = (registers.get(R13).unwrap_or(0), registers.instruction_pointer().0);
    Some(GeneratedStep { role: FrameRole::Script { function, position }, caller: Ok(caller) })
}

/// Whether the call that returns to `address` is that of a *stub*, which has YJIT compile more and then jumps there.
pub(super) fn is_stub(pages: &mut Pages, mut address: u64) -> bool {
    let mut next = || decode(pages, address).inspect(|next| address = next.next_ip());
    let restores = |it: &Instruction| {
        it.mnemonic() == Mnemonic::Pop
            || it.mnemonic() == Mnemonic::Mov
                && (it.op0_kind(), it.op1_kind()) == (OpKind::Register, OpKind::Register)
    };
    let last = std::iter::from_fn(&mut next).take(MAX_WORDS as usize).find(|it| !restores(it));
    last.is_some_and(|it| it.mnemonic() == Mnemonic::Jmp && it.op0_kind() == OpKind::Register)
}

/// The bytecode instruction that the machine code at `address` stands for.
pub(super) fn instruction(pages: &mut Pages, address: u64, is_caller: bool) -> Option<u64> {
    // Code before a call may be another method's, if the call stores nothing. Code after it may be another line's.
    let after = forwards(pages, address)?;
    let is_near = |before: &u64| after.wrapping_sub(*before) < MAX_BYTES_BACK;
    is_caller.then(|| backwards(pages, address)).flatten().filter(is_near).or(Some(after))
}

/// The instruction that the first store or side exit at or after `address` tells, within the same control frame.
fn forwards(pages: &mut Pages, mut address: u64) -> Option<u64> {
    for _ in 0..MAX_INSTRUCTIONS {
        let next = decode(pages, address)?;
        if let Some(instruction) = told_by(pages, &next) {
            return Some(instruction);
        }
        let changes_frame = next.op0_register() == Register::R13
            && !matches!(next.mnemonic(), Mnemonic::Cmp | Mnemonic::Push);
        let returns =
            next.flow_control() == FlowControl::IndirectBranch && next.memory_base() == Register::R13;
        address = match next.flow_control() {
            _ if next.mnemonic() == Mnemonic::Pop && changes_frame => return None,
            // A call has stored its counter, and a return has checked for interrupts.
            _ if changes_frame || returns => return backwards(pages, address),
            FlowControl::UnconditionalBranch => next.near_branch_target(),
            FlowControl::Next
            | FlowControl::ConditionalBranch
            | FlowControl::Call
            | FlowControl::IndirectCall => next.next_ip(),
            _ => return None,
        };
    }
    None
}

/// The instruction that the last store or side exit before `address` tells.
fn backwards(pages: &mut Pages, address: u64) -> Option<u64> {
    (address.saturating_sub(MAX_BYTES_BACK)..address).rev().find_map(|start| {
        // `mov r64, imm64`, `mov eax, imm32` or a conditional jump
        let opcode = pages.int(start, 0)?.to_le_bytes();
        let may_tell = matches!(opcode, [0x48 | 0x49, 0xb8..=0xbf, ..] | [0x0f, 0x80..=0x8f, ..])
            || opcode[0] == 0xb8 && pages.byte(start.checked_sub(1)?, 0)? != 0x48;
        let first = may_tell.then(|| decode(pages, start))??;
        told_by(pages, &first)
    })
}

/// The running instruction, if `first` begins a store of the counter or may branch to a side exit.
fn told_by(pages: &mut Pages, first: &Instruction) -> Option<u64> {
    if first.flow_control() != FlowControl::ConditionalBranch {
        // A call stores the address of the next instruction.
        return stored_counter(pages, first)?.0.checked_sub(8);
    }
    let mut address = first.near_branch_target();
    for _ in 0..MAX_INSTRUCTIONS / 4 {
        let next = decode(pages, address).filter(|next| next.flow_control() == FlowControl::Next)?;
        if let Some((counter, after)) = stored_counter(pages, &next) {
            return (decode(pages, after)?.mnemonic() == Mnemonic::Pop).then_some(counter);
        }
        address = next.next_ip();
    }
    None
}

/// The counter that `first` and its successor store in the control frame, and the address after them.
fn stored_counter(pages: &mut Pages, first: &Instruction) -> Option<(u64, u64)> {
    let counter = first.try_immediate(1).ok().filter(|_| first.mnemonic() == Mnemonic::Mov)?;
    let store = decode(pages, first.next_ip())?;
    let is_store = store.mnemonic() == Mnemonic::Mov
        && store.op0_kind() == OpKind::Memory
        && (store.memory_base(), store.memory_displacement64()) == (Register::R13, 0)
        && store.op1_register() == first.op0_register().full_register();
    is_store.then_some((counter, store.next_ip()))
}

fn decode(pages: &mut Pages, address: u64) -> Option<Instruction> {
    let in_page = PAGE as u64 - address % PAGE as u64;
    let bytes = pages.copy(address, 15).or_else(|| pages.copy(address, in_page))?;
    Some(Decoder::with_ip(64, &bytes, address, DecoderOptions::NONE).decode()).filter(|it| !it.is_invalid())
}
