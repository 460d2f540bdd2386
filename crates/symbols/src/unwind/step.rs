//! How to get from one frame's registers to its caller's.

use super::Ending;
use super::registers::{ABI, Registers};
use super::stack::StackMemory;
use crate::elf::Reader;
use gimli::{EvaluationResult, LittleEndian};

pub(super) struct Step {
    /// The canonical frame address, which is the caller's stack pointer unless that is restored.
    pub frame_address: Value,
    /// The registers that differ in the caller.
    pub restored: Vec<(u8, Value)>,
}

pub(super) enum Value {
    Unknown,
    RegisterPlus(u8, i64),
    AtRegisterPlus(u8, i64),
    FramePlus(i64),
    AtFramePlus(i64),
    Expression(Box<[u8]>),
    AtExpression(Box<[u8]>),
}

impl Step {
    /// For code that keeps a chain of frame pointers.
    pub fn by_frame_pointer() -> Self {
        Self {
            frame_address: Value::RegisterPlus(ABI.frame_pointer, 16),
            restored: vec![
                (ABI.frame_pointer, Value::AtFramePlus(-16)),
                (ABI.return_address, Value::AtFramePlus(-8)),
            ],
        }
    }

    /// For the code that a signal handler returns to.
    pub fn out_of_signal() -> Self {
        let (offset, order) = ABI.signal_context;
        let slots = (offset..).step_by(8).map(Value::AtFramePlus);
        Self {
            frame_address: Value::RegisterPlus(ABI.stack_pointer, 0),
            restored: order.iter().copied().zip(slots).collect(),
        }
    }

    /// Whether the frame lies so far from the stack pointer that the function must have moved to another stack.
    pub fn leaves_stack(&self, callee: &Registers, stack: &StackMemory<'_>) -> bool {
        const MAX_FRAME_BYTES: u64 = 1 << 20;
        let frame = self.frame_address.evaluate(callee, stack, None);
        frame.is_ok_and(|frame| frame.wrapping_sub(callee.stack_pointer().0) > MAX_FRAME_BYTES)
    }

    /// The caller's registers. Its instruction pointer is taken from the column `resume`.
    pub fn apply(
        &self,
        callee: &Registers,
        stack: &StackMemory<'_>,
        resume: u8,
    ) -> Result<Registers, Ending> {
        let frame = self.frame_address.evaluate(callee, stack, None)?;
        let mut caller = *callee;
        caller.set(ABI.stack_pointer, Some(frame));
        for (number, value) in &self.restored {
            if *number != ABI.return_address && value.is_popped(*number, callee, frame) {
                continue;
            }
            match value.evaluate(callee, stack, Some(frame)) {
                Err(ending) if *number == resume => return Err(ending),
                value => caller.set(*number, value.ok()),
            }
        }
        caller.set(ABI.instruction_pointer, Some(caller.get(resume).ok_or(Ending::Lost)? & ABI.address_mask));
        Ok(caller)
    }
}

impl Value {
    /// Compilers do not say when an epilogue has popped a register; its slot then lies outside the frame.
    fn is_popped(&self, number: u8, registers: &Registers, frame: u64) -> bool {
        match self {
            Self::AtFramePlus(offset) => {
                let stack_pointer = registers.stack_pointer().0;
                frame.wrapping_add_signed(*offset) < stack_pointer && stack_pointer <= frame
            }
            // A function that realigns its stack keeps the caller's frame pointer where its own points.
            Self::AtExpression(_) if number == ABI.frame_pointer => {
                registers.get(number).is_some_and(|own| !(registers.stack_pointer().0..frame).contains(&own))
            }
            _ => false,
        }
    }

    #[inline(always)]
    fn evaluate(
        &self,
        registers: &Registers,
        stack: &StackMemory<'_>,
        frame: Option<u64>,
    ) -> Result<u64, Ending> {
        let plus = |base: Option<u64>, offset: &i64| {
            base.map(|base| base.wrapping_add_signed(*offset)).ok_or(Ending::Lost)
        };
        match self {
            Self::Unknown => Err(Ending::Lost),
            Self::RegisterPlus(number, offset) => plus(registers.get(*number), offset),
            Self::AtRegisterPlus(number, offset) => stack.read(plus(registers.get(*number), offset)?),
            Self::FramePlus(offset) => plus(frame, offset),
            Self::AtFramePlus(offset) => stack.read(plus(frame, offset)?),
            Self::Expression(code) => run(code, registers, stack, frame),
            Self::AtExpression(code) => stack.read(run(code, registers, stack, frame)?),
        }
    }
}

/// Evaluates a DWARF expression, as PLT stubs and functions that realign the stack use.
fn run(
    code: &[u8],
    registers: &Registers,
    stack: &StackMemory<'_>,
    frame: Option<u64>,
) -> Result<u64, Ending> {
    let encoding = gimli::Encoding { address_size: 8, format: gimli::Format::Dwarf32, version: 4 };
    let mut evaluation = gimli::Expression(Reader::new(code, LittleEndian)).evaluation(encoding);
    evaluation.set_max_iterations(100);
    if let Some(frame) = frame {
        evaluation.set_initial_value(frame);
    }
    let mut state = evaluation.evaluate();
    loop {
        state = match state.map_err(|_| Ending::Lost)? {
            EvaluationResult::RequiresMemory { address, size: 8, .. } => {
                evaluation.resume_with_memory(gimli::Value::Generic(stack.read(address)?))
            }
            EvaluationResult::RequiresRegister { register, .. } => {
                let value = u8::try_from(register.0).ok().and_then(|number| registers.get(number));
                evaluation.resume_with_register(gimli::Value::Generic(value.ok_or(Ending::Lost)?))
            }
            EvaluationResult::Complete => {
                return evaluation
                    .value_result()
                    .and_then(|value| value.to_u64(u64::MAX).ok())
                    .ok_or(Ending::Lost);
            }
            _ => return Err(Ending::Lost),
        };
    }
}
