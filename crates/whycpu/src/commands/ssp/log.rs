//! The threads, modules and addresses that `ssp` lists while the program runs.

use crate::console;
use crate::output::Destination;
use std::fs::File;
use std::io::Write;
use std::sync::{Arc, OnceLock};
use whycpu_exact::{Happening, Observer, Path, Stretch};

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

    fn path(&self, _: u32, _: u32) -> Option<Box<dyn Path>> {
        self.wants_paths().then(|| Box::new(Addresses { log: self.clone(), text: Vec::new() }) as _)
    }

    fn notice(&self, happening: Happening) {
        if self.verbose {
            console::note(&match happening {
                Happening::ThreadStarted { pid, tid } => format!("thread {tid} of process {pid} started"),
                Happening::ThreadEnded { tid } => format!("thread {tid} ended"),
                Happening::Switched { tid, on } => {
                    format!("thread {tid}: ssp {}", if on { "on" } else { "off" })
                }
                Happening::Mapped { mapping, .. } => {
                    format!("module {} has code at {:#x}", mapping.path.display(), mapping.start)
                }
                Happening::SpaceEnding { .. } => return,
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

impl Path for Addresses {
    fn run(&mut self, stretch: Stretch) {
        let mut address = stretch.address.wrapping_sub(stretch.bias);
        for &length in stretch.lengths {
            let _ = writeln!(self.text, "{address:#x}");
            address = address.wrapping_add(length.into());
        }
        if self.text.len() >= BUFFER_BYTES {
            self.flush();
        }
    }

    fn stop(&mut self, _: u64) {}
}

impl Drop for Addresses {
    fn drop(&mut self) {
        self.flush();
    }
}
