//! The calling contexts that a thread keeps by itself, as a cache in front of [`CallTracker`].
//!
//! Handing every call to another core would cost more than the call. So the thread has a shadow stack, and a tree of
//! nodes that it extends as it goes, where it adds up calls and costs. The service resolves each node to its true
//! context afterwards, and where that has a node already, redirects the calls there. Anything but a plain call, tail
//! call or return is left to [`CallTracker`]: the frames are read into that, and the innermost ones are written back.
//!
//! A node is charged the inclusive cost of its calls, which is what a call site needs. A context's own cost is that of
//! its nodes less that of their callees' nodes.

use super::allocations::HeapTotals;
use super::area::ThreadArea;
use super::logged_frames::LoggedFrames;
use super::simulated_frames::SimulatedFrames;
use super::uncounted::UncountedEntries;
use crate::accounting::ThreadProfiler;
use crate::accounting::calls::{CallCounter, CallTracker, Cursor, Shadow};
use crate::accounting::costs::{ALLOCATOR_ENTRY, CostKind, Requests};
use crate::cache::fragments::FragmentCache;
use crate::code::{Arrival, BranchAddress, BranchKind};
use rustc_hash::FxHashMap;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use whycpu_address::{CacheAddress, RunAddress};
use whycpu_profile::{Context, Id};
use whycpu_simulator::EventCounts;
use whycpu_translator::layout::*;
use whycpu_translator::{EventSite, FragmentId, Point, SiteEvent, SiteId};

/// How many frames are written back. The thread leaves the cache again when it has returned from them all.
const FRAMES_WRITTEN: usize = 24;
/// The thread leaves the cache at the first node of each block of this size, and that node is never used.
const BLOCK_BYTES: u32 = 1 << 16;
/// The nodes are collected when they fill this much, which doubles for a thread that keeps needing them all.
const FIRST_CAPACITY: u32 = 2 << 20;

const _: () = assert!(BRANCH_BITS == BranchAddress::BITS);

/// What a node stands for.
#[derive(Clone, Copy)]
struct ResolvedNode {
    cursor: Cursor,
    /// The context of the frame that it returns to, unless the shadow stack does not hold that.
    caller: Option<Id<Context>>,
    /// The site that made it, or 0 if whycpu did.
    site: SiteId,
    /// The call that it counts, if it counts one.
    counter: Option<CallCounter>,
    /// Whether another node stands in for it.
    is_redirected: bool,
    /// Whether a tail jump has made it.
    is_tail: bool,
}

/// What is kept of a frame that was read, so that it can be written back.
#[derive(Clone, Copy, Default)]
struct SavedFrame {
    /// Its `FRAME_RETURN`: the complement of the return address.
    return_check: u64,
    continuation: CacheAddress,
    /// The fragment and point of its call.
    call: Option<(FragmentId, Point)>,
}

/// whycpu's side of a thread's shadow stack and tree.
pub struct ContextTree {
    /// One for each node that has been resolved, in order.
    resolved: Vec<ResolvedNode>,
    /// For each context, the node whose children are its calls.
    parents: FxHashMap<Option<Id<Context>>, u32>,
    /// By cursor and caller, the node that has a frame which a tail jump has entered, or which whycpu has written.
    frame_nodes: FxHashMap<(Cursor, Option<Id<Context>>), u32>,
    pub logged: LoggedFrames,
    heap: HeapTotals,
    pub simulated: SimulatedFrames,
    /// Whether the thread has vanished while it ran, and the totals of its open calls with it.
    is_lost: bool,
    /// By the stack address of their return addresses.
    saved_frames: Shadow<SavedFrame>,
    /// Whether the shadow stack, and not `CallTracker`, says where the thread is.
    frames_are_live: bool,
    /// The level of the first shadow frame, which no node tells.
    first_level: u32,
    capacity: u32,
    /// How many contexts there were at the last collection.
    earlier_contexts: usize,
    /// How many nodes since then are for one of those contexts, and no duplicates.
    made_again: usize,
    /// How many nodes were made under a redirected one since the frames were written. Each repeats a node elsewhere.
    duplicates: u32,
}

