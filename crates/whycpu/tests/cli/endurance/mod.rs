//! whycpu where things go wrong: it is killed, runs short of something, or meets a target that misleads it.

mod kills;
mod lures;
mod orphans;
mod scribbles;
mod shortages;
mod soak;

use crate::servers::kill;
use crate::support::{Running, Sandbox, WHYCPU, eventually};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::os::unix::process::CommandExt;
use std::process::Stdio;

/// The same number for the same `seed`.
fn random(seed: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(seed)
}

/// Starts whycpu with the words of `line`, and with pipes for its streams.
fn start(sandbox: &Sandbox, line: &str) -> Running {
    let mut whycpu = sandbox.command(WHYCPU);
    whycpu.args(line.split(' ')).process_group(0);
    Running::start(whycpu.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()))
}

/// Waits for whycpu and for all that hold its stderr, and gives the status and what they said there.
#[track_caller]
fn finish(mut whycpu: Running) -> (Option<i32>, String) {
    let errors = whycpu.0.stderr.take().unwrap();
    let reader = std::thread::spawn(|| std::io::read_to_string(errors).unwrap());
    eventually(|| reader.is_finished().then_some(()).ok_or("whycpu runs on".to_owned()));
    let errors = reader.join().unwrap();
    assert!(!errors.contains("panicked"), "{errors}");
    (whycpu.0.wait().unwrap().code(), errors)
}

/// Checks that whycpu has ended with the status of `success`, or has failed and said why.
#[track_caller]
fn expect_result_or_reason((status, errors): &(Option<i32>, String), success: i32) {
    let has_reason = matches!(status, Some(2 | 125)) && errors.contains("whycpu: ");
    assert!(
        (*status == Some(success) || has_reason) && !errors.contains("was ended by signal"),
        "{status:?}: {errors}"
    );
}
