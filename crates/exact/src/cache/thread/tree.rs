//! The calling contexts that a thread keeps by itself, as a cache in front of [`Calls`].
//!
//! Handing every call to another core would cost more than the call. So the thread has a shadow stack, and a tree of
//! nodes that it extends as it goes, where it adds up calls and costs. The service resolves each node to its true
//! context afterwards, and where that has a node already, redirects the calls there. Anything but a plain call, tail
//! call or return is left to [`Calls`]: the frames are read into that, and the innermost ones are written back.

use super::area::ThreadArea;
use super::uncounted::UncountedEntries;
use crate::accounting::Tally;
use crate::accounting::calls::{Calls, Position, Shadow};
use crate::cache::fragments::FragmentCache;
use crate::code::Arrival;
use rustc_hash::FxHashMap;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use whycpu_address::{CacheAddress, RunAddress};
use whycpu_profile::Link;
use whycpu_translator::layout::*;
use whycpu_translator::{EventSite, FragmentId, Point, SiteEvent, SiteId};

/// How many frames are written back. The thread leaves the cache again when it has returned from them all.
const FRAMES_WRITTEN: usize = 24;
/// The thread leaves the cache at the first node of each block of this size, and that node is never used.
const BLOCK_BYTES: u32 = 1 << 16;
/// The nodes are collected when they fill this much, which doubles for a thread that keeps needing them all.
const FIRST_CAPACITY: u32 = 2 << 20;

/// What a node stands for.
#[derive(Clone, Copy)]
struct ResolvedNode {
    position: Position,
    /// The site that made it, or 0 if whycpu did.
    site: SiteId,
    /// The call that it counts, if it counts one.
    link: Option<Link>,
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
    /// The first node of each position.
    nodes: FxHashMap<u64, u32>,
    /// By the stack address of their return addresses.
    saved_frames: Shadow<SavedFrame>,
    /// Whether the shadow stack, and not `Calls`, says where the thread is.
    frames_are_live: bool,
    capacity: u32,
    /// How many contexts there were at the last collection.
    earlier_contexts: usize,
    /// How many nodes were found to repeat a context since the frames were written.
    duplicates: u32,
}

impl ContextTree {
    pub fn new(area: &ThreadArea) -> Self {
        area.set_top_frame(FIRST_FRAME);
        // What an earlier tree left there has been charged.
        area.start_total(FIRST_FRAME, 0);
        area.set(FREE_NODE, (NODES + NODE_BYTES).into());
        Self {
            resolved: Vec::new(),
            nodes: FxHashMap::default(),
            saved_frames: Shadow::new(SavedFrame::default()),
            frames_are_live: false,
            capacity: FIRST_CAPACITY,
            earlier_contexts: 0,
            duplicates: 0,
        }
    }

    fn resolved_node(&self, node: u32) -> Option<ResolvedNode> {
        self.resolved.get((node.checked_sub(NODES)? / NODE_BYTES) as usize).copied()
    }

    /// Finds the contexts of up to `limit` new nodes, and tells whether there are more.
    pub fn resolve(
        &mut self,
        area: &ThreadArea,
        sites: &[EventSite<Arrival>],
        calls: &mut Calls,
        limit: usize,
    ) -> bool {
        let first = NODES + self.resolved.len() as u32 * NODE_BYTES;
        let mut nodes = (first..area.free_node()).step_by(NODE_BYTES as usize);
        for node in nodes.by_ref().take(limit) {
            let field = |offset: u32| area.half((node + offset).cast_signed());
            let site = site_of_key(field(NODE_KEY).load(Relaxed));
            let parent = field(NODE_BUCKET).load(Relaxed).wrapping_sub(bucket_of_site(site));
            let resolved = match (self.resolved_node(parent), sites.get(site as usize)) {
                (Some(parent), Some(EventSite { event: SiteEvent::Arrival(arrival), .. })) => {
                    let (position, link) = calls.after(parent.position, *arrival);
                    let first = *self.nodes.entry(position.identity()).or_insert(node);
                    if first != node {
                        field(NODE_TARGET).store(first, Relaxed);
                        self.duplicates += 1;
                    }
                    ResolvedNode { position, site, link }
                }
                _ => ResolvedNode { position: Position::NOWHERE, site: 0, link: None },
            };
            self.resolved.push(resolved);
        }
        nodes.next().is_some()
    }

