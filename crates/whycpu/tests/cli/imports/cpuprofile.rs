//! The `.cpuprofile` of Chrome and Node.

use super::{costs_in, figures, open};
use crate::exports::output;
use crate::support::Sandbox;
use serde_json::{Value, json};

fn example() -> Value {
    let node = |id: u32, name: &str, url: &str, children: &[u32]| {
        let frame = json!({"functionName": name, "url": url, "lineNumber": id, "columnNumber": 0});
        json!({"id": id, "callFrame": frame, "hitCount": 1, "children": children})
    };
    let nodes = [
        node(3, "parse", "file:///my%20app/a.js", &[]),
        node(1, "(root)", "", &[2, 4]),
        node(2, "", "file:///my%20app/a.js", &[3]),
        node(4, "(idle)", "", &[]),
    ];
    // The third sample was taken before the second.
    json!({"nodes": nodes, "startTime": 1000, "endTime": 2000, "samples": [3, 4, 2, 3], "timeDeltas": [100, 300, -100, 500]})
}

#[test]
fn a_sample_lasts_until_the_next() {
    let summary = open(example().to_string()).json();
    assert_eq!(figures(&summary, "(anonymous) a.js:3"), [Some(1), Some(3), None]);
    let times = costs_in(&summary, "wall_ns");
    assert_eq!(Vec::from_iter(times.into_values()), [[100_000, 500_000], [400_000; 2], [400_000; 2]]);
}

#[test]
fn nodes_that_form_no_tree_are_refused() {
    for (pointer, value, message) in [
        ("/nodes/0/children", json!([1]), "circle"),
        ("/nodes/3/children", json!([3]), "two parents"),
        ("/samples/0", json!(9), "node 9"),
        ("/timeDeltas", json!([1]), "4 samples, but times for 1"),
        ("/nodes", json!(7), "damaged .cpuprofile"),
    ] {
        let mut file = example();
        *file.pointer_mut(pointer).unwrap() = value;
        open(file.to_string()).expect_error(2, message);
    }
}

#[test]
#[ignore = "needs Node.js"]
fn each_sample_of_node_counts_for_its_function() {
    let sandbox = Sandbox::new();
    let script = "function fib(n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); } \
                  const start = process.cpuUsage(); while (process.cpuUsage(start).user < 500000) fib(25);";
    output(
        &sandbox,
        &format!("$WHYCPU_TOOLS/node/bin/node --cpu-prof --cpu-prof-name=a.cpuprofile -e '{script}'"),
    );
    let (file, summary) = (sandbox.json("a.cpuprofile"), sandbox.summary(&["report", "a.cpuprofile"]));
    let [nodes, samples] = ["nodes", "samples"].map(|field| file[field].as_array().unwrap());
    let is_fib =
        |id: &&Value| nodes.iter().any(|it| it["id"] == **id && it["callFrame"]["functionName"] == "fib");
    assert_eq!(summary["samples"], samples.len());
    assert_eq!(figures(&summary, "fib")[0], Some(samples.iter().filter(is_fib).count() as u64));
}
