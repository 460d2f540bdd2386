//! Transfers that leave the running frame in an unusual way: up its stack, or to another.

use super::{Calls, Hint, NOWHERE, Position};
use crate::code::{Arrival, Frame, NOBODY, Role, Way};

/// A jump to a function is no tail call if more than this is on the stack; it starts a stack of its own.
const MAX_TAIL_BYTES: u32 = 2 << 10;
/// A stack pointer further than this from a frame belongs to another stack.
const MAX_FRAME_BYTES: u32 = 8 << 20;
const MAX_FRAMES: usize = 1 << 20;
pub const MAX_PARKED: usize = 1 << 20;

impl Calls {
    /// Replaces the open calls with `frames`, outermost first. None of them counts as a call.
    pub fn reseat(&mut self, frames: &[Frame]) {
        self.reseat_under(NOWHERE, frames);
    }

    /// The same for frames on the running stack. The outer calls that they share with it stay as they are, and so
    /// keep their tail calls, which no stack shows.
    pub fn reseat_on_same_stack(&mut self, frames: &[Frame]) {
        let Some((outermost, inner)) = frames.split_first() else { return };
        let mut open = self.innermost(MAX_FRAMES).into_iter().peekable();
        // Where the outermost frame's return address lies is not known.
        let above = inner.first().map_or(outermost.slot, |frame| frame.slot);
        let mut base = NOWHERE;
        while let Some(outer) = open.next_if(|outer| (1..MAX_FRAME_BYTES).contains(&outer.depth_of(above))) {
            base = outer;
        }
        let is_shared = |frame: &&Frame| {
            open.next_if(|call| call.slot == frame.slot && call.holds(frame.arrival))
                .map(|call| base = call)
                .is_some()
        };
        let shared = inner.iter().take_while(is_shared).count();
        self.reseat_under(
            base,
            if shared > 0 || base.holds(outermost.arrival) { &inner[shared..] } else { frames },
        );
    }

    fn reseat_under(&mut self, base: Position, frames: &[Frame]) {
        self.now = base;
        self.record_other_stack();
        for frame in frames {
            if self.now.depth_of(frame.slot) != 0 {
                self.open(frame.slot);
            }
            if !self.now.holds(frame.arrival) {
                self.enter(frame.arrival, 0, &mut Hint::default());
            }
            self.now = self.now.without_hops();
        }
    }

    /// The positions of the innermost open calls, outermost first.
    pub fn innermost(&mut self, limit: usize) -> Vec<Position> {
        let is_somewhere = |position: &Position| position.routine != NOBODY;
        let chain =
            std::iter::successors(Some(self.now), |&callee| Some(self.caller(callee)).filter(is_somewhere));
        let mut positions: Vec<_> = chain.take(limit).collect();
        positions.reverse();
        positions
    }

    /// The open calls, outermost first. Those that ended in a tail call share their callee's slot.
    pub fn frames(&mut self) -> Vec<Frame> {
        let mut frames = Vec::new();
        let mut caller = NOWHERE;
        for call in self.innermost(MAX_FRAMES) {
            let chain = self.chain_between(std::mem::replace(&mut caller, call), call);
            frames.extend(chain.into_iter().rev().map(|routine| Frame {
                arrival: Arrival::call_of(routine, call.context != 0),
                slot: call.slot,
            }));
        }
        frames
    }

    /// The position that `callee` was called from. Anything but a frame further up the same stack, such as
    /// the leftovers of a call that never returned, ends the chain.
    fn caller(&mut self, callee: Position) -> Position {
        if callee.routine == NOBODY {
            return NOWHERE;
        }
        let caller = *self.shadow.at(callee.slot);
        if (1..MAX_FRAME_BYTES).contains(&caller.depth_of(callee.slot)) { caller } else { NOWHERE }
    }

    /// The innermost open call whose frame does not lie below `stack_pointer`.
    fn frame_above(&mut self, stack_pointer: u32) -> Position {
        let mut frame = self.now;
        for _ in 0..MAX_FRAMES {
            if frame.routine == NOBODY || frame.depth_of(stack_pointer).cast_signed() >= 0 {
                break;
            }
            frame = self.caller(frame);
        }
        frame
    }

    /// Whether a return or a jump to `arrival`, which leaves this `stack_pointer`, lands in no open call.
    pub fn leaves_stack(&mut self, arrival: Arrival, stack_pointer: u32) -> bool {
        if arrival.way == Way::Return && stack_pointer.wrapping_sub(8) == self.now.slot {
            return false;
        }
        let frame = self.frame_above(stack_pointer);
        let depth = frame.depth_of(stack_pointer);
        depth > MAX_TAIL_BYTES
            && !(arrival.role != Role::Entry && depth < MAX_FRAME_BYTES && frame.holds(arrival))
    }

    /// Whether the thread once made a call from the function of `arrival`, with this `stack_pointer`.
    pub fn has_called_from(&mut self, arrival: Arrival, stack_pointer: u32) -> bool {
        arrival.role != Role::Entry && self.shadow.at(stack_pointer.wrapping_sub(8)).holds(arrival)
    }

    #[cold]
    pub(super) fn record_other_stack(&mut self) {
        if let Some(mut recorder) = self.recorder.take() {
            let calls =
                self.innermost(MAX_FRAMES).into_iter().map(|call| (call.context, call.routine, call.slot));
            recorder.switch_stack(&calls.collect::<Vec<_>>());
            self.recorder = Some(recorder);
        }
    }

