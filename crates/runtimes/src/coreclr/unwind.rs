//! Steps out of methods by their unwind tables, which have the format of Windows on x86-64 also on Linux.
//!
//! The frame pointer is not enough: small methods keep none, and the others have none in their prologues and epilogues.

use crate::pages::Pages;
use crate::registers::DWARF_NUMBERS;
use crate::runtime::ScriptFunction;
use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, Register};
use std::ops::Range;
use std::sync::Arc;
use whycpu_address::RunAddress;
use whycpu_symbols::{Code, Ending, GeneratedFrame, Registers};

/// The DWARF numbers of the stack and instruction pointers.
const RSP: u8 = 7;
const RIP: u8 = 16;
/// The most registers that an epilogue pops, and the most words that a stub pushes.
const MAX_POPS: usize = 8;
const MAX_STUB_WORDS: u64 = 2;
/// The flag of unwind codes that go on in those of another function.
const CHAINED: u8 = 4 << 3;

/// The body of a method, or one of its exception handlers, each of which has a frame of its own.
pub(super) struct Part {
    pub code: Range<u64>,
    /// What its prologue does, last first, each with the offset of the instruction that follows.
    pub prologue: Vec<(u8, Action)>,
    pub method: Option<Arc<ScriptFunction>>,
}

/// What an instruction of a prologue does. Registers have their DWARF numbers.
#[derive(Clone, Copy)]
pub(super) enum Action {
    Push(u8),
    Allocate(u64),
    /// Points the register so far above the stack pointer.
    Anchor(u8, u64),
    /// Stores the register so far above the stack pointer.
    Save(u8, u64),
}

/// A sorted array of `RUNTIME_FUNCTION`s: the start, end and unwind codes of each part, relative to `base`.
pub(super) struct FunctionTable {
    pub base: u64,
    pub entries: u64,
    pub count: u64,
}

impl FunctionTable {
    pub const ENTRY_BYTES: u64 = 12;

    /// The part that holds `address`, as yet without its method, and its index.
    pub fn find(&self, pages: &mut Pages, address: u64) -> Option<(u64, Part)> {
        let mut rest = 0..self.count;
        while !rest.is_empty() {
            let index = rest.start.midpoint(rest.end);
            let mut field =
                |at| Some(self.base + u64::from(pages.int(self.entries, Self::ENTRY_BYTES * index + at)?));
            let (code, codes) = (field(0)?..field(4)?, field(8)?);
            if code.contains(&address) {
                return Some((index, Part { code, prologue: read_prologue(pages, codes)?, method: None }));
            }
            rest = if address < code.start { rest.start..index } else { index + 1..rest.end };
        }
        None
    }
}

/// Decodes the `UNWIND_INFO` at `address`.
fn read_prologue(pages: &mut Pages, address: u64) -> Option<Vec<(u8, Action)>> {
    let [version, _, count, anchor] = pages.int(address, 0)?.to_le_bytes();
    if version & (CHAINED | 7) != 1 {
        return None;
    }
    let bytes = pages.copy(address + 4, 2 * u64::from(count))?;
    let (mut slots, mut actions) = (bytes.as_chunks().0.iter(), Vec::new());
    let register = |encoding: u8| DWARF_NUMBERS[usize::from(encoding & 15)];
    while let Some(&[offset, code]) = slots.next() {
        let mut short = || slots.next().map(|&slot| u64::from(u16::from_le_bytes(slot)));
        let action = match (code & 15, code >> 4) {
            (0, pushed) => Action::Push(register(pushed)),
            (1, 0) => Action::Allocate(8 * short()?),
            (1, _) => Action::Allocate(short()? | short()? << 16),
            (2, words) => Action::Allocate(8 + 8 * u64::from(words)),
            (3, _) => Action::Anchor(register(anchor), 16 * u64::from(anchor >> 4)),
            (4, saved) => Action::Save(register(saved), 8 * short()?),
            (5, saved) => Action::Save(register(saved), short()? | short()? << 16),
            // The runtime's own addition, for a frame pointer that lies further up.
            (11, _) => Action::Anchor(register(anchor), 16 * (short()? | short()? << 16)),
            _ => return None,
        };
        actions.push((offset, action));
    }
    Some(actions)
}

