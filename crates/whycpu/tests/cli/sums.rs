//! A sum over several functions or threads is not shown as that of one.

use crate::profiles::{counted, function, sampled};
use crate::support::{Sandbox, assert_contains};
use whycpu_profile::{Location, Profile, Site, SourceFile};

/// The text report, with single blanks between its cells.
fn report(profile: &Profile, flags: &[&str]) -> String {
    let sandbox = Sandbox::new();
    sandbox.save("a.whycpu", profile);
    let printed = sandbox.run(&[&["report", "a.whycpu"], flags].concat()).expect_status(0).stdout;
    printed.split(' ').filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_shared_line_names_its_dearest_function_with_its_share() {
    let instances = [("add<short>", 10, 1), ("add<long>", 750, 1), ("add<char>", 240, 1)];
    let mut profile = counted(&instances);
    let file = profile.source_files.add(SourceFile { path: "/nowhere/add.h".into(), text: None });
    let location = Some(profile.locations.add(Location { file, line: 2, inlined: None }));
    for (name, cost, _) in instances {
        let id = function(&mut profile, name);
        let function = &mut profile.functions[id];
        function.sites.push(Site { location, ..Site::at(function.address.unwrap(), cost) });
    }
    assert_contains(&report(&profile, &[]), "1,000 100.0% add.h:2 add<long> 75.0% in it; 2 others\n");
}

#[test]
fn in_mutual_recursion_a_callee_has_its_cost() {
    let stacks = [("main|even", 10, 1), ("main|even|odd", 20, 1), ("main|even|odd|even", 80, 1)];
    for profile in [counted(&stacks), sampled(&stacks)] {
        let printed = report(&profile, &["-f", "odd"]);
        assert_contains(printed.split_once("Callees").unwrap().1, " 80 80.0% ");
    }
}

#[test]
fn a_pool_of_unlike_threads_says_so() {
    let mut profile = sampled(&[("main", 100, 0), ("work", 300, 0)]);
    for activity in &mut profile.sampling.as_mut().unwrap().threads {
        (activity.entry, activity.entry_address) = (Some("run".into()), None);
    }
    assert_contains(&report(&profile, &[]), "worker and 1 other name");
}
