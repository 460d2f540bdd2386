//! Memory that whycpu shares with a target, and futexes in it.
//!
//! The target can change it at any moment, so it is only ever seen as atomics, and nothing read from it is
//! to be trusted.
#![allow(unsafe_code)]

use memmap2::{Advice, MmapOptions, MmapRaw, UncheckedAdvice};
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, SealFlag, fcntl, open};
use nix::sys::stat::Mode;
use nix::sys::statfs::{TMPFS_MAGIC, fstatfs};
use nix::sys::time::TimeSpec;
use std::fs::File;
use std::io;
use std::marker::PhantomData;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64, Ordering};
use std::time::Duration;
use whycpu_os::confined::linux::{BARE, in_proc};

/// A memfd that a target made, sealed so that it cannot shrink under our mappings.
#[derive(Debug)]
pub struct SharedFile(File);

impl SharedFile {
    /// Opens descriptor `fd` of thread `tid`, which must be a new memfd that allows sealing.
    pub fn take(tid: u32, fd: u64) -> io::Result<Self> {
        // Another of its threads may have put anything there, such as a handle on a file that it cannot open.
        let bare = File::from(open(format!("/proc/{tid}/fd/{fd}").as_str(), BARE, Mode::empty())?);
        let status = bare.metadata()?;
        // In gVisor a memfd has a link. Sealing refuses any other file.
        let is_memfd = || {
            std::fs::read_link(in_proc(&bare)).is_ok_and(|path| path.to_string_lossy().starts_with("/memfd:"))
        };
        let is_blank = status.is_file() && status.len() == 0 && (status.nlink() == 0 || is_memfd());
        if !is_blank || fstatfs(&bare)?.filesystem_type() != TMPFS_MAGIC {
            return Err(io::Error::other("it has put another file in the place of whycpu's"));
        }
        let file =
            File::options().read(true).write(true).custom_flags(libc::O_NONBLOCK).open(in_proc(&bare))?;
        fcntl(&file, FcntlArg::F_ADD_SEALS(SealFlag::F_SEAL_SHRINK | SealFlag::F_SEAL_SEAL))?;
        Ok(Self(file))
    }

    /// A file that no target has, to stand in for one in tests.
    pub fn private() -> io::Result<Self> {
        tempfile::tempfile().map(Self)
    }

    /// Maps a page-aligned range, growing the file to hold it. Pages take memory once they are touched.
    pub fn map(&self, range: Range<usize>) -> io::Result<Shared> {
        if self.0.metadata()?.len() < range.end as u64 {
            self.0.set_len(range.end as u64)?;
        }
        let memory = MmapOptions::new().offset(range.start as u64).len(range.len()).map_raw(&self.0)?;
        crate::headroom::check_addresses().map(|()| Shared(memory))
    }

    /// Fills `range` from the same place in `source`, which is quicker than through a mapping.
    pub fn copy(&self, source: &Shared, range: Range<usize>) -> io::Result<()> {
        assert!(range.start <= range.end && range.end <= source.0.len());
        // SAFETY: the range was checked, and only the kernel reads it.
        let written = unsafe {
            libc::pwrite(
                self.0.as_raw_fd(),
                source.0.as_ptr().add(range.start).cast(),
                range.len(),
                range.start as libc::off_t,
            )
        };
        if Errno::result(written)? as usize == range.len() {
            Ok(())
        } else {
            Err(io::ErrorKind::OutOfMemory.into())
        }
    }

    /// Fills `buffer` from `offset`. Unlike a read through a mapping, this gives untouched pages no memory.
    pub fn read(&self, offset: usize, buffer: &mut [u8]) -> io::Result<()> {
        self.0.read_exact_at(buffer, offset as u64)
    }
}

/// A mapped part of a [`SharedFile`]. An offset outside it is a bug in the caller, and panics.
#[derive(Debug)]
pub struct Shared(MmapRaw);

impl Shared {
    /// All of it, as 64-bit words.
    pub fn words(&self) -> &[AtomicU64] {
        // SAFETY: the mapping is page-aligned, backed for its whole length, and lives as long as `self`.
        unsafe { std::slice::from_raw_parts(self.0.as_ptr().cast(), self.0.len() / 8) }
    }

    /// The 64-bit word that holds the byte at `offset`.
    pub fn word(&self, offset: usize) -> &AtomicU64 {
        &self.words()[offset / 8]
    }

    /// The 32-bit word that holds the byte at `offset`.
    pub fn half_word(&self, offset: usize) -> &AtomicU32 {
        // SAFETY: as for `words`.
        let halves: &[AtomicU32] =
            unsafe { std::slice::from_raw_parts(self.0.as_ptr().cast(), self.0.len() / 4) };
        &halves[offset / 4]
    }

