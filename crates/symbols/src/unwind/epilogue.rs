//! Unwinds x86-64 code that has no tables, such as musl's or hand-written assembly, by following its
//! instructions to a `ret` and noting what they do to `rsp` and `rbp`.

use super::registers::ABI;
use super::rule::Rule;
use super::step::{Step, Value};
use crate::image::Image;
use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register};
use rustc_hash::FxHashSet;
use whycpu_address::LinkAddress;

const MAX_INSTRUCTIONS: usize = 4000;

/// A value in terms of the registers at the start of the walk.
#[derive(Clone, Copy, PartialEq)]
enum Symbolic {
    Plus(u8, i64),
    At(u8, i64),
    Unknown,
}

#[derive(Clone, Copy)]
struct PathState {
    address: LinkAddress,
    rsp: Symbolic,
    rbp: Symbolic,
    /// The slot that this path pushed `rbp` to, and its value.
    pushed: Option<(Symbolic, Symbolic)>,
}

pub(super) fn infer(image: &Image, address: LinkAddress) -> Option<Rule> {
    let (rsp, rbp) = (Symbolic::Plus(ABI.stack_pointer, 0), Symbolic::Plus(ABI.frame_pointer, 0));
    let mut paths = vec![PathState { address, rsp, rbp, pushed: None }];
    let mut visited = FxHashSet::default();
    while let Some(mut path) = paths.pop() {
        if !visited.insert(path.address) || visited.len() > MAX_INSTRUCTIONS {
            continue;
        }
        let instruction = decode(image, path.address);
        path.address = LinkAddress(instruction.next_ip());
        let taken = PathState { address: LinkAddress(instruction.near_branch_target()), ..path };
        match instruction.flow_control() {
            // A jump through a fixed pointer is a stub's, or a tail call.
            flow if flow == FlowControl::Return
                || (flow == FlowControl::IndirectBranch && instruction.is_ip_rel_memory_operand()) =>
            {
                if let Some(step) = path.step() {
                    return Some(Rule::Inferred(step));
                }
            }
            FlowControl::UnconditionalBranch => paths.push(taken),
            FlowControl::ConditionalBranch => paths.extend([taken, path]),
            FlowControl::Next if instruction.mnemonic() != Mnemonic::Hlt => {
                paths.push(path.after(&instruction))
            }
            // Code that runs straight into the end of its thread is what started it.
            _ if paths.is_empty() && visited.len() <= 5 && ends_thread(image, &instruction) => {
                return Some(Rule::Root);
            }
            FlowControl::Call | FlowControl::IndirectCall if may_return_to(image, path.address) => {
                paths.push(path)
            }
            _ => {}
        }
    }
    None
}

fn decode(image: &Image, address: LinkAddress) -> Instruction {
    Decoder::with_ip(64, image.bytes_at(address).unwrap_or_default(), address.0, DecoderOptions::NONE)
        .decode()
}

fn ends_thread(image: &Image, instruction: &Instruction) -> bool {
    instruction.mnemonic() == Mnemonic::Syscall
        && decode(image, LinkAddress(instruction.next_ip())).mnemonic() == Mnemonic::Hlt
}

/// After a call that never returns comes padding or another function.
fn may_return_to(image: &Image, address: LinkAddress) -> bool {
    !matches!(decode(image, address).mnemonic(), Mnemonic::Int3 | Mnemonic::Endbr64)
        && image.function_at(address).map(|function| function.start)
            == image.function_at(address - 1).map(|function| function.start)
}

impl PathState {
    fn after(mut self, instruction: &Instruction) -> Self {
        let destination = instruction.op0_register().full_register();
        let read = |register| match register {
            Register::RSP => self.rsp,
            Register::RBP => self.rbp,
            _ => Symbolic::Unknown,
        };
        let immediate = instruction.try_immediate(1).ok().map(|value| value as i64);
        let result = match (instruction.mnemonic(), immediate) {
            (Mnemonic::Leave, _) => return Self { rsp: self.rbp, ..self }.pop_rbp(),
            (Mnemonic::Pop, _) if destination == Register::RBP => return self.pop_rbp(),
            (Mnemonic::Push | Mnemonic::Cmp | Mnemonic::Test | Mnemonic::Bt, _) => read(destination),
            (Mnemonic::Add, Some(value)) => read(destination).plus(value),
            (Mnemonic::Sub, Some(value)) => read(destination).plus(value.wrapping_neg()),
            (Mnemonic::Mov, None) if instruction.op1_kind() == OpKind::Register => {
                read(instruction.op1_register())
            }
            (Mnemonic::Lea, _) if instruction.memory_index() == Register::None => {
                read(instruction.memory_base()).plus(instruction.memory_displacement64() as i64)
            }
            _ => Symbolic::Unknown,
        };
        match destination {
            Register::RSP => self.rsp = result,
            Register::RBP => self.rbp = result,
            _ => {}
        }
        self.rsp = self.rsp.plus(instruction.stack_pointer_increment().into());
        if instruction.mnemonic() == Mnemonic::Push && destination == Register::RBP {
            self.pushed = self.pushed.or(Some((self.rsp, self.rbp)));
        }
        self
    }

    fn pop_rbp(self) -> Self {
        let rbp = match (self.pushed, self.rsp) {
            (Some((slot, value)), top) if slot == top => value,
            (_, Symbolic::Plus(register, offset)) => Symbolic::At(register, offset),
            _ => Symbolic::Unknown,
        };
        Self { rsp: self.rsp.plus(8), rbp, ..self }
    }

    /// The step out of a frame that returns in this state.
    fn step(&self) -> Option<Step> {
        let Symbolic::Plus(register, offset @ 0..) = self.rsp else { return None };
        let rbp = match self.rbp {
            Symbolic::Plus(register, offset) => Value::RegisterPlus(register, offset),
            Symbolic::At(register, offset) => Value::AtRegisterPlus(register, offset),
            Symbolic::Unknown => Value::Unknown,
        };
        Some(Step {
            frame_address: Value::RegisterPlus(register, offset.checked_add(8)?),
            restored: vec![(ABI.frame_pointer, rbp), (ABI.return_address, Value::AtFramePlus(-8))],
        })
    }
}

impl Symbolic {
    fn plus(self, change: i64) -> Self {
        match self {
            Self::Plus(register, offset) => Self::Plus(register, offset.wrapping_add(change)),
            _ if change == 0 => self,
            _ => Self::Unknown,
        }
    }
}
