//! Transfers that leave the running frame in an unusual way: up its stack, or to another.

use super::{CallTracker, Cursor, LinkCache, NOWHERE, ScriptState};
use crate::code::{Arrival, BranchAddress, BranchKind, NO_ROUTINE, OpenCall, Role, Scripting};

/// A jump to a function is no tail call if more than this is on the stack; it starts a stack of its own.
const MAX_TAIL_BYTES: u32 = 2 << 10;
/// A stack pointer further than this from a frame belongs to another stack.
const MAX_FRAME_BYTES: u32 = 8 << 20;
pub(super) const MAX_FRAMES: usize = 1 << 20;
pub const MAX_SUSPENDED: usize = 1 << 20;

impl CallTracker {
    /// Replaces the open calls with `frames`, outermost first. None of them counts as a call.
    pub fn replace_stack(&mut self, frames: &[OpenCall]) {
        self.replace_stack_above(NOWHERE, frames);
    }

    /// As [`Self::replace_stack`], for frames that have been copied onto the running stack. The outer calls that they
    /// share with it stay as they are, and so keep their tail calls, which no stack shows.
    pub fn replace_inner_calls(&mut self, frames: &[OpenCall]) {
        let Some((outermost, inner)) = frames.split_first() else { return };
        let mut open = self.innermost(MAX_FRAMES).into_iter().peekable();
        // Where the outermost frame's return address lies is not known.
        let above = inner.first().map_or(outermost.slot, |frame| frame.slot);
        let mut base = NOWHERE;
        while let Some(outer) = open.next_if(|outer| (1..MAX_FRAME_BYTES).contains(&outer.depth_of(above))) {
            base = outer;
        }
        // That ends at an interpreter's frames, which share their evaluator's slot. It may be running others now.
        let is_shared = |frame: &&OpenCall| {
            open.next_if(|call| call.slot == frame.slot && call.holds(frame.arrival))
                .map(|call| base = call)
                .is_some()
        };
        let shared = inner.iter().take_while(is_shared).count();
        self.replace_stack_above(
            base,
            if shared > 0 || base.holds(outermost.arrival) { &inner[shared..] } else { frames },
        );
    }

    fn replace_stack_above(&mut self, base: Cursor, frames: &[OpenCall]) {
        (self.now, self.script_state) = (base, ScriptState::default());
        self.record_other_stack();
        for frame in frames {
            if let Some(script_frame) = frame.script_frame {
                self.open_script(script_frame);
                self.enter(frame.arrival, 0, &mut LinkCache::default());
                continue;
            }
            if self.now.depth_of(frame.slot) != 0 {
                self.open(frame.slot);
            }
            if !self.now.holds(frame.arrival) {
                self.enter(frame.arrival, 0, &mut LinkCache::default());
            }
            self.now = self.now.first_in_frame();
        }
    }

    /// The cursors of the innermost open calls, outermost first.
    pub fn innermost(&mut self, limit: usize) -> Vec<Cursor> {
        self.innermost_while(limit, |caller| caller.routine != NO_ROUTINE)
    }

    /// The cursor and its callers up to the first that is not `wanted`, outermost first.
    pub(super) fn innermost_while(&mut self, limit: usize, wanted: fn(&Cursor) -> bool) -> Vec<Cursor> {
        let chain = std::iter::successors(Some(self.now), |&callee| Some(self.caller(callee)).filter(wanted));
        let mut cursors: Vec<_> = chain.take(limit).collect();
        cursors.reverse();
        cursors
    }

    /// The open calls, outermost first. Those that ended in a tail call share their callee's slot.
    pub fn frames(&mut self) -> Vec<OpenCall> {
        let mut frames = Vec::new();
        let mut caller = NOWHERE;
        for call in self.innermost(MAX_FRAMES) {
            if let Some(script_frame) = self.script_frame(call) {
                let arrival = Arrival {
                    scripting: Scripting::Function,
                    ..Arrival::call_of(call.routine, call.context != 0)
                };
                frames.push(OpenCall { arrival, slot: call.slot, script_frame: Some(script_frame) });
                caller = call;
                continue;
            }
            let chain = self.chain_between(std::mem::replace(&mut caller, call), call);
            for routine in chain.into_iter().rev() {
                let arrival = Arrival::call_of(routine, call.context != 0);
                let arrival = Arrival { from: self.branch_into(call, arrival), ..arrival };
                frames.push(OpenCall { arrival, slot: call.slot, script_frame: None });
            }
        }
        frames
    }

