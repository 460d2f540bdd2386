//! The calling contexts that a thread keeps by itself, as a cache in front of [`Calls`].
//!
//! Handing every call to another core would cost more than the call. So the thread has a stack of frames, and
//! a tree of nodes that it extends as it goes, where it adds up calls and costs. The service finds the true
//! context of each node afterwards, and where that has a node already, redirects the calls there. Anything
//! but a plain call, tail call or return is left to [`Calls`], which then takes the frames over and hands the
//! innermost ones back.

use super::books::{Event, Site};
use super::cache::Cache;
use super::fields::Fields;
use super::layout::*;
use super::tree_code::site_of;
use crate::calls::{Calls, Position, Shadow};
use crate::tally::Tally;
use rustc_hash::FxHashMap;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use whycpu_profile::Link;

/// How many frames a thread gets back. It asks again when it has returned from them all.
const FRAMES_LENT: usize = 24;
/// The first of each 64 KiB of nodes or frames is where the thread stops to ask, and is never used.
const BLOCK_BYTES: u32 = 1 << 16;
const FIRST_FRAME: i32 = FRAMES + FRAME_BYTES;

/// What a node stands for.
#[derive(Clone, Copy)]
struct Meaning {
    position: Position,
    /// The site that made it, and the call that it counts, if it does.
    site: u32,
    link: Option<Link>,
}

pub struct Tree {
    /// One for each node that has been looked at.
    meanings: Vec<Meaning>,
    /// The first node of each context.
    nodes: FxHashMap<u32, u32>,
    /// By stack address, the return address and continuation of the frames that were taken over.
    returns: Shadow<[u64; 2]>,
    /// Whether the thread's frames, and not `Calls`, say where it is.
    is_lent: bool,
}

impl Tree {
    pub fn new(fields: &Fields) -> Self {
        fields.set(FREE, (NODES + NODE_BYTES).into());
        Self {
            meanings: Vec::new(),
            nodes: FxHashMap::default(),
            returns: Shadow::new([0; 2]),
            is_lent: false,
        }
    }

    /// The first node that is not in use.
    fn free(fields: &Fields) -> u32 {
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
            let meaning = match (self.meaning(field(NODE_PARENT).load(Relaxed)), sites.get(site as usize)) {
                (Some(parent), Some(Site { event: Event::Arrival(arrival), .. })) => {
                    let (position, link) = calls.after(parent.position, *arrival);
                    let first = *self.nodes.entry(position.identity()).or_insert(node);
                    if first != node {
                        field(NODE_TARGET).store(first, Relaxed);
                    }
                    Meaning { position, site, link }
                }
                _ => Meaning { position: Position::NOWHERE, site: 0, link: None },
            };
            self.meanings.push(meaning);
        }
        nodes.next().is_some()
    }

    fn frames(fields: &Fields) -> impl Iterator<Item = i32> {
        let top = (fields.get(TOP).wrapping_sub(fields.anchor()) as i32)
            .clamp(FIRST_FRAME, FRAMES + BLOCK_BYTES as i32);
        (FIRST_FRAME..=top).step_by(FRAME_BYTES as usize)
    }

    /// Takes the frames over from a thread that stands still.
    pub fn reclaim(&mut self, fields: &Fields, sites: &[Site], calls: &mut Calls) {
        if !std::mem::take(&mut self.is_lent) {
            return;
        }
        self.resolve(fields, sites, calls, usize::MAX);
        for frame in Self::frames(fields) {
            let slot = fields.half(frame + FRAME_SLOT).load(Relaxed);
            let meaning = self.meaning(fields.half(frame + FRAME_NODE).load(Relaxed));
            if frame != FIRST_FRAME {
                calls.open(slot);
                *self.returns.at(slot) =
                    [FRAME_RETURN, FRAME_CONTINUATION].map(|field| fields.get(frame + field));
            }
            calls.go_to(meaning.map_or(Position::NOWHERE, |meaning| meaning.position), slot);
        }
    }

    /// Hands the innermost frames to the thread.
    pub fn lend(&mut self, fields: &Fields, cache: &Cache, tally: &mut Tally) {
        if Self::is_full(fields) {
            self.collect(fields, &cache.books.sites, tally, tally.calls.on);
        }
        let mut frame = FRAMES;
        for position in tally.calls.innermost(FRAMES_LENT) {
            frame += FRAME_BYTES;
            let [address, continuation] = *self.returns.at(position.slot());
            let is_usable = frame != FIRST_FRAME && cache.is_live(continuation);
            fields.set(frame + FRAME_RETURN, if is_usable { address } else { 0 });
            fields.set(frame + FRAME_CONTINUATION, continuation);
            fields.half(frame + FRAME_SLOT).store(position.slot(), Relaxed);
            let node = self.node_for(fields, &cache.books.sites, &mut tally.calls, position);
            fields.half(frame + FRAME_NODE).store(node, Relaxed);
        }
        fields.set(TOP, fields.anchor().wrapping_add_signed(frame.into()));
        self.is_lent = true;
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

    fn is_full(fields: &Fields) -> bool {
        Self::free(fields) >= NODES_END - BLOCK_BYTES
    }

    fn pass_boundary(fields: &Fields) {
        let free = Self::free(fields);
        if free.is_multiple_of(BLOCK_BYTES) {
            fields.set(FREE, (free + NODE_BYTES).into());
        }
    }

    /// Makes room for a thread that has asked. If that fails, its frames must be reclaimed and lent again.
    pub fn make_room(fields: &Fields) -> bool {
        Self::pass_boundary(fields);
        !Self::is_full(fields) && !fields.get(TOP).is_multiple_of(BLOCK_BYTES.into())
    }

    /// Whether the innermost open call was made to return to `address`.
    pub fn expects_return_to(&mut self, calls: &Calls, address: u64) -> bool {
        self.returns.at(calls.now().slot())[0] == !address
    }

    /// Keeps the thread, which may be running, from returning into retired code.
    pub fn forget_retired(fields: &Fields, cache: &Cache) {
        for frame in
            Self::frames(fields).filter(|frame| !cache.is_live(fields.get(frame + FRAME_CONTINUATION)))
        {
            fields.word(frame + FRAME_RETURN).store(0, Release);
        }
    }

    /// Moves the nodes' counts to the tally, unless they are not to be `kept`, and frees the nodes. The frames
    /// must have been reclaimed.
    pub fn collect(&mut self, fields: &Fields, sites: &[Site], tally: &mut Tally, kept: bool) {
        self.resolve(fields, sites, &mut tally.calls, usize::MAX);
        for (meaning, node) in self.meanings.drain(..).zip((NODES..NODES_END).step_by(NODE_BYTES as usize)) {
            let [cost, calls] = [NODE_COST, NODE_CALLS].map(|field| fields.get((node + field).cast_signed()));
            if kept {
                tally.charge_at(meaning.position, cost);
                meaning.link.inspect(|&link| _ = tally.calls.tree.follow(link, calls));
                let hits = fields.word(HITS as i32 - ANCHOR as i32 + 8 * meaning.site as i32);
                hits.store(hits.load(Acquire).wrapping_add(calls), Relaxed);
            }
            (node..node + NODE_BYTES)
                .step_by(8)
                .for_each(|field| fields.word(field.cast_signed()).store(0, Relaxed));
        }
        self.nodes.clear();
        fields.set(FREE, (NODES + NODE_BYTES).into());
    }
}
