//! The calling contexts that a thread keeps by itself, as a cache in front of [`Calls`].
//!
//! Handing every call to another core would cost more than the call. So the thread has a stack of frames, and
//! a tree of nodes that it extends as it goes, where it adds up calls and costs. The service finds the true
//! context of each node afterwards, and where that has a node already, redirects the calls there. Anything
//! but a plain call, tail call or return is left to [`Calls`], which then takes the frames over and hands the
//! innermost ones back.

use super::books::{Event, Site};
use super::fields::Fields;
use super::fragments::Cache;
use super::layout::*;
use super::region::Point;
use super::tree_code::{bucket_of, site_of};
use super::visits::Visits;
use crate::accounting::Tally;
use crate::accounting::calls::{Calls, Position, Shadow};
use rustc_hash::FxHashMap;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use whycpu_profile::Link;

/// How many frames a thread gets back. It asks again when it has returned from them all.
const FRAMES_LENT: usize = 24;
/// The first of each 64 KiB of nodes or frames is where the thread stops to ask, and is never used.
const BLOCK_BYTES: u32 = 1 << 16;
/// The nodes are collected when they fill this much, which doubles for a thread that keeps needing them all.
const FIRST_CAPACITY: u32 = 2 << 20;

/// What a node stands for.
#[derive(Clone, Copy)]
struct Meaning {
    position: Position,
    /// The site that made it, and the call that it counts, if it does.
    site: u32,
    link: Option<Link>,
}

/// What a frame that was taken over needs, to be lent again.
#[derive(Clone, Copy, Default)]
struct WayBack {
    /// The complement of the return address.
    address: u64,
    continuation: u64,
    /// The region and point of its call.
    call: Option<(u32, Point)>,
}

pub struct Tree {
    /// One for each node that has been looked at.
    meanings: Vec<Meaning>,
    /// The first node of each position.
    nodes: FxHashMap<u64, u32>,
    /// By stack address.
    returns: Shadow<WayBack>,
    /// Whether the thread's frames, and not `Calls`, say where it is.
    is_lent: bool,
    capacity: u32,
    /// How many contexts there were at the last collection.
    earlier_contexts: usize,
    /// How many nodes were found to repeat a context since the frames were lent.
    repeats: u32,
}

impl Tree {
    pub fn new(fields: &Fields) -> Self {
        fields.set_top(FIRST_FRAME);
        // What an earlier tree left there has been charged.
        fields.set(FIRST_FRAME + TOTAL, 0);
        fields.set(FREE, (NODES + NODE_BYTES).into());
        Self {
            meanings: Vec::new(),
            nodes: FxHashMap::default(),
            returns: Shadow::new(WayBack::default()),
            is_lent: false,
            capacity: FIRST_CAPACITY,
            earlier_contexts: 0,
            repeats: 0,
        }
    }

    /// The first node that is not in use.
    pub fn free(fields: &Fields) -> u32 {
        (fields.get(FREE) as u32).clamp(NODES, NODES_END) / NODE_BYTES * NODE_BYTES
    }

    fn meaning(&self, node: u32) -> Option<Meaning> {
        self.meanings.get((node.checked_sub(NODES)? / NODE_BYTES) as usize).copied()
    }

    /// Finds the contexts of up to `limit` new nodes, and tells whether there are more.
    pub fn resolve(&mut self, fields: &Fields, sites: &[Site], calls: &mut Calls, limit: usize) -> bool {
        let (first, free) = (NODES + self.meanings.len() as u32 * NODE_BYTES, Self::free(fields));
        let mut nodes = (first..free).step_by(NODE_BYTES as usize);
        for node in nodes.by_ref().take(limit) {
            let field = |offset: u32| fields.half((node + offset).cast_signed());
            let site = site_of(field(NODE_KEY).load(Relaxed));
            let parent = field(NODE_BUCKET).load(Relaxed).wrapping_sub(bucket_of(site));
            let meaning = match (self.meaning(parent), sites.get(site as usize)) {
                (Some(parent), Some(Site { event: Event::Arrival(arrival), .. })) => {
                    let (position, link) = calls.after(parent.position, *arrival);
                    let first = *self.nodes.entry(position.identity()).or_insert(node);
                    if first != node {
                        field(NODE_TARGET).store(first, Relaxed);
                        self.repeats += 1;
                    }
                    Meaning { position, site, link }
                }
                _ => Meaning { position: Position::NOWHERE, site: 0, link: None },
            };
            self.meanings.push(meaning);
        }
        nodes.next().is_some()
    }

