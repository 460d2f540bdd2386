//! Rewriting the instructions that use a stolen register, or whose data is out of reach.

use super::harness::{BASE, TestCache};
use crate::decode::Rewriter;
use crate::inspect::EmittedCode;
use crate::layout::FRAGMENTS;
use crate::x86::x86;
use expect_test::expect_file;
use iced_x86::{Decoder, DecoderOptions};

const LOW: u64 = 0x40_1000;
const HIGH: u64 = 0x7f00_0000_1000;

/// Compares the replacement of each instruction in `bytes`, which lie at `address`, with a snapshot.
fn check(snapshot: &str, address: u64, bytes: &[u8]) {
    let (mut rewriter, translator, mut listing) =
        (Rewriter::new(), TestCache::for_contexts().translator, String::new());
    for instruction in Decoder::with_ip(64, bytes, address, DecoderOptions::NONE) {
        let rewritten = match instruction.is_jmp_near_indirect() {
            true => rewriter.load_target(&instruction).unwrap(),
            false => rewriter.rewrite(&instruction).unwrap(),
        };
        let (tables, routines, bytes) =
            (&translator.tables, translator.routines(), rewriter.bytes(&rewritten));
        let code =
            EmittedCode { tables, routines, base: BASE, start: FRAGMENTS, bytes, entries: &[], exits: &[] };
        let spilled: Vec<_> = rewritten.spilled.iter().map(|register| register.0).collect();
        listing += &format!("; {instruction} (spills registers {spilled:?})\n{}", code.list());
    }
    expect_file![format!("{}/src/tests/snapshots/{snapshot}.txt", env!("CARGO_MANIFEST_DIR"))]
        .assert_eq(&listing);
}

#[test]
fn a_lone_stolen_register_becomes_its_spill_field() {
    check("relocate_in_place", LOW, x86!("mov r10, rax", "add ecx, r11d", "cmp r11, 1", "movzx eax, r10b"));
}

#[test]
fn other_uses_borrow_a_register_that_the_instruction_does_not_use() {
    check(
        "relocate_by_borrowing",
        LOW,
        x86!(
            // A 32-bit write must clear the upper half.
            "mov r10d, eax",
            // These keep the old value, or part of it.
            "mov r10b, al",
            "bsf r11, rax",
            "mov rsi, [r10 + 8 * r11]",
            "xchg r10, r11",
            "push r11"
        ),
    );
}

#[test]
fn data_out_of_reach_gets_an_absolute_address() {
    check("relocate_low_data", LOW, x86!("add [rip + 0x100], ecx"));
    check(
        "relocate_high_data",
        HIGH,
        x86!(
            "lea rax, [rip + 0x100]",
            "mov edx, [rip + 0x100]",
            "cmp sil, [rip + 0x100]",
            "mov r10, [rip + 0x100]"
        ),
    );
}

#[test]
fn the_target_of_an_indirect_branch_goes_to_rax() {
    check(
        "relocate_targets",
        HIGH,
        x86!("jmp rax", "jmp r11", "jmp qword ptr [rax + r10]", "jmp qword ptr [rip + 0x100]"),
    );
}
