//! One thread's open calls.
//!
//! A trace has no stack pointer. So a return is matched by its address, a `longjmp` by the call of `setjmp`,
//! an exception by the table of landing pads, and any other arrival by the innermost call of its function.

mod jumps;

use super::routines::{Owner, RoutineInfo, RoutineTable};
use whycpu_address::RunAddress;
use whycpu_profile::{
    CallSites, CallTree, Context, Event, Id, Moment, Position, Profile, Thread, TrackBuilder,
};
use whycpu_pt::flow::{Branch, BranchKind, Point};
use whycpu_text::listing::Level;

/// A stack that grows past this is given up, as after a gap.
const MAX_FRAMES: usize = 1 << 20;
/// A search of the stack may always go through this many frames.
const FREE_SEARCH: usize = 256;
/// Deeper searches draw on a budget that each call adds this to. So a damaged trace cannot take quadratic time.
const BUDGET_PER_CALL: usize = 8;

/// How a frame was entered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum FrameEntry {
    Call,
    Tail,
    /// By a signal, an interrupt or a system call.
    Interrupt,
    /// The thread was found in it, as at the start of a trace or after an error.
    Found,
}

/// Whether a frame is a function, or one of the steps by which a call reaches a function in another module.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum FrameRole {
    Function,
    /// A linkage stub, to be replaced by the function that it leads to.
    Stub,
    /// A stub on its way into the dynamic linker.
    LazyStub,
    /// The dynamic linker, which is also replaced by the function that it finds.
    Resolver,
}

/// One open call.
#[derive(Clone, Copy, Debug)]
struct TracedFrame {
    /// 0 where none is known.
    returns_to: u64,
    /// The thread's count of instructions when the call began.
    began: u64,
    /// `None` for a stub with no known caller.
    context: Option<Id<Context>>,
    owner: Owner,
    level: Level,
    /// A stub passes this on to the function that replaces it.
    origin: CallOrigin,
    entry: FrameEntry,
    role: FrameRole,
    /// Whether it has called `setjmp`.
    has_set_jump: bool,
}

/// The instruction that made a call or a tail jump, in the forms that were asked for.
#[derive(Clone, Copy, Debug, Default)]
struct CallOrigin {
    /// Its offset in its function, for the timeline.
    offset: Option<u32>,
    /// Its link-time address, for the call site.
    position: Option<Position>,
}

/// What the stacks of all threads add their calls and costs to.
pub(super) struct StackSink<'a> {
    pub routines: RoutineTable<'a>,
    pub tree: CallTree,
    /// The listing's level outside every call.
    pub root: Level,
    /// The time on the timeline's clock.
    pub now: u64,
    /// Whether a stack has grown too deep to keep.
    pub lost_deep_stack: bool,
}

pub(super) struct CallStack {
    pub thread: Id<Thread>,
    pub track: Option<TrackBuilder>,
    /// Set between the abort of a transaction and the branch to its fallback.
    pub has_aborted: bool,
    /// It has an open call for each frame that is no stub.
    call_sites: Option<CallSites>,
    instructions: u64,
    frames: Vec<TracedFrame>,
    /// Where tracing stopped.
    left_at: Option<u64>,
    /// Instructions that ran while no context was open. The next context is charged with them.
    uncharged: u64,
    /// How many frames past [`FREE_SEARCH`] searches may still go through.
    search_budget: usize,
}

impl CallStack {
    pub fn new(thread: Id<Thread>, track: Option<TrackBuilder>, keeps_call_sites: bool) -> Self {
        let call_sites = keeps_call_sites.then(|| {
            let mut sites = CallSites::default();
            sites.thread = Some(thread);
            sites
        });
        Self {
            thread,
            track,
            call_sites,
            instructions: 0,
            has_aborted: false,
            frames: Vec::new(),
            left_at: None,
            uncharged: 0,
            search_budget: 0,
        }
    }

    #[inline]
    pub fn level(&self, sink: &StackSink) -> Level {
        self.frames.last().map_or(sink.root, |top| top.level)
    }

    #[inline]
    fn context(&self) -> Option<Id<Context>> {
        self.frames.last()?.context
    }

    #[inline]
    pub fn charge(&mut self, sink: &mut StackSink, instructions: u64) {
        self.instructions += instructions;
        match self.context() {
            Some(context) => sink.tree.charge(context, instructions),
            None => self.uncharged += instructions,
        }
    }

