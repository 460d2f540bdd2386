//! Hands out registers and the stack to arguments, as the System V ABI for x86-64 does.

use super::types::{Class, Passing, Type};
use crate::lines::signature::ValueLocation;

const VECTOR_REGISTERS: u8 = 8;
/// Further up, a wrong place might lie beyond the stack.
const MAX_STACK_BYTES: u64 = 256;

/// What the arguments so far have taken.
pub(super) struct Allotment {
    registers: usize,
    vectors: u8,
    stack_bytes: u64,
}

impl Allotment {
    /// For a function with this `result`. `None` if it is not known whether that takes a register for its address.
    pub fn new(result: Option<&Type>) -> Option<Self> {
        let registers = match result.map(|result| &result.passing) {
            None | Some(Passing::InRegisters(_) | Passing::Extended) => 0,
            Some(Passing::ByReference | Passing::InMemory { .. }) => 1,
            Some(Passing::Unknown) => return None,
        };
        Some(Self { registers, vectors: 0, stack_bytes: 0 })
    }

    /// The places of the next argument's words, as far as they are read. `None` if from here on they are not known.
    pub fn next(&mut self, argument: &Type) -> Option<Vec<ValueLocation>> {
        let classes = match &argument.passing {
            Passing::InRegisters(classes) => classes.as_slice(),
            Passing::ByReference => {
                return self.in_registers_or_on_stack(&[Class::Integer]).map(|_| Vec::new());
            }
            Passing::Extended => return self.on_stack(16, 16).map(|_| Vec::new()),
            &Passing::InMemory { bytes, alignment } => {
                return self.on_stack(bytes, alignment).map(|_| Vec::new());
            }
            Passing::Unknown => return None,
        };
        self.in_registers_or_on_stack(classes)
    }

    fn in_registers_or_on_stack(&mut self, classes: &[Class]) -> Option<Vec<ValueLocation>> {
        let (mut registers, mut vectors) =
            (ValueLocation::ARGUMENT_REGISTERS[self.registers..].iter(), self.vectors..VECTOR_REGISTERS);
        let places = classes.iter().map(|class| match class {
            Class::Integer => registers.next().copied(),
            Class::Vector => vectors.next().map(ValueLocation::Vector),
        });
        if let Some(places) = places.collect::<Option<Vec<_>>>() {
            (self.registers, self.vectors) =
                (ValueLocation::ARGUMENT_REGISTERS.len() - registers.len(), vectors.start);
            return Some(places);
        }
        // Compilers and languages differ on two words that find only one register.
        let start = (classes.len() == 1).then(|| self.on_stack(8, 8))??;
        // The return address lies below the arguments.
        Some(vec![ValueLocation::Stack(8 + start as u16)])
    }

    fn on_stack(&mut self, bytes: u64, alignment: u64) -> Option<u64> {
        let start = self.stack_bytes.checked_next_multiple_of(alignment.max(8))?;
        self.stack_bytes = start.checked_add(bytes).filter(|&end| end <= MAX_STACK_BYTES)?;
        Some(start)
    }
}
