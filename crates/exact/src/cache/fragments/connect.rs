//! Makes entry stubs, and leads direct and indirect branches to them.

use super::FragmentCache;
use super::invalidate::Inbound;
use super::links::LinkTarget;
use super::source::{key_of, routine_of};
use crate::code::{Arrival, BranchKind, Code, CodeInfo, Role, RoutineKind};
use whycpu_address::RunAddress;
use whycpu_translator::{
    CacheOffset, EmittedEntry, EntryKind, EntryPoint, EntryRoute, EntryStub, LinkId, Measure, PltBypass,
    Point, TransferKind,
};

impl FragmentCache {
    /// Links the direct branches of `link` if need be, and gives the entry stub that they now lead to.
    pub fn link(&mut self, code: &mut Code, link: LinkId) -> CacheOffset {
        let LinkTarget { address, kind, entry, .. } = *self.links.target(link);
        match (self.plt_bypass(code, link), entry) {
            (None, Some(entry)) if self.links.bypassed(link).is_empty() => entry,
            (Some((callee, _)), Some(entry)) if self.links.bypassed(link).contains(&callee) => entry,
            (Some((callee, bypass)), _) if self.links.add_bypass(link, callee) => {
                self.add_entry(code, callee, kind, EntryRoute::Bypass(bypass))
            }
            // A pointer that keeps changing is left to its PLT stub.
            _ => self.add_entry(code, address, kind, EntryRoute::Direct(link)),
        }
    }

    /// The entry stub of `address` for indirect branches with `tag`, which is made if need be. `None` if there is
    /// no such tag.
    pub fn fill_lookup(&mut self, code: &mut Code, tag: u32, address: RunAddress) -> Option<CacheOffset> {
        let kind = self.tables().kind_of_tag(tag)?;
        let known = self.lookup.find(tag, address);
        Some(known.unwrap_or_else(|| self.add_entry(code, address, kind, EntryRoute::Lookup { tag })))
    }

    /// Where the direct branches of `link` lead just now.
    pub(super) fn destination(&mut self, link: LinkId) -> CacheOffset {
        self.links.target(link).entry.unwrap_or_else(|| self.exit_stub(link))
    }

    /// The exit stub of `link`, which is emitted if need be.
    pub(super) fn exit_stub(&mut self, link: LinkId) -> CacheOffset {
        let LinkTarget { address, kind, exit_stub, .. } = self.links.target_mut(link);
        *exit_stub.get_or_insert_with(|| self.translator.add_exit_stub(link, *address, *kind))
    }

    /// If `link` is that of calls to a PLT stub: the function that the stub leads to just now, and the way past it.
    fn plt_bypass(&mut self, code: &mut Code, link: LinkId) -> Option<(RunAddress, PltBypass)> {
        let LinkTarget { address, kind, .. } = *self.links.target(link);
        if kind != TransferKind::Call
            || self.measure() != Measure::Contexts
            || self.instrumentation().simulates()
            || code.info_at(address).kind != RoutineKind::Part
        {
            return None;
        }
        let plt = self.entry_point(code, address);
        let fragment = self.tables().fragment(plt.fragment);
        let pointer =
            fragment.plt_pointer.filter(|_| plt.point == Point::default() && fragment.is_counted)?;
        let (instructions, callee) = (fragment.instruction_count() as i32, code.memory.word(pointer.0).ok()?);
        let otherwise = self.destination(link);
        Some((
            RunAddress(callee),
            PltBypass { link, plt_fragment: plt.fragment, instructions, pointer, otherwise },
        ))
    }

    /// Makes an entry stub, and the fragment behind it if there is none yet.
    fn add_entry(
        &mut self,
        code: &mut Code,
        address: RunAddress,
        kind: TransferKind,
        route: EntryRoute,
    ) -> CacheOffset {
        let place = code.refreshed_info_at(address);
        let kind = entry_kind(code, &place, address, kind);
        let stub =
            EntryStub { address, route, kind, probe: self.entry_probe(code, &place, address, route, kind) };
        let (entry, emitted) = self.find_or_translate(code, &place, address, Some(stub));
        self.connect(stub, entry, emitted)
    }

