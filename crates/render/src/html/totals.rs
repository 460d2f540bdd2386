//! The figures of each function and of the calls between functions, for a page that does not hold every call path.
//! In other pages the scripts add them up from the paths.

use super::columns::{Column, Columns};
use crate::rank::largest;
use rustc_hash::FxHashMap;
use serde::Serialize;
use whycpu_profile::{Context, Cost, Function, Id, Profile};

#[derive(Serialize)]
pub(super) struct Totals {
    /// The function, the function that holds it if it is inlined and else itself, the thread and the calls.
    functions: [Column; 4],
    /// The caller, the callee, the thread and the calls.
    edges: [Column; 4],
    costs: Vec<CostTotals>,
}

/// One cost's values for the rows of [`Totals`].
#[derive(Serialize)]
struct CostTotals {
    /// A function or an edge whose inclusive cost is below this has zeros for figures.
    floor: u64,
    own: Column,
    inclusive: Column,
    edges: Column,
}

/// Two functions and a thread.
type Key = [u32; 3];

/// Rows in the order of their keys, and the row that each context and then each folded call adds to.
struct Rows {
    keys: Vec<Key>,
    row_of: Vec<Option<u32>>,
}

impl Rows {
    fn of(keys: impl Iterator<Item = Option<Key>>) -> Self {
        let mut ids: FxHashMap<Key, u32> = FxHashMap::default();
        let mut id = |key| {
            let next = ids.len() as u32;
            *ids.entry(key).or_insert(next)
        };
        let mut row_of: Vec<_> = keys.map(|key| key.map(&mut id)).collect();
        let mut sorted: Vec<_> = ids.into_iter().collect();
        sorted.sort_unstable();
        let mut places = vec![0; sorted.len()];
        sorted.iter().zip(0..).for_each(|(&(_, id), place)| places[id as usize] = place);
        row_of.iter_mut().flatten().for_each(|id| *id = places[*id as usize]);
        Self { keys: sorted.into_iter().map(|(key, _)| key).collect(), row_of }
    }

    fn sum(&self, amounts: impl Iterator<Item = u64>) -> Vec<u64> {
        let mut sums = vec![0u64; self.keys.len()];
        for (row, amount) in self.row_of.iter().zip(amounts) {
            if let Some(sum) = row.map(|row| &mut sums[row as usize]) {
                *sum = sum.saturating_add(amount);
            }
        }
        sums
    }

    /// For each row, the sum of `values` over all threads.
    fn of_all_threads(&self, values: &[u64]) -> Vec<u64> {
        let mut sums = Vec::with_capacity(values.len());
        for rows in self.keys.chunk_by(|a, b| a[..2] == b[..2]) {
            let sum = values[sums.len()..][..rows.len()].iter().fold(0, |sum, it| it.saturating_add(sum));
            sums.resize(sums.len() + rows.len(), sum);
        }
        sums
    }

    fn store(&self, calls: Vec<u64>, columns: &mut Columns) -> [Column; 4] {
        let part = |index: usize| self.keys.iter().map(move |key| u64::from(key[index]));
        [columns.add_rising(part(0)), columns.add(part(1)), columns.add(part(2)), columns.add(calls)]
    }
}

/// What is the same for every cost.
struct Graph<'a> {
    profile: &'a Profile,
    functions: Rows,
    edges: Rows,
    /// Whether each context adds to its function's inclusive cost, and to its edge's. One within a like call does not.
    adds: Vec<[bool; 2]>,
}

impl Totals {
    /// The costs that are not shown at first share `other_figures` figures. Their smallest ones are left out.
    pub fn of(profile: &Profile, other_figures: usize, columns: &mut Columns) -> Self {
        let graph = Graph::of(profile);
        let calls = || {
            let folded = profile.folded_calls.iter().map(|call| call.calls);
            profile.contexts.iter().map(|context| context.calls).chain(folded)
        };
        Self {
            functions: graph.functions.store(graph.functions.sum(calls()), columns),
            edges: graph.edges.store(graph.edges.sum(calls()), columns),
            costs: profile
                .costs
                .ids()
                .map(|cost| graph.totals(cost, other_figures / profile.costs.len(), columns))
                .collect(),
        }
    }
}

