//! Counters on a few edges give every count, and the running total.

use super::harness::{START, TestCache, TestFunction, counts_after, direct};
use crate::plan::{FlowEdge, SpanningTree, entry_node, exit_node};
use crate::x86::x86;
use crate::{EntryKind, Point};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

/// A block's length, its two successors, and the costs of its three edges.
type RandomBlock = (u16, [Index; 2], [u16; 3]);

/// Each block, followed by its two ways out. The second of the last block leads outside.
fn edges_of(blocks: &[RandomBlock]) -> Vec<FlowEdge> {
    let mut edges = Vec::new();
    for (index, (length, successors, costs)) in blocks.iter().enumerate() {
        let (entry, exit) = (entry_node(index), exit_node(index));
        let [first, second] = successors.map(|successor| entry_node(successor.index(blocks.len() + 1)));
        let second = if index + 1 == blocks.len() { entry_node(blocks.len()) } else { second };
        let ends = [(entry, exit, Some(*length)), (exit, first, None), (exit, second, None)];
        edges.extend(ends.into_iter().zip(costs).map(|((from, to, length), &cost)| FlowEdge {
            from,
            to,
            length,
            cost: cost.into(),
        }));
    }
    edges
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_chords_tell_all_of_any_walk_through_any_graph(
        blocks in prop::collection::vec((0..50u16, any::<[Index; 2]>(), any::<[u16; 3]>()), 1..30),
        turns in prop::collection::vec(any::<bool>(), 1..200),
    ) {
        let edges = edges_of(&blocks);
        let (tree, is_chord) = SpanningTree::new(blocks.len(), &edges);
        let (mut runs, mut counts) = (vec![0; blocks.len()], vec![0; blocks.len()]);
        let mut surplus = vec![0; 2 * blocks.len() + 1];
        let (mut node, mut instructions, mut total) = (0, 0, -tree.potential(0));
        surplus[0] += 1;
        for turn in turns {
            let block = usize::from(node / 2);
            if block == blocks.len() {
                break;
            }
            runs[block] += 1;
            for index in [3 * block, 3 * block + 1 + usize::from(turn)] {
                let edge = edges[index];
                if is_chord[index] {
                    surplus[usize::from(edge.from)] -= 1;
                    surplus[usize::from(edge.to)] += 1;
                    counts[block] += i64::from(edge.length.is_some());
                    total += tree.increment(&edge);
                }
                (node, instructions) = (edge.to, instructions + i32::from(edge.length.unwrap_or(0)));
                prop_assert_eq!(total + tree.potential(node), instructions);
            }
        }
        // The walk is taken out where it stands.
        surplus[usize::from(node)] -= 1;
        tree.solve(&mut surplus, &mut counts);
        prop_assert_eq!(counts, runs);
    }
}

#[test]
fn the_cheapest_edge_of_a_loop_is_the_one_that_is_counted() {
    for (block_cost, back_cost, wanted) in
        [(1.0, 5.0, [true, false, false]), (5.0, 1.0, [false, true, false])]
    {
        let edge = |from, to, length, cost| FlowEdge { from, to, length, cost };
        let edges = [edge(0, 1, Some(3), block_cost), edge(1, 0, None, back_cost), edge(1, 2, None, 0.5)];
        assert_eq!(SpanningTree::new(1, &edges).1, wanted);
    }
}

/// The count of each instruction of a function with a loop, after `paths` and these `uncounted` entries.
fn counts_in_loop(paths: &[(&[usize], u64)], uncounted: &[(Point, i64)]) -> Vec<(u64, u64)> {
    let mut cache = TestCache::for_contexts();
    let function = TestFunction::new(x86!("nop", "2: nop", "sub edi, 1", "jne 2b", "ret"));
    let count =
        cache.translate(&function, Some(direct(START, EntryKind::Call(())))).entries[0].count.unwrap();
    let fragment = &mut cache.translator.tables.fragments[0];
    fragment.inflows.push((count, Point::default()));
    let mut counts = Vec::new();
    fragment.count_instructions(counts_after(fragment, paths), uncounted, |address, count, _| {
        counts.push((address.0 - START.0, count))
    });
    counts
}

#[test]
fn a_fragment_reports_each_instruction_that_ran() {
    let paths: [(&[usize], u64); 2] = [(&[0, 1, 2], 2), (&[0, 1, 1, 1, 2], 5)];
    assert_eq!(counts_in_loop(&paths, &[]), [(0, 7), (1, 17), (2, 17), (5, 17), (7, 7)]);
    assert_eq!(counts_in_loop(&[], &[]), []);
}

#[test]
fn a_thread_that_is_put_in_and_taken_out_counts_only_what_lies_between() {
    let point = |done| Point { block: 1, done, ..Point::default() };
    assert_eq!(counts_in_loop(&[], &[(point(0), 1), (point(1), -1)]), [(1, 1)]);
}