    /// Leads the route of `stub` to it, and it to `entry`, and gives its start. Unless it is `emitted`, that is
    /// done here.
    pub(super) fn connect(
        &mut self,
        stub: EntryStub<Arrival>,
        entry: EntryPoint,
        emitted: Option<EmittedEntry>,
    ) -> CacheOffset {
        let EmittedEntry { start, next_in_chain, count } =
            emitted.unwrap_or_else(|| self.emit_entry_stub(stub, entry));
        let fragments = &mut self.translator.tables.fragments;
        fragments[entry.fragment as usize].inflows.extend(count.map(|count| (count, entry.point)));
        self.inbound[entry.fragment as usize].push(Inbound::Stub { stub, count });
        if let EntryRoute::Bypass(PltBypass { plt_fragment, .. }) = stub.route {
            fragments[plt_fragment as usize].inflows.extend(count.map(|count| (count, Point::default())));
            self.inbound[plt_fragment as usize].push(Inbound::Stub { stub, count: None });
        }
        // Other threads are running, so the code must be there before anything leads to it.
        self.publish();
        match (stub.route, next_in_chain) {
            (EntryRoute::Direct(link) | EntryRoute::Bypass(PltBypass { link, .. }), _) => {
                self.links.link(&self.memory, link, start)
            }
            (EntryRoute::Lookup { tag }, Some(next)) => {
                self.lookup.add(&self.memory, tag, stub.address, start, next)
            }
            (EntryRoute::Lookup { .. }, None) => {}
        }
        start
    }

    fn emit_entry_stub(&mut self, stub: EntryStub<Arrival>, entry: EntryPoint) -> EmittedEntry {
        let start = self.translator.unwritten_code().end;
        let emitted = self.translator.add_entry_stub(stub, entry);
        self.dumper
            .iter()
            .for_each(|dumper| dumper.add_entry_stub(&self.translator, entry.fragment, start, &emitted));
        emitted
    }
}

/// What it means for the open calls that a transfer of this `kind` comes to `address`, which lies at `place`.
fn entry_kind(code: &Code, place: &CodeInfo, address: RunAddress, kind: TransferKind) -> EntryKind<Arrival> {
    let own = key_of(place.routine);
    let arrival = |way| code.arrival(way, place, address);
    let jump_from = |from: Option<_>| {
        let is_from_stub = from.is_some_and(|from| code.registry.routines().is_stub(routine_of(from)));
        Arrival { is_from_stub, ..arrival(BranchKind::Jump) }
    };
    match kind {
        TransferKind::Return => EntryKind::Return(arrival(BranchKind::Return)),
        TransferKind::Call => match arrival(BranchKind::Call) {
            arrival @ Arrival { role: Role::Transparent, .. } => EntryKind::BorrowedCall(arrival),
            arrival => EntryKind::Call(arrival),
        },
        TransferKind::Jump { from } if from == Some(own) => EntryKind::Local,
        TransferKind::Jump { from } => match jump_from(from) {
            // A jump to a PLT stub gets a node, which keeps its call site for the stub's target.
            arrival @ Arrival { role: Role::Transparent, is_to_plt: false, .. } => {
                EntryKind::BorrowedJump(arrival)
            }
            arrival => EntryKind::TailCall(arrival),
        },
        TransferKind::NonLocalJump { from, may_return: true } if from == own => {
            EntryKind::LocalOrNonLocal(code.return_by_jump(place, address))
        }
        TransferKind::NonLocalJump { from, .. } if from == own => EntryKind::LocalAfterSwitch,
        TransferKind::NonLocalJump { from, .. } => match jump_from(Some(from)) {
            arrival @ Arrival { role: Role::Entry, .. } => EntryKind::TailCallOrNonLocal(arrival),
            arrival => EntryKind::NonLocal(arrival),
        },
    }
}
