//! The time and memory that a command and all its processes used.
#![allow(unsafe_code)]

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{io, thread};
use whycpu_linux::process::Process;

/// What one run, or the typical run, used.
#[derive(Clone, Debug)]
pub struct Usage {
    pub wall: Duration,
    /// User and kernel time, with that of every process that was waited for.
    pub cpu: Duration,
    /// The larger of two floors: the peak resident size of the largest process, and the highest sum of
    /// proportional sizes over all processes, which counts a page that they share once.
    pub peak_bytes: u64,
    /// A hash of the standard output of a watched run.
    pub output_hash: Option<u64>,
}

/// Starts `command` by a real fork: after a vfork, the kernel would charge it our own peak memory.
pub fn spawn(mut command: Command) -> io::Result<Child> {
    // SAFETY: the hook does nothing.
    unsafe { command.pre_exec(|| Ok(())) }.spawn()
}

pub fn wait(child: Child, started: Instant, watch_memory: bool) -> io::Result<(ExitStatus, Usage)> {
    let ended = AtomicBool::new(false);
    thread::scope(|scope| {
        let watcher = watch_memory.then(|| scope.spawn(|| peak_of_tree(child.id(), &ended)));
        let mut status = 0;
        // SAFETY: all zeros are a valid `rusage`, and both pointers outlive the call.
        let (waited, used) = unsafe {
            let mut used = std::mem::zeroed::<libc::rusage>();
            (
                nix::errno::Errno::result(libc::wait4(child.id().cast_signed(), &mut status, 0, &mut used)),
                used,
            )
        };
        let wall = started.elapsed();
        ended.store(true, Ordering::Relaxed);
        waited?;
        let together = watcher.and_then(|watcher| watcher.join().ok()).unwrap_or(0);
        let time = |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
        let cpu = time(used.ru_utime) + time(used.ru_stime);
        let peak_bytes = together.max(used.ru_maxrss as u64 * 1024);
        Ok((ExitStatus::from_raw(status), Usage { wall, cpu, peak_bytes, output_hash: None }))
    })
}

fn peak_of_tree(root: u32, ended: &AtomicBool) -> u64 {
    let Ok(root) = Process::open(root) else { return 0 };
    let (mut peak, started) = (0, Instant::now());
    while !ended.load(Ordering::Relaxed) {
        let descendants = root.descendants().into_iter().filter_map(|pid| Process::open(pid).ok());
        let sizes = descendants.filter_map(|process| proportional_bytes(&process));
        peak = peak.max(sizes.chain(proportional_bytes(&root)).sum());
        // Looking walks the page tables, so a long run is looked at less often.
        thread::sleep((started.elapsed() / 50).clamp(Duration::from_micros(500), Duration::from_millis(100)));
    }
    peak
}

fn proportional_bytes(process: &Process) -> Option<u64> {
    size_in(process, "smaps_rollup", "Pss:")
}

/// A size from one of a process's files in /proc, such as `VmHWM:` in `status`.
pub fn size_in(process: &Process, file: &str, key: &str) -> Option<u64> {
    let text = process.read(file).ok()?;
    let kilobytes = text.lines().find_map(|line| line.strip_prefix(key)?.strip_suffix("kB"))?;
    kilobytes.trim().parse::<u64>().ok().map(|kilobytes| kilobytes * 1024)
}
