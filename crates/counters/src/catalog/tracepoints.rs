//! The kernel's tracepoints.

use super::units::{names_in, parse_number};
use crate::event::{Definition, Encoding, Source};
use std::fs;
use std::path::Path;
use whycpu_linux::perf::sys;

/// The tracepoints in the folder `events` that match two patterns, in which `*` and `?` are wild.
pub(super) fn matching(events: &Path, subsystems: &str, names: &str) -> Vec<Definition> {
    let within = |folder: &Path, pattern: &str| {
        let mut found = names_in(folder);
        found.retain(|name| matches(pattern.as_bytes(), name.as_bytes()));
        found
    };
    let mut found = Vec::new();
    for subsystem in within(events, subsystems) {
        let folder = events.join(&subsystem);
        found.extend(within(&folder, names).iter().filter_map(|name| {
            let id = parse_number(&fs::read_to_string(folder.join(name).join("id")).ok()?)?;
            let encodings = vec![Encoding::new(sys::PERF_TYPE_TRACEPOINT, id)];
            let description = describe(&subsystem, name);
            Some(Definition::new(&format!("{subsystem}:{name}"), &description, Source::Tracepoint, encodings))
        }));
    }
    found
}

fn describe(subsystem: &str, name: &str) -> String {
    match (name.strip_prefix("sys_enter_"), name.strip_prefix("sys_exit_")) {
        (Some(call), _) => format!("Entries into the system call {call}"),
        (_, Some(call)) => format!("Returns from the system call {call}"),
        _ => format!("Times that the kernel's {subsystem} code reached {name}"),
    }
}

/// Only the latest `*` is ever tried again, which keeps the time linear in the pattern.
fn matches(pattern: &[u8], text: &[u8]) -> bool {
    let (mut at, mut read, mut star) = (0, 0, None);
    while read < text.len() {
        match (pattern.get(at), star) {
            (Some(b'*'), _) => (at, star) = (at + 1, Some((at + 1, read))),
            (Some(wanted), _) if *wanted == b'?' || wanted.eq_ignore_ascii_case(&text[read]) => {
                (at, read) = (at + 1, read + 1);
            }
            (_, Some((after, from))) => (at, read, star) = (after, from + 1, Some((after, from + 1))),
            (_, None) => return false,
        }
    }
    pattern[at..].iter().all(|&rest| rest == b'*')
}
