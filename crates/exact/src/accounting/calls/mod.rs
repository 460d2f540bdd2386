//! Follows one thread from function to function, by its calls, returns and jumps and its stack pointer.
//!
//! Each call saves the caller's cursor in shadow memory, at the stack address that holds its return address. So
//! `longjmp`, exceptions and fibers find their way back just as a return does.
//!
//! A *slot* is the low half of the stack address of a return address. It identifies a frame.

mod call_sites;
mod chains;
mod open_frames;
mod scripts;
mod shadow;
mod stacks;
mod tail_calls;
#[cfg(test)]
mod tests;
mod toggles;

use crate::accounting::costs::{Amounts, CostKind, add};
use crate::accounting::record::Recorder;
use crate::code::{Arrival, BranchKind, NO_ROUTINE, Role, RoutineId, Scripting};
use chains::{ChainEdge, Taken};
pub use chains::{ChainId, Chains};
pub use open_frames::OpenFrames;
use rustc_hash::{FxHashMap, FxHashSet};
use scripts::ScriptCall;
pub use scripts::ScriptState;
pub use shadow::Shadow;
pub use stacks::MAX_SUSPENDED;
use std::sync::atomic::{AtomicU32, Ordering};
pub use toggles::Toggles;
use whycpu_profile::{CallTree, Context, Id, Link, Thread};

/// An inline cache: where the last transfer to one entry led, which the next will likely repeat.
#[derive(Clone, Copy, Debug, Default)]
pub struct LinkCache {
    /// The tree's generation, and the calling context plus one.
    caller: (u32, u32),
    link: Link,
    edge: Option<(ChainEdge, Taken)>,
}

/// Where the calls along one edge are counted.
#[derive(Clone, Copy, Debug)]
pub struct CallCounter {
    link: Link,
    call_site: ChainId,
}

/// Where a thread is among its calling contexts and on its stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Cursor {
    routine: RoutineId,
    /// 0 outside the selected functions. Otherwise the context's index plus one; in a trace, the call's serial.
    context: u32,
    /// The slot of the running frame.
    slot: u32,
    /// In an interpreted function, its level; otherwise 0.
    level: u32,
    /// How many tail jumps in this frame have led to the running function.
    tail_jumps: u8,
    /// Whether the functions of this frame jump to each other in a loop.
    has_looped: bool,
    /// How many of the open calls are of allocators, up to 2. A request counts only if its own is the first.
    allocators: u8,
    /// The call sites that have led to the running function within this frame.
    chain: ChainId,
}

const NOWHERE: Cursor = Cursor::NOWHERE;

impl Cursor {
    pub const NOWHERE: Self = Self {
        routine: NO_ROUTINE,
        context: 0,
        slot: 0,
        level: 0,
        tail_jumps: 0,
        has_looped: false,
        allocators: 0,
        chain: ChainId::EMPTY,
    };

    pub fn slot(self) -> u32 {
        self.slot
    }

    pub fn level(self) -> u32 {
        self.level
    }

    /// What tells its frame from the other open ones.
    #[inline]
    fn frame_key(self) -> u64 {
        u64::from(self.level) << 32 | u64::from(self.slot)
    }

    /// Its slot in a trace, where calls that share one are tail calls. No return address lies at an odd one.
    #[inline]
    fn recorded_slot(self) -> u32 {
        self.slot | u32::from(self.level > 0)
    }

    pub fn chain(self) -> ChainId {
        self.chain
    }

    /// How many of the open calls are of allocators, up to 2.
    pub fn allocators(self) -> u8 {
        self.allocators
    }

    pub fn routine(self) -> RoutineId {
        self.routine
    }

    /// The cursor in the function of `arrival`.
    #[inline]
    fn entering(self, arrival: Arrival) -> Self {
        let allocators = (self.allocators + u8::from(arrival.allocator.is_some())).min(2);
        let level = self.level.max(u32::from(arrival.scripting == Scripting::Function));
        Self { routine: arrival.routine, allocators, level, ..self }
    }

    /// The cursor in no particular frame. Calls and jumps lead to the same places from all that are equal so.
    pub fn without_slot(self) -> Self {
        Self { slot: 0, level: self.level.min(1), ..self }
    }

    #[inline]
    pub fn context(self) -> Option<Id<Context>> {
        self.context.checked_sub(1).map(|index| Id::new(index as usize))
    }

