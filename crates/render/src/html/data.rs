//! What the scripts are given. `web/data.js` describes the same fields.

use super::columns::{Column, Columns};
use super::{code, timeline};
use crate::Options;
use crate::diff::Comparison;
use crate::origin::Origin;
use crate::paths::{Overlay, Preorder};
use crate::term::{neutralise, shorten};
use serde::Serialize;
use std::borrow::Cow;
use std::collections::BTreeMap;
use whycpu_profile::{Context, Cost, Costs, INLINED_MARK, Id, Profile, Unit};

/// A bar seldom has room for more of a name.
const BRIEF: usize = 36;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Data<'a> {
    costs: Vec<CostData<'a>>,
    /// The cost that the tables and listings in the page's HTML are of.
    shown: usize,
    /// Why the flame graph is an estimate, if it is.
    estimated: Option<&'a str>,
    counts_calls: bool,
    names: Vec<Cow<'a, str>>,
    /// The functions that are inlined ones.
    inlined: Vec<usize>,
    /// The shortened names, by function, where they differ.
    briefs: BTreeMap<usize, String>,
    modules: Vec<Cow<'a, str>>,
    module_of: Column,
    /// Each function's [`Origin`], by its number.
    origin_of: Column,
    threads: Vec<String>,
    /// The call paths of all threads, in preorder.
    depths: Column,
    functions: Column,
    /// The path, thread and calls of each context.
    contexts: [Column; 3],
    /// The calling path, called path, thread and count of calls that have no context.
    folded: [Column; 4],
    /// The function that stands for folded call paths.
    fold: Option<usize>,
    /// The time in microseconds, path and thread of each sample.
    samples: Option<[Column; 3]>,
    /// Each path's inclusive cost in OLD and in NEW, and its noise.
    changes: Option<[Column; 3]>,
    timeline: Option<timeline::Calls<'a>>,
    /// The annotated code as HTML, by function.
    code: BTreeMap<usize, String>,
}

/// One cost's values, for the rows that [`Data`] describes.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct CostData<'a> {
    name: Cow<'a, str>,
    nouns: [Cow<'a, str>; 2],
    is_time: bool,
    /// Each context's own.
    own: Column,
    /// The inclusive and the outermost cost of the calls that have no context.
    folded: [Column; 2],
    /// Each sample's.
    weights: Column,
}

impl<'a> CostData<'a> {
    fn of(cost: &'a Cost) -> Self {
        let nouns = [&cost.singular, &cost.plural].map(|noun| neutralise(noun));
        Self {
            name: neutralise(&cost.name),
            nouns,
            is_time: cost.unit == Unit::Nanoseconds,
            ..Self::default()
        }
    }
}

impl<'a> Data<'a> {
    /// The data of `whole`, which is `profile` before some inlined functions were split off.
    pub fn of(whole: &Profile, profile: &'a Profile, options: &Options, columns: &mut Columns) -> Self {
        let mut paths = Overlay::default();
        let path_of = paths.add(profile);
        let order = paths.preorder(&paths.costs(profile, profile.shown(), &path_of));
        let path = |context: Id<Context>| order.position[path_of[context.index()].index()].into();
        let thread = |context: Id<Context>| profile.contexts[context].thread.index() as u64;
        let mut contexts: Vec<(u64, Id<Context>)> =
            profile.contexts.rows().map(|(id, _)| (path(id), id)).collect();
        contexts.sort_unstable();
        let folded = || profile.folded_calls.iter();
        let threads = profile
            .threads
            .iter()
            .map(|thread| neutralise(&format!("{} {}", thread.name, thread.tid)).into_owned());
        let samples = || profile.sampling.iter().flat_map(|sampling| &sampling.samples);
        let costs = profile.costs.rows().map(|(id, cost)| {
            let mut column =
                |rows: &mut dyn Iterator<Item = &Costs>| columns.add(rows.map(|costs| costs[id]));
            CostData {
                own: column(&mut contexts.iter().map(|&(_, context)| &profile.contexts[context].costs)),
                folded: [
                    column(&mut folded().map(|it| &it.inclusive)),
                    column(&mut folded().map(|it| &it.outermost)),
                ],
                weights: column(&mut samples().map(|sample| &sample.weight)),
                ..CostData::of(cost)
            }
        });
        Self {
            costs: costs.collect(),
            shown: profile.shown().index(),
            estimated: profile.caveats.get(whole.caveats.len()).map(String::as_str),
            counts_calls: profile.counts_calls(),
            threads: threads.collect(),
            contexts: [
                columns.add_rising(contexts.iter().map(|&(path, _)| path)),
                columns.add(contexts.iter().map(|&(_, id)| thread(id))),
                columns.add(contexts.iter().map(|&(_, id)| profile.contexts[id].calls)),
            ],
            folded: [
                columns.add(folded().map(|call| path(call.from))),
                columns.add(folded().map(|call| path(call.to))),
                columns.add(folded().map(|call| thread(call.to))),
                columns.add(folded().map(|call| call.calls)),
            ],
            fold: profile.fold_function().map(Id::index),
            samples: profile.sampling.as_ref().map(|_| {
                [
                    columns.add_rising(samples().map(|sample| sample.time_us)),
                    columns.add(samples().map(|sample| path(sample.context))),
                    columns.add(samples().map(|sample| thread(sample.context))),
                ]
            }),
            timeline: profile.timeline.as_ref().map(|calls| timeline::Calls::of(profile, calls, columns)),
            code: code::annotated(whole, profile, options),
            ..Self::tree(profile, &paths, &order, columns)
        }
    }

