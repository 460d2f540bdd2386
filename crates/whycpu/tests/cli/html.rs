//! The HTML report. What it does in a browser is tested by `tests/readers/page.js`.

use crate::support::{Outcome, Sandbox, WHYCPU, assert_contains};
use crate::{kept_captures, profiles};
use std::fs;
use whycpu_profile::*;

fn write_page(sandbox: &Sandbox, name: &str, profile: &Profile) {
    sandbox.save(&format!("{name}.whycpu"), profile);
    sandbox.run(&["report", &format!("{name}.whycpu"), "-o", &format!("{name}.html")]).expect_status(0);
}

/// Long names as compilers give them.
fn long_names() -> Profile {
    let string = "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >";
    let names = [
        format!("{string}::compare({string} const&) const"),
        format!(
            "std::enable_if<is_text<{string} >::value, long>::type shop::pricing::DiscountTable<{string} >::lookup<int>(int) const"
        ),
        "std::collections::hash::map::HashMap<K,V,S>::entry".into(),
        "<app::syntax::lexer::Lexer<R> as core::iter::traits::iterator::Iterator>::next::{{closure}}".into(),
    ];
    let stacks = names.map(|name| format!("main|{name}"));
    profiles::counted(
        &stacks.iter().zip([400, 300, 200, 100]).map(|(it, cost)| (&**it, cost, 1)).collect::<Vec<_>>(),
    )
}

/// `main` has 1,000 lines, of which line 700 is the dearest, and calls 241 functions.
fn long_function() -> Profile {
    let callees: Vec<_> = (0..241).map(|index| format!("main|callee{index}")).collect();
    let stacks: Vec<_> =
        [("main", 1499, 0)].into_iter().chain(callees.iter().map(|it| (&**it, 1, 1))).collect();
    let mut profile = profiles::counted(&stacks);
    let text = Some((1..=1000).map(|line| format!("step({line});\n")).collect());
    let file = profile.source_files.add(SourceFile { path: "/nowhere/long.c".into(), text });
    for line in 1..=1000 {
        let location = Some(profile.locations.add(Location { file, line, inlined: None }));
        let site = Site::at(LinkAddress(0x1000 + u64::from(line)), if line == 700 { 500 } else { 1 });
        profile.functions[Id::new(0)].sites.push(Site { location, ..site });
    }
    profile
}

/// For two seconds the script function `encode` is in native code: first from its line 4, and then from its line 5.
fn script() -> Profile {
    let mut profile = profiles::sampled(&[("encode|memcpy", 2000, 0), ("work|spin", 1000, 0)]);
    let [encode, memcpy, spin] =
        ["encode", "memcpy", "spin"].map(|name| profiles::function(&mut profile, name));
    let text = Some("\n\ndef encode():\n    head()\n    tail()\n".into());
    let (file, mut stacks) =
        (profile.source_files.add(SourceFile { path: "app.py".into(), text }), Stacks::default());
    let native = |function| StackFrame { function, position: None, location: None };
    let [head, tail] = [4, 5].map(|line| {
        let location = Some(profile.locations.add(Location { file, line, inlined: None }));
        stacks.child(None, StackFrame { function: encode, position: Some(Position::on_line(line)), location })
    });
    let sample = |ms: u64, thread, parent, function| RawSample {
        time_us: ms * 1000,
        thread: Id::new(thread),
        stack: CallPath { parent, step: native(function) },
        weight: 1.into(),
    };
    let encoding = (0..2000).map(|ms| sample(ms, 0, Some(if ms < 1500 { head } else { tail }), memcpy));
    profile.derive_from_samples(&stacks.rows, encoding.chain((0..1000).map(|ms| sample(ms, 1, None, spin))));
    let text = "Thread 101 (worker) spins in spin (app.py:9), all of the time.".into();
    profile.findings.push(Finding { kind: FindingKind::Spinning, text });
    profile
}