    /// Whether `arrival` stays in the running function, so that no context has to be entered.
    #[inline]
    fn holds(self, arrival: Arrival) -> bool {
        self.is_in(arrival)
            || matches!(arrival.role, Role::Transparent | Role::Unknown) && self.routine != NO_ROUTINE
    }

    /// Whether the code of `arrival` is that which runs the running function.
    #[inline]
    fn is_in(self, arrival: Arrival) -> bool {
        self.routine == arrival.routine || self.level > 0 && arrival.scripting == Scripting::Evaluator
    }

    /// How much lies on the stack below the return address.
    fn depth_of(self, stack_pointer: u32) -> u32 {
        if self.routine == NO_ROUTINE { u32::MAX } else { self.slot.wrapping_sub(stack_pointer) }
    }
}

/// One thread's calling contexts, and its place in them.
pub struct CallTracker {
    pub thread: Id<Thread>,
    pub tree: CallTree,
    /// Whether calls and costs are counted.
    pub on: bool,
    /// Whether every function counts as selected, because a selected one started the thread.
    pub selects_all: bool,
    /// If present, these set `on` whenever the thread comes into another context.
    pub toggles: Option<Box<Toggles>>,
    /// In a trace, this takes the place of the tree.
    pub recorder: Option<Box<Recorder>>,
    /// Differs between threads, and changes when the tree is folded, which makes a [`LinkCache`] stale. Never 0.
    generation: u32,
    now: Cursor,
    shadow: Shadow<Cursor>,
    /// By the slot of an evaluator's call, the calls that it has made of interpreted functions, outermost first.
    scripts: FxHashMap<u32, Vec<ScriptCall>>,
    pub script_state: ScriptState,
    pub chains: Chains,
    /// The frames that were open when a cost was last charged or a call made.
    frames: OpenFrames,
    /// The slots of the calls in which the thread has switched to another stack.
    suspended: FxHashSet<u32>,
}

fn new_generation() -> u32 {
    static GENERATIONS: AtomicU32 = AtomicU32::new(1);
    GENERATIONS.fetch_add(1, Ordering::Relaxed)
}

