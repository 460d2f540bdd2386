//! Divides a whole number in proportion, with nothing lost to rounding.

/// `amount` in parts that are in proportion to `weights` and add up to it, unless all weights are 0. If the weights add
/// up to `amount`, the parts are the weights.
pub fn apportion(mut amount: u64, weights: impl Iterator<Item = u64> + Clone) -> impl Iterator<Item = u64> {
    let mut left: u128 = weights.clone().map(u128::from).sum();
    weights.map(u128::from).map(move |weight| {
        let part = (u128::from(amount) * weight + left / 2).checked_div(left).unwrap_or(0) as u64;
        (amount, left) = (amount - part, left - weight);
        part
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_parts_add_up_and_a_weight_of_nothing_gets_nothing() {
        let parts = |amount, weights: [u64; 4]| apportion(amount, weights.into_iter()).collect::<Vec<_>>();
        assert_eq!(parts(10, [1, 1, 1, 0]), [3, 4, 3, 0]);
        assert_eq!(parts(17, [0, 9, 1, 7]), [0, 9, 1, 7]);
        assert_eq!(parts(u64::MAX, [u64::MAX, 0, 0, 0]), [u64::MAX, 0, 0, 0]);
        assert_eq!(parts(5, [0; 4]), [0; 4]);
    }
}
