//! Follows one thread from function to function, by its calls, returns and jumps and its stack pointer.
//!
//! There is no list of open calls. Each call leaves the caller's position at the stack address that holds its
//! return address, so that `longjmp`, exceptions and fibers find their way back just as a return does.

mod shadow;
mod stacks;
mod tails;
#[cfg(test)]
mod tests;

use crate::accounting::costs::add;
use crate::accounting::record::Recorder;
use crate::code::{Arrival, NOBODY, Role, RoutineId, Way};
use rustc_hash::FxHashSet;
pub use shadow::Shadow;
pub use stacks::MAX_PARKED;
use std::sync::atomic::{AtomicU32, Ordering};
use whycpu_profile::{CallTree, Context, Id, Link, Thread};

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
    /// How many functions before the running one have jumped on in this frame, and are its callers.
    hops: u8,
    /// Whether the functions of this frame jump to each other in a loop.
    has_looped: bool,
}

const NOWHERE: Position = Position::NOWHERE;

impl Position {
    pub const NOWHERE: Self = Self { routine: NOBODY, context: 0, slot: 0, hops: 0, has_looped: false };

    pub fn slot(self) -> u32 {
        self.slot
    }

    /// Tells apart the positions from which calls and jumps lead to different contexts, in a thread in which
    /// everything is selected.
    pub fn identity(self) -> u64 {
        u64::from(self.context) | u64::from(self.hops) << 32 | u64::from(self.has_looped) << 40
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
    /// Where the return addresses lie of the calls that were left for another stack.
    parked: FxHashSet<u32>,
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
            parked: FxHashSet::default(),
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

    /// Follows a transfer. `slot` is the stack pointer on arrival; for a return, where its address lay.
    #[inline(always)]
    pub fn arrive(&mut self, arrival: Arrival, slot: u32, hint: &mut Hint) {
        match arrival.way {
            Way::Call => {
                self.open(slot);
                if arrival.role == Role::Entry || !self.now.holds(arrival) {
                    self.enter(arrival, 1, hint);
                } else if arrival.role == Role::Middle {
                    self.now = self.now.without_hops();
                }
            }
            Way::Return if slot == self.now.slot => {
                self.now = *self.shadow.at(slot);
                if !self.now.holds(arrival) {
                    self.nest(arrival, slot.wrapping_add(8), hint);
                }
            }
            Way::Jump if slot == self.now.slot && arrival.role == Role::Entry && arrival.is_from_stub => {
                self.enter(arrival, 1, hint)
            }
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

    /// Leaves the thread's position at `slot`, as a call does.
    #[inline(always)]
    pub fn open(&mut self, slot: u32) {
        *self.shadow.at(slot) = self.now;
        self.now.slot = slot;
    }

    #[inline(always)]
    fn enter(&mut self, arrival: Arrival, calls: u64, hint: &mut Hint) {
        self.now = Position { routine: arrival.routine, ..self.now.without_hops() };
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
}
