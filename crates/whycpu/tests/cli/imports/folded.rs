//! Folded stacks.

use super::{figures, open};
use crate::exports::exported;
use crate::profiles;
use crate::support::{Sandbox, assert_contains, named};
use std::fs;

#[test]
fn line_ends_spacing_and_encoding_make_no_difference() {
    let plain = "main;parse 30\nmain;parse;parse 5\nmain;render 10\nmain;parse 1\n";
    let utf16: Vec<u8> = format!("\u{feff}{plain}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let loose = "\u{feff}# by hand\r\n\r\nmain; parse\t30.0 \r\nmain;parse;parse  5\r\nmain;render; 10\r\nmain;parse 1";
    for contents in [plain.as_bytes(), &utf16, loose.as_bytes(), plain.replace('\n', "\r").as_bytes()] {
        let summary = open(contents).json();
        assert_eq!(summary["samples"], 46);
        assert_eq!(figures(&summary, "parse"), [Some(36), Some(36), None]);
        assert_eq!(figures(&summary, "main"), [Some(0), Some(46), None]);
    }
}

#[test]
fn the_marks_of_py_spy_and_stackcollapse_are_understood() {
    let lines = "<module> (app.py:6);work (lib/a.py:5) 3\n<module> (app.py:7);work (lib/a.py:9) 4\n 2\n\
                 java;Map.get_[j];hash_[i];do_fault_[k] 1\n";
    let summary = open(lines).json();
    let function = |name| named(&summary["functions"], name);
    assert_eq!((&function("work")["self"], &function("work")["module"]), (&7.into(), &"a.py".into()));
    assert_eq!(function("do_fault")["module"], "[kernel]");
    assert_eq!(function("hash")["inlined"], true);
    assert!(function("Map.get")["module"].is_null());
    assert_eq!(function("[no stack]")["self"], 2);
}

#[test]
fn fractions_are_scaled_and_other_counts_refused() {
    let summary = open("a;b 0.25\na 1.5\n").json();
    assert_eq!(figures(&summary, "a"), [Some(150), Some(175), None]);
    assert_contains(&summary["caveats"].to_string(), "multiplied by 100");
    open("a;b 3\na;c 1,200\n").expect_error(2, "line 2");
    open("a;b 3 4\na;c 1 0\n").expect_error(2, "two counts");
    open("a 18446744073709551615\nb 1\n").expect_error(2, "too large");
}

#[test]
fn against_a_capture_they_count_what_it_counts() {
    let sandbox = exported(&profiles::example(), "a.folded");
    fs::write(sandbox.path("a.folded"), sandbox.text("a.folded") + "main;parse 7\n").unwrap();
    let summary = sandbox.summary(&["diff", "in.whycpu", "a.folded"]);
    assert_eq!((&summary["unit"], &summary["total"]["change"]), (&"instructions".into(), &7.into()));
    assert_eq!(summary["functions"][0]["name"], "parse");
    assert_eq!(summary["functions"].as_array().unwrap().len(), 2);
}

#[test]
fn an_export_past_its_limit_keeps_the_total_and_each_own_cost() {
    let sandbox = Sandbox::new();
    let name = |number: u64| format!("function_number_{number}");
    let recursive =
        (1..400).map(|depth| format!("main;{}leaf 3\n", "parse_expression;parse_term;".repeat(depth)));
    let recursive: String = recursive.collect();
    let frames = |path: u64| Vec::from_iter((0..8).map(|level| name(10 * level + (path >> (2 * level) & 3))));
    let wide: String = (0..20_000)
        .map(|path| {
            format!(
                "main;{} {}\n",
                frames(path).join(";"),
                if path % 10 == 0 { 100_000 } else { 1 + path % 7 }
            )
        })
        .collect();
    for (lines, said) in [(recursive, "recursion is folded."), (wide, "merged under [folded]")] {
        fs::write(sandbox.path("in"), &lines).unwrap();
        let export = |limit| sandbox.run(&["report", "in", "-q", "-o", "a.folded", "--folded-limit", limit]);
        assert_eq!(export("0").stderr, "");
        assert_eq!(sandbox.text("a.folded").len(), lines.len());
        export("1").expect_error(0, said);
        assert!(sandbox.text("a.folded").len() < 1_000_000);
        let [mut before, mut after] =
            ["in", "a.folded"].map(|file| super::costs_in(&sandbox.summary(&["report", file]), "samples"));
        if said.contains("merged") {
            assert_eq!(before["main"], after["main"]);
            for costs in [&mut before, &mut after] {
                costs.retain(|_, [own, inclusive]| std::mem::replace(inclusive, 0) > 0 && *own > 0);
            }
        }
        assert_eq!(before, after);
    }
}
