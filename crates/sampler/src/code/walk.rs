//! Finds the native frames of a stack, by every means there is.

use super::crossings::Crossing;
use super::images::Backing;
use super::stitch::Stump;
use super::{Observed, Stacks};
use crate::tasks::Member;
use std::cell::{Cell, OnceCell};
use whycpu_address::{LinkAddress, RunAddress};
use whycpu_symbols::{Code, Ending, Registers, UnwoundFrame as Frame};

impl Stacks {
    /// Fills `self.frames`, and tells whether they reach the thread's root.
    pub(super) fn unwind(&mut self, member: &mut Member, observed: &Observed, registers: Registers) -> bool {
        let (identity, mut seams) = (member.identity(), std::mem::take(&mut member.space.seams));
        let backing =
            |address| member.space.region(address).map(|region| region.backing(identity, &self.images));
        let code_at = |RunAddress(address)| match backing(address) {
            Some(Backing::Image(image, bias)) => Code::Image(image, LinkAddress(address.wrapping_sub(*bias))),
            Some(_) => Code::Generated,
            None => Code::Unmapped,
        };
        let (memory, has_switched) = (OnceCell::new(), Cell::new(false));
        let read = |RunAddress(address), buffer: &mut [u8]| {
            has_switched.set(true);
            let memory = memory.get_or_init(|| identity?.open()?.memory().ok());
            memory.as_ref().map_or(0, |memory| memory.read_some(address, buffer).len())
        };
        let mut unwind_from = |registers, stack: &[u8], frames: &mut Vec<Frame>| {
            self.unwinder.unwind_live(code_at, registers, stack, Some(&read), frames)
        };
        let stump =
            Stump { tid: observed.tid, stack_pointer: registers.stack_pointer().0, bytes: observed.stack };
        let mut ending = unwind_from(registers, observed.stack, &mut self.frames);
        if let Some(last) = self.frames.last().filter(|_| ending == Ending::Lost)
            && let Some(guessed) = registers.with_frame_pointer_of(last, code_at(last.address))
        {
            let mut whole = Vec::new();
            if unwind_from(guessed, observed.stack, &mut whole) == Ending::Root {
                (self.frames, ending) = (whole, Ending::Root);
            }
        }
        let unwind = |stack: &[u8], frames: &mut Vec<Frame>| unwind_from(registers, stack, frames);
        let is_stitched =
            ending == Ending::StackEnded && seams.extend(identity, &stump, &mut self.frames, unwind);
        if let Some((crossing, copied)) =
            (has_switched.get() && !is_stitched).then(|| self.crossing(code_at)).flatten()
        {
            let beyond = &self.frames[copied..];
            if ending == Ending::Root {
                let functions = beyond.iter().map(|frame| function_start(code_at, frame)).collect();
                member.space.crossings.learn(crossing, functions, beyond);
            } else if let Some(callers) =
                member.space.crossings.callers(&crossing).filter(|_| beyond.is_empty())
            {
                self.frames.extend(callers);
                ending = Ending::Root;
            }
        }
        member.space.seams = seams;
        member.space.wants_haste |= is_stitched || has_switched.get();
        ending == Ending::Root || is_stitched
    }

    /// Where the last walk left its copy for another stack, and after how many frames.
    fn crossing<'a>(&self, code_at: impl Fn(RunAddress) -> Code<'a>) -> Option<(Crossing, usize)> {
        let (copied, frame_pointer) = self.unwinder.copied_frames();
        let mut outermost = self.frames.get(..copied)?.iter().rev();
        let stack_pointer = outermost.clone().next()?.stack_pointer;
        let functions =
            [outermost.next(), outermost.next()].map(|frame| Some(function_start(&code_at, frame?)));
        Some((
            Crossing {
                functions,
                stack_pointer: stack_pointer.0,
                frame_pointer: frame_pointer.map(|it| it.0),
            },
            copied,
        ))
    }
}

/// The run-time start of the function of `frame`, or where that is unknown, its own address.
fn function_start<'a>(code_at: impl Fn(RunAddress) -> Code<'a>, frame: &Frame) -> u64 {
    let Code::Image(image, linked) = code_at(frame.address) else { return frame.address.0 };
    frame.address.0.wrapping_sub(image.function_at(linked).map_or(0, |function| linked - function.start))
}
