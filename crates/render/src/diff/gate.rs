//! The regression gate. It would rather refuse than pass wrongly.

use super::{Change, Chosen, Comparison, imported, paired};
use crate::Error;
use crate::term::grouped;
use crate::text::exact::why_incomplete;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;
use whycpu_profile::{Cost, Ending, Profile, SideWork, SpanKind};

const PARTS_PER_PERCENT: f64 = 1e9;
/// With fewer, the noise is half of the total, and a pass would mean nothing.
const FEWEST_SAMPLES: u64 = 100;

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
    pub failures: Vec<(String, Change)>,
    /// What has more noise than the limit, so that growth past the limit could go unseen.
    pub blurred: Vec<(String, Change)>,
}

impl Gate {
    /// Adds the verdict of the same limit on another cost.
    pub fn absorb(&mut self, other: Self) {
        self.failures.extend(other.failures);
        self.blurred.extend(other.blurred);
    }
}

impl Comparison<'_> {
    /// Holds the total or each event, each region and each match of a chosen name against `limit`.
    ///
    /// # Errors
    /// The profiles cannot bear a verdict.
    pub fn judge(&mut self, limit: Limit) -> Result<(), Error> {
        refuse(&self.obstacles())?;
        let regions = self.regions.iter().filter(|region| region.present[0]);
        let regions = regions.map(|region| (format!("region {}", region.name), region.change));
        let functions = self.chosen.iter().flat_map(Chosen::rows).filter(|function| function.present[0]);
        let functions = functions.map(|function| (format!("function {}", function.name), function.change));
        let events = self.events.iter().map(|event| (event.name.clone(), event.change));
        let total = self.events.is_empty().then(|| ("the total".to_owned(), self.total));
        let watched = total.into_iter().chain(events).chain(regions).chain(functions);
        let is_default = self.sides[1].shown() == Cost::DEFAULT;
        let plural = &self.sides[1].shown_cost().plural;
        let watched = watched
            .map(|(name, change)| (if is_default { name } else { format!("{name} ({plural})") }, change));
        let (failures, mut blurred): (Vec<_>, Vec<_>) =
            watched.partition(|&(_, change)| change.is_real() && limit.is_passed_by(change));
        blurred.retain(|&(_, change)| {
            limit.is_passed_by(Change { new: change.old.saturating_add(change.noise), ..change })
        });
        if failures.is_empty() && is_default {
            refuse(&self.grown_side_work(limit))?;
        }
        self.gate = Some(Gate { limit, failures, blurred });
        Ok(())
    }

    /// A sentence for each part that would be past `limit` if what other threads ran beside it was work for it.
    fn grown_side_work(&self, limit: Limit) -> Vec<String> {
        let [old, new] = self.sides.map(|side| side.exact.as_ref().map_or(&[][..], |exact| &exact.side_work));
        let old: BTreeMap<_, _> = old.iter().map(|work| (&work.region, work.instructions)).collect();
        let regions: BTreeMap<_, _> = self
            .regions
            .iter()
            .filter(|region| region.present[0])
            .map(|region| (&region.name, region.change))
            .collect();
        let sentence = |work: &SideWork| {
            let counted = work.region.as_ref().map_or(Some(self.total), |name| regions.get(name).copied())?;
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

    /// Why a difference between the profiles may be no difference between the programs, one sentence each.
    pub(super) fn obstacles(&self) -> Vec<String> {
        let mut obstacles = Vec::new();
        for (label, side) in ["OLD", "NEW"].iter().zip(self.sides) {
            obstacles.extend(
                flaw(side)
                    .map(|flaw| format!("{label} is incomplete: {flaw}. Measure a whole, successful run.")),
            );
        }
        if !self.chosen.is_empty() && self.sides.iter().any(|side| side.has_orphaned_calls()) {
            obstacles.push(
                "An earlier whycpu had too many call paths to follow a function's callees. Measure both again."
                    .into(),
            );
        }
        let tools = imported::difference_of_tools(self.sides);
        let [old, new] = if tools.is_some() { Default::default() } else { self.sides.map(conditions) };
        obstacles.extend(tools);
        for (name, _) in paired([&old, &new].map(|side| side.iter().map(|(name, _)| (*name, 0)))) {
            let [old, new] =
                [&old, &new].map(|side| side.iter().find(|(key, _)| *key == name).map(|(_, value)| &**value));
            if old != new {
                let difference = contrast(old.unwrap_or("not set"), new.unwrap_or("not set"));
                obstacles.push(format!("They differ in {name}: {difference}. Measure both in the same way."));
            }
        }
        for region in self.regions.iter().filter(|region| !region.present[1]) {
            obstacles.push(format!(
                "NEW never entered the region {}. If that is meant, save a new OLD.",
                region.name
            ));
        }
        for event in self.events.iter().filter(|event| event.present.contains(&false)) {
            obstacles.push(format!("Only one of them counted {}.", event.name));
        }
        let sums = self.chosen.iter().map(|chosen| &chosen.sum).filter(|sum| sum.present.contains(&false));
        let matches = self.chosen.iter().filter(|chosen| chosen.sum.present[1]).flat_map(|it| &it.matches);
        for function in sums.chain(matches.filter(|one| !one.present[1] && one.change.is_real())) {
            let label = if function.present[0] { "NEW" } else { "OLD" };
            let is_old = !self.sides[usize::from(function.present[0])].knows_call_sites();
            let cause = if is_old {
                "inlined, which an earlier whycpu could not follow"
            } else {
                "inlined with no debug information"
            };
            obstacles.push(format!(
                "{} did not run in {label}; it may be renamed there, or {cause}.",
                function.name
            ));
        }
        obstacles
    }
}

fn refuse(reasons: &[String]) -> Result<(), Error> {
    if reasons.is_empty() {
        return Ok(());
    }
    Err(Error::Unsuited(format!("the gate refuses these captures:\n  {}", reasons.join("\n  "))))
}

fn conditions(profile: &Profile) -> Vec<(&str, String)> {
    let run = &profile.run;
    let settings = run.settings.iter().map(|(name, value)| (name.as_str(), value.clone()));
    let engine = profile.exact.as_ref().map(|exact| ("engine", format!("{:?}", exact.engine).to_lowercase()));
    let ran_to_end =
        if matches!(run.ending, Ending::Exited(_)) { "the whole run" } else { "a part of the run" };
    let extent = profile.exact.is_none().then(|| ("what they cover", ran_to_end.into()));
    settings.chain(engine).chain(extent).chain([("architecture", run.architecture.clone())]).collect()
}

/// Both values, or for long lists such as CPU features, only the words that differ.
fn contrast(old: &str, new: &str) -> String {
    let [old_words, new_words] = [old, new].map(|value| value.split([' ', ',']).collect::<BTreeSet<_>>());
    if old_words.intersection(&new_words).count() < 6 || old_words == new_words {
        return format!("{old} in OLD, {new} in NEW");
    }
    let only = [("OLD", &old_words - &new_words), ("NEW", &new_words - &old_words)];
    let only = only.iter().filter(|(_, words)| !words.is_empty());
    only.map(|(label, words)| format!("only {label} has {}", Vec::from_iter(words.iter().copied()).join(" ")))
        .collect::<Vec<_>>()
        .join(", and ")
}

fn flaw(profile: &Profile) -> Option<String> {
    // A program may well make no system call, so a cost that is counted is judged by the default one.
    let total = profile.count_samples(if profile.measured_like().is_sampled() {
        profile.shown()
    } else {
        Cost::DEFAULT
    });
    let lost_samples = profile.sampling.as_ref().and_then(|sampling| sampling.lost_samples).unwrap_or(0);
    let has_gaps = profile.timeline.iter().any(|timeline| timeline.lost_events > 0)
        || profile.tracks().flat_map(|track| &track.spans).any(|span| span.kind == SpanKind::Error);
    why_incomplete(profile).or_else(|| {
        Some(match profile.run.ending {
            Ending::Exited(status) if status != 0 => format!("it exited with status {status}"),
            Ending::Signalled(signal) => format!("signal {signal} ended it"),
            Ending::Gone => "the process went away".into(),
            Ending::Interrupted => "the measurement was interrupted".into(),
            _ if total == 0 && profile.counters.is_none() => "nothing was counted".into(),
            _ if profile.measured_like().is_sampled() && total < FEWEST_SAMPLES => {
                format!("it has {total} samples, and a verdict needs {FEWEST_SAMPLES}")
            }
            _ if lost_samples > total / 100 => format!("{lost_samples} samples were lost"),
            _ if has_gaps => "parts of its recording were lost".into(),
            _ => return None,
        })
    })
}
