//! The bytes of a recording, which may be larger than memory.

use anyhow::{Result, ensure};
use std::fs::File;
use std::io::{self, Read};
use std::ops::Deref;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::Duration;
use whycpu_os::mapped::MappedFile;

/// The pages of a file larger than this are given back as the work goes on.
const MAX_RESIDENT_BYTES: usize = 64 << 20;
const RELEASE_PERIOD: Duration = Duration::from_millis(10);

/// The bytes of a recording, of which only those in use take memory.
pub struct Contents(Arc<MappedFile>);

impl Contents {
    /// Maps `file`. If it is a pipe, `already_read` and the rest go to a temporary file first.
    ///
    /// # Errors
    /// It cannot be read.
    pub fn of(mut file: File, already_read: &[u8]) -> io::Result<Self> {
        if !file.metadata()?.is_file() {
            let mut copy = tempfile::tempfile()?;
            io::copy(&mut already_read.chain(file), &mut copy)?;
            file = copy;
        }
        let mapped = Arc::new(MappedFile::new(&file)?);
        if mapped.len() > MAX_RESIDENT_BYTES {
            let mapped = Arc::downgrade(&mapped);
            thread::Builder::new().spawn(move || {
                while mapped.upgrade().inspect(|mapped| mapped.release()).is_some() {
                    thread::sleep(RELEASE_PERIOD);
                }
            })?;
        }
        Ok(Self(mapped))
    }

    pub(crate) fn open(path: &Path) -> Result<Self> {
        let file = File::open(if path == Path::new("-") { Path::new("/dev/stdin") } else { path })?;
        let kind = file.metadata()?.file_type();
        ensure!(!kind.is_dir(), "it is a folder; name the traces in it");
        ensure!(!kind.is_char_device(), "it is a device; name a file or a pipe");
        Ok(Self::of(file, &[])?)
    }
}

impl Deref for Contents {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}
