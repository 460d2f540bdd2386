//! One place to write to. A file appears whole or not at all.

use super::behind::write_behind;
use crate::exit;
use anyhow::{Context, Result, bail, ensure};
use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use whycpu_linux::draft::Draft;
use whycpu_linux::identity;
use whycpu_render::Format;

/// The kernel's own limit on a chain of links.
const MAX_LINKS: usize = 40;

/// A place that was found to be writable.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Destination {
    Stdout,
    Stderr,
    /// A regular file, replaced in one step.
    File(PathBuf),
    /// A device, a named pipe or an open descriptor, written in place.
    Device(PathBuf),
}

impl Destination {
    /// The destination that `path` names, if it can be written. Leaves nothing behind.
    pub fn check(path: &Path) -> Result<Self> {
        let destination = Self::resolve(path).and_then(|destination| {
            if let Self::File(path) = &destination {
                Draft::of(path, 0o600).context("its folder must exist and be writable")?;
            }
            Ok(destination)
        });
        destination.with_context(|| format!("cannot write {}", path.display()))
    }

    /// Follows only links that this user or root made: another user's must not steer the write.
    fn resolve(typed: &Path) -> Result<Self> {
        if typed == Path::new("-") {
            return Ok(Self::Stdout);
        }
        let mut path = std::path::absolute(typed)?;
        for _ in 0..MAX_LINKS {
            if path == Path::new("/dev/stdout") {
                return Ok(Self::Stdout);
            }
            let found = match fs::symlink_metadata(&path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {
                    ensure!(!typed.as_os_str().as_encoded_bytes().ends_with(b"/"), "it names a folder");
                    return Ok(Self::File(path));
                }
                found => found?,
            };
            ensure!(!found.is_dir(), "it is a folder; name a file in it");
            if found.is_file() {
                ensure!(identity::may_write(&path), "it is read-only; remove it, or pick another name");
                return Ok(Self::File(path));
            }
            // In a rootless container, /dev/null seems to be another user's.
            let is_null = path == Path::new("/dev/null") && found.file_type().is_char_device();
            let trusted = is_null || [0, identity::user()].contains(&found.uid());
            ensure!(trusted, "it is another user's link or pipe; pick another name");
            if !found.is_symlink() || path.starts_with("/dev/fd") || path.starts_with("/proc") {
                ensure!(identity::may_write(&path), "permission denied");
                return Ok(Self::Device(path));
            }
            path = path.with_file_name("").join(fs::read_link(&path)?);
        }
        bail!("its links form a loop")
    }

    /// The path, unless this is a standard stream.
    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::File(path) | Self::Device(path) => Some(path),
            Self::Stdout | Self::Stderr => None,
        }
    }

    /// Writes one piece of a result that is still growing, if this is a standard stream.
    pub fn stream(&self, bytes: &[u8]) -> io::Result<()> {
        match self {
            Self::Stdout => io::stdout().write_all(bytes),
            Self::Stderr => io::stderr().write_all(bytes),
            Self::File(_) | Self::Device(_) => Err(io::ErrorKind::Unsupported.into()),
        }
    }

    /// Writes what `fill` produces. Only its owner can read a capture. A closed pipe ends the output quietly.
    pub fn write(&self, format: Format, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        let buffered = |sink: &mut (dyn Write + Send)| write_behind(sink, fill);
        let written = (|| match self {
            Self::Stdout => buffered(&mut io::stdout()),
            Self::Stderr => buffered(&mut io::stderr()),
            Self::Device(path) => buffered(&mut OpenOptions::new().append(true).open(path)?),
            Self::File(path) => {
                let private = matches!(format, Format::Capture | Format::Pt);
                let mut draft = Draft::of(path, if private { 0o600 } else { 0o666 })?;
                buffered(&mut draft.file)?;
                Ok(draft.publish()?)
            }
        })();
        match written {
            Err(error) if exit::is_closed_pipe(&error) => Ok(()),
            written => written.with_context(|| {
                format!("cannot write {}", self.path().unwrap_or(Path::new("the output")).display())
            }),
        }
    }
}