impl<'a> Graph<'a> {
    fn of(profile: &'a Profile) -> Self {
        let (contexts, is_folded) = (&profile.contexts, profile.is_folded());
        let key = |first: Id<Function>, second: Id<Function>, context: &Context| {
            [first.index(), second.index(), context.thread.index()].map(|index| index as u32)
        };
        let function = |id: Id<Context>| {
            let host = profile.stack(id).find(|it| !profile.functions[it.function].is_inlined);
            Some(key(contexts[id].function, host.unwrap_or(&contexts[id]).function, &contexts[id]))
        };
        let edge = |from: Id<Context>, to: &Context| key(contexts[from].function, to.function, to);
        let folded = || profile.folded_calls.iter();
        let functions =
            Rows::of(contexts.rows().map(|(id, _)| id).chain(folded().map(|it| it.to)).map(function));
        let nested = contexts.iter().map(|it| Some(edge(it.parent.filter(|_| !is_folded(it))?, it)));
        let edges = Rows::of(nested.chain(folded().map(|it| Some(edge(it.from, &contexts[it.to])))));
        let in_function =
            profile.nested_contexts(profile.functions.len(), |id| Some(contexts[id].function.index()));
        let in_edge =
            profile.nested_contexts(edges.keys.len(), |id| Some(edges.row_of[id.index()]? as usize));
        let adds = contexts.rows().map(|(id, context)| {
            let calls_itself =
                context.parent.is_some_and(|parent| contexts[parent].function == context.function);
            [!in_function[id.index()] && !is_folded(context), !in_edge[id.index()] && !calls_itself]
        });
        Self { profile, adds: adds.collect(), functions, edges }
    }

    fn totals(&self, cost: Id<Cost>, room: usize, columns: &mut Columns) -> CostTotals {
        let Self { profile, functions, edges, .. } = self;
        let (by_context, folded) = (profile.sums_of(cost).inclusive_costs(), || profile.folded_calls.iter());
        let adding =
            |to: usize| by_context.iter().zip(&self.adds).map(move |(&it, adds)| it * u64::from(adds[to]));
        let own = functions.sum(profile.contexts.iter().map(|context| context.costs[cost]));
        let inclusive = functions.sum(adding(0).chain(folded().map(|call| call.outermost[cost])));
        let of_edges = edges.sum(adding(1).chain(folded().map(|call| call.inclusive[cost])));
        // An inlined function's figures are part of those of its host, so they always stay.
        let sizes = functions.of_all_threads(&inclusive).into_iter().zip(functions.of_all_threads(&own));
        let sizes = sizes
            .zip(&functions.keys)
            .map(|((all, own), key)| if key[0] == key[1] { all.max(own) } else { u64::MAX });
        let (sizes, edge_sizes): (Vec<_>, _) = (sizes.collect(), edges.of_all_threads(&of_edges));
        let floor = match cost == profile.shown() {
            true => 0,
            false => floor(sizes.iter().chain(&edge_sizes), room),
        };
        let mut store = |values: Vec<u64>, sizes: &[u64]| {
            columns
                .add(values.into_iter().zip(sizes).map(|(value, &size)| if size < floor { 0 } else { value }))
        };
        CostTotals {
            floor,
            own: store(own, &sizes),
            inclusive: store(inclusive, &sizes),
            edges: store(of_edges, &edge_sizes),
        }
    }
}

/// A round number that at most `room` of `sizes` reach, or 0 if there is room for all that are not 0.
fn floor<'a>(sizes: impl Iterator<Item = &'a u64>, room: usize) -> u64 {
    let largest = largest(sizes.filter(|size| **size > 0), room + 1, |size| **size);
    let Some(&&first_left_out) = largest.get(room) else { return 0 };
    let unit = 10u64.pow(first_left_out.ilog10());
    (first_left_out / unit + 1).saturating_mul(unit)
}