/// In 7 s, `handle` runs each second for 10 µs. The call at 5 s takes 90 µs, because it calls `rare`.
fn one_slow_call() -> Profile {
    let mut profile = profiles::empty(Kind::Trace);
    let [main, handle, rare] = ["main", "handle", "rare"].map(|name| profiles::function(&mut profile, name));
    let enter = |function| Event::Enter { function, site: None, tail: false };
    let mut track = TrackBuilder::new(Id::new(0), false);
    track.push(0, Event::Inside(main));
    for second in 0..7 {
        let events = match second {
            5 => &[(0, enter(handle)), (5, enter(rare)), (85, Event::Leave), (90, Event::Leave)][..],
            _ => &[(0, enter(handle)), (10, Event::Leave)],
        };
        events.iter().for_each(|&(us, event)| track.push(second * 1_000_000_000 + us * 1000, event));
    }
    profile.run.started_unix_ns = Some(1 << 60);
    profile.timeline = Some(Timeline { tracks: vec![track.finish(7_000_000_000)], ..Timeline::default() });
    profile.derive_contexts_from_timeline();
    profile
}

/// Far more call paths than a page holds, with recursion, in two threads and with 13 costs.
fn large() -> Profile {
    let mut profile = profiles::counted(&[("main", 1, 0), ("work", 1, 0)]);
    let functions = (0..2000).map(|index| Function::new(format!("f{index}"), Id::new(0), None));
    functions.for_each(|function| _ = profile.functions.add(function));
    (1..13).for_each(|index| _ = profile.costs.add(Cost::event(&format!("cost{index}"), Unit::Count)));
    let mut state = 1u64;
    let mut random = |below: usize| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) as usize % below
    };
    let mut tree = CallPaths::default();
    let roots = [0, 1].map(|thread| tree.child(None, (Id::new(thread), Id::new(thread))));
    while tree.rows.len() < 40_000 {
        let parent = if tree.rows.len() < 20 { roots[random(2)] } else { Id::new(random(tree.rows.len())) };
        let (thread, caller): (_, Id<Function>) = tree.rows[parent].step;
        // A function has twenty callees, of which half are among ten that all call.
        let callee = if random(2) == 0 { random(10) } else { (caller.index() * 7 + random(10)) % 2000 };
        tree.child(Some(parent), (thread, Id::new(2 + callee)));
    }
    for &CallPath { parent, step: (thread, function) } in tree.rows.iter().skip(roots.len()) {
        let (parent, calls) = (parent.map(|it| Id::new(it.index())), 1 + random(9) as u64);
        let costs = profile.costs.ids().map(|cost| (cost, 1 << random(20))).collect();
        profile.contexts.add(Context { parent, thread, function, calls, costs });
    }
    profile
}

#[test]
#[ignore = "needs Chromium and puppeteer-core"]
fn the_page_works_in_chromium() {
    use_pages("chromium");
}

#[test]
#[ignore = "needs Firefox and puppeteer-core"]
fn the_page_works_in_firefox() {
    use_pages("firefox");
}

fn use_pages(browser: &str) {
    let sandbox = Sandbox::new();
    write_page(&sandbox, "names", &long_names());
    write_page(&sandbox, "long", &long_function());
    write_page(&sandbox, "script", &script());
    write_page(&sandbox, "slow", &one_slow_call());
    write_page(&sandbox, "empty", &profiles::sampled(&[]));
    write_page(&sandbox, "large", &large());
    sandbox.run(&["report", "large.whycpu", "-q", "-o", "large.json"]).expect_status(0);
    assert!(sandbox.text("large.html").len() < 1_000_000);

    let mut uneven = profiles::counters(&[100, 200, 20]);
    let last = &mut uneven.counters.as_mut().unwrap().intervals[2];
    (last.end_ns, last.duration_ns) = (2_050_000_000, 50_000_000);
    write_page(&sandbox, "uneven", &uneven);
    write_page(&sandbox, "spike", &profiles::counters(&[&[0; 600][..], &[900], &[0; 199]].concat()));

    write_page(&sandbox, "counted", &profiles::example());
    write_page(&sandbox, "costs", &profiles::with_call_sites(1));
    write_page(&sandbox, "counters", &profiles::counters(&[100, 200, 400]));
    write_page(&sandbox, "traced", &profiles::traced(100_000));
    let sampled = profiles::sampled(&[("main|early", 750, 0), ("main|late", 750, 0), ("work|spin", 1500, 0)]);
    write_page(&sandbox, "sampled", &sampled);

    let name = "</script><img src=x>\"'&amp;<!--";
    let mut markup = profiles::example();
    markup.functions.iter_mut().for_each(|function| function.name = name.into());
    markup.threads.iter_mut().for_each(|thread| thread.name = name.into());
    markup.source_files[Id::new(0)].text = Some(format!("{name}\n").repeat(9));
    markup.run.target = name.into();
    write_page(&sandbox, "markup", &markup);

    let side = |scan, steady, work| {
        profiles::counted(&[("main|parse|scan", scan, 1), ("main|steady", steady, 1), ("work", work, 0)])
    };
    sandbox.save("old.whycpu", &side(4000, 2000, 2000));
    sandbox.save("new.whycpu", &side(8000, 2002, 1000));
    sandbox.run(&["diff", "old.whycpu", "new.whycpu", "-o", "diff.html"]).expect_status(0);
    sandbox.save("thrice.whycpu", &profiles::with_call_sites(3));
    sandbox.run(&["diff", "costs.whycpu", "thrice.whycpu", "-o", "diff-costs.html"]).expect_status(0);
    for name in kept_captures::names() {
        sandbox
            .run(&["report", &kept_captures::path(&name), "-o", &format!("real-{name}.html")])
            .expect_status(0);
    }
    sandbox.reader("page.js", &[browser]);
}

