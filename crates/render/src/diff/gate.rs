//! The regression gate. It would rather refuse than pass wrongly, or than fail a program against itself.

use super::answer::growth;
use super::chosen::Chosen;
use super::held::Held;
use super::text::relative;
use super::variation::Pacing;
use super::{Change, Comparison};
use crate::Error;
use crate::term::grouped;
use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use whycpu_profile::{Cost, SideWork};

const PARTS_PER_PERCENT: f64 = 1e9;

/// The most growth that passes. It is a whole number inside, so that growth of exactly the limit passes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limit(u64);

impl Limit {
    /// The limit in percent.
    pub fn percent(self) -> f64 {
        self.0 as f64 / PARTS_PER_PERCENT
    }

    pub(super) fn is_passed_by(self, change: Change) -> bool {
        let growth = u128::from(change.new.saturating_sub(change.old));
        growth * (100.0 * PARTS_PER_PERCENT) as u128 > u128::from(change.old) * u128::from(self.0)
    }
}

impl FromStr for Limit {
    type Err = &'static str;

    fn from_str(typed: &str) -> Result<Self, Self::Err> {
        let percent = typed.trim().trim_end_matches('%').trim_end().parse::<f64>().ok();
        let percent = percent.filter(|percent| (0.0..=1e9).contains(percent));
        let percent = percent.ok_or("give a percentage of 0 or more, such as 1 or 0.5")?;
        Ok(Self((percent * PARTS_PER_PERCENT).round() as u64))
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}%", self.percent())
    }
}

/// What a limit made of a comparison.
#[derive(Clone, Debug)]
pub struct Gate {
    /// The limit.
    pub limit: Limit,
    /// What grew by more, and beyond the noise.
    pub failures: Vec<Failure>,
    /// What has more noise than the limit, so that growth past the limit could go unseen.
    pub(super) blurred: Vec<Failure>,
    /// What was not held to the limit as it stands, and why.
    pub(super) leniency: Option<String>,
}

/// Something that has grown past the limit, or may have.
#[derive(Clone, Debug)]
pub struct Failure {
    pub(super) subject: Subject,
    /// The index of its cost among those that are held.
    pub(super) held: usize,
    pub(super) change: Change,
}

/// What is held to the limit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Subject {
    Total,
    Event(String),
    Region(String),
    /// One entry of a region.
    Entry(String),
    Function(String),
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Total => write!(f, "the total"),
            Self::Event(name) => write!(f, "{name}"),
            Self::Region(name) => write!(f, "region {name}"),
            Self::Entry(name) => write!(f, "each entry of region {name}"),
            Self::Function(name) => write!(f, "function {name}"),
        }
    }
}

const FIX_ITERATIONS: &str = "Fix the number of iterations, or make each one a region";

