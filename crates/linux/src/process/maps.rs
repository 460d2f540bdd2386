//! The address space: the `maps` file.

use super::Process;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// One range of a process's addresses.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Mapping {
    /// The first address.
    pub start: u64,
    /// The address after the last.
    pub end: u64,
    /// Whether it can be read.
    pub readable: bool,
    /// Whether it can be written.
    pub writable: bool,
    /// Whether it can be run.
    pub executable: bool,
    /// Whether writes reach other mappings of the same memory.
    pub shared: bool,
    /// The position of `start` in the file.
    pub offset: u64,
    /// The file's device, as major and minor number.
    pub device: (u32, u32),
    /// The file's inode, or 0 without a file.
    pub inode: u64,
    /// The file's path, a name such as `[vdso]`, or nothing for anonymous memory.
    pub path: PathBuf,
    /// Whether the file was removed or replaced after it was mapped.
    pub deleted: bool,
}

impl Mapping {
    /// Parses one line of a `maps` file.
    pub fn parse(line: &[u8]) -> Option<Self> {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut text = || str::from_utf8(fields.next()?).ok();
        let (start, end) = text()?.split_once('-')?;
        let (permissions, offset) = (text()?, text()?);
        let (major, minor) = text()?.split_once(':')?;
        let mut mapping = Self {
            start: u64::from_str_radix(start, 16).ok()?,
            end: u64::from_str_radix(end, 16).ok()?,
            readable: permissions.contains('r'),
            writable: permissions.contains('w'),
            executable: permissions.contains('x'),
            shared: permissions.contains('s'),
            offset: u64::from_str_radix(offset, 16).ok()?,
            device: (u32::from_str_radix(major, 16).ok()?, u32::from_str_radix(minor, 16).ok()?),
            inode: text()?.parse().ok()?,
            ..Self::default()
        };
        mapping.set_path(fields.next().unwrap_or_default().trim_ascii_start());
        Some(mapping)
    }

    /// Sets `path` and `deleted` from a path as the kernel prints it.
    pub fn set_path(&mut self, printed: &[u8]) {
        let path = printed.strip_suffix(b" (deleted)");
        self.deleted = path.is_some();
        self.path = OsStr::from_bytes(path.unwrap_or(printed)).into();
    }

    /// Whether `address` lies in it.
    pub fn contains(&self, address: u64) -> bool {
        (self.start..self.end).contains(&address)
    }

    /// Whether a file lies behind it.
    pub fn has_file(&self) -> bool {
        self.inode != 0
    }
}

impl Process {
    /// Its mappings, sorted by address.
    pub fn maps(&self) -> io::Result<Vec<Mapping>> {
        let bytes = self.read_bytes(&self.live_entry("maps"))?;
        let mut maps: Vec<Mapping> = bytes.split(|&byte| byte == b'\n').filter_map(Mapping::parse).collect();
        // gVisor names only the vDSO's data, which comes just before it.
        if let Some([data, code, ..]) =
            maps.iter().position(|it| it.path == *"[vvar]").map(|at| &mut maps[at..])
            && code.executable
            && code.start == data.end
            && code.path == *""
        {
            code.path = "[vdso]".into();
        }
        Ok(maps)
    }
}
