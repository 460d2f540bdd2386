//! Tells the translator what to take from a function's arguments as that is entered, or from an interpreter.

use super::FragmentCache;
use crate::code::{Allocator, Arrival, Code, CodeInfo, Recorded, Role};
use whycpu_address::RunAddress;
use whycpu_symbols::{ValueLocation, ValueType};
use whycpu_translator::{
    CallValues, EntryKind, EntryProbe, EntryRoute, Gpr, InterpreterLayout, RequestedSize, ResultKind, SiteId,
    WordSource,
};

impl FragmentCache {
    /// The probe for an entry stub of this `kind` to `address`, which lies at `place`, if it needs one.
    pub(super) fn entry_probe(
        &mut self,
        code: &mut Code,
        place: &CodeInfo,
        address: RunAddress,
        route: EntryRoute,
        kind: EntryKind<Arrival>,
    ) -> Option<EntryProbe> {
        let is_jump = !matches!(kind, EntryKind::Call(_) | EntryKind::BorrowedCall(_) | EntryKind::Return(_));
        let switch = (place.is_evaluator && is_jump && matches!(route, EntryRoute::Lookup { .. }))
            .then_some(EntryProbe::ScriptSwitch);
        let (EntryKind::Call(arrival)
        | EntryKind::TailCall(arrival)
        | EntryKind::TailCallOrNonLocal(arrival)) = kind
        else {
            return switch;
        };
        if place.is_evaluator {
            return if arrival.enters_evaluator() { Some(EntryProbe::ScriptEntry) } else { switch };
        }
        if code.interpreter.as_mut().is_some_and(|interpreter| interpreter.frees_code(address)) {
            return Some(EntryProbe::ScriptEnd);
        }
        if self.instrumentation().logs_values && arrival.role == Role::Entry {
            let function = code.registry.routines().recorded(arrival.routine)?;
            return self.translator.tables.index_of_values(values_of(&function)).map(EntryProbe::Values);
        }
        arrival.request().map(size_of_request).map(EntryProbe::Request)
    }

    /// Tells the translator of the interpreter in `code`, before its evaluator is translated.
    pub(super) fn expect_interpreter(&mut self, code: &Code) {
        let Some(layout) = code.interpreter.as_ref().map(|interpreter| interpreter.reader.layout()) else {
            return;
        };
        self.translator.expect_interpreter(InterpreterLayout {
            current_frame: layout.current_frame as u32,
            in_record: layout.in_record.map(|field| field as u32),
            previous: layout.previous as u32,
            code: layout.code as u32,
            owner: layout.owner.map(|(field, marks_entry)| (field as u32, marks_entry)),
            identity: layout.identity.map(|field| field as u32),
        });
    }

    /// The number by which translated code knows an interpreted `function`.
    pub fn script_site(&mut self, function: Arrival) -> SiteId {
        let site = self.script_sites.entry((function.routine, function.counted));
        *site.or_insert_with(|| self.translator.tables.add_script_function(function))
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
