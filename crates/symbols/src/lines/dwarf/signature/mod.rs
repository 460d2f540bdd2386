//! Reads a function's signature.
//!
//! An optimiser may pass arguments as it likes, and then says where they are. Without one, DWARF tells only where the
//! prologue will store them, and the ABI tells where they come from.

#![allow(non_upper_case_globals, reason = "DWARF spells its constants so")]

mod abi;
mod locations;
mod types;

use super::die::Die;
use super::units::{CompileUnit, Units};
use crate::lines::signature::{Parameter, Signature, ValueLocation, ValueType};
use abi::Allotment;
use gimli::constants::*;
use locations::{Location, location_at};
use std::sync::Arc;
use types::{Passing, Type, TypeReader};

const MAX_PARAMETERS: usize = 16;

/// The signature of the function of `unit` that starts at `entry`. It `is_clone` if its symbol says that the compiler
/// has changed it.
pub(super) fn read<'a>(
    units: &mut Units<'a>,
    unit: &Arc<CompileUnit<'a>>,
    entry: u64,
    is_clone: bool,
) -> Option<Signature> {
    let at_entry = entry..entry.saturating_add(1);
    let offset = unit.functions(units).overlapping(&at_entry).find(|(code, _)| code.start == entry)?.1;
    let concrete = unit.die(units, offset)?;
    let chain = origins(units, &concrete);
    let declared = concrete.follow(units, DW_AT_abstract_origin).unwrap_or_else(|| concrete.clone());
    let language = declared.unit.language(units).or_else(|| unit.language(units))?;
    // Debug information of lines only has functions, and none of their parameters.
    if language == DW_LANG_Mips_Assembler || !declared.unit.scopes(units).has_types {
        return None;
    }
    let is_changed = is_clone || chain.iter().any(|die| types::convention(die) == Some(DW_CC_nocall));
    let instances = parameters_of(units, &concrete);
    let (results, declarations): (Vec<_>, Vec<_>) =
        parameters_of(units, &declared).into_iter().partition(|die| die.flag(DW_AT_variable_parameter));
    let is_variadic = declarations.len() > MAX_PARAMETERS
        || declared.children(units).iter().any(|child| child.tag() == DW_TAG_unspecified_parameters);

    let type_of = |units: &mut Units<'a>, die: &Die<'a>| {
        let typed = origins(units, die).into_iter().find(|die| die.has(DW_AT_type))?;
        Some(TypeReader::new(units, language).type_of(&typed))
    };
    // Go declares its results as parameters.
    let result = type_of(units, results.first().unwrap_or(&concrete));
    let mut allotment =
        (!is_changed && language != DW_LANG_Go).then(|| Allotment::new(result.as_ref())).flatten();
    let mut found = Vec::new();
    for declaration in declarations.iter().take(MAX_PARAMETERS) {
        let is_instance = |die: &&Die<'a>| origins(units, die).iter().any(|it| it.key() == declaration.key());
        let instance = instances.iter().find(is_instance);
        let location = instance.map_or(Location::Dropped, |instance| location_at(units, instance, entry));
        let mut read = type_of(units, declaration).unwrap_or(Type::UNKNOWN);
        if location == Location::BehindPointer {
            read.passing = Passing::ByReference;
        }
        let by_abi = allotment.as_mut().and_then(|allotment| allotment.next(&read));
        allotment.take_if(|_| by_abi.is_none());
        found.push((read, location, by_abi));
    }
    let follows_abi = found.iter().all(|(read, location, by_abi)| match (location, by_abi) {
        (Location::Words(said), Some(by_abi)) if read.value_type.words() == 1 => {
            matches!(said[..], [ValueLocation::Constant(_)]) || said == by_abi
        }
        _ => true,
    });
    let parameters = found.into_iter().map(|(read, location, by_abi)| {
        let places = match location {
            Location::Words(said) if said.len() == read.value_type.words() => Some(said),
            _ => by_abi.filter(|_| follows_abi),
        };
        Parameter { value_type: read.value_type, places: read.words_in_order(places.unwrap_or_default()) }
    });
    let result = result.map(|result| match result.value_type {
        ValueType::CountedString => ValueType::Aggregate,
        // It may have stopped returning what no caller uses.
        _ if is_changed => ValueType::Unknown,
        value_type => value_type,
    });
    Some(Signature { parameters: parameters.collect(), is_variadic, result })
}

/// `die`, and each entry that the one before is an instance or the definition of.
fn origins<'a>(units: &mut Units<'a>, die: &Die<'a>) -> Vec<Die<'a>> {
    const MAX_REFERENCES: usize = 8;
    let origin = |die: &Die<'a>| {
        die.follow(units, DW_AT_abstract_origin).or_else(|| die.follow(units, DW_AT_specification))
    };
    std::iter::successors(Some(die.clone()), origin).take(MAX_REFERENCES).collect()
}

fn parameters_of<'a>(units: &Units<'a>, function: &Die<'a>) -> Vec<Die<'a>> {
    let unpacked = function.children(units).into_iter().flat_map(|child| match child.tag() {
        DW_TAG_GNU_formal_parameter_pack => child.children(units),
        _ => vec![child],
    });
    unpacked.filter(|child| child.tag() == DW_TAG_formal_parameter).collect()
}
