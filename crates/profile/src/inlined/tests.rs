use crate::*;

const FUNCTIONS: usize = 9;
const LINES: u32 = 4;
const SECOND: Id<Cost> = Id::new(1);

/// A profile in which line 1 of each function is its own, line 2 has `outer` inlined, line 3 `inner` within `outer`,
/// and line 4 a function of its own, `only_in_N`. Then the location of each function's lines.
fn blank() -> (Profile, Vec<Vec<Id<Location>>>) {
    let mut profile = Profile::default();
    profile.costs.add(Cost::event("second", Unit::Count));
    let (module, process) =
        (profile.modules.add(Module::default()), profile.processes.add(Process::default()));
    profile.threads.add(Thread { process, tid: 1, name: String::new() });
    let locations = (0..FUNCTIONS).map(|index| {
        profile.functions.add(Function::new(format!("f{index}"), module, None));
        let file = profile.source_files.add(SourceFile { path: index.to_string(), text: None });
        let mut add = |line, inlined: Option<(&str, _)>| {
            let inlined = inlined.map(|(name, call)| Inlined { name: name.into(), call });
            profile.locations.add(Location { file, line, inlined })
        };
        let own = add(1, None);
        let outer = add(2, Some(("outer", own)));
        vec![own, outer, add(3, Some(("inner", outer))), add(4, Some((&format!("only_in_{index}"), own)))]
    });
    let locations = locations.collect();
    (profile, locations)
}

/// Random stacks in which no function recurs, as a sampled profile.
fn sampled(seed: usize) -> Profile {
    let ((mut profile, locations), mut stacks, mut random) = (blank(), Stacks::default(), seed);
    let mut below = |limit: usize| {
        random = random * 48_271 % 0x7fff_ffff;
        random / 7 % limit
    };
    let samples = (0..2000).map(|time_us| {
        let functions: Vec<usize> = (0..FUNCTIONS).filter(|&index| index == 0 || below(3) == 0).collect();
        let frames = functions.into_iter().map(|index| {
            let line = below(LINES as usize);
            let (position, location) = (Some(Position::on_line(line as u32)), Some(locations[index][line]));
            StackFrame { function: Id::new(index), position, location }
        });
        let stack = stacks.extend(None, frames).unwrap();
        let weight =
            [(Cost::DEFAULT, 1 + below(1000) as u64), (SECOND, below(3) as u64)].into_iter().collect();
        RawSample { time_us, thread: Id::new(0), stack: stacks.rows[stack], weight }
    });
    let samples: Vec<_> = samples.collect();
    profile.derive_from_samples(&stacks.rows, samples);
    profile
}

/// The own and inclusive amounts of both costs, by function.
fn totals(profile: &Profile) -> std::collections::BTreeMap<String, [(u64, u64); 2]> {
    let [first, second] = [Cost::DEFAULT, SECOND].map(|cost| profile.sums_of(cost).function_totals());
    let row = |(id, function): (Id<Function>, &Function)| {
        (function.name.clone(), [first[id.index()], second[id.index()]].map(|it| (it.own, it.inclusive)))
    };
    profile.functions.rows().map(row).collect()
}

#[test]
fn a_counted_profile_gives_inlined_functions_the_totals_that_whole_stacks_give() {
    for seed in 1..20 {
        let mut by_stacks = sampled(seed);
        let mut by_sites = Profile { sampling: None, ..by_stacks.clone() };
        by_sites.contexts.iter_mut().for_each(|context| context.calls = 3);
        let calls = by_sites.total_calls();
        let alone = |profile: &Profile| {
            profile.inclusive_at(SECOND, |at| at.inlined.as_ref().is_some_and(|it| it.name == "only_in_2"))
        };
        let unsplit = [&by_stacks, &by_sites].map(alone);
        for profile in [&mut by_stacks, &mut by_sites] {
            profile.split_inlined(|name| name.starts_with("only_in"));
            assert_eq!(profile.validate(), Ok(()));
        }
        let expected = totals(&by_stacks);
        assert_eq!(expected.len(), 2 * FUNCTIONS);
        assert_eq!((totals(&by_sites), by_sites.total_calls()), (expected.clone(), calls), "seed {seed}");
        assert_eq!(unsplit, [expected["only_in_2"][1].1; 2]);
        assert_eq!((by_stacks.caveats.len(), by_sites.caveats.len()), (0, 1));
    }
}

#[test]
fn a_stub_is_charged_to_the_code_that_calls_through_it_however_often_that_is_split() {
    let ((mut profile, locations), [main, callee]) = (blank(), [0, 1].map(Id::new));
    // `main` spends 10 itself and 20 in `inner`, and 7 in a stub on its way to a callee that spends 100.
    let root = profile.contexts.add(Context { costs: 37.into(), ..Context::new(None, Id::new(0), main) });
    profile.contexts.add(Context {
        costs: 100.into(),
        calls: 7,
        ..Context::new(Some(root), Id::new(0), callee)
    });
    let site = |line: usize, cost| Site {
        location: Some(locations[0][line]),
        ..Site::at(LinkAddress(line as u64), cost)
    };
    profile.functions[main].sites = vec![site(0, 10), site(2, 20)];
    for (line, outer) in [(0, (0, 20)), (1, (7, 127))] {
        let (mut profile, location) = (profile.clone(), Some(locations[0][line]));
        let call =
            CallSite { position: None, callee, calls: 7, inclusive: 107.into(), thread: None, location };
        profile.functions[main].call_sites.push(call);
        profile.split_inlined(|name| name == "inner");
        profile.split_inlined(|_| true);
        assert_eq!((totals(&profile)["inner"][0], totals(&profile)["outer"][0]), ((20, 20), outer));
    }
}

#[test]
fn an_inlined_function_that_runs_below_itself_adds_once() {
    let mut by_stacks = sampled(1);
    let mut by_sites = Profile { sampling: None, ..by_stacks.clone() };
    let outer = |at: &Location| at.inlined.as_ref().is_some_and(|it| it.name == "outer");
    let [exact, estimate] = [&by_stacks, &by_sites].map(|profile| profile.inclusive_at(Cost::DEFAULT, outer));
    assert!(exact < by_stacks.total_cost() && exact.abs_diff(estimate) < exact / 30, "{exact} {estimate}");
    [&mut by_stacks, &mut by_sites].into_iter().for_each(|profile| profile.split_inlined(|_| true));
    let [by_stacks, by_sites] = [&by_stacks, &by_sites].map(totals);
    assert_eq!(by_stacks["outer"][0].1, exact);
    assert!(by_sites["outer"][0].1.abs_diff(exact) < exact / 30);
    for name in ["outer", "inner", "f3"] {
        assert_eq!(by_sites[name].map(|(own, _)| own), by_stacks[name].map(|(own, _)| own), "{name}");
    }
}
