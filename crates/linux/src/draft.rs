//! A file that gets its name only when it is whole.

use nix::fcntl::{AT_FDCWD, AtFlags};
use nix::unistd::linkat;
use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use tempfile::TempPath;
use whycpu_os::confined::linux::in_proc;

/// A file that is being written. If it is dropped, or whycpu is killed, nothing of it stays.
pub struct Draft {
    /// Open for writing.
    pub file: File,
    /// Only where a file cannot be made without a name, as on NFS. A kill leaves that behind.
    hidden: Option<TempPath>,
    path: PathBuf,
}

impl Draft {
    /// Begins the file that is to become `path`, with the permissions `mode` less the umask.
    pub fn of(path: &Path, mode: u32) -> io::Result<Self> {
        let nameless =
            File::options().write(true).custom_flags(libc::O_TMPFILE).mode(mode).open(folder_of(path));
        let (file, hidden) = match nameless.ok().filter(|file| in_proc(file).exists()) {
            Some(file) => (file, None),
            None => {
                let made =
                    hidden_name().permissions(Permissions::from_mode(mode)).tempfile_in(folder_of(path));
                // The library's message names the temporary file, which means nothing to the user.
                let (file, hidden) = made.map_err(|error| error.kind())?.into_parts();
                (file, Some(hidden))
            }
        };
        Ok(Self { file, hidden, path: path.to_owned() })
    }

    /// Puts it in its place, in one step.
    pub fn publish(self) -> io::Result<()> {
        let link = |name: &Path| {
            Ok(linkat(AT_FDCWD, &in_proc(&self.file), AT_FDCWD, name, AtFlags::AT_SYMLINK_FOLLOW)?)
        };
        let hidden = match self.hidden {
            Some(hidden) => hidden,
            None if link(&self.path).is_ok() => return Ok(()),
            // Only a rename can replace a file, and that takes a name.
            None => hidden_name().make_in(folder_of(&self.path), link)?.into_temp_path(),
        };
        Ok(hidden.persist(&self.path)?)
    }
}

fn hidden_name() -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(".whycpu-");
    builder
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."))
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::fs;
    use std::io::Write;

    #[test]
    fn it_has_no_name_until_it_is_published() {
        // Not every file system can do without a name.
        let folder = tempfile::tempdir_in("/dev/shm").unwrap();
        let (path, files) = (folder.path().join("result"), || fs::read_dir(&folder).unwrap().count());
        for (text, files_before) in [("new", 0), ("replaced", 1)] {
            let mut draft = Draft::of(&path, 0o600).unwrap();
            draft.file.write_all(text.as_bytes()).unwrap();
            assert_eq!(files(), files_before);
            draft.publish().unwrap();
            assert_eq!((fs::read_to_string(&path).unwrap().as_str(), files()), (text, 1));
        }
    }
}
