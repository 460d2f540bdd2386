//! Resource limits that a process's address space counts against, and the descriptors that it can write to.

use super::{Process, tree};
use nix::fcntl::OFlag;

/// A resource limit in bytes.
#[derive(Clone, Copy, Debug)]
pub enum Limit {
    /// `ulimit -v`
    AddressSpace,
    /// `ulimit -l`, which all of the address space has to fit in for `mlockall`.
    LockedMemory,
}

impl Process {
    /// By how much its address space is below `limit`, or above it if negative. `None` if there is no such limit.
    pub fn room_under(&self, limit: Limit) -> Option<i64> {
        let name = match limit {
            Limit::AddressSpace => "Max address space",
            Limit::LockedMemory => "Max locked memory",
        };
        let first_number = |text: &str| text.split_ascii_whitespace().next()?.parse::<i64>().ok();
        let soft =
            self.read("limits").ok()?.lines().find_map(|line| first_number(line.strip_prefix(name)?))?;
        let pages = first_number(&self.read(&self.live_entry("statm")).ok()?)?;
        soft.checked_sub(pages.checked_mul(crate::machine::page_bytes() as i64)?)
    }

    /// Its file descriptors.
    pub fn descriptors(&self) -> Vec<u32> {
        let folder = self.open_entry(&self.live_entry("fd"), OFlag::O_DIRECTORY);
        folder.and_then(|folder| tree::numbered_entries(folder.into())).unwrap_or_default()
    }
}
