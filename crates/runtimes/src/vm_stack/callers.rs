//! Remembers who called whom, by reading the live stack after each sample.
//!
//! A read finds a function under one of its callers as often as a sample does. So a sample gets the callers under which
//! its function was last seen at its address, and their shares are right on average.

use super::code::Frame;
use super::sighting::{Path, Sighting};
use crate::pages::Pages;
use crate::runtime::Target;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::rc::Rc;
use std::sync::Arc;

/// The older half is forgotten at this many sightings, so that memory stays flat in a long run.
const MAX_SIGHTINGS: usize = 30_000;
const MAX_STACKS: usize = 1024;
/// How many different chains of callers are kept for one function.
const MAX_CHAINS: usize = 32;
/// After a sample whose callers are not known, the stack is read this many more times, or for this many frames.
const EXTRA_READS: usize = 16;
const EXTRA_FRAMES: usize = 512;
/// Frames that are further apart lie in different blocks of memory, and their addresses tell no order.
const MAX_DISTANCE: u64 = 1 << 20;

/// Which way a stack grows.
#[derive(Clone, Copy)]
pub(crate) enum Growth {
    Up,
    Down,
}

/// Tells the stack of one thread or fiber from the others.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct StackId(pub u64);

pub(crate) struct Callers {
    growth: Growth,
    /// The memory of stacks, which is kept for one read only.
    pages: Pages,
    stacks: FxHashMap<StackId, LiveStack>,
    /// By the id of its code, where a function was seen, latest first.
    sightings: FxHashMap<u64, VecDeque<Rc<Sighting>>>,
    count: usize,
    batch: u64,
}

/// A stack when it was last read.
#[derive(Default)]
struct LiveStack {
    /// Outermost first.
    frames: Vec<Rc<Sighting>>,
    /// For each of them, the batch since which every read has found it.
    since: Vec<u64>,
}

impl Callers {
    pub fn new(target: Arc<dyn Target>, growth: Growth) -> Self {
        let (stacks, sightings) = Default::default();
        Self { growth, pages: Pages::new(target), stacks, sightings, count: 0, batch: 0 }
    }

    pub fn start_batch(&mut self) {
        self.batch += 1;
    }

    /// Notes the frames of a stack that has been sampled, which `read` gives innermost first.
    pub fn learn(&mut self, id: StackId, read: impl FnOnce(&mut Pages) -> Vec<Frame>) {
        self.make_room();
        let frames = read(&mut self.pages);
        self.pages.refresh();
        let live = self.stacks.entry(id).or_default();
        let pairs = || live.frames.iter().map(|it| &it.frame).zip(frames.iter().rev());
        let lasting = pairs().take_while(|(old, new)| old.is(new)).count();
        let unchanged = pairs().take(lasting).take_while(|(old, new)| old.line == new.line).count();
        live.since.truncate(lasting);
        live.since.resize(frames.len(), self.batch);
        live.frames.truncate(unchanged);
        for frame in frames.into_iter().rev().skip(unchanged) {
            let caller = live.frames.last().cloned();
            caller.iter().for_each(|caller| caller.callee.set(frame.address));
            let chain =
                FxBuildHasher.hash_one((caller.as_ref().map(|it| it.chain), frame.address, frame.code.id));
            let known = self.sightings.entry(frame.code.id).or_default();
            let replaced = known.iter().position(|it| it.chain == chain).unwrap_or(MAX_CHAINS - 1);
            let replaced = known.remove(replaced);
            self.count += usize::from(replaced.is_none());
            let callee =
                replaced.filter(|it| it.chain == chain).map(|it| it.callee.clone()).unwrap_or_default();
            let sighting = Rc::new(Sighting { frame, caller, chain, callee });
            known.push_front(sighting.clone());
            live.frames.push(sighting);
        }
    }

    /// Does [`Self::learn`] several more times. A large program has more chains of callers than samples.
    pub fn learn_more(&mut self, id: StackId, mut read: impl FnMut(&mut Pages) -> Vec<Frame>) {
        let Some(live) = self.stacks.get(&id) else { return };
        for _ in 0..EXTRA_READS.min(EXTRA_FRAMES / live.frames.len().max(1)) {
            self.learn(id, &mut read);
        }
    }

    fn make_room(&mut self) {
        if self.stacks.len() > MAX_STACKS {
            self.stacks.clear();
        }
        if self.count > MAX_SIGHTINGS {
            self.sightings.values_mut().for_each(|known| known.truncate(known.len() / 2));
            self.sightings.retain(|_, known| !known.is_empty());
            self.count = self.sightings.values().map(VecDeque::len).sum();
        }
    }

