//! Small profiles whose every figure is known by construction.

use whycpu_profile::*;

/// The program `demo`, with the threads `main` (100) and `worker` (101).
pub fn empty(kind: Kind) -> Profile {
    let mut profile = Profile::default();
    let (target, host, architecture) = ("demo".into(), "alpha".into(), "x86_64".into());
    profile.run = Run { kind, target, host, architecture, ending: Ending::Exited(0), ..Run::default() };
    if kind.is_sampled() {
        profile.costs = CostTable::new(Cost::samples());
    }
    for name in ["demo", "libc.so.6"] {
        let (path, build_id) = (Some(format!("/opt/{name}")), Some(format!("{:08x}", name.len())));
        profile.modules.add(Module {
            name: name.into(),
            path,
            build_id,
            base: Some(RunAddress(0x5555_0000)),
        });
    }
    let process = profile.processes.add(Process {
        pid: 100,
        name: "demo".into(),
        executable: Some(Id::new(0)),
        ..Process::default()
    });
    for (tid, name) in [(100, "main"), (101, "worker")] {
        profile.threads.add(Thread { process, tid, name: name.into() });
    }
    profile
}

/// The function called `name`, added if it is new. `memcpy` lies in the library.
pub fn function(profile: &mut Profile, name: &str) -> Id<Function> {
    let known = profile.functions.rows().find(|(_, function)| function.name == name).map(|(id, _)| id);
    let (module, address) =
        (Id::new(usize::from(name == "memcpy")), 0x1000 + 0x100 * profile.functions.len() as u64);
    known.unwrap_or_else(|| {
        profile.functions.add(Function::new(name.into(), module, Some(LinkAddress(address))))
    })
}

/// A stack, written outermost first with `|` between, with its own cost and the calls of its innermost
/// function. One that starts in `work` runs in the worker.
pub type Stack<'a> = (&'a str, u64, u64);

fn add_stacks(profile: &mut Profile, stacks: &[Stack]) -> Vec<Id<Context>> {
    let mut tree = CallTree::default();
    let leaves = stacks.iter().map(|&(stack, cost, calls)| {
        let thread = Id::new(usize::from(stack.starts_with("work")));
        let (mut names, mut context) = (stack.split('|').peekable(), None);
        while let Some(name) = names.next() {
            let calls = if names.peek().is_none() { calls } else { 0 };
            context = Some(tree.enter(thread, context, function(profile, name), calls));
        }
        tree.charge(context.unwrap(), cost);
        context.unwrap()
    });
    let leaves = leaves.collect();
    tree.store(profile);
    leaves
}

/// A complete result of `exact`.
pub fn counted(stacks: &[Stack]) -> Profile {
    let mut profile = empty(Kind::Exact);
    add_stacks(&mut profile, stacks);
    profile.exact = Some(Exact { complete: true, ..Exact::default() });
    profile
}

/// 1,000 instructions. `scan` has 400 on line 7 in the main thread, and 100 in the worker, where line 8 has
/// inlined line 2 of `peek`.
pub fn example() -> Profile {
    let mut profile = counted(&[
        ("main", 50, 0),
        ("main|parse", 150, 10),
        ("main|parse|parse", 50, 5),
        ("main|parse|scan", 400, 40),
        ("main|memcpy", 150, 3),
        ("work", 100, 0),
        ("work|scan", 100, 30),
    ]);
    let file = profile.source_files.add(SourceFile { path: "/nowhere/demo.c".into(), text: None });
    let [plain, call] = [7, 8].map(|line| profile.locations.add(Location { file, line, inlined: None }));
    let inlined = profile.locations.add(Location {
        file,
        line: 2,
        inlined: Some(Inlined { name: "peek".into(), call }),
    });
    let scan = function(&mut profile, "scan");
    let scan = &mut profile.functions[scan];
    let address = scan.address.unwrap();
    scan.code = vec![CodeRun { address, bytes: vec![0x90, 0xc3] }];
    scan.sites = vec![
        Site { thread: Some(Id::new(0)), location: Some(plain), ..Site::at(address, 400) },
        Site { thread: Some(Id::new(1)), location: Some(inlined), ..Site::at(address + 1, 100) },
    ];
    profile
}

