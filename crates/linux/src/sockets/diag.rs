//! Asks the kernel about one socket of whycpu's own network namespace, as sock_diag(7) describes.

use super::table::Connection;
use nix::sys::socket::{AddressFamily, MsgFlags, SockFlag, SockProtocol, SockType, recv, send, socket};
use std::net::IpAddr;
use std::os::fd::AsRawFd;
use std::time::Duration;

const SOCK_DIAG_BY_FAMILY: u16 = 20;
const HEADER_BYTES: usize = 16;
/// Stands for all states, and for no cookie.
const ALL: [u8; 4] = [0xff; 4];

/// How long a TCP connection has carried no data, in each direction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Silence {
    /// Since it last sent some, or else since it was opened.
    pub since_sent: Duration,
    /// Since it last received some, or else since it was opened.
    pub since_received: Duration,
    /// Whether it has ever sent data.
    pub has_sent: bool,
    /// Whether it has ever received data.
    pub has_received: bool,
}

impl Silence {
    /// That of `connection`, if it lies in whycpu's namespace.
    pub fn of(connection: &Connection) -> Option<Self> {
        const INET_DIAG_INFO: u16 = 2;
        let family = if connection.local.is_ipv4() { libc::AF_INET } else { libc::AF_INET6 };
        let host = |address| match address {
            IpAddr::V4(address) => [&address.octets()[..], &[0; 12]].concat(),
            IpAddr::V6(address) => address.octets().to_vec(),
        };
        // An `inet_diag_req_v2`, which an `inet_diag_msg` of 72 bytes answers.
        let reply = ask(&[
            &[family as u8, libc::IPPROTO_TCP as u8, 1 << (INET_DIAG_INFO - 1), 0],
            &ALL,
            &connection.local.port().to_be_bytes(),
            &connection.peer.port().to_be_bytes(),
            &host(connection.local.ip()),
            &host(connection.peer.ip()),
            &[0; 4],
            &ALL,
            &ALL,
        ])?;
        number(&reply, 68).filter(|&inode| u64::from(inode) == connection.inode)?;
        // The fields of `tcp_info`: `last_data_sent`, `last_data_recv`, `data_segs_in` and `data_segs_out`.
        let info = attribute(reply.get(72..)?, INET_DIAG_INFO)?;
        let since = |offset| Some(Duration::from_millis(number(info, offset)?.into()));
        Some(Self {
            since_sent: since(44)?,
            since_received: since(52)?,
            has_received: number(info, 152)? > 0,
            has_sent: number(info, 156)? > 0,
        })
    }
}

/// The server that a Unix socket has connected to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum UnixServer {
    /// It has yet to accept the connection, and until then the kernel does not tell its path.
    Unaccepting,
    /// It listens at this path.
    At(String),
}

/// The server of the Unix socket with `inode`. One that was accepted, or made as a pair, has none.
pub fn unix_server(inode: u64) -> Option<UnixServer> {
    const UNIX_DIAG_NAME: u16 = 0;
    const UNIX_DIAG_PEER: u16 = 2;
    // A `unix_diag_req`, which a `unix_diag_msg` of 16 bytes answers.
    let field = |inode: u32, wanted: u16| {
        let show = (1u32 << wanted).to_ne_bytes();
        let reply = ask(&[&[libc::AF_UNIX as u8, 0, 0, 0], &ALL, &inode.to_ne_bytes(), &show, &ALL, &ALL])?;
        attribute(reply.get(16..)?, wanted).map(<[u8]>::to_vec)
    };
    let peer = number(&field(inode.try_into().ok()?, UNIX_DIAG_PEER)?, 0)?;
    if peer == 0 {
        return Some(UnixServer::Unaccepting);
    }
    let name = String::from_utf8_lossy(&field(peer, UNIX_DIAG_NAME)?).into_owned();
    Some(UnixServer::At(name.trim_end_matches('\0').replace('\0', "@")))
}

/// Sends the request that `parts` make up, and gives the body of the answer.
fn ask(parts: &[&[u8]]) -> Option<Vec<u8>> {
    let body = parts.concat();
    let length = ((HEADER_BYTES + body.len()) as u32).to_ne_bytes();
    let (kind, flags) = (SOCK_DIAG_BY_FAMILY.to_ne_bytes(), (libc::NLM_F_REQUEST as u16).to_ne_bytes());
    let protocol = SockProtocol::NetlinkSockDiag;
    let kernel = socket(AddressFamily::Netlink, SockType::Datagram, SockFlag::SOCK_CLOEXEC, protocol).ok()?;
    send(kernel.as_raw_fd(), &[&length[..], &kind, &flags, &[0; 8], &body].concat(), MsgFlags::empty())
        .ok()?;
    let mut reply = [0; 2048];
    let length = recv(kernel.as_raw_fd(), &mut reply, MsgFlags::MSG_DONTWAIT).ok()?;
    reply.get(HEADER_BYTES..length).filter(|_| reply[4..6] == kind).map(<[u8]>::to_vec)
}

/// The value of the attribute `wanted`. Each has its length and its kind first, and is padded to four bytes.
fn attribute(mut attributes: &[u8], wanted: u16) -> Option<&[u8]> {
    loop {
        let &[a, b, c, d] = attributes.first_chunk()?;
        let length = usize::from(u16::from_ne_bytes([a, b]));
        let value = attributes.get(4..length)?;
        if u16::from_ne_bytes([c, d]) == wanted {
            return Some(value);
        }
        attributes = attributes.get(length.next_multiple_of(4)..)?;
    }
}

fn number(bytes: &[u8], offset: usize) -> Option<u32> {
    Some(u32::from_ne_bytes(*bytes.get(offset..)?.first_chunk()?))
}