    /// Follows a branch, and tells whether it entered or left a function.
    #[inline]
    pub fn branch(&mut self, sink: &mut StackSink, branch: &Branch) -> bool {
        let (to, returns_to) = (branch.to(), branch.return_address());
        match branch.kind {
            BranchKind::Call => {
                let origin = self.origin(sink, branch);
                self.enter(sink, to, FrameEntry::Call, returns_to, origin);
            }
            BranchKind::Return => match self.find_return(to.address) {
                Some(index) => self.truncate(sink, index),
                None => self.unmatched_return(sink, to),
            },
            BranchKind::Jump => {
                let origin = self.origin(sink, branch);
                return self.jump(sink, to, Some(origin));
            }
            BranchKind::Interrupt if std::mem::take(&mut self.has_aborted) && self.is_open(sink, to) => {
                self.settle_in(sink, to);
            }
            BranchKind::FarCall | BranchKind::Interrupt => {
                self.enter_uncalled(sink, to, FrameEntry::Interrupt, returns_to)
            }
            BranchKind::FarReturn => {
                let is_unmatched = self.find_return(to.address).is_none();
                if let Some(index) =
                    self.find(|frame| frame.entry == FrameEntry::Interrupt).filter(|_| is_unmatched)
                {
                    self.left_at = Some(self.frames[index].returns_to);
                    self.truncate(sink, index);
                }
                self.resume(sink, to);
            }
        }
        true
    }

    /// Tracing stops before `address`.
    pub fn leave(&mut self, address: u64) {
        (self.left_at, self.has_aborted) = (Some(address), false);
    }

    pub fn resumes_at(&self, address: u64) -> bool {
        self.left_at == Some(address)
    }

    /// The thread comes back from the kernel at `to`: where it left, in a signal handler, or after one.
    pub fn resume(&mut self, sink: &mut StackSink, to: Point) {
        let (known, left_at) = (sink.routines.get(to.routine), self.left_at.take());
        match left_at {
            Some(left_at) if left_at == to.address && !self.frames.is_empty() => {}
            // An `exec` leaves no call open.
            _ if known.is_program_entry && known.start == to.address => {
                self.truncate(sink, 0);
                self.settle_in(sink, to);
            }
            Some(left_at) if known.starts_at(to) && self.find_return(to.address).is_none() => {
                self.enter_uncalled(sink, to, FrameEntry::Interrupt, left_at);
            }
            _ => self.resync(sink, to),
        }
    }

    /// The thread is found at `at`, after a stretch that could not be followed.
    pub fn resync(&mut self, sink: &mut StackSink, at: Point) {
        match self.find_return(at.address) {
            Some(index) if index > 0 => self.truncate(sink, index),
            _ => self.settle_in(sink, at),
        }
    }

    /// Makes the function at `at` the innermost, by leaving others if it is open.
    pub fn settle_in(&mut self, sink: &mut StackSink, at: Point) {
        let known = sink.routines.get(at.routine);
        if let Some(index) = self.find(|frame| frame.owner == known.owner) {
            return self.truncate(sink, index + 1);
        } else if known.is_missing || known.is_part && !self.frames.is_empty() {
            return;
        }
        if let [.., below, top] = &self.frames[..]
            && [below.entry, top.entry] == [FrameEntry::Found; 2]
        {
            self.truncate(sink, self.frames.len() - 1);
        }
        self.enter_uncalled(sink, at, FrameEntry::Found, 0);
    }

    /// The contexts of the open calls.
    pub fn contexts(&mut self) -> impl Iterator<Item = &mut Id<Context>> {
        self.frames.iter_mut().filter_map(|frame| frame.context.as_mut())
    }

    /// Ends the calls that are still open, and adds the thread's call sites to `profile`.
    pub fn store_call_sites(&mut self, profile: &mut Profile) {
        self.pop_frames(0);
        if let Some(sites) = self.call_sites.take() {
            sites.store(profile);
        }
    }

    /// Forgets every open call.
    #[cold]
    pub fn cut(&mut self, sink: &StackSink) {
        self.pop_frames(0);
        self.left_at = None;
        self.record(sink, Event::Gap);
    }

    #[inline(always)]
    fn origin(&self, sink: &mut StackSink, branch: &Branch) -> CallOrigin {
        if self.track.is_none() && self.call_sites.is_none() {
            return CallOrigin::default();
        }
        let Point { address, routine } = branch.from();
        let from = sink.routines.get(routine);
        // After an error, the innermost frame may be another function's.
        let is_innermost = from.is_part || self.frames.last().is_some_and(|top| top.owner == from.owner);
        let bias = from.bias.filter(|_| is_innermost && from.owner != Owner::Stub);
        CallOrigin {
            offset: u32::try_from(address.wrapping_sub(from.start)).ok().filter(|_| from.is_entry),
            position: bias.map(|bias| Position::at(bias.linked(RunAddress(address)))),
        }
    }

