//! Reads whole names: of each process, its title, and those that a script or Rust has given to its threads.

use crate::code::pthreads;
use crate::keys::ProcessKey;
use crate::tasks::{ProcessNames, Tasks};
use whycpu_linux::machine::monotonic_ns;
use whycpu_linux::process::NAME_BYTES;
use whycpu_linux::usage::own_thread_ns;

/// A process that keeps running is asked again after this long.
const INTERVAL_NS: u64 = 1_000_000_000;
/// The CPU time that one step may spend on the threads of scripts. The busiest come first.
const BUDGET_NS: u64 = 5_000_000;

/// Reads the names that may have changed. If it is `thorough`, that is those of all that has run since its last reading.
pub fn read_names(tasks: &mut Tasks, thorough: bool) {
    read_until(tasks, thorough, own_thread_ns() + BUDGET_NS);
}

/// Reads the names of all threads, whatever it costs.
pub fn read_all_names(tasks: &mut Tasks) {
    read_until(tasks, true, u64::MAX);
}

fn read_until(tasks: &mut Tasks, thorough: bool, budget_end: u64) {
    let now = monotonic_ns();
    for key in tasks.live_keys() {
        let process = tasks.process(key);
        let cpu_ns = process.clock.reading.cpu_ns;
        let is_due = process
            .names
            .read_at
            .is_none_or(|(then, cpu_then)| cpu_ns != cpu_then && (thorough || now >= then + INTERVAL_NS));
        if is_due
            && !process.awaits_exec
            && let Some(handle) = process.open()
        {
            let completed = (process.name.clone(), handle.whole_name(&process.name));
            // A process that is on its way out has no command line left.
            let title = handle.title().or(process.names.title.take());
            process.names = ProcessNames { read_at: Some((now, cpu_ns)), completed, title };
        }
        if process.space.runtime().is_some() {
            read_script_names(tasks, key, budget_end, is_due);
        } else if is_due && process.rust_threads.may_have_names() {
            read_rust_names(tasks, key);
        }
    }
}

/// Completes the names that the kernel may have cut, of the threads that have yet to be asked for.
fn read_rust_names(tasks: &mut Tasks, key: ProcessKey) -> Option<()> {
    let process = &tasks.processes[&key];
    let mut due: Vec<_> = process.live_threads.values().copied().collect();
    // A thread that has not named itself has the name of its process.
    due.retain(|key| {
        let thread = &tasks.threads[key];
        thread.name.len() >= NAME_BYTES && thread.name != process.name && thread.whole_name().is_none()
    });
    let handle = (!due.is_empty()).then(|| process.open())??;
    let (memory, pthreads) = (handle.memory().ok()?, pthreads(&handle, &process.space.mappings));
    for key in due {
        let (thread, process) = tasks.thread_and_process(key)?;
        let descriptor = pthreads.get(&thread.tid).map(|pthread| pthread.descriptor);
        let whole = descriptor.and_then(|it| process.rust_threads.name(&memory, it, &thread.name));
        thread.completed_name = Some(whole.as_deref().unwrap_or(&thread.name).into());
    }
    Some(())
}

/// Asks the runtime for the names of the threads that have yet to be asked for, and `again` for those that run.
fn read_script_names(tasks: &mut Tasks, key: ProcessKey, budget_end: u64, again: bool) {
    let process = &tasks.processes[&key];
    let others = process.live_threads.iter().filter(|(tid, _)| **tid != process.pid).map(|(_, &key)| key);
    let mut due: Vec<_> = others.collect();
    due.retain(|key| {
        let thread = &tasks.threads[key];
        !thread.has_sought_name || (again && thread.clock.is_active)
    });
    due.sort_by_key(|key| !tasks.threads[key].clock.is_active);
    for key in due.into_iter().take_while(|_| own_thread_ns() < budget_end) {
        let Some((thread, process)) = tasks.thread_and_process(key) else { continue };
        let name = process.space.runtime().and_then(|runtime| runtime.thread_name(thread.tid));
        (thread.script_name, thread.has_sought_name) = (name.or(thread.script_name.take()), true);
    }
    if let Some(runtime) = tasks.process(key).space.runtime() {
        runtime.release();
    }
}
