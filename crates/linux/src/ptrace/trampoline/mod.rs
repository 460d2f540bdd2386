//! Routines by which a thread finishes what whycpu began for it, and gets back to its own code without whycpu.
//!
//! They are written into the padding after the last instruction of the vDSO or of a library. That takes no
//! system call in the target, so it works in any sandbox, and it adds no mapping. All their state is on the
//! thread's stack.

#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
mod code;

use crate::process::{Mapping, Memory, Process};
#[cfg(target_arch = "x86_64")]
pub(super) use code::{INJECTED_CALL, TRAP_CHAIN, TRAP_HANDLER, TRAP_RESTORER};
pub(super) use code::{RESTART_CALL, RESTART_WAIT};
use std::ops::Range;

/// The routines end at a multiple of this, so an address tells whether it may lie in them.
const PAGE: u64 = 4096;
const MAX_PROGRAM_HEADERS: u16 = 64;

/// Where the routines lie in one address space.
#[derive(Clone, Copy, Debug)]
pub struct Trampolines {
    start: u64,
}

impl Trampolines {
    /// Finds the place for them in `process`, without changing it. `None` if there is no room.
    pub fn place(process: &Process, memory: &Memory) -> Option<Self> {
        // On aarch64, Go takes a signal in the vDSO to have come in one of its own calls there.
        let vdso = cfg!(target_arch = "x86_64").then(|| vdso_padding(process, memory)).flatten();
        vdso.and_then(Self::within).or_else(|| {
            let maps = process.maps().ok()?;
            maps.iter().filter_map(|mapping| file_padding(mapping, &maps, memory)).find_map(Self::within)
        })
    }

    fn within(padding: Range<u64>) -> Option<Self> {
        let start = padding.end.checked_sub(code::BYTES)?;
        (start >= padding.start).then_some(Self { start })
    }

    /// Writes them, unless they are there. Gives the bytes that they replace, for [`Self::remove`].
    pub fn install(self, memory: &Memory) -> std::io::Result<Option<Vec<u8>>> {
        let mut found = vec![0; code::BYTES as usize];
        memory.read(self.start, &mut found)?;
        if found.starts_with(code::instructions()) {
            return Ok(None);
        }
        memory.write(self.start, code::instructions()).map(|()| Some(found))
    }

    /// Whether the kernel lets whycpu write there.
    pub fn can_be_installed(self, memory: &Memory) -> bool {
        memory.array::<1>(self.start).and_then(|byte| memory.write(self.start, &byte)).is_ok()
    }

    /// The address of a zero byte in them.
    pub fn empty_string(self) -> u64 {
        self.start + code::instructions().iter().position(|&byte| byte == 0).unwrap_or(0) as u64
    }

    /// Puts back what they have `replaced`. No thread may need them any more.
    pub fn remove(self, memory: &Memory, replaced: &[u8]) {
        let _ = memory.write(self.start, replaced);
    }

    /// The address of the routine or word at `offset`.
    pub(super) fn address(self, offset: u64) -> u64 {
        self.start + offset
    }

    /// Whether `address` lies `offset` bytes into the routines, in memory that `read` fills a buffer from.
    pub(super) fn lie_at(address: u64, offset: u64, read: impl FnOnce(u64, &mut [u8])) -> bool {
        let start = address.wrapping_sub(offset);
        start.wrapping_add(code::BYTES).is_multiple_of(PAGE) && {
            let mut found = vec![0; code::instructions().len()];
            read(start, &mut found);
            found == code::instructions()
        }
    }
}

fn field<const N: usize>(bytes: &[u8], offset: usize) -> u64 {
    bytes[offset..offset + N].iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

fn elf_header(memory: &Memory, address: u64) -> Option<[u8; 64]> {
    memory.array(address).ok().filter(|header: &[u8; 64]| header.starts_with(b"\x7fELF\x02"))
}

/// What follows the vDSO's section headers, which end its image.
fn vdso_padding(process: &Process, memory: &Memory) -> Option<Range<u64>> {
    let base = process.auxiliary_value(libc::AT_SYSINFO_EHDR).ok()??;
    let header = elf_header(memory, base)?;
    let (sections, size, count) = (field::<8>(&header, 40), field::<2>(&header, 58), field::<2>(&header, 60));
    let end = base.checked_add(sections)?.checked_add(size * count).filter(|_| count > 0)?;
    Some(end..end.checked_next_multiple_of(PAGE)?)
}

/// What follows a file's segment of code in the `mapping` that holds its end.
fn file_padding(mapping: &Mapping, maps: &[Mapping], memory: &Memory) -> Option<Range<u64>> {
    if !mapping.executable || mapping.writable || mapping.shared || !mapping.has_file() {
        return None;
    }
    let is_head = |head: &&Mapping| {
        (head.device, head.inode, head.offset) == (mapping.device, mapping.inode, 0)
            && head.start <= mapping.start
    };
    let base = maps.iter().rfind(is_head)?.start;
    let header = elf_header(memory, base)?;
    let (table, count) = (base.checked_add(field::<8>(&header, 32))?, field::<2>(&header, 56));
    let in_file = mapping.offset..mapping.offset.checked_add(mapping.end - mapping.start)?;
    let code_ends = (0..count.min(MAX_PROGRAM_HEADERS.into())).filter_map(|index| {
        let segment: [u8; 56] = memory.array(table.checked_add(56 * index)?).ok()?;
        let is_code = field::<4>(&segment, 0) == libc::PT_LOAD.into()
            && field::<4>(&segment, 4) & u64::from(libc::PF_X) != 0
            && field::<8>(&segment, 8) < in_file.end;
        is_code.then(|| field::<8>(&segment, 8).saturating_add(field::<8>(&segment, 40)))
    });
    let end = code_ends.max().filter(|end| in_file.contains(end))?;
    Some(mapping.start + (end - mapping.offset)..mapping.end)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_padding_of_a_file_holds_none_of_its_code() {
        let own = Process::open(std::process::id()).unwrap();
        let (maps, memory) = (own.maps().unwrap(), own.memory().unwrap());
        let paddings: Vec<_> =
            maps.iter().filter_map(|mapping| file_padding(mapping, &maps, &memory)).collect();
        let function = (file_padding as *const ()).addr() as u64;
        let text = maps.iter().find(|mapping| mapping.contains(function)).unwrap();
        let padding = paddings.iter().find(|padding| padding.end == text.end).unwrap();
        assert!(
            padding.start > function && padding.end - padding.start < crate::machine::page_bytes() as u64
        );
    }
}