impl ContextTree {
    pub fn new(area: &ThreadArea) -> Self {
        area.set_top_frame(FIRST_FRAME);
        // What an earlier tree left there has been charged.
        area.start_total(FIRST_FRAME, 0);
        // Searches outwards for frames that are not logged, or not open, end here.
        area.half(FRAMES + FRAME_LOGGED).store(u32::MAX, Relaxed);
        area.set(FREE_NODE, (NODES + NODE_BYTES).into());
        Self {
            resolved: Vec::new(),
            parents: FxHashMap::default(),
            frame_nodes: FxHashMap::default(),
            logged: LoggedFrames::default(),
            heap: HeapTotals::new(area),
            simulated: SimulatedFrames::default(),
            is_lost: false,
            made_again: 0,
            saved_frames: Shadow::new(SavedFrame::default()),
            frames_are_live: false,
            first_level: 0,
            capacity: FIRST_CAPACITY,
            earlier_contexts: 0,
            duplicates: 0,
        }
    }

    fn resolved_node(&self, node: u32) -> Option<ResolvedNode> {
        self.resolved.get((node.checked_sub(NODES)? / NODE_BYTES) as usize).copied()
    }

    /// The cursor that `node` stands for, which is resolved now if need be.
    pub fn cursor_of(
        &mut self,
        node: u32,
        area: &ThreadArea,
        sites: &[EventSite<Arrival>],
        calls: &mut CallTracker,
    ) -> Cursor {
        if self.resolved_node(node).is_none() {
            self.resolve(area, sites, calls, usize::MAX);
        }
        self.resolved_node(node).map_or(Cursor::NOWHERE, |resolved| resolved.cursor)
    }

    /// Finds the contexts of up to `limit` new nodes, and tells whether there are more.
    pub fn resolve(
        &mut self,
        area: &ThreadArea,
        sites: &[EventSite<Arrival>],
        calls: &mut CallTracker,
        limit: usize,
    ) -> bool {
        let first = NODES + self.resolved.len() as u32 * NODE_BYTES;
        let mut nodes = (first..area.free_node()).step_by(NODE_BYTES as usize);
        for node in nodes.by_ref().take(limit) {
            let key = NodeKey::decode(
                area.get((node + NODE_KEY).cast_signed()),
                area.half(bucket_entry(node)).load(Relaxed),
            );
            let resolved = match (self.resolved_node(key.parent), arrival_of(key, sites)) {
                (Some(parent), Some(arrival)) => {
                    let (cursor, counter) = calls.after(parent.cursor, arrival);
                    let is_call = arrival.branch == BranchKind::Call;
                    let caller = if is_call { parent.cursor.context() } else { parent.caller };
                    let target = match is_call {
                        true => *self.parents.entry(cursor.context()).or_insert(node),
                        false => *self.frame_nodes.entry((cursor, caller)).or_insert(node),
                    };
                    if target != node {
                        area.half((node + NODE_TARGET).cast_signed()).store(target, Relaxed);
                    }
                    // A tail jump starts from the node of a call even if that is redirected.
                    if parent.is_redirected && (is_call || parent.is_tail) {
                        self.duplicates += 1;
                    } else if cursor.context().is_some_and(|context| context.index() < self.earlier_contexts)
                    {
                        self.made_again += 1;
                    }
                    ResolvedNode {
                        cursor,
                        caller,
                        site: key.site,
                        counter,
                        is_redirected: target != node,
                        is_tail: !is_call,
                    }
                }
                _ => ResolvedNode {
                    cursor: Cursor::NOWHERE,
                    caller: None,
                    site: 0,
                    counter: None,
                    is_redirected: false,
                    is_tail: false,
                },
            };
            self.resolved.push(resolved);
        }
        nodes.next().is_some()
    }

    /// Reads the frames of a thread that stands still into `CallTracker`, and charges all but the innermost one's total.
    /// The counters take a call to return where it was made, so each open one is noted as an exit from its fragment.
    pub fn read_frames(
        &mut self,
        area: &ThreadArea,
        cache: &FragmentCache,
        profiler: &mut ThreadProfiler,
        uncounted: &mut UncountedEntries,
    ) {
        if !std::mem::take(&mut self.frames_are_live) {
            return;
        }
        self.resolve(area, &cache.tables().sites, &mut profiler.calls, usize::MAX);
        for frame in (FIRST_FRAME..=area.top_frame()).step_by(FRAME_BYTES as usize) {
            let slot = area.half(frame + FRAME_SP).load(Relaxed);
            let resolved = self.resolved_node(area.half(frame + FRAME_NODE).load(Relaxed));
            let cursor = resolved.map_or(Cursor::NOWHERE, |resolved| resolved.cursor);
            if frame != FIRST_FRAME && cursor.level() > 0 {
                profiler.charge(area.get(frame - FRAME_BYTES + FRAME_TOTAL));
                profiler.calls.open_script(area.half(frame + FRAME_SCRIPT).load(Relaxed).wrapping_neg());
            } else if frame != FIRST_FRAME {
                let mut callers_total = area.get(frame - FRAME_BYTES + FRAME_TOTAL);
                let (saved, continuation) = (self.saved_frames.at(slot), continuation_of(area, frame));
                if saved.continuation != continuation {
                    (saved.continuation, saved.call) =
                        (continuation, cache.translator.call_before(continuation));
                }
                saved.return_check = area.get(frame + FRAME_RETURN);
                if let Some((id, point)) = saved.call {
                    callers_total = callers_total
                        .wrapping_add_signed(cache.tables().fragment(id).potential(point).into());
                    uncounted.add(profiler, id, point, -1);
                }
                profiler.charge(callers_total);
                profiler.calls.open(slot);
            }
            let level = if frame == FIRST_FRAME { self.first_level } else { profiler.calls.now().level() };
            profiler.calls.go_to(cursor, slot, level);
            if frame == FIRST_FRAME {
                self.charge_outer_calls(area, profiler);
            }
        }
    }

