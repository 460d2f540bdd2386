//! The template interpreter's code, and its frames (`cpu/x86/frame_x86.hpp`).

use super::jvm::Jvm;
use std::ops::Range;
use whycpu_address::RunAddress;

/// How far below the frame pointer a frame has its caller's stack pointer, and its `Method`.
pub(super) const SENDER_SP_SLOT: u64 = 8;
pub(super) const METHOD_SLOT: u64 = 24;
/// The interpreter has about 100 KB of code, and 200 KB with a debugger attached.
const MAX_CODE_BYTES: usize = 4 << 20;
/// `push rbp; mov rbp, rsp`
const ENTER: &[u8] = b"\x55\x48\x8b\xec";

/// How far below the frame pointer a frame has the address of its current bytecode.
pub(super) fn bcp_slot(jvm: &Jvm) -> u64 {
    // Java 9 added the mirror of the method's class.
    if jvm.version == 8 { 56 } else { 64 }
}

pub(super) struct Interpreter {
    /// The code through which each kind of method is entered, and where in it the frame pointer has been set.
    entries: Vec<(Range<RunAddress>, RunAddress)>,
}

/// How far the interpreter has come with entering a method.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Entering {
    /// The frame pointer is still the caller's.
    Frameless,
    /// The frame pointer is set, and the frame may not be filled yet.
    Framed,
}

impl Interpreter {
    pub fn read(jvm: &Jvm) -> Option<Self> {
        let layout = &jvm.code;
        let queue = jvm.pointer(layout.codelets_variable, 0)?;
        let mut start = RunAddress(jvm.pointer(queue, layout.codelets_start)?);
        let code =
            jvm.copy(start, (jvm.int_in(queue, layout.codelets_length)? as usize).min(MAX_CODE_BYTES))?;
        let (mut rest, mut entries) = (&code[..], Vec::new());
        while let Some(size) = rest.get(layout.codelet_size as usize..).and_then(<[u8]>::first_chunk)
            && let Some(codelet) = rest.split_off(..u32::from_ne_bytes(*size) as usize)
        {
            let description =
                u64::from_ne_bytes(*codelet.get(layout.codelet_description as usize..)?.first_chunk()?);
            let end = start + codelet.len() as u64;
            if jvm.array(RunAddress(description)) == Some(*b"method entry point") {
                let enter = codelet.windows(ENTER.len()).position(|bytes| bytes == ENTER);
                entries.push((start..end, enter.map_or(end, |at| start + (at + ENTER.len()) as u64)));
            }
            start = end;
        }
        Some(Self { entries })
    }

    /// `None` unless `pc` lies in the entry of a method.
    pub fn entering(&self, pc: RunAddress) -> Option<Entering> {
        let &(_, framed) = self.entries.iter().find(|(code, _)| code.contains(&pc))?;
        Some(if pc < framed { Entering::Frameless } else { Entering::Framed })
    }
}
