//! What emitted code takes for granted about the shared memory.

use crate::layout::*;
use crate::x86::Assembler;
use whycpu_address::RunAddress;

#[track_caller]
fn assert_apart(mut parts: Vec<(usize, usize)>, limit: usize) {
    parts.sort_unstable();
    parts.push((limit, 0));
    for pair in parts.windows(2) {
        assert!(pair[0].0 + pair[0].1 <= pair[1].0, "these (start, length) overlap: {pair:x?}");
    }
}

#[test]
fn the_parts_of_the_code_do_not_overlap() {
    let lookup_end = lookup_entry(MAX_TAGS, RunAddress(0xffff)) + 4;
    let parts = [
        // The hook table is indexed by the low 16 bits of any number.
        (HOOK_TABLE, 1 << 16),
        (LOOKUP_TABLE, lookup_end - LOOKUP_TABLE),
        (LIVENESS, 4096),
        (ROUTINES, 1 << 20),
        (SITE_DETACH_TABLE, 8 * MAX_COUNTS),
        (FRAGMENTS, 1 << 20),
    ];
    assert_apart(parts.map(|(start, bytes)| (start as usize, bytes as usize)).to_vec(), CODE_BYTES);
    assert_apart(
        vec![(DOORBELLS, MAX_THREADS), (LAST_EXIT_CPU, 4), (HAS_CLOCK, 4), (MAY_SLEEP, 4), (SPINS, 4)],
        SCRIPT_FUNCTIONS,
    );
}

#[test]
fn the_parts_of_a_thread_area_do_not_overlap() {
    let words = [
        LOG,
        TARGET,
        TAG,
        RETURN_ADDRESS,
        SYSCALL_NUMBER,
        AFTER_SYSCALL,
        RESUME,
        FREE_NODE,
        BRANCH,
        BRANCH_OFFSET,
        EXIT_CODE,
        DOORBELL,
        CONTROL,
        SIGNAL_FRAME,
        SIGNAL_R11,
        EXIT_TIME,
        RESUME_TIME,
        SYSCALL_TIME,
        AFTER_HOOK,
        DEFERRED_SIGNALS,
        ALLOCATOR_FRAME,
        ALLOCATIONS,
        ALLOCATED_BYTES,
        TEXT,
        AFTER_TEXT,
        TEXT_IS_WANTED,
        SCRIPT_STATE,
        SCRIPT_FRAME,
        SCRIPT_KEY,
        AFTER_SCRIPT,
    ];
    let registers = Gpr::all().flat_map(|register| [register.spill_field(), register.saved_field()]);
    let halves = [
        SEARCH_KEY,
        SEARCH_BUCKET,
        SEARCH_STEPS,
        PENDING_EXIT,
        SLEEPING,
        SCRIPT_STATE_SLOT,
        SCRIPT_STATE_IS_LOST,
        SCRIPT_FUNCTION,
    ]
    .map(|field| (field, 4));
    let others = [
        (SCRATCH, 16),
        (RETURNS, 0x10008),
        (CONTINUATIONS, 0x10008),
        (FRAMES, (LAST_FRAME + 2 * FRAME_BYTES - FRAMES) as usize),
        ((NODE_BUCKETS + NODES / 8) as i32, (NODES_END - NODES) as usize / 8),
        (NODES as i32, (NODES_END - NODES) as usize),
        (HEAP_TOTALS as i32, totals_of(NODES_END) as usize),
        (NODES_END as i32, (BUCKETS + 4 * BUCKETS_OF_A_NODE) as usize),
    ];
    let fields = words.into_iter().chain(registers).map(|field| (field, 8)).chain(halves).chain(others);
    let counts = 8 * MAX_COUNTS as usize;
    let tables = [(LOG_START, CHUNKS * CHUNK_BYTES + 8), (SITE_COUNTS, counts), (COUNTERS, counts)];
    let parts = fields.map(|(field, bytes)| (ANCHOR.wrapping_add_signed(field as isize), bytes));
    assert_apart(parts.chain(tables).collect(), AREA_BYTES);
    let returns = ANCHOR + RETURNS as usize;
    assert!(RETURN_PAGES.contains(&returns) && RETURN_PAGES.contains(&(returns + 0x10007)));
}

#[test]
fn the_low_16_bits_of_an_address_tell_where_a_chunk_or_the_shadow_stack_ends() {
    for offset in
        [CONTROL_BYTES, AREA_BYTES, LOG_START, CHUNK_BYTES, ANCHOR + LAST_FRAME as usize, NODES as usize]
    {
        assert_eq!(offset as u16, 0, "{offset:#x}");
    }
}

#[test]
fn a_key_tells_its_site_and_its_bucket() {
    for site in [1, 2, BUCKETS_OF_A_NODE - 1, BUCKETS_OF_A_NODE, 123_456, MAX_COUNTS] {
        let key = key_of_site(site);
        assert_eq!((site_of_key(key), BUCKETS + (key & 0xffff)), (site, bucket_of_site(site)));
        let (parent, branch) =
            (NODES + 7 * NODE_BYTES, encode_branch(whycpu_address::LinkAddress(0x40_1139)));
        let bucket = (parent & !0xff | (parent + branch) & 0xff) + bucket_of_site(site);
        let decoded = NodeKey::decode(u64::from(key) << 32 | u64::from(branch), bucket);
        assert_eq!((decoded, decode_branch(branch).0), (NodeKey { parent, branch, site }, 0x40_1139));
    }
}

#[test]
fn a_patchable_displacement_lies_in_one_aligned_word() {
    for (origin, length) in (0..16).flat_map(|origin| [(origin, 5), (origin, 6)]) {
        let mut code = Assembler::at(origin);
        let displacement = code.align_patchable(length).put(&vec![0; length as usize]).rel32().offset();
        assert_eq!(displacement / 8, (displacement + 3) / 8, "{length} bytes at {origin}");
    }
}