    pub fn has_read(&self, id: StackId) -> bool {
        self.stacks.contains_key(&id)
    }

    /// The frames of a stack when it was last read, innermost first.
    pub(super) fn live(&self, id: StackId) -> impl Iterator<Item = Frame> {
        self.live_sightings(id).iter().rev().map(|it| it.frame.clone())
    }

    fn live_sightings(&self, id: StackId) -> &[Rc<Sighting>] {
        self.stacks.get(&id).map_or(&[], |live| &live.frames)
    }

    fn seen(&self, frame: &Frame) -> impl Iterator<Item = &Sighting> + use<'_> {
        self.sightings.get(&frame.code.id).into_iter().flatten().map(|it| &**it)
    }

    /// The callers of a `sampled` frame, up to `outer`. That and `next` are the following frames that the sample holds.
    ///
    /// `inner_end` is where the path of the sample's previous frame has ended. Going on from there keeps a block with
    /// its own method, across an iterator that many methods call.
    pub(super) fn path<'a>(
        &'a self,
        id: StackId,
        sampled: &Frame,
        [outer, next]: [Option<&Frame>; 2],
        inner_end: Option<&'a Sighting>,
    ) -> Option<Path<'a>> {
        let (address, seen) = (sampled.address, || self.seen(sampled));
        let live = || self.live_sightings(id).iter().rev().map(|it| &**it);
        let continued = |from: &'a Sighting, address, outer| {
            from.path(address, outer).or_else(|| from.joined(address, outer, |_| live()))
        };
        let is_anchored = |path: &Path<'a>| match path.end.zip(outer) {
            Some((end, outer)) if path.last().code.is_callback_of(&outer.code) => {
                continued(end, outer.address, next).is_some()
            }
            _ => true,
        };
        let ends_on_its_line = |path: &Path| path.end.map(|it| it.frame.line) == outer.map(|it| it.line);
        let in_place = || live().chain(seen()).filter(|it| it.frame.is(sampled));
        let paths = || in_place().chain(seen()).filter_map(|it| it.path(address, outer)).filter(is_anchored);
        let from_any =
            |find: &dyn Fn(&'a Sighting) -> Option<Path<'a>>| seen().filter_map(find).find(is_anchored);
        (inner_end.filter(|it| it.frame.code.id == sampled.code.id))
            .and_then(|it| continued(it, address, outer).filter(is_anchored))
            .or_else(|| paths().find(ends_on_its_line))
            .or_else(|| paths().next())
            .or_else(|| from_any(&|it| it.joined(address, outer, |_| live())))
            .or_else(|| from_any(&|it| it.joined(address, outer, |caller| self.seen(caller))))
            // In a call or a return, one of the two registers changes before the other.
            .or_else(|| from_any(&|it| it.is_next_to(address).then(|| it.path(it.frame.address, outer))?))
    }

    /// The frames outside the one at `address` that were there both before the sample and after it, up to `outer`.
    /// To leave a caller out misleads less than to make one up.
    pub(super) fn lasting(&self, id: StackId, address: u64, outer: Option<&Frame>) -> Vec<Frame> {
        let Some(live) = self.stacks.get(&id) else { return Vec::new() };
        let is_outside = |frame: &&Frame| match self.growth {
            Growth::Up => frame.address.wrapping_sub(address) > MAX_DISTANCE,
            Growth::Down => address.wrapping_sub(frame.address) > MAX_DISTANCE,
        };
        // A sample may be older than the reads of the batch before its own.
        let count = live.since.partition_point(|since| since + 2 <= self.batch);
        let lasting = live.frames[..count].iter().map(|it| &it.frame);
        let mut frames: Vec<Frame> = lasting.take_while(is_outside).cloned().collect();
        // The innermost one may have been at any line.
        frames.last_mut().into_iter().for_each(|frame| frame.line = None);
        until(frames.into_iter().rev(), outer).unwrap_or_default()
    }
}

/// The `frames` before `outer`, if that is among them. Without an `outer` one, all.
pub(super) fn until(frames: impl Iterator<Item = Frame>, outer: Option<&Frame>) -> Option<Vec<Frame>> {
    let mut inner = Vec::new();
    for frame in frames {
        if outer.is_some_and(|outer| outer.is(&frame)) {
            return Some(inner);
        }
        inner.push(frame);
    }
    outer.is_none().then_some(inner)
}
