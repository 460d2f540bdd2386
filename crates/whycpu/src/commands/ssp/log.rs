//! The threads, modules and addresses that `ssp` lists while the program runs.

use crate::console;
use crate::output::Destination;
use std::fs::File;
use std::io::Write;
use std::sync::{Arc, OnceLock};
use whycpu_exact::{InstructionRun, Observer, PathObserver, RunEvent};
use whycpu_profile::RunAddress;

const BUFFER_BYTES: usize = 64 << 10;

/// What is told as the program runs.
#[derive(Clone, Debug)]
pub struct Log {
    pub verbose: bool,
    pub console: bool,
    pub spool: Option<Arc<File>>,
    pub failure: Arc<OnceLock<String>>,
}

impl Observer for Log {
    fn wants_paths(&self) -> bool {
        self.console || self.spool.is_some()
    }

    fn path(&self, _: u32, _: u32) -> Option<Box<dyn PathObserver>> {
        self.wants_paths().then(|| Box::new(Addresses { log: self.clone(), text: Vec::new() }) as _)
    }

    fn notice(&self, event: RunEvent) {
        if self.verbose {
            console::note(&match event {
                RunEvent::ThreadStarted { pid, tid } => format!("thread {tid} of process {pid} started"),
                RunEvent::ThreadEnded { tid } => format!("thread {tid} ended"),
                RunEvent::Switched { tid, on } => {
                    format!("thread {tid}: ssp {}", if on { "on" } else { "off" })
                }
                RunEvent::Mapped { mapping, .. } => {
                    format!("module {} has code at {:#x}", mapping.path.display(), mapping.start)
                }
                _ => return,
            });
        }
    }
}

/// One thread's link-time addresses, a line each.
struct Addresses {
    log: Log,
    text: Vec<u8>,
}

impl Addresses {
    fn flush(&mut self) {
        if self.log.console {
            let _ = Destination::Stderr.stream(&self.text);
        }
        if let Some(Err(error)) = self.log.spool.as_deref().map(|mut spool| spool.write_all(&self.text)) {
            let _ = self.log.failure.set(error.to_string());
        }
        self.text.clear();
    }
}

impl PathObserver for Addresses {
    fn run(&mut self, run: InstructionRun) {
        let mut address = run.bias.linked(run.address);
        for &length in run.lengths {
            let _ = writeln!(self.text, "{address:#x}");
            address += length.into();
        }
        if self.text.len() >= BUFFER_BYTES {
            self.flush();
        }
    }

    fn stop(&mut self, _: RunAddress) {}
}

impl Drop for Addresses {
    fn drop(&mut self) {
        self.flush();
    }
}
