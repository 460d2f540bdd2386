//! Ruby's methods and lines, interpreted and under YJIT, in the oldest and the newest version.

use crate::loads::{self, share};
use crate::scripts::{expect_backtrace, expect_split, inspect_whole, interpreters, sandbox_with};
use crate::support::{Outcome, assert_contains};
use std::path::PathBuf;

const FILE: &str = "loads.rb";

/// Each Ruby, with no flag and with YJIT.
fn rubies() -> impl Iterator<Item = (PathBuf, Option<&'static str>)> {
    interpreters("ruby", "4.0").into_iter().flat_map(|ruby| [(ruby.clone(), None), (ruby, Some("--yjit"))])
}

#[test]
#[ignore = "needs the Rubies that .ci/run installs"]
fn two_callers_of_one_leaf_get_their_shares() {
    let sandbox = sandbox_with(FILE);
    for (ruby, flag) in rubies() {
        let target = loads::start(sandbox.command(&ruby).args(flag).args([FILE, "split"]));
        let names = ["Shop::Cart#parse", "Shop::Cart.render", "Shop.leaf"];
        expect_split(&sandbox, &inspect_whole(&sandbox, &target, (&ruby, flag)), FILE, names);
    }
}

#[test]
#[ignore = "needs the Rubies that .ci/run installs"]
fn stacks_are_whole_under_blocks_exceptions_fibers_and_extensions() {
    let sandbox = sandbox_with(FILE);
    for (ruby, flag) in rubies() {
        let target = loads::start(sandbox.command(&ruby).args(flag).args([FILE, "chores"]));
        let (summary, context) = inspect_whole(&sandbox, &target, (&ruby, flag));
        assert!(share(&summary, "Shop::Chores#chores") > 0.5, "{context}");
        assert!(share(&summary, "block in Shop::Chores#chores") > 0.0, "{context}");
    }
}

#[test]
#[ignore = "needs the Rubies that .ci/run installs"]
fn brief_methods_that_no_read_of_the_stack_finds_are_named_with_their_class() {
    let sandbox = sandbox_with(FILE);
    for ruby in interpreters("ruby", "4.0") {
        let target = loads::start(sandbox.command(&ruby).args([FILE, "crowd"]));
        let (summary, context) = inspect_whole(&sandbox, &target, &ruby);
        let tasks: f64 = (0..2000).map(|number| share(&summary, &format!("Shop::Crowd#task{number}"))).sum();
        assert!(tasks > 0.8, "{tasks} in {context}");
    }
}

#[test]
#[ignore = "needs root, to make namespaces, and the Rubies that .ci/run installs"]
fn in_a_container_stacks_agrees_with_ruby_s_own_backtrace() {
    let sandbox = sandbox_with(FILE);
    for (ruby, flag) in rubies() {
        let target = loads::start(sandbox.isolated(&ruby).args(flag).args([FILE, "stuck"]));
        let names = ["block in Shop::Shelf#wait", "Shop::Shelf#wait", "block in <main>"];
        expect_backtrace(&sandbox, &target, FILE, names);
    }
}

#[test]
#[ignore = "needs Ruby"]
fn the_standard_library_is_not_blamed() {
    let sandbox = sandbox_with(FILE);
    let target = loads::start(sandbox.command("/usr/bin/ruby").args([FILE, "library"]));
    let (summary, context) = inspect_whole(&sandbox, &target, "library");
    assert!(share(&summary, "Shellwords.shellsplit") > 0.5, "{context}");
    assert_eq!(summary["culprit"]["function"], "Shop::Shelf#library", "{context}");
}

#[test]
#[ignore = "needs Ruby"]
fn an_unknown_version_is_told_and_keeps_its_native_frames() {
    const PATCH: &str = r##"library = File.binread(File.read("/proc/self/maps")[%r{/\S+/libruby\S+}])
        File.binwrite("libruby.so", library.gsub("#{RUBY_VERSION}\0", "9#{RUBY_VERSION[1..]}\0"))"##;
    let sandbox = sandbox_with(FILE);
    Outcome::of(sandbox.command("/usr/bin/ruby").args(["-e", PATCH])).expect_status(0);
    let mut ruby = sandbox.command("/usr/bin/ruby");
    ruby.env("LD_PRELOAD", sandbox.path("libruby.so")).args(["--disable-gems", FILE, "split"]);
    let summary = sandbox.inspect_busy(&loads::start(&mut ruby));
    assert_contains(&summary["caveats"].to_string(), "whycpu reads only Ruby 3.1 to 4.0");
    assert!(share(&summary, "rb_vm_exec") > 0.9 && share(&summary, "Shop.leaf") == 0.0);
}
