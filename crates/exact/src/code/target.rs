//! Lets a runtime's reader see the process.

use std::sync::Arc;
use whycpu_address::RunAddress;
use whycpu_linux::process::{Memory, Process};
use whycpu_os::process::ReadMemory;
use whycpu_runtimes::Target;

pub fn open(pid: u32) -> Option<Arc<dyn Target>> {
    let process = Process::open(pid).ok()?;
    let is_in_namespace = process.status().is_ok_and(|status| status.inner_id != pid);
    Some(Arc::new(TracedTarget { memory: process.memory().ok()?, pid, is_in_namespace }))
}

#[derive(Debug)]
struct TracedTarget {
    memory: Memory,
    pid: u32,
    is_in_namespace: bool,
}

impl ReadMemory for TracedTarget {
    fn read_some<'a>(&self, address: RunAddress, buffer: &'a mut [u8]) -> &'a [u8] {
        ReadMemory::read_some(&self.memory, address, buffer)
    }
}

impl Target for TracedTarget {
    fn thread_ids(&self) -> Option<Vec<u32>> {
        Process::open(self.pid).ok()?.threads().ok()
    }

    fn has_own_thread_ids(&self) -> bool {
        self.is_in_namespace
    }

    fn own_thread_id(&self, tid: u32) -> Option<u32> {
        Some(Process::open(self.pid).ok()?.thread_status(tid).ok()?.inner_id)
    }
}
