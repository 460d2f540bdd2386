//! `jit-PID.dump`, as `tools/perf/Documentation/jitdump-specification.txt` in the kernel's source has it.

use super::functions::MAX_NAME_BYTES;
use super::source::Reading;
use crate::elf::{u32_at, u64_at};
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::ops::Range;

const MAGIC: u32 = 0x4a69_5444;
const CODE_LOAD: u32 = 0;
const CODE_MOVE: u32 = 1;
/// A record's kind, length and time.
const PREFIX_BYTES: usize = 16;
/// Where the name starts in the body of a load.
const NAME_OFFSET: usize = 40;
/// Where the header has its flags, and the flag for times that are the processor's time stamps.
const FLAGS_OFFSET: usize = 32;
const ARCH_TIMESTAMP: u64 = 1;

/// Whether `file`, which has not been read from, is a jitdump with times on the monotonic clock.
pub(super) fn has_monotonic_times(mut file: &File) -> bool {
    let mut header = [0; FLAGS_OFFSET + size_of::<u64>()];
    file.read_exact(&mut header).is_ok()
        && u32_at(&header, 0) == Some(MAGIC)
        && u64_at(&header, FLAGS_OFFSET).is_some_and(|flags| flags & ARCH_TIMESTAMP == 0)
}

/// Reads the header or record at the start of `unread` and returns its length, or `None` if it is not yet whole.
pub(super) fn read_record(
    reader: &mut BufReader<&File>,
    unread: Range<u64>,
    reading: &mut Reading,
) -> io::Result<Option<u64>> {
    let mut prefix = [0; PREFIX_BYTES];
    reader.read_exact(&mut prefix)?;
    let kind = u32_at(&prefix, 0);
    let is_header = unread.start == 0;
    let length = u32_at(&prefix, if is_header { 8 } else { 4 }).unwrap_or(0) as usize;
    if length < PREFIX_BYTES
        || (is_header && kind != Some(MAGIC))
        || unread.start + length as u64 > unread.end
    {
        return Ok(None);
    }
    let mut body = vec![0; (length - PREFIX_BYTES).min(NAME_OFFSET + MAX_NAME_BYTES)];
    reader.read_exact(&mut body)?;
    reader.seek_relative((length - PREFIX_BYTES - body.len()) as i64)?;
    let stamp = u64_at(&prefix, 8);
    match (kind, [16, 24, 32].map(|offset| u64_at(&body, offset))) {
        (Some(CODE_LOAD), [Some(start), Some(size), Some(_)]) => {
            let name = body[NAME_OFFSET..].split(|&byte| byte == 0).next().unwrap_or_default();
            let code = (PREFIX_BYTES + NAME_OFFSET + name.len() + 1) as u64;
            let has_code = name.len() < MAX_NAME_BYTES && code.saturating_add(size) <= length as u64;
            reading.load(start, size, name, stamp, has_code.then_some(unread.start + code));
        }
        (Some(CODE_MOVE), [Some(from), Some(to), Some(size)]) => {
            if let Some(name) = reading.unload(from, stamp) {
                reading.load(to, size, name.as_bytes(), stamp, None);
            }
        }
        _ => {}
    }
    Ok(Some(length as u64))
}
