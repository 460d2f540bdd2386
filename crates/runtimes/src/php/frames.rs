//! Reads the chain of PHP's frames while it runs.

use super::layout::{Layout, frame};
use super::op_arrays::OpArrays;
use crate::pages::Pages;
use crate::vm_stack::{Frame, Kind, MAX_FRAMES};

/// The flag of a frame that native code has called.
const IS_ENTRY: u32 = 1 << 17;
const IS_CLOSURE: u32 = 1 << 22;
/// The type of a built-in function.
const BUILT_IN: u8 = 1;
/// Frames begin at multiples of the size of a value.
const VALUE_BYTES: u64 = 16;
/// How far below the innermost frame's address others are sought, and how many of those are tried.
const SEARCHED_VALUES: u64 = 128;
const MAX_TRIES: usize = 6;
/// The size of a block of the stack.
const BLOCK_BYTES: u64 = 256 << 10;

/// The frames of the script, innermost first, from the memory of `stack`.
///
/// Many calls pass between the read of the innermost frame's address and that of the frame. So other frames may lie
/// across it by then, and the nearest one whose chain is whole stands in.
pub(super) fn read(
    stack: &mut Pages,
    pages: &mut Pages,
    layout: &Layout,
    op_arrays: &mut OpArrays,
) -> Vec<Frame> {
    let Some(innermost) = stack.pointer(layout.current_frame, 0) else { return Vec::new() };
    let mut tries = 0;
    for address in (0..SEARCHED_VALUES).map(|count| innermost.wrapping_sub(count * VALUE_BYTES)) {
        let is_below = |previous: u64| (1..BLOCK_BYTES).contains(&address.wrapping_sub(previous));
        if address == innermost || stack.pointer(address, frame::PREVIOUS).is_some_and(is_below) {
            tries += 1;
            let frames = chain(stack, pages, op_arrays, address);
            if frames.is_some() || tries == MAX_TRIES {
                return frames.unwrap_or_default();
            }
        }
    }
    Vec::new()
}

/// The frames from the one at `innermost` outwards. One that has returned may have a new frame in its caller's place, so
/// a frame counts only if its caller stands at a call and awaits its result. `None` if none counts.
fn chain(
    stack: &mut Pages,
    pages: &mut Pages,
    op_arrays: &mut OpArrays,
    innermost: u64,
) -> Option<Vec<Frame>> {
    let (mut frames, mut next) = (Vec::new(), Some(innermost));
    // Where the previous frame puts its result, if PHP has called it.
    let mut result = None;
    for _ in 0..MAX_FRAMES {
        let Some(address) = next else { break };
        next = Some(stack.word(address, frame::PREVIOUS)?).filter(|&previous| previous != 0);
        let (function, opline) = (stack.word(address, frame::FUNCTION)?, stack.word(address, frame::OPLINE)?);
        let info = stack.int(address, frame::CALL_INFO)?;
        // A closure's function lies in its object, whose memory the next closure takes.
        let is_closure = info & IS_CLOSURE != 0 && pages.byte(function, 0) != Some(BUILT_IN);
        let closure = is_closure.then(|| op_arrays.known(pages, opline)).flatten();
        let op_array =
            closure.filter(|it| it.code.kind == Kind::Block).or_else(|| op_arrays.at(pages, function));
        let awaited = op_array.as_ref().and_then(|it| it.result_of_call(opline, address));
        let is_astray = op_array.as_ref().is_some_and(|it| !it.code.bytecode.contains(&opline));
        if result.is_some() && result != awaited || is_astray {
            frames.clear();
        }
        let is_entry = info & IS_ENTRY != 0;
        result = stack.word(address, frame::RESULT).filter(|_| op_array.is_some() && !is_entry);
        frames.extend(op_array.map(|it| Frame { is_entry, ..Frame::new(address, &it.code, opline) }));
    }
    Some(frames).filter(|frames| !frames.is_empty() && (next.is_some() || result.is_none()))
}
