//! What a process's file descriptors lead to. Nothing here touches the files themselves, which may hang.

use super::Process;
use std::io;

/// What a descriptor is open on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OpenFile {
    /// A socket, by its inode.
    Socket(u64),
    /// A pipe that has no name, by its inode.
    Pipe(u64),
    /// A file, a device or a named pipe.
    Path(String),
    /// An object of the kernel, such as an eventfd.
    Other,
}

impl Process {
    /// What `descriptor` is open on.
    pub fn open_file(&self, descriptor: u32) -> io::Result<OpenFile> {
        let link = self.link(&format!("fd/{descriptor}"))?.to_string_lossy().into_owned();
        let inode = |kind| link.strip_prefix(kind)?.strip_suffix(']')?.parse().ok();
        let unnamed = inode("socket:[").map(OpenFile::Socket).or(inode("pipe:[").map(OpenFile::Pipe));
        Ok(unnamed.unwrap_or(if link.starts_with('/') { OpenFile::Path(link) } else { OpenFile::Other }))
    }

    /// Whether `descriptor` is open for reading.
    pub fn may_read(&self, descriptor: u32) -> bool {
        let flags =
            self.descriptor_field(descriptor, "flags:").and_then(|it| i32::from_str_radix(&it, 8).ok());
        flags.is_some_and(|flags| flags & libc::O_ACCMODE != libc::O_WRONLY)
    }

    /// The inode of the file that `descriptor` is open on. Linux tells from 5.14 on.
    pub fn inode_of(&self, descriptor: u32) -> Option<u64> {
        self.descriptor_field(descriptor, "ino:")?.parse().ok()
    }

    fn descriptor_field(&self, descriptor: u32, key: &str) -> Option<String> {
        let text = self.read(&format!("fdinfo/{descriptor}")).ok()?;
        text.lines().find_map(|line| Some(line.strip_prefix(key)?.trim().to_owned()))
    }
}

/// The process that holds the file lock which `waiter` waits for, by the text of /proc/locks.
///
/// A lock of an open file description belongs to no process. Neither does its request, which `inode` then finds.
pub fn file_lock_holder(locks: &str, waiter: u32, inode: Option<u64>) -> Option<u32> {
    let mut holder = None;
    for line in locks.lines() {
        // `1: FLOCK ADVISORY WRITE 612 fe:00:131 0 EOF`, and after it each request for it, with `->` before its kind.
        let mut fields = line.split_ascii_whitespace().filter(|&field| field != "->").skip(4);
        let pid = fields.next().and_then(|pid| pid.parse::<u32>().ok()).filter(|&pid| pid != 0);
        let file = fields.next().and_then(|file| file.rsplit(':').next()?.parse().ok());
        if !line.contains("->") {
            holder = pid;
        } else if inode.is_none_or(|_| inode == file) && pid.map_or(inode.is_some(), |pid| pid == waiter) {
            return holder;
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_leads_to_the_lock_above_it() {
        let locks = "1: POSIX  ADVISORY  WRITE 10 fe:00:7 0 EOF\n\
                     2: FLOCK  ADVISORY  WRITE 11 fe:00:8 0 EOF\n\
                     2: -> FLOCK  ADVISORY  WRITE 12 fe:00:8 0 EOF\n\
                     3: OFDLCK ADVISORY  WRITE -1 fe:00:9 0 EOF\n\
                     3: -> POSIX  ADVISORY  WRITE 13 fe:00:9 0 EOF\n";
        let asked = [(12, Some(8)), (12, None), (12, Some(7)), (13, Some(9)), (10, None)];
        let holders = asked.map(|(waiter, inode)| file_lock_holder(locks, waiter, inode));
        assert_eq!(holders, [Some(11), Some(11), None, None, None]);
    }
}
