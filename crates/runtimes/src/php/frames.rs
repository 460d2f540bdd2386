//! Reads the chain of PHP's frames while it runs.

use super::layout::{Layout, frame};
use super::op_arrays::OpArrays;
use crate::pages::Pages;
use crate::vm_stack::{Frame, MAX_FRAMES};

/// The flag of a frame that native code has called.
const IS_ENTRY: u32 = 1 << 17;

/// The frames of the script, innermost first. The innermost ones may have returned by the time that they are read, so a
/// frame counts only if its caller stands at a call.
pub(super) fn read(pages: &mut Pages, layout: &Layout, op_arrays: &mut OpArrays) -> Vec<Frame> {
    let mut frames = Vec::new();
    let mut next = pages.pointer(layout.current_frame, 0);
    let mut needs_call = false;
    for _ in 0..MAX_FRAMES {
        let Some(address) = next else { return if needs_call { Vec::new() } else { frames } };
        next = pages.pointer(address, frame::PREVIOUS);
        let function = pages.pointer(address, frame::FUNCTION);
        let op_array = function.and_then(|function| op_arrays.at(pages, function));
        let opline = pages.word(address, frame::OPLINE).unwrap_or(0);
        let is_call = op_array.as_ref().and_then(|op_array| op_array.is_call(opline));
        if needs_call && is_call != Some(true) || op_array.is_some() && is_call.is_none() {
            frames.clear();
        }
        let is_entry = pages.int(address, frame::CALL_INFO).is_some_and(|info| info & IS_ENTRY != 0);
        needs_call = op_array.is_some() && !is_entry;
        frames.extend(op_array.map(|it| Frame { is_entry, ..Frame::new(address, &it.code, opline) }));
    }
    frames
}