    /// The cursor that `callee` was called from. Anything but a frame further up the same stack, such as what a call
    /// that never returned has saved, ends the list of callers.
    fn caller(&mut self, callee: Cursor) -> Cursor {
        if callee.routine == NO_ROUTINE {
            return NOWHERE;
        }
        if callee.level > 0 {
            return self.script_call(callee).map_or(NOWHERE, |call| call.caller);
        }
        let caller = *self.shadow.at(callee.slot);
        if (1..MAX_FRAME_BYTES).contains(&caller.depth_of(callee.slot)) { caller } else { NOWHERE }
    }

    /// The innermost open call whose frame does not lie below `stack_pointer`.
    fn frame_above(&mut self, stack_pointer: u32) -> Cursor {
        let mut frame = self.now;
        for _ in 0..MAX_FRAMES {
            if frame.routine == NO_ROUTINE || frame.depth_of(stack_pointer).cast_signed() >= 0 {
                break;
            }
            frame = self.caller(frame);
        }
        frame
    }

    /// Whether a return or a jump to `arrival`, which leaves this `stack_pointer`, lands in no open call.
    pub fn leaves_stack(&mut self, arrival: Arrival, stack_pointer: u32) -> bool {
        if arrival.branch == BranchKind::Return && stack_pointer.wrapping_sub(8) == self.now.slot {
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
            let calls = self
                .innermost(MAX_FRAMES)
                .into_iter()
                .map(|call| (call.context, call.routine, call.recorded_slot()));
            recorder.switch_stack(&calls.collect::<Vec<_>>());
            self.recorder = Some(recorder);
        }
    }

    /// For an arrival in unnamed code: goes back to the open frame that holds `stack_pointer`, and tells whether there
    /// is one. Such code has no function by which a live saved cursor could be told from a stale one.
    fn land_in_unnamed_code(&mut self, arrival: Arrival, stack_pointer: u32) -> bool {
        let is_far = self.now.depth_of(stack_pointer).cast_signed().unsigned_abs() > MAX_TAIL_BYTES;
        let is_fiber = is_far && self.suspended.contains(&stack_pointer.wrapping_sub(8));
        if is_fiber || !matches!(arrival.role, Role::Transparent | Role::Unknown) {
            return false;
        }
        let frame = self.frame_above(stack_pointer);
        if frame.depth_of(stack_pointer) < MAX_FRAME_BYTES {
            self.now = frame;
        } else if !is_far && arrival.role == Role::Transparent && self.now.routine != NO_ROUTINE {
            // A return that went unseen has cut the chain of callers. The context still has the thread's root.
            self.now.slot = stack_pointer;
        } else {
            return false;
        }
        true
    }

    /// Leaves the running call unfinished, and comes back from the one whose return address lies at `slot`.
    fn resume(&mut self, slot: u32) {
        self.suspend();
        self.suspended.remove(&slot);
        self.now = *self.shadow.at(slot);
    }

    /// Notes that the running call is left for another stack.
    pub fn suspend(&mut self) {
        if self.suspended.len() == MAX_SUSPENDED {
            self.suspended.clear();
        }
        self.suspended.insert(self.now.slot);
    }

    /// Enters a function that no call instruction led to.
    #[inline(never)]
    pub(super) fn enter_without_call(&mut self, arrival: Arrival, stack_pointer: u32, cache: &mut LinkCache) {
        self.record_position();
        let depth = self.now.depth_of(stack_pointer);
        let is_call = arrival.role == Role::Entry
            || arrival.branch == BranchKind::Jump && self.now.routine != NO_ROUTINE;
        // A signal handler that returns does not continue a call that it has interrupted in a stub.
        let is_return = arrival.branch == BranchKind::Return;
        let from = if is_return { arrival.from } else { self.edge_from(self.now, arrival).from };
        let arrival = Arrival { from, ..arrival };
        if depth != 0 {
            self.open(stack_pointer);
        }
        self.enter(arrival, u64::from(is_call), cache);
    }

