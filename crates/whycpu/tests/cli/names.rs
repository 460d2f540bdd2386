//! Names and lines that come from a debuginfod server or from the cache, and those of code that was split or moved.

use crate::loads;
use crate::support::{Outcome, Sandbox, WHYCPU, assert_contains, named};
use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc;
use whycpu_profile::Profile;

const PATIENT: &[&str] = &["--debuginfod", "--debuginfod-wait", "5m"];

/// A server on loopback that gives `file` for any request. Returns its address, and each request's first line.
fn serve(file: Vec<u8>) -> (String, mpsc::Receiver<String>) {
    serve_with("200 OK", file, || {})
}

/// The same with any `status`, once `pause` has returned.
fn serve_with(
    status: &'static str,
    file: Vec<u8>,
    pause: impl Fn() + Send + 'static,
) -> (String, mpsc::Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, (log, requests)) = (format!("http://{}", listener.local_addr().unwrap()), mpsc::channel());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let _ = log.send(head.into_iter().next().unwrap_or_default());
            pause();
            let header =
                format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", file.len());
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

    inspect(&sandbox, &server, PATIENT).expect_status(0);
    let profile = sandbox.capture("a.whycpu");
    assert!(has_own_lines(&profile) && profile.functions.iter().any(|function| function.name == "main"));
    let id =
        profile.modules.iter().find(|module| module.name == "stripped").unwrap().build_id.as_ref().unwrap();
    assert!(requests.try_iter().any(|request| request.starts_with(&format!("GET /buildid/{id}/debuginfo"))));

    for wrong in [other_build, b"<html>sign in</html>".to_vec()] {
        inspect(&sandbox, &serve(wrong).0, PATIENT).expect_status(0);
        assert!(!has_own_lines(&sandbox.capture("a.whycpu")));
    }
}

#[test]
#[ignore = "needs debuginfod-find"]
fn a_server_that_fails_or_stalls_is_named_and_a_late_one_still_gives_names() {
    let sandbox = Sandbox::new();
    let program = sandbox.loads();
    Outcome::of(sandbox.command("strip").args(["-o", "stripped", &program])).expect_status(0);
    let caveats = |server: &str, flags| {
        inspect(&sandbox, server, flags).expect_status(0);
        sandbox.capture("a.whycpu").caveats.join("\n")
    };
    let failed = caveats(&serve_with("503 Service Unavailable", Vec::new(), || {}).0, PATIENT);
    assert_contains(&failed, "HTTP status 503");
    assert!(!failed.contains("add --debuginfod"), "{failed}");
    assert!(
        !caveats(&serve_with("404 Not Found", Vec::new(), || {}).0, PATIENT).contains("gave no debug file")
    );

    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let stalled = caveats(
        &format!("http://{}", silent.local_addr().unwrap()),
        &["--debuginfod", "--debuginfod-wait", "100ms"],
    );
    assert_contains(&stalled, "did not answer in time");

    let pause = || std::thread::sleep(std::time::Duration::from_secs(1));
    caveats(&serve_with("200 OK", std::fs::read(&program).unwrap(), pause).0, PATIENT);
    let profile = sandbox.capture("a.whycpu");
    assert!(has_own_lines(&profile) && profile.functions.iter().any(|function| function.name == "main"));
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
            Some((
                site.position.address()?.0,
                profile.source_files[location.file].path.clone(),
                location.line,
                inlined,
            ))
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
#[cfg(target_arch = "x86_64")]
fn a_body_that_gcc_split_off_counts_as_its_function() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("names/outlined.c", &["-O2"]);
    assert_contains(&Outcome::of(sandbox.command("nm").arg(&program)).stdout, "checked.part.0");
    for command in [&["exact"][..], &["exact", "--engine", "step"], &["trace"]] {
        let summary = sandbox.summary(&[command, &["--", &program]].concat());
        assert_eq!(named(&summary["functions"], "checked")["calls"], 300, "{command:?}");
        assert!(!summary.to_string().contains(".part"), "{command:?}");
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn code_that_was_copied_over_its_file_keeps_its_names_and_other_code_gets_none() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("names/remapped.c", &[]);
    for place in ["anonymous", "memfd", "other"] {
        let running = loads::start(sandbox.command(&program).args([place, "1000000"]));
        let attached = sandbox.inspect_busy(&running);
        drop(running);
        let launched =
            ["inspect", "exact"].map(|command| sandbox.summary(&[command, "--", &program, place, "200"]));
        for summary in launched.iter().chain([&attached]) {
            let hottest = &summary["functions"][0];
            if place == "other" {
                assert_eq!(hottest["module"], "[jit]");
            } else {
                assert_eq!(hottest["name"], "work", "{place}");
            }
        }
    }
}