    /// Copies `bytes` in, at a place that the target does not use yet.
    pub fn write(&self, offset: usize, bytes: &[u8]) {
        assert!(offset <= self.0.len() && bytes.len() <= self.0.len() - offset);
        // SAFETY: the range was checked, and no reference to plain bytes of the mapping exists.
        unsafe { self.0.as_mut_ptr().add(offset).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) }
    }

    /// Fills `buffer` from `offset`.
    pub fn read(&self, offset: usize, buffer: &mut [u8]) {
        // SAFETY: as for `words`.
        let bytes: &[AtomicU8] = unsafe { std::slice::from_raw_parts(self.0.as_ptr().cast(), self.0.len()) };
        let source = &bytes[offset..offset + buffer.len()];
        buffer.iter_mut().zip(source).for_each(|(copy, byte)| *copy = byte.load(Ordering::Relaxed));
    }

    /// Gives a page-aligned range its memory now, where the kernel can (Linux 5.14).
    pub fn populate(&self, range: Range<usize>) {
        let _ = self.0.advise_range(Advice::PopulateWrite, range.start, range.len());
    }

    /// Zeroes a page-aligned range by giving its memory back.
    pub fn discard(&self, range: Range<usize>) -> io::Result<()> {
        // SAFETY: the contents are seen only as atomics, which may change at any time.
        unsafe { self.0.unchecked_advise_range(UncheckedAdvice::Remove, range.start, range.len()) }
    }
}

/// A futex that the calling thread holds. If the thread ends while this lives, as it does when whycpu is killed, the
/// kernel sets the word to `FUTEX_OWNER_DIED`. The thread can hold no other robust futex.
pub struct RobustFutex<'a> {
    /// The kernel's `robust_list_head`, with an empty list. The futex is that of the operation in progress.
    _head: Box<[usize; 3]>,
    /// It must end on the thread that it began on.
    _word: PhantomData<(&'a AtomicU32, *const ())>,
}

impl<'a> RobustFutex<'a> {
    /// Takes `word`.
    pub fn hold(word: &'a AtomicU32) -> Self {
        let mut head = Box::new([0; 3]);
        let address = head.as_ptr().expose_provenance();
        *head = [address, word.as_ptr().expose_provenance().wrapping_sub(address), address];
        word.store(nix::unistd::gettid().as_raw().cast_unsigned(), Ordering::SeqCst);
        set_robust_list(address);
        Self { _head: head, _word: PhantomData }
    }
}

impl Drop for RobustFutex<'_> {
    fn drop(&mut self) {
        set_robust_list(0);
    }
}

fn set_robust_list(head: usize) {
    // SAFETY: the kernel reads the head only as the thread ends, and a `RobustFutex` withdraws it before it is freed.
    unsafe { libc::syscall(libc::SYS_set_robust_list, head, 3 * size_of::<usize>()) };
}

/// Sleeps until another process calls [`wake`] on `word`, or for `limit`, unless it no longer holds `expected`.
pub fn sleep_while(word: &AtomicU32, expected: u32, limit: Duration) {
    futex(word, libc::FUTEX_WAIT, expected, limit);
}

/// Wakes the thread that sleeps on `word`.
pub fn wake(word: &AtomicU32) {
    futex(word, libc::FUTEX_WAKE, 1, Duration::ZERO);
}

fn futex(word: &AtomicU32, operation: i32, value: u32, limit: Duration) {
    let limit = TimeSpec::from(limit);
    // SAFETY: `word` and `limit` outlive the call.
    unsafe {
        libc::syscall(
            libc::SYS_futex,
            word.as_ptr(),
            operation,
            value,
            std::ptr::from_ref::<libc::timespec>(limit.as_ref()),
        )
    };
}

#[cfg(test)]
mod tests {
    use super::*;
    use nix::sys::memfd::{MFdFlags, memfd_create};

    fn take(file: &File) -> io::Result<SharedFile> {
        SharedFile::take(std::process::id(), file.as_raw_fd() as u64)
    }

    #[test]
    fn only_a_new_memfd_is_taken_and_then_cannot_shrink() {
        let memfd = |flags| File::from(memfd_create("", flags).unwrap());
        let (new, used) = (memfd(MFdFlags::MFD_ALLOW_SEALING), memfd(MFdFlags::MFD_ALLOW_SEALING));
        take(&new).unwrap().map(0..4096).unwrap();
        assert!(new.set_len(0).is_err());

        used.set_len(1).unwrap();
        let others = ["/dev/null", "/proc/version"].map(|path| File::open(path).unwrap());
        for file in others.into_iter().chain([used, memfd(MFdFlags::empty()), tempfile::tempfile().unwrap()])
        {
            assert!(take(&file).is_err(), "{file:?}");
        }
    }
}
