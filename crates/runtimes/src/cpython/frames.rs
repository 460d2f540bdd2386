//! Reads a thread's chain of Python frames while it runs.

use super::code::CodeObject;
use super::code_table::CodeTable;
use super::layout::Layout;
use super::remote::Remote;
use std::sync::Arc;

/// Frames further out than this are not read.
const MAX_FRAMES: usize = 4096;
pub(super) const OWNED_BY_THREAD: u8 = 0;
/// From this value on, a frame's owner is the evaluator itself, which puts one under the frames that it runs.
pub(super) const OWNED_BY_EVALUATOR: u8 = 3;
/// From 3.14 on, these bits of a reference in a frame tell whether it is counted.
pub(super) const REFERENCE_TAG: u64 = 3;

/// One frame of the interpreter, when it was read.
pub(super) struct PythonFrame {
    pub address: u64,
    pub code: Arc<CodeObject>,
    pub line: Option<u32>,
}

/// The frames that one native frame of the evaluator runs, outermost first.
pub(super) type Activation = Arc<[PythonFrame]>;

/// The activations of the chain that begins at `innermost`, outermost first.
pub(super) fn read(remote: &mut Remote, codes: &mut CodeTable, innermost: u64) -> Vec<Activation> {
    let Layout { minor, frame: fields, .. } = remote.layout;
    let (mut activations, mut frames) = (Vec::new(), Vec::new());
    let (mut next, mut callee) = (Some(innermost), None);
    for _ in 0..MAX_FRAMES {
        let Some(address) = next else { break };
        next = remote.pointer(address, fields.previous);
        let owner = if minor == 10 { None } else { remote.byte(address, fields.owner) };
        if owner < Some(OWNED_BY_EVALUATOR) {
            let Some(frame) = read_frame(remote, codes, address) else { return Vec::new() };
            if owner == Some(OWNED_BY_THREAD) {
                // Frames lie end to end, or begin a chunk. A gap means that the inner ones had returned.
                let end = address.wrapping_add(fields.locals + 8 * u64::from(frame.code.header.slots));
                if callee.replace(address).is_some_and(|callee| callee != end && callee % 4096 > 64) {
                    activations.clear();
                    frames.clear();
                }
            }
            if !frame.code.is_trampoline() {
                frames.push(frame);
            }
        }
        let ends_activation = match minor {
            10 => true,
            // is_entry
            11 => remote.byte(address, fields.owner - 1) != Some(0),
            _ => owner >= Some(OWNED_BY_EVALUATOR),
        };
        if ends_activation && !frames.is_empty() {
            activations.push(frames.drain(..).rev().collect());
        }
    }
    activations.extend((!frames.is_empty()).then(|| frames.into_iter().rev().collect()));
    activations.reverse();
    activations
}

/// The object that is the first argument or variable of `frame`.
pub(super) fn first_local(remote: &mut Remote, frame: &PythonFrame) -> Option<u64> {
    let locals = remote.layout.frame.locals;
    Some(remote.pointer(frame.address, locals)? & !REFERENCE_TAG)
}

fn read_frame(remote: &mut Remote, codes: &mut CodeTable, address: u64) -> Option<PythonFrame> {
    let Layout { minor, frame: fields, .. } = remote.layout;
    let code =
        remote.pointer(address, fields.code).and_then(|code| codes.get(remote, code & !REFERENCE_TAG))?;
    let line = if minor == 10 {
        let index = remote.int(address, fields.instruction)?.cast_signed().max(0).cast_unsigned();
        code.line(2 * u64::from(index))
    } else {
        remote
            .word(address, fields.instruction)
            .and_then(|instruction| codes.line(remote, &code, instruction))
    };
    Some(PythonFrame { address, line: line.or_else(|| code.line(0)), code })
}
