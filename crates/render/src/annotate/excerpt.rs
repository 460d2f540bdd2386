//! Picks the parts of a long listing that there is room for.

use crate::rank::largest;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

/// Lines or instructions shown on each side of one that has a cost.
const CONTEXT: usize = 2;

/// A line or an instruction: the file that it lies in, where there are several, and its number there.
pub(crate) type ListingRow = (usize, usize);

/// Rows that follow one another.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Stretch {
    pub file: usize,
    pub rows: RangeInclusive<usize>,
}

/// The dearest rows of a listing, with those around them.
#[derive(Debug)]
pub(crate) struct Excerpt {
    /// In the listing's own order if nothing is left out, and otherwise the dearest first.
    pub stretches: Vec<Stretch>,
    /// How many rows that have a cost are left out.
    pub left_out: usize,
}

impl Excerpt {
    /// Takes rows by their `costs` until there are `room` or more. `known` gives the rows of a file that have a text.
    pub fn of(
        costs: impl Iterator<Item = (ListingRow, u64)>,
        known: impl Fn(usize) -> RangeInclusive<usize>,
        room: usize,
    ) -> Self {
        let dearest = largest(costs.filter(|&(_, cost)| cost > 0), usize::MAX, |&(_, cost)| cost);
        let mut chosen: BTreeMap<ListingRow, u64> = BTreeMap::new();
        for &((file, row), cost) in &dearest {
            if chosen.len() >= room {
                break;
            }
            let known = known(file);
            let near = row.saturating_sub(CONTEXT)..=row.saturating_add(CONTEXT);
            for near in near.filter(|near| *near == row || known.contains(near)) {
                chosen.entry((file, near)).or_insert(cost);
            }
        }
        let left_out = dearest.iter().filter(|(row, _)| !chosen.contains_key(row)).count();
        let chosen: Vec<_> = chosen.into_iter().collect();
        let mut runs: Vec<_> =
            chosen.chunk_by(|&((file, row), _), &(next, _)| (file, row + 1) == next).collect();
        if left_out > 0 {
            runs.sort_by_key(|run| Reverse(run.iter().map(|&(_, cost)| cost).max()));
        }
        let stretch = |run: &[(ListingRow, u64)]| {
            let (file, first) = run[0].0;
            Stretch { file, rows: first..=first + run.len() - 1 }
        };
        Self { stretches: runs.into_iter().map(stretch).collect(), left_out }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_does_not_all_fit_comes_dearest_first() {
        let excerpt = |room| {
            let costs = [(1, 5), (20, 1), (40, 9), (41, 2)].map(|(line, cost)| ((0, line), cost));
            let Excerpt { stretches, left_out } = Excerpt::of(costs.into_iter(), |_| 1..=42, room);
            (stretches.into_iter().map(|stretch| stretch.rows).collect::<Vec<_>>(), left_out)
        };
        assert_eq!(excerpt(99), (vec![1..=3, 18..=22, 38..=42], 0));
        assert_eq!(excerpt(6), (vec![38..=42, 1..=3], 1));
    }
}
