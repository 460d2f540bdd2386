//! The sentence that a comparison leads with: what grew, and where.

use super::culprit::{self, BlamedLine, Culprit};
use super::gate::Subject;
use super::held::{CostPair, Held, common_costs, pair, totals};
use super::text::{relative, signed};
use super::{Change, Comparison, imported};
use crate::term::{grouped, shorten};
use whycpu_profile::Cost;

/// Less growth than this is not traced to its line, unless it fails the gate. That would split every inlined function.
const NOTABLE_PERCENT: f64 = 0.1;
const NAME_WIDTH: usize = 60;
/// About how many instructions an allocation and its release take. Those are put down to the allocations.
const ALLOCATOR_INSTRUCTIONS: f64 = 200.0;

impl Comparison<'_> {
    /// The held cost that tells most. That is the first, unless another has changed far more, or has failed alone.
    pub(super) fn leading(&self) -> &Held {
        let failures = self.gate.iter().flat_map(|gate| &gate.failures);
        let failed = failures.map(|failure| (failure.held, growth(failure.change)));
        let changes = self.held.iter().map(|held| growth(held.total)).enumerate();
        let changes = changes.take(if self.holds_defaults { usize::MAX } else { 1 });
        let grown = changes.clone().filter(|&(_, percent)| percent > 0.0);
        let fallen = changes.map(|(held, percent)| (held, -percent));
        &self.held[foremost(failed).or(foremost(grown)).or(foremost(fallen)).unwrap_or(0)]
    }

    /// The sentence that the comparison leads with.
    pub(crate) fn answer(&self) -> &str {
        self.answer.get_or_init(|| self.compose_answer())
    }

    fn compose_answer(&self) -> String {
        let held = self.leading();
        let (unit, cost) = (held.scale.unit, &self.sides[1].costs[held.cost[1]]);
        let (subject, change) = self.subject(held);
        let name = self.events.first().map_or_else(|| unit.subject(cost), |first| first.name.clone());
        let name = match &subject {
            Subject::Total | Subject::Event(_) => name,
            part => format!("{name} of {}", shorten(&part.to_string(), 2 * NAME_WIDTH)),
        };
        let [old, new] = [change.old, change.new].map(|cost| unit.show(cost));
        if change.delta() == 0 && change.noise == 0 {
            return format!("{name} did not change: {new} in both.");
        }
        let amounts = format!("from {old} to {new} ({})", relative(change));
        if !change.is_real() {
            return format!(
                "{name} went {amounts}, which is within the noise of ±{}.",
                unit.show(change.noise)
            );
        }
        let verb = if change.delta() > 0 { "rose" } else { "fell" };
        if let Some(cause) = self.cause(held, &subject, change) {
            let name = name.replacen(&unit.subject(cost), &cost.plural, 1);
            return format!("{cause}: {name} {verb} {amounts}.");
        }
        let functions = self.functions_by(held);
        let mut alike = functions
            .iter()
            .filter(|of| of.own.is_real() && of.own.delta().signum() == change.delta().signum());
        let cause = alike.next().filter(|_| subject == Subject::Total).map(|of| {
            let name = shorten(&self.aligned.sides[1].functions[of.function].name, NAME_WIDTH);
            format!("; {name} accounts for {}", signed(unit, of.own))
        });
        format!("{name} {verb} {amounts}{}.", cause.unwrap_or_default())
    }

    /// What to speak of: the total, unless only a part has failed, or the harness has picked how much is done.
    fn subject(&self, held: &Held) -> (Subject, Change) {
        let failures = self.gate.iter().flat_map(|gate| &gate.failures);
        let failures = failures.filter(|it| self.held[it.held].cost == held.cost && self.events.is_empty());
        let failures = failures.map(|failure| (failure.subject.clone(), failure.change));
        let recounted = self.entered.iter().filter(|(_, region)| region.is_recounted());
        let entries =
            recounted.map(|(name, region)| (Subject::Entry((*name).into()), region.per_entry(held.cost)));
        let rank = |(subject, change): &(Subject, Change)| (*subject == Subject::Total, growth(*change));
        let worst = |parts: &mut dyn Iterator<Item = (Subject, Change)>| {
            parts.reduce(|worst, part| if rank(&part) > rank(&worst) { part } else { worst })
        };
        let total = if self.events.is_empty() { held.total } else { self.total };
        worst(&mut failures.into_iter())
            .or_else(|| worst(&mut entries.into_iter()))
            .unwrap_or((Subject::Total, total))
    }

    /// Such as `16x the cache misses in walk (grid.c:12)`, if `subject` has grown in a cost that is counted exactly.
    fn cause(&self, held: &Held, subject: &Subject, change: Change) -> Option<String> {
        if !held.scale.unit.is_exact() || change.delta() <= 0 || imported::involves_a_file(self.sides) {
            return None;
        }
        if growth(change) < NOTABLE_PERCENT && self.gate.as_ref().is_none_or(|gate| gate.failures.is_empty())
        {
            return None;
        }
        let region = match subject {
            Subject::Region(name) | Subject::Entry(name) => self.entered.get(name.as_str()).copied(),
            _ => None,
        };
        let change_in = |cost: CostPair| match region {
            Some(region) => region.levelled(cost),
            None => Change::exact(totals(self.sides, cost)),
        };
        let driver = self.driver(held.cost, change_in);
        let noun = &self.sides[1].costs[driver[1]].plural;
        let grown = if driver == held.cost && region.is_none() { change } else { change_in(driver) };
        let growth = u64::try_from(grown.delta()).ok().filter(|&growth| growth > 0)?;
        // Functions are not counted by region, so those of regions that ran unequally often cannot be compared.
        let mut recounted = self.entered.values().filter(|region| region.is_recounted());
        let entries = match (recounted.next(), region) {
            (None, _) => Some([1, 1]),
            (Some(only), Some(_)) if self.entered.len() == 1 => Some(only.entries()),
            _ => None,
        };
        let culprit =
            entries.and_then(|entries| culprit::find(self.sides, &self.aligned, driver, entries, growth));
        match culprit {
            Some(Culprit { place, change, caller }) => {
                let caller = caller.map(|caller| format!(", called more often from {}", describe(&caller)));
                Some(format!("{} in {}{}", more(change, noun), describe(&place), caller.unwrap_or_default()))
            }
            None => (driver != held.cost).then(|| more(grown, noun)),
        }
    }

    /// The cost that a growth in `cost` is best told by: for estimated cycles, the one that adds most to it.
    fn driver(&self, cost: CostPair, change_in: impl Fn(CostPair) -> Change) -> CostPair {
        let row = |cost: CostPair| &self.sides[1].costs[cost[1]];
        let is_cycles = *row(cost) == Cost::estimated_cycles();
        if !is_cycles && (*row(cost) != Cost::instructions() || !self.holds_defaults) {
            return cost;
        }
        let weight = |part: &Cost| match part.name.as_str() {
            "allocations" => ALLOCATOR_INSTRUCTIONS + part.cycles(),
            _ if is_cycles || *part == Cost::instructions() => part.cycles(),
            _ => 0.0,
        };
        let weighed = common_costs(self.sides).filter(|&part| weight(row(part)) > 0.0);
        let added = weighed.map(|part| (part, change_in(part).delta() as f64 * weight(row(part))));
        let driver = added.max_by(|a, b| a.1.total_cmp(&b.1)).map_or(cost, |(part, _)| part);
        // All misses of a cache are more familiar than its random ones, if they tell the same.
        let wider = row(driver).name.strip_prefix("random_").and_then(|name| pair(self.sides, name));
        wider.filter(|&wider| change_in(wider).delta() * 2 >= change_in(driver).delta()).unwrap_or(driver)
    }
}

