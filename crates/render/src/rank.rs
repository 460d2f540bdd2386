//! Picks the rows that a table has room for.

use rustc_hash::FxHashMap;
use std::cmp::Reverse;

/// The `limit` items with the largest `weight`, largest first; equal ones keep their order.
pub fn largest<T, W: Ord>(
    items: impl IntoIterator<Item = T>,
    limit: usize,
    weight: impl Fn(&T) -> W,
) -> Vec<T> {
    let mut items: Vec<(usize, T)> = items.into_iter().enumerate().collect();
    let rank = |(index, item): &(usize, T)| (Reverse(weight(item)), *index);
    if limit < items.len() {
        items.select_nth_unstable_by_key(limit, rank);
        items.truncate(limit);
    }
    items.sort_unstable_by_key(rank);
    items.into_iter().map(|(_, item)| item).collect()
}

/// The `limit` keys with the greatest totals.
pub(crate) fn ranked<K: std::hash::Hash + Ord + Copy>(
    costs: impl Iterator<Item = (K, u64)>,
    limit: usize,
) -> Vec<(K, u64)> {
    let mut totals: FxHashMap<K, u64> = FxHashMap::default();
    costs.for_each(|(key, cost)| *totals.entry(key).or_default() += cost);
    largest(totals, limit, |&(key, total)| (total, Reverse(key)))
}
