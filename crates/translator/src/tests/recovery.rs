//! A thread can be stopped at any instruction, so state recovery must know what to do at each.

use super::harness::{BASE, START, TestCache, TestFunction, direct};
use super::scenarios::SCENARIOS;
use crate::x86::{USED_TEMPLATES, x86};
use crate::*;
use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::path::Path;
use whycpu_address::CacheAddress;

/// Memory that is all there, and all zero.
struct Blank;

impl Surroundings for Blank {
    fn read(&self, _: u64, bytes: &mut [u8]) -> bool {
        bytes.fill(0);
        true
    }

    fn write(&mut self, _: u64, _: &[u8]) -> bool {
        true
    }

    fn vector(&self, _: u8) -> u64 {
        0
    }

    fn ticks(&self) -> u64 {
        0
    }
}

/// Each instruction that has been written and that a traced thread can run, with its bytes and its stop point.
fn stop_points(cache: &TestCache) -> Vec<(Instruction, &[u8], StopPoint)> {
    let [before_data, _] = cache.routine_ranges();
    let routines = cache.translator.routines();
    let (first, rest) = cache.written.split_first().unwrap();
    // A thread detaches itself only once there is no tracer.
    let routine_code = [before_data, routines.detach.end..routines.end].map(|range| {
        (range.start, &first.1[(range.start - first.0) as usize..(range.end - first.0) as usize])
    });
    let mut points = Vec::new();
    for (start, bytes) in
        routine_code.into_iter().chain(rest.iter().map(|(start, bytes)| (*start, &bytes[..])))
    {
        for instruction in Decoder::with_ip(64, bytes, (BASE + start.into()).0, DecoderOptions::NONE) {
            let offset = cache.translator.offset_of(CacheAddress(instruction.ip())).unwrap();
            let bytes = &bytes[(offset - start) as usize..][..instruction.len()];
            points.push((instruction, bytes, cache.translator.stop_point(offset, bytes)));
        }
    }
    points
}

/// The added instructions that the emulator refuses.
fn unknown_forms(cache: &TestCache) -> Vec<String> {
    let is_unknown = |(instruction, bytes, point): &(Instruction, &[u8], StopPoint)| {
        // These two are padding, and what follows an `rt_sigreturn`.
        let never_runs = matches!(instruction.mnemonic(), Mnemonic::Int3 | Mnemonic::Ud2);
        matches!(point, StopPoint::Added)
            && !never_runs
            && emulate(bytes, CpuState::default(), &mut Blank).is_err()
    };
    stop_points(cache).into_iter().filter(is_unknown).map(|point| point.0.to_string()).collect()
}

#[test]
fn the_emulator_knows_every_added_instruction() {
    for (name, scenario) in SCENARIOS {
        assert_eq!(unknown_forms(&scenario()), [""; 0], "in {name}: teach these to inspect/emulator.rs");
    }
}

#[test]
fn an_added_instruction_that_the_emulator_does_not_know_is_found() {
    let mut cache = TestCache::for_contexts();
    cache.written.push((layout::FRAGMENTS, x86!("mov eax, 1", "xchg eax, ebx").to_vec()));
    assert_eq!(unknown_forms(&cache).len(), 1);
}

/// So a new sequence cannot go without a snapshot, or without the check above.
#[test]
fn the_scenarios_use_every_template() {
    fn templates_in(folder: &Path, found: &mut Vec<(String, u32)>) {
        for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() && !path.ends_with("tests") {
                templates_in(&path, found);
            } else if path.is_file() && !path.ends_with("template.rs") {
                let (name, text) = (path.to_str().unwrap(), std::fs::read_to_string(&path).unwrap());
                let lines = text.lines().zip(1..).filter(|(line, _)| line.contains("x86!("));
                found.extend(
                    lines.map(|(_, number)| (name.rsplit("/src/").next().unwrap().to_owned(), number)),
                );
            }
        }
    }
    let mut templates = Vec::new();
    templates_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &mut templates);
    assert!(templates.len() > 100, "found only {templates:?}");
    SCENARIOS.iter().for_each(|(_, scenario)| drop(scenario()));
    let used = USED_TEMPLATES.take();
    templates.retain(|(file, line)| !used.iter().any(|used| used.0.ends_with(file) && used.1 == *line));
    assert_eq!(templates, [], "add a scenario that emits the templates on these lines");
}

#[test]
fn a_thread_in_a_replaced_instruction_is_natively_before_it() {
    let mut cache = TestCache::for_contexts();
    cache.translate(&TestFunction::new(x86!("nop", "imul r10, rdi", "call 9f", "ret")), None);
    let native = stop_points(&cache).into_iter().filter_map(|(instruction, _, point)| match point {
        StopPoint::Native(_, position) => {
            Some((instruction.mnemonic(), position.address - START, position.kind))
        }
        _ => None,
    });
    let spilled = |kind| match kind {
        RangeKind::Replaced { spilled, .. } => spilled.iter().collect(),
        _ => Vec::new(),
    };
    let native: Vec<_> = native.map(|(mnemonic, offset, kind)| (mnemonic, offset, spilled(kind))).collect();
    assert_eq!(native[..2], [(Mnemonic::Nop, 0, vec![]), (Mnemonic::Imul, 1, vec![Gpr::RSI])]);
    assert!(native.contains(&(Mnemonic::Call, 5, vec![Gpr::RAX])), "{native:?}");
    assert_eq!(native.last(), Some(&(Mnemonic::Mov, 10, vec![Gpr::RAX])));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    /// A target's code can be anything. Many bytes are drawn from prefixes and opcodes that need rewriting.
    #[test]
    fn any_bytes_become_code_that_can_be_recovered_from(
        bytes in prop::collection::vec(
            prop_oneof![any::<u8>(), prop::sample::select(b"\x05\x0f\x41\x49\x4c\x4d\x74\x89\x8b\xd3\xe8\xf3\xff")],
            0..100,
        ),
        measure in prop::sample::select(&[Measure::Contexts, Measure::CallLog, Measure::BlockLog]),
        is_changeable: bool,
        simulates: bool,
    ) {
        let mut cache = if simulates { TestCache::simulating(measure) } else { TestCache::new(measure, false) };
        let mut function = TestFunction::new(&bytes);
        function.facts.is_changeable = is_changeable;
        cache.translate(&function, Some(direct(START, EntryKind::Call(()))));
        prop_assert_eq!(unknown_forms(&cache), [""; 0]);
    }
}
