//! The tables of sockets in /proc/PID/net.

use crate::process::Process;
use std::collections::{HashMap, HashSet};
use std::net::{IpAddr, SocketAddr};

/// A TCP connection, or a UDP socket that has a peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Connection {
    /// The inode of its socket.
    pub inode: u64,
    /// Its own end.
    pub local: SocketAddr,
    /// The other end.
    pub peer: SocketAddr,
    /// Whether TCP is in its ping-pong mode. It enters that by sending right after it has received, and leaves it when
    /// it has received and then had nothing to send.
    pub is_ping_pong: bool,
    /// One of the kernel's `TCP_` states.
    state: u8,
}

const CONNECTING: u8 = 2;
const LISTENING: u8 = 10;

impl Connection {
    /// Whether its peer has yet to answer the request to connect.
    pub fn is_connecting(&self) -> bool {
        self.state == CONNECTING
    }

    fn parse(line: &str) -> Option<Self> {
        let mut fields = line.split_ascii_whitespace().skip(1);
        let (local, peer) = (address(fields.next()?)?, address(fields.next()?)?);
        let state = u8::from_str_radix(fields.next()?, 16).ok()?;
        let inode = fields.nth(5)?.parse().ok()?;
        let acknowledging: Option<u32> = fields.nth(4).and_then(|field| field.parse().ok());
        Some(Self { local, peer, state, inode, is_ping_pong: acknowledging.is_some_and(|it| it & 1 == 1) })
    }
}

/// Parses `0100007F:1F90`. The address is written as 32-bit words in the machine's byte order.
fn address(text: &str) -> Option<SocketAddr> {
    let (host, port) = text.split_once(':')?;
    let word =
        |index: usize| Some(u32::from_str_radix(host.get(8 * index..)?.get(..8)?, 16).ok()?.to_ne_bytes());
    let host = match host.len() {
        8 => IpAddr::from(word(0)?),
        _ => {
            IpAddr::from(<[u8; 16]>::try_from([word(0)?, word(1)?, word(2)?, word(3)?].as_flattened()).ok()?)
        }
    };
    Some(SocketAddr::new(host, u16::from_str_radix(port, 16).ok()?))
}

/// The internet sockets that one process can see.
#[derive(Debug, Default)]
pub struct SocketTable {
    connections: HashMap<u64, Connection>,
    listening_ports: HashSet<u16>,
    listeners: HashSet<u64>,
}

impl SocketTable {
    /// Reads those of the namespace of `process`. The kernel walks all its buckets for this, which takes milliseconds.
    pub fn read(process: &Process) -> Self {
        let mut table = Self::default();
        for entry in ["net/tcp", "net/tcp6", "net/udp", "net/udp6"] {
            table.add(&process.read(entry).unwrap_or_default());
        }
        table
    }

    fn add(&mut self, text: &str) {
        for socket in text.lines().filter_map(Connection::parse) {
            if socket.state == LISTENING {
                self.listening_ports.insert(socket.local.port());
                self.listeners.insert(socket.inode);
            } else if socket.peer.port() != 0 {
                self.connections.insert(socket.inode, socket);
            }
        }
    }

    /// The connection whose socket has `inode`.
    pub fn connection(&self, inode: u64) -> Option<Connection> {
        self.connections.get(&inode).copied()
    }

    /// Whether the socket with `inode` is one on which clients arrive, or one of a client.
    pub fn serves(&self, inode: u64) -> bool {
        self.listeners.contains(&inode) || self.connection(inode).is_some_and(|it| self.is_accepted(&it))
    }

    /// Whether the peer has opened `connection`, and so is its client.
    pub fn is_accepted(&self, connection: &Connection) -> bool {
        self.listening_ports.contains(&connection.local.port())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_two_ends_of_a_connection_are_told_apart() {
        let mut table = SocketTable::default();
        table.add(
            "sl local_address rem_address st tx_queue rx_queue tr tm->when retrnsmt uid timeout inode\n\
             0: 0100007F:1F90 00000000:0000 0A 0:0 00:0 0 0 0 5 1\n\
             1: 0100007F:1F90 0100007F:A000 01 0:0 00:0 0 0 0 6 1 0 20 4 31 10 -1\n\
             2: 00000000000000000000000001000000:A000 00000000000000000000000001000000:1F90 01 0:0 00:0 0 0 0 7 1\n",
        );
        let found = [5, 6, 7]
            .map(|inode| table.connection(inode).map(|it| (it.peer.to_string(), table.is_accepted(&it))));
        assert_eq!(found, [None, Some(("127.0.0.1:40960".into(), true)), Some(("[::1]:8080".into(), false))]);
        assert_eq!([5, 6, 7].map(|inode| table.serves(inode)), [true, true, false]);
        assert_eq!([6, 7].map(|inode| table.connection(inode).unwrap().is_ping_pong), [true, false]);
    }
}