    /// Hands what the first frame has passed outwards to the call sites of its callers.
    fn charge_outer_calls(&mut self, area: &ThreadArea, profiler: &mut ThreadProfiler) {
        let calls = &mut profiler.calls;
        let mut passed = self.logged.close(&mut calls.chains);
        if profiler.simulator.is_some() {
            passed.add_simulated(&self.simulated.close());
        }
        passed.add(CostKind::Instructions, area.word(FRAMES + FRAME_TOTAL).swap(0, Relaxed));
        self.heap.close_nodes(area).add_to(&mut passed);
        if calls.on && !passed.is_zero() {
            calls.open_call_sites(1).into_iter().for_each(|costs| *costs += &passed);
        }
    }

    /// For a thread that may have vanished without a last stop. If it was running, only its `r10` knew which frames were
    /// open, so all but the first are given up.
    pub fn give_up_frames(&mut self, area: &ThreadArea, profiler: &mut ThreadProfiler) {
        if self.frames_are_live && area.get(IN_KERNEL) == 0 && area.pending_exit().is_none() {
            (self.is_lost, profiler.has_vanished) = (true, true);
            area.set_top_frame(FIRST_FRAME);
            let node = area.half(FIRST_FRAME + FRAME_NODE).load(Relaxed);
            let total = area.word(FIRST_FRAME + FRAME_TOTAL).swap(0, Relaxed);
            if (NODES..area.free_node()).contains(&node) {
                area.word((node / NODE_BYTES * NODE_BYTES + NODE_COST).cast_signed())
                    .fetch_add(total, Relaxed);
            }
        }
    }

    /// Writes the innermost open calls back to the shadow stack, for the thread to go on with.
    pub fn write_frames(
        &mut self,
        area: &ThreadArea,
        cache: &FragmentCache,
        profiler: &mut ThreadProfiler,
        uncounted: &mut UncountedEntries,
    ) {
        let tables = cache.tables();
        if self.is_full(area) {
            self.grow_or_collect(area, &tables.sites, profiler);
        }
        let (mut frame, mut caller) = (FRAMES, None);
        for cursor in profiler.calls.innermost(FRAMES_WRITTEN) {
            frame += FRAME_BYTES;
            if frame == FIRST_FRAME {
                self.first_level = cursor.level();
            }
            let script_frame = profiler.calls.script_frame(cursor);
            area.half(frame + FRAME_SCRIPT).store(script_frame.unwrap_or(0).wrapping_neg(), Relaxed);
            let mut saved =
                script_frame.map_or(*self.saved_frames.at(cursor.slot()), |_| SavedFrame::default());
            match saved.call.map(|(id, point)| (id, tables.fragment(id), point)) {
                Some((id, fragment, point)) if frame != FIRST_FRAME && !fragment.is_invalidated => {
                    area.start_total(frame - FRAME_BYTES, fragment.potential(point));
                    uncounted.add(profiler, id, point, 1);
                }
                // No return address matches that, so the return will leave the cache.
                _ => saved = SavedFrame::default(),
            }
            area.set(frame + FRAME_RETURN, saved.return_check);
            area.set(frame + FRAME_CONTINUATION, saved.continuation.0);
            area.start_total(frame, 0);
            area.half(frame + FRAME_SP).store(cursor.slot(), Relaxed);
            HeapTotals::write_frame(area, frame, cursor.allocators() > 0);
            let node = self.node_for(area, &tables.sites, &mut profiler.calls, cursor.without_slot(), caller);
            area.set(frame + FRAME_NODE, node.into());
            caller = cursor.context();
            if profiler.simulator.is_some() {
                self.simulated.push(node);
            }
        }
        area.set_top_frame(frame);
        area.set(IN_KERNEL, 0);
        (self.frames_are_live, self.duplicates) = (true, 0);
    }

