//! Other tools' files: from their real producers, whose viewers must agree, and written by hand.

mod callgrind;
mod cpuprofile;
mod folded;
mod pprof;

use crate::exports::{Costs, assert_agrees, examples, exported, output, summed};
use crate::support::{Outcome, Sandbox, named};
use serde_json::Value;
use std::fs;

/// What `report` makes of a file that holds `contents`.
fn open(contents: impl AsRef<[u8]>) -> Outcome {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("in"), contents).unwrap();
    sandbox.run(&["report", "in", "--format", "json"])
}

/// The own and the inclusive `cost` of each function of a summary. What is unknown counts as 0.
fn costs_in(summary: &Value, cost: &str) -> Costs {
    summed(summary["functions"].as_array().unwrap().iter().map(|row| {
        let costs = ["self", "inclusive"].map(|field| row["costs"][cost][field].as_u64().unwrap_or(0));
        (row["name"].as_str().unwrap(), costs)
    }))
}

/// The own cost, the inclusive cost and the calls of the function `name`.
fn figures(summary: &Value, name: &str) -> [Option<u64>; 3] {
    ["self", "inclusive", "calls"].map(|field| named(&summary["functions"], name)[field].as_u64())
}

#[test]
fn our_own_exports_open_with_the_same_figures_gzipped_or_not() {
    for profile in examples() {
        for (file, other_form) in [
            ("callgrind.out", "gzip -c"),
            ("a.folded", "gzip -c"),
            ("a.pprof", "gzip -dc"),
            ("a.whycpu", "gzip -c"),
        ] {
            let sandbox = exported(&profile, file);
            output(&sandbox, &format!("{other_form} < {file} > other"));
            for file in [file, "other"] {
                // By way of a capture, which must hold all that was read.
                sandbox
                    .run(&["report", file, "-o", "b.whycpu", "-o", "b.html", "-o", "b.pprof"])
                    .expect_status(0);
                let opened = sandbox.capture("b.whycpu");
                assert_eq!(opened.total_cost(), profile.total_cost(), "{file}");
                let names: Vec<_> =
                    opened.functions.iter().map(|it| it.name.replace("u8, 4", "u8; 4")).collect();
                let rows = names.iter().zip(opened.sums().function_totals());
                assert_agrees(&summed(rows.map(|(name, it)| (&**name, [it.own, it.inclusive]))), &profile);
            }
        }
    }
}

#[test]
fn a_damaged_or_oversized_file_is_refused() {
    let sandbox = Sandbox::new();
    output(&sandbox, "seq 100000 | sed 's/^/main;f/; s/$/ 1/' > big; gzip -c big | head -c 50000 > cut.gz");
    sandbox.run(&["report", "cut.gz"]).expect_error(2, "truncated or damaged gzip");
    fs::File::options().write(true).open(sandbox.path("big")).unwrap().set_len(1 << 40).unwrap();
    sandbox.run(&["report", "big"]).expect_error(2, "limit of 1 GiB");
    open("Dear reader,\nthis is a letter.\n").expect_error(2, "nor a perf.data, pprof, callgrind");
}
