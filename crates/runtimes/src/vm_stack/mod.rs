//! Script frames for an interpreter that keeps them on a stack of its own, as PHP and Ruby do.
//!
//! The *evaluator* is the native function that runs bytecode. Each of its native frames has two things in registers:
//! the address of its innermost script frame, and that of its instruction. A sample holds those, so that *place* is
//! exact. The script frames between two places are not in the sample, and come from [`Callers`].

mod callers;
mod code;
mod sighting;
#[cfg(test)]
mod tests;

pub(crate) use callers::{Callers, Growth, StackId};
pub(crate) use code::{Code, Frame, Kind};

use crate::interpreter::{Role, add_collector};
use crate::pages::Pages;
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
    /// It ran machine code that keeps no instruction's address, so no line is known.
    Compiled,
}

/// A native stack, and what it tells of the script's.
pub(crate) struct Sample<'a> {
    pub stack: &'a NativeStack<'a>,
    pub id: StackId,
    /// The role of each native frame.
    pub roles: &'a [Role],
    /// The place of each evaluator among them.
    pub places: &'a [Place],
}

impl Sample<'_> {
    /// Fills `mixed`. If some callers are not known, it learns more from `read` for the samples to come.
    pub fn mix(
        &self,
        callers: &mut Callers,
        read: impl FnMut(&mut Pages) -> Vec<Frame>,
        mixed: &mut Vec<MixedFrame>,
    ) {
        if !self.fill(callers, mixed) {
            callers.learn_more(self.id, read);
        }
    }

    /// Fills `mixed`, and tells whether the callers of each known place were found.
    fn fill(&self, callers: &Callers, mixed: &mut Vec<MixedFrame>) -> bool {
        let &Self { stack, id, roles, places } = self;
        // The script frames that are yet to be placed, up to the next known place.
        let mut pending = Vec::new().into_iter();
        let (mut evaluators, mut inner_end, mut has_all) = (0, None, true);
        for (index, role) in roles.iter().enumerate() {
            match role {
                Role::Evaluator => {
                    let (place, outer_places) = (&places[evaluators], &places[evaluators + 1..]);
                    let mut known = outer_places.iter().filter_map(Place::frame);
                    let (outer, next) = (known.next(), known.next());
                    match place {
                        Place::Known(frame) => {
                            let path = callers.path(id, frame, [outer, next], inner_end);
                            has_all &= path.is_some() || frame.code.bytecode.is_empty();
                            inner_end = path.as_ref().and_then(|path| path.end);
                            let is_entry = path.as_ref().is_some_and(|path| path.start.frame.is_entry);
                            let mut frames = match path {
                                Some(path) => path.callers.iter().map(|it| it.frame.clone()).collect(),
                                None => callers.lasting(id, frame.address, outer),
                            };
                            frames.insert(0, Frame { is_entry, ..frame.clone() });
                            pending = frames.into_iter();
                        }
                        Place::Passing => {}
                        _ if !places[..evaluators].iter().all(|it| matches!(it, Place::Passing)) => {}
                        Place::Unnamed(address) => {
                            mixed.push(MixedFrame::Native(index));
                            pending = callers.lasting(id, *address, outer).into_iter();
                        }
                        Place::Unknown | Place::Compiled => {
                            let mut frames = callers::until(callers.live(id), outer).unwrap_or_default();
                            if let (Place::Compiled, Some(innermost)) = (place, frames.first_mut()) {
                                innermost.line = None;
                            }
                            pending = frames.into_iter();
                        }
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
            mixed.extend(callers.live(id).map(|frame| frame.mixed()));
        }
        has_all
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
