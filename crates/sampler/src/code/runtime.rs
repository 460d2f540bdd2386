//! Gives a language runtime's reader its access to a Linux process.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use whycpu_address::{LoadBias, RunAddress};
use whycpu_linux::process::{Identity, Mapping, Memory, Process};
use whycpu_os::process::ReadMemory;
use whycpu_runtimes::{Attach, GlobalLock, Language, Runtime, Target, Unsupported};
use whycpu_symbols::Image;

/// Why a runtime's own frames cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum AttachError {
    #[error(transparent)]
    Unsupported(#[from] Unsupported),
    #[error("its memory cannot be read ({0}); run whycpu with sudo")]
    Memory(#[from] io::Error),
}

/// The runtime of one process, which is being read.
pub struct AttachedRuntime {
    pub language: &'static Language,
    runtime: Box<dyn Runtime>,
    target: Arc<LinuxTarget>,
    /// The batch of samples for which the runtime was last refreshed.
    batch: u64,
}

impl AttachedRuntime {
    /// Attaches to the runtime whose interpreter lies in `image`.
    pub fn new(
        language: &'static Language,
        attach: Attach,
        process: &Process,
        image: &Arc<Image>,
        bias: LoadBias,
    ) -> Result<Self, AttachError> {
        let target = Arc::new(LinuxTarget {
            process: process.identity()?,
            is_in_namespace: process.status()?.inner_id != process.pid(),
            memory: Mutex::new(Some(Some(process.memory()?))),
        });
        Ok(Self { language, runtime: attach(target.clone(), image, bias)?, target, batch: 0 })
    }

    /// The runtime, ready for the samples of `batch`.
    pub fn for_batch(&mut self, batch: u64) -> &mut dyn Runtime {
        if std::mem::replace(&mut self.batch, batch) != batch {
            self.runtime.refresh();
        }
        &mut *self.runtime
    }

    /// The state of the runtime's global lock at this moment, if it has one.
    pub fn global_lock(&mut self) -> Option<GlobalLock> {
        self.runtime.refresh();
        self.runtime.global_lock()
    }

    /// The name that the script has given to the thread `tid`.
    pub fn thread_name(&mut self, tid: u32) -> Option<String> {
        self.runtime.thread_name(tid)
    }

    /// Gives up the file descriptor and the cached memory until they are needed again, so that idle processes take
    /// neither.
    pub fn release(&mut self) {
        self.target.memory().take();
        self.runtime.refresh();
    }
}

#[derive(Debug)]
struct LinuxTarget {
    process: Identity,
    is_in_namespace: bool,
    /// `None` while it is closed, and `Some(None)` if opening it has failed.
    memory: Mutex<Option<Option<Memory>>>,
}

impl LinuxTarget {
    fn memory(&self) -> MutexGuard<'_, Option<Option<Memory>>> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl ReadMemory for LinuxTarget {
    fn read_some<'a>(&self, address: RunAddress, buffer: &'a mut [u8]) -> &'a [u8] {
        match self.memory().get_or_insert_with(|| self.process.open()?.memory().ok()) {
            Some(memory) => ReadMemory::read_some(memory, address, buffer),
            None => &[],
        }
    }
}

impl Target for LinuxTarget {
    fn thread_ids(&self) -> Option<Vec<u32>> {
        self.process.open()?.threads().ok()
    }

    fn has_own_thread_ids(&self) -> bool {
        self.is_in_namespace
    }

    fn own_thread_id(&self, tid: u32) -> Option<u32> {
        if !self.is_in_namespace {
            return Some(tid);
        }
        Some(Process::open(self.process.pid).ok()?.thread_status(tid).ok()?.inner_id)
    }

    fn mappings(&self) -> Vec<Mapping> {
        self.process.open().and_then(|process| process.maps().ok()).unwrap_or_default()
    }
}
