//! `whycpu diff`, and its gate.

use crate::profiles::{self, counted, sampled};
use crate::support::{Outcome, Sandbox, assert_contains, named};
use whycpu_profile::{
    Context, Costs, Ending, Exact, FoldedCall, Id, Location, Profile, Region, Site, SourceFile,
};

fn diff(old: &Profile, new: &Profile, flags: &str) -> Outcome {
    let sandbox = Sandbox::new();
    sandbox.save("old.whycpu", old);
    sandbox.save("new.whycpu", new);
    sandbox.run(&format!("diff old.whycpu new.whycpu {flags}").split_whitespace().collect::<Vec<_>>())
}

fn costing(parse: u64, render: u64) -> Profile {
    counted(&[("main|parse|scan", parse, 1), ("main|render", render, 1)])
}

fn changed(mut profile: Profile, change: impl FnOnce(&mut Exact)) -> Profile {
    change(profile.exact.as_mut().unwrap());
    profile
}

fn with_region(name: &str, instructions: u64) -> Profile {
    changed(costing(100, 900), |exact| {
        exact.regions.push(Region {
            name: name.into(),
            entries: 1,
            costs: Costs::from(instructions),
            ..Region::default()
        })
    })
}

#[test]
fn it_leads_with_the_total_and_what_accounts_for_it() {
    let printed = diff(&costing(100, 900), &costing(350, 850), "").expect_status(0).stdout;
    assert!(
        printed
            .starts_with("3.5x the instructions in scan: instructions rose from 1,000 to 1,200 (+20.0%).\n"),
        "{printed}"
    );
    let markdown = diff(&costing(100, 900), &counted(&[("a|b`<i>", 10, 1)]), "--format markdown").stdout;
    assert_contains(&markdown, "| -900 | -100% | 900 | 0 | -1 | demo | `render` |\n");
    assert_contains(&markdown, "| `b'<i>` |\n");
}

#[test]
fn the_gate_fails_only_past_its_limit() {
    for (new, limit, status) in
        [(1007, "0.7", 0), (1008, "0.7", 1), (1000, "0", 0), (1001, "0", 1), (500, "0", 0), (1010, "1%", 0)]
    {
        diff(&costing(0, 1000), &costing(0, new), &format!("--fail-above {limit}")).expect_status(status);
    }
    let huge = 1 << 60;
    diff(&costing(0, huge), &costing(1, huge), "--fail-above 0 --quiet").expect_status(1);
    for limit in ["-1", "NaN", "inf", "1,5"] {
        diff(&costing(0, 1), &costing(0, 9), &format!("--fail-above {limit}"))
            .expect_error(2, "give a percentage");
    }
}

#[test]
fn regions_and_chosen_functions_are_held_to_the_limit_too() {
    let failed =
        diff(&with_region("load", 100), &with_region("load", 102), "--fail-above 1").expect_status(1);
    assert_contains(&failed.stdout, "Failed: region load grew by more than 1% (+2.00%).");
    diff(&costing(100, 900), &with_region("added", 102), "--fail-above 1").expect_status(0);
    let (old, new) = (costing(100, 900), costing(110, 890));
    diff(&old, &new, "--fail-above 1 -f render").expect_status(0);
    let gate = &diff(&old, &new, "--fail-above 1 -f parse --format json").expect_status(1).json()["gate"];
    assert_eq!(named(&gate["failures"], "function parse")["change"], 10);
}

fn benchmarks(costs: &[(&str, u64)]) -> Profile {
    let stacks: Vec<_> = costs.iter().map(|&(stack, cost)| (stack, cost, 1)).collect();
    counted(&[&[("main|BM_big", 1_000_000, 1)], &stacks[..]].concat())
}

#[test]
fn each_match_of_a_name_is_held_to_the_limit() {
    for (typed, name) in [
        ("BM_*", "BM_small"),
        ("BM_*", "suite::BM_small(State&)"),
        ("BM_big", "BM_big(int)"),
        ("BM_big", "BM_big<char>()"),
    ] {
        let [old, new] = [100, 500].map(|cost| benchmarks(&[(&format!("main|{name}|scan"), cost)]));
        let failed =
            diff(&old, &new, &format!("--fail-above 1 -f {typed} --format json")).expect_status(1).json();
        assert_eq!(failed["gate"]["failures"].as_array().unwrap().len(), 1);
        assert_eq!(named(&failed["gate"]["failures"], &format!("function {name}"))["change"], 400);
        assert_eq!(named(&failed["chosen_functions"], typed)["old"], 1_000_100);
    }
    let (one, two) = (benchmarks(&[]), benchmarks(&[("main|BM_small", 100)]));
    diff(&one, &two, "--fail-above 1 -f BM_*").expect_status(0);
    diff(&two, &one, "--fail-above 1 -f BM_*").expect_error(2, "BM_small did not run in NEW");
    let [by_int, by_long] = ["main|step(int)", "main|step(long)"].map(|stack| benchmarks(&[(stack, 100)]));
    diff(&by_int, &by_long, "--fail-above 1 -f step").expect_status(0);
}

