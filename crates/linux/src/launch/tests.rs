use super::*;
use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::process::Command;

fn hold(words: &[&str], fixed_addresses: bool) -> Result<Held, LaunchError> {
    let command: Vec<OsString> = words.iter().map(Into::into).collect();
    Held::spawn(&Launch { command: &command, fixed_addresses })
}

fn run(words: &[&str]) -> Result<Status, LaunchError> {
    hold(words, false)?.release().wait()
}

/// Written by another process, since a fork by a parallel test would keep our descriptor open for writing.
fn install(folder: &Path, name: &str, mode: &str, content: &[u8]) -> String {
    let (draft, file) = (folder.join("draft"), folder.join(name));
    fs::write(&draft, content).unwrap();
    assert!(Command::new("install").args(["-m", mode]).args([&draft, &file]).status().unwrap().success());
    file.to_str().unwrap().into()
}

#[test]
fn the_status_is_passed_on_as_a_shell_would() {
    assert_eq!(run(&["sh", "-c", "exit 7"]).unwrap().exit_code(), 7);
    assert_eq!(run(&["sh", "-c", "kill -KILL $$"]).unwrap().exit_code(), 137);
    assert_eq!(run(&["sh", "-c", "kill -40 $$"]).unwrap(), Status::Signalled(40));
}

#[test]
fn each_failure_has_its_status_and_advice() {
    let folder = tempfile::tempdir().unwrap();
    let file = |name, mode, content| install(folder.path(), name, mode, content);
    let cases = [
        ("no-such-command-anywhere".to_owned(), 127, "on PATH"),
        (String::new(), 127, "on PATH"),
        ("/no/such/file".to_owned(), 127, "no such file"),
        (file("orphan", "755", b"#!/no/such/shell\n"), 127, "interpreter"),
        (file("plain", "644", b"#!/bin/sh\n"), 126, "chmod +x"),
        (file("junk", "755", b"\0\x01junk"), 126, "no program for this machine"),
        (folder.path().to_str().unwrap().to_owned(), 126, "folder"),
    ];
    for (program, code, advice) in cases {
        let error = run(&[&program]).unwrap_err();
        assert_eq!(error.exit_code(), code, "{error}");
        assert!(error.to_string().contains(advice), "{error}");
    }
}

#[test]
fn a_command_that_is_not_released_never_runs() {
    let folder = tempfile::tempdir().unwrap();
    let proof = folder.path().join("ran");
    drop(hold(&["touch", proof.to_str().unwrap()], false).unwrap());
    assert!(!proof.exists());
}

#[test]
fn the_command_gets_the_signals_and_descriptors_that_it_would_get_directly() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("state");
    let script = format!("exec >{file:?}; grep -E 'Sig(Ign|Blk)' /proc/self/status; ls /proc/self/fd");
    Command::new("sh").args(["-c", &script]).status().unwrap();
    let direct = fs::read_to_string(&file).unwrap();
    run(&["sh", "-c", &script]).unwrap();
    let launched = fs::read_to_string(&file).unwrap();
    let descriptors = |state: &str| state.lines().skip(2).map(str::to_owned).collect::<Vec<_>>();
    assert_eq!(descriptors(&launched), descriptors(&direct));
    let ignored = launched.lines().find_map(|line| line.strip_prefix("SigIgn:\t")).unwrap();
    let ignores_pipe = u64::from_str_radix(ignored, 16).unwrap() >> (libc::SIGPIPE - 1) & 1 == 1;
    assert_eq!(ignores_pipe, crate::startup::Startup::get().ignored(nix::sys::signal::SIGPIPE));
    assert!(launched.starts_with("SigBlk:\t0000000000000000"), "{launched}");
}

#[test]
fn fixed_addresses_apply_to_the_command_alone() {
    let before = nix::sys::personality::get().unwrap();
    let held = hold(&["grep", "-q", "^...4", "/proc/self/personality"], true).unwrap();
    let fixed = held.addresses_fixed();
    assert_eq!(held.release().wait().unwrap() == Status::Exited(0), fixed);
    assert_eq!(nix::sys::personality::get().unwrap(), before);
}

#[test]
fn a_32_bit_program_is_recognised() {
    let folder = tempfile::tempdir().unwrap();
    let old = install(folder.path(), "old", "755", b"\x7fELF\x01\x01\x01");
    assert_eq!(Obstacle::of(old.as_ref()), Some(Obstacle::ThirtyTwoBit));
    assert_eq!(Obstacle::of("/bin/sh".as_ref()), None);
}
