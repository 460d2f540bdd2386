//! Captures that releases have written open whole. Each lies in `tests/captures` with the JSON summary and the folded
//! stacks that its release made of it, and none of those files is ever written again. A summary may lack the
//! fields that are a judgement on the figures, such as `culprit`.

use crate::support::{Sandbox, assert_contains};
use serde_json::Value;
use std::fs;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/captures");

/// Their names, without `.whycpu`.
pub fn names() -> Vec<String> {
    let files = fs::read_dir(FOLDER).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let names: Vec<String> =
        files.filter_map(|file| Some(file.strip_suffix(".whycpu")?.to_owned())).collect();
    assert!(names.len() >= 15, "{names:?}");
    names
}

pub fn path(name: &str) -> String {
    format!("{FOLDER}/{name}.whycpu")
}

/// `now` without the fields that `then` lacks, since a summary may gain fields.
fn without_new_fields(now: &Value, then: &Value) -> Value {
    match (now, then) {
        (Value::Object(now), Value::Object(then)) => now
            .iter()
            .filter_map(|(key, value)| Some((key.clone(), without_new_fields(value, then.get(key)?))))
            .collect(),
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => {
            now.iter().zip(then).map(|(now, then)| without_new_fields(now, then)).collect()
        }
        _ => now.clone(),
    }
}

#[test]
fn each_gives_the_summary_and_the_stacks_of_its_release_also_once_saved_again() {
    let sandbox = Sandbox::new();
    for name in names() {
        let expected = |extension| fs::read_to_string(format!("{FOLDER}/{name}.{extension}")).unwrap();
        sandbox.run(&["report", &path(&name), "-o", "again.whycpu"]).expect_status(0);
        for capture in [&path(&name), "again.whycpu"] {
            let then: Value = serde_json::from_str(&expected("json")).unwrap();
            assert_eq!(without_new_fields(&sandbox.summary(&["report", capture]), &then), then, "{name}");
            if !name.starts_with("stat") {
                let folded = sandbox.run(&["report", capture, "--format", "folded"]).expect_status(0).stdout;
                assert_eq!(folded, expected("folded"), "{name}");
            }
        }
    }
}

#[test]
fn what_no_summary_holds_is_there_too() {
    let sandbox = Sandbox::new();
    let printed = |name, flags: &[&str]| {
        sandbox.run(&[&["report", &path(name)], flags].concat()).expect_status(0).stdout
    };
    assert_contains(&printed("exact-v1", &["-f", "leaf"]), "void leaf(void) { sink++; }");
    assert_contains(&printed("exact-regions-v1", &["-f", "copy"]), "rep movsq");
    assert_contains(&printed("inspect-python-v1", &["-f", "heavy"]), "/tmp/demo/work.py");
    assert_contains(&printed("trace-v1", &[]), "Slowest calls");
    assert_contains(&printed("trace-regions-v1", &["--calls", "--lines"]), "rich.c:6");
}

#[test]
fn version_1_does_not_claim_to_know_what_lines_cost_with_their_callees() {
    let sandbox = Sandbox::new();
    let summary = sandbox.summary(&["report", &path("exact-regions-v1"), "-f", "_start"]);
    let code = &summary["annotated"][0];
    assert!(
        code["call_sites"].is_null()
            && code["lines"][0]["inclusive"].is_null()
            && code["lines"][0]["self"].is_u64()
    );
    sandbox
        .run(&["report", &path("exact-regions-v1"), "-f", "twice"])
        .expect_error(2, "_start (it is inlined there)");
}
