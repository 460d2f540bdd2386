//! Reads a thread's chain of Python frames while it runs.

use crate::code::Code;
use crate::codes::Codes;
use crate::layout::Layout;
use crate::remote::Remote;
use std::sync::Arc;

/// Frames further out than this are not read.
const MAX_FRAMES: usize = 4096;
const OWNED_BY_THREAD: u8 = 0;
/// From this value on, a frame's owner is the evaluator itself, which puts one under the frames that it runs.
const OWNED_BY_EVALUATOR: u8 = 3;

pub(crate) struct Position {
    pub code: Arc<Code>,
    pub line: Option<u32>,
}

pub(crate) struct Frame {
    pub address: u64,
    pub position: Position,
}

/// The frames that one native frame of the evaluator runs, outermost first.
pub(crate) type Activation = Arc<[Frame]>;

/// The activations of the chain that begins at `innermost`, outermost first.
pub(crate) fn read(remote: &mut Remote, codes: &mut Codes, innermost: u64) -> Vec<Activation> {
    let Layout { minor, frame: fields, .. } = remote.layout;
    let (mut activations, mut frames) = (Vec::new(), Vec::new());
    let (mut next, mut callee) = (Some(innermost), None);
    for _ in 0..MAX_FRAMES {
        let Some(address) = next else { break };
        next = remote.pointer(address, fields.previous);
        let owner = if minor == 10 { None } else { remote.byte(address, fields.owner) };
        if owner < Some(OWNED_BY_EVALUATOR) {
            let Some(position) = position(remote, codes, address) else { return Vec::new() };
            if owner == Some(OWNED_BY_THREAD) {
                // Frames lie end to end, or begin a chunk. A gap means that the inner ones had returned.
                let end = address.wrapping_add(fields.locals + 8 * u64::from(position.code.header.slots));
                if callee.replace(address).is_some_and(|callee| callee != end && callee % 4096 > 64) {
                    activations.clear();
                    frames.clear();
                }
            }
            if !position.code.is_trampoline() {
                frames.push(Frame { address, position });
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

fn position(remote: &mut Remote, codes: &mut Codes, frame: u64) -> Option<Position> {
    let Layout { minor, frame: fields, .. } = remote.layout;
    // From 3.14 on, the lowest bits tell whether the reference is counted.
    let code = remote.pointer(frame, fields.code).and_then(|code| codes.get(remote, code & !3))?;
    let line = match minor {
        10 => code
            .line(2 * u64::from(remote.int(frame, fields.instruction)?.cast_signed().max(0).cast_unsigned())),
        _ => remote
            .word(frame, fields.instruction)
            .and_then(|instruction| codes.line(remote, &code, instruction)),
    };
    Some(Position { line: line.or_else(|| code.line(0)), code })
}