#[test]
fn each_function_that_was_counted_with_only_is_held_to_the_limit() {
    for only in ["BM_*", "BM_big, BM_small(int, int)"] {
        let [old, new] = [100, 500].map(|cost| {
            let mut profile = benchmarks(&[("main|BM_small(int, int)", cost)]);
            profile.run.settings.push(("only".into(), only.into()));
            profile
        });
        let failed = diff(&old, &new, "--fail-above 1").expect_status(1).stdout;
        assert_contains(&failed, "Failed: function BM_small(int, int) grew by more than 1% (+400%).");
    }
}

#[test]
fn static_functions_of_one_name_are_held_to_the_limit_one_by_one() {
    let [old, new] = [("/old", 100), ("/new", 500)].map(|(folder, cost)| {
        let mut profile = benchmarks(&[("main|namesake", cost)]);
        for (index, path) in [(1, "big/run.c"), (2, "small/run.c")] {
            let file = profile.source_files.add(SourceFile { path: format!("{folder}/{path}"), text: None });
            let location = Some(profile.locations.add(Location { file, line: 1, inlined: None }));
            let function = &mut profile.functions[Id::new(index)];
            function.name = "run".into();
            function.sites.push(Site { location, ..Site::at(function.address.unwrap(), 1) });
        }
        profile
    });
    let failed = diff(&old, &new, "--fail-above 1 -f run").expect_status(1).stdout;
    assert_contains(&failed, "Failed: function run in small/run.c grew");
}

#[test]
fn the_gate_refuses_what_could_pass_wrongly() {
    let good = with_region("load", 100);
    let altered = |change: &dyn Fn(&mut Profile)| {
        let mut profile = good.clone();
        change(&mut profile);
        profile
    };
    let ended =
        |ending| changed(altered(&|profile| profile.run.ending = ending), |exact| exact.complete = false);
    let orphan = |profile: &mut Profile| {
        let to = profile.contexts.add(Context { parent: None, ..profile.contexts[Id::new(2)].clone() });
        profile.folded_calls.push(FoldedCall::new(Id::new(1), to, 1));
    };
    for (new, flags, message) in [
        (ended(Ending::Signalled(11)), "", "NEW is incomplete: signal 11 ended it"),
        (ended(Ending::Exited(3)), "", "it exited with status 3"),
        (ended(Ending::Elapsed), "", "counting stopped before it ended"),
        (
            altered(&|profile| profile.run.settings.push(("repeatable".into(), "yes".into()))),
            "",
            "differ in repeatable",
        ),
        (altered(&|profile| profile.run.architecture = "aarch64".into()), "", "differ in architecture"),
        (altered(&|profile| profile.contexts = Default::default()), "", "nothing was counted"),
        (altered(&orphan), "-f parse", "too many call paths"),
        (with_region("renamed", 500), "", "NEW never entered the region load"),
        (
            altered(&|profile| profile.functions[Id::new(1)].name = "other".into()),
            "-f parse",
            "parse did not run in NEW",
        ),
    ] {
        let refused = diff(&good, &new, &format!("--fail-above 50 {flags}"));
        assert_eq!(refused.stdout, "");
        refused.expect_error(2, message);
        assert_contains(&diff(&good, &new, flags).expect_status(0).stdout, message);
    }
    diff(&ended(Ending::Interrupted), &good, "--fail-above 50").expect_error(2, "OLD is incomplete");
    diff(&good, &good, "-f prase").expect_error(2, "no function called prase");
    diff(&good, &profiles::sampled_example(), "").expect_error(2, "two captures of one kind");
    diff(&good, &good, "-o a.pprof").expect_error(2, "cannot show a comparison");
}

