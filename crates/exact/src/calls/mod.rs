//! Follows one thread from function to function, by its calls, returns and jumps and its stack pointer.
//!
//! There is no list of open calls. Each call leaves the caller's position at the stack address that holds its
//! return address, so that `longjmp`, exceptions and fibers find their way back just as a return does.

mod shadow;
#[cfg(test)]
mod tests;

use crate::code::{NOBODY, RoutineId};
use crate::counts::add;
use crate::record::Recorder;
pub use shadow::Shadow;
use std::sync::atomic::{AtomicU32, Ordering};
use whycpu_profile::{CallTree, Context, Id, Link, Thread};

/// A jump to a function is no tail call if more than this is on the stack; it starts a stack of its own.
const MAX_TAIL_BYTES: u32 = 1 << 10;
/// A stack pointer further than this from a frame belongs to another stack.
const MAX_FRAME_BYTES: u32 = 8 << 20;
const MAX_FRAMES: usize = 1 << 20;

/// How control gets to another function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Way {
    Call,
    Jump,
    Return,
}

/// What the address that control gets to is to its function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Entry,
    Middle,
    /// It runs on behalf of whichever function is current.
    Borrowed,
    /// Loose code: an entry if reached as by a tail call, and otherwise borrowed.
    Unknown,
}

/// Control getting to some address.
#[derive(Clone, Copy, Debug)]
pub struct Arrival {
    pub routine: RoutineId,
    pub way: Way,
    pub role: Role,
    /// Whether counting starts here, if it has not yet.
    pub selected: bool,
    /// Whether it lies in the range of addresses to count.
    pub counted: bool,
}

/// An open call.
#[derive(Clone, Copy, Debug)]
pub struct Frame {
    pub arrival: Arrival,
    /// Where its return address lies.
    pub slot: u32,
}

/// The last call made at one place, which the next one will likely repeat.
#[derive(Clone, Copy, Debug, Default)]
pub struct Hint {
    /// The tree's edition, and the calling context plus one.
    caller: (u32, u32),
    link: Link,
}

/// Where a thread is. Stack addresses are cut to 32 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    routine: RoutineId,
    /// 0 outside the selected functions. Otherwise the context's index plus one; in a trace, the call's serial.
    context: u32,
    /// Where the running function's return address lies.
    slot: u32,
}

const NOWHERE: Position = Position::NOWHERE;

impl Position {
    pub const NOWHERE: Self = Self { routine: NOBODY, context: 0, slot: 0 };

    pub fn slot(self) -> u32 {
        self.slot
    }

    /// Tells apart the contexts of a thread in which everything is selected.
    pub fn identity(self) -> u32 {
        self.context
    }

    #[inline]
    fn context(self) -> Option<Id<Context>> {
        self.context.checked_sub(1).map(|index| Id::new(index as usize))
    }

    /// Whether a thread that is here may be at `arrival` without having entered anything.
    #[inline]
    fn holds(self, arrival: Arrival) -> bool {
        self.routine == arrival.routine
            || matches!(arrival.role, Role::Borrowed | Role::Unknown) && self.routine != NOBODY
    }

    /// How much lies on the stack below the return address.
    fn depth_of(self, stack_pointer: u32) -> u32 {
        if self.routine == NOBODY { u32::MAX } else { self.slot.wrapping_sub(stack_pointer) }
    }
}

/// One thread's calling contexts, and its place in them.
pub struct Calls {
    pub thread: Id<Thread>,
    pub tree: CallTree,
    /// Whether calls and costs are counted.
    pub on: bool,
    /// Whether every function counts as selected, because a selected one started the thread.
    pub selects_all: bool,
    /// In a trace, this takes the place of the tree.
    pub recorder: Option<Box<Recorder>>,
    /// Tells the tree from those of other threads, and from itself before it was folded. Never 0.
    edition: u32,
    now: Position,
    shadow: Shadow<Position>,
}

fn new_edition() -> u32 {
    static EDITIONS: AtomicU32 = AtomicU32::new(1);
    EDITIONS.fetch_add(1, Ordering::Relaxed)
}

