//! Predicts branches from their addresses and the history of all branches.
//!
//! Only the outcomes and the low 12 bits of targets go into the history, and a branch is known by its link-time
//! address. So where a module is loaded makes no difference.

use std::hint::select_unpredictable;

/// What a branch is known by: a hash of its link-time address.
pub type BranchKey = u16;

/// How many bits of the history the second counter of a branch depends on. The first depends on none.
const SHORT_HISTORY: u32 = 8;
/// The counters are trained until their sum is further than this on the right side.
const MARGIN: i32 = 3;
const COUNTER_LIMIT: i8 = 7;
const TARGET_BITS: u32 = 11;
/// How many bits of the history each table of targets sees, the shortest first.
const TARGET_HISTORIES: [u32; 3] = [0, 12, 32];
/// How many bits of the history an indirect branch takes.
const BITS_OF_A_TARGET: u32 = 4;

/// The top `bits` of a Fibonacci hash.
#[inline(always)]
pub fn hash(value: u64, bits: u32) -> usize {
    (value.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - bits)) as usize
}

/// A hashed perceptron for conditional branches, and tagged tables of targets for indirect ones.
pub struct Predictor {
    /// The latest branch is in the lowest bits.
    history: u32,
    counters: [i8; 1 << BranchKey::BITS],
    targets: [[Target; 1 << TARGET_BITS]; TARGET_HISTORIES.len()],
}

#[derive(Clone, Copy, Default)]
struct Target {
    address: u32,
    /// Tells its branch and history from others that have the same place.
    tag: u16,
    /// Whether the branch has had another target.
    has_changed: bool,
}

impl Predictor {
    pub fn new() -> Self {
        Self { history: 0, counters: [0; _], targets: [[Target::default(); _]; _] }
    }

    /// Notes that the conditional `branch` `is_taken` or not, and tells whether the opposite was predicted.
    #[inline(always)]
    pub fn mispredicts_direction(&mut self, branch: BranchKey, is_taken: bool) -> bool {
        let short = branch ^ ((self.history % (1 << SHORT_HISTORY)) + 1) as u16;
        let long = branch ^ ((!self.history).wrapping_mul(0x9e37_79b1) >> 16) as u16;
        let counter = |place: u16| i32::from(self.counters[usize::from(place)]);
        let sum = counter(branch) + counter(short) + counter(long);
        self.history = self.history << 1 | u32::from(is_taken);
        // Above 0 if the prediction was right. A sum of 0 predicts a branch that is not taken.
        let agreement = ((sum - 1) ^ (i32::from(is_taken) - 1)) + 1;
        agreement <= MARGIN && self.train([branch, short, long], is_taken, agreement)
    }

    #[inline]
    #[cold]
    fn train(&mut self, places: [u16; 3], is_taken: bool, agreement: i32) -> bool {
        for place in places {
            let counter = &mut self.counters[usize::from(place)];
            *counter = (*counter + 2 * i8::from(is_taken) - 1).clamp(-COUNTER_LIMIT, COUNTER_LIMIT);
        }
        agreement <= 0
    }

    /// Notes that the indirect `branch` has gone to `address`, and tells whether another was predicted.
    #[inline]
    pub fn mispredicts_target(&mut self, branch: BranchKey, address: u32) -> bool {
        let only = self.targets[0][usize::from(branch) % (1 << TARGET_BITS)];
        // A branch that has only ever had one target tells nothing about others, and stays out of the history.
        (only.tag, only.address, only.has_changed) != (branch, address, false)
            && self.look_up_target(branch, address)
    }

    fn look_up_target(&mut self, branch: BranchKey, address: u32) -> bool {
        let mut places = [(usize::from(branch) % (1 << TARGET_BITS), branch); TARGET_HISTORIES.len()];
        let mut longest = None;
        for (table, bits) in TARGET_HISTORIES.into_iter().enumerate() {
            if bits > 0 {
                let key =
                    hash(u64::from(self.history << (32 - bits)) << 16 | u64::from(branch), TARGET_BITS + 16);
                places[table] = (key >> 16, key as u16);
            }
            let target = self.targets[table][places[table].0];
            longest =
                select_unpredictable(target.tag == places[table].1, Some((table, target.address)), longest);
        }
        let is_wrong = longest.is_none_or(|(_, predicted)| predicted != address);
        if is_wrong {
            // A longer history may tell the targets apart.
            let tables = longest.map_or(0..1, |(table, _)| table..places.len().min(table + 2));
            for table in tables {
                let (place, tag) = places[table];
                self.targets[table][place] = Target { address, tag, has_changed: longest.is_some() };
            }
        }
        self.history =
            self.history << BITS_OF_A_TARGET | hash((address % 4096).into(), BITS_OF_A_TARGET) as u32;
        is_wrong
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn random() -> impl Iterator<Item = u32> {
        std::iter::successors(Some(1u64), |last| Some(last * 48_271 % 0x7fff_ffff))
            .map(|value| (value >> 8) as u32)
    }

    /// The mispredictions among 1,000 branches, after 2,000 to learn from.
    fn wrong(outcomes: impl Iterator<Item = u32>, predict: fn(&mut Predictor, u32) -> bool) -> usize {
        let mut predictor = Predictor::new();
        outcomes.map(|outcome| predict(&mut predictor, outcome)).take(3000).collect::<Vec<_>>()[2000..]
            .iter()
            .filter(|&&is_wrong| is_wrong)
            .count()
    }

    #[test]
    fn patterns_of_directions_are_learnt_and_chance_is_not() {
        let predict =
            |predictor: &mut Predictor, outcome| predictor.mispredicts_direction(0x1234, outcome == 1);
        for period in [1, 2, 7, 30] {
            assert_eq!(wrong((0..).map(|turn| u32::from(turn % period != 0)), predict), 0, "{period}");
        }
        assert!((430..570).contains(&wrong(random().map(|value| value % 2), predict)));
    }

    #[test]
    fn patterns_of_targets_are_learnt_and_chance_is_not() {
        let predict =
            |predictor: &mut Predictor, case: u32| predictor.mispredicts_target(0x1234, 0x4000 + 48 * case);
        assert_eq!(wrong([0, 1, 2, 1, 2, 1, 3, 0, 0].into_iter().cycle(), predict), 0);
        assert!((820..930).contains(&wrong(random().map(|value| value % 8), predict)));
    }
}
