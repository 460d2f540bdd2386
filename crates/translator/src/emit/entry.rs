//! Entry stubs: the code by which control comes into a fragment from outside. One counts the entry, and does to the
//! shadow stack or the log what that kind of transfer calls for.

use crate::layout::{CacheOffset, SharedRoutines};
use crate::plan::MayClobber;
use crate::sequences::{NodeMissStub, RecordContents, RequestedSize};
use crate::tables::{CodeTables, CountSource, DetachRecord, ExitReason, FragmentId, LinkId, SiteEvent};
use crate::x86::{Assembler, Rel8, Rel32, x86};
use whycpu_address::RunAddress;

/// A way into a fragment.
#[derive(Clone, Copy, Debug)]
pub struct EntryStub<A> {
    /// The program's address that it leads to.
    pub address: RunAddress,
    /// What leads to it.
    pub route: EntryRoute,
    /// What coming this way means for the open calls.
    pub kind: EntryKind<A>,
    /// What else is measured.
    pub probe: Option<EntryProbe>,
}

/// What an entry stub takes from the arguments of the function that it leads to, or from an interpreter.
#[derive(Clone, Copy, Debug)]
pub enum EntryProbe {
    /// The function is an allocator, and the request is counted.
    Request(RequestedSize),
    /// They are logged, as [`CodeTables::call_values`] says at this index.
    Values(u16),
    /// The function is an evaluator, and the frame that it is given is counted.
    ScriptEntry,
    /// The stub is for indirect jumps within an evaluator, whose current frame may have changed.
    ScriptSwitch,
    /// The function frees a code object, whose address may then become another's.
    ScriptEnd,
}

/// What leads to an entry stub.
#[derive(Clone, Copy, Debug)]
pub enum EntryRoute {
    /// The direct branches of this link.
    Direct(LinkId),
    /// The lookup of indirect branches, which arrive with `rax` and `rcx` spilled.
    Lookup {
        /// Their tag.
        tag: u32,
    },
    /// Direct calls to a PLT stub.
    Bypass(PltBypass),
}

/// Takes the calls to a PLT stub straight to the stub's target, for as long as its pointer leads there.
#[derive(Clone, Copy, Debug)]
pub struct PltBypass {
    /// The link of those calls.
    pub link: LinkId,
    /// The PLT stub's own fragment, which is counted as if it had run.
    pub plt_fragment: FragmentId,
    /// How many instructions that has.
    pub instructions: i32,
    /// The address of its pointer.
    pub pointer: RunAddress,
    /// Where calls go if the pointer leads elsewhere.
    pub otherwise: CacheOffset,
}

/// What an entry means for the thread's open calls. The `A` is handed back in the entry's site or exit reason.
#[derive(Clone, Copy, Debug)]
pub enum EntryKind<A> {
    /// A jump within the function.
    Local,
    /// A jump within the function that may have switched stacks, so that a later return has to check.
    LocalAfterSwitch,
    /// A call.
    Call(A),
    /// A call to code whose cost stays with the caller, such as a PLT stub.
    BorrowedCall(A),
    /// A jump from another function.
    TailCall(A),
    /// A jump to code whose cost stays with the function that jumps, such as its `.cold` part.
    BorrowedJump(A),
    /// A return that was found by lookup. Only code that logs calls has these.
    Return(A),
    /// A jump that may come with another stack, and so leaves the cache.
    NonLocal(A),
    /// A tail call if the running function's return address is on top of the stack, and otherwise non-local.
    TailCallOrNonLocal(A),
    /// A jump within the function if it stays in the running frame, and otherwise non-local.
    LocalOrNonLocal(A),
}

/// The code of an entry stub.
#[derive(Clone, Copy, Debug)]
pub struct EmittedEntry {
    /// Where to jump to.
    pub start: CacheOffset,
    /// If it is found by lookup, its patchable jump to the next stub of the chain.
    pub next_in_chain: Option<Rel32>,
    /// What counts the entries, unless all of them leave the cache.
    pub count: Option<CountSource>,
}

impl<A> EntryStub<A> {
    /// Whether it is anything but a direct jump between two fragments of a function.
    pub(crate) fn is_from_outside(&self) -> bool {
        let is_local = matches!(self.kind, EntryKind::Local | EntryKind::LocalAfterSwitch);
        !is_local || !matches!(self.route, EntryRoute::Direct(_))
    }
}

/// Emits an entry stub. Nothing may fall into that, and it falls through or must be followed by a jump.
pub struct EntryEmitter<'a, A> {
    pub code: &'a mut Assembler,
    pub routines: &'a SharedRoutines,
    pub tables: &'a mut CodeTables<A>,
    pub stub: EntryStub<A>,
    /// The potential of the place that it leads to.
    pub potential: i32,
    /// Whether the flags are dead at that place.
    pub flags_dead: bool,
    /// Whether that place is the start of a leaf fragment.
    pub is_leaf: bool,
}

