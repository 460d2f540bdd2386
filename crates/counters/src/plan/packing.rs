//! Packing hardware events into groups that fit, with each ratio's events in one.

/// Groups that hold all of `events`. Each of `sets` lies whole in one group, unless it does not fit by itself.
pub(super) fn pack(
    sets: &[Vec<usize>],
    events: &[usize],
    fits: impl Fn(&[usize]) -> bool,
) -> Vec<Vec<usize>> {
    if events.len() <= 1 || fits(events) {
        return [events.to_vec()].into_iter().filter(|group| !group.is_empty()).collect();
    }
    let mut groups: Vec<Vec<usize>> = Vec::new();
    for set in sets.iter().filter(|set| set.len() > 1) {
        let joined = |group: &[usize]| {
            let mut joined = group.to_vec();
            for event in set {
                joined.extend((!joined.contains(event)).then_some(event));
            }
            joined
        };
        let mut candidates: Vec<(usize, Vec<usize>)> =
            groups.iter().map(|group| joined(group)).enumerate().collect();
        candidates.sort_by_key(|(index, joined)| joined.len() - groups[*index].len());
        candidates.push((groups.len(), joined(&[])));
        if let Some((index, joined)) = candidates.into_iter().find(|(_, joined)| fits(joined)) {
            groups.resize(groups.len().max(index + 1), Vec::new());
            groups[index] = joined;
        }
    }
    let placed = groups.concat();
    // A group that refuses an event is not asked again, which keeps the number of trials linear.
    let mut open = 0;
    for &event in events.iter().filter(|event| !placed.contains(event)) {
        while groups.get(open).is_some_and(|group| !fits(&[group.as_slice(), &[event]].concat())) {
            open += 1;
        }
        groups.resize(groups.len().max(open + 1), Vec::new());
        groups[open].push(event);
    }
    groups
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::collection::{btree_set, vec};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    #[test]
    fn an_event_that_two_ratios_need_is_counted_with_each() {
        let groups = pack(&[vec![0, 1], vec![2, 1]], &[0, 1, 2, 3], |group| group.len() <= 2);
        assert_eq!(groups, [vec![0, 1], vec![2, 1], vec![3]]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..ProptestConfig::default() })]

        #[test]
        fn no_group_is_too_large_and_no_ratio_is_torn(
            counters in 1..8usize,
            sets in vec(btree_set(0..30usize, 2..5), 0..20),
        ) {
            let sets: Vec<Vec<usize>> = sets.into_iter().map(Vec::from_iter).collect();
            let events: Vec<usize> = (0..30).collect();
            let groups = pack(&sets, &events, |group| group.len() <= counters);
            prop_assert!(groups.iter().all(|group| (1..=counters).contains(&group.len())));
            prop_assert!(events.iter().all(|event| groups.concat().contains(event)));
            for set in sets.iter().filter(|set| set.len() <= counters) {
                prop_assert!(groups.iter().any(|group| set.iter().all(|event| group.contains(event))));
            }
        }
    }
}
