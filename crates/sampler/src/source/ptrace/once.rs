//! Stops some running threads once each.

use super::worker::copy_stack;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};
use whycpu_linux::perf::{MAX_STACK_BYTES, StackCopy};
use whycpu_linux::ptrace::{self, Pauser};

/// How long a thread gets to stop. It needs a CPU for that.
const STOP_TIMEOUT: Duration = Duration::from_secs(2);
/// Another thread of whycpu may swallow the signal that announces a stop, so none is waited for longer than this.
const POLL_INTERVAL: Duration = Duration::from_micros(200);

/// When a stopped thread goes on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Release {
    /// As soon as its stack has been copied.
    AtOnce,
    /// Once the copy has been dealt with, so that what it points to is still there.
    Afterwards,
}

/// Gives `take` the stack of each of `tids`, and tells why some could not be stopped.
pub fn stop_each(tids: &[u32], release: Release, mut take: impl FnMut(u32, StackCopy)) -> Option<String> {
    let (sender, copies) = mpsc::channel();
    // A tracer that ends lets go of every thread, also of one that has not stopped in time.
    let trace = move || {
        Pauser::prepare();
        let (mut pauser, mut buffer, mut refusal) =
            (Pauser::default(), vec![0; MAX_STACK_BYTES as usize], None);
        let mut collect = |pauser: &mut Pauser, deadline| {
            while let Some(paused) = pauser.next(deadline) {
                let (done, is_done) = mpsc::channel::<()>();
                let _ = sender.send((paused.tid, copy_stack(&paused, &mut buffer), done));
                if release == Release::Afterwards {
                    let _ = is_done.recv();
                }
            }
        };
        for &tid in tids {
            match pauser.request(tid) {
                Err(ptrace::Error::Refused(error)) if !ptrace::Tracee(tid).is_zombie() => {
                    refusal = Some(ptrace::explain_refusal(tid, &error));
                }
                _ => collect(&mut pauser, Instant::now()),
            }
        }
        let deadline = Instant::now() + STOP_TIMEOUT;
        while !pauser.is_idle() && Instant::now() < deadline {
            collect(&mut pauser, Instant::now() + POLL_INTERVAL);
        }
        refusal.or((!pauser.is_idle()).then(|| "they got no CPU in time".to_owned()))
    };
    thread::scope(|scope| match thread::Builder::new().name("ptrace".into()).spawn_scoped(scope, trace) {
        Ok(tracer) => {
            copies.into_iter().for_each(|(tid, copy, _done)| take(tid, copy));
            tracer.join().ok().flatten()
        }
        Err(error) => Some(error.to_string()),
    })
}
