//! The events that the kernel names alike on every processor, in perf's spellings.

use super::units::Unit;
use crate::event::{Definition, Encoding, Source};
use whycpu_linux::perf::sys;

/// Names, the first being the usual one, and a description. The position is the kernel's number.
type Row = (&'static str, &'static str);

const HARDWARE: [Row; 10] = [
    ("cycles cpu-cycles", "Core clock cycles while not halted"),
    ("instructions", "Instructions completed"),
    ("cache-references", "Accesses to a cache; the last level on Intel, L2 on AMD, L1 data on Arm"),
    ("cache-misses", "Misses among cache-references"),
    ("branches branch-instructions", "Branch instructions completed"),
    ("branch-misses", "Branches that were mispredicted"),
    ("bus-cycles", "Bus clock cycles"),
    ("stalled-cycles-frontend idle-cycles-frontend", "Cycles in which no instruction was delivered"),
    ("stalled-cycles-backend idle-cycles-backend", "Cycles in which instructions waited for data or a unit"),
    ("ref-cycles", "Cycles at the nominal frequency while not halted"),
];

const SOFTWARE: [Row; 12] = [
    ("cpu-clock", "Time on a CPU; idle time too when a whole CPU is counted"),
    ("task-clock", "Time that the target ran on a CPU"),
    ("page-faults faults", "Page faults of either kind"),
    ("context-switches cs", "Times that a CPU switched from one thread to another"),
    ("cpu-migrations migrations", "Times that a thread moved to another CPU"),
    ("minor-faults", "Page faults that needed no disk"),
    ("major-faults", "Page faults that waited for a disk"),
    ("alignment-faults", "Unaligned accesses that the kernel had to complete"),
    ("emulation-faults", "Instructions that the kernel had to emulate"),
    ("dummy", ""),
    ("bpf-output", ""),
    ("cgroup-switches", "Times that a CPU switched from one cgroup to another"),
];

const CACHES: [Row; 7] = [
    ("L1-dcache l1-d l1d L1-data", "the level 1 data cache"),
    ("L1-icache l1-i l1i L1-instruction", "the level 1 code cache"),
    ("LLC L2", "the last-level cache"),
    ("dTLB d-tlb Data-TLB", "the data TLB"),
    ("iTLB i-tlb Instruction-TLB", "the code TLB"),
    ("branch bpu btb bpc", "the branch predictor"),
    ("node", "local memory"),
];
const OPERATIONS: [Row; 3] = [
    ("loads load read", "Reads of"),
    ("stores store write", "Writes to"),
    ("prefetches prefetch speculative-read speculative-load", "Prefetches into"),
];
const RESULTS: [Row; 2] = [("refs reference ops access", ""), ("misses miss", " that missed")];

/// Software events that happen in kernel mode alone, so that a user-only count is always 0.
pub(crate) const KERNEL_ONLY: [&str; 3] = ["context-switches", "cpu-migrations", "cgroup-switches"];

fn usual(row: Row, position: usize) -> &'static str {
    row.0.split(' ').nth(position).unwrap_or_default()
}

fn position(rows: &[Row], name: &str) -> Option<usize> {
    rows.iter().position(|(names, _)| names.split(' ').any(|known| known.eq_ignore_ascii_case(name)))
}

pub(super) fn find_software(name: &str) -> Option<Definition> {
    position(&SOFTWARE, name).map(software)
}

pub(super) fn find_hardware(name: &str, cores: &[&Unit]) -> Option<Definition> {
    if let Some(number) = position(&HARDWARE, name) {
        return Some(hardware(number, cores));
    }
    let (number, rest) = take(&CACHES, name)?;
    let (operation, rest) = take(&OPERATIONS, rest).unwrap_or((0, rest));
    let (result, rest) = take(&RESULTS, rest).unwrap_or((0, rest));
    cache(number, operation, result, cores).filter(|_| rest.is_empty())
}

/// The row whose name starts `text`, and what follows the dash after it.
fn take<'a>(rows: &[Row], text: &'a str) -> Option<(usize, &'a str)> {
    let splits = text.match_indices('-').map(|(at, _)| (&text[..at], &text[at + 1..]));
    splits.chain([(text, "")]).find_map(|(name, rest)| Some((position(rows, name)?, rest)))
}

pub(super) fn all_software() -> impl Iterator<Item = Definition> {
    (0..SOFTWARE.len()).map(software).filter(|event| !event.description.is_empty())
}

pub(super) fn all_hardware(cores: &[&Unit]) -> Vec<Definition> {
    let caches = (0..CACHES.len() * 6).filter_map(|index| cache(index / 6, index / 2 % 3, index % 2, cores));
    (0..HARDWARE.len()).map(|number| hardware(number, cores)).chain(caches).collect()
}

fn software(number: usize) -> Definition {
    let encodings = vec![Encoding::new(sys::PERF_TYPE_SOFTWARE, number as u64)];
    let event = Definition::new(usual(SOFTWARE[number], 0), SOFTWARE[number].1, Source::Software, encodings);
    Definition { unit: if event.name.ends_with("-clock") { "ns" } else { "" }.to_owned(), ..event }
}

fn hardware(number: usize, cores: &[&Unit]) -> Definition {
    let encodings = on_each(cores, sys::PERF_TYPE_HARDWARE, number as u64);
    Definition::new(usual(HARDWARE[number], 0), HARDWARE[number].1, Source::Hardware, encodings)
}

fn cache(number: usize, operation: usize, result: usize, cores: &[&Unit]) -> Option<Definition> {
    let (target, verb) = (CACHES[number], OPERATIONS[operation]);
    let name =
        [usual(target, 0), "-", usual(verb, result), if result == 1 { "-misses" } else { "" }].concat();
    let read_only = ["L1-icache-store", "iTLB-store", "iTLB-prefetch", "branch-store", "branch-prefetch"];
    let description = format!("{} {}{}", verb.1, target.1, RESULTS[result].1);
    let encodings = on_each(cores, sys::PERF_TYPE_HW_CACHE, (number | operation << 8 | result << 16) as u64);
    (!read_only.iter().any(|senseless| name.starts_with(senseless)))
        .then(|| Definition::new(&name, &description, Source::Cache, encodings))
}

/// Where cores are of several kinds, the upper half of the code says which kind is meant.
fn on_each(cores: &[&Unit], unit_type: u32, config: u64) -> Vec<Encoding> {
    if cores.iter().all(|core| core.cpus.is_none()) {
        return vec![Encoding::new(unit_type, config)];
    }
    let on = |core: &&Unit| Encoding {
        cpus: core.cpus.clone(),
        ..Encoding::new(unit_type, config | u64::from(core.number) << sys::PERF_PMU_TYPE_SHIFT)
    };
    cores.iter().map(on).collect()
}