/// Instructions, system calls and call sites. `main` spends 10 on line 3, where it calls `work` twice for 100 with 2
/// system calls. On line 4 it has inlined `retry`, which spends 20 and calls `work` for 500 with 7 more, all `times` over.
pub fn with_call_sites(times: u64) -> Profile {
    let mut profile = counted(&[("main", 10 + 20 * times, 0), ("main|work", 100 + 500 * times, 2 + times)]);
    let syscalls = profile.costs.add(Cost::new("syscalls", Unit::Count, "system call", "system calls"));
    let costs = |instructions, calls| Costs::from_iter([(Cost::DEFAULT, instructions), (syscalls, calls)]);
    profile.contexts[Id::new(1)].costs.add(syscalls, 2 + 7 * times);
    let file = profile.source_files.add(SourceFile { path: "/nowhere/demo.c".into(), text: None });
    let [plain, call, in_work] =
        [3, 4, 9].map(|line| profile.locations.add(Location { file, line, inlined: None }));
    let inlined = profile.locations.add(Location {
        file,
        line: 1,
        inlined: Some(Inlined { name: "retry".into(), call }),
    });
    let [main, work] = ["main", "work"].map(|name| function(&mut profile, name));
    let places = [
        (0x1000, plain, 10, 2, costs(100, 2)),
        (0x1010, inlined, 20 * times, times, costs(500 * times, 7 * times)),
    ];
    for (address, location, own, calls, inclusive) in places {
        let site = Site { location: Some(location), ..Site::at(LinkAddress(address), own) };
        let (position, location) = (Some(site.position), site.location);
        profile.functions[main].call_sites.push(CallSite {
            position,
            callee: work,
            calls,
            inclusive,
            thread: None,
            location,
        });
        profile.functions[main].sites.push(site);
    }
    let spent = profile.contexts[Id::new(1)].costs.clone();
    profile.functions[work]
        .sites
        .push(Site { location: Some(in_work), ..Site::at(LinkAddress(0x1100), spent.clone()) });
    profile.exact.as_mut().unwrap().regions.push(Region {
        name: "all".into(),
        entries: 1,
        costs: spent,
        ..Region::default()
    });
    profile
}

/// [`sampled`] as perf would have it: with stacks, and with periods of `cycles`, 1,000 in the main thread and 3,000 in the
/// worker. The main thread also has one sample of 50 `page-faults`, in a function `touch`.
pub fn weighted(stacks: &[Stack]) -> Profile {
    let mut profile = sampled(stacks);
    profile.costs =
        CostTable::of(["cycles", "page-faults"].map(|name| Cost::event(name, Unit::Count))).unwrap();
    let (mut paths, touch) = (Stacks::default(), function(&mut profile, "touch"));
    let frame = |function: Id<Function>| StackFrame {
        function,
        position: profile.functions[function].address.map(Position::at),
        location: None,
    };
    let samples = profile.sampling.iter().flat_map(|sampling| &sampling.samples).map(|sample| {
        let frames: Vec<_> = profile.stack(sample.context).map(|context| frame(context.function)).collect();
        let (stack, thread) =
            (paths.extend(None, frames.into_iter().rev()).unwrap(), profile.contexts[sample.context].thread);
        RawSample {
            time_us: sample.time_us,
            thread,
            stack: paths.rows[stack],
            weight: (1000 + 2000 * thread.index() as u64).into(),
        }
    });
    let mut samples: Vec<_> = samples.collect();
    let stack = CallPath { parent: None, step: frame(touch) };
    samples.push(RawSample { time_us: 0, thread: Id::new(0), stack, weight: Costs::only(Id::new(1), 50) });
    profile.derive_from_samples(&paths.rows, samples);
    profile
}

/// A result of `inspect` at 1,000 Hz, in which each thread runs its stacks one after the other, for as many
/// milliseconds as their cost, and the first half second is throttled.
pub fn sampled(stacks: &[Stack]) -> Profile {
    let mut profile = empty(Kind::Inspect);
    let leaves = add_stacks(&mut profile, stacks);
    let mut sampling =
        Sampling { rate_hz: 1000, step_ns: 100_000_000, throttled: vec![0.5; 5], ..Sampling::default() };
    let mut clocks_ms = [0; 2];
    for (context, (_, cost, _)) in leaves.into_iter().zip(stacks) {
        let clock = &mut clocks_ms[profile.contexts[context].thread.index()];
        sampling.samples.extend((*clock..*clock + cost).map(|ms| Sample::in_context(ms * 1000, context)));
        *clock += cost;
    }
    sampling.samples.sort_by_key(|sample| sample.time_us);
    sampling.complete_stacks = sampling.samples.len() as u64;
    let duration_ns = clocks_ms[0].max(clocks_ms[1]) * 1_000_000;
    for (thread, busy_ms) in clocks_ms.into_iter().enumerate() {
        sampling.threads.push(ThreadActivity {
            last_seen_ns: duration_ns,
            user_ns: Some(busy_ms * 1_000_000),
            kernel_ns: Some(0),
            usage: (0..busy_ms as u32 / 100)
                .map(|step| StepUsage { step, user_us: 100_000, kernel_us: 0 })
                .collect(),
            ..ThreadActivity::new(Id::new(thread))
        });
    }
    (profile.run.duration_ns, profile.sampling) = (Some(duration_ns), Some(sampling));
    profile
}