#[test]
fn the_view_of_a_long_function_starts_at_its_dearest_line() {
    let sandbox = Sandbox::new();
    sandbox.save("in.whycpu", &long_function());
    let view =
        |flags: &[&str]| sandbox.run(&[&["report", "in.whycpu"], flags].concat()).expect_status(0).stdout;
    let short = view(&["-f", "main", "--rows", "5"]);
    assert!(short.lines().count() < 60, "{short}");
    assert_contains(short.lines().find(|line| line.contains("step(")).unwrap(), "step(698);");
    assert_contains(&short, "and 990 more lines; --rows 0 shows all");
    assert_eq!(view(&["-f", "main", "--rows", "0"]).matches("step(").count(), 1000);
    assert_contains(&view(&["-f", "long.c"]), "main in demo took");
}

#[test]
fn source_text_is_shared_only_when_asked_for() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("demo.c"), "secret();\n".repeat(9)).unwrap();
    let mut profile = profiles::example();
    profile.source_files[Id::new(0)].path = sandbox.path("demo.c").to_str().unwrap().into();
    sandbox.save("in.whycpu", &profile);
    for (flags, is_shared) in [(&[][..], false), (&["--keep-source"], true)] {
        let outputs = ["report", "in.whycpu", "-f", "scan", "-o", "a.html", "-o", "a.whycpu", "-o", "a.txt"];
        assert_contains(&sandbox.run(&[&outputs, flags].concat()).expect_status(0).stdout, "secret();");
        assert_eq!(sandbox.capture("a.whycpu").source_files[Id::new(0)].text.is_some(), is_shared);
        assert_eq!(sandbox.text("a.txt").contains("secret"), is_shared);
        let unpack = "sed -n 's/^<script id=data[^>]*>\\(.*\\)<.script>/\\1/p' a.html | base64 -d | gzip -d";
        let data = Outcome::of(sandbox.command("sh").args(["-c", unpack])).expect_status(0).stdout;
        assert_eq!((data + &sandbox.text("a.html")).contains("secret"), is_shared);
    }
}

#[test]
fn open_hands_the_page_to_the_browser() {
    let sandbox = Sandbox::new();
    sandbox.save("in.whycpu", &profiles::example());
    fs::write(sandbox.path("browser.sh"), "cat \"$1\" > shown").unwrap();
    Outcome::of(sandbox.command("mkfifo").arg("shown")).expect_status(0);
    let open = |browser| {
        Outcome::of(sandbox.command(WHYCPU).args(["report", "in.whycpu", "--open"]).env("BROWSER", browser))
    };
    open("sh browser.sh").expect_status(0);
    assert_contains(&sandbox.text("shown"), "<h1>demo ran 1,000 instructions");
    open("./no-browser").expect_error(2, "state/whycpu/report.html yourself");
}
