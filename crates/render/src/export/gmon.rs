//! `gmon.out`, from which gprof prints exact instruction counts for one module.
//!
//! A bin covers two bytes of code and holds 16 bits. gprof adds up records of an identical range, to 32 bits
//! a bin, so a hot range is written many times, and a fuller bin spills into the others of its function.

use crate::Error;
use std::collections::BTreeMap;
use std::io::{self, Write};
use whycpu_profile::{Cost, Function, Id, LinkAddress, Module, Profile};

const HISTOGRAM_TAG: u8 = 0;
const ARC_TAG: u8 = 1;
const BIN_BYTES: u64 = 2;
const FULL_BIN: u64 = u32::MAX as u64;
const FULL_RECORD: u64 = u16::MAX as u64;
/// Ranges are made of chunks of this many bins. A short hot range is cheap to repeat.
const CHUNK_BINS: u64 = 16;
/// gprof looks ranges up in quadratic time, so cold chunks this near each other share a range.
const BRIDGED_BINS: u64 = 2048;
/// A day of instructions, or of calls; it makes a file of tens of gigabytes.
const MOST_COUNTED: u64 = 1 << 49;

pub(crate) fn write(profile: &Profile, module: Option<&str>, out: &mut dyn Write) -> Result<(), Error> {
    let module = chosen_module(profile, module)?;
    let mut bins = BTreeMap::new();
    let mut first_entry = None;
    for (function, totals) in profile.functions.iter().zip(profile.sums().function_totals()) {
        if let Some(LinkAddress(entry)) = function.address.filter(|_| function.module == module) {
            first_entry.get_or_insert(entry);
            if totals.own.max(totals.calls) > MOST_COUNTED
                || !place(function, profile.shown(), entry, totals.own, &mut bins)
            {
                let name = &function.name;
                return Err(Error::Unsuited(format!(
                    "{name} ran more than gprof can count; use -o callgrind.out"
                )));
            }
        }
    }
    let no_code = || {
        Error::Unsuited(format!(
            "no code of {} ran; pick a library with --module",
            profile.modules[module].name
        ))
    };
    let first_entry = first_entry.ok_or_else(no_code)?;
    let mut arcs = arcs(profile, module);
    // `gprof -q` fails on a file without arcs, and `gprof -p` on one without a histogram.
    arcs.entry((first_entry, first_entry)).or_default();
    bins.entry(first_entry / BIN_BYTES).or_default();

    out.write_all(b"gmon\x01\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0")?;
    let unit = if profile.shown() == Cost::DEFAULT { "insns" } else { &profile.shown_cost().name };
    for (first, counts) in ranges(&bins) {
        write_range(first, counts, unit, out)?;
    }
    for ((caller, callee), calls) in arcs {
        for piece in 0..calls.div_ceil(FULL_BIN).max(1) {
            let calls = (calls - piece * FULL_BIN).min(FULL_BIN) as u32;
            out.write_all(
                &[&[ARC_TAG][..], &caller.to_le_bytes(), &callee.to_le_bytes(), &calls.to_le_bytes()]
                    .concat(),
            )?;
        }
    }
    Ok(())
}

/// The module that `wanted` names, or else the first process's executable.
pub fn chosen_module(profile: &Profile, wanted: Option<&str>) -> Result<Id<Module>, Error> {
    let found = match wanted {
        Some(wanted) => profile.find_modules(wanted),
        None => {
            let executable = profile.processes.first().and_then(|process| process.executable);
            executable.or((profile.modules.len() == 1).then_some(Id::new(0))).into_iter().collect()
        }
    };
    if let [module] = found[..] {
        return Ok(module);
    }
    let names: Vec<&str> = profile.modules.iter().map(|module| module.name.as_str()).collect();
    Err(Error::Unsuited(format!("gmon.out describes one module; give --module one of {}", names.join(", "))))
}

