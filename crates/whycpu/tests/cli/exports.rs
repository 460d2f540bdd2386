//! Each export, opened by its real reader, whose totals must equal ours.

use crate::profiles;
use crate::support::{Outcome, Sandbox, assert_contains};
use std::collections::BTreeMap;
use whycpu_profile::{Profile, SpanKind};

/// The own and the inclusive cost of each function that has any.
pub type Costs = BTreeMap<String, [u64; 2]>;

pub fn examples() -> Vec<Profile> {
    let large =
        profiles::counted(&[("main|big", 5 << 32, 3 << 32), ("main|big|a<[u8; 4]>::b(int, char)", 7, 1)]);
    vec![
        profiles::example(),
        large,
        profiles::sampled_example(),
        profiles::traced(1000),
        #[cfg(target_arch = "x86_64")]
        profiles::measured(&[], &["threads"]),
    ]
}

pub fn exported(profile: &Profile, file: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.save("in.whycpu", profile);
    sandbox.run(&["report", "in.whycpu", "-o", file]).expect_status(0);
    sandbox
}

pub fn output(sandbox: &Sandbox, line: &str) -> String {
    Outcome::of(sandbox.command("sh").args(["-c", line])).expect_status(0).stdout
}

pub fn summed<'a>(rows: impl IntoIterator<Item = (&'a str, [u64; 2])>) -> Costs {
    let mut costs = Costs::new();
    for (name, [own, inclusive]) in rows.into_iter().filter(|(_, costs)| *costs != [0, 0]) {
        let sum = costs.entry(name.into()).or_default();
        *sum = [sum[0] + own, sum[1] + inclusive];
    }
    costs
}

/// Readers go by name, and each has its own way with namesakes that call each other. So for those, only the own
/// costs are compared.
#[track_caller]
pub fn assert_agrees(read: &Costs, profile: &Profile) {
    let rows = profile.functions.iter().zip(profile.sums().function_totals());
    let ours =
        summed(rows.map(|(function, totals)| (function.name.as_str(), [totals.own, totals.inclusive])));
    for name in ours.keys().chain(read.keys()).filter(|name| *name != "[thread start]") {
        let compared = if profile.functions.iter().filter(|function| function.name == *name).count() > 1 {
            1
        } else {
            2
        };
        let [read, ours] = [read, &ours].map(|costs| costs.get(name).copied().unwrap_or_default());
        assert_eq!(read[..compared], ours[..compared], "{name}");
    }
}

/// The first `N` words of a line, and its rest.
fn words<const N: usize>(mut line: &str) -> Option<([&str; N], &str)> {
    let mut words = [""; N];
    for word in &mut words {
        (*word, line) = line.trim_start().split_once(' ')?;
    }
    Some((words, line.trim()))
}

#[test]
fn folded_stacks_have_a_line_for_each_path() {
    let expected = "main 50\nmain;parse 200\nmain;parse;scan 400\nmain;memcpy 150\nwork 100\nwork;scan 100\n";
    assert_eq!(exported(&profiles::example(), "a.folded").text("a.folded"), expected);
    assert_contains(
        &exported(&examples()[1], "a.folded").text("a.folded"),
        "main;big;a<[u8, 4]>::b(int, char) 7\n",
    );
}

#[test]
#[ignore = "needs flamegraph.pl, from libdevel-nytprof-perl"]
fn flamegraph_pl_agrees() {
    for profile in examples() {
        let sandbox = exported(&profile, "a.folded");
        let svg = output(&sandbox, "perl /usr/share/perl5/Devel/NYTProf/flamegraph.pl --minwidth 0 a.folded");
        // A bar's title is `NAME (1,234 samples, 5.00%)`.
        let titles = svg.split("<title>").skip(1).map(|rest| rest.split(" samples, ").next().unwrap());
        let mut read: Vec<u64> =
            titles.map(|title| title.rsplit('(').next().unwrap().replace(',', "").parse().unwrap()).collect();
        let mut paths: BTreeMap<Vec<&str>, u64> = BTreeMap::from([(vec![], profile.total_cost())]);
        for ((id, _), cost) in
            profile.contexts.rows().zip(profile.sums().inclusive_costs()).filter(|(_, cost)| *cost > 0)
        {
            let path = profile.stack(id).map(|context| profile.functions[context.function].name.as_str());
            *paths.entry(path.collect()).or_default() += cost;
        }
        let mut ours: Vec<u64> = paths.into_values().collect();
        read.sort_unstable();
        ours.sort_unstable();
        assert_eq!(read, ours);
    }
}

