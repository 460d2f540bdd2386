//! What a jump between functions means: a tail call, a linkage stub, a `longjmp` or an exception.

use super::{Entry, Frame, Owner, Role, Shared, Stack};
use whycpu_pt::flow::Point;

impl Stack {
    /// Follows a jump, and tells whether it entered or left a function.
    pub(super) fn jump(&mut self, shared: &mut Shared, to: Point, site: Option<u32>) -> bool {
        let known = shared.routines.get(to.routine);
        match self.frames.last().copied() {
            Some(Frame { role: Role::Stub | Role::LazyStub, .. }) if known.owner == Owner::Stub => {
                self.set_role(Role::LazyStub);
                return false;
            }
            Some(top) if top.role != Role::Function && top.owner != known.owner => {
                self.truncate(shared, self.frames.len() - 1);
                self.enter(shared, to, top.entry, top.returns_to, top.site);
                if top.role == Role::LazyStub {
                    self.set_role(Role::Resolver);
                }
            }
            Some(top) if top.owner == known.owner => return false,
            _ if known.starts_at(to) || known.owner == Owner::Stub => {
                self.enter(shared, to, Entry::Tail, 0, site)
            }
            _ if known.is_part => return false,
            _ => self.land(shared, to),
        }
        true
    }

    /// A return to where no open call returns to.
    #[cold]
    pub(super) fn return_astray(&mut self, shared: &mut Shared, to: Point) {
        let index = self.find(|frame| frame.returns_to != 0);
        let left = index.map(|index| self.frames[index]);
        self.truncate(shared, index.unwrap_or(0));
        match left {
            // A signal handler returns into code that ends the signal.
            Some(Frame { entry: Entry::Interrupt, returns_to, .. }) => {
                self.enter(shared, to, Entry::Found, returns_to, None)
            }
            // A retpoline jumps by returning.
            Some(_) if to.address != 0 => _ = self.jump(shared, to, None),
            _ => self.settle_in(shared, to),
        }
    }

    /// Functions that jump to each other in a circle must not pile up: goes back to `owner` if it is one of
    /// those that led here by tail jumps.
    pub(super) fn reenter(&mut self, shared: &mut Shared, owner: Owner) -> bool {
        let index = self.find(|frame| frame.owner == owner || frame.entry != Entry::Tail);
        let Some(index) = index.filter(|&index| self.frames[index].owner == owner) else { return false };
        if let Some(callee) = self.frames[index].context {
            let link = shared.tree.link_to(self.context(), callee);
            shared.tree.follow(link, 1);
        }
        self.truncate(shared, index + 1);
        true
    }

    fn set_role(&mut self, role: Role) {
        if let Some(top) = self.frames.last_mut() {
            top.role = role;
        }
    }

    /// A jump into the middle of another function.
    fn land(&mut self, shared: &mut Shared, to: Point) {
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
