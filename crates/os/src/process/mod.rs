//! A running process, as far as naming its code and reading its runtime's data need to know it.

mod mapping;

pub use mapping::{Mapping, VDSO};

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::PathBuf;
use whycpu_address::RunAddress;

/// The memory of a process, which may change or vanish between any two reads.
pub trait ReadMemory: std::fmt::Debug + Send + Sync {
    /// Fills `buffer` up to the first page that cannot be read, and returns the part that was filled.
    fn read_some<'a>(&self, address: RunAddress, buffer: &'a mut [u8]) -> &'a [u8];
}

impl dyn ReadMemory + '_ {
    /// The `N` bytes at `address`, if all can be read.
    pub fn array<const N: usize>(&self, address: RunAddress) -> Option<[u8; N]> {
        self.read_some(address, &mut [0; N]).try_into().ok()
    }

    /// The 64-bit word at `address`.
    pub fn word(&self, address: RunAddress) -> Option<u64> {
        self.array(address).map(u64::from_ne_bytes)
    }

    /// The `length` bytes at `address`, if all can be read.
    pub fn copy(&self, address: RunAddress, length: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length];
        (self.read_some(address, &mut bytes).len() == length).then_some(bytes)
    }

    /// The byte at the offset `field` in the structure at `object`.
    pub fn byte_in(&self, object: u64, field: u64) -> Option<u8> {
        self.array(RunAddress(object).checked_add(field)?).map(u8::from_ne_bytes)
    }

    /// The 16 bits at the offset `field` in the structure at `object`.
    pub fn short_in(&self, object: u64, field: u64) -> Option<u16> {
        self.array(RunAddress(object).checked_add(field)?).map(u16::from_ne_bytes)
    }

    /// The 32 bits at the offset `field` in the structure at `object`.
    pub fn int_in(&self, object: u64, field: u64) -> Option<u32> {
        self.array(RunAddress(object).checked_add(field)?).map(u32::from_ne_bytes)
    }

    /// The 64 bits at the offset `field` in the structure at `object`.
    pub fn word_in(&self, object: u64, field: u64) -> Option<u64> {
        self.word(RunAddress(object).checked_add(field)?)
    }
}

/// A running process. Every question may fail: the process can end, or deny us the right to ask.
pub trait LiveProcess {
    /// Its mappings, sorted by address.
    fn mappings(&self) -> io::Result<Vec<Mapping>>;

    /// Its memory.
    fn open_memory(&self) -> io::Result<Box<dyn ReadMemory>>;

    /// A mapping of no addresses that stands for its executable, and the address at which that began to run.
    fn executable(&self) -> Option<(Mapping, RunAddress)>;

    /// Who runs it, and where its files are.
    fn credentials(&self) -> io::Result<Credentials>;

    /// A time on [`crate::clock::monotonic_ns`] at or just before its start.
    fn start_time_ns(&self) -> io::Result<u64>;
}

/// What it takes to find a process's files, and to tell them from those of others.
#[derive(Clone, Debug)]
pub struct Credentials {
    /// Its id as it sees it, which in a container is not the one that we see.
    pub own_pid: u32,
    /// The id of its user.
    pub user: u32,
    /// Its root folder as we see it.
    pub root: PathBuf,
}

/// A copy of our own vDSO, which every 64-bit process on this kernel has too. Only Linux has one.
pub fn own_vdso() -> Option<Vec<u8>> {
    let maps = Mapping::parse_all(&std::fs::read("/proc/self/maps").ok()?);
    let vdso = maps.iter().find(|mapping| mapping.is_vdso())?;
    let (mut memory, mut bytes) =
        (File::open("/proc/self/mem").ok()?, vec![0; (vdso.end - vdso.start) as usize]);
    memory.seek(SeekFrom::Start(vdso.start)).and_then(|_| memory.read_exact(&mut bytes)).ok()?;
    Some(bytes)
}