/// The registers of the caller of `frame`, which lies in `part`.
pub(super) fn out_of_method(
    frame: &GeneratedFrame,
    part: &Part,
    pages: &mut Pages,
) -> Result<Registers, Ending> {
    let next = frame.registers.instruction_pointer().0;
    if !frame.is_caller
        && let Some(pops) = rest_of_epilogue(pages, part, next)
    {
        return undo(frame, pops.into_iter());
    }
    let done = part.prologue.iter().filter(|&&(offset, _)| u64::from(offset) <= next - part.code.start);
    undo(frame, done.map(|&(_, action)| action))
}

/// Takes `actions` back, and then the call.
fn undo(frame: &GeneratedFrame, actions: impl Iterator<Item = Action>) -> Result<Registers, Ending> {
    let (mut registers, mut top) = (*frame.registers, frame.registers.stack_pointer().0);
    for action in actions {
        match action {
            Action::Push(register) => {
                (registers, top) = (registers.with(register, frame.word(top)?), top.wrapping_add(8))
            }
            Action::Allocate(bytes) => top = top.wrapping_add(bytes),
            Action::Anchor(register, offset) => {
                top = registers.get(register).ok_or(Ending::Lost)?.wrapping_sub(offset)
            }
            Action::Save(register, offset) => {
                registers = registers.with(register, frame.word(top.wrapping_add(offset))?)
            }
        }
    }
    Ok(registers.with(RIP, frame.word(top)?).with(RSP, top.wrapping_add(8)))
}

/// The pushes that are still to be taken back, if the method at `next` has already given up the rest of its frame.
fn rest_of_epilogue(pages: &mut Pages, part: &Part, next: u64) -> Option<Vec<Action>> {
    let bytes = pages.copy(next, (part.code.end - next).min(2 * MAX_POPS as u64 + 8))?;
    let mut pops = Vec::new();
    for instruction in Decoder::with_ip(64, &bytes, next, DecoderOptions::NONE) {
        if instruction.mnemonic() != Mnemonic::Pop || !instruction.op0_register().is_gpr64() {
            return (!pops.is_empty() || leaves(&instruction, part, bytes[0])).then_some(pops);
        }
        pops.push(Action::Push(DWARF_NUMBERS[instruction.op0_register() as usize - Register::RAX as usize]));
    }
    None
}

/// Whether `instruction`, which begins with the byte `first`, is a return or a tail call.
fn leaves(instruction: &Instruction, part: &Part, first: u8) -> bool {
    match instruction.flow_control() {
        FlowControl::Return => true,
        FlowControl::UnconditionalBranch => !part.code.contains(&instruction.near_branch_target()),
        // A needless prefix REX.W tells a tail call from the jump of a `switch`.
        FlowControl::IndirectBranch => instruction.is_ip_rel_memory_operand() || first & 0xf8 == 0x48,
        _ => false,
    }
}

/// The registers of the caller of a stub, which has no table, and pushes next to nothing on its way to a method.
/// `is_in_method` tells whether an address lies in one.
pub(super) fn out_of_stub(
    frame: &GeneratedFrame,
    mut is_in_method: impl FnMut(u64) -> bool,
) -> Option<Registers> {
    let mut callers =
        (0..=MAX_STUB_WORDS).filter_map(|words| undo(frame, [Action::Allocate(8 * words)].into_iter()).ok());
    let mut is_return = |next: RunAddress| match frame.code_at(next) {
        Code::Generated => is_in_method(next.0.wrapping_sub(1)),
        _ => frame.follows_native_call(next),
    };
    callers.find(|caller| !frame.is_caller && is_return(caller.instruction_pointer()))
}
