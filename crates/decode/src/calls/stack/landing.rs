//! Finds the open call that a `longjmp` or an exception lands in, where its function has several.

use super::{Entry, Shared, Stack};
use whycpu_pt::flow::Point;

impl Stack {
    /// A jump into the middle of another function.
    pub(super) fn land(&mut self, shared: &mut Shared, to: Point) {
        let owner = shared.routines.get(to.routine).owner;
        let is_in_part = self.frames.last().is_none_or(|top| top.entry == Entry::Found);
        // Walking outwards: where the call that the next frame is making returns to.
        let mut resumes_at = 0;
        let routines = &mut shared.routines;
        let target = (!is_in_part).then(|| {
            self.find(|frame| {
                let is_target = frame.owner == owner
                    && (frame.has_set_jump
                        || routines.landing_pad(to.routine, resumes_at) == Some(to.address));
                resumes_at = if frame.returns_to == 0 { resumes_at } else { frame.returns_to };
                is_target
            })
        });
        match target.flatten() {
            Some(index) => self.truncate(shared, index + 1),
            None => self.settle_in(shared, to),
        }
    }
}
