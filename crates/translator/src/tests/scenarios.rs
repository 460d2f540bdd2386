//! A small function for each sequence that can be emitted, and the disassembly of its translation as a snapshot.
//! `recovery` checks that together they use every template.

use super::harness::{START, TestCache, TestFunction, counts_after, direct};
use crate::layout::{FRAGMENTS, ROUTINES};
use crate::x86::x86;
use crate::*;
use expect_test::expect_file;
use whycpu_address::RunAddress;

/// Makes a test of each of these functions, and lists them in `SCENARIOS`.
macro_rules! scenarios {
    ($($name:ident)+) => {
        pub const SCENARIOS: &[(&str, fn() -> TestCache)] = &[$((stringify!($name), $name)),+];

        mod snapshot {
            $(#[test]
            fn $name() {
                let path = concat!(env!("CARGO_MANIFEST_DIR"), "/src/tests/snapshots/", stringify!($name), ".txt");
                expect_test::expect_file![path].assert_eq(&super::$name().listing);
            })+
        }
    };
}

scenarios! {
    example_caller example_callee example_return exit_stub
    loop_with_dead_flags branch_with_live_flags long_blocks branch_without_long_form branches_to_other_functions
    indirect_call indirect_jump return_that_pops return_after_stack_switch system_call repeated_instructions
    stolen_registers rip_relative_operands changeable_code instructions_that_leave_the_cache uncounted_code
    entries_with_dead_flags entries_with_live_flags non_local_entries plt_bypass
    optimized_function leaf_that_stores counted_request logged_request request_to_leaf
    logged_call logged_entries logged_blocks entry_among_logged_blocks
    example_simulation simulated_operands simulated_transfers simulated_repeat
    routines_for_contexts routines_for_traces logged_arguments routines_for_values
    evaluator logged_evaluator
}

/// A block after `<!-- snapshot: NAME -->` in the manual is the listing of that scenario.
#[test]
fn the_manual_shows_real_code() {
    const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/translator.md");
    let page = std::fs::read_to_string(PATH).unwrap();
    let mut parts = page.split("<!-- snapshot: ");
    let mut wanted = parts.next().unwrap().to_owned();
    for part in parts {
        let (name, rest) = part.split_once(" -->\n```asm\n").unwrap();
        let scenario = SCENARIOS.iter().find(|scenario| scenario.0 == name).unwrap().1;
        let after = rest.split_once("```").unwrap().1;
        wanted += &format!("<!-- snapshot: {name} -->\n```asm\n{}```{after}", scenario().listing);
    }
    assert!(wanted.contains("snapshot: example_return"));
    expect_file![PATH].assert_eq(&wanted);
}

fn translated(measure: Measure, timestamps: bool, functions: &[TestFunction]) -> TestCache {
    let mut cache = TestCache::new(measure, timestamps);
    functions.iter().for_each(|function| _ = cache.translate(function, None));
    cache
}

fn counted(bytes: &[u8]) -> TestCache {
    translated(Measure::Contexts, false, &[TestFunction::new(bytes)])
}

fn caller() -> TestFunction {
    TestFunction::new(x86!("mov edi, 20", "call 9f", "add eax, 2", "ret"))
}

fn example_caller() -> TestCache {
    translated(Measure::Contexts, false, &[caller()])
}

fn example_callee() -> TestCache {
    let mut cache = example_caller();
    cache.listing.clear();
    let callee = TestFunction::at(caller().facts.bounds.end, x86!("mov eax, edi", "add eax, eax", "ret"));
    cache.translate(&callee, Some(direct(callee.start(), EntryKind::Call(()))));
    cache
}

fn example_return() -> TestCache {
    let mut cache = TestCache::for_contexts();
    let routines = cache.translator.routines();
    cache.list_written(routines.ret_after_switch..routines.ret_from_leaf);
    cache
}

fn exit_stub() -> TestCache {
    let mut cache = example_caller();
    cache.listing.clear();
    cache.list_written(cache.translator.routines().end..cache.translator.used_ranges()[0].end);
    cache
}

fn simulated(measure: Measure, bytes: &[u8]) -> TestCache {
    let mut cache = TestCache::simulating(measure);
    cache.translate(&TestFunction::new(bytes), None);
    cache
}

fn example_simulation() -> TestCache {
    simulated(Measure::Contexts, x86!("2: add eax, [rdi + 8]", "mov rdi, [rdi]", "test rdi, rdi", "jne 2b"))
}