/// A change in percent, where anything is infinitely more than nothing.
pub(super) fn growth(change: Change) -> f64 {
    change.percent().unwrap_or(if change.new > 0 { f64::INFINITY } else { 0.0 })
}

/// Of some changes in percent, each with the index of its held cost, the index of the largest. The first cost is
/// favoured, so that the usual change is told in instructions.
fn foremost(changes: impl Iterator<Item = (usize, f64)>) -> Option<usize> {
    let favoured =
        changes.map(|(held, percent)| (held, if held == 0 { 1.5 * percent + 0.5 } else { percent }));
    favoured.reduce(|best, it| if it.1 > best.1 { it } else { best }).map(|(held, _)| held)
}

/// `16x the cache misses`, `35% more cache misses` or `4,096 more cache misses`.
fn more(change: Change, noun: &str) -> String {
    match change.new as f64 / change.old as f64 {
        times if times >= 10_000.0 => format!("{} more {noun}", grouped(change.new - change.old)),
        times if times >= 9.95 => format!("{}x the {noun}", grouped(times.round() as u64)),
        times if times >= 1.995 => format!("{}x the {noun}", (times * 10.0).round() / 10.0),
        _ => format!("{} more {noun}", relative(change).trim_start_matches('+')),
    }
}

fn describe(BlamedLine { function, line }: &BlamedLine) -> String {
    let name = shorten(function, NAME_WIDTH);
    line.as_ref().map_or_else(|| name.to_string(), |line| format!("{name} ({line})"))
}
