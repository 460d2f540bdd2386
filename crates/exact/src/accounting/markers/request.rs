//! A client request as it lies in the target's memory, and the marker that it stands for.

use super::{Dump, Marker};
use crate::api::Tool;
use std::sync::Arc;
use whycpu_linux::process::Memory;

const CALLGRIND: u64 = u32::from_be_bytes(*b"CT\0\0") as u64;
const CACHEGRIND: u64 = u32::from_be_bytes(*b"CG\0\0") as u64;
/// The codes in `include/whycpu.h`.
const WHYCPU: u64 = u32::from_be_bytes(*b"WC\0\0") as u64;
const MAX_NAME_BYTES: u64 = 256;
/// A harness names a dump after its benchmark with all its parameters, and looks for that name.
const MAX_DUMP_NAME_BYTES: u64 = 4096;

/// A request's code, and as many arguments as any that whycpu knows has.
pub struct ClientRequest {
    pub code: u64,
    pub arguments: [u64; 2],
}

impl ClientRequest {
    /// The code of `VALGRIND_MONITOR_COMMAND`.
    pub const MONITOR_COMMAND: u64 = 0x1202;

    pub fn read(memory: &Memory, address: u64) -> Option<Self> {
        let [code, arguments @ ..]: [u64; 3] = memory.words(address).ok()?;
        Some(Self { code, arguments })
    }

    /// What it means for the counts, where whycpu stands in for `tool` or for none.
    pub fn marker(&self, memory: &Memory, tool: Option<Tool>) -> Option<Marker> {
        let [text, length] = self.arguments;
        let text = |length: u64| Arc::from(String::from_utf8_lossy(&memory.c_string(text, length as usize)));
        let name = || text(length.min(MAX_NAME_BYTES));
        Some(match (self.code & !0xffff, self.code & 0xffff) {
            (CACHEGRIND, number @ (0 | 1)) if tool == Some(Tool::Cachegrind) => {
                Marker::Instrument(number == 0)
            }
            (CALLGRIND, _) if tool == Some(Tool::Cachegrind) => return None,
            (CALLGRIND, 0) => dump(None),
            (CALLGRIND, 1) => Marker::Zero,
            (CALLGRIND, 2) => Marker::Toggle,
            (CALLGRIND, 3) => dump(Some(text(MAX_DUMP_NAME_BYTES))),
            (CALLGRIND, 4) => Marker::Instrument(true),
            (CALLGRIND, 5) => Marker::Instrument(false),
            (0, Self::MONITOR_COMMAND) if tool == Some(Tool::Callgrind) => {
                monitor_command(&text(MAX_NAME_BYTES))?
            }
            (WHYCPU, 2) => Marker::Begin(name()),
            (WHYCPU, 3) => Marker::End,
            // Our switches would change figures that are to be Valgrind's.
            (WHYCPU, _) if tool.is_some() => return None,
            (WHYCPU, 0) => Marker::Switch(true),
            (WHYCPU, 1) => Marker::Switch(false),
            (WHYCPU, 4) => Marker::Switch(match &*name() {
                "ssp on" => true,
                "ssp off" => false,
                _ => return None,
            }),
            _ => return None,
        })
    }
}

fn dump(name: Option<Arc<str>>) -> Marker {
    Marker::Dump(Dump { name, part: None })
}

/// One of callgrind's commands for its gdbserver.
fn monitor_command(command: &str) -> Option<Marker> {
    let mut words = command.split_whitespace();
    Some(match (words.next()?, words.next()) {
        ("dump", name) => dump(name.map(Arc::from)),
        ("zero", _) => Marker::Zero,
        ("instrumentation", Some(state)) => Marker::Instrument(state != "off"),
        _ => return None,
    })
}