fn simulated_operands() -> TestCache {
    simulated(
        Measure::Contexts,
        x86!(
            "mov eax, [r10 + 4 * r11 - 1]",
            "mov [8 * rcx + 0x1000], al",
            "mov eax, [r12d + 1]",
            "mov rax, fs:[0x28]",
            "inc dword ptr [rip + 0x100]",
            "movsb",
            "vpgatherdq xmm0, [rax + 2 * xmm1], xmm2",
            "vpscatterqq [r10 + xmm17] {{k1}}, xmm0",
            "syscall",
        ),
    )
}

fn simulated_transfers() -> TestCache {
    simulated(Measure::BlockLog, x86!("call qword ptr [rdi]", "jrcxz 2f", "ret", "2: jmp rax"))
}

fn simulated_repeat() -> TestCache {
    simulated(Measure::BlockLog, x86!("rep movsb", "nop"))
}

fn loop_with_dead_flags() -> TestCache {
    counted(x86!("xor eax, eax", "2: add eax, edi", "sub edi, 1", "jne 2b", "ret"))
}

fn branch_with_live_flags() -> TestCache {
    counted(x86!("jc 2f", "mov eax, 1", "jmp 3f", "2: mov eax, 2", "3: setc dl", "ret"))
}

/// Their increments do not fit in 8 bits.
fn long_blocks() -> TestCache {
    let dead = TestFunction::new(x86!(".rept 200", "cld", ".endr", "xor eax, eax", "ret"));
    let live = TestFunction::new(x86!(".rept 200", "cld", ".endr", "ret"));
    translated(Measure::Contexts, false, &[dead, live])
}

fn branch_without_long_form() -> TestCache {
    counted(x86!("2: nop", "loop 2b", "ret"))
}

/// Some need padding, so that they can be patched with one store.
fn branches_to_other_functions() -> TestCache {
    let functions =
        [0, 1, 2, 3, 4, 5].map(|length| TestFunction::new(&[&[0xfc; 5][..length], x86!("jmp 9f")].concat()));
    let conditional = TestFunction::new(x86!("test edi, edi", "je 9f", "ret"));
    let mut cache = translated(Measure::Contexts, false, &functions);
    cache.translate(&conditional, None);
    cache
}

fn indirect_call() -> TestCache {
    counted(x86!("call qword ptr [rdi + 8]", "call rax", "ret"))
}

fn indirect_jump() -> TestCache {
    counted(x86!("jmp qword ptr [8 * rdi + 0x402000]"))
}

fn return_that_pops() -> TestCache {
    counted(x86!("ret 16"))
}

fn return_after_stack_switch() -> TestCache {
    counted(x86!("mov rsp, rdi", "ret"))
}

fn system_call() -> TestCache {
    counted(x86!("mov eax, 39", "syscall", "ret"))
}

fn repeated_instructions() -> TestCache {
    counted(x86!("rep movsb", "repe cmpsb", "ret"))
}

fn stolen_registers() -> TestCache {
    counted(x86!("mov r10, rdi", "imul r11, r10", "jmp r11"))
}

fn rip_relative_operands() -> TestCache {
    let bytes = x86!("lea rax, [rip + 0x100]", "add [rip + 0x100], ecx", "ret");
    let (in_reach, out_of_reach) =
        (TestFunction::new(bytes), TestFunction::at(RunAddress(0x7f00_0000_1000), bytes));
    translated(Measure::Contexts, false, &[in_reach, out_of_reach])
}

/// The stores end blocks of 2, 4 and 12 bytes, and the last block has one.
fn changeable_code() -> TestCache {
    let mut function = TestFunction::new(x86!(
        "mov [rdi], eax",
        "mov byte ptr [rdi + 1], 2",
        "mov eax, 1",
        "mov dword ptr [rdi + 1], 2",
        "ret"
    ));
    function.facts.is_changeable = true;
    translated(Measure::Contexts, false, &[function])
}

fn instructions_that_leave_the_cache() -> TestCache {
    counted(x86!("test edi, edi", "je 2f", "cpuid", "2: ud2"))
}

fn uncounted_code() -> TestCache {
    let mut function = TestFunction::new(x86!("rep stosb", "sub edx, 1", "jne 8b", "ret"));
    function.facts.is_counted = false;
    translated(Measure::Contexts, false, &[function])
}

