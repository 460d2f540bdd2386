//! What a target's file descriptor leads to, and how a call on it waits.

use nix::sys::socket::{GetSockOpt, getsockopt};
use nix::sys::termios::{LocalFlags, SpecialCharacterIndices, tcgetattr};
use std::net::{SocketAddr, TcpStream};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::os::unix::net::UnixStream;

/// The major number of /dev/zero, /dev/urandom and their kin.
const MEMORY_DEVICES: u32 = 1;
/// Those of consoles and serial lines, /dev/tty and /dev/ptmx, pseudo-terminals, and USB serial lines.
const TERMINALS: [std::ops::RangeInclusive<u32>; 4] = [4..=5, 136..=143, 166..=166, 188..=188];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Pipe,
    Socket,
    Terminal,
    /// The side of a pseudo-terminal that follows none of its settings.
    TerminalMaster,
    /// It never waits, but a signal ends a long call.
    MemoryDevice,
    File,
}

pub struct Descriptor {
    tid: u32,
    pub fd: u32,
    pub kind: Kind,
}

impl Descriptor {
    /// `None` for a kind whose calls are all or nothing.
    pub fn of(tid: u32, fd: u64) -> Option<Self> {
        let fd = fd as u32;
        let status = std::fs::metadata(format!("/proc/{tid}/fd/{fd}")).ok()?;
        let (file, major) = (status.file_type(), libc::major(status.rdev()));
        let kind = match () {
            () if file.is_fifo() => Kind::Pipe,
            () if file.is_socket() => Kind::Socket,
            () if file.is_file() => Kind::File,
            () if file.is_char_device() && status.rdev() == libc::makedev(5, 2) => Kind::TerminalMaster,
            () if file.is_char_device() && major == MEMORY_DEVICES => Kind::MemoryDevice,
            () if file.is_char_device() && TERMINALS.iter().any(|majors| majors.contains(&major)) => {
                Kind::Terminal
            }
            () => return None,
        };
        Some(Self { tid, fd, kind })
    }

    /// Whether it lacks `O_NONBLOCK`.
    pub fn blocks(&self) -> bool {
        let details = details(self.tid, self.fd);
        let flags =
            details.lines().find_map(|line| i32::from_str_radix(line.strip_prefix("flags:")?.trim(), 8).ok());
        flags.is_some_and(|flags| flags & libc::O_NONBLOCK == 0)
    }

    /// A descriptor of our own for the thread's open file, to ask for its settings. That takes Linux 5.6.
    pub fn borrow(&self) -> Option<Borrowed> {
        let pid = crate::process::Process::open(self.tid).ok()?.status().ok()?.pid;
        let call = |number, first: i32, second: u32| {
            // SAFETY: both calls take only numbers, and give a new descriptor that nothing else owns.
            unsafe {
                let fd = libc::syscall(number, first, second, 0);
                (fd >= 0).then(|| OwnedFd::from_raw_fd(fd as i32))
            }
        };
        let process = call(libc::SYS_pidfd_open, pid.cast_signed(), 0)?;
        call(libc::SYS_pidfd_getfd, process.as_raw_fd(), self.fd).map(Borrowed)
    }
}

/// The address of the peer of the socket `fd`, or if that has none, its own. It is an error if it cannot be asked.
pub fn socket_address(tid: u32, fd: u32) -> std::io::Result<Option<String>> {
    let socket =
        Descriptor { tid, fd, kind: Kind::Socket }.borrow().ok_or(std::io::ErrorKind::PermissionDenied)?;
    // The standard library refuses an address of another family than it expects.
    let (internet, unix) = (TcpStream::from(socket.0.try_clone()?), UnixStream::from(socket.0));
    let host = |address: SocketAddr| SocketAddr::new(address.ip().to_canonical(), address.port()).to_string();
    let path = |address: std::os::unix::net::SocketAddr| Some(address.as_pathname()?.display().to_string());
    let peer = internet.peer_addr().ok().map(host).or_else(|| path(unix.peer_addr().ok()?));
    let own = || internet.local_addr().ok().map(host).or_else(|| path(unix.local_addr().ok()?));
    Ok(peer.or_else(|| Some(format!("socket at {}", own()?))))
}

/// Whether the file behind `fd` ends at `offset`, or else at the descriptor's own position.
pub fn is_at_end(tid: u32, fd: u32, offset: Option<u64>) -> bool {
    let offset = offset.or_else(|| crate::keyed::keyed(&details(tid, fd), "pos:"));
    let file = std::fs::metadata(format!("/proc/{tid}/fd/{fd}"));
    file.is_ok_and(|file| file.is_file() && offset.is_some_and(|offset| offset >= file.len()))
}

/// The descriptor's `fdinfo` file.
pub fn details(tid: u32, fd: u32) -> String {
    std::fs::read_to_string(format!("/proc/{tid}/fdinfo/{fd}")).unwrap_or_default()
}

pub struct Borrowed(OwnedFd);

impl Borrowed {
    pub fn option<O: GetSockOpt>(&self, option: O) -> Option<O::Val> {
        getsockopt(&self.0, option).ok()
    }

    /// A socket option that is an `int`, and that nix lacks.
    pub fn number(&self, option: i32) -> Option<i32> {
        let (mut value, mut length) = (0i32, 4);
        // SAFETY: the kernel writes at most `length` bytes of `value`.
        let outcome = unsafe {
            libc::getsockopt(
                self.0.as_raw_fd(),
                libc::SOL_SOCKET,
                option,
                (&raw mut value).cast(),
                &mut length,
            )
        };
        (outcome == 0).then_some(value)
    }

    /// How many bytes a socket has sent that its peer has not taken.
    pub fn bytes_queued(&self) -> u64 {
        let mut bytes = 0u32;
        // SAFETY: the kernel writes the 4 bytes of `bytes`.
        unsafe { libc::ioctl(self.0.as_raw_fd(), libc::TIOCOUTQ, &mut bytes) };
        bytes.into()
    }

    /// The bytes and the tenths of a second that a read of a terminal waits for, unless it waits for a line.
    pub fn terminal_wait(&self) -> Option<(u8, u8)> {
        let settings =
            tcgetattr(&self.0).ok().filter(|settings| !settings.local_flags.contains(LocalFlags::ICANON))?;
        let value = |index: SpecialCharacterIndices| settings.control_chars[index as usize];
        Some((value(SpecialCharacterIndices::VMIN), value(SpecialCharacterIndices::VTIME)))
    }
}
