//! Names, lines and stacks that come from a debuginfod server, from the cache, or from Go's own table.

use crate::loads::number;
use crate::support::{Outcome, Sandbox, WHYCPU, named};
use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc;
use whycpu_profile::Profile;

/// A server on loopback that gives `file` for any request. Returns its address, and each request's first line.
fn serve(file: Vec<u8>) -> (String, mpsc::Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, (log, requests)) = (format!("http://{}", listener.local_addr().unwrap()), mpsc::channel());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let _ = log.send(head.into_iter().next().unwrap_or_default());
            let header =
                format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", file.len());
            let _ = stream.write_all(&[header.as_bytes(), &file].concat());
        }
    });
    (address, requests)
}

/// Inspects the stripped program, with a client that has nothing in its cache.
fn inspect(sandbox: &Sandbox, server: &str, flags: &[&str]) -> Outcome {
    let cache = tempfile::tempdir().unwrap();
    let mut whycpu = sandbox.command(WHYCPU);
    whycpu
        .env("DEBUGINFOD_URLS", server)
        .env("DEBUGINFOD_CACHE_PATH", cache.path())
        .env("no_proxy", "127.0.0.1");
    Outcome::of(whycpu.args(["inspect", "-o", "a.whycpu"]).args(flags).args([
        "--",
        "./stripped",
        "work",
        "300",
    ]))
}

fn has_own_lines(profile: &Profile) -> bool {
    profile.source_files.iter().any(|file| file.path.ends_with("/loads.c"))
}

#[test]
#[ignore = "needs debuginfod-find"]
fn debuginfod_is_asked_only_when_wanted_and_believed_only_when_right() {
    let sandbox = Sandbox::new();
    let other_build = std::fs::read(sandbox.compile("loads.c", &["-O0"])).unwrap();
    let program = sandbox.loads();
    Outcome::of(sandbox.command("strip").args(["-o", "stripped", &program])).expect_status(0);
    let (server, requests) = serve(std::fs::read(&program).unwrap());

    inspect(&sandbox, &server, &[]).expect_status(0);
    assert!(!has_own_lines(&sandbox.capture("a.whycpu")) && requests.try_recv().is_err());

    inspect(&sandbox, &server, &["--debuginfod"]).expect_status(0);
    let profile = sandbox.capture("a.whycpu");
    assert!(has_own_lines(&profile) && profile.functions.iter().any(|function| function.name == "main"));
    let id =
        profile.modules.iter().find(|module| module.name == "stripped").unwrap().build_id.as_ref().unwrap();
    assert!(requests.try_iter().any(|request| request.starts_with(&format!("GET /buildid/{id}/debuginfo"))));

    for wrong in [other_build, b"<html>sign in</html>".to_vec()] {
        inspect(&sandbox, &serve(wrong).0, &["--debuginfod"]).expect_status(0);
        assert!(!has_own_lines(&sandbox.capture("a.whycpu")));
    }
}

#[test]
fn debuginfod_without_a_server_is_refused() {
    inspect(&Sandbox::new(), " ", &["--debuginfod"]).expect_error(125, "DEBUGINFOD_URLS");
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs libc6-dbg"]
fn lines_are_the_same_with_a_cold_warm_damaged_or_impossible_cache() {
    let sandbox = Sandbox::new();
    let positions = || {
        sandbox.run(&["exact", "-o", "a.whycpu", "--", "/bin/true"]).expect_status(0);
        let profile = sandbox.capture("a.whycpu");
        let position = |site: &whycpu_profile::Site| {
            let location = &profile.locations[site.location?];
            let inlined = location.inlined.as_ref().map(|inlined| inlined.name.clone());
            Some((site.address, profile.source_files[location.file].path.clone(), location.line, inlined))
        };
        profile
            .functions
            .iter()
            .flat_map(|function| &function.sites)
            .filter_map(position)
            .collect::<BTreeSet<_>>()
    };
    let cold = positions();
    assert!(cold.len() > 1000 && positions() == cold);

    let files: Vec<_> =
        std::fs::read_dir(sandbox.path("cache/whycpu")).unwrap().map(|file| file.unwrap().path()).collect();
    assert!(!files.is_empty());
    for file in files.iter().filter(|file| file.is_file()) {
        let mut bytes = std::fs::read(file).unwrap();
        bytes.iter_mut().skip(100).step_by(997).for_each(|byte| *byte ^= 1);
        std::fs::write(file, bytes).unwrap();
    }
    assert!(positions() == cold);

    std::fs::remove_dir_all(sandbox.path("cache")).unwrap();
    std::fs::write(sandbox.path("cache"), "no folder").unwrap();
    assert!(positions() == cold);
}

#[test]
#[ignore = "needs go"]
fn c_that_go_calls_has_whole_stacks() {
    let sandbox = Sandbox::new();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/calls_c.go");
    let mut go = sandbox.command("go");
    // The sandbox's empty cache would have it compile the runtime anew.
    Outcome::of(go.env_remove("XDG_CACHE_HOME").args(["build", "-o", "calls_c", source])).expect_status(0);
    let summary = sandbox.summary(&["inspect", "--", "./calls_c"]);
    let (samples, whole) = (number(&summary["samples"]), number(&summary["complete_stacks"]));
    assert!(number(&named(&summary["functions"], "count")["inclusive"]) > 0.5 * samples);
    assert!(whole > 0.9 * samples, "{whole} of {samples}");
}
