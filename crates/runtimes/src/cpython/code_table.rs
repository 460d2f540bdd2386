//! The code objects met so far, by their address and by that of their instructions.

use super::code::{CodeObject, Header};
use super::layout::Layout;
use super::remote::Remote;
use crate::code_ranges::{CodeRanges, MAX_CODES};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// How far before an instruction the start of its code object is sought.
const MAX_SEARCH_BYTES: u64 = 4096;
/// The most per-thread copies of one function's bytecode that are searched.
const MAX_COPIES: u64 = 1024;

/// The bytecode that a native frame of the evaluator was running at the instant of a sample.
pub(super) struct SampledInstruction {
    pub code: Arc<CodeObject>,
    pub line: Option<u32>,
    /// The value of the register that pointed to it.
    pub register: u64,
}

#[derive(Default)]
pub(super) struct CodeTable {
    /// Each code object, with the last batch in which it was verified to be still at its address.
    by_address: FxHashMap<u64, (Arc<CodeObject>, u64)>,
    /// By the start of its instructions, or of a thread's copy of them.
    by_bytecode: CodeRanges<Arc<CodeObject>>,
}

impl CodeTable {
    /// The code object that lies at `address` now.
    pub fn get(&mut self, remote: &mut Remote, address: u64) -> Option<Arc<CodeObject>> {
        if let Some((known, checked)) = self.by_address.get_mut(&address) {
            // The last samples of a process are read after it has gone.
            let is_gone = |remote: &mut Remote| remote.byte(address, 0).is_none();
            if *checked == remote.batch()
                || is_gone(remote)
                || Header::read(remote, address).as_ref() == Some(&known.header)
            {
                *checked = remote.batch();
                return Some(known.clone());
            }
            self.by_address.remove(&address);
        }
        let code =
            Arc::new(Header::read(remote, address).and_then(|header| CodeObject::read(remote, header))?);
        if self.by_address.len() > MAX_CODES {
            *self = Self::default();
        }
        self.by_address.insert(address, (code.clone(), remote.batch()));
        self.add_bytecode(code.header.bytecode.start, &code);
        Some(code)
    }

    fn add_bytecode(&mut self, start: u64, code: &Arc<CodeObject>) {
        let end = start.saturating_add(code.header.bytecode.end - code.header.bytecode.start);
        self.by_bytecode.insert(start..end, code.clone());
    }

    /// The line of the instruction at `address`, in a frame that runs `code`.
    pub fn line(&mut self, remote: &mut Remote, code: &Arc<CodeObject>, address: u64) -> Option<u32> {
        if code.header.bytecode.contains(&address) {
            return code.line(address - code.header.bytecode.start);
        }
        // Without the GIL, each thread runs a copy of its own.
        let field = Some(remote.layout.code.copies).filter(|&field| field != 0)?;
        let copies = remote.pointer(code.header.address, field)?;
        let length = code.header.bytecode.end - code.header.bytecode.start;
        let start = (1..=remote.word(copies, 0)?.min(MAX_COPIES))
            .filter_map(|index| remote.pointer(copies, 8 * index))
            .find(|&start| address.wrapping_sub(start) < length)?;
        self.add_bytecode(start, code);
        code.line(address - start)
    }

    /// Where the evaluator was, if one of its `registers` held its next instruction, or in 3.10 its frame.
    pub fn locate(&mut self, remote: &mut Remote, registers: &[u64]) -> Option<SampledInstruction> {
        let pointers = registers.iter().copied().filter(|&value| value > MAX_SEARCH_BYTES && value % 2 == 0);
        if remote.layout.minor == 10 {
            let (register, code) =
                pointers.clone().find_map(|frame| Some((frame, self.of_frame(remote, frame)?)))?;
            let next =
                pointers.filter_map(|next| next.checked_sub(code.header.bytecode.start)?.checked_sub(2));
            return Some(SampledInstruction {
                line: next.filter_map(|offset| code.line(offset)).next(),
                code,
                register,
            });
        }
        // A register that points to the first instruction is more likely the base for jumps.
        let best = pointers.clone().filter_map(|next| self.known(remote, next)).max_by_key(|found| found.0);
        let search = |next| self.before(remote, next).and_then(|_| self.known(remote, next));
        Some(best.or_else(|| pointers.into_iter().find_map(search))?.1)
    }

    /// How far `next` lies in a known code object, and the position of the instruction before it.
    fn known(&mut self, remote: &mut Remote, next: u64) -> Option<(u64, SampledInstruction)> {
        let (offset, code) = self.by_bytecode.at(next).map(|(offset, code)| (offset, code.clone()))?;
        self.get(remote, code.header.address).filter(|current| Arc::ptr_eq(current, &code))?;
        Some((offset, SampledInstruction { line: code.line(offset.saturating_sub(2)), code, register: next }))
    }

    /// In 3.10 a frame is an object, which stays with its code after it has returned.
    fn of_frame(&mut self, remote: &mut Remote, object: u64) -> Option<Arc<CodeObject>> {
        let Layout { frame, types, .. } = remote.layout;
        remote.length(object, types.frame)?;
        remote.pointer(object, frame.code).and_then(|code| self.get(remote, code))
    }

    /// The code object that starts nearest before `pointer`.
    fn before(&mut self, remote: &mut Remote, pointer: u64) -> Option<Arc<CodeObject>> {
        let Layout { types, object_type, .. } = remote.layout;
        let start = (pointer - MAX_SEARCH_BYTES) & !7;
        let start = if remote.byte(start, 0).is_some() { start } else { pointer & !(MAX_SEARCH_BYTES - 1) };
        let before = remote.copy(start, pointer - start)?;
        let index = before.as_chunks().0.iter().rposition(|word| *word == types.code.to_ne_bytes())?;
        self.get(remote, (start + 8 * index as u64).checked_sub(object_type)?)
    }
}
