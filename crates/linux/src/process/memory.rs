//! Reading a running process's memory.

use super::Process;
use nix::fcntl::OFlag;
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;
use std::fs::File;
use std::io::{self, IoSliceMut};
use std::os::unix::fs::FileExt;

/// One address space, to be read without stopping its threads. After an `exec`, reads fail: open it again.
#[derive(Debug)]
pub struct Memory(File);

impl Memory {
    /// Fills `buffer` from `address`, or fails.
    pub fn read(&self, address: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.0.read_exact_at(buffer, address)
    }

    /// Fills `buffer` up to the first unmapped page, and returns the part that was filled.
    pub fn read_some<'a>(&self, address: u64, buffer: &'a mut [u8]) -> &'a [u8] {
        let length = self.0.read_at(buffer, address).unwrap_or(0);
        &buffer[..length]
    }

    /// The `N` bytes at `address`.
    pub fn array<const N: usize>(&self, address: u64) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.read(address, &mut bytes)?;
        Ok(bytes)
    }

    /// Writes `bytes` at `address`, even on a read-only page. It takes [`Process::writable_memory`].
    pub fn write(&self, address: u64, bytes: &[u8]) -> io::Result<()> {
        self.0.write_all_at(bytes, address)
    }

    /// The 64-bit word at `address`.
    pub fn word(&self, address: u64) -> io::Result<u64> {
        self.array(address).map(u64::from_ne_bytes)
    }
}

/// Fills `buffer` from the memory of the thread that has the id `tid` now, up to the first page that it may
/// not read itself, and returns the part that was filled. That ends a stack at its neighbour's guard page.
pub fn read_stack(tid: u32, address: u64, buffer: &mut [u8]) -> &[u8] {
    let remote = [RemoteIoVec { base: address as usize, len: buffer.len() }];
    let length = process_vm_readv(Pid::from_raw(tid.cast_signed()), &mut [IoSliceMut::new(buffer)], &remote);
    &buffer[..length.unwrap_or(0)]
}

impl Process {
    /// Its memory. This takes the same rights as attaching with ptrace.
    pub fn memory(&self) -> io::Result<Memory> {
        self.open_entry(&self.live_entry("mem"), OFlag::O_RDONLY).map(Memory)
    }

    /// Its memory, to be changed as well.
    pub fn writable_memory(&self) -> io::Result<Memory> {
        self.open_entry(&self.live_entry("mem"), OFlag::O_RDWR).map(Memory)
    }
}