impl Calls {
    pub fn new(thread: Id<Thread>, tree: CallTree, on: bool) -> Self {
        Self {
            thread,
            tree,
            on,
            selects_all: false,
            recorder: None,
            edition: new_edition(),
            now: NOWHERE,
            shadow: Shadow::new(NOWHERE),
        }
    }

    /// Whether instructions count now.
    #[inline]
    pub fn is_counting(&self) -> bool {
        self.on && self.is_selected()
    }

    /// Whether the thread is in a selected function, or below one.
    #[inline]
    pub fn is_selected(&self) -> bool {
        self.now.context != 0
    }

    /// Adds to the cost of the function at `position`.
    #[inline]
    pub fn charge(&mut self, position: Position, instructions: u64) {
        match (&mut self.recorder, position.context()) {
            (Some(recorder), _) => add(&mut recorder.now.instructions, instructions),
            (None, Some(context)) => self.tree.charge(context, instructions),
            (None, None) => {}
        }
    }

    /// Tells the recorder of the calls that have been left.
    #[inline]
    fn record_position(&mut self) {
        if self.recorder.as_mut().is_some_and(|recorder| !recorder.unwind_to(self.now.context)) {
            self.record_other_stack();
        }
    }

    #[cold]
    fn record_other_stack(&mut self) {
        if let Some(mut recorder) = self.recorder.take() {
            let calls =
                self.innermost(MAX_FRAMES).into_iter().map(|call| (call.context, call.routine, call.slot));
            recorder.switch_stack(&calls.collect::<Vec<_>>());
            self.recorder = Some(recorder);
        }
    }

    /// Folds the tree if it is crowded. No position or link from before may be used afterwards.
    #[inline]
    pub fn bound_tree(&mut self) {
        if self.tree.is_crowded() {
            // Any position in the shadow may be that of a fiber's open call.
            let mut positions: Vec<_> =
                self.shadow.values().chain([&mut self.now]).filter(|at| at.context != 0).collect();
            let moved = self.tree.fold(positions.iter().filter_map(|position| position.context()));
            positions
                .iter_mut()
                .for_each(|at| at.context = moved[at.context as usize - 1].index() as u32 + 1);
            self.edition = new_edition();
        }
    }

    pub fn now(&self) -> Position {
        self.now
    }

    /// Puts the thread at `position`, in the frame whose return address lies at `slot`.
    pub fn go_to(&mut self, position: Position, slot: u32) {
        self.now = Position { slot, ..position };
    }

    /// Where a plain call or tail call leads from `caller`, and the link that counts it, if it enters anything.
    pub fn after(&mut self, caller: Position, arrival: Arrival) -> (Position, Option<Link>) {
        if arrival.role != Role::Entry && caller.routine == arrival.routine {
            return (caller, None);
        }
        let link = self.tree.link(self.thread, caller.context(), arrival.routine);
        let context = self.tree.follow(link, 0).index() as u32 + 1;
        (Position { routine: arrival.routine, context, slot: 0 }, arrival.counted.then_some(link))
    }

    /// Follows a transfer. `slot` is the stack pointer on arrival; for a return, where its address lay.
    #[inline(always)]
    pub fn arrive(&mut self, arrival: Arrival, slot: u32, hint: &mut Hint) {
        match arrival.way {
            Way::Call => {
                self.open(slot);
                if arrival.role == Role::Entry || !self.now.holds(arrival) {
                    self.enter(arrival, 1, hint);
                }
            }
            Way::Return if slot == self.now.slot => {
                self.now = *self.shadow.at(slot);
                if !self.now.holds(arrival) {
                    self.nest(arrival, slot.wrapping_add(8), hint);
                }
            }
            Way::Jump if slot == self.now.slot && arrival.role == Role::Entry => self.enter(arrival, 1, hint),
            Way::Return => self.return_elsewhere(arrival, slot, hint),
            Way::Jump => self.jump(arrival, slot, hint),
        }
        self.record_position();
    }

