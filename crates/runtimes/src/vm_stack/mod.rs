//! Script frames for an interpreter that keeps them on a stack of its own, as PHP and Ruby do.
//!
//! The *evaluator* is the native function that runs bytecode. Each of its native frames has two things in registers:
//! the address of its innermost script frame, and that of its instruction. A sample holds those, so that *place* is
//! exact. The script frames between two places are not in the sample, and come from [`Callers`].

mod callers;
mod code;

pub(crate) use callers::{Callers, Growth};
pub(crate) use code::{Code, Frame};

use crate::interpreter::{Role, add_collector};
use crate::runtime::{MixedFrame, NativeStack};

/// Frames further out than this are not read.
pub(crate) const MAX_FRAMES: usize = 4096;

/// What a sample tells of the innermost script frame of one native frame of the evaluator.
pub(crate) enum Place {
    Known(Frame),
    /// The frame at this address ran bytecode that has not been identified.
    Unnamed(u64),
    /// It was on its way in or out, and ran no frame.
    Passing,
    /// Its registers are lost.
    Unknown,
}

/// Fills `mixed` from `stack`, whose frames have these `roles`. There is one of `places` for each evaluator.
pub(crate) fn mix(
    stack: &NativeStack,
    roles: &[Role],
    places: &[Place],
    callers: &Callers,
    mixed: &mut Vec<MixedFrame>,
) {
    let live = || callers.live(stack.tid).into_iter();
    // The script frames that are yet to be placed, up to the next known place.
    let mut pending = Vec::new().into_iter();
    let mut evaluators = 0;
    for (index, role) in roles.iter().enumerate() {
        match role {
            Role::Evaluator => {
                let (place, outer_places) = (&places[evaluators], &places[evaluators + 1..]);
                let outer = outer_places.iter().find_map(Place::frame);
                match place {
                    Place::Known(frame) => {
                        pending = callers.starting_with(stack.tid, frame, outer).into_iter()
                    }
                    Place::Passing => {}
                    _ if evaluators > 0 && !matches!(places[evaluators - 1], Place::Passing) => {}
                    Place::Unnamed(address) => {
                        mixed.push(MixedFrame::Native(index));
                        pending = callers.lasting(stack.tid, *address, outer).into_iter();
                    }
                    Place::Unknown => pending = callers::until(live(), outer).unwrap_or_default().into_iter(),
                }
                let is_shared = outer_places.first().is_some_and(|next| next.frame().is_none());
                for frame in pending.by_ref() {
                    mixed.push(frame.mixed());
                    if is_shared && frame.is_entry {
                        break;
                    }
                }
                evaluators += 1;
            }
            Role::Internal if !places.is_empty() && index + 1 < roles.len() => {}
            Role::Collector if evaluators < places.len() => add_collector(mixed),
            _ => mixed.push(MixedFrame::Native(index)),
        }
    }
    if places.is_empty() && !stack.is_complete {
        mixed.extend(live().map(|frame| frame.mixed()));
    }
}

impl Place {
    fn frame(&self) -> Option<&Frame> {
        match self {
            Self::Known(frame) => Some(frame),
            _ => None,
        }
    }
}