/// Lists only the entry `stubs` into a function.
fn with_entries(
    mut cache: TestCache,
    function: &TestFunction,
    stubs: &[(EntryKind<()>, EntryRoute)],
) -> TestCache {
    let id = cache.translate(function, None).fragment;
    cache.listing.clear();
    for &(kind, route) in stubs {
        let entry = cache.translator.tables.fragment(id).entry_point(id, 0);
        cache.add_entry_stub(EntryStub { address: function.start(), route, kind, probe: None }, entry);
    }
    cache
}

const DIRECT: EntryRoute = EntryRoute::Direct(0);
const LOOKUP: EntryRoute = EntryRoute::Lookup { tag: 0 };

fn ordinary_entries(function: &TestFunction) -> TestCache {
    use EntryKind::*;
    let stubs = [
        (Local, DIRECT),
        (Local, LOOKUP),
        (Call(()), DIRECT),
        (Call(()), LOOKUP),
        (TailCall(()), DIRECT),
        (BorrowedCall(()), DIRECT),
    ];
    with_entries(TestCache::for_contexts(), function, &stubs)
}

fn entries_with_dead_flags() -> TestCache {
    ordinary_entries(&TestFunction::new(x86!("xor eax, eax", "ret")))
}

/// Its address also needs more than 32 bits.
fn entries_with_live_flags() -> TestCache {
    ordinary_entries(&TestFunction::at(RunAddress(0x7f00_0000_1000), x86!("setc al", "ret")))
}

fn non_local_entries() -> TestCache {
    use EntryKind::*;
    let stubs = [NonLocal(()), TailCallOrNonLocal(()), LocalOrNonLocal(())].map(|kind| (kind, LOOKUP));
    with_entries(TestCache::for_contexts(), &TestFunction::new(x86!("xor eax, eax", "ret")), &stubs)
}

fn plt_bypass() -> TestCache {
    let mut plt = TestFunction::at(START - 0x100, x86!("jmp qword ptr [rip + 0x3000]"));
    plt.facts.kind = CodeKind::Part;
    let cache = translated(Measure::Contexts, false, &[plt]);
    let pointer = cache.translator.tables.fragment(0).plt_pointer.unwrap();
    let route = EntryRoute::Bypass(PltBypass {
        link: 0,
        plt_fragment: 0,
        instructions: 1,
        pointer,
        otherwise: FRAGMENTS,
    });
    with_entries(cache, &TestFunction::new(x86!("xor eax, eax", "ret")), &[(EntryKind::Call(()), route)])
}

/// Lists the optimized and leaf fragments of a function that has been called, and has run `paths`.
fn promoted(function: &TestFunction, probe: Option<EntryProbe>, paths: &[(&[usize], u64)]) -> TestCache {
    let (mut cache, stub) =
        (TestCache::for_contexts(), EntryStub { probe, ..direct(START, EntryKind::Call(())) });
    let count = cache.translate(function, Some(stub)).entries[0].count.unwrap();
    cache.listing.clear();
    let fragment = &mut cache.translator.tables.fragments[0];
    fragment.inflows.push((count, Point::default()));
    let history =
        FunctionHistory::new([&*fragment].into_iter(), &[(stub, count)], counts_after(fragment, paths));
    let optimized = cache.translator.optimize(&mut &*function, &function.facts, (), history).unwrap();
    cache.finish(&optimized.translation);
    for (stub, path) in optimized.leaves {
        let leaf = cache.translator.translate_leaf(&function.facts, (), stub, path);
        cache.finish(&leaf);
    }
    cache
}

/// Its first branch is nearly always taken, and its second never.
fn optimized_function() -> TestCache {
    let bytes = x86!("test edi, edi", "jne 2f", "neg esi", "2: test esi, esi", "js 3f", "ret", "3: ud2");
    promoted(&TestFunction::new(bytes), None, &[(&[0, 2, 3], 990), (&[0, 1, 2, 3], 10)])
}

/// The store may have changed its return address.
fn leaf_that_stores() -> TestCache {
    promoted(&TestFunction::new(x86!("add [rdi], esi", "ret")), None, &[(&[0], 1000)])
}

fn request(size: Gpr, elements: Option<Gpr>) -> Option<EntryProbe> {
    Some(EntryProbe::Request(RequestedSize { size, elements, bits: 40 }))
}

