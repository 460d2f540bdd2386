//! Finds the native frames of a stack, by every means there is.

use super::images::Backing;
use super::stitch::Stump;
use super::{Observed, Stacks};
use crate::tasks::Member;
use whycpu_symbols::{Code, Ending, Frame, Registers};

impl Stacks {
    /// Fills `self.frames`, and tells whether they reach the thread's root.
    pub(super) fn unwind(&mut self, member: &mut Member, observed: &Observed, registers: Registers) -> bool {
        let (identity, mut seams) = (member.identity(), std::mem::take(&mut member.space.seams));
        let backing =
            |address| member.space.region(address).map(|region| region.backing(identity, &self.images));
        let code_at = |address: u64| match backing(address) {
            Some(Backing::Image(image, bias)) => Code::Image(image, address.wrapping_sub(*bias)),
            Some(_) => Code::Generated,
            None => Code::Unmapped,
        };
        let mut unwind_from = |registers, stack: &[u8], frames: &mut Vec<Frame>| {
            self.unwinder.unwind(code_at, registers, stack, frames)
        };
        let stump =
            Stump { tid: observed.tid, stack_pointer: registers.stack_pointer(), bytes: observed.stack };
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
        member.space.seams = seams;
        member.space.wants_haste |= is_stitched;
        ending == Ending::Root || is_stitched
    }
}
