//! Finding blocks, their flags and their frequencies, and putting them in order.

use super::harness::{START, TestFunction};
use crate::decode::{FlowGraph, Successor, Terminator};
use crate::plan::{Frequency, LeafPath, reorder_blocks};
use crate::x86::x86;
use crate::{FiberSwitchDetector, Gpr, SwitchEnd};

fn graph(bytes: &[u8]) -> FlowGraph {
    TestFunction::new(bytes).graph()
}

fn starts(graph: &FlowGraph) -> Vec<u64> {
    graph.blocks.iter().map(|block| block.addresses.start - START).collect()
}

/// From how often each block ran.
fn measured(graph: &FlowGraph, runs: &[f32]) -> Vec<Frequency> {
    Frequency::measure(graph, |address| {
        runs[graph.blocks.iter().position(|block| block.addresses.start == address).unwrap()]
    })
}

/// Its blocks start at 0, 4, 8 and 10.
fn diamond() -> FlowGraph {
    graph(x86!("test edi, edi", "je 2f", "neg eax", "jmp 3f", "2: not eax", "3: ret"))
}

#[test]
fn a_branch_into_a_run_of_instructions_splits_it() {
    let graph = graph(x86!("nop", "2: nop", "jne 2b", "jmp 9f"));
    let terminators: Vec<_> = graph.blocks.iter().map(|block| block.terminator).collect();
    let (block, outside) = (Successor::Block, Successor::Outside(START + 6));
    assert_eq!(starts(&graph), [0, 1, 4]);
    assert_eq!(
        terminators,
        [
            Terminator::FallThrough(block(1)),
            Terminator::Branch { taken: block(1), next: block(2) },
            Terminator::Jump(outside)
        ]
    );
}

#[test]
fn flags_are_dead_only_if_all_are_overwritten_before_any_is_read() {
    for (bytes, is_dead) in [
        (x86!("mov eax, 1", "cmp eax, edi", "ret"), true),
        (x86!("jmp 2f", "2: xor eax, eax", "ret"), true),
        (x86!("adc eax, 1", "cmp eax, edi", "ret"), false),
        (x86!("inc eax", "ret"), false),
        (x86!("shl eax, cl", "ret"), false),
        (x86!("call 9f", "xor eax, eax", "ret"), false),
    ] {
        assert_eq!(graph(bytes).blocks[0].flags_dead, is_dead, "{bytes:x?}");
    }
}

#[test]
fn changeable_blocks_share_a_check_unless_a_store_or_a_jump_comes_between() {
    let mut function =
        TestFunction::new(x86!("je 3f", "js 2f", "mov [rdi], eax", "jc 3f", "2: nop", "3: ret"));
    function.facts.is_changeable = true;
    let shares: Vec<_> = function.graph().blocks.iter().map(|block| block.shares_check).collect();
    assert_eq!(shares, [false, true, true, false, false, false]);
}

#[test]
fn a_loop_is_guessed_to_be_busier_than_the_code_around_it() {
    let guessed = Frequency::guess(&graph(x86!("nop", "2: sub edi, 1", "jne 2b", "ret")));
    assert!(guessed[1].runs > guessed[0].runs.max(guessed[2].runs), "{guessed:?}");
    assert!(guessed[1].taken > guessed[1].runs / 2.0, "{guessed:?}");
}

#[test]
fn the_busiest_path_falls_through_and_cold_blocks_go_last() {
    let mut graph = diamond();
    let mut frequencies = measured(&graph, &[1000.0, 1.0, 999.0, 1000.0]);
    assert_eq!(frequencies[0], Frequency { runs: 1000.0, taken: 999.0 });
    reorder_blocks(&mut graph, &mut frequencies, |_| false);
    assert_eq!(starts(&graph), [0, 8, 10, 4]);
    assert!(graph.blocks[0].is_inverted);
    assert_eq!(
        graph.blocks[0].terminator,
        Terminator::Branch { taken: Successor::Block(3), next: Successor::Block(1) }
    );
    assert_eq!(frequencies[0].taken, 1.0);
}

#[test]
fn nothing_is_chained_to_a_block_with_an_entry_stub() {
    let mut graph = diamond();
    let mut frequencies = measured(&graph, &[1000.0, 1.0, 999.0, 1000.0]);
    reorder_blocks(&mut graph, &mut frequencies, |address| address == START + 8);
    assert_eq!(starts(&graph), [0, 4, 8, 10]);
}

#[test]
fn a_leaf_path_needs_most_calls_to_take_it() {
    let graph = diamond();
    let path = |runs: &[f32]| {
        let path = LeafPath::find(&graph, &measured(&graph, runs), 0)?;
        Some(path.blocks.iter().map(|block| block.addresses.start - START).collect::<Vec<_>>())
    };
    assert_eq!(path(&[100.0, 10.0, 90.0, 100.0]), Some(vec![0, 8, 10]));
    assert_eq!(path(&[100.0, 90.0, 10.0, 100.0]), Some(vec![0, 4, 10]));
    assert_eq!(path(&[100.0, 40.0, 60.0, 100.0]), None);
}

#[test]
fn a_leaf_keeps_its_return_address_if_it_only_pushes_and_pops() {
    for (bytes, keeps) in [
        (x86!("push rbx", "mov eax, [rdi]", "pop rbx", "ret"), Some(true)),
        (x86!("push rbx", "ret"), Some(false)),
        (x86!("mov [rdi], eax", "ret"), Some(false)),
        (x86!("add rsp, 8", "ret"), Some(false)),
        (x86!("mov rsp, rdi", "ret"), None),
        (x86!("call 9f", "ret"), None),
        (x86!("nop", "jmp 8b"), None),
    ] {
        let graph = graph(bytes);
        let path = LeafPath::find(&graph, &Frequency::guess(&graph), 0);
        assert_eq!(path.map(|path| path.keeps_return_address), keeps, "{bytes:x?}");
    }
}

#[test]
fn a_switch_of_fibers_loads_the_stack_pointer_from_outside_and_makes_no_call() {
    for (bytes, end) in [
        (x86!("mov rsp, [rsi + 8]", "ret"), Some(SwitchEnd::Return)),
        (x86!("mov rsp, rdi", "pop r8", "jmp r8"), Some(SwitchEnd::Jump(Gpr::R8))),
        (x86!("mov rsp, [rbp - 8]", "ret"), None),
        (x86!("call 9f", "mov rsp, rdi", "ret"), None),
    ] {
        let mut detector = FiberSwitchDetector::default();
        let found =
            graph(bytes).instructions.iter().find_map(|decoded| detector.follow(&decoded.instruction));
        assert_eq!(found, end, "{bytes:x?}");
    }
}