    /// A path is as wide as on the side where it costs more, so that what went away shows too.
    pub fn of_comparison(comparison: &'a Comparison, columns: &mut Columns) -> Self {
        let (sides, scale) = (comparison.aligned.sides.each_ref(), comparison.scale);
        let mut paths = Overlay::default();
        let path_of = sides.map(|side| paths.add(side));
        let own = [0, 1].map(|side| paths.costs(sides[side], sides[side].shown(), &path_of[side]));
        let widths = own[0].iter().zip(&own[1]).map(|(&old, &new)| scale.change([old, new]));
        let widths: Vec<u64> = widths.map(|change| change.old.max(change.new)).collect();
        let order = paths.preorder(&widths);
        let [old, new] = own.map(|own| paths.inclusive(&own));
        let changes = || order.paths.iter().map(|id| scale.change([old[id.index()], new[id.index()]]));
        let count = order.paths.len() as u64;
        let zeros = columns.add((0..count).map(|_| 0));
        let own = columns.add(order.paths.iter().map(|id| widths[id.index()]));
        Self {
            costs: vec![CostData {
                is_time: scale.unit.is_time(),
                own,
                ..CostData::of(sides[1].shown_cost())
            }],
            contexts: [columns.add_rising(0..count), zeros, zeros],
            changes: Some([
                columns.add(changes().map(|change| change.old)),
                columns.add(changes().map(|change| change.new)),
                columns.add(changes().map(|change| change.noise)),
            ]),
            ..Self::tree(sides[1], &paths, &order, columns)
        }
    }

    fn tree(profile: &'a Profile, paths: &Overlay, order: &Preorder, columns: &mut Columns) -> Self {
        let mark = |function: &whycpu_profile::Function| if function.is_inlined { INLINED_MARK } else { "" };
        let names: Vec<_> = profile.functions.iter().map(|function| neutralise(&function.name)).collect();
        let functions = || profile.functions.iter().enumerate();
        let long = functions().filter(|(index, _)| names[*index].len() > BRIEF);
        Self {
            inlined: functions()
                .filter(|(_, function)| function.is_inlined)
                .map(|(index, _)| index)
                .collect(),
            briefs: long
                .map(|(index, function)| (index, shorten(&names[index], BRIEF).into_owned() + mark(function)))
                .collect(),
            names: names
                .into_iter()
                .zip(functions())
                .map(|(name, (_, function))| name + mark(function))
                .collect(),
            modules: profile.modules.iter().map(|module| neutralise(&module.name)).collect(),
            module_of: columns.add(profile.functions.iter().map(|function| function.module.index() as u64)),
            origin_of: columns.add(Origin::of_functions(profile).map(|origin| origin as u64)),
            depths: columns.add(order.paths.iter().map(|&id| paths.depths[id.index()].into())),
            functions: columns.add(order.paths.iter().map(|&id| paths.paths.rows[id].step.index() as u64)),
            ..Self::default()
        }
    }
}
