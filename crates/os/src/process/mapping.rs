//! The ranges of an address space.

use crate::file::path_from_bytes;
use std::ops::Range;
use std::path::PathBuf;
use whycpu_address::RunAddress;

/// The name of the vDSO's mapping.
pub const VDSO: &str = "[vdso]";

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
    /// Parses the contents of Linux's `/proc/PID/maps`.
    pub fn parse_all(bytes: &[u8]) -> Vec<Self> {
        let mut maps: Vec<Mapping> = bytes.split(|&byte| byte == b'\n').filter_map(Self::parse).collect();
        // gVisor names only the vDSO's data, which comes just before it.
        if let Some([data, code, ..]) =
            maps.iter().position(|it| it.path == *"[vvar]").map(|at| &mut maps[at..])
            && code.executable
            && code.start == data.end
            && code.path == *""
        {
            code.path = VDSO.into();
        }
        maps
    }

    /// Parses one line of that file.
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
        self.path = path_from_bytes(path.unwrap_or(printed));
    }

    /// Whether `address` lies in it.
    pub fn contains(&self, address: u64) -> bool {
        (self.start..self.end).contains(&address)
    }

    /// Its start and end.
    pub fn addresses(&self) -> Range<RunAddress> {
        RunAddress(self.start)..RunAddress(self.end)
    }

    /// Whether it is the library that Linux lends to every process.
    pub fn is_vdso(&self) -> bool {
        self.path == *VDSO
    }

    /// Whether a file lies behind it.
    pub fn has_file(&self) -> bool {
        self.inode != 0
    }
}
