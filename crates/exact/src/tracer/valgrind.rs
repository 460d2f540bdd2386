//! Programs as Valgrind follows them: each `exec` starts afresh, and only under `--trace-children`.

use super::Tracer;
use crate::accounting::ThreadProfiler;
use crate::api::{RunEvent, Valgrind};
use whycpu_linux::process::Process;

impl Tracer {
    /// The profiler for the program that process `pid` has just executed, in place of `former`. `None` if that
    /// program is not to be counted.
    pub(super) fn start_program(
        &self,
        valgrind: &Valgrind,
        pid: u32,
        former: ThreadProfiler,
        is_first: bool,
    ) -> Option<ThreadProfiler> {
        let process = Process::open(pid).ok();
        let command = process.as_ref().and_then(|process| process.arguments().ok()).unwrap_or_default();
        let command: Vec<String> = command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
        let mut profiler = former;
        if !is_first {
            self.run.collector().add_replaced(profiler.finish());
            let program = process.as_ref().and_then(executed_path).unwrap_or_default();
            if !valgrind.follows(&program, command.get(1..).unwrap_or_default()) {
                return None;
            }
            let row = self.run.collector().add_process(pid);
            profiler = self.new_profiler(row, pid, pid);
        }
        self.run.collector().set_title(profiler.process, command.join(" "));
        let parent = process.and_then(|process| process.stat().ok()).map_or(0, |stat| stat.parent);
        self.run.options.notice(RunEvent::Executed { pid, parent, command: &command });
        Some(profiler)
    }
}

/// The path that was given to `execve`, with no link followed.
fn executed_path(process: &Process) -> Option<String> {
    let address = process.auxiliary_value(libc::AT_EXECFN).ok()??;
    let path = process.memory().ok()?.c_string(address, libc::PATH_MAX as usize);
    Some(String::from_utf8_lossy(&path).into_owned())
}