/// What pprof lists when it is given `arguments`, in `unit`.
pub fn pprof_top(sandbox: &Sandbox, arguments: &str, unit: &str) -> Costs {
    let top =
        format!("go tool pprof -top -nodefraction=0 -nodecount=0 -symbolize=none -unit={unit} {arguments}");
    let number = |word: &str| word.trim_end_matches(unit).parse().ok();
    summed(output(sandbox, &top).lines().filter_map(|line| {
        let ([own, _, _, inclusive, _], name) = words(line)?;
        let name = name.trim_end_matches(" (inline)").trim_end_matches(" (partial-inline)");
        Some((name, [number(own)?, number(inclusive)?]))
    }))
}

#[test]
#[ignore = "needs Go"]
fn pprof_agrees() {
    for profile in examples() {
        assert_agrees(&pprof_top(&exported(&profile, "a.pprof"), "a.pprof", "ns"), &profile);
    }
}

#[test]
#[ignore = "needs Valgrind"]
fn callgrind_annotate_agrees() {
    for profile in examples() {
        let sandbox = exported(&profile, "callgrind.out");
        let printed = ["no", "yes"].map(|inclusive| {
            let flags = format!("--threshold=100 --auto=no --show-percs=no --inclusive={inclusive}");
            output(&sandbox, &format!("callgrind_annotate {flags} callgrind.out"))
        });
        let rows = [0, 1].into_iter().flat_map(|column| {
            printed[column].lines().filter_map(move |line| {
                let (([cost], place), mut costs) = (words(line)?, [0; 2]);
                costs[column] = cost.replace(',', "").parse().ok()?;
                Some((place.rsplit_once(" [")?.0.split_once(':')?.1, costs))
            })
        });
        assert_agrees(&summed(rows), &profile);
    }
}

#[test]
#[ignore = "needs Node.js 24 and the Firefox Profiler's command"]
fn the_firefox_profiler_agrees() {
    for profile in examples() {
        let printed = exported(&profile, "a.firefox.json").reader("firefox.js", &["a.firefox.json"]);
        let read: Costs = serde_json::from_str(&printed).unwrap();
        assert_agrees(&read, &profile);
    }
}

/// The answers to `queries`, from a trace that Perfetto reads without a complaint.
fn perfetto<const N: usize>(profile: &Profile, queries: [&str; N]) -> [u64; N] {
    let engine = std::env::var("WHYCPU_TOOLS").expect("`.ci/run` sets WHYCPU_TOOLS") + "/perfetto";
    let complaints = "select count(*) from stats where severity in ('error', 'data_loss') and value > 0";
    let arguments = [&[&engine, "a.pftrace", complaints][..], &queries].concat();
    let printed = exported(profile, "a.pftrace").reader("perfetto.js", &arguments);
    let answers: Vec<u64> = printed.lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!(answers[0], 0);
    answers[1..].try_into().unwrap()
}

#[test]
#[ignore = "needs Node.js and Perfetto's engine"]
fn perfetto_has_every_call() {
    assert_perfetto_has_every_call(&profiles::traced(1000));
    #[cfg(target_arch = "x86_64")]
    assert_perfetto_has_every_call(&profiles::measured_by(&["trace"], &[], &["threads"]));
}

fn assert_perfetto_has_every_call(profile: &Profile) {
    let tracks = &profile.timeline.as_ref().unwrap().tracks;
    let calls = || tracks.iter().flat_map(|track| track.calls());
    let spans = tracks.iter().flat_map(|track| &track.spans);
    let on_threads =
        "from slice join thread_track on track_id = thread_track.id where thread_track.name is null";
    let answers = perfetto(
        profile,
        [
            &format!("select count(*) {on_threads}"),
            &format!("select sum(dur) {on_threads}"),
            &format!("select sum(depth) {on_threads}"),
            "select count(*) from slice join track on track_id = track.id where track.name = 'system calls'",
        ],
    );
    let expected = [
        calls().count() as u64,
        calls().map(|call| call.end - call.start).sum(),
        calls().map(|call| u64::from(call.depth)).sum(),
        spans.filter(|span| span.kind == SpanKind::SystemCall).count() as u64,
    ];
    assert_eq!(answers, expected);
}