    /// Takes the frames over from a thread that stands still, and leaves only the innermost one's total. A call
    /// counts as returning where it was made, so the open ones are taken out of their regions.
    pub fn reclaim(&mut self, fields: &Fields, cache: &Cache, tally: &mut Tally, visits: &mut Visits) {
        if !std::mem::take(&mut self.is_lent) {
            return;
        }
        self.resolve(fields, &cache.books.sites, &mut tally.calls, usize::MAX);
        for frame in (FIRST_FRAME..=fields.top()).step_by(FRAME_BYTES as usize) {
            let slot = fields.half(frame + FRAME_SLOT).load(Relaxed);
            if frame != FIRST_FRAME {
                let mut total = fields.get(frame - FRAME_BYTES + TOTAL);
                let (back, continuation) = (self.returns.at(slot), fields.get(frame + FRAME_CONTINUATION));
                if back.continuation != continuation {
                    (back.continuation, back.call) = (continuation, cache.call_before(continuation));
                }
                back.address = fields.get(frame + FRAME_RETURN);
                if let Some((region, point)) = back.call {
                    total = total.wrapping_add_signed(cache.regions[region as usize].potential(point).into());
                    visits.add(tally, region, point, -1);
                }
                tally.charge(total);
                tally.calls.open(slot);
            }
            let meaning = self.meaning(fields.half(frame + FRAME_NODE).load(Relaxed));
            tally.calls.go_to(meaning.map_or(Position::NOWHERE, |meaning| meaning.position), slot);
        }
    }

    /// Hands the innermost frames to the thread.
    pub fn lend(&mut self, fields: &Fields, cache: &Cache, tally: &mut Tally, visits: &mut Visits) {
        if self.is_full(fields) {
            let made_again =
                self.nodes.len().saturating_sub(tally.calls.tree.contexts().len() - self.earlier_contexts);
            if 2 * made_again > self.meanings.len() && self.capacity < NODES_END - NODES {
                self.capacity *= 2;
            } else {
                self.collect(fields, &cache.books.sites, tally, tally.calls.on);
            }
        }
        let mut frame = FRAMES;
        for position in tally.calls.innermost(FRAMES_LENT) {
            frame += FRAME_BYTES;
            let mut back = *self.returns.at(position.slot());
            match back.call.map(|(id, point)| (id, &cache.regions[id as usize], point)) {
                Some((id, region, point)) if frame != FIRST_FRAME && !region.is_retired => {
                    fields.set(
                        frame - FRAME_BYTES + TOTAL,
                        i64::from(-region.potential(point)).cast_unsigned(),
                    );
                    visits.add(tally, id, point, 1);
                }
                _ => back = WayBack::default(),
            }
            fields.set(frame + FRAME_RETURN, back.address);
            fields.set(frame + FRAME_CONTINUATION, back.continuation);
            fields.set(frame + TOTAL, 0);
            fields.half(frame + FRAME_SLOT).store(position.slot(), Relaxed);
            let node = self.node_for(fields, &cache.books.sites, &mut tally.calls, position);
            fields.half(frame + FRAME_NODE).store(node, Relaxed);
        }
        fields.set_top(frame);
        (self.is_lent, self.repeats) = (true, 0);
    }

    fn node_for(&mut self, fields: &Fields, sites: &[Site], calls: &mut Calls, position: Position) -> u32 {
        if let Some(&node) = self.nodes.get(&position.identity()) {
            return node;
        }
        Self::pass_boundary(fields);
        self.resolve(fields, sites, calls, usize::MAX);
        let node = Self::free(fields);
        fields.set(FREE, (node + NODE_BYTES).into());
        self.meanings.push(Meaning { position, site: 0, link: None });
        self.nodes.insert(position.identity(), node);
        node
    }

    fn is_full(&self, fields: &Fields) -> bool {
        Self::free(fields) >= NODES + self.capacity - BLOCK_BYTES
    }

