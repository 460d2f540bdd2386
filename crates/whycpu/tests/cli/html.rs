//! The HTML report. What it does in a browser is tested by `tests/readers/page.js`.

use crate::support::{Outcome, Sandbox, WHYCPU, assert_contains};
use crate::{kept_captures, profiles};
use std::fs;
use whycpu_profile::{Id, Profile};

fn write_page(sandbox: &Sandbox, name: &str, profile: &Profile) {
    sandbox.save(&format!("{name}.whycpu"), profile);
    sandbox.run(&["report", &format!("{name}.whycpu"), "-o", &format!("{name}.html")]).expect_status(0);
}

#[test]
#[ignore = "needs Chromium and playwright-core"]
fn the_page_works_in_chromium() {
    let sandbox = Sandbox::new();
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

    sandbox.save("old.whycpu", &profiles::counted(&[("main|parse|scan", 400, 1), ("work", 200, 0)]));
    sandbox.save("new.whycpu", &profiles::counted(&[("main|parse|scan", 800, 1), ("work", 100, 0)]));
    sandbox.run(&["diff", "old.whycpu", "new.whycpu", "-o", "diff.html"]).expect_status(0);
    for name in kept_captures::names() {
        sandbox
            .run(&["report", &kept_captures::path(&name), "-o", &format!("real-{name}.html")])
            .expect_status(0);
    }
    sandbox.reader("page.js", &[]);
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