    #[inline(always)]
    fn enter(
        &mut self,
        sink: &mut StackSink,
        to: Point,
        entry: FrameEntry,
        returns_to: u64,
        origin: CallOrigin,
    ) {
        let known = sink.routines.get(to.routine);
        if entry == FrameEntry::Tail && known.owner != Owner::Stub && self.reenter(sink, known.owner, origin)
        {
            return;
        } else if self.frames.len() >= MAX_FRAMES {
            sink.lost_deep_stack = true;
            self.cut(sink);
        }
        if let Some(caller) = self.frames.last_mut().filter(|_| known.is_setjmp && entry == FrameEntry::Call)
        {
            caller.has_set_jump = true;
        }
        let (level, mut context) = match self.frames.last() {
            Some(caller) => (caller.level, caller.context),
            None => (sink.root, None),
        };
        let (level, owner, mut role) =
            (level.inside(returns_to != 0, known.is_chosen), known.owner, FrameRole::Stub);
        if owner != Owner::Stub {
            let (function, calls) =
                (sink.routines.function(to, known), u64::from(entry != FrameEntry::Found));
            let callee = sink.tree.enter(self.thread, context, function, calls);
            if self.uncharged > 0 {
                sink.tree.charge(callee, std::mem::take(&mut self.uncharged));
            }
            (context, role) = (Some(callee), FrameRole::Function);
            if let Some(sites) = &mut self.call_sites {
                sites.enter(origin.position, function, calls);
            }
            let event = match entry {
                FrameEntry::Found => Event::Inside(function),
                _ => Event::Enter { function, site: origin.offset, tail: entry == FrameEntry::Tail },
            };
            self.record(sink, event);
        }
        let (began, has_set_jump) = (self.instructions, false);
        self.frames.push(TracedFrame {
            returns_to,
            began,
            context,
            owner,
            level,
            origin,
            entry,
            role,
            has_set_jump,
        });
        self.search_budget += BUDGET_PER_CALL;
    }

    /// Opens a frame that no call or jump of the program has led to.
    #[inline(never)]
    fn enter_uncalled(&mut self, sink: &mut StackSink, to: Point, entry: FrameEntry, returns_to: u64) {
        self.enter(sink, to, entry, returns_to, CallOrigin::default());
    }

    fn is_open(&mut self, sink: &mut StackSink, at: Point) -> bool {
        let owner = sink.routines.get(at.routine).owner;
        self.find(|frame| frame.owner == owner).is_some()
    }

    #[inline(always)]
    fn find_return(&mut self, address: u64) -> Option<usize> {
        self.find(|frame| frame.returns_to == address && address != 0)
    }

    /// The innermost frame that is `wanted`.
    #[inline(always)]
    fn find(&mut self, wanted: impl FnMut(&TracedFrame) -> bool) -> Option<usize> {
        let reach = self.frames.len().min(FREE_SEARCH + self.search_budget);
        let above = self.frames.iter().rev().take(reach).position(wanted);
        self.search_budget -= above.unwrap_or(reach).saturating_sub(FREE_SEARCH);
        above.map(|above| self.frames.len() - 1 - above)
    }

    /// Ends all calls but the outermost `length`, on the timeline too.
    #[inline(always)]
    fn truncate(&mut self, sink: &StackSink, length: usize) {
        if let Some(track) = &mut self.track {
            let now = Moment { time: sink.now, instructions: self.instructions };
            let left = self.frames[length..].iter().filter(|frame| frame.owner != Owner::Stub);
            left.for_each(|_| track.push(now, Event::Leave));
        }
        self.pop_frames(length);
    }

    #[inline(always)]
    fn pop_frames(&mut self, length: usize) {
        if let Some(sites) = &mut self.call_sites {
            for frame in self.frames[length..].iter().rev() {
                if frame.owner != Owner::Stub {
                    sites.leave(&(self.instructions - frame.began).into());
                }
            }
        }
        self.frames.truncate(length);
    }

    #[inline(always)]
    fn record(&mut self, sink: &StackSink, event: Event) {
        if let Some(track) = &mut self.track {
            track.push(Moment { time: sink.now, instructions: self.instructions }, event);
        }
    }
}

impl RoutineInfo {
    fn starts_at(&self, point: Point) -> bool {
        self.is_entry && self.start == point.address
    }
}
