//! Reading and writing a running process's memory.

use super::Process;
use crate::ptrace::Tracee;
use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::sys::uio::{RemoteIoVec, process_vm_readv, process_vm_writev};
use nix::unistd::Pid;
use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut};
use std::os::unix::fs::FileExt;

/// One address space, to be read without stopping its threads. After an `exec`, reads fail: open it again.
#[derive(Debug)]
pub struct Memory {
    file: File,
    pid: u32,
}

impl Memory {
    /// Fills `buffer` from `address`, or fails.
    pub fn read(&self, address: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.file.read_exact_at(buffer, address)
    }

    /// Fills `buffer` up to the first unmapped page, and returns the part that was filled.
    pub fn read_some<'a>(&self, address: u64, buffer: &'a mut [u8]) -> &'a [u8] {
        let length = self.file.read_at(buffer, address).unwrap_or(0);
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
        match self.file.write_all_at(bytes, address) {
            Err(error) if error.raw_os_error() == Some(libc::EINVAL) => self.write_by_ptrace(address, bytes),
            written => written,
        }
    }

    /// gVisor's `mem` file cannot be written to. This takes a thread that the caller has stopped.
    fn write_by_ptrace(&self, address: u64, bytes: &[u8]) -> io::Result<()> {
        let before = (address % 8) as usize;
        let mut words = vec![0; (before + bytes.len()).next_multiple_of(8)];
        self.read(address - before as u64, &mut words)?;
        words[before..][..bytes.len()].copy_from_slice(bytes);
        let write = |tid| {
            let mut words = words.as_chunks().0.iter().zip((address - before as u64..).step_by(8));
            words.try_for_each(|(word, at)| Tracee(tid).write_word(at, u64::from_ne_bytes(*word))).is_ok()
        };
        let is_written = Process::open(self.pid)?.threads()?.into_iter().any(write);
        if is_written { Ok(()) } else { Err(io::ErrorKind::InvalidInput.into()) }
    }

    /// The 64-bit word at `address`.
    pub fn word(&self, address: u64) -> io::Result<u64> {
        self.array(address).map(u64::from_ne_bytes)
    }

    /// The `N` words from `address` on.
    pub fn words<const N: usize>(&self, address: u64) -> io::Result<[u64; N]> {
        let mut words = [[0; 8]; N];
        self.read(address, words.as_flattened_mut())?;
        Ok(words.map(u64::from_ne_bytes))
    }

    /// The bytes from `address` up to a NUL, as far as they can be read, and at most `limit`.
    pub fn c_string(&self, address: u64, limit: usize) -> Vec<u8> {
        let mut buffer = vec![0; limit];
        self.read_some(address, &mut buffer).split(|&byte| byte == 0).next().unwrap_or_default().to_vec()
    }
}

/// Fills `buffer` from the memory of the thread that has the id `tid` now, up to the first page that it may
/// not read itself, and returns the part that was filled. That ends a stack at its neighbour's guard page.
pub fn read_stack(tid: u32, address: u64, buffer: &mut [u8]) -> &[u8] {
    let remote = [RemoteIoVec { base: address as usize, len: buffer.len() }];
    let length = process_vm_readv(Pid::from_raw(tid.cast_signed()), &mut [IoSliceMut::new(buffer)], &remote);
    // gVisor lacks the call.
    if length == Err(Errno::ENOSYS)
        && let Ok(memory) = Process::open(tid).and_then(|thread| thread.memory())
    {
        return memory.read_some(address, buffer);
    }
    &buffer[..length.unwrap_or(0)]
}

/// Writes `bytes` to that memory, and tells whether the thread could have written all of them itself.
pub fn write_stack(tid: u32, address: u64, bytes: &[u8]) -> bool {
    let remote = [RemoteIoVec { base: address as usize, len: bytes.len() }];
    process_vm_writev(Pid::from_raw(tid.cast_signed()), &[IoSlice::new(bytes)], &remote) == Ok(bytes.len())
}

impl Process {
    /// Its memory. This takes the same rights as attaching with ptrace.
    pub fn memory(&self) -> io::Result<Memory> {
        self.open_entry(&self.live_entry("mem"), OFlag::O_RDONLY).map(|file| Memory { file, pid: self.pid })
    }

    /// Its memory, to be changed as well.
    pub fn writable_memory(&self) -> io::Result<Memory> {
        self.open_entry(&self.live_entry("mem"), OFlag::O_RDWR).map(|file| Memory { file, pid: self.pid })
    }
}
