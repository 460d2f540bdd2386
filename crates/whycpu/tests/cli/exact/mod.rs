//! `whycpu exact`. The programs check their own results, and the stepper checks the translator's counts.

mod aarch64;
mod agreement;
mod allocations;
mod attach;
mod blocking;
mod costs;
mod dump;
mod fibers;
mod generated;
mod hard_cases;
mod harm;
mod python;
mod real_programs;
mod selection;
mod server;
mod simulation;
mod slow_call;
mod ssp;
mod threads;
mod trace;
mod values;

pub use server::Server;

use crate::support::{Sandbox, checkout, named};
use serde_json::Value;
use std::collections::BTreeMap;
use whycpu_profile::{CallSite, Costs, Id, Position, Profile};

/// Builds a program of `tests/programs/exact`. Linked statically, it starts in few enough steps for the stepper.
pub fn build(sandbox: &Sandbox, source: &str, flags: &[&str]) -> String {
    let include = format!("-I{}", checkout("include").display());
    sandbox.compile(&format!("exact/{source}"), &[&[include.as_str()], flags].concat())
}

/// Counts `command` with `options`, and checks its status.
#[track_caller]
fn count(sandbox: &Sandbox, options: &[&str], command: &[&str], status: i32) -> (Value, Profile) {
    let outputs = ["exact", "-q", "-o", "run.json", "-o", "run.whycpu"];
    sandbox.run(&[&outputs, options, &["--"], command].concat()).expect_status(status);
    (sandbox.json("run.json"), sandbox.capture("run.whycpu"))
}

/// A function's own cost and its calls.
#[track_caller]
fn cost_and_calls(summary: &Value, function: &str) -> (u64, u64) {
    let row = named(&summary["functions"], function);
    (row["self"].as_u64().unwrap(), row["calls"].as_u64().unwrap())
}

/// The instructions and the calls of each call path.
fn paths(profile: &Profile) -> BTreeMap<String, (u64, u64)> {
    path_costs(profile)
        .into_iter()
        .map(|(path, (costs, calls))| (path, (costs.default_cost(), calls)))
        .collect()
}

/// The own costs and the calls of each call path.
fn path_costs(profile: &Profile) -> BTreeMap<String, (Costs, u64)> {
    let mut paths = BTreeMap::<_, (Costs, u64)>::new();
    for (id, context) in profile.contexts.rows() {
        let mut names: Vec<_> =
            profile.stack(id).map(|caller| &*profile.functions[caller.function].name).collect();
        names.reverse();
        let (costs, calls) = paths.entry(names.join(";")).or_default();
        *costs += &context.costs;
        *calls += context.calls;
    }
    paths
}

/// The costs of each instruction, by module and address. Checks them, and the call sites, against the contexts.
fn addresses(profile: &Profile) -> BTreeMap<(String, Position), Costs> {
    let mut counts = BTreeMap::<_, Costs>::new();
    for function in profile.functions.iter() {
        for site in &function.sites {
            *counts.entry((profile.modules[function.module].name.clone(), site.position)).or_default() +=
                &site.costs;
        }
    }
    call_sites(profile);
    for cost in profile.costs.ids() {
        let sum: u64 = counts.values().map(|costs| costs[cost]).sum();
        assert_eq!(sum, profile.sums_of(cost).total(), "addresses and contexts must add up alike");
    }
    counts
}

/// The calls and inclusive costs of each call site, by caller, position and callee. Checks them against the contexts.
#[track_caller]
fn call_sites(profile: &Profile) -> BTreeMap<(String, Option<Position>, String), (u64, Costs)> {
    for cost in profile.costs.ids() {
        for (function, totals) in profile.functions.iter().zip(profile.sums_of(cost).function_totals()) {
            let in_calls: u64 = function.call_sites.iter().map(|site| site.inclusive[cost]).sum();
            assert_eq!(
                totals.own + in_calls,
                totals.inclusive,
                "{} of {}",
                profile.costs[cost].name,
                function.name
            );
        }
    }
    let mut sites = BTreeMap::<_, (u64, Costs)>::new();
    for function in profile.functions.iter() {
        for site in &function.call_sites {
            let key = (function.name.clone(), site.position, profile.functions[site.callee].name.clone());
            let (calls, costs) = sites.entry(key).or_default();
            *calls += site.calls;
            *costs += &site.inclusive;
        }
    }
    let calls_on_edges: u64 = profile.sums().call_graph().edges.iter().map(|edge| edge.calls).sum();
    assert_eq!(sites.values().map(|site| site.0).sum::<u64>(), calls_on_edges);
    sites
}

/// Checks that both engines find the same in every respect, and gives the translator's result.
#[track_caller]
fn agree(sandbox: &Sandbox, options: &[&str], command: &[&str], status: i32) -> (Value, Profile) {
    let (stepped, oracle) = count(sandbox, &[options, &["--engine", "step"]].concat(), command, status);
    // Programs that are short enough to step end before any of their code would be promoted.
    let (_, promoted) = count(sandbox, &[options, &["--promote-at-once"]].concat(), command, status);
    let (summary, profile) = count(sandbox, options, command, status);
    for translated in [&promoted, &profile] {
        assert_same(addresses(translated), addresses(&oracle));
        assert_same(path_costs(translated), path_costs(&oracle));
        assert_same(call_sites(translated), call_sites(&oracle));
    }
    let calls = |summary: &Value| -> u64 {
        summary["edges"].as_array().unwrap().iter().map(|edge| edge["calls"].as_u64().unwrap()).sum()
    };
    assert_eq!(calls(&summary), calls(&stepped));
    let hidden = |profile: &Profile| {
        let exact = profile.exact.clone().unwrap();
        (
            exact.system_calls,
            exact.rep_iterations.iter().map(|row| row.1).sum::<u64>(),
            exact.regions,
            exact.complete,
        )
    };
    assert_eq!(hidden(&profile), hidden(&oracle));
    assert_eq!((&summary["engine"], &stepped["engine"]), (&"translate".into(), &"step".into()));
    (summary, profile)
}

#[track_caller]
fn assert_same<K: Ord + std::fmt::Debug, V: PartialEq + std::fmt::Debug>(
    translated: BTreeMap<K, V>,
    stepped: BTreeMap<K, V>,
) {
    let differs = |key: &&K| translated.get(key) != stepped.get(key);
    if let Some(key) = translated.keys().chain(stepped.keys()).find(differs) {
        panic!(
            "at {key:x?} the translator has {:?} and the stepper {:?}",
            translated.get(key),
            stepped.get(key)
        );
    }
}
