//! One thread's open calls.
//!
//! A trace has no stack pointer. So a return is matched by its address, a `longjmp` by the call of `setjmp`,
//! an exception by the table of landing pads, and any other arrival by the innermost call of its function.

mod jumps;

use super::routines::{Owner, RoutineInfo, Routines};
use whycpu_profile::{CallTree, Context, Event, Id, Moment, Thread, TrackBuilder};
use whycpu_pt::flow::{Branch, BranchKind, Point};
use whycpu_text::listing::Level;

/// A stack that grows past this is given up, as after a gap.
const MAX_FRAMES: usize = 1 << 20;
/// Any search looks this deep. To look deeper it spends what earlier calls have saved, so that searches in
/// vain cost no more than the calls did.
const FREE_SEARCH: usize = 256;
const SAVED_BY_CALL: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Entry {
    Call,
    Tail,
    /// By a signal, an interrupt or a system call.
    Interrupt,
    /// Nothing tells how.
    Found,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Role {
    Function,
    /// A linkage stub, to be replaced by the function that it leads to.
    Stub,
    /// A stub on its way into the dynamic linker.
    LazyStub,
    /// The dynamic linker, to be replaced likewise.
    Resolver,
}

#[derive(Clone, Copy, Debug)]
struct TracedFrame {
    /// 0 where none is known.
    returns_to: u64,
    /// `None` for a stub with no known caller.
    context: Option<Id<Context>>,
    owner: Owner,
    level: Level,
    site: Option<u32>,
    entry: Entry,
    role: Role,
    /// Whether it has called `setjmp`.
    has_set_jump: bool,
}

/// What all stacks fill.
pub(super) struct Collector<'a> {
    pub routines: Routines<'a>,
    pub tree: CallTree,
    pub root: Level,
    /// The time on the timeline's clock.
    pub now: u64,
    /// Whether a stack has grown too deep to keep.
    pub lost_deep_stack: bool,
}

pub(super) struct CallStack {
    pub thread: Id<Thread>,
    pub track: Option<TrackBuilder>,
    pub instructions: u64,
    /// Set between the abort of a transaction and the branch to its fallback.
    pub has_aborted: bool,
    frames: Vec<TracedFrame>,
    /// Where tracing stopped.
    left_at: Option<u64>,
    /// Instructions that no context was open for.
    uncharged: u64,
    savings: usize,
}

impl CallStack {
    pub fn new(thread: Id<Thread>, track: Option<TrackBuilder>) -> Self {
        Self {
            thread,
            track,
            instructions: 0,
            has_aborted: false,
            frames: Vec::new(),
            left_at: None,
            uncharged: 0,
            savings: 0,
        }
    }

    #[inline]
    pub fn level(&self, collector: &Collector) -> Level {
        self.frames.last().map_or(collector.root, |top| top.level)
    }

    #[inline]
    fn context(&self) -> Option<Id<Context>> {
        self.frames.last()?.context
    }

    #[inline]
    pub fn charge(&mut self, collector: &mut Collector, instructions: u64) {
        self.instructions += instructions;
        match self.context() {
            Some(context) => collector.tree.charge(context, instructions),
            None => self.uncharged += instructions,
        }
    }

