//! The comparison as JSON.

use super::noise::Unit;
use super::{Change, Chosen, Comparison, Named};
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
    total: Difference,
    gate: Option<Verdict<'a>>,
    caveats: Vec<String>,
    events: Vec<Row<'a>>,
    regions: Vec<Row<'a>>,
    chosen_functions: Vec<Row<'a>>,
    functions: Vec<FunctionRow<'a>>,
    inlined_functions: Vec<Row<'a>>,
    system_calls: Vec<Row<'a>>,
    rep_iterations: Vec<Row<'a>>,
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
    passed: bool,
    failures: Vec<Row<'a>>,
}

#[derive(Serialize)]
struct Row<'a> {
    name: &'a str,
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

impl<'a> Row<'a> {
    fn new(name: &'a str, change: Change) -> Self {
        Self { name, costs: change.into() }
    }

    fn named(Named { name, change, present }: &'a Named) -> Self {
        let (old, new) = (present[0].then_some(change.old), present[1].then_some(change.new));
        Self { name, costs: Difference { old, new, ..(*change).into() } }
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
        Self {
            schema: SCHEMA,
            kind: "diff",
            compared: kind,
            cost: (kind != Kind::Stat).then_some(&comparison.sides[1].shown_cost().name),
            unit: comparison.scale.unit,
            total: comparison.total.into(),
            gate: comparison.gate.as_ref().map(|gate| Verdict {
                limit_percent: gate.limit.percent(),
                passed: gate.failures.is_empty(),
                failures: gate.failures.iter().map(|(name, change)| Row::new(name, *change)).collect(),
            }),
            caveats: comparison.caveats(),
            events: comparison.events.iter().map(Row::named).collect(),
            regions: comparison.regions.iter().map(Row::named).collect(),
            chosen_functions: comparison.chosen.iter().flat_map(Chosen::rows).map(Row::named).collect(),
            functions: functions.collect(),
            inlined_functions: comparison.inlined.iter().map(Row::named).collect(),
            system_calls: system_calls.map(|&(name, counts)| Row::new(name, Change::exact(counts))).collect(),
            rep_iterations: reps
                .map(|&(id, counts)| Row::new(&shared.functions[id].name, Change::exact(counts)))
                .collect(),
        }
    }
}
