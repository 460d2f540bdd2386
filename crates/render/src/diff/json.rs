//! The comparison as JSON.

use super::chosen::Chosen;
use super::noise::Unit;
use super::{Change, Comparison, Named};
use crate::json::SCHEMA;
use serde::Serialize;
use whycpu_profile::{Kind, Profile};

#[derive(Serialize)]
pub(super) struct Summary<'a> {
    schema: u32,
    kind: &'static str,
    compared: Kind,
    cost: Option<&'a str>,
    unit: Unit,
    answer: &'a str,
    total: Difference,
    costs: Vec<Row>,
    gate: Option<Verdict<'a>>,
    caveats: Vec<String>,
    events: Vec<Row>,
    regions: Vec<Row>,
    regions_per_entry: Vec<Row>,
    chosen_functions: Vec<Row>,
    functions: Vec<FunctionRow<'a>>,
    inlined_functions: Vec<Row>,
    system_calls: Vec<Row>,
    rep_iterations: Vec<Row>,
}

#[derive(Serialize)]
struct Difference {
    old: Option<u64>,
    new: Option<u64>,
    change: i128,
    percent: Option<f64>,
    noise: u64,
    significant: bool,
}

#[derive(Serialize)]
struct Verdict<'a> {
    limit_percent: f64,
    costs: Vec<&'a str>,
    passed: bool,
    failures: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    name: String,
    #[serde(flatten)]
    costs: Difference,
}

#[derive(Serialize)]
struct FunctionRow<'a> {
    name: &'a str,
    module: &'a str,
    #[serde(rename = "self")]
    own: Difference,
    inclusive: Option<Difference>,
    calls: Option<Difference>,
}

impl From<Change> for Difference {
    fn from(change: Change) -> Self {
        let Change { old, new, noise } = change;
        let significant = change.is_real();
        Self {
            old: Some(old),
            new: Some(new),
            change: change.delta(),
            percent: change.percent(),
            noise,
            significant,
        }
    }
}

impl Row {
    fn new(name: &str, change: Change) -> Self {
        Self { name: name.into(), costs: change.into() }
    }

    fn named(Named { name, change, present }: &Named) -> Self {
        let (old, new) = (present[0].then_some(change.old), present[1].then_some(change.new));
        Self { name: name.into(), costs: Difference { old, new, ..(*change).into() } }
    }
}

impl<'a> Summary<'a> {
    pub(super) fn of(comparison: &'a Comparison) -> Self {
        let (kind, shared) = (comparison.sides[1].run.kind, &comparison.aligned.sides[1]);
        let functions = comparison.functions.iter().map(|of| FunctionRow {
            name: &shared.functions[of.function].name,
            module: &shared.module_of(of.function).name,
            own: of.own.into(),
            inclusive: comparison
                .sides
                .into_iter()
                .all(Profile::knows_inclusive_costs)
                .then(|| of.inclusive.into()),
            calls: comparison
                .sides
                .into_iter()
                .all(Profile::counts_calls)
                .then(|| Change::exact(of.calls).into()),
        });
        let system_calls = comparison.system_calls.iter();
        let reps = comparison.rep_iterations.iter();
        let (shown, held_costs) =
            (&comparison.held[0], comparison.held.iter().filter(|_| kind != Kind::Stat));
        Self {
            schema: SCHEMA,
            kind: "diff",
            compared: kind,
            cost: (kind != Kind::Stat).then_some(&comparison.sides[1].shown_cost().name),
            unit: comparison.scale.unit,
            answer: comparison.answer(),
            total: comparison.total.into(),
            costs: comparison.costs().iter().map(Row::named).collect(),
            gate: comparison.gate.as_ref().map(|gate| Verdict {
                limit_percent: gate.limit.percent(),
                costs: held_costs.map(|held| &*comparison.sides[1].costs[held.cost[1]].name).collect(),
                passed: gate.failures.is_empty(),
                failures: gate.failures.iter().map(|it| Row::new(&comparison.label(it), it.change)).collect(),
            }),
            caveats: comparison.caveats(),
            events: comparison.events.iter().map(Row::named).collect(),
            regions: shown.regions.iter().map(Row::named).collect(),
            regions_per_entry: comparison.regions_per_entry(shown).iter().map(Row::named).collect(),
            chosen_functions: shown.chosen.iter().flat_map(Chosen::rows).map(Row::named).collect(),
            functions: functions.collect(),
            inlined_functions: comparison.inlined.iter().map(Row::named).collect(),
            system_calls: system_calls.map(|&(name, counts)| Row::new(name, Change::exact(counts))).collect(),
            rep_iterations: reps
                .map(|&(id, counts)| Row::new(&shared.functions[id].name, Change::exact(counts)))
                .collect(),
        }
    }
}