    /// Follows a branch, and tells whether it entered or left a function.
    #[inline]
    pub fn branch(&mut self, collector: &mut Collector, branch: &Branch) -> bool {
        let (to, returns_to) = (branch.to(), branch.return_address());
        match branch.kind {
            BranchKind::Call => {
                let site = self.site(collector, branch);
                self.enter(collector, to, Entry::Call, returns_to, site);
            }
            BranchKind::Return => match self.find_return(to.address) {
                Some(index) => self.truncate(collector, index),
                None => self.unmatched_return(collector, to),
            },
            BranchKind::Jump => {
                let site = self.site(collector, branch);
                return self.jump(collector, to, site);
            }
            BranchKind::Interrupt if std::mem::take(&mut self.has_aborted) && self.is_open(collector, to) => {
                self.settle_in(collector, to);
            }
            BranchKind::FarCall | BranchKind::Interrupt => {
                self.enter(collector, to, Entry::Interrupt, returns_to, None)
            }
            BranchKind::FarReturn => {
                let is_unmatched = self.find_return(to.address).is_none();
                if let Some(index) =
                    self.find(|frame| frame.entry == Entry::Interrupt).filter(|_| is_unmatched)
                {
                    self.left_at = Some(self.frames[index].returns_to);
                    self.truncate(collector, index);
                }
                self.resume(collector, to);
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
    pub fn resume(&mut self, collector: &mut Collector, to: Point) {
        let (known, left_at) = (collector.routines.get(to.routine), self.left_at.take());
        match left_at {
            Some(left_at) if left_at == to.address && !self.frames.is_empty() => {}
            // An `exec` leaves no call open.
            _ if known.is_program_entry && known.start == to.address => {
                self.truncate(collector, 0);
                self.settle_in(collector, to);
            }
            Some(left_at) if known.starts_at(to) && self.find_return(to.address).is_none() => {
                self.enter(collector, to, Entry::Interrupt, left_at, None);
            }
            _ => self.resync(collector, to),
        }
    }

    /// The thread is found at `at`, after a stretch that could not be followed.
    pub fn resync(&mut self, collector: &mut Collector, at: Point) {
        match self.find_return(at.address) {
            Some(index) if index > 0 => self.truncate(collector, index),
            _ => self.settle_in(collector, at),
        }
    }

    /// Makes the function at `at` the innermost, by leaving others if it is open.
    pub fn settle_in(&mut self, collector: &mut Collector, at: Point) {
        let known = collector.routines.get(at.routine);
        if let Some(index) = self.find(|frame| frame.owner == known.owner) {
            return self.truncate(collector, index + 1);
        } else if known.is_missing || known.is_part && !self.frames.is_empty() {
            return;
        }
        if let [.., below, top] = &self.frames[..]
            && [below.entry, top.entry] == [Entry::Found; 2]
        {
            self.truncate(collector, self.frames.len() - 1);
        }
        self.enter(collector, at, Entry::Found, 0, None);
    }

    /// The contexts of the open calls.
    pub fn contexts(&mut self) -> impl Iterator<Item = &mut Id<Context>> {
        self.frames.iter_mut().filter_map(|frame| frame.context.as_mut())
    }

    /// Forgets every open call.
    pub fn cut(&mut self, collector: &Collector) {
        self.frames.clear();
        self.left_at = None;
        self.record(collector, Event::Gap);
    }

    #[inline]
    fn site(&self, collector: &mut Collector, branch: &Branch) -> Option<u32> {
        self.track.as_ref()?;
        let from = collector.routines.get(branch.from().routine);
        u32::try_from(branch.from().address.wrapping_sub(from.start)).ok().filter(|_| from.is_entry)
    }

    #[inline]
    fn enter(
        &mut self,
        collector: &mut Collector,
        to: Point,
        entry: Entry,
        returns_to: u64,
        site: Option<u32>,
    ) {
        let known = collector.routines.get(to.routine);
        if entry == Entry::Tail && known.owner != Owner::Stub && self.reenter(collector, known.owner) {
            return;
        } else if self.frames.len() >= MAX_FRAMES {
            collector.lost_deep_stack = true;
            self.cut(collector);
        }
        if let Some(caller) = self.frames.last_mut().filter(|_| known.is_setjmp && entry == Entry::Call) {
            caller.has_set_jump = true;
        }
        let level = self.level(collector).inside(returns_to != 0, known.is_chosen);
        let (owner, context) = (known.owner, self.context());
        let mut frame = TracedFrame {
            returns_to,
            context,
            owner,
            level,
            site,
            entry,
            role: Role::Stub,
            has_set_jump: false,
        };
        if owner != Owner::Stub {
            let function = collector.routines.function(to, known);
            let context =
                collector.tree.enter(self.thread, context, function, (entry != Entry::Found).into());
            if self.uncharged > 0 {
                collector.tree.charge(context, std::mem::take(&mut self.uncharged));
            }
            (frame.context, frame.role) = (Some(context), Role::Function);
            let tail = entry == Entry::Tail;
            self.record(
                collector,
                if entry == Entry::Found {
                    Event::Inside(function)
                } else {
                    Event::Enter { function, site, tail }
                },
            );
        }
        self.frames.push(frame);
        self.savings += SAVED_BY_CALL;
    }

    fn is_open(&mut self, collector: &mut Collector, at: Point) -> bool {
        let owner = collector.routines.get(at.routine).owner;
        self.find(|frame| frame.owner == owner).is_some()
    }

    #[inline]
    fn find_return(&mut self, address: u64) -> Option<usize> {
        self.find(|frame| frame.returns_to == address && address != 0)
    }

    /// The innermost frame that is `wanted`.
    #[inline]
    fn find(&mut self, wanted: impl FnMut(&TracedFrame) -> bool) -> Option<usize> {
        let reach = self.frames.len().min(FREE_SEARCH + self.savings);
        let above = self.frames.iter().rev().take(reach).position(wanted);
        self.savings -= above.unwrap_or(reach).saturating_sub(FREE_SEARCH);
        above.map(|above| self.frames.len() - 1 - above)
    }

    #[inline]
    fn truncate(&mut self, collector: &Collector, length: usize) {
        if let Some(track) = &mut self.track {
            let left = self.frames[length..].iter().filter(|frame| frame.owner != Owner::Stub);
            left.for_each(|_| {
                track.push(Moment { time: collector.now, instructions: self.instructions }, Event::Leave)
            });
        }
        self.frames.truncate(length);
    }

    #[inline]
    fn record(&mut self, collector: &Collector, event: Event) {
        if let Some(track) = &mut self.track {
            track.push(Moment { time: collector.now, instructions: self.instructions }, event);
        }
    }
}

impl RoutineInfo {
    fn starts_at(&self, point: Point) -> bool {
        self.is_entry && self.start == point.address
    }
}
