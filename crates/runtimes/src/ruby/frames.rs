//! Reads the control frames of a context while it runs.
//!
//! Many calls pass between the read of the innermost frame's address and that of the frames. So the innermost ones may
//! have returned, and lie beyond a new frame that never called them.

use super::contexts::Context;
use super::iseq::Iseq;
use super::iseqs::Iseqs;
use super::layout::frame;
use crate::pages::Pages;
use crate::vm_stack::{Frame, Kind, MAX_FRAMES};

/// The words between a frame's last local variable and the one that its environment points to.
const ENVIRONMENT_WORDS: u64 = 2;
/// A method in C that takes more words of its caller's stack than this is rare.
const MAX_ARGUMENTS: u64 = 3;

pub(super) struct ControlFrame {
    pub address: u64,
    pub counter: u64,
    pub iseq: u64,
    stack_pointer: u64,
    environment: u64,
}

/// The frames of the script, innermost first, from the memory of `stack`.
pub(super) fn read(stack: &mut Pages, pages: &mut Pages, context: &Context, iseqs: &mut Iseqs) -> Vec<Frame> {
    let Some(innermost) = context.innermost(stack) else { return Vec::new() };
    let addresses = context.outwards(innermost).take(MAX_FRAMES);
    let controls: Vec<_> = addresses.map_while(|address| ControlFrame::read(stack, address)).collect();
    stack.refresh();
    let mut frames: Vec<Frame> = Vec::new();
    for (index, control) in controls.iter().enumerate() {
        let iseq = iseqs.of_frame(pages, control);
        let instruction = control.counter.wrapping_sub(8);
        match &iseq {
            Some(iseq) => {
                if !iseq.code.bytecode.contains(&instruction) {
                    frames.clear();
                }
                frames.push(Frame::new(control.address, &iseq.code, instruction));
            }
            None => frames.last_mut().into_iter().for_each(|callee| callee.is_entry = true),
        }
        if let Some(caller) = controls.get(index + 1)
            && !control.lies_on(caller, iseq.as_deref())
            && !control.is_still_under(caller, stack, context)
        {
            frames.clear();
        }
    }
    frames
}

impl ControlFrame {
    fn read(stack: &mut Pages, address: u64) -> Option<Self> {
        Some(Self {
            address,
            counter: stack.word(address, frame::COUNTER)?,
            iseq: stack.word(address, frame::ISEQ)?,
            stack_pointer: stack.word(address, frame::STACK_POINTER)?,
            environment: stack.word(address, frame::ENVIRONMENT)?,
        })
    }

    /// Whether its variables begin where the values of `caller` end, as they do after an ordinary call.
    fn lies_on(&self, caller: &Self, iseq: Option<&Iseq>) -> bool {
        let words = (self.environment.wrapping_sub(caller.stack_pointer) / 8).wrapping_sub(ENVIRONMENT_WORDS);
        let Some(iseq) = iseq else { return words <= 1 + MAX_ARGUMENTS };
        // A method's receiver lies between them.
        words == u64::from(iseq.locals) + u64::from(iseq.code.kind == Kind::Named)
    }

    /// Whether a second read finds the same call under way.
    fn is_still_under(&self, caller: &Self, stack: &mut Pages, context: &Context) -> bool {
        context.innermost(stack).is_some_and(|innermost| innermost <= self.address)
            && stack.word(self.address, frame::ISEQ) == Some(self.iseq)
            && stack.word(caller.address, frame::COUNTER) == Some(caller.counter)
            && stack.word(caller.address, frame::STACK_POINTER) == Some(caller.stack_pointer)
    }
}