fn probed(mut cache: TestCache, kind: EntryKind<()>, probe: Option<EntryProbe>) -> TestCache {
    cache.translate(
        &TestFunction::new(x86!("xor eax, eax", "ret")),
        Some(EntryStub { probe, ..direct(START, kind) }),
    );
    cache
}

fn counted_request() -> TestCache {
    probed(TestCache::for_contexts(), EntryKind::TailCall(()), request(Gpr::RSI, Some(Gpr::RDI)))
}

fn logged_request() -> TestCache {
    probed(TestCache::new(Measure::BlockLog, false), EntryKind::Call(()), request(Gpr::RCX, None))
}

fn request_to_leaf() -> TestCache {
    promoted(&TestFunction::new(x86!("xor eax, eax", "ret")), request(Gpr::RDI, None), &[(&[0], 1000)])
}

fn logged_call() -> TestCache {
    let falls_out = TestFunction::new(x86!("mov eax, 39", "syscall", "nop"));
    translated(Measure::CallLog, true, &[caller(), falls_out])
}

fn logged_entries() -> TestCache {
    let stubs =
        [(EntryKind::Call(()), DIRECT), (EntryKind::TailCall(()), DIRECT), (EntryKind::Return(()), LOOKUP)];
    with_entries(TestCache::new(Measure::CallLog, false), &TestFunction::new(x86!("ret")), &stubs)
}

fn entry_among_logged_blocks() -> TestCache {
    let stubs = [(EntryKind::Call(()), DIRECT)];
    with_entries(TestCache::new(Measure::BlockLog, false), &TestFunction::new(x86!("ret")), &stubs)
}

fn logged_blocks() -> TestCache {
    translated(Measure::BlockLog, false, &[TestFunction::new(x86!("sub edi, 1", "jne 8b", "ret"))])
}

fn routines(mut cache: TestCache) -> TestCache {
    assert_eq!(cache.written[0].0, ROUTINES);
    cache.routine_ranges().into_iter().for_each(|range| cache.list_written(range));
    cache
}

fn routines_for_contexts() -> TestCache {
    routines(TestCache::for_contexts())
}

fn routines_for_traces() -> TestCache {
    routines(TestCache::new(Measure::CallLog, true))
}

fn for_values() -> TestCache {
    TestCache::with(Instrumentation {
        measure: Measure::CallLog,
        logs_values: true,
        ..Instrumentation::default()
    })
}

fn logged_arguments() -> TestCache {
    let arguments = vec![
        (WordSource::Register(Gpr::RCX), true),
        (WordSource::Vector(9), false),
        (WordSource::Stack(8), false),
    ];
    let mut cache = for_values();
    let index =
        cache.translator.tables.index_of_values(CallValues { arguments, result: Some(ResultKind::Text) });
    probed(cache, EntryKind::Call(()), index.map(EntryProbe::Values))
}

fn routines_for_values() -> TestCache {
    let mut cache = for_values();
    let routines = cache.translator.routines();
    cache.list_written(routines.next_chunk..routines.system_call);
    cache
}

/// The routines for an interpreter, its evaluator with one bytecode, and the function that frees its code.
fn with_interpreter(mut cache: TestCache) -> TestCache {
    let start = cache.routine_ranges()[1].end;
    cache.translator.expect_interpreter(InterpreterLayout {
        current_frame: 56,
        in_record: Some(8),
        previous: 48,
        code: 32,
        owner: Some((69, 3)),
        identity: [128, 112, 72],
    });
    let routines = start..cache.translator.used_ranges()[0].end;
    let mut function = TestFunction::new(x86!("ret"));
    function.facts.is_evaluator = true;
    let probed = |probe, kind, route| EntryStub { address: START, route, kind, probe: Some(probe) };
    let id = cache
        .translate(&function, Some(probed(EntryProbe::ScriptEntry, EntryKind::Call(()), DIRECT)))
        .fragment;
    let entry = cache.translator.tables.fragment(id).entry_point(id, 0);
    cache.add_entry_stub(probed(EntryProbe::ScriptSwitch, EntryKind::TailCall(()), LOOKUP), entry);
    cache.add_entry_stub(probed(EntryProbe::ScriptEnd, EntryKind::Call(()), DIRECT), entry);
    cache.list_written(routines);
    cache
}

fn evaluator() -> TestCache {
    with_interpreter(TestCache::for_contexts())
}

fn logged_evaluator() -> TestCache {
    with_interpreter(TestCache::new(Measure::CallLog, true))
}
