//! Tells what a system call has worked on, and what came of it.

use rustc_hash::FxHashMap;
use std::fmt::Write;
use whycpu_linux::machine::{error_name, system_call_name};
use whycpu_linux::process::{OpenFile, Process, read_stack};
use whycpu_linux::ptrace::{SystemCall, socket_address};
use whycpu_linux::sockets::{SocketTable, UnixServer, unix_server};
use whycpu_profile::Value;

const MAX_PATH_BYTES: usize = 512;

/// An argument that names something, by its index.
#[derive(Clone, Copy)]
enum Subject {
    Descriptor(usize),
    Path(usize),
}

/// The arguments of the call `name` that are worth showing, and whether its result is a new descriptor.
fn shape(name: &str) -> (&'static [Subject], bool) {
    use Subject::*;
    let subjects: &[Subject] = match name {
        "read" | "readv" | "pread64" | "preadv" | "preadv2" | "write" | "writev" | "pwrite64" | "pwritev"
        | "pwritev2" | "close" | "lseek" | "ioctl" | "fcntl" | "flock" | "fstat" | "fstatfs" | "fsync"
        | "fdatasync" | "syncfs" | "sync_file_range" | "ftruncate" | "fallocate" | "fadvise64"
        | "readahead" | "fchmod" | "fchown" | "fchdir" | "getdents" | "getdents64" | "dup" | "dup2"
        | "dup3" | "connect" | "accept" | "accept4" | "bind" | "listen" | "shutdown" | "sendto"
        | "sendmsg" | "sendmmsg" | "recvfrom" | "recvmsg" | "recvmmsg" | "getsockopt" | "setsockopt"
        | "getsockname" | "getpeername" | "epoll_wait" | "epoll_pwait" | "epoll_pwait2"
        | "io_uring_enter" | "vmsplice" => &[Descriptor(0)],
        "sendfile" | "tee" => &[Descriptor(0), Descriptor(1)],
        "splice" | "copy_file_range" | "epoll_ctl" => &[Descriptor(0), Descriptor(2)],
        "mmap" => &[Descriptor(4)],
        "open" | "creat" | "stat" | "lstat" | "statfs" | "access" | "readlink" | "unlink" | "mkdir"
        | "rmdir" | "chdir" | "chmod" | "chown" | "truncate" | "execve" => &[Path(0)],
        "rename" | "link" | "symlink" => &[Path(0), Path(1)],
        "openat" | "openat2" | "newfstatat" | "statx" | "faccessat" | "faccessat2" | "readlinkat"
        | "unlinkat" | "mkdirat" | "fchmodat" | "fchownat" => &[Descriptor(0), Path(1)],
        "renameat" | "renameat2" | "linkat" => &[Descriptor(0), Path(1), Descriptor(2), Path(3)],
        _ => &[],
    };
    let opens =
        ["open", "openat", "openat2", "creat", "accept", "accept4", "dup", "dup2", "dup3"].contains(&name);
    (subjects, opens)
}

/// What the descriptors of one process were last seen to lead to. A call is described once it is over, when a
/// descriptor that it has closed can no longer be asked.
#[derive(Default)]
pub struct Descriptors(FxHashMap<u32, (OpenFile, String)>);

impl Descriptors {
    /// The arguments and the result of `call`, which the thread `tid` has just made.
    pub fn describe(
        &mut self,
        process: &Process,
        tid: u32,
        call: &SystemCall,
        result: i64,
    ) -> (String, String) {
        let name = system_call_name(call.number);
        let (subjects, opens) = shape(&name);
        let mut arguments = Vec::new();
        for &subject in subjects {
            arguments.extend(match subject {
                // Below 0 are the current folder, and the lack of a file.
                Subject::Descriptor(index) => {
                    u32::try_from(call.arguments[index] as i32).ok().map(|descriptor| {
                        if ["connect", "bind", "listen"].contains(&&*name) {
                            self.0.remove(&descriptor);
                        }
                        self.named(process, tid, descriptor, name != "close")
                    })
                }
                Subject::Path(index) => Some(path_at(tid, call.arguments[index])),
            });
        }
        let result = match result {
            -4095..0 => format!("-1 {}", error_name(-result as i32)),
            _ if opens => self.named(process, tid, result as u32, true),
            _ if ["mmap", "mremap", "brk", "shmat"].contains(&&*name) => format!("{result:#x}"),
            _ => result.to_string(),
        };
        (arguments.join(", "), result)
    }

    /// Forgets the descriptors that `call` has closed.
    pub fn follow(&mut self, call: &SystemCall) {
        match &*system_call_name(call.number) {
            "close" => drop(self.0.remove(&(call.arguments[0] as u32))),
            "dup2" | "dup3" => drop(self.0.remove(&(call.arguments[1] as u32))),
            "close_range" => self.0.clear(),
            _ => {}
        }
    }

    /// `descriptor` and what it leads to, as `3</etc/hosts>`. That is looked up if it `is_open`.
    fn named(&mut self, process: &Process, tid: u32, descriptor: u32, is_open: bool) -> String {
        match is_open.then(|| process.open_file(descriptor)) {
            Some(Ok(file))
                if file == OpenFile::Other || self.0.get(&descriptor).is_none_or(|known| known.0 != file) =>
            {
                let name = name_of(process, tid, descriptor, &file);
                self.0.insert(descriptor, (file, name));
            }
            Some(Err(_)) => drop(self.0.remove(&descriptor)),
            Some(Ok(_)) | None => {}
        }
        let mut text = descriptor.to_string();
        self.0.get(&descriptor).inspect(|(_, name)| _ = write!(text, "<{name}>"));
        text
    }
}

fn name_of(process: &Process, tid: u32, descriptor: u32, file: &OpenFile) -> String {
    let link =
        || process.link(&format!("fd/{descriptor}")).unwrap_or_default().to_string_lossy().into_owned();
    match *file {
        OpenFile::Path(ref path) => path.clone(),
        OpenFile::Socket(inode) => {
            // The kernel's tables take milliseconds to read, so they serve only where the socket cannot be asked.
            let by_tables = || match unix_server(inode) {
                Some(UnixServer::At(path)) => Some(path),
                _ => {
                    SocketTable::read(process).connection(inode).map(|connection| connection.peer.to_string())
                }
            };
            socket_address(tid, descriptor).unwrap_or_else(|_| by_tables()).unwrap_or_else(link)
        }
        _ => link(),
    }
}

fn path_at(tid: u32, address: u64) -> String {
    let mut buffer = [0; MAX_PATH_BYTES];
    let bytes = read_stack(tid, address, &mut buffer);
    let end = memchr::memchr(0, bytes);
    match bytes {
        [] => Value::Pointer(address).to_string(),
        _ => Value::Text { bytes: &bytes[..end.unwrap_or(bytes.len())], is_cut: end.is_none() }.to_string(),
    }
}
