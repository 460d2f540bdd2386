//! What limits trust in a comparison. A reviewer reads it, so nothing is said twice.

use super::held::pair;
use super::text::relative;
use super::{Change, Comparison, imported};
use crate::term::grouped;
use whycpu_profile::{Cost, Exact, Kind};

/// Hidden work that grew by more than this many percent is pointed out in words.
const NOTABLE_PERCENT: f64 = 1.0;
/// A pattern may match hundreds of functions that each have too few samples.
const MOST_BLURRED: usize = 10;

impl Comparison<'_> {
    pub(super) fn caveats(&self) -> Vec<String> {
        let mut caveats = self.obstacles();
        caveats.extend(imported::difference_of_lengths(self.sides));
        caveats.extend(self.gate.iter().flat_map(|gate| gate.leniency.clone()));
        let blurred = self.gate.as_ref().map_or(&[][..], |gate| &gate.blurred);
        caveats.extend(blurred.iter().take(MOST_BLURRED).map(|it| {
            let (name, noise) = (self.label(it), relative(it.change));
            format!("Noise hides growth of {name} up to {noise}. For a tighter gate, measure with `exact`.")
        }));
        if blurred.len() > MOST_BLURRED {
            caveats.push(format!("It hides growth past the limit in {} more.", blurred.len() - MOST_BLURRED));
        }
        caveats.extend(self.unweighed_work());
        let [old, new] = self.sides.map(|side| &side.run.arguments);
        if old != new && !old.is_empty() && !new.is_empty() {
            caveats.push("The programs were given different arguments.".into());
        }
        caveats.extend(self.caveats_of_sides());
        caveats
    }

    /// What instructions hide, unless estimated cycles are compared too.
    fn unweighed_work(&self) -> Vec<String> {
        let (name, mut caveats) = (Cost::estimated_cycles().name, Vec::new());
        let cycles = pair(self.sides, &name);
        if self.sides.iter().any(|side| side.run.kind != Kind::Exact)
            || self.held.iter().any(|held| Some(held.cost) == cycles)
        {
            return caveats;
        }
        if let (true, [Some(label), None] | [None, Some(label)]) = (
            self.holds_defaults,
            [(0, "OLD"), (1, "NEW")]
                .map(|(side, label)| self.sides[side].costs.find(&name).err().map(|_| label)),
        ) {
            caveats.push(format!(
                "{label} has no estimated cycles, so only instructions are compared. Measure it again."
            ));
        }
        for (what, change) in [
            ("System calls", sum(&self.system_calls)),
            ("Iterations of rep instructions", sum(&self.rep_iterations)),
        ] {
            if change.delta() > 0 && change.percent().is_none_or(|percent| percent > NOTABLE_PERCENT) {
                let ([old, new], relative) = ([change.old, change.new].map(grouped), relative(change));
                caveats.push(format!(
                    "{what} rose from {old} to {new} ({relative}). Instruction counts hide that work."
                ));
            }
        }
        caveats
    }

    /// The captures' own. One that both have, but for its numbers, is given as NEW has it.
    fn caveats_of_sides(&self) -> Vec<String> {
        let [old, new] = self.sides.map(|side| {
            let repeats = || side.exact.iter().flat_map(|exact| &exact.repeats);
            let spread = repeats().max().zip(repeats().min()).map_or(0, |(most, least)| most - least);
            let spread = (spread > 0)
                .then(|| format!("The runs differ among themselves by {} instructions.", grouped(spread)));
            // That is for whoever runs the program, and has no bearing on the comparison.
            let own = side.caveats.iter().filter(|caveat| *caveat != Exact::PREDICTABLE_KEYS).cloned();
            spread.into_iter().chain(own).collect::<Vec<_>>()
        });
        let wording =
            |caveat: &str| caveat.replace(|letter: char| letter.is_ascii_digit() || letter == ',', "");
        let has =
            |caveats: &[String], caveat: &str| caveats.iter().any(|other| wording(other) == wording(caveat));
        let only_old = old.iter().filter(|caveat| !has(&new, caveat)).map(|caveat| format!("OLD: {caveat}"));
        let of_new =
            new.iter().map(|it| format!("{}: {it}", if has(&old, it) { "OLD and NEW" } else { "NEW" }));
        only_old.chain(of_new).collect()
    }
}

fn sum<Key>(counts: &[(Key, [u64; 2])]) -> Change {
    Change::exact([0, 1].map(|side| counts.iter().map(|(_, counts)| counts[side]).sum()))
}
