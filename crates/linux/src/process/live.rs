//! A process as the portable crates see it.

use super::{Mapping, Memory, Process, root_of};
use crate::machine::monotonic_ns;
use crate::usage::since_boot_ns;
use std::io;
use whycpu_address::RunAddress;
use whycpu_os::process::{Credentials, LiveProcess, ReadMemory};

/// A process's start is known to a tick of this length.
const START_TICK_NS: u64 = 10_000_000;

impl ReadMemory for Memory {
    fn read_some<'a>(&self, address: RunAddress, buffer: &'a mut [u8]) -> &'a [u8] {
        Memory::read_some(self, address.0, buffer)
    }
}

impl LiveProcess for Process {
    fn mappings(&self) -> io::Result<Vec<Mapping>> {
        self.maps()
    }

    fn open_memory(&self) -> io::Result<Box<dyn ReadMemory>> {
        Ok(Box::new(self.memory()?))
    }

    fn executable(&self) -> Option<(Mapping, RunAddress)> {
        Some((self.executable_file().ok()?, RunAddress(self.entry_point()?)))
    }

    fn credentials(&self) -> io::Result<Credentials> {
        let status = self.status()?;
        Ok(Credentials { own_pid: status.inner_id, user: status.uid, root: root_of(self.pid()) })
    }

    fn start_time_ns(&self) -> io::Result<u64> {
        let age_ns = since_boot_ns().saturating_sub(self.stat()?.started_ns);
        Ok(monotonic_ns().saturating_sub(age_ns + START_TICK_NS))
    }
}
