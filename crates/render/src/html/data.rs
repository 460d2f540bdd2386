//! What the scripts are given. `web/data.js` describes the same fields.

use super::columns::{Column, Columns};
use super::{code, timeline};
use crate::Options;
use crate::diff::Comparison;
use crate::origin::Origin;
use crate::paths::{Paths, Preorder};
use crate::term::{neutralise, shorten};
use serde::Serialize;
use std::borrow::Cow;
use std::collections::BTreeMap;
use whycpu_profile::{Context, Id, Kind, Profile};

/// A bar seldom has room for more of a name.
const BRIEF: usize = 36;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Data<'a> {
    unit: &'a str,
    counts_calls: bool,
    names: Vec<Cow<'a, str>>,
    /// The shortened names, by function, where they differ.
    briefs: BTreeMap<usize, String>,
    modules: Vec<(Cow<'a, str>, Origin)>,
    module_of: Column,
    threads: Vec<String>,
    /// The call paths of all threads, in preorder.
    depths: Column,
    functions: Column,
    /// The path, thread, own cost and calls of each context.
    contexts: [Column; 4],
    /// The calling path, called path, thread, count and two costs of calls that have no context.
    folded: [Column; 6],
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

impl<'a> Data<'a> {
    pub fn of(profile: &'a Profile, options: &Options, columns: &mut Columns) -> Self {
        let mut paths = Paths::default();
        let path_of = paths.add(profile);
        let order = paths.preorder(&paths.costs(profile, &path_of));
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
        Self {
            unit: if profile.run.kind == Kind::Trace { "nanosecond" } else { &profile.shown_cost().singular },
            counts_calls: !profile.run.kind.is_sampled(),
            threads: threads.collect(),
            contexts: [
                columns.add_rising(contexts.iter().map(|&(path, _)| path)),
                columns.add(contexts.iter().map(|&(_, id)| thread(id))),
                columns.add(contexts.iter().map(|&(_, id)| profile.contexts[id].costs[profile.shown()])),
                columns.add(contexts.iter().map(|&(_, id)| profile.contexts[id].calls)),
            ],
            folded: [
                columns.add(folded().map(|call| path(call.from))),
                columns.add(folded().map(|call| path(call.to))),
                columns.add(folded().map(|call| thread(call.to))),
                columns.add(folded().map(|call| call.calls)),
                columns.add(folded().map(|call| call.inclusive[profile.shown()])),
                columns.add(folded().map(|call| call.outermost[profile.shown()])),
            ],
            fold: profile.fold_function().map(Id::index),
            samples: profile.sampling.as_ref().map(|sampling| {
                let samples = || sampling.samples.iter();
                [
                    columns.add_rising(samples().map(|sample| sample.time_us)),
                    columns.add(samples().map(|sample| path(sample.context))),
                    columns.add(samples().map(|sample| thread(sample.context))),
                ]
            }),
            timeline: profile.timeline.as_ref().map(|calls| timeline::Calls::of(profile, calls, columns)),
            code: code::annotated(profile, options),
            ..Self::tree(profile, &paths, &order, columns)
        }
    }

    /// A path is as wide as on the side where it costs more, so that what went away shows too.
    pub fn of_comparison(comparison: &'a Comparison, columns: &mut Columns) -> Self {
        let (sides, scale) = (comparison.aligned.sides.each_ref(), comparison.scale);
        let mut paths = Paths::default();
        let path_of = sides.map(|side| paths.add(side));
        let own = [0, 1].map(|side| paths.costs(sides[side], &path_of[side]));
        let widths = own[0].iter().zip(&own[1]).map(|(&old, &new)| scale.change([old, new]));
        let widths: Vec<u64> = widths.map(|change| change.old.max(change.new)).collect();
        let order = paths.preorder(&widths);
        let [old, new] = own.map(|own| paths.inclusive(&own));
        let changes = || order.paths.iter().map(|id| scale.change([old[id.index()], new[id.index()]]));
        let count = order.paths.len() as u64;
        let zeros = columns.add((0..count).map(|_| 0));
        let is_time = comparison.sides[0].run.kind == Kind::Trace || scale.weights != [1.0; 2];
        Self {
            unit: if is_time { "nanosecond" } else { &comparison.sides[0].shown_cost().singular },
            contexts: [
                columns.add_rising(0..count),
                zeros,
                columns.add(order.paths.iter().map(|id| widths[id.index()])),
                zeros,
            ],
            changes: Some([
                columns.add(changes().map(|change| change.old)),
                columns.add(changes().map(|change| change.new)),
                columns.add(changes().map(|change| change.noise)),
            ]),
            ..Self::tree(sides[1], &paths, &order, columns)
        }
    }

    fn tree(profile: &'a Profile, paths: &Paths, order: &Preorder, columns: &mut Columns) -> Self {
        let names: Vec<_> = profile.functions.iter().map(|function| neutralise(&function.name)).collect();
        let long = names.iter().enumerate().filter(|(_, name)| name.len() > BRIEF);
        Self {
            briefs: long.map(|(index, name)| (index, shorten(name, BRIEF).into_owned())).collect(),
            names,
            modules: profile
                .modules
                .iter()
                .map(|module| neutralise(&module.name))
                .zip(Origin::of_modules(profile))
                .collect(),
            module_of: columns.add(profile.functions.iter().map(|function| function.module.index() as u64)),
            depths: columns.add(order.paths.iter().map(|&id| paths.table[id].depth.into())),
            functions: columns.add(order.paths.iter().map(|&id| paths.table[id].function.index() as u64)),
            ..Self::default()
        }
    }
}
