//! What the scripts are given. `web/data.js` describes the same fields.

use super::chart::Readout;
use super::code::Code;
use super::columns::{Column, Columns};
use super::room::Room;
use super::timeline;
use super::totals::Totals;
use super::trim::{self, Claim, Trimmed};
use crate::diff::{Change, Comparison};
use crate::origin::Origin;
use crate::paths::{Overlay, PathId};
use crate::term::neutralise;
use serde::Serialize;
use std::borrow::Cow;
use whycpu_profile::{
    Context, Cost, Costs, FAMILIAR, Finding, FindingKind, Id, Kind, Profile, Unit, familiar_name,
};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Data<'a> {
    costs: Vec<CostData<'a>>,
    /// The cost that the tables and listings in the page's HTML are of.
    shown: usize,
    /// Why the flame graph is an estimate, if it is.
    estimated: Option<&'a str>,
    counts_calls: bool,
    /// Another tool's file may not tell what a function costs with its callees.
    knows_inclusive: bool,
    names: Vec<String>,
    /// The functions that are inlined ones.
    inlined: Vec<usize>,
    /// What `names` have in place of a demangler's spelling, for a search to do the same.
    familiar: &'a [(&'a str, &'a str)],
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
    /// Whether the smallest call paths are left out.
    pub is_trimmed: bool,
    totals: Option<Totals>,
    timeline: Option<timeline::Calls<'a>>,
    code: Code<'a>,
    /// For each finding, the cost that shows it, unless that is the one shown at first.
    findings: Vec<Option<&'a str>>,
    pub charts: &'a [Readout],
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
    /// The part of that which its callees spent that are left out.
    left_out: Column,
    /// The inclusive and the outermost cost of the calls that have no context.
    folded: [Column; 2],
    /// Each sample's.
    weights: Column,
    /// In a comparison, each path's inclusive cost in OLD, by how much it rose and fell, and its noise.
    changes: Option<[Column; 4]>,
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
    pub fn of(whole: &'a Profile, profile: &'a Profile, room: Room, columns: &mut Columns) -> Self {
        let trimmed = Trimmed::of(profile, room);
        let room = if trimmed.is_some() { room } else { Room::WHOLE };
        let (tree, mut paths) = (trimmed.as_ref().map_or(profile, |it| &it.profile), Overlay::default());
        let path_of = paths.add(tree);
        let order = paths.preorder(&paths.costs(tree, profile.shown(), &path_of));
        let path = |context: Id<Context>| order.position[path_of[context.index()].index()].into();
        let thread = |context: Id<Context>| tree.contexts[context].thread.index() as u64;
        let mut contexts: Vec<(u64, Id<Context>)> =
            tree.contexts.rows().map(|(id, _)| (path(id), id)).collect();
        contexts.sort_unstable();
        let folded = || tree.folded_calls.iter();
        let threads = profile
            .threads
            .iter()
            .map(|thread| neutralise(&format!("{} {}", thread.name, thread.tid)).into_owned());
        let samples = || profile.sampling.iter().flat_map(|sampling| &sampling.samples);
        let costs = profile.costs.rows().map(|(id, cost)| {
            let mut column =
                |rows: &mut dyn Iterator<Item = &Costs>| columns.add(rows.map(|costs| costs[id]));
            CostData {
                own: column(&mut contexts.iter().map(|&(_, context)| &tree.contexts[context].costs)),
                left_out: column(
                    &mut trimmed
                        .iter()
                        .flat_map(|it| contexts.iter().map(|(_, id)| &it.left_out[id.index()])),
                ),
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
            knows_inclusive: profile.knows_inclusive_costs(),
            threads: threads.collect(),
            contexts: [
                columns.add_rising(contexts.iter().map(|&(path, _)| path)),
                columns.add(contexts.iter().map(|&(_, id)| thread(id))),
                columns.add(contexts.iter().map(|&(_, id)| tree.contexts[id].calls)),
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
            findings: whole.findings.iter().map(|finding| cost_of_finding(whole, finding)).collect(),
            is_trimmed: trimmed.is_some(),
            totals: trimmed.is_some().then(|| Totals::of(profile, room.other_figures, columns)),
            code: Code::of(whole, profile, room.code_bytes, columns),
            ..Self::tree(profile, &paths, &order.paths, columns)
        }
    }

    pub fn of_comparison(comparison: &'a Comparison, columns: &mut Columns) -> Self {
        let ([old, new], scale) = (comparison.aligned.sides.each_ref(), comparison.scale);
        let mut paths = Overlay::default();
        let path_of = [old, new].map(|side| paths.add(side));
        // Counts are all on one scale. Any other cost has a scale of its own, which only the shown one is given.
        let is_counted =
            comparison.sides.iter().all(|side| matches!(side.measured_like(), Kind::Exact | Kind::Decode));
        let others = new.costs.rows().filter(|&(id, _)| is_counted && id != new.shown());
        let others = others.filter_map(|(id, cost)| Some([old.costs.find(&cost.name).ok()?, id]));
        let compared: Vec<_> = [[old.shown(), new.shown()]].into_iter().chain(others).collect();
        let own =
            |ids: [Id<Cost>; 2]| [0, 1].map(|side| paths.costs([old, new][side], ids[side], &path_of[side]));
        let changes = compared.iter().map(|&ids| -> Vec<_> {
            let [old, new] = own(ids).map(|own| paths.inclusive(&own));
            old.into_iter().zip(new).map(|costs| scale.change(costs.into())).collect()
        });
        let changes: Vec<_> = changes.collect();
        let [in_old, in_new] = own(compared[0]);
        let widths = in_old.into_iter().zip(in_new).map(|costs| scale.change(costs.into()));
        let mut order = paths.preorder(&widths.map(|it| it.old.max(it.new)).collect::<Vec<_>>()).paths;
        let is_kept = trim::granted(&claims(&paths, &changes), Room::TRIMMED);
        order.retain(|path| is_kept.as_ref().is_none_or(|is_kept| is_kept[path.index()]));
        let costs = compared.iter().zip(&changes).map(|(ids, changes)| {
            let mut column =
                |part: fn(Change) -> u64| columns.add(order.iter().map(|id| part(changes[id.index()])));
            let cost = CostData::of(&new.costs[ids[1]]);
            CostData {
                is_time: cost.is_time || scale.unit.is_time(),
                changes: Some([
                    column(|it| it.old),
                    column(|it| it.new.saturating_sub(it.old)),
                    column(|it| it.old.saturating_sub(it.new)),
                    column(|it| it.noise),
                ]),
                ..cost
            }
        });
        Self {
            costs: costs.collect(),
            is_trimmed: is_kept.is_some(),
            ..Self::tree(new, &paths, &order, columns)
        }
    }

    fn tree(profile: &'a Profile, paths: &Overlay, order: &[PathId], columns: &mut Columns) -> Self {
        let inlined = profile.functions.rows().filter(|(_, function)| function.is_inlined);
        Self {
            inlined: inlined.map(|(id, _)| id.index()).collect(),
            names: profile
                .functions
                .iter()
                .map(|it| neutralise(&familiar_name(&it.label())).into())
                .collect(),
            familiar: &FAMILIAR,
            modules: profile.modules.iter().map(|module| neutralise(&module.name)).collect(),
            module_of: columns.add(profile.functions.iter().map(|function| function.module.index() as u64)),
            origin_of: columns.add(Origin::of_functions(profile).map(|origin| origin as u64)),
            depths: columns.add(order.iter().map(|&id| paths.depths[id.index()].into())),
            functions: columns.add(order.iter().map(|&id| paths.paths.rows[id].step.index() as u64)),
            ..Self::default()
        }
    }
}

fn cost_of_finding<'a>(profile: &'a Profile, finding: &Finding) -> Option<&'a str> {
    let is_wait =
        matches!(finding.kind, FindingKind::Deadlock | FindingKind::LockWait | FindingKind::Blocked);
    let cost = profile.costs.waiting().filter(|_| is_wait).unwrap_or(Cost::DEFAULT);
    (cost != profile.shown()).then(|| profile.costs[cost].name.as_str())
}

/// In a comparison a path earns its place by its width or by its change, and its callers with it.
fn claims(paths: &Overlay, changes: &[Vec<Change>]) -> Vec<Claim> {
    let mut claims = vec![Claim::default(); paths.depths.len()];
    let sizes: [fn(&Change) -> u64; 2] = [|it| it.old.max(it.new), |it| it.old.abs_diff(it.new)];
    for (changes, size) in changes.iter().flat_map(|changes| sizes.map(|size| (changes, size))) {
        let largest = changes.iter().map(size).max().unwrap_or(0) as f32;
        claims
            .iter_mut()
            .zip(changes.iter().map(size))
            .for_each(|(claim, it)| claim.add(it, it as f32 / largest));
    }
    for (id, path) in paths.paths.rows.rows().rev() {
        if let Some(parent) = path.parent {
            claims[parent.index()].share = claims[parent.index()].share.max(claims[id.index()].share);
        }
    }
    claims
}