    /// A full tree grows if most of its nodes only make again what the last collection freed.
    fn grow_or_collect(
        &mut self,
        area: &ThreadArea,
        sites: &[EventSite<Arrival>],
        profiler: &mut ThreadProfiler,
    ) {
        if 2 * self.made_again > self.resolved.len() && self.capacity < NODES_END - NODES {
            self.capacity *= 2;
        } else {
            self.collect(area, sites, profiler, profiler.calls.on);
        }
    }

    /// The node for a frame at `cursor` that returns to `caller`. It is made if there is none.
    fn node_for(
        &mut self,
        area: &ThreadArea,
        sites: &[EventSite<Arrival>],
        calls: &mut CallTracker,
        cursor: Cursor,
        caller: Option<Id<Context>>,
    ) -> u32 {
        if let Some(&node) = self.frame_nodes.get(&(cursor, caller)) {
            return node;
        }
        skip_first_of_block(area);
        self.resolve(area, sites, calls, usize::MAX);
        let node = area.free_node();
        area.set(FREE_NODE, (node + NODE_BYTES).into());
        let target = *self.parents.entry(cursor.context()).or_insert(node);
        area.half((node + NODE_TARGET).cast_signed()).store(target, Relaxed);
        self.resolved.push(ResolvedNode {
            cursor,
            caller,
            site: 0,
            counter: None,
            is_redirected: target != node,
            is_tail: false,
        });
        self.frame_nodes.insert((cursor, caller), node);
        node
    }

    fn is_full(&self, area: &ThreadArea) -> bool {
        area.free_node() >= NODES + self.capacity - BLOCK_BYTES
    }

    /// Lets the thread use another block of nodes, and tells whether that is enough. If not, its frames must be
    /// read and written back.
    pub fn make_room(&self, area: &ThreadArea) -> bool {
        skip_first_of_block(area);
        // Recursion makes nodes faster than they are redirected, so the thread has to be put back on a first one.
        let runs_on_duplicates = self.duplicates > BLOCK_BYTES / NODE_BYTES / 2;
        !self.is_full(area) && area.top_frame() != LAST_FRAME && !runs_on_duplicates
    }

    /// Pushes the frame of a thread that was stopped in a leaf fragment.
    pub fn push_leaf_frame(area: &ThreadArea) {
        let frame = area.top_frame() + FRAME_BYTES;
        area.start_total(frame, 0);
        area.set_top_frame(frame);
    }

    /// Whether the innermost open call was made to return to `address`.
    pub fn expects_return_to(&mut self, calls: &CallTracker, address: RunAddress) -> bool {
        self.saved_frames.at(calls.now().slot()).return_check == !address.0
    }

    /// Keeps the thread, which may be running, from returning into fragments that have been invalidated.
    pub fn forget_invalidated(area: &ThreadArea, cache: &FragmentCache) {
        // Only its `r10` knows where its frames end, so this takes all that were ever used.
        let frames = (FIRST_FRAME..=LAST_FRAME + FRAME_BYTES).step_by(FRAME_BYTES as usize);
        for frame in frames.take_while(|frame| area.get(frame + FRAME_NODE) != 0) {
            let offset = cache.translator.offset_of(continuation_of(area, frame));
            let caller = offset.and_then(|offset| cache.tables().fragment_at(offset));
            if caller.is_some_and(|(_, fragment)| fragment.is_invalidated) {
                area.word(frame + FRAME_RETURN).store(0, Release);
            }
        }
    }

    /// Gives back the memory of a tree that had grown large, and has just been collected.
    pub fn shrink(&mut self, area: &ThreadArea) {
        if std::mem::replace(&mut self.capacity, FIRST_CAPACITY) > FIRST_CAPACITY {
            (self.resolved, self.parents, self.frame_nodes) = Default::default();
            let _ = area.memory.discard((NODE_BUCKETS + NODES / 8) as usize..AREA_BYTES);
        }
    }

    /// Moves the simulated events of the nodes to the accounting if they are to be kept, and otherwise drops them.
    fn collect_simulated(&mut self, profiler: &mut ThreadProfiler, is_kept: bool) {
        let mut own = FxHashMap::<_, EventCounts>::default();
        for (events, node) in self.simulated.drain_nodes().zip(&self.resolved).filter(|_| is_kept) {
            *own.entry(node.cursor.context()).or_default() += &events;
            node.caller.into_iter().for_each(|caller| *own.entry(Some(caller)).or_default() -= &events);
            profiler.calls.chains.gross_mut(node.cursor.chain()).add_simulated(&events);
        }
        own.into_iter().for_each(|(context, events)| profiler.charge_simulated_to(context, &events));
    }