/// 3,000 samples in 2 s.
pub fn sampled_example() -> Profile {
    sampled(&[("main|early", 1000, 0), ("main|late", 1000, 0), ("work|spin", 1000, 0)])
}

/// A result of `trace`. `main` calls `step` every microsecond for 500 ns, of which `leaf` takes 100. The second
/// step is paused for 50 ns, and the third makes a system call.
pub fn traced(steps: u64) -> Profile {
    let mut profile = empty(Kind::Trace);
    let [main, step, leaf] = ["main", "step", "leaf"].map(|name| function(&mut profile, name));
    let enter = |function| Event::Enter { function, site: None, tail: false };
    let (mut timeline, mut track) = (Timeline::default(), TrackBuilder::new(Id::new(0), false));
    track.push(0, Event::Inside(main));
    for start in (0..steps).map(|step| step * 1000) {
        for (offset, event) in
            [(100, enter(step)), (200, enter(leaf)), (300, Event::Leave), (600, Event::Leave)]
        {
            track.push(start + offset, event);
        }
    }
    track.span(Span { kind: SpanKind::Pause, label: timeline.label("translating"), start: 1400, end: 1450 });
    track.span(Span { kind: SpanKind::SystemCall, label: timeline.label("write"), start: 2400, end: 2500 });
    timeline.tracks.push(track.finish(steps * 1000));
    (profile.run.duration_ns, profile.timeline) = (Some(steps * 1000), Some(timeline));
    profile.derive_contexts_from_timeline();
    profile
}

/// The own cost, inclusive cost and calls of the function called `name`.
#[track_caller]
pub fn totals(profile: &Profile, name: &str) -> (u64, u64, u64) {
    let [id] = profile.find_functions(name)[..] else { panic!("{name} is not one function") };
    let totals = profile.sums().function_totals()[id.index()];
    (totals.own, totals.inclusive, totals.calls)
}

/// A result of `stat` on two CPUs, with an interval of one second for each of `switches`. CPU 0 is half busy and
/// makes all the context switches; CPU 1 is wholly busy.
pub fn counters(switches: &[u64]) -> Profile {
    let event = |name: &str, unit: &str| CountedEvent {
        name: name.into(),
        canonical: name.into(),
        description: String::new(),
        unit: unit.into(),
        scale: 1.0,
        hardware: false,
        user_only: false,
        problem: None,
    };
    let period = |end: u64, seconds: u64, switches: u64| {
        let duration_ns = seconds * 1_000_000_000;
        let rows = [(Place::Total, 3, switches), (Place::Cpu(0), 1, switches), (Place::Cpu(1), 2, 0)];
        let rows = rows.map(|(place, halves, switches)| {
            let count =
                |value| Count { value: Some(value), enabled_ns: duration_ns, running_ns: duration_ns };
            let counts = vec![count(duration_ns * halves / 2), count(switches)];
            Readings { place, counts, metrics: vec![Some(halves as f64 / 2.0)] }
        });
        Period { end_ns: end * 1_000_000_000, duration_ns, ticks: 0, rows: rows.into() }
    };
    let seconds = switches.len() as u64;
    let counters = Counters {
        events: vec![event("task-clock", "ns"), event("context-switches", "")],
        metrics: vec![Metric { name: "cpus-used".into(), help: String::new(), unit: MetricUnit::Number }],
        total: period(seconds, seconds, switches.iter().sum()),
        intervals: (1..).zip(switches).map(|(end, &switches)| period(end, 1, switches)).collect(),
        ..Counters::default()
    };
    Profile { run: empty(Kind::Stat).run, counters: Some(counters), ..Profile::default() }
}

/// What `exact` counts in `rebuilt.cpp`, built with `flags` and given `arguments`.
#[cfg(target_arch = "x86_64")]
pub fn measured(flags: &[&str], arguments: &[&str]) -> Profile {
    measured_by(&["exact", "--repeatable"], flags, arguments)
}

/// The same for any `command`.
#[cfg(target_arch = "x86_64")]
pub fn measured_by(command: &[&str], flags: &[&str], arguments: &[&str]) -> Profile {
    let sandbox = crate::support::Sandbox::new();
    let program = sandbox.compile("rebuilt.cpp", flags);
    sandbox.run(&[command, &["-o", "a.whycpu", "--", &program], arguments].concat()).expect_status(0);
    sandbox.capture("a.whycpu")
}
