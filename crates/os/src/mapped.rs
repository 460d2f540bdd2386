//! Read-only file mappings that survive the file's truncation.
//!
//! On Unix, reading a page that was cut off raises SIGBUS. The handler here puts a page of zeros in its place, so
//! parsers meet damaged data, which they refuse, and the measurement is not lost. Windows refuses to cut a
//! mapped file.
#![allow(unsafe_code)]

use memmap2::Mmap;
use std::fs::File;
use std::io;
use std::ops::Deref;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// The address and length of each [`MappedFile`].
fn live() -> MutexGuard<'static, Vec<(usize, usize)>> {
    static LIVE: Mutex<Vec<(usize, usize)>> = Mutex::new(Vec::new());
    LIVE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Does [`MappedFile::release`] for every mapped file.
pub fn release_all() {
    #[cfg(unix)]
    for &(address, length) in live().iter() {
        // SAFETY: the lock keeps the mapping alive, and it is shared and read-only.
        unsafe { libc::madvise(std::ptr::with_exposed_provenance_mut(address), length, libc::MADV_DONTNEED) };
    }
}

/// The contents of a file, read from disk as they are touched.
#[derive(Debug)]
pub struct MappedFile(Mmap);

impl MappedFile {
    /// Maps all of `file`, which may be closed afterwards.
    pub fn new(file: &File) -> io::Result<Self> {
        #[cfg(unix)]
        (*truncation::HANDLER)?;
        // SAFETY: another process may rewrite the file under the mapping. Its users treat the bytes as
        // untrusted and check every access against the length, which never changes.
        let mapped = unsafe { Mmap::map(file) }?;
        live().push((mapped.as_ptr().expose_provenance(), mapped.len()));
        Ok(Self(mapped))
    }

    /// Gives back the memory of the pages that were touched. They are read again when needed.
    pub fn release(&self) {
        #[cfg(unix)]
        // SAFETY: the mapping is shared and read-only, so dropping its pages changes no byte.
        let _ = unsafe { self.0.unchecked_advise(memmap2::UncheckedAdvice::DontNeed) };
    }
}

impl Drop for MappedFile {
    fn drop(&mut self) {
        live().retain(|&(address, _)| address != self.0.as_ptr().addr());
    }
}

impl Deref for MappedFile {
    type Target = [u8];
    fn deref(&self) -> &[u8] {
        &self.0
    }
}

#[cfg(unix)]
mod truncation {
    use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};
    use nix::unistd::{SysconfVar, sysconf};
    use std::ffi::{c_int, c_void};
    use std::sync::LazyLock;
    use std::sync::atomic::{AtomicUsize, Ordering};

    /// Installs the handler of SIGBUS when it is first read.
    pub static HANDLER: LazyLock<nix::Result<()>> = LazyLock::new(install_handler);
    static PAGE_SIZE: AtomicUsize = AtomicUsize::new(0);

    fn install_handler() -> nix::Result<()> {
        PAGE_SIZE.store(sysconf(SysconfVar::PAGE_SIZE)?.unwrap_or(4096) as usize, Ordering::Relaxed);
        let action =
            SigAction::new(SigHandler::SigAction(fill_lost_page), SaFlags::SA_ONSTACK, SigSet::empty());
        // SAFETY: the handler makes only system calls, and takes no lock.
        unsafe { sigaction(Signal::SIGBUS, &action) }.map(drop)
    }

    extern "C" fn fill_lost_page(signal: c_int, info: *mut libc::siginfo_t, _context: *mut c_void) {
        let page_size = PAGE_SIZE.load(Ordering::Relaxed);
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
        // SAFETY: the kernel passes a valid `info`. BUS_ADRERR means that the page lies past the end of its
        // file, so replacing it discards nothing.
        unsafe {
            let page = ((*info).si_addr() as usize & !(page_size - 1)) as *mut c_void;
            if (*info).si_code != libc::BUS_ADRERR
                || libc::mmap(page, page_size, libc::PROT_READ, flags, -1, 0) == libc::MAP_FAILED
            {
                libc::signal(signal, libc::SIG_DFL);
                libc::raise(signal);
            }
        }
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;
    use std::io::Write;

    #[test]
    fn a_truncated_file_reads_as_zeros() {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&vec![7; 1 << 20]).unwrap();
        let mapped = MappedFile::new(&file).unwrap();
        file.set_len(1).unwrap();
        assert_eq!((mapped[0], mapped[1 << 19]), (7, 0));
    }
}
