//! How targets are found, and what their processes and threads are called.

use crate::loads::start;
use crate::python::interpreters;
use crate::servers::Service;
use crate::support::{Running, Sandbox, WHYCPU, assert_contains, eventually, named};
use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

/// Starts a shell script whose name is too long for the kernel, and that no other test has.
fn script(sandbox: &Sandbox, stem: &str) -> (Running, String) {
    let name = format!("{stem}-reconciler-{}.sh", std::process::id());
    std::fs::write(sandbox.path(&name), "echo ready; read line").unwrap();
    (start(sandbox.command("sh").args(["-e", &name])), name)
}

#[test]
fn a_script_s_name_finds_its_process_and_several_targets_are_measured_together() {
    let sandbox = Sandbox::new();
    let [(first, name), (second, _)] = ["stock", "price"].map(|stem| script(&sandbox, stem));
    let tids = |targets: &[&str]| {
        let summary = sandbox.summary(&[&["inspect", "--for", "50ms"], targets].concat());
        let threads = summary["threads"].as_array().unwrap().iter();
        threads.map(|thread| thread["tid"].to_string()).collect::<BTreeSet<_>>()
    };
    assert_eq!(tids(&[&name]), [first.pid()].into());
    assert_eq!(tids(&[sandbox.path(&name).to_str().unwrap(), &first.pid()]), [first.pid()].into());
    assert_eq!(tids(&[&name, &second.pid()]), [first.pid(), second.pid()].into());
    sandbox.run(&["inspect", &format!("elsewhere/{name}")]).expect_error(2, "no process is named");
    sandbox.run(&["inspect", &name, "no-such-process"]).expect_error(2, "no-such-process");
    sandbox.run(&["exact", &name, &second.pid()]).expect_error(2, "takes one target");
}

#[test]
fn a_name_that_the_kernel_cuts_is_shown_whole() {
    let sandbox = Sandbox::new();
    let name = "warehouse-inventory-service";
    std::fs::rename(sandbox.loads(), sandbox.path(name)).unwrap();
    let target = start(sandbox.command(sandbox.path(name)).arg("later"));
    let summary = sandbox.summary(&["inspect", &target.pid(), "--for", "50ms"]);
    assert_eq!(summary["target"], name);
    assert_eq!(named(&summary["threads"], name)["tid"].to_string(), target.pid());
}

#[test]
fn watch_says_that_nothing_matches_yet() {
    let sandbox = Sandbox::new();
    let mut watching =
        Running::start(sandbox.command(WHYCPU).args(["watch", "no-such-process"]).stderr(Stdio::piped()));
    let first = BufReader::new(watching.0.stderr.take().unwrap()).lines().next().unwrap().unwrap();
    assert_contains(&first, "Nothing matches yet: no process is named \"no-such-process\"");
}

#[test]
#[ignore = "needs the interpreters that .ci/run installs"]
fn python_s_threads_have_the_names_that_the_script_gave() {
    let program = "
import threading
event = threading.Event()
plain, renamed, crowded = (threading.Thread(target=event.wait, name=f'première-facturation-{n}') for n in range(3))
vars(renamed)
for n in range(200): setattr(crowded, f'field{n}', n)
for thread in plain, renamed, crowded: thread.start()
renamed.name = 'renamed-after-its-start'
print('ready', flush=True)
event.wait()";
    let sandbox = Sandbox::new();
    for python in interpreters() {
        let target = start(sandbox.command(&python).args(["-c", program]));
        let threads = sandbox.summary(&["inspect", &target.pid(), "--for", "200ms"])["threads"].to_string();
        for name in ["première-facturation-0", "renamed-after-its-start", "première-facturation-2"] {
            assert!(threads.contains(name), "{python}: {threads}");
        }
    }
}

#[test]
#[ignore = "needs Redis"]
fn a_title_is_printed_and_goes_into_files_only_with_the_arguments() {
    let sandbox = Sandbox::new();
    let service = Service::redis(&sandbox);
    let (pid, title) = (service.process.pid(), format!("redis-server 127.0.0.1:{}", service.port));
    for flags in [&[][..], &["--keep-args"]] {
        let line = ["inspect", &pid, "--for", "50ms", "-o", "a.whycpu", "-o", "a.txt"];
        eventually(|| {
            let printed = sandbox.run(&[&line, flags].concat()).expect_status(0).stdout;
            if printed.contains(&title) { Ok(()) } else { Err(printed) }
        });
        let files = [sandbox.text("a.txt"), format!("{:?}", sandbox.capture("a.whycpu"))];
        assert_eq!(files.map(|file| file.contains(&title)), [!flags.is_empty(); 2]);
    }
}