/// Adds a function's `own` cost to bins that gprof credits to it alone, and tells whether it all fitted.
fn place(function: &Function, cost: Id<Cost>, entry: u64, own: u64, bins: &mut BTreeMap<u64, u64>) -> bool {
    let sites =
        || function.sites.iter().filter_map(|site| Some((site.position.address()?.0, site.costs[cost])));
    let last_site = sites().next_back().map_or(entry, |(address, _)| address);
    let end = function.size.map_or(last_site.saturating_add(1), |size| entry.saturating_add(size));
    // The bin that holds a function's entry is wholly its own, even if the previous function ends in it.
    let first = entry / BIN_BYTES;
    let last = (end / BIN_BYTES).saturating_sub(1).max(first);
    let mut left = own;
    let sites = sites().map(|(address, amount)| ((address / BIN_BYTES).clamp(first, last), amount));
    for (bin, wanted) in sites.chain((first..=last).map(|bin| (bin, u64::MAX))) {
        if left == 0 {
            break;
        }
        let count = bins.entry(bin).or_default();
        let added = wanted.min(left).min(FULL_BIN - *count);
        *count += added;
        left -= added;
    }
    left == 0
}

/// Calls into the module's functions by entry point. A call from outside, such as `qsort`'s to a comparison,
/// is credited to the nearest caller inside, because gprof drops an arc whose caller it cannot name.
fn arcs(profile: &Profile, module: Id<Module>) -> BTreeMap<(u64, u64), u64> {
    let entry = |function: Id<Function>| {
        let function = &profile.functions[function];
        function.address.filter(|_| function.module == module).map(|entry| entry.0)
    };
    let mut nearest_inside: Vec<Option<u64>> = Vec::with_capacity(profile.contexts.len());
    for context in profile.contexts.iter() {
        nearest_inside.push(entry(context.function).or_else(|| nearest_inside[context.parent?.index()]));
    }
    let mut arcs = BTreeMap::new();
    for call in profile.calls().filter(|call| call.calls > 0) {
        if let Some(arc) = nearest_inside[call.from.index()].zip(entry(profile.contexts[call.to].function)) {
            *arcs.entry(arc).or_default() += call.calls;
        }
    }
    arcs
}

/// Disjoint ranges that cover `bins`, each as its first bin and its counts.
fn ranges(bins: &BTreeMap<u64, u64>) -> Vec<(u64, Vec<u64>)> {
    let bins: Vec<(u64, u64)> = bins.iter().map(|(&bin, &count)| (bin, count)).collect();
    let mut ranges: Vec<(u64, Vec<u64>)> = Vec::new();
    let mut cold_until = None;
    for chunk in bins.chunk_by(|a, b| a.0 / CHUNK_BINS == b.0 / CHUNK_BINS) {
        let cold = chunk.iter().all(|&(_, count)| count <= FULL_RECORD);
        if !cold || cold_until.is_none_or(|end| chunk[0].0 - end > BRIDGED_BINS) {
            ranges.push((chunk[0].0, Vec::new()));
        }
        let Some((first, counts)) = ranges.last_mut() else { continue };
        for &(bin, count) in chunk {
            counts.resize((bin - *first) as usize, 0);
            counts.push(count);
            cold_until = cold.then_some(bin);
        }
    }
    ranges
}

fn write_range(first: u64, mut counts: Vec<u64>, unit: &str, out: &mut dyn Write) -> io::Result<()> {
    let (low, high) = (first * BIN_BYTES, (first + counts.len() as u64).saturating_mul(BIN_BYTES));
    let (bins, rate) = (counts.len() as u32, 1u32);
    // The unit has 15 bytes, and then a letter for short.
    let unit: Vec<u8> =
        unit.bytes().take(14).chain(std::iter::repeat(0)).take(15).chain(unit.bytes().next()).collect();
    let mut record = [
        &[HISTOGRAM_TAG][..],
        &low.to_le_bytes(),
        &high.to_le_bytes(),
        &bins.to_le_bytes(),
        &rate.to_le_bytes(),
        &unit,
    ]
    .concat();
    let header = record.len();
    loop {
        record.truncate(header);
        for count in &mut counts {
            let piece = FULL_RECORD.min(*count);
            *count -= piece;
            record.extend((piece as u16).to_le_bytes());
        }
        out.write_all(&record)?;
        if counts.iter().all(|count| *count == 0) {
            return Ok(());
        }
    }
}
