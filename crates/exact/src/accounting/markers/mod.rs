//! The requests that a program makes with Valgrind's no-op instruction sequence: callgrind's, and ours.

mod overlaps;
mod regions;
mod switches;

pub use overlaps::{Overlap, Overlaps, Scope};
pub use regions::{Progress, RegionTotals, Regions};
pub use switches::Switches;

use std::sync::Arc;
use whycpu_linux::process::Memory;
use whycpu_profile::{Id, Thread};

const CALLGRIND: u64 = u32::from_be_bytes(*b"CT\0\0") as u64;
/// The codes in `include/whycpu.h`.
const WHYCPU: u64 = u32::from_be_bytes(*b"WC\0\0") as u64;
const MAX_NAME_BYTES: usize = 256;

/// What a program asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Marker {
    /// Switch the thread's counting on or off.
    Switch(bool),
    /// callgrind's start or stop of instrumentation, for the process.
    Instrument(bool),
    /// callgrind's toggle of collection, for the thread.
    Toggle,
    /// Forget what the process has counted since the last dump.
    Zero,
    /// Report what the process has counted since the last dump as a region.
    Dump(Arc<str>),
    /// Enter a named region.
    Begin(Arc<str>),
    /// Leave the innermost one.
    End,
}

impl Marker {
    /// Reads the request at `address`: its code, then its arguments. Other tools' requests give `None`.
    pub fn read(memory: &Memory, address: u64) -> Option<Self> {
        let request: [u8; 24] = memory.array(address).ok()?;
        let [code, text, length] = std::array::from_fn(|n| u64::from_ne_bytes(request.as_chunks().0[n]));
        let name = |length: u64| {
            let mut buffer = [0; MAX_NAME_BYTES];
            let bytes = memory.read_some(text, &mut buffer[..length.min(MAX_NAME_BYTES as u64) as usize]);
            Arc::from(String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()))
        };
        Some(match (code & !0xffff, code & 0xffff) {
            (CALLGRIND, 0) => Self::Dump("dump".into()),
            (CALLGRIND, 1) => Self::Zero,
            (CALLGRIND, 2) => Self::Toggle,
            (CALLGRIND, 3) => Self::Dump(name(u64::MAX)),
            (CALLGRIND, 4) => Self::Instrument(true),
            (CALLGRIND, 5) => Self::Instrument(false),
            (WHYCPU, 0) => Self::Switch(true),
            (WHYCPU, 1) => Self::Switch(false),
            (WHYCPU, 2) => Self::Begin(name(length)),
            (WHYCPU, 3) => Self::End,
            (WHYCPU, 4) => Self::Switch(match &*name(length) {
                "ssp on" => true,
                "ssp off" => false,
                _ => return None,
            }),
            _ => return None,
        })
    }
}

/// What a thread is told of another thread of its process.
#[derive(Clone, Debug)]
pub enum Notice {
    /// The other thread has passed a marker that holds for the whole process.
    Request(Marker),
    /// The other thread has entered a scope.
    Entered(Id<Thread>, Scope),
    /// The other thread has left a scope.
    Left(Id<Thread>, Scope),
}