    /// Lands in the open frame that holds `stack_pointer`, for code that has no function to tell its frame by, and tells
    /// whether there is one. The leftovers of any earlier call would seem to be that frame too.
    fn land_in_loose_code(&mut self, arrival: Arrival, stack_pointer: u32) -> bool {
        let is_far = self.now.depth_of(stack_pointer).cast_signed().unsigned_abs() > MAX_TAIL_BYTES;
        let is_fiber = is_far && self.parked.contains(&stack_pointer.wrapping_sub(8));
        if is_fiber || !matches!(arrival.role, Role::Borrowed | Role::Unknown) {
            return false;
        }
        let frame = self.frame_above(stack_pointer);
        if frame.depth_of(stack_pointer) < MAX_FRAME_BYTES {
            self.now = frame;
        } else if !is_far && arrival.role == Role::Borrowed && self.now.routine != NOBODY {
            // A return that went unseen has cut the chain of callers. The context still has the thread's root.
            self.now.slot = stack_pointer;
        } else {
            return false;
        }
        true
    }

    /// Leaves the running call unfinished, and comes back from the one whose return address lies at `slot`.
    fn resume(&mut self, slot: u32) {
        self.park();
        self.parked.remove(&slot);
        self.now = *self.shadow.at(slot);
    }

    /// Notes that the running call is left for another stack.
    pub fn park(&mut self) {
        if self.parked.len() == MAX_PARKED {
            self.parked.clear();
        }
        self.parked.insert(self.now.slot);
    }

    /// Enters a function that no call instruction led to.
    #[inline(never)]
    pub(super) fn nest(&mut self, arrival: Arrival, stack_pointer: u32, hint: &mut Hint) {
        self.record_position();
        let depth = self.now.depth_of(stack_pointer);
        let is_call = arrival.role == Role::Entry || arrival.way == Way::Jump && self.now.routine != NOBODY;
        if depth != 0 {
            self.open(stack_pointer);
        }
        self.enter(arrival, u64::from(is_call), hint);
    }

    /// A return that does not match the last call: another fiber's, or a jump made with `ret`.
    #[inline(never)]
    pub(super) fn return_elsewhere(&mut self, arrival: Arrival, slot: u32, hint: &mut Hint) {
        let stack_pointer = slot.wrapping_add(8);
        if self.land_in_loose_code(arrival, stack_pointer) {
            return;
        }
        if self.has_called_from(arrival, stack_pointer) && stack_pointer != self.now.slot {
            self.resume(slot);
        } else {
            self.jump(arrival, stack_pointer, hint);
        }
    }

    #[inline(never)]
    pub(super) fn jump(&mut self, arrival: Arrival, stack_pointer: u32, hint: &mut Hint) {
        let depth = self.now.depth_of(stack_pointer);
        if depth <= MAX_TAIL_BYTES {
            return self.jump_in_frame(arrival, stack_pointer, hint);
        } else if arrival.role != Role::Entry && depth < MAX_FRAME_BYTES && self.now.holds(arrival)
            || self.land_in_loose_code(arrival, stack_pointer)
        {
            return;
        } else if self.has_called_from(arrival, stack_pointer) {
            // `longjmp` and exceptions land just after a call that the function once made from here.
            return self.resume(stack_pointer.wrapping_sub(8));
        }
        // On AArch64 a return pops nothing, and so is also a way to jump.
        let is_bare = cfg!(target_arch = "aarch64") && arrival.way == Way::Return;
        let slot = stack_pointer.wrapping_sub(if is_bare { 8 } else { 0 });
        if arrival.role == Role::Entry
            && self.parked.contains(&slot)
            && self.leaves_stack(arrival, stack_pointer)
        {
            // The function runs on top of a suspended fiber, in the place of the call that left that.
            self.resume(slot);
            return self.nest(arrival, slot, hint);
        }
        if self.leaves_stack(arrival, stack_pointer) {
            // A fiber that a selected function starts goes on with its work.
            let arrival = Arrival { selected: arrival.selected || self.is_selected(), ..arrival };
            self.park();
            self.now = NOWHERE;
            self.record_other_stack();
            return self.nest(arrival, stack_pointer, hint);
        }
        self.now = self.frame_above(stack_pointer);
        if arrival.role != Role::Entry && self.now.holds(arrival) {
            return;
        }
        self.record_position();
        if arrival.role == Role::Middle && self.has_hopped_from(arrival.routine) {
            self.hop(arrival);
        } else {
            self.nest(arrival, stack_pointer, hint);
        }
    }

    /// Translated code follows these by itself, and does not look at the stack pointer unless it may have been
    /// loaded. So nothing else may depend on it here.
    fn jump_in_frame(&mut self, arrival: Arrival, stack_pointer: u32, hint: &mut Hint) {
        if arrival.role == Role::Borrowed
            || arrival.role != Role::Entry && arrival.routine == self.now.routine
        {
            return;
        }
        if arrival.is_from_stub && arrival.role == Role::Entry {
            // The first stub of a PLT pushes arguments for the dynamic linker, which is left when it drops them.
            self.nest(arrival, stack_pointer, hint);
        } else if arrival.is_from_stub || !self.is_selected() {
            self.nest(arrival, self.now.slot, hint);
        } else {
            self.hop(arrival);
        }
    }
}