impl CallTracker {
    pub fn new(thread: Id<Thread>, tree: CallTree, on: bool) -> Self {
        Self {
            thread,
            tree,
            on,
            selects_all: false,
            toggles: None,
            recorder: None,
            generation: new_generation(),
            now: NOWHERE,
            shadow: Shadow::new(NOWHERE),
            scripts: FxHashMap::default(),
            script_state: ScriptState::default(),
            chains: Chains::new(),
            frames: OpenFrames::default(),
            suspended: FxHashSet::default(),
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

    /// Adds to the own costs of `context`, but to no call site.
    #[inline]
    pub fn charge_context(&mut self, context: Option<Id<Context>>, kind: CostKind, amount: u64) {
        match (&mut self.recorder, context) {
            (Some(recorder), _) if kind == CostKind::Instructions => {
                add(&mut recorder.now.instructions, amount)
            }
            (None, Some(context)) => self.tree.costs_mut(context).add(kind.id(), amount),
            _ => {}
        }
    }

    /// Adds to the call sites that are in progress.
    #[inline]
    pub fn charge_call_sites(&mut self, kind: CostKind, amount: u64) {
        if self.recorder.is_none()
            && let Some(costs) = self.open_call_sites(0)
        {
            costs.add(kind, amount);
        }
    }

    /// Adds several costs to the call sites that are in progress.
    pub fn charge_all_to_call_sites(&mut self, costs: &Amounts) {
        if self.recorder.is_none() {
            self.open_call_sites(0).into_iter().for_each(|open| *open += costs);
        }
    }

    #[inline]
    pub fn count_calls(&mut self, counter: CallCounter, calls: u64) {
        self.tree.follow(counter.link, calls);
        self.chains.count_calls(counter.call_site, calls);
    }

    /// Counts or not, as the toggling functions on the stack say.
    #[inline]
    pub fn follow_toggles(&mut self) {
        if let (Some(toggles), Some(context)) = (&mut self.toggles, self.now.context()) {
            self.on = toggles.counts_in(context, self.tree.contexts());
        }
    }

    /// Tells the toggles and the recorder of the calls that have been left.
    #[inline(always)]
    fn record_position(&mut self) {
        self.follow_toggles();
        if self.recorder.as_mut().is_some_and(|recorder| !recorder.unwind_to(self.now.context)) {
            self.record_other_stack();
        }
    }

    /// Folds the tree if it is crowded. No cursor or link from before may be used afterwards.
    #[inline]
    pub fn fold_if_crowded(&mut self) {
        if self.tree.is_crowded() {
            // Any saved cursor may be that of a fiber's open call.
            let in_scripts = self.scripts.values_mut().flatten().map(|call| &mut call.caller);
            let mut cursors: Vec<_> = self
                .shadow
                .values()
                .chain(in_scripts)
                .chain([&mut self.now])
                .filter(|at| at.context != 0)
                .collect();
            let moved = self.tree.fold(cursors.iter().filter_map(|cursor| cursor.context()));
            cursors.iter_mut().for_each(|at| at.context = moved[at.context as usize - 1].index() as u32 + 1);
            self.generation = new_generation();
            self.toggles.iter_mut().for_each(|toggles| toggles.forget_contexts());
        }
    }

    pub fn now(&self) -> Cursor {
        self.now
    }

    /// Puts the thread at `cursor`, in the frame whose return address lies at `slot`, and at this `level`.
    pub fn go_to(&mut self, cursor: Cursor, slot: u32, level: u32) {
        self.now = Cursor { slot, level, ..cursor };
        self.follow_toggles();
    }

    /// Follows a transfer. `slot` is the stack pointer on arrival; for a return, where its address lay.
    #[inline(always)]
    pub fn arrive(&mut self, arrival: Arrival, slot: u32, cache: &mut LinkCache) {
        match arrival.branch {
            BranchKind::Call => {
                self.open(slot);
                if arrival.role == Role::Entry || !self.now.holds(arrival) {
                    self.enter(arrival, 1, cache);
                } else if arrival.role == Role::Middle {
                    self.now = self.now.first_in_frame();
                } else {
                    self.now = self.in_stub(self.now.first_in_frame(), arrival);
                }
            }
            BranchKind::Return if slot == self.now.slot => {
                self.now = *self.shadow.at(slot);
                if !self.now.holds(arrival) {
                    self.enter_without_call(arrival, slot.wrapping_add(8), cache);
                }
            }
            BranchKind::Jump
                if slot == self.now.slot && arrival.role == Role::Entry && arrival.is_from_stub =>
            {
                self.enter(arrival, 1, cache)
            }
            BranchKind::Return => self.return_elsewhere(arrival, slot, cache),
            BranchKind::Jump => self.jump(arrival, slot, cache),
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
            Role::Entry => self.arrive(
                Arrival { branch: BranchKind::Call, ..arrival },
                stack_pointer,
                &mut LinkCache::default(),
            ),
            _ => self.jump(arrival, stack_pointer, &mut LinkCache::default()),
        }
        self.record_position();
    }

    /// Opens a frame at `slot`, and saves the cursor there for its return.
    #[inline(always)]
    pub fn open(&mut self, slot: u32) {
        if self.recorder.is_none() {
            self.push_frame(slot.into());
        }
        *self.shadow.at(slot) = self.now;
        (self.now.slot, self.now.level, self.now.chain) = (slot, 0, ChainId::EMPTY);
    }

    #[inline(always)]
    fn enter(&mut self, arrival: Arrival, calls: u64, cache: &mut LinkCache) {
        let before = self.now;
        self.now = before.first_in_frame().entering(arrival);
        if self.now.context == 0 && !arrival.selected && !self.selects_all {
            return;
        }
        if let Some(recorder) = &mut self.recorder {
            self.now.context = match arrival.scripting {
                Scripting::Function => {
                    recorder.open_call(arrival.routine, self.now.recorded_slot(), calls > 0, false)
                }
                _ => recorder.enter(arrival.routine, self.now.slot, calls > 0),
            };
            return;
        }
        let caller = (self.generation, before.context);
        if cache.caller != caller {
            let link = self.tree.link(self.thread, before.context(), arrival.routine);
            *cache = LinkCache { caller, link, edge: None };
        }
        if let Some(toggles) = &mut self.toggles {
            self.on = toggles.counts_in(self.tree.follow(cache.link, 0), self.tree.contexts());
        }
        let calls = if self.on && arrival.counted { calls } else { 0 };
        self.now.context = self.tree.follow(cache.link, calls).index() as u32 + 1;
        if before.context != 0 {
            let edge = self.edge_from(before, arrival);
            let taken = match cache.edge {
                Some((cached, taken)) if cached == edge => taken,
                _ => self.chains.take(edge),
            };
            cache.edge = Some((edge, taken));
            self.chains.count_calls(taken.counted, calls);
            self.now.chain = taken.running;
        }
    }
}