    /// Follows `sigreturn` from the signal frame at `slot` to `arrival`, with its stack pointer.
    pub fn leave_signal_frame(&mut self, slot: u32, arrival: Arrival, stack_pointer: u32) {
        self.now = *self.shadow.at(slot);
        self.record_position();
        match arrival.role {
            _ if self.now.holds(arrival) => {}
            // The handler has planted a call, as Go does to preempt a goroutine.
            Role::Entry => {
                self.arrive(Arrival { way: Way::Call, ..arrival }, stack_pointer, &mut Hint::default())
            }
            _ => self.jump(arrival, stack_pointer, &mut Hint::default()),
        }
        self.record_position();
    }

    /// Replaces the open calls with `frames`, outermost first. None of them counts as a call.
    pub fn reseat(&mut self, frames: &[Frame]) {
        self.now = NOWHERE;
        self.record_other_stack();
        for frame in frames {
            self.open(frame.slot);
            if !self.now.holds(frame.arrival) {
                self.enter(frame.arrival, 0, &mut Hint::default());
            }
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

    /// The open calls, outermost first.
    pub fn frames(&mut self) -> Vec<Frame> {
        let frame = |Position { routine, slot, context }| Frame {
            arrival: Arrival {
                routine,
                way: Way::Call,
                role: Role::Entry,
                selected: context != 0,
                counted: true,
            },
            slot,
        };
        self.innermost(MAX_FRAMES).into_iter().map(frame).collect()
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

    /// Leaves the thread's position at `slot`, as a call does.
    #[inline(always)]
    pub fn open(&mut self, slot: u32) {
        *self.shadow.at(slot) = self.now;
        self.now.slot = slot;
    }

    #[inline(always)]
    fn enter(&mut self, arrival: Arrival, calls: u64, hint: &mut Hint) {
        self.now.routine = arrival.routine;
        if self.now.context == 0 && !arrival.selected && !self.selects_all {
            return;
        }
        if let Some(recorder) = &mut self.recorder {
            self.now.context = recorder.enter(arrival.routine, self.now.slot, calls > 0);
            return;
        }
        let caller = (self.edition, self.now.context);
        if hint.caller != caller {
            *hint = Hint { caller, link: self.tree.link(self.thread, self.now.context(), arrival.routine) };
        }
        self.now.context =
            self.tree.follow(hint.link, if self.on && arrival.counted { calls } else { 0 }).index() as u32
                + 1;
    }

    /// Enters a function that no call instruction led to.
    #[inline(never)]
    fn nest(&mut self, arrival: Arrival, stack_pointer: u32, hint: &mut Hint) {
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
    fn return_elsewhere(&mut self, arrival: Arrival, slot: u32, hint: &mut Hint) {
        let saved = *self.shadow.at(slot);
        if arrival.role != Role::Entry && saved.holds(arrival) && slot.wrapping_add(8) != self.now.slot {
            self.now = saved;
        } else {
            self.jump(arrival, slot.wrapping_add(8), hint);
        }
    }

    #[inline(never)]
    fn jump(&mut self, arrival: Arrival, stack_pointer: u32, hint: &mut Hint) {
        let depth = self.now.depth_of(stack_pointer);
        let is_entry = arrival.role == Role::Entry || arrival.role == Role::Unknown && depth == 0;
        if !is_entry {
            if depth < MAX_FRAME_BYTES && self.now.holds(arrival) {
                return;
            }
            // `longjmp` and exceptions land just after a call that the function once made from here.
            let saved = *self.shadow.at(stack_pointer.wrapping_sub(8));
            if depth > MAX_TAIL_BYTES && saved.holds(arrival) {
                self.now = saved;
                return;
            }
        }
        for _ in 0..MAX_FRAMES {
            if self.now.routine == NOBODY || self.now.depth_of(stack_pointer).cast_signed() >= 0 {
                break;
            }
            self.now = self.caller(self.now);
        }
        let depth = self.now.depth_of(stack_pointer);
        if !is_entry && depth < MAX_FRAME_BYTES && self.now.holds(arrival) {
            return;
        }
        if depth > MAX_TAIL_BYTES {
            self.now = NOWHERE;
            self.record_other_stack();
        }
        self.nest(arrival, stack_pointer, hint);
    }
}
