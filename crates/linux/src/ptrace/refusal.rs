//! Why the kernel does not let a thread be traced.

use crate::process::Process;
use std::io;

/// `kernel.yama.ptrace_scope`, where the kernel has that setting.
pub fn yama_scope() -> Option<u32> {
    std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").ok()?.trim().parse().ok()
}

/// Why the thread `tid` cannot be traced, and what to do.
pub fn explain_refusal(tid: u32, error: &io::Error) -> String {
    let tracer = Process::open(tid).and_then(|thread| thread.status()).ok().and_then(|status| status.tracer);
    match (tracer, yama_scope()) {
        (Some(tracer), _) => format!("process {tracer} traces it already; detach that debugger"),
        (_, Some(3)) => "kernel.yama.ptrace_scope is 3, which only a reboot undoes".to_owned(),
        (_, Some(scope @ 1..)) => format!(
            "kernel.yama.ptrace_scope is {scope}; run as root, in a container with `--cap-add SYS_PTRACE`, or \
             `sudo sysctl kernel.yama.ptrace_scope=0`"
        ),
        _ => format!("{}; run as root, and in a container add `--cap-add SYS_PTRACE`", error.kind()),
    }
}