#[test]
#[ignore = "needs Node.js and Perfetto's engine"]
fn perfetto_has_every_sample() {
    let in_spin = "select count(*) from perf_sample join thread using (utid) \
        join stack_profile_callsite site on callsite_id = site.id join stack_profile_frame frame on frame_id = frame.id \
        where frame.name = 'spin' and thread.name = 'worker' and depth = 1";
    assert_eq!(
        perfetto(&profiles::sampled_example(), ["select count(*) from perf_sample", in_spin]),
        [3000, 1000]
    );
}

/// The own instructions and the calls of each function in gprof's flat profile of `program`.
fn gprof(sandbox: &Sandbox, program: &str) -> Costs {
    let printed = output(sandbox, &format!("gprof -b -p {program} gmon.out"));
    // gprof scales its columns of cost per call, but prints these two whole.
    let rows = printed.lines().filter_map(|line| {
        let columns: Vec<&str> = line.split_whitespace().collect();
        let own = columns.get(2)?.strip_suffix(".00")?.parse().ok()?;
        Some((*columns.last()?, [own, columns[3].parse().unwrap_or(0)]))
    });
    summed(rows)
}

#[test]
fn gprof_prints_exact_counts_past_16_and_32_bits() {
    let counts =
        [("main", 65_536, 0), ("tiny", 3, 1), ("next", 4_000_000_000, 70_000), ("hot", 9 << 32, 5 << 32)];
    let stacks = counts.map(|(name, ..)| format!("main|{name}"));
    let stacks: Vec<_> =
        stacks.iter().zip(counts).map(|(stack, (_, cost, calls))| (&**stack, cost, calls)).collect();
    let sandbox = Sandbox::new();
    let program = sandbox.compile("gprof_subject.c", &[]);
    let mut profile = profiles::counted(&stacks);
    for line in output(&sandbox, &format!("nm -S {program}")).lines() {
        let Some(([address, size, _], name)) = words(line) else { continue };
        for function in profile.functions.iter_mut().filter(|function| function.name == name) {
            let [address, size] = [address, size].map(|hex| u64::from_str_radix(hex, 16).ok());
            (function.address, function.size) = (address.map(whycpu_profile::LinkAddress), size);
        }
    }
    let expected = summed(counts.map(|(name, cost, calls)| (name, [cost, calls])));
    sandbox.save("in.whycpu", &profile);
    sandbox.run(&["report", "in.whycpu", "-o", "gmon.out"]).expect_status(0);
    assert_eq!(gprof(&sandbox, &program), expected);
    assert_contains(&output(&sandbox, &format!("gprof -b -q {program} gmon.out")), "70000/70000");

    profile.processes[whycpu_profile::Id::new(0)].executable = Some(whycpu_profile::Id::new(1));
    sandbox.save("in.whycpu", &profile);
    sandbox.run(&["report", "in.whycpu", "-o", "gmon.out"]).expect_error(2, "pick a library with --module");
    sandbox.run(&["report", "in.whycpu", "--module", "demo", "-o", "gmon.out"]).expect_status(0);
    assert_eq!(gprof(&sandbox, &program), expected);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn gprof_agrees_on_a_real_run() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("gprof_subject.c", &[]);
    sandbox.run(&["exact", "-o", "gmon.out", "-o", "a.whycpu", "--", &program]).expect_status(0);
    let (read, profile) = (gprof(&sandbox, &program), sandbox.capture("a.whycpu"));
    assert_eq!([read["tiny"], read["next"]], [[210_000, 70_000]; 2]);
    assert_eq!(
        [read["hot"], read["main"]],
        ["hot", "main"].map(|name| profiles::totals(&profile, name)).map(|(own, _, calls)| [own, calls])
    );
}
