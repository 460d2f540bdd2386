//! Predicts branches from their addresses and the history of all branches.
//!
//! Only the outcomes and the low 12 bits of targets go into the history, and a branch is known by its link-time
//! address. So where a module is loaded makes no difference.

const COUNTER_BITS: u32 = 14;
const TARGET_BITS: u32 = 12;
/// How many bits of the history each table of counters sees.
const HISTORIES: [u32; 3] = [0, 12, 36];
/// How many bits of the history each table of targets sees, the shortest first.
const TARGET_HISTORIES: [u32; 3] = [0, 12, 32];
/// How many bits of the history an indirect branch takes.
const BITS_OF_A_TARGET: u32 = 4;
/// The counters are trained until their sum is further than this on the right side.
const MARGIN: i32 = 3;
const COUNTER_LIMIT: i8 = 7;

/// The top `bits` of a Fibonacci hash.
#[inline(always)]
pub fn hash(value: u64, bits: u32) -> usize {
    (value.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - bits)) as usize
}

/// A hashed perceptron for conditional branches, and tagged tables of targets for indirect ones.
pub struct Predictor {
    /// The latest branch is in the lowest bits.
    history: u64,
    counters: Box<[[i8; 1 << COUNTER_BITS]; HISTORIES.len()]>,
    targets: Box<[[Target; 1 << TARGET_BITS]; TARGET_HISTORIES.len()]>,
}

#[derive(Clone, Copy, Default)]
struct Target {
    /// Tells its branch and history from others that have the same place.
    tag: u32,
    address: u32,
}

impl Predictor {
    pub fn new() -> Self {
        Self {
            history: 0,
            counters: Box::new([[0; 1 << COUNTER_BITS]; HISTORIES.len()]),
            targets: Box::new([[Target::default(); 1 << TARGET_BITS]; TARGET_HISTORIES.len()]),
        }
    }

    /// The `branch` with the latest `bits` of the history.
    #[inline(always)]
    fn context(&self, branch: u32, bits: u32) -> u64 {
        (self.history & ((1 << bits) - 1)) << (64 - HISTORIES[2]) ^ u64::from(branch)
    }

    /// Notes that the conditional `branch` `is_taken` or not, and tells whether the opposite was predicted.
    #[inline(always)]
    pub fn mispredicts_direction(&mut self, branch: u32, is_taken: bool) -> bool {
        let places = HISTORIES.map(|bits| hash(self.context(branch, bits), COUNTER_BITS));
        let sum: i32 = self.counters.iter().zip(places).map(|(table, place)| i32::from(table[place])).sum();
        self.history = self.history << 1 | u64::from(is_taken);
        // Above 0 if the prediction was right. A sum of 0 predicts a branch that is not taken.
        let agreement = (sum - 1 ^ i32::from(is_taken) - 1) + 1;
        if agreement <= MARGIN {
            for (table, place) in self.counters.iter_mut().zip(places) {
                table[place] =
                    (table[place] + 2 * i8::from(is_taken) - 1).clamp(-COUNTER_LIMIT, COUNTER_LIMIT);
            }
        }
        agreement <= 0
    }

    /// Notes that the indirect `branch` has gone to `address`, and tells whether another was predicted.
    #[inline]
    pub fn mispredicts_target(&mut self, branch: u32, address: u32) -> bool {
        let keys = TARGET_HISTORIES.map(|bits| hash(self.context(branch, bits), TARGET_BITS + 32));
        let place = |table: usize| keys[table] >> 32;
        let knows = |table: &usize| self.targets[*table][place(*table)].tag == keys[*table] as u32;
        let longest = (0..keys.len()).rfind(knows);
        let is_wrong = longest.is_none_or(|table| self.targets[table][place(table)].address != address);
        if is_wrong {
            // A longer history may tell the targets apart.
            for table in (longest.unwrap_or(0)..keys.len()).take(2) {
                self.targets[table][place(table)] = Target { tag: keys[table] as u32, address };
            }
        }
        self.history =
            self.history << BITS_OF_A_TARGET | hash((address % 4096).into(), BITS_OF_A_TARGET) as u64;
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
