//! A function's machine code with its costs.

use super::spent::{Spent, by_position};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use whycpu_profile::{Function, LinkAddress, Position, Profile};

/// One instruction, or one address whose code was not kept.
#[derive(Clone, Debug)]
pub(crate) struct Instruction {
    pub address: LinkAddress,
    pub spent: Spent,
    pub text: Option<String>,
    /// Where a direct jump or call leads.
    pub target: Option<LinkAddress>,
    /// Whether the previous instruction ends where this one starts.
    pub follows: bool,
}

/// The code of a native function in order of address, with what all threads spent at each instruction. An inlined
/// function has the code of the functions that hold it.
pub(crate) fn instructions(profile: &Profile, function: &Function) -> Vec<Instruction> {
    let blank =
        |address| Instruction { address, spent: Spent::default(), text: None, target: None, follows: false };
    let neighbours =
        profile.functions.iter().filter(|other| function.is_inlined && other.module == function.module);
    let borrowed = neighbours.flat_map(|other| &other.code).filter(|run| {
        let next = function.sites.partition_point(|site| site.position < Position::at(run.address));
        function
            .sites
            .get(next)
            .is_some_and(|site| site.position < Position::at(run.address + run.bytes.len() as u64))
    });
    let (mut rows, mut ends, mut end) = (BTreeMap::new(), BTreeMap::new(), None);
    for run in function.code.iter().chain(borrowed) {
        for decoded in whycpu_symbols::disassemble(&profile.run.architecture, run.address, &run.bytes) {
            let (address, next) = (decoded.address, decoded.address + decoded.length as u64);
            let follows = end.replace(next) == Some(address);
            rows.insert(
                address,
                Instruction { text: Some(decoded.text), target: decoded.target, follows, ..blank(address) },
            );
            ends.insert(address, next);
        }
    }
    for (position, spent) in by_position(function, profile.shown()) {
        let Some(address) = position.and_then(Position::address) else { continue };
        // A sampled call is known by any byte of its instruction.
        let around = ends.range(..=address).next_back().filter(|&(_, &end)| spent.own == 0 && address < end);
        let address = around.map_or(address, |(&start, _)| start);
        let sum = &mut rows.entry(address).or_insert_with(|| blank(address)).spent;
        *sum = Spent {
            location: sum.location.or(spent.location),
            own: sum.own + spent.own,
            called: sum.called.saturating_add(spent.called),
        };
    }
    rows.into_values().collect()
}

/// Names the functions that the jumps and calls of some instructions lead to.
pub(crate) struct EntryPoints<'a>(FxHashMap<LinkAddress, Option<&'a str>>);

impl<'a> EntryPoints<'a> {
    pub fn of(profile: &'a Profile, function: &Function, instructions: &[Instruction]) -> Self {
        let mut names: FxHashMap<_, _> =
            instructions.iter().filter_map(|row| Some((row.target?, None))).collect();
        for other in profile.functions.iter().filter(|other| other.module == function.module) {
            if let Some(name) = other.address.and_then(|address| names.get_mut(&address)) {
                *name = Some(other.name.as_str());
            }
        }
        Self(names)
    }

    /// The text of an instruction, with the name of the function that it leads to.
    pub fn describe(&self, instruction: &Instruction) -> String {
        let text = instruction.text.as_deref().unwrap_or("(code not kept)");
        match instruction.target.and_then(|target| *self.0.get(&target)?) {
            Some(callee) => format!("{text} <{}>", crate::term::shorten(callee, 80)),
            None => text.to_owned(),
        }
    }
}