    /// A return that does not match the last call: another fiber's, or a jump made with `ret`.
    #[inline(never)]
    pub(super) fn return_elsewhere(&mut self, arrival: Arrival, slot: u32, cache: &mut LinkCache) {
        let stack_pointer = slot.wrapping_add(8);
        if self.land_in_unnamed_code(arrival, stack_pointer) {
            return;
        }
        if self.has_called_from(arrival, stack_pointer) && stack_pointer != self.now.slot {
            self.resume(slot);
        } else {
            self.jump(arrival, stack_pointer, cache);
        }
    }

    #[inline(never)]
    pub(super) fn jump(&mut self, arrival: Arrival, stack_pointer: u32, cache: &mut LinkCache) {
        let depth = self.now.depth_of(stack_pointer);
        if depth <= MAX_TAIL_BYTES {
            return self.jump_in_frame(arrival, stack_pointer, cache);
        } else if arrival.role != Role::Entry && depth < MAX_FRAME_BYTES && self.now.holds(arrival)
            || self.land_in_unnamed_code(arrival, stack_pointer)
        {
            return;
        } else if self.has_called_from(arrival, stack_pointer) {
            // `longjmp` and exceptions land just after a call that the function once made from here.
            return self.resume(stack_pointer.wrapping_sub(8));
        }
        // From here on the caller is not the function that jumped.
        let arrival = Arrival { from: BranchAddress::UNKNOWN, ..arrival };
        // On AArch64 a return pops nothing, and so is also a way to jump.
        let is_bare = cfg!(target_arch = "aarch64") && arrival.branch == BranchKind::Return;
        let slot = stack_pointer.wrapping_sub(if is_bare { 8 } else { 0 });
        if arrival.role == Role::Entry
            && self.suspended.contains(&slot)
            && self.leaves_stack(arrival, stack_pointer)
        {
            // The function runs on top of a suspended fiber, in the place of the call that left that.
            self.resume(slot);
            return self.enter_without_call(arrival, slot, cache);
        }
        if self.leaves_stack(arrival, stack_pointer) {
            // A fiber that a selected function starts goes on with its work.
            let arrival = Arrival { selected: arrival.selected || self.is_selected(), ..arrival };
            self.suspend();
            self.now = NOWHERE;
            self.record_other_stack();
            return self.enter_without_call(arrival, stack_pointer, cache);
        }
        self.now = self.frame_above(stack_pointer);
        if arrival.role != Role::Entry && self.now.holds(arrival) {
            return;
        }
        self.record_position();
        if arrival.role == Role::Middle && self.is_in_tail_chain(arrival.routine) {
            self.tail_jump(arrival);
        } else {
            self.enter_without_call(arrival, stack_pointer, cache);
        }
    }

    /// Follows a jump that stays in the running frame. Translated code follows such jumps without reading the stack
    /// pointer, so for the engines to agree, only a jump out of a stub may depend on it.
    fn jump_in_frame(&mut self, arrival: Arrival, stack_pointer: u32, cache: &mut LinkCache) {
        if arrival.is_to_plt {
            self.now = self.in_stub(self.now, arrival);
        }
        if arrival.role == Role::Transparent || arrival.role != Role::Entry && self.now.is_in(arrival) {
            return;
        }
        if arrival.is_from_stub && arrival.role == Role::Entry {
            // The first stub of a PLT pushes arguments for the dynamic linker, which is left when it drops them.
            self.enter_without_call(arrival, stack_pointer, cache);
        } else if arrival.is_from_stub || !self.is_selected() {
            self.enter_without_call(arrival, self.now.slot, cache);
        } else {
            self.tail_jump(arrival);
        }
    }
}
