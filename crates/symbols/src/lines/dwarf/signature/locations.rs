//! Where DWARF says that a parameter lies at its function's first instruction.

use super::super::die::Die;
use super::super::units::Units;
use crate::elf::Reader;
use crate::lines::signature::ValueLocation;
use gimli::{AttributeValue, Expression, Operation, constants::*};

/// The number in the instruction encoding of each general register, by its number in DWARF.
const GENERAL_REGISTERS: [u8; 16] = [0, 2, 1, 3, 6, 7, 5, 4, 8, 9, 10, 11, 12, 13, 14, 15];
const VECTOR_REGISTERS: std::ops::Range<u16> = 17..33;
const MAX_RANGES: usize = 1000;
const MAX_OPERATIONS: usize = 8;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Location {
    /// Each of its pieces is a register or a constant.
    Words(Vec<ValueLocation>),
    /// The prologue will store its address.
    BehindPointer,
    /// It has a place that is not valid yet, or not understood.
    Later,
    /// The code does not keep it.
    Dropped,
}

pub(super) fn location_at<'a>(units: &Units<'a>, parameter: &Die<'a>, entry: u64) -> Location {
    if let Some(constant) = parameter.entry.attr_value(DW_AT_const_value) {
        let value = match constant {
            AttributeValue::Sdata(value) => Some(value.cast_unsigned()),
            other => other.udata_value(),
        };
        return value
            .map_or(Location::Dropped, |value| Location::Words(vec![ValueLocation::Constant(value)]));
    }
    let Some(attribute) = parameter.entry.attr_value(DW_AT_location) else { return Location::Dropped };
    let unit = parameter.unit.reader(units);
    let in_list = || {
        let mut list = unit.attr_locations(attribute).ok()??;
        let mut ranges = std::iter::from_fn(|| list.next().ok()?).take(MAX_RANGES);
        // An empty range at the entry tells where the value is before the first statement.
        ranges
            .find(|it| it.range.begin == entry || (it.range.begin..it.range.end).contains(&entry))
            .map(|it| it.data)
    };
    attribute.exprloc_value().or_else(in_list).map_or(Location::Later, |it| interpret(it, unit.encoding()))
}

fn interpret(expression: Expression<Reader<'_>>, encoding: gimli::Encoding) -> Location {
    let mut operations = expression.operations(encoding);
    let operations: Vec<_> = std::iter::from_fn(|| operations.next().ok()?).take(MAX_OPERATIONS).collect();
    let register = |number: u16| match GENERAL_REGISTERS.get(usize::from(number)) {
        Some(&general) => Some(ValueLocation::Register(general)),
        None => VECTOR_REGISTERS
            .contains(&number)
            .then(|| ValueLocation::Vector((number - VECTOR_REGISTERS.start) as u8)),
    };
    let word = |piece: &[Operation<Reader<'_>>]| match piece {
        [Operation::Register { register: it }] => register(it.0),
        [Operation::Register { register: it }, Operation::Piece { size_in_bits: 64, .. }] => register(it.0),
        _ => None,
    };
    if let [Operation::FrameOffset { .. } | Operation::RegisterOffset { .. }, Operation::Deref { .. }] =
        operations[..]
    {
        return Location::BehindPointer;
    }
    let pieces = operations.split_inclusive(|operation| matches!(operation, Operation::Piece { .. }));
    pieces
        .map(word)
        .collect::<Option<Vec<_>>>()
        .filter(|words| !words.is_empty())
        .map_or(Location::Later, Location::Words)
}
