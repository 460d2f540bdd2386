//! Tells the translator what to take from a function's arguments as that is entered.

use super::FragmentCache;
use crate::code::{Allocator, Arrival, Code, Recorded, Role};
use whycpu_symbols::{ValueLocation, ValueType};
use whycpu_translator::{CallValues, EntryKind, EntryProbe, Gpr, RequestedSize, ResultKind, WordSource};

impl FragmentCache {
    /// The probe for an entry stub of this `kind`, if it needs one.
    pub(super) fn entry_probe(&mut self, code: &Code, kind: EntryKind<Arrival>) -> Option<EntryProbe> {
        let (EntryKind::Call(arrival)
        | EntryKind::TailCall(arrival)
        | EntryKind::TailCallOrNonLocal(arrival)) = kind
        else {
            return None;
        };
        if self.instrumentation().logs_values && arrival.role == Role::Entry {
            let function = code.registry.routines().recorded(arrival.routine)?;
            return self.translator.tables.index_of_values(values_of(&function)).map(EntryProbe::Values);
        }
        arrival.request().map(size_of_request).map(EntryProbe::Request)
    }
}

fn size_of_request(allocator: Allocator) -> RequestedSize {
    let register = |argument: u8| Gpr::ARGUMENTS[usize::from(argument)];
    RequestedSize {
        size: register(allocator.size),
        elements: allocator.elements().map(register),
        bits: Allocator::SIZE_BITS,
    }
}

fn values_of(function: &Recorded) -> CallValues {
    let source = |place| match place {
        ValueLocation::Register(number) => Some(WordSource::Register(Gpr(number))),
        ValueLocation::Vector(number) => Some(WordSource::Vector(number)),
        ValueLocation::Stack(offset) => Some(WordSource::Stack(offset)),
        ValueLocation::Constant(_) => None,
    };
    let arguments = function.logged.iter().filter_map(|&(place, is_text)| Some((source(place)?, is_text)));
    let result = function.signature.as_ref().map_or(Some(ValueType::Unknown), |signature| signature.result);
    let result = result.map(|result| match result {
        ValueType::Float | ValueType::Double => ResultKind::Float,
        ValueType::CString => ResultKind::Text,
        _ => ResultKind::Integer,
    });
    CallValues { arguments: arguments.collect(), result }
}
