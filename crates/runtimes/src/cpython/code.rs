//! One code object.

use super::layout::Layout;
use super::line_table::{self, Runs};
use super::remote::Remote;
use crate::runtime::{MixedFrame, ScriptFunction};
use std::ops::Range;
use std::sync::Arc;

/// An object that claims more bytecode, or a longer table of lines, is not believed.
const MAX_BYTES: u64 = 4 << 20;

/// A Python function, class body or module.
#[derive(Debug)]
pub(super) struct CodeObject {
    /// Its name has its class from 3.11 on. A lambda's or comprehension's name ends in its first line.
    pub function: Arc<ScriptFunction>,
    pub header: Header,
    lines: Runs,
}

/// What tells a code object from another that later takes its place in memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Header {
    pub address: u64,
    pub bytecode: Range<u64>,
    /// The words of its frame's locals and stack.
    pub slots: u32,
    first_line: u32,
    name: u64,
    file: u64,
    line_table: u64,
}

impl Header {
    pub fn read(remote: &mut Remote, address: u64) -> Option<Self> {
        let Layout { minor, code: fields, frame, types, .. } = remote.layout;
        let instructions = remote.length(address, types.code)?;
        let (start, length) = match minor {
            10 => remote.word(address, fields.bytecode).and_then(|bytes| remote.bytes(bytes))?,
            _ => (address.checked_add(fields.bytecode)?, instructions.checked_mul(2)?),
        };
        let mut int = |field| remote.int(address, field);
        let slots = match minor {
            10 => 0,
            // co_stacksize and co_nlocalsplus
            11 => int(fields.first_line.wrapping_sub(4))?.checked_add(int(fields.first_line + 4)?)?,
            // co_framesize
            _ => int(fields.first_line + 8)?.checked_sub(frame.locals as u32 / 8)?,
        };
        Some(Self {
            address,
            bytecode: start..start.checked_add(length).filter(|_| length <= MAX_BYTES)?,
            slots,
            first_line: int(fields.first_line)?,
            name: remote.word(address, fields.name)?,
            file: remote.word(address, fields.file)?,
            line_table: remote.word(address, fields.line_table)?,
        })
    }
}

impl CodeObject {
    pub fn read(remote: &mut Remote, header: Header) -> Option<Self> {
        let (table, length) = remote.bytes(header.line_table).filter(|table| table.1 <= MAX_BYTES)?;
        let lines = line_table::decode(remote.layout.minor, header.first_line, &remote.copy(table, length)?);
        let mut name = remote.text(header.name)?;
        if name.ends_with('>') && name != "<module>" {
            name = format!("{name}:{}", header.first_line);
        }
        Some(Self {
            function: Arc::new(ScriptFunction { name, file: remote.text(header.file)? }),
            header,
            lines,
        })
    }

    /// A frame that runs it.
    pub fn frame_at(&self, line: Option<u32>) -> MixedFrame {
        MixedFrame::Script { function: Arc::clone(&self.function), line }
    }

    /// The line of the instruction at `offset` bytes. One that has none counts for the line before it.
    pub fn line(&self, offset: u64) -> Option<u32> {
        let runs = self.lines.get(..=self.lines.partition_point(|run| u64::from(run.0) <= offset))?;
        runs.iter().rev().find_map(|run| run.1).or(Some(self.header.first_line).filter(|&line| line > 0))
    }

    /// Whether it is the code that the interpreter itself runs after an `__init__`.
    pub fn is_trampoline(&self) -> bool {
        self.header.first_line == 0 && self.function.name == self.function.file
    }
}