impl Comparison<'_> {
    /// Holds the total or each event, each region and each match of a chosen name against `limit`, in each cost.
    ///
    /// # Errors
    /// The profiles cannot bear a verdict.
    pub fn judge(&mut self, limit: Limit) -> Result<(), Error> {
        refuse(&self.obstacles())?;
        let pacing = self.pacing(limit);
        let allowance = self.allowance();
        let mut gate = Gate { limit, failures: Vec::new(), blurred: Vec::new(), leniency: None };
        for (index, held) in self.held.iter().enumerate() {
            for (subject, change) in self.entries(held, pacing.is_some()) {
                let is_past = limit.is_passed_by(self.entered[subject].levelled(held.cost));
                gate.failures.extend(is_past.then(|| Failure {
                    subject: Subject::Entry(subject.into()),
                    held: index,
                    change,
                }));
            }
            for (subject, change) in self.sums(held) {
                let most = match (&pacing, self.is_iteration(&subject)) {
                    (Some(_), true) => continue,
                    (Some(pacing), false) => {
                        self.refuse_paced(pacing, &subject, change, limit)?;
                        continue;
                    }
                    (None, true) if !self.is_recounted(&subject) => change,
                    (None, _) => change.with_old_scaled(allowance),
                };
                let at_worst = Change { new: change.old.saturating_add(change.noise), ..change };
                if change.is_real() && limit.is_passed_by(most) {
                    gate.failures.push(Failure { subject, held: index, change });
                } else if limit.is_passed_by(at_worst) {
                    gate.blurred.push(Failure { subject, held: index, change: at_worst });
                }
            }
        }
        gate.leniency = match pacing {
            Some(Pacing { sign, .. }) => Some(format!("{sign}. So sums over them prove little, and are not held.")),
            None => (allowance[0] < allowance[1]).then(|| {
                let growth = relative(Change::exact(allowance));
                format!("Regions were entered more often, by up to {growth}, so sums over them may grow by as much.")
            }),
        };
        self.refuse_chance(&gate.failures)?;
        if gate.failures.is_empty() && self.held[0].cost[1] == Cost::DEFAULT {
            refuse(&self.grown_side_work(&self.held[0], limit))?;
        }
        self.gate = Some(gate);
        Ok(())
    }

    /// The sums of one cost that OLD has.
    fn sums(&self, held: &Held) -> Vec<(Subject, Change)> {
        let total = self.events.is_empty().then_some((Subject::Total, held.total));
        let events = self.events.iter().map(|event| (Subject::Event(event.name.clone()), event.change));
        let regions = held.regions.iter().filter(|region| region.present[0]);
        let regions = regions.map(|region| (Subject::Region(region.name.clone()), region.change));
        let functions = held.chosen.iter().flat_map(Chosen::rows).filter(|function| function.present[0]);
        let functions = functions.map(|function| (Subject::Function(function.name.clone()), function.change));
        total.into_iter().chain(events).chain(regions).chain(functions).collect()
    }

    /// The regions that are compared for each entry, with what one costs.
    fn entries(&self, held: &Held, is_paced: bool) -> impl Iterator<Item = (&str, Change)> {
        let regions = self
            .entered
            .iter()
            .filter(move |(_, it)| if is_paced { it.is_iteration() } else { it.is_recounted() });
        regions.map(|(name, region)| (*name, region.per_entry(held.cost)))
    }

    fn is_iteration(&self, subject: &Subject) -> bool {
        matches!(subject, Subject::Region(name) | Subject::Entry(name)
            if self.entered.get(name.as_str()).is_some_and(|region| region.is_iteration()))
    }

    fn is_recounted(&self, subject: &Subject) -> bool {
        matches!(subject, Subject::Region(name) if self.entered.get(name.as_str()).is_some_and(|it| it.is_recounted()))
    }

    /// The entries of the region whose number has risen most, where that may be a harness's doing. No sum can grow by
    /// more for that reason.
    fn allowance(&self) -> [u64; 2] {
        let risen = self.entered.values().map(|region| region.entries()).filter(|[old, new]| new > old);
        let most = risen.max_by(|a, b| growth(Change::exact(*a)).total_cmp(&growth(Change::exact(*b))));
        most.filter(|_| !self.has_fixed_iterations()).unwrap_or([1, 1])
    }

    /// Refuses a verdict on a sum over iterations whose number the harness has picked. The total may be left aside
    /// where regions stand in for it.
    fn refuse_paced(
        &self,
        pacing: &Pacing,
        subject: &Subject,
        change: Change,
        limit: Limit,
    ) -> Result<(), Error> {
        let differs = growth(change).abs() > limit.percent();
        let is_covered = self.entered.values().any(|region| region.is_iteration());
        let is_needed =
            if is_covered { differs && *subject != Subject::Total } else { differs || pacing.is_certain };
        if is_needed {
            return refuse(&[format!("{}, and {subject} tells nothing. {FIX_ITERATIONS}.", pacing.sign)]);
        }
        Ok(())
    }

    /// Refuses to fail a program against itself, where something shows that its runs differ.
    fn refuse_chance(&self, failures: &[Failure]) -> Result<(), Error> {
        let in_instructions = failures.iter().any(|it| self.held[it.held].cost[1] == Cost::DEFAULT);
        let mut chances = failures.iter().map(|Failure { subject, change, .. }| {
            self.chance(growth(*change), self.is_iteration(subject), in_instructions)
        });
        match (failures.first(), chances.next().flatten()) {
            (Some(Failure { subject, change, .. }), Some(why)) if chances.all(|chance| chance.is_some()) => {
                refuse(&[format!(
                    "OLD and NEW are one build with the same arguments, yet {subject} differs by {}: {why}.",
                    relative(*change)
                )])
            }
            _ => Ok(()),
        }
    }

    /// What a list calls `failure`: its subject, and its cost unless that is the default.
    pub(super) fn label(&self, failure: &Failure) -> String {
        match self.held[failure.held].cost[1] {
            cost if cost == Cost::DEFAULT => failure.subject.to_string(),
            cost => format!("{} ({})", failure.subject, self.sides[1].costs[cost].plural),
        }
    }

    /// A sentence for each part that would be past `limit` if what other threads ran beside it was work for it.
    fn grown_side_work(&self, held: &Held, limit: Limit) -> Vec<String> {
        let [old, new] = self.sides.map(|side| side.exact.as_ref().map_or(&[][..], |exact| &exact.side_work));
        let old: BTreeMap<_, _> = old.iter().map(|work| (&work.region, work.instructions)).collect();
        let regions: BTreeMap<_, _> = held
            .regions
            .iter()
            .filter(|region| region.present[0])
            .map(|region| (&region.name, region.change))
            .collect();
        let sentence = |work: &SideWork| {
            let counted = work.region.as_ref().map_or(Some(held.total), |name| regions.get(name).copied())?;
            let (before, after) = (old.get(&work.region).copied().unwrap_or(0), work.instructions);
            let both = Change {
                old: counted.old.saturating_add(before),
                new: counted.new.saturating_add(after),
                ..counted
            };
            (after.saturating_sub(before) > SideWork::NEGLIGIBLE && limit.is_passed_by(both)).then(|| {
                format!(
                    "Other threads or child processes ran {} instructions {} in OLD, and {} in NEW. They are not \
                     counted in it. If they work for it, start them inside it, or mark their work too.",
                    grouped(before),
                    work.period(),
                    grouped(after)
                )
            })
        };
        new.iter().filter_map(sentence).collect()
    }
}

fn refuse(reasons: &[String]) -> Result<(), Error> {
    if reasons.is_empty() {
        return Ok(());
    }
    Err(Error::Unsuited(format!("the gate refuses these captures:\n  {}", reasons.join("\n  "))))
}