    /// Reads the frames of a thread that stands still into `Calls`, and charges all but the innermost one's total.
    /// The counters take a call to return where it was made, so each open one is noted as an exit from its fragment.
    pub fn read_frames(
        &mut self,
        area: &ThreadArea,
        cache: &FragmentCache,
        tally: &mut Tally,
        uncounted: &mut UncountedEntries,
    ) {
        if !std::mem::take(&mut self.frames_are_live) {
            return;
        }
        self.resolve(area, &cache.tables().sites, &mut tally.calls, usize::MAX);
        for frame in (FIRST_FRAME..=area.top_frame()).step_by(FRAME_BYTES as usize) {
            let slot = area.half(frame + FRAME_SP).load(Relaxed);
            if frame != FIRST_FRAME {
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
                    uncounted.add(tally, id, point, -1);
                }
                tally.charge(callers_total);
                tally.calls.open(slot);
            }
            let resolved = self.resolved_node(area.half(frame + FRAME_NODE).load(Relaxed));
            tally.calls.go_to(resolved.map_or(Position::NOWHERE, |resolved| resolved.position), slot);
        }
    }

    /// Writes the innermost open calls back to the shadow stack, for the thread to go on with.
    pub fn write_frames(
        &mut self,
        area: &ThreadArea,
        cache: &FragmentCache,
        tally: &mut Tally,
        uncounted: &mut UncountedEntries,
    ) {
        let tables = cache.tables();
        if self.is_full(area) {
            self.grow_or_collect(area, &tables.sites, tally);
        }
        let mut frame = FRAMES;
        for position in tally.calls.innermost(FRAMES_WRITTEN) {
            frame += FRAME_BYTES;
            let mut saved = *self.saved_frames.at(position.slot());
            match saved.call.map(|(id, point)| (id, tables.fragment(id), point)) {
                Some((id, fragment, point)) if frame != FIRST_FRAME && !fragment.is_invalidated => {
                    area.start_total(frame - FRAME_BYTES, fragment.potential(point));
                    uncounted.add(tally, id, point, 1);
                }
                // No return address matches that, so the return will leave the cache.
                _ => saved = SavedFrame::default(),
            }
            area.set(frame + FRAME_RETURN, saved.return_check);
            area.set(frame + FRAME_CONTINUATION, saved.continuation.0);
            area.start_total(frame, 0);
            area.half(frame + FRAME_SP).store(position.slot(), Relaxed);
            let node = self.node_for(area, &tables.sites, &mut tally.calls, position);
            area.half(frame + FRAME_NODE).store(node, Relaxed);
        }
        area.set_top_frame(frame);
        (self.frames_are_live, self.duplicates) = (true, 0);
    }

    /// A full tree grows if most of its nodes only make again what the last collection freed.
    fn grow_or_collect(&mut self, area: &ThreadArea, sites: &[EventSite<Arrival>], tally: &mut Tally) {
        let new_contexts = tally.calls.tree.contexts().len() - self.earlier_contexts;
        let made_again = self.nodes.len().saturating_sub(new_contexts);
        if 2 * made_again > self.resolved.len() && self.capacity < NODES_END - NODES {
            self.capacity *= 2;
        } else {
            self.collect(area, sites, tally, tally.calls.on);
        }
    }

    /// The node of `position`, which is made if there is none.
    fn node_for(
        &mut self,
        area: &ThreadArea,
        sites: &[EventSite<Arrival>],
        calls: &mut Calls,
        position: Position,
    ) -> u32 {
        if let Some(&node) = self.nodes.get(&position.identity()) {
            return node;
        }
        skip_first_of_block(area);
        self.resolve(area, sites, calls, usize::MAX);
        let node = area.free_node();
        area.set(FREE_NODE, (node + NODE_BYTES).into());
        self.resolved.push(ResolvedNode { position, site: 0, link: None });
        self.nodes.insert(position.identity(), node);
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
    pub fn expects_return_to(&mut self, calls: &Calls, address: RunAddress) -> bool {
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
            (self.resolved, self.nodes) = Default::default();
            let _ = area.memory.discard(NODES as usize..AREA_BYTES);
        }
    }

    /// Frees the nodes, and if their calls and costs are to be kept, moves those to the accounting. The frames must
    /// have been read.
    pub fn collect(
        &mut self,
        area: &ThreadArea,
        sites: &[EventSite<Arrival>],
        tally: &mut Tally,
        is_kept: bool,
    ) {
        self.resolve(area, sites, &mut tally.calls, usize::MAX);
        for (resolved, node) in self.resolved.drain(..).zip((NODES..NODES_END).step_by(NODE_BYTES as usize)) {
            let [cost, calls] = [NODE_COST, NODE_CALLS].map(|field| area.get((node + field).cast_signed()));
            let cost = cost.wrapping_add(calls.wrapping_mul(sites[resolved.site as usize].leaf_cost.into()));
            if is_kept {
                tally.charge_at(resolved.position, cost);
                resolved.link.inspect(|&link| _ = tally.calls.tree.follow(link, calls));
                let count = area.memory.word(SITE_COUNTS + 8 * resolved.site as usize);
                count.store(count.load(Acquire).wrapping_add(calls), Relaxed);
            } else {
                tally.pass_over(cost);
            }
            let bucket = area.half((node + NODE_BUCKET).cast_signed()).load(Relaxed);
            if (NODES_END..NODES_END + BUCKETS + 4 * BUCKETS_OF_A_NODE).contains(&bucket) {
                area.half(bucket.cast_signed()).store(0, Relaxed);
            }
            (node..node + NODE_BYTES)
                .step_by(8)
                .for_each(|field| area.word(field.cast_signed()).store(0, Relaxed));
        }
        self.nodes.clear();
        tally.calls.bound_tree();
        self.earlier_contexts = tally.calls.tree.contexts().len();
        area.set(FREE_NODE, (NODES + NODE_BYTES).into());
    }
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
