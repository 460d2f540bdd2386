//! The records that tell what processes did: mapped code, changed name, forked, or got and lost a processor.

use super::events::Stamp;
use super::fields::Fields;
use super::records::Record;

const MMAP: u32 = 1;
const COMM: u32 = 3;
const FORK: u32 = 7;
const MMAP2: u32 = 10;
const ITRACE_START: u32 = 12;
const SWITCH: u32 = 14;
const SWITCH_CPU_WIDE: u32 = 15;

/// In a record's `misc`: data for MMAP, `exec` for COMM, made up by perf for FORK, out for SWITCH.
const MISC_VARIANT: u16 = 1 << 13;
const MISC_HAS_BUILD_ID: u16 = 1 << 14;
const PROT_EXEC: u32 = 4;

#[derive(Debug)]
pub(super) enum Happening {
    Mapped(Box<Mapped>),
    Named { name: Box<str>, exec: bool },
    Born { parent: (u32, u32), inherits: bool },
    SwitchedIn,
    SwitchedOut,
}

#[derive(Debug)]
pub(super) struct Mapped {
    pub start: u64,
    pub length: u64,
    pub offset: u64,
    pub path: String,
    pub build_id: Option<String>,
}

/// What a record tells, if it is of these kinds.
pub(super) fn happening(Record { kind, misc, mut body }: Record, stamp: Stamp) -> Option<(Stamp, Happening)> {
    let is_variant = misc & MISC_VARIANT != 0;
    if matches!(kind, SWITCH | SWITCH_CPU_WIDE) {
        return Some((stamp, if is_variant { Happening::SwitchedOut } else { Happening::SwitchedIn }));
    }
    let (pid, mut tid) = (body.u32()?, body.u32()?);
    let happening = match kind {
        MMAP | MMAP2 if !is_variant => {
            let (start, length, offset, mut build_id) = (body.u64()?, body.u64()?, body.u64()?, None);
            if kind == MMAP2 {
                let (identity, protection, _flags) = (body.bytes(24)?, body.u32()?, body.u32()?);
                if protection != 0 && protection & PROT_EXEC == 0 {
                    return None;
                }
                build_id =
                    Fields(&identity[4..]).build_id(identity[0]).filter(|_| misc & MISC_HAS_BUILD_ID != 0);
            }
            Happening::Mapped(Box::new(Mapped { start, length, offset, path: body.text(), build_id }))
        }
        COMM => Happening::Named { name: body.text().into(), exec: is_variant },
        FORK => {
            let parent_pid = std::mem::replace(&mut tid, body.u32()?);
            Happening::Born { parent: (parent_pid, body.u32()?), inherits: !is_variant }
        }
        ITRACE_START => Happening::SwitchedIn,
        _ => return None,
    };
    Some((Stamp { pid, tid, ..stamp }, happening))
}