    fn pass_boundary(fields: &Fields) {
        let free = Self::free(fields);
        if free.is_multiple_of(BLOCK_BYTES) {
            fields.set(FREE, (free + NODE_BYTES).into());
        }
    }

    /// Makes room for a thread that has asked. If that fails, its frames must be reclaimed and lent again.
    pub fn make_room(&self, fields: &Fields) -> bool {
        Self::pass_boundary(fields);
        // Recursion makes nodes faster than they are redirected, so the thread has to be put back on a first one.
        let is_astray = self.repeats > BLOCK_BYTES / NODE_BYTES / 2;
        !self.is_full(fields) && fields.top() != LAST_FRAME && !is_astray
    }

    /// Opens the frame of a thread that was stopped in a leaf.
    pub fn leave_leaf(fields: &Fields) {
        let frame = fields.top() + FRAME_BYTES;
        fields.set(frame + TOTAL, 0);
        fields.set_top(frame);
    }

    /// Whether the innermost open call was made to return to `address`.
    pub fn expects_return_to(&mut self, calls: &Calls, address: u64) -> bool {
        self.returns.at(calls.now().slot()).address == !address
    }

    /// Keeps the thread, which may be running, from returning into retired code.
    pub fn forget_retired(fields: &Fields, cache: &Cache) {
        // Only its `r10` knows where its frames end, so this takes all that were ever used.
        let frames = (FIRST_FRAME..=LAST_FRAME + FRAME_BYTES).step_by(FRAME_BYTES as usize);
        let is_used = |frame: &i32| fields.get(frame + FRAME_NODE) != 0;
        for frame in frames.take_while(is_used) {
            let offset = cache.offset_of(fields.get(frame + FRAME_CONTINUATION));
            if offset.and_then(|offset| cache.region_at(offset)).is_some_and(|(_, region)| region.is_retired)
            {
                fields.word(frame + FRAME_RETURN).store(0, Release);
            }
        }
    }

    /// Gives back the memory of a tree that had grown large, and has just been collected.
    pub fn shrink(&mut self, fields: &Fields) {
        if std::mem::replace(&mut self.capacity, FIRST_CAPACITY) > FIRST_CAPACITY {
            (self.meanings, self.nodes) = Default::default();
            let _ = fields.memory.discard(NODES as usize..SLOT_BYTES);
        }
    }

    /// Moves the nodes' counts to the tally, unless they are not to be `kept`, and frees the nodes. The frames
    /// must have been reclaimed.
    pub fn collect(&mut self, fields: &Fields, sites: &[Site], tally: &mut Tally, kept: bool) {
        self.resolve(fields, sites, &mut tally.calls, usize::MAX);
        for (meaning, node) in self.meanings.drain(..).zip((NODES..NODES_END).step_by(NODE_BYTES as usize)) {
            let [cost, calls] = [NODE_COST, NODE_CALLS].map(|field| fields.get((node + field).cast_signed()));
            let cost = cost.wrapping_add(calls.wrapping_mul(sites[meaning.site as usize].usual_cost.into()));
            if kept {
                tally.charge_at(meaning.position, cost);
                meaning.link.inspect(|&link| _ = tally.calls.tree.follow(link, calls));
                let hits = fields.word(HITS as i32 - ANCHOR as i32 + 8 * meaning.site as i32);
                hits.store(hits.load(Acquire).wrapping_add(calls), Relaxed);
            } else {
                tally.pass_over(cost);
            }
            let bucket = fields.half((node + NODE_BUCKET).cast_signed()).load(Relaxed);
            if (NODES_END..NODES_END + BUCKETS + 4 * BUCKETS_OF_A_NODE).contains(&bucket) {
                fields.half(bucket.cast_signed()).store(0, Relaxed);
            }
            (node..node + NODE_BYTES)
                .step_by(8)
                .for_each(|field| fields.word(field.cast_signed()).store(0, Relaxed));
        }
        self.nodes.clear();
        tally.calls.bound_tree();
        self.earlier_contexts = tally.calls.tree.contexts().len();
        fields.set(FREE, (NODES + NODE_BYTES).into());
    }
}
