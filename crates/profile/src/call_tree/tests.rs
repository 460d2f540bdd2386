use super::*;

/// Enters each function of `path` in turn at a cost of 1.
fn profile_of(path: impl Iterator<Item = usize>) -> Profile {
    let mut profile = blank(3);
    let mut tree = CallTree::default();
    path.fold(None, |caller, function| {
        let callee = tree.enter(Id::new(0), caller, Id::new(function), 1);
        tree.charge(callee, 1);
        Some(callee)
    });
    tree.store(&mut profile);
    profile
}

#[test]
fn mutual_recursion_takes_few_contexts_and_keeps_totals() {
    let profile = profile_of([0].into_iter().chain([1, 2].into_iter().cycle().take(1000)));
    assert_eq!(profile.contexts.len(), 4);
    let totals: Vec<_> = profile
        .sums()
        .function_totals()
        .iter()
        .map(|total| (total.own, total.inclusive, total.calls))
        .collect();
    assert_eq!(totals, [(1, 1001, 1), (500, 1000, 500), (500, 999, 500)]);
}

/// A profile with `count` functions.
fn blank(count: usize) -> Profile {
    let mut profile = Profile::default();
    let module = profile.modules.add(Module::default());
    (0..count).for_each(|index| _ = profile.functions.add(Function::new(index.to_string(), module, None)));
    profile
}

/// Makes the same random calls, recursive ones among them, with a checkpoint and a roll-back on the way.
fn random_walk(fold_every: usize) -> Profile {
    const FUNCTIONS: usize = 24;
    let (mut tree, mut stack, mut random) = (CallTree::default(), Vec::new(), 1usize);
    for step in 1..=60_000 {
        random = (random * 48_271) % 0x7fff_ffff;
        if stack.len() > 1 + random / FUNCTIONS % 20 {
            stack.pop();
        } else {
            let callee = tree.enter(Id::new(0), stack.last().copied(), Id::new(random % FUNCTIONS), 1);
            tree.charge(callee, (random % 100) as u64);
            stack.push(callee);
        }
        match step {
            25_000 => tree.checkpoint(),
            40_000 => tree.roll_back(),
            _ if step % fold_every == 0 => {
                let moved = tree.fold(stack.iter().copied());
                stack.iter_mut().for_each(|context| *context = moved[context.index()]);
            }
            _ => {}
        }
    }
    let mut profile = blank(FUNCTIONS);
    tree.store(&mut profile);
    profile
}

#[test]
fn folding_keeps_the_totals_of_every_function_and_every_edge() {
    let (whole, folded) = (random_walk(usize::MAX), random_walk(6_000));
    assert!(folded.contexts.len() < whole.contexts.len() / 4, "{}", folded.contexts.len());
    let counted = |mut graph: crate::CallGraph| {
        graph.edges.retain(|edge| edge.calls + edge.inclusive > 0);
        graph.functions.retain(|totals| *totals != Default::default());
        (graph.functions, graph.edges)
    };
    assert_eq!(counted(folded.sums().call_graph()), counted(whole.sums().call_graph()));
    let each = |profile: &Profile| {
        profile.sums().inclusive_by_group(24, |id| Some(id.index()).filter(|index| *index < 24))
    };
    assert_eq!(each(&folded), each(&whole));
    assert_eq!(folded.contexts.iter().filter(|context| context.parent.is_none()).count(), 1);
    for function in (0..24).map(Id::new) {
        let mut selected = folded.clone();
        selected.select(&crate::Selection { functions: Some(vec![function]), ..Default::default() }).unwrap();
        let inclusive = whole.sums().function_totals()[function.index()].inclusive;
        assert_eq!(
            (selected.sums().function_totals()[function.index()].inclusive, selected.total_cost()),
            (inclusive, inclusive)
        );
    }
    assert!(whole.caveats.is_empty() && folded.caveats.len() == 1);
}
