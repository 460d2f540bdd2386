//! What keeps two captures from bearing a verdict.

use super::{Comparison, imported, paired};
use crate::text::exact::why_incomplete;
use std::collections::BTreeSet;
use whycpu_profile::{Cost, Ending, Id, Profile, SpanKind};

/// With fewer, the noise is half of the total, and a pass would mean nothing.
const FEWEST_SAMPLES: u64 = 100;

impl Comparison<'_> {
    /// Why a difference between the profiles may be no difference between the programs, one sentence each.
    pub(super) fn obstacles(&self) -> Vec<String> {
        let (shown, mut obstacles) = (&self.held[0], Vec::new());
        for (side, label) in ["OLD", "NEW"].iter().enumerate() {
            obstacles.extend(
                self.held
                    .iter()
                    .find_map(|held| flaw(self.sides[side], held.cost[side]))
                    .map(|flaw| format!("{label} is incomplete: {flaw}. Measure a whole, successful run.")),
            );
        }
        if !shown.chosen.is_empty() && self.sides.iter().any(|side| side.has_orphaned_calls()) {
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
        for region in shown.regions.iter().filter(|region| !region.present[1]) {
            obstacles.push(format!(
                "NEW never entered the region {}. If that is meant, save a new OLD.",
                region.name
            ));
        }
        for event in self.events.iter().filter(|event| event.present.contains(&false)) {
            obstacles.push(format!("Only one of them counted {}.", event.name));
        }
        let sums = shown.chosen.iter().map(|chosen| &chosen.sum).filter(|sum| sum.present.contains(&false));
        let matches = shown.chosen.iter().filter(|chosen| chosen.sum.present[1]).flat_map(|it| &it.matches);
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

fn flaw(profile: &Profile, cost: Id<Cost>) -> Option<String> {
    // A program may well make no system call, so a cost that is counted is judged by the default one.
    let total =
        profile.count_samples(if profile.measured_like().is_sampled() { cost } else { Cost::DEFAULT });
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