    /// Frees the nodes, and if their calls and costs are to be kept, moves those to the accounting. The frames must
    /// have been read.
    pub fn collect(
        &mut self,
        area: &ThreadArea,
        sites: &[EventSite<Arrival>],
        profiler: &mut ThreadProfiler,
        is_kept: bool,
    ) {
        self.resolve(area, sites, &mut profiler.calls, usize::MAX);
        self.collect_simulated(profiler, is_kept);
        for (resolved, node) in self.resolved.drain(..).zip((NODES..NODES_END).step_by(NODE_BYTES as usize)) {
            let [cost, calls] = [NODE_COST, NODE_CALLS].map(|field| area.get((node + field).cast_signed()));
            let cost = cost.wrapping_add(calls.wrapping_mul(sites[resolved.site as usize].leaf_cost.into()));
            if is_kept {
                let mut charge =
                    |context, amount| profiler.charge_context(context, CostKind::Instructions, amount);
                charge(resolved.cursor.context(), cost);
                resolved.caller.inspect(|&caller| charge(Some(caller), cost.wrapping_neg()));
                profiler.calls.chains.gross_mut(resolved.cursor.chain()).add(CostKind::Instructions, cost);
                resolved.counter.inspect(|&counter| profiler.calls.count_calls(counter, calls));
                let count = area.memory.word(SITE_COUNTS + 8 * resolved.site as usize);
                count.store(count.load(Acquire).wrapping_add(calls), Relaxed);
            } else if resolved.caller.is_none() {
                profiler.skip(cost);
            }
            if let Some(requests) = self.heap.take(area, node).filter(|_| is_kept) {
                count_requests(profiler, resolved.cursor, requests);
            }
            let bucket = area.half(bucket_entry(node)).load(Relaxed);
            if (NODES_END..NODES_END + BUCKETS + 4 * BUCKETS_OF_A_NODE).contains(&bucket) {
                area.half(bucket.cast_signed()).store(0, Relaxed);
            }
            (node..node + NODE_BYTES)
                .step_by(8)
                .for_each(|field| area.word(field.cast_signed()).store(0, Relaxed));
        }
        if std::mem::take(&mut self.is_lost) {
            // The callees of a lost frame are known and its own total is not, so a context may have come out below 0.
            for context in (0..profiler.calls.tree.contexts().len()).map(Id::new) {
                let own = profiler.calls.tree.contexts()[context].costs.default_cost().cast_signed();
                profiler.charge_context(Some(context), CostKind::Instructions, own.min(0).unsigned_abs());
            }
        }
        self.heap.mark_empty();
        self.parents.clear();
        self.frame_nodes.clear();
        self.made_again = 0;
        profiler.calls.fold_if_crowded();
        self.earlier_contexts = profiler.calls.tree.contexts().len();
        area.set(FREE_NODE, (NODES + NODE_BYTES).into());
    }
}

/// The call or jump that has made the node with this `key`.
fn arrival_of(key: NodeKey, sites: &[EventSite<Arrival>]) -> Option<Arrival> {
    let branch = decode_branch(key.branch);
    match sites.get(key.site as usize)?.event {
        SiteEvent::Arrival(arrival) => Some(Arrival { from: BranchAddress::of(branch), ..arrival }),
        SiteEvent::ScriptCall => sites.get(branch.0 as usize)?.script_function(),
        _ => None,
    }
}

/// Counts the `requests` of a node for its call sites, and if it is an allocator's, for that.
fn count_requests(profiler: &mut ThreadProfiler, cursor: Cursor, requests: Requests) {
    requests.add_to(profiler.calls.chains.gross_mut(cursor.chain()));
    if cursor.allocators() > 0 {
        for event in requests.events() {
            profiler.count_event_in(cursor.context(), cursor.routine(), ALLOCATOR_ENTRY, event);
        }
    }
}

/// The field that tells which bucket holds `node`.
fn bucket_entry(node: u32) -> i32 {
    (NODE_BUCKETS + node / 8).cast_signed()
}

fn continuation_of(area: &ThreadArea, frame: i32) -> CacheAddress {
    CacheAddress(area.get(frame + FRAME_CONTINUATION))
}

fn skip_first_of_block(area: &ThreadArea) {
    let free = area.free_node();
    if free.is_multiple_of(BLOCK_BYTES) {
        area.set(FREE_NODE, (free + NODE_BYTES).into());
    }
}