/// Where the main part of an entry stub starts, after its out-of-line code, and what counts it.
type MainPart = (CacheOffset, CountSource);

impl<A: Copy> EntryEmitter<'_, A> {
    pub fn emit(mut self) -> EmittedEntry {
        use EntryKind::*;
        let EntryStub { address, route, kind, .. } = self.stub;
        let comparison = self.code.here();
        let (hit, next_in_chain) = match route {
            EntryRoute::Direct(_) => (None, None),
            EntryRoute::Lookup { .. } => Some(self.code.compare_target(address)).unzip(),
            EntryRoute::Bypass(PltBypass { pointer, otherwise, .. }) => {
                (Some(self.code.compare_pointer(pointer, address, otherwise)), None)
            }
        };
        let (start, count) = match kind {
            Local | LocalAfterSwitch => self.local(hit),
            Call(arrival)
            | BorrowedCall(arrival)
            | TailCall(arrival)
            | BorrowedJump(arrival)
            | Return(arrival)
            | NonLocal(arrival)
            | TailCallOrNonLocal(arrival)
            | LocalOrNonLocal(arrival)
                if self.routines.instrumentation.logs_calls() =>
            {
                self.logged(hit, arrival)
            }
            Call(arrival) | BorrowedCall(arrival) => self.call(hit, arrival),

            TailCall(arrival) | Return(arrival) => self.tail_call(hit, arrival),
            BorrowedJump(_) => self.local(hit),
            NonLocal(arrival) => {
                self.begin(hit);
                self.exit_non_local(arrival);
                return EmittedEntry { start: comparison, next_in_chain, count: None };
            }
            TailCallOrNonLocal(arrival) => {
                self.begin(hit);
                let is_tail_call = self.code.jump_if_at_return_address();
                self.exit_non_local(arrival);
                self.tail_call(Some(is_tail_call), arrival)
            }
            LocalOrNonLocal(arrival) => {
                self.begin(hit);
                let (has_left, stays) = (self.code.jump_if_frame_is_left(), self.code.jump_short());
                self.code.bind(has_left);
                self.exit_non_local(arrival);
                self.local(Some(stays))
            }
        };
        EmittedEntry {
            start: if self.has_compared() { comparison } else { start },
            next_in_chain,
            count: Some(count),
        }
    }

    /// Whether the stub starts with a comparison. Then `rax` and `rcx` are spilled, and a call's return address is
    /// in `RETURN_ADDRESS`. Otherwise only a call has spilled `rax`, and has its return address there.
    fn has_compared(&self) -> bool {
        !matches!(self.stub.route, EntryRoute::Direct(_))
    }

    /// Starts the main part, which the jump `hit` leads to.
    fn begin(&mut self, hit: Option<Rel8>) -> CacheOffset {
        hit.into_iter().for_each(|hit| self.code.bind(hit));
        if let EntryRoute::Bypass(PltBypass { instructions, .. }) = self.stub.route {
            self.code.add_to_total(instructions, MayClobber::flags_or(self.flags_dead, MayClobber::Rax));
        }
        let start = self.code.here();
        if let (Some(EntryProbe::ScriptSwitch), Some(script)) = (self.stub.probe, self.routines.script) {
            let is_same = self.code.jump_if_same_script_frame(&script.layout);
            self.follow_script(script.switch);
            self.code.bind(is_same);
        }
        start
    }

    /// Overwrites `rax` and `rcx`, which are spilled. The running total must be exact.
    fn follow_script(&mut self, routine: CacheOffset) {
        let detach = DetachRecord::at(self.stub.address);
        let exit = self.tables.add_exit(ExitReason::Script(self.stub.address), detach);
        let site = (!self.routines.instrumentation.logs_calls())
            .then(|| self.tables.add_tree_site(SiteEvent::ScriptCall, 0, detach.with_rax().with_rcx()));
        self.code.follow_script(routine, exit, site);
    }

    /// The potential with which the call is counted. An evaluator's entry goes on to count another.
    fn potential_of_call(&self) -> i32 {
        if matches!(self.stub.probe, Some(EntryProbe::ScriptEntry)) { 0 } else { self.potential }
    }

    /// After a call: has `rax` and `rcx` spilled, and the return address in `rax`.
    fn spill_for_call(&mut self) {
        match self.has_compared() {
            true => self.code.put(x86!("mov rax, [r11 + {RETURN_ADDRESS}]")),
            false => self.code.spill_rcx(),
        };
    }

    /// After a jump: has `rax` and `rcx` spilled.
    fn spill_for_jump(&mut self) {
        if !self.has_compared() {
            self.code.spill_rax_rcx();
        }
    }

    fn exit_non_local(&mut self, arrival: A) {
        let address = self.stub.address;
        let exit =
            self.tables.add_exit(ExitReason::NonLocalJump { address, arrival }, DetachRecord::at(address));
        self.code.take_exit(exit, self.routines.numbered_exit_after_spill);
    }

    /// Counts the entry, and takes the potential of its place off the running total.
    fn count(&mut self, clobber: MayClobber) -> CountSource {
        let counter = self.tables.add_counter();
        self.code.count(counter, -self.potential, MayClobber::flags_or(self.flags_dead, clobber));
        CountSource::Counter(counter)
    }

    /// Adds the site that keys this entry's nodes, and its out-of-line code.
    fn node_miss_stub(&mut self, arrival: A, is_tail_call: bool) -> (NodeMissStub, CountSource) {
        let detach = DetachRecord::at(self.stub.address).with_rax().with_rcx();
        let site = self.tables.add_tree_site(SiteEvent::Arrival(arrival), self.potential, detach);
        if self.is_leaf {
            self.tables.sites[site as usize].leaf_cost = -self.potential as u16;
        }
        (self.code.node_miss_stub(self.routines, site, is_tail_call), CountSource::Site(site))
    }

    fn local(&mut self, hit: Option<Rel8>) -> MainPart {
        let start = self.begin(hit);
        let count = self.count(if self.has_compared() { MayClobber::Rax } else { MayClobber::Nothing });
        if self.has_compared() {
            self.code.restore_rax_rcx();
        }
        (start, count)
    }

    fn call(&mut self, hit: Option<Rel8>, arrival: A) -> MainPart {
        let flags_dead = self.flags_dead;
        let (miss, count) = self.node_miss_stub(arrival, false);
        let start = self.begin(hit);
        self.spill_for_call();
        self.code.fill_frame().retry_from_here(&miss);
        self.code.check_room_for_frame(&miss, flags_dead).count_call(&miss, flags_dead);
        if self.is_leaf {
            // Its return adds nothing to the caller's total, so the whole path is added now.
            self.code
                .enter_leaf()
                .add_to_total(-self.potential, MayClobber::flags_or(flags_dead, MayClobber::Rax));
        } else {
            let potential = self.potential_of_call();
            self.code.push_frame().set_total(-potential);
        }
        self.probe();
        self.code.restore_rax_rcx();
        (start, count)
    }

    fn tail_call(&mut self, hit: Option<Rel8>, arrival: A) -> MainPart {
        let (miss, count) = self.node_miss_stub(arrival, true);
        let start = self.begin(hit);
        self.spill_for_jump();
        self.code.retry_from_here(&miss).count_call(&miss, self.flags_dead).follow_redirection();
        let potential = self.potential_of_call();
        self.code.replace_node(self.flags_dead).set_total(-potential);
        self.probe();
        self.code.restore_rax_rcx();
        (start, count)
    }

    /// Emits what the probe does once the call is counted or logged. Overwrites `rax` and `rcx`.
    fn probe(&mut self) {
        match self.stub.probe {
            Some(EntryProbe::Request(requested)) if self.routines.instrumentation.logs_calls() => {
                self.code.log_request(self.routines, self.tables.add_site(SiteEvent::Request, 0), requested)
            }
            Some(EntryProbe::Request(requested)) => self.code.count_request(requested, self.is_leaf),
            Some(EntryProbe::ScriptEntry) => {
                self.routines.script.inspect(|script| self.follow_script(script.enter));
                self.code.add_to_total(-self.potential, MayClobber::Flags);
            }
            Some(EntryProbe::ScriptEnd) => self.code.forget_script_function(),
            Some(EntryProbe::Values(_) | EntryProbe::ScriptSwitch) | None => {}
        }
    }

    fn logged(&mut self, hit: Option<Rel8>, arrival: A) -> MainPart {
        let mut chunk_full = Some(self.code.chunk_full_stub(self.routines));
        let start = self.begin(hit);
        if let EntryKind::Call(_) | EntryKind::BorrowedCall(_) = self.stub.kind {
            self.spill_for_call();
            self.code.swap_return_address();
        } else {
            self.spill_for_jump();
        }
        if let Some(EntryProbe::Values(index)) = self.stub.probe {
            self.code.log_arguments(self.routines, &self.tables.call_values[usize::from(index)]);
            // It is out of reach by now.
            chunk_full = None;
        }
        let site = self.tables.add_site(SiteEvent::Arrival(arrival), self.potential_of_call());
        self.code.log(self.routines, chunk_full, Some(site), RecordContents::StackPointer);
        if let EntryKind::Return(_) = self.stub.kind {
            self.code.put(x86!("lea rsp, [rsp + 8]"));
        } else if self.routines.instrumentation.logs_branches() {
            self.code.add_branch_to_record();
        }
        self.probe();
        self.code.restore_rax_rcx();
        (start, CountSource::Site(site))
    }
}
