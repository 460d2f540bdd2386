//! A profile with the facts beside it, and the questions that several findings ask of them.

use super::attribution::Attribution;
use super::facts::{Behaviour, Limits};
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use std::hash::Hash;
use whycpu_profile::{Function, Id, Profile, Sample, Sampling, Stack, ThreadActivity};
use whycpu_runtimes::{LANGUAGES, Language};

/// A target that wants fewer cores has no CPU problem to explain.
const BUSY_CORES: f64 = 0.25;
/// A shorter measurement shows little but a program's start.
pub const SHORTEST_NS: u64 = 250_000_000;
/// For each second that ran. A machine that mostly idles shows more, from waiting to be woken.
const MOST_STOLEN: f64 = 4.0;

pub struct Evidence<'a> {
    pub profile: &'a Profile,
    pub sampling: &'a Sampling,
    pub behaviour: &'a Behaviour,
    pub limits: &'a Limits,
}

/// The key with the greatest total, and that total.
pub fn commonest<K: Hash + Ord>(amounts: impl IntoIterator<Item = (K, u64)>) -> Option<(K, u64)> {
    let mut totals: FxHashMap<K, u64> = FxHashMap::default();
    amounts.into_iter().for_each(|(key, amount)| *totals.entry(key).or_default() += amount);
    totals.into_iter().filter(|&(_, total)| total > 0).max_by(|a, b| (a.1, &b.0).cmp(&(b.1, &a.0)))
}

/// The total of each key, the greatest first. Those that are not above zero are left out.
pub fn ranked<K: Hash + Ord>(amounts: impl IntoIterator<Item = (K, f64)>) -> Vec<(K, f64)> {
    let mut totals: FxHashMap<K, f64> = FxHashMap::default();
    amounts.into_iter().for_each(|(key, amount)| *totals.entry(key).or_default() += amount);
    let mut totals: Vec<_> = totals.into_iter().filter(|&(_, total)| total > 0.0).collect();
    totals.sort_by(|a, b| b.1.total_cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
    totals
}

/// The samples that were taken on a CPU, each with its stack.
pub fn on_cpu(sampling: &Sampling) -> impl Iterator<Item = (&Sample, Id<Stack>)> {
    let samples = sampling.samples.iter().filter(|sample| sample.weight.default_cost() > 0);
    samples.filter_map(|sample| Some((sample, sample.stack?)))
}

impl<'a> Evidence<'a> {
    /// For each stack, the name of the outermost function on it that passes `test`.
    pub fn outermost(&self, test: impl Fn(&Function) -> bool) -> Vec<Option<&'a str>> {
        let functions = self.profile.functions.iter();
        let names: Vec<Option<&str>> = functions.map(|it| test(it).then_some(it.name.as_str())).collect();
        let mut found: Vec<Option<&str>> = Vec::with_capacity(self.sampling.stacks.len());
        for stack in self.sampling.stacks.iter() {
            found.push(
                stack.parent.and_then(|parent| found[parent.index()]).or(names[stack.step.function.index()]),
            );
        }
        found
    }

    /// Whether `function` is in the `list` of some language.
    pub fn is_listed(&self, function: &Function, list: fn(&Language) -> &[&str]) -> bool {
        let name: Cow<str> = match (function.address, function.name.rsplit('.').next()) {
            (None, Some(method)) => format!("{}:{method}", self.profile.modules[function.module].name).into(),
            _ => function.name.trim_end_matches(".abi0").into(),
        };
        LANGUAGES.iter().any(|language| list(language).contains(&&*name))
    }

    pub fn attribution(&self) -> Attribution<'a> {
        Attribution::new(self.profile, &self.sampling.stacks)
    }

    pub fn duration_ns(&self) -> u64 {
        self.profile.run.duration_ns.unwrap_or(0)
    }

    pub fn sum(&self, time: impl Fn(&ThreadActivity) -> Option<u64>) -> u64 {
        self.sampling.threads.iter().filter_map(time).sum()
    }

    pub fn is_busy(&self) -> bool {
        let cpu_ns = self.sampling.cpu_ns.unwrap_or(0);
        // Waiting makes a held-back target busy, but not one that only wakes often.
        let wanted_ns = cpu_ns + self.sum(|thread| thread.waiting_ns).min(4 * cpu_ns);
        let is_starved = self.sampling.threads.iter().any(|thread| self.wants_a_core(thread));
        self.duration_ns() >= SHORTEST_NS
            && (is_starved || wanted_ns as f64 >= BUSY_CORES * self.duration_ns() as f64)
    }

    /// The time that a thread ran or would have. What a hypervisor withheld shows in none of its accounts.
    pub fn ready_ns(&self, thread: &ThreadActivity) -> u64 {
        let stolen =
            self.limits.machine_busy_ns.map_or(0.0, |busy| self.limits.stolen_ns as f64 / busy.max(1) as f64);
        (thread.cpu_ns().unwrap_or(0) as f64 * (1.0 + stolen.min(MOST_STOLEN))) as u64
            + thread.waiting_ns.unwrap_or(0)
    }

    pub fn wants_a_core(&self, thread: &ThreadActivity) -> bool {
        3 * self.ready_ns(thread) > 2 * self.duration_ns()
    }
}
