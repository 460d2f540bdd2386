//! The sockets of a network namespace: who is at their other end, and who has spoken last. None of them is touched.

mod diag;
mod table;

pub use diag::{Silence, UnixServer, unix_server};
pub use table::{Connection, SocketTable};