#[test]
fn functions_are_matched_across_builds() {
    let old = counted(&[
        ("main|a::run::h0123456789abcdef", 5, 1),
        ("main|parse.isra.0", 7, 1),
        ("main|demo+0x10", 9, 1),
    ]);
    let mut new =
        counted(&[("main|parse", 7, 1), ("main|next+0x50", 9, 1), ("main|a::run::hfedcba9876543210", 6, 1)]);
    (new.modules[Id::new(0)].name, new.modules[Id::new(0)].build_id) = ("next".into(), Some("ff".into()));
    let summary = diff(&old, &new, "--format json").json();
    let names: Vec<_> =
        summary["functions"].as_array().unwrap().iter().map(|row| row["name"].as_str().unwrap()).collect();
    assert_eq!(names, ["a::run", "main"]);
}

#[test]
fn growth_in_hidden_work_is_pointed_out() {
    let hiding = |calls, iterations| {
        changed(costing(100, 900), |exact| {
            exact.system_calls.push(("write".into(), calls));
            exact.rep_iterations.push((Id::new(2), iterations));
        })
    };
    let printed = diff(&hiding(10, 4096), &hiding(30, 8192), "--fail-above 1").expect_status(0).stdout;
    assert_contains(&printed, "System calls rose from 10 to 30 (+200%)");
    assert_contains(&printed, "Iterations of rep instructions rose from 4,096 to 8,192 (+100%)");
}

#[test]
fn samples_tell_a_change_from_noise() {
    let run = |parse, render| sampled(&[("main|parse", parse, 0), ("main|render", render, 0)]);
    let same = diff(&run(500, 500), &run(540, 490), "--fail-above 1").expect_status(0).stdout;
    assert_contains(&same, "within the noise");
    assert_contains(&same, "Noise hides growth of the total up to +18.");
    let slower =
        diff(&run(500, 500), &run(1000, 520), "--fail-above 1 --format json").expect_status(1).json();
    let significant = |name| named(&slower["functions"], name)["self"]["significant"].as_bool();
    assert_eq!(["parse", "render"].map(significant), [Some(true), Some(false)]);
    diff(&run(5, 5), &run(5, 9), "--fail-above 1").expect_error(2, "it has 10 samples");

    // A process that was watched for twice as long is no dearer for it.
    let [short, long] = [run(500, 500), run(1000, 1000)].map(|mut profile| {
        profile.run.ending = Ending::Elapsed;
        profile
    });
    assert_eq!(diff(&short, &long, "--format json").json()["total"]["change"], 0);
}

#[test]
fn counters_are_compared_event_by_event() {
    let [old, same, more] = [10_000, 10_300, 20_000].map(|switches| profiles::counters(&[switches]));
    diff(&old, &same, "--fail-above 1").expect_status(0);
    let failed = diff(&old, &more, "--fail-above 1").expect_status(1).stdout;
    assert_contains(&failed, "Failed: context-switches grew by more than 1% (+100%).");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_real_rebuild_differs_only_where_it_changed() {
    let old = profiles::measured(&[], &[]);
    diff(&old, &profiles::measured(&["-DPADDING"], &[]), "--fail-above 0.1 -f parse").expect_status(0);
    let new = profiles::measured(&["-DPADDING", "-DROUNDS=2000"], &[]);
    let summary = diff(&old, &new, "--fail-above 1 --format json").expect_status(1).json();
    let functions = summary["functions"].as_array().unwrap();
    assert_eq!(functions[0]["name"], "app::parse()");
    assert_eq!(
        functions[0]["self"]["change"].as_i64().map(|change| change > 0 && change % 100_000 == 0),
        Some(true)
    );
    assert!(
        functions[1..].iter().all(|row| row["module"] != "rebuilt" || row["self"]["change"] == 0),
        "{summary:#}"
    );
}

#[test]
#[cfg(target_arch = "x86_64")]
fn real_runs_with_other_cpu_features_are_refused() {
    let sandbox = Sandbox::new();
    let measure = |tunables: Option<&str>| {
        let mut whycpu = sandbox.command(crate::support::WHYCPU);
        whycpu.args(["exact", "-o", "a.whycpu", "--", "true"]).env_remove("GLIBC_TUNABLES");
        Outcome::of(whycpu.envs(tunables.map(|tunables| ("GLIBC_TUNABLES", tunables)))).expect_status(0);
        sandbox.capture("a.whycpu")
    };
    let old = measure(None);
    diff(&old, &measure(Some("glibc.cpu.hwcaps=-AVX2")), "--fail-above 50")
        .expect_error(2, "differ in GLIBC_TUNABLES");
    let mut new = measure(None);
    diff(&old, &new, "--fail-above 0").expect_status(0);
    new.run.settings.iter_mut().find(|(name, _)| name == "CPU features").unwrap().1 += " amx";
    diff(&old, &new, "--fail-above 50").expect_error(2, "They differ in CPU features");
}
